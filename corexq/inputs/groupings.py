"""The group of each row or document, from columns, arrays or times."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_datetime64_any_dtype, is_list_like, is_numeric_dtype

from corexq.common.cells import find_marks, key_values, respelled
from corexq.common.dates import ambiguous, read_dates
from corexq.common.warning import warn
from corexq.common.wording import word_ranks
from corexq.files.notes import counted
from corexq.inputs.per_row import check_column, column_of, lined_up
from corexq.inputs.sources import Source, open_source
from corexq.inputs.table.cells import Cells
from corexq.inputs.table.checks import as_table

# A time belongs to the day and month on its writer's clock, whatever the offset was that season.
_OFFSET = r"(?<=\d:\d\d)((?:\.\d+)?) ?(?:Z|[+-]\d\d(?::?\d\d)?)$"


class Groups(NamedTuple):
    codes: np.ndarray  # (n_rows,) -1 for a row with no group or no weight
    labels: pd.Index  # in order
    variables: pd.DataFrame  # a column for each of the groupings that are crossed
    named: list[Any]  # those that are columns of the table
    n_without: int = 0  # rows that have a weight, but no group


def named_columns(by: Any, source: Source, option: str = "by") -> list[Any]:
    """The columns of the table that `by` names, if it is not values."""
    if isinstance(by, str | int):
        check_column(source, by, option)
        return [by]
    columns = getattr(source.head, "columns", ())
    are_names = isinstance(by, list | tuple) and all(isinstance(name, str) for name in by)
    if not are_names or not any(name in columns for name in by):
        return []
    if len(by) <= len(columns):  # and so hardly a value per row
        for name in by:
            check_column(source, name, option)
    return list(by) if all(name in columns for name in by) else []


def read_groups(X: Any, by: Any, weights: np.ndarray, cells: Cells) -> Groups:
    """Of a table's rows. A warning counts those that have none."""
    if by is None:
        return Groups(np.where(weights > 0, 0, -1), pd.Index(["all"]), pd.DataFrame(), [])
    source = open_source(as_table(X))
    groups = groups_of(by, None, X, source, len(weights), cells.missing_under)
    # A gap makes floats of whole numbers, and no wave is called 1.0.
    columns = [c.convert_dtypes() if c.dtype.kind == "f" else c for _, c in groups.items()]
    grouped = groups.groupby(columns, observed=True)
    if not grouped.ngroups:
        raise ValueError("by gives no row a group.")
    codes, labels = grouped.ngroup().fillna(-1).to_numpy(np.intp), grouped.size().index
    n_without = count_ungrouped((codes < 0) & (weights > 0), "row")
    codes = np.where(weights > 0, codes, -1)
    return Groups(codes, labels.to_flat_index(), groups, named_columns(by, source), n_without)


def count_ungrouped(lacks_group: np.ndarray, noun: str) -> int:
    if count := int(lacks_group.sum()):
        warn(f"Left out for having no group: {counted(count, noun)} of {len(lacks_group):,}.")
    return count


def groups_of(
    by: Any,
    freq: str | None,
    X: Any,
    source: Source,
    n_rows: int,
    missing: Callable[[Any], set[str]] = lambda name: set(),
    option: str = "by",
) -> pd.DataFrame:
    """A row per row of `X` and a column per grouping. With `freq`, times become periods.

    `missing` gives the further keys that mean no group under a column's name.
    """
    if names := named_columns(by, source, option):
        groupings = [column_of(source, name, option) for name in names]
    else:
        groupings = [_values(each, X, option) for each in _each_grouping(by, option)]
    for values in groupings:
        if len(values) != n_rows:
            raise ValueError(f"{option} has {len(values)} values for {n_rows} rows.")
    if freq is not None:
        groupings = _with_periods(groupings, freq)
    groupings = [_as_answers(values, missing(values.name)) for values in groupings]
    if len(groupings) > 1:
        names = [f"group_{i}" if g.name is None else g.name for i, g in enumerate(groupings)]
        groupings = list(map(pd.Series.rename, groupings, names))
    return pd.concat(groupings, axis=1).set_axis([g.name for g in groupings], axis=1)


def _as_answers(values: pd.Series, missing: set[str]) -> pd.Series:
    """Groups are cells: neither case nor outer spaces tell them apart, and a blank is none."""
    if values.dtype.kind in "iuf":
        return values.mask(values.isin(key_values(missing))) if missing else values
    if infer_dtype(getattr(values.dtype, "categories", values)) != "string":
        return values
    return _in_order(respelled(values, missing | find_marks({0: values.dropna().unique()})[0]))


def _in_order(texts: pd.Series) -> pd.Series:
    """Bands such as "5-9" and names such as "Wave 10" sort by their numbers, unless told how."""
    is_categorical = isinstance(texts.dtype, pd.CategoricalDtype)
    labels = list(texts.dtype.categories) if is_categorical else sorted(texts.dropna().unique())
    is_told = is_categorical and (texts.dtype.ordered or labels != sorted(labels))
    if is_told or sum(bool(re.search(r"\d", label)) for label in labels) < 2:
        return texts
    ranks = np.nan_to_num(word_ranks(tuple(labels)), nan=np.inf)
    padded = [re.sub(r"\d+", lambda number: number[0].zfill(20), label) for label in labels]
    order = [label for *_, label in sorted(zip(ranks, padded, labels, strict=True))]
    if order == labels:
        return texts
    return pd.Series(pd.Categorical(texts.astype(object), order), texts.index, name=texts.name)


def _each_grouping(by: Any, option: str) -> list[Any]:
    if isinstance(by, Mapping):
        return [pd.Series(values).rename(name) for name, values in by.items()]
    if getattr(by, "ndim", 1) == 2:
        frame = by.compute() if hasattr(by, "compute") else by
        if not isinstance(frame, pd.DataFrame):
            return list(frame.T)
        return [values for _, values in frame.items()]
    if not is_list_like(by):
        raise TypeError(f"{option} must be a value per row or a column's name, not {by!r}.")
    are_several = isinstance(by, list | tuple) and by and is_list_like(by[0])
    return list(by) if are_several and not isinstance(by[0], tuple) else [by]


def _values(values: Any, X: Any, option: str) -> pd.Series:
    values = values.compute() if hasattr(values, "compute") else lined_up(values, X, option)
    return pd.Series(values).reset_index(drop=True)


def _with_periods(groupings: list[pd.Series], freq: str) -> list[pd.Series]:
    """Among several groupings, those that hold no times stay as they are."""
    found, errors = [], []
    for values in groupings:
        try:
            found.append(_periods(values, freq))
        except _NoTimes as error:
            found.append(values)
            errors.append(error)
    if len(errors) == len(groupings):
        raise errors[0]
    return found


class _NoTimes(ValueError):
    pass


def _periods(values: pd.Series, freq: str) -> pd.Series:
    if is_numeric_dtype(values):
        raise _NoTimes("With freq, by must hold dates or times, not numbers.")
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    readings = [values] if is_datetime64_any_dtype(values) else _readings(values)
    periods = [each.dt.tz_localize(None).dt.to_period(freq).dt.to_timestamp() for each in readings]
    if not periods[0].equals(periods[-1]):
        raise ambiguous(values.rename(values.name or "by"))
    return periods[0].rename(values.name)


def _readings(values: pd.Series) -> list[pd.Series]:
    text = values.astype(object).map(str, na_action="ignore").astype("string").str.strip()
    text = text.mask(text == "").astype(object).str.replace(_OFFSET, r"\1", regex=True)
    readings = read_dates(text)
    for row in text.index[readings[0].isna() & text.notna()][:1]:
        kind = ValueError if readings[0].count() else _NoTimes
        raise kind(f"With freq, by must hold dates or times, but row {row} has {values[row]!r}.")
    return readings
