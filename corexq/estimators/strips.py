"""The distance to the k-th neighbour in a plane, mostly without a tree.

The points are cut into upright strips and sorted by height in each. A point's neighbours then lie
next to its own height in three strips, which numpy searches faster than a tree can be walked.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from corexq.estimators.neighbours import n_threads, neighbour_radius

# Outside this range a tree is as fast, or the candidates take too much memory.
_FEWEST_ROWS, _MOST_CANDIDATES = 500, 4_000_000


def plane_radius(x: np.ndarray, y: np.ndarray, k: int) -> np.ndarray:
    """`neighbour_radius` of the points (x, y), for ascending x and distinct y of a modest size."""
    n_rows, reach = len(x), k + 1
    if n_rows < _FEWEST_ROWS or 6 * reach * n_rows > _MOST_CANDIDATES or n_threads(n_rows) > 1:
        return neighbour_radius(np.column_stack([x, y]), k)
    size, apart = int(0.9 * np.sqrt(k * n_rows)), 2 * np.ptp(y)
    strip = np.arange(n_rows) // size
    edges = np.r_[-np.inf, -np.inf, x[size::size], np.inf, np.inf]
    keys = strip * apart + y
    order = np.argsort(keys)
    keys, x, y = keys[order], x[order], y[order]
    # Padding around each strip keeps a window from reaching into the next.
    gap = reach + 1
    slots = np.arange(n_rows) + (strip + 2) * gap
    padded = np.full((2, slots[-1] + 1 + 2 * gap), np.inf)
    padded[:, slots] = x, y
    middles = np.column_stack([keys.searchsorted(keys + side * apart) for side in (-1, 0, 1)])
    starts = middles + (strip[:, None] + [1, 2, 3]) * gap - reach
    across, up = (sliding_window_view(line, 2 * reach)[starts] for line in padded)
    for window, own in ((across, x), (up, y)):
        window -= own[:, None, None]
        np.abs(window, out=window)
    # Points outside the windows are no closer than the windows' ends and the strips' edges.
    ends = np.minimum(up[:, :, 0], up[:, :, -1])
    sure = np.min([*ends.T, x - edges[strip], edges[strip + 3] - x], axis=0)
    distances = np.maximum(across, up, out=up).reshape(n_rows, -1)
    distances.sort(axis=1)
    found = distances[:, k]
    unsure = np.flatnonzero(found > sure)
    found[unsure] = neighbour_radius(np.column_stack([x, y]), k, unsure)
    radius = np.empty(n_rows)
    radius[order] = found
    return radius
