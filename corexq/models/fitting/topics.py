"""Fitting a layer of topics: encode the documents, search, and measure each topic."""

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from corexq.analysis.coherence import co_occurrence, npmi, short_text_coherence
from corexq.analysis.topic_names import labelled
from corexq.analysis.topic_tables import TOP_WORDS, ranked_words
from corexq.common.options import listed, seed_of, size_option, whole_number
from corexq.common.warning import warn
from corexq.engine.size import MAX_AUTOMATIC_SIZE
from corexq.engine.topics.anchoring import with_shared_weakened
from corexq.engine.topics.documents import SHORT_DOCUMENT, Documents
from corexq.engine.topics.family import TopicFamily
from corexq.engine.topics.fit import CorpusCounts, TopicFit
from corexq.engine.topics.layer import TopicLayer
from corexq.engine.topics.null import is_chance
from corexq.engine.topics.size import sized_fit
from corexq.engine.topics.solvers import MixtureSolver, Solver, WordGroupSolver, have_long_passages
from corexq.fitted.layer import Trace
from corexq.fitted.topics import Runtime, TopicMeasures, Topics
from corexq.inputs.sources import Source
from corexq.inputs.text.anchors import Anchors, words_in
from corexq.inputs.text.documents import (
    checked_vocabulary,
    column_words,
    holds_texts,
    open_documents,
    unnamed_words,
)
from corexq.inputs.text.known import known_names, numbered
from corexq.inputs.text.vectorising import Vectoriser, check_own, own_vocabulary
from corexq.inputs.text.vocabulary import vectorised
from corexq.stream.batch import checked_device, joined
from corexq.stream.limits import require_memory
from corexq.stream.progress import progress_bar
from corexq.stream.rows import Rows
from corexq.stream.threads import sparing_threads

_SOLVERS = ("auto", "passages", "word_groups")
MAX_TOPICS = 1_000  # the start merges clusters in pairs, whose cost grows with the cube
_BYTES_PER_WORD_AND_TOPIC = 250  # the measured peak of the search


@dataclass(frozen=True, eq=False)
class TopicOptions:
    """The parameters of `TopicModel`, checked."""

    size: int | None
    anchors: Anchors
    stop_words: list[str]
    vectorizer: Any
    solver: str
    given_length: bool
    seed: int
    runtime: Runtime

    @classmethod
    def of(cls, params: dict[str, Any], runtime: Runtime) -> "TopicOptions":
        size = size_option("n_topics", params["n_topics"])
        anchors = Anchors.read(params["anchors"], params["barred"], params["anchor_strength"])
        if size is not None:
            whole_number("n_topics", size, 1, MAX_TOPICS)
        if not isinstance(given_length := params["given_length"], bool | np.bool_):
            raise ValueError(f"given_length must be True or False, not {given_length!r}.")
        if (solver := params["solver"]) not in _SOLVERS:
            raise ValueError(f"solver must be one of {listed(_SOLVERS)}, not {solver!r}.")
        if isinstance(stopped := params["stop_words"], str):
            raise TypeError(
                f"stop_words must be a list of words, not the string {stopped!r}. "
                "Function words are skipped without asking."
            )
        stopped = [] if stopped is None else words_in(stopped, "stop_words")
        check_own(vectorizer := params["vectorizer"])
        checked_device(runtime.device)
        seed = seed_of(params["random_state"])
        return cls(size, anchors, stopped, vectorizer, solver, bool(given_length), seed, runtime)


@sparing_threads()
def fit_topics(
    X: Any,
    options: TopicOptions,
    sample_weight: Any = None,
    survey_weight: Any = None,
    vocabulary: Any = None,
    embeddings: Any = None,
    known: Any = None,
) -> Topics:
    source = open_documents(X, sample_weight, survey_weight, embeddings=embeddings, known=known)
    if known is not None:
        options = replace(options, anchors=options.anchors.with_names(known_names(source.chunks)))
        source = replace(source, chunks=source.chunks.map(numbered, options.anchors.names))
    guided = options.anchors.names
    if options.size is not None and len(guided) > options.size:
        guides = "groups of anchors" if known is None else "anchored or known topics"
        raise ValueError(f"There are {len(guided)} {guides}, but n_topics is {options.size}.")
    has_vectors = embeddings is not None or options.runtime.embedder is not None
    solver = _named_solver(options, has_vectors or known is not None)
    vectoriser, rows = _encoded(source, replace(options, solver=solver), vocabulary, has_vectors)
    rows = rows.through(joined).kept()
    if solver == "auto" and have_long_passages(rows):
        solver, vectoriser = "word_groups", replace(vectoriser, conjunctions=None)
        rows = rows.map(attrgetter("whole")).kept()
    options = replace(options, solver=solver)

    fit, size, curve = _search(rows, vectoriser, options, source.unit)

    layer = TopicLayer.of(fit.parts, size)
    measures = measured(rows, layer, vectoriser)
    dead = layer.totals((~fit.noise).float()[None])[0].numpy() == 0
    dead |= (measures.shares == 0) & fit.parts.is_mixture
    if dead.all():
        warn("No topic was found: words occur together no more than chance would give.")
    topics = Topics(
        tcs=measures.tcs,
        trace=Trace.of(fit.history, fit.converged, curve),
        titles={j: name for j, name in enumerate(guided) if name is not None},
        vectoriser=vectoriser,
        layer=layer,
        measures=measures,
        numbers=np.arange(size),
        dead=dead,
        runtime=options.runtime,
    )
    return labelled(topics, source, range(size))


def measured(rows: Rows[Documents], layer: TopicLayer, vectoriser: Vectoriser) -> TopicMeasures:
    """What one pass over the documents says of each topic."""
    # A phrase always meets its own words, which shows nothing.
    is_word = ~vectoriser.is_phrase.numpy()
    tops = [words[is_word[words]][:TOP_WORDS] for words in ranked_words(layer)]
    tcs, present, only, together, totals = rows.sum(_sums, layer, tops)
    none, answered, filled, documents, words = totals
    coherence = short_text_coherence if words <= SHORT_DOCUMENT * filled else npmi
    coherences = np.array([coherence(pairs, max(answered, 1e-12)) for pairs in together])
    tcs, n = tcs.clip(min=0) / max(filled, 1e-12), max(answered, 1e-12)
    return TopicMeasures(
        tcs, present / n, coherences, only / n, none / n, answered, documents - answered
    )


def _named_solver(options: TopicOptions, has_more_than_words: bool) -> str:
    """The one that the options call for, or "auto" if they leave it to the documents."""
    if options.solver == "word_groups" and has_more_than_words:
        raise ValueError('solver="word_groups" can use neither embeddings nor known documents.')
    if options.solver != "auto" or has_more_than_words:
        return options.solver.replace("auto", "passages")
    is_lone = options.size == 1 and not options.anchors.names  # a mixture of one explains nothing
    return "word_groups" if is_lone or not options.given_length else "auto"


def _encoded(
    source: Source, options: TopicOptions, vocabulary: Any, has_vectors: bool
) -> tuple[Vectoriser, Rows[Documents]]:
    given, chunks, runtime = options.vectorizer, source.chunks, options.runtime
    own = None if given is None else clone(given)
    if not holds_texts(source.head):
        n_columns = source.head.shape[1]
        if vocabulary is None:
            vocabulary = column_words(source.head) or own_vocabulary(given)
        words = unnamed_words(n_columns) if vocabulary is None else vocabulary
        vectoriser = Vectoriser(checked_vocabulary(words, n_columns), own)
    else:
        fixed = None
        if vocabulary is not None:
            fixed = Vectoriser(checked_vocabulary(vocabulary, len(vocabulary)), own)
        words = options.anchors.words, options.stop_words
        vectoriser, tokens = vectorised(
            chunks, fixed, given, *words, options.solver != "word_groups"
        )
        if not has_vectors:
            return vectoriser, tokens.map(vectoriser.encoded, runtime.device)
    return vectoriser, chunks.map(runtime.batch, vectoriser, None)


def _search(
    rows: Rows[Documents], vectoriser: Vectoriser, options: TopicOptions, unit: float
) -> tuple[TopicFit, int, pd.DataFrame | None]:
    counted, given_length = rows.sum(CorpusCounts.of), options.given_length
    _check_corpus(counted, options.size or MAX_AUTOMATIC_SIZE)
    # A learned vocabulary has no stop words, but one that was given keeps its columns.
    stopped = options.stop_words if vectoriser.forms is None else []
    guidance = options.anchors.guidance(vectoriser, counted.word_counts, stopped)
    guidance = with_shared_weakened(guidance, rows)
    solver: Solver = MixtureSolver(guidance, vectoriser.is_phrase)
    if options.solver == "word_groups":
        solver = WordGroupSolver(TopicFamily(guidance, given_length and counted.lengths_vary))
    with progress_bar(options.runtime.verbose, "Fitting topics", "passes") as bar:
        fit, size, curve = sized_fit(
            rows, solver, counted, options.size, unit, options.seed, bar.update
        )
    # Word groups have had their test with "auto", and to plain CorEx length alone is a topic.
    testable = fit.parts.is_mixture or (
        curve is None and (given_length or not counted.lengths_vary)
    )
    if testable and fit.parts.rests_on_words and is_chance(fit, rows, counted):
        fit, size = fit.as_noise(), size if curve is None else guidance.n_anchored
    return fit, size, curve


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
