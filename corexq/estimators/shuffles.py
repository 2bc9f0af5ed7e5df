"""Permutations that keep what is conditioned on."""

import numpy as np

from corexq.estimators.columns import Variable, cell_sizes, joint_codes

_LARGEST_STRATUM = 7  # rows; small enough to be alike, and halving leaves 4 to shuffle


def shuffle_within(strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Row numbers in a random order that moves rows only inside their own stratum.

    Parameters
    ----------
    strata : ndarray of shape (n_rows,)
        An integer per row.
    rng : Generator

    Returns
    -------
    ndarray of shape (n_rows,)

    Examples
    --------
    >>> import numpy as np
    >>> from corexq.estimators import shuffle_within
    >>> strata = np.array([0, 1, 0, 1, 2])
    >>> strata[shuffle_within(strata, np.random.default_rng(0))].tolist()
    [0, 1, 0, 1, 2]
    """
    if strata.min() >= 0 and strata.max() < 2**16:
        strata = strata.astype(np.uint16)  # numpy sorts these in linear time
    mixed = rng.permutation(len(strata))
    rows = np.empty_like(mixed)
    rows[np.argsort(strata, kind="stable")] = mixed[np.argsort(strata[mixed], kind="stable")]
    return rows


def rank_within(strata: np.ndarray, *keys: np.ndarray) -> np.ndarray:
    """Each row's rank, from 0, in its stratum: by each key in turn, then as listed."""
    order = np.lexsort((*reversed(keys), strata))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])
    return ranks


def similar_rows(given: Variable, n_rows: int) -> np.ndarray:
    """Strata whose rows are equal in the discrete columns and close in the continuous ones."""
    strata = joint_codes((column.codes for column in given if column.discrete), n_rows)
    continuous = [column.scores for column in given if not column.discrete]
    depth = 0
    while continuous and (sizes := cell_sizes(strata)).max() > _LARGEST_STRATUM:
        ranks = rank_within(strata, continuous[depth % len(continuous)])
        upper_half = (ranks >= sizes // 2) & (sizes > _LARGEST_STRATUM)
        strata = joint_codes([strata, upper_half], n_rows)
        depth += 1
    return strata
