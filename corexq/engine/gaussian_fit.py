"""Continuous factors fitted to a panel, and the choice of each column's parent among them."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from corexq.engine.em import Run, Tick, run_em
from corexq.engine.gaussians import GaussianFamily, Gaussians, information
from corexq.engine.panel import Block, Panel
from corexq.engine.parents import Affinity
from corexq.engine.significance import chance_evidence

_STEPS_BETWEEN_MOVES = 2
# Noise added to every column when scores are formed, so that no one column is all of a score.
_ADDED_NOISE = 0.02
_MIXTURE_STEPS = 12


@dataclass(frozen=True)
class GaussianFit:
    """A `Structure` whose factors are continuous."""

    panel: Panel
    run: Run[Gaussians]
    tick: Tick

    @classmethod
    def of(
        cls,
        panel: Panel,
        factors: Gaussians,
        tick: Tick,
        max_iter: int = _STEPS_BETWEEN_MOVES,
        tolerance: float = 0.0,
    ) -> "GaussianFit":
        family = GaussianFamily(factors.members, panel.answered / panel.weight)
        return cls(panel, run_em(panel.rows, family, factors, max_iter, tolerance, tick), tick)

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
        family = GaussianFamily(self.members, self.panel.answered / self.panel.weight)
        return family.correlations(self.run.sums)

    @property
    def mis(self) -> Tensor:
        return information(self.correlations)

    @cached_property
    def affinity(self) -> Affinity:
        """A test of each column's correlation with each factor's score, less its own term.

        The term must leave the score's variance too, or small groups would fall apart.
        """
        factors, answered = self.run.params, self.panel.answered
        terms = factors.loadings / (factors.noise + _ADDED_NOISE)
        cross, scatter = self.panel.rows.sum(_score_moments, terms)
        others = cross - terms * answered
        variance = (scatter - terms * (cross + others)).maximum(1e-5 * scatter + 1e-12)
        mis = information(others / (variance * answered).sqrt())
        p_values = ((answered - 2.5).clamp(min=0) * mis).sqrt().erfc()
        return Affinity(mis - 1 / (2 * answered), p_values)

    def best_parents(self) -> Tensor:
        """(n_columns,) the strongest factor, or -1 for a column more likely noise than not."""
        # A standardised column has about a nat that could be explained.
        sure = self.affinity.parents(torch.ones(1)) >= 0
        strength, best = self.affinity.strength.max(1)
        deviates = (2 * self.panel.answered[:, 0] * strength + 1).clamp(min=1e-6).sqrt()
        likely = _like_the_sure_ones(deviates, sure, self.n_factors)
        return torch.where(sure | likely, best, -1)

    def real_factors(self) -> Tensor:
        """(n_factors,) which factors explain more than a search would find in noise.

        The columns of real factors were not there to pick from, which lowers the bar for the rest.
        """
        sizes = self.members.sum(0)
        real = torch.zeros(self.n_factors, dtype=torch.bool)
        while True:
            free = self.panel.n_columns - int(sizes[real].sum())
            passing = ~real & (self.run.sums.tcs > chance_evidence(sizes, sizes, free))
            if not passing.any():
                return real
            real |= passing

    def continued(self, max_iter: int, tolerance: float) -> "GaussianFit":
        return self._then(Gaussians.of(self.members, self.correlations), max_iter, tolerance)

    def with_parents(self, parents: Tensor) -> "GaussianFit":
        """Move columns to new parents. A factor left with under two columns is dropped."""
        members = parents[:, None] == torch.arange(self.n_factors)
        factors = Gaussians.of(members, self.correlations).take(members.sum(0) > 1)
        return self._then(factors, _STEPS_BETWEEN_MOVES, 0.0)

    def _then(self, factors: Gaussians, max_iter: int, tolerance: float) -> "GaussianFit":
        run = GaussianFit.of(self.panel, factors, self.tick, max_iter, tolerance).run
        return GaussianFit(
            self.panel, run._replace(history=self.run.history + run.history), self.tick
        )


def _like_the_sure_ones(deviates: Tensor, sure: Tensor, n_factors: int) -> Tensor:
    """Which columns' best normal deviates more likely come from a real link than from noise.

    EM fits the share of real links, and a log-normal law for them, starting from the sure ones.
    Where all links are weak, a fixed cut would detach many that are placed rightly.
    """
    if sure.sum() < 2:
        return sure
    logs = deviates.log()
    others_lower = (n_factors - 1) * (deviates / math.sqrt(2)).erf().log()
    if_noise = math.log(2 * n_factors) - deviates.square() / 2 + others_lower
    real = sure.double()
    for _ in range(_MIXTURE_STEPS):
        centre = real @ logs / real.sum()
        variance = real @ (logs - centre).square() / real.sum()
        variance = variance.maximum((-2 * centre).exp())  # a deviate's own error is 1
        if_real = -((logs - centre).square() / variance + variance.log()) / 2 - logs
        share = (real.sum() + 1) / (len(real) + 2)
        real = (share.logit() + if_real - if_noise).sigmoid().maximum(sure)
    return (real > 0.5) & (logs < centre)


def _score_moments(block: Block, terms: Tensor) -> tuple[Tensor, Tensor]:
    scores = block.times(terms)
    return block.total_by_cell(scores), block.total_where_answered(scores.square())
