"""A fitted topic model's state, and how it reads and scores new documents."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from corexq.engine.topics.documents import Documents
from corexq.engine.topics.family import filled_weight
from corexq.engine.topics.layer import TopicLayer
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.text.documents import (
    column_words,
    holds_texts,
    open_documents,
    texts_of,
    unnamed_words,
)
from corexq.inputs.text.embeddings import Embedder, unit_vectors
from corexq.inputs.text.vectorising import Vectoriser
from corexq.models.base import FactorModel
from corexq.models.topic_measures import Measures
from corexq.tree import Node


class TopicScores(FactorModel):
    """The side of `TopicModel` that scores documents."""

    device: str
    embedder: Any
    _vectoriser: Vectoriser

    _factor_prefix = "topic"
    _leaf_kind = "words"

    def transform(self, X: Any, *, embeddings: Any = None) -> np.ndarray:
        """Score each document on each topic, on a log-odds scale. The largest is its main topic.

        Parameters
        ----------
        X, embeddings
            Documents and their vectors, as for `fit`.

        Returns
        -------
        ndarray of shape (n_documents, n_topics_)
        """
        return self._source(X, embeddings=embeddings).gather(self._scores)

    def predict(self, X: Any, *, embeddings: Any = None) -> np.ndarray:
        """True where a document has a topic: its score is above 0.

        Parameters
        ----------
        X, embeddings
            Documents and their vectors, as for `fit`.

        Returns
        -------
        ndarray of shape (n_documents, n_topics_)
        """
        return self._source(X, embeddings=embeddings).gather(self._states)

    def pointwise_tc(self, X: Any, *, embeddings: Any = None) -> np.ndarray:
        """The nats that each topic explains in each document's words.

        Parameters
        ----------
        X, embeddings
            Documents and their vectors, as for `fit`. TC needs no vectors.

        Returns
        -------
        ndarray of shape (n_documents, n_topics_)
            Its mean over the fitted documents that are not blank is `tcs_`.
        """
        return self._source(X, embeddings=embeddings).gather(self._pointwise)

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, embeddings: Any = None
    ) -> float:
        """The TC that the topics explain in the words of a document that is not blank, in nats.

        Parameters
        ----------
        X, embeddings
            Documents and their vectors, as for `fit`. TC needs no vectors.
        y : None
            Ignored.
        sample_weight : array or str, optional
            Counts of rows, or the name of their column: weight 2 equals a repeated row.

        Returns
        -------
        float
        """
        chunks = self._source(X, sample_weight, embeddings=embeddings).chunks
        total, weight = chunks.sum(self._total_tc)
        return float(total / weight)

    @property
    def vocabulary_(self) -> list[str]:
        return self._vectoriser.vocabulary

    @property
    def factor_names_(self) -> list[str]:
        """Each topic's name: the one given to it, or else one such as `topic_0`."""
        check_is_fitted(self)
        return [node.title or node.name for node in self._factor_nodes()]

    def _keep(
        self, layer: TopicLayer, measures: Measures, numbers: np.ndarray, dead: np.ndarray
    ) -> None:
        """`numbers` are for the topics' names, which outlast their positions."""
        self._layer, self._measures, self._numbers, self.dead_ = layer, measures, numbers, dead
        self._anchors = layer.anchors.numpy()
        self.groups_, self.mis_ = layer.parents.numpy(), layer.mis.numpy().T
        self.tcs_, self.tc_ = measures.tcs, float(measures.tcs.sum())
        self.n_factors_, self.no_topic_share_ = layer.n_topics, float(measures.no_topic)

    def _source(
        self, X: Any, sample_weight: Any = None, survey_weight: Any = None, embeddings: Any = None
    ) -> Source:
        check_is_fitted(self)
        if embeddings is not None and not self._layer.parts.n_dimensions:
            raise ValueError("The model was fitted without embeddings, so it cannot use any.")
        # A column of this name lets vectors pass through pipelines and reports.
        if self._layer.parts.n_dimensions and "embeddings" in getattr(X, "columns", ()):
            embeddings = "embeddings" if embeddings is None else embeddings
        source = open_documents(X, sample_weight, survey_weight, embeddings=embeddings)
        words = self.vocabulary_
        named = words[:2] != unnamed_words(len(words[:2]))
        if holds_texts(source.head):
            if not named:
                raise ValueError("The model was fitted with no vocabulary, so it cannot read text.")
        elif source.head.shape[1] != len(words):
            raise ValueError(
                f"X has {source.head.shape[1]} features, but TopicModel is expecting "
                f"{len(words)} features as input: one for each word of its vocabulary."
            )
        elif named and column_words(source.head) not in (None, words):
            raise ValueError("The columns must be the words of `vocabulary_`, in the same order.")
        return source

    def _batch(self, chunk: Chunk) -> Documents:
        chunk = self._with_vectors(chunk, self._layer.parts.n_dimensions)
        return self._vectoriser.batch(chunk, self.device)

    def _with_vectors(self, chunk: Chunk, n_dimensions: int | None) -> Chunk:
        """The chunk with the "vectors" that the engine takes. During a fit, any length will do."""
        beside = dict(chunk.beside)
        given = beside.pop("embeddings", None)
        if n_dimensions == 0 or (n_dimensions is None and given is None and self.embedder is None):
            return chunk
        if not len(chunk.weights):
            return chunk._replace(
                beside=beside | {"vectors": np.zeros((0, n_dimensions or 0), "f")}
            )
        if given is None:
            given = self._embedded(chunk)
        return chunk._replace(beside=beside | {"vectors": unit_vectors(chunk, given, n_dimensions)})

    def _embedded(self, chunk: Chunk) -> np.ndarray:
        if self.embedder is None:
            raise ValueError(
                "The model was fitted with embeddings, so it needs those of these documents too: "
                "pass embeddings= (for a command, --embeddings), or set their embedder."
            )
        if not holds_texts(chunk.data):
            raise ValueError("An embedder needs texts. With counts, pass embeddings= too.")
        wanted, held = Embedder(self.embedder, self.device), vars(self).get("_embedder")
        if held is None or held.__reduce__() != wanted.__reduce__():
            held = self._embedder = wanted
        return held.vectors(texts_of(chunk), self._embedding_bar)

    def _embedding_bar(self, total: int) -> tqdm:
        bar = self._progress_bar()
        bar.desc, bar.unit, bar.total, bar.delay = "Embedding", " texts", total, 0
        bar.refresh()
        return bar

    def _scores(self, chunk: Chunk) -> np.ndarray:
        return self._layer.scores(self._batch(chunk)).double().cpu().numpy()

    def _states(self, chunk: Chunk) -> np.ndarray:
        return self._scores(chunk) > 0

    def _pointwise(self, chunk: Chunk) -> np.ndarray:
        batch = self._vectoriser.batch(chunk, self.device)
        return self._layer.pointwise_tc(batch).double().cpu().numpy()

    def _total_tc(self, chunk: Chunk) -> tuple[float, float]:
        batch = self._vectoriser.batch(chunk, self.device)
        total = chunk.weights @ self._layer.pointwise_tc(batch).double().sum(1).cpu().numpy()
        return total, max(float(filled_weight(batch).sum()), 1e-12)

    def _upward(self, chunk: Chunk) -> np.ndarray:
        """A long text's graded scores grow with its length, which a layer above would find.

        So those pass up only whether it has each topic. A short text has too few topics for that.
        """
        batch = self._batch(chunk)
        scores = self._layer.scores(batch).cpu().numpy()
        values = scores if self._layer.parts.is_mixture else scores > 0
        return np.where(batch.is_filled.cpu().numpy()[:, None], values, np.nan)

    def _factor_nodes(self) -> tuple[Node, ...]:
        nodes = zip(super()._factor_nodes(), self._numbers, self.dead_.tolist(), strict=True)
        return tuple(replace(node, name=f"topic_{n}", dead=dead) for node, n, dead in nodes)
