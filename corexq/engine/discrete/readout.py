"""Turning a finished fit into a layer in standard order, with the measures that describe it."""

from dataclasses import replace

import torch
from torch import Tensor

from corexq.engine.discrete.fit import DiscreteFit
from corexq.engine.discrete.layer import DiscreteLayer
from corexq.engine.discrete.lines import straightened
from corexq.engine.structure.assignment import close_seconds
from corexq.engine.structure.measures import (
    Measures,
    Relations,
    cronbach_alpha,
    relations_of,
    standard_order,
)
from corexq.stream.batch import Batch, summable

_UNDIRECTED_VOTE = 1e-3  # such columns turn a factor only if it has no other


def read_out(
    fit: DiscreteFit, values: Tensor, directed: Tensor, leaders: Tensor
) -> tuple[DiscreteLayer, Measures, Relations]:
    """The layer in `standard_order`, and what describes it.

    `values` (n_levels, 1) places each column's levels on a line, and `directed` (n_columns,)
    says for which columns that line has a known direction.
    """
    table, edges, params = fit.table, fit.edges, fit.run.params
    layout, members = table.layout, fit.members
    values = table.standardised(values)
    scores, signs = straightened(table, fit.level_scores, values, directed)
    unsigned = _UNDIRECTED_VOTE * table.mean(table.ordinal_scores * scores)
    links = torch.where(signs[:, None] != 0, table.mean(values * scores), unsigned)
    order, turns = standard_order(fit.run.tcs, links, members, leaders)
    place = torch.cat([order.argsort(), torch.tensor([-1])])
    directions = signs.abs() * table.mean(values * fit.lines.scores)[:, 0].sign()
    relations, loadings = relations_of(fit, turns, order, directions)

    # As in factor scores, a column counts for more the less noise it has.
    explained = table.mean(fit.level_scores.square()).clamp(max=1)
    weights = scores * ((members * turns).sum(1, keepdim=True) / (1.1 - explained))[layout.column]
    states = (fit.positions * turns[:, None]).argsort(dim=1, stable=True)
    log_ratios = params.log_ratios.new_zeros(layout.n_levels, states.shape[1])
    log_ratios[edges.level] = params.log_ratios.gather(1, states[edges.factor])
    layer = DiscreteLayer(
        layout,
        parents=place[fit.parents],
        marginal=table.marginal,
        log_ratios=log_ratios,
        log_priors=params.log_priors.gather(1, states)[order],
        tcs=fit.run.tcs[order],
        score_weights=weights,
        loadings=loadings,
        spreads=torch.ones(fit.n_factors, dtype=torch.float64),
    )

    sums, overall, answered = table.rows.sum(_score_moments, layer)
    spreads = (overall[fit.n_factors :] / answered.clamp(min=1e-9)).sqrt().clamp(min=1e-6)
    first, second = (layout.completed(sums, overall) * layout.observed).tensor_split(2, 1)
    counts = table.answered.clamp(min=1e-9)
    variance = layout.per_column(second) / counts - (layout.per_column(first) / counts) ** 2
    correlations = layout.per_column(values * first) / counts / variance.clamp(min=1e-12).sqrt()
    # The sum score of a scale adds its answers; a column that is not monotone has only its line.
    keyed = torch.where(
        (signs != 0)[layout.column, None], values * signs[layout.column, None], scores
    )
    measures = Measures(
        fit.mis.T[order],
        (correlations * members[:, order]).sum(1).clamp(-1, 1),
        signs != 0,
        place[_close_seconds(fit)],
        _reliabilities(fit, keyed)[order],
    )
    return replace(layer, spreads=spreads), measures, relations


def _score_moments(batch: Batch, layer: DiscreteLayer) -> tuple[Tensor, Tensor, Tensor]:
    scores, errors = layer.scores(batch)
    moments = torch.cat([scores, scores.square()]).T.float().mul_(batch.weight[:, None])
    answered = errors.isfinite().float() @ batch.weight
    return summable(batch.transposed_times(moments)), summable(moments.sum(0)), summable(answered)


def _close_seconds(fit: DiscreteFit) -> Tensor:
    if fit.n_factors < 2:
        return torch.full_like(fit.parents, -1)
    return close_seconds(fit.affinity.strength, fit.members)


def _reliabilities(fit: DiscreteFit, keyed: Tensor) -> Tensor:
    """From each group's mean correlation, over the pairs of cells that are both answered.

    Each column is standardised over those pairs too: under skip logic they are few and untypical.
    """
    table, layout = fit.table, fit.table.layout
    own = fit.members[layout.column] * layout.observed
    if table.has_gaps:
        pairs = (table.totals_of_others(own) * own).sum(1, keepdim=True).clamp(min=0)
    else:
        pairs = table.counts * (own @ (fit.members.sum(0) - 1.0).double())[:, None]
    shares = pairs / layout.per_column(pairs).clamp(min=1e-9)[layout.column]
    keyed = keyed - layout.per_column(shares * keyed)[layout.column]
    variances = layout.per_column(shares * keyed**2)
    scores = own * keyed * torch.where(variances > 1e-9, variances.rsqrt(), 0)[layout.column]
    products = (scores * table.totals_of_others(scores)).sum(0)
    return cronbach_alpha(products, (pairs * own).sum(0), fit.members.sum(0))
