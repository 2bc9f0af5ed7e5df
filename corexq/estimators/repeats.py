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
_SAMPLED = 3  # times the root of the number of cells: at first, of single rows and of several
_MOST_EXPLAINED = 40  # rows in a cell; each size up to this costs a convolution


def original_rows(columns: Variable, rng: np.random.Generator) -> np.ndarray | None:
    """The row numbers that remain once copies are left out, or None if there are no copies."""
    if not columns or not all(column.tied for column in columns):
        return None
    n_rows = len(columns[0].values)
    cells = joint_codes((column.codes for column in columns), n_rows)
    sizes = np.bincount(cells)
    cells, sizes = (np.cumsum(sizes > 0) - 1).take(cells), sizes[sizes > 0]
    if not FEW_LEVELS < len(sizes) < n_rows:
        return None
    examples = np.empty(len(sizes), dtype=np.intp)
    examples[cells] = np.arange(n_rows)  # a row of each cell
    if (times := np.gcd.reduce(sizes)) > 1 and sizes.min() < sizes.max():
        kept = sizes // times  # the whole table was repeated
    else:
        kept = _originals_per_cell(columns, examples, sizes, rng)
    if kept.sum() == n_rows:
        return None
    return np.flatnonzero(rank_within(cells) < kept[cells])


def _originals_per_cell(
    columns: Variable, examples: np.ndarray, sizes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """How many rows to keep of each distinct row, given one of its row numbers and its count."""
    fine = [c for c in columns if not c.nominal and len(c.levels) > FEW_LEVELS]
    if not fine:
        return sizes
    isolated = np.zeros(len(sizes), dtype=bool)
    if _ties_are_copies(max(fine, key=lambda c: len(c.levels)), columns, rng):
        for column in fine:
            own_value = cell_sizes(column.codes)[examples] == sizes
            isolated |= own_value & (_level_occupancy(column)[column.codes[examples]] < _RARELY)
    unsure = ~isolated
    occupancy = (
        _Occupancy(fine, columns, examples, sizes) if len(fine) > 1 and unsure.any() else None
    )
    if occupancy and _may_hold_copies(occupancy, sizes):
        chance = occupancy.around(np.arange(len(sizes)))[0]
        sparse = chance < _RARELY
        if np.sum(sizes[sparse] > 1) > _most_by_chance(chance[sparse].sum() / 2):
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
    if occupancy:
        cells = np.flatnonzero(unsure & (sizes > 1) & (sizes <= _MOST_EXPLAINED))
        # Along a thin ridge most of a box is empty, and only the sizes show the crowding.
        per_cell, per_neighbour = occupancy.around(cells)[1] / copies.mean()
        rates = np.maximum(per_cell, 2 * (per_neighbour - 1.5))
        kept[cells] = _likely_originals(sizes[cells], rates, copies, rng)
    return kept


def _most_by_chance(expected: float) -> float:
    """Three standard deviations past a count, with room for error in the chance itself."""
    return 1.25 * expected + 3 * np.sqrt(expected) + 1


def _may_hold_copies(occupancy: "_Occupancy", sizes: np.ndarray) -> bool:
    """Whether samples leave it open that too many sparse cells hold several rows.

    Most tables with ties have no copies, and to look around every cell costs several estimates.
    """
    n_sampled = int(_SAMPLED * len(sizes) ** 0.5)
    while 4 * n_sampled < len(sizes):
        found, expected, variance = 0.0, 0.0, 0.0
        for is_shared in (False, True):
            cells = np.flatnonzero((sizes > 1) == is_shared)
            if len(sample := cells[:: len(cells) // n_sampled + 1]):
                chance, scale = occupancy.around(sample)[0], len(cells) / len(sample)
                sparse = chance < _RARELY
                found += scale * is_shared * sparse.sum()
                expected += scale * chance[sparse].sum() / 2
                variance += len(cells) * (scale - 1) * np.var(sparse * (is_shared - chance / 2))
                variance += is_shared * scale * (scale - 1)  # a sample may hold no sparse cell
        excess = found - _most_by_chance(expected)
        if abs(excess) > 2.5 * np.sqrt(variance):
            return bool(excess > 0)
        n_sampled *= 3
    return True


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
    for size in np.unique(sizes):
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


class _Occupancy:
    """How crowded the combinations of levels are around each distinct row."""

    def __init__(
        self, fine: Variable, columns: Variable, examples: np.ndarray, sizes: np.ndarray
    ) -> None:
        n_rows, self.sizes = len(columns[0].values), sizes
        self.levels = [(column.codes[examples], len(column.levels)) for column in fine]
        grid = np.column_stack([c.codes[examples] * (1 if c in fine else n_rows) for c in columns])
        self.tree = cKDTree(grid, balanced_tree=False, compact_nodes=False)

    def around(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The share of the combinations that do occur, around each of these cells.

        Also returns the mean rows per combination, and per combination that occurs: (2, n_cells).
        """
        ranks = range(2, _NEIGHBOURS + 2)
        distances, found = self.tree.query(self.tree.data[cells], ranks, p=np.inf)
        radius, per_box, sizes = distances[:, -1], np.ones(len(cells)), self.sizes[found]
        for codes, n_levels in self.levels:
            below, above = codes[cells], n_levels - 1 - codes[cells]
            per_box /= 1 + np.minimum(below, radius - 1) + np.minimum(above, radius - 1)
        in_box = self.sizes[cells] + np.sum(sizes * (distances < radius[:, None]), axis=1)
        # A thin ridge is crowded, though its box is not.
        share = np.where(distances[:, 1] > 1, _NEIGHBOURS * per_box, 1)
        return share, np.array([np.maximum(in_box * per_box, 1e-12), sizes.mean(axis=1)])
