"""A group's rows as levels in fine bins, and where each level lies on its column's scale."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from corexq.engine.back_ends.curves.curve import indicators
from corexq.engine.tables.correlate import PairSums

_FEWEST_SMOOTH_LEVELS = 8  # with fewer, each level's chance follows the curve on its own
# Noise is mostly added on a column's own scale, so that is kept. But no step between two levels
# may be this many times wider or narrower than the usual one, which tames skew and outliers.
_MOST_UNEVEN = 5.0


class Cells:
    """Weighted (n_rows, n_columns) levels, of which 0 means "missing".

    `steps` has the distances between each column's levels. They are NaN if there is no order.
    """

    def __init__(
        self, levels: np.ndarray, weights: np.ndarray, steps: Sequence[np.ndarray]
    ) -> None:
        self.levels, self.weights, self.steps = levels, weights, steps
        self.n_levels = max(map(len, steps)) + 2
        self.matrix = indicators(levels, self.n_levels)
        self._transposed = (self.matrix.T * weights.astype(np.float32)).tocsr()
        counts = self.counts(np.ones((len(levels), 1), np.float32))[:, :, 0]
        counts[:, 0] = 0
        self.marginal = counts / counts.sum(1, keepdims=True).clip(min=1e-12)
        self.is_ordered = np.array([np.isfinite(own).all() for own in steps])
        self.is_smooth = self.is_ordered & ((counts > 0).sum(1) >= _FEWEST_SMOOTH_LEVELS)

    def counts(self, posterior: np.ndarray) -> np.ndarray:
        """(n_columns, n_levels, n_points) the rows that show each level at each point."""
        sums = self._transposed @ posterior
        return sums.reshape(len(self.steps), self.n_levels, -1).astype(np.float64)

    def correlations(self, values: np.ndarray) -> tuple[np.ndarray, float]:
        """Those of (n_rows, n_columns) values with gaps, and the distinct rows they rest on."""
        found = PairSums.of(values, self.weights)
        return found.shrunk(), min(found.n_rows, len(values))

    def head(self, n_rows: int) -> "Cells":
        if n_rows >= len(self.levels):
            return self
        return Cells(self.levels[:n_rows], self.weights[:n_rows], self.steps)

    @cached_property
    def centres(self) -> np.ndarray:
        """(n_columns, n_levels) the levels on a standardised scale."""
        widths = np.ones(self.marginal.shape)
        for row, own in zip(widths, self.steps, strict=True):
            if np.isfinite(own).all():
                row[2 : len(own) + 2] = (own / np.median(own)).clip(1 / _MOST_UNEVEN, _MOST_UNEVEN)
        centres = widths.cumsum(1)
        centres -= (centres * self.marginal).sum(1, keepdims=True)
        return centres / np.sqrt((centres**2 * self.marginal).sum(1, keepdims=True)).clip(min=1e-9)

    @cached_property
    def tops(self) -> np.ndarray:
        """(n_columns, n_levels) where each level ends on that scale. The outer ones are open."""
        tops = self.centres + np.diff(self.centres, axis=1, append=np.inf) / 2
        shares = self.marginal.cumsum(1)
        return np.select([shares <= 0, shares > 1 - 1e-9], [-np.inf, np.inf], tops)

    @cached_property
    def values(self) -> np.ndarray:
        """(n_rows, n_columns) the cells on that scale, with NaN for gaps and unordered columns."""
        values = self.centres[np.arange(len(self.steps)), self.levels]
        return np.where((self.levels > 0) & self.is_ordered, values, np.nan)
