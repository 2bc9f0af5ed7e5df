"""From raw text to a matrix of which words and phrases each document has."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from corexq.engine.topics.documents import Cut, Documents
from corexq.inputs.sources import Chunk
from corexq.inputs.text.boilerplate import SkippedLines
from corexq.inputs.text.documents import holds_texts, presence_of
from corexq.inputs.text.finding import WordFinder
from corexq.inputs.text.forms import Forms
from corexq.inputs.text.languages import PARTICLES
from corexq.inputs.text.token_rows import Reader, Tokens, presence
from corexq.inputs.text.tokens import spelling, words_of

_MAX_PHRASES = 1_000  # each is one more search of every text
SKIPPED, _UNKNOWN = -1, -2


@dataclass(frozen=True)
class Vectoriser:
    """A vocabulary, and the way to find it in text: the default one, or the user's `own`."""

    vocabulary: list[str]
    own: Any = None
    phrases: list[str] | None = None  # the terms to search for; None means all that need it
    boilerplate: Sequence[str] = ()  # digests of the lines to skip
    forms: Forms | None = None  # None where the vocabulary was given, and is matched as spelled
    edition: int = 3  # see `WordFinder`
    conjunctions: tuple[str, ...] | None = None  # see `Reader`

    def batch(self, chunk: Chunk, device: str) -> Documents:
        """A chunk of texts, or of counts over this vocabulary."""
        if holds_texts(chunk.data):
            return self.encoded(Tokens.of(chunk, self.reader), device)
        matrix = presence_of(chunk, self.vocabulary)
        beside = {**chunk.beside, "answered": np.diff(matrix.indptr) > 0}
        return Documents(matrix, chunk.weights, device, beside)

    def encoded(self, tokens: Tokens, device: str) -> Documents:
        of_words, offsets = self.places_of(tokens.words), tokens.offsets
        width = len(self.vocabulary)
        # An unknown word has a column of its own, after those of the vocabulary.
        columns = np.where(of_words < width, of_words, SKIPPED)
        is_unknown = of_words == _UNKNOWN
        columns[is_unknown] = width + np.arange(is_unknown.sum())
        found = presence(columns[tokens.numbers], offsets, width + int(is_unknown.sum()))
        unknown = np.bincount(found.indices[found.indptr[width] :], minlength=found.shape[0])
        found.resize(found.shape[0], width)
        codes, phrases = self._pairs
        if len(codes):
            pairs = self.pairs(tokens, of_words[tokens.numbers])
            nearest = np.searchsorted(codes, pairs).clip(max=len(codes) - 1)
            found += presence(
                np.where(codes[nearest] == pairs, phrases[nearest], -1), offsets, width
            )
        matrix = found.tocsr()
        beside = {"spans": tokens.spans} | ({} if self.forms is None else {"unknown": unknown})
        cut = Cut(matrix, tokens.owners, beside).without(np.diff(matrix.indptr) + unknown == 0)
        return Documents.of(cut, tokens.chunk.weights, device, tokens.chunk.beside)

    def keys(self, terms: Iterable[str]) -> list[str]:
        """What must be equal for two terms to be the same."""
        return list(map(spelling, terms)) if self.forms is None else self.forms.keys(terms)

    def places(self, tokens: Tokens) -> np.ndarray:
        """(n_tokens,) each token's column. Particles come after the last, and others are < 0."""
        return self.places_of(tokens.words)[tokens.numbers]

    def pairs(self, tokens: Tokens, places: np.ndarray) -> np.ndarray:
        """(n_tokens,) a code for a word and the next, if that is another or a particle, or -1."""
        following = np.append(places, -1)
        following[tokens.offsets] = -1
        first, second = places.astype(np.int64), following[1:]
        are_words = (first >= 0) & (first < len(self.vocabulary)) & (second >= 0)
        return np.where(are_words & (first != second), first * self.n_places + second, -1)

    @cached_property
    def two_word_phrases(self) -> np.ndarray:
        """(n_phrases, 3) the column of each phrase of two known words, and their places."""
        terms = [] if self.forms is None else self.vocabulary
        columns = np.flatnonzero([term.count(" ") == 1 for term in terms])
        if not len(columns):
            return np.empty((0, 3), np.int64)
        places = self.places_of([word for column in columns for word in terms[column].split()])
        phrases = np.column_stack([columns, places.reshape(-1, 2)]).astype(np.int64)
        return phrases[(phrases >= 0).all(1)]

    @property
    def is_phrase(self) -> Tensor:
        """(n_words,) True for a phrase whose words are counted too."""
        columns = torch.from_numpy(self.two_word_phrases[:, 0])
        return torch.zeros(len(self.vocabulary), dtype=torch.bool).index_fill_(0, columns, True)

    @property
    def n_places(self) -> int:
        return len(self.vocabulary) + len(PARTICLES)

    def __reduce__(self) -> tuple[Any, ...]:
        return Vectoriser, tuple(getattr(self, field.name) for field in fields(self))

    @property
    def skipped(self) -> SkippedLines:
        return SkippedLines(frozenset(self.boilerplate))

    @cached_property
    def reader(self) -> Reader:
        if self.own is not None:
            return Reader(self.own.build_analyzer(), self.conjunctions)
        phrases = self.phrases
        if phrases is None:
            phrases = special_terms(self.vocabulary, self.edition)
            if len(phrases) > _MAX_PHRASES:
                raise ValueError(
                    f"The vocabulary has {len(phrases):,} phrases or other special terms, such as "
                    f"{phrases[0]!r}. To score raw text, fit with the `vectorizer` that made them."
                )
        find = WordFinder(
            tuple(phrases), self.edition, self.skipped, len(self.two_word_phrases) > 0
        )
        return Reader(find, self.conjunctions)

    def places_of(self, words: list[str]) -> np.ndarray:
        columns = self._columns
        if self.forms is None:
            return np.array([columns.get(word, SKIPPED) for word in words], np.int32)
        stems = self.forms.stems(words)
        fixed = self._fixed
        places = [
            fixed.get(word, columns.get(stem, _UNKNOWN) if is_content else SKIPPED)
            for word, stem, is_content in zip(
                words, stems, self.forms.content(words, stems), strict=True
            )
        ]
        return np.array(places, np.int32)

    @cached_property
    def _fixed(self) -> dict[str, int]:
        return {word: len(self.vocabulary) + i for i, word in enumerate(PARTICLES)} | self._spelled

    @cached_property
    def _spelled(self) -> dict[str, int]:
        return {word: column for column, word in enumerate(self.vocabulary)}

    @cached_property
    def _columns(self) -> dict[str, int]:
        if self.own is not None:
            return self._spelled
        by_key = {key: column for column, key in enumerate(self.keys(self.vocabulary))}
        return by_key | self._spelled if self.forms is None else by_key

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The codes of `two_word_phrases`, sorted, and their columns."""
        columns, first, second = self.two_word_phrases.T
        codes = first * self.n_places + second
        return np.sort(codes), columns[np.argsort(codes)]


def special_terms(terms: Sequence[str], edition: int = 3) -> list[str]:
    """The terms that cutting a text into words would miss."""
    spelled = filter(None, dict.fromkeys(map(spelling, terms)))
    return [term for term in spelled if len(term) == 1 or words_of(term, edition) != [term]]


def check_own(own: Any) -> None:
    if own is None or (hasattr(own, "build_analyzer") and hasattr(own, "get_feature_names_out")):
        return
    raise TypeError(
        f"vectorizer must be a CountVectorizer or a TfidfVectorizer, not {type(own).__name__}. "
        "With any other, pass its matrix and vocabulary to fit."
    )


def own_vocabulary(own: Any) -> list[str] | None:
    """The words of the user's vectoriser, if it has been fitted."""
    return list(map(str, own.get_feature_names_out())) if hasattr(own, "vocabulary_") else None
