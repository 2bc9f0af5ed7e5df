"""Fitting a layer again to halves of the rows, to see how far its groups or topics hold."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from corexq.analysis.stability import support
from corexq.analysis.topic_shares import main_topics
from corexq.analysis.topic_support import topic_support
from corexq.analysis.topic_tables import topic_info
from corexq.engine.correlated.afresh import groups_from
from corexq.engine.correlated.correlations import PairSums, is_affordable
from corexq.engine.discrete.lines import LevelLines
from corexq.engine.topics.documents import Documents
from corexq.engine.topics.family import TopicFamily
from corexq.engine.topics.fit import CorpusCounts
from corexq.engine.topics.layer import TopicLayer
from corexq.engine.topics.solvers import MixtureSolver, Solver, WordGroupSolver
from corexq.fitted.factors import DiscreteFactors
from corexq.fitted.table import TableLayer
from corexq.fitted.topics import Topics
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.pilot import compact
from corexq.models.fitting.factors import fit_factors, level_table
from corexq.models.fitting.options import TableOptions
from corexq.models.fitting.screening import profiles_like_fit, screened
from corexq.stream.progress import progress_bar
from corexq.stream.rows import Rows
from corexq.stream.sampling import DenseRows

# Nats in all rows. The order that a fit gives to unordered answers is partly noise below this.
_CLEAR_LINK = 50

# From a weight for every row to each column's factor.
_Refit = Callable[[np.ndarray], np.ndarray]


def column_stability(
    layer: TableLayer, options: TableOptions, source: Source, n_resamples: int, seed: int
) -> pd.DataFrame:
    """A row per column. `source` has the rows before any allowance for covariates."""
    source = replace(source, chunks=source.chunks.map(compact).kept())
    screening = screened(source, layer.columns.names, options, {}, layer.columns.questions)
    source = layer.adjusted(screening.weighed(source))
    source = replace(source, chunks=Rows.of(*source.chunks))
    weights, counts = np.concatenate([chunk.weights for chunk in source.chunks]), _counts(source)
    rival = replace(options, n_factors=max(layer.n_factors, 1), verbose=False)
    method = _by_correlations if _lines_suffice(layer, rival) else _by_fits
    groups_of = method(layer, rival, source)

    def refit(drawn: np.ndarray) -> np.ndarray:
        bar.update()
        return groups_of(weights * drawn / counts)

    with progress_bar(options.verbose, "Resampling", "fits", n_resamples) as bar:
        shares = support(refit, layer.groups, counts, n_resamples, seed)
    return pd.DataFrame({"factor": layer.groups, "support": shares}, layer.columns.index())


def topic_stability(topics: Topics, source: Source, n_resamples: int, seed: int) -> pd.DataFrame:
    """A row per topic."""
    counts, documents = _counts(source), Documents.stack(list(source.chunks.map(topics.batch)))
    parts, owners, solver = topics.layer.parts, topics.layer.owners.numpy(), _solver(topics)
    # Edits are the user's choice and no refit would repeat them, so refits are matched to parts.
    n_parts = max(len(owners), 1)

    def refit(drawn: np.ndarray) -> np.ndarray:
        half = Rows.of(*documents.reweighted(documents.weights * drawn / counts).pieces())
        fit = solver.fit(half, half.sum(CorpusCounts.of), n_parts, seed, lambda: None)
        bar.update()
        return _main(TopicLayer.of(fit.parts, n_parts), documents)

    fitted = _main(TopicLayer.of(parts, n_parts), documents)
    with progress_bar(topics.runtime.verbose, "Resampling", "fits", n_resamples) as bar:
        shares = topic_support(refit, fitted, owners, counts, n_resamples, seed)
    table = topic_info(topics, 5)[["name", "share", "top_words"]]
    table.insert(1, "support", np.pad(shares, (0, topics.n_factors - len(shares))))
    return table


def _lines_suffice(layer: TableLayer, rival: TableOptions) -> bool:
    """Whether the correlations decided the groups, on lines that any half would find too."""
    found = layer.description
    if found.relations is None or rival.groups or rival.mi_estimator is not None:
        return False
    n_rows, n_columns = found.relations.n_rows, len(found.groups)
    is_faint = (found.groups >= 0) & ~found.directed & (n_rows * found.own_mis < _CLEAR_LINK)
    return found.relations.on_lines and is_affordable(n_columns, n_rows) and not is_faint.any()


def _by_correlations(layer: TableLayer, rival: TableOptions, source: Source) -> _Refit:
    """The groups under other weights of the rows. Their cells are read once."""
    factors = layer.factors
    if isinstance(factors, DiscreteFactors):
        table, fitted = level_table(source, factors.encoder, factors.device), factors.layer
        is_attached = (fitted.parents >= 0)[table.layout.column, None]
        scores = table.standardised(fitted.score_weights.where(is_attached, table.ordinal_scores))
        lines = LevelLines(table, scores)
        parts, shapes = [part for rows in table.rows for part in lines.cells(rows)], lines.shapes()
    else:
        parts, shapes = list(source.chunks.map(factors.reader.part)), np.ones((1, 1))
    cells = DenseRows.stack(parts).values

    def groups_of(weights: np.ndarray) -> np.ndarray:
        sums = PairSums.of(cells[weights > 0], weights[weights > 0])
        groups = groups_from(sums, shapes, int(rival.n_factors), rival.seed)
        return layer.columns.widened(groups, -1)

    return groups_of


def _by_fits(layer: TableLayer, rival: TableOptions, source: Source) -> _Refit:
    """The same by a whole fit each time."""
    if isinstance(layer.factors, DiscreteFactors) and rival.n_states == "auto":
        rival = replace(rival, n_states=layer.factors.n_states)
    ends = np.cumsum([len(chunk.weights) for chunk in source.chunks])[:-1]

    def groups_of(weights: np.ndarray) -> np.ndarray:
        halves = map(Chunk.reweighted, source.chunks, np.split(weights, ends))
        rows = replace(source, chunks=Rows.of(*halves))
        profiles = profiles_like_fit(layer, rival, rows)
        return fit_factors(rows, layer.columns.names, profiles, rival).groups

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


def _counts(source: Source) -> np.ndarray:
    """How many observations each row stands for."""
    weights = np.concatenate([chunk.weights for chunk in source.chunks])
    counts = np.maximum(np.rint(weights / source.unit), 1).astype(np.int64)
    if counts.sum() < 20:
        raise ValueError("stability needs at least 20 rows, since it fits halves of them.")
    return counts
