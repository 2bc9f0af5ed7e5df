"""Finding the groups of columns from a back end's scores alone.

A column is scored against a group's landmarks other than itself, so it never votes for the
parent that it has.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri

from corexq.engine.back_ends.pairwise.groups import NARROW, Group, contenders, parents_of
from corexq.engine.back_ends.pairwise.links import Links, joint_z, strength, summed_z
from corexq.engine.back_ends.pairwise.merging import limited, merged
from corexq.engine.back_ends.pairwise.screen import Screen

_BLOCK = 16  # neighbouring columns whose pairs are all scored, which keeps the cost linear
# Weak groups show only once they are whole, so seeds start and first grow on little evidence.
_SEED_Z = 2.5
# Both loops end once nothing changes. These bound the scores spent on close calls that never do.
_SEEDINGS = 3
_MAX_ROUNDS = 6
# Groups this close are one. With a number of factors asked for, closer ones may stay apart.
_SAME_IF_AUTOMATIC = 0.45
_SAME_IF_ASKED = 0.7
# The chance that a fit attaches any column of noise.
_FALSE_ALARM = 0.002
# Evidence under this is checked against shuffled copies of the very columns that gave it.
_BEYOND_DOUBT_Z = 10.0
_DECOYS = 32
# A column with under this share of its group's usual score is most often noise, so it needs more.
_FAINT = 0.25
_FAINT_EXTRA_Z = 1.5


def find_groups(links: Links, screen: Screen, max_factors: int, automatic: bool) -> list[Group]:
    """At most `max_factors` groups, and no more than the scores tell apart."""
    closeness = _SAME_IF_AUTOMATIC if automatic else _SAME_IF_ASKED
    columns = np.arange(links.n_columns)
    groups: list[Group] = []
    for _ in range(_SEEDINGS):
        loose = columns[parents_of(groups, len(columns)) < 0]
        blocks = [loose] if len(loose) <= NARROW else screen.blocks(loose, _BLOCK)
        seeds = [g for b in blocks for g in merged(links, screen, _seeds(links, b), closeness)]
        if not seeds:
            break
        groups = _settled(links, screen, groups + seeds, closeness)
        if (parents_of(groups, len(columns)) < 0).sum() >= len(loose):
            break
    if len(groups) > max_factors:
        groups = _settled(links, screen, limited(links, screen, groups, max_factors), closeness)
    needed = needed_z(evidence(links, screen, groups, columns)[1])
    return [kept for group in groups for kept in _confirmed(links, group, needed)]


def _seeds(links: Links, block: np.ndarray) -> list[Group]:
    """Small groups, made by tying each column to its best partner."""
    if len(block) < 2:
        return []
    scores = np.where(links.z(block, block) > _SEED_Z, links.excess(block, block), -np.inf)
    tied = np.flatnonzero(np.isfinite(scores).any(1))
    ties = sparse.coo_array((np.ones(len(tied)), (tied, scores[tied].argmax(1))), scores.shape)
    labels = connected_components(ties, directed=False)[1]
    central_first = np.argsort(-scores.clip(min=0).sum(1), kind="stable")
    return [
        Group.of(links, block[central_first[labels[central_first] == label]])
        for label in np.unique(labels[tied])
    ]


def _settled(links: Links, screen: Screen, groups: list[Group], closeness: float) -> list[Group]:
    """Merge groups, move columns and drop chance groups, until nothing changes."""
    visited: list[np.ndarray] = []
    for _ in range(_MAX_ROUNDS):
        groups = merged(links, screen, groups, closeness)
        if not groups:
            break
        strengths, z = evidence(links, screen, groups, np.arange(links.n_columns))
        strengths[z <= (needed_z(z) if visited else _SEED_Z)] = -np.inf
        parents = np.where(np.isfinite(strengths).any(1), strengths.argmax(1), -1)
        members = [np.flatnonzero(parents == j) for j in range(len(groups))]
        groups = [
            g.with_members(links, m) for g, m in zip(groups, members, strict=True) if len(m) > 1
        ]
        groups = [group for group in groups if group.is_real(links)]
        parents = parents_of(groups, links.n_columns)
        if any(np.array_equal(parents, earlier) for earlier in visited):
            break
        visited.append(parents)
    return groups


def evidence(
    links: Links, screen: Screen, groups: list[Group], columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(len(columns), n_groups) how much each group says about each, and how sure that is."""
    strengths, z = np.zeros((2, len(columns), len(groups)))
    if not len(columns):
        return strengths, z
    for j, tried in enumerate(contenders(links, screen, columns, groups).T):
        strengths[tried, j] = strength(links.excess(columns[tried], groups[j].landmarks))
        z[tried, j] = joint_z(links.z(columns[tried], groups[j].landmarks))
    return strengths, z


def needed_z(z: np.ndarray) -> float:
    """The evidence to attach a column. The more columns look like noise, the more it takes."""
    n_groups = max(z.shape[1], 1)
    n_unclear = (z.max(1, initial=0) < -ndtri(0.01 / n_groups)).sum()
    return float(-ndtri(_FALSE_ALARM / (n_groups * (n_unclear + 1))))


def _confirmed(links: Links, group: Group, needed: float) -> list[Group]:
    """The group without the columns that fail a direct test, or nothing if it fails itself.

    The common null knows neither that a group's landmarks err together nor every odd column.
    """
    z = links.z(group.members, group.landmarks)
    doubtful = joint_z(z) < _BEYOND_DOUBT_Z
    if not doubtful.any():
        return [group]
    weakest = group.members[np.argsort(joint_z(z))[: min(doubtful.sum(), _DECOYS // 8)]]
    decoys = links.shuffled_z(np.resize(weakest, _DECOYS), group.landmarks)
    inflation = _inflation(decoys)
    strengths = strength(links.excess(group.members, group.landmarks))
    is_faint = strengths < _FAINT * np.median(strengths)
    members = group.members[joint_z(z, inflation) > needed + _FAINT_EXTRA_Z * is_faint]
    if len(members) < 2:
        return []
    group = group.with_members(links, members)
    return [group] if group.is_real(links, inflation[1]) else []


def _inflation(decoys: np.ndarray) -> tuple[float, float]:
    """From z of shuffled columns, the spread that chance gives to a sum of links and to one."""
    z = decoys[~np.isnan(decoys)]
    if not z.size or not np.ptp(z):
        return 1.0, 1.0
    # Only the upper tail matters, and only where it is plainly too long.
    single = float(np.sqrt(2 * np.mean(z.clip(min=0) ** 2)))
    single = single if single > 1 + 1.5 / np.sqrt(z.size) else 1.0
    return single * max(float(summed_z(decoys).std() / z.std()), 1.0), single
