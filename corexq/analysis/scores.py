"""Each row's scores, states and TC, on the factors of any layers of a hierarchy."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from corexq.analysis.remainder import Remainder
from corexq.fitted.description import TOO_OLD
from corexq.fitted.factors import known_scores
from corexq.fitted.hierarchy import Hierarchy, Level
from corexq.fitted.table import TableLayer
from corexq.inputs.sources import Chunk
from corexq.stream.threads import sparing_threads


def transform(
    hierarchy: Hierarchy,
    X: Any,
    level: Level = 1,
    embeddings: Any = None,
    remainder: Remainder | None = None,
) -> Any:
    first, depths = hierarchy.first, hierarchy.depths(level)

    def features(chunk: Chunk) -> np.ndarray:
        scores = hierarchy.scores_and_errors(depths, chunk)[0]
        return np.hstack([scores, remainder.values(chunk)]) if remainder else scores

    if isinstance(first, TableLayer) and embeddings is None:
        return first.averaged(X, features)
    return _gathered(lambda layer, chunk: layer.scores(chunk), hierarchy, X, level, embeddings)


def predict(hierarchy: Hierarchy, X: Any, level: Level = 1, embeddings: Any = None) -> Any:
    return _gathered(lambda layer, chunk: layer.states(chunk), hierarchy, X, level, embeddings)


def pointwise_tc(hierarchy: Hierarchy, X: Any, level: Level = 1, embeddings: Any = None) -> Any:
    return _gathered(lambda layer, c: layer.pointwise_tc(c), hierarchy, X, level, embeddings)


def total_tc(
    hierarchy: Hierarchy, X: Any, sample_weight: Any = None, embeddings: Any = None
) -> float:
    """The mean TC that all layers together explain in these rows."""
    first, depths = hierarchy.first, hierarchy.depths("all")
    if isinstance(first, TableLayer) and embeddings is None:
        source = first.open_weighted(X, sample_weight)
    else:
        source = hierarchy.open(X, sample_weight, embeddings)

    def sums(chunk: Chunk) -> np.ndarray:
        return np.array([layer.tc_sums(c) for layer, c in hierarchy.climb(chunk, len(depths))])

    totals, weights = source.chunks.sum(sums).T
    return float((totals / weights).sum())


@sparing_threads()
def score_table(
    hierarchy: Hierarchy, X: Any, level: Level = 1, errors: bool = False
) -> pd.DataFrame:
    """On the index of a table, with NaN where none of a factor's columns is answered."""
    first, depths, names = hierarchy.first, hierarchy.depths(level), hierarchy.names(level)
    assert isinstance(first, TableLayer)
    X = first.by_name(X)
    both = first.averaged(X, lambda chunk: np.hstack([*hierarchy.scores_and_errors(depths, chunk)]))
    scores, spreads = np.hsplit(np.asarray(both), [len(names)])
    index = X.index if isinstance(X, pd.DataFrame) else None
    table = pd.DataFrame(known_scores(scores, spreads), index, names)
    if not errors:
        return table
    if np.isinf(spreads).any():
        raise ValueError(TOO_OLD.format("standard errors"))
    return pd.concat([table, pd.DataFrame(spreads, index, names).add_suffix("_se")], axis=1)


def _gathered(result: Any, hierarchy: Hierarchy, X: Any, level: Level, embeddings: Any) -> Any:
    of_chunk = partial(hierarchy.side_by_side, result, hierarchy.depths(level))
    return hierarchy.open(X, embeddings=embeddings).gather(of_chunk)
