"""Documents as numbered tokens, so that each text is cut up only once."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import count
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from corexq.inputs.sources import Chunk
from corexq.inputs.text.documents import are_answered, texts_of
from corexq.inputs.text.memory import remembered
from corexq.inputs.text.tokens import WordFinder, restored

_LONG_DOCUMENT = 300  # distinct words

_Numbered = tuple[np.ndarray, np.ndarray, list[str]]  # the first fields of `Tokens`
_NO_CHUNK = Chunk(None, np.empty(0), None)


class Tokens(NamedTuple):
    """One chunk of texts, over a vocabulary of its own."""

    numbers: np.ndarray  # (n_tokens,) positions in `words`, document after document
    offsets: np.ndarray  # (n_documents + 1,)
    words: list[str]
    chunk: Chunk  # without its texts

    @classmethod
    def of(cls, chunk: Chunk, find: Callable[[str], list[str]], in_order: bool) -> "Tokens":
        """Only phrases need the words in order. Without it, repeats are left out."""
        texts = texts_of(chunk)
        rest = chunk._replace(data=None, beside={**chunk.beside, "answered": are_answered(texts)})
        return remembered(_cut, texts, find, in_order)._replace(chunk=rest)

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


def _cut(texts: list[str], find: Callable[[str], list[str]], in_order: bool) -> Tokens:
    if isinstance(find, WordFinder):
        numbered = _numbered_at_once([find.spaced(text, in_order) for text in texts])
    else:
        numbered = _numbered(map(find, texts))
    tokens = Tokens(*numbered, _NO_CHUNK)
    if in_order:
        return tokens
    matrix = tokens.presence(tokens.rows, tokens.numbers, len(tokens.words))
    return tokens._replace(numbers=matrix.indices, offsets=matrix.indptr)


def _numbered(documents: Iterable[list[str]]) -> _Numbered:
    known: dict[str, int] = defaultdict(count().__next__)
    numbers, offsets = array("i"), array("i", [0])
    for words in documents:
        numbers.extend(map(known.__getitem__, words))
        offsets.append(len(numbers))
    return np.array(numbers), np.array(offsets), list(known)


def _numbered_at_once(spaced: list[str]) -> _Numbered:
    """`_numbered`, without making a Python string of each token."""
    documents = pc.ascii_split_whitespace(pa.array(spaced, pa.large_string()))
    tokens = documents.flatten()
    is_token = pc.not_equal(tokens, "")  # a space at either end leaves an empty one
    encoded = tokens.filter(is_token).dictionary_encode()
    gaps, offsets = np.flatnonzero(~np.asarray(is_token)), documents.offsets.to_numpy()
    words = list(map(restored, encoded.dictionary.to_pylist()))
    return np.array(encoded.indices), offsets - gaps.searchsorted(offsets), words
