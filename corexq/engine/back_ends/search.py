"""The search with a back end: its groups, and their curves."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from torch import Tensor

from corexq.engine.back_ends.curves.cells import Cells
from corexq.engine.back_ends.curves.curve import Curve
from corexq.engine.back_ends.curves.family import CurveFit
from corexq.engine.back_ends.curves.fit import beats_lines, fit_curve
from corexq.engine.back_ends.curves.followers import followed
from corexq.engine.back_ends.pairwise.division import BackEnd, corrected, curved_groups
from corexq.engine.back_ends.pairwise.groups import Group, parents_of
from corexq.engine.back_ends.pairwise.search import find_groups
from corexq.engine.size import MAX_AUTOMATIC_SIZE
from corexq.engine.tables.structure import Structure


class Division(NamedTuple):
    groups: list[Group]
    is_ordinary: bool  # whether they are just what the pipeline finds without the back end


@dataclass
class BackEndSearch:
    """The back end finds the curved groups, and the ordinary search groups the other columns."""

    back_end: BackEnd
    cells: Callable[[np.ndarray], Cells]  # of some columns, in fine bins
    # What the pipeline finds among the columns that a mask picks, at a size or an automatic one.
    ordinary: Callable[[np.ndarray, int | None], Structure]
    seed: int
    _fits: dict[bytes, CurveFit] = field(default_factory=dict)

    def structure(self, size: int | None) -> Division:
        links, screen, bends, *_ = self.back_end
        if bends is not None or size is None:
            found = find_groups(links, screen, MAX_AUTOMATIC_SIZE, True)
            curved, self.back_end = curved_groups(self.back_end, found, self._curve_of)
            if size is None or len(curved) <= size:
                structure = self._completed(found, curved, size)
                if not curved or size in (None, len(structure.groups)):
                    return structure
        assert size is not None
        found = find_groups(links, screen, size, False)
        curved, self.back_end = curved_groups(self.back_end, found, self._curve_of)
        return self._completed(found, curved, size)

    def curves(
        self, groups: list[Group], structure: Structure, tcs: Tensor
    ) -> dict[int, tuple[np.ndarray, Curve]]:
        """By factor, a bent group's columns and curve, if that beats its `tcs` and lines."""
        curves = {}
        for group in filter(self.back_end.has_bend, groups):
            j, found = int(structure.parents[group.members[0]]), self._curve_of(group)
            if found.gain > tcs[j] and beats_lines(found):
                curves[j] = group.members, found.curve
        return curves

    def _completed(self, found: list[Group], curved: list[Group], size: int | None) -> Division:
        n_columns = self.back_end.links.n_columns
        rest = np.flatnonzero(parents_of(curved, n_columns) < 0)
        straight = self._straight(rest, size and size - len(curved), found)
        groups = corrected(self.back_end, curved + straight, found)
        before = parents_of(curved + straight, n_columns)
        if len(groups) < len(curved + straight):  # one was only the bent columns of others
            kept = [np.bincount(before[group.members] + 1).argmax() - 1 for group in groups]
            rest = rest[np.isin(before[rest], np.array([-1, *kept]))]
            straight = self._straight(rest, size and size - len(curved), found)
            groups = corrected(self.back_end, curved + straight, found)
        groups = self._with_followers(groups)
        is_ordinary = not curved and np.array_equal(before, parents_of(groups, n_columns))
        return Division(groups, is_ordinary and bool(straight))

    def _straight(self, columns: np.ndarray, size: int | None, found: list[Group]) -> list[Group]:
        """The ordinary search's groups among some columns."""
        if self.back_end.bends is None or len(columns) < 2 or size == 0:
            return []
        every = np.arange(self.back_end.links.n_columns)
        structure = self.ordinary(np.isin(every, columns), size)
        # The pairs of the back end's own landmarks are scored already.
        is_known = np.isin(every, [column for group in found for column in group.landmarks])
        order = np.argsort(-np.abs(structure.loadings) - is_known, kind="stable")
        return [Group.of(self.back_end.links, order[own]) for own in structure.members[order].T]

    def _with_followers(self, groups: list[Group]) -> list[Group]:
        """Give the curves the loose columns that follow them. Each makes its curve more exact."""
        links, groups = self.back_end.links, list(groups)
        if self.back_end.bends is None:  # its user means a kind of dependence of their own
            return groups
        curved = [j for j, group in enumerate(groups) if self.back_end.has_bend(group)]
        while curved and len(loose := np.flatnonzero(parents_of(groups, links.n_columns) < 0)):
            best = followed([self._curve_of(groups[j]) for j in curved], self.cells(loose))
            if (best < 0).all():
                break
            for place in np.unique(best[best >= 0]):
                group = groups[curved[place]]
                members = np.union1d(group.members, loose[best == place])
                groups[curved[place]] = group.with_members(links, members)
        return groups

    def _curve_of(self, group: Group) -> CurveFit:
        if (key := group.members.tobytes()) not in self._fits:
            hubs = np.searchsorted(group.members, group.landmarks)
            self._fits[key] = fit_curve(self.cells(group.members), hubs, self.seed)
        return self._fits[key]
