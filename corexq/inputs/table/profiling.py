"""Deciding what each column of a table is, and which columns are of no use."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from corexq.common.options import listed
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.cells import Cells, answer_key, dtypes_of, holds_numbers
from corexq.inputs.table.counting import (
    MAX_DISTINCT_ANSWERS,
    MAX_DISTINCT_NUMBERS,
    MAX_STRAY_WORDS,
    Answers,
    count_values,
)
from corexq.stream.sampling import DenseSample, dense_sample

KINDS = ("ordinal", "categorical", "continuous", "ignore")
IGNORED = "ignored as asked"
MAX_LEVELS = 48
_RATING_LEVELS = 12
_ROWS_PER_EXTRA_LEVEL = 200
_FEWEST_LONE_ANSWERS = 3
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_SAMPLE_ROWS = 100_000
_SAMPLE_CELLS = 10_000_000
_MIN_SAMPLE_ROWS = 500
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|uuid|caseid|userid)$|^id[\W_]|^(index|rownames|unnamed: 0)$)"
    r"|[a-z](ID|Id)$"
)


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
    set_aside |= {c: "dates" for c, d in enumerate(dtypes) if d.kind == "M" and c not in asked}
    columns = [c for c in range(len(dtypes)) if c not in set_aside]
    text = {c for c in columns if _is_text(dtypes[c], asked.get(c))}
    while True:
        numeric = np.array([c for c in columns if c not in text], dtype=np.intp)
        value_counts = count_values(source.chunks, cells, numeric, sorted(text))
        numbers_as_text = {
            c: answers.words
            for c, answers in value_counts.answers.items()
            if (not answers.words or (allow_strays and _has_only_strays(answers)))
            and c not in asked
            and not isinstance(dtypes[c], pd.CategoricalDtype)
        }
        if not numbers_as_text:
            break
        text -= set(numbers_as_text)
        strays = {str(cells.names[c]): words for c, words in numbers_as_text.items() if words}
        cells = replace(cells, strays=strays)

    found: dict[int, Profile | str] = {
        c: _text_profile(
            answers,
            asked.get(c) or _given_order(source, c),
            cells.names[c],
            c in asked,
            source.unit,
        )
        for c, answers in value_counts.answers.items()
    }
    numbers = value_counts.numbers
    bounds = np.searchsorted(numbers.column, np.arange(len(numeric) + 1))
    counted = {
        int(c): (numbers.value[start:stop], numbers.weight[start:stop])
        for c, start, stop in zip(numeric, bounds, bounds[1:], strict=False)
    }
    if numbers.many.any():
        sample = number_sample(source, cells, numeric[numbers.many], seed)
        counted.update(zip(numeric[numbers.many].tolist(), _distinct(sample), strict=True))
    identifiers = _identifiers(counted, numeric[numbers.many].tolist(), cells, value_counts.weight)
    for c, many in zip(numeric.tolist(), numbers.many.tolist(), strict=True):
        if c in identifiers and c not in asked:
            found[c] = "an ID"
        else:
            found[c] = _number_profile(*counted[c], many, asked.get(c), cells.names[c])

    set_aside |= {c: reason for c, reason in found.items() if isinstance(reason, str)}
    usable = {c: profile for c, profile in sorted(found.items()) if isinstance(profile, Profile)}
    return Profiles(usable, dict(sorted(set_aside.items())), value_counts.weight, cells)


def number_sample(source: Source, cells: Cells, columns: np.ndarray, seed: int) -> DenseSample:
    """A bounded sample of some numeric columns, with NaN for missing cells."""
    size = int(np.clip(_SAMPLE_CELLS // len(columns), _MIN_SAMPLE_ROWS, _SAMPLE_ROWS))
    return dense_sample(source.chunks.map(_floats, cells, columns), size, seed)


def _distinct(sample: DenseSample) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each column's distinct values in order, and their weights, from one sort."""
    order = sample.values.T.argsort(1)
    values = np.take_along_axis(sample.values.T, order, 1)
    is_new = np.ones(values.shape, dtype=bool)
    is_new[:, 1:] = values[:, 1:] != values[:, :-1]
    weights = np.add.reduceat(sample.weights[order].ravel(), np.flatnonzero(is_new))
    known = ~np.isnan(values)
    weights, is_new = weights[known[is_new]], is_new & known
    values, ends = values[is_new], is_new.sum(1).cumsum().tolist()
    return [(values[a:b], weights[a:b]) for a, b in zip([0, *ends], ends, strict=False)]


def _floats(chunk: Chunk, cells: Cells, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return cells.floats(chunk, columns), chunk.weights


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


def _has_only_strays(answers: Answers) -> bool:
    """Whether a column holds many different numbers and a few words, such as "unknown"."""
    many = answers.weights is None or len(answers.weights) - len(answers.words) > _RATING_LEVELS
    return many and len(answers.words) <= MAX_STRAY_WORDS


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
    if not asked and order is None and _identifies(weights, len(lone), name):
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


def _identifies(weights: dict[str, float], n_lone: int, name: Any) -> bool:
    """Whether text holds IDs, addresses or people's own words, and not a choice among answers."""
    n_distinct, answered = len(weights), sum(weights.values())
    if n_distinct <= _RATING_LEVELS:
        return n_distinct >= max(answered, 4)
    return (
        n_distinct > answered / 2
        or n_lone > 0.8 * n_distinct
        or bool(_ID_NAME.search(str(name)))
        or sum(bool(_EMAIL.fullmatch(key)) for key in weights) > n_distinct / 2
    )


def _number_profile(
    values: np.ndarray, weights: np.ndarray, many: bool, asked: Any, name: Any
) -> Profile | str:
    if len(values) < 2:
        return "constant" if len(values) else "all missing"
    if asked == "ordinal" and many:
        raise ValueError(
            f"Column {name!r} has over {MAX_DISTINCT_NUMBERS} different values, too many to be "
            "'ordinal'. Use 'continuous'."
        )
    rows_per_level = 2 if len(values) <= _RATING_LEVELS else _ROWS_PER_EXTRA_LEVEL
    repeats = not many and weights.sum() >= rows_per_level * len(values)
    return Profile(asked or ("ordinal" if repeats else "continuous"), weights, values)


def _identifiers(
    counted: dict[int, tuple[np.ndarray, np.ndarray]],
    columns: list[int],
    cells: Cells,
    weight: float,
) -> set[int]:
    """Columns of whole numbers that are named like IDs, or that just number the rows."""
    whole = [c for c in columns if len(counted[c][0]) and counted[c][0][0] % 1 == 0]
    whole = [c for c in whole if (counted[c][0] % 1 == 0).all()]
    numbering = {
        c
        for c in whole
        if np.ptp(counted[c][0]) <= 2 * weight and len(counted[c][0]) >= 0.98 * counted[c][1].sum()
    }
    named = {c for c in whole if _ID_NAME.search(str(cells.names[c]))}
    return named | (numbering if len(numbering) <= 2 else set())  # more are rankings of the rows
