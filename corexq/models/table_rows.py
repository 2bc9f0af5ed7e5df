"""What a fitted layer of a table says about each row: its scores, and how unusual it is."""

import os
from abc import abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from corexq.analysis.short_form import PartScorer, choose_items
from corexq.common.options import listed, seed_of, whole_number
from corexq.files.file_rows import FileRows
from corexq.files.parquet import ParquetRows
from corexq.inputs.sources import Chunk
from corexq.inputs.table.covariates import COVARIATE
from corexq.models.table_results import TOO_OLD, TOP_COLUMNS, TableResults
from corexq.stream.sampling import DenseRows, folds, rows_within_budget, sample
from corexq.stream.threads import sparing_threads

_SHORT_FORM_ROWS = 100_000  # these fix a fidelity to three decimals


class TableRows(TableResults):
    """The side of a table's layer that reads new rows."""

    random_state: Any

    @property
    def _is_named(self) -> bool:
        """Whether the fit's table had names of its own, which new rows must then have too."""
        return "feature_names_in_" in vars(self)

    @sparing_threads()
    def scores(self, X: Any, errors: bool = False, means: bool = False) -> pd.DataFrame:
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

        Returns
        -------
        DataFrame
            On the input's index, with NaN where none of a factor's columns is answered.
        """
        if means and errors:
            raise ValueError("Plain means have no standard errors. Give means or errors, not both.")
        if means:
            return self._keyed_means(X)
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

    @sparing_threads()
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

    @sparing_threads()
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
        chosen, fidelity = choose_items(
            values, groups, weights - held_out, held_out, n_items, self._part_scorers()
        )
        columns = [self.columns_[position] for position in self._usable[chosen]]
        return pd.DataFrame({"column": columns, "factor": groups[chosen], "fidelity": fidelity})

    def _part_scorers(self) -> Mapping[int, PartScorer]:
        """For the factors whose scores are not sums of `_terms`."""
        return {}

    def _scores(self, chunk: Chunk) -> np.ndarray:
        return self._scores_and_errors(chunk)[0]

    def _known_scores(self, chunk: Chunk) -> np.ndarray:
        scores, errors = self._scores_and_errors(chunk)
        return np.where(np.isnan(errors), np.nan, scores)

    def _score_table(self, X: Any, names: list[str], errors: bool, scorer: Any) -> pd.DataFrame:
        """`scores`, for a `scorer` that gives a chunk's scores and errors on the named factors."""
        X = self._by_name(X)
        both = np.asarray(self._graded(X, partial(_side_by_side, scorer)))
        scores, spreads = np.hsplit(both, [len(names)])
        index = X.index if isinstance(X, pd.DataFrame) else None
        table = pd.DataFrame(np.where(np.isnan(spreads), np.nan, scores), index, names)
        if not errors:
            return table
        if np.isinf(spreads).any():
            raise ValueError(TOO_OLD.format("standard errors"))
        return pd.concat([table, pd.DataFrame(spreads, index, names).add_suffix("_se")], axis=1)

    def _by_name(self, X: Any) -> Any:
        """Of a DataFrame, the fit's columns in its order, with any that it lacks as unanswered."""
        frame = X.to_pandas() if hasattr(X, "to_pandas") else X
        if not self._is_named:
            return frame
        if isinstance(frame, str | os.PathLike | FileRows):
            rows = frame if isinstance(frame, FileRows) else ParquetRows(frame)
            return rows[self.columns_] if {*self.columns_} <= {*rows.columns} else rows
        if not isinstance(frame, pd.DataFrame):
            return frame
        names = [name if name in self.columns_ else str(name) for name in frame.columns]
        frame = frame.set_axis(pd.Index(names, tupleize_cols=False), axis=1)
        attached = [name for name, j in zip(self.columns_, self.groups_, strict=True) if j >= 0]
        if attached and not frame.columns.isin(attached).any():
            raise ValueError(f"The table has none of the model's columns: {listed(attached)}.")
        covariates = [name for name, why in self.set_aside_.items() if why == COVARIATE]
        if absent := [name for name in covariates if name not in names]:
            raise ValueError(f"The table lacks the covariate {listed(absent)}.")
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

    @abstractmethod
    def _keyed_means(self, X: Any) -> pd.DataFrame: ...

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
