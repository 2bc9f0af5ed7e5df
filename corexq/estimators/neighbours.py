"""Batched, threaded neighbour searches in the maximum norm."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy.spatial import cKDTree
from scipy.special import digamma

from corexq.estimators.axes import Axis, Line
from corexq.estimators.base import TooFewRowsError
from corexq.estimators.bitsets import count_in_boxes
from corexq.estimators.columns import Variable
from corexq.estimators.strips import sure_neighbours
from corexq.stream.threads import allowed_threads

_ROWS_PER_THREAD = 2000  # fewer do not repay starting a thread
_ROWS_TO_COMPARE = 200  # a quarter of fewer gives too noisy an estimate
_FEWEST_FOR_STRIPS = 600  # rows; with fewer, a tree alone is as fast
_WIDEST_FOR_STRIPS = 5  # columns; each doubles the strips and the windows
_LEAF = 24  # points; more would be quick to build and slow to search
_BLOCK = 4096  # rows at a time, which stay in the processor's cache


def nearest(points: np.ndarray, k: int, first: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Distances to, and row numbers of, the `first` to k-th nearest others: a column for each."""
    n_rows, width = points.shape
    rows, is_left = np.empty((k + 1 - first, n_rows), dtype=np.intp), np.full(n_rows, True)
    if 1 < width <= _WIDEST_FOR_STRIPS and n_rows >= max(_FEWEST_FOR_STRIPS, 100 * k):
        for found, others in sure_neighbours(points, k, first):
            for row, other in zip(rows, others, strict=True):
                row[found] = other
            is_left[found] = False
    tree = cKDTree(points, _LEAF, balanced_tree=False, compact_nodes=False)
    # Asking in the tree's own order keeps the search in the processor's cache.
    left, ranks = tree.indices[is_left[tree.indices]], range(first + 1, k + 2)
    asked = tree.query(tree.data.take(left, axis=0), ranks, p=np.inf, workers=_n_threads(len(left)))
    rows[:, left] = asked[1].T
    return _distances(points, rows).T, rows.T


def nearest_on_lines(values: np.ndarray, lines: np.ndarray, k: int) -> np.ndarray:
    """Row numbers (n, k) of the k nearest others on the same line, padded with the row's own.

    `lines` gives each value's line, as a small whole number.
    """
    order = values.argsort()
    order = order.take(
        lines.take(order).astype(np.min_scalar_type(lines.max())).argsort(kind="stable")
    )
    ascending, lines = values.take(order), lines.take(order)
    # Each line lies between two infinite values, at which the steps away from a row end.
    own = np.arange(len(order)) + 2 * np.cumsum(np.diff(lines, prepend=-1) > 0) - 1
    padded, numbers = np.full(own[-1] + 2, np.inf), np.zeros(own[-1] + 2, dtype=np.intp)
    padded[own], numbers[own] = ascending, order
    below, above, rows = own - 1, own + 1, np.empty((k, len(order)), dtype=np.intp)
    for row in rows:
        down, up = (np.abs(padded.take(side) - ascending) for side in (below, above))
        goes_down, goes_up = down < up, (up <= down) & (up < np.inf)
        row[order] = numbers.take(own + goes_down * (below - own) + goes_up * (above - own))
        below -= goes_down
        above += goes_up
    return rows.T


def _distances(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """From each point to the ones at `rows` (k, n)."""
    distances = np.zeros(rows.shape)
    for column in points.T:
        for farthest, others in zip(distances, rows, strict=True):
            gaps = column.take(others)
            gaps -= column
            np.maximum(farthest, np.abs(gaps, out=gaps), out=farthest)
    return distances


def neighbour_radius(points: np.ndarray, k: int) -> np.ndarray:
    """The distance to the k-th nearest other point: (n,)."""
    return nearest(points, k, first=k)[0][:, 0]


def count_within(points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """How many points, itself included, lie no further from each point than its radius."""
    return counts_within(list(map(Axis, points.T)), radii, [range(points.shape[1])])[0]


def counts_within(
    axes: Sequence[Axis], radii: np.ndarray, spaces: Iterable[Sequence[int]]
) -> list[np.ndarray]:
    """`count_within` in each of several sets of the columns. A column is searched only once."""
    lines = [axis.within(radii) for axis in axes]

    def count(own: list[Line]) -> np.ndarray:
        if len(own) > 1:
            return count_in_boxes(own) if len(own) > 2 else _count_in_plane(*own)
        return own[0].counts() if own else np.full(len(radii), len(radii))

    return [count([lines[column] for column in space]) for space in spaces]


def _count_in_plane(across: Line, up: Line) -> np.ndarray:
    """`count_within` for two columns, in a time that does not grow with the counts.

    A square is a run of places in one column's order and a run of ranks in the other's. A wavelet
    matrix (Claude and Navarro, 2012) counts the ranks under a bound in a run, a digit at a time.
    """
    n_rows, ranks = len(up.order), up.places.take(across.order)
    n_digits = -(-n_rows.bit_length() // 6)
    bits = -(-n_rows.bit_length() // n_digits)
    bounds, last = up.runs.take(ranks, axis=1), 2**bits - 1
    ends, counts = np.stack([across.runs] * 2, axis=1), np.zeros(n_rows, np.int32)
    for shift in range(bits * (n_digits - 1), -1, -bits):
        digits = (ranks >> shift).astype(np.uint8) & last
        table = _digit_table(digits, bits)
        for first in range(0, n_rows, _BLOCK):
            block = np.s_[..., first : first + _BLOCK]
            bound, end = (bounds[block] >> shift) & last, ends[block]
            cells = ((end >> 5) + bound * table.shape[1]).astype(np.intp)
            past = ((end & 31) + 32).astype(np.uint64)
            lower = _read_digits(table.take(cells), past)
            inside = lower[1] - lower[0]
            counts[block] += inside[1] - inside[0]
            if shift:  # follow the ranks with the bound's digit to their places once sorted by it
                equal = _read_digits(table[1:].take(cells), past) - lower
                np.add(equal, table[:, -1].astype(np.int32).take(bound), out=end)
        if shift:
            ranks = ranks.take(digits.argsort(kind="stable"))
    return counts.take(across.places)


def _digit_table(digits: np.ndarray, bits: int) -> np.ndarray:
    """By bound and by group of 32 places: how many digits lie under the bound, to the group's end.

    The upper half of each entry has a bit for each such digit in the group.
    """
    padded = np.full((len(digits) // 32 + 1) * 32, 255, dtype=np.uint8)
    padded[: len(digits)] = digits
    under = np.zeros((2**bits + 1, len(padded) // 32), dtype=np.uint32)
    under[-1] = 2**32 - 1
    for bit in 2 ** np.arange(bits, dtype=np.uint8):  # from the bounds below it to twice as many
        is_clear = ~np.packbits(padded & bit, bitorder="little").view("<u4")
        np.bitwise_or(under[:bit], is_clear, out=under[bit : 2 * bit])
        under[:bit] &= is_clear
    return under.astype(np.uint64) << 32 | np.bitwise_count(under).cumsum(axis=1, dtype=np.uint32)


def _read_digits(entries: np.ndarray, past: np.ndarray) -> np.ndarray:
    """The digits under the bound before a place, whose bit is `past` bits into the entry."""
    return entries.astype(np.int32) - np.bitwise_count(entries >> past)


def digamma_of(counts: np.ndarray) -> np.ndarray:
    """The digamma function of counts, evaluated once per value."""
    low = counts.min()
    return digamma(np.arange(low, counts.max() + 1)).take(counts - low)


def rounding_slack(points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """A margin wide enough that a point exactly on the radius falls on the intended side."""
    return 4 * np.finfo(float).eps * sum(np.abs(points.T), start=radii)


def require_neighbours(n_rows: int, k: int) -> None:
    """Refuse a sample in which the k neighbours would be all the other rows."""
    if n_rows < k + 2:
        raise TooFewRowsError(
            f"Too few rows: k={k} neighbours need at least {k + 2}, and there are {n_rows}"
        )


def grows_with_rows(
    value: float, on_rows: Callable[[np.ndarray], float], columns: Variable, k: int
) -> bool:
    """Whether an estimate grows with the rows about as it does for an exact relation.

    On a curve or surface among d continuous columns it gains at least log(4) / (d - 1) each time
    the rows are quadrupled, without end. `on_rows` gives the estimate on some of the rows.
    """
    n_rows, n_continuous = len(columns[0].values), sum(not column.discrete for column in columns)
    # A quarter of the rows must still hold twice the neighbours that a row needs.
    if value < 1 or n_continuous < 2 or n_rows < _ROWS_TO_COMPARE or n_rows <= 8 * k:
        return False
    quarter = np.random.default_rng(0).permutation(n_rows)[: n_rows // 4]
    return bool(value - on_rows(quarter) > 0.8 * np.log(4) / (n_continuous - 1))


def _n_threads(n_rows: int) -> int:
    """How many threads a search over this many rows is given."""
    return max(1, min(allowed_threads(), n_rows // _ROWS_PER_THREAD))
