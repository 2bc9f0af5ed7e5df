"""Turning a finished fit into a layer in standard order, with the measures that describe it."""

import torch
from torch import Tensor

from corexq.engine.discrete.affinity import affinity
from corexq.engine.discrete.fit import DiscreteFit
from corexq.engine.discrete.layer import DiscreteLayer
from corexq.engine.structure.assignment import close_seconds
from corexq.engine.structure.measures import Measures, cronbach_alpha
from corexq.stream.batch import Batch, summable

# A column has a sign only if its order carries this share of what it says about its factor.
_MONOTONE = 0.2


def read_out(fit: DiscreteFit, values: Tensor, directed: Tensor) -> tuple[DiscreteLayer, Measures]:
    """Sort the factors by TC, and turn each so that it rises with its strongest column.

    `values` (n_levels, 1) places each column's levels on a line, and `directed` (n_columns,)
    says for which columns that line has a known direction.
    """
    table, edges, params = fit.table, fit.edges, fit.run.params
    layout, members = table.layout, fit.edges.members
    values = table.standardised(values)
    trends = table.mean(values * fit.level_scores)
    explained = table.mean(fit.level_scores.square())
    monotone = (trends.square() >= _MONOTONE * explained)[:, 0]
    trends = torch.where(trends < 0, -1.0, 1.0).double() * members
    strongest = ((fit.mis + 1 + 100 * directed[:, None]) * members).argmax(0)
    turn = trends[strongest, torch.arange(fit.n_factors)]

    # As in factor scores, a column counts for more the less noise it has.
    weights = fit.level_scores / (1.1 - explained.clamp(max=1))[layout.column]
    weights = weights * (members * turn)[layout.column]
    stored, base = layout.stored(weights)
    sums, overall = table.rows.sum(_score_moments, stored.float(), base.sum(0).float())
    spread = (overall[fit.n_factors :] / table.weight).sqrt().clamp(min=1e-12)
    first, second = (layout.completed(sums, overall) * layout.observed).tensor_split(2, 1)
    answered = table.answered.clamp(min=1e-9)
    variance = layout.per_column(second) / answered - (layout.per_column(first) / answered) ** 2
    correlations = layout.per_column(values * first) / answered / variance.clamp(min=1e-12).sqrt()

    order = fit.run.tcs.argsort(descending=True, stable=True)
    place = torch.cat([order.argsort(), torch.tensor([-1])])
    states = (fit.positions * turn[:, None]).argsort(dim=1, stable=True)
    log_ratios = params.log_ratios.new_zeros(layout.n_levels, states.shape[1])
    log_ratios[edges.level] = params.log_ratios.gather(1, states[edges.factor])
    layer = DiscreteLayer(
        layout,
        parents=place[fit.parents],
        marginal=table.marginal,
        log_ratios=log_ratios,
        log_priors=params.log_priors.gather(1, states)[order],
        tcs=fit.run.tcs[order],
        score_weights=(weights / spread).sum(1, keepdim=True),
    )
    return layer, Measures(
        fit.mis.T[order],
        (correlations * members).sum(1).clamp(-1, 1),
        directed & monotone,
        place[_close_seconds(fit)],
        _reliabilities(fit, values * trends[layout.column])[order],
    )


def _score_moments(batch: Batch, stored: Tensor, base: Tensor) -> tuple[Tensor, Tensor]:
    scores = batch.times(stored).add_(base.to(batch.device))
    moments = torch.cat([scores, scores.square()], 1).mul_(batch.weight[:, None])
    return summable(batch.transposed_times(moments)), summable(moments.sum(0))


def _close_seconds(fit: DiscreteFit) -> Tensor:
    if fit.n_factors < 2:
        return torch.full_like(fit.parents, -1)
    return close_seconds(affinity(fit.table, fit.edges, fit.counts).strength, fit.edges.members)


def _reliabilities(fit: DiscreteFit, keyed: Tensor) -> Tensor:
    """From each group's mean correlation, over the pairs of cells that are both answered."""
    table, edges = fit.table, fit.edges
    scores = torch.cat([keyed, table.layout.observed * edges.members[table.layout.column]], 1)
    products, pairs = (scores * table.totals_of_others(scores)).sum(0).tensor_split(2)
    return cronbach_alpha(products, pairs, edges.members.sum(0))
