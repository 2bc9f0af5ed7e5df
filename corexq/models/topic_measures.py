"""Each topic's words in order, and what one pass over the documents says of it."""

from typing import Any, NamedTuple

import numpy as np

from corexq.analysis.coherence import co_occurrence, npmi, short_text_coherence
from corexq.analysis.shares import wilson
from corexq.engine.topics.documents import SHORT_DOCUMENT, Documents
from corexq.engine.topics.layer import TopicLayer
from corexq.inputs.text.vectorising import Vectoriser
from corexq.stream.rows import Rows

TOP_WORDS = 10
# A phrase stands for a word of its own that says less than this many times as much.
_PHRASE_COVERS = 1.5


class Measures(NamedTuple):
    """Of the documents that are not blank."""

    tcs: np.ndarray  # (n_topics,)
    shares: np.ndarray  # (n_topics,)
    coherences: np.ndarray  # (n_topics,)
    only: np.ndarray  # (n_topics,) the share that have this topic and no other
    no_topic: float
    n_documents: float

    @classmethod
    def of(cls, rows: Rows[Documents], layer: TopicLayer, vectoriser: Vectoriser) -> "Measures":
        # A phrase always meets its own words, which shows nothing.
        is_word = ~vectoriser.is_phrase.numpy()
        tops = [words[is_word[words]][:TOP_WORDS] for words in ranked_words(layer)]
        tcs, present, only, together, totals = rows.sum(_sums, layer, tops)
        none, answered, filled, documents, words = totals
        are_short = words <= SHORT_DOCUMENT * filled
        coherence = short_text_coherence if are_short else npmi
        coherences = np.array([coherence(pairs, documents) for pairs in together])
        n = max(answered, 1e-12)
        return cls(
            tcs.clip(min=0) / max(filled, 1e-12),
            present / n,
            coherences,
            only / n,
            none / n,
            answered,
        )

    @property
    def share_intervals(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Files of format 1 do not say how many documents there were."""
        return wilson(self.shares, self.n_documents) if self.n_documents > 0 else None

    def take(self, topics: np.ndarray) -> "Measures":
        """Documents that had two of the topics left out are not yet counted as having none."""
        no_topic = self.no_topic + self.only.sum() - self.only[topics].sum()
        tcs, shares, coherences, only = (part[topics] for part in self[:4])
        return Measures(tcs, shares, coherences, only, no_topic, self.n_documents)

    def added(self, new: "Measures") -> "Measures":
        """Of both sets of documents. Coherence is no mean, so it stays that of the first."""
        n_documents = self.n_documents + new.n_documents

        def mean(name: str) -> Any:
            old, other = getattr(self, name), getattr(new, name)
            return old + new.n_documents / n_documents * (other - old)

        means = {name: mean(name) for name in ("tcs", "shares", "only", "no_topic")}
        return self._replace(n_documents=n_documents, **means)


def ranked_words(layer: TopicLayer) -> list[np.ndarray]:
    """Each topic's words as columns: its anchors, then the others, each by falling MI."""
    ranked, anchors, members = [], layer.anchors.numpy(), layer.members.numpy()
    for topic, mi in enumerate(layer.mis.numpy().T):
        own = anchors[anchors[:, 1] == topic, 0]
        others = np.setdiff1d(np.flatnonzero(members[:, topic]), own, assume_unique=True)
        parts = [words[np.argsort(-mi[words], kind="stable")] for words in (own, others)]
        ranked.append(np.concatenate(parts))
    return ranked


def shown_words(layer: TopicLayer, vectoriser: Vectoriser) -> list[np.ndarray]:
    """`ranked_words`, less those that a phrase of the same topic already shows."""
    shown, anchors, phrases = [], layer.anchors.numpy()[:, 0], vectoriser.two_word_phrases
    for words, mi in zip(ranked_words(layer), layer.mis.numpy().T, strict=True):
        own = phrases[np.isin(phrases[:, 0], words)]
        covering = np.zeros(vectoriser.n_places)
        np.maximum.at(covering, own[:, 1:], _PHRASE_COVERS * mi[own[:, :1]])
        shown.append(words[(mi[words] >= covering[words]) | np.isin(words, anchors)])
    return shown


def _sums(batch: Documents, layer: TopicLayer, tops: list[np.ndarray]) -> tuple[Any, ...]:
    weights = batch.weights * batch.beside["answered"]
    present = (layer.scores(batch) > 0).cpu().numpy()
    n_present, lengths = present.sum(1), np.diff(batch.matrix.indptr)
    totals = (
        weights @ (n_present == 0),
        weights.sum(),
        batch.weights @ (lengths > 0),
        batch.weights.sum(),
        batch.weights @ lengths,
    )
    return (
        batch.weights @ layer.pointwise_tc(batch).double().cpu().numpy(),
        weights @ present,
        weights * (n_present == 1) @ present,
        co_occurrence(batch.matrix, batch.weights, tops),
        tuple(map(float, totals)),
    )
