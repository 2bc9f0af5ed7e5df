"""Spectral starts: groups of columns, and a first score for each group."""

from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

import torch
from torch import Tensor

from corexq.engine.discrete.family import DiscreteParams, Edges
from corexq.engine.discrete.features import cross_scatter, indicators, scored
from corexq.engine.discrete.table import LevelTable
from corexq.engine.spectral import rotations, top_eigenvectors
from corexq.engine.structure.fit import is_same_grouping

# Added to each level's count, so that two rare answers that meet once do not look related.
_RARE = 5.0
_TOLERANCE = 0.05  # of the eigenvectors, which only have to start EM in the right place
# The last eigenvalue is about that of noise, and vectors count by how far they stand above it.
_NOISE_SHARE = 0.95
_CERTAIN = 30.0  # log-odds that leave no doubt


class Groups(NamedTuple):
    """Proposed factors. Each is the sum of its members' scores."""

    members: Tensor  # (n_columns, n_groups) boolean
    scores: Tensor  # (n_levels, n_groups) centred, and 0 outside the group

    @classmethod
    def of(cls, table: LevelTable, members: Tensor, scores: Tensor) -> "Groups":
        return cls(members, scores * members[table.layout.column])

    def params(self, table: LevelTable, n_states: int) -> DiscreteParams:
        """Parameters whose states cut each group's score into bands of about equal share."""
        variance = (self.scores * table.totals(self.scores)).sum(0) / table.weight
        standard = self.scores / variance.sqrt().clamp(min=1e-9)
        centres = torch.special.ndtri((torch.arange(n_states).double() + 0.5) / n_states)
        sharpness = float(n_states)
        edges = Edges.of(table.layout, self.members)
        log_ratios = standard[edges.level, edges.factor, None] * centres * sharpness
        log_priors = (-0.5 * sharpness * centres**2).expand(edges.n_factors, n_states)
        # A lone column is its factor, with its answers for states.
        bands = (edges.slots.rank - 1) * n_states // (edges.slots.sizes - 1)[edges.slots.column]
        copied = _CERTAIN * (bands[:, None] == torch.arange(n_states)) * edges.slots.observed
        is_lone = (self.members.sum(0) == 1)[edges.factor, None]
        return DiscreteParams(edges, torch.where(is_lone, copied, log_ratios), log_priors)


def spectral_starts(
    table: LevelTable, columns: Tensor, count: int, seed: int
) -> Iterator[list[Groups]]:
    """For each way to score the levels, new proposals of up to `count` groups among `columns`."""
    proposals: list[Groups] = []
    for scores in level_scores(table, columns, count, seed):
        values, vectors = correlation_spectrum(table, columns, scores, count, seed)
        known = len(proposals)
        for rotated in rotations(values.clamp(min=0), vectors):
            groups = _groups_of(table, columns, scores, rotated)
            if not any(is_same_grouping(groups.members, other.members) for other in proposals):
                proposals.append(groups)
        yield proposals[known:]


def level_scores(table: LevelTable, columns: Tensor, count: int, seed: int) -> Iterator[Tensor]:
    """The different ways, each (n_levels, 1), to give a column one number per level.

    One trusts the order of ordered columns. The other learns a score for every level, since
    integer codes need not be ordered and a column need not rise or fall with its factor.
    """
    ordered, has_choice = table.layout.ordered, table.freedom > 1
    learned = cache(partial(_learned_scores, table, columns, count, seed))
    if not (has_choice & ~ordered)[columns].any():
        yield table.ordinal_scores
    elif (has_choice & ordered)[columns].any():
        yield torch.where(ordered[table.layout.column, None], table.ordinal_scores, learned())
    if has_choice[columns].any():
        yield learned()


def correlation_spectrum(
    table: LevelTable, columns: Tensor, scores: Tensor, count: int, seed: int
) -> tuple[Tensor, Tensor]:
    """The top eigenvalues and vectors of the scored columns' correlations, less the diagonal."""
    unit = scores / (table.answered[table.layout.column] + _RARE).sqrt()
    times = cross_scatter(table, scored(table, columns, unit))
    return top_eigenvectors(times, len(columns), count, seed, tolerance=_TOLERANCE)


def _groups_of(table: LevelTable, columns: Tensor, scores: Tensor, rotated: Tensor) -> Groups:
    loadings = rotated.new_zeros(table.layout.n_columns, rotated.shape[1])
    loadings[columns] = rotated
    members = torch.zeros_like(loadings, dtype=torch.bool)
    members[columns, rotated.abs().argmax(1)] = True
    usable = members.sum(0) > 1
    return Groups.of(table, members[:, usable], scores * loadings[:, usable][table.layout.column])


def _learned_scores(table: LevelTable, columns: Tensor, count: int, seed: int) -> Tensor:
    """For each column, the leading direction of its block of the one-hot eigenvectors."""
    layout = table.layout
    levels = layout.take(columns)[1]
    levels = levels[table.counts[levels, 0] > 0]
    unit = (table.counts[levels] + _RARE).rsqrt()

    def widened(values: Tensor) -> Tensor:
        return values.new_zeros(layout.n_levels, values.shape[1]).index_copy_(0, levels, values)

    times = cross_scatter(table, indicators(table, levels, unit))
    values, vectors = top_eigenvectors(times, len(levels), 2 * count, seed, tolerance=_TOLERANCE)
    blocks = widened(vectors * (values - _NOISE_SHARE * values[-1].relu()).relu())
    # Power iteration within every block at once, from the block's heaviest eigenvector.
    heaviest = layout.per_column(blocks.square()).argmax(1)
    direction = blocks.gather(1, heaviest[layout.column, None])
    for _ in range(8):
        pull = layout.per_column(blocks * direction)
        pull /= pull.norm(dim=1, keepdim=True).clamp(min=1e-30)
        direction = (blocks * pull[layout.column]).sum(1, keepdim=True)
    return table.standardised(widened(unit) * direction)
