"""Quantile bins that never split equal values."""

import numpy as np

# Summed weights can fall just short of an edge that they lie on exactly.
_ROUNDING = 1e-9


def mid_quantiles(weights: np.ndarray) -> np.ndarray:
    """The quantile of the middle of each distinct value, from their weights in ascending order."""
    return (np.cumsum(weights) - weights / 2) / weights.sum()


def quantile_bins(weights: np.ndarray, n_bins: int) -> np.ndarray:
    """The bin, from 0, of each distinct value, given as for `mid_quantiles`.

    A value goes where its middle lies, so one that outweighs a bin can leave others empty.
    """
    return np.minimum(mid_quantiles(weights) * n_bins + _ROUNDING, n_bins - 1).astype(np.int64)


def bin_starts(columns: list[np.ndarray], n_bins: int) -> tuple[np.ndarray, np.ndarray]:
    """`quantile_bins` for many columns' weights, laid end to end so that one search serves all.

    Returns (n_columns, n_bins) the place of each bin's first value, and the bin's weight.
    """
    ranks = np.concatenate([[0], *columns]).cumsum()
    ends = np.cumsum([0, *map(len, columns)])
    before, totals = ranks[ends[:-1], None], np.diff(ranks[ends])[:, None]
    cuts = before + totals * (np.arange(1, n_bins) - _ROUNDING) / n_bins
    inner = (ranks[:-1] + ranks[1:]).searchsorted(2 * cuts)
    edges = np.column_stack([ends[:-1], inner, ends[1:]])
    return edges[:, :-1], np.diff(ranks[edges])


def bin_values(values: np.ndarray, n_bins: int) -> np.ndarray:
    """The quantile bin of each of these equally weighted values."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return quantile_bins(counts, n_bins)[codes]
