"""How the levels (answers or bins) of a table's columns lie side by side in one sparse matrix."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True)
class Layout:
    """Column i owns `sizes[i]` consecutive levels, of which the first means "missing".

    The matrix stores nothing for each column's commonest level, `implicit[i]` (counted within
    the column), so it is sparse wherever the data allow. `ordered` columns have their levels in
    rising order.
    """

    sizes: Tensor
    implicit: Tensor
    ordered: Tensor

    @property
    def n_columns(self) -> int:
        return len(self.sizes)

    @property
    def n_levels(self) -> int:
        return len(self.column)

    @cached_property
    def starts(self) -> Tensor:
        return self.sizes.cumsum(0) - self.sizes

    @cached_property
    def column(self) -> Tensor:
        """(n_levels,) the column that each level belongs to."""
        return torch.repeat_interleave(self.sizes)

    @cached_property
    def rank(self) -> Tensor:
        """(n_levels,) each level's position within its column."""
        return torch.arange(self.n_levels) - self.starts[self.column]

    @cached_property
    def observed(self) -> Tensor:
        """(n_levels, 1) 0 for the levels that mean "missing" and 1 for the rest."""
        return (self.rank > 0).double()[:, None]

    @cached_property
    def implicit_levels(self) -> Tensor:
        return self.starts + self.implicit

    def take(self, columns: Tensor) -> tuple["Layout", Tensor]:
        """The layout of some columns, repeats allowed, and where its levels lie in this one."""
        part = Layout(self.sizes[columns], self.implicit[columns], self.ordered[columns])
        return part, self.starts[columns][part.column] + part.rank

    def per_column(self, values: Tensor) -> Tensor:
        """Sum (n_levels, ...) values over each column's levels."""
        return sum_by(self.column, values, self.n_columns)

    def per_level(self, values: Tensor) -> Tensor:
        """Repeat (n_columns, ...) values for each column's levels."""
        return values.index_select(0, self.column)

    def stored(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Values per level as differences from the implicit level, and that level's values."""
        base = values.index_select(0, self.implicit_levels)
        return values - self.per_level(base), base

    def completed(self, sums: Tensor, totals: Tensor) -> Tensor:
        """Fill in the implicit levels' sums, given the total that each column must reach."""
        return sums.index_add(0, self.implicit_levels, totals - self.per_column(sums))


def sum_by(index: Tensor, values: Tensor, count: int) -> Tensor:
    """Sum the rows of `values` that share an `index` in range(count)."""
    # index_add pays a fixed price per row; scatter_add does not.
    spread = index.view(-1, *[1] * (values.dim() - 1)).expand_as(values)
    return values.new_zeros(count, *values.shape[1:]).scatter_add_(0, spread, values)
