"""Step 6: the layers above the factors. Which of them are facets of one domain?"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from corexq.engine.spectral import noise_edge
from corexq.engine.tables.factor_model import (
    LEAST_RELATED,
    ObliqueFit,
    as_correlations,
    merge_losses,
)
from corexq.engine.tables.structure import Structure

_FALSE_ALARM = 0.01  # the chance that any two of some unrelated factors are joined
_FALSE_LINK = 0.1  # the same for one pair, among factors that are known to be related
_NEGLIGIBLE = 0.1  # a correlation under Cohen's "small" gets no parent unless one is asked for
# A level ends where the next link is this much weaker than the last. That ratio is also about the
# correlation of the parents, and closer ones than this are facets of one domain.
_GAP = 0.7
_GAP_TO_STRANGERS = 0.5  # beside a single family, a closer factor is only its weakest member
_CLOSE = 0.8  # of the strongest link; above the gap, so that no step skips a level


class Factors(NamedTuple):
    """The first layer's factors."""

    between: np.ndarray  # (n_first, n_first) correlations
    n_rows: float  # that those rest on, allowing for the noise in the factors
    sizes: np.ndarray  # (n_first,) columns
    precisions: np.ndarray  # (n_first,) ratios of signal to noise

    @classmethod
    def of(cls, model: ObliqueFit) -> "Factors":
        n_rows = float(model.rows_between.mean())
        return cls(model.shrunk_between(), n_rows, model.sizes, model.precisions.clip(0.01, 99))


class Joined(NamedTuple):
    """An upper layer. For each factor below it: its parent or -1, and 1 if it rises with that."""

    parents: np.ndarray
    signs: np.ndarray


class _Join(NamedTuple):
    """The groups after a step, and the strongest link that there was before it."""

    link: float
    groups: np.ndarray  # (n_factors,)
    signs: np.ndarray  # (n_factors,) 1 or -1 within the group


def join_layers(structure: Structure, sizes: Sequence[int | None]) -> list[Joined]:
    return joined(Factors.of(structure.model), sizes) if structure.model and sizes else []


def joined(first: Factors, sizes: Sequence[int | None]) -> list[Joined]:
    """A size of None is automatic. As the last, it adds layers while anything can be joined.

    A factor with no close sibling gets a parent of its own.
    """
    layers, left = [], list(sizes)
    composites = np.eye(len(first.between))  # the signs with which those make up the top factors
    while left and composites.shape[1] > 1:
        size = left.pop(0) if left != [None] else None
        if not (joins := _joins(first, composites, 0 if size else _NEGLIGIBLE)):
            break
        count = composites.shape[1]
        _, groups, signs = joins[: max(count - size, 1)][-1] if size else _first_level(joins)
        _, groups, counts = np.unique(groups, return_inverse=True, return_counts=True)
        places = np.argsort(np.argsort(-counts, kind="stable"))[groups]
        n_parents = min(size or count, len(counts))
        composites = composites @ (signs[:, None] * (places[:, None] == np.arange(n_parents)))
        layers.append(Joined(np.where(places < n_parents, places, -1), signs))
    return layers


def _joins(first: Factors, composites: np.ndarray, least: float) -> list[_Join]:
    """Join two groups at a time, while any really correlate.

    A link is the mean correlation of two groups' factors. Of the pairs with about the strongest
    link, that is joined which loses least of the bound. The loss alone would put a small factor
    under any stranger.
    """
    count, sums = composites.shape[1], composites.T @ first.between @ composites
    totals = np.stack([np.ones(len(composites)), first.sizes, first.precisions]) @ abs(composites)
    groups, signs, joins = np.arange(count), np.ones(count), []
    bar = -ndtri(_FALSE_ALARM / max(count * (count - 1), 1)) / np.sqrt(first.n_rows)
    edge = noise_edge(count, first.n_rows)
    for _ in range(count - 1):
        correlations = as_correlations(sums)
        sizes = np.abs(np.triu(correlations, 1))
        # Links that are beyond noise only together need no allowance for their number.
        if sizes.max() <= bar and np.linalg.eigvalsh(correlations)[-1] - 1 > edge:
            bar = -ndtri(_FALSE_LINK / 2) / np.sqrt(first.n_rows)
        links = np.abs(sums) * (sizes > bar) / np.outer(totals[0], totals[0])
        if links.max() <= least:
            break
        losses = merge_losses(links, totals[2], totals[1])
        a, b = divmod(int(np.where(links > _CLOSE * links.max(), losses, np.inf).argmin()), count)
        sign = np.sign(sums[a, b])
        signs, groups = np.where(groups == b, sign * signs, signs), np.where(groups == b, a, groups)
        sums[a] += sign * sums[b]
        sums[:, a] += sign * sums[:, b]
        sums[b], sums[:, b], totals[:, a] = 0, 0, totals[:, a] + totals[:, b]
        joins.append(_Join(links.max(), groups, signs))
    return joins


def _first_level(joins: list[_Join]) -> _Join:
    """The first close join that is followed by a gap, once half the factors have a sibling."""
    for join, following in pairwise(joins):
        sizes = np.bincount(join.groups)
        gap = _GAP if (sizes > 1).sum() > 1 else _GAP_TO_STRANGERS
        is_level = join.link >= LEAST_RELATED and (sizes[join.groups] > 1).mean() >= 0.5
        if is_level and following.link < gap * join.link:
            return join
    return joins[-1]
