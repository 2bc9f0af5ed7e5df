"""Turning the branches of a joint fit into layers in standard order, with their measures."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from corexq.engine.tables.correlate import Correlations
from corexq.engine.tables.factor_model import ObliqueFit, as_correlations
from corexq.engine.tables.levels import Layout, sum_by
from corexq.engine.tables.measures import (
    Measures,
    Relations,
    relations_of,
    reliabilities_of,
    second_factors,
    standard_order,
)
from corexq.engine.tables.states.branches import Branches
from corexq.engine.tables.states.layer import DiscreteLayer
from corexq.engine.tables.structure import score_weights, signals_and_noises


class UpperLayer(NamedTuple):
    layer: DiscreteLayer
    measures: Measures
    relations: Relations
    loadings: np.ndarray  # (n_below,) of each score below on its parent, or 0


def read_out_above(
    below: DiscreteLayer,
    above: Sequence[Branches],
    tcs: Sequence[Tensor],
    scores: np.ndarray,
    n_rows: float,
) -> Iterator[UpperLayer]:
    """`scores` has the correlations of the scores of `below`, whose order `above` follows."""
    above = list(above)
    for depth, own_tcs in enumerate(tcs):
        groups = above[depth].parents.numpy()
        has_parent, members = groups >= 0, groups[:, None] == np.arange(len(own_tcs))
        block, loadings = scores[np.ix_(has_parent, has_parent)], np.zeros(len(groups))
        correlations = Correlations.of_pairs(block, np.full((1, len(block)), n_rows))
        model = ObliqueFit.from_groups(correlations, groups[has_parent])
        loadings[has_parent] = model.true_loadings
        order, turns = standard_order(
            own_tcs, torch.from_numpy(loadings[:, None]), torch.from_numpy(members), np.empty(0)
        )
        loadings *= members @ turns.numpy()
        directed = np.ones(len(groups), bool)
        relations = relations_of(model, has_parent, turns.numpy(), order.numpy(), directed)

        terms = _state_scores(below) * torch.from_numpy(score_weights(loadings))[:, None]
        below = _as_layer(above[depth], below.log_priors.exp(), terms, own_tcs, loadings)
        states = _state_scores(below).argsort(dim=1, stable=True)
        above[depth:] = [
            above[depth].rearranged(order, states),
            *(own.over(order, states) for own in above[depth + 1 : depth + 2]),
            *above[depth + 2 :],
        ]
        members, priors = members[:, order.numpy()], below.marginal.view(len(groups), -1)[:, 1:]
        weights = score_weights(loadings)[:, None] * members
        signals, noises = (part @ members for part in signals_and_noises(loadings))
        variances = (weights.T @ scores @ weights).diagonal()
        spreads = np.sqrt(variances / (signals**2 + noises))
        below = _as_layer(above[depth], priors, terms, own_tcs[order], loadings, spreads)

        mis = _informations(above[depth:], priors).numpy()
        with_parent = (scores @ weights / np.sqrt(variances) * members).sum(1)
        reliabilities = reliabilities_of(torch.from_numpy(noises / variances), members.sum(0))
        measures = Measures(
            mis.T, with_parent, has_parent, second_factors(mis, members), reliabilities
        )
        yield UpperLayer(below, measures, relations, loadings)
        scores = as_correlations(weights.T @ scores @ weights)


def _as_layer(
    branches: Branches,
    priors: Tensor,
    terms: Tensor,
    tcs: Tensor,
    loadings: np.ndarray,
    spreads: np.ndarray | None = None,
) -> DiscreteLayer:
    """`priors` and the score's `terms` are (n_below, n_states_below)."""

    def by_level(values: Tensor) -> Tensor:
        return torch.nn.functional.pad(values, (0, 0, 1, 0)).flatten(0, 1)

    ones = torch.ones(len(priors), dtype=torch.int64)
    return DiscreteLayer(
        Layout(ones * (priors.shape[1] + 1), ones, ones.bool()),
        parents=branches.parents,
        marginal=by_level(priors[:, :, None]),
        log_ratios=by_level(branches.ratios.log()),
        log_priors=branches.priors.log(),
        tcs=tcs,
        score_weights=by_level(terms[:, :, None]),
        loadings=torch.from_numpy(np.abs(loadings)),
        spreads=None if spreads is None else torch.from_numpy(spreads),
    )


def _state_scores(layer: DiscreteLayer) -> Tensor:
    """(n_factors, n_states) the mean score in each state, standardised."""
    means = layer.layout.per_column(layer.conditionals * layer.score_weights)
    means, priors = sum_by(layer.parents + 1, means, len(layer.tcs) + 1)[1:], layer.log_priors.exp()
    means -= (priors * means).sum(1, keepdim=True)
    return means / (priors * means**2).sum(1, keepdim=True).sqrt().clamp(min=1e-9)


def _informations(above: Sequence[Branches], priors: Tensor) -> Tensor:
    """(n_below, n_factors) the MI that the tree gives each factor of a layer with each below it."""
    branches = above[0]
    ratios = torch.einsum("cyu,cjuv->cjyv", branches.ratios, _joints(above)[branches.parents])
    joint = ratios * priors[:, None, :, None]
    return joint.xlogy(ratios / branches.priors[:, None]).sum((2, 3)).clamp(min=0)


def _joints(above: Sequence[Branches]) -> Tensor:
    """(n_factors, n_factors, n_states, n_states) of each two factors of the first of the layers."""
    priors = above[0].priors
    joints = priors[:, None, :, None] * priors[None, :, None]
    if len(above) > 1:
        parents, ratios = above[1].parents, above[1].ratios
        outer = _joints(above[1:])[parents][:, parents]
        joints *= ratios[:, None] @ outer @ ratios[None].mT
    joints[range(len(priors)), range(len(priors))] = priors.diag_embed()
    return joints
