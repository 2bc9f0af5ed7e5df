"""Rough orders of the rows along a curve, from which EM can find it."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

# A few clusters stay in line where the noise is large, and many follow the bends where it is small.
_CLUSTERS = (12, 25, 50)
_ROWS_PER_CLUSTER = 5
_LLOYD_STEPS = 8
_PATH_STARTS = 4
_BRIDGE_LOADS = (0.3, 0.6)  # of the mean point's rows
_JUMP = 3  # points; EM mends shorter ones by itself


def first_orders(
    values: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Numbers that may rise along the curve, or NaN, for standardised values with NaN for gaps."""
    filled = np.nan_to_num(values)
    yield filled @ np.linalg.eigh(filled.T @ (filled * weights[:, None]))[1][:, -1]
    for count in _CLUSTERS:
        if count * _ROWS_PER_CLUSTER <= len(values):
            centres, clusters = _clusters(values, weights, count, rng)
            yield _shortest_path(centres, rng).argsort()[clusters].astype(float)


def other_orders(
    points: np.ndarray, posterior: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Orders along shorter paths through a curve's own points, without those that few rows use.

    EM finds the pieces of a curve, but may join them wrongly by bridges through empty space.
    """
    loads = posterior.sum(0) / posterior.sum(0).mean()
    for least in _BRIDGE_LOADS:
        used = np.flatnonzero(loads > least)
        path = _shortest_path(points[used], rng)
        if (np.abs(np.diff(path)) > _JUMP).any():
            yield path.argsort()[posterior[:, used].argmax(1)].astype(float)


def _clusters(
    values: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """k-means over the answered cells: the centres, and each row's."""
    answered, filled = ~np.isnan(values) * 1.0, np.nan_to_num(values)
    # The fullest rows count most, since one with many gaps fits several stretches of the curve.
    weights = weights * (answered.mean(1) ** 4 + 1e-9)
    centres = filled[rng.choice(len(values), count, replace=False, p=weights / weights.sum())]
    for _ in range(_LLOYD_STEPS):
        clusters = (answered @ centres.T**2 - 2 * filled @ centres.T).argmin(1)
        members = (clusters == np.arange(count)[:, None]) * weights
        centres = (members @ filled + 1e-9 * centres) / (members @ answered + 1e-9)
    used, clusters = np.unique(clusters, return_inverse=True)
    return centres[used], clusters


def _shortest_path(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A short path through all points, by reversing stretches of it (Croes, 1958).

    One more point, at no distance from any, closes the path to a tour.
    """
    distances = cdist(points, points)
    count, closed = len(distances), np.pad(distances, (0, 1))
    tours = []
    for first in rng.permutation(count)[:_PATH_STARTS]:
        path, left = [count, first], distances.copy()
        for _ in range(count - 1):
            left[:, path[-1]] = np.inf
            path.append(left[path[-1]].argmin())
        tour = np.array(path)
        while True:
            following = np.roll(tour, -1)
            steps = closed[tour, following]
            crossed = closed[np.ix_(tour, tour)] + closed[np.ix_(following, following)]
            savings = np.triu(steps + steps[:, None] - crossed, 2)
            a, b = np.unravel_index(savings.argmax(), savings.shape)
            if savings[a, b] < 1e-9:
                break
            tour[a + 1 : b + 1] = tour[b:a:-1]
        tours.append((steps.sum(), tour[1:]))
    return min(tours, key=lambda each: each[0])[1]
