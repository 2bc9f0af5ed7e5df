"""Each numeric column's way to a normal score and back, learned from its ranks at fit time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from corexq.models.profiling import Profile

# The ranks at which a column's curve bends. Being few, they smooth away the ranks' own noise.
_SHARES = ndtr(np.array([-2.6, -2.0, -1.4, -0.85, -0.3, 0.3, 0.85, 1.4, 2.0, 2.6]))
_MIDDLE = np.array([0.05, 0.95])
# A value is wild if it lies beyond the middle 90% by this many times their range.
_WILD = 5.0


@dataclass(frozen=True)
class Margins:
    """Rising, piecewise linear curves through (n_columns, n_knots) points. Knots may repeat."""

    values: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, profiles: list[Profile]) -> tuple["Margins", np.ndarray]:
        """The curves, and (2, n_columns) fences outside which a value is wild."""
        values, scores = np.empty((2, len(profiles), len(_SHARES) + 2))
        fences = np.empty((2, len(profiles)))
        for column, profile in enumerate(profiles):
            ranks, known = profile.weights.cumsum(), profile.values
            low, high = known[ranks.searchsorted(_MIDDLE * ranks[-1])]
            reach = _WILD * (high - low) or np.inf
            fences[:, column] = low - reach, high + reach
            first, stop = known.searchsorted(fences[:, column])
            knots = np.concatenate([[first], ranks.searchsorted(_SHARES * ranks[-1]), [stop - 1]])
            knots = np.minimum(np.maximum(knots, first), stop - 1)
            values[column] = known[knots]
            scores[column] = (ranks[knots] - profile.weights[knots] / 2) / ranks[-1]
        return cls(values, ndtri(scores)), fences

    def standardised(self, mean: np.ndarray, spread: np.ndarray) -> "Margins":
        return Margins(self.values, (self.scores - mean[:, None]) / spread[:, None])

    def to_scores(self, cells: np.ndarray) -> np.ndarray:
        """Normal scores, which stop at the outer knots. NaN stays NaN."""
        return _along(cells, self.values, self.scores)

    def to_values(self, scores: np.ndarray) -> np.ndarray:
        return _along(scores, self.scores, self.values)

    def beyond(self, cells: np.ndarray) -> np.ndarray:
        """What `to_scores` leaves off a cell outside the outer knots, at the curve's mean slope."""
        inside = np.clip(cells, self.values[:, 0], self.values[:, -1])
        return (cells - inside) * self._mean_slopes

    @cached_property
    def _mean_slopes(self) -> np.ndarray:
        return np.ptp(self.scores, axis=1) / np.ptp(self.values, axis=1)


def _along(cells: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Each column of (n_rows, n_columns) cells through its own curve."""
    results = np.empty(cells.shape[::-1])
    for result, column, xs, ys in zip(results, cells.T, inputs, outputs, strict=True):
        result[:] = np.interp(column, xs, ys)
    return results.T
