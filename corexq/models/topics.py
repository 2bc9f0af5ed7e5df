"""TopicModel: one layer of topics for documents."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from corexq.analysis import topic_names, topic_passages, topic_shares, topic_tables
from corexq.analysis.topic_tables import TOP_WORDS
from corexq.common.options import whole_number
from corexq.common.warning import warn
from corexq.fitted.topics import Runtime, Topics
from corexq.inputs.text.embeddings import Embedder
from corexq.models import plots
from corexq.models.base import Model
from corexq.models.fitting import topic_edits
from corexq.models.fitting.topics import MAX_TOPICS, TopicOptions, fit_topics


class TopicModel(Model):
    """Finds the topics of texts. Each clause or sentence is mainly about one, or none.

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
    embedder : str, path or object
        The name or folder of a sentence-transformers model, which needs the extra
        `corexq[embeddings]`, or any object with `encode(texts)`. Its vectors are evidence beside
        the words.
    vectorizer : CountVectorizer or TfidfVectorizer
        Replaces the default way to cut up texts and choose words. A fitted one keeps its words.
    solver : "auto", "passages" or "word_groups"
        With "passages", each is mainly about one topic. With "word_groups", as in the original
        CorEx, a whole document has each topic independently. "auto" takes those only if most
        documents are long and cannot be cut, as with counts.
    given_length : bool
        False gives plain CorEx: word groups, of which the strongest follow length.
    device : str
        "cpu" or "cuda". An embedder can also run on "mps".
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
        The share of the fitted answers that have no topic.
    no_answer_share_ : float
        The share of the fitted documents that are blank, or only such as "No comment". They count
        in no other share.
    new_topics_ : list of int
        The positions of the topics that the last `partial_fit` added.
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
    new_topics_: Sequence[int] = ()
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
        solver: str = "auto",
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
        self.solver = solver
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
            For each document, all its topics as a name or a list of names, `[]` if it has none,
            and a missing value if it is not coded. Or the name of their column. Named topics come
            after anchored ones, in sorted order.

        Returns
        -------
        self
        """
        options = TopicOptions.of(self.get_params(deep=False), self._runtime())
        self.fitted_ = fit_topics(
            X, options, sample_weight, survey_weight, vocabulary, embeddings, known
        )
        self.reading_, self.new_topics_ = {}, []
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

    @property
    def no_answer_share_(self) -> float:
        found = self.fitted_.measures
        return float(found.n_unanswered / (found.n_unanswered + found.n_documents))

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

    def passages(self, X: Any, *, embeddings: Any = None) -> pd.DataFrame:
        """Show where in each text its topics are.

        Parameters
        ----------
        X, embeddings
            Documents and their vectors, as for `fit`. A row of counts is one passage.

        Returns
        -------
        DataFrame
            A row per passage and topic: `document` as in `top_documents`, the `start` and `end`
            of the passage's `text` in it, `topic` (-1 for none), `name` and `score`.

        Examples
        --------
        >>> import corexq as cq
        >>> model = cq.TopicModel(2).fit(["The parcel was late", "The staff were rude"] * 30)
        >>> model.passages(["Rude staff, and a late parcel"])[["start", "end", "text"]]
           start  end               text
        0      0   10         Rude staff
        1     12   29  and a late parcel
        """
        return topic_passages.passages(self.fitted_, X, embeddings)

    def examples(self, X: Any, n: int = 5, *, embeddings: Any = None) -> pd.DataFrame:
        """Typical passages of each topic, all different. `top_documents` gives the extremes.

        Parameters
        ----------
        X, embeddings
            Texts and their vectors, as for `fit`.
        n : int
            The most passages per topic, up to 100.

        Returns
        -------
        DataFrame
            Rows of `passages`, by topic.
        """
        return topic_passages.examples(self.fitted_, X, n, embeddings)

    def name_topics(
        self, namer: Callable[[list[str], list[str]], str], X: Any = None, *, embeddings: Any = None
    ) -> Self:
        """Name the topics by a function, such as a call to a language model.

        Dead topics are skipped, and so are those that you named. Score columns keep their names.

        Parameters
        ----------
        namer : callable
            `namer(words, excerpts)` gets a topic's top words and some typical passages.
        X, embeddings : optional
            Texts to take the passages from, and their vectors. By default, the fitted ones. A
            model's file holds none, so without these a loaded model passes an empty list.

        Returns
        -------
        self
        """
        self.fitted_ = topic_names.named_by(self.fitted_, namer, X, embeddings)
        return self

    def top_documents(self, X: Any, n: int = 5, *, embeddings: Any = None) -> pd.DataFrame:
        """Different documents that have each topic, highest score first.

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
            fitted documents this one is. "(passages)" is what reading them one by one changes.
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
        """The shares of `compare`, with a row per group, and columns named as those of scores.

        Parameters
        ----------
        X, by, freq, **options
            As in `compare`.

        Returns
        -------
        DataFrame
        """
        table = topic_shares.by_group(self.compare(X, by, freq, **options), "share")
        return table.set_axis(self.hierarchy_.layers[(options.get("level") or 1) - 1].names, axis=1)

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
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        embeddings: Any = None,
        n_new: int | str = "auto",
    ) -> Self:
        """Add documents and their new words. New subjects become topics, after the old ones.

        A warning names those, and `new_topics_` lists them. An unfitted model is fitted.

        Parameters
        ----------
        X, embeddings
            The new documents alone, and their vectors.
        y : None
            Ignored.
        sample_weight : array or str, optional
            Counts of rows, or the name of their column: weight 2 equals a repeated row.
        n_new : int or "auto"
            How many topics to make of the documents on new subjects, if there are any. With 0,
            those documents get no topic. Word groups never gain one.

        Returns
        -------
        self
        """
        count = None if n_new == "auto" else whole_number("n_new", n_new, 0, MAX_TOPICS)
        if not self.__sklearn_is_fitted__():
            return self.fit(X, sample_weight=sample_weight, embeddings=embeddings)
        before = self.n_topics_
        fitted = topic_edits.updated(self.fitted_, X, sample_weight, embeddings, count)
        self.fitted_, self.new_topics_ = fitted, list(range(before, fitted.n_factors))
        if new := [f"{fitted.ids[j]} ({fitted.shown_names[j]})" for j in self.new_topics_]:
            warn(f"New subjects have become topics: {', '.join(new)}.")
        return self

    def _as_configured(self, fitted: Topics) -> Topics:
        runtime = self._runtime()
        return fitted if runtime == fitted.runtime else replace(fitted, runtime=runtime)

    def _runtime(self) -> Runtime:
        """An embedder is kept while its model and device are, since it remembers its vectors."""
        if self.embedder is None:
            return Runtime(self.device, None, self.verbose)
        wanted, held = Embedder(self.embedder, self.device), vars(self).get("_embedder")
        if held is None or held.given != wanted.given or held.device != self.device:
            held = self._embedder = wanted
        # Apple's GPUs lack the fit's own products, but embedding is what takes the time.
        return Runtime("cpu" if self.device == "mps" else self.device, held, self.verbose)
