"""Continuous factors fitted to a table of numbers, as the search sees them."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from corexq.engine.gaussian.family import GaussianFamily, GaussianParams, information
from corexq.engine.gaussian.start import spectral_starts
from corexq.engine.gaussian.table import Block, NumberTable
from corexq.engine.significance import chance_evidence, correlation_tail
from corexq.engine.structure.assignment import Affinity
from corexq.engine.structure.fit import TableFit, Trial, members_of

_TRIAL = Trial(3)  # each step also rescales the factors, so three come near the optimum
_COPY_LOADING = 0.95  # no answer of its own is so free of noise
# Noise added to every column when scores are formed, so that no one column is all of a score.
_ADDED_NOISE = 0.02


class GaussianFit(TableFit[GaussianParams]):
    """A one-factor model per group, and the sums that it gives on a table."""

    table: NumberTable
    first_steps = 2

    @staticmethod
    def family(table: NumberTable, params: GaussianParams) -> GaussianFamily:
        return GaussianFamily(params.members, table.answered / table.weight)

    @cached_property
    def correlations(self) -> Tensor:
        """(n_columns, n_factors) of every column with every factor, where answered."""
        return self.family(self.table, self.run.params).correlations(self.run.sums)

    @property
    def loadings(self) -> Tensor:
        return self.run.params.loadings

    @property
    def lines(self) -> NumberTable:
        return self.table

    @property
    def is_monotone(self) -> Tensor:
        return torch.ones_like(self.table.varies)

    @property
    def overfit(self) -> float:
        return float(self.members.sum()) / 2 / self.table.weight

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
        p_values = correlation_tail(mis, answered)
        return Affinity(mis - 1 / (2 * answered), lambda factors: p_values.gather(1, factors))

    def best_parents(self) -> Tensor:
        # The present parent gets no head start: where links are weak, that keeps early mistakes.
        return self.affinity.parents(self.table, torch.zeros_like(self.members))

    def real_factors(self) -> Tensor:
        """Real factors' columns were not there to pick from, which lowers the bar for the rest."""
        sizes = self.members.sum(0)
        real = torch.zeros(self.n_factors, dtype=torch.bool)
        while True:
            free = self.table.n_columns - int(sizes[real].sum())
            passing = ~real & (self.run.sums.tcs > chance_evidence(sizes, sizes, free))
            if not passing.any():
                return real
            real |= passing

    def with_parents(self, parents: Tensor) -> "GaussianFit":
        members = members_of(parents, self.n_factors)
        params = GaussianParams.of(members, self.correlations).take(members.sum(0) > 1)
        return self.then(self.restarted(params, 1))

    def chance_tcs(self, members: Tensor) -> Tensor:
        n_loose = int(((self.parents < 0) & self.table.varies).sum())
        sizes = members.sum(0).clamp(max=n_loose)
        return chance_evidence(sizes, sizes, n_loose) / self.table.weight

    def starts(self, columns: Tensor, count: int, seed: int) -> Iterator[list[GaussianParams]]:
        yield spectral_starts(self.table, columns, count, seed)

    def proposal(self, members: Tensor, loadings: Tensor) -> GaussianParams:
        # A lone column is its factor.
        return GaussianParams.of(
            members, torch.where(members.sum(0) > 1, loadings, loadings.sign())
        )

    def restarts(self, seed: int) -> tuple[list[GaussianParams], Trial]:
        return [], _TRIAL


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
    without = fit.restarted(start, max_iter, tolerance)
    final = without.then(fit.restarted(GaussianParams.of(found.members, without.correlations), 1))
    return GaussianFit(fit.table, final.run._replace(converged=without.run.converged), fit.progress)
