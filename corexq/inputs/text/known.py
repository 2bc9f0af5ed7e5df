"""The topics that the user already knows for some documents."""

import operator
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from corexq.inputs.sources import Chunk
from corexq.stream.rows import Rows


def known_names(chunks: Rows[Chunk]) -> list[str]:
    """Every name, sorted, so that the order of the documents does not matter."""
    names = chunks.fold(operator.or_, _distinct) - {None}
    if not names:
        raise ValueError("known names no document's topic: every value is missing.")
    # Padding puts numbered topics in the order of their numbers.
    return sorted(names, key=lambda name: name.zfill(20) if name.isdecimal() else name)


def numbered(chunk: Chunk, names: Sequence[str | None]) -> Chunk:
    """The chunk with each known topic's position among `names`, or -1."""
    places = {name: place for place, name in enumerate(names) if name is not None}
    known = np.array([places.get(name, -1) for name in _names(chunk)], np.int32)
    return chunk._replace(beside={**chunk.beside, "known": known})


def _distinct(chunk: Chunk) -> set[Any]:
    return set(_names(chunk))


def _names(chunk: Chunk) -> list[Any]:
    values = chunk.beside["known"].tolist()
    for row in np.flatnonzero([not (v is None or pd.api.types.is_scalar(v)) for v in values])[:1]:
        raise TypeError(
            f"known must hold one name per document, but {chunk.row_name(row)} does not."
        )
    return list(map(_name, values))


def _name(value: Any) -> str | None:
    if pd.isna(value):
        return None
    if isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer():
        return None if value == -1 else str(int(float(value)))  # scikit-learn's "unlabelled"
    return str(value).strip() or None
