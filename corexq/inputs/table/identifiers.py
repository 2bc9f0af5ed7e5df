"""Numbers that measure nothing: IDs, personal numbers, and a survey's design."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from corexq.common import roles
from corexq.common.personal import PERSONAL, names_a_number
from corexq.common.platforms import DESIGN, design_columns
from corexq.inputs.table.profiling import Profile
from corexq.inputs.table.sample import LEAST_LINK, TableSample

AN_ID = "an ID"
_FEWEST_NUMBERED = 10  # rows; fewer may count up by chance
_WEIGHT = re.compile(r"weight|wgh?t|wt|gewicht|peso|poids|pond|rep|brr|boot|jk")
_FEWEST_REPLICATES = 15


def find_identifiers(
    drawn: TableSample, labels: Mapping[Any, str], asked: Collection[int]
) -> dict[int, str]:
    """By position, why a column is set aside. One in doubt stays if it is related to others."""
    usable, names = drawn.profiles.usable, drawn.profiles.cells.names
    free = [c for c in drawn.columns if c not in asked]
    verdicts = {}
    for c in (c for c in free if len(usable[c].values) and not usable[c].values.item(-1) % 1):
        if verdict := _verdict(c, drawn, [names[c], labels.get(names[c], names[c])]):
            verdicts[c] = verdict
    found = _design(drawn, free, labels)
    found |= {c: why for c, (why, is_sure) in verdicts.items() if is_sure}
    doubtful = verdicts.keys() - found.keys()
    links = drawn.without(found).links if doubtful else {}
    # Many are rankings or measurements of one kind, and few rows show no relation.
    if len(doubtful) > 2 or drawn.profiles.weight < roles.MAX_DISTINCT_NUMBERS:
        doubtful = {c for c in doubtful if verdicts[c][0] != AN_ID}
    return found | {c: verdicts[c][0] for c in doubtful if links[c] < LEAST_LINK}


def _verdict(c: int, drawn: TableSample, names: list[Any]) -> tuple[str, bool] | None:
    """What whole numbers look like, and whether that is beyond doubt."""
    profile = drawn.profiles.usable[c]
    values, answered = profile.values, profile.weights.sum()
    is_many, digits = len(values) > min(roles.MAX_DISTINCT_NUMBERS, answered / 2), _digits(profile)
    is_long = values[len(values) // 2] >= 10_000
    if not (is_many or is_long) or (values % 1).any():
        return None
    if is_long and any(map(names_a_number, names)):
        return PERSONAL, digits > 7 or not drawn.links[c] or _are_dates(values)
    if roles.is_id(names[0], len(values), answered, roles.MAX_DISTINCT_NUMBERS):
        return AN_ID, not roles.is_measure_name(names[0])
    all_differ = len(values) >= max(0.98 * answered, _FEWEST_NUMBERED)
    if all_differ and roles.is_id_name(names[1]):
        return AN_ID, True
    if is_many and _are_dates(values):
        return "dates", True
    cells = drawn.take([c])[:, 0] if all_differ else np.empty(0)
    steps = np.diff(cells[~np.isnan(cells)])
    # Row numbers survive the removal of half the rows, and a few pasted twice.
    is_dense = all_differ and np.ptp(values) <= 2 * max(drawn.profiles.weight, len(values))
    is_sorted = len(steps) > 0 and np.mean(steps > 0) > 0.99
    if len(values) <= roles.MAX_DISTINCT_NUMBERS:
        is_dense = is_sorted = is_sorted and bool((steps == 1).all())
    if is_many and digits > (9 if is_dense else 6):  # of one length, which measurements seldom are
        return PERSONAL, bool(digits > 9 and np.ptp(values) < values[0] / 10)  # and one prefix
    if not (is_dense or is_sorted) or any(map(roles.is_measure_name, names)):
        return None
    are_years = 1500 < values[0] < values[-1] < 2100
    return AN_ID, bool(is_dense and is_sorted and not are_years)


def _digits(profile: Profile) -> int:
    """How many digits nearly all the values have, or 0 if they differ. Leading zeros get lost."""
    if profile.values[-1] < 10_000:
        return 0
    lengths = np.floor(np.log10(profile.values.clip(min=1))).astype(int) + 1
    shares = np.bincount(lengths) / len(lengths)
    return int(shares.argmax()) if shares.max() > 0.85 or shares[9:].sum() > 0.99 else 0


def _are_dates(values: np.ndarray) -> bool:
    """Whether the numbers are nearly all written as 19850404 or 4041985 is."""
    for year, a, b in (
        (values // 10**4, values // 100 % 100, values % 100),
        (values % 10**4, values // 10**4 % 100, values // 10**6),
    ):
        is_day = (np.minimum(a, b) >= 1) & (np.minimum(a, b) <= 12) & (np.maximum(a, b) <= 31)
        if np.mean(is_day & (year >= 1900) & (year < 2100)) > 0.9:
            return True
    return False


def _is_amount(values: np.ndarray) -> bool:
    """A stratified sample has only a few weights, but they are no points of a scale."""
    if not len(values) or values[0] < 0:
        return False
    return bool(values[-1] > roles.MAX_SCALE_POINTS or (values % 1).any())


def _design(drawn: TableSample, columns: list[int], labels: Mapping[Any, str]) -> dict[int, str]:
    usable, names = drawn.profiles.usable, drawn.profiles.cells.names
    named = set(design_columns([names[c] for c in columns], labels))
    found = [c for c in columns if names[c] in named]
    families = defaultdict(list)
    for c in columns:
        own = usable[c]
        if _WEIGHT.search(str(names[c]).lower()) and _is_amount(own.values):
            mean = np.average(own.values, weights=own.weights)
            families[re.sub(r"\d+", "", str(names[c]))].append((c, mean))
            found += [c] * bool(abs(mean - 1) < 0.02)  # as weights are scaled, and no bodies
    for family in (own for own in families.values() if len(own) >= _FEWEST_REPLICATES):
        members, means = zip(*family, strict=True)
        cells = drawn.take(members)
        # Replicates keep the total, while they halve, double or drop each row's weight.
        is_varied = np.fmax.reduce(cells, 1) > 2 * np.fmin.reduce(cells, 1)
        if (
            np.ptp(means) < 0.2 * np.mean(means)
            and is_varied.mean() > 0.8
            and not np.isnan(cells).any()
        ):
            found += members
    return dict.fromkeys(found, DESIGN)
