"""Step 1: a number for each answer, and the columns that those numbers show to be related.

Ordered answers start from normal scores, and others from a multiple correspondence analysis. Both
are refined against the table's principal components by alternating least squares (Young, Takane
and de Leeuw, 1978). The columns that are left over are then searched again, without their order.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from corexq.engine.significance import attached, matters
from corexq.engine.spectral import above_noise, noise_edge
from corexq.engine.tables.quantified import Quantified, chi_square

_SCALING_STEPS = 6  # the values stay after two, but for classes that have no leading direction
_FALSE_PAIR = 0.01  # the chance that any two of some unrelated columns pass for a pair
_INFLATED = (
    0.02  # of the mean squared correlation; gaps and weights alone can move it nearly so far
)
# A column whose variance is all in one row has the rows for its kurtosis, and can show no link.
_ONE_ROW = 0.75
_PAIRS_AT_ONCE = 4_000_000


class Related(NamedTuple):
    """A quantified table, and the positions of its columns that depend on any other."""

    data: Quantified
    columns: np.ndarray
    free: np.ndarray  # (n_columns,) those that were searched


def quantify(start: Quantified, free: np.ndarray | bool, seed: int) -> Related:
    """Noise columns are left out from here on, so that no number of them can hide a factor."""
    free = free & (start.entropies > 0) & (start.tails**2 + 3 < _ONE_ROW * start.counts)
    data, left = _without_explained(start, free, seed)
    while left.sum() > 1 and (unordered := data.without_order(left, seed)):
        before, (trial, left) = left, _without_explained(unordered, left, seed)
        data = data.with_values_of(trial, free & ~left)
        if np.array_equal(left, before):
            break
    has_partner, is_inflated = scan_pairs(data, np.flatnonzero(left))
    # Beside factors that show, a general excess is that of more, each too weak for an eigenvalue.
    left[left] = ~has_partner & (not (is_inflated and (free & ~left).any()))
    return Related(data, np.flatnonzero(free & ~left), free)


def _without_explained(
    data: Quantified, columns: np.ndarray, seed: int
) -> tuple[Quantified, np.ndarray]:
    """Scale the columns that a mask picks, and take off it those that their components explain."""
    weights, trust = _components(data, np.flatnonzero(columns), seed)
    for _ in range(_SCALING_STEPS):
        before, data = data, data.rescaled(weights, columns[:, None] * trust, is_final=False)
        if data is before:
            break
        # Fitted values can raise components out of noise, which would grow if they were followed.
        if len((found := _components(data, np.flatnonzero(columns), seed))[1]) > len(trust):
            break
        weights, trust = found
    if not (n_components := weights.shape[1]):
        return data, columns.copy()
    links, left = data.links(weights), columns.copy()
    chi_squares = links.chi_squares[columns].sum(1)
    p_values = chdtrc(data.freedom[columns] + n_components - 1, chi_squares)
    mis = links.mis[columns].sum(1)
    left[columns] = ~attached(p_values, 1, mis, data.entropies[columns])
    return data, left


def _components(data: Quantified, columns: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Of the principal components above noise: (n_columns, n) weights, and the trust in each."""
    if len(columns) < 2:
        return np.zeros((data.n_columns, 0)), np.zeros(0)
    # At this scale no pair's noise exceeds that of two full columns, wherever their gaps fall.
    scales = (data.weight * data.counts[columns]) ** -0.25
    edge = noise_edge(len(columns), data.weight, np.median(data.tails[columns]) ** 2)
    values, vectors = above_noise(data.scatter(columns, scales), len(columns), edge, seed)
    # Values that were fitted can raise the first eigenvalue as far as that many columns could.
    is_real = (values > edge) & (values[0] > noise_edge(data.freedom[columns].sum(), data.weight))
    weights = np.zeros((data.n_columns, is_real.sum()))
    weights[columns] = vectors[:, is_real] * scales[:, None]
    return weights, np.sqrt(1 - edge / values[is_real])


def scan_pairs(data: Quantified, columns: np.ndarray) -> tuple[np.ndarray, bool]:
    """Which of these columns correlate with another, and whether all pairs do more than chance."""
    if (count := len(columns)) < 2:
        return np.zeros(count, dtype=bool), False
    values, answered = data.values.take(columns), data.answered and data.answered.take(columns)
    partners, correlations, n_rows = np.zeros(count, int), np.zeros(count), np.zeros(count)
    squares, step = 0.0, max(_PAIRS_AT_ONCE // count, 1)
    for block in (slice(start, start + step) for start in range(0, count, step)):
        own = np.arange(count)[block]
        pairs = np.full((1, 1), data.weight, np.float32)
        if answered:
            pairs = answered.take(block).gram(answered, data.weights).clip(min=1)
        z = np.abs(values.take(block).gram(values, data.weights)) / np.sqrt(pairs)
        z[own - own[0], own] = 0
        partners[own], squares = z.argmax(1), squares + float(np.vdot(z, z))
        n_rows[own] = np.broadcast_to(pairs, z.shape)[own - own[0], partners[own]]
        correlations[own] = z.max(1) / np.sqrt(n_rows[own])
    tails, freedom = data.tails[columns], data.freedom[columns]
    statistics = chi_square(correlations.clip(max=1), n_rows, tails * tails[partners])
    p_values = chdtrc(freedom * freedom[partners], statistics)
    is_real = p_values * count * (count - 1) / 2 < _FALSE_PAIR
    excess = squares / (count * (count - 1)) * (1 - 1 / data.weight) - 1
    is_inflated = excess > _INFLATED + 4 * 2 / count  # four standard errors
    return is_real & matters(correlations**2 / 2, data.entropies[columns]), is_inflated
