"""Joining groups that are really one, and giving up groups when there are too many."""

from typing import NamedTuple

import numpy as np

from corexq.engine.back_ends.pairwise.groups import Group, contenders
from corexq.engine.back_ends.pairwise.links import Links, joint_z, strength
from corexq.engine.back_ends.pairwise.screen import Screen

# To be related at all, two groups need this much evidence and this much closeness.
_RELATED_Z = 3.0
_RELATED = 0.02


class _Merge(NamedTuple):
    """Giving up a group. Closeness is what the target tells its columns, as a share of what
    they tell each other.
    """

    source: int
    target: int | None
    closeness: float
    loss: float


def merged(links: Links, screen: Screen, groups: list[Group], closeness: float) -> list[Group]:
    """Join groups until no two are as close as `closeness`."""
    while moves := [m for m in _moves(links, screen, groups) if m.closeness >= closeness]:
        groups = _made(links, groups, sorted(moves, key=lambda move: -move.closeness), skip=True)
    return groups


def limited(links: Links, screen: Screen, groups: list[Group], limit: int) -> list[Group]:
    """Merge or drop the groups whose loss is least, until there are `limit`."""
    while len(groups) > limit:
        moves = sorted(_moves(links, screen, groups), key=lambda move: move.loss)
        groups = _made(links, groups, moves[: len(groups) - limit], skip=False)
    return groups


def _moves(links: Links, screen: Screen, groups: list[Group]) -> list[_Merge]:
    """For each group, its move into the closest related one, or else into none."""
    if not groups:
        return []
    tried = contenders(links, screen, np.array([group.landmarks[0] for group in groups]), groups)
    tried |= tried.T
    np.fill_diagonal(tried, False)
    moves = []
    for source, (members, own) in enumerate(groups):
        within = max(strength(links.excess(own, own)).mean(), 1e-300)
        target, closeness = None, 0.0
        for other in np.flatnonzero(tried[source]).tolist():
            theirs = groups[other].landmarks
            share = strength(links.excess(own, theirs)).mean() / within
            if (
                share > max(closeness, _RELATED)
                and joint_z(links.z(own, theirs)).mean() > _RELATED_Z
            ):
                target, closeness = other, share
        moves.append(_Merge(source, target, closeness, len(members) * within * (1 - closeness)))
    return moves


def _made(links: Links, groups: list[Group], moves: list[_Merge], skip: bool) -> list[Group]:
    """Make the moves in order. One that an earlier move has outdated is skipped, or ends them."""
    parts = {j: [group] for j, group in enumerate(groups)}
    for source, target, _, _ in moves:
        outdated = len(parts[source]) > 1
        if target is not None:
            # A small group that two large ones are close to is no reason to join those.
            is_bridge = len(groups[target].landmarks) < len(groups[source].landmarks)
            outdated |= target not in parts or (is_bridge and len(parts[target]) > 1)
        if outdated and not skip:
            break
        if not outdated:
            moved = parts.pop(source)
            if target is not None:
                parts[target] += moved
    return [_joined(links, part) for part in parts.values()]


def _joined(links: Links, parts: list[Group]) -> Group:
    if len(parts) == 1:
        return parts[0]
    places = np.concatenate([np.arange(len(part.landmarks)) for part in parts])
    in_turn = np.concatenate([part.landmarks for part in parts])[np.argsort(places, kind="stable")]
    landmarks = Group.of(links, in_turn).landmarks
    return Group(np.sort(np.concatenate([part.members for part in parts])), landmarks)
