"""The codes for no answer in a column that the fit never read, by the codebook's own rules."""

from typing import Any

import numpy as np
import pandas as pd

from corexq.analysis.answers import some_of
from corexq.common.missing import spelled_codes
from corexq.common.options import listed
from corexq.common.roles import MAX_SCALE_POINTS
from corexq.common.warning import warn
from corexq.fitted.table import TableLayer
from corexq.inputs.sources import Chunk, open_source
from corexq.inputs.table.cells import Cells, holds_numbers
from corexq.inputs.table.codebook import Declared, decide
from corexq.inputs.table.profiling import summarise
from corexq.inputs.table.relations import strongest
from corexq.inputs.table.sample import MOST_COMPARED, draw_rows

_ROWS = 3_000  # of the items, which show how an answer behaves
_MOST_ANSWERS = 2 * MAX_SCALE_POINTS  # of a scale and its codes


def without_codes(layer: TableLayer, X: Any, column: pd.Series, is_column: bool) -> pd.Series:
    """The values of the rows of `X`, with gaps for codes. `is_column` if they are taken from it."""
    own, name = layer.columns, column.name
    # With no `far`, the fit inferred nothing. Infinity is for the caller to refuse by name.
    if own.cells.far is None or (column.dtype.kind == "f" and np.isinf(column).any()):
        return column
    read = {own.names[c]: c for c in [*own.usable, *own.described]}
    chunk, first = Chunk(column.to_frame(), np.ones(len(column)), 0), np.array([0])
    if is_column and name in read:
        cells = Cells([name], (), far=own.cells.far[:, [read[name]]])
        is_numeric = holds_numbers(column.dtype)
        return column.mask(np.isnan(cells.floats(chunk, first)[:, 0])) if is_numeric else column
    if _was_told_every_code(layer):
        return column
    labels = getattr(X, "attrs", {}).get("codes", {}).get(name, {}) if is_column else {}
    if not (keys := _codes(_beside_items(layer, X, column), own.cells.missing, labels)):
        return column
    warn(
        f"In {name!r}, {listed(spelled_codes(keys))} is taken for no answer. To keep it, fit with "
        f"that column passive and missing={{{name!r}: []}}."
    )
    return column.mask(Cells([name], keys).answers(chunk, 0)[0] < 0)


def _was_told_every_code(layer: TableLayer) -> bool:
    """As by `missing=[]`, after which no column of numbers expects a code."""
    own, words = layer.columns, layer.factors.answer_values().words
    assert own.cells.far is not None
    return len(words) < len(own.usable) and bool(np.isinf(own.cells.far).all())


def _beside_items(layer: TableLayer, X: Any, column: pd.Series) -> pd.DataFrame:
    """A table that starts with the column. Only a scale's points need the items to tell them."""
    if getattr(column.dtype, "ordered", None) is False:  # such categories may spell numbers
        column = column.astype(object)
    if len(distinct := column.drop_duplicates()) > _MOST_ANSWERS:
        return column.to_frame(0)
    usable = layer.columns.usable
    items = usable[strongest(layer.description.mis.max(0, initial=0), MOST_COMPARED)]
    rows, parts = some_of(
        layer, X, len(column) / _ROWS, lambda chunk: pd.DataFrame(chunk.data).iloc[:, items]
    )
    answers = pd.concat(parts).set_axis(rows).set_axis(items + 1, axis=1)
    # However rare a code is, it must be among them.
    return column.loc[np.union1d(rows, distinct.index)].to_frame(0).join(answers)


def _codes(table: pd.DataFrame, given: Any, labels: dict[str, float]) -> list[str]:
    source, cells = open_source(table), Cells(list(table.columns), given)
    summaries = summarise(source, cells, {}, {}, 0, allow_strays=True)
    declared = Declared(passive={0: ""}, codes={0: labels}, infer_passive=False)
    return sorted(decide(summaries, draw_rows(source, 0), declared).missing.get(0, ()))
