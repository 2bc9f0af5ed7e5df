"""How often each column keeps its place when the model is fitted to other rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment


class Draws(NamedTuple):
    """What resamples are drawn from."""

    counts: np.ndarray  # (n_rows,) how many observations each row stands for
    clusters: np.ndarray | None = None  # (n_rows,) if rows were sampled together
    strata: np.ndarray | None = None  # (n_clusters,)

    def halves(self, n_resamples: int, seed: int) -> Iterator[np.ndarray]:
        """How often each row is used in random halves, which come in complementary pairs.

        A half varies as much as a bootstrap sample does, but repeats no row, which would make
        noise look significant.
        """
        rng, half = np.random.default_rng(seed), self.counts
        for resample in range(n_resamples):
            half = self.counts - half if resample % 2 else self._half(rng)
            yield half

    def _half(self, rng: np.random.Generator) -> np.ndarray:
        if self.clusters is None or self.strata is None:
            return rng.binomial(self.counts, 0.5)
        # Every other cluster, in a random order within each stratum.
        present, of_rows = np.unique(self.clusters, return_inverse=True)
        places = np.lexsort((rng.random(len(present)), self.strata[present])).argsort()
        return self.counts * (places % 2)[of_rows]


def support(found: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(2, n_columns) how a refit's groups bear out each column's place in `groups`.

    The first row says whether it is where most of its factor went, whatever else went there too.
    The second says whether its factor has that place to itself.
    """
    shared = np.zeros((groups.max() + 2, found.max() + 2))
    np.add.at(shared, (groups, found), 1)
    sizes, attached = shared.sum(1, keepdims=True), shared[:-1, :-1]
    most = attached.max(1, initial=0, keepdims=True)
    is_home = (attached == most) & (attached >= sizes[:-1].clip(max=2))  # one column is no group
    kept, apart = np.zeros(shared.shape), np.full(len(shared), np.nan)
    kept[:-1, :-1], kept[-1, -1] = is_home / is_home.sum(1, keepdims=True).clip(min=1), 1
    apart[:-1] = (kept[:-1, :-1] * (is_home.sum(0) == 1)).sum(1)
    return np.array([kept[groups, found], apart[groups]])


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
