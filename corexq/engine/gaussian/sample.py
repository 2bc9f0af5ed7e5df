"""The rows that the search for continuous factors reads."""

from functools import cached_property

import numpy as np
import torch

from corexq.engine.em import Progress
from corexq.engine.gaussian.family import GaussianParams
from corexq.engine.gaussian.fit import GaussianFit
from corexq.engine.gaussian.table import Block, NumberTable
from corexq.engine.structure.layer_fit import Sample
from corexq.stream.batch import MAX_BATCH_ROWS
from corexq.stream.limits import require_memory
from corexq.stream.rows import Rows
from corexq.stream.sampling import DenseRows, rows_within_budget, sample

_MAX_ROWS = 10_000  # these fix a correlation to within 0.01
# A wide table's sizes differ clearly on one held-out part, so it is spared the others.
_SIZE_SEARCH_CELLS = 4_000_000
# About what the search holds at its peak.
_BYTES_PER_SAMPLED_CELL = 60
_BYTES_PER_LOADING = 500
_BYTES_PER_SCORE = 100


class GaussianSample(Sample[GaussianFit]):
    """A bounded sample of `rows`, which hold normal scores and weigh `weight` in all."""

    def __init__(
        self,
        rows: Rows[DenseRows],
        weight: float,
        n_columns: int,
        device: str,
        seed: int,
        progress: Progress,
    ) -> None:
        self._rows, self.total_weight, self._device, self._progress = rows, weight, device, progress
        size = rows_within_budget(n_columns, _MAX_ROWS)
        self._values, self.weights = sample(rows, size, seed)
        self.is_everything = weight <= size and not rows.whole
        self.max_folds = max(_SIZE_SEARCH_CELLS // max(self._values.size, 1), 1)

    def blank(self, weights: np.ndarray) -> GaussianFit:
        table = NumberTable.of(self._values, weights, self._device)
        nothing = torch.zeros(table.n_columns, 0, dtype=torch.float64)
        return GaussianFit.of(table, GaussianParams(nothing.bool(), nothing), self._progress, 1)

    def pointwise_tc(self, fit: GaussianFit, weights: np.ndarray) -> np.ndarray:
        block = Block.of(self._values[weights > 0], weights[weights > 0], self._device)
        block = block.standardised(fit.table.mean, fit.table.spread)
        return fit.run.params.log_z(block).sum(1).cpu().double().numpy()

    def on_all_rows(self, fit: GaussianFit) -> GaussianFit:
        return GaussianFit.of(self._table, fit.run.params, self._progress, 1)

    def lines_of_all_rows(self, fit: GaussianFit) -> NumberTable:
        return self._table

    @cached_property
    def _table(self) -> NumberTable:
        return NumberTable(self._rows.map(_block, self._device))

    def require_memory(self, size: int) -> None:
        require_gaussian_memory(size, self._values.shape[1], self.total_weight)


def require_gaussian_memory(size: int, n_columns: int, n_rows: float) -> None:
    """Refuse a search that the machine cannot hold."""
    size, n_sampled = (
        min(size, n_columns // 2),
        min(n_rows, rows_within_budget(n_columns, _MAX_ROWS)),
    )
    per_factor = _BYTES_PER_LOADING * n_columns + _BYTES_PER_SCORE * min(n_rows, MAX_BATCH_ROWS)
    needed = size * per_factor + _BYTES_PER_SAMPLED_CELL * n_sampled * n_columns
    what = f"Fitting {size:,} factors to {n_columns:,} columns"
    require_memory(needed, what, "Ask for fewer factors.")


def _block(rows: DenseRows, device: str) -> Block:
    return Block.of(*rows, device)
