"""Documents as passages of numbered tokens, so that each text is cut up only once."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import count, groupby, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from corexq.common.wording import gives_no_answer
from corexq.engine.topics.documents import Documents
from corexq.inputs.sources import Chunk
from corexq.inputs.text.documents import are_answered, texts_of
from corexq.inputs.text.memory import remembered
from corexq.inputs.text.passages import SHORT_TEXT, passage_starts, single_spaced, trimmed
from corexq.inputs.text.tokens import NEXT_PASSAGE, WordFinder, restored

_LONG_DOCUMENT = 200  # distinct words, without function words

_ASIDE = 20  # characters, of a clause such as "Not sure," before the answer itself

_Numbered = tuple[np.ndarray, np.ndarray, list[str]]  # the first fields of `Tokens`


class Reader(NamedTuple):
    """How texts are cut into passages, and those into words."""

    find: Callable[[str], list[str]]  # a `WordFinder`, or the analyzer of the user's vectoriser
    conjunctions: tuple[str, ...] | None  # None leaves each text one passage

    def cleaned(self, text: str) -> str:
        return self.find.cleaned(text) if isinstance(self.find, WordFinder) else text

    def passages(self, text: str, is_answer: bool) -> tuple[list[int], list[str]]:
        """Where each starts and the last ends, and what is to be read of each."""
        if not is_answer and getattr(self.find, "edition", 3) > 2:
            return [0, len(text)], [""]
        text = self.cleaned(text)
        starts = [0] if self.conjunctions is None else passage_starts(text, self.conjunctions)
        starts.append(len(text))
        passages = [text[start:end] for start, end in pairwise(starts)]
        if len(passages) > 1 and len(text) <= SHORT_TEXT:
            passages = ["" if len(p) <= _ASIDE and gives_no_answer(p) else p for p in passages]
        return starts, passages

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
    find, bounds, counts, read = reader.find, array("i"), array("i"), []
    answered = are_answered(texts)
    for starts, passages in map(reader.passages, texts, answered.tolist()):
        bounds.extend(starts)
        counts.append(len(passages))
        read += [find.spaced(passages)] if isinstance(find, WordFinder) else passages
    numbered = (
        _numbered_at_once(read) if isinstance(find, WordFinder) else _numbered(map(find, read))
    )
    owners = np.arange(len(texts), dtype=np.int32).repeat(counts)
    spans = np.array(bounds)[(np.arange(len(owners)) + owners)[:, None] + [0, 1]]
    return Tokens(*numbered, spans, owners, Chunk(None, np.empty(0), None, {"answered": answered}))


def _numbered(documents: Iterable[list[str]]) -> _Numbered:
    known: dict[str, int] = defaultdict(count().__next__)
    numbers, offsets = array("i"), array("i", [0])
    for words in documents:
        numbers.extend(map(known.__getitem__, words))
        offsets.append(len(numbers))
    return np.array(numbers), np.array(offsets), list(known)


def _numbered_at_once(spaced: list[str]) -> _Numbered:
    """`_numbered`, without making a Python string of each token."""
    tokens = pc.ascii_split_whitespace(
        pa.array([f"{NEXT_PASSAGE} {words}" for words in spaced], pa.large_string())
    ).flatten()
    encoded = tokens.filter(pc.not_equal(tokens, "")).dictionary_encode()
    # The very first token begins a passage, so number 0 is the mark between passages.
    numbers = np.asarray(encoded.indices) - 1
    marks = np.append(np.flatnonzero(numbers < 0), len(numbers))
    words = list(map(restored, encoded.dictionary[1:].to_pylist()))
    return numbers[numbers >= 0], marks - np.arange(len(marks)), words
