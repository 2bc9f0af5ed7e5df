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


def clip(text: str, room: int) -> str:
    """`text`, with its middle replaced by an ellipsis if it is longer than `room`.

    Both ends stay, because the items of one survey question differ only at the end.
    """
    if length(text) <= room:
        return text
    keep = _letters_in(text, room) - 1
    end = keep // 3
    return f"{text[: keep - end].rstrip()}…{text[len(text) - end :].lstrip()}"


def wrap(text: str, room: int, lines: int = 3) -> list[str]:
    """`text` in about `lines` lines at most, none longer than `room`."""
    text = clip(text, room * lines - room // 4 * (lines - 1))
    return textwrap.wrap(text, _letters_in(text, room), break_on_hyphens=False) or [""]


def count(number: int, noun: str) -> str:
    """For example "1 column" or "2,000 columns"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
