"""Shares of documents by group, with intervals and a test of whether the groups differ."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.stats import chi2, false_discovery_control, norm

_Z = norm.ppf(0.975)
_FEWEST_EXPECTED = 5  # Cochran's rule: below it, the chi-square tail is not to be trusted
_DRAWS = 1_999


class Shares(NamedTuple):
    """Groups are on the first axis, and topics on the last."""

    n: np.ndarray  # (n_groups,) documents
    count: np.ndarray  # type: ignore[assignment]  # documents that have the topic
    share: np.ndarray
    low: np.ndarray  # the ends of a 95% interval
    high: np.ndarray
    p_value: np.ndarray  # (n_topics,) against equal shares in all groups
    q_value: np.ndarray  # (n_topics,) adjusted for testing every topic


def compare_shares(
    present: np.ndarray, groups: np.ndarray, weights: np.ndarray, are_counts: bool
) -> Shares:
    """`present` is (n_documents, n_topics), and every group from 0 up has a document.

    Weights that are not counts are a survey's. Each group then counts as the simple random sample
    that would be as precise, which is Rao and Scott's (1981) first-order correction.
    """

    def totals(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        members = sparse.csr_array((values, (groups, np.arange(len(groups)))))
        return members.sum(1), (members @ sparse.csr_array(present)).toarray()

    sizes, found = totals(weights)
    share = found / sizes[:, None]
    n, count = (sizes, found) if are_counts else totals(np.ones(len(groups)))
    effective = np.broadcast_to(sizes[:, None], share.shape)
    if not are_counts:
        squares, own_squares = totals(weights**2)
        effect = _effect(found.sum(0) / sizes.sum(), own_squares.sum(0) / squares.sum())
        effective = (sizes**2 / squares)[:, None] / effect
    p_value = np.array(list(map(_p_value, share.T, effective.T)))
    tested = np.isfinite(p_value)
    q_value = p_value.copy()
    q_value[tested] = false_discovery_control(p_value[tested]) if tested.any() else []
    return Shares(n, count, share, *wilson(share, effective), p_value, q_value)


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


def _p_value(shares: np.ndarray, sizes: np.ndarray) -> float:
    """Pearson's test, with its null drawn at random where the counts are small."""
    pooled = shares @ sizes / sizes.sum()
    rarer = min(pooled, 1 - pooled)
    if len(sizes) < 2:
        return np.nan
    if rarer < 1e-12:
        return 1.0

    def statistic(shares: np.ndarray) -> np.ndarray:
        mean = (shares @ sizes / sizes.sum())[..., None]
        return (shares - mean) ** 2 @ sizes / (pooled * (1 - pooled))

    observed = statistic(shares)
    if rarer * sizes.min() >= _FEWEST_EXPECTED:
        return float(chi2.sf(observed, len(sizes) - 1))
    whole = np.maximum(np.rint(sizes), 1).astype(np.int64)
    n_found = max(round(rarer * whole.sum()), 1)
    drawn = np.random.default_rng(0).multivariate_hypergeometric(whole, n_found, _DRAWS)
    return float((1 + (statistic(drawn / whole) >= observed * (1 - 1e-9)).sum()) / (1 + _DRAWS))
