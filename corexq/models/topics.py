"""TopicModel: one layer of topics for documents."""

import os
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from corexq.analysis import topic_shares, topic_tables
from corexq.analysis.topic_tables import TOP_WORDS
from corexq.fitted.topics import Runtime, Topics
from corexq.inputs.text.embeddings import Embedder, check_embedder
from corexq.models import plots
from corexq.models.base import Model
from corexq.models.fitting import topic_edits
from corexq.models.fitting.topics import TopicOptions, fit_topics


class TopicModel(Model):
    """Finds topics: groups of words that occur together more than length would explain.

    Parameters
    ----------
    n_topics : int or "auto"
        The number of topics. Those that the corpus cannot fill are flagged as dead. "auto"
        chooses the number by TC on held-out documents.
    anchors : dict or list
        Words or phrases that steer the first topics, as `{"space": ["nasa", "orbit"]}`, as
        `{"space": {"nasa": 5, "orbit": 2}}` with strengths, or as lists without names.
    anchor_strength : float
        How many times an anchor's evidence counts, unless it has a strength of its own.
    barred : list or dict
        Words that no topic may have or, by anchored topic, words that it may not have.
    stop_words : list of str
        Words to skip in any form, besides the function words that are always skipped.
    embedder : str or path
        The name or folder of a sentence-transformers model, whose vectors are evidence beside the
        words. It needs the extra `corexq[embeddings]`.
    vectorizer : CountVectorizer or TfidfVectorizer
        Replaces the default way to cut up texts and choose words. A fitted one keeps its words.
    given_length : bool
        False gives plain CorEx, whose strongest topics follow the length of documents.
    device : str
        "cpu" or "cuda".
    verbose : bool
        Whether embedding, and a long fit, show a progress bar.
    random_state : int or None
        Seeds the sample that a large corpus is searched on, and the held-out documents of "auto".

    Attributes
    ----------
    n_topics_ : int
    tc_, tcs_ : float and (n_topics_,)
        Nats explained per document that is not blank, without the anchors' weight.
    vocabulary_ : list of str
    groups_ : (n_words,)
        Each word's topic, or -1.
    mis_ : (n_topics_, n_words)
        The mutual information of each topic with each word.
    dead_ : (n_topics_,)
        True for topics that explain no more than chance would.
    no_topic_share_ : float
        The share of the fitted documents that are not blank and have no topic.
    size_curve_ : DataFrame or None
        With "auto", the held-out TC of each size tried.
    fitted_ : Topics
        The frozen result, from which the others derive.

    Examples
    --------
    >>> import corexq as cq
    >>> texts = ["rocket orbit launch", "orbit moon rocket", "goal puck coach", "puck team goal"]
    >>> model = cq.TopicModel(2, anchors={"space": ["orbit"]}).fit(texts * 20)
    >>> model.topic_words(2)[0]
    ['orbit', 'rocket']
    """

    kind = "topics"
    plot_topic_words = plots.plot_topic_words
    plot_prevalence = plots.plot_prevalence

    def __init__(
        self,
        n_topics: int | str = 20,
        anchors: Any = None,
        *,
        anchor_strength: float = 3.0,
        barred: Any = None,
        stop_words: Any = None,
        embedder: Any = None,
        vectorizer: Any = None,
        given_length: bool = True,
        device: str = "cpu",
        verbose: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.n_topics = n_topics
        self.anchors = anchors
        self.anchor_strength = anchor_strength
        self.barred = barred
        self.stop_words = stop_words
        self.embedder = embedder
        self.vectorizer = vectorizer
        self.given_length = given_length
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        survey_weight: Any = None,
        *,
        vocabulary: Any = None,
        embeddings: Any = None,
        known: Any = None,
    ) -> Self:
        """Find the topics of some documents.

        Parameters
        ----------
        X : texts or counts
            A list, a Series, a Parquet path or a Dask collection of texts, or a matrix of counts.
        y : None
            Ignored.
        sample_weight : array or str, optional
            Counts of rows, or the name of their column: weight 2 equals a repeated row.
        survey_weight : array or str, optional
            Design weights, whose scale means nothing.
        vocabulary : list of str, optional
            The words that the columns of a matrix count.
        embeddings : array of shape (n_documents, n_dimensions) or str, optional
            A vector per document, or the name of their column. Unless there is an `embedder`,
            later calls need their documents' vectors too.
        known : array or str, optional
            A topic's name for some documents and a missing value for the others, or the name of
            their column. Named topics come after anchored ones, in sorted order.

        Returns
        -------
        self
        """
        options = TopicOptions.of(self.get_params(deep=False), self._runtime())
        self.fitted_ = fit_topics(
            X, options, sample_weight, survey_weight, vocabulary, embeddings, known
        )
        self.reading_ = {}
        return self

    @property
    def n_topics_(self) -> int:
        return self.n_factors_

    @property
    def vocabulary_(self) -> list[str]:
        return self.fitted_.column_names

    @property
    def dead_(self) -> np.ndarray:
        return self.fitted_.dead

    @property
    def no_topic_share_(self) -> float:
        return float(self.fitted_.measures.no_topic)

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
        return topic_tables.topic_words(self.fitted_, n)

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
        return topic_tables.topic_info(self.fitted_, n_words)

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
        return topic_tables.top_documents(self.fitted_, X, n, embeddings)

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
        return topic_tables.explain(self.fitted_, text, topic, embeddings)

    def boilerplate(self, X: Any) -> list[str]:
        """The lines of these texts that are skipped, such as signatures, commonest first.

        Parameters
        ----------
        X : documents
            Texts or counts, as for `fit`.

        Returns
        -------
        list of str
        """
        return topic_tables.boilerplate(self.fitted_, X)

    def document_info(
        self, X: Any, *, embeddings: Any = None, level: int | None = None
    ) -> pd.DataFrame:
        """Give each document its main topic.

        Parameters
        ----------
        X, embeddings
            Documents and their vectors, as for `fit`.
        level : int, optional
            In a tree, 2 gives each document's main branch.

        Returns
        -------
        DataFrame
            On the input's index: `topic` (-1 for none), its `name`, and the highest `score`.
        """
        return topic_shares.document_info(self.hierarchy_, X, embeddings, level)

    def compare(
        self,
        X: Any,
        by: Any = None,
        freq: str | None = None,
        *,
        sample_weight: Any = None,
        survey_weight: Any = None,
        design: Any = None,
        embeddings: Any = None,
        level: int | None = None,
    ) -> pd.DataFrame:
        """Compare the share of documents that have each topic between groups.

        Blank documents are left out. So are those with no group, which a warning counts.

        Parameters
        ----------
        X, embeddings
            Documents and their vectors, as for `fit`.
        by : array, str, list or DataFrame, optional
            A value per document, or the name of a column of them. Several groupings are crossed.
            By default all documents are one group.
        freq : str, optional
            Such as "M" or "Y". Times in `by` are grouped into those periods.
        sample_weight : array or str, optional
            Counts of rows, or the name of their column: weight 2 equals a repeated row.
        survey_weight : array or str, optional
            Design weights. They change the shares, and widen the intervals as they should.
        design : Design, optional
            Weights, strata, clusters or replicates, as columns of `X` or as a value per document.
        level : int, optional
            In a tree, 2 compares the branches.

        Returns
        -------
        DataFrame
            A row per topic and group: `topic`, `name`, `group` (or a column for each of several
            groupings), the group's `n` documents, the `count` that have the topic, their `share`
            (also as `mean`), its `se`, and its 95% interval from `low` to `high`.
            `p_value` tests whether the topic's share is the same in all groups, and `q_value`
            allows for testing every topic. `no_topic` is the group's share with no topic.

        Examples
        --------
        >>> import corexq as cq
        >>> texts = ["late parcel van"] * 30 + ["rude staff desk"] * 30
        >>> model = cq.TopicModel(2, {"delivery": ["parcel"]}).fit(texts)
        >>> model.compare(texts, by=["web"] * 40 + ["shop"] * 20)[["group", "n", "share"]][:2]
          group   n  share
        0  shop  20   0.00
        1   web  40   0.75
        """
        return topic_shares.compare_topics(
            self.hierarchy_, X, by, freq, sample_weight, survey_weight, embeddings, level, design
        )

    def prevalence(self, X: Any, by: Any, freq: str | None = None, **options: Any) -> pd.DataFrame:
        """The shares of `compare`, with a row per group and a column per topic.

        Parameters
        ----------
        X, by, freq, **options
            As in `compare`.

        Returns
        -------
        DataFrame
        """
        return topic_shares.by_group(self.compare(X, by, freq, **options), "share")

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
        self.fitted_ = topic_edits.merged(self.fitted_, topics, X, embeddings)
        return self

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
        self.fitted_ = topic_edits.split(self.fitted_, topic, X, embeddings)
        return self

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
        self.fitted_ = topic_edits.dropped(self.fitted_, topics)
        return self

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
        if not self.__sklearn_is_fitted__():
            return self.fit(X, sample_weight=sample_weight, embeddings=embeddings)
        self.fitted_ = topic_edits.updated(self.fitted_, X, sample_weight, embeddings)
        return self

    def _as_configured(self, fitted: Topics) -> Topics:
        runtime = self._runtime()
        return fitted if runtime == fitted.runtime else replace(fitted, runtime=runtime)

    def _runtime(self) -> Runtime:
        """An embedder is kept while its name and device are, since it remembers its vectors."""
        if self.embedder is None:
            return Runtime(self.device, None, self.verbose)
        check_embedder(self.embedder)
        held = vars(self).get("_embedder")
        if held is None or (held.name, held.device) != (os.fspath(self.embedder), self.device):
            held = self._embedder = Embedder(self.embedder, self.device)
        return Runtime(self.device, held, self.verbose)
