"""Alternating EM with the choice of parents until no column moves."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self, TypeVar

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
from corexq.engine.discrete.table import LevelTable
from corexq.engine.em import EMRun, Progress, run_em
from corexq.engine.significance import chance_evidence
from corexq.stream.batch import Batch

_STEPS_BETWEEN_MOVES = 3
_SMOOTHINGS = (0.25, 1.0, 4.0)  # made-up observations per level
# In a wide table some close calls always flip. Moving under this share of columns ends the rounds.
_SETTLED_SHARE = 0.005


class TableFit(Protocol):
    """What the search needs of a fit, whether its factors are discrete or continuous."""

    @property
    def run(self) -> EMRun[Any]: ...
    @property
    def n_factors(self) -> int: ...
    @property
    def tc(self) -> float: ...
    @property
    def parents(self) -> Tensor: ...
    @property
    def mis(self) -> Tensor: ...
    def best_parents(self) -> Tensor: ...
    def real_factors(self) -> Tensor: ...
    def continued(self, max_iter: int, tolerance: float) -> Self: ...
    def with_parents(self, parents: Tensor) -> Self: ...


AnyFit = TypeVar("AnyFit", bound=TableFit)


@dataclass(frozen=True)
class DiscreteFit:
    """A latent class model per group, and the counts it gives on a table."""

    table: LevelTable
    run: EMRun[DiscreteParams]
    progress: Progress

    @classmethod
    def of(
        cls,
        table: LevelTable,
        classes: DiscreteParams,
        progress: Progress,
        max_iter: int = _STEPS_BETWEEN_MOVES,
        tolerance: float = 0.0,
    ) -> "DiscreteFit":
        family = DiscreteFamily(classes.edges)
        return cls(
            table, run_em(table.rows, family, classes, max_iter, tolerance, progress), progress
        )

    @property
    def edges(self) -> Edges:
        return self.run.params.edges

    @property
    def n_factors(self) -> int:
        return self.edges.n_factors

    @property
    def tc(self) -> float:
        return self.run.history[-1]

    @cached_property
    def counts(self) -> Tensor:
        """(n_slots, n_states)"""
        return DiscreteFamily(self.edges).counts(self.run.sums)

    @cached_property
    def parents(self) -> Tensor:
        """(n_columns,) each column's factor, or -1."""
        parents = torch.full((self.table.layout.n_columns,), -1)
        return parents.index_copy_(0, self.edges.columns, self.edges.factors)

    @cached_property
    def mis(self) -> Tensor:
        """(n_columns, n_factors) the MI of every column with every factor, where answered."""
        everything = torch.ones_like(self.edges.members)
        family = DiscreteFamily(Edges.of(self.table.layout, everything))
        counts = family.counts(self.table.rows.sum(family.e_step, self.run.params))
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

    def held_out(self, batch: Batch) -> Tensor:
        """(n_rows,) the TC of rows that the fit has not seen, under the smoothing that suits them.

        From few rows, barely smoothed probabilities would hide real factors behind rare answers.
        """
        rivals = (DiscreteFamily(self.edges, count).m_step(self.run.sums) for count in _SMOOTHINGS)
        pointwise = (classes.posterior(batch)[1].sum(0) for classes in rivals)
        return max(pointwise, key=lambda tcs: float(tcs @ batch.weight))

    def best_parents(self) -> Tensor:
        links = affinity(self.table, self.edges, self.counts)
        return links.parents(self.table, self.edges.members)

    def real_factors(self) -> Tensor:
        return real_factors(self)

    def continued(self, max_iter: int, tolerance: float) -> "DiscreteFit":
        classes = DiscreteFamily(self.edges).m_step(self.run.sums)
        return self._then(DiscreteFit.of(self.table, classes, self.progress, max_iter, tolerance))

    def with_parents(self, parents: Tensor) -> "DiscreteFit":
        """Move columns to new parents. A factor left with under two columns is dropped."""
        members = parents[:, None] == torch.arange(self.n_factors)
        alive = members.sum(0) > 1
        family = DiscreteFamily(Edges.of(self.table.layout, members & alive))
        classes = family.m_step(self.table.rows.sum(family.e_step, self.run.params))
        return self._then(
            DiscreteFit.of(self.table, classes.take(alive.nonzero()[:, 0]), self.progress)
        )

    def _then(self, later: "DiscreteFit") -> "DiscreteFit":
        return DiscreteFit(
            self.table,
            later.run._replace(history=self.run.history + later.run.history),
            self.progress,
        )


def reassign_by_affinity(fit: AnyFit, max_rounds: int = 12) -> AnyFit:
    """Move columns to their best parents until they stay, or go round in a circle."""
    visited = [fit.parents]
    for _ in range(max_rounds):
        if fit.n_factors == 0:
            break
        parents = fit.best_parents()
        if any(torch.equal(parents, earlier) for earlier in visited):
            break
        fit, moved = fit.with_parents(parents), parents != fit.parents
        if moved.float().mean() < _SETTLED_SHARE:
            break
        visited += [parents, fit.parents]
    return fit


def reassign_by_mi(fit: AnyFit, max_rounds: int = 6) -> AnyFit:
    """Give each attached column to the factor that it shares most with, which can only raise TC.

    This is EM's own step for the structure. It rarely frees a misplaced column, but it uses all
    of a factor's evidence, so it decides close calls better than `reassign_by_affinity` does.
    """
    for _ in range(max_rounds if fit.n_factors else 0):
        parents = torch.where(fit.parents < 0, -1, fit.mis.argmax(1))
        if torch.equal(parents, fit.parents):
            break
        fit, moved = fit.with_parents(parents), parents != fit.parents
        if moved.float().mean() < _SETTLED_SHARE:
            break
    return fit


def without_chance_factors(fit: AnyFit) -> AnyFit:
    """Drop the factors that noise could have given, and settle the columns that they held."""
    while not (real := fit.real_factors()).all():
        fit = reassign_by_affinity(
            fit.with_parents(torch.where(real[fit.parents], fit.parents, -1))
        )
    return fit


def real_factors(fit: DiscreteFit) -> Tensor:
    """(n_factors,) which factors of a tree explain more than a search would find in noise."""
    table, edges = fit.table, fit.edges
    sizes = edges.factors.bincount(minlength=fit.n_factors).double()
    parameters = sum_by(edges.factors, table.freedom[edges.columns], fit.n_factors)
    parameters *= fit.counts.shape[1] - 1
    evidence = fit.run.sums.tcs
    real = evidence > chance_evidence(parameters, sizes, table.layout.n_columns)
    if real.all():
        return real
    # A small sample cannot pay for every level's parameters, but may show a plain correlation.
    plain = evidence.minimum(_correlation_evidence(fit, sizes))
    return real | (plain > chance_evidence(sizes, sizes, table.layout.n_columns))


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
