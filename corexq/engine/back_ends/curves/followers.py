"""Which other columns follow a curve.

A fast, noisy function of the hidden variable shows little against any one column, and plainly
against the place that all of them give.
"""

import numpy as np
from scipy.special import chdtri

from corexq.engine.back_ends.curves.cells import Cells
from corexq.engine.back_ends.curves.family import CurveFit

_WAVES = (4, 12, 24)  # half-waves along the curve: slow functions gain from few, fast need many
_FALSE_ALARM = 0.002  # the chance that any column of noise is taken


def followed(fits: list[CurveFit], others: Cells) -> np.ndarray:
    """For each of the other columns of the same rows, the curve that it follows most, or -1."""
    tests = len(fits) * len(_WAVES) * len(others.steps)
    bars = chdtri(_WAVES, _FALSE_ALARM / tests)[:, None]
    leads = np.array([(_chi_squares(fit, others) - bars).max(0) for fit in fits])
    return np.where(leads.max(0) > 0, leads.argmax(0), -1)


def _chi_squares(fit: CurveFit, others: Cells) -> np.ndarray:
    """(len(_WAVES), n_columns) score tests for a regression on waves along the curve.

    Each term is scaled by its own products, which allows for weights, gaps and odd margins.
    """
    weights, n_points = fit.cells.weights, len(fit.curve.prior)
    angles = np.pi * (np.arange(n_points) + 0.5) / n_points
    waves = fit.posterior @ np.cos(np.outer(angles, np.arange(max(_WAVES) + 1)))
    roots = np.sqrt(weights)[:, None]
    basis = (np.linalg.qr(waves * roots)[0] * roots)[:, 1:]
    values = np.nan_to_num(others.values)
    squares = (basis.T @ values) ** 2 / (basis.T**2 @ values**2).clip(min=1e-12)
    return squares.cumsum(0)[np.array(_WAVES) - 1]
