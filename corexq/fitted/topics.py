"""A layer of topics, and how it reads and scores new documents."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from corexq.engine.topics.documents import Documents
from corexq.engine.topics.family import filled_weight
from corexq.engine.topics.layer import TopicLayer
from corexq.fitted.layer import Layer
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.text.documents import (
    column_words,
    holds_texts,
    open_documents,
    texts_of,
    unnamed_words,
)
from corexq.inputs.text.embeddings import Embedder, checked_vectors, unit_vectors
from corexq.inputs.text.passages import single_spaced
from corexq.inputs.text.vectorising import Vectoriser
from corexq.stream.progress import progress_bar


class TopicMeasures(NamedTuple):
    """Of the fitted documents that are answers: neither blank, nor such as "No comment"."""

    tcs: np.ndarray  # (n_topics,)
    shares: np.ndarray  # (n_topics,)
    coherences: np.ndarray  # (n_topics,)
    only: np.ndarray  # (n_topics,) the share that have this topic and no other
    no_topic: float
    n_documents: float  # NaN in a model of format 1
    n_unanswered: float  # the other documents; NaN before format 3

    def take(self, topics: np.ndarray) -> "TopicMeasures":
        """Documents that had two of the topics left out are not yet counted as having none."""
        no_topic = self.no_topic + self.only.sum() - self.only[topics].sum()
        tcs, shares, coherences, only = (part[topics] for part in self[:4])
        return TopicMeasures(tcs, shares, coherences, only, no_topic, *self[-2:])

    def added(self, new: "TopicMeasures") -> "TopicMeasures":
        """Of both sets of documents, of which only the new have any further topics.

        Coherence is no mean, so it stays that of a topic's first documents.
        """
        n_documents, n_old = self.n_documents + new.n_documents, len(self.tcs)

        def mean(name: str) -> Any:
            old, other = getattr(self, name), getattr(new, name)
            old = np.pad(old, (0, len(other) - n_old)) if np.ndim(old) else old
            return old + new.n_documents / n_documents * (other - old)

        return self._replace(
            coherences=np.append(self.coherences, new.coherences[n_old:]),
            n_documents=n_documents,
            n_unanswered=self.n_unanswered + new.n_unanswered,
            **{name: mean(name) for name in ("tcs", "shares", "only", "no_topic")},
        )


class Runtime(NamedTuple):
    """Where documents are embedded and scored. It is no part of a fit, and is not saved."""

    device: str = "cpu"
    embedder: Embedder | None = None
    verbose: bool = False

    def batch(self, chunk: Chunk, vectoriser: Vectoriser, n_dimensions: int | None) -> Documents:
        """The chunk as the engine takes it. During a fit, vectors of any length will do."""
        beside = dict(chunk.beside)
        given = beside.pop("embeddings", None)
        batch = vectoriser.batch(chunk._replace(beside=beside), self.device)
        if n_dimensions == 0 or (n_dimensions is None and given is None and self.embedder is None):
            return batch
        if not len(batch):
            return batch.with_beside(vectors=np.zeros((0, n_dimensions or 0), "f"))
        # Counts with no word are no refusal to answer: their vectors may say all.
        answered = batch.beside["answered"] | (not holds_texts(chunk.data))
        if given is not None:
            return batch.with_vectors(
                unit_vectors(checked_vectors(chunk, given), answered, n_dimensions)
            )
        whole, passages = self._embedded(chunk, vectoriser, batch)
        return batch.with_vectors(
            unit_vectors(whole, answered, n_dimensions),
            unit_vectors(passages, answered[batch.owners], n_dimensions),
        )

    def _embedded(
        self, chunk: Chunk, vectoriser: Vectoriser, batch: Documents
    ) -> tuple[np.ndarray, np.ndarray]:
        """The vectors of the documents, and of their passages."""
        if self.embedder is None:
            raise ValueError(
                "The model was fitted with embeddings, so it needs those of these documents too: "
                "pass embeddings= (for a command, --embeddings), or set their embedder."
            )
        if not holds_texts(chunk.data):
            raise ValueError("An embedder needs texts. With counts, pass embeddings= too.")
        reader, texts = vectoriser.reader, texts_of(chunk)
        n_passages, cleaned = np.bincount(batch.owners), reader.cleaned(texts)
        passages = reader.read(texts, batch, np.arange(len(batch.owners)))[1]
        # A text says more as a whole than its passages add up to.
        several = np.flatnonzero(n_passages > 1)
        vectors = self.embedder.vectors(
            list(map(single_spaced, passages + [cleaned[row] for row in several])),
            lambda n: progress_bar(self.verbose, "Embedding", "passages", n, delay=0),
        )
        whole = vectors[n_passages.cumsum() - n_passages]
        whole[several] = vectors[len(passages) :]
        return whole, vectors[: len(passages)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Topics(Layer):
    noun: ClassVar[str] = "topic"

    vectoriser: Vectoriser
    layer: TopicLayer
    measures: TopicMeasures
    numbers: np.ndarray  # (n_topics,) in the topics' names, which outlast their positions
    dead: np.ndarray  # (n_topics,) whether one explains no more than chance would
    labels: dict[int, str] = field(default_factory=dict)  # a phrase that names it, by position
    # Typical passages for `name_topics`. They are what people wrote, so they are not saved.
    excerpts: dict[int, list[str]] = field(default_factory=dict)
    prefix: str = "topic"
    runtime: Runtime = Runtime()  # noqa: RUF009

    @property
    def ids(self) -> list[str]:
        return [f"{self.prefix}_{number}" for number in self.numbers]

    @property
    def shown_names(self) -> list[str]:
        """The user's name, or else the label, unless the user has given that to another."""
        labels = {j: text for j, text in self.labels.items() if text not in self.titles.values()}
        return [(labels | self.titles).get(j, name) for j, name in enumerate(self.ids)]

    @property
    def column_names(self) -> list[str]:
        return self.vectoriser.vocabulary

    @cached_property
    def groups(self) -> np.ndarray:
        return self.layer.parents.numpy()

    @cached_property
    def mis(self) -> np.ndarray:
        return self.layer.mis.numpy().T

    @cached_property
    def anchors(self) -> np.ndarray:
        """(n_anchors, 2) a word and its topic."""
        return self.layer.anchors.numpy()

    @property
    def are_short(self) -> bool:
        """Whether each passage was taken to have one main topic."""
        return self.layer.parts.is_mixture

    def open(
        self, X: Any, sample_weight: Any = None, survey_weight: Any = None, embeddings: Any = None
    ) -> Source:
        if embeddings is not None and not self.layer.parts.n_dimensions:
            raise ValueError("The model was fitted without embeddings, so it cannot use any.")
        # A column of this name lets vectors pass through pipelines and reports.
        if self.layer.parts.n_dimensions and "embeddings" in getattr(X, "columns", ()):
            embeddings = "embeddings" if embeddings is None else embeddings
        source = open_documents(X, sample_weight, survey_weight, embeddings=embeddings)
        words = self.column_names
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

    def words(self, chunk: Chunk) -> Documents:
        """The chunk's documents without embedding them, which TC does not need."""
        return self.runtime.batch(chunk, self.vectoriser, 0)

    def batch(self, chunk: Chunk) -> Documents:
        return self.runtime.batch(chunk, self.vectoriser, self.layer.parts.n_dimensions)

    def scores(self, chunk: Chunk) -> np.ndarray:
        return self.layer.scores(self.batch(chunk)).double().cpu().numpy()

    def states(self, chunk: Chunk) -> np.ndarray:
        return self.scores(chunk) > 0

    def pointwise_tc(self, chunk: Chunk) -> np.ndarray:
        return self.layer.pointwise_tc(self.words(chunk)).double().cpu().numpy()

    def tc_sums(self, chunk: Chunk) -> tuple[float, float]:
        batch = self.words(chunk)
        total = chunk.weights @ self.layer.pointwise_tc(batch).double().sum(1).cpu().numpy()
        return total, max(float(filled_weight(batch).sum()), 1e-12)

    def upward(self, chunk: Chunk) -> np.ndarray:
        """A long text's graded scores grow with its length, which a layer above would find.

        So those pass up only whether it has each topic. A short text has too few topics for that.
        """
        batch = self.batch(chunk)
        scores = self.layer.scores(batch).cpu().numpy()
        values = scores if self.are_short else scores > 0
        return np.where(batch.is_filled.cpu().numpy()[:, None], values, np.nan)

    def edited(
        self, layer: TopicLayer, measures: TopicMeasures, numbers: np.ndarray, dead: np.ndarray
    ) -> Self:
        """With other topics. Those whose numbers remain keep their names."""
        places = {number: j for j, number in enumerate(numbers.tolist())}

        def kept(values: dict[int, Any]) -> dict[int, Any]:
            by_number = {int(self.numbers[j]): value for j, value in values.items()}
            return {places[n]: value for n, value in by_number.items() if n in places}

        return replace(
            self,
            layer=layer,
            measures=measures,
            tcs=measures.tcs,
            numbers=numbers,
            dead=dead,
            titles=kept(self.titles),
            labels=kept(self.labels),
            excerpts=kept(self.excerpts),
        )
