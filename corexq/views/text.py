"""Users' text, made fit to show: cleaned, measured, clipped and wrapped."""

import re
import textwrap
import unicodedata

# Characters that XML forbids, and the overrides that would mirror the text after them.
_UNSHOWABLE = re.compile(
    "[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\ud800-\udfff\ufeff\ufffe\uffff]"
)


def clean(value: object) -> str:
    """`value` as one line, without control characters."""
    return " ".join(_UNSHOWABLE.sub("", str(value)).split())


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
    return (words if len(words) > len(start) // 2 else start[:-1]).rstrip(" ,.:…(") + "…"


def clip(text: str, room: int) -> str:
    """`text`, with its middle replaced by an ellipsis if it is longer than `room`.

    Both ends stay, because survey questions often differ only at the end.
    """
    if length(text) <= room or "…" in text:
        return opening(text, room)
    end = text[len(text) - _letters_in(text, room) * 2 // 5 :]
    end = end[max(end.find(" "), 0) :]
    return opening(text, room - length(end)) + end


def wrap(text: str, room: int, lines: int = 3) -> list[str]:
    """`text` in about `lines` lines at most, none longer than `room`."""
    text = clip(text, room * lines - room // 4 * (lines - 1))
    return textwrap.wrap(text, _letters_in(text, room), break_on_hyphens=False) or [""]


def count(number: int, noun: str) -> str:
    """For example "1 column" or "2,000 columns"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
