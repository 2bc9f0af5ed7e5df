"""The first pass over a table: which values each column holds, and how often."""

import heapq
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from corexq.common.cells import MARKS, key_values
from corexq.common.roles import MAX_DISTINCT_NUMBERS
from corexq.inputs.sources import Chunk
from corexq.inputs.table.cells import Cells
from corexq.stream.rows import Rows

_MOST_ANSWERS = 2_000  # bounds the memory that a column of IDs or free text takes
MAX_STRAY_WORDS = 3  # such as "unknown" and "refused"; more are a part of what was asked
_FEW_POINTS = 12  # comparing every cell with so many beats one count of them all
_PEEK_ROWS = 128  # enough to see that a column has twice `MAX_DISTINCT_NUMBERS` values


class Numbers(NamedTuple):
    """A line per column and value, sorted by both. Columns with `many` values have no lines."""

    column: np.ndarray  # position among the numeric columns
    value: np.ndarray
    weight: np.ndarray
    many: np.ndarray  # (n_numeric_columns,)


class Answers(NamedTuple):
    """One text column. Of very many different answers, only the commonest are kept."""

    spellings: dict[tuple[str, str], float]  # the weights, by key and spelling
    rest: float  # the weight of the others
    words: list[str]  # of the keys that are not numbers, any marks and the first few others


class ValueCounts(NamedTuple):
    numbers: Numbers
    answers: dict[int, Answers]
    weight: float


def count_values(
    chunks: Rows[Chunk], cells: Cells, numeric: np.ndarray, text: list[int]
) -> ValueCounts:
    return chunks.fold(_both, _of_chunk, cells, numeric, text)


def _of_chunk(chunk: Chunk, cells: Cells, numeric: np.ndarray, text: list[int]) -> ValueCounts:
    answers = {column: _count_answers(chunk, cells, column) for column in text}
    numbers = _count_numbers(*cells.numbers(chunk, numeric), chunk.weights)
    return ValueCounts(numbers, answers, float(chunk.weights.sum()))


def _both(left: ValueCounts, right: ValueCounts) -> ValueCounts:
    column, value, weight = map(
        np.concatenate, zip(left.numbers[:3], right.numbers[:3], strict=True)
    )
    return ValueCounts(
        _tally(column, value, weight, left.numbers.many | right.numbers.many),
        {c: _both_answers(answers, right.answers[c]) for c, answers in left.answers.items()},
        left.weight + right.weight,
    )


def _count_numbers(values: np.ndarray, gaps: np.ndarray | None, weights: np.ndarray) -> Numbers:
    """Count only the cells that differ from a typical value: in sparse data they are few."""
    n_rows, n_columns = values.shape
    many = np.zeros(n_columns, dtype=bool)
    if n_rows == 0 or n_columns == 0:
        return Numbers(np.empty(0, np.intp), np.empty(0), np.empty(0), many)
    if values.dtype.kind == "f":
        peek = np.sort(values[:_PEEK_ROWS], axis=0)
        many = (peek[1:] > peek[:-1]).sum(0) > 2 * MAX_DISTINCT_NUMBERS
    a, b, c = values[0], values[n_rows // 2], values[-1]
    typical = np.where(b == c, b, a)
    differs = values != typical
    if gaps is not None:
        differs &= ~gaps
    # Once an eighth of the cells differ, counting them all is quicker than picking them out.
    if many.any():
        differs &= ~many
    elif np.count_nonzero(differs) > values.size / 8 and (
        ratings := _count_ratings(values, gaps, weights)
    ):
        return ratings
    # Walking in memory order saves a transposed copy.
    if differs.flags.c_contiguous:
        row, column = np.divmod(np.flatnonzero(differs), n_columns)
    else:
        column, row = np.divmod(np.flatnonzero(differs.T), n_rows)
    unusual = weights[row]
    usual = weights.sum() - np.bincount(column, unusual, n_columns)
    n_usual = n_rows - np.bincount(column, minlength=n_columns)
    if gaps is not None:
        usual, n_usual = usual - np.einsum("r,rc->c", weights, gaps), n_usual - gaps.sum(0)
    shown = np.flatnonzero((n_usual > 0) & ~many)
    return _tally(
        np.concatenate([column, shown]),
        np.concatenate([values[row, column], typical[shown]]),
        np.concatenate([unusual, usual[shown]]),
        many,
    )


def _count_ratings(
    values: np.ndarray, gaps: np.ndarray | None, weights: np.ndarray
) -> Numbers | None:
    """Count every cell by its distance from the lowest, or None unless all are small and whole."""
    with np.errstate(invalid="ignore"):
        codes = values.astype(np.int8)
    agrees = codes == values
    if not (agrees if gaps is None else agrees | gaps).all():
        return None
    low, high = int(codes.min()), int(codes.max())
    span = high - low + 2  # the last code is for gaps
    if span > len(values):
        return None
    if span <= _FEW_POINTS and (weights == 1).all():
        totals: np.ndarray = np.zeros((values.shape[1], span))
        for point in range(span - 1):
            is_point = codes == low + point if gaps is None else (codes == low + point) & ~gaps
            totals[:, point] = is_point.view(np.uint8).sum(0, np.uint16)  # a chunk has fewer rows
    else:
        keys = np.subtract(codes, low, dtype=np.intp)
        if gaps is not None:
            keys[gaps] = span - 1
        keys += np.arange(values.shape[1]) * span
        cell_weights = np.full_like(keys, weights[:, None], dtype=np.float64).ravel("K")
        totals = np.bincount(keys.ravel("K"), cell_weights, span * keys.shape[1]).reshape(-1, span)
    column, code = np.nonzero(totals[:, :-1])
    return _tally(column, code + low, totals[column, code], np.zeros(len(totals), dtype=bool))


def _tally(column: np.ndarray, value: np.ndarray, weight: np.ndarray, many: np.ndarray) -> Numbers:
    codes, distinct = pd.factorize(value, sort=True)
    keys = column * len(distinct) + codes
    if len(many) * len(distinct) <= 8 * len(keys):  # a table this small beats a sort
        totals = np.bincount(keys, weight)
        keys = np.flatnonzero(totals)
        totals = totals[keys]
    else:
        keys, lines = np.unique(keys, return_inverse=True)
        totals = np.bincount(lines, weight, len(keys))
    column, codes = np.divmod(keys, max(len(distinct), 1))
    many = many | (np.bincount(column, minlength=len(many)) > MAX_DISTINCT_NUMBERS)
    few = ~many[column]
    return Numbers(column[few], distinct[codes[few]].astype(np.float64), totals[few], many)


def _count_answers(chunk: Chunk, cells: Cells, column: int) -> Answers:
    codes, keys, spellings = cells.answers(chunk, column)
    totals = np.bincount(codes + 1, chunk.weights, len(keys) + 1)[1:]
    seen = np.flatnonzero(totals)
    words = _first_few({keys[code] for code in seen[np.isnan(key_values(keys))[seen]]})
    lines = (((keys[code], spellings[code]), totals[code]) for code in seen)
    return _answers(lines, 0.0, words)


def _both_answers(left: Answers, right: Answers) -> Answers:
    lines = [*left.spellings.items(), *right.spellings.items()]
    return _answers(lines, left.rest + right.rest, _first_few({*left.words, *right.words}))


def _first_few(words: set[str]) -> list[str]:
    return sorted(words & MARKS) + heapq.nsmallest(MAX_STRAY_WORDS + 1, words - MARKS)


def _answers(lines: Iterable[tuple[Any, float]], rest: float, words: list[str]) -> Answers:
    spellings: Counter[Any] = Counter()
    for spelled, weight in lines:
        spellings[spelled] += weight  # type: ignore[assignment]
    if len(spellings) <= _MOST_ANSWERS:
        return Answers(dict(spellings), rest, words)
    kept = dict(spellings.most_common(_MOST_ANSWERS))
    return Answers(dict(kept), rest + spellings.total() - sum(kept.values()), words)
