"""One schema for a folder of Parquet files, which may differ in their types and name keys."""

import re
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,17}")


def common_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Every file's columns. One whose types have nothing else in common is text."""
    first, *others = schemas
    fields = {field.name: field for field in first}
    for field in (field for schema in others if schema != first for field in schema):
        known = fields.setdefault(field.name, field)
        if known.type != field.type:
            fields[field.name] = pa.field(field.name, _common_type(known.type, field.type))
    return pa.schema(fields.values(), first.metadata)


def _common_type(*kinds: pa.DataType) -> pa.DataType:
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds]
    numbers = [pa.int8() if pa.types.is_boolean(kind) else kind for kind in plain]
    for rivals in (kinds, plain, numbers):
        schemas = [pa.schema([("cell", kind)]) for kind in rivals]
        try:
            return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        except (pa.ArrowTypeError, pa.ArrowInvalid):
            continue
    return pa.large_string()


def common_order(orders: Iterable[Sequence[Any]]) -> list[Any]:
    """One order for the categories that several parts list. In a conflict, the fullest decides."""
    steps: list[tuple[Any, Any]] = []
    found: list[Any] = []
    for order in sorted(dict.fromkeys(map(tuple, orders)), key=len, reverse=True):
        sorter = TopologicalSorter(dict.fromkeys([*found, *order], ()))
        for before, after in [*steps, *pairwise(order)]:
            sorter.add(after, before)
        try:
            found = list(sorter.static_order())
            steps += pairwise(order)
        except CycleError:
            found += [category for category in order if category not in found]
    return found


def folder_keys(files: Iterable[Path], folder: Path, stored: pa.Schema) -> pa.Schema:
    """The columns that subfolders such as `wave=2` give. 007 stays text, as it is stored.

    A key that the files hold too is read from them.
    """
    values: dict[str, set[str]] = {}
    for file in files:
        for name, sign, value in (p.partition("=") for p in file.relative_to(folder).parts[:-1]):
            if sign and unquote(name) not in stored.names:
                values.setdefault(unquote(name), set()).update({value} - {_NO_VALUE})
    return pa.schema(
        (name, pa.int64() if all(map(_WHOLE_NUMBER.fullmatch, own)) else pa.string())
        for name, own in values.items()
    )
