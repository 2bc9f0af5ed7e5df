"""Telling columns and factors that are real from those that chance would give."""

import math

import torch
from torch import Tensor

# The share of attached columns that may be noise.
_FALSE_DISCOVERY_RATE = 0.002
_FACTOR_MARGIN = 3.0  # nats, so that noise rarely gives any factor at all


def chi_square_tail(statistic: Tensor, freedom: Tensor | float) -> Tensor:
    """The chance that a chi-square variable exceeds `statistic`."""
    half = torch.as_tensor(freedom, dtype=torch.float64).clamp(min=1) / 2
    return torch.special.gammaincc(half, statistic.clamp(min=0) / 2)


def discoveries(p_values: Tensor) -> Tensor:
    """Which columns are attached, by Benjamini and Hochberg's rule.

    The number of noise columns is estimated from the table. Where nearly every column is real,
    weak ones are kept too; among much noise, a column needs strong evidence.
    """
    noise = min(2 * (int((p_values > 0.5).sum()) + 1), len(p_values))
    ranked = p_values.sort().values
    passing = ranked[ranked * noise <= _FALSE_DISCOVERY_RATE * torch.arange(1, len(ranked) + 1)]
    return p_values <= (passing[-1] if len(passing) else -1.0)


def chance_evidence(parameters: Tensor, sizes: Tensor, n_columns: int) -> Tensor:
    """The log-likelihood gain that a search can find in noise, for groups of the given sizes.

    The best rank-one fit to noise gains about a nat per parameter, and being free to pick the
    group's columns gains up to the log of the number of ways to pick them.
    """
    sizes = sizes.double()
    choices = math.lgamma(n_columns + 1) - (sizes + 1).lgamma() - (n_columns - sizes + 1).lgamma()
    return parameters + choices + _FACTOR_MARGIN
