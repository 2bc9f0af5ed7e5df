"""Documents as passages of numbered tokens, so that each text is cut up only once."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import compress, count, groupby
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
from corexq.inputs.text.passages import SHORT_TEXT, Spans, passage_spans, single_spaced, trimmed

_LONG_DOCUMENT = 200  # distinct words, without function words

_ASIDE = 20  # characters, of a clause such as "Not sure," before the answer itself
_AROUND = punctuation + whitespace


class Reader(NamedTuple):
    """How texts are cut into passages, and those into words."""

    find: Callable[[str], list[str]]  # a `WordFinder`, or the analyzer of the user's vectoriser
    conjunctions: tuple[str, ...] | None  # None leaves each text one passage

    def cleaned(self, text: str) -> str:
        return self.find.cleaned(text) if isinstance(self.find, WordFinder) else text

    def passages(self, texts: list[str], answered: np.ndarray) -> tuple[list[str], Spans]:
        """The texts with spaces for all that is not to be read, and their passages."""
        is_read = (answered | (getattr(self.find, "edition", 3) < 3)).tolist()
        pairs = zip(texts, is_read, strict=True)
        texts = [self.cleaned(text) if read else " " * len(text) for text, read in pairs]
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

    def spans(self, texts: list[str], batch: Documents) -> Iterator[tuple[str, int, int]]:
        """For each passage of the texts' batch: its cleaned text, and where it lies in that."""
        spans = batch.passages.beside["spans"].tolist()
        for row, places in groupby(range(len(spans)), batch.owners.__getitem__):
            text = self.cleaned(texts[row])
            yield from ((text, *trimmed(text, *spans[place])) for place in places)

    def cleaned_passages(self, texts: list[str], batch: Documents) -> list[str]:
        """Without markup or boilerplate, and with single spaces."""
        return [single_spaced(text[start:end]) for text, start, end in self.spans(texts, batch)]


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
    def passages(self) -> np.ndarray:
        """(n_tokens,) each token's passage."""
        return np.arange(len(self.owners), dtype=np.int32).repeat(np.diff(self.offsets))

    @property
    def rows(self) -> np.ndarray:
        """(n_tokens,) each token's document."""
        return self.owners.repeat(np.diff(self.offsets))

    def presence(self, rows: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
        """Which columns each document has."""
        return presence(rows, columns, (len(self.chunk.weights), width))

    def votes(self, kinds: np.ndarray, n_kinds: int) -> tuple[np.ndarray, float, float]:
        """The votes of the documents that have each kind of word, all votes, and their number.

        A long document has only part of a vote. Otherwise a handful of dumps or lists would put
        thousands of words into the vocabulary, and then be its strongest topic.
        """
        matrix = self.presence(self.rows, kinds[self.numbers], n_kinds)
        lengths = np.diff(matrix.indptr)
        voters = self.chunk.weights * (lengths > 0)
        # Binary fractions add up exactly, however the documents are cut into chunks.
        votes = voters * np.ceil(256 * _LONG_DOCUMENT / lengths.clip(min=_LONG_DOCUMENT)) / 256
        return matrix.T @ votes, float(votes.sum()), float(voters.sum())


def presence(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """Which columns each row has. A negative column is none."""
    kept = np.flatnonzero(columns >= 0)
    entries = np.ones(len(kept), bool), (rows[kept], columns[kept].astype(np.int32))
    # Going by way of columns sorts each row in linear time.
    return sparse.csc_array(entries, shape=shape).tocsr()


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
