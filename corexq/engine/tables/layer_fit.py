"""Step 7: each factor's own parameters by EM on all rows, be its states discrete or continuous."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from scipy.special import chdtrc
from torch import Tensor

from corexq.engine.em import EMRun, Family, Progress, run_accelerated_em, run_guided_em
from corexq.engine.significance import attached
from corexq.engine.tables.hierarchy import Joined
from corexq.engine.tables.quantified import Quantified
from corexq.engine.tables.structure import Structure
from corexq.stream.rows import scaled

Params = TypeVar("Params")

_MAX_ROUNDS = 3
_FAR_MORE = 1.5  # times what a column shares with the states that it helps to form
GUIDING_SHARE = 0.35  # of a table; steps on a larger sample cost about as much as they save


class Stopping(NamedTuple):
    """EM ends after so many passes, or once TC moves by less than this share of itself."""

    max_iter: int
    tolerance: float = 0.0


@dataclass(frozen=True)
class LayerFit(ABC, Generic[Params]):
    """A factor for each group of columns, and the sums that they give on a table."""

    table: Any
    run: EMRun[Params]
    progress: Progress

    @classmethod
    def of(cls, table: Any, params: Params, progress: Progress, stopping: Stopping) -> Self:
        """Run EM from `params`."""
        run = run_accelerated_em(table.rows, cls.family(table, params), params, *stopping, progress)
        return cls(table, run, progress)

    def restarted(self, params: Params, stopping: Stopping) -> Self:
        """A fit to the same table from other parameters."""
        return self.of(self.table, params, self.progress, stopping)

    def continued(self, stopping: Stopping) -> Self:
        params = self.family(self.table, self.run.params).m_step(self.run.sums)
        return self.then(self.restarted(params, stopping))

    def then(self, later: Self) -> Self:
        """`later`, with this fit's history before its own."""
        return replace(later, run=later.run._replace(history=self.run.history + later.run.history))

    def widened(self, table: Any, stopping: Stopping) -> Self:
        """The fit to all that this one's table is a sample of, which guides the steps."""
        fit = self.of(table, self.run.params, self.progress, Stopping(1))
        if self.table.weight > GUIDING_SHARE * fit.run.sums.weight and stopping.max_iter > 1:
            return fit.continued(stopping)
        family, guide = (self.family(each, self.run.params) for each in (table, self.table))
        sums = partial(self.table.rows.sum, guide.e_step)
        return replace(
            fit, run=run_guided_em(table.rows, family, fit.run, sums, *stopping, self.progress)
        )

    def refined(self) -> Self:
        """If the table is a pilot, with the parameters and TCs of two passes over all rows."""
        if self.table.whole is None or not len(self.run.tcs):
            return self
        run = self.widened(self.table.whole, Stopping(1)).run
        sums = scaled(run.sums, self.table.weight / run.sums.weight)
        return replace(self, run=run._replace(sums=sums, converged=self.run.converged))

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
    def freedom(self) -> np.ndarray:
        """(n_columns,) the degrees of freedom of those."""


class Table(Protocol):
    """The rows of one family."""

    def quantified(self) -> Quantified:
        """A bounded sample in memory, with the values that its answers start from."""

    def fitted(self, structure: Structure, above: list[Joined]) -> LayerFit[Any]:
        """The converged fit of these groups, with the layers `above` if it can take them in."""


class States(NamedTuple):
    structure: Structure
    fit: Any


def fit_states(
    table: Table, free: np.ndarray | bool, structure: Structure, above: list[Joined]
) -> States:
    """States also show what correlations miss, so they have a last word on some `free` columns."""
    fit = table.fitted(structure, above)
    for _ in range(_MAX_ROUNDS if structure.n_factors and np.any(free) else 0):
        if np.array_equal(parents := _parents_by_states(structure, fit, free), structure.parents):
            break
        members = parents[:, None] == np.arange(structure.n_factors)
        data = structure.data.rescaled(structure.weights[:, None] * structure.members, members)
        structure = structure.regrouped(parents, data)
        fit = table.fitted(structure, above)
    return States(structure, fit.refined())


def _parents_by_states(
    structure: Structure, fit: LayerFit[Any], free: np.ndarray | bool
) -> np.ndarray:
    """A column that is left over, or that says far more of other states, goes to those."""
    data, parents = structure.data, structure.parents.copy()
    mis, n_rows = fit.mis.numpy(), fit.table.answered.numpy()[:, 0]
    is_loose = free & (parents < 0) & (data.entropies > 0)
    # Between two factors of unordered answers, a correlation is no better a judge than states.
    is_nominal = np.where(data.freedom > 1, 1, -1) @ structure.members > 0
    lead = np.where(is_nominal[parents] & is_nominal[mis.argmax(1)], 1, _FAR_MORE)
    bars = lead * (mis * structure.members).sum(1)
    moves = free & (mis.max(1) > bars) & (parents >= 0)
    if is_loose.any():
        best, freedom, n_rows = mis.max(1)[is_loose], fit.freedom[is_loose], n_rows[is_loose]
        p_values, unbiased = chdtrc(freedom, 2 * n_rows * best), best - freedom / 2 / n_rows
        moves[is_loose] = attached(
            p_values, structure.n_factors, unbiased, data.entropies[is_loose]
        )
    parents[moves] = mis.argmax(1)[moves]
    is_whole = (
        np.bincount(parents + 1, minlength=structure.n_factors + 1)[structure.parents + 1] > 1
    )
    return np.where(is_whole | is_loose, parents, structure.parents)
