"""Groups of columns, each known to the back end through a few of its members."""

from typing import NamedTuple

import numpy as np

from corexq.engine.back_ends.pairwise.links import Links, strength
from corexq.engine.back_ends.pairwise.screen import Screen
from corexq.engine.significance import chance_evidence

# Up to this many columns, every pair is scored.
NARROW = 32
_LANDMARKS = 6  # members that stand for a group, so that its cost does not grow with its size
# In a wider table, a column is scored against this many of the groups.
_LIKELY_GROUPS = 8


class Group(NamedTuple):
    """A factor's columns. Its landmarks stand for it, the most central first."""

    members: np.ndarray
    landmarks: np.ndarray

    @classmethod
    def of(cls, links: Links, members: np.ndarray) -> "Group":
        """Of the first members, pick those that between them say the most about the others."""
        pool = members[: 2 * _LANDMARKS]
        scores = np.nan_to_num(links.excess(pool, pool)).clip(min=0)
        # A landmark speaks for itself too, or near copies would take all the places.
        np.fill_diagonal(scores, scores.max(1))
        central_first = np.argsort(-scores.sum(0), kind="stable").tolist()
        chosen: list[int] = []
        for _ in range(min(_LANDMARKS, len(pool))):
            others = [c for c in central_first if c not in chosen]
            chosen.append(max(others, key=lambda c: scores[:, [*chosen, c]].max(1).sum()))
        return cls(np.sort(members), pool[chosen])

    def with_members(self, links: Links, members: np.ndarray) -> "Group":
        """Landmarks that are still members stay, since their scores are known."""
        stay = np.isin(self.landmarks, members)
        if stay.sum() == _LANDMARKS:
            return Group(np.sort(members), self.landmarks)
        others = members[~np.isin(members, self.landmarks)]
        others = others[np.argsort(-strength(links.known(others, self.landmarks)), kind="stable")]
        return Group.of(links, np.concatenate([self.landmarks[stay], others]))

    def is_real(self, links: Links, inflation: float = 1.0) -> bool:
        """Whether the landmarks depend on each other more than the best that noise would offer."""
        size = len(self.landmarks)
        z = links.z(self.landmarks, self.landmarks)[np.triu_indices(size, 1)] / inflation
        chance = chance_evidence(len(z) / 2 + 1, size, links.n_columns)
        return bool(np.nansum(z.clip(min=0) ** 2) / 2 > chance)


def parents_of(groups: list[Group], n_columns: int) -> np.ndarray:
    parents = np.full(n_columns, -1)
    for j, group in enumerate(groups):
        parents[group.members] = j
    return parents


def contenders(
    links: Links, screen: Screen, columns: np.ndarray, groups: list[Group]
) -> np.ndarray:
    """(len(columns), n_groups) the groups against whose every landmark to score each column.

    In a wide table the back end tries one landmark each of the likely groups. Its favourite, the
    screen's favourite and the column's own group go on.
    """
    own = parents_of(groups, links.n_columns)[columns, None] == np.arange(len(groups))
    if max(len(columns), sum(len(group.members) for group in groups)) <= NARROW or len(groups) < 3:
        return np.ones_like(own)
    starts = np.cumsum([0] + [len(group.landmarks) for group in groups[:-1]])
    screened = screen.between(columns, np.concatenate([group.landmarks for group in groups]))
    screened = np.where(own, -np.inf, np.maximum.reduceat(screened, starts, axis=1))
    place = np.argsort(-screened, kind="stable").argsort()
    first = np.full(own.shape, -np.inf)
    for j, group in enumerate(groups):
        likely = (place[:, j] < _LIKELY_GROUPS) & ~own[:, j]
        first[likely, j] = strength(links.excess(columns[likely], group.landmarks[:1]))
    return own | (place == 0) | (first.argmax(1)[:, None] == np.arange(len(groups)))
