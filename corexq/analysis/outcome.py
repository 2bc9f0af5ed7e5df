"""An outcome as numbers: a rating, a measurement, or yes and no."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

from corexq.analysis.codebook import codebook_table
from corexq.analysis.outside_codes import without_codes
from corexq.common.cells import answer_key
from corexq.common.numbers import read_numbers
from corexq.common.options import listed
from corexq.common.wording import is_non_answer, word_ranks
from corexq.fitted.table import TableLayer
from corexq.inputs.groupings import groups_of
from corexq.inputs.sources import open_source
from corexq.inputs.table.checks import as_table


class Outcome(NamedTuple):
    name: Any
    is_column: bool  # of the table, and not values given beside it
    values: np.ndarray  # NaN for no answer
    highest: str | None  # the answer at the top, if it is a word


def read_outcome(layer: TableLayer, X: Any, outcome: Any, n_rows: int) -> Outcome:
    """Codes for no answer are missing, as in a fit, and worded answers count from 1."""
    source, missing = open_source(as_table(X)), layer.columns.cells.missing_under
    table = groups_of(outcome, None, X, source, n_rows, missing, "outcome")
    if table.shape[1] != 1:
        raise ValueError("outcome must be one column's name, or a value per row.")
    column = table.iloc[:, 0].infer_objects()
    name, highest = "outcome" if column.name is None else column.name, None
    column = without_codes(layer, X, column.rename(name), isinstance(outcome, str | int))
    if is_numeric_dtype(column) or infer_dtype(column) in ("boolean", "empty", "integer-na"):
        values = column.to_numpy(np.float64, na_value=np.nan)
    else:
        points, highest = _points(column, name, layer)
        values = column.astype(object).map(points).to_numpy(np.float64, na_value=np.nan)
    if np.isinf(values).any():
        raise ValueError(f"The outcome {name!r} has an infinite value.")
    return Outcome(name, isinstance(outcome, str | int), values, highest)


def _points(column: pd.Series, name: Any, layer: TableLayer) -> tuple[dict[Any, float], str | None]:
    """The number for each answer, and the highest answer if they are words."""
    answers = column.dropna().drop_duplicates().sort_values(key=_sortable).tolist()
    answers = [answer for answer in answers if not is_non_answer(str(answer), surely=True)]
    texts = tuple(map(str, answers))
    if np.isfinite(numbers := read_numbers(texts)).all():
        return dict(zip(answers, numbers, strict=True)), None
    ranks, book = word_ranks(texts), codebook_table(layer)
    if getattr(column.dtype, "ordered", False):
        ranks = np.arange(len(answers))
    elif name in book.index and book.loc[name, "kind"] == "ordinal":
        order = {answer_key(own): rank for rank, own in enumerate(book.loc[name, "answers"])}
        if all(answer_key(text) in order for text in texts):
            ranks = np.array([order[answer_key(text)] for text in texts])
    if np.isnan(ranks).all() and len(answers) <= 2:
        ranks = np.arange(len(answers))
    is_ranked = ~np.isnan(ranks)
    if odd := [text for text in np.array(texts)[~is_ranked].tolist() if not is_non_answer(text)]:
        raise ValueError(
            f"The outcome {name!r} has answers with no known order: {listed(odd, 4)}. Give it as "
            "numbers or as an ordered Categorical, or list its answers in column_types (--type)."
        )
    points = np.unique(ranks, return_inverse=True)[1] + np.where(is_ranked, 1, np.nan)
    return dict(zip(answers, points, strict=True)), texts[np.nan_to_num(points).argmax()]


def _sortable(answers: pd.Series) -> pd.Series:
    return answers if isinstance(answers.dtype, pd.CategoricalDtype) else answers.astype(str)
