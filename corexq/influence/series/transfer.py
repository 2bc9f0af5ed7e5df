"""Transfer entropy: what a source's past says about a target's next step, beyond its own past."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress, cycle
from typing import Any

import numpy as np

from corexq.common.options import whole_number
from corexq.estimators import Auto, Estimator, PlugIn, count_information, resolve_estimator
from corexq.estimators.base import GENERAL, TooFewRowsError
from corexq.estimators.columns import Column, Variable, joint_codes
from corexq.estimators.conditioning.adjustment import Conditioned
from corexq.estimators.inputs import RandomState, generator
from corexq.estimators.ksg import NEIGHBOUR_COLUMNS
from corexq.estimators.plugin import table_information
from corexq.influence.results import Influence, compare_with_nulls
from corexq.influence.series.inputs import Timeline, read_series
from corexq.influence.series.surrogates import Surrogates, find_trial_terms
from corexq.stream.threads import sparing_threads

Delayed = tuple[Variable, int]
"""A series as it was this many steps earlier."""

_FEWEST_ROWS = Estimator.min_rows


@sparing_threads()
def transfer_entropy(
    source: Any,
    target: Any,
    history: int = 1,
    lag: int = 1,
    n_shuffles: int = 200,
    *,
    given: Any = None,
    trials: Any = None,
    estimator: Any = "auto",
    random_state: RandomState = 0,
) -> Influence:
    """Estimate I(target's next step; source's past | target's past, given's past) and test it.

    Parameters
    ----------
    source, target : array-like of shape (n_steps,) or (n_steps, n_columns)
        A value or a vector per step, discrete or continuous, matched by position. A list of arrays
        is a list of independent trials. Steps with missing values are skipped.
    history : int, default=1
        How many past steps of the source and of the target to use.
    lag : int, default=1
        How many steps before the predicted one the source's past ends.
    n_shuffles : int, default=200
        How many surrogates to draw for `p_value`; 0 skips the test. They keep the source's memory,
        trend and rhythms.
    given : array-like, optional
        Other series whose past is conditioned on, in the same form as the source.
    trials : array-like, optional
        A label per step. No past reaches from one trial into another.
    estimator : str or estimator, default="auto"
        "auto", "plugin", "gaussian", "ksg", "mixture", or a configured one of these.
    random_state : int, Generator or None, default=0
        Seeds tie-breaking and the surrogates.

    Returns
    -------
    Influence
        The value in nats, with its p-value and the band of the surrogates' values. Where the steps
        cannot support a test, `untestable` says why.

    References
    ----------
    Schreiber (2000). Measuring information transfer. Physical Review Letters 85(2), 461-464.

    Examples
    --------
    >>> import numpy as np
    >>> import corexq as cq
    >>> leader = np.random.default_rng(0).integers(2, size=500)
    >>> result = cq.transfer_entropy(leader, np.roll(leader, 1))
    >>> round(result.value, 1), result.p_value < 0.05
    (0.7, True)
    """
    whole_number("n_shuffles", n_shuffles, 0)
    rng = generator(random_state)
    inputs = {"source": source, "target": target} | ({} if given is None else {"given": given})
    (cause, effect, *others), timeline = read_series(inputs, trials, rng)
    settings = LinkSettings(timeline, history, lag, resolve_estimator(estimator), rng)
    link = Link(settings, cause, effect, settings.known(effect, others))
    if link.untestable:
        return Influence(link.value, link.estimator.name, link.n_rows, untestable=link.untestable)
    nulls = []
    if n_shuffles:
        own, shared = find_trial_terms(cause, timeline), find_trial_terms(effect, timeline)
        surrogates = Surrogates(cause, timeline, own, shared, rng)
        nulls = [link.value_with(surrogates.draw()) for _ in range(n_shuffles)]
    return compare_with_nulls(link.value, link.estimator.name, link.n_rows, np.array([nulls]))


@dataclass(frozen=True)
class LinkSettings:
    """What all the links among some series have in common."""

    timeline: Timeline
    history: int
    lag: int
    estimator: Estimator
    rng: np.random.Generator

    def __post_init__(self) -> None:
        whole_number("history", self.history, 1)
        whole_number("lag", self.lag, 1)
        if not self.estimator.can_condition:
            raise ValueError(
                f"Transfer entropy conditions on the target's past, which the "
                f"{self.estimator.name!r} estimator cannot do; use {GENERAL}"
            )
        lengths = self.timeline.lengths
        n_rows = np.maximum(lengths - self.delays[-1], 0).sum()
        if n_rows < _FEWEST_ROWS:
            what = "series has" if len(lengths) == 1 else "longest trial has"
            raise ValueError(
                f"The series are too short for history={self.history} and lag={self.lag}: the "
                f"{what} {lengths.max():,} steps, which leaves {n_rows} in all to predict, and "
                f"at least {_FEWEST_ROWS} are needed"
            )

    @property
    def delays(self) -> range:
        """The delays that make up a source's past."""
        return range(self.lag, self.lag + self.history)

    def known(self, target: Variable, given: Iterable[Variable]) -> list[Delayed]:
        """The target's own past, and the given series over both its past and the source's."""
        recent = range(1, self.history + 1)
        both = sorted({*recent, *self.delays})
        return [(target, d) for d in recent] + [(series, d) for series in given for d in both]


class Link:
    """The information in one source about one target, ready to be measured on surrogates.

    Attributes
    ----------
    value : float
        The estimate in nats.
    n_rows : int
        How many steps are predicted: those with a whole past inside their trial.
    untestable : str or None
        Why these steps cannot support a test, if they cannot.
    """

    def __init__(
        self,
        settings: LinkSettings,
        source: Variable,
        target: Variable,
        known: Sequence[Delayed],
        delays: Sequence[int] = (),
    ) -> None:
        self.rng, self.delays = settings.rng, delays or settings.delays
        past = [(source, delay) for delay in self.delays]
        self.rows = _complete_rows(settings.timeline, [(target, 0), *past, *known])
        self.n_rows, self.past = len(self.rows), self._columns(past)
        future, context = (_varying(self._columns(v)) for v in ([(target, 0)], known))
        self.estimator, self.value = settings.estimator, 0.0
        self._counts: _PlugInCounts | None = None
        self._question: Conditioned | None = None
        self.untestable: str | None = None
        self._moving = [bool(_varying([column])) for column in self.past]
        if not (future and any(self._moving)):
            return
        if isinstance(self.estimator, Auto):
            self.estimator = _AutoForSeries()
        self._question = self.estimator.condition([future, _varying(self.past)], context)
        self.untestable = self._question.untestable
        self.estimator, estimate = self.estimator.choose(
            self._question.variables, self._question.given, self.rng
        )
        self.value = self.estimator.statistic(estimate, self._question, self.rng)
        given = self._question.given
        columns = [*self.past, *future, *given]
        if isinstance(self.estimator, PlugIn) and all(column.discrete for column in columns):
            self._counts = _PlugInCounts(source, future, given)
            # The correction for sparse tables is slow and random, so surrogates share this one.
            self._offset = self.value - self._counts.information([c.values for c in self.past])
            self._offset += self._question.allowance

    def release(self) -> None:
        """Keep the estimate and free the data, as a network holds thousands of links."""
        del self.rows, self.past, self._counts, self._question

    def value_with(self, source: Sequence[np.ndarray]) -> float:
        """The estimate if the source's columns had these values."""
        first, end = self.rows[0], self.rows[-1] + 1
        lagged = [values[first - d : end - d] for d in self.delays for values in source]
        if end - first > self.n_rows:
            lagged = [values[self.rows - first] for values in lagged]
        if self._counts:
            return self._counts.information(lagged) + self._offset
        if self._question is None:
            return 0.0
        drawn = [replace(c, values=v) for c, v in zip(self.past, lagged, strict=True)]
        past = _varying(self._question.like_last(list(compress(drawn, self._moving))))
        if not past:
            return 0.0
        future, given = self._question.variables[0], self._question.given
        return self.estimator.value([future, past], given, self.rng) + self._question.allowance

    def _columns(self, delayed: Sequence[Delayed]) -> list[Column]:
        """Copies of one series need seeds of their own, or their ties would break alike."""
        return [
            replace(column, values=column.values[self.rows - delay], seed=column.seed + delay)
            for series, delay in delayed
            for column in series
        ]


@dataclass(frozen=True)
class _AutoForSeries(Auto):
    """Spares the work that each link of a network, or each surrogate, would have to repeat."""

    use_critic: bool = False

    few_columns = NEIGHBOUR_COLUMNS


class _PlugInCounts:
    """The plug-in estimate for one source after another, with the target's side counted once."""

    def __init__(self, source: Variable, future: Variable, known: Variable) -> None:
        n_rows = len(future[0].values)
        self.future, self.known = (
            joint_codes((column.codes for column in v), n_rows).astype(np.int32)
            for v in (future, known)
        )
        self.shape = int(self.known.max()) + 1, int(self.future.max()) + 1
        self.cells = self.known * np.int64(self.shape[1]) + self.future
        self.levels = [column.levels[~np.isnan(column.levels)] for column in source]
        self.numbered = all(np.array_equal(x, np.arange(len(x))) for x in self.levels)
        fits = math.prod(self.shape) <= n_rows
        self.totals = np.bincount(self.cells, minlength=math.prod(self.shape)) if fits else None

    def information(self, lagged: Sequence[np.ndarray]) -> float:
        columns = list(zip(lagged, cycle(self.levels)))
        # A series of events is mostly silent, and the silent steps are what the others leave.
        active = np.flatnonzero(reduce(np.logical_or, (v != levels[0] for v, levels in columns)))
        if not len(active):
            return 0.0
        codes = (
            values[active].astype(np.int64)
            if self.numbered
            else levels.searchsorted(values[active])
            for values, levels in columns
        )
        past = joint_codes(codes, len(active)) + 1
        shape = (*self.shape, int(past.max()) + 1)
        if self.totals is None or math.prod(shape) > len(self.future):
            every = np.zeros(len(self.future), dtype=np.int64)
            every[active] = past
            return count_information(every, self.future, self.known)
        counts = np.bincount(self.cells[active] * shape[2] + past, minlength=math.prod(shape))
        counts = counts.reshape(-1, shape[2])
        counts[:, 0] = self.totals - counts.sum(axis=1)
        return float(table_information(counts.reshape(shape)))


def _varying(columns: Variable) -> list[Column]:
    return [column for column in columns if np.ptp(column.values) > 0]


def _complete_rows(timeline: Timeline, delayed: Sequence[Delayed]) -> np.ndarray:
    rows = np.flatnonzero(timeline.position >= max(delay for _, delay in delayed))
    for series, delay in delayed:
        for column in series:
            rows = rows[~np.isnan(column.values[rows - delay])]
    if len(rows) < _FEWEST_ROWS:
        raise TooFewRowsError(
            f"Too many missing values: only {len(rows)} steps have a complete history, and at "
            f"least {_FEWEST_ROWS} are needed"
        )
    return rows
