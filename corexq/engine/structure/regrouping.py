"""Regrouping a fit's columns by both terms of the bound, which lets the factors correlate.

One layer's TC treats its factors as independent, so it merges related traits. Its search still
comes first: it puts any kind of answer on a line, and tells which columns are noise.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from corexq.engine.correlated.correlations import Correlations
from corexq.engine.correlated.model import CorrelatedFit
from corexq.engine.correlated.search import Search
from corexq.engine.correlated.size import grown_to, of_size, ranked_sizes
from corexq.engine.structure.fit import TableFit

# On rating scales, states and lines explain about the same. States that explain this many times
# as much have found classes that lie on no line, and only their own search can place the columns.
_BEYOND_LINES = 1.3
_STEPS = 12
_STEPS_ON_ROWS = 3  # each is a pass there, and the large groups of a wide table converge at once


class Grouping(NamedTuple):
    """Each column's factor or -1, and its loading there."""

    parents: Tensor
    loadings: Tensor

    @classmethod
    def of(cls, attached: Tensor, found: CorrelatedFit) -> "Grouping":
        parents = torch.full(attached.shape, -1)
        loadings = torch.zeros(attached.shape, dtype=torch.float64)
        parents[attached], loadings[attached] = map(
            torch.from_numpy, (found.groups, found.loadings)
        )
        return cls(parents, loadings)


def correlated(fit: TableFit[Any], correlations: Correlations) -> CorrelatedFit:
    """The model of correlated factors for the groups of `fit`, over its attached columns."""
    attached = fit.parents.numpy() >= 0
    groups, loadings = fit.parents.numpy()[attached], fit.loadings.sum(1).numpy()[attached]
    loadings = np.where(np.bincount(groups)[groups] > 1, loadings, np.sign(loadings))
    steps = _STEPS_ON_ROWS if correlations.matrix is None else _STEPS
    found = CorrelatedFit.of(correlations.among(attached), groups, loadings, steps)
    return found.with_unasked_pairs()


def lies_on_lines(fit: TableFit[Any], start: CorrelatedFit) -> bool:
    """Whether the columns' correlations hold most of what `fit` explains."""
    return fit.tc - fit.overfit <= _BEYOND_LINES * start.gain


def grouping_of_size(fit: TableFit[Any], start: CorrelatedFit, size: int, seed: int) -> Grouping:
    """`size` groups, or as many as can be told from chance."""
    is_free = start.correlations.matrix is not None and lies_on_lines(fit, start)
    start = _without_skew(fit, start)
    search, saw_all = Search(start, seed), start.correlations.n_rows <= 1.01 * fit.table.weight
    found = of_size(search, start, size, saw_all) if is_free else grown_to(search, start, size)
    return Grouping.of(fit.parents >= 0, found)


def ranked_groupings(
    fit: TableFit[Any], start: CorrelatedFit, seed: int
) -> tuple[list[Grouping], pd.DataFrame]:
    """A grouping for each plausible size, best first, and the evidence for their order."""
    start = _without_skew(fit, start)
    fits, curve = ranked_sizes(Search(start, seed), start)
    return [Grouping.of(fit.parents >= 0, found) for found in fits], curve


def _without_skew(fit: TableFit[Any], start: CorrelatedFit) -> CorrelatedFit:
    correlations = start.correlations.linear_part(fit.lines.shapes()[:, fit.parents.numpy() >= 0])
    if correlations is start.correlations:
        return start
    return CorrelatedFit.of(correlations, start.groups, start.loadings)
