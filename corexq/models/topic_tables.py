"""A fitted topic model's results as lists and tables."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from corexq.common.options import listed, whole_number
from corexq.engine.topics.family import Scorer
from corexq.inputs.sources import Chunk
from corexq.inputs.text.documents import holds_texts, texts_of
from corexq.models.base import FactorModel
from corexq.models.topic_plots import TopicPlots
from corexq.stream.batch import Batch
from corexq.tree import Node

TOP_WORDS = 10


def ranked_words(parents: np.ndarray, anchors: np.ndarray, mis: np.ndarray) -> list[np.ndarray]:
    """Each topic's words as columns: its anchors, then the others, each by falling MI.

    `anchors` has a row of word and topic for each anchor.
    """
    ranked = []
    for topic, mi in enumerate(mis):
        own = anchors[anchors[:, 1] == topic, 0]
        others = np.setdiff1d(np.flatnonzero(parents == topic), own)
        parts = [words[np.argsort(-mi[words], kind="stable")] for words in (own, others)]
        ranked.append(np.concatenate(parts))
    return ranked


class TopicTables(TopicPlots, FactorModel):
    """The side of `TopicModel` that reads a fit."""

    vocabulary_: list[str]
    groups_: np.ndarray
    mis_: np.ndarray
    dead_: np.ndarray
    _anchors: np.ndarray
    _shares: np.ndarray
    _coherences: np.ndarray
    _scorer: Scorer

    _factor_prefix = "topic"
    _leaf_kind = "words"

    def predict(self, X: Any) -> np.ndarray:
        """True where a document has a topic: its score is above 0.

        Parameters
        ----------
        X : documents
            Texts or counts, as for `fit`.

        Returns
        -------
        ndarray of shape (n_documents, n_topics_)
        """
        return self._source(X).gather(self._states)

    def topic_words(self, n: int = TOP_WORDS) -> list[list[str]]:
        """Each topic's anchors, then the words that say most about it.

        Parameters
        ----------
        n : int
            The most words per topic.

        Returns
        -------
        list of lists of str
        """
        whole_number("n", n, 1)
        return [[self.vocabulary_[word] for word in words[:n]] for words in self._ranked()]

    def topic_info(self, n_words: int = TOP_WORDS) -> pd.DataFrame:
        """Describe each topic.

        Parameters
        ----------
        n_words : int
            The most words per topic.

        Returns
        -------
        DataFrame
            A row per topic: `name`, `tc`, `share` of the fitted documents, `coherence`, `anchored`,
            `dead` and `top_words`.
        """
        table = {
            "name": self.factor_names_,
            "tc": self.tcs_,
            "share": self._shares,
            "coherence": self._coherences,
            "anchored": np.isin(np.arange(self.n_factors_), self._anchors[:, 1]),
            "dead": self.dead_,
            "top_words": [", ".join(words) for words in self.topic_words(n_words)],
        }
        return pd.DataFrame(table).rename_axis("topic")

    def loadings(self) -> pd.DataFrame:
        """Describe each word's link to its topic.

        Returns
        -------
        DataFrame
            A row per word: `factor` (-1 for none), `factor_name`, `mi` and `anchor`.
        """
        names = np.array([*self.factor_names_, None], dtype=object)
        words = np.arange(len(self.groups_))
        table = {
            "factor": self.groups_,
            "factor_name": names[self.groups_],
            "mi": np.pad(self.mis_, ((0, 1), (0, 0)))[self.groups_, words].astype(np.float64),
            "anchor": np.isin(words, self._anchors[:, 0]),
        }
        return pd.DataFrame(table, index=pd.Index(self.vocabulary_, name="column"))

    def top_documents(self, X: Any, n: int = 5) -> pd.DataFrame:
        """The documents that have each topic, highest score first.

        Parameters
        ----------
        X : documents
            Texts or counts, as for `fit`.
        n : int
            The most documents per topic.

        Returns
        -------
        DataFrame
            `topic`, `name`, `score`, `text` and `document`, which is the row's label in a Series or
            DataFrame, and otherwise its position.
        """
        whole_number("n", n, 1)

        def top(*tables: pd.DataFrame) -> pd.DataFrame:
            table = pd.concat(tables).sort_values(["topic", "score"], ascending=[True, False])
            return table.groupby("topic").head(n).reset_index(drop=True)

        labelled = hasattr(X, "loc") or isinstance(X, dict)
        return top(self._source(X).chunks.fold(top, self._top_of_chunk, n, labelled))

    def explain(self, text: Any, topic: int | str | None = None) -> pd.DataFrame:
        """What each word adds to one document's score.

        Parameters
        ----------
        text : str, or one row of counts
            The document.
        topic : int or str, optional
            By default the topics that the document has, or else the nearest one.

        Returns
        -------
        DataFrame
            `topic`, `name`, `word` and `contribution`. A topic's contributions sum to its score.
        """
        if isinstance(text, np.ndarray):
            text = np.atleast_2d(text)
        batches = [
            *self._source([text] if isinstance(text, str | None) else text).chunks.map(self._batch)
        ]
        if (n_documents := sum(map(len, batches))) != 1:
            raise ValueError(f"explain takes one document, not {n_documents}.")
        words = batches[0].matrix.indices
        # The prior against a topic is spread over the words, so that nothing is left over.
        parts = (
            (self._scorer.weights[words] + self._scorer.bias / max(len(words), 1)).double().numpy()
        )
        scores = parts.sum(0)
        topics = np.argsort(-scores, kind="stable")[: max((scores > 0).sum(), 1)]
        names = self.factor_names_
        rows = [
            (j, names[j], self.vocabulary_[words[word]], parts[word, j])
            for j in (topics if topic is None else [self._position(topic)])
            for word in np.argsort(-parts[:, j], kind="stable")
        ]
        return pd.DataFrame(rows, columns=["topic", "name", "word", "contribution"])

    def prevalence(self, X: Any, by: Any, freq: str | None = None) -> pd.DataFrame:
        """The share of documents that have each topic, by group.

        Parameters
        ----------
        X : documents
            Texts or counts, as for `fit`.
        by : array or str
            A value per document, or the name of a column of them. Documents with none are left out.
        freq : str, optional
            Such as "M" or "Y". `by` then holds times, which are grouped into those periods.

        Returns
        -------
        DataFrame
            A row per group and a column per topic.
        """
        if isinstance(by, str):
            if by not in getattr(X, "columns", ()):
                raise ValueError(f"by={by!r} is not a column of the documents' table.")
            X, by = X.drop(columns=by), X[by]
        present = pd.DataFrame(np.asarray(self.predict(X)), columns=self.factor_names_)
        groups = pd.Series(by.compute() if hasattr(by, "compute") else by).reset_index(drop=True)
        if len(groups) != len(present):
            raise ValueError(f"by has {len(groups)} values for {len(present)} documents.")
        if freq is not None:
            if pd.api.types.is_numeric_dtype(groups):
                raise ValueError("With freq, by must hold dates or times, not numbers.")
            times = pd.to_datetime(groups).dt.tz_localize(None)
            groups = times.dt.to_period(freq).dt.to_timestamp()
        return present.groupby(groups, observed=True).mean()

    @abstractmethod
    def _batch(self, chunk: Chunk) -> Batch:
        """The words that each document has."""

    def _scores(self, chunk: Chunk) -> np.ndarray:
        return self._scorer.of(self._batch(chunk)).double().cpu().numpy()

    def _states(self, chunk: Chunk) -> np.ndarray:
        return self._scores(chunk) > 0

    def _ranked(self) -> list[np.ndarray]:
        check_is_fitted(self)
        return ranked_words(self.groups_, self._anchors, self.mis_)

    def _position(self, topic: int | str) -> int:
        names = self.factor_names_
        if topic not in names and topic not in range(len(names)):
            raise ValueError(f"There is no topic {topic!r}; there are {listed(names)}.")
        return names.index(topic) if isinstance(topic, str) else int(topic)

    def _top_of_chunk(self, chunk: Chunk, n: int, labelled: bool) -> pd.DataFrame:
        scores = self._scores(chunk)
        best = np.argsort(-scores, axis=0, kind="stable")[:n]
        ranks, topics = np.nonzero(np.take_along_axis(scores, best, 0) > 0)
        rows = best[ranks, topics]
        positions = None if chunk.start is None else chunk.start + rows
        table = {
            "topic": topics,
            "name": np.array(self.factor_names_, dtype=object)[topics],
            "document": chunk.data.index[rows].to_flat_index() if labelled else positions,
            "score": scores[rows, topics],
        }
        if holds_texts(chunk.data):
            table["text"] = np.array(texts_of(chunk), dtype=object)[rows]
        return pd.DataFrame(table)

    def _leaves(self) -> tuple[Node, ...]:
        anchors = set(map(tuple, self._anchors.tolist()))
        return tuple(
            Node(self.vocabulary_[word], topic, mi, 1, anchor=(word, topic) in anchors)
            for topic, words in enumerate(self._ranked())
            for word, mi in zip(words.tolist(), self.mis_[topic, words].tolist(), strict=True)
        )

    def _factor_nodes(self) -> tuple[Node, ...]:
        nodes = zip(super()._factor_nodes(), self.dead_.tolist(), strict=True)
        return tuple(replace(node, dead=dead) for node, dead in nodes)
