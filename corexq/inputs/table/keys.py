"""A scoring key as users give it: the columns of each named scale."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from corexq.common.options import listed
from corexq.engine.tables.keys import Key
from corexq.inputs.table.profiling import Profiles, positions_of


def read_key(key: Any, names: list[Any], option: str = "groups") -> dict[str, list[int]]:
    """By the name of each scale, the positions of its columns."""
    if key is None:
        return {}
    if not isinstance(key, Mapping):
        raise TypeError(f"{option} must map each scale's name to its columns, not be {key!r}.")
    scales = {
        str(name): positions_of([c for c, _ in _signed(columns, names)], names, option)
        for name, columns in key.items()
    }
    if empty := [name for name, columns in scales.items() if not columns]:
        raise ValueError(f"{option} gives no column for {listed(empty)}.")
    counts = Counter(position for columns in scales.values() for position in columns)
    for position in (position for position, count in counts.items() if count > 1):
        homes = [name for name, columns in scales.items() if position in columns]
        raise ValueError(
            f"{option} lists {names[position]!r} more than once, in {listed(homes)}. "
            "A column counts towards one factor."
        )
    return scales


def falling_scales(key: Any, names: list[Any]) -> list[int]:
    """The numbers of the scales that fall as their first column rises."""
    return [j for j, columns in enumerate((key or {}).values()) if _signed(columns, names)[0][1]]


def keyed_signs(key: Any, names: list[Any]) -> np.ndarray:
    """For each column in the key's order, 1 or -1; or 0 throughout if none has a minus."""
    marks = np.array([mark for columns in key.values() for _, mark in _signed(columns, names)])
    return np.where(marks, -1, 1) * marks.any()


def _signed(columns: Any, names: list[Any]) -> list[tuple[Any, bool]]:
    """Each column, and whether a minus in front marks it as reversed."""
    marked = {f"-{name}": name for name in names}
    marked = {text: marked[text] for text in marked.keys() - set(names)}
    given = columns if is_list_like(columns) else [columns]
    return [(marked.get(column, column), column in marked) for column in given]


def engine_key(scales: Mapping[str, list[int]], profiles: Profiles) -> Key | None:
    """The key over the usable columns."""
    places = {position: place for place, position in enumerate(profiles.usable)}
    found = np.full(len(places), -1)
    for number, (name, columns) in enumerate(scales.items()):
        for position in (position for position in columns if position not in places):
            column, why = profiles.cells.names[position], profiles.set_aside[position]
            raise ValueError(f"The scale {name!r} has {column!r}, which cannot be fitted: {why}.")
        found[[places[position] for position in columns]] = number
    leaders = [places[columns[0]] for columns in scales.values()]
    return Key(found, np.array(leaders)) if scales else None
