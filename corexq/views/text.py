"""Users' text, made fit to show: cleaned, measured, clipped and wrapped."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from datetime import datetime, time

# Characters that XML forbids, and the overrides that would mirror the text after them.
_UNSHOWABLE = re.compile(
    "[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\ud800-\udfff\ufeff\ufffe\uffff]"
)


def clean(value: object) -> str:
    """`value` as one line, without control characters."""
    return " ".join(_UNSHOWABLE.sub("", str(value)).split())


def spelled(value: object) -> str:
    """An answer, an ID or a group's label as a person would write it."""
    if isinstance(value, tuple):
        return ", ".join(map(spelled, value))
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() else f"{value:g}"
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return clean(value)


def length(text: str) -> int:
    """The length of `text` in Latin letters; an East Asian character counts as two."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def _letters_in(text: str, room: int) -> int:
    return max(1, room * len(text) // max(1, length(text)))


def opening(text: str, room: int) -> str:
    """`text`, or if it is longer than `room`, its first words and an ellipsis."""
    if length(text) <= room:
        return text
    start = text[: _letters_in(text, room)]
    words = start.rpartition(" ")[0]
    return (words if len(words) > len(start) // 2 else start[:-1]).rstrip(" ,.:;…(") + "…"


def clip(text: str, room: int) -> str:
    """`text`, with its middle replaced by an ellipsis if it is longer than `room`.

    Both ends stay, because survey questions often differ only at the end.
    """
    start, ellipsis, rest = text.partition("…")
    if length(text) <= room or (ellipsis and not rest):
        return opening(text, room)
    if ellipsis:  # what follows was kept for a reason, so the opening gives way first
        rest = clip(rest, max(room - length(start) - 1, room * 3 // 4))
        return opening(start + ellipsis, room - length(rest)) + rest
    end = text[len(text) - _letters_in(text, room) * 2 // 5 :]
    end = end[max(end.find(" "), 0) :]
    return opening(text, room - length(end)) + end


def wrap(text: str, room: int, lines: int = 3) -> list[str]:
    """`text` in about `lines` lines at most, none longer than `room`."""
    text = clip(text, room * lines - room // 4 * (lines - 1))
    return textwrap.wrap(text, _letters_in(text, room), break_on_hyphens=False) or [""]


def count(number: int, noun: str) -> str:
    """For example "1 column" or "2,000 columns"."""
    ending = "es" if noun.endswith("ch") else "s"
    return f"{number:,} {noun}{ending * (number != 1)}"


def series(texts: Sequence[str], most: int = 3, word: str = "and") -> str:
    """For example "a, b and c" or "a, b, c and 4 more"."""
    parts = [*texts[:most], f"{len(texts) - most:,} more"] if len(texts) > most else list(texts)
    return f" {word} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
