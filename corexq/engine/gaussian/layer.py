"""A finished layer of continuous factors: its standard order, its measures and its covariance."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from corexq.engine.gaussian.family import GaussianParams
from corexq.engine.gaussian.fit import GaussianFit
from corexq.engine.gaussian.table import Block
from corexq.engine.structure.assignment import close_seconds
from corexq.engine.structure.fit import members_of, parents_of
from corexq.engine.structure.measures import Measures, cronbach_alpha
from corexq.stream.batch import summable

_MIN_EIGENVALUE = 1e-3  # keeps the factors' correlations invertible


@dataclass(frozen=True)
class GaussianLayer:
    parents: Tensor  # (n_columns,)
    loadings: Tensor  # (n_columns,) on the parent; 0 for an unattached column
    between: Tensor  # (n_factors, n_factors) the factors' correlations

    @cached_property
    def factors(self) -> GaussianParams:
        members = members_of(self.parents, len(self.between))
        return GaussianParams(members, self.loadings[:, None] * members)

    @property
    def noise(self) -> Tensor:
        return 1 - self.loadings.square()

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


def read_out_gaussians(fit: GaussianFit) -> tuple[GaussianLayer, Tensor, Measures]:
    """The layer, its TCs and its measures: strongest first, each rising with its best column."""
    order = fit.run.tcs.argsort(descending=True, stable=True)
    found = fit.run.params.take(order)
    is_reversed = found.loadings.amax(0) < -found.loadings.amin(0)
    factors = GaussianParams(
        found.members, torch.where(is_reversed, -found.loadings, found.loadings)
    )

    table, sizes = fit.table, factors.members.sum(0)
    cross, first, second, between, reach, products, pairs = table.rows.sum(_moments, factors)
    variance = (second - first.square() / table.answered).clamp(min=1e-12)
    correlations = (cross / (variance * table.answered).sqrt() * factors.members).sum(1)
    seconds = torch.full_like(fit.parents, -1)
    if fit.n_factors > 1:
        place = torch.cat([order.argsort(), torch.tensor([-1])])
        seconds = place[close_seconds(fit.affinity.strength, fit.members)]
    layer = GaussianLayer(
        parents_of(factors.members), factors.loadings.sum(1), _shrunk(between, reach)
    )
    measures = Measures(
        mis=fit.mis.T[order],
        correlations=correlations.clamp(-1, 1),
        directed=torch.ones(table.n_columns, dtype=torch.bool),
        second=seconds,
        reliabilities=cronbach_alpha(products, pairs, sizes),
    )
    return layer, fit.run.tcs[order], measures


def _moments(block: Block, factors: GaussianParams) -> tuple[Tensor, ...]:
    scores, precision = factors.posterior(block)
    reliability = (1 - 1 / precision).expand_as(scores)
    members = factors.members.double()
    counts = block.over_answered(members)
    squares = block.values.square() @ members.to(block.values)
    return (
        block.total_by_cell(scores),
        block.total_where_answered(scores),
        block.total_where_answered(scores.square()),
        summable(scores.T @ (scores * block.weights)),
        summable(reliability.T @ (reliability * block.weights)),
        block.total(block.times(factors.loadings.sign()).square() - squares),
        block.total(counts * (counts - 1)),
    )


def _shrunk(products: Tensor, reach: Tensor) -> Tensor:
    """The factors' correlations from their scores', less the share that chance would give.

    A score is its factor times its reliability, plus noise. `reach` is the sum over rows of two
    reliabilities' product, which is also the effective number of rows behind the estimate.
    """
    identity = torch.eye(len(products), dtype=torch.float64)
    if len(products) < 2:
        return identity
    reach = reach.clamp(min=1e-9)
    raw = (products / reach).clamp(-1, 1) * (1 - identity)
    chance = (reach * raw.square()).sum().clamp(min=1e-12)
    kept = (1 - ((1 - raw.square()).square() * (1 - identity)).sum() / chance).clamp(min=0)
    values, vectors = torch.linalg.eigh(identity + kept * raw)
    positive = (vectors * values.clamp(min=_MIN_EIGENVALUE)) @ vectors.T
    spread = positive.diagonal().sqrt()
    return positive / spread / spread[:, None]
