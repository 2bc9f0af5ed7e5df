"""`corexq tree`: from a table's file to a folder of results."""

import time
from argparse import Namespace
from dataclasses import replace

import pandas as pd

from corexq.analysis.codebook import row_sentences
from corexq.cli import study
from corexq.cli.console import say
from corexq.cli.reading import read_rows
from corexq.cli.results import file_name, refuse_foreign_results, results_folder
from corexq.cli.steps import step
from corexq.cli.tree_options import given_labels, id_column_of, missing_everywhere, plan
from corexq.cli.tree_results import add_support, write_results
from corexq.files.notes import ByColumn
from corexq.files.streams import Table, first_rows
from corexq.fitted.table import TableLayer
from corexq.views.findings import Study

_QUICK_FIT = 0.5  # seconds; support then takes a few at most, so the report is drawn only once


def run(options: Namespace) -> None:
    """Read the table, fit a tree and write the results."""
    more = (
        ["codebook.csv"] + ["comparison.csv"] * bool(options.by) + ["imputed.csv"] * options.impute
    )
    more += ["drivers.csv"] * bool(options.outcome) + ["topics.csv"] * bool(options.text)
    if not options.force:
        refuse_foreign_results(options.out, more)
    with results_folder(options.out, options.file, options.labels, options.key, more=more) as paths:
        table, labels, notes = read_rows(options, missing_everywhere(options))
        first = first_rows(table)
        labels = labels | given_labels(first, options)
        model, roles, not_answers = plan(table, options, labels)
        start = time.perf_counter()
        with step("Fitting"):
            model.fit(_worded(table[roles.columns], labels), **roles.weights)
        with_support = options.stability is not False and time.perf_counter() - start < _QUICK_FIT
        model.first_layer_.fitted_ = layer = _annotated(model.first_layer_.fitted_, not_answers)
        notes = [*notes, *row_sentences(layer), *study.comment_hints(model, first)]
        about = Study(file_name(options.file), len(table), notes)
        roles = roles._replace(id_column=id_column_of(first, options, model.set_aside_))
        if roles.id_column is not None:
            say(f'"{roles.id_column}" identifies the rows.', indent=2)
        study.name_and_turn(model, options.names, options.flip)
        score = study.scorer(model, options)
        reshaping = {"one_row_per": options.one_row_per, "names_from": options.names_from}
        written = write_results(
            model, table, roles, paths, about, not options.no_rows, score, reshaping, with_support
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
