"""Shares of documents by group, with intervals and a test of whether the groups differ."""

from typing import NamedTuple

import numpy as np
from scipy.stats import chi2, false_discovery_control, norm

from corexq.analysis.design_errors import GroupErrors
from corexq.inputs.design import Sample

_Z = norm.ppf(0.975)
_FEWEST_EXPECTED = 5  # Cochran's rule: below it, the chi-square tail is not to be trusted
_DRAWS = 1_999


class Shares(NamedTuple):
    """Groups are on the first axis, and topics on the last."""

    n: np.ndarray  # (n_groups,) documents
    count: np.ndarray  # type: ignore[assignment]  # documents that have the topic
    share: np.ndarray
    se: np.ndarray
    low: np.ndarray  # the ends of a 95% interval
    high: np.ndarray
    p_value: np.ndarray  # (n_topics,) against equal shares in all groups
    q_value: np.ndarray  # (n_topics,) adjusted for testing every topic


def compare_shares(present: np.ndarray, groups: np.ndarray, sample: Sample) -> Shares:
    """`present` is (n_documents, n_topics), and every group from 0 up has a document.

    A group of a survey counts as the simple random sample that would be as precise.
    """
    n_groups, weights = groups.max() + 1, sample.weights
    people, squares = (
        (weights, weights) if sample.are_counts else (np.ones(len(groups)), weights**2)
    )
    kish = np.bincount(groups, weights) ** 2 / np.bincount(groups, squares)
    figures, p_value = np.empty((5, n_groups, present.shape[1])), np.empty(present.shape[1])
    for topic, found in enumerate(GroupErrors.each(sample, present.T[:, None], groups, n_groups)):
        own = present[:, topic].astype(np.float64)
        sizes = kish / _effect(weights @ own / weights.sum(), squares @ own / squares.sum())
        ends, count = (
            wilson(found.mean, sizes / _clustering(found)),
            np.bincount(groups, people * own),
        )
        figures[:, :, topic], p_value[topic] = (
            (count, found.mean, found.se, *ends),
            _test(found, sizes),
        )
    tested = np.isfinite(p_value)
    q_value = p_value.copy()
    q_value[tested] = false_discovery_control(p_value[tested]) if tested.any() else []
    count, share, se, low, high = figures
    return Shares(np.bincount(groups, people), count, share, se, low, high, p_value, q_value)


def _clustering(found: GroupErrors) -> np.ndarray | float:
    """The documents that one independent one is worth, after Korn and Graubard (1998)."""
    if found.scatter is None:
        return 1.0
    plain = found.independent[:, 0, 0]
    is_mixed = (plain > 1e-20) & (found.margin > 1e-10)  # none or all show nothing of it
    ratios = np.where(is_mixed, (found.margin / _Z) ** 2 / plain.clip(min=1e-20), 1)
    return np.where(found.has_error, ratios, np.nan)


def wilson(share: np.ndarray, n: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's (1927) 95% interval, which holds up for rare topics and small groups."""
    pull = _Z**2 / n
    centre = (share + pull / 2) / (1 + pull)
    half = np.sqrt(pull * (share * (1 - share)).clip(min=0) + pull**2 / 4) / (1 + pull)
    return (centre - half).clip(0, share), (centre + half).clip(share, 1)


def _effect(share: np.ndarray, of_squares: np.ndarray) -> np.ndarray:
    """How much more a share varies than Kish's size says, if its documents weigh more."""
    variance = of_squares * (1 - share) ** 2 + (1 - of_squares) * share**2
    return np.maximum(variance / (share * (1 - share)).clip(min=1e-12), 1)


def _test(found: GroupErrors, sizes: np.ndarray) -> float:
    """Pearson's, with Rao and Scott's correction. Where counts are small, its null is drawn."""
    tested = found.has_error | (found.scatter is None)
    shares, sizes = found.mean[tested], sizes[tested]
    if len(sizes) < 2:
        return np.nan
    pooled = shares @ sizes / sizes.sum()
    if (rarer := min(pooled, 1 - pooled)) < 1e-12:
        return 1.0
    effect = found.design_effect(tested, sizes)

    def statistic(shares: np.ndarray) -> np.ndarray:
        mean = (shares @ sizes / sizes.sum())[..., None]
        return (shares - mean) ** 2 @ sizes / (pooled * (1 - pooled))

    observed = float(statistic(shares))
    p_value = effect.p_value(observed)
    if np.isnan(p_value) or rarer * sizes.min() >= _FEWEST_EXPECTED:
        return p_value
    whole = np.maximum(np.rint(sizes), 1).astype(np.int64)
    n_found = max(round(rarer * whole.sum()), 1)
    drawn = np.random.default_rng(0).multivariate_hypergeometric(whole, n_found, _DRAWS)
    bar = chi2.isf(p_value, len(sizes) - 1) if found.scatter else observed
    return float((1 + (statistic(drawn / whole) >= bar * (1 - 1e-9)).sum()) / (1 + _DRAWS))
