"""Learning which words and phrases a corpus has."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from corexq.engine.topics.documents import SHORT_DOCUMENT, Documents
from corexq.inputs.sources import Chunk
from corexq.inputs.text.boilerplate import boilerplate, digest
from corexq.inputs.text.documents import texts_of
from corexq.inputs.text.forms import Forms
from corexq.inputs.text.function_words import function_words, main_language
from corexq.inputs.text.phrases import found_phrases
from corexq.inputs.text.token_rows import Tokens
from corexq.inputs.text.tokens import WordFinder, spelling
from corexq.inputs.text.vectorising import Vectoriser, own_vocabulary, special_terms
from corexq.stream.rows import Rows

# (documents, the fewest of them that a word must be in), for ever larger corpora.
_MIN_DOCUMENTS = ((0, 1), (100, 2), (2_000, 3), (10_000, 5))
_MAX_WORDS = (20_000, 100_000)  # a tenth of the number of documents, within these bounds
_WORDS_PER_PHRASE = 4  # of that limit, so that phrases add little to a large fit's memory
# Words, on average; about half are function words. Longer texts get no phrases: their words tell
# topics apart, and their pairs are many.
_SHORT_TEXT = 2 * SHORT_DOCUMENT
# Longer texts are not stemmed. They use several forms of their key words, which is evidence.
_PARAGRAPH = 100


def vectorised(
    texts: Rows[Chunk], own: Any, anchors: Sequence[str], stop_words: Sequence[str], device: str
) -> tuple[Vectoriser, Rows[Documents]]:
    """Learn a vocabulary from `texts`, and encode them. Anchors that occur are always in it."""
    if own is not None:
        stream = (text for chunk in texts for text in texts_of(chunk))
        vocabulary = own_vocabulary(own) or own_vocabulary(clone(own).fit(stream)) or []
        vectoriser = Vectoriser(vocabulary, clone(own))
        return vectoriser, texts.map(vectoriser.batch, device)
    searched = special_terms(anchors)
    find, wanted = WordFinder(tuple(searched)), set(map(spelling, anchors))
    lines = [digest(line) for line in boilerplate(texts) if wanted.isdisjoint(find(line))]
    length = _mean_length(texts)
    are_short = length <= _SHORT_TEXT
    in_order = are_short or any(" " in term for term in searched)
    tokens = texts.map(Tokens.of, replace(find, skipped=frozenset(lines)), in_order).kept()

    counts, n_votes, n_documents = tokens.sum(Tokens.counted)
    stopped = frozenset(word for term in stop_words for word in find(term))
    language = main_language(counts) if length <= _PARAGRAPH else None
    forms = Forms(language, function_words(counts) - wanted, stopped)
    fewest = _fewest_documents(n_documents)
    needed = fewest * (n_votes / n_documents) if fewest > 1 else 0
    words = _common_words(counts, forms, needed, _most_words(n_documents))
    vectoriser = Vectoriser(
        _with_anchors(words, wanted, counts, forms), None, searched, lines, forms
    )
    if not vectoriser.vocabulary:
        cause = f"are only numbers, function words or words in fewer than {fewest} documents"
        if fewest == 1:
            cause = "are only numbers and function words" if counts else "are all blank"
        raise ValueError(f"The vocabulary is empty: the documents {cause}.")
    if are_short:
        phrases = found_phrases(tokens, vectoriser, _most_words(n_documents) // _WORDS_PER_PHRASE)
        vectoriser = replace(vectoriser, vocabulary=sorted(_with_new(vectoriser, phrases)))
    return vectoriser, tokens.map(vectoriser.encoded, device)


def extended(vectoriser: Vectoriser, texts: Rows[Chunk]) -> Vectoriser:
    """A learned vocabulary, then the words and phrases that `texts` add to it."""
    if vectoriser.forms is None:
        return vectoriser
    are_short = _mean_length(texts) <= _SHORT_TEXT
    tokens = texts.map(Tokens.of, vectoriser.find, are_short).kept()
    counts, n_votes, n_documents = tokens.sum(Tokens.counted)
    # One document cannot show what a word goes with.
    needed = max(_fewest_documents(n_documents), 2) * n_votes / max(n_documents, 1)
    most = _most_words(n_documents)
    words = _common_words(counts, vectoriser.forms, needed, most)
    vectoriser = replace(vectoriser, vocabulary=_with_new(vectoriser, words))
    phrases = found_phrases(tokens, vectoriser, most // _WORDS_PER_PHRASE) if are_short else []
    return replace(vectoriser, vocabulary=_with_new(vectoriser, phrases))


def _mean_length(texts: Rows[Chunk]) -> float:
    spaces, documents = texts.sum(_spaces)
    return spaces / max(documents, 1e-12)


def _spaces(chunk: Chunk) -> tuple[float, float]:
    texts = texts_of(chunk)
    return chunk.weights @ [t.count(" ") for t in texts], chunk.weights @ list(map(bool, texts))


def _fewest_documents(n_documents: float) -> int:
    return max(fewest for size, fewest in _MIN_DOCUMENTS if n_documents >= size)


def _most_words(n_documents: float) -> int:
    return int(np.clip(n_documents / 10, *_MAX_WORDS))


def _common_words(counts: Counter[str], forms: Forms, needed: float, most: int) -> list[str]:
    """The words whose forms have the `needed` votes, each in its commonest form."""
    fewest = needed if forms.language is None else 0  # rare forms may add up to a common word
    tokens = [token for token, n in counts.items() if n >= fewest]
    tokens.sort(key=lambda token: (-counts[token], len(token), token))
    stems = forms.stems(tokens)
    shown: dict[str, str] = {}
    votes: Counter[str] = Counter()
    for token, stem, is_content in zip(tokens, stems, forms.content(tokens, stems), strict=True):
        if is_content:
            votes[shown.setdefault(stem, token)] += counts[token]
    return [word for word, n in votes.most_common(most) if n >= needed]


def _with_anchors(
    words: list[str], anchors: set[str], counts: Counter[str], forms: Forms
) -> list[str]:
    """An anchor that occurs in any form is shown as it was typed."""
    by_key = dict(zip(forms.stems(words), words, strict=True))
    occurring = set(forms.keys(counts)) if anchors else set()
    typed = sorted(anchors, reverse=True)
    for key, anchor in zip(forms.keys(typed), typed, strict=True):
        if occurring.issuperset(key.split()) or key in occurring:
            by_key[key] = anchor
    return sorted(by_key.values())


def _with_new(vectoriser: Vectoriser, terms: list[str]) -> list[str]:
    old = set(vectoriser.keys(vectoriser.vocabulary))
    new = (term for term, key in zip(terms, vectoriser.keys(terms), strict=True) if key not in old)
    return vectoriser.vocabulary + sorted(new)
