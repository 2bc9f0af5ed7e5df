"""Signatures, disclaimers and banners: lines that many otherwise different documents repeat.

Their words always occur together, so they would outweigh any real topic.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from itertools import chain

from corexq.inputs.sources import Chunk
from corexq.inputs.text.documents import has_lines, texts_of

_FEWEST_DOCUMENTS = 5
_SHORTEST_LINE = 25
_OWN_CHARACTERS = 80
_HASHER = hashlib.blake2s(digest_size=8)


def boilerplate(sample: list[str]) -> list[str]:
    """The repeated lines whose documents mostly have text of their own besides.

    Where they have none, as in form letters and stock answers, the line is the content.
    """
    documents = [set(_lines(text)) for text in filter(has_lines, sample)]
    counts = Counter(chain.from_iterable(documents))
    repeated = {line for line, count in counts.items() if count >= _FEWEST_DOCUMENTS}
    beside_own = Counter(
        line
        for lines in documents
        if (shared := lines & repeated)
        and len("".join(lines)) - len("".join(shared)) >= _OWN_CHARACTERS
        for line in shared
    )
    return sorted(
        line
        for line, count in beside_own.items()
        if len(line) >= _SHORTEST_LINE and count >= max(_FEWEST_DOCUMENTS, counts[line] / 2)
    )


@dataclass(frozen=True)
class SkippedLines:
    """The digests of lines. A fit has the `lines` themselves, and so need not hash any other."""

    digests: frozenset[str] = frozenset()
    lines: frozenset[str] | None = field(default=None, compare=False)

    @classmethod
    def of(cls, lines: list[str]) -> "SkippedLines":
        return cls(frozenset(map(digest, lines)), frozenset(lines))

    def found_in(self, text: str) -> Set[str]:
        if self.lines is not None:
            return self.lines.intersection(_lines(text))
        return {s for s in _lines(text) if len(s) >= _SHORTEST_LINE and digest(s) in self.digests}

    def removed(self, text: str) -> str:
        """The text with spaces for these lines."""
        if not (found := self.digests and self.found_in(text)):
            return text
        lines = text.splitlines(keepends=True)
        return "".join(["\n".rjust(len(line)) if line.strip() in found else line for line in lines])


def skipped_lines(chunk: Chunk, skipped: SkippedLines) -> Counter[str]:
    """How many of the documents have each skipped line."""
    found = (sorted(skipped.found_in(text), key=text.index) for text in texts_of(chunk))
    return Counter(chain.from_iterable(found))


def digest(line: str) -> str:
    """Models keep only this, since a signature holds names, addresses and phone numbers."""
    hasher = _HASHER.copy()  # twice as fast as a new one
    hasher.update(line.encode("utf-8", "replace"))
    return hasher.hexdigest()


def _lines(text: str) -> Iterator[str]:
    return map(str.strip, text.splitlines())
