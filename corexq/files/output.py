"""Writing results as CSV that a spreadsheet shows as written."""

import codecs
import gzip
import shutil
import tempfile
from collections.abc import Iterable, Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from corexq.common.atomic import replacing
from corexq.files.text import FilePath

_FORMULA = r"^([\s\pZ\v\x1c-\x1f\x85]*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_TEXT = pa.large_string()


def write_csv(frame: pd.DataFrame, path: FilePath) -> None:
    """Write `frame` without its index, atomically, and gzipped if the name ends in .gz.

    Text that a spreadsheet would run as a formula gets an apostrophe in front. Numbers do not.
    """
    write_csv_parts(list(frame.columns), [frame], path)


def write_csv_parts(
    header: Sequence[object], parts: Iterable[pd.DataFrame], path: FilePath
) -> None:
    """`write_csv` for rows that come a few at a time."""
    with replacing(path) as temporary, tempfile.TemporaryFile(dir=temporary.parent) as body:
        heading = _lines(pd.DataFrame([header], dtype=object))
        plain = heading.isascii()
        for lines in map(_lines, parts):
            plain = plain and lines.isascii()
            body.write(lines)
        body.seek(0)
        is_zipped = temporary.suffix.lower() == ".gz"
        with gzip.open(temporary, "wb", 6) if is_zipped else temporary.open("wb") as file:
            # Without a byte-order mark, Excel reads anything but ASCII in the local encoding.
            # Only the last row settles whether one is needed, which is why the body waited.
            file.write(heading if plain else codecs.BOM_UTF8 + heading)
            shutil.copyfileobj(body, file)


def _lines(frame: pd.DataFrame) -> bytes:
    """Arrow's own writer would quote every text, and pandas' is many times slower."""
    cells = [_cells(column).fill_null("") for _, column in frame.items()]
    rows = _joined(*cells, separator=",")
    rows = pc.if_else(pc.equal(rows, ""), pa.scalar('""', _TEXT), rows)  # a blank line is no row
    return "\r\n".join([*rows.to_pylist(), ""]).encode()


def _cells(column: pd.Series) -> pa.Array:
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
    return pc.if_else(matches(texts, r'[",\r\n]'), quoted, texts)


def _joined(*pieces: pa.Array | str, separator: str = "") -> pa.Array:
    typed = [pa.scalar(p, _TEXT) if isinstance(p, str) else p for p in (*pieces, separator)]
    return pc.binary_join_element_wise(*typed)
