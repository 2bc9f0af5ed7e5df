"""Summaries of a table's columns: the values or answers that each holds, and how often."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from corexq.common.cells import MARKS, answer_key, find_marks, key_values
from corexq.common.options import check_column_type, listed
from corexq.common.roles import MAX_DISTINCT_NUMBERS, MAX_SCALE_POINTS
from corexq.common.wording import is_impersonal
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.cells import ANY_WORD, Cells, dtypes_of, holds_numbers
from corexq.inputs.table.counting import MAX_STRAY_WORDS, Answers, count_values
from corexq.stream.sampling import DenseRows, rows_within_budget, sample

IGNORED = "ignored as asked"
MAX_LEVELS = 48  # each level costs a parameter per state, so rarer answers share one
_FEWEST_BOXES = 3  # fewer columns of one value and blanks are flags or leftovers
_SAMPLE_ROWS = 30_000  # places a quantile to within 0.3% of the rows


class Profile(NamedTuple):
    """A column's distinct values in order, or its answers, with their weights.

    With a weight more than it has answers, the last is that of all the others.
    """

    kind: str  # in a summary, "" unless the user or the column's type declares one
    weights: np.ndarray
    values: np.ndarray = np.empty(0)
    answers: tuple[str, ...] = ()

    @property
    def keys(self) -> list[str]:
        return [answer_key(each) for each in self.answers or self.values.tolist()]

    def outline(self) -> tuple[float, ...]:
        """What sorts the most varied columns first, like ones together and copies side by side."""
        span = self.values.item(-1) - self.values.item(0) if len(self.values) else 0
        return round(self.weights.item(self.weights.argmax()), 3), len(self.weights), span

    def without(self, keys: Collection[str]) -> "Profile":
        """Without some answers. Text that is then all numbers, and of no declared kind, is so."""
        if not self.answers:
            kept = (self.values != key_values(keys)[:, None]).all(0)
            return Profile(self.kind, self.weights[kept], self.values[kept])
        numbers = key_values(self.keys)
        kept = np.array([key not in keys for key in self.keys])
        kept &= ANY_WORD not in keys or ~np.isnan(numbers)
        weights = np.append(self.weights[: len(kept)][kept], self.weights[len(kept) :])
        if self.kind or len(weights) > kept.sum() or np.isnan(numbers[kept]).any():
            answers = tuple(a for a, keep in zip(self.answers, kept, strict=True) if keep)
            return Profile(self.kind, weights, answers=answers)
        values, lines = np.unique(numbers[kept], return_inverse=True)
        return Profile("", np.bincount(lines, weights), values)


@dataclass(frozen=True)
class Profiles:
    usable: dict[int, Profile]  # by position, in order
    set_aside: dict[int, str]  # with the reason
    weight: float
    cells: Cells  # with the strays that were found
    unit: float = 1.0  # the most weight that one row can have

    def without(self, reasons: Mapping[int, str]) -> "Profiles":
        usable = {c: profile for c, profile in self.usable.items() if c not in reasons}
        set_aside = dict(sorted({**self.set_aside, **reasons}.items()))
        return replace(self, usable=usable, set_aside=set_aside)

    def without_answers(self, keys: Mapping[int, Collection[str]]) -> "Profiles":
        """As if these keys had been missing in the columns at these positions."""
        fewer = {c: self.usable[c].without(own) for c, own in keys.items()}
        return replace(self, usable=self.usable | fewer, cells=self.cells.without(keys))


def summarise(
    source: Source,
    cells: Cells,
    asked: Mapping[int, Any],
    left_out: Mapping[int, str],
    seed: int,
    allow_strays: bool,
    find_boxes: bool = False,
) -> Profiles:
    """One pass counts values. If there are continuous columns, another samples them.

    `asked` is from `asked_types`, and `left_out` has the columns that are not to be read at all.
    """
    dtypes = dtypes_of(source.head)
    set_aside = {
        c: "dates" for c, dtype in enumerate(dtypes) if dtype.kind == "M" and c not in asked
    }
    set_aside |= {**left_out, **{c: IGNORED for c, kind in asked.items() if kind == "ignore"}}
    columns = [c for c in range(len(dtypes)) if c not in set_aside]
    text = {c for c in columns if _is_text(dtypes[c], asked.get(c))}
    text -= {c for c in text if str(cells.names[c]) in cells.boxes}
    numeric = np.array([c for c in columns if c not in text], dtype=np.intp)
    numbers, answers, weight = count_values(source.chunks.all, cells, numeric, sorted(text))

    many = set(numeric[numbers.many].tolist())
    bounds = np.searchsorted(numbers.column, np.arange(len(numeric) + 1)).tolist()
    found = {
        c: Profile(asked.get(c, ""), numbers.weight[start:stop], numbers.value[start:stop])
        for c, start, stop in zip(numeric.tolist(), bounds, bounds[1:], strict=False)
        if c not in many
    }
    strays = find_marks({c: [text for _, text in own.spellings] for c, own in answers.items()})
    for c, own in answers.items():
        declared = _declared(dtypes[c], asked.get(c))
        if isinstance(declared, tuple):  # a mark with a place in a given order is an answer
            strays[c] -= set(map(answer_key, declared))
        strays[c] |= MARKS.intersection(own.words if own.rest else ())
        if not declared and _spells_numbers(own, strays[c], allow_strays):
            strays[c] = {word if is_impersonal(word) else ANY_WORD for word in own.words}
            many |= {c} if own.rest else set()
        found[c] = _text_summary(own, declared, strays[c], cells.names[c])
    cells = cells.without(strays)
    if many:
        drawn = number_sample(source, cells, np.array(sorted(many)), seed)
        for c, (values, weights) in zip(sorted(many), _distinct(drawn), strict=True):
            # With fewer values than were counted, the sample lacks rare ones.
            may_be_codes = MAX_DISTINCT_NUMBERS < len(values) <= MAX_LEVELS
            found[c] = Profile(asked.get(c, "" if may_be_codes else "continuous"), weights, values)

    if find_boxes and (boxes := _boxes(found, weight) - asked.keys()):
        cells = replace(cells, boxes=[str(cells.names[c]) for c in sorted(boxes)])
        return summarise(source, cells, asked, left_out, seed, allow_strays)
    usable = {c: found[c] for c in columns}
    return Profiles(usable, dict(sorted(set_aside.items())), weight, cells, source.unit)


def number_sample(source: Source, cells: Cells, columns: np.ndarray, seed: int) -> DenseRows:
    """A bounded sample of some numeric columns, with NaN for missing cells."""
    size = rows_within_budget(len(columns), _SAMPLE_ROWS)
    rows = source.chunks.map(_floats, cells, columns)
    is_short = source.n_rows is not None and source.n_rows <= size
    return DenseRows.stack(list(rows)) if is_short else sample(rows, size, seed)


def _distinct(drawn: DenseRows) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each column's distinct values in order, and their weights, from one sort."""
    values = np.ascontiguousarray(drawn.values.T)
    if np.ptp(drawn.weights):
        weights = drawn.weights[values.argsort(1)].ravel()
    else:  # a sort alone is several times as quick
        weights = np.full(values.size, drawn.weights[0])
    values = np.sort(values)
    is_new = np.ones(values.shape, dtype=bool)
    is_new[:, 1:] = values[:, 1:] != values[:, :-1]
    weights = weights if is_new.all() else np.add.reduceat(weights, np.flatnonzero(is_new))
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


def _declared(dtype: Any, asked: Any) -> str | tuple[Any, ...]:
    """Of a column of text: its answers in order, or its kind, or nothing."""
    if getattr(dtype, "ordered", False) and asked in (None, "ordinal") and len(dtype.categories):
        return tuple(dtype.categories)
    return asked or "categorical" * isinstance(dtype, pd.CategoricalDtype)


def _spells_numbers(answers: Answers, marks: set[str], allow_strays: bool) -> bool:
    """Whether a column holds only numbers, or many of them and a few words such as "unknown"."""
    n_numbers = len(answers.spellings) - len(answers.words)
    n_allowed = MAX_STRAY_WORDS if allow_strays and n_numbers > MAX_SCALE_POINTS else 0
    return len(set(answers.words) - marks) <= n_allowed


def _text_summary(counts: Answers, declared: Any, missing: set[str], name: Any) -> Profile:
    weights: Counter[str] = Counter()
    for (key, _), weight in counts.spellings.items():
        weights[key] += weight  # type: ignore[assignment]
    keys = sorted(weights.keys() - missing)
    if isinstance(declared, tuple):
        places = {answer_key(answer): place for place, answer in enumerate(declared)}
        if unplaced := [key for key in keys if key not in places]:
            raise ValueError(f"The order given for column {name!r} leaves out {listed(unplaced)}.")
        keys, declared = sorted(keys, key=places.__getitem__), "ordinal"
    commonest = dict(sorted(counts.spellings, key=lambda s: (counts.spellings[s], s)))
    shares = np.array([weights[key] for key in keys] + [counts.rest] * bool(counts.rest), float)
    return Profile(declared, shares, answers=tuple(commonest[key] for key in keys)).without(missing)


def _boxes(found: Mapping[int, Profile], weight: float) -> set[int]:
    """The columns whose cells hold one text or whole number, or a blank."""
    ticked = {
        c: round(own.weights[0], 6)
        for c, own in found.items()
        if len(own.weights) == 1
        and own.weights[0] < weight * (1 - 1e-9)
        and (own.answers or (own.values[0] > 0 and not own.values[0] % 1))
    }
    # Constants that the same rows lack, as blank rows do, are none.
    return set(ticked) if len(ticked) >= _FEWEST_BOXES and len({*ticked.values()}) > 1 else set()
