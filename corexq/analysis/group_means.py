"""Mean scores by group, with intervals, effect sizes and a test of whether the groups differ."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtrc, stdtrit

from corexq.analysis.answers import weights_of
from corexq.analysis.scores import score_table
from corexq.fitted.hierarchy import Hierarchy, Level
from corexq.fitted.table import TableLayer
from corexq.inputs.groupings import group_codes
from corexq.stream.threads import sparing_threads


class GroupMeans(NamedTuple):
    """All (n_groups,), but the last. A group of under two rows has no interval, and no test."""

    n: np.ndarray
    mean: np.ndarray
    low: np.ndarray  # the ends of a 95% interval
    high: np.ndarray
    effect_size: np.ndarray  # Cohen's d against the first group
    p_value: float


@sparing_threads()
def compare_groups(
    hierarchy: Hierarchy,
    X: Any,
    by: Any = None,
    sample_weight: Any = None,
    survey_weight: Any = None,
    level: Level = 1,
    fewest: int = 0,
) -> pd.DataFrame:
    """A row per factor and group of a table's rows. A group of under `fewest` counts as empty."""
    first, scores = hierarchy.first, score_table(hierarchy, X, level)
    assert isinstance(first, TableLayer)
    weights, are_counts = weights_of(first, X, sample_weight, survey_weight)
    codes, labels = group_codes(X, by, len(scores), first.columns.cells)
    rows, parts = (codes >= 0) & (weights > 0), []
    for j, (name, own) in enumerate(scores[rows].items()):
        sizes = np.bincount(codes[rows], own.notna() * (weights[rows] if are_counts else 1))
        shown = own.where(sizes[codes[rows]] >= fewest).to_numpy()
        found = compare_means(shown, codes[rows], len(labels), weights[rows], are_counts)
        parts.append(pd.DataFrame({"factor": j, "name": name, "group": labels, **found._asdict()}))
    columns = ["factor", "name", "group", *GroupMeans._fields]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)


def compare_means(
    scores: np.ndarray, groups: np.ndarray, n_groups: int, weights: np.ndarray, are_counts: bool
) -> GroupMeans:
    """Rows with a score of NaN are left out.

    Weights that are not counts are a survey's, and the errors then come from Taylor linearisation.
    """
    known = ~np.isnan(scores)
    scores, groups, weights = scores[known], groups[known], weights[known]

    def totals(values: np.ndarray) -> np.ndarray:
        return np.bincount(groups, values, n_groups)

    with np.errstate(divide="ignore", invalid="ignore"):
        sizes = totals(weights)
        mean = totals(weights * scores) / sizes
        squares = (scores - mean[groups]) ** 2
        n = sizes if are_counts else totals(np.ones(len(scores)))
        effective = sizes if are_counts else sizes**2 / totals(weights**2)
        spread = totals(weights * squares) if are_counts else totals(weights**2 * squares)
        variance = np.where(n > 1, spread / sizes**2 * effective / (effective - 1), np.nan)
        half = stdtrit(effective - 1, 0.975) * np.sqrt(variance)
        pooled = np.sqrt(weights @ squares / sizes.sum() * n.sum() / (n.sum() - (n > 0).sum()))
        effect_size = (mean - mean[(n > 0).argmax()]) / pooled
    return GroupMeans(
        n, mean, mean - half, mean + half, effect_size, _welch(mean, variance, effective)
    )


def _welch(means: np.ndarray, variances: np.ndarray, sizes: np.ndarray) -> float:
    """Welch's (1951) test, which lets the groups differ in size and in spread."""
    tested = variances > 1e-20
    means, precisions, count = means[tested], 1 / variances[tested], int(tested.sum())
    if count < 2:
        return np.nan
    shares = precisions / precisions.sum()
    slack = np.sum((1 - shares) ** 2 / (sizes[tested] - 1)) / (count**2 - 1)
    statistic = precisions @ (means - shares @ means) ** 2 / (count - 1)
    return float(fdtrc(count - 1, 1 / (3 * slack), statistic / (1 + 2 * (count - 2) * slack)))
