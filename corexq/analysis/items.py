"""Classical test theory, from each keyed item's variance and its covariance with the rest."""

import numpy as np
from scipy.special import fdtri

_LOADING_STEPS = 25  # each halves the error or better


def alpha(variances: np.ndarray, with_rest: np.ndarray) -> float:
    """Cronbach's (1951) alpha."""
    return float(_alpha(len(variances), variances.sum(), (variances + with_rest).sum()))


def item_statistics(variances: np.ndarray, with_rest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each item's correlation with the sum of the others, and alpha without it."""
    rest = (variances + with_rest).sum() - 2 * with_rest - variances
    with np.errstate(divide="ignore", invalid="ignore"):  # a lone or constant item has neither
        item_rest = with_rest / np.sqrt(variances * rest)
    return item_rest, _alpha(len(variances) - 1, variances.sum() - variances, rest)


def loadings_of(variances: np.ndarray, with_rest: np.ndarray) -> np.ndarray:
    """One factor's loadings, such that each item's covariance with the rest is as observed."""
    loadings = np.sqrt(variances) / 2
    for _ in range(_LOADING_STEPS):
        implied = with_rest / (loadings.sum() - loadings).clip(min=1e-12)
        loadings = ((loadings + implied) / 2).clip(-np.sqrt(variances), np.sqrt(variances))
    return loadings


def omega(variances: np.ndarray, with_rest: np.ndarray) -> float:
    """McDonald's (1999) omega: the share of the sum's variance that its one factor explains."""
    if len(variances) < 2 or (variances + with_rest).sum() <= 0:
        return np.nan
    loadings = loadings_of(variances, with_rest)
    common = loadings.sum() ** 2
    return float(common / (common + np.sum(variances - loadings**2)))


def interval(reliability: float, n_items: int, n_rows: float) -> tuple[float, float]:
    """Feldt's (1965) 95% interval. It is derived for alpha, and fits omega about as well."""
    ends = 1 - (1 - reliability) * fdtri(n_rows - 1, (n_rows - 1) * (n_items - 1), [0.975, 0.025])
    return float(ends[0]), float(ends[1])


def _alpha(n_items: int, own: np.ndarray, total: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        found = (n_items / (n_items - 1) if n_items > 1 else np.nan) * (1 - own / total)
    return np.where(found > 1 + 1e-9, np.nan, found)  # pairs from different rows can disagree
