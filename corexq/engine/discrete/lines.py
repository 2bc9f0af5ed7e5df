"""A table of levels read as numbers: each answer at its place on its factor's line."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import starmap

import numpy as np
import torch
from scipy.optimize import isotonic_regression
from scipy.special import ndtri
from torch import Tensor

from corexq.engine.correlated.correlations import PairSums
from corexq.engine.discrete.table import LevelTable
from corexq.stream.batch import Batch
from corexq.stream.rows import add
from corexq.stream.sampling import DenseRows

# A column rises or falls with its factor if such a curve keeps this share of what it says. People
# who tick the ends of every scale bend real items, but not so far; a U keeps under half.
_MONOTONE = 0.6
_CACHED_CELLS = 100_000  # at a time
_FEWEST_DENSE_ROWS = 2_000  # with fewer, adding up the sums would cost more than forming them


@dataclass(frozen=True)
class LevelLines:
    table: LevelTable
    scores: Tensor  # (n_levels, 1) standardised

    @property
    def weight(self) -> float:
        return self.table.weight

    @property
    def answered(self) -> Tensor:
        return self.table.answered

    def covariance_times(self, vectors: Tensor) -> Tensor:
        parts = vectors.tensor_split(len(self.table.blocks(vectors.shape[1], 1)), 1)
        return torch.cat([self._times(part) for part in parts], 1)

    def _times(self, vectors: Tensor) -> Tensor:
        layout = self.table.layout
        totals = self.table.totals(self.scores * vectors[layout.column])
        return layout.per_column(self.scores * totals) / self.weight

    def shapes(self) -> np.ndarray:
        """Each answer is taken for a band of a normal variable, in the order of the scores."""
        layout, scores = self.table.layout, self.scores[:, 0].numpy()
        column, shares = layout.column.numpy(), self.table.marginal[:, 0].numpy()
        order = np.lexsort((scores, column))
        tops = np.cumsum(shares[order])
        tops -= (tops - shares[order])[layout.starts.numpy()][column]
        cuts = ndtri(np.stack([tops - shares[order], tops]).clip(1e-12, 1 - 1e-12))
        density = np.exp(-(cuts**2) / 2) / np.sqrt(2 * np.pi)
        terms = (density, density * cuts / np.sqrt(2), density * (cuts**2 - 1) / np.sqrt(6))
        return np.stack([np.bincount(column, scores[order] * (low - top)) for low, top in terms])

    def pair_sums(self) -> PairSums:
        return self.table.rows.sum(self._pair_sums)

    def cells(self, batch: Batch) -> Iterator[DenseRows]:
        """A batch's cells as float32, with NaN for gaps, a few rows at a time."""
        layout, matrix = self.table.layout, batch.matrix
        values = torch.where(layout.observed > 0, self.scores, torch.nan)[:, 0].float().numpy()
        columns, base = layout.column.numpy(), values[layout.implicit_levels.numpy()]
        step = max(_CACHED_CELLS // len(base), _FEWEST_DENSE_ROWS)
        for start in range(0, max(len(batch), 1), step):
            ends = matrix.indptr[start : start + step + 1]
            levels = matrix.indices[ends[0] : ends[-1]].astype(np.intp)
            cells = np.tile(base, (len(ends) - 1, 1))
            places = np.arange(0, cells.size, len(base)).repeat(np.diff(ends))
            places += columns.take(levels)
            cells.ravel()[places] = values.take(levels)
            yield DenseRows(cells, batch.weights[start : start + step])

    def _pair_sums(self, batch: Batch) -> PairSums:
        return reduce(add, starmap(PairSums.of, self.cells(batch)))


def straightened(
    table: LevelTable, scores: Tensor, places: Tensor, ordered: Tensor
) -> tuple[Tensor, Tensor]:
    """Scores that strictly rise or fall along `places`, and that direction for each column.

    All are (n_levels, 1) but the (n_columns,) mask `ordered`. Other columns, and those whose link
    is really not monotone, keep their scores and get direction 0.
    """
    layout, places = table.layout, table.standardised(places)
    slopes = table.mean(places * scores)
    directions = torch.where(slopes < 0, -1.0, 1.0).double()
    rising = (scores * directions[layout.column])[:, 0].numpy()
    shares, column = table.marginal[:, 0].numpy(), layout.column.numpy()
    # Every column's answers in order, and each column lifted above the last, make one problem.
    levels = np.flatnonzero(ordered.numpy()[column] & (layout.rank.numpy() > 0))
    levels = levels[np.lexsort((places[:, 0].numpy()[levels], column[levels]))]
    lift = column[levels] * (np.ptp(rising) + 1)
    rising[levels] = isotonic_regression(rising[levels] + lift, weights=shares[levels] + 1e-9).x
    rising[levels] -= lift
    curves = torch.from_numpy(rising)[:, None] * directions[layout.column]
    is_monotone = ordered[:, None] & (table.mean(curves**2) >= _MONOTONE * table.mean(scores**2))
    # Halfway to the straight line, so that no two answers score alike.
    blended = (curves + places * slopes[layout.column]) / 2
    return torch.where(is_monotone[layout.column], blended, scores), (directions * is_monotone)[
        :, 0
    ]
