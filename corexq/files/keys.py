"""The key file: the scale that each column belongs to."""

from corexq.common.cells import MARKS, answer_key
from corexq.common.numbers import as_number
from corexq.files.notes import Notes, listing
from corexq.files.tables import read_grid
from corexq.files.text import FilePath

_COLUMN = ("column", "item", "variable")
_SCALE = ("factor_name", "scale", "factor", "group", "trait")  # in order of preference


def read_key_file(path: FilePath) -> dict[str, list[str]]:
    """The columns of each scale. `groups.csv` is such a file.

    Those that a `sign` marks as reversed get a minus in front, and come last.
    """
    grid = read_grid(path, Notes(), None)
    table = {
        name.strip().casefold(): cells.by_row(cells.trimmed).to_pylist()
        for name, cells in grid.columns.items()
    }
    found = [next((table[n] for n in names if n in table), None) for names in (_COLUMN, _SCALE)]
    if found[0] is None or found[1] is None:
        raise ValueError(
            f"{path} needs the columns 'column' and 'scale'. It has {listing(list(grid.columns))}."
        )
    signs = table.get("sign", [""] * len(found[0]))
    rows = [row for row in zip(found[0], found[1], signs, strict=True) if row[0] and row[1]]
    names: dict[str, str] = {}  # a scale's first spelling stands for the others
    rows = [(c, names.setdefault(answer_key(s).rstrip("."), s), sign) for c, s, sign in rows]
    key: dict[str, list[str]] = {scale: [] for scale in names.values()}
    signed = [(c, scale, _is_reversed(sign, c, path)) for c, scale, sign in rows]
    for column, scale, is_reversed in sorted(signed, key=lambda row: row[2]):
        key[scale].append(f"-{column}" if is_reversed else column)
    if not key:
        raise ValueError(f"{path} gives no column a scale.")
    return key


def _is_reversed(sign: str, column: str, path: FilePath) -> bool:
    number = as_number(f"{sign}1" if sign in ("", "+", "-", "−", "–") else sign)
    if number is None and answer_key(sign) not in MARKS:
        raise ValueError(f"{path}: the sign of {column!r} is {sign!r}, but must be 1 or -1.")
    return number is not None and number < 0
