"""Putting curves in the place of some factors of a finished layer.

Such a factor's states are stretches of its curve, so they rise with its score.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from corexq.engine.tables.correlate import PairSums
from corexq.engine.tables.factor_model import invertible
from corexq.engine.tables.hierarchy import Factors
from corexq.engine.tables.level_table import LevelTable
from corexq.engine.tables.measures import Measures, Relations
from corexq.engine.tables.states.layer import DiscreteLayer

_MADE_UP = 0.1  # rows per level and state, so that no answer is impossible in any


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
    places: np.ndarray,
    measures: Measures,
    relations: Relations,
) -> tuple[Measures, Relations, Factors]:
    """The description of a layer `with_stretches`. `places` are as `read_out` gives them."""
    is_curved = np.isin(layer.parents.numpy(), factors)
    directed = layer.layout.ordered
    values, means = (
        table.standardised(torch.from_numpy(places)[:, None]),
        table.centred(layer.score_weights),
    )
    line = torch.where(directed[layer.layout.column, None], values, table.standardised(means))
    correlations = table.mean(line * means)[:, 0].clamp(-1, 1)
    squares = sums.pairs.squares.diagonal()
    # A curve's scores are expected places, whose errors add to their variance.
    reliabilities = 1 - sums.errors / squares.clip(min=1e-9)
    reliabilities[factors] = (squares / (squares + sums.errors).clip(min=1e-9))[factors]
    is_curve = np.isin(np.arange(len(squares)), factors)
    measures = measures._replace(
        correlations=np.where(is_curved, correlations.numpy(), measures.correlations),
        reliabilities=np.where(is_curve, reliabilities, measures.reliabilities),
    )
    is_straight = ~is_curved[relations.extra_columns] & ~is_curve[relations.extra_factors]
    # The factors' correlations come from their scores', by Spearman's (1904) correction.
    reliabilities = reliabilities.clip(0.1, 0.99)
    both = np.outer(reliabilities, reliabilities)
    between = (sums.pairs.shrunk() / np.sqrt(both)).clip(-1, 1)
    between = invertible(np.where(is_curve | is_curve[:, None], between, relations.between))
    sizes, precisions = np.bincount(layer.parents.numpy() + 1)[1:], 1 / (1 / reliabilities - 1)
    first = Factors(between, sums.pairs.n_rows * float(both.mean()), sizes, precisions)
    return measures, Relations(between, *(part[is_straight] for part in relations[1:])), first
