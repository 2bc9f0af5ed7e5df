"""Writing results so that a spreadsheet shows them as written."""

import codecs
import gzip
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corexq.common.atomic import replacing
from corexq.files.text import FilePath, suffix_of

_FORMULA = r"^([\s\pZ\v\x1c-\x1f\x85]*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_SHEET_ROWS = 1_048_576
_NOT_WRITTEN = (
    ".xls",
    ".xlsm",
    ".ods",
    ".sav",
    ".zsav",
    ".dta",
    ".json",
    ".jsonl",
    ".npy",
    ".feather",
)
_TEXT = pa.large_string()


def write_csv(frame: pd.DataFrame, path: FilePath) -> None:
    """Write `frame` without its index, atomically, and gzipped if the name ends in .gz.

    Text that a spreadsheet would run as a formula gets an apostrophe in front. Numbers do not.
    """
    write_csv_parts(list(frame.columns), [frame], path)


def write_parts(header: Sequence[str], parts: Iterable[pd.DataFrame], path: FilePath) -> None:
    """Write rows that come a few at a time, in the format of the suffix. The default is CSV."""
    suffix, is_zipped = suffix_of(path), Path(path).suffix.lower() == ".gz"
    if suffix in _NOT_WRITTEN or (is_zipped and suffix in _WRITERS):
        raise ValueError(f"Cannot write {path}: use .csv, .csv.gz, .tsv, .xlsx or .parquet.")
    if suffix not in _WRITERS:
        return write_csv_parts(header, parts, path, "\t" if suffix == ".tsv" else ",")
    with replacing(path) as temporary:
        _WRITERS[suffix]((part.set_axis(header, axis=1) for part in parts), temporary)


def _write_parquet(parts: Iterable[pd.DataFrame], path: Path) -> None:
    tables = (pa.Table.from_pandas(part, preserve_index=False) for part in parts)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _write_workbook(parts: Iterable[pd.DataFrame], path: Path) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    held = []
    for part in parts:
        held.append(part)
        if sum(map(len, held)) >= _SHEET_ROWS:
            raise ValueError(f"A sheet holds {_SHEET_ROWS - 1:,} rows. Use .csv or .parquet.")
    frame, book = pd.concat(held), openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("scores")

    def cell(value: object) -> object:
        # Excel would round a long ID.
        if (
            pd.isna(value)
            or isinstance(value, float)
            or (isinstance(value, int) and abs(value) < 1e15)
        ):
            return None if pd.isna(value) else value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("", str(value)))
        text.data_type = "s"  # and never a formula
        return text

    for row in chain([frame.columns], frame.astype(object).itertuples(index=False)):
        sheet.append(list(map(cell, row)))
    book.save(path)


_WRITERS = {".parquet": _write_parquet, ".pq": _write_parquet, ".xlsx": _write_workbook}


def write_csv_parts(
    header: Sequence[object], parts: Iterable[pd.DataFrame], path: FilePath, separator: str = ","
) -> None:
    """`write_csv` for rows that come a few at a time."""
    with replacing(path) as temporary, tempfile.TemporaryFile(dir=temporary.parent) as body:
        heading = _lines(pd.DataFrame([header], dtype=object), separator)
        plain = heading.isascii()
        for lines in (_lines(part, separator) for part in parts):
            plain = plain and lines.isascii()
            body.write(lines)
        body.seek(0)
        is_zipped = temporary.suffix.lower() == ".gz"
        with gzip.open(temporary, "wb", 6) if is_zipped else temporary.open("wb") as file:
            # Without a byte-order mark, Excel reads anything but ASCII in the local encoding.
            # Only the last row settles whether one is needed, which is why the body waited.
            file.write(heading if plain else codecs.BOM_UTF8 + heading)
            shutil.copyfileobj(body, file)


def _lines(frame: pd.DataFrame, separator: str) -> bytes:
    """Arrow's own writer would quote every text, and pandas' is many times slower."""
    cells = [_cells(column, separator).fill_null("") for _, column in frame.items()]
    rows = _joined(*cells, separator=separator)
    rows = pc.if_else(pc.equal(rows, ""), pa.scalar('""', _TEXT), rows)  # a blank line is no row
    return "\r\n".join([*rows.to_pylist(), ""]).encode()


def _cells(column: pd.Series, separator: str) -> pa.Array:
    if column.dtype.kind in "iuf":
        return pa.array(column).cast(_TEXT)
    if isinstance(column.dtype, pd.StringDtype):
        texts = pa.array(column, _TEXT)
    else:
        spelled = [str(cell).encode(errors="replace") for cell in column.tolist()]
        texts = pa.array(spelled, _TEXT, mask=column.isna().to_numpy())
    matches = pc.match_substring_regex
    is_formula = pc.and_not(matches(texts, _FORMULA), matches(texts, _NUMBER))
    texts = pc.if_else(is_formula, _joined("'", texts), texts)
    quoted = _joined('"', pc.replace_substring(texts, '"', '""'), '"')
    return pc.if_else(matches(texts, rf'["{separator}\r\n]'), quoted, texts)


def _joined(*pieces: pa.Array | str, separator: str = "") -> pa.Array:
    typed = [pa.scalar(p, _TEXT) if isinstance(p, str) else p for p in (*pieces, separator)]
    return pc.binary_join_element_wise(*typed)
