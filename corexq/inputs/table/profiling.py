"""Deciding what each column of a table is, and which columns are of no use."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from corexq.common import roles
from corexq.common.cells import MARKS, answer_key, find_marks
from corexq.common.dates import look_like_dates
from corexq.common.options import check_column_type, listed
from corexq.common.personal import PERSONAL, is_personal, is_personal_text, names_a_number
from corexq.common.wording import is_impersonal, word_ranks
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.cells import ANY_WORD, Cells, dtypes_of, holds_numbers
from corexq.inputs.table.counting import (
    MAX_DISTINCT_ANSWERS,
    MAX_STRAY_WORDS,
    Answers,
    count_values,
)
from corexq.stream.sampling import DenseRows, rows_within_budget, sample

IGNORED = "ignored as asked"
MAX_LEVELS = 48  # each level costs a parameter per state, so rarer answers share one
_ROWS_PER_EXTRA_LEVEL = 200  # beyond a scale's points, thinner levels are better binned
_LONGEST_CHOICE = 4  # words; a longer text that few rows give is someone's own
_FEW_ROWS = 3  # a comment may have been submitted or pasted more than once
_FEWEST_BOXES = 3  # fewer columns of one value and blanks are flags or leftovers
_FREE_TEXT = "IDs or free text"
_SAMPLE_ROWS = 30_000  # places a quantile to within 0.3% of the rows


@dataclass(frozen=True)
class Profile:
    """A usable column's distinct values in order, or its answers, with their weights.

    With a weight more than it has answers, the last is that of all the others.
    """

    kind: str
    weights: np.ndarray
    values: np.ndarray = field(default_factory=lambda: np.empty(0))
    answers: tuple[str, ...] = ()

    def outline(self) -> tuple[float, ...]:
        """What sorts the most varied columns first, like ones together and copies side by side."""
        span = self.values[-1] - self.values[0] if len(self.values) else 0
        return round(float(self.weights[self.weights.argmax()]), 3), len(self.weights), float(span)


@dataclass(frozen=True)
class Profiles:
    usable: dict[int, Profile]  # by position, in order
    set_aside: dict[int, str]  # with the reason
    weight: float
    cells: Cells  # with the strays that were found

    def without(self, reasons: dict[int, str]) -> "Profiles":
        usable = {c: profile for c, profile in self.usable.items() if c not in reasons}
        return replace(
            self, usable=usable, set_aside=dict(sorted((self.set_aside | reasons).items()))
        )


def profile_columns(
    source: Source,
    cells: Cells,
    asked: dict[int, Any],
    left_out: dict[int, str],
    seed: int,
    allow_strays: bool,
) -> Profiles:
    """One pass counts values. If there are continuous columns, another samples them.

    `asked` is from `asked_types`, and `left_out` has the columns that are not to be read at all.
    """
    dtypes = dtypes_of(source.head)
    set_aside = left_out | {c: IGNORED for c, kind in asked.items() if kind == "ignore"}
    for c, dtype in enumerate(dtypes):
        if c not in asked and c not in set_aside and dtype.kind == "M":
            set_aside[c] = "dates"
    columns = [c for c in range(len(dtypes)) if c not in set_aside]
    text = {c for c in columns if _is_text(dtypes[c], asked.get(c))}
    text -= {c for c in text if str(cells.names[c]) in cells.boxes}
    orders = {c: asked.get(c) or _given_order(source, c) for c in text}
    numeric = np.array([c for c in columns if c not in text], dtype=np.intp)
    value_counts = count_values(source.chunks.all, cells, numeric, sorted(text))
    strays = _marks(value_counts.answers, orders)
    for c, answers in value_counts.answers.items():
        is_free = c not in asked and not isinstance(dtypes[c], pd.CategoricalDtype)
        if is_free and _spells_numbers(answers, strays[c], allow_strays):
            text.remove(c)
            strays[c] = {word if is_impersonal(word) else ANY_WORD for word in answers.words}
    if any(strays.values()) or len(text) < len(strays):
        cells = cells.without(strays)
        numeric = np.array([c for c in columns if c not in text], dtype=np.intp)
        value_counts = count_values(source.chunks.all, cells, numeric, sorted(text))

    offered = Counter(key for each in value_counts.answers.values() for key in each.weights or ())
    found: dict[int, Profile | str] = {
        c: _text_profile(answers, orders[c], cells.names[c], c in asked, source.unit, offered)
        for c, answers in value_counts.answers.items()
    }
    numbers = value_counts.numbers
    bounds = np.searchsorted(numbers.column, np.arange(len(numeric) + 1))
    counted = {
        int(c): (numbers.value[start:stop], numbers.weight[start:stop])
        for c, start, stop in zip(numeric, bounds, bounds[1:], strict=False)
    }
    if numbers.many.any():
        drawn = number_sample(source, cells, numeric[numbers.many], seed)
        counted.update(zip(numeric[numbers.many].tolist(), _distinct(drawn), strict=True))
    for c, many in zip(numeric.tolist(), numbers.many.tolist(), strict=True):
        found[c] = _number_profile(*counted[c], many, asked.get(c), cells.names[c])
    for c in roles.numeric_ids(counted, cells.names, value_counts.weight) - asked.keys():
        found[c] = "an ID"
    _mark_codes(found, asked, cells.names)

    ticks = {c: weights.sum() for c, (values, weights) in counted.items() if _is_tick(values)}
    for c, answers in value_counts.answers.items():
        if answers.weights and found[c] == "constant":
            ticks[c] = sum(answers.weights.values())
    if not cells.boxes and (boxes := _boxes(ticks, value_counts.weight) - asked.keys()):
        cells = replace(cells, boxes=[str(cells.names[c]) for c in sorted(boxes)])
        return profile_columns(source, cells, asked, left_out, seed, allow_strays)

    set_aside |= {c: reason for c, reason in found.items() if isinstance(reason, str)}
    usable = {c: profile for c, profile in sorted(found.items()) if isinstance(profile, Profile)}
    return Profiles(usable, dict(sorted(set_aside.items())), value_counts.weight, cells)


def number_sample(source: Source, cells: Cells, columns: np.ndarray, seed: int) -> DenseRows:
    """A bounded sample of some numeric columns, with NaN for missing cells."""
    size = rows_within_budget(len(columns), _SAMPLE_ROWS)
    return sample(source.chunks.map(_floats, cells, columns), size, seed)


def _distinct(drawn: DenseRows) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each column's distinct values in order, and their weights, from one sort."""
    order = drawn.values.T.argsort(1)
    values = np.take_along_axis(drawn.values.T, order, 1)
    is_new = np.ones(values.shape, dtype=bool)
    is_new[:, 1:] = values[:, 1:] != values[:, :-1]
    weights = np.add.reduceat(drawn.weights[order].ravel(), np.flatnonzero(is_new))
    known = ~np.isnan(values)
    weights, is_new = weights[known[is_new]], is_new & known
    values, ends = values[is_new], is_new.sum(1).cumsum().tolist()
    return [(values[a:b], weights[a:b]) for a, b in zip([0, *ends], ends, strict=False)]


def _floats(chunk: Chunk, cells: Cells, columns: np.ndarray) -> DenseRows:
    return DenseRows(cells.floats(chunk, columns), chunk.weights)


def positions_of(wanted: Iterable[Any], names: Sequence[Any], option: str) -> list[int]:
    """Where the columns are that an option gives by name or position."""
    if not (wanted := list(wanted)):
        return []
    places: dict[Any, int] = {c: c for c in range(len(names))}
    places |= {name: c for c, name in enumerate(names)}
    if unknown := [name for name in wanted if name not in places]:
        raise ValueError(f"{option} names {listed(unknown)}, which the table does not have.")
    return [places[name] for name in wanted]


def asked_types(column_types: Any, names: Sequence[Any]) -> dict[int, Any]:
    """By position, a kind or a tuple of answers in order."""
    if column_types is None:
        return {}
    if not isinstance(column_types, Mapping):
        column_types = dict.fromkeys(names, column_types)
    places = dict(zip(column_types, positions_of(column_types, names, "column_types"), strict=True))
    asked: dict[int, Any] = {}
    for name, kind in column_types.items():
        check_column_type(name, kind)
        asked[places[name]] = kind if isinstance(kind, str) else tuple(kind)
    return asked


def _is_text(dtype: Any, asked: Any) -> bool:
    if asked is None or (asked == "ordinal" and getattr(dtype, "ordered", False)):
        return not holds_numbers(dtype) and dtype.kind != "m"
    return asked not in ("ordinal", "continuous")


def _marks(counts: dict[int, Answers], orders: dict[int, Any]) -> dict[int, set[str]]:
    """By position, the keys that mean no answer. One with a place in a given order is an answer."""
    marks = find_marks(
        {c: [text for _, text in each.spellings or ()] for c, each in counts.items()}
    )
    for c, answers in counts.items():
        if answers.spellings is None:  # too many to keep: numbers, or else of no use
            marks[c] = MARKS.intersection(answers.words)
        if isinstance(orders[c], tuple):
            marks[c] -= set(map(answer_key, orders[c]))
    return marks


def _spells_numbers(answers: Answers, marks: set[str], allow_strays: bool) -> bool:
    """Whether a column holds only numbers, or many of them and a few words such as "unknown"."""
    n_numbers = np.inf if answers.weights is None else len(answers.weights) - len(answers.words)
    n_allowed = MAX_STRAY_WORDS if allow_strays and n_numbers > roles.MAX_SCALE_POINTS else 0
    return len(set(answers.words) - marks) <= n_allowed


def _is_tick(values: np.ndarray) -> bool:
    return len(values) == 1 and values[0] > 0 and not values[0] % 1


def _boxes(ticks: dict[int, float], weight: float) -> set[int]:
    """Of the columns with one value, given how many rows have it, those that are check boxes."""
    partly = {c for c, ticked in ticks.items() if ticked < weight * (1 - 1e-9)}
    # Boxes stand side by side. Constants that the same rows lack, as blank rows do, are none.
    beside = {c for c in partly if c - 1 in partly or c + 1 in partly}
    differ = len({round(ticks[c], 6) for c in beside}) > 1
    return beside if len(beside) >= _FEWEST_BOXES and differ else set()


def _mark_codes(found: dict[int, Profile | str], asked: dict[int, Any], names: Any) -> None:
    """Whole numbers that stand for religions or regions have no order, and are not binned."""
    numbered = {
        c: profile
        for c, profile in found.items()
        if isinstance(profile, Profile) and 2 < len(profile.values) <= MAX_LEVELS
    }
    ranges = Counter((profile.values[0], profile.values[-1]) for profile in numbered.values())
    for c, profile in numbered.items():
        values, weights = profile.values, profile.weights
        # A scale that other columns share is a rating, whatever its subject.
        if c in asked or ranges[values[0], values[-1]] > 2 or (values % 1).any():
            continue
        if weights.sum() >= 2 * len(values) and (
            roles.is_nominal_name(names[c]) or _is_jagged(values, weights)
        ):
            found[c] = replace(profile, kind="categorical")


def _is_jagged(values: np.ndarray, weights: np.ndarray) -> bool:
    """Whether many codes from 0 or 1 up are common or rare with no regard to their neighbours."""
    is_dense = values[0] in (0, 1) and values[-1] <= len(values) + 1
    if len(values) <= roles.MAX_SCALE_POINTS or not is_dense:
        return False
    logs = np.log(weights + 1)
    bends = logs[1:-1] - (logs[:-2] + logs[2:]) / 2
    # People round amounts to fives and to weeks, and leave school after 12 or 16 years.
    is_heap = (values % 5 == 0) | (values % 7 == 0) | np.isin(values, (12, 16))
    plain = ~(is_heap[1:-1] | is_heap[:-2] | is_heap[2:])
    noise = np.sqrt(1.5 / (np.minimum(weights[1:-1], (weights[:-2] + weights[2:]) / 2) + 1))
    is_bent = abs(bends) > np.maximum(3 * noise, 0.5)
    is_smooth = logs.std() == 0 or bends.var() < 0.75 * logs.var()  # for codes, twice that
    return bool(not is_smooth and (is_bent[plain].sum() >= 2 or is_bent.mean() > 0.7))


def _given_order(source: Source, column: int) -> tuple[Any, ...] | None:
    dtype = source.head.dtypes.iloc[column] if isinstance(source.head, pd.DataFrame) else None
    return tuple(dtype.categories) or None if getattr(dtype, "ordered", False) else None  # type: ignore[union-attr]


def _text_profile(
    counts: Answers, order: Any, name: Any, asked: bool, unit: float, offered: Mapping[str, int]
) -> Profile | str:
    """`offered` says how many of the table's columns have each key."""
    if counts.weights is None or counts.spellings is None:
        if asked:
            raise ValueError(
                f"Column {name!r} has over {MAX_DISTINCT_ANSWERS:,} different answers."
            )
        return _FREE_TEXT
    weights, keys = counts.weights, sorted(counts.weights)
    is_shared = all(offered[key] > 2 for key in keys)
    if order is None and keys and look_like_dates([text for _, text in counts.spellings]):
        return "dates"
    if not asked and keys and is_personal("" if is_shared else name, keys):
        return PERSONAL
    if len(keys) < 2:
        return "constant" if keys else "all missing"
    lone = {key for key in keys if weights[key] < unit + 1}
    if order is None and roles.is_id_or_free_text(name, weights, len(lone)):
        return _FREE_TEXT
    if isinstance(order, tuple):
        places = {answer_key(answer): place for place, answer in enumerate(order)}
        if unplaced := [key for key in keys if key not in places]:
            raise ValueError(f"The order given for column {name!r} leaves out {listed(unplaced)}.")
        keys.sort(key=places.__getitem__)
    else:
        own = _own_words(weights, unit, offered)
        kept = [key for key in keys if key not in own]
        if len(kept) < 2 and not asked:
            return _FREE_TEXT
        kept = kept or keys
        if len(kept) < len(keys) or len(keys) > MAX_LEVELS:
            keys = sorted(sorted(kept, key=lambda key: -weights[key])[: MAX_LEVELS - 1])
    others = [weights[key] for key in sorted(weights.keys() - keys)]
    commonest = dict(sorted(counts.spellings, key=lambda s: (counts.spellings[s], s)))  # type: ignore[index]
    return Profile(
        "ordinal" if isinstance(order, tuple) else "categorical",
        np.array([weights[key] for key in keys] + [sum(others)] * bool(others)),
        answers=tuple(commonest[key] for key in keys),
    )


def _own_words(weights: dict[str, float], unit: float, offered: Mapping[str, int]) -> set[str]:
    """What one row alone says tells nothing about a factor, and may tell who wrote it."""
    own = set(filter(is_personal_text, weights))
    for key, weight in weights.items():
        most = _FEW_ROWS if len(key.split()) > _LONGEST_CHOICE else 1
        # A choice that other questions offer too is nobody's own.
        if weight < unit * most + 1 and offered[key] < 3:
            own.add(key)
    keys = tuple(weights)
    if own and len(keys) <= roles.MAX_SCALE_POINTS:  # nor is a rare point of a scale
        ranks = dict(zip(keys, word_ranks(keys), strict=True))
        own -= {
            k
            for k in own
            if not np.isnan(ranks[k]) and len(k.split()) <= 2 and not is_personal_text(k)
        }
    return own


def _number_profile(
    values: np.ndarray, weights: np.ndarray, many: bool, asked: Any, name: Any
) -> Profile | str:
    if len(values) < 2:
        return "constant" if len(values) else "all missing"
    if asked is None and names_a_number(name):
        return PERSONAL
    if asked == "ordinal" and many:
        raise ValueError(
            f"Column {name!r} has over {roles.MAX_DISTINCT_NUMBERS} different values, too many to "
            "be 'ordinal'. Use 'continuous'."
        )
    rows_per_level = 2 if len(values) <= roles.MAX_SCALE_POINTS else _ROWS_PER_EXTRA_LEVEL
    repeats = not many and weights.sum() >= rows_per_level * len(values)
    return Profile(asked or ("ordinal" if repeats else "continuous"), weights, values)
