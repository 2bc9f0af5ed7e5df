"""An encoded table with its marginals."""

from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from corexq.engine.tables.levels import Layout
from corexq.engine.tables.quantified import Matrix
from corexq.stream.batch import Batch
from corexq.stream.rows import Rows, cached_blocks

# With more than this share of the cells stored, dense products are faster, up to so many cells.
_DENSE, _MOST_DENSE_CELLS = 0.05, 60_000_000


class LevelTable:
    """Rows of levels. A *score* gives a number to each level, and so to each cell."""

    def __init__(self, rows: Rows[Batch], layout: Layout) -> None:
        self.rows = rows
        self.layout = layout
        self.whole: LevelTable | None = LevelTable(rows.whole, layout) if rows.whole else None

    @cached_property
    def _level_counts(self) -> tuple[Tensor, float]:
        return self.rows.sum(_level_counts)

    @property
    def weight(self) -> float:
        return self._level_counts[1]

    @cached_property
    def counts(self) -> Tensor:
        """(n_levels, 1)"""
        weight = torch.tensor(self.weight, dtype=torch.float64)
        return (
            self.layout.completed(self._level_counts[0], weight).clamp(min=0) * self.layout.observed
        )

    @cached_property
    def answered(self) -> Tensor:
        """(n_columns, 1)"""
        return self.layout.per_column(self.counts)

    @cached_property
    def marginal(self) -> Tensor:
        return self.counts / self.answered.clamp(min=1e-12)[self.layout.column]

    @cached_property
    def has_gaps(self) -> bool:
        return bool((self.answered < self.weight * (1 - 1e-4)).any())

    @cached_property
    def entropy(self) -> Tensor:
        return -self.layout.per_column(torch.xlogy(self.marginal, self.marginal))[:, 0]

    @cached_property
    def freedom(self) -> Tensor:
        """(n_columns,) the number of levels seen, less one."""
        return (self.layout.per_column((self.counts > 1e-3).double())[:, 0] - 1).clamp(min=0)

    @cached_property
    def varies(self) -> Tensor:
        return self.freedom > 0

    @cached_property
    def commonest(self) -> Tensor:
        """(n_columns,) the rows that give each column's commonest answer."""
        most = torch.zeros(self.layout.n_columns, dtype=torch.float64)
        return most.scatter_reduce(0, self.layout.column, self.counts[:, 0], "amax")

    @property
    def n_stored(self) -> float:
        """The cells that the sparse matrix holds."""
        return float(self._level_counts[0].sum())

    def cells(self, scores: Tensor) -> Matrix:
        """Of a table in one batch: each cell's entry of (n_levels, 1) `scores`."""
        [batch], layout = self.rows, self.layout
        changes, base = (part[:, 0].float().numpy() for part in layout.stored(scores))
        share = float(self._level_counts[0][changes != 0].sum()) / self.weight / layout.n_columns
        if share < _DENSE or len(batch) * layout.n_columns > _MOST_DENSE_CELLS:
            stored = self._by_column(changes)
            stored.eliminate_zeros()
            return Matrix(stored.tocsc(), base)
        values, starts = scores[:, 0].float().numpy(), layout.starts.numpy()
        dense = np.empty(self._ranks.shape, np.float32)
        for rows in cached_blocks(len(dense), layout.n_columns):
            values.take(self._ranks[rows] + starts, out=dense[rows], mode="wrap")
        return Matrix(dense)

    @cached_property
    def answered_cells(self) -> Matrix | None:
        return self.cells(self.layout.observed) if self.has_gaps else None

    @cached_property
    def _ranks(self) -> np.ndarray:
        """(n_rows, n_columns) each cell's level within its column."""
        implicit = self.layout.implicit.numpy().astype(np.uint8)
        steps = self.layout.rank.numpy().astype(np.uint8) - implicit[self.layout.column.numpy()]
        return self._by_column(steps).toarray() + implicit  # which wraps round as `steps` did

    def _by_column(self, values: np.ndarray) -> sparse.csr_array:
        """The stored cells, each with its level's entry of (n_levels,) `values`."""
        [batch], columns = self.rows, self.layout.column.int().numpy()
        levels = batch.matrix.indices
        entries = values.take(levels), columns.take(levels), batch.matrix.indptr.copy()
        return sparse.csr_array(entries, (len(batch), self.layout.n_columns))

    def mean(self, scores: Tensor) -> Tensor:
        """(n_columns, width) each column's mean score over its answered cells."""
        return self.layout.per_column(self.marginal * scores)

    def centred(self, scores: Tensor) -> Tensor:
        """Scores with mean 0 in each column, and 0 for a missing cell."""
        return (scores - self.mean(scores)[self.layout.column]) * self.layout.observed

    def standardised(self, scores: Tensor) -> Tensor:
        scores = self.centred(scores)
        return scores / self.mean(scores**2).sqrt().clamp(min=1e-9)[self.layout.column]


def _level_counts(batch: Batch) -> tuple[Tensor, float]:
    return torch.from_numpy(batch.matrix.T @ batch.weights)[:, None], float(batch.weights.sum())
