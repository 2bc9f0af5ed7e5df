"""Batched, threaded neighbour searches in the maximum norm."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree
from scipy.special import digamma

from corexq.estimators.base import TooFewRowsError
from corexq.estimators.columns import Variable
from corexq.estimators.strips import sure_neighbours
from corexq.stream.threads import allowed_threads

_ROWS_PER_THREAD = 2000  # fewer do not repay starting a thread
_ROWS_TO_COMPARE = 200  # a quarter of fewer gives too noisy an estimate
_FEWEST_FOR_STRIPS = 1500  # rows; with fewer, a tree alone is as fast
_FEWEST_FOR_TABLE = 1000  # numbers; fewer are searched faster one by one
_BLOCK = 4096  # rows at a time, which stay in the processor's cache


def nearest(points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances to, and row numbers of, the k nearest other points: both (n, k)."""
    n_rows, width = points.shape
    distances, rows = np.empty((k, n_rows)), np.empty((k, n_rows), dtype=np.intp)
    is_left, leaf_size = np.full(n_rows, True), 16
    if width in (2, 3) and n_rows >= max(_FEWEST_FOR_STRIPS, 100 * k):
        for found, others in sure_neighbours(points, k):
            gaps = (np.abs(column.take(others) - column.take(found)) for column in points.T)
            distances[:, found], rows[:, found] = reduce(np.maximum, gaps), others
            is_left[found] = False
        if is_left.mean() < 0.25:
            leaf_size = 64  # quick to build and slow to search, for a tree that is seldom asked
    tree = cKDTree(points, leaf_size, balanced_tree=False, compact_nodes=False)
    # Asking in the tree's own order keeps the search in the processor's cache.
    left, ranks = tree.indices[is_left[tree.indices]], range(2, k + 2)
    asked = tree.query(tree.data.take(left, axis=0), ranks, p=np.inf, workers=_n_threads(len(left)))
    distances[:, left], rows[:, left] = asked[0].T, asked[1].T
    return distances.T, rows.T


def neighbour_radius(points: np.ndarray, k: int) -> np.ndarray:
    """The distance to the k-th nearest other point: (n,)."""
    return nearest(points, k)[0][:, -1]


def count_within(points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """How many points, itself included, lie no further from each point than its radius."""
    return counts_within(points, radii, [range(points.shape[1])])[0]


def counts_within(
    points: np.ndarray, radii: np.ndarray, spaces: Iterable[Sequence[int]]
) -> list[np.ndarray]:
    """`count_within` in each of several sets of the columns. A column is searched only once."""
    line = cache(lambda column: _Line.of(points[:, column], radii))

    def count(space: Sequence[int]) -> np.ndarray:
        if len(space) > 2:
            return _count_in_tree(points[:, space], radii)
        if len(space) == 2:
            return _count_in_plane(*map(line, space))
        return line(space[0]).counts() if space else np.full(len(points), len(points))

    return list(map(count, spaces))


class _Line(NamedTuple):
    """The row numbers by ascending value, each row's place there, and each place's `_runs`."""

    order: np.ndarray
    places: np.ndarray
    runs: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, radii: np.ndarray) -> "_Line":
        order, places = values.argsort(), np.empty(len(values), dtype=np.intp)
        places[order] = np.arange(len(values))
        return cls(order, places, _runs(values[order], radii.take(order)))

    def counts(self) -> np.ndarray:
        return (self.runs[1] - self.runs[0]).take(self.places)


def _count_in_tree(points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    n_rows = len(points)
    # Slow to import, but unlike scipy's tree it counts a whole node without visiting its points.
    from sklearn.neighbors import KDTree

    tree = KDTree(points, metric="chebyshev")
    chunks = np.array_split(np.arange(n_rows), _n_threads(n_rows))
    with ThreadPoolExecutor(len(chunks)) as pool:
        parts = pool.map(lambda r: tree.query_radius(points[r], radii[r], count_only=True), chunks)
        return np.concatenate(list(parts))


def count_on_line(line: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """`count_within` for ascending numbers."""
    start, end = _runs(line, radii)
    return end - start


def _runs(line: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Where the ascending numbers within each one's radius start and end: (2, n).

    This is `searchsorted`, several times as fast: a table of equal steps along the line leaves a
    few halvings, which all the searches take together.
    """
    lows, highs = line - radii, line + radii
    if len(line) < _FEWEST_FOR_TABLE:
        return np.array([line.searchsorted(lows), line.searchsorted(highs, "right")])
    n_steps, span = 2 * len(line), line[-1] - line[0]

    def step_of(values: np.ndarray) -> np.ndarray:
        return ((values.clip(line[0], line[-1]) - line[0]) / (span or 1) * n_steps).astype(np.intp)

    sizes = np.bincount(step_of(line))
    firsts, n_halvings = sizes.cumsum() - sizes, int(sizes.max()).bit_length()
    padded = np.concatenate([line, np.full(1 << n_halvings, np.inf)])
    runs = np.empty((2, len(line)), dtype=np.intp)
    for run, edge, passes in zip(runs, (lows, highs), (np.less, np.less_equal), strict=True):
        run[:] = firsts.take(step_of(edge))
        for jump in 1 << np.arange(n_halvings)[::-1]:
            run += passes(padded[jump - 1 :].take(run), edge) * jump
    return runs


def _count_in_plane(across: _Line, up: _Line) -> np.ndarray:
    """`count_within` for two columns, many times as fast as a tree.

    A square is a run of places in one column's order and a run of ranks in the other's. A wavelet
    matrix (Claude and Navarro, 2012) counts the ranks under a bound in a run, a digit at a time.
    """
    n_rows, ranks = len(up.order), up.places.take(across.order)
    n_digits = -(-n_rows.bit_length() // 6)
    bits = -(-n_rows.bit_length() // n_digits)
    bounds, last = up.runs.take(ranks, axis=1), 2**bits - 1
    ends, counts = np.stack([across.runs] * 2, axis=1), np.zeros(n_rows, dtype=np.int64)
    for shift in range(bits * (n_digits - 1), -1, -bits):
        digits = (ranks >> shift) & last
        table = _digit_table(digits, last + 1)
        for first in range(0, n_rows, _BLOCK):
            block = np.s_[..., first : first + _BLOCK]
            bound, end = (bounds[block] >> shift) & last, ends[block]
            cells, earlier = (end >> 5) * table.shape[1] + bound, (1 << (end & 31)) - 1
            lower = _read_digits(table.take(cells), earlier)
            inside = lower[1] - lower[0]
            counts[block] += inside[1] - inside[0]
            if shift:  # follow the ranks with the bound's digit to their places once sorted by it
                equal = _read_digits(table.ravel()[1:].take(cells), earlier) - lower
                np.add(equal, (table[-1] >> 32).take(bound), out=end)
        if shift:
            ranks = ranks.take(digits.astype(np.uint8).argsort(kind="stable"))
    return counts.take(across.places)


def _digit_table(digits: np.ndarray, base: int) -> np.ndarray:
    """By group of 32 places and by bound: a bit for each digit under the bound.

    The upper half of each entry counts such digits in the earlier groups.
    """
    places = np.arange(len(digits))
    table = np.zeros((len(digits) // 32 + 2, base + 1), dtype=np.int64)
    np.add.at(table.ravel(), (places >> 5) * (base + 1) + digits + 1, 1 << (places & 31))
    table.cumsum(axis=1, out=table)
    table[1:] += np.bitwise_count(table[:-1]).cumsum(axis=0, dtype=np.int64) << 32
    return table


def _read_digits(entries: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """The digits under the bound before a place. `earlier` marks those places of its group."""
    return (entries >> 32) + np.bitwise_count(entries & earlier)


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
