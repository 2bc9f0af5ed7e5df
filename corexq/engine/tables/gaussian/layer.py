"""A finished layer of continuous factors: its standard order, its measures and its covariance."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from corexq.engine.tables.gaussian.family import GaussianParams
from corexq.engine.tables.gaussian.fit import GaussianFit
from corexq.engine.tables.gaussian.table import Block
from corexq.engine.tables.measures import (
    Measures,
    Relations,
    equated,
    relations_of,
    reliabilities_of,
    second_factors,
    standard_order,
)
from corexq.engine.tables.structure import Structure


@dataclass(frozen=True)
class GaussianLayer:
    parents: Tensor  # (n_columns,)
    loadings: Tensor  # (n_columns,) on the parent; 0 for an unattached column
    between: Tensor  # (n_factors, n_factors) the factors' correlations
    equates: bool = True  # a model saved in format 1 gives plain posterior means

    @cached_property
    def factors(self) -> GaussianParams:
        members = self.parents[:, None] == torch.arange(len(self.between))
        return GaussianParams(members, self.loadings[:, None] * members)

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


def read_out_gaussians(
    structure: Structure, fit: GaussianFit, leaders: np.ndarray
) -> tuple[GaussianLayer, np.ndarray, Measures, Relations]:
    """The layer, its TCs and what describes it, in `standard_order`."""
    table, found, directed = fit.table, fit.run.params, np.ones(fit.table.n_columns, dtype=bool)
    order, turns = standard_order(fit.run.tcs, found.loadings, found.members, leaders)
    factors = GaussianParams(found.members[:, order], (found.loadings * turns)[:, order])
    place = np.append(order.argsort().numpy(), -1)
    relations = relations_of(
        structure.model, structure.parents >= 0, turns.numpy(), order.numpy(), directed
    )

    cross, first, second, scored, errors = table.rows.sum(_score_moments, factors)
    variance = (second - first.square() / table.answered).clamp(min=1e-12)
    correlations = (cross / (variance * table.answered).sqrt() * factors.members).sum(1)
    measures = Measures(
        mis=fit.mis.T[order].numpy(),
        correlations=correlations.clamp(-1, 1).numpy(),
        directed=directed,
        second=place[second_factors(structure.links.mis, structure.members)],
        reliabilities=reliabilities_of(errors / scored, factors.members.sum(0).numpy()),
    )
    parents, between = map(torch.from_numpy, (place[structure.parents], relations.between))
    layer = GaussianLayer(parents, factors.loadings.sum(1), between)
    return layer, fit.run.tcs[order].numpy(), measures, relations


def _score_moments(block: Block, factors: GaussianParams) -> tuple[Tensor, ...]:
    scores, precision = factors.posterior(block)
    answered, is_scored = block.total_where_answered, (precision > 1).expand_as(scores).to(scores)
    by_column = block.total_by_cell(scores), answered(scores), answered(scores.square())
    return *by_column, block.total(is_scored), block.total(is_scored / precision)
