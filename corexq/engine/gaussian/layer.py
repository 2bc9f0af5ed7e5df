"""A finished layer of continuous factors: its standard order, its measures and its covariance."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from corexq.engine.gaussian.family import GaussianParams
from corexq.engine.gaussian.fit import GaussianFit
from corexq.engine.gaussian.table import Block, NumberTable
from corexq.engine.structure.assignment import close_seconds
from corexq.engine.structure.fit import members_of, parents_of
from corexq.engine.structure.measures import (
    Measures,
    Relations,
    cronbach_alpha,
    equated,
    relations_of,
    standard_order,
)


@dataclass(frozen=True)
class GaussianLayer:
    parents: Tensor  # (n_columns,)
    loadings: Tensor  # (n_columns,) on the parent; 0 for an unattached column
    between: Tensor  # (n_factors, n_factors) the factors' correlations
    equates: bool = True  # a model saved in format 1 gives plain posterior means

    @cached_property
    def factors(self) -> GaussianParams:
        members = members_of(self.parents, len(self.between))
        return GaussianParams(members, self.loadings[:, None] * members)

    @property
    def noise(self) -> Tensor:
        return 1 - self.loadings.square()

    def scores(self, block: Block) -> tuple[Tensor, Tensor]:
        """Scores and their standard errors, both (n_rows, n_factors). With no answer, 0 and NaN.

        A full row gets the posterior mean, and any other the same variance.
        """
        means, precision = self.factors.posterior(block)
        signals, full = (precision - 1).expand_as(means), self.factors.precisions.sum(0).to(means)
        scores, errors = equated(means * precision, signals, signals, signals > 0)
        return scores * (full / (1 + full)).sqrt() if self.equates else means, errors

    def turned(self, factor: int) -> "GaussianLayer":
        turns = 1 - 2 * (torch.arange(len(self.between)) == factor)
        loadings = torch.where(self.parents == factor, -self.loadings, self.loadings)
        return replace(self, loadings=loadings, between=self.between * turns * turns[:, None])

    def expected(self, scores: Tensor) -> Tensor:
        """(n_rows, n_columns) the cells that (n_rows, n_factors) scores imply."""
        return scores @ self.factors.loadings.T.to(scores)

    def covariance(self) -> Tensor:
        loadings = self.factors.loadings
        covariance = loadings @ self.between @ loadings.T
        covariance.diagonal().add_(self.noise)
        return covariance

    def precision(self) -> Tensor:
        """The inverse of `covariance`, by Woodbury's identity."""
        factors = self.factors
        inner = self.between.inverse() + factors.precisions.sum(0).diag()
        precision = factors.evidence_weights @ -inner.inverse() @ factors.evidence_weights.T
        precision.diagonal().add_(1 / self.noise)
        return precision

    def excess_surprise(self, block: Block) -> tuple[Tensor, Tensor]:
        """Minus the log-likelihood less its expectation, and its variance, over answered cells.

        Both are (n_rows, n_factors + 1); the last column is for the unattached columns.
        """
        members = torch.cat([self.factors.members, self.parents[:, None] < 0], 1).double()
        distances = block.values.square() @ (members / self.noise[:, None]).to(block.values)
        mean, precision = self.factors.posterior(block)
        distances[:, :-1] -= mean.square() * precision
        counts = block.over_answered(members).expand_as(distances)
        return (distances - counts) / 2, counts / 2


def read_out_gaussians(
    fit: GaussianFit, leaders: Tensor
) -> tuple[GaussianLayer, Tensor, Measures, Relations]:
    """The layer, its TCs and what describes it, in `standard_order`."""
    table = fit.table
    order, turns = standard_order(fit.run.tcs, fit.loadings, fit.members, leaders)
    factors = GaussianParams(fit.members, fit.loadings * turns).take(order)
    relations, _ = relations_of(fit, turns, order, torch.ones(table.n_columns))

    cross, first, second, *among_pairs = table.rows.sum(_moments, factors)
    variance = (second - first.square() / table.answered).clamp(min=1e-12)
    correlations = (cross / (variance * table.answered).sqrt() * factors.members).sum(1)
    seconds = torch.full_like(fit.parents, -1)
    if fit.n_factors > 1:
        place = torch.cat([order.argsort(), torch.tensor([-1])])
        seconds = place[close_seconds(fit.affinity.strength, fit.members)]

    between = torch.from_numpy(relations.between)
    layer = GaussianLayer(parents_of(factors.members), factors.loadings.sum(1), between)
    measures = Measures(
        mis=fit.mis.T[order],
        correlations=correlations.clamp(-1, 1),
        directed=torch.ones(table.n_columns, dtype=torch.bool),
        second=seconds,
        reliabilities=_reliabilities(table, factors, *among_pairs),
    )
    return layer, fit.run.tcs[order], measures, relations


def _moments(block: Block, factors: GaussianParams) -> tuple[Tensor, ...]:
    """Of the scores, then of each column's cells, each counted once for every other answer."""
    scores = factors.posterior(block)[0]
    others = (block.over_answered(factors.members.double()) - 1).expand_as(scores)
    squares = block._replace(values=block.values.square())
    return (
        block.total_by_cell(scores),
        block.total_where_answered(scores),
        block.total_where_answered(scores.square()),
        block.total_where_answered(others),
        block.total_by_cell(others),
        squares.total_by_cell(others),
    )


def _reliabilities(
    table: NumberTable, factors: GaussianParams, pairs: Tensor, firsts: Tensor, squares: Tensor
) -> Tensor:
    """From each group's mean correlation, with its columns standardised over the answered pairs."""
    pairs = (pairs * factors.members).sum(1).clamp(min=1e-9)
    mean = (firsts * factors.members).sum(1) / pairs
    variance = (squares * factors.members).sum(1) / pairs - mean.square()
    spread = torch.where(variance > 1e-6, variance.sqrt(), torch.inf)
    products = table.rows.sum(_pair_products, mean, spread, factors.loadings.sign())
    return cronbach_alpha(products, pairs @ factors.members.double(), factors.members.sum(0))


def _pair_products(block: Block, mean: Tensor, spread: Tensor, signs: Tensor) -> Tensor:
    block = block.standardised(mean, spread)
    own = block.values.square() @ signs.abs().to(block.values)
    return block.total(block.times(signs).square() - own)
