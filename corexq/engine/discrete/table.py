"""An encoded table with its marginals, and the covariances of scores given to its levels."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from corexq.engine.discrete.levels import Layout
from corexq.stream.batch import Batch, summable
from corexq.stream.rows import Rows

# Up to this many levels, a table that is searched keeps its level-by-level counts.
_MAX_CACHED_LEVELS = 800
# Larger tables miss the cache, and get fresh pages from the system for every step.
_BLOCK_NUMBERS = 500_000
_FEW_CELLS = 10_000_000  # these stay in memory, so a pass is cheap


class LevelTable:
    """Rows of levels. A *score* gives a number to each level, and so to each cell."""

    def __init__(self, rows: Rows[Batch], layout: Layout, cache: bool = False) -> None:
        self.rows = rows
        self.layout = layout
        self._cache = cache and layout.n_levels <= _MAX_CACHED_LEVELS
        self.whole: LevelTable | None = LevelTable(rows.whole, layout) if rows.whole else None

    @classmethod
    def of(cls, sample: Batch, layout: Layout) -> "LevelTable":
        """A sample in memory, which a search passes over many times."""
        return cls(Rows.of(*sample.pieces()), layout, cache=True)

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
    def ordinal_scores(self) -> Tensor:
        """(n_levels, 1) each level's position in its column, standardised."""
        return self.standardised(self.layout.rank[:, None].double())

    def blocks(self, n_factors: int, width: int) -> Sequence[Tensor]:
        """The factors in blocks, for work on tables of levels by factors by `width`.

        Each block costs a pass, so many rows get one block. Their products outweigh the tables.
        """
        is_short = self.weight * self.layout.n_columns < _FEW_CELLS
        count = self.layout.n_levels * n_factors * width // _BLOCK_NUMBERS if is_short else 1
        return torch.arange(n_factors).tensor_split(max(min(count, n_factors), 1))

    def mean(self, scores: Tensor) -> Tensor:
        """(n_columns, width) each column's mean score over its answered cells."""
        return self.layout.per_column(self.marginal * scores)

    def centred(self, scores: Tensor) -> Tensor:
        """Scores with mean 0 in each column, and 0 for a missing cell."""
        return (scores - self.mean(scores)[self.layout.column]) * self.layout.observed

    def standardised(self, scores: Tensor) -> Tensor:
        scores = self.centred(scores)
        return scores / self.mean(scores**2).sqrt().clamp(min=1e-9)[self.layout.column]

    def totals(self, scores: Tensor) -> Tensor:
        """(n_levels, width): over the rows that show each level, the sum of the row's scores."""
        differences, base = self.layout.stored(scores)
        return self.layout.completed(*self.stored_totals(differences, base.sum(0)))

    def totals_of_others(self, scores: Tensor) -> Tensor:
        """`totals` without the score of the level's own column."""
        return (
            self.totals(scores).addcmul_(self.counts, scores, value=-1).mul_(self.layout.observed)
        )

    def stored_totals(self, differences: Tensor, base: Tensor) -> tuple[Tensor, Tensor]:
        """`totals` for the stored levels alone, and for all rows, of scores in stored form."""
        if not self._cache:
            return self.rows.sum(_score_totals, differences.float(), base.float())
        pairs, singles = self._pair_counts
        differences, base = differences.double(), base.double()
        stored = torch.addr(pairs @ differences, singles, base)
        return stored, singles @ differences + self.weight * base

    @cached_property
    def _pair_counts(self) -> tuple[Tensor, Tensor]:
        size = self.layout.n_levels
        return self.rows.sum(_score_totals, torch.eye(size), torch.zeros(size))


def _level_counts(batch: Batch) -> tuple[Tensor, float]:
    return torch.from_numpy(batch.matrix.T @ batch.weights)[:, None], float(batch.weights.sum())


def _score_totals(batch: Batch, differences: Tensor, base: Tensor) -> tuple[Tensor, Tensor]:
    scores = batch.times(differences).add_(base.to(batch.device)).mul_(batch.weight[:, None])
    return summable(batch.transposed_times(scores)), summable(scores.sum(0))
