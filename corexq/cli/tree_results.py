"""The results of a fitted tree, and the support that is added to them afterwards."""

from collections.abc import Callable
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from corexq.analysis.findings import study_of
from corexq.analysis.item_tables import training_items
from corexq.cli import study
from corexq.cli.console import say
from corexq.cli.reading import text_reading
from corexq.cli.results import (
    factor_table,
    ids_of,
    replacing_together,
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
from corexq.cli.tree_options import Roles
from corexq.files.notes import counted, listing
from corexq.files.output import write_csv
from corexq.files.streams import Table
from corexq.inputs.sources import open_source
from corexq.inputs.table.pilot import pilot_rows, some_rows
from corexq.models.display import has_segments, is_deep
from corexq.models.tree import CorExTree
from corexq.models.validation import stability
from corexq.views.findings import Study

# Support takes twenty more fits, so by default it is measured only up to these sizes.
_STABILITY_COLUMNS = 300
_STABILITY_CELLS = 3_000_000
_STABILITY_LEAST_ROWS = 20  # it fits halves, and fewer than ten rows show nothing
_WITH_SUPPORT = ("report.html", "tree.svg", "groups.csv")


class Written(NamedTuple):
    """What it takes to measure support, and to write again the results that show it."""

    frame: Table
    weights: dict[str, Any]
    groups: pd.DataFrame
    rows: Table | None
    ids: pd.Series | None
    study: Study
    support: pd.DataFrame | None = None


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
    with_support: bool = False,
) -> Written:
    """Summarise a fitted tree and write every result. Support is worth a wait only if it is quick.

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
        model.fitted_,
        frame,
        list(by) or None,
        has_segments(model),
        outcome,
        not is_deep(model),
        **weights,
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
    if with_support and first.n_factors_ and _is_cheap(frame):
        written = _with_support(model, written)
    _write_views(model, written, paths)
    reading = text_reading(frame) | (reshaping or {})
    save_model(model, paths["model.corexq"], id_column=id_column, **reading)
    return written


def add_support(
    model: CorExTree, written: Written, folder: Path, asked: bool | None = None
) -> None:
    """Measure support, which may take longer than all the rest, and add it to the results."""
    if not model.layers_[0].n_factors_ or asked is False or written.support is not None:
        return
    if asked is None and not _is_cheap(written.frame):
        if len(written.frame) >= _STABILITY_LEAST_ROWS:
            say("The table is large, so support was not measured. Add --stability to measure it.")
        return
    try:
        with replacing_together(folder, _WITH_SUPPORT) as paths:
            _write_views(model, _with_support(model, written), paths)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("the results were written without support") from None
    say(f"Added it to {', '.join(_WITH_SUPPORT)}.")


@step("Measuring support")
def _with_support(model: CorExTree, written: Written) -> Written:
    groups, rows = written.groups, _in_memory(written.frame, model.random_state)
    if len(rows) < len(written.frame):
        say(f"Support is measured on a random {counted(len(rows), 'row')}.")
    support = stability(model, rows, random_state=model.random_state, **written.weights)
    own = support.loc[~groups.index.isin(list(model.set_aside_)), ["support", "distinct"]]
    leading = groups.columns[: len(model.layers_[0].loadings().columns) + 1]
    groups = groups[leading].join([own, groups.drop(columns=leading)])
    say_support(groups.loc[groups["factor"] >= 0, "support"])
    return written._replace(groups=groups, support=support)


def _in_memory(table: Table, seed: int) -> pd.DataFrame:
    """All rows, or so many that each half is as large as the pilot that decided the groups."""
    if isinstance(table, pd.DataFrame):
        return table
    return some_rows(open_source(table), 2 * pilot_rows(len(table.columns)), seed).data


@step("Writing the report")
def _write_views(model: CorExTree, written: Written, paths: dict[str, Path]) -> None:
    support = written.support
    write_csv(written.groups.reset_index(), paths["groups.csv"])
    model.draw(stability=support).save(paths["tree.svg"])
    model.report(
        paths["report.html"], written.rows, ids=written.ids, stability=support, study=written.study
    )


def _is_cheap(frame: Table) -> bool:
    width = len(frame.columns)
    is_small = len(frame) * width <= _STABILITY_CELLS and width <= _STABILITY_COLUMNS
    return is_small and len(frame) >= _STABILITY_LEAST_ROWS
