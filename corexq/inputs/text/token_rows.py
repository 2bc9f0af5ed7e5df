"""Documents as passages of numbered tokens, so that each text is cut up only once."""

import sys
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import compress, count
from string import punctuation, whitespace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from corexq.common.wording import gives_no_answer
from corexq.engine.topics.documents import Documents
from corexq.inputs.sources import Chunk
from corexq.inputs.text.documents import are_answered, texts_of
from corexq.inputs.text.finding import Numbered, WordFinder
from corexq.inputs.text.memory import remembered
from corexq.inputs.text.passages import SHORT_TEXT, Spans, passage_spans

_LONG_DOCUMENT = 200  # distinct words, without function words

_ASIDE = 20  # characters, of a clause such as "Not sure," before the answer itself
_AROUND = punctuation + whitespace


class Reader(NamedTuple):
    """How texts are cut into passages, and those into words."""

    find: Callable[[str], list[str]]  # a `WordFinder`, or the analyzer of the user's vectoriser
    conjunctions: tuple[str, ...] | None  # None leaves each text one passage

    def cleaned(self, texts: list[str]) -> list[str]:
        if not isinstance(self.find, WordFinder):
            return texts
        changed = remembered(_Changed.of, texts, self.find)
        return list(map(changed.get, count(), texts))

    def passages(self, texts: list[str], answered: np.ndarray) -> tuple[list[str], Spans]:
        """The texts with spaces for all that is not to be read, and their passages."""
        is_read = (answered | (getattr(self.find, "edition", 3) < 3)).tolist()
        pairs = zip(self.cleaned(texts), is_read, strict=True)
        texts = [text if read else " " * len(text) for text, read in pairs]
        passages = passage_spans(texts, self.conjunctions)
        owners, lengths = passages.owners, passages.lengths
        has_clauses = (np.bincount(owners) > 1) & (np.bincount(owners, lengths) <= SHORT_TEXT)
        short = np.flatnonzero(has_clauses[owners] & (lengths <= _ASIDE))
        clauses = [clause.strip(_AROUND) for clause in passages.texts(texts, short)]
        asides = set(filter(gives_no_answer, set(clauses) - {""}))
        for place in compress(short, map(asides.__contains__, clauses)):
            text, (start, end) = texts[owners[place]], passages.bounds[place]
            texts[owners[place]] = text[:start].ljust(end) + text[end:]
        return texts, passages

    def read(
        self, texts: list[str], batch: Documents, which: np.ndarray
    ) -> tuple[Spans, list[str]]:
        """Some passages of the texts' batch, trimmed, and without markup or boilerplate."""
        texts, bounds = self.cleaned(texts), batch.passages.beside["spans"]
        return Spans(batch.owners[which], bounds[which]).trimmed(texts)


class _Changed(dict[int, str]):
    """The cleaned texts that differ from their originals, by row."""

    @classmethod
    def of(cls, texts: list[str], find: WordFinder) -> "_Changed":
        cleaned = enumerate(map(find.cleaned, texts))
        return cls((row, text) for row, text in cleaned if text != texts[row])

    @cached_property
    def nbytes(self) -> int:
        return sum(map(sys.getsizeof, self.values()))


class Tokens(NamedTuple):
    """One chunk of texts, over a vocabulary of its own."""

    numbers: np.ndarray  # (n_tokens,) positions in `words`, passage after passage
    offsets: np.ndarray  # (n_passages + 1,)
    words: list[str]
    spans: np.ndarray  # (n_passages, 2) where each starts and ends in its text
    owners: np.ndarray  # (n_passages,) each one's document; a blank document has one passage
    chunk: Chunk  # without its texts

    @classmethod
    def of(cls, chunk: Chunk, reader: Reader) -> "Tokens":
        tokens = remembered(_cut, texts_of(chunk), reader)
        beside = {**chunk.beside, **tokens.chunk.beside}
        return tokens._replace(chunk=chunk._replace(data=None, beside=beside))

    @property
    def nbytes(self) -> int:
        beside = sum(values.nbytes for values in self.chunk.beside.values())
        return self.numbers.nbytes + 70 * len(self.words) + 20 * len(self.spans) + beside

    @property
    def document_offsets(self) -> np.ndarray:
        """(n_documents + 1,)"""
        return self.offsets[self.owners.searchsorted(np.arange(len(self.chunk.weights) + 1))]

    @property
    def weights(self) -> np.ndarray:
        """(n_tokens,) that of each token's document."""
        return self.chunk.weights.repeat(np.diff(self.document_offsets))

    @property
    def occurrences(self) -> np.ndarray:
        """(n_words,) the weight of each one's tokens."""
        counts, weights = np.zeros(len(self.words)), self.chunk.weights
        np.add.at(counts, self.numbers, 1.0 if (weights == 1).all() else self.weights)
        return counts

    def presence(self, columns: np.ndarray, width: int) -> sparse.csc_array:
        """Which of the tokens' columns each document has."""
        return presence(columns, self.document_offsets, width)

    def votes(self, kinds: np.ndarray, n_kinds: int) -> tuple[np.ndarray, float, float]:
        """The votes of the documents that have each kind of word, all votes, and their number.

        A long document has only part of a vote. Otherwise a handful of dumps or lists would put
        thousands of words into the vocabulary, and then be its strongest topic.
        """
        matrix = self.presence(kinds[self.numbers], n_kinds)
        lengths = np.bincount(matrix.indices, minlength=matrix.shape[0])
        voters = self.chunk.weights * (lengths > 0)
        # Binary fractions add up exactly, however the documents are cut into chunks.
        votes = voters * np.ceil(256 * _LONG_DOCUMENT / lengths.clip(min=_LONG_DOCUMENT)) / 256
        return matrix.T @ votes, float(votes.sum()), float(voters.sum())


def presence(columns: np.ndarray, offsets: np.ndarray, width: int) -> sparse.csc_array:
    """Which columns each run of tokens has. A negative column is none."""
    kept = np.flatnonzero(columns >= 0)
    indices, indptr = columns.take(kept), kept.searchsorted(offsets)
    entries = np.ones(len(kept), bool), np.asarray(indices, np.int32), indptr.astype(np.int32)
    matrix = sparse.csr_array(entries, (len(offsets) - 1, width)).tocsc()  # sorts in linear time
    matrix.sum_duplicates()
    return matrix


def _cut(texts: list[str], reader: Reader) -> Tokens:
    answered = are_answered(texts)
    texts, passages = reader.passages(texts, answered)
    if isinstance(reader.find, WordFinder):
        numbered = reader.find.numbered(texts, passages)
    else:
        numbered = _numbered(map(reader.find, passages.texts(texts)))
    chunk = Chunk(None, np.empty(0), None, {"answered": answered})
    return Tokens(*numbered, passages.bounds, passages.owners, chunk)


def _numbered(documents: Iterable[list[str]]) -> Numbered:
    known: dict[str, int] = defaultdict(count().__next__)
    numbers, offsets = array("i"), array("i", [0])
    for words in documents:
        numbers.extend(map(known.__getitem__, words))
        offsets.append(len(numbers))
    return Numbered(np.array(numbers), np.array(offsets), list(known))
