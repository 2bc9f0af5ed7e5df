"""Writing results as CSV that a spreadsheet shows as written."""

import re
from typing import Any

import pandas as pd

from corexq.atomic import replacing
from corexq.files.text import FilePath

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_csv(frame: pd.DataFrame, path: FilePath) -> None:
    """Write `frame` without its index, atomically, and gzipped if the name ends in .gz.

    Text that a spreadsheet would run as a formula gets an apostrophe in front. Numbers do not.
    """
    safe = frame.set_axis(range(frame.shape[1]), axis=1)
    safe.attrs = {}
    header = [_as_text(str(name)) for name in frame.columns]
    plain = all(name.isascii() for name in header)
    for position, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            cells = [_as_text(cell) for cell in safe[position].tolist()]
            plain = plain and all(str(cell).isascii() for cell in cells)
            safe[position] = pd.Series(cells, index=safe.index, dtype=object)
    with replacing(path) as temporary:
        # Without a byte-order mark, Excel reads anything but ASCII in the local encoding.
        encoding = "utf-8" if plain else "utf-8-sig"
        safe.to_csv(
            temporary,
            header=header,
            index=False,
            encoding=encoding,
            errors="replace",
            lineterminator="\r\n",
        )


def _as_text(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell
