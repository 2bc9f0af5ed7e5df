"""`corexq apply`: scoring a new file with a saved model."""

import warnings
from argparse import Namespace
from typing import Any

import pandas as pd

from corexq.cli.console import say
from corexq.cli.documents import read_documents, write_document_scores
from corexq.cli.ownership import refuse_foreign
from corexq.cli.reading import read_rows, without_marks
from corexq.cli.results import protect, write_scores
from corexq.cli.study import scorer
from corexq.common.personal import PERSONAL
from corexq.common.roles import find_id_column
from corexq.files.names import find_name, match_names, select_columns
from corexq.files.notes import counted, listing
from corexq.files.shapes import shape_fault
from corexq.files.streams import Table, first_rows
from corexq.files.text import suffix_of
from corexq.models.loading import load
from corexq.models.tabular import TableModel

# A short form drops at least this share of the columns. Fewer were more likely renamed by mistake.
_FEWEST_DROPPED = 0.2


def run(options: Namespace) -> None:
    """Write the scores of the file's rows or documents, laid out as in `scores.csv`."""
    protect([options.model, options.file], [options.out])
    model = load(options.model)
    if not options.force:
        refuse_foreign([options.out], list(model.get_feature_names_out()))
    first, reading = model.first_layer_, model.reading_
    if isinstance(first, TableModel):
        table = _read_as_fitted(options, first, reading)
        found = _model_columns(list(table.columns), first, suffix_of(options.file) == ".npy")
        read_as = dict(zip(first.fitted_.columns.inputs, found, strict=False))
        if absent := [
            name for name in model.hierarchy_.comments if read_as[name] not in table.columns
        ]:
            warnings.warn(f"The file lacks the comments {listing(absent)}.", stacklevel=1)
        id_column, heading = _id_column(first_rows(table), first, options, reading)
        kept = select_columns(options.keep, list(table.columns))
        needed = {*found, id_column, *kept}
        table = table[[name for name in table.columns if name in needed]]
        names = first.feature_names_in_ if first.fitted_.columns.are_named else range(len(found))

        def pick(part: pd.DataFrame) -> pd.DataFrame:
            return without_marks(part.reindex(columns=found).set_axis(names, axis=1), reading)

        write_scores(
            model, table, pick, id_column, options.out, heading, kept, scorer(model, options)
        )
    else:
        documents = read_documents(options, reading)
        table = documents.corpus.table
        write_document_scores(model, documents, options.out)
    say(f"Wrote the scores of {counted(len(table), 'row')} to {options.out}.")


def _read_as_fitted(options: Namespace, layer: TableModel, reading: dict[str, Any]) -> Table:
    """The fit's file may have been reshaped. This one is too, if it has that shape."""
    how = list(layer.fitted_.columns.cells.missing), reading.get("text_columns", ())
    table = read_rows(options, *how)[0]
    if reading.get("one_row_per") and not options.one_row_per:
        first, person = first_rows(table), match_names([reading["one_row_per"]], table.columns)
        if person and (shape_fault(first) or first[[*person.values()]].duplicated().any()):
            options.one_row_per, options.names_from = reading["one_row_per"], reading["names_from"]
            return read_rows(options, *how)[0]
    return table


def _model_columns(columns: list[str], layer: TableModel, is_array: bool) -> list[str]:
    """What the file calls the model's columns, in its order. It may have only some of them."""
    own = layer.fitted_.columns
    names = [str(name) for name in own.inputs]
    matches = match_names(names, columns)
    if not own.are_named and (is_array or not matches):
        if len(columns) != len(names):
            raise ValueError(
                f"The model was fitted to an array of {len(names):,} columns, but the file has "
                f"{len(columns):,}."
            )
        return columns
    grouped = {str(name) for name, j in zip(own.names, layer.groups_, strict=True) if j >= 0}
    grouped |= {str(q.name) for q in own.questions if grouped & {*map(q.column, q.options)}}
    attached = [name for name in names if name in grouped]
    absent = [name for name in attached if name not in matches]
    if absent and not _FEWEST_DROPPED * len(attached) <= len(absent) < len(attached):
        raise ValueError(
            f"The file lacks columns that the model needs: {listing(absent, 8)}. "
            "If they were not asked, add them as empty columns."
        )
    if absent:
        warnings.warn(
            f"The file has {len(attached) - len(absent):,} of the model's {len(attached):,} "
            f"columns. It is scored as a short form, without {listing(absent, 8)}.",
            stacklevel=2,
        )
    return [matches.get(name, name) for name in names]


def _id_column(
    frame: pd.DataFrame, layer: TableModel, options: Namespace, reading: dict[str, Any]
) -> tuple[str | None, str | None]:
    """The file's ID column, and its name in the model's own scores if it is that column."""
    if given := options.id_column or options.one_row_per:
        return find_name(given, frame.columns), None
    if (saved := reading.get("id_column")) and (match := match_names([saved], frame.columns)):
        return match[saved], saved
    barred = [
        str(name) for name in layer.columns_ if layer.set_aside_.get(name, PERSONAL) == PERSONAL
    ]
    return find_id_column(frame, match_names(barred, frame.columns).values()), None
