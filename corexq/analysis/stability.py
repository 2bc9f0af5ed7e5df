"""How often each column keeps its place when the model is fitted to other rows."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment


def support(
    refit: Callable[[np.ndarray], np.ndarray],
    groups: np.ndarray,
    counts: np.ndarray,
    n_resamples: int,
    seed: int,
) -> np.ndarray:
    """(n_columns,) the share of resamples that put each column where `groups` does.

    `refit(counts)` gives the groups found when each row is used that many times.
    """
    agreed = [aligned(refit(half), groups) == groups for half in halves(counts, n_resamples, seed)]
    return np.mean(agreed, axis=0)


def halves(counts: np.ndarray, n_resamples: int, seed: int) -> Iterator[np.ndarray]:
    """How often each row is used in random halves, which come in complementary pairs.

    A half varies as much as a bootstrap sample does, but repeats no row, which would make noise
    look significant.
    """
    rng, half = np.random.default_rng(seed), counts
    for resample in range(n_resamples):
        half = counts - half if resample % 2 else rng.binomial(counts, 0.5)
        yield half


def aligned(found: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """`found` renumbered to match `reference`. Unattached stays -1; extra factors come last."""
    both = (found >= 0) & (reference >= 0)
    overlap = np.zeros((found.max() + 1, reference.max() + 1))
    np.add.at(overlap, (found[both], reference[both]), 1)
    ours, theirs = linear_sum_assignment(overlap, maximize=True)
    numbers = np.full(len(overlap) + 1, -1)
    numbers[ours] = theirs
    extra = np.flatnonzero(numbers[:-1] < 0)
    numbers[extra] = overlap.shape[1] + np.arange(len(extra))
    return numbers[found]
