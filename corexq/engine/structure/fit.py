"""What the search needs of a fit, whether its factors are discrete or continuous."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

import torch
from torch import Tensor

from corexq.engine.correlated.correlations import Lines
from corexq.engine.em import EMRun, Family, Progress, run_em, run_guided_em
from corexq.stream.rows import scaled

_PILOT_CYCLES = 2  # of guided steps, which leave about a tenth of what the pilot lacks
_GUIDING_SHARE = 0.35  # of a table; steps on a larger sample cost about as much as they save


class GroupParams(Protocol):
    """The parameters of some factors. Their groups may overlap while they are on trial."""

    @property
    def members(self) -> Tensor:
        """(n_columns, n_factors) boolean."""

    def take(self, factors: Tensor) -> Self:
        """Some of the factors, in the order given."""

    def beside(self, others: Sequence[Self]) -> Self:
        """These factors, then those of `others`."""


Params = TypeVar("Params", bound=GroupParams)


class Trial(NamedTuple):
    """How long EM runs on proposed groups before their TCs are compared."""

    max_iter: int
    tolerance: float = 0.0


@dataclass(frozen=True)
class TableFit(ABC, Generic[Params]):
    """A factor for each group of columns, and the sums that they give on a table."""

    table: Any
    run: EMRun[Params]
    progress: Progress

    # EM iterations after which a start can be judged, or a column moved.
    first_steps: ClassVar[int]

    @classmethod
    def of(
        cls,
        table: Any,
        params: Params,
        progress: Progress,
        max_iter: int | None = None,
        tolerance: float = 0.0,
    ) -> Self:
        """Run EM from `params`."""
        family, steps = cls.family(table, params), max_iter or cls.first_steps
        return cls(table, run_em(table.rows, family, params, steps, tolerance, progress), progress)

    def restarted(self, params: Params, max_iter: int | None = None, tolerance: float = 0) -> Self:
        """A fit to the same table from other parameters."""
        return self.of(self.table, params, self.progress, max_iter, tolerance)

    def continued(self, max_iter: int, tolerance: float) -> Self:
        """More EM with the same groups."""
        params = self.family(self.table, self.run.params).m_step(self.run.sums)
        return self.then(self.restarted(params, max_iter, tolerance))

    def guided(self, sample: Any, max_iter: int, tolerance: float) -> Self:
        """As `continued`, in far fewer passes if the table is much larger than its `sample`."""
        if sample.weight > _GUIDING_SHARE * self.run.sums.weight or not self.n_factors:
            return self.continued(max_iter, tolerance)
        return self._guided(sample, max_iter, tolerance, 1)

    def _guided(self, sample: Any, max_iter: int, tolerance: float, n_cycles: int) -> Self:
        family, guide = (self.family(table, self.run.params) for table in (self.table, sample))
        sums = partial(sample.rows.sum, guide.e_step)
        run = run_guided_em(
            self.table.rows, family, self.run, sums, n_cycles, max_iter, tolerance, self.progress
        )
        return replace(self, run=run)

    def refined(self) -> Self:
        """If the table is a pilot, with the parameters and TCs of two passes over all rows."""
        if self.table.whole is None or not self.n_factors:
            return self
        on_whole = self.of(self.table.whole, self.run.params, self.progress, 1)
        run = on_whole._guided(self.table, 1, 0, _PILOT_CYCLES).run
        sums = scaled(run.sums, self.table.weight / run.sums.weight)
        return replace(self, run=run._replace(sums=sums, converged=self.run.converged))

    def then(self, later: Self) -> Self:
        """`later`, with this fit's history before its own."""
        return replace(later, run=later.run._replace(history=self.run.history + later.run.history))

    @cached_property
    def members(self) -> Tensor:
        """(n_columns, n_factors) boolean."""
        return self.run.params.members

    @cached_property
    def parents(self) -> Tensor:
        """(n_columns,) each column's factor, or -1."""
        return parents_of(self.members)

    @property
    def n_factors(self) -> int:
        return self.members.shape[1]

    @property
    def tc(self) -> float:
        return self.run.history[-1]

    @staticmethod
    @abstractmethod
    def family(table: Any, params: Params) -> Family[Params]:
        """The E and M steps for the groups of `params`."""

    @property
    @abstractmethod
    def mis(self) -> Tensor:
        """(n_columns, n_factors) the MI of every column with every factor, where answered."""

    @property
    @abstractmethod
    def loadings(self) -> Tensor:
        """(n_columns, n_factors) each column's correlation with its own factor, else 0."""

    @property
    @abstractmethod
    def lines(self) -> Lines:
        """The columns as the numbers that `loadings` are of."""

    @property
    @abstractmethod
    def is_monotone(self) -> Tensor:
        """(n_columns,) whether each rises or falls with its factor."""

    @property
    @abstractmethod
    def overfit(self) -> float:
        """About the TC that the parameters gain by chance."""

    @property
    @abstractmethod
    def affinity(self) -> Any:
        """The `Affinity` of every column with every factor."""

    @abstractmethod
    def best_parents(self) -> Tensor:
        """(n_columns,) the factor whose other columns say most about each, or -1."""

    @abstractmethod
    def with_parents(self, parents: Tensor) -> Self:
        """Move columns to new parents. A factor left with under two columns is dropped."""

    @abstractmethod
    def real_factors(self) -> Tensor:
        """(n_factors,) which factors explain more than a search would find in noise."""

    @abstractmethod
    def chance_tcs(self, members: Tensor) -> Tensor:
        """(n_groups,) the TC that new groups of unattached columns could have by chance."""

    @abstractmethod
    def starts(self, columns: Tensor, count: int, seed: int) -> Iterator[list[Params]]:
        """Rounds of proposals of up to `count` groups among the columns that a mask picks."""

    @abstractmethod
    def proposal(self, members: Tensor, loadings: Tensor) -> Params:
        """Parameters to start EM from, for groups with about these loadings."""

    @abstractmethod
    def restarts(self, seed: int) -> tuple[list[Params], Trial]:
        """The same groups from other parameters, if that can help, and the trial they need."""


AnyFit = TypeVar("AnyFit", bound=TableFit[Any])


def members_of(parents: Tensor, n_factors: int) -> Tensor:
    """(n_columns, n_factors) boolean, from each column's factor or -1."""
    return parents[:, None] == torch.arange(n_factors)


def parents_of(members: Tensor) -> Tensor:
    """The inverse of `members_of`."""
    return (members * torch.arange(1, members.shape[1] + 1)).sum(1) - 1


def is_same_grouping(left: Tensor, right: Tensor) -> bool:
    """Whether two tables of members differ only in the order of their factors."""
    overlaps = (left.T.float() @ right.float()).count_nonzero()
    return (
        torch.equal(left.any(1), right.any(1)) and int(overlaps) == left.shape[1] == right.shape[1]
    )
