"""`corexq tree`: from a table's file to a folder of results."""

import warnings
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import corexq
from corexq.analysis.codebook import row_sentences
from corexq.analysis.findings import study_of
from corexq.analysis.item_tables import training_items
from corexq.cli import study
from corexq.cli.console import say, say_read
from corexq.cli.design import design_of
from corexq.cli.results import (
    factor_table,
    file_name,
    fitting_options,
    ids_of,
    refuse_foreign_results,
    replacing_together,
    results_folder,
    save_model,
    say_factors,
    say_passive,
    say_support,
    write_codebook,
    write_comparison,
    write_imputed,
    write_scores,
)
from corexq.cli.steps import step
from corexq.common.numbers import as_number
from corexq.common.personal import PERSONAL
from corexq.common.platforms import PLATFORM, platform_columns
from corexq.common.roles import find_id_column, is_id_name
from corexq.files.labels import read_labels
from corexq.files.names import find_name, match_names, select_columns
from corexq.files.notes import ByColumn, counted, listing
from corexq.files.output import write_csv
from corexq.files.shapes import shape_fault
from corexq.files.streams import Table, first_rows, open_table, spread_rows
from corexq.fitted.table import TableLayer
from corexq.inputs.table.identifiers import AN_ID
from corexq.models.display import has_segments
from corexq.models.tree import CorExTree
from corexq.models.validation import stability
from corexq.views.findings import Study

# Support takes twenty more fits, so by default it is measured only up to these sizes.
_STABILITY_COLUMNS = 300
_STABILITY_CELLS = 3_000_000
_STABILITY_LEAST_ROWS = 20  # it fits halves, and fewer than ten rows show nothing
_WITH_SUPPORT = ("report.html", "tree.svg", "groups.csv")


class Roles(NamedTuple):
    """What the table's columns are for."""

    columns: list[str]  # that the model reads
    id_column: str | None
    weights: dict[str, Any]
    kept: Sequence[str] = ()
    by: Sequence[str] = ()
    outcome: str | None = None


class Written(NamedTuple):
    """What it takes to measure support, and to write again the results that show it."""

    frame: Table
    weights: dict[str, Any]
    groups: pd.DataFrame
    rows: Table | None
    ids: pd.Series | None
    study: Study


def run(options: Namespace) -> None:
    """Read the table, fit a tree and write the results."""
    more = (
        ["codebook.csv"] + ["comparison.csv"] * bool(options.by) + ["imputed.csv"] * options.impute
    )
    more += ["drivers.csv"] * bool(options.outcome) + ["topics.csv"] * bool(options.text)
    if not options.force:
        refuse_foreign_results(options.out, more)
    with results_folder(options.out, options.file, options.labels, options.key, more=more) as paths:
        codes = [c for t in options.missing if "=" not in t for c in _codes(t)]
        table, labels, about = _read_with_notes(options, codes)
        first = first_rows(table)
        id_column, weights = _id_column(first, options, {}), _weights(first, options)
        design = design_of(options, table)
        drawn = design.columns if design else list(weights.values())
        outcome = options.outcome and find_name(options.outcome, first.columns)
        labels = labels | _given_labels(first, options)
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
        with step("Fitting"):
            model.fit(_worded(table[columns], labels), **weights)
        model.first_layer_.fitted_ = layer = _annotated(model.first_layer_.fitted_, not_answers)
        hints = study.comment_hints(model, first)
        about = replace(about, notes=[*about.notes, *row_sentences(layer), *hints])
        if (id_column := _id_column(first, options, model.set_aside_)) is not None:
            say(f'"{id_column}" identifies the rows.', indent=2)
        study.name_and_turn(model, options.names, options.flip)
        roles, score = (
            Roles(columns, id_column, weights, kept, by, outcome),
            study.scorer(model, options),
        )
        written = write_results(
            model,
            table,
            roles,
            paths,
            about,
            not options.no_rows,
            score,
            {"one_row_per": options.one_row_per, "names_from": options.names_from},
        )
    add_support(model, written, options.out, options.stability)


def _worded(table: Table, labels: dict[str, str]) -> Table:
    """A selection of the table's columns, with wording that the model reads as it does names."""
    if isinstance(table, pd.DataFrame):
        table.attrs = table.attrs | {"labels": ByColumn(labels)}
    else:
        table.labels = labels
    return table


def _annotated(layer: TableLayer, reasons: dict[str, str]) -> TableLayer:
    """With the command's own reasons for the columns that it ignored."""
    own = layer.columns
    set_aside = {c: reasons.get(own.names[c], why) for c, why in own.set_aside.items()}
    return replace(layer, columns=replace(own, set_aside=set_aside))


def read_rows(
    options: Namespace, missing: list[Any], text_columns: Any = ()
) -> tuple[Table, dict[str, str]]:
    """Open the command's table, say what was inferred, and return it with its wording."""
    return _read_with_notes(options, missing, text_columns)[:2]


@step("Reading")
def _read_with_notes(
    options: Namespace, missing: list[Any], text_columns: Any = ()
) -> tuple[Table, dict[str, str], Study]:
    # Numeric codes are left to the model, since an ID or a weight of 0 is not missing.
    words = [code for code in missing if isinstance(code, str)]
    table, notes, labels = open_table(
        options.file,
        encoding=options.encoding,
        sheet=options.sheet,
        decimal=options.decimal,
        missing=words,
        text_columns=text_columns,
        one_row_per=options.one_row_per,
        names_from=options.names_from,
    )
    size = f"{counted(len(table), 'row')} and {counted(len(table.columns), 'column')}"
    say_read(size, options.file, notes)
    return table, labels, Study(file_name(options.file), len(table), notes)


@step("Writing the results")
def write_results(
    model: CorExTree,
    table: Table,
    roles: Roles,
    paths: dict[str, Path],
    about: Study,
    with_rows: bool = False,
    score: Callable[[pd.DataFrame], pd.DataFrame] | None = None,
    reshaping: dict[str, Any] | None = None,
) -> Written:
    """Summarise a fitted tree and write every result, as yet without support.

    `about` says where the table is from and how it was read.
    """
    columns, id_column, weights, kept, by, outcome = roles
    first, frame = model.layers_[0], table[columns]
    say_factors(model)
    groups = first.loadings()
    groups.insert(2, "label", groups.index.map(model.labels_))
    loose = groups.index[(groups["factor"] < 0) & ~groups.index.isin(list(model.set_aside_))]
    if first.n_factors_ and len(loose):
        say(f"No factor explains {listing(loose)}.")
    say_passive(first.passive_.drop(columns=["reason", "ordered"]), first.passive_["ordered"])
    groups = groups.join(training_items(first.fitted_))
    key = study.key_verdicts(model, frame, weights) if model.groups else None
    found = study_of(
        model.fitted_, frame, list(by) or None, has_segments(model), outcome, **weights
    )
    found = replace(
        found, source=about.source, n_rows=about.n_rows, notes=about.notes, by=by, key=key
    )
    study.say_findings(found)
    if key is not None:
        groups = groups.join(key[["found", "wrong_sign", "agrees"]])
    if found.bias is not None:
        groups = groups.join(found.bias[["mi", "q_value", "flagged"]].add_prefix("bias_"))
    if found.comparison is not None:
        write_comparison(found.comparison.drop(columns="layer"), paths["comparison.csv"])
    if outcome:  # with no factor, the table has only its header
        shares = (
            model.drivers(frame, outcome, **weights) if found.drivers is None else found.drivers
        )
        write_csv(shares.reset_index(), paths["drivers.csv"])
    if found.links is not None:
        write_csv(found.links, paths["topics.csv"])
    groups["missing"] = groups.index.map(
        {n: "; ".join(map(str, c)) for n, c in first.missing_.items()}
    )
    groups["set_aside"] = groups.index.map(model.set_aside_)
    write_codebook(model, paths["codebook.csv"])
    write_csv(factor_table(model, first.summary()), paths["factors.csv"])
    scored = table[list(dict.fromkeys([*columns, *filter(None, [id_column]), *kept]))]
    write_scores(
        model, scored, itemgetter(columns), id_column, paths["scores.csv"], kept=kept, score=score
    )
    if "imputed.csv" in paths:
        fitted = [name for name in first.columns_ if name not in first.set_aside_]
        names = list(dict.fromkeys([*filter(None, [id_column]), *kept, *fitted]))
        write_imputed(model, scored, names, paths["imputed.csv"])
    rows, ids = (frame, ids_of(table, id_column)) if with_rows else (None, None)
    written = Written(frame, weights, groups, rows, ids, found)
    _write_views(model, written, paths)
    worded = [name for name, dtype in first_rows(frame).dtypes.items() if dtype.kind == "O"]
    save_model(
        model, paths["model.corexq"], id_column=id_column, text_columns=worded, **(reshaping or {})
    )
    return written


def add_support(
    model: CorExTree, written: Written, folder: Path, asked: bool | None = None
) -> None:
    """Measure support, which may take longer than all the rest, and add it to the results."""
    frame, groups = written.frame, written.groups
    if not model.layers_[0].n_factors_ or asked is False:
        return
    if asked is None and not _is_cheap(frame):
        if len(frame) >= _STABILITY_LEAST_ROWS:
            say("The table is large, so support was not measured. Add --stability to measure it.")
        return
    try:
        with step("Measuring support"), replacing_together(folder, _WITH_SUPPORT) as paths:
            sample = spread_rows(frame, model.random_state)
            if len(sample) < len(frame):
                say(f"Support is measured on a random {counted(len(sample), 'row')}.")
            support = stability(model, sample, random_state=model.random_state, **written.weights)
            is_fitted = ~groups.index.isin(list(model.set_aside_))
            own = support.loc[is_fitted, ["support", "distinct"]]
            leading = groups.columns[: len(model.layers_[0].loadings().columns) + 1]
            groups = groups[leading].join([own, groups.drop(columns=leading)])
            _write_views(model, written._replace(groups=groups), paths, support)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("the results were written without support") from None
    say_support(groups.loc[groups["factor"] >= 0, "support"])
    say(f"Added it to {', '.join(_WITH_SUPPORT)}.")


@step("Writing the report")
def _write_views(
    model: CorExTree, written: Written, paths: dict[str, Path], support: pd.DataFrame | None = None
) -> None:
    write_csv(written.groups.reset_index(), paths["groups.csv"])
    model.draw(stability=support).save(paths["tree.svg"])
    model.report(
        paths["report.html"], written.rows, ids=written.ids, stability=support, study=written.study
    )


def _id_column(table: pd.DataFrame, options: Namespace, set_aside: Mapping[str, str]) -> str | None:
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
    if len(chosen) - len(not_answers) < 2:
        if fault := shape_fault(table):
            raise ValueError(fault)
        hint = " Columns must be separated by commas, semicolons or tabs." * (len(names) == 1)
        raise ValueError(
            f"There is {counted(len(chosen) - len(not_answers), 'column')} to fit, but a factor "
            f"needs at least two.{hint}"
        )
    return chosen + drawn, not_answers


def _given_labels(table: pd.DataFrame, options: Namespace) -> dict[str, str]:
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


def _is_cheap(frame: Table) -> bool:
    width = len(frame.columns)
    is_small = len(frame) * width <= _STABILITY_CELLS and width <= _STABILITY_COLUMNS
    return is_small and len(frame) >= _STABILITY_LEAST_ROWS
