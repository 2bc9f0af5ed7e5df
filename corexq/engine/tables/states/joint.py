"""EM for the whole tree as one distribution: a pass up, a pass down, and counts that add."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from corexq.engine.em import EMRun
from corexq.engine.tables.hierarchy import Joined
from corexq.engine.tables.layer_fit import LayerFit
from corexq.engine.tables.level_table import LevelTable
from corexq.engine.tables.levels import sum_by
from corexq.engine.tables.states.branches import Beliefs, Branches, downward_pass, upward_pass
from corexq.engine.tables.states.family import (
    PSEUDO_COUNT,
    DiscreteFamily,
    DiscreteParams,
    DiscreteStats,
)
from corexq.engine.tables.states.fit import DiscreteFit, band_centres
from corexq.stream.batch import Batch, rows_at_once, summable
from corexq.stream.rows import add

_FAR_TOO_MANY = 4  # times the rows that suit the cache; a batch that is cut loses what it has kept


class TreeParams(NamedTuple):
    first: DiscreteParams  # whose priors are those that the layers above imply
    above: tuple[Branches, ...]
    pseudo_count: float = PSEUDO_COUNT

    @property
    def n_states(self) -> np.ndarray:
        """(n_layers,)"""
        priors = [self.first.log_priors, *(own.priors for own in self.above)]
        return np.array([own.shape[1] for own in priors])

    def beliefs(self, batch: Batch) -> list[Beliefs]:
        return upward_pass(Beliefs(*self.first.posterior(batch)), self.above)


class TreeStats(NamedTuple):
    first: DiscreteStats
    pairs: tuple[Tensor, ...]  # for each upper layer, (n_below, n_states_below, n_states)
    tcs: Tensor  # of every factor, from the first layer up
    weight: float


class Upper(NamedTuple):
    """The fitted layers above the first, and their factors' TCs."""

    branches: tuple[Branches, ...]
    tcs: tuple[Tensor, ...]

    @classmethod
    def of(cls, above: tuple[Branches, ...], tcs: Tensor) -> "Upper":
        """`tcs` ends with those of these layers."""
        sizes = [len(own.priors) for own in above]
        return cls(above, tcs.split([len(tcs) - sum(sizes), *sizes])[1:])

    def over(self, order: Tensor, states: Tensor) -> "Upper":
        """Over a first layer whose factors and states are put in another order."""
        lowest = (own.over(order, states) for own in self.branches[:1])
        return self._replace(branches=(*lowest, *self.branches[1:]))


@dataclass(frozen=True)
class TreeFamily:
    shape: TreeParams  # any with the same edges

    @cached_property
    def leaves(self) -> DiscreteFamily:
        return DiscreteFamily(self.shape.first.edges, self.shape.pseudo_count)

    def e_step(self, batch: Batch, params: TreeParams) -> TreeStats:
        most = rows_at_once(params.first.log_priors.numel())
        if len(batch) > _FAR_TOO_MANY * most and batch.device == "cpu":
            return reduce(add, (self.e_step(piece, params) for piece in batch.pieces(most)))
        beliefs = params.beliefs(batch)
        posterior, pairs = downward_pass(beliefs, params.above, batch.weight)
        first = self.leaves.sums_of(batch, posterior, beliefs[0].log_z)
        tcs = [first.tcs, *(summable(own.log_z @ batch.weight) for own in beliefs[1:])]
        return TreeStats(first, tuple(map(summable, pairs)), torch.cat(tcs), first.weight)

    def m_step(self, sums: TreeStats) -> TreeParams:
        first = self.leaves.m_step(sums.first)
        if not sums.pairs:
            return self.shape._replace(first=first)
        above, priors = best_branches(self.shape.above, sums.pairs, self.shape.pseudo_count)
        return self.shape._replace(first=replace(first, log_priors=priors.log()), above=above)


class TreeFit(LayerFit[TreeParams]):
    """The parameters of all layers, and the counts that they give on a table."""

    table: LevelTable

    @staticmethod
    def family(table: LevelTable, params: TreeParams) -> TreeFamily:
        return TreeFamily(params)

    @cached_property
    def first(self) -> DiscreteFit:
        params, sums, history, converged = self.run
        run = EMRun(params.first, sums.first, history, converged)
        return DiscreteFit(self.table, run, self.progress)

    @property
    def mis(self) -> Tensor:
        return self.first.mis

    @property
    def freedom(self) -> np.ndarray:
        return self.first.freedom


class PairStats(NamedTuple):
    pairs: tuple[Tensor, ...]
    tcs: Tensor
    weight: float


@dataclass(frozen=True)
class UpperFamily:
    """EM for the upper layers alone, over a first layer that is fixed and has these `priors`.

    A batch is that layer's (n_factors, n_states, n_rows) posteriors, and the rows' weights.
    """

    shape: tuple[Branches, ...]
    priors: Tensor

    def e_step(self, batch: tuple[Tensor, Tensor], above: tuple[Branches, ...]) -> PairStats:
        posterior, weights = batch
        beliefs = upward_pass(Beliefs(posterior, posterior[:, 0]), above)
        tcs = torch.cat([own.log_z @ weights for own in beliefs[1:]])
        return PairStats(
            tuple(downward_pass(beliefs, above, weights)[1]), tcs, float(weights.sum())
        )

    def m_step(self, sums: PairStats) -> tuple[Branches, ...]:
        (lowest, *rest), implied = best_branches(self.shape, sums.pairs, PSEUDO_COUNT)
        shift = torch.where(lowest.parents[:, None] < 0, 1, implied / self.priors)
        return replace(lowest, ratios=lowest.ratios * shift[:, :, None]), *rest


def best_branches(
    above: tuple[Branches, ...], pairs: tuple[Tensor, ...], pseudo_count: float
) -> tuple[tuple[Branches, ...], Tensor]:
    """The M step of the upper layers, from the top down. Also gives the first layer's priors."""
    top, fitted = above[-1], []
    priors = sum_by(top.parents + 1, pairs[-1].sum(1).clamp(min=0), len(top.priors) + 1)[1:] + 1e-3
    priors /= priors.sum(1, keepdim=True)
    for old, counts in zip(above[::-1], pairs[::-1], strict=True):
        made_up = pseudo_count / counts.shape[2] * ~old.is_lone[:, None, None]
        branches, priors = Branches.of(old.parents, counts.clamp(min=0) + made_up, priors)
        fitted.append(branches)
    return tuple(fitted[::-1]), priors


def banded_branches(
    priors: Tensor, joined: list[Joined], n_states: list[int]
) -> tuple[Branches, ...]:
    """A start in which each factor's states rise or fall with its children's."""
    above = []
    for (groups, signs), count in zip(joined, n_states, strict=True):
        parents, n_below = torch.from_numpy(groups), priors.shape[1]
        slopes = torch.from_numpy(signs * (groups >= 0))[:, None, None]
        links = (slopes * band_centres(n_below)[:, None] * band_centres(count)).exp()
        pairs, priors = priors[:, :, None] * links, priors.new_ones(groups.max() + 1, count) / count
        above.append(Branches.of(parents, pairs, priors)[0].with_exact_copies())
    return tuple(above)
