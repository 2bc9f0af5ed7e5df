"""Fitting a layer again to halves of the rows, to see how far its groups or topics hold."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from corexq.analysis.stability import Draws, support
from corexq.analysis.topic_shares import main_topics
from corexq.analysis.topic_support import topic_support
from corexq.analysis.topic_tables import topic_info
from corexq.engine.tables.pipeline import Request, fit_layer
from corexq.engine.topics.documents import Documents
from corexq.engine.topics.family import TopicFamily
from corexq.engine.topics.fit import CorpusCounts
from corexq.engine.topics.layer import TopicLayer
from corexq.engine.topics.solvers import MixtureSolver, Solver, WordGroupSolver
from corexq.fitted.factors import DiscreteFactors
from corexq.fitted.table import TableLayer
from corexq.fitted.topics import Topics
from corexq.inputs.design import Sample
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.pilot import compact
from corexq.models.fitting.factors import Job, job_for
from corexq.models.fitting.layer import fit_factors, has_back_end
from corexq.models.fitting.options import TableOptions
from corexq.models.fitting.screening import profiles_like_fit, screened
from corexq.stream.progress import progress_bar
from corexq.stream.rows import Rows

# From a weight for every row to each column's factor.
_Refit = Callable[[np.ndarray], np.ndarray]


def column_stability(
    layer: TableLayer,
    options: TableOptions,
    source: Source,
    sample: Sample,
    n_resamples: int,
    seed: int,
) -> pd.DataFrame:
    """A row per column. `source` has the rows before any allowance for covariates.

    A key has no say in the refits, where it would hold every column in its place.
    """
    source = _with_clusters(source, sample)
    source = replace(source, chunks=source.chunks.map(compact).kept())
    screening = screened(source, layer.columns.names, options, {}, layer.columns.questions)
    source = layer.adjusted(screening.weighed(source))
    source = replace(source, chunks=Rows.of(*source.chunks))
    weights, draws = np.concatenate([c.weights for c in source.chunks]), _draws(source, sample)
    rival = replace(options, n_factors=max(layer.n_factors, 1), groups=None, verbose=False)
    job = job_for(source, profiles_like_fit(layer, rival, source), rival, lambda: None)
    groups_of = (_by_back_end if has_back_end(job) else _by_pipeline)(layer, job)

    verdicts = []
    with progress_bar(options.verbose, "Resampling", "fits", n_resamples) as bar:
        for half in draws.halves(n_resamples, seed):
            verdicts.append(support(groups_of(weights * half / draws.counts), layer.groups))
            bar.update()
    kept, apart = np.mean(verdicts, axis=0)
    table = {"factor": layer.groups, "support": kept, "distinct": apart}
    return pd.DataFrame(table, layer.columns.index())


def topic_stability(
    topics: Topics, source: Source, sample: Sample, n_resamples: int, seed: int
) -> pd.DataFrame:
    """A row per topic."""
    draws = _draws(_with_clusters(source, sample), sample)
    documents = Documents.stack(list(source.chunks.map(topics.batch)))
    parts, owners, solver = topics.layer.parts, topics.layer.owners.numpy(), _solver(topics)
    # Edits are the user's choice and no refit would repeat them, so refits are matched to parts.
    n_parts = max(len(owners), 1)

    def refit(drawn: np.ndarray) -> np.ndarray:
        half = Rows.of(*documents.reweighted(documents.weights * drawn / draws.counts).pieces())
        fit = solver.fit(half, half.sum(CorpusCounts.of), n_parts, seed, lambda: None)
        bar.update()
        return _main(TopicLayer.of(fit.parts, n_parts), documents)

    fitted = _main(TopicLayer.of(parts, n_parts), documents)
    with progress_bar(topics.runtime.verbose, "Resampling", "fits", n_resamples) as bar:
        shares = topic_support(refit, fitted, owners, draws, n_resamples, seed)
    table = topic_info(topics, 5)[["name", "share", "top_words"]]
    table.insert(1, "support", np.pad(shares, (0, topics.n_factors - len(shares))))
    return table


def _by_pipeline(layer: TableLayer, job: Job) -> _Refit:
    """The groups under other weights of the rows. Their cells are read once, and get no states."""
    parts, options, usable = list(job.rows), job.options, list(job.profiles.usable)
    rows = type(parts[0]).stack(parts)

    def groups_of(weights: np.ndarray) -> np.ndarray:
        half = job.table_of(Rows.of(rows.take(weights > 0, weights[weights > 0])))
        request = Request(options.size, options.seed, is_deep=options.is_deep)
        found = fit_layer(half.quantified(), request)
        groups = np.full(len(layer.groups), -1)
        groups[usable] = found.structure.parents
        return groups

    return groups_of


def _by_back_end(layer: TableLayer, job: Job) -> _Refit:
    """The same where a back end has to score the half's pairs of columns."""
    source, rival = job.source, job.options
    if isinstance(layer.factors, DiscreteFactors):
        rival = replace(rival, n_states=layer.factors.n_states)
    ends = np.cumsum([len(chunk.weights) for chunk in source.chunks])[:-1]

    def groups_of(weights: np.ndarray) -> np.ndarray:
        halves = map(Chunk.reweighted, source.chunks, np.split(weights, ends))
        rows = replace(source, chunks=Rows.of(*halves))
        profiles = profiles_like_fit(layer, rival, rows)
        return fit_factors(rows, layer.columns.names, profiles, rival).layer.groups

    return groups_of


def _solver(topics: Topics) -> Solver:
    parts: Any = topics.layer.parts
    if topics.are_short:
        # Known documents are not given again, so their topics must come back unaided.
        return MixtureSolver(parts.guidance.with_anchors_only(), parts.family.phrases)
    return WordGroupSolver(TopicFamily(parts.guidance, parts.params.given_length))


def _main(layer: TopicLayer, documents: Documents) -> np.ndarray:
    scores = [layer.scores(piece).cpu().numpy() for piece in documents.pieces()]
    return np.concatenate(list(map(main_topics, scores)))


def _with_clusters(source: Source, sample: Sample) -> Source:
    """Each row's cluster travels with it, since screening leaves some out."""
    if sample.clusters is None:
        return source
    chunks = list(source.chunks)
    ends = np.cumsum([len(chunk.weights) for chunk in chunks])[:-1]
    pairs = zip(chunks, np.split(sample.clusters[sample.weights > 0], ends), strict=True)
    marked = (chunk._replace(beside={**chunk.beside, "cluster": own}) for chunk, own in pairs)
    return replace(source, chunks=Rows.of(*marked))


def _draws(source: Source, sample: Sample) -> Draws:
    weights = np.concatenate([chunk.weights for chunk in source.chunks])
    counts = np.maximum(np.rint(weights / source.unit), 1).astype(np.int64)
    if counts.sum() < 20:
        raise ValueError("stability needs at least 20 rows, since it fits halves of them.")
    if sample.clusters is None:
        return Draws(counts)
    clusters = np.concatenate([chunk.beside["cluster"] for chunk in source.chunks])
    return Draws(counts, clusters, sample.strata)
