"""Learning which words and phrases a corpus has."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from corexq.inputs.sources import Chunk
from corexq.inputs.text.boilerplate import SkippedLines, boilerplate, digest
from corexq.inputs.text.documents import sampled_texts, texts_of
from corexq.inputs.text.finding import WordFinder
from corexq.inputs.text.forms import Forms
from corexq.inputs.text.languages import conjunctions, function_words, languages_of, stemmer_of
from corexq.inputs.text.passages import SHORT_TEXT
from corexq.inputs.text.phrases import found_phrases
from corexq.inputs.text.token_rows import Reader, Tokens
from corexq.inputs.text.tokens import is_unspaced, spelling
from corexq.inputs.text.vectorising import Vectoriser, own_vocabulary, special_terms
from corexq.stream.rows import Rows

# (documents, the fewest of them that a word must be in), for ever larger corpora. One
# document cannot show what a word goes with, and a word of one writer may give them away.
_MIN_DOCUMENTS = ((0, 2), (2_000, 3), (10_000, 5))
_MAX_WORDS = (20_000, 100_000)  # a tenth of the number of documents, within these bounds
_WORDS_PER_PHRASE = 4  # of that limit, so that phrases add little to a large fit's memory
_SAMPLE = 1_000  # texts, whose openings show the corpus's languages


def vectorised(
    texts: Rows[Chunk],
    given: Vectoriser | None,
    own: Any,
    anchors: Sequence[str],
    stop_words: Sequence[str],
    are_cut: bool,
) -> tuple[Vectoriser, Rows[Tokens]]:
    """The vectoriser for `texts`, and their tokens. A vocabulary that it learns has the anchors."""
    sample = sampled_texts(texts)
    openings = (text[: 2 * SHORT_TEXT] for text in sample[:_SAMPLE])
    languages = languages_of(Counter(WordFinder()(*openings)))
    joining = conjunctions(languages) if are_cut else None
    if given is None and own is not None:
        stream = (text for chunk in texts for text in texts_of(chunk))
        vocabulary = own_vocabulary(own) or own_vocabulary(clone(own).fit(stream)) or []
        given = Vectoriser(vocabulary, clone(own))
    if given is not None:
        given = replace(given, conjunctions=joining)
        return given, texts.map(Tokens.of, given.reader)

    wanted = set(map(spelling, anchors))
    # Where words are not spaced, an anchor may be cut differently beside other words.
    searched = sorted({*special_terms(anchors), *filter(is_unspaced, wanted)})
    find = WordFinder(tuple(searched))
    lines = [line for line in boilerplate(sample) if not wanted or wanted.isdisjoint(find(line))]
    are_short = _are_short(sample)
    reader = Reader(replace(find, skipped=SkippedLines.of(lines), has_breaks=are_short), joining)
    tokens = texts.map(Tokens.of, reader).kept()
    stopped = frozenset(find(*stop_words) if stop_words else ())
    forms = Forms(
        stemmer_of(languages) if are_short else None, function_words(languages) - wanted, stopped
    )
    counted = tokens.sum(_WordCounts.of, forms)
    vocabulary = _with_anchors(counted.common(forms), wanted, counted.spellings, forms)
    if not vocabulary:
        fewest = _fewest_documents(counted.n_documents)
        if counted.n_documents == 1:
            raise ValueError("Topics need at least 2 documents with words, but there is 1 sample.")
        cause = f"are only numbers, function words or words in under {fewest} documents"
        cause = cause if counted.spellings.total() else "are all blank"
        raise ValueError(f"The vocabulary is empty: the documents {cause}.")
    digests = list(map(digest, lines))
    vectoriser = Vectoriser(vocabulary, None, searched, digests, forms, conjunctions=joining)
    if are_short:
        phrases = found_phrases(tokens, vectoriser, counted.most // _WORDS_PER_PHRASE)
        vectoriser = replace(vectoriser, vocabulary=sorted(_with_new(vectoriser, phrases)))
    return vectoriser, tokens


def extended(vectoriser: Vectoriser, texts: Rows[Chunk]) -> Vectoriser:
    """A learned vocabulary, then the words and phrases that `texts` add to it."""
    if vectoriser.forms is None:
        return vectoriser
    forms, reader, are_short = vectoriser.forms, vectoriser.reader, _are_short(sampled_texts(texts))
    assert isinstance(reader.find, WordFinder)
    reader = reader._replace(find=replace(reader.find, has_breaks=are_short))
    tokens = texts.map(Tokens.of, reader).kept()
    counted = tokens.sum(_WordCounts.of, forms)
    vectoriser = replace(vectoriser, vocabulary=_with_new(vectoriser, counted.common(forms)))
    if not are_short:
        return vectoriser
    phrases = found_phrases(tokens, vectoriser, counted.most // _WORDS_PER_PHRASE)
    return replace(vectoriser, vocabulary=_with_new(vectoriser, phrases))


class _WordCounts(NamedTuple):
    """What a pass finds of the words. A document votes once for a word, in however many forms."""

    spellings: Counter[str]  # the occurrences of every token
    votes: Counter[str]  # by stem, for those that could be words of a topic
    n_votes: float
    n_documents: float

    @classmethod
    def of(cls, tokens: Tokens, forms: Forms) -> "_WordCounts":
        words, stems = tokens.words, forms.stems(tokens.words)
        counts = tokens.occurrences
        is_content = np.array(forms.content(words, stems), bool)
        kinds, distinct = pd.factorize(pd.Series(stems, dtype=object).where(is_content))
        votes, *totals = tokens.votes(kinds.astype(np.int32), len(distinct))
        return cls(
            Counter(dict(zip(words, counts.tolist(), strict=True))),
            Counter(dict(zip(distinct.tolist(), votes.tolist(), strict=True))),
            *totals,
        )

    @property
    def most(self) -> int:
        return int(np.clip(self.n_documents / 10, *_MAX_WORDS))

    def common(self, forms: Forms) -> list[str]:
        """The words that have enough votes, each in its commonest form."""
        needed = _fewest_documents(self.n_documents) * self.n_votes / max(self.n_documents, 1e-9)
        stems = sorted(stem for stem, n in self.votes.items() if n >= needed)
        kept = set(sorted(stems, key=self.votes.__getitem__, reverse=True)[: self.most])
        words = list(self.spellings)
        words = sorted(compress(words, map(kept.__contains__, forms.stems(words))))
        words.sort(key=len, reverse=True)
        words.sort(key=self.spellings.__getitem__)
        stems = forms.stems(words)
        pairs = compress(zip(stems, words, strict=True), forms.content(words, stems))
        return list(dict(pairs).values())


def _are_short(sample: list[str]) -> bool:
    """Whether nearly all texts are a few sentences at most.

    Longer ones get no phrases, since their words tell topics apart and their pairs are many. Nor
    are they stemmed: they use several forms of their key words, which is evidence.
    """
    return sum(len(text) > SHORT_TEXT for text in sample[:_SAMPLE]) <= len(sample[:_SAMPLE]) / 4


def _fewest_documents(n_documents: float) -> int:
    return max(fewest for size, fewest in _MIN_DOCUMENTS if n_documents >= size)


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
