"""A fitted topic model's results as lists and tables."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import check_is_fitted

from corexq.common.options import whole_number
from corexq.engine.topics.documents import Documents
from corexq.inputs.sources import Chunk
from corexq.inputs.text.documents import holds_texts, texts_of
from corexq.models.topic_measures import TOP_WORDS, shown_words
from corexq.models.topic_plots import TopicPlots
from corexq.models.topic_scores import TopicScores
from corexq.models.topic_shares import TopicShares
from corexq.tree import Node


class TopicTables(TopicPlots, TopicShares, TopicScores):
    """The side of `TopicModel` that describes a fit."""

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
        return [[self.vocabulary_[word] for word in words[:n]] for words in self._shown()]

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
            `dead` and `top_words`. Its `attrs["no_topic"]` is the share with no topic.
        """
        table = {
            "name": self.factor_names_,
            "tc": self.tcs_,
            "share": self._measures.shares,
            "coherence": self._measures.coherences,
            "anchored": np.isin(np.arange(self.n_factors_), self._anchors[:, 1]),
            "dead": self.dead_,
            "top_words": [", ".join(words) for words in self.topic_words(n_words)],
        }
        info = pd.DataFrame(table).rename_axis("topic")
        info.attrs["no_topic"] = self.no_topic_share_
        return info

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

    def top_documents(self, X: Any, n: int = 5, *, embeddings: Any = None) -> pd.DataFrame:
        """The documents that have each topic, highest score first.

        Parameters
        ----------
        X, embeddings
            Documents and their vectors, as for `fit`.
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
        chunks = self._source(X, embeddings=embeddings).chunks
        return top(chunks.fold(top, self._top_of_chunk, n, labelled))

    def explain(
        self, text: Any, topic: int | str | None = None, *, embeddings: Any = None
    ) -> pd.DataFrame:
        """What each word adds to one document's score.

        Parameters
        ----------
        text : str, or one row of counts
            The document.
        topic : int or str, optional
            By default the topics that the document has, or else the nearest one.
        embeddings : array, optional
            Its vector, if the model was fitted to the user's own.

        Returns
        -------
        DataFrame
            `topic`, `name`, `word` and `contribution`. A topic's contributions sum to its score.
            The word "(embedding)" stands for the vector, and "(unfamiliar)" for how unlike the
            fitted documents this one is.
        """
        if isinstance(text, np.ndarray):
            text = np.atleast_2d(text)
        if embeddings is not None and np.ndim(embeddings) == 1:
            embeddings = np.asarray(embeddings)[None]
        source = self._source(
            [text] if isinstance(text, str | None) else text, embeddings=embeddings
        )
        batches = list(source.chunks.map(self._batch))
        if (n_documents := sum(map(len, batches))) != 1:
            raise ValueError(f"explain takes one document, not {n_documents}.")
        words, parts = self._contributions(batches[0])
        scores = parts.sum(0)
        topics = np.argsort(-scores, kind="stable")[: max((scores > 0).sum(), 1)]
        names = self.factor_names_
        rows = [
            (j, names[j], words[word], parts[word, j])
            for j in (topics if topic is None else [self._position(topic)])
            for word in np.argsort(-parts[:, j], kind="stable")
        ]
        return pd.DataFrame(rows, columns=["topic", "name", "word", "contribution"])

    def _contributions(self, document: Documents) -> tuple[list[str], np.ndarray]:
        """The pieces of evidence, and (n_pieces, n_topics) what each adds to each score."""
        layer, words = self._layer, [self.vocabulary_[word] for word in document.matrix.indices]
        if not len(layer.owners) or not document.is_filled.item():
            return [], np.zeros((0, layer.n_topics))
        terms = layer.parts.terms(document)
        pieces = terms.words
        if terms.embedding is not None:
            words, pieces = [*words, "(embedding)"], torch.cat([pieces, terms.embedding[None]])
        # The prior against a topic is spread over the evidence, so that nothing is left over.
        pieces = pieces + terms.bias / max(len(words), 1)
        if terms.strangeness > 0:
            words = [*words, "(unfamiliar)"]
            pieces = torch.nn.functional.pad(pieces, (0, 0, 0, 1), value=-terms.strangeness)
        owned = layer.owners[:, None] == torch.arange(layer.n_topics)
        best = pieces[:, pieces.sum(0)[:, None].where(owned, -torch.inf).argmax(0)]
        evenly = layer.scores(document).cpu() / max(len(words), 1)  # for a topic with no part
        return words, best.where(owned.any(0), evenly).double().numpy()

    def _shown(self) -> list[np.ndarray]:
        check_is_fitted(self)
        return shown_words(self._layer, self._vectoriser)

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
            for topic, words in enumerate(self._shown())
            for word, mi in zip(words.tolist(), self.mis_[topic, words].tolist(), strict=True)
        )
