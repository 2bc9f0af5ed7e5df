"""Filling the gaps of a table from its fitted layer."""

from typing import Any

import numpy as np
import pandas as pd

from corexq.analysis import items
from corexq.analysis.imputation import expected_cells
from corexq.common.numbers import read_numbers
from corexq.inputs.sources import Chunk, is_out_of_core
from corexq.inputs.table.checks import as_table
from corexq.models.norms import nearest
from corexq.models.table_study import TableStudy
from corexq.stream.threads import sparing_threads


class TableGaps(TableStudy):
    """The side of a table's layer that imputes."""

    @sparing_threads()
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
        if is_out_of_core(X):
            raise TypeError("impute needs rows in memory. Pass them a part at a time.")
        given = as_table(X)
        fitted = as_table(self._by_name(given))
        norms, raw = self._norms_or_those_of(fitted), Chunk(fitted, np.ones(len(fitted)), 0)
        values, answers = self._values(fitted), self._answer_values()
        means = expected_cells(values, norms.moments, self._model_correlations(norms.moments))
        if self._adjustment:
            answers, means = self._adjustment.answers, self._adjustment.restored(raw, means)
        filled, names = pd.DataFrame(given).copy(), pd.DataFrame(fitted).columns
        spelled = {str(name): name for name in filled.columns}
        for place, position in enumerate(self._usable):
            words, name = answers.words.get(position), spelled.get(str(names[position]))
            gaps = (
                answers.cells.answers(raw, position)[0] < 0 if words else np.isnan(values[:, place])
            )
            if name is None or not gaps.any():
                continue
            cells = means[gaps, place]
            if words:
                picks = self._likeliest(raw.take(np.flatnonzero(gaps)), place)
                picks = nearest(np.array(list(words.values())), cells) if picks is None else picks
                cells = np.array(list(words), dtype=object)[picks]
            elif not expected:
                cells = norms.valid(place, cells)
            # Covariates have shifted `values`, so the cells that stay are read again.
            numbers = None if words else answers.cells.floats(raw, np.array([position]))[:, 0]
            filled[name] = _with_cells(filled[name], gaps, cells, numbers)
        return filled if isinstance(given, pd.DataFrame) else filled.to_numpy()

    def _model_correlations(self, moments: items.Moments) -> np.ndarray:
        """What the factors imply for the answers."""
        loadings, relations = (
            np.zeros((len(self._usable), self.n_factors_)),
            self._description.relations,
        )
        for j in range(self.n_factors_):
            places, covariance = self._keyed(moments, j)
            spreads = np.sqrt(covariance.diagonal()).clip(min=1e-12)
            standard = covariance / spreads / spreads[:, None]
            loadings[places, j] = items.loadings_of(standard) * self._turns()[places]
        implied = (
            loadings @ (relations.between if relations else np.eye(self.n_factors_)) @ loadings.T
        )
        np.fill_diagonal(implied, 1)
        return implied

    def _likeliest(self, chunk: Chunk, place: int) -> np.ndarray | None:
        """For a column that has no order, each row's likeliest answer, as a position."""
        return None


def _with_cells(
    column: pd.Series, gaps: np.ndarray, cells: np.ndarray, numbers: np.ndarray | None
) -> pd.Series:
    """The column with `cells` in its gaps, in its own type if that can hold them."""
    if numbers is not None:
        filled = numbers.copy()
        filled[gaps] = cells
        is_whole = column.dtype.kind in "iub" and not (filled % 1).any()
        return pd.Series(filled, column.index).astype(column.dtype if is_whole else float)
    worded = column.astype(object)
    worded[gaps] = (
        read_numbers(cells) if column.dtype.kind in "iuf" and column.notna().any() else cells
    )
    if isinstance(column.dtype, pd.CategoricalDtype):
        own = {str(answer): answer for answer in column.dtype.categories}
        worded[gaps] = [own.get(cell, cell) for cell in cells]
        return worded.astype(column.dtype) if {*cells} <= {*own} else worded
    return worded.astype(column.dtype) if column.dtype.kind == "O" else worded.infer_objects()
