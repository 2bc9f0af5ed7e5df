"""From raw text to a matrix of which words each document has."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone

from corexq.inputs.sources import Chunk
from corexq.inputs.text.boilerplate import boilerplate, digest, skipping
from corexq.inputs.text.documents import holds_texts, presence_of, texts_of
from corexq.inputs.text.function_words import function_words
from corexq.inputs.text.tokens import is_word, spelling, word_finder, words_of
from corexq.stream.batch import Batch
from corexq.stream.rows import Rows

# (documents, the fewest of them that a word must be in), for ever larger corpora.
_MIN_DOCUMENTS = ((0, 1), (100, 2), (2_000, 3), (10_000, 5))
_MAX_WORDS = (20_000, 100_000)  # a tenth of the number of documents, within these bounds
_LONG_DOCUMENT = 300  # distinct words
_MAX_PHRASES = 1_000


class Tokens(NamedTuple):
    """Documents over a vocabulary of their own, so that each text is cut up only once."""

    matrix: sparse.csr_array
    words: list[str]
    weights: np.ndarray

    @classmethod
    def of(cls, chunk: Chunk, find: Callable[[str], list[str]]) -> "Tokens":
        numbers: dict[str, int] = defaultdict(count().__next__)
        columns, offsets = array("i"), array("i", [0])
        for text in texts_of(chunk):
            columns.extend(map(numbers.__getitem__, set(find(text))))
            offsets.append(len(columns))
        entries = (np.ones(len(columns), bool), np.array(columns), np.array(offsets))
        matrix = sparse.csr_array(entries, shape=(len(offsets) - 1, len(numbers)))
        return cls(matrix, list(numbers), chunk.weights)

    @property
    def nbytes(self) -> int:
        return 5 * self.matrix.nnz + 70 * len(self.words)

    def counted(self) -> tuple[Counter[str], float, float]:
        """The votes of the documents that have each word, all votes, and the number of voters.

        A long document has only part of a vote. Otherwise a handful of dumps or lists would put
        thousands of words into the vocabulary, and then be its strongest topic.
        """
        lengths = np.diff(self.matrix.indptr)
        voters = self.weights * (lengths > 0)
        # Binary fractions add up exactly, however the documents are cut into chunks.
        votes = voters * np.ceil(256 * _LONG_DOCUMENT / lengths.clip(min=_LONG_DOCUMENT)) / 256
        counts = dict(zip(self.words, (self.matrix.T @ votes).tolist(), strict=True))
        return Counter(counts), float(votes.sum()), float(voters.sum())

    def batch(self, columns: Mapping[str, int], n_words: int, device: str) -> Batch:
        places = np.fromiter((columns.get(word, -1) for word in self.words), np.int32)
        known = np.flatnonzero(places >= 0)
        kept = self.matrix[:, known]
        entries = (kept.data, places[known][kept.indices], kept.indptr)
        matrix = sparse.csr_array(entries, shape=(len(self.weights), n_words))
        matrix.sort_indices()
        return Batch(matrix, self.weights, device)


@dataclass(frozen=True)
class Vectoriser:
    """A vocabulary, and the way to find it in text: the default one, or the user's `own`."""

    vocabulary: list[str]
    own: Any = None
    phrases: list[str] | None = None  # the terms to search for; None means all that need it
    boilerplate: Sequence[str] = ()  # digests of the lines to skip

    def batch(self, chunk: Chunk, device: str) -> Batch:
        """A chunk of texts, or of counts over this vocabulary."""
        if holds_texts(chunk.data):
            return self.encoded(Tokens.of(chunk, self._find), device)
        return Batch(presence_of(chunk, self.vocabulary), chunk.weights, device)

    def encoded(self, tokens: Tokens, device: str) -> Batch:
        return tokens.batch(self._columns, len(self.vocabulary), device)

    def __reduce__(self) -> tuple[Any, ...]:
        return Vectoriser, (self.vocabulary, self.own, self.phrases, self.boilerplate)

    @cached_property
    def _columns(self) -> dict[str, int]:
        columns = {word: column for column, word in enumerate(self.vocabulary)}
        if self.own is not None:
            return columns
        return {spelling(word): column for word, column in columns.items()} | columns

    @cached_property
    def _find(self) -> Callable[[str], list[str]]:
        if self.own is not None:
            return self.own.build_analyzer()
        if self.phrases is not None:
            return skipping(set(self.boilerplate), word_finder(self.phrases))
        phrases = _phrases(self.vocabulary)
        if len(phrases) > _MAX_PHRASES:
            raise ValueError(
                f"The vocabulary has {len(phrases):,} phrases or other special terms, such as "
                f"{phrases[0]!r}. To score raw text, fit with the `vectorizer` that made them."
            )
        return word_finder(phrases)


def vectorised(
    texts: Rows[Chunk], own: Any, anchors: Sequence[str], device: str
) -> tuple[Vectoriser, Rows[Batch]]:
    """Learn a vocabulary from `texts`, and encode them. Anchors that occur are always in it."""
    if own is not None:
        stream = (text for chunk in texts for text in texts_of(chunk))
        vocabulary = own_vocabulary(own) or own_vocabulary(clone(own).fit(stream)) or []
        vectoriser = Vectoriser(vocabulary, clone(own))
        return vectoriser, texts.map(vectoriser.batch, device)
    phrases = _phrases(anchors)
    find, wanted = word_finder(phrases), set(map(spelling, anchors))
    lines = [digest(line) for line in boilerplate(texts) if wanted.isdisjoint(find(line))]
    tokens = texts.map(Tokens.of, skipping(set(lines), find)).kept()
    vectoriser = Vectoriser(_vocabulary(*tokens.sum(Tokens.counted), anchors), None, phrases, lines)
    return vectoriser, tokens.map(vectoriser.encoded, device)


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


def _phrases(terms: Sequence[str]) -> list[str]:
    """The terms that cutting a text into words would miss."""
    spelled = dict.fromkeys(map(spelling, terms))
    return [term for term in spelled if len(term) == 1 or (term and words_of(term) != [term])]


def _vocabulary(
    counts: Counter[str], n_votes: float, n_documents: float, anchors: Sequence[str]
) -> list[str]:
    fewest = max(fewest for size, fewest in _MIN_DOCUMENTS if n_documents >= size)
    needed = fewest * (n_votes / n_documents) if fewest > 1 else 0
    skipped = function_words(counts)
    words = [
        word
        for word, votes in counts.items()
        if votes >= needed and word not in skipped and is_word(word)
    ]
    words.sort(key=lambda word: (-counts[word], word))
    most = int(np.clip(n_documents / 10, *_MAX_WORDS))
    vocabulary = {*words[:most], *(word for word in map(spelling, anchors) if word in counts)}
    if not vocabulary:
        cause = f"are only numbers, function words or words in fewer than {fewest} documents"
        if fewest == 1:
            cause = "are only numbers and function words" if counts else "are all blank"
        raise ValueError(f"The vocabulary is empty: the documents {cause}.")
    return sorted(vocabulary)
