"""What layers fitted to tables have in common: their input, and their tables of results."""

import warnings
from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.utils import Tags
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from corexq.analysis.short_form import choose_items
from corexq.common.missing import spelled_codes
from corexq.common.options import check_stopping, listed, seed_of, size_option, whole_number
from corexq.engine.em import Progress
from corexq.engine.structure.regrouping import Grouping
from corexq.inputs.sources import Chunk, Source, open_source
from corexq.inputs.table.cells import Cells
from corexq.inputs.table.checks import as_table, column_names, for_sklearn
from corexq.inputs.table.idle_rows import IdleRows
from corexq.inputs.table.passive_links import passive_correlations
from corexq.inputs.table.profiling import Profiles, asked_types, profile_columns
from corexq.inputs.table.screening import (
    Requests,
    Screening,
    answering,
    codes_found,
    given_cells,
    given_codes,
    screen,
)
from corexq.models.description import Description
from corexq.models.screened import (
    PassiveLinks,
    by_reason,
    code_warnings,
    column_warnings,
    row_warnings,
)
from corexq.models.table_results import TOO_OLD, TOP_COLUMNS, TableResults
from corexq.stream.batch import checked_device
from corexq.stream.sampling import DenseRows, folds, rows_within_budget, sample

_GIVEN_LOADING = 0.7  # where EM starts on groups that it is given
_SHORT_FORM_ROWS = 100_000  # these fix a fidelity to three decimals


class TableModel(TableResults):
    """A layer whose factors explain the columns of a table."""

    n_factors: int | str
    max_iter: int
    tol: float
    device: str
    missing: Any
    column_types: Any
    passive: Any
    random_state: Any
    labels_: dict[Any, str]
    _cells: Cells
    _idle_rows: IdleRows | None  # of the training rows, so it is not saved
    _given: tuple[np.ndarray, np.ndarray] | None  # the parents and signs that a tree decided
    _weighting: dict[str, str]  # the fit's option for weights, if it named a column

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, survey_weight: Any = None
    ) -> Self:
        """Find the factors of a table.

        Parameters
        ----------
        X : DataFrame, array, Parquet path or Dask collection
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
        self._check_options()
        source = open_source(as_table(X), sample_weight, survey_weight)
        names = column_names(source.head)
        attrs = X.attrs if isinstance(X, pd.DataFrame) else {}
        screening = self._screen(source, names, attrs)
        self._fit_source(answering(source, screening.idle_rows), names, profiles=screening.profiles)
        said = self._keep_screening(source, screening, attrs)
        weights = {"sample_weight": sample_weight, "survey_weight": survey_weight}
        self._weighting = {option: w for option, w in weights.items() if isinstance(w, str)}
        validate_data(self, for_sklearn(source.head), skip_check_array=True)
        wording = attrs.get("labels", {})
        self.labels_ = {name: str(wording[name]) for name in self.columns_ if name in wording}
        for sentence in said:
            warnings.warn(sentence, stacklevel=2)
        self._warn_if_short()
        return self

    def scores(self, X: Any, errors: bool = False) -> pd.DataFrame:
        """Score each row on each factor, as a table to publish.

        Scores keep their scale when columns are skipped, and `X` may hold only some of them.

        Parameters
        ----------
        X : table
            New rows. A DataFrame's columns are matched by name, and any others are ignored.
        errors : bool
            Whether to add each score's standard error, as the factor's name and `_se`.

        Returns
        -------
        DataFrame
            On the input's index, with NaN where none of a factor's columns is answered.
        """
        return self._score_table(X, self.factor_names_, errors, self._scores_and_errors)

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
        return self._source(X).gather(self._surprise)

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
        whole_number("n", n, 1)

        def top(*tables: pd.DataFrame) -> pd.DataFrame:
            return pd.concat(tables).nlargest(n, "surprise")

        return self._source(X).chunks.fold(top, self._most_surprising, n)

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
        source, groups = self._weighted_source(X), self._description.groups
        attached = int((groups >= 0).sum())
        if not attached:
            raise ValueError("The model has no factor, so there is nothing to shorten.")
        whole_number("n_items", n_items, 1, attached, "That many columns belong to a factor.")
        seed = seed_of(self.random_state)
        terms = source.chunks.map(lambda chunk: DenseRows(self._terms(chunk), chunk.weights))
        values, weights = sample(terms, rows_within_budget(len(groups), _SHORT_FORM_ROWS), seed)
        if weights.sum() < 20:
            raise ValueError("A short form needs at least 20 rows, since some are held out.")
        held_out = folds(weights, seed, source.unit)[0]
        chosen, fidelity = choose_items(values, groups, weights - held_out, held_out, n_items)
        columns = [self.columns_[position] for position in self._usable[chosen]]
        return pd.DataFrame({"column": columns, "factor": groups[chosen], "fidelity": fidelity})

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        names = super().get_feature_names_out()
        _check_feature_names_in(self, input_features, generate_names=False)
        return names

    def _screen(self, source: Source, names: list[Any], attrs: Mapping[Any, Any]) -> Screening:
        """`attrs` are those that `read_table` gives a DataFrame."""
        known = attrs.get("labels", {}), attrs.get("codes", {})
        requests = Requests(self.missing, self.column_types, self.passive, self._reads_text, *known)
        return screen(source, names, requests, seed_of(self.random_state))

    def _keep_screening(
        self, source: Source, screening: Screening, attrs: Mapping[Any, Any]
    ) -> list[str]:
        """Measure the passive columns and list the missing codes. Return what to warn of."""
        profiles, passive, self._idle_rows = screening
        names = self.columns_
        if passive:
            rows, described = answering(source, self._idle_rows), replace(profiles, usable=passive)
            found, ordered = passive_correlations(rows, described, self._known_scores)
            self._passive = PassiveLinks(np.array(list(passive)), np.array(ordered), found)
        emptied = [c for c, why in profiles.set_aside.items() if why in ("constant", "all missing")]
        read = sorted([*profiles.usable, *passive, *emptied])
        seen = {names[c]: codes for c, codes in codes_found(source, self._cells, read).items()}
        for name, codes in attrs.get("missing", {}).items():
            seen[name] = spelled_codes([*codes, *seen.get(name, ())])
        self.missing_ = {name: seen[name] for name in names if name in seen}
        given = given_codes(names, self.missing)
        idle = source.chunks.sum(self._idle_rows.counts) if self._idle_rows else (0, 0)
        return [
            *column_warnings(self.set_aside_),
            *code_warnings(self._cells, given, seen, attrs.get("codes", {})),
            *row_warnings(*idle),
        ]

    @property
    def _reads_text(self) -> bool:
        return self.__sklearn_tags__().input_tags.string

    def _profiles_as_read(self, source: Source, cells: Cells, left_out: dict[int, str]) -> Profiles:
        """The columns' profiles, with nothing inferred of the table as a whole."""
        asked, seed = asked_types(self.column_types, cells.names), seed_of(self.random_state)
        return profile_columns(source, cells, asked, left_out, seed, self._reads_text)

    def _fit_source(
        self, source: Source, names: list[Any], given: Any = None, profiles: Profiles | None = None
    ) -> None:
        """Fit without warnings or scikit-learn's bookkeeping, as upper layers and resamples do."""
        seed, self._given = seed_of(self.random_state), given
        with self._progress_bar() as bar:
            cells = given_cells(names, self.missing, {})
            profiles = profiles or self._profiles_as_read(source, cells, {})
            if profiles.weight < 2:
                raise ValueError(
                    f"The rows count as {profiles.weight:g} sample(s), but at least 2 are needed. "
                    "If the weights are not counts of rows, pass them as survey_weight."
                )
            if not profiles.usable:
                reasons = {names[position]: why for position, why in profiles.set_aside.items()}
                raise ValueError(f"No column can be used: {by_reason(reasons)}.")
            description = self._fit(source, profiles, seed, bar.update)
        del self._given
        self._describe(names, profiles.set_aside, description)
        self._cells, self.labels_, self._weighting = profiles.cells, {}, {}
        self.missing_, self._passive = {}, PassiveLinks.none(self.n_factors_)
        self._idle_rows = None

    def _wanted(self, profiles: Profiles) -> int | Grouping | None:
        """The groups or the size that the fit must have, if any."""
        if self._given is None:
            return size_option("n_factors", self.n_factors)
        parents, signs = (part[list(profiles.usable)] for part in self._given)
        parents[parents >= 0] = np.unique(parents[parents >= 0], return_inverse=True)[1]
        return Grouping(torch.from_numpy(parents), torch.from_numpy(_GIVEN_LOADING * signs))

    def _describe(self, names: list[Any], set_aside: dict[int, str], found: Description) -> None:
        self.columns_ = names
        self.n_features_in_ = len(names)
        self.set_aside_ = {names[position]: reason for position, reason in set_aside.items()}
        self._usable = np.delete(np.arange(len(names)), list(set_aside))
        self._description = found
        self.groups_ = self._widened(found.groups, -1)
        self.mis_ = np.zeros((len(found.mis), len(names)))
        self.mis_[:, self._usable] = found.mis

    def _rename_columns(self, names: list[str]) -> None:
        self._describe(names, self._set_aside_by_position(), self._description)

    def _set_aside_by_position(self) -> dict[int, str]:
        return {
            c: self.set_aside_[name]
            for c, name in enumerate(self.columns_)
            if name in self.set_aside_
        }

    def _source(self, X: Any, sample_weight: Any = None, survey_weight: Any = None) -> Source:
        check_is_fitted(self)
        source = open_source(as_table(X), sample_weight, survey_weight)
        given = list(getattr(source.head, "columns", ()))
        if spare := [name for name in self._weighting.values() if name in given]:
            source = source.map(
                lambda c: c.data.drop(columns=spare), source.head.drop(columns=spare)
            )
        # scikit-learn compares only names that are text.
        if given != self.columns_ and Counter(given) == Counter(self.columns_):
            raise ValueError(
                "The feature names should match those that were passed during fit.\n"
                "Feature names must be in the same order as they were in fit.\n"
                f"That order is {listed(self.columns_)}."
            )
        validate_data(self, for_sklearn(source.head), reset=False, skip_check_array=True)
        return source

    def _weighted_source(
        self, X: Any, sample_weight: Any = None, survey_weight: Any = None
    ) -> Source:
        check_is_fitted(self)
        if sample_weight is None and survey_weight is None and self._weighting:
            given = getattr(open_source(as_table(X)).head, "columns", ())
            return self._source(X, **{o: w for o, w in self._weighting.items() if w in given})
        return self._source(X, sample_weight, survey_weight)

    def _warn_if_short(self, layer: str = "") -> None:
        asked = size_option("n_factors", self.n_factors)
        if not self.n_factors_:
            why = "the columns are no more related than chance would make them"
            warnings.warn(f"No factor was found{layer}: {why}.", stacklevel=3)
        elif asked and self.n_factors_ < asked:
            warnings.warn(
                f"{asked} factors were asked for{layer}, but the data can tell only "
                f"{self.n_factors_} from chance.",
                stacklevel=3,
            )

    def _scores(self, chunk: Chunk) -> np.ndarray:
        return self._scores_and_errors(chunk)[0]

    def _known_scores(self, chunk: Chunk) -> np.ndarray:
        scores, errors = self._scores_and_errors(chunk)
        return np.where(np.isnan(errors), np.nan, scores)

    def _score_table(self, X: Any, names: list[str], errors: bool, scorer: Any) -> pd.DataFrame:
        """`scores`, for a `scorer` that gives a chunk's scores and errors on the named factors."""
        X = X.to_pandas() if hasattr(X, "to_pandas") else X
        if isinstance(X, pd.DataFrame) and self._is_named:
            X = self._with_fitted_columns(X)
        both = np.asarray(self._source(X).gather(partial(_side_by_side, scorer)))
        scores, spreads = np.hsplit(both, [len(names)])
        index = X.index if isinstance(X, pd.DataFrame) else None
        table = pd.DataFrame(np.where(np.isnan(spreads), np.nan, scores), index, names)
        if not errors:
            return table
        if np.isinf(spreads).any():
            raise ValueError(TOO_OLD.format("standard errors"))
        return pd.concat([table, pd.DataFrame(spreads, index, names).add_suffix("_se")], axis=1)

    def _with_fitted_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The fit's columns in its order, with those that the frame lacks as unanswered."""
        frame = frame.rename(columns=lambda name: name if name in self.columns_ else str(name))
        attached = [name for name, j in zip(self.columns_, self.groups_, strict=True) if j >= 0]
        if attached and not frame.columns.isin(attached).any():
            raise ValueError(f"The table has none of the model's columns: {listed(attached)}.")
        return frame.loc[:, frame.columns.isin(self.columns_)].reindex(columns=self.columns_)

    def _surprise(self, chunk: Chunk) -> np.ndarray:
        return _standard(*(part.sum(1) for part in self._excess_surprise(chunk)))

    def _as_shown(self, column: int, cell: Any) -> str:
        return f"{cell:.6g}" if isinstance(cell, float | np.floating) else str(cell)

    def _most_surprising(self, chunk: Chunk, n: int) -> pd.DataFrame:
        excess, variance = self._excess_surprise(chunk)
        surprise = _standard(excess.sum(1), variance.sum(1))
        rows = np.argsort(-surprise, kind="stable")[:n]
        factors = excess[rows].argmax(1)
        factors[factors == self.n_factors_] = -1
        picked = chunk.take(rows)
        shown = picked.data
        if not isinstance(shown, pd.DataFrame):
            shown = pd.DataFrame(shown, index=rows + (chunk.start or 0))
        oddness = np.where(
            self._description.groups == factors[:, None], self._oddness(picked), np.nan
        )
        answers = [
            "; ".join(
                f"{self.columns_[c]} = {self._as_shown(c, shown.iat[row, c])}"
                for c in self._usable[np.argsort(-odd)[: min(TOP_COLUMNS, np.isfinite(odd).sum())]]
            )
            for row, odd in enumerate(oddness)
        ]
        names = np.array([*self.factor_names_, None], dtype=object)[factors]
        table = {
            "surprise": surprise[rows],
            "factor": factors,
            "factor_name": names,
            "answers": answers,
        }
        return pd.DataFrame(table, index=shown.index)

    @property
    def _is_named(self) -> bool:
        """Whether the fit's table had names of its own, which new rows must then have too."""
        return "feature_names_in_" in vars(self)

    def _profiles(self) -> pd.DataFrame | None:
        """How each state answers, if the factors have states."""
        return None

    def _check_options(self) -> None:
        size_option("n_factors", self.n_factors)
        check_stopping(self.max_iter, self.tol)
        checked_device(self.device)

    @abstractmethod
    def _fit(
        self, source: Source, profiles: Profiles, seed: int, progress: Progress
    ) -> Description:
        """Fit the usable columns, and call `_set_results`."""

    @abstractmethod
    def _scores_and_errors(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        """Both (n_rows, n_factors_). With no answer, the score is 0 and its error NaN."""

    @abstractmethod
    def _terms(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_usable) what each cell adds to the score of its column's factor."""

    @abstractmethod
    def _excess_surprise(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        """Minus the log-likelihood less its expectation, and its variance, over answered cells.

        Both are (n_rows, n_factors_ + 1); the last column is for the unattached columns.
        """

    @abstractmethod
    def _oddness(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_usable) how unlikely each cell is given its row's factors; NaN if missing."""


def _side_by_side(scorer: Any, chunk: Chunk) -> np.ndarray:
    return np.hstack(scorer(chunk))


def _standard(excess: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return np.where(variance > 1e-4, excess / np.sqrt(np.maximum(variance, 1e-4)), 0.0)
