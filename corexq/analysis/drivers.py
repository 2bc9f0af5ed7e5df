"""How much of an outcome each factor accounts for."""

from typing import Any

import numpy as np
import pandas as pd

from corexq.analysis.circularity import circular_factors
from corexq.analysis.comments import mentions, topic_names
from corexq.analysis.design_errors import GroupErrors
from corexq.analysis.outcome import read_outcome
from corexq.analysis.scores import score_table
from corexq.analysis.shapley import MOST_PREDICTORS, Shapley
from corexq.common.warning import warn
from corexq.fitted.hierarchy import Hierarchy, Level
from corexq.fitted.table import TableLayer
from corexq.inputs.design import Sample
from corexq.stream.threads import sparing_threads

_SPARE_ROWS = 10  # beyond the factors; with fewer, any scores explain nearly everything
_MOST_LOST = 0.2  # of the rows, for lack of a score; the rest would be another population
_PAIRS_AT_ONCE = 200_000  # products, which stay in the cache


@sparing_threads()
def drivers(
    hierarchy: Hierarchy, X: Any, outcome: Any, level: Level = 1, **drawn: Any
) -> pd.DataFrame:
    """A row per factor, and then per topic of any comments. `drawn` has any weights and design."""
    first, names = hierarchy.first, hierarchy.names(level)
    assert isinstance(first, TableLayer)
    if len(hierarchy.depths(level)) > 1:
        raise ValueError("drivers takes one level, since a layer's scores are sums of those below.")
    topics = mentions(hierarchy, X).fillna(0) if hierarchy.comments else pd.DataFrame()
    if (count := len(names) + topics.shape[1]) > MOST_PREDICTORS:
        what = "factors and topics" if hierarchy.comments else "factors"
        raise ValueError(
            f"drivers takes up to {MOST_PREDICTORS} {what}, and there are {count:,}. "
            "Give a higher level=."
        )
    sample = first.columns.sample_of(X, **drawn)
    target = read_outcome(first, X, outcome, len(sample.weights))
    variables = pd.Series(target.values).to_frame(target.name)
    circular = circular_factors(hierarchy, level, X, variables, [target.name] * target.is_column)
    scores = score_table(hierarchy, X, level).drop(columns=[names[j] for j in circular])
    rows = _usable_rows(scores, ~np.isnan(target.values) & (sample.weights > 0))
    flags = (topics.to_numpy() if hierarchy.comments else np.empty((len(rows), 0)))[rows]
    varies = (flags != flags[:1]).any(0)
    values = np.column_stack([scores.fillna(0)[rows], flags[:, varies], target.values[rows]])
    sample, needed = sample.take(rows), values.shape[1] - 1 + _SPARE_ROWS
    n = sample.weights.sum() if sample.are_counts else rows.sum()
    if n < needed:
        raise ValueError(
            f"drivers needs {needed} rows with the outcome and a score on "
            f"every factor, and there are {n:g}."
        )
    if not np.ptp(values[:, -1]):
        raise ValueError(f"The outcome {target.name!r} has only one value in the rows with scores.")
    found = np.full((count, 4), np.nan)
    if (is_used := np.append([j not in circular for j in range(len(names))], varies) > 0).any():
        found[is_used] = shares_of(sample, values)
    table = pd.DataFrame(found, columns=["correlation", "share", "low", "high"])
    table.insert(0, "name", names + topic_names(hierarchy))
    table.attrs = {
        "outcome": target.name,
        "highest": target.highest,
        "r_squared": float(table["share"].sum()),
        "n": round(n),
        "design": sample.description,
        "circular": circular,
    }
    return table.rename_axis("factor")


def shares_of(sample: Sample, values: np.ndarray) -> np.ndarray:
    """(n_predictors, 4) correlation, share, low and high. The outcome is the last of `values`."""
    weights, everyone = sample.weights / sample.weights.sum(), np.zeros(len(values), np.intp)
    standard = np.subtract(values.T, (weights @ values)[:, None], order="C")
    standard /= np.sqrt(standard**2 @ weights).clip(min=1e-12)[:, None]
    correlations = (standard * weights) @ standard.T
    np.fill_diagonal(correlations, 1)
    shares, gradients = Shapley.of(correlations)
    scores, links = standard[:-1], correlations[-1, :-1]
    whitened = np.linalg.pinv(correlations[:-1, :-1], hermitian=True) @ scores
    residuals = standard[-1] - links @ whitened
    leverages = (1 + np.einsum("vr,vr->r", whitened, scores)) * weights
    leverages /= sample.weights if sample.are_counts else 1
    # Each row's influence on each share, and on each score's own slope.
    influences = np.vstack([_quadratic_forms(gradients, standard), scores * residuals])
    # The jackknife's allowance for a row's pull on its own residual (HC3).
    influences /= (1 - leverages).clip(min=0.5)
    errors = GroupErrors.each(sample, influences[:, None], everyone, 1)
    margins, of_slopes = np.reshape([own.margin[0] for own in errors], (2, -1))
    # A share is a mean of squared correlations, so its root is about normal, even close to 0.
    roots = np.sqrt(shares).clip(min=1e-12)
    of_roots = margins / (2 * roots)
    # Where those correlations differ in sign their errors cancel, but not at the upper end.
    of_links = np.maximum(of_slopes, of_roots)
    high = shares + margins + (of_roots**2 + of_links**2) / 2
    return np.column_stack([links, shares, (roots - of_roots).clip(min=0) ** 2, high.clip(max=1)])


def _quadratic_forms(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """(n_matrices, n_vectors) x'Ax, for symmetric matrices and vectors that are columns."""
    a, b = np.triu_indices(len(vectors))
    halves, step = matrices[:, a, b] * np.where(a == b, 1, 2), _PAIRS_AT_ONCE // len(a)
    parts = np.split(vectors, range(step, vectors.shape[1], step), axis=1)
    return np.hstack([halves @ (own[a] * own[b]) for own in parts])


def _usable_rows(scores: pd.DataFrame, has_outcome: np.ndarray) -> np.ndarray:
    """Those with every score; or with any, if skip logic or rotated forms would leave few."""
    some, every = (has_outcome & own(scores.notna().to_numpy(), axis=1) for own in (np.any, np.all))
    if (partial := some.sum() - every.sum()) <= _MOST_LOST * some.sum():
        return every
    warn(
        f"{partial:,} of {some.sum():,} rows lack a score, most often on "
        f"{scores[some].count().idxmin()!r}. They count as average there, which lowers its share."
    )
    return some
