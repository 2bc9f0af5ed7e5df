"""A column of codes as people type them: several in a cell, or none."""

import re
from collections import Counter
from typing import Any

import pandas as pd
from pandas.api.types import is_list_like

_NONE = {"none", "-"}
_QUOTED = re.compile(r"""(['"])(.*?)\1""")


def read_codes(cells: pd.Series) -> pd.Series:
    """Each cell as a list of codes, or as it is if it is blank or a number.

    Commas part codes only if no cell has ";" or "|", and not where they belong to a name.
    """
    texts = [cell for cell in cells.tolist() if isinstance(cell, str)]
    marks = "[;|]" if any(re.search("[;|]", text) for text in texts) else ","
    # The halves of a name such as "Food, drink" never occur apart.
    n_cells = Counter(code for text in set(texts) for code in _parts(text, marks))

    def codes(cell: Any) -> Any:
        if not isinstance(cell, str):
            return list(cell) if is_list_like(cell) else cell
        if (text := cell.strip()).casefold() in _NONE:
            return []
        if (own := written_list(text)) is not None:
            return own
        parts = _parts(text, marks)
        if marks == "," and parts and all(n_cells[code] == 1 for code in parts):
            return [text]
        return parts or None

    return pd.Series(list(map(codes, cells.tolist())), cells.index, object)


def written_list(text: str) -> list[str] | None:
    """The items of a list as JSON, Python or numpy writes it, or None for any other text."""
    if not (text.startswith("[") and text.endswith("]")):
        return None
    return [code for _, code in _QUOTED.findall(text)] or _parts(text[1:-1], "[ ,]")


def _parts(text: str, marks: str) -> list[str]:
    return [part.strip() for part in re.split(marks, text) if part.strip()]
