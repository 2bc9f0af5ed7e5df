"""Transfer entropy between all ordered pairs of series, with the false discoveries controlled."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from itertools import permutations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from corexq.common.options import check_range, whole_number
from corexq.estimators import resolve_estimator
from corexq.estimators.base import TooFewRowsError
from corexq.estimators.columns import Variable
from corexq.estimators.inputs import RandomState, generator
from corexq.estimators.text import read_measurements
from corexq.influence.series.inputs import read_series
from corexq.influence.series.pruning import Pair, prune_edges
from corexq.influence.series.sequential import SequentialTest, run_tests, run_until_decided
from corexq.influence.series.surrogates import Surrogates, find_trial_terms
from corexq.influence.series.transfer import Link, LinkSettings
from corexq.stream.threads import sparing_threads

if TYPE_CHECKING:
    from corexq.views.naming import Labels
    from corexq.views.picture import Drawing

_MOST_SERIES = 300  # about 90,000 pairs, each with a test of its own
_LOWEST_FDR = 0.001  # the surrogates needed grow as 1 / fdr


class Network(pd.DataFrame):
    """A DataFrame with a row per ordered pair of series. See `influence_network`.

    Examples
    --------
    >>> import numpy as np
    >>> import corexq as cq
    >>> leader = np.random.default_rng(0).integers(2, size=500)
    >>> network = cq.influence_network({"A": leader, "B": np.roll(leader, 1)})
    >>> len(network), len(network.edges)
    (2, 1)
    """

    @property
    def _constructor(self) -> type["Network"]:
        return Network

    @property
    def edges(self) -> "Network":
        """The rows that are `significant`."""
        return self[self["significant"]]

    def draw(self, labels: "Labels | None" = None) -> "Drawing":
        """Draw the significant edges with Graphviz.

        Parameters
        ----------
        labels : mapping, Series, or DataFrame with `column` and `label`, optional
            The wording to show for the series.

        Returns
        -------
        Drawing
        """
        from corexq.views.network import draw_network

        return draw_network(pd.DataFrame(self), labels)


@sparing_threads()
def influence_network(
    frame: Any,
    history: int = 1,
    lag: int = 1,
    n_shuffles: int = 200,
    *,
    fdr: float = 0.05,
    prune: bool = True,
    given: Any = None,
    trials: Any = None,
    estimator: Any = "auto",
    random_state: RandomState = 0,
) -> Network:
    """Test every ordered pair of series for transfer entropy.

    Parameters
    ----------
    frame : DataFrame, ndarray or mapping
        A column per series and a row per step. For vector-valued series, a mapping from names to
        arrays, or columns on two levels.
    history, lag, estimator, random_state
        As for `transfer_entropy`.
    n_shuffles : int, default=200
        The surrogates per pair to start with. Hopeless pairs stop sooner, and promising ones get as
        many more as `fdr` needs. 0 skips the tests.
    fdr : float, default=0.05
        The share of false edges to tolerate among those found, by Benjamini and Hochberg's rule.
    prune : bool, default=True
        Drop the edges that other series explain, such as A to C in a chain A, B, C.
    given : array-like or column names, optional
        Series to condition every pair on: names of columns in `frame`, or their values.
    trials : array-like or column name, optional
        A label per step, or the name of such a column in `frame`.

    Returns
    -------
    Network
        A row per ordered pair, the edges first and the strongest first, with `source`, `target`,
        `value` (nats), `p_value`, `q_value`, `significant`, `indirect` (passed the test but was
        pruned), `explained_by`, `n_rows`, `n_shuffles` and `untestable` (why a pair has no
        `p_value`, or empty). A pair with too few complete steps has no `value`.

    Examples
    --------
    >>> import numpy as np
    >>> import corexq as cq
    >>> leader = np.random.default_rng(0).integers(2, size=500)
    >>> network = cq.influence_network({"A": leader, "B": np.roll(leader, 1)})
    >>> network[["source", "target", "significant"]]
      source target  significant
    0      A      B         True
    1      B      A        False
    """
    whole_number("n_shuffles", n_shuffles, 0)
    check_range("fdr", fdr, least=_LOWEST_FDR, below=1)
    rng = generator(random_state)
    inputs, confounders, trials = _sort_inputs(frame, given, trials)
    named = {f"series {name!r}": data for name, data in inputs.items()} | confounders
    variables, timeline = read_series(named, trials, rng)
    series, others = variables[: len(inputs)], variables[len(inputs) :]
    settings = LinkSettings(timeline, history, lag, resolve_estimator(estimator), rng)
    measured = _first_round(settings, series, others, n_shuffles)
    tests = {pair: test for pair, test in measured.items() if not test.link.untestable}
    q: dict[Pair, float] = {}
    explained: dict[Pair, list[int]] = {}
    if n_shuffles and tests:
        run_until_decided(list(tests.values()), n_shuffles, fdr)
        q_values = false_discovery_control([test.p_value for test in tests.values()])
        q = dict(zip(tests, q_values, strict=True))
        found = {pair: test for pair, test in tests.items() if q[pair] <= fdr}
        if prune:
            explained = prune_edges(settings, series, others, found, fdr * len(found) / len(tests))
    names = list(inputs)
    rows = []
    for source, target in permutations(range(len(names)), 2):
        pair, test = (source, target), measured.get((source, target))
        rows.append(
            {
                "source": names[source],
                "target": names[target],
                "value": test.link.value if test else np.nan,
                "p_value": test.p_value if test and test.n_drawn else np.nan,
                "q_value": q.get(pair, np.nan),
                "significant": bool(q.get(pair, 1) <= fdr) and pair not in explained,
                "indirect": pair in explained,
                "explained_by": tuple(names[index] for index in explained.get(pair, ())),
                "n_rows": test.link.n_rows if test else 0,
                "n_shuffles": test.n_drawn if test else 0,
                "untestable": (test.link.untestable if test else None) or "",
            }
        )
    order = ["significant", "indirect", "value"]
    return Network(rows).sort_values(order, ascending=False, ignore_index=True)


def _first_round(
    settings: LinkSettings, series: list[Variable], given: list[Variable], n_shuffles: int
) -> dict[Pair, SequentialTest]:
    """Measure each pair that has enough steps and start its test, one source at a time."""
    terms = [find_trial_terms(variable, settings.timeline) for variable in series]
    shared = [each for own in terms for each in own]
    tests: dict[Pair, SequentialTest] = {}
    for source, cause in enumerate(series):
        surrogates = Surrogates(cause, settings.timeline, terms[source], shared, settings.rng)
        started = {}
        for target, effect in enumerate(series):
            if target != source:
                with suppress(TooFewRowsError):
                    link = Link(settings, cause, effect, settings.known(effect, given))
                    started[source, target] = SequentialTest(link, surrogates)
        run_tests([test for test in started.values() if not test.link.untestable], n_shuffles)
        for test in started.values():
            if test.stopped or not test.n_drawn:
                test.link.release()
        tests |= started
    if not tests:
        raise ValueError("Too many missing values: no pair of series has enough steps in common")
    return tests


def _sort_inputs(
    frame: Any, given: Any, trials: Any
) -> tuple[dict[Hashable, Any], dict[str, Any], Any]:
    """The nodes by name, the series to condition on, and the trial labels."""
    nodes = _series_by_name(frame)

    def pop(option: str, name: Hashable) -> Any:
        if name not in nodes:
            raise ValueError(f"{option} names {name!r}, which is not one of the series")
        return nodes.pop(name)

    if trials is not None and not pd.api.types.is_list_like(trials):
        trials = np.ravel(pop("trials", trials))
    if given is not None and not pd.api.types.is_list_like(given):
        given = [given]
    if isinstance(given, list | tuple) and len(given) < len(nodes) and np.ndim(given[:1]) == 1:
        confounders = {f"given {name!r}": pop("given", name) for name in given}
    else:
        confounders = {} if given is None else {"given": given}
    if not 2 <= len(nodes) <= _MOST_SERIES:
        raise ValueError(
            f"A network needs between 2 and {_MOST_SERIES} series, one to a column, but there "
            f"are {len(nodes):,}"
        )
    return nodes, confounders, trials


def _series_by_name(frame: Any) -> dict[Hashable, Any]:
    if isinstance(frame, Mapping):
        return dict(frame)
    if not isinstance(frame, pd.DataFrame | np.ndarray):
        raise TypeError(f"frame must be a DataFrame, array or mapping, not {type(frame).__name__}")
    frame = pd.DataFrame(frame)
    if frame.columns.has_duplicates:
        raise ValueError(f"Two columns are named {frame.columns[frame.columns.duplicated()][0]!r}")
    for name, column in frame.items():
        kind = read_measurements(column, f"column {name!r}").dtype.kind
        if kind == "M" or str(name).lower() == "timestamp":
            raise ValueError(
                f"Column {name!r} holds times, not a series. Make it the index or, if the table "
                "is a log of events, pass it through corexq.influence.events_to_series"
            )
    return {name: frame[name] for name in frame.columns.get_level_values(0).unique()}
