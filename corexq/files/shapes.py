"""Tables that have no row per person: how to tell them, and how to reshape them."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from corexq.common.options import listed
from corexq.common.roles import is_id_name, opaque_columns
from corexq.files.grid import unique_names
from corexq.files.names import find_name
from corexq.files.notes import Notes, counted

# These lists are model-labelled.
_ITEM = re.compile(r"(?i)(item|question|variable|field|measure|key)([ _.]?(id|name|key|code|no))?")
_ANSWER = re.compile(r"(?i)resp(onses?)?|answers?|value|score|rating|choice")
_FORM = re.compile(
    r"(?i)redcap_(event_name|repeat_.*)|(event|repeat)[ _](name|instrument|instance)"
)
_LOOKED_AT = 200  # cells, or people


def shape_fault(table: Any) -> str | None:
    """Why these first rows of a table are plainly no row per person, and what to do."""
    if _is_correlation_matrix(table):
        return (
            "The table is a correlation matrix or a covariance matrix, but a fit needs the rows "
            "that it was worked out from, one for each person."
        )
    if not isinstance(table, pd.DataFrame):
        return None
    worded = table.columns[[dtype.kind == "O" for dtype in table.dtypes]]
    ids = [
        name
        for name in table.columns.tolist()
        if is_id_name(name) and not _ITEM.fullmatch(str(name))
    ]
    person = min(ids, key=lambda name: str(name) != "record_id", default="ID")
    for name in (name for name in worded if _holds_json(table[name])):
        if _ANSWER.fullmatch(str(name)) or len(table.columns) - len(ids) < 4:
            return f"The answers in {name!r} are JSON, several to a cell. {_remedy(person)}"
    if not ids or opaque_columns(table):
        return None
    for person in ids[:3]:
        rows = table[table[person].notna()]
        if not len(rows) >= 1.5 * rows[person].nunique() > 3:
            continue
        rows = rows[rows[person].isin(rows[person].unique()[:_LOOKED_AT])]
        changing, n_answers = _changing(rows, person), rows.groupby(person, observed=True).count()
        items = [name for name in changing if _ITEM.fullmatch(str(name))]
        if not any(_ANSWER.fullmatch(str(name)) for name in changing):
            items = []
        if len(changing) == 2 and rows.shape[1] <= 4:  # whatever they are called
            items = items or [name for name in _keys(rows, person, changing) if name in worded]
        if items:
            cause = f"The table is in long form, with a row for each {person!r} and {items[0]!r}."
            return f"{cause} {_remedy(person)}"
        # Nobody answers these columns twice, and no row has them all.
        once = rows[n_answers.columns[n_answers.max() == 1]].notna()
        is_split = max(len(changing), 3, once.sum(axis=1).max() / 0.8) < once.shape[1]
        if is_split and once.any(axis=1).groupby(rows[person], observed=True).sum().median() > 1:
            return f"Each {person!r} has several rows, one for each form. {_remedy(person)}"
    return None


def _remedy(person: Any) -> str:
    return (
        f"To get a row per person, give one_row_per={person!r} to read_table, or "
        f"--one-row-per {person} to the command."
    )


def _is_correlation_matrix(table: Any) -> bool:
    """Square and symmetric, or a triangle of that, with no correlation beyond 1."""
    if not (3 <= len(table) <= table.shape[1] <= len(table) + 2):
        return False
    numbers = pd.DataFrame(table).infer_objects().select_dtypes("number")
    cells = numbers.iloc[:, -len(table) :].to_numpy(float, na_value=np.nan)
    if cells.shape != (len(table),) * 2 or not (cells.diagonal() > 0).all():
        return False
    roots = np.sqrt(cells.diagonal())
    cells = np.where(np.isnan(cells), cells.T, cells) / roots / roots[:, None]
    is_graded = ((abs(cells) > 0) & (abs(cells) < 0.999)).any()
    return bool(is_graded and np.allclose(cells, cells.T, atol=0.002) and abs(cells).max() < 1.002)


def _holds_json(column: pd.Series) -> bool:
    cells = column.iloc[:: len(column) // _LOOKED_AT + 1].dropna()
    return sum(map(bool, map(_record, cells.tolist()))) > len(cells) / 10


def _record(cell: Any) -> dict[str, Any]:
    try:
        return json.loads(cell) if isinstance(cell, str) and cell.startswith("{") else {}
    except ValueError:
        return {}


def _changing(frame: pd.DataFrame, *by: Any) -> list[Any]:
    """The columns that have different values among the rows that agree in `by`."""
    most = frame.groupby(list(by), observed=True, dropna=False).nunique().max()
    return list(most.index[most > 1])


def _keys(frame: pd.DataFrame, person: Any, changing: Sequence[Any]) -> list[Any]:
    """The columns that tell a person's rows apart, and that recur from person to person."""
    if forms := [name for name in changing if _FORM.fullmatch(str(name))]:
        return forms

    def telling(name: Any) -> tuple[bool, bool]:
        return not _ITEM.fullmatch(str(name)), frame[name].dtype.kind != "O"

    for name in sorted(changing, key=telling):
        rows = frame[[person, name]].dropna()
        is_unique = rows.duplicated([person, name]).mean() < 0.05 or not telling(name)[0]
        if is_unique and rows[name].nunique() <= len(rows) / 2 and len(rows) > len(frame) / 2:
            return [name]
    return []


def one_row_each(
    frame: pd.DataFrame, person: str, names_from: Sequence[str], notes: Notes
) -> pd.DataFrame:
    """A row per `person`, in order of appearance. Whatever differs among their rows is spread."""
    person = find_name(person, frame.columns)
    keys = [find_name(name, frame.columns) for name in names_from]
    frame = frame.dropna(how="all").drop(columns=opaque_columns(frame))
    if (unknown := frame[person].isna()).any():
        raise ValueError(f"Row {unknown.idxmax() + 1} has no {person!r}, so it cannot be joined.")
    n_rows = len(frame)
    for name in [n for n in frame.columns if frame[n].dtype.kind == "O" and _holds_json(frame[n])]:
        frame = _with_json_spread(frame, name, notes)
    changing = [name for name in _changing(frame, person) if name not in keys]
    keys = keys or _keys(frame, person, changing)
    values = [name for name in changing if name not in keys]
    wide = frame.drop(columns=[*keys, *values]).groupby(person, observed=True, sort=False).first()
    if values and not keys:  # such as the time of each trial
        if wide.shape[1] <= len(values):
            raise ValueError(_undecided(frame, [person], values[0]))
        notes.add("Left out what differs among a person's rows", *values)
    elif values:
        spread = _spread(frame, person, keys, values, notes)
        names = unique_names([person, *wide.columns, *spread.columns], notes)
        wide = wide.join(spread.set_axis(names[1 + wide.shape[1] :], axis=1))
    notes.add(f"Joined {counted(n_rows, 'row')} into one for each {person!r}.")
    return wide.reset_index()


def _with_json_spread(frame: pd.DataFrame, name: str, notes: Notes) -> pd.DataFrame:
    records = list(map(_record, frame[name]))
    fields = pd.json_normalize(records).set_axis(frame.index)
    fields = fields.map(lambda cell: ";".join(map(str, cell)) if isinstance(cell, list) else cell)
    fields = fields.mask(fields.eq("")).infer_objects()
    fields.columns = unique_names([*frame.columns, *fields.columns], notes)[frame.shape[1] :]
    rest = frame[name].mask(list(map(bool, records)))
    frame = frame.assign(**{name: rest}) if rest.count() else frame.drop(columns=name)
    return frame.join(fields)


def _spread(
    frame: pd.DataFrame, person: str, keys: list[str], values: list[str], notes: Notes
) -> pd.DataFrame:
    """A column for each value and key. That of the answers is named by the key alone."""
    parts = frame[keys].convert_dtypes().astype("string")
    item = pd.Series(
        [" ".join(filter(pd.notna, row)) for row in parts.to_numpy(object)], frame.index
    )
    answers = [name for name in values if _ANSWER.fullmatch(str(name))][:1]
    if answers and any(_ITEM.fullmatch(str(key)) for key in keys) and len(values) > 1:
        notes.add("Left out what goes with each answer", *(n for n in values if n not in answers))
        values = answers
    columns = {}
    for key, rows in frame.groupby(item, sort=False):
        if len(rows) > rows[person].nunique() and (
            unsure := {*_changing(rows, person)} & {*values}
        ):
            raise ValueError(_undecided(rows, [person, *keys], min(unsure)))
        firsts = rows.groupby(person, observed=True)[values].first().dropna(axis=1, how="all")
        for name, cells in firsts.items():
            columns[key if len(values) == 1 and key else f"{name} - {key}".rstrip(" -")] = _typed(
                cells
            )
    return pd.DataFrame(columns)


def _typed(cells: pd.Series) -> pd.Series:
    """Numbers that shared a column with another question's words are numbers again."""
    if cells.dtype.kind != "O" or isinstance(cells.dtype, pd.CategoricalDtype):
        return cells
    numbers = pd.to_numeric(cells, errors="coerce")
    return numbers if numbers.count() == cells.count() else cells


def _undecided(frame: pd.DataFrame, by: list[str], name: str) -> str:
    counts = frame.groupby(by, observed=True, dropna=False)[name].nunique()
    where = listed(map(str, np.atleast_1d(counts.idxmax())))
    return (
        f"{name!r} has several values for one {' and '.join(map(repr, by))}, as for {where}. Give "
        "the columns that tell those rows apart as names_from (--names-from)."
    )
