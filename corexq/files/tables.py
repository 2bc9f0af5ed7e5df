"""`read_table`: a file as people save it, as a DataFrame that a model can take."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import infer_dtype

from corexq.common.cells import answer_key
from corexq.common.missing import MissingCodes, spelled_codes
from corexq.common.numbers import as_number
from corexq.files.answers import blank_unopened_forms, tidy_answers
from corexq.files.arrays import ArrayRows
from corexq.files.columns import type_columns
from corexq.files.delimited import read_delimited
from corexq.files.file_rows import FileRows
from corexq.files.grid import Grid
from corexq.files.labelled import LABELLED_SUFFIXES, read_labelled
from corexq.files.names import find_name, match_names
from corexq.files.notes import ByColumn, Notes
from corexq.files.parquet import PARQUET_SUFFIXES, ParquetRows
from corexq.files.shapes import one_row_each
from corexq.files.text import FilePath, suffix_of
from corexq.files.workbook import WORKBOOK_SUFFIXES, read_workbook

UNMATCHED = "No cell holds the missing code"
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_OTHER_FORMATS = {
    *JSON_SUFFIXES,
    *(".rds", ".rdata", ".zip", ".pdf", ".docx", ".npz", ".feather", ".pkl"),
}


def read_table(
    path: FilePath,
    encoding: str | None = None,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    missing: Any = None,
    text_columns: Collection[str] = (),
    one_row_per: str | None = None,
    names_from: str | Sequence[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, OpenDocument, SPSS, Stata, SAS, .npy or Parquet file or folder.

    The separator, the decimal mark, titles above the header, and the extra header rows of
    Qualtrics and SurveyMonkey are inferred.

    Parameters
    ----------
    path : str or path-like
        The file. Its suffix tells the format; an unknown suffix means separated values.
    encoding : str, optional
        The text's encoding, if it is not UTF-8, UTF-16 or cp1252.
    sheet : str, optional
        The name of a workbook's sheet.
    decimal : {".", ","}, optional
        The decimal mark, for a file in which 1,234 could be either.
    missing : str, float, list of them, or dict by column, optional
        Codes that mean no answer, such as 99 or "Don't know". In an SPSS or Stata file, either a
        code or its label.
    text_columns : collection of str, default=()
        Columns of a text file or workbook to keep as text, whatever they look like.
    one_row_per : str, optional
        A column of IDs whose rows are to be joined: long data, a row per form, or JSON in cells.
    names_from : str or list of str, optional
        With `one_row_per`, the columns that tell a person's rows apart and so name the new
        columns, such as the item and the wave. By default they are inferred.

    Returns
    -------
    frame : DataFrame of shape (n_rows, n_columns)
        `frame.attrs["notes"]` says what was inferred, in sentences, and `frame.attrs["labels"]`
        maps column names to the wording that the file holds.

    Raises
    ------
    ValueError
        If the file is not a table, has ragged rows, or needs an option to be read without doubt.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import corexq as cq
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "survey.csv")
    ...     _ = path.write_text("hours;agrees\\n1,5;Yes\\n?;yes\\n2;No\\n")
    ...     frame = cq.read_table(path)
    >>> frame
       hours agrees
    0    1.5    Yes
    1    NaN    Yes
    2    2.0     No
    >>> frame.attrs["notes"][0]
    'Columns are separated by semicolons.'
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    if names_from and one_row_per is None:
        raise ValueError("names_from needs one_row_per, the column of the people's IDs.")
    given, notes = MissingCodes.of(missing), Notes()
    more: dict[str, Any] = {}
    if suffix_of(path) in LABELLED_SUFFIXES or can_stream(path):
        frame, labels, codes = _read_typed(path, encoding, notes)
        keys = _keys_by_column(given, frame.columns, codes)
        held = {name: frame[name].dropna().unique() for name in keys if keys[name]}
        frame = _tidy_typed(frame, keys, notes)
        more["codes"] = ByColumn(codes)
    else:
        grid = read_grid(path, notes, encoding, sheet, decimal, as_documents=False)
        as_text = set(match_names(text_columns, grid.columns).values())
        keys = _keys_by_column(given, grid.columns, {})
        held = {name: grid.columns[name].texts.unique().to_pylist() for name in keys if keys[name]}
        frame, labels = type_columns(grid, decimal, keys, as_text, notes), grid.labels
        more["skipped_rows"] = grid.skipped
    if not len(frame):
        raise ValueError(f"{path} has a header and no rows.")
    more["missing"] = ByColumn(_take_out_codes(frame, keys, held))
    for code in given.unmatched(more["missing"], more.get("codes", {})):
        notes.add(UNMATCHED, code)
    blank_unopened_forms(frame, notes)
    if one_row_per is not None:
        more.pop("skipped_rows", None)
        spread = [names_from] if isinstance(names_from, str) else names_from
        frame = one_row_each(frame, one_row_per, spread, notes)
    frame.attrs = {"notes": notes.sentences(), "labels": ByColumn(labels)}
    frame.attrs |= {name: found for name, found in more.items() if found}
    return frame


def _read_typed(
    path: FilePath, encoding: str | None, notes: Notes
) -> tuple[pd.DataFrame, dict[str, str], dict[str, dict[str, Any]]]:
    if suffix_of(path) in LABELLED_SUFFIXES:
        return read_labelled(path, encoding, notes)
    rows = open_rows(path)
    return rows.whole(), rows.labels, {}


def _keys_by_column(
    given: MissingCodes, names: Collection[str], codes: Mapping[str, Mapping[str, Any]]
) -> dict[str, set[str]]:
    for name in given.by_column:
        if (found := find_name(str(name), names)) != name:
            raise ValueError(f"missing names {name!r}, but the column is called {found!r}.")
    return {name: given.keys_in(name, codes.get(name, {})) for name in names}


def _take_out_codes(
    frame: pd.DataFrame, keys: Mapping[str, set[str]], held: Mapping[str, Iterable[Any]]
) -> dict[str, list[Any]]:
    """Blank the numbers that are codes, in place. Return the codes that each column had."""
    found = {}
    for name, cells in held.items():
        own = [cell for cell in cells if answer_key(cell) in keys[name]]
        numbers = [number for number in map(as_number, keys[name]) if number is not None]
        if frame[name].dtype.kind in "iuf" and (coded := frame[name].isin(numbers)).any():
            own += frame[name][coded].unique().tolist()
            frame[name] = frame[name].mask(coded)
        if own:
            found[name] = spelled_codes(own)
    return found


def read_grid(
    path: FilePath,
    notes: Notes,
    encoding: str | None,
    sheet: str | None = None,
    decimal: str | None = None,
    as_documents: bool = True,
) -> Grid:
    """Read a workbook or a file of separated values, leaving every cell as text.

    Documents may be one column of prose, whose commas separate nothing.
    """
    if suffix_of(path) in WORKBOOK_SUFFIXES:
        return read_workbook(path, sheet, decimal, notes)
    if suffix_of(path) in _OTHER_FORMATS:
        raise ValueError(f"Cannot read {path} as a table. Save it as CSV, xlsx, Parquet or SPSS.")
    if sheet is not None:
        raise ValueError(f"{path} is not a workbook, so it has no sheet {sheet!r}.")
    return read_delimited(path, encoding, notes, as_documents)


def can_stream(path: FilePath) -> bool:
    """Whether the format can be read a few rows at a time. A folder is taken for Parquet."""
    return suffix_of(path) in (*PARQUET_SUFFIXES, ".npy") or Path(path).expanduser().is_dir()


def open_rows(path: FilePath, first_row: int = 0) -> FileRows:
    """All columns of a .npy file or Parquet data set, a saved index among them."""
    rows = (ArrayRows if suffix_of(path) == ".npy" else ParquetRows)(path, first_row=first_row)
    return rows[[*rows.index_columns, *rows.columns]]


def _tidy_typed(frame: pd.DataFrame, missing: Mapping[str, set[str]], notes: Notes) -> pd.DataFrame:
    """Tidy the answers of a format whose columns already have their types."""
    for name, dtype in frame.dtypes.items():
        if dtype.kind == "O" and infer_dtype(getattr(dtype, "categories", frame[name])) == "string":
            frame[name] = tidy_answers(frame[name], {"", *missing[name]}, notes)
    return frame
