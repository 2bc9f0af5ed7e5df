"""Deciding what each column of a table is, and which columns are of no use."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from corexq.common import roles
from corexq.common.cells import MARKS, answer_key, find_marks
from corexq.common.dates import are_dates
from corexq.common.options import listed
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.cells import Cells, dtypes_of, holds_numbers
from corexq.inputs.table.counting import (
    MAX_DISTINCT_ANSWERS,
    MAX_STRAY_WORDS,
    Answers,
    count_values,
)
from corexq.stream.sampling import DenseRows, rows_within_budget, sample

KINDS = ("ordinal", "categorical", "continuous", "ignore")
IGNORED = "ignored as asked"
MAX_LEVELS = 48  # each level costs a parameter per state, so rarer answers share one
_ROWS_PER_EXTRA_LEVEL = 200  # beyond a scale's points, thinner levels are better binned
_FEWEST_LONE_ANSWERS = 3  # one or two are rare choices; more are write-ins
_SAMPLE_ROWS = 100_000  # places a quantile to within 0.2% of the rows


@dataclass(frozen=True)
class Profile:
    """A usable column's distinct values in order, or its answers, with their weights.

    With a weight more than it has answers, the last is that of all the others.
    """

    kind: str
    weights: np.ndarray
    values: np.ndarray = field(default_factory=lambda: np.empty(0))
    answers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Profiles:
    usable: dict[int, Profile]  # by position, in order
    set_aside: dict[int, str]  # with the reason
    weight: float
    cells: Cells  # with the strays that were found


def profile_columns(
    source: Source, cells: Cells, column_types: Any, seed: int, allow_strays: bool
) -> Profiles:
    """One pass counts values. If there are continuous columns, another samples them."""
    dtypes = dtypes_of(source.head)
    asked = _asked_types(column_types, cells)
    set_aside = {c: IGNORED for c, kind in asked.items() if kind == "ignore"}
    platform = set(roles.platform_columns(cells.names))
    for c, (name, dtype) in enumerate(zip(cells.names, dtypes, strict=True)):
        if c not in asked and (name in platform or dtype.kind == "M"):
            set_aside[c] = roles.PLATFORM if name in platform else "dates"
    columns = [c for c in range(len(dtypes)) if c not in set_aside]
    text = {c for c in columns if _is_text(dtypes[c], asked.get(c))}
    orders = {c: asked.get(c) or _given_order(source, c) for c in text}
    numeric = np.array([c for c in columns if c not in text], dtype=np.intp)
    value_counts = count_values(source.chunks, cells, numeric, sorted(text))
    strays = _marks(value_counts.answers, orders)
    for c, answers in value_counts.answers.items():
        is_free = c not in asked and not isinstance(dtypes[c], pd.CategoricalDtype)
        if is_free and _spells_numbers(answers, strays[c], allow_strays):
            text.remove(c)
            strays[c] = set(answers.words)
    if any(strays.values()) or len(text) < len(strays):
        by_name = {str(cells.names[c]): sorted(keys) for c, keys in strays.items() if keys}
        cells = replace(cells, strays=by_name)
        numeric = np.array([c for c in columns if c not in text], dtype=np.intp)
        value_counts = count_values(source.chunks, cells, numeric, sorted(text))

    found: dict[int, Profile | str] = {
        c: _text_profile(answers, orders[c], cells.names[c], c in asked, source.unit)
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


def _asked_types(column_types: Any, cells: Cells) -> dict[int, Any]:
    """By position, a kind or a tuple of answers in order."""
    if column_types is None:
        return {}
    if not isinstance(column_types, Mapping):
        column_types = dict.fromkeys(cells.names, column_types)
    places: dict[Any, int] = {c: c for c in range(len(cells.names))}
    places |= {name: c for c, name in enumerate(cells.names)}
    if unknown := [name for name in column_types if name not in places]:
        raise ValueError(f"column_types names {listed(unknown)}, which the table does not have.")
    asked: dict[int, Any] = {}
    for name, kind in column_types.items():
        if not isinstance(kind, list | tuple) and kind not in KINDS:
            raise ValueError(
                f"column_types gives {kind!r} for {name!r}. Use one of {listed(KINDS)}, "
                "or a list of the answers in order."
            )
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


def _given_order(source: Source, column: int) -> tuple[Any, ...] | None:
    dtype = source.head.dtypes.iloc[column] if isinstance(source.head, pd.DataFrame) else None
    return tuple(dtype.categories) or None if getattr(dtype, "ordered", False) else None  # type: ignore[union-attr]


def _text_profile(
    counts: Answers, order: Any, name: Any, asked: bool, unit: float
) -> Profile | str:
    if counts.weights is None or counts.spellings is None:
        if asked:
            raise ValueError(
                f"Column {name!r} has over {MAX_DISTINCT_ANSWERS:,} different answers."
            )
        return "IDs or free text"
    weights, keys = counts.weights, sorted(counts.weights)
    if len(keys) < 2:
        return "constant" if keys else "all missing"
    lone = {key for key in keys if weights[key] < unit + 1}
    if order is None and are_dates([text for _, text in counts.spellings]):
        return "dates"
    if order is None and roles.is_id_or_free_text(name, weights, len(lone)):
        return "IDs or free text"
    if isinstance(order, tuple):
        places = {answer_key(answer): place for place, answer in enumerate(order)}
        if unplaced := [key for key in keys if key not in places]:
            raise ValueError(f"The order given for column {name!r} leaves out {listed(unplaced)}.")
        keys.sort(key=places.__getitem__)
    else:
        # What one row alone says tells nothing about a factor, and may tell who wrote it.
        kept = [key for key in keys if key not in lone]
        kept = kept if kept and len(lone) >= _FEWEST_LONE_ANSWERS else keys
        if len(kept) < len(keys) or len(keys) > MAX_LEVELS:
            keys = sorted(sorted(kept, key=lambda key: -weights[key])[: MAX_LEVELS - 1])
    others = [weights[key] for key in sorted(weights.keys() - keys)]
    commonest = dict(sorted(counts.spellings, key=lambda s: (counts.spellings[s], s)))  # type: ignore[index]
    return Profile(
        "ordinal" if isinstance(order, tuple) else "categorical",
        np.array([weights[key] for key in keys] + [sum(others)] * bool(others)),
        answers=tuple(commonest[key] for key in keys),
    )


def _number_profile(
    values: np.ndarray, weights: np.ndarray, many: bool, asked: Any, name: Any
) -> Profile | str:
    if len(values) < 2:
        return "constant" if len(values) else "all missing"
    if asked == "ordinal" and many:
        raise ValueError(
            f"Column {name!r} has over {roles.MAX_DISTINCT_NUMBERS} different values, too many to "
            "be 'ordinal'. Use 'continuous'."
        )
    rows_per_level = 2 if len(values) <= roles.MAX_SCALE_POINTS else _ROWS_PER_EXTRA_LEVEL
    repeats = not many and weights.sum() >= rows_per_level * len(values)
    return Profile(asked or ("ordinal" if repeats else "continuous"), weights, values)
