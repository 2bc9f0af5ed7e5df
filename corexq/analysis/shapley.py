"""Shapley's division of an R squared among predictors (Lindeman, Merenda and Gold, 1980)."""

import math
from itertools import permutations
from typing import NamedTuple

import numpy as np

MOST_PREDICTORS = 100  # the work grows with their fourth power
_MOST_ORDERS = math.factorial(7)
_MOST_CELLS = 1_500_000  # of the orders' matrices, which take about a fifth of a second
_RIDGE = 1e-10  # lets a predictor repeat others


class Shapley(NamedTuple):
    shares: np.ndarray  # (n_predictors,)
    # (n_predictors, n_variables, n_variables) the shares' derivatives by the variables' covariance
    gradients: np.ndarray

    @classmethod
    def of(cls, correlations: np.ndarray) -> "Shapley":
        """From those of the predictors and, last, the outcome.

        A share is the predictor's gain in R squared, averaged over the orders of entry.
        """
        count = len(correlations) - 1
        orders = _orders(count)
        places, rows = orders.argsort(1), np.arange(len(orders))[:, None]
        matrices = correlations[orders[:, :, None], orders[:, None]] + _RIDGE * np.eye(count)
        # Each predictor less what the earlier ones tell of it, in terms of the predictors.
        novelties = np.linalg.inv(np.linalg.cholesky(matrices))
        links = np.einsum("oab,ob->oa", novelties, correlations[-1][orders])
        steps = np.take_along_axis(novelties * links[:, :, None], places[:, None], 2)
        # The outcome's residual before and after each entry, in terms of all the variables.
        after = np.pad(-steps.cumsum(1), ((0, 0), (0, 0), (0, 1)), constant_values=1)
        before = after + np.pad(steps, ((0, 0), (0, 0), (0, 1)))
        before, after = (own[rows, places].swapaxes(0, 1) for own in (before, after))
        shares = (links**2)[rows, places].mean(0)
        gradients = (before.mT @ before - after.mT @ after) / len(orders)
        gradients[:, -1, -1] -= shares
        return cls(shares, gradients)


def _orders(count: int) -> np.ndarray:
    """All, or else random ones with their rotations and reversals, which balance the places."""
    if math.factorial(count) <= _MOST_ORDERS:
        return np.array(list(permutations(range(count))))
    n_drawn = math.ceil(min(_MOST_ORDERS, _MOST_CELLS / count**2) / (2 * count))
    drawn = np.random.default_rng(0).permuted(np.tile(np.arange(count), (n_drawn, 1)), axis=1)
    rotated = np.concatenate([np.roll(drawn, shift, 1) for shift in range(count)])
    return np.concatenate([rotated, rotated[:, ::-1]])
