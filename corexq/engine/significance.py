"""Telling columns and factors that are real from those that chance would give."""

import math

import torch
from scipy.stats import false_discovery_control
from torch import Tensor

# The share of attached columns that may be noise.
_FALSE_DISCOVERY_RATE = 0.002
# With many rows any link is significant. One under this share of a column's entropy is ignored.
_MIN_SHARE_EXPLAINED = 0.005
_GRID = torch.arange(-4, 10, 0.1, dtype=torch.float64)  # z-scores at which densities are compared
_CROWD = 10  # columns; a smaller excess over noise could be luck
FACTOR_MARGIN = 3.0  # nats, so that noise rarely gives any factor at all


def chi_square_tail(statistic: Tensor, freedom: Tensor | float) -> Tensor:
    """The chance that a chi-square variable exceeds `statistic`."""
    half = torch.as_tensor(freedom, dtype=torch.float64).clamp(min=1) / 2
    return torch.special.gammaincc(half, statistic.clamp(min=0) / 2)


def correlation_tail(mis: Tensor, n_rows: Tensor) -> Tensor:
    """The chance that two unrelated Gaussian columns show this much MI."""
    return ((n_rows - 2.5).clamp(min=0) * mis).sqrt().erfc()


def attached(p_values: Tensor, n_factors: int, mis: Tensor, entropies: Tensor | float) -> Tensor:
    """Which columns belong to the best of some factors, from the test and MI of that link."""
    best_of_many = 1 - (1 - p_values) ** n_factors
    return discoveries(best_of_many) & (mis > _MIN_SHARE_EXPLAINED * entropies)


def discoveries(p_values: Tensor) -> Tensor:
    """Which columns are attached. The number of noise columns is estimated from the table.

    Benjamini and Hochberg's rule finds the sure ones. A weaker column joins them if it is more
    likely real than noise, as it is when many sure columns are nearly as weak, or when there are
    far more weak columns than noise would give.
    """
    if p_values.max() <= _FALSE_DISCOVERY_RATE:
        return torch.ones_like(p_values, dtype=torch.bool)
    noise = min(2 * (int((p_values > 0.5).sum()) + 1), len(p_values))
    adjusted = torch.from_numpy(false_discovery_control(p_values.nan_to_num(1).clamp(0, 1).numpy()))
    sure = adjusted * noise / len(p_values) <= _FALSE_DISCOVERY_RATE

    # On this scale noise is standard normal, and a real column scatters by about 1 too.
    z = -torch.special.ndtri(p_values).clamp(-_GRID[-1], -_GRID[0])
    place = torch.bucketize(z, _GRID).clamp(max=len(_GRID) - 1)
    sure_counts = place[sure].bincount(minlength=len(_GRID)).double()
    real_density = (-((_GRID[:, None] - _GRID) ** 2) / 2).exp() @ sure_counts
    noise_density = noise * (-(_GRID**2) / 2).exp()
    return sure | (real_density > noise_density + 1)[place] | _in_crowd(p_values, ~sure, noise)


def _in_crowd(p_values: Tensor, doubtful: Tensor, noise: int) -> Tensor:
    """The columns up to the p-value at which doubtful real ones most outnumber noise, if by far."""
    ranked = torch.cat([p_values.new_zeros(1), p_values[doubtful].sort().values])
    expected = noise * ranked
    lead = torch.arange(len(ranked)) - 2 * expected - 3 * expected.sqrt()
    return p_values <= (ranked[lead.argmax()] if lead.max() > _CROWD else -1.0)


def chance_evidence(parameters: Tensor, sizes: Tensor, n_columns: int) -> Tensor:
    """The log-likelihood gain that a search can find in noise, for groups of the given sizes.

    The best rank-one fit to noise gains about a nat per parameter, and being free to pick the
    group's columns gains up to the log of the number of ways to pick them.
    """
    sizes = sizes.double()
    choices = math.lgamma(n_columns + 1) - (sizes + 1).lgamma() - (n_columns - sizes + 1).lgamma()
    return parameters + choices + FACTOR_MARGIN
