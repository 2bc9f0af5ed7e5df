"""The topics that the user already knows for some documents."""

import operator
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_scalar

from corexq.files.codes import written_list
from corexq.inputs.sources import Chunk
from corexq.stream.rows import Rows


def known_names(chunks: Rows[Chunk]) -> list[str]:
    """Every name, sorted, so that the order of the documents does not matter."""
    names = chunks.fold(operator.or_, _distinct)
    if not names:
        raise ValueError("known names no document's topic: every value is missing or empty.")
    # Padding puts numbered topics in the order of their numbers.
    return sorted(names, key=lambda name: name.zfill(20) if name.isdecimal() else name)


def numbered(chunk: Chunk, names: Sequence[str | None]) -> Chunk:
    """The chunk with a column for each of `names`: 1 or 0, or -1 if a document is not coded."""
    places = {name: place for place, name in enumerate(names) if name is not None}
    known = np.full((len(chunk.weights), len(names)), -1, np.int8)
    for row, own in enumerate(_names(chunk)):
        if own is not None:
            known[row] = 0
            known[row, [places[name] for name in own]] = 1
    return chunk._replace(beside={**chunk.beside, "known": known})


def _distinct(chunk: Chunk) -> set[str]:
    return set().union(*filter(None, _names(chunk)))


def _names(chunk: Chunk) -> list[set[str] | None]:
    """All the topics of each document that is coded."""
    found: list[set[str] | None] = []
    for row, cell in enumerate(chunk.beside["known"].tolist()):
        if isinstance(cell, str) and (own := written_list(cell)) is not None:
            cell = own  # Dask turns a pandas column of lists into text
        is_several = is_list_like(cell) and not isinstance(cell, Mapping)
        values = list(cell) if is_several else [cell]
        if not all(value is None or is_scalar(value) for value in values):
            raise TypeError(
                f"known must hold a name or a list of names for each document, but "
                f"{chunk.row_name(row)} has {cell!r:.40}."
            )
        names = set(filter(None, map(_name, values)))
        found.append(names if names or not values else None)
    return found


def _name(value: Any) -> str | None:
    if pd.isna(value):
        return None
    if isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer():
        return None if value == -1 else str(int(float(value)))  # scikit-learn's "unlabelled"
    return str(value).strip() or None
