"""Find columns in users' tables, and say what is wrong when that fails."""

import re
from collections.abc import Hashable
from typing import Any

import pandas as pd

# Other names for a column, the likeliest first. They include ConvoKit's.
_ALIASES = {
    "conversation": ("conversation_id", "root"),
    "id": ("utterance_id",),
    "role": ("speaker_type",),
    "speaker": ("speaker_id", "user"),
    "timestamp": ("time",),
    "user": ("user_id", "speaker"),
}


def require_frame(name: str, table: Any) -> None:
    """Refuse anything but a DataFrame with rows."""
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"{name} must be a DataFrame, not {type(table).__name__}")
    if table.empty:
        raise ValueError(f"{name} is empty")


def optional_column(table: pd.DataFrame, name: Hashable) -> pd.Series | None:
    """The column of this name, in any letter case, under ConvoKit's `meta.` or by an alias."""
    searches = [[i for i, label in enumerate(table.columns) if label == name]]
    for wanted in (_plain(name), *_ALIASES.get(_plain(name), ())):
        searches.append([i for i, label in enumerate(table.columns) if _plain(label) == wanted])
    found = next((places for places in searches if places), [])
    if len(found) > 1:
        raise ValueError(f"Several columns could be {name!r}: {list(table.columns[found])}")
    return table.iloc[:, found[0]] if found else None


def find_column(table: pd.DataFrame, name: Hashable) -> pd.Series:
    """`optional_column`, for one that must be there."""
    column = optional_column(table, name)
    if column is None:
        listed = ", ".join(map(repr, table.columns[:20]))
        raise ValueError(f"The table has no column {name!r}; its columns are {listed}")
    return column


def require_complete(column: pd.Series) -> pd.Series:
    """The column, if it has no missing value."""
    if column.isna().any():
        row = column.isna().argmax()
        raise ValueError(f"Column {column.name!r} has no value in row {row} (counting from 0)")
    return column


def _plain(label: Hashable) -> str:
    return re.sub(r"[\s-]+", "_", str(label).strip().lower().removeprefix("meta."))
