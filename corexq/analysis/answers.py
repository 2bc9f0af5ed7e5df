"""The answers of new rows on their own scale, with the rows' weights."""

from typing import Any

import numpy as np

from corexq.fitted.table import TableLayer
from corexq.inputs.per_row import lined_up
from corexq.inputs.sources import row_weights
from corexq.inputs.table.checks import as_table


def answers_of(layer: TableLayer, X: Any, raw: bool = False) -> np.ndarray:
    """(n_rows, n_usable) with NaN for gaps, and unless `raw`, less what any covariates explain."""
    source, factors = layer.open_raw(layer.by_name(X)), layer.factors
    source, read = source if raw else layer.adjusted(source), factors.answer_values().values
    return np.asarray(source.gather(lambda c: np.where(factors.is_unknown(c), np.nan, read(c))))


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
