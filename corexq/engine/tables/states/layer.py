"""A fitted layer of discrete factors, and what it says about new rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from corexq.engine.tables.levels import Layout, sum_by
from corexq.engine.tables.measures import equated
from corexq.engine.tables.states.branches import Branches
from corexq.engine.tables.states.family import DiscreteParams, Edges, Linear
from corexq.stream.batch import Batch


@dataclass(frozen=True)
class DiscreteLayer:
    """Parameters per level of the table. Those of an unattached column are 0."""

    layout: Layout
    parents: Tensor  # (n_columns,)
    marginal: Tensor  # (n_levels, 1) p(x)
    log_ratios: Tensor  # (n_levels, n_states) log p(x|y) / p(x)
    log_priors: Tensor  # (n_factors, n_states)
    tcs: Tensor  # (n_factors,)
    score_weights: Tensor  # (n_levels, 1) what each level adds to its factor's score
    # (n_columns,) and (n_factors,), which bring any set of answers to variance 1. A model saved
    # in format 1 has neither, and its scores are plain sums.
    loadings: Tensor | None
    spreads: Tensor | None

    @cached_property
    def params(self) -> DiscreteParams:
        columns = (self.parents >= 0).nonzero()[:, 0]
        edges = Edges(self.layout, columns, self.parents[columns], len(self.log_priors))
        return DiscreteParams(edges, self.log_ratios[edges.level], self.log_priors)

    @cached_property
    def conditionals(self) -> Tensor:
        """(n_levels, n_states) p(x|y)."""
        joint = self.marginal * self.log_ratios.exp()
        return joint / self.layout.per_column(joint)[self.layout.column]

    def turned(self, factor: int) -> "DiscreteLayer":
        """With one factor's scores negated, and its states in the opposite order."""
        own = (self.parents == factor)[self.layout.column, None]
        is_factor = (torch.arange(len(self.tcs)) == factor)[:, None]
        return replace(
            self,
            log_ratios=torch.where(own, self.log_ratios.flip(1), self.log_ratios),
            log_priors=torch.where(is_factor, self.log_priors.flip(1), self.log_priors),
            score_weights=torch.where(own, -self.score_weights, self.score_weights),
        )

    def mirrored(self, column: int, layout: Layout) -> "DiscreteLayer":
        """For a `layout` in which one column's answers come in the opposite order."""
        levels = torch.arange(layout.n_levels)
        own = (layout.column == column) & (layout.rank > 0)
        levels[own] = levels[own].flip(0)
        return replace(
            self,
            layout=layout,
            marginal=self.marginal[levels],
            log_ratios=self.log_ratios[levels],
            score_weights=self.score_weights[levels],
        )

    @cached_property
    def branches(self) -> Branches:
        """Of a layer whose columns are the states of the factors below."""
        ratios = self.log_ratios.exp().view(len(self.parents), -1, self.log_ratios.shape[1])
        return Branches(self.parents, ratios[:, 1:], self.log_priors.exp())

    def inference(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """p(y|x) as (n_factors, n_states, n_rows) and log Z as (n_factors, n_rows), in float64."""
        logits = self.params.evidence.of(batch).double()
        return logits.softmax(1), logits.logsumexp(1)

    def scores(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Scores and their standard errors, both (n_factors, n_rows). With no answer, 0 and NaN."""
        sums, signals, noises, answers = self._scoring.of(batch).unbind(1)
        if self.spreads is None:
            return sums, torch.where(answers > 0.5, torch.inf, torch.nan)
        scores, errors = equated(sums, signals, noises, answers > 0.5)
        return scores / self.spreads.to(scores)[:, None], errors

    def excess_surprise(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Minus the log-likelihood less its expectation, and its variance, over answered cells.

        Both are (n_factors + 1, n_rows); the last row is for the unattached columns.
        """
        terms, priors, total_information = self._surprisal
        sums = terms.of(batch).cpu().double()
        surprisal, variance_alone, variance_given_state, information = sums[:, :4].unbind(1)
        entropies, shares = sums[:, 4:], priors[:, :, None]
        expected = (shares * entropies).sum(1)
        variance_given_state = variance_given_state + (
            shares * (entropies - expected[:, None]).square()
        ).sum(1)

        # Naming the state costs I(X;Y). With fewer answers that is less: about the sum of their
        # MIs while that is small, levelling off to reach the full cost.
        tcs = torch.cat([self.tcs, self.tcs.new_zeros(1)])[:, None]
        entropy = -torch.xlogy(priors, priors).sum(1, keepdim=True)
        full_cost = (total_information - tcs).minimum(entropy).clamp(min=1e-6)
        levelling = (full_cost**-2 - total_information.clamp(min=1e-6) ** -2).relu()
        state_cost = information * (1 + levelling * information.square()).rsqrt()
        log_z = self.inference(batch)[1].cpu()
        log_z = torch.cat([log_z, log_z.new_zeros(1, len(batch))])
        known = (state_cost / full_cost).clamp(0, 1)
        variance = torch.lerp(variance_alone, variance_given_state, known.square())
        return surprisal - log_z - expected - state_cost, variance

    @cached_property
    def _scoring(self) -> Linear:
        """Each answer's term, the signal and the noise in its column's terms, and a count of 1."""
        layout, edges = self.layout, self.params.edges
        variances = layout.per_column(self.marginal * self.score_weights.square())
        shared = variances * (0 if self.loadings is None else self.loadings[:, None] ** 2)
        parts = torch.cat([shared.sqrt(), variances - shared, torch.ones_like(shared)], 1)
        terms = torch.cat([self.score_weights, parts[layout.column] * layout.observed], 1)
        return edges.linear(terms[edges.level])

    @cached_property
    def _surprisal(self) -> tuple[Linear, Tensor, Tensor]:
        """What each answer adds to the terms of `excess_surprise`, p(y), and the sum of MIs."""
        layout, (n_factors, n_states) = self.layout, self.log_priors.shape
        factors = torch.where(self.parents < 0, n_factors, self.parents)
        priors = torch.cat([self.log_priors.exp(), torch.full((1, n_states), 1 / n_states)])
        logs = self.conditionals.clamp(min=1e-300).log()
        entropies = -layout.per_column(self.conditionals * logs)
        variances = layout.per_column(self.conditionals * logs.square()) - entropies.square()
        surprisal = -self.marginal.clamp(min=1e-12).log()
        entropy = layout.per_column(self.marginal * surprisal)
        per_column = torch.cat(
            [
                layout.per_column(self.marginal * surprisal.square()) - entropy.square(),
                (priors[factors] * variances).sum(1, keepdim=True),
                information := (
                    entropy - (priors[factors] * entropies).sum(1, keepdim=True)
                ).relu(),
                entropies,
            ],
            1,
        )
        terms = torch.cat([surprisal, per_column[layout.column]], 1) * layout.observed
        edges = Edges(layout, torch.arange(layout.n_columns), factors, n_factors + 1)
        return edges.linear(terms), priors, sum_by(factors, information, n_factors + 1)
