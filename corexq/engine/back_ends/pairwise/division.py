"""Dividing a table between the back end, for curved links, and the criterion of correlated factors.

A correlation measures a straight link far more exactly than any general estimator does, and
the pipeline can tell related factors apart. So the back end keeps only what they miss.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from corexq.engine.back_ends.curves.family import CurveFit
from corexq.engine.back_ends.curves.fit import beats_lines
from corexq.engine.back_ends.pairwise.bends import Bends
from corexq.engine.back_ends.pairwise.groups import Group, parents_of
from corexq.engine.back_ends.pairwise.links import Links, strength
from corexq.engine.back_ends.pairwise.screen import Screen
from corexq.engine.back_ends.pairwise.search import evidence, needed_z
from corexq.engine.tables.factor_model import LEAST_RELATED, MOST_RELATED

# A group is the back end's if this share of its links' variance is bent. One U among five lines
# stays under it, and leaves them to the criterion.
_CURVED = 1 / 3
_SHARP_BEND = 0.25  # shared variance; a single link this strong earns its group a curve
_DECISIVE = 2.0  # times a column's link to its own group, for the back end to move it
_WITHOUT_COPIES_Z = 3.0  # for a column's best two links, which chance seldom takes past this
_RESIDUAL_Z = 4.0  # among the hundreds of pairs of a large group, chance stays below this


class BackEnd(NamedTuple):
    """What is known of a table's pairs. A back end that cannot see lines has no `bends`."""

    links: Links
    screen: Screen
    bends: Bends | None
    has_copies: bool  # whether the table repeats rows that the back end saw once
    clouds: np.ndarray = np.empty(0, np.int64)  # columns that a curve served no better than lines

    def is_curved(self, group: Group) -> bool:
        if self.bends is None:
            return True
        shares, is_bent = self.bends.between(*group)
        return bool(shares[is_bent].sum() > _CURVED * shares.sum())

    def has_bend(self, group: Group) -> bool:
        """Whether a line through the group would miss much of any column."""
        if np.isin(group.members, self.clouds).mean() > 0.5:
            return False
        if self.bends is None or self.is_curved(group):
            return True
        shares, is_bent = self.bends.between(*group)
        return bool((shares[is_bent] > _SHARP_BEND).any())


def curved_groups(
    back_end: BackEnd, groups: list[Group], curve_of: Callable[[Group], CurveFit]
) -> tuple[list[Group], BackEnd]:
    """Those that are curved, without any straight factor that only correlates with one.

    The back end comes back knowing which columns it is to leave to the ordinary search.
    """
    found = []
    for whole in filter(back_end.is_curved, groups):
        group = whole
        rest = group.members[~_has_own_factor(back_end, group, curve_of(group))]
        if 1 < len(rest) < len(group.members):
            group = group.with_members(back_end.links, rest)
        if back_end.is_curved(group) and not _lines_will_do(back_end, curve_of(group)):
            found.append(group)
        elif _lines_will_do(back_end, curve_of(whole)):
            back_end = back_end._replace(clouds=np.union1d(back_end.clouds, whole.members))
    return found, back_end


def _lines_will_do(back_end: BackEnd, fit: CurveFit) -> bool:
    """Whether most of a group's columns have a straight link, and its curve does not beat those."""
    links = np.abs(fit.cells.correlations(fit.cells.values)[0] - np.eye(len(fit.means))).max(1)
    return back_end.bends is not None and np.median(links) > LEAST_RELATED and not beats_lines(fit)


def corrected(back_end: BackEnd, groups: list[Group], found: list[Group]) -> list[Group]:
    """The groups, once the columns have moved that a bent link ties to another.

    `found` are those of the back end's own search.
    """
    links, screen, bends, has_copies, clouds = back_end
    if bends is None or not groups:
        return groups
    parents, shares = parents_of(groups, links.n_columns), np.zeros(links.n_columns)
    for group in groups:
        shares[group.members] = strength(bends.between(*group)[0])
    is_found = parents_of(found, links.n_columns) >= 0
    is_open = is_found & (parents < 0)
    for group in found:
        is_open[group.members] |= bends.between(*group)[1].any(1)
    is_open[clouds] &= parents[clouds] < 0
    columns = np.flatnonzero(is_open)
    strengths, z = evidence(links, screen, groups, columns)
    best = np.where((z > needed_z(z)).any(1), strengths.argmax(1), -1)
    wanted = parents.copy()
    for j, group in enumerate(groups):
        drawn = columns[(best == j) & (parents[columns] != j)]
        to_group, is_bent = bends.between(drawn, group.landmarks)
        is_loose = parents[drawn] < 0
        pull = strength(to_group * (is_bent | (is_loose[:, None] & back_end.is_curved(group))))
        bar = np.where(is_loose, 0, np.maximum(_DECISIVE * shares[drawn], LEAST_RELATED**2))
        wanted[drawn[pull > bar]] = j
    if has_copies:  # they flatter a correlation, but the back end has seen each row once
        wanted[~is_found & (shares * links.n_answered < _WITHOUT_COPIES_Z**2)] = -1
    members = (np.flatnonzero(wanted == j) for j in range(len(groups)))
    return [
        group if np.array_equal(own, group.members) else group.with_members(links, own)
        for group, own in zip(groups, members, strict=True)
        if len(own) > 1
    ]


def _has_own_factor(back_end: BackEnd, group: Group, fit: CurveFit) -> np.ndarray:
    """(n_members,) the columns with a straight link that the curve does not account for.

    If their factor correlates with the curve at r, it leaves 1 - r^2 of their covariance.
    """
    members = group.members
    own = np.zeros(len(members), dtype=bool)
    if back_end.bends is None:
        return own
    whole = fit.cells.correlations(fit.cells.values)[0]
    left, n_rows = fit.cells.correlations(fit.residuals())
    spreads = np.sqrt(fit.variances @ fit.curve.prior)
    unexplained = left * np.outer(spreads, spreads) * np.sign(whole)
    is_left = unexplained > (1 - MOST_RELATED**2) * np.abs(whole)
    is_left &= np.abs(left) * np.sqrt(n_rows) > _RESIDUAL_Z
    is_left &= np.abs(whole) > LEAST_RELATED**2
    np.fill_diagonal(is_left, False)
    for i in np.flatnonzero(is_left.any(1)):
        partner = np.abs(left[i] * is_left[i]).argmax()
        own[i] = not back_end.bends.between(members[[i]], members[[partner]])[1][0, 0]
    return own
