"""Which factors cannot be tested against a variable, because their scores are made of it."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from corexq.analysis.answers import some_answers
from corexq.common.options import listed
from corexq.common.roles import MAX_SCALE_POINTS
from corexq.common.warning import warn
from corexq.fitted.hierarchy import Hierarchy, Level
from corexq.fitted.table import TableLayer

_ROWS = 500  # are enough to refute that one column determines another
_FEWEST_APART = (
    10  # rows outside the commonest group; fewer may have answers of their own by chance
)
_ROWS_PER_ANSWER = 3  # answers that hardly repeat determine anything


def circular_factors(
    hierarchy: Hierarchy, level: Level, X: Any, variables: pd.DataFrame, named: Collection[Any]
) -> dict[int, Any]:
    """By factor, a column of its own that one of the variables is, or was worked out from.

    `named` are the variables that are columns of `X`. A warning says what was found.
    """
    first = hierarchy.first
    assert isinstance(first, TableLayer)
    if variables.empty or not first.n_factors:
        return {}
    is_source = np.zeros(len(first.column_names), bool)
    rows, answers = some_answers(first, X, max(len(variables) // _ROWS, 1))
    for name, values in variables.items():
        is_source |= _by_name(first, name) if name in named else False
        codes = pd.factorize(values.iloc[rows], sort=True)[0]
        is_namesake = first.columns.usable_names == name
        is_source[first.columns.usable] |= _determine(
            answers[codes >= 0], codes[codes >= 0], is_namesake
        )
    sources = np.flatnonzero(is_source)
    holders = np.hstack([_holders(hierarchy, depth, sources) for depth in hierarchy.depths(level)])
    found = {
        j: first.column_names[sources[own.argmax()]] for j, own in enumerate(holders.T) if own.any()
    }
    if found:
        names, columns = hierarchy.names(level), list(dict.fromkeys(found.values()))
        warn(
            f"No test of {listed(names[j] for j in found)}: that would be circular, since the "
            f"score is made partly of {listed(columns)}. To test it, fit with passive={columns!r}."
        )
    return found


def _holders(hierarchy: Hierarchy, depth: int, positions: np.ndarray) -> np.ndarray:
    """(n_positions, n_factors) whether each of these columns counts towards a factor's score."""
    first, *above = hierarchy.layers[: depth + 1]
    assert isinstance(first, TableLayer)
    holds = first.groups[positions, None] == np.arange(first.n_factors)
    if pattern := first.factors.pattern:  # posterior means borrow from the other factors' columns
        holds |= first.columns.widened(abs(pattern.model.pattern).sum(1) > 0, False)[
            positions, None
        ]
    for layer in above:
        holds = holds @ (layer.groups[:, None] == np.arange(layer.n_factors))
    return holds


def _by_name(layer: TableLayer, name: Any) -> np.ndarray:
    """The column itself, its options if it is a multiple choice, and any that it is a total of."""
    columns = layer.columns
    questions = (own for own in columns.questions if own.name == name)
    parts = {name, *(own.column(option) for own in questions for option in own.options)}
    why = columns.reasons.get(name, "")
    return np.array([other in parts or f" {str(other)!r}" in why for other in columns.names])


def _determine(answers: np.ndarray, codes: np.ndarray, is_namesake: np.ndarray) -> np.ndarray:
    """Which columns of (n_rows, n_columns) answers the `codes` are a function of."""
    if not len(codes):
        return np.zeros(answers.shape[1], bool)
    order = answers.argsort(0)
    rises = np.diff(np.take_along_axis(answers, order, 0), axis=0)
    steps = np.diff(codes[order], axis=0) * ~np.isnan(rises)
    counts = (codes == np.unique(codes)[:, None]).astype(np.float32) @ ~np.isnan(answers)
    n_rows, n_answers = counts.sum(0), (rises > 0).sum(0) + 1
    is_function = ~((rises == 0) & (steps != 0)).any(0) & (n_rows - counts.max(0) >= _FEWEST_APART)
    are_repeated = _ROWS_PER_ANSWER * n_answers <= n_rows
    # A school's size determines its region too, so a measurement must also keep its order.
    is_recoded = are_repeated & (n_answers <= MAX_SCALE_POINTS)
    is_monotone = (steps >= 0).all(0) | (steps <= 0).all(0)
    # Real groups can lie apart on a measurement, so a few bands of one need more evidence.
    is_banded = is_monotone & (is_namesake | ((counts > 0).sum(0) > MAX_SCALE_POINTS))
    return is_function & (is_recoded | is_banded)
