"""A batch of documents: their words, and what else is known of each."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from corexq.stream.batch import Batch
from corexq.stream.hashing import hash_dense_rows, scramble

# Distinct words, on average. That is two or three sentences, which seldom change their subject.
SHORT_DOCUMENT = 25
_SUMS = 16  # of runs of dimensions, which tell vectors apart at a fraction of the cost
_LOW_BITS = np.uint64(2**32 - 1)


class Documents(Batch):
    """Rows of present words. `beside` may hold these arrays, with an entry per document:

    - "vectors": its embedding, of length 1, or zeros if it is blank;
    - "known": the position of its known topic, or -1;
    - "hints": what the known documents suggest of it (see `known`);
    - "answered": whether it has any text at all;
    - "unknown": how many of its words the vocabulary lacks.
    """

    def __init__(
        self,
        matrix: sparse.csr_array,
        weights: np.ndarray,
        device: str = "cpu",
        beside: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        super().__init__(matrix, weights, device)
        self.beside = dict(beside or {})

    @classmethod
    def stack(cls, batches: Sequence[Any]) -> "Documents":
        if len(batches) == 1:
            return batches[0]
        words, names = Batch.stack(batches), batches[0].beside
        beside = {name: np.concatenate([b.beside[name] for b in batches]) for name in names}
        return cls(words.matrix, words.weights, words.device, beside)

    def __reduce__(self) -> tuple[Any, ...]:
        return Documents, (self.matrix, self.weights, self.device, self.beside)

    @property
    def nbytes(self) -> int:
        return super().nbytes + sum(values.nbytes for values in self.beside.values())

    def take(self, rows: np.ndarray | slice, weights: np.ndarray | None = None) -> "Documents":
        words = super().take(rows, weights)
        beside = {name: values[rows] for name, values in self.beside.items()}
        return Documents(words.matrix, words.weights, self.device, beside)

    def hashes(self, seed: int) -> np.ndarray:
        hashes = super().hashes(seed)
        if "known" in self.beside:
            hashes = scramble(hashes + self.beside["known"].astype(np.uint64))
        if not self.vectors.shape[1]:
            return hashes
        # Vectors set the order, since one new word changes the hash of every row of words. They
        # are rounded, since an embedder's last digits depend on which texts it was given together.
        vectors = self.beside["vectors"]
        sums = np.add.reduceat(
            vectors, range(0, vectors.shape[1], -(-vectors.shape[1] // _SUMS)), 1
        )
        leading = hash_dense_rows(sums.round(2), seed)
        return leading & ~_LOW_BITS | hashes & _LOW_BITS

    def with_beside(self, **arrays: np.ndarray) -> "Documents":
        return Documents(self.matrix, self.weights, self.device, self.beside | arrays)

    def with_vectors(self, vectors: Tensor) -> "Documents":
        return self.with_beside(vectors=vectors.cpu().numpy())

    @cached_property
    def vectors(self) -> Tensor:
        """(n_documents, n_dimensions) float32, with no columns if there are no embeddings."""
        found = self.beside.get("vectors", np.zeros((len(self), 0), np.float32))
        return torch.as_tensor(found, device=self.device)

    @cached_property
    def lengths(self) -> Tensor:
        return n_words(self)

    @cached_property
    def is_filled(self) -> Tensor:
        """(n_documents,) True where there is a word or a vector."""
        return (self.lengths > 0) | (self.vectors != 0).any(1)


def n_words(batch: Batch) -> Tensor:
    """(n_documents,) float32: the number of distinct words."""
    return torch.tensor(np.diff(batch.matrix.indptr), dtype=torch.float32, device=batch.device)
