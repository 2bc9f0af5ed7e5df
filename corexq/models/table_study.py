"""From a fitted layer to a finding: the table of items, groups compared, and quality."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control
from sklearn.utils.validation import check_is_fitted

from corexq.analysis import items
from corexq.analysis.group_means import compare_means
from corexq.analysis.item_bias import FALSE_DISCOVERY_RATE, scale_bias
from corexq.analysis.runs import longest_runs, run_surprise
from corexq.common.options import listed
from corexq.engine.correlated.correlations import MAX_MATRIX_COLUMNS
from corexq.inputs.groupings import group_codes
from corexq.inputs.per_row import lined_up
from corexq.inputs.sources import Chunk, Source, open_source, row_weights
from corexq.inputs.table.answer_values import AnswerValues
from corexq.inputs.table.cells import Cells
from corexq.inputs.table.checks import as_table
from corexq.inputs.table.covariates import Adjustment
from corexq.inputs.table.profiling import Profiles
from corexq.models.norms import Norms
from corexq.models.table_rows import TableRows
from corexq.stream.threads import sparing_threads

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Standard deviations. The tails of real answers are long, and about one careful row in a hundred
# passes this.
_CARELESS = 3.5
_UNLIKE = 5  # times the spread of another item; a common and a rare tick differ by less


class TableStudy(TableRows):
    """The side of a table's layer that reads answers on their own scale."""

    _adjustment: Adjustment | None
    _cells: Cells
    _weighting: dict[str, str]  # the fit's option for weights, if it named a column

    @sparing_threads()
    def item_table(
        self, X: Any, *, sample_weight: Any = None, survey_weight: Any = None
    ) -> pd.DataFrame:
        """The table of items for a paper. Worded answers count from 1.

        Parameters
        ----------
        X : table
            Rows with the columns that `fit` had.
        sample_weight, survey_weight : array or str, optional
            As in `fit`. By default, the fit's column of weights if `X` has it.

        Returns
        -------
        DataFrame
            Indexed by column: its `factor` and `sign`; `n`, `mean` and `sd`; `item_rest`, its keyed
            correlation with the sum of its factor's other items; that factor's `alpha_if_deleted`;
            and under each factor's name, its correlation with the scores.
        """
        weights, are_counts = self._row_weights(X, sample_weight, survey_weight)
        values, scores, n_factors = self._values(X), self.scores(X).to_numpy(), self.n_factors_
        mean, sd, item_rest, without = np.full((4, values.shape[1]), np.nan)
        links = np.full((values.shape[1], n_factors), np.nan)
        for j in range(-1, n_factors):
            own = np.flatnonzero(self._description.groups == j)
            for places in [own] if j >= 0 else np.array_split(own, 1 + len(own) // 100):
                both = items.Moments.of(np.hstack([scores, values[:, places]]), weights)
                mean[places], sd[places] = both.means[n_factors:], both.spreads[n_factors:]
                links[places] = both.correlations[n_factors:, :n_factors]
            if j >= 0:
                is_asked = ~np.isnan(sd[own])
                own, places = own[is_asked], n_factors + np.flatnonzero(is_asked)
                keyed = both.keyed(places, self._turns()[own])
                item_rest[own], without[own] = items.item_statistics(keyed)
        mean[self._unordered()] = sd[self._unordered()] = np.nan
        n = (weights if are_counts else np.sign(weights)) @ ~np.isnan(values)
        table = {"factor": self._description.groups, "sign": self._signs(), "n": n, "mean": mean}
        table |= {"sd": sd, "item_rest": item_rest, "alpha_if_deleted": without}
        index = self._usable_index()
        return pd.concat(
            [pd.DataFrame(table, index), pd.DataFrame(links, index, self.factor_names_)], axis=1
        )

    @sparing_threads()
    def compare(
        self, X: Any, by: Any = None, *, sample_weight: Any = None, survey_weight: Any = None
    ) -> pd.DataFrame:
        """Compare the mean scores of groups or waves.

        Parameters
        ----------
        X : table
            Rows with the columns that `fit` had, and any others.
        by : str, list or array, optional
            A column's name or a value per row. Several are crossed. Rows with none are left out.
        sample_weight, survey_weight : array or str, optional
            As in `fit`. By default, the fit's column of weights if `X` has it.

        Returns
        -------
        DataFrame
            A row per `factor` and `group`: the factor's `name`, the `n` rows with a score, their
            `mean` and its 95% interval from `low` to `high`, and Cohen's d against the first group
            as `effect_size`. `p_value` tests whether all groups have the same mean.
        """
        return self._compared(self.scores(X), X, by, sample_weight, survey_weight)

    def plot_comparison(
        self: Any,
        X: Any,
        by: Any,
        *,
        labels: Any = None,
        names: Any = None,
        ax: "Axes | None" = None,
        **options: Any,
    ) -> "Axes":
        """Each group's mean score on each factor, with its interval.

        Parameters
        ----------
        X, by, **options
            As in `compare`.
        labels, names
            As in `draw`.
        ax : Axes, optional
            By default, those of a new figure.

        Returns
        -------
        Axes
        """
        from corexq.views import plots

        shown = dict(
            zip(
                self._first_layer().factor_names_,
                self._outline(labels, names).names[1],
                strict=True,
            )
        )
        table = self.compare(X, by, **options)
        return plots.plot_comparison(
            table.assign(name=[shown.get(n, n) for n in table["name"]]), ax
        )

    @sparing_threads()
    def item_bias(
        self, X: Any, by: Any, *, sample_weight: Any = None, survey_weight: Any = None
    ) -> pd.DataFrame:
        """Find the items that groups answer differently at the same level of their factor.

        Parameters
        ----------
        X, by, sample_weight, survey_weight
            As in `compare`. Groups of under 20 rows are left out.

        Returns
        -------
        DataFrame
            Indexed by column: its `factor`, `mi` with the group given that factor, `p_value`, and
            `q_value`, which allows for testing every item. It is `flagged` if that is under 0.01
            and the bias is not negligible. Factors of under three items are not tested.
        """
        weights, are_counts = self._row_weights(X, sample_weight, survey_weight)
        codes, labels = self._groups(X, by, len(weights))
        if len(labels) < 2:
            raise ValueError(f"item_bias needs at least two groups, and by gives {len(labels)}.")
        rows = (codes >= 0) & (weights > 0)
        values = self._values(X)[rows] * self._turns()
        found = np.full((values.shape[1], 3), [np.nan, np.nan, 0])
        for j in range(self.n_factors_):
            own = self._description.groups == j
            found[own] = scale_bias(values[:, own], codes[rows], weights[rows], are_counts)
        mi, p_value, matters = found.T
        q_value, tested = p_value.copy(), ~np.isnan(p_value)
        q_value[tested] = false_discovery_control(p_value[tested]) if tested.any() else []
        table = {
            "factor": self._description.groups,
            "mi": mi,
            "p_value": p_value,
            "q_value": q_value,
        }
        flagged = (matters > 0) & (q_value < FALSE_DISCOVERY_RATE)
        return pd.DataFrame(table | {"flagged": flagged}, self._usable_index())

    @sparing_threads()
    def quality(self, X: Any) -> pd.DataFrame:
        """Screen for random, contradictory and straight-lined answers.

        Parameters
        ----------
        X : table
            Rows with the columns that `fit` had, and any others.

        Returns
        -------
        DataFrame
            On the input's index: the columns `answered`, the `longest_run` of one answer, and
            `surprise`. `carelessness` is the larger of that and of the run's own excess, in
            standard deviations, and a row is `flagged` above 3.5.
        """
        X = self._by_name(X)
        values = self._raw_values(X)
        runs, surprise = longest_runs(values), np.asarray(self.surprise(X))
        carelessness = np.maximum(
            surprise, run_surprise(runs, self._norms_or_those_of(X).usual_run)
        )
        table = {"answered": (~np.isnan(values)).sum(1), "longest_run": runs, "surprise": surprise}
        table |= {"carelessness": carelessness, "flagged": carelessness > _CARELESS}
        return pd.DataFrame(table, X.index if isinstance(X, pd.DataFrame) else None)

    def _keyed_means(self, X: Any) -> pd.DataFrame:
        if odd := list(self._usable_index()[self._unordered() & (self._description.groups >= 0)]):
            raise ValueError(f"Plain means need ordered answers, which {listed(odd)} lack.")
        values, norms = self._raw_values(X), self._norms_or_those_of(X)
        words = self._answer_values().words
        ends = [
            list(words[position].values()) if position in words else own[:2] if is_range else own
            for position, own, is_range in zip(
                self._usable, norms.choices, norms.is_range, strict=True
            )
        ]
        means = {}
        for j, name in enumerate(self.factor_names_):
            own = np.flatnonzero(self._description.groups == j)
            spreads = norms.moments.spreads[own]
            if spreads.max() > _UNLIKE * spreads.min():
                pair = self._usable_index()[own[[spreads.argmax(), spreads.argmin()]]]
                raise ValueError(f"Plain means need one scale, which {listed(pair)} do not share.")
            # An end counts if a third of the items reach it, so that one slip moves nothing.
            lows, highs = (sorted(pick(ends[c]) for c in own) for pick in (min, max))
            both_ends = lows[(len(own) - 1) // 3] + highs[-1 - (len(own) - 1) // 3]
            keyed = np.where(self._turns()[own] < 0, both_ends - values[:, own], values[:, own])
            means[name] = pd.DataFrame(keyed).mean(axis=1).to_numpy()
        return pd.DataFrame(means, X.index if isinstance(X, pd.DataFrame) else range(len(values)))

    def _compared(
        self,
        scores: pd.DataFrame,
        X: Any,
        by: Any,
        sample_weight: Any = None,
        survey_weight: Any = None,
    ) -> pd.DataFrame:
        weights, are_counts = self._row_weights(X, sample_weight, survey_weight)
        codes, labels = self._groups(X, by, len(scores))
        rows, parts = (codes >= 0) & (weights > 0), []
        for j, (name, own) in enumerate(scores[rows].items()):
            found = compare_means(
                own.to_numpy(), codes[rows], len(labels), weights[rows], are_counts
            )
            parts.append(
                pd.DataFrame({"factor": j, "name": name, "group": labels, **found._asdict()})
            )
        columns = ["factor", "name", "group", "n", "mean", "low", "high", "effect_size", "p_value"]
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)

    def _groups(self, X: Any, by: Any, n_rows: int) -> tuple[np.ndarray, pd.Index]:
        return group_codes(X, by, n_rows, self._cells)

    def _values(self, X: Any) -> np.ndarray:
        """(n_rows, n_usable) the answers, less what any covariates explain."""
        return self._known_values(self._source(self._by_name(X)))

    def _raw_values(self, X: Any) -> np.ndarray:
        return self._known_values(self._raw_source(self._by_name(X)))

    def _known_values(self, source: Source) -> np.ndarray:
        read = self._answer_values().values
        return np.asarray(source.gather(lambda c: np.where(self._is_unknown(c), np.nan, read(c))))

    def _is_unknown(self, chunk: Chunk) -> np.ndarray | bool:
        """(n_rows, n_usable) the cells that the model takes for gaps."""
        return False

    def _unordered(self) -> np.ndarray:
        """Which usable columns have answers that make no scale."""
        is_worded = np.isin(self._usable, list(self._answer_values().words))
        return is_worded & ~np.asarray(self._description.directed)

    def _weights_for(self, X: Any, sample_weight: Any, survey_weight: Any) -> dict[str, Any]:
        """Those given, or else the fit's column of weights if these rows have it."""
        check_is_fitted(self)
        if sample_weight is None and survey_weight is None and self._weighting:
            columns = getattr(open_source(as_table(X)).head, "columns", ())
            return {option: name for option, name in self._weighting.items() if name in columns}
        return {"sample_weight": sample_weight, "survey_weight": survey_weight}

    def _row_weights(
        self, X: Any, sample_weight: Any, survey_weight: Any
    ) -> tuple[np.ndarray, bool]:
        """A weight for every row, and whether they count rows."""
        given = self._weights_for(X, sample_weight, survey_weight)
        options = {option: lined_up(weights, X, option) for option, weights in given.items()}
        return row_weights(as_table(X), **options), options.get("survey_weight") is None

    def _norms_or_those_of(self, X: Any) -> Norms:
        if self._norms:
            return self._norms
        if len(self._usable) > MAX_MATRIX_COLUMNS:
            raise ValueError(
                f"This works on up to {MAX_MATRIX_COLUMNS:,} columns, not {len(self._usable):,}."
            )
        rows = self._source(self._by_name(X))
        profiles = self._profiles_like_fit(rows)
        if absent := [self.columns_[c] for c in self._usable if c not in profiles.usable]:
            raise ValueError(f"This model needs rows in which {listed(absent)} vary.")
        return Norms.of(rows, self._answer_values(), profiles)

    @abstractmethod
    def _answer_values(self) -> AnswerValues:
        """The reader of the usable columns, for chunks from `_source`."""

    @abstractmethod
    def _raw_source(self, X: Any, sample_weight: Any = None, survey_weight: Any = None) -> Source:
        """As `_source`, before any allowance for covariates."""

    @abstractmethod
    def _profiles_like_fit(self, rows: Source) -> Profiles: ...
