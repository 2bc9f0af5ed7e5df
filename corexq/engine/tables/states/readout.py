"""Turning a finished fit into a layer in standard order, with the measures that describe it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from corexq.engine.tables.correlate import PairSums
from corexq.engine.tables.level_table import LevelTable
from corexq.engine.tables.levels import sum_by
from corexq.engine.tables.measures import (
    Measures,
    Relations,
    relations_of,
    reliabilities_of,
    second_factors,
    standard_order,
)
from corexq.engine.tables.scaling import ScaledAnswers
from corexq.engine.tables.states.family import smoothed_marginal
from corexq.engine.tables.states.joint import TreeFit, Upper
from corexq.engine.tables.states.layer import DiscreteLayer
from corexq.engine.tables.structure import Structure
from corexq.stream.batch import Batch, summable

_UNDIRECTED_VOTE = 1e-3  # such columns turn a factor only if it has no other


class ReadOut(NamedTuple):
    layer: DiscreteLayer  # in `standard_order`
    places: np.ndarray  # (n_levels,) on their columns' scales
    measures: Measures
    relations: Relations
    upper: Upper
    score_pairs: PairSums


def read_out(structure: Structure, tree: TreeFit, leaders: np.ndarray) -> ReadOut:
    fit = tree.first
    data, table, edges, params = structure.data, fit.table, fit.edges, fit.run.params
    assert isinstance(data, ScaledAnswers)
    layout, members = table.layout, torch.from_numpy(structure.members)
    loadings, scores = torch.from_numpy(structure.loadings), table.standardised(data.scores)
    directed = data.order.is_directed & data.in_order.numpy() & (structure.parents >= 0)
    ranks = table.standardised(layout.rank[:, None].double())
    votes = torch.where(
        torch.from_numpy(directed), 1, _UNDIRECTED_VOTE * table.mean(ranks * scores)[:, 0]
    )
    order, turns = standard_order(fit.run.tcs, (loadings * votes)[:, None], members, leaders)
    place, of_columns = torch.cat([order.argsort(), torch.tensor([-1])]), members.double() @ turns

    terms = scores * (torch.from_numpy(structure.weights) * of_columns)[layout.column, None]
    totals = sum_by(edges.factor, fit.counts * terms[edges.level], fit.n_factors)
    states = (totals / fit.run.sums.states.clamp(min=1e-9)).argsort(dim=1, stable=True)
    log_ratios = params.log_ratios.new_zeros(layout.n_levels, fit.n_states)
    log_ratios[edges.level] = params.log_ratios.gather(1, states[edges.factor])
    layer = DiscreteLayer(
        layout,
        parents=place[structure.parents],
        marginal=smoothed_marginal(table.layout, table.counts, tree.run.params.pseudo_count),
        log_ratios=log_ratios,
        log_priors=params.log_priors.gather(1, states)[order],
        tcs=fit.run.tcs[order],
        score_weights=terms,
        loadings=loadings.abs(),
        spreads=torch.ones(fit.n_factors, dtype=torch.float64),
    )

    # Answers with no order, or out of it, are placed by the factor, which then has the last word.
    has_order = data.in_order[layout.column, None]
    learned = scores * (loadings * of_columns)[layout.column, None]
    places = torch.where(has_order, torch.from_numpy(data.order.places)[:, None], learned)
    values = table.standardised(places)
    sums = table.rows.sum(_score_sums, layer)
    spreads, correlations, error_variances = _spreads_and_correlations(table, sums, values)
    measures = Measures(
        fit.mis.T[order].numpy(),
        (correlations * members[:, order]).sum(1).clamp(-1, 1).numpy(),
        directed,
        place.numpy()[second_factors(structure.links.mis, structure.members)],
        reliabilities_of(error_variances, members.sum(0)[order].numpy()),
    )
    relations = relations_of(
        structure.model, structure.parents >= 0, turns.numpy(), order.numpy(), directed
    )
    upper = Upper.of(tree.run.params.above, tree.run.tcs).over(order, states)
    layer = replace(layer, spreads=spreads)
    return ReadOut(layer, places[:, 0].numpy(), measures, relations, upper, sums.pairs)


class _ScoreSums(NamedTuple):
    by_level: Tensor  # (n_levels, 2 * n_factors) of the scores, then of their squares
    overall: Tensor
    answered: Tensor  # (n_factors,)
    errors: Tensor  # squared
    pairs: PairSums


def _score_sums(batch: Batch, layer: DiscreteLayer) -> _ScoreSums:
    scores, errors = layer.scores(batch)
    moments = torch.cat([scores, scores.square()]).T.float().mul_(batch.weight[:, None])
    known = torch.where(errors.isnan(), errors, scores)
    return _ScoreSums(
        summable(batch.transposed_times(moments)),
        summable(moments.sum(0)),
        summable(errors.isfinite().float() @ batch.weight),
        summable(errors.nan_to_num().square().float() @ batch.weight),
        PairSums.of(summable(known).numpy().T, batch.weights),
    )


def _spreads_and_correlations(
    table: LevelTable, sums: _ScoreSums, values: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The scores' standard deviations, correlations with `values`, and mean squared errors."""
    layout, answered = table.layout, sums.answered.clamp(min=1e-9)
    spreads = (sums.overall[len(answered) :] / answered).sqrt().clamp(min=1e-6)
    by_level = layout.completed(sums.by_level, sums.overall) * layout.observed
    (first, second), counts = by_level.tensor_split(2, 1), table.answered.clamp(min=1e-9)
    variance = layout.per_column(second) / counts - (layout.per_column(first) / counts) ** 2
    correlations = layout.per_column(values * first) / counts / variance.clamp(min=1e-12).sqrt()
    return spreads, correlations, sums.errors / answered / spreads**2
