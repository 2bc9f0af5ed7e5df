"""How much dependence the regressions on the given columns have left behind.

A real link joins the residuals of one row only. An error that two regressions share reaches the
rows nearby too, so one variable's residual then predicts the other's in those rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np
from scipy.spatial.distance import cdist

from corexq.estimators.linear import standardise

_MOST_COMPARED = 2000  # rows, whose distances take memory as the square
_MOST_PAIRS = 50  # of variables; an error that many share shows in any of them
_NEIGHBOURS = 8  # more would lie too far off to share a row's error
_STANDARD_ERRORS = 3.5  # so that a sound regression is seldom doubted
# Neighbours show about half of a shared error, and under 1.5 / sqrt(rows) that is lost in noise.
_SHOWN, _NOISE = 0.5, 1.5


@dataclass(frozen=True)
class Leak:
    """What the neighbours showed.

    Attributes
    ----------
    allowance : float
        The nats that a shared error, seen or too small to see, could account for.
    is_clear : bool
        Whether such an error is beyond doubt.
    """

    allowance: float
    is_clear: bool


def measure_leak(points: np.ndarray, signals: Sequence[np.ndarray]) -> Leak:
    """From the given columns (n, d), and each variable's residuals (n_columns, n)."""
    rows = np.arange(0, len(points), -(-len(points) // _MOST_COMPARED))
    n_rows = len(rows)
    distances = cdist(points[rows], points[rows], "sqeuclidean")
    # In a series, nearby steps have close values and may be linked through their memory.
    distances[np.abs(np.subtract.outer(rows, rows)) <= len(points) / 20] = np.inf
    near = np.argpartition(distances, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
    own = [standardise(signal[:, rows].T) for signal in signals]
    sides = [(values, values[near].mean(axis=1)) for values in own]
    correlations, errors = [], []
    for (x, around_x), (y, around_y) in islice(combinations(sides, 2), _MOST_PAIRS):
        correlations.append(np.ravel(x.T @ around_y + around_x.T @ y) / (2 * n_rows))
        spreads = np.add.outer(around_x.std(axis=0), around_y.std(axis=0))
        errors.append(np.ravel(spreads) / (2 * np.sqrt(n_rows)))
    shared, error = np.abs(np.concatenate(correlations)), np.concatenate(errors)
    limit = np.sqrt(_STANDARD_ERRORS**2 + 2 * np.log(len(shared))) * error
    correlation = max(_NOISE / np.sqrt(len(points)), np.max(shared * (shared > limit / 2))) / _SHOWN
    return Leak(float(correlation**2 / 2), bool(np.any(shared > limit)))
