"""TopicModel: one layer of topics for documents."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from corexq.common.options import seed_of, size_option, whole_number
from corexq.common.warning import warn
from corexq.engine.em import Progress
from corexq.engine.size import MAX_AUTOMATIC_SIZE
from corexq.engine.topics.anchoring import with_shared_weakened
from corexq.engine.topics.documents import Documents
from corexq.engine.topics.fit import CorpusCounts, TopicFit
from corexq.engine.topics.layer import TopicLayer
from corexq.engine.topics.null import is_chance
from corexq.engine.topics.size import sized_fit
from corexq.engine.topics.solvers import solver_for
from corexq.engine.topics.subjects import Subjects
from corexq.inputs.sources import Source
from corexq.inputs.text.anchors import Anchors, words_in
from corexq.inputs.text.boilerplate import skipped_lines
from corexq.inputs.text.documents import (
    checked_vocabulary,
    column_words,
    holds_texts,
    open_documents,
    unnamed_words,
)
from corexq.inputs.text.embeddings import check_embedder
from corexq.inputs.text.known import known_names, numbered
from corexq.inputs.text.memory import cutting_texts_once
from corexq.inputs.text.vectorising import Vectoriser, check_own, own_vocabulary
from corexq.inputs.text.vocabulary import vectorised
from corexq.models.branches import layer_above_topics
from corexq.models.subject_branches import SubjectBranches
from corexq.models.topic_edits import TopicEdits
from corexq.models.topic_measures import Measures
from corexq.stream.batch import checked_device, joined
from corexq.stream.limits import require_memory
from corexq.stream.rows import Rows
from corexq.stream.threads import sparing_threads

_MAX_TOPICS = 1_000  # the start merges clusters in pairs, whose cost grows with the cube
_BYTES_PER_WORD_AND_TOPIC = 250  # the measured peak of the search


class TopicModel(TopicEdits):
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

    Examples
    --------
    >>> import corexq as cq
    >>> texts = ["rocket orbit launch", "orbit moon rocket", "goal puck coach", "puck team goal"]
    >>> model = cq.TopicModel(2, anchors={"space": ["orbit"]}).fit(texts * 20)
    >>> model.topic_words(2)[0]
    ['orbit', 'rocket']
    """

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

    @sparing_threads()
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
        size, anchors = self._checked_options()
        source = open_documents(X, sample_weight, survey_weight, embeddings=embeddings, known=known)
        if known is not None:
            anchors = anchors.with_names(known_names(source.chunks))
            source = replace(source, chunks=source.chunks.map(numbered, anchors.names))
        if size is not None and len(anchors.names) > size:
            guides = "groups of anchors" if known is None else "anchored or known topics"
            raise ValueError(f"There are {len(anchors.names)} {guides}, but n_topics is {size}.")
        has_vectors = embeddings is not None or self.embedder is not None
        vectoriser, rows = self._encoded(source, vocabulary, anchors, has_vectors)
        rows = rows.through(joined).kept()
        with self._progress_bar() as bar:
            fit, size, curve = self._search(
                rows, vectoriser, anchors, size, source.unit, bar.update
            )
        layer = TopicLayer.of(fit.parts, size)
        dead = layer.totals((~fit.noise).float()[None])[0].numpy() == 0
        measures = Measures.of(rows, layer, vectoriser)
        dead |= (measures.shares == 0) & fit.parts.is_mixture
        self._vectoriser = vectoriser
        self._set_results(measures.tcs, fit.history, fit.converged, curve)
        self._keep(layer, measures, np.arange(size), dead)
        self._titles = {j: name for j, name in enumerate(anchors.names) if name is not None}
        if self.dead_.all():
            message = "No topic was found: words occur together no more than chance would give."
            warn(message)
        return self

    @cutting_texts_once()
    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> np.ndarray:
        """Find the topics of some documents, and score those.

        Parameters
        ----------
        X, y, **fit_params
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_documents, n_topics_)
        """
        return self.fit(X, y, **fit_params).transform(X, embeddings=fit_params.get("embeddings"))

    @property
    def n_topics_(self) -> int:
        return self.n_factors_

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
        check_is_fitted(self)
        counts = open_documents(X).chunks.sum(skipped_lines, set(self._vectoriser.boilerplate))
        return [line for line, _ in counts.most_common()]

    @property
    def n_features_in_(self) -> int:
        return len(self.vocabulary_)

    def _checked_options(self) -> tuple[int | None, Anchors]:
        size = size_option("n_topics", self.n_topics)
        anchors = Anchors.read(self.anchors, self.barred, self.anchor_strength)
        if size is not None:
            whole_number("n_topics", size, 1, _MAX_TOPICS)
        if not isinstance(self.given_length, bool | np.bool_):
            raise ValueError(f"given_length must be True or False, not {self.given_length!r}.")
        self._stop_words()
        check_embedder(self.embedder)
        check_own(self.vectorizer)
        checked_device(self.device)
        return size, anchors

    def _stop_words(self) -> list[str]:
        if isinstance(self.stop_words, str):
            raise TypeError(
                f"stop_words must be a list of words, not the string {self.stop_words!r}. "
                "Function words are skipped without asking."
            )
        return [] if self.stop_words is None else words_in(self.stop_words, "stop_words")

    def _encoded(
        self, source: Source, vocabulary: Any, anchors: Anchors, has_vectors: bool
    ) -> tuple[Vectoriser, Rows[Documents]]:
        own, chunks = None if self.vectorizer is None else clone(self.vectorizer), source.chunks
        if not holds_texts(source.head):
            n_columns = source.head.shape[1]
            if vocabulary is None:
                vocabulary = column_words(source.head) or own_vocabulary(self.vectorizer)
            words = unnamed_words(n_columns) if vocabulary is None else vocabulary
            vectoriser = Vectoriser(checked_vocabulary(words, n_columns), own)
        elif vocabulary is not None:
            vectoriser = Vectoriser(checked_vocabulary(vocabulary, len(vocabulary)), own)
        else:
            stop_words = self._stop_words()
            vectoriser, rows = vectorised(
                chunks, self.vectorizer, anchors.words, stop_words, self.device
            )
            if not has_vectors:
                return vectoriser, rows
        return vectoriser, chunks.map(self._with_vectors, None).map(vectoriser.batch, self.device)

    def _search(
        self,
        rows: Rows[Documents],
        vectoriser: Vectoriser,
        anchors: Anchors,
        size: int | None,
        unit: float,
        progress: Progress,
    ) -> tuple[TopicFit, int, pd.DataFrame | None]:
        counted = rows.sum(CorpusCounts.of)
        _check_corpus(counted, size or MAX_AUTOMATIC_SIZE)
        # A learned vocabulary has no stop words, but one that was given keeps its columns.
        stopped = self._stop_words() if vectoriser.forms is None else []
        guidance = anchors.guidance(vectoriser, counted.word_counts, stopped)
        guidance = with_shared_weakened(guidance, rows)
        given_length = bool(self.given_length)
        solver = solver_for(rows, counted, guidance, vectoriser.is_phrase, size, given_length)
        fit, size, curve = sized_fit(
            rows, solver, counted, size, unit, seed_of(self.random_state), progress
        )
        # "auto" has had its own test, and to plain CorEx length alone is a topic.
        testable = curve is None and (self.given_length or not counted.lengths_vary)
        if testable and fit.parts.rests_on_words and is_chance(fit, rows, counted):
            fit = fit.as_noise()
        return fit, size, curve

    def _layer_above(self, size: Any) -> Any:
        if self._layer.parts.is_mixture:
            points, shares = self._layer.subjects()
            shares = shares * torch.from_numpy(~self.dead_) * (1 - self.no_topic_share_)
            return SubjectBranches.above(Subjects(points, shares, torch.tensor(self.tcs_)), size)
        return layer_above_topics(size)


def _check_corpus(counted: CorpusCounts, n_topics: int) -> None:
    n_words = len(counted.word_counts)
    if not counted.word_counts.any():
        raise ValueError("The vocabulary is empty: no document has any word.")
    if counted.filled < 2:
        raise ValueError(
            f"Topics need at least 2 documents with words, but these count as {counted.filled:g} "
            "sample(s). If weights are not counts of documents, pass them as survey_weight."
        )
    what = f"Fitting {n_topics:,} topics to {n_words:,} words"
    needed = _BYTES_PER_WORD_AND_TOPIC * n_words * n_topics
    require_memory(needed, what, "Ask for fewer topics, or keep fewer words.")
