"""Telling columns and factors that are real from those that chance would give."""

import math

import numpy as np
from scipy.special import ndtri
from scipy.stats import false_discovery_control

# The share of attached columns that may be noise.
_FALSE_DISCOVERY_RATE = 0.002
# With many rows any link is significant. One under this share of a column's entropy is ignored.
_MIN_SHARE_EXPLAINED = 0.005
_GRID = np.arange(-4, 10, 0.1)  # z-scores at which densities are compared
_CROWD = 10  # columns; a smaller excess over noise could be luck
FACTOR_MARGIN = 3.0  # nats, so that noise rarely gives any factor at all


def attached(
    p_values: np.ndarray, n_factors: int, mis: np.ndarray, entropies: np.ndarray
) -> np.ndarray:
    """Which columns belong to the best of some factors, from the test and MI of that link."""
    return discoveries(1 - (1 - p_values) ** n_factors) & matters(mis, entropies)


def matters(mis: np.ndarray, entropies: np.ndarray) -> np.ndarray:
    return mis > _MIN_SHARE_EXPLAINED * entropies


def discoveries(p_values: np.ndarray) -> np.ndarray:
    """Which columns are attached. The number of noise columns is estimated from the table.

    Benjamini and Hochberg's rule finds the sure ones. A weaker column joins them if it is more
    likely real than noise, as it is when many sure columns are nearly as weak, or when there are
    far more weak columns than noise would give.
    """
    p_values = np.nan_to_num(p_values, nan=1).clip(0, 1)
    if p_values.max() <= _FALSE_DISCOVERY_RATE:
        return np.ones(len(p_values), dtype=bool)
    noise = min(2 * (int((p_values > 0.5).sum()) + 1), len(p_values))
    sure = false_discovery_control(p_values) * noise / len(p_values) <= _FALSE_DISCOVERY_RATE

    # On this scale noise is standard normal, and a real column scatters by about 1 too.
    place = _GRID.searchsorted(-ndtri(p_values)).clip(max=len(_GRID) - 1)
    sure_counts = np.bincount(place[sure], minlength=len(_GRID))
    real_density = np.exp(-((_GRID[:, None] - _GRID) ** 2) / 2) @ sure_counts
    noise_density = noise * np.exp(-(_GRID**2) / 2)
    return sure | (real_density > noise_density + 1)[place] | _in_crowd(p_values, ~sure, noise)


def _in_crowd(p_values: np.ndarray, doubtful: np.ndarray, noise: int) -> np.ndarray:
    """The columns up to the p-value at which doubtful real ones most outnumber noise, if by far."""
    ranked = np.append(0, np.sort(p_values[doubtful]))
    expected = noise * ranked
    lead = np.arange(len(ranked)) - 2 * expected - 3 * np.sqrt(expected)
    return p_values <= (ranked[lead.argmax()] if lead.max() > _CROWD else -1.0)


def chance_evidence(n_parameters: float, size: int, n_columns: int) -> float:
    """The log-likelihood gain that a search can find in noise, for a group of this size.

    The best rank-one fit to noise gains about a nat per parameter, and being free to pick the
    group's columns gains up to the log of the number of ways to pick them.
    """
    return n_parameters + math.log(math.comb(n_columns, size)) + FACTOR_MARGIN
