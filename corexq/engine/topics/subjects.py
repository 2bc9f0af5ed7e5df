"""Branches for topics that seldom share a document: groups of topics about like things."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot
from torch.special import entr

from corexq.engine.topics.ward import ward

_FEWEST_TO_BRANCH = 6  # fewer can be read at a glance
_LEAST_COHESION = 0.25  # below it, a branch's topics share a real subject about as often as any two


class Subjects(NamedTuple):
    """What some topics are about."""

    points: Tensor  # (n_topics, n_coordinates) unit rows
    shares: Tensor  # (n_topics,) of the documents, as their main topic; 0 for a dead topic
    tcs: Tensor  # (n_topics,)

    def grouped(self, size: int | None) -> Tensor:
        """(n_topics,) each one's branch, from the largest down, or -1 for none.

        Unless `size` says, there are as many branches as each has topics, which is easiest to scan,
        but none that only collects what fits nowhere.
        """
        live, groups = self.shares > 0, torch.full((len(self.shares),), -1)
        n_live, shares = int(live.sum()), self.shares[live]
        is_free = size is None
        if is_free and n_live >= _FEWEST_TO_BRANCH:
            size = round(math.sqrt(n_live))
        if size and n_live:
            found = ward(_spectral(self.points[live], shares, size), shares / shares.min(), size)
            groups[live] = _largest_first(
                _without_bins(self.points[live], found) if is_free else found, shares
            )
        return groups

    def merged(self, groups: Tensor) -> "Subjects":
        """What each group is about. Group -1 is left out."""
        members = one_hot(groups + 1)[:, 1:].T.float()
        points = normalize(members * self.shares @ self.points)
        return Subjects(points, members @ self.shares, members.double() @ self.tcs)

    def information(self, groups: Tensor) -> Tensor:
        """(n_topics,) the MI between having a topic and having its branch."""
        branch = torch.cat([self.merged(groups).shares, torch.ones(1)])[groups]
        mis = _entropy(self.shares) - branch * _entropy(self.shares / branch)
        return mis.clamp(min=0) * (groups >= 0)


def _without_bins(points: Tensor, groups: Tensor) -> Tensor:
    """With -1 in a group whose topics are hardly more alike than any two.

    Two of those that are each other's nearest get a new group.
    """
    likeness, are_two = points @ points.T, ~torch.eye(len(points), dtype=torch.bool)
    standard = (likeness - likeness[are_two].mean()) / likeness[are_two].std() * are_two
    members, sizes = one_hot(groups).to(standard.dtype), groups.bincount()
    cohesions = (standard @ members * members).sum(0) / (sizes * (sizes - 1))
    stays, own, nearest = (
        cohesions[groups] > _LEAST_COHESION,
        torch.arange(len(points)),
        standard.argmax(1),
    )
    is_paired = (nearest[nearest] == own) & (nearest != own) & ~stays[nearest]
    return groups.where(stays, (len(sizes) + own.minimum(nearest)).where(is_paired, -1))


def _largest_first(groups: Tensor, shares: Tensor) -> Tensor:
    """The groups numbered from 0 by falling share. -1 stays."""
    totals = (groups + 1).bincount(shares)
    totals[0] = torch.inf
    return totals.argsort(descending=True, stable=True).argsort()[groups + 1] - 1


def _spectral(points: Tensor, shares: Tensor, count: int) -> Tensor:
    """The topics on the leading axes of their likeness (Ng, Jordan and Weiss, 2001).

    Most topics are about equally far apart, so Ward on the points would only peel off the largest.
    """
    likeness = (points @ points.T).clamp(min=1e-3).square() * torch.outer(shares, shares).sqrt()
    degrees = likeness.fill_diagonal_(0).sum(1).clamp(min=1e-12)
    values, vectors = torch.linalg.eigh(likeness / torch.outer(degrees, degrees).sqrt())
    return normalize(vectors[:, -count:] * values[-count:].clamp(min=1e-4).sqrt())


def _entropy(shares: Tensor) -> Tensor:
    shares = shares.clamp(0, 1)
    return entr(shares) + entr(1 - shares)
