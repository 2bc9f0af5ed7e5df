"""Nearest neighbours in a few columns, for all rows at once.

The points are cut into strips along the last column, and each strip is sorted by that column. Most
points then have their neighbours in a short window around their own place. Strips overlap by half,
so that every point lies well inside one. A result counts only if nothing outside the window can
be as near; the other points try wider strips and longer windows, and what is left is for a tree.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from corexq.stream.threads import in_parallel

_FILLED = 1.1  # windows' worth of points in a cube as wide as a strip, where they are dense
_LEFT_TO_TREE = 0.06  # of the points; for fewer, sorting them all again does not pay
_FEW = 200  # more points, for which a tree takes as long as the fixed part of a pass
_FINEST = 1000  # steps of rounding in a cell; with fewer, many distances are too close to tell
_PROBES = 12  # points; a radius that is somewhat off costs only a little time
_PROBED_AMONG = 600  # points for each neighbour, of which the probes' own are a small share
_BLOCK = 2**16  # distances at a time, which stay in the processor's cache


def sure_neighbours(
    points: np.ndarray, k: int, first: int = 1
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some row numbers (m,) at a time, with those of their `first` to k-th nearest others."""
    n_rows, width = points.shape
    size = 1 << (k << width).bit_length()  # of a window, most of which lies too far to the side
    order, grid = _rounded(points, size)
    waiting = np.arange(n_rows)
    cell = (_FILLED * size / k) ** (1 / width) * _typical_radius(grid, k)  # half a strip's width
    few = _FEW + _LEFT_TO_TREE * n_rows
    while len(waiting) > few and size <= n_rows and _FINEST * size < cell < 2**30:
        members, starts, reach = _windows(grid, waiting, int(cell), size)
        keys = _closest(grid, waiting, members, starts, size, slice(first - 1, k + 2))
        np.minimum(keys[-1], reach, out=keys[-1])
        # Rounding and the place move a distance by under 2 * size, so these gaps keep their order.
        is_sure = (keys[1:] - keys[:-1] >= 3 * size).all(axis=0)
        places = (starts + (keys[1:-1] & (size - 1))).compress(is_sure, axis=1)
        yield order[waiting[is_sure]], order.take(members.take(places))
        # The rest have ties, or lie so close together that a wider strip would only crowd them.
        waiting = waiting[~is_sure & (keys[-2] > cell / 2)]
        cell, size = 2 * cell, 2 * size
        grid &= -size


def _rounded(points: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order of the narrowest column, and the points (d, n) with that column last.

    A wide column may only set groups of rows apart. Rounded to multiples of `size`, distances
    sort fast and have low bits free for a place.
    """
    spans = [np.ptp(column) for column in points.T]
    columns = [points[:, position] for position in np.argsort(spans)[::-1]]
    order, scale = columns[-1].argsort(), (2**30 // size) / (max(spans) or 1)
    grid = np.array([((c - c.min()) * scale).astype(np.int32).take(order) for c in columns])
    return order, grid * np.int32(size)


def _typical_radius(grid: np.ndarray, k: int) -> float:
    """Of k neighbours where points are dense. That of 8 times as many varies much less."""
    step = max(grid.shape[1] // (_PROBED_AMONG * k), 1)
    sample = np.ascontiguousarray(grid[:, ::step])
    probes = sample[:, np.arange(1, _PROBES + 1) * sample.shape[1] // (_PROBES + 1)]
    distances = reduce(
        np.maximum, (np.abs(c - p[:, None]) for c, p in zip(sample, probes, strict=True))
    )
    radii = np.sort(np.partition(distances, 8 * k, axis=1)[:, 8 * k])
    return float(radii[_PROBES // 4] / (8 * step) ** (1 / len(grid)))


def _windows(
    grid: np.ndarray, asked: np.ndarray, cell: int, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points strip by strip, where each asked point's window starts, and how far it reaches.

    `grid` (d, n) ascends in its last row. No point outside a window is nearer than its reach.
    """
    n_rows = grid.shape[1]
    strips = np.zeros((1, n_rows), dtype=np.uint16)  # a row for each way to pair up the cells
    pairing, reach = np.zeros(len(asked), dtype=np.intp), np.full(len(asked), cell, np.int32)
    for column in grid[:-1]:
        # Small numbers sort fastest. Strips whose numbers wrap around are searched as one.
        pairs = ((column // cell + np.array([[0], [1]], np.int32)) >> 1).astype(np.uint16)
        strips = (strips[:, None] * (pairs.max() + 1 | 1) + pairs).reshape(-1, n_rows)
        across = column.take(asked)
        lower = (across - cell // 2) // cell
        pairing = 2 * pairing + (lower & 1)
        reach = np.minimum(reach, cell - np.abs(across - (lower + 1) * cell))
    members = strips.argsort(axis=1, kind="stable")
    places, first = np.empty(members.shape, np.int32), pairing * n_rows
    for place, member in zip(places, members, strict=True):
        place[member] = np.arange(n_rows, dtype=np.int32)
    own = first + asked
    starts = first + np.minimum(np.maximum(places.take(own) - size // 2, 0), n_rows - size)
    strip, height = strips.take(own), grid[-1].take(asked)
    for end in (members.take(starts), members.take(starts + size - 1)):
        goes_on = strips.take(first + end) == strip
        reach = np.minimum(reach, np.where(goes_on, np.abs(grid[-1].take(end) - height), cell))
    return members.ravel(), starts, reach


def _overlapping(values: np.ndarray, size: int) -> np.ndarray:
    """Each run of `size` values as one item, which numpy copies much faster than a row."""
    item = np.dtype((np.void, size * values.itemsize))
    return np.ndarray(len(values) - size + 1, item, values, strides=values.strides)


def _closest(
    grid: np.ndarray,
    asked: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
    size: int,
    ranks: slice,
) -> np.ndarray:
    """The distances of these ranks in each window (n_ranks, m), each plus its place there."""
    windows = [_overlapping(column, size) for column in grid.take(members, axis=1)]
    step = _BLOCK // size + 1
    places = np.tile(np.arange(size, dtype=np.int32), (min(step, len(asked)), 1))

    def search(first: int) -> np.ndarray:
        own, centres = starts[first : first + step], grid.take(asked[first : first + step], axis=1)
        values = (window[own][:, None].view(np.int32) for window in windows)
        keys = reduce(lambda a, b: np.maximum(a, b, out=a), map(_distance, values, centres))
        keys += places[: len(keys)]
        keys.sort(axis=1)
        return np.ascontiguousarray(keys[:, ranks].T)

    return np.hstack(list(in_parallel(search, range(0, len(asked), step))))


def _distance(values: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """In place, from each row of values to its centre."""
    values -= centres[:, None]
    return np.abs(values, out=values)
