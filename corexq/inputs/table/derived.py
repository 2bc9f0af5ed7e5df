"""Columns that were worked out from others: copies, recodings and totals."""

from collections import defaultdict
from collections.abc import Collection
from itertools import compress

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from corexq.common.options import listed
from corexq.common.roles import MAX_SCALE_POINTS
from corexq.inputs.table.relations import standardised
from corexq.inputs.table.sample import MOST_COMPARED, TableSample

_FEWEST_ROWS = 30  # fewer may agree by chance
_SLIPS = 0.005  # the share of a copy's cells that may have been edited
_TABULATED = 4 * MAX_SCALE_POINTS  # more values hardly repeat, and so fit any function
_FIRST_LOOK = 10  # at one row in so many
_CLOSE = 0.5  # even an item cut at its last point correlates about this much with the original
_TOTAL_FIT = 0.97  # a mean rounded to one decimal fits better, and no answer that people give
_ROWS_PER_PART = 5  # with fewer, a regression fits anything


def find_copies(drawn: TableSample, items: Collection[int], is_survey: bool) -> dict[int, str]:
    """Columns that another determines. Of two that determine each other, the fuller is kept.

    Outside a survey only identical columns count, as a logarithm or a square is there on purpose.
    """
    names = drawn.profiles.cells.names
    sources: dict[int, tuple[str, int]] = {}
    rest = drawn
    while True:  # a copy hides its original's other links, so the search goes on without it
        for a, b in _candidates(rest, is_survey):
            if a in sources or b in sources:
                continue
            forward, backward = _determine(drawn.take([a, b]), drawn.weights, is_survey)
            if forward and backward:
                copy, original = _copy_and_original(drawn, a, b, items)
                sources[copy] = "a copy of", original
            elif forward or backward:
                sources[b if forward else a] = "recoded from", a if forward else b
        if (fewer := rest.without(sources)) is rest:
            break
        rest = fewer
    # Where columns share nothing but with their copies, those are all there is to explain.
    if 2 * sum(link > 0 for link in rest.links.values()) <= len(sources):
        return {}
    return {c: f"{how} {names[original]!r}" for c, (how, original) in sources.items()}


def _copy_and_original(drawn: TableSample, a: int, b: int, items: Collection[int]) -> list[int]:
    """The fuller stays, or the item, or the plainer name. Only identical ones go by their order."""
    is_same = np.array_equal(drawn.take([a]), drawn.take([b]), equal_nan=True)

    def flaws(c: int) -> tuple[float, bool, int, str]:
        name, answered = str(drawn.profiles.cells.names[c]), drawn.profiles.usable[c].weights.sum()
        return -round(answered, 3), c not in items, c if is_same else len(name), name

    return sorted((a, b), key=flaws, reverse=True)


def _candidates(drawn: TableSample, is_survey: bool) -> list[tuple[int, int]]:
    least, usable = _CLOSE if is_survey else 0.9, drawn.profiles.usable
    pairs = [(c, other) for c, (link, other) in drawn.closest.items() if link > least]
    # Labels keep no order, so a relabelled copy shows only in having the same counts.
    alike = defaultdict(list)
    for c in drawn.columns if is_survey and drawn.nominal else ():
        alike[np.sort(usable[c].weights).round(3).tobytes()].append(c)
    pairs += [(own[0], c) for own in alike.values() if drawn.nominal & {*own} for c in own[1:]]
    pairs = list({frozenset(pair): pair for pair in pairs}.values())
    return list(compress(pairs, ~_plainly_differ(drawn, pairs)))


def _plainly_differ(drawn: TableSample, pairs: list[tuple[int, int]]) -> np.ndarray:
    """Where a few rows already show more slips than either column could have as the other's copy.

    In the order of one column, a slip is a change of the other within a tie, and at most two.
    """
    rows, differ = slice(None, None, _FIRST_LOOK), np.ones(len(pairs), dtype=bool)
    sides = [[pair[side] for pair in pairs] for side in (0, 1)]
    x, y = (np.ascontiguousarray(drawn.take(own, rows).T) for own in sides)
    for first, second, columns in ((x, y, sides[1]), (y, x, sides[0])):
        order = first.argsort(1) + first.shape[1] * np.arange(len(pairs))[:, None]
        changes = (np.diff(first.take(order)) == 0) & (abs(np.diff(second.take(order))) > 0)
        counts = [drawn.profiles.usable[c].weights.tolist() for c in columns]
        unusual = [1 - max(own) / sum(own) if len(own) <= _TABULATED else np.inf for own in counts]
        differ &= changes.sum(1) > 2 * _SLIPS * len(drawn.weights) * np.array(unusual)
    return differ


def _determine(pair: np.ndarray, weights: np.ndarray, is_survey: bool) -> tuple[bool, bool]:
    """Whether the second column is a function of the first, and the first one of the second."""
    x_known, y_known = ~np.isnan(pair.T)
    both = x_known & y_known
    x, y = pair[:, 0][both], pair[:, 1][both]
    if weights @ both < _FEWEST_ROWS or len(x) < 0.8 * min(x_known.sum(), y_known.sum()):
        return False, False
    if not is_survey and (x != y).any():
        return False, False
    (x_codes, xs), (y_codes, ys) = pd.factorize(x), pd.factorize(y)
    if max(len(xs), len(ys)) > _TABULATED:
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


def totals_of_items(drawn: TableSample, items: list[int], others: list[int]) -> dict[int, str]:
    """Those of `others` that are sums or means of items, some of which may be reversed."""
    items, others = drawn.related(items), drawn.related(set(others) - drawn.nominal)
    if not others or len(drawn.weights) < 2 * len(items):
        return {}
    cells, targets = drawn.take(items), drawn.take(others)
    ones = np.ones(len(cells))
    scores = standardised(cells, ones)
    slopes = np.linalg.lstsq(scores.T @ scores, scores.T @ standardised(targets, ones))[0]
    found = {}
    for c, target, own in zip(others, targets.T, abs(slopes.T), strict=True):
        parts = np.flatnonzero(own > own.max() / 5)  # the rest only stand in for gaps
        rows = np.column_stack([cells[:, parts], target])
        rows = rows[~np.isnan(rows).any(1)]
        if len(parts) > 1 and len(rows) >= max(_ROWS_PER_PART * len(parts), _FEWEST_ROWS):
            rows = standardised(rows, np.ones(len(rows)))
            residuals = rows[:, -1] - rows[:, :-1] @ np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0]
            if rows[:, -1].any() and 1 - residuals.var() > _TOTAL_FIT:
                found[c] = _total_of(drawn, [items[part] for part in parts])
    return found


def exact_totals(drawn: TableSample) -> dict[int, str]:
    """Among any numbers, those that are the plain sum or mean of three or more others."""
    usable = drawn.profiles.usable  # dummies add up to 1, and are no totals
    columns = [c for c in drawn.columns if c not in drawn.nominal and len(usable[c].values) > 3]
    most = min(MOST_COMPARED, len(drawn.weights) // 2)
    columns = columns if len(columns) <= most else drawn.related(columns, most)
    rows = drawn.take(columns)
    rows = rows[~np.isnan(rows).any(1)]
    if len(columns) < 4 or len(rows) < max(2 * len(columns), _FEWEST_ROWS):
        return {}
    spreads = np.maximum(rows.std(0), 1e-12)
    scores = standardised(rows, np.ones(len(rows)))
    gram, found = scores.T @ scores / len(rows), {}
    free: list[int] = []
    root = np.zeros_like(gram)  # a Cholesky factor, grown over the columns that add something
    for place in np.argsort(spreads, kind="stable").tolist():  # a sum comes after its parts
        own = root[: len(free), : len(free)]
        shared = solve_triangular(own, gram[free, place], lower=True) if free else np.empty(0)
        if (left := gram[place, place] - shared @ shared) > 1e-4:  # more than rounding leaves
            root[len(free), : len(free) + 1] = [*shared, np.sqrt(left)]
            free.append(place)
        elif free:
            slopes = np.append(solve_triangular(own.T, shared), -1)
            involved = abs(slopes) > 0.02
            members = np.array(columns)[[*free, place]][involved].tolist()
            if (total := _the_total((slopes / spreads[[*free, place]])[involved])) is not None:
                found[members[total]] = _total_of(drawn, {*members} - {members[total]})
    return found


def _the_total(slopes: np.ndarray) -> int | None:
    """Of columns that cancel with these slopes, the one that stands against equal others."""
    for side in (slopes > 0, slopes < 0):
        parts = slopes[~side]
        if side.sum() == 1 and len(parts) > 2 and np.allclose(parts, parts[0], 0.02):
            return int(side.argmax())
    return None


def _total_of(drawn: TableSample, parts: Collection[int]) -> str:
    return (
        f"a total of {listed(sorted((drawn.profiles.cells.names[c] for c in parts), key=str), 3)}"
    )
