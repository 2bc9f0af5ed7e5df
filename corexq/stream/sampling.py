"""Bounded samples and held-out parts that depend on the rows, not on their order or batching."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

from corexq.stream.hashing import hash_dense_rows, uniform
from corexq.stream.rows import Rows

_BUCKETS = 2**18  # few enough to add up cheaply, and enough that a common row stands out
_FOLDS = 4
_HELD_OUT_ROWS = 2_200  # with this many, one more part seldom changes the size chosen
_DENSE_CELLS = 10_000_000  # 80 MB
_FEWEST_DENSE_ROWS = 500  # fewer show only the strongest links, however wide the table


class Sampleable(Protocol):
    """Weighted rows that can be told apart by their content."""

    @property
    def weights(self) -> np.ndarray: ...
    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self: ...
    def hashes(self, seed: int) -> np.ndarray: ...
    def take(self, rows: np.ndarray, weights: np.ndarray) -> Self: ...


Part = TypeVar("Part", bound=Sampleable)


class DenseRows(NamedTuple):
    """Rows of numbers, with NaN for gaps."""

    values: np.ndarray
    weights: np.ndarray

    @classmethod
    def stack(cls, parts: Sequence["DenseRows"]) -> "DenseRows":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.weights.nbytes

    def hashes(self, seed: int) -> np.ndarray:
        return hash_dense_rows(self.values, seed)

    def take(self, rows: np.ndarray, weights: np.ndarray) -> "DenseRows":
        return DenseRows(self.values[rows], weights)


def rows_within_budget(n_columns: int, most: int) -> int:
    """How many dense rows of this width a sample may hold."""
    return int(np.clip(_DENSE_CELLS // n_columns, min(_FEWEST_DENSE_ROWS, most), most))


def sample(rows: Rows[Part], size: float, seed: int) -> Part:
    """Rows that weigh about `size` in all, or all rows, with identical ones merged into one.

    Identical rows hash alike and so come in or stay out together. A first pass finds the
    rows that are very common; those are taken more surely, with their weight scaled to match.
    With an infinite `size` that pass is spared.
    """
    loads = rows.sum(_bucket_loads, seed) if size < np.inf else np.ones(1)
    if (share := size / loads.sum()) < 1 - 1e-9:
        background = np.median(loads)
        chances = (share * np.maximum(loads - background - 4 * np.sqrt(background), 1)).clip(max=1)
        parts = rows.sum(_chosen, chances, share, seed)
        if len(parts) == 1:  # merged already
            return parts[0]
    else:
        parts = rows.sum(lambda part: [part])
    return merged(type(parts[0]).stack(parts), seed)


def folds(weights: np.ndarray, seed: int, unit: float = 1) -> list[np.ndarray]:
    """Held-out weights for merged rows: one quarter of them, or more quarters if they are few.

    A row of weight w stands for w / unit observations, and each goes its own way. Otherwise a
    table with few distinct rows would hold out only patterns that training never saw.
    """
    copies = np.maximum(np.rint(weights / unit), 1).astype(np.int64)
    shares = np.random.default_rng(seed).multinomial(copies, [1 / _FOLDS] * _FOLDS).T / copies
    wanted = math.ceil(_HELD_OUT_ROWS * _FOLDS / weights.sum())
    return [weights * share for share in shares[:wanted] if 0 < share.mean() < 1]


def _bucket_loads(part: Sampleable, seed: int) -> np.ndarray:
    return np.bincount(_bucket(part.hashes(seed)), part.weights, _BUCKETS)


def _bucket(hashes: np.ndarray) -> np.ndarray:
    return (hashes % np.uint64(_BUCKETS)).astype(np.intp)


def _chosen(part: Part, chances: np.ndarray, share: float, seed: int) -> list[Part]:
    hashes = part.hashes(seed)
    chance = chances[_bucket(hashes)]
    keep = uniform(hashes) < chance
    return [merged(part.take(keep, (part.weights * share / chance)[keep]), seed)]


def merged(part: Part, seed: int) -> Part:
    """Identical rows as one, with all their weight."""
    order = (hashes := part.hashes(seed)).argsort()
    starts = np.flatnonzero(np.diff(hashes[order], prepend=~hashes[order[:1]]))
    return part.take(order[starts], np.add.reduceat(part.weights[order], starts, dtype=float))
