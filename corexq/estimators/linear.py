"""Least squares, and the scales and biases that go with it."""

import numpy as np
from scipy.special import digamma


def orthonormal_basis(values: np.ndarray, least: float = 1e-20) -> np.ndarray:
    """Uncorrelated columns of unit variance that span these centred ones, of scale about 1.

    Directions with a variance under `least` are left out.
    """
    basis, lengths, _ = np.linalg.svd(values, full_matrices=False)
    return basis[:, lengths**2 > least * len(values)] * np.sqrt(len(values))


def regress_out(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """What is left of `values` beyond their mean and an `orthonormal_basis`."""
    centred = values - values.mean(axis=0)
    return centred - basis @ (basis.T @ centred) / len(basis)


def standardise(values: np.ndarray) -> np.ndarray:
    """Columns with mean 0 and variance 1, or all 0 where constant."""
    centred = values - values.mean(axis=0)
    spread = centred.std(axis=0)
    return centred / np.where(spread > 0, spread, 1)


def log_size(residuals: np.ndarray) -> np.ndarray:
    """The log size of each residual, with a floor so that values near 0 do not dominate."""
    return np.log(np.abs(residuals) + 0.1 * np.nanmean(np.abs(residuals)) + 1e-12)


def log_det_bias(width: int, dof: float) -> float:
    """The expected log-determinant of a sample covariance whose truth is the identity."""
    return float(np.sum(digamma((dof - np.arange(width)) / 2) - np.log(dof / 2)))


def log_stretch(values: np.ndarray) -> np.ndarray:
    """Each column's differential entropy, from the gaps between its sorted values.

    Added to a log-likelihood, it makes models of one column on different scales comparable.
    """
    n_rows, places = len(values), np.arange(1, len(values) - 1)
    # Long gaps are alike for a sample and for evenly spread ranks. Short ones follow the tails.
    reach = np.clip(np.minimum(places, n_rows - 1 - places) // 3, 1, int(np.sqrt(n_rows)))
    ordered = np.sort(values, axis=0)
    gaps = np.log(ordered[places + reach] - ordered[places - reach] + 1e-300)
    return gaps.mean(axis=0) - np.log(2 * reach / n_rows).mean()
