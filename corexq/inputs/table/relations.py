"""How columns go together in some rows, at a cost that grows in step with their number."""

from typing import Any

import numpy as np

_BLOCK = 1_000  # columns whose every pair is compared
_SEEDS = 100


def standardised(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each column with mean 0 and variance 1, and 0 for gaps."""
    gaps = np.isnan(values)
    answered = np.maximum(weights @ ~gaps if gaps.any() else weights.sum(), 1e-12)
    centred = np.where(gaps, 0, values)
    centred -= weights @ centred / answered
    centred[gaps] = 0
    centred /= np.sqrt(np.maximum(weights @ centred**2 / answered, 1e-24))
    return centred


def correlations(values: np.ndarray, weights: np.ndarray, standard: Any = None) -> np.ndarray:
    """Over the rows that answer both; 0 on the diagonal, and where it may be chance."""
    scores, known = _scores(values, weights, standard)
    n_pairs = weights.sum() if known is None else np.maximum(known.T @ known, 1e-12)
    found = (scores.T @ scores / n_pairs).clip(-1, 1).astype(float)
    np.fill_diagonal(found, 0)
    return found * is_clear(found, n_pairs, len(found))


def is_clear(found: np.ndarray, n_pairs: np.ndarray, n_columns: int) -> np.ndarray:
    """Four standard errors, or among many columns as many as hardly one pair reaches by chance."""
    return found**2 * n_pairs > max(16, 4 * np.log(n_columns))


def closest(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's clearest correlation, as a size; the other column's place; and their rows.

    The search goes by blocks of neighbours, which should be alike. The most related columns
    are then compared with all the rest, which finds the other items of their scales.
    """
    scores, known = _scores(values, weights)
    everyone = np.arange(values.shape[1])
    sums, n_pairs, partners = np.zeros(len(everyone)), np.ones(len(everyone)), everyone.copy()

    def compare(own: slice, others: slice | np.ndarray) -> None:
        found = scores[:, own].T @ scores[:, others]
        rows = np.full((1, 1), weights.sum())
        if known is not None:
            rows = np.maximum(known[:, own].T @ known[:, others], 1)
        found[everyone[others] - own.start, np.arange(found.shape[1])] = 0
        np.abs(found, out=found)
        best = np.arange(len(found)), (found if known is None else found / rows**0.5).argmax(1)
        found, rows = found[best], np.broadcast_to(rows, found.shape)[best]
        new = found**2 / rows > sums[own] ** 2 / n_pairs[own]
        sums[own][new], n_pairs[own][new] = found[new], rows[new]
        partners[own][new] = everyone[others][best[1][new]]

    for start in range(0, len(everyone), _BLOCK):
        compare(*[slice(start, start + _BLOCK)] * 2)
    if len(everyone) > _BLOCK:
        compare(slice(0, None), strongest(sums**2 / n_pairs, _SEEDS))
    return (sums / n_pairs).clip(max=1), partners, n_pairs


def strongest(links: np.ndarray, most: int | None) -> np.ndarray:
    """The places of the largest links, in order of place."""
    return np.sort(np.argsort(-links, kind="stable")[:most])


def _scores(
    values: np.ndarray, weights: np.ndarray, standard: Any = None
) -> tuple[np.ndarray, Any]:
    """Weighted standard scores, and the same for which cells are known, unless all are."""
    root, gaps = np.sqrt(weights, dtype=np.float32)[:, None], np.isnan(values)
    scores = (standardised(values, weights) if standard is None else standard).astype(np.float32)
    scores *= root
    return scores, ~gaps * root if gaps.any() else None
