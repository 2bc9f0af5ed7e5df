"""`corexq apply`: scoring a new file with a saved model."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from corexq.files.notes import counted, listing
from corexq.files.roles import find_id_column, find_name, match_names
from corexq.jobs.console import say
from corexq.jobs.results import protect, saved_reading, write_scores
from corexq.jobs.topics import read_documents
from corexq.jobs.tree import read_rows
from corexq.models.loading import load
from corexq.models.table_input import missing_codes
from corexq.models.tabular import TableModel


def run(options: Namespace) -> None:
    """Write the scores of the file's rows or documents, laid out as in `scores.csv`."""
    protect([options.model, options.file], [options.out])
    model, reading = load(options.model), saved_reading(options.model)
    first = getattr(model, "layers_", [model])[0]
    data: Any
    if isinstance(first, TableModel):
        table = read_rows(options, missing_codes(first.missing), reading.get("text_columns", ()))
        data, ids = _model_columns(table, first), _ids(table, first, options, reading)
    else:
        corpus = read_documents(options, reading)
        data, ids = corpus.texts, corpus.ids
    write_scores(model, data, ids, options.out)
    say(f"Wrote the scores of {counted(len(data), 'row')} to {options.out}.")


def _model_columns(table: pd.DataFrame, layer: TableModel) -> pd.DataFrame | np.ndarray:
    """The model's columns, by name and in its order. Those that it set aside may be absent."""
    names = [str(name) for name in layer.columns_]
    matches = match_names(names, table.columns)
    is_named = hasattr(layer, "feature_names_in_")
    if not is_named and not matches and table.shape[1] == len(names):
        return table.set_axis(range(len(names)), axis=1)  # the model was fitted to an array
    spare = set(map(str, layer.set_aside_))
    if absent := [name for name in names if name not in matches and name not in spare]:
        raise ValueError(f"The file lacks columns that the model needs: {listing(absent, 8)}.")
    frame = table.reindex(columns=[matches.get(name, name) for name in names])
    return frame.set_axis(names if is_named else range(len(names)), axis=1)


def _ids(
    table: pd.DataFrame, layer: TableModel, options: Namespace, reading: dict[str, Any]
) -> pd.Series | None:
    if options.id_column:
        return table[find_name(options.id_column, table.columns)]
    if (saved := reading.get("id_column")) and (match := match_names([saved], table.columns)):
        return table[match[saved]].rename(saved)
    fitted = [str(name) for name in layer.columns_ if name not in layer.set_aside_]
    name = find_id_column(table, match_names(fitted, table.columns).values())
    return table[name] if name else None
