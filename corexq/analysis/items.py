"""Classical test theory, from the covariances of answers on their own scale."""

import numpy as np
from scipy.special import fdtri

_LOADING_STEPS = 25  # each halves the error or better


def alpha(covariance: np.ndarray) -> float:
    """Cronbach's (1951) alpha."""
    return float(_alpha(len(covariance), covariance.trace(), covariance.sum()))


def item_statistics(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each item's correlation with the sum of the others, and alpha without it."""
    own = covariance.diagonal()
    with_rest = covariance.sum(1) - own
    rest = covariance.sum() - 2 * with_rest - own
    with np.errstate(divide="ignore", invalid="ignore"):  # a lone or constant item has neither
        return with_rest / np.sqrt(own * rest), _alpha(len(own) - 1, own.sum() - own, rest)


def loadings_of(covariance: np.ndarray) -> np.ndarray:
    """One factor's loadings, such that each item's covariance with the rest is as observed."""
    variances = covariance.diagonal()
    with_rest = covariance.sum(1) - variances
    loadings = np.sqrt(variances) / 2
    for _ in range(_LOADING_STEPS):
        implied = with_rest / (loadings.sum() - loadings).clip(min=1e-12)
        loadings = ((loadings + implied) / 2).clip(-np.sqrt(variances), np.sqrt(variances))
    return loadings


def omega(covariance: np.ndarray) -> float:
    """McDonald's (1999) omega: the share of the sum's variance that its one factor explains."""
    if len(covariance) < 2 or covariance.sum() <= 0:
        return np.nan
    return float(loadings_of(covariance).sum() ** 2 / covariance.sum())


def interval(reliability: float, n_items: int, n_rows: float) -> tuple[float, float]:
    """Feldt's (1965) 95% interval. It is derived for alpha, and fits omega about as well."""
    ends = 1 - (1 - reliability) * fdtri(n_rows - 1, (n_rows - 1) * (n_items - 1), [0.975, 0.025])
    return float(ends[0]), float(ends[1])


def _alpha(n_items: int, own: np.ndarray, total: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return (n_items / (n_items - 1) if n_items > 1 else np.nan) * (1 - own / total)
