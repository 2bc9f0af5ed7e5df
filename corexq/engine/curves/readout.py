"""Putting curves in the place of some factors of a finished layer.

Such a factor's states are stretches of its curve, so they rise with its score.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from corexq.engine.correlated.correlations import Correlations, PairSums
from corexq.engine.correlated.model import as_correlations
from corexq.engine.discrete.layer import DiscreteLayer
from corexq.engine.discrete.table import LevelTable
from corexq.engine.structure.measures import Measures, Relations

_MADE_UP = 0.1  # rows per level and state, so that no answer is impossible in any
_MIN_EIGENVALUE = 1e-3  # keeps the factors' correlations invertible


class CurveSums(NamedTuple):
    """Sums over rows. Those by level are of the factor that the level's column has."""

    states: np.ndarray  # (n_levels, n_states)
    scores: np.ndarray  # (n_levels,)
    pairs: PairSums  # of the factors' scores
    errors: np.ndarray  # (n_factors,) squared

    @classmethod
    def of(
        cls,
        layer: DiscreteLayer,
        levels: np.ndarray,
        weights: np.ndarray,
        states: Mapping[int, np.ndarray],
        scores: np.ndarray,
        errors: np.ndarray,
    ) -> "CurveSums":
        """From each cell's level in the layer, the curved factors' states, and all scores."""
        sums = np.zeros((layer.layout.n_levels, layer.log_priors.shape[1] + 1))
        for factor, own in states.items():
            parts = np.column_stack([own, scores[:, factor]]) * weights[:, None]
            for cells in levels.T[layer.parents.numpy() == factor]:
                np.add.at(sums, cells, parts)
        pairs = PairSums.of(np.where(np.isnan(errors), np.nan, scores), weights)
        square = pairs.products.shape  # chunks with gaps and without must add up
        pairs = PairSums(*(np.broadcast_to(part, square) for part in pairs))
        return cls(sums[:, :-1], sums[:, -1], pairs, weights @ np.nan_to_num(errors) ** 2)


def with_stretches(layer: DiscreteLayer, factors: list[int], sums: CurveSums) -> DiscreteLayer:
    """The layer, with the answers that go with each state and score of these factors."""
    layout = layer.layout
    is_curved = torch.isin(layer.parents, torch.tensor(factors))[layout.column, None]
    counts = torch.from_numpy(sums.states + _MADE_UP) * layout.observed
    ratios = counts / layout.per_column(counts)[layout.column] / layer.marginal.clamp(min=1e-12)
    log_priors = layer.log_priors.clone()
    log_priors[factors] = -np.log(log_priors.shape[1])
    means = torch.from_numpy(sums.scores / sums.states.sum(1).clip(min=1e-9))[:, None]
    return replace(
        layer,
        log_ratios=torch.where(is_curved & (layout.observed > 0), ratios.log(), layer.log_ratios),
        log_priors=log_priors,
        score_weights=torch.where(is_curved, means * layout.observed, layer.score_weights),
    )


def along_curves(
    table: LevelTable,
    layer: DiscreteLayer,
    factors: list[int],
    sums: CurveSums,
    values: torch.Tensor,
    measures: Measures,
    relations: Relations,
) -> tuple[Measures, Relations]:
    """The description of a layer `with_stretches`. `values` are as in `read_out`."""
    is_curved = torch.isin(layer.parents, torch.tensor(factors))
    directed = layer.layout.ordered
    values, means = table.standardised(values), table.centred(layer.score_weights)
    line = torch.where(directed[layer.layout.column, None], values, table.standardised(means))
    correlations = table.mean(line * means)[:, 0].clamp(-1, 1)
    squares = sums.pairs.squares.diagonal()
    # A curve's scores are expected places, whose errors add to their variance.
    reliabilities = 1 - sums.errors / squares.clip(min=1e-9)
    reliabilities[factors] = (squares / (squares + sums.errors).clip(min=1e-9))[factors]
    known = measures.reliabilities.clone()
    known[factors] = torch.from_numpy(reliabilities[factors])
    measures = measures._replace(
        correlations=torch.where(is_curved, correlations, measures.correlations),
        reliabilities=known,
    )
    is_straight = ~is_curved.numpy()[relations.extra_columns]
    is_straight &= ~np.isin(relations.extra_factors, factors)
    between, n_rows = _between(relations.between, factors, sums.pairs, reliabilities.clip(0.1, 1))
    return measures, Relations(
        between, n_rows, True, *(part[is_straight] for part in relations[3:])
    )


def _between(
    straight: np.ndarray, factors: list[int], pairs: PairSums, reliabilities: np.ndarray
) -> tuple[np.ndarray, float]:
    """The factors' correlations, by Spearman's (1904) correction, and the rows they rest on."""
    found, is_curved = Correlations.of_sums(pairs), np.isin(np.arange(len(straight)), factors)
    assert found.matrix is not None
    both = np.outer(reliabilities, reliabilities)
    between = np.where(is_curved | is_curved[:, None], found.matrix / np.sqrt(both), straight)
    np.fill_diagonal(between, 1)
    values, vectors = np.linalg.eigh(between.clip(-1, 1))
    between = as_correlations((vectors * values.clip(min=_MIN_EIGENVALUE)) @ vectors.T)
    return between, found.n_rows * float(both.mean())
