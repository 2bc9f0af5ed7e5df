"""From the options of `corexq tree` to the columns' roles and a model."""

import warnings
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import corexq
from corexq.cli import study
from corexq.cli.console import say
from corexq.cli.design import design_of
from corexq.cli.results import fitting_options
from corexq.common.numbers import as_number
from corexq.common.personal import PERSONAL
from corexq.common.platforms import PLATFORM, platform_columns
from corexq.common.roles import find_id_column, is_id_name
from corexq.files.labels import read_labels
from corexq.files.names import find_name, match_names, select_columns
from corexq.files.notes import counted, listing
from corexq.files.shapes import shape_fault
from corexq.files.streams import Table, first_rows
from corexq.inputs.table.identifiers import AN_ID
from corexq.inputs.table.multiple_choice import find_question
from corexq.models.tree import CorExTree


class Roles(NamedTuple):
    """What the table's columns are for."""

    columns: list[str]  # that the model reads
    id_column: str | None
    weights: dict[str, Any]
    kept: Sequence[str] = ()
    by: Sequence[str] = ()
    outcome: str | None = None


def plan(
    table: Table, options: Namespace, labels: dict[str, str]
) -> tuple[CorExTree, Roles, dict[str, str]]:
    """The model to fit, the columns' roles, and why any that it ignores are no answers."""
    first = first_rows(table)
    id_column, weights = id_column_of(first, options, {}), _weights(first, options)
    design = design_of(options, table)
    drawn = design.columns if design else list(weights.values())
    outcome = options.outcome and find_name(options.outcome, first.columns)
    columns, not_answers = _answers(first, options, id_column, drawn, labels)
    columns += [outcome] * (bool(outcome) and outcome not in columns)
    text = select_columns(options.text, list(first.columns))
    columns += [name for name in text if name not in columns]
    not_answers = {name: why for name, why in not_answers.items() if name not in text}
    types = dict.fromkeys([*not_answers, *text], "ignore") | _types(columns, options)
    kept = select_columns(options.keep, list(first.columns))
    given, by = (select_columns(names, columns) for names in (options.given, options.by))
    passive = select_columns(options.passive, columns) + [outcome] * bool(outcome)
    items = [name for name in columns if name not in drawn]
    model = _model(options, types, _missing(options.missing, first, items)).set_params(
        passive=[name for name in [*passive, *by] if name not in given] or None,
        given=given or None,
        groups=study.key_of(options.key, columns, outcome),
        design=design,
        text=dict.fromkeys(text, options.topics) or None,
    )
    return model, Roles(columns, id_column, weights, kept, by, outcome), not_answers


def id_column_of(
    table: pd.DataFrame, options: Namespace, set_aside: Mapping[str, str]
) -> str | None:
    """After a fit, `set_aside` tells which columns are IDs, and which are personal details."""
    if given := options.id_column or options.one_row_per:
        return find_name(given, table.columns)
    if not options.infer:
        return None
    requests = [*(request for request, _ in options.types), *options.given, *options.by]
    requests += options.text
    requests += filter(None, [options.outcome, options.strata])
    typed = select_columns(requests, list(table.columns))
    typed += [name for name, why in set_aside.items() if why == PERSONAL]
    found = find_id_column(table, [*typed, *filter(None, [options.weights, options.counts])])
    others = (name for name, why in set_aside.items() if why == AN_ID and table[name].is_unique)
    return next(others, None) if found is None else found


def _weights(table: pd.DataFrame, options: Namespace) -> dict[str, str]:
    given = {"survey_weight": options.weights, "sample_weight": options.counts}
    if all(given.values()):
        raise ValueError("Give either --weights or --counts, not both.")
    return {kind: find_name(name, table.columns) for kind, name in given.items() if name}


def _answers(
    table: pd.DataFrame,
    options: Namespace,
    id_column: str | None,
    drawn: list[str],
    labels: dict[str, str],
) -> tuple[list[str], dict[str, str]]:
    """The columns to fit, with the design's; and those among them to set aside, with why."""
    names = list(table.columns)
    excluded = {*select_columns(options.exclude, names), *drawn}
    asked = (
        select_columns([*options.columns, *options.passive, *options.given, *options.by], names)
        if options.columns
        else names
    )
    chosen = [name for name in asked if name not in excluded]
    # The model knows a platform's columns too, but not once those that tell an export are excluded.
    recorded = platform_columns(chosen if options.columns else names, labels)
    platform = [name for name in recorded if name in chosen]
    not_answers = dict.fromkeys(platform, PLATFORM)
    # A column that only looks like an ID is left to the model, which may find it a measurement.
    if id_column in chosen and (options.id_column or options.one_row_per or is_id_name(id_column)):
        not_answers[id_column] = "the ID column"
    if platform:
        say(f"The survey platform's own columns are set aside: {listing(platform)}.", indent=2)
    items = [name for name in chosen if name not in not_answers]
    if len(items) < 2 and not any(_is_multiple_choice(table[name], options) for name in items):
        if fault := shape_fault(table):
            raise ValueError(fault)
        hint = " Columns must be separated by commas, semicolons or tabs." * (len(names) == 1)
        raise ValueError(
            f"There is {counted(len(items), 'column')} to fit, but a factor "
            f"needs at least two.{hint}"
        )
    return chosen + drawn, not_answers


def _is_multiple_choice(cells: pd.Series, options: Namespace) -> bool:
    is_asked = any(kind == "multiple" for _, kind in options.types)
    return find_question(cells, np.ones(len(cells)), {""}, is_asked) is not None


def given_labels(table: pd.DataFrame, options: Namespace) -> dict[str, str]:
    if not options.labels:
        return {}
    given = read_labels(options.labels)
    matches = match_names(table.columns, given)
    if not matches:
        warnings.warn(f"{options.labels} names none of the table's columns.", stacklevel=1)
    return {name: given[match] for name, match in matches.items()}


def _types(names: list[str], options: Namespace) -> dict[str, Any]:
    return {
        name: kind for request, kind in options.types for name in select_columns([request], names)
    }


def missing_everywhere(options: Namespace) -> list[float | str]:
    return [code for text in options.missing if "=" not in text for code in _codes(text)]


def _missing(requests: list[str], table: pd.DataFrame, columns: list[str]) -> list[Any]:
    """The `missing` option from requests such as "99" and "Q1:Q9=0,9"."""
    everywhere: list[Any] = []
    by_column: dict[str, list[Any]] = {}
    for request in requests:
        names, sign, codes = request.rpartition("=")
        try:
            chosen = select_columns([names], list(table.columns)) if sign else []
        except ValueError:
            if not codes or not isinstance(_codes(codes)[0], str):
                raise
            chosen = []  # an answer such as "9 = refused"
        everywhere += [] if chosen else _codes(request)
        for name in set(chosen).intersection(columns):
            by_column.setdefault(name, []).extend(_codes(codes) if codes else [])
    return everywhere + [{n: by_column[n] for n in columns if n in by_column}] * bool(by_column)


def _codes(text: str) -> list[float | str]:
    """Several numbers may share one option. A worded answer may hold commas, so it is whole."""
    codes = [code for part in text.split(",") if (code := as_number(part)) is not None]
    if len(codes) <= text.count(","):
        return [text]
    return [int(code) if code.is_integer() else code for code in codes]


def _model(options: Namespace, types: dict[str, Any], missing: list[Any]) -> CorExTree:
    shared = fitting_options(options)
    is_deep = options.layers == "deep"
    if is_deep and options.linear:
        raise ValueError("--layers deep does not go with --linear, whose factors have no states.")
    first, *upper = ("auto",) if is_deep else options.layers
    if first == "auto" and not upper:
        upper = ["auto"]
    if options.linear:
        if options.mi_estimator:
            raise ValueError("--mi-estimator does not go with --linear, which assumes Gaussians.")
        first = corexq.LinearCorEx(first, **shared)
    return CorExTree(
        "deep" if is_deep else (first, *upper),
        options.states,
        missing=missing or None,
        column_types=types or None,
        mi_estimator=options.mi_estimator,
        infer=options.infer,
        max_parents=options.max_parents,
        **shared,
    )
