"""A one-factor model for each group of columns, and the rows that it is fitted to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from corexq.engine.em import Progress
from corexq.engine.tables.gaussian.family import GaussianFamily, GaussianParams, information
from corexq.engine.tables.gaussian.table import Block, NumberTable
from corexq.engine.tables.hierarchy import Joined
from corexq.engine.tables.layer_fit import LayerFit, Stopping
from corexq.engine.tables.quantified import Quantified
from corexq.engine.tables.structure import Structure
from corexq.stream.batch import MAX_BATCH_ROWS
from corexq.stream.limits import require_memory
from corexq.stream.rows import Rows
from corexq.stream.sampling import DenseRows, sample

_COPY_LOADING = 0.95  # no answer of its own is so free of noise
_MAX_CELLS = 25_000_000  # of the sample in memory: 100 MB
# About what a fit holds at its peak.
_BYTES_PER_SAMPLED_CELL, _BYTES_PER_LOADING, _BYTES_PER_SCORE = 30, 200, 100


class GaussianFit(LayerFit[GaussianParams]):
    """The loadings, and the sums that they give on a table."""

    table: NumberTable

    @staticmethod
    def family(table: NumberTable, params: GaussianParams) -> GaussianFamily:
        return GaussianFamily(params.members, table.answered / table.weight)

    @cached_property
    def correlations(self) -> Tensor:
        """(n_columns, n_factors) of every column with every factor, where answered."""
        return self.family(self.table, self.run.params).correlations(self.run.sums)

    @property
    def mis(self) -> Tensor:
        return information(self.correlations)

    @property
    def freedom(self) -> np.ndarray:
        return np.ones(self.table.n_columns)

    def despite_copies(self, stopping: Stopping) -> "GaussianFit":
        """Keep a column and its recoded copy from drawing their whole factor onto themselves.

        They would explain most by becoming the factor. So only one of them takes part in finding
        the loadings, wherever two other columns are left to tell what the factor is.
        """
        found = self.run.params
        strong = found.loadings.abs() > _COPY_LOADING
        copies = strong & (strong.cumsum(0) > 1) & ((found.members & ~strong).sum(0) > 1)
        if not copies.any():
            return self
        start = GaussianParams.of(found.members & ~copies, found.loadings.clamp(-0.7, 0.7))
        without = self.restarted(start, stopping)
        params = GaussianParams.of(found.members, without.correlations)
        run = without.then(self.restarted(params, Stopping(1))).run
        return GaussianFit(self.table, run._replace(converged=without.run.converged), self.progress)


@dataclass(frozen=True)
class GaussianRows:
    """Normal scores as the pipeline takes them. They weigh `weight` in all."""

    rows: Rows[DenseRows]
    weight: float
    n_columns: int
    stopping: Stopping
    device: str
    seed: int
    progress: Progress

    @cached_property
    def _sample(self) -> DenseRows:
        size = _MAX_CELLS / self.n_columns
        return sample(self.rows, size if size < self.weight else np.inf, self.seed)

    @cached_property
    def _table(self) -> NumberTable:
        is_whole = self.weight * self.n_columns <= _MAX_CELLS and not self.rows.whole
        return NumberTable(
            (Rows.of(self._sample) if is_whole else self.rows).map(_block, self.device)
        )

    def quantified(self) -> Quantified:
        return Quantified.of(self._sample)

    def fitted(self, structure: Structure, above: list[Joined]) -> GaussianFit:
        require_gaussian_memory(structure.n_factors, self.n_columns, self.weight)
        members, loadings = map(torch.from_numpy, (structure.members, structure.loadings[:, None]))
        params = GaussianParams.of(members, loadings)
        fit = GaussianFit.of(self._table, params, self.progress, self.stopping)
        return fit.despite_copies(self.stopping)


def require_gaussian_memory(size: int, n_columns: int, n_rows: float) -> None:
    """Refuse a fit that the machine cannot hold."""
    size = min(size, n_columns // 2)
    per_factor = _BYTES_PER_LOADING * n_columns + _BYTES_PER_SCORE * min(n_rows, MAX_BATCH_ROWS)
    needed = size * per_factor + _BYTES_PER_SAMPLED_CELL * min(n_rows * n_columns, _MAX_CELLS)
    what = f"Fitting {size:,} factors to {n_columns:,} columns"
    require_memory(needed, what, "Ask for fewer factors.")


def _block(rows: DenseRows, device: str) -> Block:
    return Block.of(*rows, device)
