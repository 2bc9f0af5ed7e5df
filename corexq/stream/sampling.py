"""Bounded samples and held-out parts that depend on the rows, not on their order or batching."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from corexq.stream.batch import Batch
from corexq.stream.hashing import hash_dense_rows, hash_sparse_rows, uniform
from corexq.stream.rows import Rows

_BUCKETS = 2**18
_FOLDS = 4
_HELD_OUT_ROWS = 2_200


def sample(rows: Rows[Batch], share: float, seed: int) -> Batch:
    """About `share` of the rows' total weight, with identical rows merged into one.

    Identical rows hash alike and so come in or stay out together. A first pass finds the
    rows that are very common; those are taken more surely, with their weight scaled to match.
    """
    repeats = np.ones(_BUCKETS)
    if share < 1:
        loads = rows.sum(_bucket_loads, seed)
        background = np.median(loads)
        repeats = np.maximum(loads - background - 4 * np.sqrt(background), 1)
    chances = np.minimum(share * repeats, 1)
    return _merged(Batch.stack(rows.sum(_chosen, chances, min(share, 1), seed)), seed)


class DenseSample(NamedTuple):
    """Distinct rows of numbers, in order of their hashes."""

    values: np.ndarray
    weights: np.ndarray
    hashes: np.ndarray


def dense_sample(rows: Rows[tuple[np.ndarray, np.ndarray]], size: int, seed: int) -> DenseSample:
    """Of parts that are (values, weights), the `size` distinct rows with the smallest hashes."""
    return rows.fold(partial(_smallest_of_both, size=size), _hashed, size, seed)


def folds(weights: np.ndarray, seed: int, unit: float = 1) -> list[np.ndarray]:
    """Held-out weights for merged rows: one quarter of them, or more quarters if they are few.

    A row of weight w stands for w / unit observations, and each goes its own way. Otherwise a
    table with few distinct rows would hold out only patterns that training never saw.
    """
    copies = np.maximum(np.rint(weights / unit), 1).astype(np.int64)
    shares = np.random.default_rng(seed).multinomial(copies, [1 / _FOLDS] * _FOLDS).T / copies
    wanted = math.ceil(_HELD_OUT_ROWS * _FOLDS / weights.sum())
    return [weights * share for share in shares[:wanted] if 0 < share.mean() < 1]


def _hashed(part: tuple[np.ndarray, np.ndarray], size: int, seed: int) -> DenseSample:
    return _smallest(*part, hash_dense_rows(part[0], seed), size=size)


def _smallest_of_both(left: DenseSample, right: DenseSample, size: int) -> DenseSample:
    if len(left.hashes) == size:
        right = DenseSample(*(field[right.hashes <= left.hashes[-1]] for field in right))
    values, weights, hashes = map(np.concatenate, zip(left, right, strict=True))
    return _smallest(values, weights, hashes, size)


def _smallest(
    values: np.ndarray, weights: np.ndarray, hashes: np.ndarray, size: int
) -> DenseSample:
    distinct, first, pattern = np.unique(hashes, return_index=True, return_inverse=True)
    return DenseSample(values[first[:size]], np.bincount(pattern, weights)[:size], distinct[:size])


def _bucket_loads(batch: Batch, seed: int) -> np.ndarray:
    return np.bincount(_bucket(hash_sparse_rows(batch.matrix, seed)), batch.weights, _BUCKETS)


def _bucket(hashes: np.ndarray) -> np.ndarray:
    return (hashes % np.uint64(_BUCKETS)).astype(np.intp)


def _chosen(batch: Batch, chances: np.ndarray, share: float, seed: int) -> list[Batch]:
    hashes = hash_sparse_rows(batch.matrix, seed)
    chance = chances[_bucket(hashes)]
    keep = uniform(hashes) < chance
    return [_merged(batch.take(keep, (batch.weights * share / chance)[keep]), seed)]


def _merged(batch: Batch, seed: int) -> Batch:
    hashes = hash_sparse_rows(batch.matrix, seed)
    _, first, pattern = np.unique(hashes, return_index=True, return_inverse=True)
    return batch.take(first, np.bincount(pattern, batch.weights, len(first)))
