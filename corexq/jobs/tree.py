"""`corexq tree`: from a table's file to a folder of results."""

import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

import corexq
from corexq.files.labels import read_labels
from corexq.files.notes import Wording, counted, listing
from corexq.files.output import write_csv
from corexq.files.roles import (
    find_id_column,
    find_name,
    match_names,
    platform_columns,
    select_columns,
)
from corexq.files.tables import read_table
from corexq.jobs.console import say, say_read
from corexq.jobs.results import (
    factor_table,
    fitting_options,
    results_folder,
    save_model,
    say_factors,
    write_scores,
)
from corexq.models.resampling import stability
from corexq.models.stack import CorExTree

# Support takes twenty more fits, so by default it is measured only up to these sizes.
_STABILITY_COLUMNS = 300
_STABILITY_CELLS = 3_000_000
_STABILITY_LEAST_ROWS = 20
_DOUBTFUL_SUPPORT = 0.5


def run(options: Namespace) -> None:
    """Read the table, fit a tree and write the results."""
    with results_folder(options.out, options.file, options.labels) as paths:
        table = read_rows(options, options.missing)
        ids = _ids(table, options)
        weights = _weights(table, options)
        frame, not_answers = _answers(table, options, ids, list(weights.values()))
        frame.attrs["labels"] = _labels(table, options)
        types = dict.fromkeys(not_answers, "ignore") | _types(frame, options)
        model = _model(options, types).fit(frame, **weights)
        model.set_aside_.update(
            {name: why for name, why in not_answers.items() if name in model.set_aside_}
        )
        write_results(model, frame, ids, paths, weights, options.stability, not options.no_rows)


def read_rows(options: Namespace, missing: list[Any], text_columns: Any = ()) -> pd.DataFrame:
    """Read the command's table, with its rows numbered from 1, and say what was inferred."""
    # Numeric codes are left to the model, since an ID or a weight of 0 is not missing.
    words = [code for code in missing if isinstance(code, str)]
    table = read_table(
        options.file,
        options.encoding,
        sheet=options.sheet,
        decimal=options.decimal,
        missing=words,
        text_columns=text_columns,
    )
    size = f"{counted(len(table), 'row')} and {counted(table.shape[1], 'column')}"
    say_read(size, options.file, table.attrs.pop("notes"))
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def write_results(
    model: CorExTree,
    frame: pd.DataFrame,
    ids: pd.Series | None,
    paths: dict[str, Path],
    weights: dict[str, Any],
    with_support: bool | None = None,
    with_rows: bool = True,
) -> None:
    """Summarise a fitted tree, measure its support, and write every result."""
    first = model.layers_[0]
    say_factors(model)
    groups = first.loadings()
    groups.insert(2, "label", groups.index.map(model.labels_))
    loose = groups.index[(groups["factor"] < 0) & ~groups.index.isin(list(model.set_aside_))]
    if first.n_factors_ and len(loose):
        say(f"No factor explains {listing(loose)}.")
    support = None
    if first.n_factors_ and (_is_cheap(frame) if with_support is None else with_support):
        support = stability(model, frame, random_state=model.random_state, **weights)
        groups["support"] = support["support"].where(~groups.index.isin(list(model.set_aside_)))
        _say_support(groups.loc[groups["factor"] >= 0, "support"])
    elif first.n_factors_ and with_support is None and len(frame) >= _STABILITY_LEAST_ROWS:
        say("The table is large, so support was not measured. Add --stability to measure it.")
    groups["set_aside"] = groups.index.map(model.set_aside_)
    write_csv(groups.reset_index(), paths["groups.csv"])
    write_csv(factor_table(model, first.summary()), paths["factors.csv"])
    write_scores(model, frame, ids, paths["scores.csv"])
    model.draw(stability=support).save(paths["tree.svg"])
    model.report(paths["report.html"], frame if with_rows else None, stability=support)
    worded = [name for name, dtype in frame.dtypes.items() if dtype.kind == "O"]
    save_model(model, paths["model.corexq"], ids, text_columns=worded)


def _ids(table: pd.DataFrame, options: Namespace) -> pd.Series | None:
    if options.id_column:
        return table[find_name(options.id_column, table.columns)]
    names = list(table.columns)
    typed = select_columns((request for request, _ in options.types), names)
    name = find_id_column(table, [*typed, *filter(None, [options.weights, options.counts])])
    return table[name] if name else None


def _weights(table: pd.DataFrame, options: Namespace) -> dict[str, str]:
    given = {"survey_weight": options.weights, "sample_weight": options.counts}
    if all(given.values()):
        raise ValueError("Give either --weights or --counts, not both.")
    return {kind: find_name(name, table.columns) for kind, name in given.items() if name}


def _answers(
    table: pd.DataFrame, options: Namespace, ids: pd.Series | None, weights: list[str]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The columns to fit, with the weights; and those among them to set aside, with the reason."""
    names = list(table.columns)
    excluded = {*select_columns(options.exclude, names), *weights}
    asked = select_columns(options.columns, names) if options.columns else names
    chosen = [name for name in asked if name not in excluded]
    platform = (
        [] if options.columns else [name for name in platform_columns(table) if name in chosen]
    )
    not_answers = dict.fromkeys(platform, "recorded by the survey platform")
    if ids is not None:
        say(f'"{ids.name}" identifies the rows.', indent=2)
        if ids.name in chosen:
            not_answers[ids.name] = "the ID column"
    if platform:
        say(f"The survey platform's own columns are set aside: {listing(platform)}.", indent=2)
    if len(chosen) - len(not_answers) < 2:
        hint = " Columns must be separated by commas, semicolons or tabs." * (len(names) == 1)
        raise ValueError(
            f"There is {counted(len(chosen) - len(not_answers), 'column')} to fit, but a factor "
            f"needs at least two.{hint}"
        )
    return table[chosen + weights], not_answers


def _labels(table: pd.DataFrame, options: Namespace) -> Wording:
    labels = Wording(table.attrs["labels"])
    if options.labels:
        given = read_labels(options.labels)
        matches = match_names(table.columns, given)
        if not matches:
            warnings.warn(f"{options.labels} names none of the table's columns.", stacklevel=1)
        labels.update({name: given[match] for name, match in matches.items()})
    return labels


def _types(frame: pd.DataFrame, options: Namespace) -> dict[str, Any]:
    names = list(frame.columns)
    return {
        name: kind for request, kind in options.types for name in select_columns([request], names)
    }


def _model(options: Namespace, types: dict[str, Any]) -> CorExTree:
    shared = fitting_options(options)
    first, *upper = options.layers
    if first == "auto" and not upper:
        upper = ["auto"]
    if options.linear:
        if options.mi_estimator:
            raise ValueError("--mi-estimator does not go with --linear, which assumes Gaussians.")
        first = corexq.LinearCorEx(first, **shared)
    return CorExTree(
        (first, *upper),
        options.states,
        missing=options.missing or None,
        column_types=types or None,
        mi_estimator=options.mi_estimator,
        **shared,
    )


def _is_cheap(frame: pd.DataFrame) -> bool:
    is_small = frame.size <= _STABILITY_CELLS and frame.shape[1] <= _STABILITY_COLUMNS
    return is_small and len(frame) >= _STABILITY_LEAST_ROWS


def _say_support(support: pd.Series) -> None:
    doubtful = support.index[support < _DOUBTFUL_SUPPORT]
    weak = f" It is under {_DOUBTFUL_SUPPORT} for {listing(doubtful)}." if len(doubtful) else ""
    say(f"Support over resamples is {support.mean():.2f} on average.{weak}")
