"""Batteries: the columns that offer one scale."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from corexq.common.roles import MAX_SCALE_POINTS
from corexq.inputs.table.off_scale import scale_ends
from corexq.inputs.table.relations import closest
from corexq.inputs.table.sample import LEAST_LINK, TableSample

FEWEST_SHARING = 3  # columns; two may have the same answers by chance
_MOST_ITEMS = 100  # more add no evidence


class Battery(NamedTuple):
    columns: list[int]  # positions in the table
    answers: tuple[str, ...]  # keys, if the scale is worded
    ends: tuple[int, int]  # as the sample numbers them
    n_related: int
    # The related ratings, which alone give evidence. Counts and codes that share a range are none.
    items: list[int]

    @property
    def n_points(self) -> int:
        return self.ends[1] - self.ends[0] + 1


def find_batteries(drawn: TableSample) -> list[Battery]:
    """The groups of columns that share a scale, first that with the most related columns."""
    usable, numbered = drawn.profiles.usable, defaultdict(list)
    for c in drawn.columns:
        values = usable[c].values
        if 0 < len(values) <= MAX_SCALE_POINTS + 3 and not any(v % 1 for v in values.tolist()):
            numbered[scale_ends(values, usable[c].weights)].append(c)

    def size(columns: list[int]) -> tuple[int, int]:
        return sum(drawn.links[c] >= LEAST_LINK for c in columns), len(columns)

    scales: dict[tuple[int, int], list[int]] = {}
    for ends in sorted(sorted(numbered), key=lambda ends: size(numbered[ends]), reverse=True):
        scale = next((scale for scale in scales if _differ_by_a_point(scale, ends)), ends)
        scales.setdefault(scale, []).extend(numbered[ends])
    worded = {keys: [c for c in own if c in drawn.links] for keys, own in drawn.scales.items()}
    offered: list[tuple[list[int], tuple[str, ...], tuple[int, int]]] = [
        *((columns, (), ends) for ends, columns in scales.items()),
        *((columns, keys, (0, len(keys) - 1)) for keys, columns in worded.items()),
    ]
    found = [
        Battery(drawn.in_order(columns), keys, ends, size(columns)[0], _items(columns, drawn))
        for columns, keys, ends in offered
        if len(columns) >= FEWEST_SHARING and 0 < ends[1] - ends[0] <= MAX_SCALE_POINTS
    ]
    return sorted(found, key=lambda battery: (-battery.n_related, -len(battery.columns)))


def _differ_by_a_point(a: tuple[int, int], b: tuple[int, int]) -> bool:
    """Nobody may have chosen an item's end point. But yes and no are no part of a longer scale."""
    return abs(a[0] - b[0]) + abs(a[1] - b[1]) == 1 and min(a[1] - a[0], b[1] - b[0]) > 1


def _items(columns: list[int], drawn: TableSample) -> list[int]:
    items, profiles = drawn.related(columns, _MOST_ITEMS), drawn.profiles
    if len(items) < FEWEST_SHARING:
        return []
    n_inside = np.isin([drawn.closest[c][1] for c in items], columns).sum()
    is_joined = 2 * n_inside > len(items)
    is_joined = is_joined or np.median(closest(drawn.take(items), drawn.weights)[0]) >= LEAST_LINK
    # A count thins out towards its highest value, to a row or two.
    top = np.median([profiles.usable[c].weights[-1] for c in items])
    is_rating = profiles.usable[items[0]].answers or top >= min(0.01 * profiles.weight, 8)
    return items if is_joined and is_rating else []
