"""Tell copied rows from rows that coincide by chance.

A copy looks like a perfect neighbour, so resampled or twice-joined tables show dependence that
is not there. Rounded, discrete and zero-inflated data also have equal rows, and those must stay.
"""

from itertools import accumulate, repeat

import numpy as np
from scipy.spatial import cKDTree
from scipy.special import gammaln

from corexq.estimators.columns import FEW_LEVELS, Column, Variable, cell_sizes, joint_codes
from corexq.estimators.shuffles import rank_within

# A row this many times as frequent as is typical is a point mass of the distribution.
POINT_MASS = 10
_NEIGHBOURS = 16  # enough to judge a density to about a quarter
# A row is isolated if a second one would land on it by chance less often than this.
_RARELY = 0.2
_MOST_EXPLAINED = 40  # rows in a cell; each size up to this costs a convolution


def original_rows(columns: Variable, rng: np.random.Generator) -> np.ndarray | None:
    """The row numbers that remain once copies are left out, or None if there are no copies."""
    if not columns or not all(column.tied for column in columns):
        return None
    n_rows = len(columns[0].values)
    cells = joint_codes((column.codes for column in columns), n_rows)
    _, first, cells, sizes = np.unique(
        cells, return_index=True, return_inverse=True, return_counts=True
    )
    if not FEW_LEVELS < len(sizes) < n_rows:
        return None
    if (times := np.gcd.reduce(sizes)) > 1 and sizes.min() < sizes.max():
        kept = sizes // times  # the whole table was repeated
    else:
        kept = _originals_per_cell(columns, first, sizes, rng)
    if kept.sum() == n_rows:
        return None
    return np.flatnonzero(rank_within(cells) < kept[cells])


def _originals_per_cell(
    columns: Variable, first: np.ndarray, sizes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """How many rows to keep of each distinct row, given its first row number and its count."""
    fine = [c for c in columns if not c.nominal and len(c.levels) > FEW_LEVELS]
    if not fine:
        return sizes
    isolated = np.zeros(len(sizes), dtype=bool)
    if _ties_are_copies(max(fine, key=lambda c: len(c.levels)), columns, rng):
        for column in fine:
            own_value = cell_sizes(column.codes)[first] == sizes
            isolated |= own_value & (_level_occupancy(column)[column.codes[first]] < _RARELY)
    unsure, crowd = ~isolated, None
    if len(fine) > 1 and unsure.any():
        chance, crowd = _cell_occupancy(fine, columns, first, sizes)
        sparse = chance < _RARELY
        expected = chance[sparse].sum() / 2
        # Three standard deviations past chance, with room for error in the chance itself.
        if np.sum(sizes[sparse] > 1) > 1.25 * expected + 3 * np.sqrt(expected) + 1:
            isolated |= sparse
    if isolated.sum() < FEW_LEVELS / 2:
        return sizes
    typical = np.median(sizes[isolated])
    if typical > POINT_MASS and all(column.whole for column in columns):
        return sizes  # a function of a discrete variable with many levels
    isolated &= sizes <= POINT_MASS * typical
    # Crowded cells hold chance coincidences too, so they shrink by the rate seen in the others.
    copies = sizes[isolated]
    kept = np.maximum(1, np.floor(sizes / copies.mean() + rng.random(len(sizes))))
    kept[isolated] = 1
    if crowd is not None:
        # Along a thin ridge most of a box is empty, and only the sizes show the crowding.
        per_cell, per_neighbour = crowd / copies.mean()
        rates = np.maximum(per_cell, 2 * (per_neighbour - 1.5))
        unsure &= sizes <= _MOST_EXPLAINED
        kept[unsure] = _likely_originals(sizes[unsure], rates[unsure], copies, rng)
    return kept


def _likely_originals(
    sizes: np.ndarray, rates: np.ndarray, copies: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A draw of how many originals each cell holds, given its size.

    Originals land in a cell as a Poisson count with its rate, and each appears as often as one of
    `copies`. Dividing by their mean instead would leave the counts clumped, as dependence does.
    """
    most = sizes.max(initial=1)
    one = np.bincount(copies, minlength=most + 1)[: most + 1] / len(copies)
    one[1:] += 1e-6  # so that every size has an explanation
    totals = list(accumulate(repeat(one, most), lambda a, b: np.convolve(a, b)[: most + 1]))
    drawn = np.ones(len(sizes), dtype=np.int64)
    for size in np.unique(sizes[sizes > 1]):
        cells, originals = np.flatnonzero(sizes == size), np.arange(1, size + 1)
        odds = np.log([total[size] for total in totals[:size]]) - gammaln(originals + 1)
        odds = odds + np.log(rates[cells, None]) * originals
        drawn[cells] = 1 + np.argmax(odds + rng.gumbel(size=odds.shape), axis=1)
    return drawn


def _ties_are_copies(finest: Column, columns: Variable, rng: np.random.Generator) -> bool:
    """Whether rows with equal values in one column agree elsewhere more than adjacent rows do."""
    others = [column.codes for column in columns if column is not finest]
    if not others:
        # Rounding makes about as many smallest steps as ties; copying makes ties alone.
        gaps = np.diff(finest.levels)
        return not finest.whole and np.sum(finest.counts > 1) > 2 * np.sum(gaps < 1.5 * gaps.min())
    n_rows = len(finest.values)
    order = np.argsort(finest.codes + rng.random(n_rows))
    tied = np.diff(finest.codes[order]) == 0
    agree = np.diff(joint_codes(others, n_rows)[order]) == 0
    error = agree.std() * np.sqrt(1 / tied.sum() + 1 / (~tied).sum())
    return bool(agree[tied].mean() - agree[~tied].mean() > 3 * error)


def _level_occupancy(column: Column) -> np.ndarray:
    """Around each level, the share of the values allowed by the rounding that do occur."""
    places = np.arange(len(column.levels))
    low = np.clip(places - _NEIGHBOURS // 2, 0, len(places) - 1 - _NEIGHBOURS)
    span = column.levels[low + _NEIGHBOURS] - column.levels[low]
    return _NEIGHBOURS * np.diff(column.levels).min() / span


def _cell_occupancy(
    fine: Variable, columns: Variable, first: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Around each distinct row, the share of the combinations of levels that do occur.

    Also returns the mean rows per combination, and per combination that occurs: (2, n_distinct).
    """
    n_rows = len(columns[0].values)
    grid = np.column_stack([c.codes[first] * (1 if c in fine else n_rows) for c in columns])
    distances, found = cKDTree(grid).query(grid, range(2, _NEIGHBOURS + 2), p=np.inf)
    radius, per_box = distances[:, -1], np.ones(len(first))
    for column in fine:
        below, above = column.codes[first], len(column.levels) - 1 - column.codes[first]
        per_box /= 1 + np.minimum(below, radius - 1) + np.minimum(above, radius - 1)
    in_box = sizes + np.sum(sizes[found] * (distances < radius[:, None]), axis=1)
    # A thin ridge is crowded, though its box is not.
    share = np.where(distances[:, 1] > 1, _NEIGHBOURS * per_box, 1)
    return share, np.array([np.maximum(in_box * per_box, 1e-12), sizes[found].mean(axis=1)])
