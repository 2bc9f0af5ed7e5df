"""Mean scores by group, with intervals, effect sizes and a test of whether the groups differ."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from corexq.analysis.circularity import circular_factors
from corexq.analysis.design_errors import GroupErrors
from corexq.analysis.scores import score_table
from corexq.fitted.hierarchy import Hierarchy, Level
from corexq.fitted.table import TableLayer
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
    codes, n_groups = groups.codes.clip(min=0), len(groups.labels)
    values = np.where(groups.codes >= 0, scores.to_numpy().T, np.nan)
    people = sample.weights if sample.are_counts else 1
    for own in values if fewest else ():
        sizes = np.bincount(codes, people * ~np.isnan(own), n_groups)
        own[sizes[codes] < fewest] = np.nan
    errors = GroupErrors.each(sample, values[:, None], codes, n_groups)
    found = [_means(*own, codes) for own in zip(errors, values, strict=True)]
    found = [own._replace(p_value=np.nan) if j in circular else own for j, own in enumerate(found)]
    factors, places = np.divmod(np.arange(len(found) * n_groups), n_groups)
    about = {"factor": factors, "name": scores.columns[factors], "group": groups.labels[places]}
    figures = {
        name: np.ravel([np.broadcast_to(getattr(own, name), n_groups) for own in found])
        for name in GroupMeans._fields
    }
    table = pd.DataFrame(about | figures)
    table.attrs = {"design": sample.description, "no_group": groups.n_without, "circular": circular}
    return table


def _means(found: GroupErrors, scores: np.ndarray, groups: np.ndarray) -> GroupMeans:
    weights = found.sample.weights * ~np.isnan(scores)
    n, mean, margin = found.n, found.mean, found.margin
    with np.errstate(divide="ignore", invalid="ignore"):
        within = weights @ np.fmax((scores - mean[groups]) ** 2, 0) / weights.sum()
        pooled = np.sqrt(within * n.sum() / (n.sum() - (n > 0).sum()))
        effect_size = (mean - mean[(n > 0).argmax()]) / pooled
    return GroupMeans(n, mean, found.se, mean - margin, mean + margin, effect_size, found.p_value)
