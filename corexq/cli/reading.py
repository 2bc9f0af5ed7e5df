"""Reading a command's table, and reading the next one as that was read."""

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

import pandas as pd
from pandas.api.types import infer_dtype

from corexq.cli.console import say_read
from corexq.cli.steps import step
from corexq.common.cells import MARKS, answer_key, is_among
from corexq.common.numbers import as_texts
from corexq.files.notes import counted
from corexq.files.streams import Table, first_rows, open_table, parts_of


@step("Reading")
def read_rows(
    options: Namespace, missing: list[Any], text_columns: Any = ()
) -> tuple[Table, dict[str, str], list[str]]:
    """Open the table, say what was inferred, and return it with its wording and those notes."""
    # Numeric codes are left to the model, since an ID or a weight of 0 is not missing.
    words = [code for code in missing if isinstance(code, str)]
    table, notes, labels = open_table(
        options.file,
        encoding=options.encoding,
        sheet=options.sheet,
        decimal=options.decimal,
        missing=words,
        text_columns=text_columns,
        one_row_per=options.one_row_per,
        names_from=options.names_from,
    )
    size = f"{counted(len(table), 'row')} and {counted(len(table.columns), 'column')}"
    say_read(size, options.file, notes)
    return table, labels, notes


def text_reading(table: Table) -> dict[str, Any]:
    """The columns of text, and in each the marks such as NA that were answers."""
    worded = [name for name, dtype in first_rows(table).dtypes.items() if dtype.kind == "O"]
    kept: dict[str, set[str]] = {}
    for part in parts_of(table[worded]) if worded else ():
        for name, cells in part.items():
            kept.setdefault(name, set()).update(_marks_in(cells).values())
    return {"text_columns": worded, "marks": {name: sorted(own) for name, own in kept.items()}}


def without_marks(rows: pd.DataFrame, reading: Mapping[str, Any]) -> pd.DataFrame:
    """With gaps for all other marks. What NA means depends on the file, so the fit's decides."""
    rows = rows.copy(deep=False)
    for name, kept in reading.get("marks", {}).items():
        marks = _marks_in(rows[name]) if name in rows else {}
        if gaps := [cell for cell, key in marks.items() if key not in kept]:
            rows[name] = rows[name].mask(rows[name].isin(gaps))
    return rows


def _marks_in(cells: pd.Series) -> dict[str, str]:
    """With their keys."""
    if infer_dtype(getattr(cells.dtype, "categories", cells)) != "string":
        return {}
    texts = as_texts(cells.dropna().unique())
    return {text: answer_key(text) for text in texts.filter(is_among(texts, MARKS)).to_pylist()}
