"""The test of each column against each discrete factor."""

import torch
from torch import Tensor

from corexq.engine.discrete.family import Edges, independent, over_states
from corexq.engine.discrete.levels import sum_by
from corexq.engine.discrete.table import LevelTable
from corexq.engine.significance import chi_square_tail
from corexq.engine.structure.assignment import Affinity


def affinity(table: LevelTable, edges: Edges, counts: Tensor) -> Affinity:
    """A score test of every column against every factor's log-odds."""
    layout, width = table.layout, counts.shape[1] - 1
    blocks = table.blocks(edges.n_factors, width)
    parts = map(edges.take, blocks) if len(blocks) > 1 else [(edges, slice(None))]
    found = [_statistics(table, part, counts[slots]) for part, slots in parts]
    any_shape, trend = (torch.cat(each, 1) for each in zip(*found, strict=True))
    freedom = table.freedom[:, None] * width
    has_trend = (layout.ordered & (table.freedom > 1))[:, None]

    def p_values(factors: Tensor) -> Tensor:
        plain = chi_square_tail(any_shape.gather(1, factors), freedom)
        # An ordered column mostly rises or falls with its factor, and that test has more power.
        least = plain.minimum(chi_square_tail(trend.gather(1, factors), width))
        return torch.where(has_trend, 1 - (1 - least) ** 2, plain)

    return Affinity((any_shape - freedom) / (2 * table.answered.clamp(min=1e-3)), p_values)


def _statistics(table: LevelTable, edges: Edges, counts: Tensor) -> tuple[Tensor, Tensor]:
    """(n_columns, n_factors) chi-squares for a link of any shape, and for a trend.

    Log-odds are a sum over columns, so a column's own term can be taken out of their moments
    exactly. Left in, it would vote for its present parent, and no column would ever move.
    """
    layout, slots = table.layout, edges.slots
    log_ratios = ((counts + 1) / (independent(slots, counts) + 1)).log()
    odds = edges.spread(log_ratios[:, 1:] - log_ratios[:, :1])
    shape = odds.shape
    odds = table.centred(odds.flatten(1))
    others = table.totals_of_others(odds)
    odds, others = odds.view(shape), others.view(shape)

    own, rest = odds[edges.level, edges.factor], others[edges.level, edges.factor]
    alone = slots.per_column(_outer(own, own * table.counts[edges.level]))
    shared = slots.per_column(_outer(own, rest))
    scatter = sum_by(edges.factors, alone + shared, edges.n_factors)
    without_own = scatter[edges.factors] - alone - shared - shared.mT
    ridge = (1e-3 * _trace(scatter) + 1e-9)[:, None, None] * torch.eye(shape[2])

    whitened = torch.einsum("lfa,fab->lfb", others, _whitener(scatter + ridge))
    own_whitener = _whitener(without_own + ridge[edges.factors])[slots.column]
    whitened[edges.level, edges.factor] = (rest[:, :, None] * own_whitener).sum(1)
    whitened -= table.marginal[:, :, None] * layout.per_column(whitened)[layout.column]

    scale = table.weight / _relative_scatter(table, edges, _trace(alone))
    squares = over_states(whitened.square())[:, :, 0]
    any_shape = scale * layout.per_column(squares / table.counts.clamp(min=1e-3))
    trend = layout.per_column(whitened * table.ordinal_scores[:, :, None])
    trend = over_states(trend.square())[:, :, 0] * scale / table.answered.clamp(min=1e-3)
    return any_shape, trend


def _relative_scatter(table: LevelTable, edges: Edges, shares: Tensor) -> Tensor | float:
    """How much more a factor's odds vary in the rows that answer a column than in all rows.

    People who skip one question tend to skip others, and their odds stay near 0.
    """
    if not table.has_gaps:
        return 1.0
    answered = table.answered[edges.columns, 0].clamp(min=1e-3)
    variances = (shares / answered)[edges.slots.column, None] * edges.slots.observed
    totals = table.totals(edges.spread(variances)[:, :, 0]) * table.layout.observed
    among_answered = table.layout.per_column(totals) / table.answered.clamp(min=1e-3)
    overall = sum_by(edges.factors, shares, edges.n_factors) / table.weight
    return (among_answered / overall.clamp(min=1e-12)).clamp(min=1)


def _outer(left: Tensor, right: Tensor) -> Tensor:
    return left[:, :, None] * right[:, None, :]


def _trace(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=1, dim2=2).sum(1)


def _whitener(scatters: Tensor) -> Tensor:
    """For each scatter matrix S, a W with W'SW = I."""
    if scatters.shape[1] == 1:
        return scatters.clamp(min=1e-9).rsqrt()
    values, vectors = torch.linalg.eigh(scatters)
    return vectors * values.clamp(min=1e-9).rsqrt()[:, None, :]
