"""What the models of tables have in common. On a tree, each method is for its first layer."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from corexq.analysis import distribution, factor_tables, item_tables, states, unusual_rows
from corexq.analysis.codebook import codebook_table
from corexq.analysis.confirmatory import fit_indices
from corexq.analysis.drivers import drivers
from corexq.analysis.group_means import compare_groups
from corexq.analysis.imputation import impute
from corexq.analysis.item_bias import item_bias
from corexq.analysis.remainder import Remainder
from corexq.analysis.scores import score_table
from corexq.analysis.short_form import short_form
from corexq.fitted.description import TOO_OLD
from corexq.fitted.factors import DiscreteFactors
from corexq.fitted.hierarchy import Hierarchy, Level
from corexq.fitted.table import TableLayer
from corexq.inputs.design import Design
from corexq.models import plots
from corexq.models.base import Model
from corexq.models.fitting.options import TableOptions, passes_remainder
from corexq.models.fitting.table import fit_table, with_norms

# A tree offers only what its first layer does.
for_tables = available_if(lambda model: model.first_kind != "topics")
for_states = available_if(lambda model: model.first_kind in ("discrete", "branches"))


class TableModel(Model):
    """A model whose factors explain the columns of a table."""

    plot_column = for_tables(plots.plot_column)
    plot_comparison = for_tables(plots.plot_comparison)
    plot_drivers = for_tables(plots.plot_drivers)
    plot_profile = for_states(plots.plot_profile)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.string = True, self.kind != "gaussian"
        tags.input_tags.sparse = True
        return tags

    @property
    def first_kind(self) -> str:
        """The `kind` of the layer that reads the user's data, which is known before a fit."""
        return self.kind

    def fit_options(self) -> TableOptions:
        """The first layer's parameters, as the frozen value that the steps of a fit take."""
        return TableOptions.of(self.kind, self.get_params(deep=False))

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, survey_weight: Any = None
    ) -> Self:
        """Find the factors of a table.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix, AnnData, Parquet path or Dask collection
            A row per case and a column per variable, as it is: gaps and words are read.
        y : None
            Ignored.
        sample_weight : array or str, optional
            Counts of rows, or the name of their column: weight 2 equals a repeated row.
        survey_weight : array or str, optional
            Design weights, whose scale means nothing.

        Returns
        -------
        self
        """
        self.fitted_ = fit_table(X, self.fit_options(), sample_weight, survey_weight)[0].layer
        self.reading_ = {}
        return self

    @property
    def columns_(self) -> list[Any]:
        return self._table.columns.names

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self._table.columns.are_named:
            raise AttributeError("The model was fitted to a table without feature names.")
        return self._table.columns.feature_names[: self.n_features_in_]

    @property
    def n_features_in_(self) -> int:
        first = self.hierarchy_.first
        return len(first.columns.inputs if isinstance(first, TableLayer) else first.column_names)

    @property
    def codebook_(self) -> pd.DataFrame:
        """A row per column: its `role`, `kind`, `answers` in order, `missing` codes, and `why`."""
        return codebook_table(self._table)

    @property
    def labels_(self) -> dict[Any, str]:
        return self._table.columns.labels

    @property
    def set_aside_(self) -> dict[Any, str]:
        return self._table.columns.reasons

    @property
    def missing_(self) -> dict[Any, list[Any]]:
        return self._table.columns.missing

    @property
    def n_states_(self) -> int:
        if not isinstance(factors := self._table.factors, DiscreteFactors):
            raise AttributeError("Continuous factors have no n_states_.")
        return factors.n_states

    @property
    def factor_correlations_(self) -> np.ndarray:
        """(n_factors_, n_factors_) the factors' correlations, free of their columns' noise."""
        if (found := factor_tables.factor_correlations(self._table)) is None:
            raise AttributeError(TOO_OLD.format("factor_correlations_"))
        return found

    @property
    def pattern_(self) -> pd.DataFrame:
        """Each standardised column's coefficient on each factor, be that its parent or not."""
        table = self._table
        return pd.DataFrame(table.factor_model().pattern, table.columns.usable_index(), table.names)

    @property
    def passive_(self) -> pd.DataFrame:
        """A row per passive column: `reason`, `ordered`, and its correlation with each factor.

        That is the correlation of its ranks with the scores, or the correlation ratio if it is
        not `ordered`.
        """
        return factor_tables.passive_table(self._table)

    def summary(self) -> pd.DataFrame:
        """Describe each factor.

        Returns
        -------
        DataFrame
            A row per factor: `name`, `tc`, `n_columns`, the `reliability` of its scores, and
            `top_columns`. Items on one scale also get the `alpha` and `omega` of their plain sum,
            each with its 95% interval from `_low` to `_high`.
        """
        return factor_tables.summary(self._table)

    @for_tables
    def cross_loadings(self, level: int = 1) -> pd.DataFrame:
        """List the factors that tell about a column beyond what its own factor does.

        Parameters
        ----------
        level : int
            In a tree, 1 is the first layer.

        Returns
        -------
        DataFrame
            A row per extra edge, strongest first: `column`, `factor`, `factor_name`, `mi` given
            the column's own factor, and `sign`.
        """
        return factor_tables.cross_loadings(self._table_at(level))

    @for_tables
    def solutions(self, n: int = 3, level: int = 1) -> pd.DataFrame:
        """The groups at the size that "auto" chose, and at the runners-up.

        Facets and their domains are often both right. Pass a size as `n_factors` to fit it.

        Parameters
        ----------
        n : int
            The most sizes to list. A fit that was told its size has only that one.
        level : int
            In a tree, 1 is the first layer.

        Returns
        -------
        DataFrame
            A row per column and a column per size, the chosen one first. A group has the number
            of the fitted factor that it matches, if any, and an unattached column has -1.
        """
        return factor_tables.solutions(self._table_at(level), n)

    @for_tables
    def key(self, signs: bool = False) -> dict[str, list[Any]]:
        """The model's own scoring key, as `groups` and `corexq.check_key` take it.

        Parameters
        ----------
        signs : bool
            Whether reversed columns get a minus in front, so that `check_key` checks them. They
            always do if some factor has no other kind.

        Returns
        -------
        dict
            Each factor's columns by its name, led by the strongest that rises with it.
        """
        return factor_tables.scoring_key(self._table, signs)

    @for_tables
    def flip(self, factor: int | str, level: int = 1) -> Self:
        """Turn a factor round, in every score, table, drawing and saved model.

        Parameters
        ----------
        factor : int or str
            A position or a name.
        level : int
            In a tree, 1 is the first layer.

        Returns
        -------
        self
        """
        return self._edit(Hierarchy.flipped, level, factor)

    @for_tables
    def scores(
        self, X: Any, errors: bool = False, means: bool = False, *, level: Level | None = None
    ) -> pd.DataFrame:
        """Score each row on each factor, as a table to publish.

        Scores keep their scale when columns are skipped, and `X` may hold only some of them.

        Parameters
        ----------
        X : table
            New rows. A DataFrame's columns are matched by name, and any others are ignored.
        errors : bool
            Whether to add each score's standard error, as the factor's name and `_se`.
        means : bool
            Whether to give plain means of the answers instead, with reversed ones turned round.
            A factor whose answers cannot be added up, and so has no alpha, gets NaN and a warning.
        level : int or "all", optional
            In a tree, 1 is the first layer. By default, the tree's own `level`.

        Returns
        -------
        DataFrame
            On the input's index, with NaN where none of a factor's columns is answered.
        """
        if not means:
            return score_table(self.hierarchy_, X, self._level(level), errors)
        if errors:
            raise ValueError("Plain means have no standard errors. Give means or errors, not both.")
        if self.hierarchy_.depths(self._level(level)) != range(1):
            raise ValueError("Only the first layer has plain means. Give level=1.")
        return item_tables.plain_means(self._with_norms(X), X)

    @for_states
    def predict_proba(self, X: Any, level: Level | None = None) -> np.ndarray:
        """The probability of each state of each factor.

        Parameters
        ----------
        X : table
            New rows, with the columns that `fit` had.
        level : int or "all", optional
            In a tree, 1 is the first layer. By default, the tree's own `level`.

        Returns
        -------
        ndarray of shape (n_rows, n_factors, n_states)
        """
        return states.state_probabilities(self.hierarchy_, X, self._level(level))

    @for_states
    def profiles(self, level: int = 1) -> pd.DataFrame:
        """How each state answers.

        Parameters
        ----------
        level : int
            In a tree, 1 is the first layer.

        Returns
        -------
        DataFrame
            A row per attached column, answer and state, with answers in order: `factor`, `column`,
            `answer`, `state` and `probability`.
        """
        return states.profiles(self._table_at(level))

    @for_states
    def segments(self, X: Any) -> pd.DataFrame:
        """Describe the states as segments of the rows. `profiles` says how each answers.

        Parameters
        ----------
        X : table
            New rows, with the columns that `fit` had.

        Returns
        -------
        DataFrame
            A row per `factor` and `state`: the `n` rows that it is likeliest for, their `share`,
            and their mean probability of it as `certainty`. `separation` is the factor's relative
            entropy, which is 1 if every row's state is sure. From 0.8, segments are clear.
        """
        return states.segments(self._table, X)

    @for_tables
    def score_samples(self, X: Any) -> np.ndarray:
        """The log-likelihood of each row in nats, with its gaps summed out.

        Answers, whole numbers and heavily tied values count by their probability, and other
        numbers by their density. An answer that the fit never saw is a gap, with a warning.

        Parameters
        ----------
        X : table
            New rows, with the columns that `fit` had. Those that were set aside may be absent.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return distribution.score_samples(self.hierarchy_, X)

    @for_tables
    def conditional(self, X: Any, column: Any) -> pd.DataFrame:
        """The probability of each answer to one column, given the other cells of each row.

        Parameters
        ----------
        X : table
            As in `score_samples`. `column` is ignored, and a DataFrame may lack it.
        column : str or int
            A fitted column.

        Returns
        -------
        DataFrame
            On the input's index, a column per answer in order, or per range of a measurement.
        """
        return distribution.conditional(self.hierarchy_, X, column)

    @for_tables
    def sample(
        self, n_samples: int = 1, given: Mapping[Any, Any] | None = None, random_state: Any = None
    ) -> pd.DataFrame:
        """Draw synthetic rows. They carry no formal guarantee of privacy.

        Parameters
        ----------
        n_samples : int
        given : dict, optional
            Answers by column, which every row is to have. The other columns are drawn given these.
        random_state : int or Generator, optional
            By default the model's own, so that a second call gives the same rows.

        Returns
        -------
        DataFrame
            The fitted columns, with no gaps. Numbers stay within the range that the fit saw.
        """
        seed = self.get_params()["random_state"] if random_state is None else random_state
        return distribution.sample(self.hierarchy_, n_samples, given, seed)

    @for_tables
    def surprise(self, X: Any) -> np.ndarray:
        """How unlikely each row is, in standard deviations above what is expected.

        Only answered cells count, so skipping questions neither raises nor lowers it.

        Parameters
        ----------
        X : table
            New rows, with the columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return unusual_rows.surprise(self._table, X)

    @for_tables
    def anomalies(self, X: Any, n: int = 10) -> pd.DataFrame:
        """The `n` most surprising rows, with the factor and the answers that make them so.

        Parameters
        ----------
        X : table
            New rows, with the columns that `fit` had.
        n : int
            How many rows to list.

        Returns
        -------
        DataFrame
            On the input's index: `surprise`, `factor`, `factor_name` and `answers`.
        """
        return unusual_rows.anomalies(self._table, X, n)

    @for_tables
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
        return unusual_rows.quality(self._with_norms(X), X)

    @for_tables
    def short_form(self, X: Any, n_items: int = 15) -> pd.DataFrame:
        """The `n_items` columns to keep, in order of choice, and the fidelity reached with each.

        Fidelity is the correlation, on rows not used to choose, between the scores from the
        columns kept so far and the scores from all columns, averaged over factors.

        Parameters
        ----------
        X : table
            New rows, with the columns that `fit` had.
        n_items : int
            How many columns to keep.

        Returns
        -------
        DataFrame
            A row per column kept: `column`, `factor` and `fidelity`.
        """
        return short_form(self._table, X, n_items, self.fit_options().seed)

    @for_tables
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
        return item_tables.item_table(self._table, X, sample_weight, survey_weight)

    def compare(
        self,
        X: Any,
        by: Any = None,
        *,
        sample_weight: Any = None,
        survey_weight: Any = None,
        design: Design | None = None,
        level: Level | None = None,
    ) -> pd.DataFrame:
        """Compare the mean scores of groups or waves.

        Parameters
        ----------
        X : table
            Rows with the columns that `fit` had, and any others.
        by : str, list or array, optional
            A column's name or a value per row. Several are crossed. Rows with none are left out,
            and counted in a warning and in `attrs["no_group"]`.
        sample_weight, survey_weight : array or str, optional
            As in `fit`. By default, the fit's column of weights if `X` has it.
        design : Design, optional
            How these rows were drawn, weights and all. By default, the model's.
        level : int or "all", optional
            In a tree, 1 is the first layer. By default, the tree's own `level`.

        Returns
        -------
        DataFrame
            A row per `factor` and `group`: the factor's `name`, the `n` rows with a score, their
            `mean` with its `se` and 95% interval from `low` to `high`, and Cohen's d against the
            first group as `effect_size`. `p_value` tests whether all groups have the same mean.
            It is NaN, with a warning, for a factor that holds the column that makes the groups.
        """
        drawn = {"sample_weight": sample_weight, "survey_weight": survey_weight, "design": design}
        return compare_groups(self.hierarchy_, X, by, self._level(level), **drawn)

    @for_tables
    def drivers(
        self,
        X: Any,
        outcome: Any,
        *,
        sample_weight: Any = None,
        survey_weight: Any = None,
        design: Design | None = None,
        level: Level | None = None,
    ) -> pd.DataFrame:
        """Divide among the factors what their scores explain of an outcome.

        Parameters
        ----------
        X, sample_weight, survey_weight, design, level
            As in `compare`. Rows count if they have the outcome and every score. If over a fifth
            lack a score, they count as average there, as in `transform`.
        outcome : str or array
            A column's name or a value per row: a rating, a number, or yes and no. Keep it out of
            the factors with `passive`, since one that holds it gets no figures.

        Returns
        -------
        DataFrame
            A row per factor: its `name`, its `correlation` with the outcome, and Shapley's `share`
            of the outcome's variance, with a 95% interval from `low` to `high`. The shares add up
            to the R squared of the outcome on the scores. `attrs` has that `r_squared`, and `n`.
            A tree's topics of comments follow, as in `topic_mentions` with 0 for no comment.

        Examples
        --------
        >>> import corexq as cq
        >>> table, _ = cq.datasets.gaussian_groups(n_groups=2)
        >>> layer = cq.CorEx(passive=["g0_0"]).fit(table)
        >>> layer.drivers(table, "g0_0")["share"].round(1).tolist()
        [0.0, 0.4]
        """
        drawn = {"sample_weight": sample_weight, "survey_weight": survey_weight, "design": design}
        return drivers(self.hierarchy_, X, outcome, self._level(level), **drawn)

    @for_tables
    def fit_indices(
        self, X: Any, *, sample_weight: Any = None, survey_weight: Any = None
    ) -> pd.Series:
        """How well the first layer's groups fit, as a confirmatory factor analysis.

        It is lavaan's default: correlated factors, fitted by maximum likelihood to the rows that
        answer every column that has a factor. Each loads on its main parent alone. For a key's
        fit, give the model its `groups`.

        Parameters
        ----------
        X, sample_weight, survey_weight
            As in `compare`.

        Returns
        -------
        Series
            `chi2`, `df`, `cfi`, `tli`, `rmsea` and `srmr`. `attrs["n"]` counts the rows, and
            `attrs["left_out"]` names any columns whose answers have no order.
        """
        return fit_indices(self._table, X, sample_weight, survey_weight)

    @for_tables
    def item_bias(
        self,
        X: Any,
        by: Any,
        *,
        sample_weight: Any = None,
        survey_weight: Any = None,
        design: Design | None = None,
    ) -> pd.DataFrame:
        """Find the items that groups answer differently at the same level of their factor.

        Parameters
        ----------
        X, by, sample_weight, survey_weight, design
            As in `compare`. Groups of under 20 rows are left out.

        Returns
        -------
        DataFrame
            Indexed by column: its `factor`, `mi` with the group given that factor, `p_value`, and
            `q_value`, which allows for testing every item. It is `flagged` if that is under 0.01
            and the bias is not negligible. Factors of under three items are not tested.
        """
        return item_bias(self._table, X, by, sample_weight, survey_weight, design)

    @for_tables
    def impute(self, X: Any, expected: bool = False) -> Any:
        """Fill the gaps of the fitted columns from the rest of each row.

        Parameters
        ----------
        X : DataFrame or array
            Rows with the columns that `fit` had. Any others come back as they are.
        expected : bool
            Whether numbers get their expected values, in place of the nearest valid answers.

        Returns
        -------
        DataFrame or ndarray
            A copy of `X`. Codes that count as missing are filled too.
        """
        return impute(self.hierarchy_.with_layer(0, self._with_norms(X)), X, expected)

    @property
    def _remainder(self) -> Remainder | None:
        asked = (getattr(own, "remainder", "drop") for own in (self, self.first_layer_))
        return Remainder(self._table) if any(map(passes_remainder, asked)) else None

    @property
    def _table(self) -> TableLayer:
        if not isinstance(first := self.hierarchy_.first, TableLayer):
            raise AttributeError("That is for a model of a table, and this is one of documents.")
        return first

    def _table_at(self, level: int) -> TableLayer:
        layer = self.hierarchy_.at(level)
        assert isinstance(layer, TableLayer)
        return layer

    def _with_norms(self, X: Any) -> TableLayer:
        return with_norms(self._table, self.fit_options(), X)
