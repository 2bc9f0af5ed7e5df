"""Samples whose mutual information is known, for judging an estimator."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from corexq.common.options import check_range

_GRID = 200_000  # points, so that the narrowest window of noise spans about 20
_NOISE_DRAWS = 4  # per point; the density hardly varies across the noise


class Sample(NamedTuple):
    """Rows of x and y, and their true mutual information in nats.

    Attributes
    ----------
    x, y : ndarray
    information : float

    Examples
    --------
    >>> from corexq.estimators.samplers import correlated_gaussians
    >>> correlated_gaussians(100, rho=0).information
    0.0
    """

    x: np.ndarray
    y: np.ndarray
    information: float


def correlated_gaussians(
    n_rows: int, rho: ArrayLike, n_columns: int = 1, random_state: int | None = 0
) -> Sample:
    """Standard normal x and y, where column i of each correlates at rho[i].

    Parameters
    ----------
    n_rows : int
    rho : float or array-like of shape (n_columns,)
        Strictly between -1 and 1.
    n_columns : int, default=1
    random_state : int or None, default=0

    Returns
    -------
    Sample
        x and y have shape (n_rows, n_columns).

    Examples
    --------
    >>> from corexq.estimators.samplers import correlated_gaussians
    >>> x, y, information = correlated_gaussians(100, rho=0.8, n_columns=2)
    >>> x.shape, round(information, 2)
    ((100, 2), 1.02)
    """
    correlations = np.broadcast_to(np.asarray(rho, dtype=float), n_columns)
    if not np.all(np.abs(correlations) < 1):
        raise ValueError(f"rho must lie strictly between -1 and 1, not {rho!r}")
    x, noise = np.random.default_rng(random_state).normal(size=(2, n_rows, n_columns))
    y = correlations * x + np.sqrt(1 - correlations**2) * noise
    return Sample(x, y, float(np.log(1 / (1 - correlations**2)).sum() / 2))


def noisy_function(
    n_rows: int,
    function: Callable[[np.ndarray], np.ndarray],
    width: float,
    random_state: int | None = 0,
) -> Sample:
    """x uniform on (0, 1), and y = function(x) + uniform noise.

    The information is h(y) - log(width), with h(y) integrated on a grid.

    Parameters
    ----------
    n_rows : int
    function : callable
        Maps an array to an array. It must be smooth and nowhere flat.
    width : float
        The width of the noise.
    random_state : int or None, default=0

    Returns
    -------
    Sample
        x and y have shape (n_rows,).

    Examples
    --------
    >>> from corexq.estimators.samplers import noisy_function
    >>> round(noisy_function(100, lambda x: x, width=1e-3).information, 2)
    6.91
    """
    check_range("width", width, above=0)
    x, noise = np.random.default_rng(random_state).random((2, n_rows))
    grid = np.linspace(0, 1, _GRID)
    curve = np.sort(function(grid))
    # Noise much narrower than the grid can resolve no longer changes h(y).
    window = max(width, 1e-4 * (curve[-1] - curve[0]))
    offsets = (np.arange(_NOISE_DRAWS)[:, None] + 0.5) / _NOISE_DRAWS
    top = curve + window * offsets
    density = (np.interp(top, curve, grid) - np.interp(top - window, curve, grid)) / window
    information = float(-np.log(density).mean() - np.log(width))
    return Sample(x, function(x) + width * (noise - 0.5), information)
