"""Edits of fitted topics, each of which returns new ones. Positions may shift, but names do not."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from corexq.engine.topics.documents import Documents
from corexq.engine.topics.layer import TopicLayer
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
    # The parts count the topics that are gone too, whose names must not come back.
    numbers = np.append(topics.numbers, max(topics.numbers.max() + 1, len(layer.owners) - 1))
    measures = measured(rows, layer, topics.vectoriser)
    return topics.edited(layer, measures, numbers, np.append(topics.dead, False))


def dropped(topics: Topics, which: Any) -> Topics:
    kept = np.setdiff1d(np.arange(topics.n_factors), _positions(topics, which))
    if not len(kept):
        raise ValueError("Dropping every topic would leave no model.")
    layer, measures = topics.layer.renumbered(_places(topics, kept)), topics.measures.take(kept)
    return topics.edited(layer, measures, topics.numbers[kept], topics.dead[kept])


@sparing_threads()
@cutting_texts_once()
def updated(topics: Topics, X: Any, sample_weight: Any = None, embeddings: Any = None) -> Topics:
    """With new documents added to the topics that they fit, and their new words."""
    source = topics.open(X, sample_weight, embeddings=embeddings)
    layer, new = topics.layer, topics
    if len(layer.owners):  # or no topic was found, so there is none to add to
        if holds_texts(source.head):
            new = replace(topics, vectoriser=extended(topics.vectoriser, source.chunks))
        pairs = source.chunks.map(topics.with_vectors).map(
            lambda c: (topics.words(c), new.words(c))
        )
        layer = replace(layer, parts=layer.parts.updated(pairs, new.vectoriser.is_phrase))
    measures = topics.measures.added(measured(source.chunks.map(new.batch), layer, new.vectoriser))
    return new.edited(layer, measures, topics.numbers, topics.dead)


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
    return batch.take((layer.scores(batch)[:, topic] > 0).cpu().numpy())
