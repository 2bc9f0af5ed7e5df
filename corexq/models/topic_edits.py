"""Changing a fitted topic model in place, while its other topics stay what they were."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch

from corexq.engine.topics.documents import Documents
from corexq.engine.topics.layer import TopicLayer
from corexq.inputs.sources import Chunk
from corexq.inputs.text.documents import holds_texts
from corexq.inputs.text.memory import cutting_texts_once
from corexq.inputs.text.vectorising import Vectoriser
from corexq.inputs.text.vocabulary import extended
from corexq.models.topic_measures import Measures
from corexq.models.topic_tables import TopicTables
from corexq.stream.batch import joined
from corexq.stream.rows import Rows
from corexq.stream.sampling import sample
from corexq.stream.threads import sparing_threads

_SPLIT_DOCUMENTS = 20_000  # far more than two halves need


class TopicEdits(TopicTables):
    """The side of `TopicModel` that edits a fit. Positions may shift, but names do not."""

    @sparing_threads()
    def merge(self, topics: Any, X: Any, *, embeddings: Any = None) -> Self:
        """Make one topic of several. A document has it if it had any of them.

        Parameters
        ----------
        topics : list of int or str
            Positions or names. The result has the place and name of the first.
        X, embeddings
            The documents that were fitted, on which shares are measured again.

        Returns
        -------
        self
        """
        first, *others = chosen = self._positions(topics)
        if not others:
            raise ValueError(f"merge needs at least two different topics, not {topics!r}.")
        kept = np.setdiff1d(np.arange(self.n_factors_), others)
        places = self._places(kept)
        places[chosen] = int(places[first])
        dead = self.dead_.copy()
        dead[first] = dead[chosen].all()
        layer = self._layer.renumbered(places)
        measures = Measures.of(self._batches(X, embeddings), layer, self._vectoriser)
        return self._edited(layer, measures, self._numbers[kept], dead[kept])

    @sparing_threads()
    def split(self, topic: int | str, X: Any, *, embeddings: Any = None) -> Self:
        """Divide a topic in two. The new one comes last.

        The half with the anchors, or else the larger half, keeps the place and name. A topic that
        `merge` made comes apart again.

        Parameters
        ----------
        topic : int or str
            A position or a name.
        X, embeddings
            The documents that were fitted.

        Returns
        -------
        self
        """
        place, rows = self._position(topic), self._batches(X, embeddings)
        members = rows.map(_members, self._layer, place)
        layer = None
        if members.sum(len) > 1:
            drawn = sample(members, _SPLIT_DOCUMENTS, seed=0)
            layer = self._layer.split(place, drawn, self._vectoriser.is_phrase)
        if layer is None:
            name = self.factor_names_[place]
            raise ValueError(f"The documents of {name!r} are too few or too alike to split.")
        # The parts count the topics that are gone too, whose names must not come back.
        number = max(self._numbers.max() + 1, len(layer.owners) - 1)
        numbers = np.append(self._numbers, number)
        measures = Measures.of(rows, layer, self._vectoriser)
        return self._edited(layer, measures, numbers, np.append(self.dead_, False))

    def drop(self, topics: Any) -> Self:
        """Remove topics. Their documents are not handed to others, whose scores stay the same.

        Parameters
        ----------
        topics : list of int or str
            Positions or names.

        Returns
        -------
        self
        """
        kept = np.setdiff1d(np.arange(self.n_factors_), self._positions(topics))
        if not len(kept):
            raise ValueError("Dropping every topic would leave no model.")
        layer, measures = self._layer.renumbered(self._places(kept)), self._measures.take(kept)
        return self._edited(layer, measures, self._numbers[kept], self.dead_[kept])

    @sparing_threads()
    @cutting_texts_once()
    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, embeddings: Any = None
    ) -> Self:
        """Add documents to the topics that they fit, and learn their new words.

        No topic is added, so texts on a new subject get none. An unfitted model is fitted.

        Parameters
        ----------
        X, embeddings
            The new documents alone, and their vectors.
        y : None
            Ignored.
        sample_weight : array or str, optional
            Counts of rows, or the name of their column: weight 2 equals a repeated row.

        Returns
        -------
        self
        """
        if not hasattr(self, "tc_"):
            return self.fit(X, sample_weight=sample_weight, embeddings=embeddings)
        source = self._source(X, sample_weight, embeddings=embeddings)
        old = self._vectoriser
        new = extended(old, source.chunks) if holds_texts(source.head) else old
        layer = self._layer
        if len(layer.owners):
            pairs = source.chunks.map(self._encoded_by, (old, new))
            layer = replace(layer, parts=layer.parts.updated(pairs, new.is_phrase))
        else:  # no topic was found, so there is none to add to
            new = old
        rows = source.chunks.map(self._encoded_by, (new,)).map(_only)
        measures = self._measures.added(Measures.of(rows, layer, new))
        self._vectoriser = new
        return self._edited(layer, measures, self._numbers, self.dead_)

    def _encoded_by(self, chunk: Chunk, vectorisers: tuple[Vectoriser, ...]) -> Any:
        chunk = self._with_vectors(chunk, self._layer.parts.n_dimensions)
        return tuple(vectoriser.batch(chunk, self.device) for vectoriser in vectorisers)

    def _batches(self, X: Any, embeddings: Any) -> Rows[Documents]:
        chunks = self._source(X, embeddings=embeddings).chunks
        return chunks.map(self._batch).through(joined).kept()

    def _positions(self, topics: Any) -> list[int]:
        topics = [topics] if np.isscalar(topics) else topics
        return list(dict.fromkeys(map(self._position, topics)))

    def _places(self, kept: np.ndarray) -> torch.Tensor:
        places = torch.full((self.n_factors_,), -1)
        places[kept] = torch.arange(len(kept))
        return places

    def _edited(
        self, layer: TopicLayer, measures: Measures, numbers: np.ndarray, dead: np.ndarray
    ) -> Self:
        titles = {int(self._numbers[place]): title for place, title in self._titles.items()}
        self._keep(layer, measures, numbers, dead)
        self._titles = {j: titles[n] for j, n in enumerate(numbers.tolist()) if n in titles}
        return self


def _members(batch: Documents, layer: TopicLayer, topic: int) -> Documents:
    return batch.take((layer.scores(batch)[:, topic] > 0).cpu().numpy())


def _only(batches: tuple[Documents]) -> Documents:
    return batches[0]
