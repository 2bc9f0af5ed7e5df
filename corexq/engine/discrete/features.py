"""Numbers derived from single columns, and the product with their covariance across columns."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from corexq.engine.discrete.table import LevelTable
from corexq.stream.batch import Batch


def scored(table: LevelTable, columns: Tensor, scores: Tensor) -> sparse.csr_array:
    """(n_levels, len(columns)) a feature per column: its cell's entry in (n_levels, 1) `scores`."""
    return _by_column(table, scores)[:, columns.numpy()]


def indicators(table: LevelTable, levels: Tensor, unit: Tensor) -> sparse.csr_array:
    """(n_levels, len(levels)) a feature per level: `unit` if a cell shows it, less the mean."""
    means = _by_column(table, table.layout.observed) @ _by_column(table, table.marginal).T
    centred = sparse.eye_array(table.layout.n_levels, format="csr") - means
    return sparse.csr_array(centred[:, levels.numpy()] * unit.numpy().T)


def cross_scatter(table: LevelTable, features: sparse.csr_array) -> Callable[[Tensor], Tensor]:
    """Multiplication by the sums of products of centred features, 0 for those of one column.

    Each use is one pass over the rows.
    """
    layout = table.layout
    base = features[layout.implicit_levels.numpy()]
    stored, own, offset = (
        Batch(sparse.csr_array(matrix), np.ones(matrix.shape[0]))
        for matrix in (
            features - base[layout.column.numpy()],
            features.T @ (features * table.counts.numpy()),
            base.sum(0)[None],
        )
    )

    def times(vectors: Tensor) -> Tensor:
        vectors = vectors.float().contiguous()
        sums, overall = table.stored_totals(stored.times(vectors), offset.times(vectors)[0])
        products = stored.transposed_times(sums).add_(offset.transposed_times(overall[None]))
        return products.sub_(own.times(vectors))

    return times


def _by_column(table: LevelTable, values: Tensor) -> sparse.csr_array:
    """(n_levels, n_columns) with each level's value under its own column."""
    layout = table.layout
    entries = (values[:, 0].numpy(), layout.column.numpy(), torch.arange(len(values) + 1).numpy())
    return sparse.csr_array(entries, (layout.n_levels, layout.n_columns))
