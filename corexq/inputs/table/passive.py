"""Which columns are no items, and so are described against the factors but take no part in them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from corexq.common.roles import MAX_SCALE_POINTS, is_background_name, is_timer_name
from corexq.inputs.table.batteries import FEWEST_SHARING, Battery
from corexq.inputs.table.derived import exact_totals, find_copies, totals_of_items
from corexq.inputs.table.profiling import Profile
from corexq.inputs.table.relations import correlations
from corexq.inputs.table.sample import LEAST_LINK, TableSample

BACKGROUND = "background"
_FEWEST_RATINGS = 5  # the shortest questionnaires in common use
_FEWEST_BINARY = 8  # any table may have a few columns of yes, no and perhaps unknown
_SURELY_A_SURVEY = 12  # so many ratings on one scale are the table's subject, whatever else it has
_AS_CLOSE = 0.8  # most items' closest links reach this share of the typical item's
_LONGEST_NAME = 3  # words; more are a question


def find_passive(
    batteries: list[Battery], drawn: TableSample, labels: Mapping[Any, str], in_survey: bool
) -> dict[int, str]:
    """By position, the reason that a column is no item."""
    names, usable = drawn.profiles.cells.names, drawn.profiles.usable
    related = drawn.related(drawn.columns, None)  # noise has no say
    found = find_copies(drawn, {c for battery in batteries for c in battery.columns}, in_survey)
    drawn = drawn.without(found)
    if not in_survey:
        # Sliders and test scores share no set of answers, but their names show them to be items.
        whole = [c for c in related if len(usable[c].values) and not usable[c].values[0] % 1]
        n_items = sum(_is_numbered_or_question(names[c]) for c in whole)
        is_battery = n_items >= max(_SURELY_A_SURVEY, 0.75 * len(related))
        named = _named(drawn.columns if is_battery else [], names, labels, surely=True)
        return dict.fromkeys(named, BACKGROUND) | found | exact_totals(drawn)
    # Subscale totals may share a scale too, but a longer one than their items'.
    short = [b for b in batteries if b.n_points <= batteries[0].n_points + 2]
    parts = {c for battery in short for c in battery.columns if c not in found}
    found |= totals_of_items(drawn, list(parts), [c for c in drawn.columns if c not in parts])
    return _background(batteries, drawn, found, labels) | found


def is_survey(batteries: list[Battery], drawn: TableSample) -> bool:
    """Whether related ratings or numbered yes-or-no items are the table's subject."""
    cells, real = drawn.profiles.cells, [battery for battery in batteries if battery.items]
    n_related = sum(link >= LEAST_LINK for link in drawn.links.values())
    ratings = [battery.n_related for battery in real if _is_rating(battery)]
    if max(ratings, default=0) >= _FEWEST_RATINGS:
        return max(ratings) >= _SURELY_A_SURVEY or sum(ratings) >= n_related / 2
    # Items are numbered or are questions. The dummies of an ordinary table have names of their own.
    binary = [c for battery in real if battery.n_points == 2 for c in battery.columns]
    names = [cells.names[c] for c in drawn.related(binary, None)]
    n_items = sum(_is_numbered_or_question(name) or str(name) in cells.boxes for name in names)
    return n_items >= max(_FEWEST_BINARY, 0.6 * n_related)


def _is_rating(battery: Battery) -> bool:
    return battery.n_points > (2 if battery.n_related >= _FEWEST_BINARY else 3)


def _background(
    batteries: list[Battery], drawn: TableSample, derived: dict[int, str], labels: Mapping[Any, str]
) -> dict[int, str]:
    names, usable = drawn.profiles.cells.names, drawn.profiles.usable
    batteries = [b._replace(columns=[c for c in b.columns if c not in derived]) for b in batteries]
    stems = {c: _stem(names[c]) for c in drawn.columns if c not in derived}
    named = _named(stems, names, labels)
    main = max(batteries, key=lambda battery: len(drawn.related(battery.columns)))
    items = {c for battery in batteries if battery is not main for c in _family(battery, named)}
    items |= set(main.columns)
    if not (doubtful := stems.keys() - (items - named)):
        return {}
    links, core = dict.fromkeys(stems, 0.0), drawn.related(items)
    compared = [*core, *drawn.related(doubtful - set(core))]
    between = correlations(drawn.tamed(compared), drawn.weights)[: len(core)]
    links.update(zip(compared, abs(between).max(0, initial=0).tolist(), strict=True))
    usual = np.median([drawn.links[c] for c in drawn.related(main.columns)] or 1)
    close = _AS_CLOSE * usual
    # Where most questions have answers of their own, one more of them is nothing apart.
    n_rated = sum(battery.n_related for battery in batteries if _is_rating(battery))
    is_mixed = 2 * n_rated < len(drawn.related(stems, None))
    # "Religion" may be rated like the rest. Then it is as close to them as they are to each other.
    items -= {c for c in named if not main.answers and links[c] < close}
    items -= _named(named, names, labels, surely=True)

    item_stems = {stems[c] for c in items}
    likeness = {c: (stems[c], _answers_or_kind(usable[c])) for c in stems.keys() - items - named}
    n_alike = Counter(likeness.values())
    found = dict.fromkeys(named - items, BACKGROUND)
    for c in likeness:
        profile, values = usable[c], usable[c].values
        if profile.kind == "continuous" and _is_timer(names[c], drawn.take([c])[:, 0], links[c]):
            found[c] = "a timer"
            continue
        is_rating = c not in drawn.nominal and 2 < len(profile.weights) <= MAX_SCALE_POINTS
        is_narrower = len(values) and main.ends[0] <= values[0] and values[-1] <= main.ends[1]
        # With names such as V1 to V50, a stem tells nothing.
        is_kin = stems[c] in item_stems and (is_narrower or len(item_stems) > 1)
        # An item on a scale of its own, one that lacks some points, or one of several sliders.
        is_item = is_rating and (is_kin or links[c] >= close)
        is_item = is_item or (len(profile.weights) == 2 and links[c] >= usual)
        is_item = is_item or (is_mixed and "?" in f"{names[c]}{labels.get(names[c])}")
        if not is_item and n_alike[likeness[c]] < FEWEST_SHARING:
            found[c] = BACKGROUND
    return found


def _named(
    columns: Iterable[int], names: Any, labels: Mapping[Any, str], surely: bool = False
) -> set[int]:
    """The columns whose name or wording is that of background. "PRE: Age" is worded as "Age"."""
    texts = ((c, {names[c], labels.get(names[c], "").rpartition(":")[2]}) for c in columns)
    return {c for c, own in texts if any(is_background_name(text, surely) for text in own if text)}


def _answers_or_kind(profile: Profile) -> Any:
    """What the sliders or counts of one question share, and a person's sex and age do not."""
    return profile.answers or (profile.kind, len(profile.weights) > 2, profile.values[0] > 1)


def _family(battery: Battery, named: set[int]) -> list[int]:
    """A small battery's columns, unless they are background that happens to share its codes."""
    rest = [c for c in battery.columns if c not in named]
    return rest if len(rest) >= FEWEST_SHARING else []


def _is_timer(name: Any, values: np.ndarray, link: float) -> bool:
    """Times are positive, say little of any item, and are very long for a few people."""
    values = values[~np.isnan(values)]
    if is_timer_name(name) or not len(values):
        return is_timer_name(name)
    low, middle, high = np.quantile(values, [0.02, 0.5, 0.98])
    is_per_item = bool(re.search(r"\d[ _.]?(e|t|rt|ms)$", str(name), re.IGNORECASE))
    return (is_per_item or link < LEAST_LINK) and low > 0 and high - middle > 2 * (middle - low)


def _stem(name: Any) -> str:
    """What the columns of one question share: Q5 of Q5_2, "How good is" of "How good is - Food"."""
    text = str(name)
    if parts := re.fullmatch(r"(.+)( - .+| \[.+\]|[_./][^_./]+)", text):
        return parts[1]
    return re.sub(r"\d+[a-z]?$", "", text)


def _is_numbered_or_question(name: Any) -> bool:
    """The names that a table gets when it has none are no items' numbers."""
    if re.fullmatch(r"(x|column )?\d+", str(name)):
        return False
    return bool(re.search(r"\d", str(name))) or len(str(name).split()) > _LONGEST_NAME
