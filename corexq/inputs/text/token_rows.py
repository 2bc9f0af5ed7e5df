"""Documents as numbered tokens, so that each text is cut up only once."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy import sparse

from corexq.inputs.sources import Chunk
from corexq.inputs.text.documents import are_answered, texts_of

_LONG_DOCUMENT = 300  # distinct words


class Tokens(NamedTuple):
    """One chunk of texts, over a vocabulary of its own."""

    numbers: np.ndarray  # (n_tokens,) positions in `words`, document after document
    offsets: np.ndarray  # (n_documents + 1,)
    words: list[str]
    chunk: Chunk  # without its texts

    @classmethod
    def of(cls, chunk: Chunk, find: Callable[[str], list[str]], in_order: bool) -> "Tokens":
        """Only phrases need the words in order. Without it, repeats are left out."""
        known: dict[str, int] = defaultdict(count().__next__)
        numbers, offsets = array("i"), array("i", [0])
        texts = texts_of(chunk)
        for text in texts:
            numbers.extend(map(known.__getitem__, find(text) if in_order else set(find(text))))
            offsets.append(len(numbers))
        rest = chunk._replace(data=None, beside={**chunk.beside, "answered": are_answered(texts)})
        return cls(np.array(numbers), np.array(offsets), list(known), rest)

    @property
    def nbytes(self) -> int:
        beside = sum(values.nbytes for values in self.chunk.beside.values())
        return self.numbers.nbytes + 70 * len(self.words) + beside

    @property
    def rows(self) -> np.ndarray:
        """(n_tokens,) each token's document."""
        return np.arange(len(self.offsets) - 1, dtype=np.int32).repeat(np.diff(self.offsets))

    def presence(self, rows: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
        """Which columns each document has. A negative column is none."""
        kept = columns >= 0
        entries = np.ones(kept.sum(), bool), (rows[kept], columns[kept].astype(np.int32))
        # Going by way of columns sorts each row in linear time.
        return sparse.csc_array(entries, shape=(len(self.offsets) - 1, width)).tocsr()

    def counted(self) -> tuple[Counter[str], float, float]:
        """The votes of the documents that have each word, all votes, and the number of voters.

        A long document has only part of a vote. Otherwise a handful of dumps or lists would put
        thousands of words into the vocabulary, and then be its strongest topic.
        """
        matrix = self.presence(self.rows, self.numbers, len(self.words))
        lengths = np.diff(matrix.indptr)
        voters = self.chunk.weights * (lengths > 0)
        # Binary fractions add up exactly, however the documents are cut into chunks.
        votes = voters * np.ceil(256 * _LONG_DOCUMENT / lengths.clip(min=_LONG_DOCUMENT)) / 256
        counts = dict(zip(self.words, (matrix.T @ votes).tolist(), strict=True))
        return Counter(counts), float(votes.sum()), float(voters.sum())
