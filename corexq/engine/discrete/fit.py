"""Discrete factors fitted to a table of levels, as the search sees them."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from corexq.engine.discrete.affinity import affinity
from corexq.engine.discrete.family import (
    DiscreteFamily,
    DiscreteParams,
    Edges,
    independent,
    information,
)
from corexq.engine.discrete.levels import sum_by
from corexq.engine.discrete.lines import LevelLines, straightened
from corexq.engine.discrete.start import Groups, spectral_starts
from corexq.engine.discrete.table import LevelTable
from corexq.engine.significance import chance_evidence
from corexq.engine.spectral import normal
from corexq.engine.structure.assignment import Affinity
from corexq.engine.structure.fit import TableFit, Trial, members_of
from corexq.stream.batch import Batch

_SMOOTHINGS = (0.25, 1.0, 4.0)  # made-up observations per level
# A link of less chi-square per level is a tenth noise, and the answers' order is the safer line.
_SHAPE_EVIDENCE = 10
# A proposal nears its TC in a few steps. Random states are slow to get going, so they get all.
_TRIAL = Trial(8, 1e-3)
_RESTART_TRIAL = Trial(8)


class DiscreteFit(TableFit[DiscreteParams]):
    """A latent class model per group, and the counts it gives on a table."""

    table: LevelTable
    first_steps = 3

    @staticmethod
    def family(table: LevelTable, params: DiscreteParams) -> DiscreteFamily:
        return DiscreteFamily(params.edges)

    @property
    def edges(self) -> Edges:
        return self.run.params.edges

    @property
    def n_states(self) -> int:
        return self.run.params.log_priors.shape[1]

    @cached_property
    def counts(self) -> Tensor:
        """(n_slots, n_states)"""
        return DiscreteFamily(self.edges).counts(self.run.sums)

    @cached_property
    def mis(self) -> Tensor:
        params, blocks = self.run.params, self.table.blocks(self.n_factors, self.n_states)
        parts = map(params.take, blocks) if len(blocks) > 1 else [params]
        return torch.cat([self._mis_of(part) for part in parts], 1)

    def _mis_of(self, params: DiscreteParams) -> Tensor:
        everything = torch.ones_like(params.edges.members)
        family = DiscreteFamily(Edges.of(self.table.layout, everything))
        counts = family.counts(self.table.rows.sum(family.e_step, params))
        return information(family.edges.slots, counts).view(everything.shape)

    @cached_property
    def positions(self) -> Tensor:
        """(n_factors, n_states) the states on the line along which their columns differ most."""
        expected = independent(self.edges.slots, self.counts)
        shares = self.run.sums.states / self.run.sums.weight + 1e-9
        residuals = (self.counts - expected) / (expected + 1).sqrt()
        spread = residuals[:, :, None] * residuals[:, None, :]
        axis = torch.linalg.eigh(sum_by(self.edges.factor, spread, self.n_factors))[1][:, :, -1]
        positions = axis / shares.sqrt()
        return positions - (positions * shares).sum(1, keepdim=True)

    @cached_property
    def level_scores(self) -> Tensor:
        """(n_levels, 1) where on its factor's line the rows that show a level lie, on average."""
        totals = (self.counts * self.positions[self.edges.factor]).sum(1, keepdim=True)
        scores = torch.zeros_like(self.table.counts)
        scores[self.edges.level] = totals / (self.counts.sum(1, keepdim=True) + 1)
        return self.table.centred(scores)

    @cached_property
    def _straightened(self) -> tuple[Tensor, Tensor]:
        table = self.table
        return straightened(table, self.level_scores, table.ordinal_scores, table.layout.ordered)

    @property
    def is_monotone(self) -> Tensor:
        return (self._straightened[1] != 0) | (self.table.freedom < 2)

    @cached_property
    def lines(self) -> LevelLines:
        table, layout, scores = self.table, self.table.layout, self._straightened[0]
        evidence = (table.answered * table.mean(self.level_scores.square()))[:, 0]
        is_faint = layout.ordered & (evidence < _SHAPE_EVIDENCE * table.freedom)
        by_order = ((self.parents < 0) | is_faint)[layout.column, None]
        scores = torch.where(by_order, table.ordinal_scores, table.standardised(scores))
        return LevelLines(table, scores)

    @cached_property
    def loadings(self) -> Tensor:
        return self.table.mean(self.lines.scores * self.level_scores) * self.members

    @property
    def overfit(self) -> float:
        return float(self._overfits(self.members).sum()) / self.table.weight

    def _overfits(self, members: Tensor) -> Tensor:
        return (self.table.freedom @ members.double()) * (self.n_states - 1) / 2

    def held_out(self, batch: Batch) -> Tensor:
        """(n_rows,) the TC of rows that the fit has not seen, under the smoothing that suits them.

        From few rows, barely smoothed probabilities would hide real factors behind rare answers.
        """
        rivals = (DiscreteFamily(self.edges, count).m_step(self.run.sums) for count in _SMOOTHINGS)
        pointwise = (params.posterior(batch)[1].sum(0) for params in rivals)
        return max(pointwise, key=lambda tcs: float(tcs @ batch.weight))

    @cached_property
    def affinity(self) -> Affinity:
        return affinity(self.table, self.edges, self.counts)

    def best_parents(self) -> Tensor:
        return self.affinity.parents(self.table, self.members)

    def with_parents(self, parents: Tensor) -> "DiscreteFit":
        members = members_of(parents, self.n_factors)
        alive = members.sum(0) > 1
        family = DiscreteFamily(Edges.of(self.table.layout, members & alive))
        params = family.m_step(self.table.rows.sum(family.e_step, self.run.params))
        return self.then(self.restarted(params.take(alive.nonzero()[:, 0])))

    def real_factors(self) -> Tensor:
        table, edges = self.table, self.edges
        sizes = edges.factors.bincount(minlength=self.n_factors).double()
        parameters = sum_by(edges.factors, table.freedom[edges.columns], self.n_factors)
        parameters *= self.n_states - 1
        evidence = self.run.sums.tcs
        real = evidence > chance_evidence(parameters, sizes, table.layout.n_columns)
        if real.all():
            return real
        # A small sample cannot pay for every level's parameters, but may show a plain correlation.
        plain = evidence.minimum(_correlation_evidence(self, sizes))
        return real | (plain > chance_evidence(sizes, sizes, table.layout.n_columns))

    def chance_tcs(self, members: Tensor) -> Tensor:
        overfit, sizes = self._overfits(members), members.sum(0)
        return (overfit + chance_evidence(sizes, sizes, len(members))) / self.table.weight

    def starts(self, columns: Tensor, count: int, seed: int) -> Iterator[list[DiscreteParams]]:
        for proposals in spectral_starts(self.table, columns.nonzero()[:, 0], count, seed):
            yield [groups.params(self.table, self.n_states) for groups in proposals]

    def proposal(self, members: Tensor, loadings: Tensor) -> DiscreteParams:
        scores = self.lines.scores * loadings[self.table.layout.column]
        return Groups.of(self.table, members, scores).params(self.table, self.n_states)

    def restarts(self, seed: int) -> tuple[list[DiscreteParams], Trial]:
        # Two states always lie on a line, so only more can gain from a restart.
        return ([self.random_states(seed)], _RESTART_TRIAL) if self.n_states > 2 else ([], _TRIAL)

    def random_states(self, seed: int, n_states: int | None = None) -> DiscreteParams:
        """The same groups from random states, which can find classes that lie on no line."""
        edges, n_states = self.edges, n_states or self.n_states
        sizes = edges.factors.bincount(minlength=self.n_factors)[edges.factor, None]
        noise = normal((len(edges.level), n_states), seed) * edges.slots.observed
        priors = noise.new_zeros(self.n_factors, n_states)
        return DiscreteParams(edges, noise / sizes.sqrt(), priors)


def _correlation_evidence(fit: DiscreteFit, sizes: Tensor) -> Tensor:
    """The log-likelihood gain of equally correlated Gaussian columns, for each group."""
    table, column = fit.table, fit.table.layout.column
    members = fit.edges.members
    signs = table.mean(table.ordinal_scores * fit.level_scores).sign()
    scores = table.ordinal_scores * (signs * members)[column]
    answered = (table.answered * members).sum(0)
    correlation = (scores * table.totals_of_others(scores)).sum(0) / (answered * (sizes - 1))
    correlation = correlation.clamp(0, 0.999)
    tc = -((1 + (sizes - 1) * correlation).log() + (sizes - 1) * (1 - correlation).log()) / 2
    return tc * answered / sizes
