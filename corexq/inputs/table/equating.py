"""Each answer as the one of equal rank among all rows, whatever the row's covariates.

A column is a normal variable cut into its answers, and covariates shift that variable: McKelvey and
Zavoina's (1975) ordered probit. Subtracting means instead would give every group values of its own,
from which a fit would learn the groups again.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri

_FAR = 6.0  # standard deviations, which stand for infinity
_KNOTS = ndtr(np.linspace(-3, 3, 41))  # the shares at which a continuous column's curve bends
_RIDGE = 1.0  # rows' worth of belief in no effect, or a lone row's answers would all be its effect
_MAX_STEPS = 40
_TOLERANCE = 0.003  # standard deviations; 100,000 rows know an effect no better
_SHIFT_BINS, _GRID = 32, 48  # a mixture of normals is smooth, so these place a cut to within 0.01


class Ladders(NamedTuple):
    """Rising (n_rungs, n_columns) curves. An answer has a rung at each end of its band."""

    values: np.ndarray
    pooled: np.ndarray  # as a normal score among all rows
    cuts: np.ndarray  # on the variable that covariates shift

    def bands(self, values: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """(2, n_rows, n_columns) the shares of like rows that answer less, and no more."""
        return ndtr(_at(self.cuts, _rungs(self.values, values)) - shifts)

    def equated(self, bands: np.ndarray, draws: np.ndarray | float) -> np.ndarray:
        """The answers of all rows that lie a share `draws` of the way through these bands."""
        scores = ndtri(bands[0] + draws * (bands[1] - bands[0])).clip(-_FAR, _FAR)
        return _through(scores, self.pooled, self.values)

    def restored(self, equated: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """About the answers that rows with these shifts would give for those of all rows."""
        values, n_columns = self.values[::2], self.values.shape[1]
        middles = ndtri(ndtr(self.pooled).reshape(-1, 2, n_columns).mean(1)).clip(-_FAR, _FAR)
        cuts = _through(middles, self.pooled, self.cuts)
        return _through(_through(equated, values, middles) + shifts, cuts, values)


def fit_equating(
    values: np.ndarray, weights: np.ndarray, basis: sparse.csr_array, known: list[np.ndarray]
) -> tuple[Ladders, np.ndarray]:
    """The ladders, and the (n_terms, n_columns) effects of a row's terms, by EM.

    `known` has the answers that each column offers, if it is not continuous.
    """
    answered = ~np.isnan(values) * weights[:, None]
    ladders, totals = _pooled(values, weights, known), answered.sum(0).clip(min=1e-9)
    rungs = np.nan_to_num(_rungs(ladders.values, values))
    grams = np.stack([(basis * basis[:, [t]]).T @ answered for t in range(basis.shape[1])]).T
    inverses, shifts = np.linalg.inv(grams + _RIDGE * np.eye(basis.shape[1])), 0 * answered
    for _ in range(_MAX_STEPS):
        residuals, variances = _within(*(_at(ladders.cuts, rungs) - shifts))
        effects = np.einsum("cst,tc->sc", inverses, basis.T @ ((shifts + residuals) * answered))
        # Rescaling to a residual variance of 1 speeds up strong effects (Liu, Rubin and Wu, 1998).
        left = ((shifts + residuals - basis @ effects) ** 2 + variances) * answered
        effects /= np.sqrt(left.sum(0) / totals).clip(min=0.3)
        before, shifts = shifts, basis @ effects
        ladders = ladders._replace(cuts=_cuts(ladders.pooled, shifts, answered))
        if (((shifts - before) ** 2 * answered).sum(0) / totals).max() < _TOLERANCE**2:
            break
    return ladders, effects


def _pooled(values: np.ndarray, weights: np.ndarray, known: list[np.ndarray]) -> Ladders:
    curves = []
    for column, offered in zip(values.T, known, strict=True):
        is_given = ~np.isnan(column)
        points, codes = np.unique([*column[is_given], *offered], return_inverse=True)
        # An answer that these rows lack still has a band.
        counts = np.bincount(codes, np.append(weights[is_given], np.full(len(offered), 1e-3)))
        tops = counts.cumsum() / counts.sum()
        kept = np.unique([0, *tops.searchsorted(_KNOTS), len(points) - 1])
        kept = np.arange(len(points)) if len(offered) else kept
        shares = np.column_stack([np.append(0, tops[:-1]), tops])[kept].ravel()
        curves.append((points[kept].repeat(2), ndtri(shares.clip(0, 1)).clip(-_FAR, _FAR)))
    height = max(len(points) for points, _ in curves)
    padded = [[np.pad(each, (0, height - len(each)), "edge") for each in pair] for pair in curves]
    points, pooled = np.transpose(padded, (1, 2, 0))
    return Ladders(points, pooled, pooled)


def _cuts(pooled: np.ndarray, shifts: np.ndarray, answered: np.ndarray) -> np.ndarray:
    """Where the rows' mixture of shifted normals reaches each pooled share."""
    low, high, n_columns = shifts.min(0), shifts.max(0) + 1e-9, shifts.shape[1]
    bins = ((shifts - low) / (high - low) * _SHIFT_BINS).astype(np.intp) * n_columns
    bins, size = (bins + np.arange(n_columns)).ravel(), (_SHIFT_BINS + 1) * n_columns
    sizes, sums = (np.bincount(bins, w.ravel(), size) for w in (answered, answered * shifts))
    means, sizes = (
        (sums / sizes.clip(min=1e-12)).reshape(-1, n_columns),
        sizes.reshape(-1, n_columns),
    )
    grid = np.linspace(low - _FAR, high + _FAR, _GRID)
    shares = (ndtr(grid[:, None] - means) * sizes).sum(1) / sizes.sum(0).clip(min=1e-12)
    return _through(pooled, ndtri(shares.clip(1e-15, 1 - 1e-15)), grid)


def _within(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of a standard normal between two bounds."""
    mass = ndtr(high) - ndtr(low)
    first, last = (np.exp(-(end**2) / 2) / np.sqrt(2 * np.pi) for end in (low, high))
    is_point, mass = mass < 1e-7, mass.clip(min=1e-7)
    mean = np.where(is_point, np.clip(0, low, high), (first - last) / mass)
    return mean, np.where(is_point, 0, 1 + (low * first - high * last) / mass - mean**2).clip(min=0)


def _rungs(ladders: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(2, n_rows, n_columns) each cell's lower and upper rung, or twice its place between two."""
    found = np.empty((2, *values.shape))
    for c, ladder in enumerate(ladders.T):
        points = np.unique(ladder)
        places = np.interp(values[:, c], points, np.arange(len(points)))
        is_point, between = places % 1 == 0, places + np.floor(places) + 1
        found[:, :, c] = np.where(is_point, [2 * places, 2 * places + 1], between)
    return found


def _at(curves: np.ndarray, rungs: np.ndarray) -> np.ndarray:
    below = np.nan_to_num(rungs).astype(np.intp).clip(max=len(curves) - 2)
    places = below * curves.shape[1] + np.arange(curves.shape[1])
    return curves.take(places) + (rungs - below) * np.diff(curves, axis=0).take(places)


def _through(cells: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    columns = zip(cells.T, inputs.T, outputs.T, strict=True)
    return np.array([np.interp(*each) for each in columns]).T
