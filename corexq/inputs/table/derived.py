"""Columns that were worked out from others: copies, recodings and totals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from corexq.common.options import listed
from corexq.common.roles import MAX_SCALE_POINTS
from corexq.inputs.table.batteries import TableSample, standardised

_FEWEST_ROWS = 30  # fewer may agree by chance
_SLIPS = 0.005  # the share of a copy's cells that may have been edited
_CLOSE = 0.5  # even an item cut at its last point correlates about this much with the original
_TOTAL_FIT = 0.97  # a mean rounded to one decimal fits better, and no answer that people give
_ROWS_PER_PART = 5  # with fewer, a regression fits anything


def find_copies(
    drawn: TableSample, items: set[int], names: Sequence[Any], is_survey: bool
) -> dict[int, str]:
    """Columns that another determines. Of two that determine each other, the later is the copy.

    Outside a survey only identical columns count, as a logarithm or a square is there on purpose.
    """
    columns, found = drawn.columns, {}
    close = abs(drawn.correlations) > (_CLOSE if is_survey else 0.9)
    nominal = drawn.places(sorted(drawn.nominal))
    # Labels keep no order, so a relabelled copy shows only in having the same counts.
    if len(nominal) and is_survey:
        sizes = np.array([np.unique(each, return_counts=True)[1].max() for each in drawn.values.T])
        close[nominal] |= sizes[nominal, None] == sizes
    first, second = np.nonzero(np.triu(close | close.T, 1))
    for a, b in zip(first.tolist(), second.tolist(), strict=True):
        if columns[a] in found or columns[b] in found:
            continue
        known = ~np.isnan(drawn.values[:, [a, b]])
        both = known.all(1)
        if drawn.weights[both].sum() < _FEWEST_ROWS or both.sum() < 0.8 * known.sum(0).min():
            continue
        x, y = drawn.values[both, a], drawn.values[both, b]
        if not is_survey and (x != y).any():
            continue
        forward, backward = _determine(x, y)
        if forward and backward:
            copy, original = (a, b) if columns[b] in items and columns[a] not in items else (b, a)
            found[columns[copy]] = f"a copy of {names[columns[original]]!r}"
        elif forward or backward:
            copy, original = (b, a) if forward else (a, b)
            found[columns[copy]] = f"recoded from {names[columns[original]]!r}"
    # Where columns share nothing but with their copies, those are all there is to explain.
    kept = drawn.places([c for c in columns if c not in found])
    n_related = drawn.correlations[np.ix_(kept, kept)].any(0).sum()
    return found if n_related > len(kept) / 3 else {}


def _determine(x: np.ndarray, y: np.ndarray) -> tuple[bool, bool]:
    """Whether y is a function of x, and whether x is one of y."""
    (x_codes, xs), (y_codes, ys) = pd.factorize(x), pd.factorize(y)
    if max(len(xs), len(ys)) > 4 * MAX_SCALE_POINTS:  # values that hardly repeat fit any function
        return len(xs) >= len(ys) and _is_monotone(x, y), len(ys) >= len(xs) and _is_monotone(y, x)
    table = np.bincount(x_codes * len(ys) + y_codes, minlength=len(xs) * len(ys))
    table = table.reshape(len(xs), -1)
    return _rows_determine(table), _rows_determine(table.T)


def _is_monotone(x: np.ndarray, y: np.ndarray) -> bool:
    steps = np.diff(y[np.lexsort((y, x))]), np.diff(y[np.lexsort((-y, x))])
    return bool((steps[0] >= 0).all() or (steps[1] <= 0).all())


def _rows_determine(table: np.ndarray) -> bool:
    misses, by_guessing = table.sum() - table.max(1).sum(), table.sum() - table.sum(0).max()
    is_finer = table.shape[0] >= table.shape[1]
    return bool(is_finer and by_guessing >= _FEWEST_ROWS / 2 and misses <= _SLIPS * by_guessing)


def totals_of_items(
    drawn: TableSample, items: list[int], others: list[int], names: Sequence[Any]
) -> dict[int, str]:
    """Those of `others` that are sums or means of items, some of which may be reversed."""
    others = [c for c in others if c not in drawn.nominal]
    if not others or len(drawn.values) < 2 * len(items):
        return {}
    cells, targets = drawn.take(items), drawn.take(others)
    ones = np.ones(len(cells))
    slopes = np.linalg.lstsq(standardised(cells, ones), standardised(targets, ones))[0]
    found = {}
    for c, target, own in zip(others, targets.T, abs(slopes.T), strict=True):
        parts = np.flatnonzero(own > own.max() / 5)  # the rest only stand in for gaps
        rows = np.column_stack([cells[:, parts], target])
        rows = rows[~np.isnan(rows).any(1)]
        if len(parts) > 1 and len(rows) >= max(_ROWS_PER_PART * len(parts), _FEWEST_ROWS):
            rows = standardised(rows, np.ones(len(rows)))
            residuals = rows[:, -1] - rows[:, :-1] @ np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0]
            if rows[:, -1].any() and 1 - residuals.var() > _TOTAL_FIT:
                found[c] = _total_of([names[items[part]] for part in parts])
    return found


def exact_totals(drawn: TableSample, columns: list[int], names: Sequence[Any]) -> dict[int, str]:
    """Among any numbers, those that are the plain sum or mean of three or more others."""
    columns = [c for c in columns if c not in drawn.nominal]
    columns = [c for c in columns if len(np.unique(drawn.take([c]))) > 3]  # no dummies
    rows = drawn.take(columns)
    rows = rows[~np.isnan(rows).any(1)]
    if len(columns) < 4 or len(rows) < max(2 * len(columns), _FEWEST_ROWS):
        return {}
    spreads = np.maximum(rows.std(0), 1e-12)
    scores = standardised(rows, np.ones(len(rows)))
    gram, found = scores.T @ scores / len(rows), {}
    free: list[int] = []
    root = np.zeros_like(gram)  # a Cholesky factor, grown over the columns that add something
    for place in range(len(columns)):
        own = root[: len(free), : len(free)]
        shared = solve_triangular(own, gram[free, place], lower=True) if free else np.empty(0)
        if (left := gram[place, place] - shared @ shared) > 1e-4:  # more than rounding leaves
            root[len(free), : len(free) + 1] = [*shared, np.sqrt(left)]
            free.append(place)
        elif free:
            slopes = np.append(solve_triangular(own.T, shared), -1)
            involved = abs(slopes) > 0.02
            members = np.array([*free, place])[involved]
            if (total := _the_total(slopes[involved] / spreads[members])) is not None:
                parts = [names[columns[part]] for part in np.delete(members, total)]
                found[columns[members[total]]] = _total_of(parts)
    return found


def _the_total(slopes: np.ndarray) -> int | None:
    """Of columns that cancel with these slopes, the one that stands against equal others."""
    for side in (slopes > 0, slopes < 0):
        if (
            side.sum() == 1
            and len(slopes) > 3
            and np.allclose(slopes[~side], slopes[~side][0], 0.02)
        ):
            return int(side.argmax())
    return None


def _total_of(parts: list[Any]) -> str:
    return f"a total of {listed(parts, 3)}"
