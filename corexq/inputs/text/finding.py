"""The words of many texts at once, as numbers, without a Python string for each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from corexq.inputs.text.boilerplate import SkippedLines
from corexq.inputs.text.markup import without_encoded_data, without_markup
from corexq.inputs.text.passages import Spans, passage_spans, rule_ends
from corexq.inputs.text.tokens import normalised, term_pattern, words_and_names

_BLOCK = 1_000_000  # characters, whose arrays stay in the cache
_BREAK = "0"  # no word, so no phrase runs across it
_ENDS_OF_PHRASES = (",.?!;:", " "), ("\n", "")
# A table for bytes.translate: 1 for all that may be part of a word, or of a name such as "c#".
_IS_IN_RUN = bytes(bool(re.match(rb"[\w#+\x80-\xff]", bytes([byte]))) for byte in range(256))
_LEADING_DOT = re.compile(rb"\.net")


class Numbered(NamedTuple):
    numbers: np.ndarray  # (n_tokens,) positions in `words`, passage after passage
    offsets: np.ndarray  # (n_passages + 1,)
    words: Any  # a list or, for runs, an Arrow array


@dataclass(frozen=True)
class WordFinder:
    """From raw text to its candidate words in order, then those of `terms` that it has."""

    # Normalised, and may be what `words_of` would cut up: "space shuttle", "3.5".
    terms: tuple[str, ...] = ()
    # The format of the model that it reads for. The first read markup as text and "c++" as "c".
    edition: int = 3
    skipped: SkippedLines = SkippedLines()  # noqa: RUF009
    has_breaks: bool = False  # whether a token marks where a phrase must end

    def __call__(self, *texts: str) -> list[str]:
        cleaned = list(map(self.cleaned, texts))
        numbers, _, words = self.numbered(cleaned, passage_spans(cleaned, None))
        return [words[number] for number in numbers.tolist()]

    def cleaned(self, text: str) -> str:
        """With spaces for all that is not to be read, so that the rest stays in its place."""
        text = self.skipped.removed(text)
        return without_encoded_data(text if self.edition == 1 else without_markup(text))

    def numbered(self, texts: list[str], passages: Spans) -> Numbered:
        """Texts are cut at ASCII marks, and then each distinct run is cut into its words."""
        blocks = [self._runs(*block) for block in _blocks(texts, passages)]
        distinct = pa.concat_arrays([block.words for block in blocks]).dictionary_encode()
        parts, words = self._words(distinct.dictionary)
        extra = np.arange(len(distinct.dictionary), parts.shape[0])
        rows = np.split(np.asarray(distinct.indices), np.cumsum([len(b.words) for b in blocks]))
        numbers, counts = [], [np.zeros(1, np.int32)]
        for block, own in zip(blocks, rows, strict=False):
            tokens = parts[np.append(own, extra)[block.numbers]]
            numbers.append(tokens.indices)
            counts.append(np.diff(tokens.indptr[block.offsets]))
        return Numbered(
            np.concatenate(numbers), np.concatenate(counts).cumsum(dtype=np.int32), words
        )

    def _runs(self, texts: list[str], passages: Spans) -> Numbered:
        """The break and the terms are numbered after the distinct runs."""
        firsts = np.cumsum([0, *(len(text) + 1 for text in texts)])
        marked, marks = rule_ends(texts, np.full(len(texts), self.has_breaks), _ENDS_OF_PHRASES)
        starts = np.append(firsts[passages.owners] + passages.starts, firsts[-1])
        (numbers, offsets, runs), breaks = _cut_at_marks(
            texts, starts, np.sort(firsts[marked] + marks)
        )
        # A term comes last in its passage, after a break.
        places, terms = np.array(sorted(self._found(texts, passages)), int).reshape(-1, 2).T
        places, terms = places.repeat(2), np.column_stack([0 * terms, 1 + terms])
        extra = len(runs) + np.append(0 * breaks, terms)
        numbers = np.insert(numbers, np.append(breaks, offsets[places + 1]), extra)
        offsets[1:] += breaks.searchsorted(offsets[1:], "right")
        return Numbered(numbers, offsets + places.searchsorted(np.arange(len(offsets))), runs)

    def _words(self, runs: pa.Array) -> tuple[sparse.csr_array, list[str]]:
        """A row with the words of each run in order, then one for the break and for each term."""
        is_plain = np.append(pc.ascii_is_alnum(runs), [True] * (1 + len(self.terms)))
        whole = np.array([*runs.to_pylist(), _BREAK, *self.terms], object)
        counts, cut = np.ones(len(whole), np.int32), []
        for row in np.flatnonzero(~is_plain).tolist():
            cut += (own := words_and_names(normalised(whole[row]), self.edition))
            counts[row] = len(own)
        flat = whole.repeat(counts)
        flat[~is_plain.repeat(counts)] = cut
        columns, words = pd.factorize(flat)
        ends = np.append(0, counts.cumsum()).astype(np.int32)
        entries = np.ones(len(flat), bool), columns.astype(np.int32), ends
        return sparse.csr_array(entries, (len(whole), len(words))), words.tolist()

    def _found(self, texts: list[str], passages: Spans) -> Iterator[tuple[int, int]]:
        """The passage where each match begins, and its term. "Law and order" lies in two."""
        firsts = passages.owners.searchsorted(np.arange(len(texts)))
        for row, text in enumerate(texts if self.terms else ()):
            text = normalised(text)
            for term, (head, pattern) in enumerate(self._searches):
                if head in text and (starts := [m.start() for m in pattern.finditer(text)]):
                    last = passages.owners.searchsorted(row, "right")
                    own = (texts[row][a:b] for a, b in passages.bounds[firsts[row] : last].tolist())
                    ends = np.cumsum([len(normalised(passage)) for passage in own])[:-1]
                    yield from ((firsts[row] + n, term) for n in ends.searchsorted(starts, "right"))

    @cached_property
    def _searches(self) -> list[tuple[str, re.Pattern[str]]]:
        return [(term.split()[0], term_pattern(term)) for term in self.terms]


def _blocks(texts: list[str], passages: Spans) -> Iterator[tuple[list[str], Spans]]:
    """At least one."""
    ends = np.flatnonzero(np.diff(np.cumsum([0, *map(len, texts)]) // _BLOCK)[:-1]) + 1
    for first, end in pairwise([0, *ends.tolist(), len(texts)]):
        own = slice(*passages.owners.searchsorted(np.array([first, end], np.int32)))
        yield texts[first:end], Spans(passages.owners[own] - first, passages.bounds[own])


def _cut_at_marks(
    texts: list[str], starts: np.ndarray, marks: np.ndarray
) -> tuple[Numbered, np.ndarray]:
    """The runs in lower case from each of `starts` on, and how many lie before each of `marks`.

    Places count characters, with one after each text. The last before any of `starts` is no word.
    """
    data = " ".join(["", *texts, ""]).encode(errors="replace").lower()
    inner = np.flatnonzero(np.frombuffer(data, np.int8) < -64)  # a character's later bytes
    inner -= np.arange(len(inner))
    lasts, starts, marks = (
        places + inner.searchsorted(places, "right") for places in (starts, starts + 1, marks + 1)
    )
    is_in_run = np.frombuffer(bytearray(data).translate(_IS_IN_RUN), bool)
    is_in_run[[dot.start() for dot in _LEADING_DOT.finditer(data)]] = True
    for byte in range(3):  # the longest mark
        is_in_run[np.minimum(lasts + byte, starts - 1)] = False
    # Arrow reads the runs where they lie, with a null for what is between each two.
    edges = np.append(np.flatnonzero(is_in_run[1:] != is_in_run[:-1]) + 1, len(data))
    every_other = np.full(len(edges) // 8 + 1, 0b01010101, np.uint8)
    buffers = [pa.py_buffer(part) for part in (every_other, edges, data)]
    runs = pa.Array.from_buffers(pa.large_string(), len(edges) - 1, buffers).dictionary_encode()
    numbers = np.frombuffer(runs.indices.buffers()[1], np.int32, len(runs))[::2]
    offsets, breaks = (edges.searchsorted(places) // 2 for places in (starts, marks))
    return Numbered(numbers, offsets, runs.dictionary), breaks
