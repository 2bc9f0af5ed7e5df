"""A table of standardised numbers with gaps, and the products that continuous factors need."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from corexq.stream.batch import summable
from corexq.stream.rows import Rows
from corexq.stream.threads import threads_for


class Block(NamedTuple):
    """Dense rows, with 0 in place of a missing cell."""

    values: Tensor  # (n_rows, n_columns)
    answered: Tensor | None  # the same shape, 0 or 1; None if nothing is missing
    weights: Tensor  # (n_rows, 1)

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray, device: str) -> "Block":
        """From values with NaN for gaps. The block computes in their precision."""
        cells = torch.as_tensor(values, device=device)
        frequencies = torch.tensor(weights[:, None], dtype=cells.dtype, device=device)
        gaps = np.isnan(values)
        if not gaps.any():
            return cls(cells, None, frequencies)
        return cls(cells.nan_to_num(), torch.as_tensor(~gaps).to(cells), frequencies)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self if part is not None)

    def times(self, terms: Tensor) -> Tensor:
        """(n_rows, width) the cells times (n_columns, width) terms."""
        with threads_for(self.values.numel() * terms.shape[1]):
            return self.values @ terms.to(self.values)

    def over_answered(self, terms: Tensor) -> Tensor:
        """Each row's sum of (n_columns, width) terms over its answered cells; one row if alike."""
        if self.answered is None:
            return terms.sum(0, keepdim=True).to(self.values)
        return self.answered @ terms.to(self.values)

    def total(self, per_row: Tensor) -> Tensor:
        """(width,) the weighted sum over rows."""
        return summable((per_row * self.weights).sum(0, dtype=torch.float64))

    def total_by_cell(self, per_row: Tensor) -> Tensor:
        """(n_columns, width) the weighted sum over rows, times each column's cell."""
        with threads_for(self.values.numel() * per_row.shape[1]):
            return summable((per_row * self.weights).T @ self.values).T.contiguous()

    def total_where_answered(self, per_row: Tensor) -> Tensor:
        """The weighted sum over the rows that answer each column; one row if they all do."""
        if self.answered is None:
            return self.total(per_row)[None]
        return summable((per_row * self.weights).T @ self.answered).T.contiguous()

    def standardised(self, mean: Tensor, spread: Tensor) -> "Block":
        values = (self.values - mean.to(self.values)).div_(spread.to(self.values))
        return self._replace(values=values if self.answered is None else values.mul_(self.answered))


class NumberTable:
    """Blocks whose columns are brought to mean 0 and variance 1 over their answered cells."""

    def __init__(self, blocks: Rows[Block], keep: bool = True) -> None:
        self._whole_blocks, blocks = blocks.whole, blocks.kept() if keep else blocks
        self.weight, answered, first, second = blocks.sum(_moments)
        self.n_columns = len(first)
        self.answered = answered.clamp(min=1e-9).expand(self.n_columns, 1)
        self.mean = first / self.answered[:, 0]
        variance = second / self.answered[:, 0] - self.mean.square()
        self.varies = variance > 1e-6 * self.mean.square() + 1e-12
        self.spread = torch.where(self.varies, variance.sqrt(), torch.inf)
        rows = blocks.map(Block.standardised, self.mean, self.spread)
        self.rows = rows.kept() if keep else rows

    @cached_property
    def whole(self) -> "NumberTable | None":
        """The table that this one is the pilot of."""
        return NumberTable(self._whole_blocks, keep=False) if self._whole_blocks else None


def _moments(block: Block) -> tuple[float, Tensor, Tensor, Tensor]:
    one = block.weights.new_ones(1, 1)
    weights, values = block.weights[:, 0].double(), block.values.double()
    return (
        float(weights.sum()),
        block.total_where_answered(one),
        summable(weights @ values),
        summable(weights @ values.square()),
    )
