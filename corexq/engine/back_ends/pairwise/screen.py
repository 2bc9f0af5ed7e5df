"""A cheap measure of any smooth dependence, which nominates the pairs of a wide table to score."""

import math

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

# The screen only nominates pairs, so few rows do. Twelve half-waves follow any curve they show.
_ROWS = 600
_WAVES = np.arange(1, 13, dtype=np.float32)
_CHUNK = 256  # columns per product, which bounds the memory
# Columns are ordered this many at a time, which keeps the cost linear.
_ORDERED_TOGETHER = 2_000


class Screen:
    """Sums the squared correlations of cosine waves of two columns' ranks, slow waves first."""

    def __init__(self, values: np.ndarray, seed: int) -> None:
        values = values[:_ROWS].T
        self._present = ~np.isnan(values)
        self._counts = self._present.sum(1, keepdims=True).clip(min=1)
        tie_breaks = np.random.default_rng(seed).random(values.shape)
        ranks = np.lexsort((tie_breaks, values)).argsort()
        self._angles = (np.pi * (ranks + 0.5) / self._counts).astype(np.float32)

    def between(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """(len(left), len(right)), with 0 for a column and itself."""
        waves = [self._waves(part) for part in _parts(right, _CHUNK)]
        rows = []
        for part in _parts(left, _CHUNK):
            own = self._waves(part)
            products = (np.square(own @ other.T) for other in waves)
            shape = (len(part), len(_WAVES), -1, len(_WAVES))
            rows.append(np.hstack([p.reshape(shape).sum(1).sum(2) for p in products]))
        return np.vstack(rows) * (left[:, None] != right)

    def blocks(self, columns: np.ndarray, size: int) -> list[np.ndarray]:
        """The columns in blocks of at most `size`, with those that seem related side by side."""
        ordered = []
        for part in _parts(columns, _ORDERED_TOGETHER):
            closeness = squareform(self.between(part, part), checks=False).astype(np.float64)
            ordered.append(part[leaves_list(linkage(closeness.max() - closeness, "average"))])
        return _parts(np.concatenate(ordered), size)

    def _waves(self, columns: np.ndarray) -> np.ndarray:
        scale = (self._present[columns] / np.sqrt(self._counts[columns])).astype(np.float32)
        waves = np.cos(self._angles[columns, None] * _WAVES[:, None]) * scale[:, None]
        return (waves / _WAVES[:, None] ** 0.25).reshape(-1, waves.shape[2])


def _parts(columns: np.ndarray, size: int) -> list[np.ndarray]:
    return np.array_split(columns, math.ceil(len(columns) / size))
