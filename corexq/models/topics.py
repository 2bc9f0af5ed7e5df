"""TopicModel: one layer of topics for documents."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from corexq.analysis.coherence import co_occurrence, npmi
from corexq.common.options import seed_of, size_option, whole_number
from corexq.engine.size import MAX_AUTOMATIC_SIZE
from corexq.engine.topics.family import Scorer, TopicFamily, filled_weight
from corexq.engine.topics.fit import CorpusCounts, TopicFit
from corexq.engine.topics.null import is_chance
from corexq.engine.topics.size import sized_fit
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.text.anchors import Anchors
from corexq.inputs.text.boilerplate import skipped_lines
from corexq.inputs.text.documents import (
    checked_vocabulary,
    column_words,
    holds_texts,
    open_documents,
)
from corexq.inputs.text.vectorising import (
    Vectoriser,
    check_own,
    own_vocabulary,
    vectorised,
)
from corexq.models.branches import layer_above_topics
from corexq.models.topic_tables import TOP_WORDS, TopicTables
from corexq.stream.batch import Batch, checked_device, joined
from corexq.stream.limits import require_memory
from corexq.stream.rows import Rows

_MAX_TOPICS = 1_000  # the start merges clusters in pairs, whose cost grows with the cube
_BYTES_PER_WORD_AND_TOPIC = 250  # the measured peak of the search


class TopicModel(TopicTables):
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
    vectorizer : CountVectorizer or TfidfVectorizer
        Replaces the default way to cut up texts and choose words. A fitted one keeps its words.
    given_length : bool
        False gives plain CorEx, whose strongest topics follow the length of documents.
    device : str
        "cpu" or "cuda".
    verbose : bool
        Whether a long fit shows a progress bar.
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

        Returns
        -------
        self
        """
        size, anchors = self._checked_options()
        seed = seed_of(self.random_state)
        source = open_documents(X, sample_weight, survey_weight)
        with self._progress_bar() as bar:
            vectoriser, rows = self._encoded(source, vocabulary, anchors)
            rows = rows.through(joined).kept()
            words, counted = vectoriser.vocabulary, rows.sum(CorpusCounts.of)
            _check_corpus(counted, size or MAX_AUTOMATIC_SIZE)
            guidance = anchors.guidance(words, counted.word_counts)
            family = TopicFamily(guidance, bool(self.given_length) and counted.lengths_vary)
            fit, size, curve = sized_fit(rows, family, counted, size, source.unit, seed, bar.update)
            # "auto" has had its own test, and to plain CorEx length alone is a topic.
            testable = curve is None and (self.given_length or not counted.lengths_vary)
            if testable and is_chance(fit, rows, counted):
                fit = fit.as_noise()
        self._vectoriser = vectoriser
        self._anchors = family.guidance.strengths.nonzero().numpy()
        self._keep(fit, size, curve)
        self._measure(rows, counted)
        self._titles = {j: name for j, name in enumerate(anchors.names) if name is not None}
        if self.dead_.all():
            message = "No topic was found: words occur together no more than chance would give."
            warnings.warn(message, stacklevel=2)
        return self

    @property
    def n_topics_(self) -> int:
        return self.n_factors_

    @property
    def vocabulary_(self) -> list[str]:  # type: ignore[override]
        return self._vectoriser.vocabulary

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
        counts = self._source(X).chunks.sum(skipped_lines, set(self._vectoriser.boilerplate))
        return [line for line, _ in counts.most_common()]

    @property
    def n_features_in_(self) -> int:
        return len(self.vocabulary_)

    def _checked_options(self) -> tuple[int | None, Anchors]:
        size = size_option("n_topics", self.n_topics)
        anchors = Anchors.read(self.anchors, self.barred, self.anchor_strength)
        if size is not None:
            whole_number("n_topics", size, 1, _MAX_TOPICS)
            if len(anchors.names) > size:
                raise ValueError(
                    f"There are {len(anchors.names)} groups of anchors, but n_topics is {size}."
                )
        if not isinstance(self.given_length, bool | np.bool_):
            raise ValueError(f"given_length must be True or False, not {self.given_length!r}.")
        check_own(self.vectorizer)
        checked_device(self.device)
        return size, anchors

    def _encoded(
        self, source: Source, vocabulary: Any, anchors: Anchors
    ) -> tuple[Vectoriser, Rows[Batch]]:
        own = None if self.vectorizer is None else clone(self.vectorizer)
        if not holds_texts(source.head):
            n_columns = source.head.shape[1]
            if vocabulary is None:
                vocabulary = column_words(source.head) or own_vocabulary(self.vectorizer)
            words = _unnamed(n_columns) if vocabulary is None else vocabulary
            vectoriser = Vectoriser(checked_vocabulary(words, n_columns), own)
        elif vocabulary is not None:
            vectoriser = Vectoriser(checked_vocabulary(vocabulary, len(vocabulary)), own)
        else:
            return vectorised(source.chunks, self.vectorizer, anchors.words, self.device)
        return vectoriser, source.chunks.map(vectoriser.batch, self.device)

    def _keep(self, fit: TopicFit, size: int, curve: pd.DataFrame | None) -> None:
        """Hold the fit as exactly `size` topics, the last of which may be empty."""
        n_found = min(len(fit.tcs), size)
        filling = (0, size - n_found)
        self._topics = fit.topics.take(torch.arange(n_found))
        weights, bias = fit.scorer.weights[:, :n_found], fit.scorer.bias[:n_found]
        self._scorer = Scorer(_with_lowest(weights, size), _with_lowest(bias, size, margin=1))
        self.groups_ = self._topics.parents.numpy()
        self.mis_ = np.pad(fit.mis.numpy().T[:n_found], (filling, (0, 0)))
        self.dead_ = np.pad(fit.noise.numpy()[:n_found], filling, constant_values=True)
        tcs = np.pad(fit.tcs.numpy()[:n_found], filling)
        self._set_results(tcs, fit.history, fit.converged, curve)

    def _measure(self, rows: Rows[Batch], counted: CorpusCounts) -> None:
        tops = [words[:TOP_WORDS] for words in self._ranked()]
        present, together = rows.sum(_topic_counts, self._scorer, tops)
        self._shares = present / counted.documents
        self._coherences = np.array([npmi(pairs, counted.documents) for pairs in together])

    def _source(self, X: Any, sample_weight: Any = None, survey_weight: Any = None) -> Source:
        check_is_fitted(self)
        source, words = open_documents(X, sample_weight, survey_weight), self.vocabulary_
        named = words[:2] != _unnamed(len(words[:2]))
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

    def _batch(self, chunk: Chunk) -> Batch:
        return self._vectoriser.batch(chunk, self.device)

    def _pointwise(self, chunk: Chunk) -> np.ndarray:
        return self._pointwise_of(self._batch(chunk))

    def _pointwise_of(self, batch: Batch) -> np.ndarray:
        found = self._topics.pointwise_tc(batch).double().cpu().numpy()
        return np.pad(found, ((0, 0), (0, self.n_factors_ - found.shape[1])))

    def _total_tc(self, chunk: Chunk) -> tuple[float, float]:
        batch = self._batch(chunk)
        filled = float(filled_weight(batch).sum())
        return chunk.weights @ self._pointwise_of(batch).sum(1), max(filled, 1e-12)

    def _upward(self, chunk: Chunk) -> np.ndarray:
        """Present or not. The graded scores grow with length, and a layer above would find it."""
        batch = self._batch(chunk)
        present = (self._scorer.of(batch) > 0).cpu().numpy()
        return np.where(np.diff(batch.matrix.indptr)[:, None] > 0, present, np.nan)

    def _layer_above(self, size: Any) -> Any:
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


def _topic_counts(
    batch: Batch, scorer: Scorer, tops: list[np.ndarray]
) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    present = batch.weights @ (scorer.of(batch) > 0).cpu().numpy()
    return present, co_occurrence(batch.matrix, batch.weights, tops)


def _with_lowest(values: torch.Tensor, size: int, margin: float = 0) -> torch.Tensor:
    """Widen to `size` topics. The new ones score below 0 and below all others, on any document."""
    lowest = torch.nn.functional.pad(values, (0, 1)).amin(-1, keepdim=True) - margin
    return torch.cat([values, lowest.expand(*values.shape[:-1], size - values.shape[-1])], -1)


def _unnamed(n_words: int) -> list[str]:
    return [f"x{column}" for column in range(n_words)]
