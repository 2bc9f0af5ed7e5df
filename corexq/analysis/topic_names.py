"""Names that a reader can use: a phrase from each topic's own passages, or a function's choice."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, count, islice
from typing import Any

import numpy as np
import pandas as pd

from corexq.analysis.topic_passages import SAMPLED, examples, sampled, typical
from corexq.analysis.topic_tables import TOP_WORDS, ranked_words, topic_words
from corexq.fitted.topics import Topics
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.text.documents import holds_texts, text_hash, texts_of
from corexq.inputs.text.tokens import normalised, word_spans
from corexq.inputs.text.vectorising import SKIPPED, Vectoriser

_EXCERPTS = 5
_LONGEST = 4  # words in a name
_CANDIDATES = 3 * TOP_WORDS  # a name begins and ends with one of so many of its topic's words
# A word counts in a name by this power of the share of its passages that have the whole name. A
# low one favours phrases, which say more than a word does.
_COVERAGE = 0.1
# Characters that a fit reads again: for each topic about `SAMPLED` passages, within a bound.
_READ_PER_TOPIC, _MOST_READ = 80 * SAMPLED, 300_000

_Typed = tuple[str, list[tuple[int, int]], list[int]]  # a passage, its words' spans and columns
Namer = Callable[[list[str], list[str]], str]


def labelled(topics: Topics, source: Source, which: Iterable[int]) -> Topics:
    """With a label and excerpts for the live ones of these topics, from their documents."""
    ranked = ranked_words(topics.layer)
    which = [j for j in which if not topics.dead[j] and len(ranked[j])]
    read: dict[Any, list[_Typed]] = {}
    excerpts: dict[Any, list[str]] = {}
    if which and holds_texts(source.head):
        wanted = min(_READ_PER_TOPIC * topics.n_factors, _MOST_READ)
        share = wanted / source.chunks.sum(_n_characters)
        sample = sampled(topics, source.chunks.map(_some, share))
        # A word outside the vocabulary may be one writer's alone, and a model must not keep that.
        excerpts = _texts(typical(sample[sample["unknown"] == 0], _EXCERPTS))
        typed = _typed(topics.vectoriser, sample["read"].tolist())
        read = {j: [typed[text] for text in texts] for j, texts in _texts(sample).items()}
    labels, reserved = dict(topics.labels), [*topics.ids, *topics.shown_names]
    taken = {frozenset(key.split()) for key in topics.vectoriser.keys(reserved)}
    for j in which:
        for name in _offers(topics, j, ranked[j][:_CANDIDATES], read.get(j, [])):
            if (words := frozenset(topics.vectoriser.keys([name])[0].split())) not in taken:
                labels[j] = name
                taken.add(words)
                break
    own = {j: excerpts.get(j, []) for j in which}
    return replace(topics, labels=labels, excerpts=topics.excerpts | own)


def named_by(topics: Topics, namer: Namer, X: Any = None, embeddings: Any = None) -> Topics:
    """With the namer's labels. One that it repeats gets a number."""
    if not callable(namer):
        raise TypeError(f"namer must be a function of (words, excerpts), not {namer!r:.60}.")
    excerpts = topics.excerpts
    if X is not None:
        excerpts = _texts(examples(topics, X, _EXCERPTS, embeddings), "text")
    labels, taken = {}, {*topics.ids, *topics.names}
    for j, words in enumerate(topic_words(topics, TOP_WORDS)):
        if topics.dead[j] or j in topics.titles:
            continue
        name = namer(words, list(excerpts.get(j, [])))
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"namer must return a name, but for {topics.ids[j]} it gave {name!r}.")
        name = " ".join(name.split())
        offers = chain([name], (f"{name} ({number})" for number in count(2)))
        labels[j] = next(offer for offer in offers if offer not in taken)
        taken.add(labels[j])
    return replace(topics, labels=labels)


def _typed(vectoriser: Vectoriser, texts: list[str]) -> dict[str, _Typed]:
    spans = {text: word_spans(text) for text in set(texts)}
    words = [text[start:end] for text, own in spans.items() for start, end in own]
    distinct = list(set(words))
    places = vectoriser.places_of(list(map(normalised, distinct))).tolist()
    columns = map(dict(zip(distinct, places, strict=True)).__getitem__, words)
    return {text: (text, own, list(islice(columns, len(own)))) for text, own in spans.items()}


def _offers(topics: Topics, topic: int, words: np.ndarray, passages: list[_Typed]) -> Iterator[str]:
    """Its words, and the phrases of them that several passages have, by what they say of it."""
    mis = dict(zip(words.tolist(), topics.mis[topic, words].tolist(), strict=True))
    spellings: dict[tuple[int, ...], Counter[str]] = defaultdict(Counter)
    for passage in passages:
        for key, phrase in dict(_phrases(*passage, mis)).items():
            spellings[key][phrase] += 1
    counts = {key: found.total() for key, found in spellings.items()}
    scores = {
        key: sum(mis[word] * (n / counts[word,]) ** _COVERAGE for word in key)
        for key, n in counts.items()
        if n > 1 or len(key) == 1
    }
    for key in sorted(scores, key=lambda key: (-scores[key], key)):
        found = spellings[key]
        usual = Counter(map(str.casefold, found.elements()))
        if len(key) == 1:  # as the topic's words show it
            usual[topics.column_names[key[0]]] = len(passages) + 1
        yield min(found, key=lambda s: (-usual[s.casefold()], sum(map(str.isupper, s)), len(s), s))
    yield from (topics.column_names[word] for word in mis)


def _phrases(
    text: str, spans: list[tuple[int, int]], columns: list[int], mis: dict[int, float]
) -> Iterator[tuple[tuple[int, ...], str]]:
    """Each run of words that has only the topic's own and skipped ones, by the former."""
    for first in (place for place, column in enumerate(columns) if column in mis):
        key: tuple[int, ...] = ()
        for last in range(first, min(first + _LONGEST, len(spans))):
            column, word = columns[last], text[slice(*spans[last])]
            if last > first and text[spans[last - 1][1] : spans[last][0]].strip():
                break
            if column in mis and column not in key:
                key += (column,)
                yield key, text[spans[first][0] : spans[last][1]]
            elif column != SKIPPED or not word.isalpha():
                break


def _texts(table: pd.DataFrame, column: str = "read") -> dict[Any, list[str]]:
    texts = table[column].to_numpy()
    return {topic: texts[rows].tolist() for topic, rows in table.groupby("topic").indices.items()}


def _n_characters(chunk: Chunk) -> int:
    return sum(map(len, texts_of(chunk)))


def _some(chunk: Chunk, share: float) -> Chunk:
    if share >= 1:
        return chunk
    return chunk.take(np.array([text_hash(text) < share * 2**32 for text in texts_of(chunk)], bool))
