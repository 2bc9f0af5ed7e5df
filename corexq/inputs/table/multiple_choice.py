""" "Check all that apply" in one cell, as a yes-or-no column for each option."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from corexq.common.cells import MARKS, answer_key, key_values
from corexq.common.personal import FEWEST_PEOPLE, is_personal_text
from corexq.common.roles import MAX_SCALE_POINTS
from corexq.common.wording import is_non_answer, says_nothing
from corexq.inputs.sources import Source
from corexq.inputs.table.cells import factorized
from corexq.inputs.table.encoding import OTHER

SPLIT = "multiple choice, with a column for each option"
_SEPARATORS = "\n\t|;,/ "  # the first is the least likely inside an option
_RAREST = 0.005  # of those who answer; in a large sample, five people may type the same
_LOOKED_AT = 300  # texts
_NEARLY_ALL = 0.97  # a write-in may repeat a part of an option
_LISTED = re.compile(r"""\[["']?(.*?)["']?\]""")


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
        codes, texts = factorized(cells)
        answers = ["" if answer_key(text) in self.missing else text for text in map(str, texts)]
        lists = _Lists.of(answers, self.separator)
        # Beyond the options: a write-in that has no column, and no answer.
        ticked = np.zeros((len(self.options) + 2, len(texts) + 1), dtype=bool)
        ticked[self._places(lists), lists.texts] = True
        gaps = ~np.asarray(ticked[:-1].any(0))[codes]
        columns = (pd.arrays.BooleanArray(own[codes], gaps) for own in ticked)
        return dict(zip(map(self.column, self.options), columns, strict=False))

    def _places(self, lists: "_Lists") -> np.ndarray:
        """Each piece's option. Those that hold the separator come first, from the longest down."""
        parts = (filter(None, map(answer_key, _split(own, self.separator))) for own in self.options)
        places = {tuple(keys): place for place, keys in enumerate(parts)}
        other = places.get((OTHER,), -2)
        alone = (
            places.get((key,), -1 if key in self.missing or _is_no_answer(key) else other)
            for key in lists.keys
        )
        found, free = np.fromiter(alone, np.intp)[lists.codes], lists.codes.copy()
        code_of = {key: code for code, key in enumerate(lists.keys)}
        for keys in sorted(places, key=len, reverse=True):
            if len(keys) > 1 and all(key in code_of for key in keys):
                starts = np.flatnonzero(free == code_of[keys[0]])
                starts = starts[lists.n_after[starts] >= len(keys) - 1]
                spans = starts[:, None] + np.arange(len(keys))
                spans = spans[(free[spans] == [code_of[key] for key in keys]).all(1)]
                found[spans], free[spans] = places[keys], -1
        return found


@dataclass(frozen=True)
class _Lists:
    """Some texts cut into pieces, which lie end to end."""

    texts: np.ndarray  # (n_pieces,) the text that each is from
    codes: np.ndarray  # (n_pieces,) the place of its key
    keys: np.ndarray
    spellings: np.ndarray  # of each key, in the last text that has it

    @classmethod
    def of(cls, texts: Iterable[str], separator: str) -> "_Lists":
        lists = [_split(text, separator) for text in texts]
        owners = np.arange(len(lists)).repeat(list(map(len, lists)))
        return cls.of_pieces(owners, np.fromiter(chain.from_iterable(lists), object, len(owners)))

    @classmethod
    def of_pieces(cls, texts: np.ndarray, pieces: np.ndarray) -> "_Lists":
        written, distinct = pd.factorize(pieces)
        distinct = np.array([piece.strip() for piece in distinct], object)
        codes, keys = pd.factorize(np.array([answer_key(own) or None for own in distinct], object))
        is_kept, latest = codes[written] >= 0, np.zeros(len(keys), np.intp)
        written = written[is_kept]
        latest[codes[written]] = written
        return cls(texts[is_kept], codes[written], keys, distinct[latest])

    @cached_property
    def n_before(self) -> np.ndarray:
        """(n_pieces,) how many come before each in its text."""
        sizes = np.bincount(self.texts)
        return np.arange(len(self.texts)) - (sizes.cumsum() - sizes)[self.texts]

    @cached_property
    def n_after(self) -> np.ndarray:
        return np.bincount(self.texts)[self.texts] - self.n_before - 1

    def holders(self, n_texts: int, pieces: np.ndarray | slice = slice(None)) -> sparse.csr_array:
        """(n_texts, n_keys) which texts have each key, among some pieces or all."""
        places = self.texts[pieces], self.codes[pieces]
        return sparse.csr_array((np.ones(len(places[0]), bool), places), (n_texts, len(self.keys)))

    def tally(self, weights: np.ndarray, pieces: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(n_keys,) the weight of those texts."""
        return weights @ self.holders(len(weights), pieces)

    def neighbours(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pieces that follow another in their text, with that one's codes and their own."""
        later = np.flatnonzero(self.n_before)
        return later, self.codes[later - 1], self.codes[later]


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
    order = totals.argsort(kind="stable")
    texts, weights = [str(distinct[code]) for code in order.tolist()], totals[order]
    separators = [each for each in _SEPARATORS if _splits(texts, each)]
    if not is_asked and not (separators and np.isnan(key_values(texts[-_LOOKED_AT:])).any()):
        return None
    for at, text in enumerate(texts):  # a rare one makes no option, whatever it says
        if answer_key(text) in missing or (weights[at] >= FEWEST_PEOPLE and _is_no_answer(text)):
            texts[at] = ""
    for separator in separators + [";"] * is_asked:
        lists = _mended(_Lists.of(texts, separator), weights, separator)
        counts, keys = lists.tally(weights), lists.keys
        is_option = counts >= max(FEWEST_PEOPLE, _RAREST * weights[np.unique(lists.texts)].sum())
        is_option[is_option] = [
            not (_is_no_answer(k) or is_personal_text(k)) for k in keys[is_option]
        ]
        is_likeliest = is_asked and separator not in " /"
        if is_option.any() and (is_likeliest or _are_ticked(is_option, lists, weights, separator)):
            listed, exclusive = _options(is_option, lists, weights)
            return Question(cells.name, separator, listed, tuple(sorted(missing)), exclusive)
    return None


def _options(
    is_option: np.ndarray, lists: _Lists, weights: np.ndarray
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The options in about the form's order, and those like "None" that are ticked alone."""
    counts, keys = lists.tally(weights), lists.keys
    late = lists.tally(weights, lists.n_before >= lists.n_after)
    alone = lists.tally(weights, lists.n_before + lists.n_after == 0)
    order = sorted(
        np.flatnonzero(is_option), key=lambda k: (round(late[k] / counts[k], 9), keys[k])
    )
    lone = [k for k in order if says_nothing(keys[k]) and alone[k] > _NEARLY_ALL * counts[k]]
    others = [OTHER] * (not all(map(_is_no_answer, keys[~is_option])))
    return (*lists.spellings[order], *others), tuple(lists.spellings[lone])


def _splits(texts: Collection[str], separator: str) -> bool:
    """A quick look: whether a separator cuts many texts wholly into pieces that recur."""
    some = [text for text in texts if separator in text]
    lists = [[*map(str.strip, t.split(separator))] for t in some[:: 1 + len(some) // _LOOKED_AT]]
    counts = Counter(chain.from_iterable(lists))
    n_tidy = sum(min(map(counts.__getitem__, own)) > 1 for own in lists)
    return n_tidy > len(lists) / 5 or 0 < len(lists) < MAX_SCALE_POINTS


def _is_no_answer(text: str) -> bool:
    return answer_key(text) in MARKS or is_non_answer(text, surely=True)


def _split(text: str, separator: str) -> list[str]:
    """A separator inside brackets is a part of its option. Some programs write a list's own."""
    if "[" in text and (listed := _LISTED.fullmatch(text.strip())):
        text = re.sub(r"""["'], ?["']""", ",", listed[1])
    if ")" in text:
        return re.split(rf"{re.escape(separator)}(?![^()]*\))", text)
    return text.split(separator)


def _mended(lists: _Lists, weights: np.ndarray, separator: str) -> _Lists:
    """With the options that hold the separator in one piece.

    Of two parts, neither comes without the other. Or only one does, and the second reads on.
    """
    if separator not in ",/":
        return lists
    (later, a, b), counts = lists.neighbours(), lists.tally(weights)
    firsts, lasts = (lists.tally(weights, own == 0) for own in (lists.n_before, lists.n_after))
    pairs = pd.factorize(a * len(counts) + b)[0]
    together = np.bincount(pairs, weights[lists.texts[later]])[pairs]
    goes_on = np.array([own[0].islower() for own in lists.spellings], bool)[b]
    goes_on &= any(own[0].isupper() for own in lists.spellings[firsts > 0])
    usual = np.where(goes_on, np.minimum(counts[a], counts[b]), np.maximum(counts[a], counts[b]))
    is_one = (lasts[a] <= 0.1 * counts[a]) & (firsts[b] <= 0.1 * counts[b])
    joined = later[is_one & (together >= np.maximum(_NEARLY_ALL * usual, FEWEST_PEOPLE))]
    if not len(joined):
        return lists
    pieces, starts = lists.spellings[lists.codes], np.delete(np.arange(len(lists.codes)), joined)
    pieces[joined] = separator + " " * (separator == ",") + pieces[joined]
    return _Lists.of_pieces(lists.texts[starts], np.add.reduceat(pieces, starts))


def _are_ticked(is_option: np.ndarray, lists: _Lists, weights: np.ndarray, separator: str) -> bool:
    """Whether the options come and go freely, unlike the parts of a place, a date or a ranking."""
    holders, options = lists.holders(len(weights)), lists.keys[is_option]
    n_keys, n_options, width = holders.sum(1), holders @ is_option.astype(int), len(is_option)

    def share(texts: np.ndarray) -> float:
        return weights @ (texts & (n_keys > 0)) / (weights @ (n_keys > 0))

    _, a, b = lists.neighbours()
    firsts, followers = lists.codes[lists.n_before == 0], b[is_option[a]]
    n_free = is_option[np.intersect1d(firsts, followers)].sum()
    # Words and digits come free in other text too, but there in any order.
    is_plain = separator in " /" or not np.isnan(key_values(options)).any()
    is_strict = n_free > 2 and not np.isin(a * width + b, b * width + a).any()
    hashes = holders @ np.random.default_rng(0).integers(2**40, size=width)
    n_sets = len(np.unique(hashes[n_keys > 0]))
    # Late in a long list an option never comes first. Unlike places, the lists far outnumber them.
    is_long = is_strict and not is_plain and n_sets > 2 * width
    return (
        (not is_plain or (is_strict and share(n_options == n_keys) > 0.98))
        and (is_long or n_free >= max(1, (sum(not says_nothing(key) for key in options) - 1) / 2))
        and share(n_options == n_keys) > 0.5
        and share(n_options > 1) > 0.02
        and share(n_keys < np.bincount(lists.texts, minlength=len(weights))) < 0.02
        and n_sets > 2
    )
