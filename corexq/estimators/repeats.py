"""Tell copied rows from rows that coincide by chance.

A copy looks like a perfect neighbour, so resampled or twice-joined tables show dependence that
is not there. Rounded, discrete and zero-inflated data also have equal rows, and those must stay.
"""

import numpy as np
from scipy.spatial import cKDTree

from corexq.estimators.columns import FEW_LEVELS, Column, Variable, cell_sizes, joint_codes

# A row this many times as frequent as is typical is a point mass of the distribution.
POINT_MASS = 10
_NEIGHBOURS = 16
# A row is isolated if a second one would land on it by chance less often than this.
_RARELY = 0.2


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
    order = np.argsort(cells, kind="stable")
    place_in_cell = np.arange(n_rows) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.sort(order[place_in_cell < np.repeat(kept, sizes)])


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
    if len(fine) > 1 and not isolated.all():
        chance = _cell_occupancy(fine, columns, first)
        sparse = chance < _RARELY
        expected = chance[sparse].sum() / 2
        if np.sum(sizes[sparse] > 1) > 1.25 * expected + 3 * np.sqrt(expected) + 1:
            isolated |= sparse
    if isolated.sum() < FEW_LEVELS / 2:
        return sizes
    typical = np.median(sizes[isolated])
    if typical > POINT_MASS and all(column.whole for column in columns):
        return sizes  # a function of a discrete variable with many levels
    isolated &= sizes <= POINT_MASS * typical
    # Crowded cells hold chance coincidences too, so they shrink by the rate seen in the others.
    shrunk = np.floor(sizes / sizes[isolated].mean() + rng.random(len(sizes)))
    return np.where(isolated, 1, np.maximum(1, shrunk))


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


def _cell_occupancy(fine: Variable, columns: Variable, first: np.ndarray) -> np.ndarray:
    """Around each distinct row, the share of the combinations of levels that do occur."""
    n_rows = len(columns[0].values)
    grid = np.column_stack([c.codes[first] * (1 if c in fine else n_rows) for c in columns])
    second, radius = cKDTree(grid).query(grid, [3, _NEIGHBOURS + 1], p=np.inf)[0].T
    occupancy = np.full(len(first), float(_NEIGHBOURS))
    for column in fine:
        below, above = column.codes[first], len(column.levels) - 1 - column.codes[first]
        occupancy /= 1 + np.minimum(below, radius - 1) + np.minimum(above, radius - 1)
    return np.where(second > 1, occupancy, 1)  # a thin ridge is crowded, though its box is not
