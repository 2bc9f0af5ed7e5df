"""Items that differ by group at the same level of their factor: I(item; group | factor).

Regressing an item on an observed score would mistake a true difference between the groups for bias,
since the score's noise flattens the slope. So the slope is corrected for that noise (Fuller, 1987),
and biased items leave the score one by one.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from corexq.analysis.items import Moments, loadings_of

FALSE_DISCOVERY_RATE = 0.01
FEWEST_ROWS = 20  # a smaller group's slope is too wild for a large-sample test
# With many rows any bias is significant. These gaps between two equal groups, in the item's
# standard deviations, are negligible. That of slopes is wider, since a floor or ceiling bends them.
_LEAST_SHIFT = 0.1
_LEAST_TILT = 0.25


class Bias(NamedTuple):
    mi: float
    p_value: float
    matters: bool


_UNTESTED = Bias(np.nan, np.nan, False)


def scale_bias(
    items: np.ndarray, groups: np.ndarray, weights: np.ndarray, are_counts: bool
) -> list[Bias]:
    """For the (n_rows, n_items) keyed items of one factor, with NaN for gaps."""
    n_items = items.shape[1]
    if n_items < 3:  # two items cannot tell which of them is off
        return [_UNTESTED] * n_items
    answered, filled = ~np.isnan(items), np.nan_to_num(items)
    sums, counts = (_by_group(groups, weights[:, None] * part) for part in (filled, answered))
    within = Moments.of(items - (sums / counts.clip(min=1e-12))[groups], weights)
    covariance = within.keyed(np.arange(n_items), np.ones(n_items))
    variances, loadings = covariance.diagonal().clip(min=1e-12), loadings_of(covariance)
    pulls = loadings / np.maximum(variances - loadings**2, 0.05 * variances)
    terms = (filled - np.nan_to_num(Moments.of(items, weights).means)) * answered * pulls
    precisions, anchors = answered * (pulls * loadings), np.ones(n_items)

    while True:
        total, precision, found = terms @ anchors, precisions @ anchors, []
        for i in range(n_items):
            rest = precision - anchors[i] * precisions[:, i]
            rows = np.flatnonzero(answered[:, i] & (rest > 0.2 * rest.max()))
            score = (total - anchors[i] * terms[:, i])[rows] / rest[rows]
            item = items[rows, i] / np.sqrt(variances[i])
            found.append(
                _bias(item, score, 1 / rest[rows], groups[rows], weights[rows], are_counts)
            )
        is_sure = [bias.matters and bias.p_value * n_items < FALSE_DISCOVERY_RATE for bias in found]
        suspects = anchors * is_sure * np.nan_to_num([bias.mi for bias in found])
        if not suspects.any() or anchors.sum() - 1 < max(n_items / 2, 2):
            return found
        anchors[suspects.argmax()] = 0


def _bias(
    item: np.ndarray,
    score: np.ndarray,
    noise: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    are_counts: bool,
) -> Bias:
    """Wald tests of equal intercepts and equal slopes, on a score with noise of known variance."""
    large = np.bincount(groups, weights if are_counts else None) >= FEWEST_ROWS
    if large.sum() < 2:
        return _UNTESTED
    item, score, noise, weights, groups = (
        a[large[groups]] for a in (item, score, noise, weights, groups)
    )
    groups = (large.cumsum() - 1)[groups]
    sizes = np.bincount(groups, weights)
    shares = sizes / sizes.sum()

    def means(values: np.ndarray) -> np.ndarray:
        return np.bincount(groups, weights * values) / sizes

    def variance_of_means(values: np.ndarray) -> np.ndarray:
        squares = (values - means(values)[groups]) ** 2 * weights ** (1 if are_counts else 2)
        return (np.bincount(groups, squares) / sizes**2).clip(min=1e-12)

    levels = means(score)
    x, s = item - means(item)[groups], score - levels[groups]
    trait = means(s * s - noise).clip(min=0.05)
    slope = shares @ means(x * s) / (shares @ trait)
    shifts, tilts = means(item) - slope * levels, means(x * s) / trait
    tilt_errors = variance_of_means(x * s - slope * (s * s - noise)) / trait**2
    slope_error = (shares * trait) ** 2 @ tilt_errors / (shares @ trait) ** 2
    shift_errors = np.diag(variance_of_means(x - slope * s)) + slope_error * np.outer(
        levels, levels
    )
    p_values = _equal(shifts, shift_errors), _equal(tilts, np.diag(tilt_errors))

    shift = max(
        shares @ (shifts - shares @ shifts) ** 2
        - (shares * (1 - shares)) @ shift_errors.diagonal(),
        0,
    )
    tilt = max(shares @ (trait * (tilts - slope) ** 2) - (shares * (1 - shares)) @ tilt_errors, 0)
    unexplained = max(1 - slope**2 * (shares @ trait), 0.05)
    # Two equal groups a gap apart vary by a quarter of its square.
    is_large = np.array([shift, tilt]) >= np.array([_LEAST_SHIFT, _LEAST_TILT]) ** 2 / 4
    matters = bool((is_large & (np.array(p_values) < FALSE_DISCOVERY_RATE)).any())
    return Bias(np.log1p((shift + tilt) / unexplained) / 2, min(2 * min(p_values), 1), matters)


def _equal(values: np.ndarray, covariance: np.ndarray) -> float:
    contrasts = np.diff(np.eye(len(values)), axis=0)
    gaps = contrasts @ values
    return float(
        chdtrc(len(gaps), gaps @ np.linalg.solve(contrasts @ covariance @ contrasts.T, gaps))
    )


def _by_group(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.stack([np.bincount(groups, column) for column in values.T], 1)
