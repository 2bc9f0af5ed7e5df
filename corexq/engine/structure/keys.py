"""Groups that the user gives for some columns, with the other columns left free."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from corexq.engine.correlated.correlations import Correlations
from corexq.engine.correlated.model import CorrelatedFit
from corexq.engine.correlated.search import merged, reassigned
from corexq.engine.spectral import START_LOADING
from corexq.engine.structure.fit import TableFit
from corexq.engine.structure.regrouping import Grouping

_MOSTLY_KEYED = 0.5  # a found group with less of it keyed is a scale that the key leaves out
_POWER_STEPS = 10  # only the signs of each group's first component are used


class Key(NamedTuple):
    scales: Tensor  # (n_columns,) each column's scale, or -1 if it is free
    leaders: Tensor  # (n_scales,) the column that each scale rises with


def keyed_grouping(
    fit: TableFit[Any], free: Tensor, key: Key, correlations: Correlations, size: int | None
) -> Grouping:
    """The key's scales first, then the groups of `free` that lie outside them, up to `size`.

    `free` holds each column's parent in a fit that did not know the key.
    """
    scales, found, n_scales = key.scales.numpy(), free.numpy(), len(key.leaders)
    groups, is_keyed = scales.copy(), scales >= 0
    for group in np.unique(found[found >= 0]):
        members = found == group
        keyed = scales[members & is_keyed]
        # A scale that is given by an item or two means the whole of their group.
        is_home = np.bincount(keyed, minlength=n_scales) > np.bincount(scales[is_keyed]) / 2
        joins = is_home.any() or len(keyed) >= _MOSTLY_KEYED * members.sum()
        if len(keyed) and (joins or (members & ~is_keyed).sum() < 2):
            groups[members & ~is_keyed] = np.bincount(keyed).argmax()
        else:
            groups[members & ~is_keyed] = groups.max() + 1
    attached = groups >= 0
    correlations, groups = correlations.among(attached), groups[attached]
    model = CorrelatedFit.of(correlations, groups, _first_components(correlations, groups))
    while size and model.n_factors > max(size, n_scales):
        model = merged(model, apart=n_scales)
    model = reassigned(model.with_unasked_pairs(), fixed=is_keyed[attached])
    return Grouping.of(torch.from_numpy(attached), model)


def _first_components(correlations: Correlations, groups: np.ndarray) -> np.ndarray:
    """Rough loadings with the right signs."""
    members = groups[:, None] == np.arange(groups.max() + 1)
    vectors = members * np.random.default_rng(0).normal(1, 1, (len(groups), 1))
    for _ in range(_POWER_STEPS):
        vectors = correlations.times(vectors) * members
        vectors /= np.abs(vectors).max(0).clip(min=1e-12)
    return START_LOADING * vectors.sum(1)
