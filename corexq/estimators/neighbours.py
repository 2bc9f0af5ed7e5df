"""Batched, threaded neighbour searches in the maximum norm."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.spatial import cKDTree
from scipy.special import digamma

from corexq.estimators.base import TooFewRowsError
from corexq.estimators.columns import Variable
from corexq.stream.threads import allowed_threads

_ROWS_PER_THREAD = 2000  # fewer do not repay starting a thread
_ROWS_TO_COMPARE = 200  # a quarter of fewer gives too noisy an estimate


def nearest(points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Distances to, and row numbers of, the k nearest other points: both (n, k)."""
    tree = cKDTree(points, balanced_tree=False, compact_nodes=False)
    # Asking in the tree's own order keeps the search in the processor's cache.
    ordered, ranks = points.take(tree.indices, axis=0), range(2, k + 2)
    found = tree.query(ordered, ranks, p=np.inf, workers=_n_threads(len(points)))
    restore = np.empty_like(tree.indices)
    restore[tree.indices] = np.arange(len(points))
    return found[0].take(restore, axis=0), found[1].take(restore, axis=0)


def neighbour_radius(points: np.ndarray, k: int) -> np.ndarray:
    """The distance to the k-th nearest other point: (n,)."""
    return nearest(points, k)[0][:, -1]


def count_within(points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """How many points, itself included, lie no further from each point than its radius."""
    n_rows, width = points.shape
    if width == 1:
        order = np.argsort(points[:, 0])
        counts = np.empty(n_rows, dtype=np.int64)
        counts[order] = count_on_line(points[order, 0], radii[order])
        return counts
    if width == 2:
        return _count_in_plane(points, radii)
    # Slow to import, but unlike scipy's tree it counts a whole node without visiting its points.
    from sklearn.neighbors import KDTree

    tree = KDTree(points, metric="chebyshev")
    chunks = np.array_split(np.arange(n_rows), _n_threads(n_rows))
    with ThreadPoolExecutor(len(chunks)) as pool:
        parts = pool.map(lambda r: tree.query_radius(points[r], radii[r], count_only=True), chunks)
        return np.concatenate(list(parts))


def count_on_line(line: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """`count_within` for ascending numbers."""
    return line.searchsorted(line + radii, "right") - line.searchsorted(line - radii)


def _count_in_plane(points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """`count_within` for two columns, about three times as fast as a tree.

    A square is a run of places in one column's order and a run of ranks in the other's. A wavelet
    matrix (Claude and Navarro, 2012) counts the ranks under a bound in a run, one bit at a time.
    """
    n_rows = len(points)
    orders = points.argsort(axis=0).T
    runs = np.empty((2, 2, n_rows), dtype=np.intp)
    for run, column, order in zip(runs, points.T, orders, strict=True):
        line, reach = column[order], radii[order]
        run[0, order] = line.searchsorted(line - reach)
        run[1, order] = line.searchsorted(line + reach, "right")
    ranks = np.empty(n_rows, dtype=np.intp)
    ranks[orders[1]] = np.arange(n_rows)
    ranks = ranks[orders[0]]

    (start, end), bounds = runs
    length, below = end - start, np.zeros_like(bounds)
    for bit in reversed(range(n_rows.bit_length())):
        is_low = (ranks >> bit) & 1 == 0
        lows = np.concatenate([[0], is_low.cumsum()])
        # Where each place goes once the low ranks are put first: among those, or among the high.
        moved = np.concatenate([lows, np.arange(n_rows + 1) - lows + lows[-1]])
        is_high = (bounds >> bit) & 1
        shift = is_high * (n_rows + 1)
        start, end = moved.take(start + shift), moved.take(end + shift)
        before, length = length, end - start
        below += is_high * (before - length)
        ranks = np.concatenate([ranks.compress(is_low), ranks.compress(~is_low)])
    return below[1] - below[0]


def digamma_of(counts: np.ndarray) -> np.ndarray:
    """The digamma function of counts, evaluated once per value."""
    low = counts.min()
    return digamma(np.arange(low, counts.max() + 1))[counts - low]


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
