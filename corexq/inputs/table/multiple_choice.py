""" "Check all that apply" in one cell, as a yes-or-no column for each option."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from corexq.common.cells import MARKS, answer_key, key_values
from corexq.common.personal import FEWEST_PEOPLE, is_personal_text
from corexq.common.roles import MAX_SCALE_POINTS
from corexq.common.wording import is_non_answer, says_nothing
from corexq.inputs.sources import Source
from corexq.inputs.table.cells import factorized
from corexq.inputs.table.encoding import OTHER

SPLIT = "multiple choice, with a column for each option"
_SEPARATORS = (
    "\n",
    "\t",
    "|",
    ";",
    ",",
    "/",
    " ",
)  # the first is the least likely inside an option
_RAREST = 0.005  # of those who answer; in a large sample, five people may type the same
_LOOKED_AT = 300  # texts
_NEARLY_ALL = 0.97  # a write-in may repeat a part of an option
_LISTED = re.compile(r"""\[["']?(.*?)["']?\]""")
_Ticks = Mapping[tuple[str, ...], float]  # how many rows have each sequence of keys


class Question(NamedTuple):
    name: Any
    separator: str
    options: tuple[str, ...]  # the last may be `OTHER`
    missing: tuple[str, ...]  # the keys of cells that are no answer
    exclusive: tuple[str, ...] = ()  # the options that say only that no other applies

    def column(self, option: str) -> str:
        return f"{self.name} - {option}"

    def ticks(self, cells: pd.Series) -> dict[str, Any]:
        """By name, the options' columns. Someone who ticked nothing has gaps."""
        places = {_pieces(option, self.separator): p for p, option in enumerate(self.options)}
        codes, texts = factorized(cells)
        ticked = np.zeros((len(texts) + 1, len(self.options) + 1), dtype=bool)
        for row, text in zip(ticked, map(str, texts), strict=False):
            pieces = () if answer_key(text) in self.missing else _pieces(text, self.separator)
            while pieces:  # the longest option that fits comes first
                n = next((n for n in range(len(pieces), 1, -1) if pieces[:n] in places), 1)
                if pieces[:n] in places:
                    row[places[pieces[:n]]] = True
                elif pieces[0] not in self.missing and not _is_no_answer(pieces[0]):
                    row[places.get((OTHER,), -1)] = True
                pieces = pieces[n:]
        gaps = ~np.asarray(ticked.any(1))[codes]
        columns = (pd.arrays.BooleanArray(own[codes], gaps) for own in ticked.T)
        return dict(zip(map(self.column, self.options), columns, strict=False))


def with_options(frame: Any, questions: Iterable[Question]) -> Any:
    """The table with the options' columns at its end, for the questions that it has."""
    asked = [question for question in questions if question.name in getattr(frame, "columns", ())]
    ticks = {name: own for each in asked for name, own in each.ticks(frame[each.name]).items()}
    if not ticks:
        return frame
    rest = frame.drop(columns=list(ticks), errors="ignore")
    return pd.concat([rest, pd.DataFrame(ticks, frame.index)], axis=1)


def with_option_columns(source: Source, names: list[Any], questions: list[Question]) -> Source:
    """The same for rows in chunks, whose columns have these names."""

    def widened(data: Any) -> pd.DataFrame:
        return with_options(pd.DataFrame(data).set_axis(names, axis=1), questions)

    return (
        source.map(lambda chunk: widened(chunk.data), widened(source.head)) if questions else source
    )


def find_question(
    cells: pd.Series, weights: np.ndarray, missing: Collection[str], is_asked: bool
) -> Question | None:
    """The options, if the cells are lists of them. `weights` count people."""
    codes, distinct = factorized(cells)
    totals = np.bincount(codes + 1, weights, len(distinct) + 1)[1:]
    texts = {str(distinct[code]): totals[code] for code in totals.argsort(kind="stable")}
    separators = [each for each in _SEPARATORS if _splits(texts, each)]
    if not is_asked and not (separators and np.isnan(key_values(texts)).any()):
        return None
    texts = {
        t: n for t, n in texts.items() if answer_key(t) not in missing and not _is_no_answer(t)
    }
    for separator in separators + [";"] * is_asked:
        spelled = {answer_key(p): p for text in texts for p in _split(text, separator)}
        ticks = _ticks(texts, separator, spelled)
        counts, least = _tally(ticks, set), max(FEWEST_PEOPLE, _RAREST * ticks.total())
        common = (key for key in counts if counts[key] >= least)
        options = {key for key in common if not (_is_no_answer(key) or is_personal_text(key))}
        is_likeliest = is_asked and separator not in " /"
        if options and (is_likeliest or _are_ticked(options, ticks, separator)):
            late = _tally(
                ticks, lambda own: own[len(own) // 2 :]
            )  # tells the form's order, roughly
            order = sorted(options, key=lambda key: (round(late[key] / counts[key], 9), key))
            glue = separator + " " * (separator == ",")
            names = {k: glue.join(map(spelled.__getitem__, _pieces(k, separator))) for k in order}
            lone = [k for k in order if says_nothing(k) and ticks[k,] > _NEARLY_ALL * counts[k]]
            others = [OTHER] * (not all(map(_is_no_answer, counts.keys() - options)))
            listed, exclusive = (*names.values(), *others), tuple(names[key] for key in lone)
            return Question(cells.name, separator, listed, tuple(sorted(missing)), exclusive)
    return None


def _splits(texts: Collection[str], separator: str) -> bool:
    """A quick look: whether a separator cuts many texts wholly into pieces that recur."""
    some = [text for text in texts if separator in text]
    lists = [[p.strip() for p in t.split(separator)] for t in some[:: 1 + len(some) // _LOOKED_AT]]
    counts = Counter(piece for own in lists for piece in own)
    n_tidy = sum(min(map(counts.__getitem__, own)) > 1 for own in lists)
    return n_tidy > len(lists) / 5 or 0 < len(lists) < MAX_SCALE_POINTS


def _is_no_answer(text: str) -> bool:
    return answer_key(text) in MARKS or is_non_answer(text, surely=True)


def _split(text: str, separator: str) -> list[str]:
    """A separator inside brackets is a part of its option. Some programs write a list's own."""
    if listed := _LISTED.fullmatch(text.strip()):
        text = re.sub(r"""["'], ?["']""", ",", listed[1])
    outside = rf"{re.escape(separator)}(?![^()]*\))"
    pieces = re.split(outside, text) if ")" in text else text.split(separator)
    return list(filter(None, map(str.strip, pieces)))


def _pieces(text: str, separator: str) -> tuple[str, ...]:
    return tuple(map(answer_key, _split(text, separator)))


def _tally(lists: _Ticks, parts: Callable[[tuple[str, ...]], Iterable[Any]]) -> Counter[Any]:
    counts = Counter[Any]()
    for own, weight in lists.items():
        for part in dict.fromkeys(parts(own)):
            counts[part] += weight  # type: ignore[assignment]
    return counts


def _ticks(texts: Mapping[str, float], separator: str, spelled: Mapping[str, str]) -> Counter[Any]:
    """How many rows have each list of options, some of which may hold the separator."""
    lists, ticks = Counter[Any](), Counter[Any]()
    for text, weight in texts.items():
        lists.update({_pieces(text, separator): weight})
    counts, pairs = _tally(lists, set), _tally(lists, pairwise)
    firsts, lasts = _tally(lists, lambda own: own[:1]), _tally(lists, lambda own: own[-1:])

    def is_one(a: str, b: str) -> bool:
        """Neither comes without the other. Or only one does, and the second reads on."""
        if separator not in ",/" or max(lasts[a] / counts[a], firsts[b] / counts[b]) > 0.1:
            return False
        goes_on = spelled[b][0].islower() and any(spelled[key][0].isupper() for key in firsts)
        usual = (min if goes_on else max)(counts[a], counts[b])
        return pairs[a, b] >= max(_NEARLY_ALL * usual, FEWEST_PEOPLE)

    joined = {pair for pair in pairs if is_one(*pair)}
    for pieces, weight in lists.items():
        keys = list(pieces[:1])
        for a, b in pairwise(pieces):
            keys += [f"{keys.pop()}{separator} {b}" if (a, b) in joined else b]
        ticks.update({tuple(keys): weight} if keys else {})
    return ticks


def _are_ticked(options: set[str], ticks: _Ticks, separator: str) -> bool:
    """Whether the options come and go freely, unlike the parts of a place, a date or a ranking."""

    def share(test: Callable[[tuple[str, ...]], bool]) -> float:
        return sum(weight for own, weight in ticks.items() if test(own)) / sum(ticks.values())

    order = _tally(ticks, pairwise)
    n_free = len(options & {own[0] for own in ticks} & {b for a, b in order if a in options})
    # Words and digits come free in other text too, but there in any order.
    is_plain = separator in " /" or not np.isnan(key_values(options)).any()
    is_strict = n_free > 2 and not any((b, a) in order for a, b in order)
    return (
        (not is_plain or (is_strict and share(options.issuperset) > 0.98))
        and n_free >= max(1, (sum(not says_nothing(key) for key in options) - 1) / 2)
        and share(options.issuperset) > 0.5
        and share(lambda own: len(options.intersection(own)) > 1) > 0.02
        and share(lambda own: len(set(own)) < len(own)) < 0.02
        and len(set(map(frozenset, ticks))) > 2
    )
