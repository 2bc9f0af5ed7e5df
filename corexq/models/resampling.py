"""`stability`: refitting a model on halves of the rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from corexq.analysis.stability import support
from corexq.common.options import seed_of, whole_number
from corexq.engine.correlated.afresh import groups_from
from corexq.engine.correlated.correlations import PairSums, is_affordable
from corexq.engine.discrete.lines import LevelLines
from corexq.inputs.sources import Chunk, Source, is_out_of_core
from corexq.inputs.table.pilot import compact
from corexq.inputs.table.screening import answering
from corexq.models.corex import CorEx
from corexq.models.tabular import TableModel
from corexq.models.topic_resampling import topic_stability
from corexq.stream.rows import Rows
from corexq.stream.sampling import DenseRows
from corexq.stream.threads import sparing_threads

# Nats in all rows. The order that a fit gives to unordered answers is partly noise below this.
_CLEAR_LINK = 50


@sparing_threads()
def stability(
    model: Any,
    X: Any,
    n_resamples: int = 20,
    *,
    sample_weight: Any = None,
    survey_weight: Any = None,
    embeddings: Any = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """How sure each column's placement is, or each topic: how far refits agree with it.

    Parameters
    ----------
    model : fitted model
        Of a tree, the first layer is used.
    X : table or documents
        Rows in memory.
    n_resamples : int
        How many random halves of `X` to fit again.
    sample_weight : array or str, optional
        Counts of rows, or the name of their column: weight 2 equals a repeated row.
    survey_weight : array or str, optional
        Design weights, whose scale means nothing.
    embeddings : array or str, optional
        The documents' vectors, if topics were fitted to the user's own.
    random_state : int or None
        Seeds the halves.

    Returns
    -------
    DataFrame
        Indexed by column, with its `factor` and its `support` from 0 to 1. For an unattached
        column, that is the support for leaving it unattached. For topics, a row per topic: its
        `support` is the mean overlap of its documents with those of its match in a refit.

    Examples
    --------
    >>> import corexq as cq
    >>> table, _ = cq.datasets.gaussian_groups(n_groups=2)
    >>> float(cq.stability(cq.CorEx().fit(table), table, n_resamples=4)["support"].min())
    1.0
    """
    check_is_fitted(model)
    layer = model._first_layer()
    if is_out_of_core(X):
        raise TypeError("stability refits many times, so it needs rows in memory. Pass a sample.")
    whole_number("n_resamples", n_resamples, 2)
    if not isinstance(layer, TableModel):
        source = layer._source(X, sample_weight, survey_weight, embeddings)
        return topic_stability(layer, source, _counts(source), n_resamples, seed_of(random_state))
    source = layer._raw_source(X, **layer._weights_for(X, sample_weight, survey_weight))
    source = replace(source, chunks=source.chunks.map(compact).kept())
    idle_rows = layer._screen(source, layer.columns_, {}).idle_rows
    source = answering(source, idle_rows)
    source = layer._adjusted(source)
    source = replace(source, chunks=Rows.of(*source.chunks))
    weights, counts = np.concatenate([chunk.weights for chunk in source.chunks]), _counts(source)
    rival = clone(layer).set_params(n_factors=max(layer.n_factors_, 1), verbose=False)
    if model.get_params(deep=False).get("mi_estimator") is not None:
        rival.set_params(mi_estimator=model.mi_estimator)  # set anew on a loaded tree
    groups_of = (_by_correlations if _lines_suffice(layer, rival) else _by_fits)(
        layer, rival, source
    )

    def refit(drawn: np.ndarray) -> np.ndarray:
        bar.update()
        return groups_of(weights * drawn / counts)

    with layer._progress_bar() as bar:
        bar.desc, bar.unit, bar.total = "Resampling", " fits", n_resamples
        shares = support(refit, layer.groups_, counts, n_resamples, seed_of(random_state))
    index = pd.Index(layer.columns_, name="column")
    return pd.DataFrame({"factor": layer.groups_, "support": shares}, index=index)


def _lines_suffice(layer: Any, rival: Any) -> bool:
    """Whether the correlations decided the groups, on lines that any half would find too."""
    found, options = layer._description, rival.get_params()
    if found.relations is None or options["groups"] or options.get("mi_estimator") is not None:
        return False
    n_rows, n_columns = found.relations.n_rows, len(found.groups)
    is_faint = (found.groups >= 0) & ~found.directed & (n_rows * layer._own_mis() < _CLEAR_LINK)
    return found.relations.on_lines and is_affordable(n_columns, n_rows) and not is_faint.any()


def _by_correlations(layer: Any, rival: Any, source: Source) -> Callable[[np.ndarray], np.ndarray]:
    """The groups under other weights of the rows. Their cells are read once."""
    if isinstance(layer, CorEx):
        table, fitted = layer._table(source, layer._encoder), layer._layer
        is_attached = (fitted.parents >= 0)[table.layout.column, None]
        scores = table.standardised(fitted.score_weights.where(is_attached, table.ordinal_scores))
        lines = LevelLines(table, scores)
        parts, shapes = [part for rows in table.rows for part in lines.cells(rows)], lines.shapes()
    else:
        parts, shapes = list(source.chunks.map(layer._reader.part)), np.ones((1, 1))
    cells, seed = DenseRows.stack(parts).values, seed_of(layer.random_state)

    def groups_of(weights: np.ndarray) -> np.ndarray:
        sums = PairSums.of(cells[weights > 0], weights[weights > 0])
        return layer._widened(groups_from(sums, shapes, rival.n_factors, seed), -1)

    return groups_of


def _by_fits(layer: Any, rival: Any, source: Source) -> Callable[[np.ndarray], np.ndarray]:
    """The same by a whole fit each time."""
    if rival.get_params().get("n_states") == "auto":
        rival.set_params(n_states=layer.n_states_)
    ends = np.cumsum([len(chunk.weights) for chunk in source.chunks])[:-1]

    def groups_of(weights: np.ndarray) -> np.ndarray:
        halves = map(Chunk.reweighted, source.chunks, np.split(weights, ends))
        rows = replace(source, chunks=Rows.of(*halves))
        # Every half is read as the whole was.
        rival._fit_source(rows, layer.columns_, profiles=layer._profiles_like_fit(rows))
        return rival.groups_

    return groups_of


def _counts(source: Source) -> np.ndarray:
    """How many observations each row stands for."""
    weights = np.concatenate([chunk.weights for chunk in source.chunks])
    counts = np.maximum(np.rint(weights / source.unit), 1).astype(np.int64)
    if counts.sum() < 20:
        raise ValueError("stability needs at least 20 rows, since it fits halves of them.")
    return counts
