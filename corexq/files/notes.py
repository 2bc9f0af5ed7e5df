"""What a reader inferred, in sentences, and the attributes that carry it on a DataFrame."""

from collections.abc import Sequence
from typing import Any


class Notes:
    """Collects sentences. A finding about many columns becomes one sentence that lists them."""

    def __init__(self) -> None:
        self._found: dict[str, dict[str, None]] = {}  # each name once, in order

    def add(self, sentence: str, *names: object) -> None:
        """Record `sentence`. With `names`, it is the start of a sentence that ends with them."""
        self._found.setdefault(sentence, {}).update(dict.fromkeys(map(str, names)))

    def sentences(self) -> list[str]:
        """The sentences, in the order first recorded."""
        return [
            f"{sentence}: {listing([*names]).rstrip('.')}." if names else sentence
            for sentence, names in self._found.items()
        ]


class ByColumn(dict[str, Any]):
    """Facts by column name. pandas deep-copies `attrs` on each operation; this makes it cheap."""

    def __deepcopy__(self, memo: Any) -> "ByColumn":
        return ByColumn(self)


def shorten(text: str, width: int) -> str:
    """`text` on one line, cut to `width` characters."""
    text = " ".join(text.split())
    return text if len(text) <= width else text[: width - 1].rstrip() + "…"


def listing(names: Sequence[object], limit: int = 5) -> str:
    """The first few names, and how many more there are."""
    # The ends of long names are kept, since the columns of one question differ only there.
    texts = [" ".join(str(name).split()) for name in names[:limit]]
    shown = ", ".join(text if len(text) <= 60 else f"{text[:25]}…{text[-25:]}" for text in texts)
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def counted(number: int, noun: str) -> str:
    """A number with its noun: "1 row", "2,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
