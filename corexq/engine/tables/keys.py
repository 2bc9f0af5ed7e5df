"""Groups that are given for some columns, with the other columns left free."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from corexq.engine.tables.group import reassigned
from corexq.engine.tables.structure import Structure

_MOSTLY_KEYED = 0.5  # a found group with less of it keyed is a scale that the key leaves out


class Key(NamedTuple):
    scales: np.ndarray  # (n_columns,) each column's scale, or -1
    # The column that each scale rises with, if the scales are the user's and keep their order.
    leaders: np.ndarray = np.empty(0, np.int64)


def keyed(found: Structure, key: Key, size: int | None) -> Structure:
    """The key's scales first, then the groups that were found outside them, up to `size`."""
    is_keyed, n_scales = key.scales >= 0, len(set(key.scales.tolist()) - {-1})
    found = replace(found, curve=None, runners_up=()).regrouped(_parents(found.parents, key.scales))
    if not found.model:
        return found
    # An item under the wrong scale must not lose its order for that.
    is_free = found.data.freedom[:, None] > 1
    data = found.data.rescaled(found.weights[:, None] * found.members, found.members & is_free)
    found = found.regrouped(found.parents, data)
    model, attached = found.model, found.parents >= 0
    assert model is not None
    model = model.merged_down(size, apart=n_scales) if size else model
    return found.with_model(attached, reassigned(model, fixed=is_keyed[attached]))


def _parents(found: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Each found group's free columns join the scale that it mostly is, or stay a group."""
    parents, is_keyed = scales.copy(), scales >= 0
    sizes = np.bincount(scales[is_keyed])
    for group in np.unique(found[found >= 0]):
        members = found == group
        own = scales[members & is_keyed]
        # A scale that is given by an item or two means the whole of their group.
        is_home = np.bincount(own, minlength=len(sizes)) > sizes / 2
        joins = is_home.any() or len(own) >= _MOSTLY_KEYED * members.sum()
        if len(own) and (joins or (members & ~is_keyed).sum() < 2):
            parents[members & ~is_keyed] = np.bincount(own).argmax()
        else:
            parents[members & ~is_keyed] = parents.max() + 1
    return parents
