"""Continuous factors fitted to a panel, and the choice of each column's parent among them."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from corexq.engine.discrete.affinity import Affinity
from corexq.engine.em import EMRun, Progress, run_em
from corexq.engine.gaussian.family import GaussianFamily, GaussianParams, information
from corexq.engine.gaussian.table import Block, NumberTable
from corexq.engine.significance import chance_evidence

_FIRST_STEPS = 2
_COPY_LOADING = 0.95
# Noise added to every column when scores are formed, so that no one column is all of a score.
_ADDED_NOISE = 0.02


@dataclass(frozen=True)
class GaussianFit:
    """A `Structure` whose factors are continuous."""

    table: NumberTable
    run: EMRun[GaussianParams]
    progress: Progress

    @classmethod
    def of(
        cls,
        table: NumberTable,
        factors: GaussianParams,
        progress: Progress,
        max_iter: int = _FIRST_STEPS,
        tolerance: float = 0.0,
    ) -> "GaussianFit":
        family = GaussianFamily(factors.members, table.answered / table.weight)
        return cls(
            table, run_em(table.rows, family, factors, max_iter, tolerance, progress), progress
        )

    @property
    def members(self) -> Tensor:
        return self.run.params.members

    @property
    def n_factors(self) -> int:
        return self.members.shape[1]

    @property
    def tc(self) -> float:
        return self.run.history[-1]

    @property
    def parents(self) -> Tensor:
        return self.run.params.parents

    @cached_property
    def correlations(self) -> Tensor:
        """(n_columns, n_factors) of every column with every factor, where answered."""
        family = GaussianFamily(self.members, self.table.answered / self.table.weight)
        return family.correlations(self.run.sums)

    @property
    def mis(self) -> Tensor:
        return information(self.correlations)

    @cached_property
    def affinity(self) -> Affinity:
        """A test of each column's correlation with each factor's score, less its own term.

        The term must leave the score's variance too, or small groups would fall apart.
        """
        factors, answered = self.run.params, self.table.answered
        terms = factors.loadings / (factors.noise + _ADDED_NOISE)
        cross, scatter = self.table.rows.sum(_score_moments, terms)
        others = cross - terms * answered
        variance = (scatter - terms * (cross + others)).maximum(1e-5 * scatter + 1e-12)
        mis = information(others * (variance * answered).rsqrt())
        p_values = ((answered - 2.5).clamp(min=0) * mis).sqrt().erfc()
        return Affinity(mis - 1 / (2 * answered), lambda factors: p_values.gather(1, factors))

    def best_parents(self) -> Tensor:
        # The present parent gets no head start: where links are weak, that keeps early mistakes.
        return self.affinity.parents(self.table, torch.zeros_like(self.members))

    def real_factors(self) -> Tensor:
        """(n_factors,) which factors explain more than a search would find in noise.

        The columns of real factors were not there to pick from, which lowers the bar for the rest.
        """
        sizes = self.members.sum(0)
        real = torch.zeros(self.n_factors, dtype=torch.bool)
        while True:
            free = self.table.n_columns - int(sizes[real].sum())
            passing = ~real & (self.run.sums.tcs > chance_evidence(sizes, sizes, free))
            if not passing.any():
                return real
            real |= passing

    def continued(self, max_iter: int, tolerance: float) -> "GaussianFit":
        return self._then(GaussianParams.of(self.members, self.correlations), max_iter, tolerance)

    def with_parents(self, parents: Tensor) -> "GaussianFit":
        """Move columns to new parents. A factor left with under two columns is dropped."""
        members = parents[:, None] == torch.arange(self.n_factors)
        factors = GaussianParams.of(members, self.correlations).take(members.sum(0) > 1)
        return self._then(factors, 1, 0.0)

    def _then(self, factors: GaussianParams, max_iter: int, tolerance: float) -> "GaussianFit":
        run = GaussianFit.of(self.table, factors, self.progress, max_iter, tolerance).run
        return GaussianFit(
            self.table, run._replace(history=self.run.history + run.history), self.progress
        )


def _score_moments(block: Block, terms: Tensor) -> tuple[Tensor, Tensor]:
    scores = block.times(terms)
    return block.total_by_cell(scores), block.total_where_answered(scores.square())


def despite_copies(fit: GaussianFit, max_iter: int, tolerance: float) -> GaussianFit:
    """Keep a column and its recoded copy from drawing their whole factor onto themselves.

    They would explain most by becoming the factor. So only one of them takes part in finding the
    loadings, wherever two other columns are left to tell what the factor is.
    """
    found = fit.run.params
    strong = found.loadings.abs() > _COPY_LOADING
    copies = strong & (strong.cumsum(0) > 1) & ((found.members & ~strong).sum(0) > 1)
    if not copies.any():
        return fit
    start = GaussianParams.of(found.members & ~copies, found.loadings.clamp(-0.7, 0.7))
    without = GaussianFit.of(fit.table, start, fit.progress, max_iter, tolerance)
    final = GaussianFit.of(
        fit.table, GaussianParams.of(found.members, without.correlations), fit.progress, 1
    )
    run = final.run._replace(
        history=without.run.history + final.run.history, converged=without.run.converged
    )
    return GaussianFit(fit.table, run, fit.progress)
