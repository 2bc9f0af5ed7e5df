"""Mean scores by group, with intervals, effect sizes and a test of whether the groups differ."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from corexq.analysis.circularity import circular_factors
from corexq.analysis.design_errors import GroupErrors
from corexq.analysis.scores import score_table
from corexq.fitted.hierarchy import Hierarchy, Level
from corexq.fitted.table import TableLayer
from corexq.inputs.design import Sample
from corexq.inputs.groupings import read_groups
from corexq.stream.threads import sparing_threads


class GroupMeans(NamedTuple):
    """All (n_groups,), but the last. A group of one row or cluster has no error, and no test."""

    n: np.ndarray
    mean: np.ndarray
    se: np.ndarray
    low: np.ndarray  # the ends of a 95% interval
    high: np.ndarray
    effect_size: np.ndarray  # Cohen's d against the first group
    p_value: float


@sparing_threads()
def compare_groups(
    hierarchy: Hierarchy, X: Any, by: Any = None, level: Level = 1, fewest: int = 0, **drawn: Any
) -> pd.DataFrame:
    """A row per factor and group of a table's rows. A group of under `fewest` counts as empty.

    `drawn` has any weights and design.
    """
    first, scores = hierarchy.first, score_table(hierarchy, X, level)
    assert isinstance(first, TableLayer)
    sample = first.columns.sample_of(X, **drawn)
    groups = read_groups(X, by, sample.weights, first.columns.cells)
    circular = circular_factors(hierarchy, level, X, groups.variables, groups.named)
    codes, n_groups, parts = groups.codes, len(groups.labels), []
    people = sample.weights if sample.are_counts else np.ones(len(codes))
    for j, (name, own) in enumerate(scores.items()):
        rows = (codes >= 0) & own.notna().to_numpy()
        rows &= np.bincount(codes[rows], people[rows], n_groups)[codes] >= fewest
        found = compare_means(sample.take(rows), own.to_numpy()[rows], codes[rows], n_groups)
        found = found._replace(p_value=np.nan) if j in circular else found
        about = {"factor": j, "name": name, "group": groups.labels}
        parts.append(pd.DataFrame(about | found._asdict()))
    columns = ["factor", "name", "group", *GroupMeans._fields]
    table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)
    table.attrs = {"design": sample.description, "no_group": groups.n_without, "circular": circular}
    return table


def compare_means(
    sample: Sample, scores: np.ndarray, groups: np.ndarray, n_groups: int
) -> GroupMeans:
    found = GroupErrors.of(sample, scores, groups, n_groups)
    n, mean, margin = found.n, found.mean, found.margin
    with np.errstate(divide="ignore", invalid="ignore"):
        within = sample.weights @ (scores - mean[groups]) ** 2 / sample.weights.sum()
        pooled = np.sqrt(within * n.sum() / (n.sum() - (n > 0).sum()))
        effect_size = (mean - mean[(n > 0).argmax()]) / pooled
    return GroupMeans(n, mean, found.se, mean - margin, mean + margin, effect_size, found.p_value)
