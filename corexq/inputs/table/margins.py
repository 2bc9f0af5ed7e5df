"""Each numeric column's way to a normal score and back, learned from its ranks at fit time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from corexq.inputs.table.profiling import Profile
from corexq.stream.rows import cached_blocks

# The ranks at which a column's curve bends. Being few, they smooth away the ranks' own noise.
_SHARES = ndtr(np.array([-2.6, -2.0, -1.4, -0.85, -0.3, 0.3, 0.85, 1.4, 2.0, 2.6]))
_MIDDLE = np.array([0.05, 0.95])
# A value is wild if it lies beyond the middle 90% by this many times their range.
_WILD = 5.0


@dataclass(frozen=True)
class Margins:
    """Rising, piecewise linear curves through (n_knots, n_columns) points. Knots may repeat."""

    values: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, profiles: list[Profile]) -> tuple["Margins", np.ndarray]:
        """The curves, and (2, n_columns) fences outside which a value is wild."""
        # All columns' distinct values lie end to end, so that one search serves them all.
        known = np.concatenate([profile.values for profile in profiles])
        weights = np.concatenate([profile.weights for profile in profiles])
        sizes = np.array([len(profile.values) for profile in profiles])
        starts, ranks = sizes.cumsum() - sizes, weights.cumsum()
        before = ranks[starts] - weights[starts]
        totals = ranks[starts + sizes - 1] - before

        def at(shares: np.ndarray) -> np.ndarray:
            return ranks.searchsorted(before + shares[:, None] * totals)

        low, high = known[at(_MIDDLE)]
        reach = np.where(high > low, _WILD * (high - low), np.inf)
        fences = np.stack([low - reach, high + reach])
        first, stop = (
            starts + np.add.reduceat(known < fence.repeat(sizes), starts, dtype=np.intp)
            for fence in fences
        )
        knots = np.vstack([first, at(_SHARES), stop - 1]).clip(first, stop - 1)
        shares = (ranks[knots] - weights[knots] / 2 - before) / totals
        return cls(known[knots], ndtri(shares.clip(1e-12, 1 - 1e-12))), fences

    def standardised(self, mean: np.ndarray, spread: np.ndarray) -> "Margins":
        return Margins(self.values, (self.scores - mean) / spread)

    def to_scores(self, cells: np.ndarray) -> np.ndarray:
        """Normal scores, which stop at the outer knots. NaN stays NaN."""
        return _along(cells, self.values, self.scores)

    def to_values(self, scores: np.ndarray) -> np.ndarray:
        return _along(scores, self.scores, self.values)

    def beyond(self, cells: np.ndarray) -> np.ndarray:
        """What `to_scores` leaves off a cell outside the outer knots, at the curve's mean slope."""
        inside = np.clip(cells, self.values[0], self.values[-1])
        return (cells - inside) * self._mean_slopes

    @cached_property
    def _mean_slopes(self) -> np.ndarray:
        return np.ptp(self.scores, axis=0) / np.ptp(self.values, axis=0)


def _along(cells: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Each column of (n_rows, n_columns) cells through its own curve."""
    widths = np.diff(inputs, axis=0, append=np.inf)
    rises = np.diff(outputs, axis=0, append=0)
    slopes = np.divide(rises, widths, out=np.zeros_like(rises), where=widths > 0)
    n_columns = cells.shape[1]
    results = np.empty(cells.shape)
    for rows in cached_blocks(*cells.shape):
        piece = np.maximum(cells[rows], inputs[0], order="C")
        passed = np.zeros(piece.shape, np.uint8)
        for knot in inputs[1:]:
            passed += (piece >= knot).view(np.uint8)
        knots = passed * np.intp(n_columns) + np.arange(n_columns)
        piece -= inputs.take(knots)
        results[rows] = outputs.take(knots) + piece * slopes.take(knots)
    return results
