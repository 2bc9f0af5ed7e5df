"""Where a text's passages begin: its clauses or, in a long text, its sentences."""

import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

# Characters. A short answer lists its subjects a clause each, while prose keeps to one a sentence.
SHORT_TEXT = 500
# Words. A transcript without punctuation still changes its subject, so it is cut by length.
_LONGEST, _WINDOW = 500, 30

_UNSPACED = "。！？"
_AFTER = r"[\"'”’»)」』]*+"
# Each rule has its marks, and what must follow one of them.
_Rules = Sequence[tuple[str, str]]
_SENTENCE: _Rules = (
    # Not after an initial or a title: "J. Smith", "U.S. troops", "Dr. No".
    (".", rf"(?<!\b[^\W\d].)(?<!\b(?:[DMS]r|Ms|St|vs).)(?<!\bMrs.){_AFTER}[\s\0]"),
    ("!?…؟۔।॥։።။។", rf"{_AFTER}[\s\0]"),
    (_UNSPACED, rf"[{_UNSPACED}]*+{_AFTER}"),
    ("\n", r"[^\S\n]*+(?:\n|[-*•] )"),
)
_CLAUSE: _Rules = (
    (";|•—\n，；、،؛", ""),
    (",:", r"(?!\d)"),
    ("/\\.-", r"[/\\.-]++"),
    ("-–/", r"(?<=\s.)\s"),
    (".!?", r"(?<=[a-z]{2}.)(?=[A-Z][a-z])"),
)
_Places = tuple[np.ndarray, np.ndarray]  # a text, and a character in it
_NEXT_TEXT = "\x01"  # no rule reads past it
_WORDS = re.compile(rf"(?:\s*+\S++){{{_WINDOW}}}\s")
_BEFORE, _BEHIND = " \t\r\n\xa0,;:|/\\-–—•*，；、", " \t\r\n\xa0,;:|/\\-–—•，；、،؛"


class Spans(NamedTuple):
    """The passages of some texts, in order. Every text has at least one."""

    owners: np.ndarray  # (n_passages,) each one's text
    bounds: np.ndarray  # (n_passages, 2) where it starts and ends there

    @property
    def starts(self) -> np.ndarray:
        return self.bounds[:, 0]

    @property
    def lengths(self) -> np.ndarray:
        return self.bounds[:, 1] - self.starts

    def texts(self, texts: list[str], which: np.ndarray | slice = slice(None)) -> Iterator[str]:
        places = zip(self.owners[which].tolist(), *self.bounds[which].T.tolist(), strict=True)
        return (texts[owner][start:end] for owner, start, end in places)

    def trimmed(self, texts: list[str]) -> tuple["Spans", list[str]]:
        """Without the spaces and marks that only part them from their neighbours."""
        rests = [passage.lstrip(_BEFORE) for passage in self.texts(texts)]
        starts = self.bounds[:, 1] - _lengths(rests)
        rests = [rest.rstrip(_BEHIND) for rest in rests]
        return Spans(self.owners, np.column_stack([starts, starts + _lengths(rests)])), rests


def passage_spans(texts: list[str], conjunctions: tuple[str, ...] | None) -> Spans:
    """Each ends with a mark, a space or its text. Without `conjunctions`, texts stay whole."""
    lengths = _lengths(texts)
    starts = [(np.arange(len(texts)), np.zeros_like(lengths))]
    if conjunctions is None:
        return _spans(starts, lengths)
    joining = "|".join(map(re.escape, conjunctions)) or "(?!)"
    clause = *_SENTENCE, *_CLAUSE, (" ", f"(?=(?i:{joining}) )")
    starts.append(rule_ends(texts, lengths <= SHORT_TEXT, clause))
    starts.append(rule_ends(texts, lengths > SHORT_TEXT, _SENTENCE))
    spans = _spans(starts, lengths)
    for place in np.flatnonzero(spans.lengths > 2 * _LONGEST):
        owner = spans.owners[place]
        if windows := list(_windows(texts[owner], *spans.bounds[place])):
            starts.append((np.full(len(windows), owner, np.int64), np.array(windows)))
    return _spans(starts, lengths) if len(starts) > 3 else spans


def rule_ends(texts: list[str], chosen: np.ndarray, rules: _Rules) -> _Places:
    """Where the rules' matches end in the chosen texts."""
    is_narrow = np.fromiter(map(str.isascii, texts), bool, len(texts))
    owners, places = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for kind in filter(np.any, (chosen & is_narrow, chosen & ~is_narrow)):
        own, ends = list(compress(texts, kind.tolist())), array("q")
        text, firsts = _NEXT_TEXT.join(own), np.append(0, (_lengths(own) + 1).cumsum())
        # A search that begins with one fixed character is ten times as fast as one for a set.
        for marks, rule in rules:
            for mark in filter(text.__contains__, marks):
                ends.extend(map(re.Match.end, re.finditer(re.escape(mark) + rule, text)))
        rows = firsts.searchsorted(ends, "right") - 1
        owners.append(np.flatnonzero(kind)[rows])
        places.append(ends - firsts[rows])
    return np.concatenate(owners), np.concatenate(places)


def single_spaced(cleaned: str) -> str:
    return " ".join(cleaned.replace("\0", "").split())


def _lengths(texts: list[str]) -> np.ndarray:
    return np.fromiter(map(len, texts), np.int64, len(texts))


def _spans(starts: list[_Places], lengths: np.ndarray) -> Spans:
    codes = np.sort(np.concatenate([owners << 32 | places for owners, places in starts]))
    codes = codes[np.diff(codes, prepend=-1) > 0]
    owners, places = (codes >> 32).astype(np.int32), codes.astype(np.int32)
    ends = np.roll(places, -1)
    ends[ends == 0] = lengths
    return Spans(owners, np.column_stack([places, ends]))


def _windows(text: str, start: int, end: int) -> Iterator[int]:
    if len(text[start:end].split()) > _LONGEST:
        while found := _WORDS.match(text, start, end):
            yield (start := found.end())
