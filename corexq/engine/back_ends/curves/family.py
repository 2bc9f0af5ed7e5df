"""EM for a principal curve (Tibshirani, 1992), on the counts of levels at its points.

Each column is a smooth function of the place on the curve, plus noise whose size changes slowly.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from corexq.engine.back_ends.curves.cells import Cells
from corexq.engine.back_ends.curves.curve import Curve, stretches

N_POINTS = 64  # follows a dozen bends, and twice as many found no better places
_POINTS = np.arange(N_POINTS, dtype=np.float64)
_STRAY = 0.01  # the share of cells that may have nothing to do with the curve
_DIFFERENCES = np.diff(np.eye(N_POINTS), 3, axis=0)
_ROUGHNESS = _DIFFERENCES.T @ _DIFFERENCES
_PENALTIES = 10.0 ** np.arange(-2, 8, 0.5)  # on roughness, from none to a parabola
# Mallows' Cp asks 2 per parameter. Rows also choose their points, which flatters a rough curve.
_PRICE = 3.0
_MIN_VARIANCE = 1e-4  # of a standardised column: an exact function must not get none
_STEPS_PER_SPACING = 6
# A point with this many times its column's usual noise stands for a longer stretch than it shows.
_CROWDED = 1.5


def _blur(points: float) -> np.ndarray:
    kernel = np.exp((-(((_POINTS - _POINTS[:, None]) / points) ** 2) / 2).clip(min=-40))
    return kernel / kernel.sum(1, keepdims=True)


_NEAR, _AROUND = _blur(1), _blur(2)  # one point's rows are too few for a share, or for a variance
_START_BLUR = 0.04  # of the rows; a sharper start would hold each to its first place


class CurveFit(NamedTuple):
    """A curve and the rows that it was fitted to. EM leaves its places as the points' numbers."""

    cells: Cells
    curve: Curve
    posterior: np.ndarray  # (n_rows, n_points)
    means: np.ndarray  # (n_columns, n_points) as are the variances
    variances: np.ndarray
    gain: float  # the TC, less Schwarz's (1978) price for the parameters of the means

    @classmethod
    def of_order(cls, cells: Cells, order: np.ndarray) -> "CurveFit":
        """From a number per row that rises along the curve, or NaN."""
        known = ~np.isnan(order)
        ties = np.unique(order[known], return_inverse=True)[1]
        shares = np.bincount(ties, cells.weights[known]) / cells.weights[known].sum()
        distances = (_POINTS + 0.5) / N_POINTS - (shares.cumsum() - shares / 2)[:, None]
        distances /= np.maximum(shares / 2, _START_BLUR)[:, None]
        near = np.exp((-(distances**2) / 2).clip(min=-40))
        posterior = np.zeros((len(order), N_POINTS), np.float32)
        posterior[known] = (near / near.sum(1, keepdims=True))[ties]
        return cls.of(cells, posterior)

    @classmethod
    def of(cls, cells: Cells, posterior: np.ndarray, last: Curve | None = None) -> "CurveFit":
        """An M step and an E step. The `last` curve tells which cells are strays."""
        counts, marginal = cells.counts(posterior), cells.marginal[:, :, None]
        totals = counts[0].sum(0)
        counts[:, 0] = 0
        strays = 0 if last is None else _STRAY * marginal / last.chances.clip(min=1e-300)
        means, variances, freedom = _moments(counts * (1 - strays), cells.centres, totals)
        below = ndtr((cells.tops[:, :, None] - means[:, None]) / np.sqrt(variances[:, None]))
        chances = np.diff(below, axis=1, prepend=0) * (marginal > 0)
        chances[~cells.is_smooth] = (counts @ _NEAR + 0.3 * marginal)[~cells.is_smooth]
        chances *= (1 - _STRAY) / chances.sum(1, keepdims=True).clip(min=1e-300)
        prior = totals @ _NEAR + 0.1
        curve = Curve(chances + _STRAY * marginal, cells.marginal, prior / prior.sum(), _POINTS)
        posterior, tcs = curve.inference(cells.matrix)
        gain = tcs @ cells.weights / cells.weights.sum() - freedom * np.log(len(tcs)) / 2 / len(tcs)
        return cls(cells, curve, posterior, means, variances, float(gain))

    def continued(self, n_steps: int) -> "CurveFit":
        fit = self
        for step in range(n_steps):
            if step % _STEPS_PER_SPACING == 2:
                fit = self.of(fit.cells, fit.posterior @ fit._respacing())
            else:
                fit = self.of(fit.cells, fit.posterior, fit.curve)
        return fit

    def residuals(self) -> np.ndarray:
        """(n_rows, n_columns) from a point drawn for each row.

        Those from its best point would correlate even if the curve were right.
        """
        draws = np.random.default_rng(0).random((len(self.posterior), 1))
        return self.cells.values - self.means.T[(self.posterior.cumsum(1)[:, :-1] < draws).sum(1)]

    def turned(self) -> "CurveFit":
        tables = (table[:, ::-1] for table in (self.posterior, self.means, self.variances))
        posterior, means, variances = tables
        return CurveFit(self.cells, self.curve.turned(), posterior, means, variances, self.gain)

    @property
    def points(self) -> np.ndarray:
        """(n_points, n_columns) the curve, in units of each column's noise."""
        return self.means.T / np.sqrt(self.variances @ self.curve.prior)

    @property
    def lengths(self) -> np.ndarray:
        """(n_points,) the stretch of the curve around each point, in those units."""
        return np.linalg.norm(np.gradient(self.points, axis=0), axis=1) + 1e-9

    def _respacing(self) -> np.ndarray:
        """The shares by which rows pass to points spread half by length and half by rows.

        By rows alone, the bends of a thin tail would all fall on one point.
        """
        excess = self.variances / np.median(self.variances, axis=1, keepdims=True) - _CROWDED
        lengths = np.hypot(self.lengths, 2 * np.sqrt(excess.clip(min=0).sum(0)))
        return stretches(lengths / lengths.sum() + self.curve.prior, N_POINTS).astype(np.float32)


def _moments(
    counts: np.ndarray, centres: np.ndarray, totals: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Each column's smooth mean and variance at each point, and the parameters of the means."""
    rows, first, second = (np.einsum("clp,cl->cp", counts, centres**power) for power in range(3))

    def squares_about(means: np.ndarray) -> np.ndarray:
        return second - 2 * means * first + means**2 * rows

    # A point that has no rows takes after its neighbours.
    rough = (first + 0.1 * (first @ _NEAR) / (rows @ _NEAR + 1e-9)) / (rows + 0.1)
    noise = squares_about(rough).sum(1) / (rows.sum(1) - N_POINTS / 2).clip(min=1)
    means, freedom = _smoothed(rough, totals, rows.mean(1) / noise.clip(min=_MIN_VARIANCE))
    squares = squares_about(means)
    pooled = squares.sum(1, keepdims=True) / rows.sum(1, keepdims=True).clip(min=1e-9)
    variances = (squares @ _AROUND + 2 * pooled) / (rows @ _AROUND + 2)
    return means, variances.clip(min=_MIN_VARIANCE), freedom


def _smoothed(
    rough: np.ndarray, totals: np.ndarray, precisions: np.ndarray
) -> tuple[np.ndarray, float]:
    """Whittaker's (1923) smoother for each column, with the penalty that Cp chooses."""
    roots = np.sqrt(totals / totals.mean() + 0.01)
    roughness, axes = np.linalg.eigh(_ROUGHNESS / roots / roots[:, None])
    terms = (rough * roots) @ axes
    kept = 1 / (1 + _PENALTIES[:, None] * roughness.clip(min=0))
    risks = (terms**2 @ (1 - kept).T ** 2) * precisions[:, None] + _PRICE * kept.sum(1)
    kept = kept[risks.argmin(1)]
    return (terms * kept) @ axes.T / roots, float(kept.sum())
