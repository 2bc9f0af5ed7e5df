"""Documents from a table's column, from JSON Lines, from a file's lines or from a folder."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from corexq.common.personal import is_personal
from corexq.common.platforms import platform_columns
from corexq.common.roles import find_id_column
from corexq.files.labelled import LABELLED_SUFFIXES
from corexq.files.names import find_name, match_names, select_columns
from corexq.files.notes import Notes, listing
from corexq.files.parquet import PARQUET_SUFFIXES, parquet_files
from corexq.files.streams import Table, first_rows, with_skipped_rows
from corexq.files.tables import JSON_SUFFIXES, can_stream, open_rows, read_grid, read_table
from corexq.files.text import FilePath, read_text, suffix_of, visible_files

_TEXT_SUFFIXES = (".txt", ".text", ".md", "")


@dataclass(frozen=True)
class Corpus:
    """A table of documents and their IDs, numbered from 1. Parquet stays on disk."""

    table: Table
    text_column: str
    id_column: str | None
    notes: list[str]
    kept: list[str] = field(default_factory=list)  # to copy into the scores

    @property
    def texts(self) -> Table:
        """The documents alone, as a table of one column."""
        return self.table[[self.text_column]]


def read_corpus(
    path: FilePath,
    text_column: str | None = None,
    id_column: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    usual: Mapping[str, str | None] | None = None,
    keep: Sequence[str] = (),
    others: Sequence[str] = (),
) -> Corpus:
    """Read a folder of text files, a .txt file with a document per line, or a table.

    In a table or JSON Lines, the documents are in `text_column`, or else in the column called
    "text", or else in the column with the most text. `usual` gives the `text_column` and
    `id_column` of an earlier file, which are used if this one has them. The columns in `keep` and
    `others` are read too, and those in `others` are never taken for the documents.
    """
    notes = Notes()
    table = _read_records(path, text_column, encoding, sheet, notes)
    if not len(table):
        raise ValueError(f"{path} holds no documents.")
    if isinstance(table, pd.DataFrame):
        table.index, table.attrs = pd.RangeIndex(1, len(table) + 1), {}
    frame = first_rows(table)
    earlier = [(usual or {}).get(role) or "" for role in ("text_column", "id_column")]
    usual_text, usual_id = map(match_names(earlier, frame.columns).get, earlier)
    others = select_columns(others, list(frame.columns))
    name = _text_column(frame.drop(columns=others), text_column or usual_text, notes)
    if pd.api.types.is_numeric_dtype(frame[name]):
        raise ValueError(f"The column {name!r} of {path} holds numbers, not documents.")
    id_column = id_column or usual_id
    ids = (
        find_name(id_column, frame.columns) if id_column else find_id_column(frame, [name, *others])
    )
    kept = select_columns(keep, list(frame.columns))
    read = [column for column in frame.columns if column in (name, ids, *kept, *others)]
    return Corpus(table[read], name, ids, notes.sentences(), kept)


def split_lines(text: str) -> list[str]:
    """A text's lines. Unlike `str.splitlines`, form feeds and the like do not end one."""
    lines = re.split(r"\r\n?|\n", text)
    return lines if lines[-1] else lines[:-1]


def _read_records(
    path: FilePath, text_column: str | None, encoding: str | None, sheet: str | None, notes: Notes
) -> Table:
    suffix, place = suffix_of(path), Path(path).expanduser()
    if place.is_dir() and not _is_parquet_folder(place):
        return _read_folder(place, encoding, notes)
    if can_stream(path):
        return open_rows(path, first_row=1)
    if suffix in LABELLED_SUFFIXES:
        return read_table(path, encoding)
    if suffix in JSON_SUFFIXES:
        return _read_json(path, encoding, notes)
    if suffix in _TEXT_SUFFIXES and text_column is None:
        return pd.DataFrame({"text": split_lines(read_text(path, encoding, notes))}, dtype=object)
    grid = read_grid(path, notes, encoding, sheet)
    frame = pd.DataFrame({name: cells.column().to_pandas() for name, cells in grid.columns.items()})
    return with_skipped_rows(frame, grid.skipped)


def _is_parquet_folder(folder: Path) -> bool:
    """A data set may come with a README, and text files with a table about them."""
    n_texts = sum(
        suffix_of(file) in _TEXT_SUFFIXES and not file.name.startswith(("_", "README", "LICENSE"))
        for file in visible_files(folder)
    )
    return folder.suffix.lower() in PARQUET_SUFFIXES or len(parquet_files(folder)) > n_texts


def _read_folder(folder: Path, encoding: str | None, notes: Notes) -> pd.DataFrame:
    records = []
    for file in visible_files(folder):
        name = file.relative_to(folder)
        if suffix_of(file) in _TEXT_SUFFIXES:
            records.append((name.as_posix(), read_text(file, encoding, notes)))
        else:
            notes.add("Skipped files that do not end in .txt or .md", name)
    if not records:
        raise ValueError(f"{folder} holds no .txt or .md files. For a table, give the file itself.")
    return pd.DataFrame(records, columns=["file", "text"], dtype=object)


def _read_json(path: FilePath, encoding: str | None, notes: Notes) -> pd.DataFrame:
    text = read_text(path, encoding, notes)
    lines = split_lines(text)
    # One value may span many lines. In JSON Lines, the first line is a whole value.
    first_line = text.strip().partition("\n")[0].strip()
    is_whole = first_line.startswith("[") or not first_line.endswith(("}", '"'))
    records: list[Any] = []
    for offset, line in enumerate([text] if is_whole else lines):
        try:
            records += [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            raise ValueError(
                f"{path}, line {offset + error.lineno}: not valid JSON ({error.msg})."
            ) from error
    if len(records) == 1 and (isinstance(records[0], list) or suffix_of(path) == ".json"):
        records = _records_in(records[0])
    rows = [record if isinstance(record, dict) else {"text": record} for record in records]
    # A list of paragraphs is one document.
    return pd.DataFrame(rows, dtype=object).map(_flatten)


def _records_in(value: Any) -> list[Any]:
    """The rows of a JSON value: an array, one under a key, or a table as pandas writes it."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if {"columns", "data"} <= value.keys():
        return [dict(zip(value["columns"], row, strict=False)) for row in value["data"]]
    if value and all(isinstance(part, dict) for part in value.values()):
        table = pd.DataFrame(value, dtype=object)
        is_by_row = len(table.columns) > len(table) and not table.index.str.isdigit().all()
        return (table.T if is_by_row else table).to_dict("records")
    arrays = {key: part for key, part in value.items() if isinstance(part, list)}
    if len(arrays) == len(value) > 1 and len(set(map(len, arrays.values()))) == 1:
        return pd.DataFrame(arrays, dtype=object).to_dict("records")
    if arrays:
        return max(arrays.values(), key=len)
    return list(value.values()) if all(map(str.isdigit, value)) else [value]


def _flatten(value: Any) -> Any:
    if isinstance(value, list):
        return "\n".join(str(_flatten(item)) for item in value if item is not None)
    return _flatten(list(value.values())) if isinstance(value, dict) else value


def _text_column(frame: pd.DataFrame, wanted: str | None, notes: Notes) -> str:
    if wanted is not None or "text" in map(str.casefold, frame.columns):
        return find_name(wanted or "text", frame.columns)
    recorded = platform_columns(frame.columns)
    lengths = {  # the first rows are enough to tell documents from labels
        name: sum(len(cell) for cell in set(column.iloc[:2000]) if _has_letters(cell))
        for name, column in frame.items()
        if name not in recorded and not _tells_who(column)
    }
    if not any(lengths.values()):
        raise ValueError(f"None of the columns holds text: {listing(list(frame.columns))}.")
    name = max(lengths, key=lengths.__getitem__)
    if len(lengths) > 1:
        notes.add(f'The documents are in "{name}", the column with the most text.')
    return name


def _tells_who(column: pd.Series) -> bool:
    """Documents may quote an address, but they are more than one."""
    texts = [cell for cell in set(column.iloc[:200]) if isinstance(cell, str)]
    return is_personal(column.name, texts) and all(len(text.split()) < 6 for text in texts)


def _has_letters(cell: object) -> bool:
    return isinstance(cell, str) and any(map(str.isalpha, cell))
