"""Edits of fitted topics, each of which returns new ones. Positions may shift, but names do not."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from corexq.analysis.topic_names import labelled
from corexq.engine.topics.documents import Documents
from corexq.engine.topics.fit import CorpusCounts, search_sample
from corexq.engine.topics.layer import TopicLayer
from corexq.engine.topics.main_topics import MainTopics
from corexq.engine.topics.novelty import with_new_subjects
from corexq.engine.topics.word_groups import WordGroups
from corexq.fitted.topics import Topics
from corexq.inputs.text.documents import holds_texts
from corexq.inputs.text.memory import cutting_texts_once
from corexq.inputs.text.vocabulary import extended
from corexq.models.fitting.topics import measured
from corexq.stream.batch import joined
from corexq.stream.rows import Rows
from corexq.stream.sampling import sample
from corexq.stream.threads import sparing_threads

_SPLIT_DOCUMENTS = 20_000  # far more than two halves need


@sparing_threads()
def merged(topics: Topics, which: Any, X: Any, embeddings: Any = None) -> Topics:
    """With one topic for several, in the place of the first. `X` has the fitted documents."""
    first, *others = chosen = _positions(topics, which)
    if not others:
        raise ValueError(f"merge needs at least two different topics, not {which!r}.")
    kept = np.setdiff1d(np.arange(topics.n_factors), others)
    places = _places(topics, kept)
    places[chosen] = int(places[first])
    dead = topics.dead.copy()
    dead[first] = dead[chosen].all()
    layer = topics.layer.renumbered(places)
    measures = measured(_batches(topics, X, embeddings), layer, topics.vectoriser)
    return topics.edited(layer, measures, topics.numbers[kept], dead[kept])


@sparing_threads()
def split(topics: Topics, which: int | str, X: Any, embeddings: Any = None) -> Topics:
    """With a topic divided in two, of which the new one comes last."""
    place, rows = topics.position(which), _batches(topics, X, embeddings)
    members = rows.map(_members, topics.layer, place)
    layer = None
    if members.sum(len) > 1:
        drawn = sample(members, _SPLIT_DOCUMENTS, seed=0)
        layer = topics.layer.split(place, drawn, topics.vectoriser.is_phrase)
    if layer is None:
        name = topics.names[place]
        raise ValueError(f"The documents of {name!r} are too few or too alike to split.")
    numbers = np.append(topics.numbers, _new_numbers(topics, 1))
    measures = measured(rows, layer, topics.vectoriser)
    new = topics.edited(layer, measures, numbers, np.append(topics.dead, False))
    return labelled(new, topics.open(X, embeddings=embeddings), [topics.n_factors])


def dropped(topics: Topics, which: Any) -> Topics:
    kept = np.setdiff1d(np.arange(topics.n_factors), _positions(topics, which))
    if not len(kept):
        raise ValueError("Dropping every topic would leave no model.")
    layer, measures = topics.layer.renumbered(_places(topics, kept)), topics.measures.take(kept)
    return topics.edited(layer, measures, topics.numbers[kept], topics.dead[kept])


@sparing_threads()
@cutting_texts_once()
def updated(
    topics: Topics, X: Any, sample_weight: Any, embeddings: Any, n_new: int | None
) -> Topics:
    """With new documents and their new words, and then a topic for each of their new subjects."""
    source = topics.open(X, sample_weight, embeddings=embeddings)
    layer, new = topics.layer, topics
    if len(layer.owners) and holds_texts(source.head):  # or no topic was found to add to
        new = replace(topics, vectoriser=extended(topics.vectoriser, source.chunks))
    rows, phrases = source.chunks.map(new.batch).through(joined).kept(), new.vectoriser.is_phrase
    if isinstance(layer.parts, WordGroups):
        pairs = source.chunks.map(lambda chunk: (topics.words(chunk), new.words(chunk)))
        layer = replace(layer, parts=layer.parts.updated(pairs, phrases))
    elif len(layer.owners):
        layer = _grown(layer, rows, phrases, n_new)
    added = layer.n_topics - topics.n_factors
    measures = topics.measures.added(measured(rows, layer, new.vectoriser))
    numbers = np.append(topics.numbers, _new_numbers(topics, added))
    new = new.edited(layer, measures, numbers, np.pad(topics.dead, (0, added)))
    return labelled(new, source, range(topics.n_factors, layer.n_topics))


def _grown(
    layer: TopicLayer, rows: Rows[Documents], phrases: Tensor, n_new: int | None
) -> TopicLayer:
    assert isinstance(layer.parts, MainTopics)
    parts, counted = layer.parts.widened(phrases), rows.sum(CorpusCounts.of)
    if not counted.word_counts.any():
        return replace(layer, parts=parts)
    # Even where no topic may be added, new subjects are found, so that they enter no old one.
    grown = with_new_subjects(parts, search_sample(rows, counted, 0, seed=0), n_new or None)
    grown, n_old = parts.updated(rows, grown), len(layer.owners)
    if n_new == 0:
        return replace(layer, parts=replace(grown, space=parts.space).take(torch.arange(n_old)))
    new = layer.n_topics + torch.arange(len(grown.evidence.bias) - n_old)
    return TopicLayer(grown, torch.cat([layer.owners, new]), layer.n_topics + len(new))


def _new_numbers(topics: Topics, count: int) -> np.ndarray:
    """The parts count the topics that are gone too, whose names must not come back."""
    return max(topics.numbers.max(initial=-1) + 1, len(topics.layer.owners)) + np.arange(count)


def _batches(topics: Topics, X: Any, embeddings: Any) -> Rows[Documents]:
    return topics.open(X, embeddings=embeddings).chunks.map(topics.batch).through(joined).kept()


def _positions(topics: Topics, which: Any) -> list[int]:
    which = [which] if np.isscalar(which) else which
    return list(dict.fromkeys(map(topics.position, which)))


def _places(topics: Topics, kept: np.ndarray) -> torch.Tensor:
    places = torch.full((topics.n_factors,), -1)
    places[kept] = torch.arange(len(kept))
    return places


def _members(batch: Documents, layer: TopicLayer, topic: int) -> Documents:
    """The topic's passages in each document, as one."""
    has = (layer.passage_scores(batch)[:, topic] > 0).cpu().numpy()
    return batch.of_passages(has).whole
