"""Signatures, disclaimers and banners: lines that many otherwise different documents repeat.

Their words always occur together, so they would outweigh any real topic.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator, Set

from corexq.inputs.sources import Chunk
from corexq.inputs.text.documents import sampled_texts, texts_of
from corexq.stream.rows import Rows

_SAMPLE = 4_000
_FEWEST_DOCUMENTS = 5
_SHORTEST_LINE = 25
_OWN_CHARACTERS = 80
_HASHER = hashlib.blake2s(digest_size=8)


def boilerplate(texts: Rows[Chunk]) -> list[str]:
    """The repeated lines whose documents mostly have text of their own besides.

    Where they have none, as in form letters and stock answers, the line is the content.
    """
    documents = [set(_lines(text)) for text in sampled_texts(texts, _SAMPLE, _has_lines)]
    counts = Counter(line for lines in documents for line in lines)
    repeated = {line for line, count in counts.items() if count >= _FEWEST_DOCUMENTS}
    beside_own = Counter(
        line
        for lines in documents
        if sum(map(len, lines - repeated)) >= _OWN_CHARACTERS
        for line in lines & repeated
    )
    return sorted(
        line
        for line, count in beside_own.items()
        if len(line) >= _SHORTEST_LINE and count >= max(_FEWEST_DOCUMENTS, counts[line] / 2)
    )


def without_lines(text: str, skipped: Set[str]) -> str:
    """The text with spaces for the lines whose digests are `skipped`."""
    if not skipped:
        return text
    return "".join(
        [
            "\n".rjust(len(line))
            if len(line) >= _SHORTEST_LINE and digest(line.strip()) in skipped
            else line
            for line in text.splitlines(keepends=True)
        ]
    )


def skipped_lines(chunk: Chunk, skipped: Set[str]) -> Counter[str]:
    """How many of the documents have each line whose digest is `skipped`."""
    lines = (line for text in texts_of(chunk) for line in dict.fromkeys(_lines(text)))
    return Counter(line for line in lines if digest(line) in skipped)


def digest(line: str) -> str:
    """Models keep only this, since a signature holds names, addresses and phone numbers."""
    hasher = _HASHER.copy()  # twice as fast as a new one
    hasher.update(line.encode("utf-8", "replace"))
    return hasher.hexdigest()


def _lines(text: str) -> Iterator[str]:
    return map(str.strip, text.splitlines())


def _has_lines(text: str) -> bool:
    return "\n" in text or "\r" in text
