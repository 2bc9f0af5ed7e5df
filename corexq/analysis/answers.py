"""The answers of new rows on their own scale, with the rows' weights."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from corexq.fitted.table import TableLayer
from corexq.inputs.per_row import lined_up
from corexq.inputs.sources import Chunk, row_weights
from corexq.inputs.table.checks import as_table
from corexq.stream.batch import rows_at_once


def answers_of(layer: TableLayer, X: Any, raw: bool = False) -> np.ndarray:
    """(n_rows, n_usable) with NaN for gaps, and unless `raw`, less what any covariates explain."""
    source = layer.open_raw(layer.by_name(X))
    return np.asarray((source if raw else layer.adjusted(source)).gather(_reader(layer)))


def some_answers(layer: TableLayer, X: Any, step: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of about one row in `step`, and their answers as given."""
    rows, parts = some_of(layer, X, step, _reader(layer))
    return rows, np.concatenate(parts)


def some_of(
    layer: TableLayer, X: Any, step: float, read: Callable[[Chunk], Any]
) -> tuple[np.ndarray, Sequence[Any]]:
    """The same positions, and what `read` makes of those rows in each chunk."""

    def some(chunk: Chunk) -> tuple[np.ndarray, Any]:
        is_taken = np.random.default_rng(0).random(len(chunk.weights)) * step < 1
        return is_taken, read(chunk.take(is_taken))

    taken, parts = zip(*layer.open_raw(layer.by_name(X)).chunks.map(some), strict=True)
    return np.flatnonzero(np.concatenate(taken)), parts


def _reader(layer: TableLayer) -> Callable[[Chunk], np.ndarray]:
    factors, read = layer.factors, layer.factors.answer_values().values

    def answers(chunk: Chunk) -> np.ndarray:
        values = read(chunk)
        np.copyto(values, np.nan, where=factors.is_unknown(chunk))
        return values

    return answers


def in_parts(values: np.ndarray) -> list[slice]:
    """Stretches of rows whose arrays stay in the cache."""
    step = rows_at_once(4 * values.shape[1])
    return [slice(start, start + step) for start in range(0, max(len(values), 1), step)]


def are_unordered(layer: TableLayer) -> np.ndarray:
    """Which usable columns have answers that make no scale."""
    is_worded = np.isin(layer.columns.usable, list(layer.factors.answer_values().words))
    return is_worded & ~np.asarray(layer.description.directed)


def weights_of(
    layer: TableLayer, X: Any, sample_weight: Any, survey_weight: Any
) -> tuple[np.ndarray, bool]:
    """A weight for every row, and whether they count rows."""
    given = layer.columns.weights_for(X, sample_weight, survey_weight)
    options = {option: lined_up(weights, X, option) for option, weights in given.items()}
    return row_weights(as_table(X), **options), options.get("survey_weight") is None
