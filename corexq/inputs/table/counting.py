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
from corexq.inputs.table.cells import Cells, as_floats
from corexq.stream.rows import Rows

_MOST_ANSWERS = 2_000  # bounds the memory that a column of IDs or free text takes
MAX_STRAY_WORDS = 3  # such as "unknown" and "refused"; more are a part of what was asked
_FEW_POINTS = 16  # comparing every cell with so many beats a tally
_PEEK_ROWS = 64  # enough to see that a measurement has over `MAX_DISTINCT_NUMBERS` values
_Lines = tuple[np.ndarray, np.ndarray, np.ndarray]  # columns, values and weights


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
    return ValueCounts(
        _tally([left.numbers[:3], right.numbers[:3]], left.numbers.many | right.numbers.many),
        {c: _both_answers(answers, right.answers[c]) for c, answers in left.answers.items()},
        left.weight + right.weight,
    )


def _count_numbers(values: np.ndarray, gaps: np.ndarray | None, weights: np.ndarray) -> Numbers:
    """Count only the cells that differ from a typical value: in sparse data they are few."""
    many, rest = np.zeros(values.shape[1], dtype=bool), np.arange(values.shape[1])
    lines = [(rest[:0], np.empty(0), np.empty(0))]
    if not values.size:
        return Numbers(*lines[0], many)
    a, b, c = values[0], values[len(values) // 2], values[-1]
    typical = np.where(b == c, b, a)
    differs = values != typical if gaps is None else (values != typical) & ~gaps
    # Once an eighth of the cells differ, ratings are quicker counted whole than picked out.
    if np.count_nonzero(differs) > values.size / 8:
        peek = np.sort(
            as_floats(values[:_PEEK_ROWS], gaps if gaps is None else gaps[:_PEEK_ROWS]).T
        )
        many = (peek[:, 1:] > peek[:, :-1]).sum(1) >= MAX_DISTINCT_NUMBERS
        if not many.all():
            lines = [_count_ratings(values, gaps, weights)]
        rest = np.setdiff1d(rest[~many], lines[0][0])
        values, differs, typical = values[:, rest], differs[:, rest], typical[rest]
        gaps = gaps if gaps is None else gaps[:, rest]
    # Walking in memory order saves a transposed copy.
    if differs.flags.c_contiguous:
        row, column = np.divmod(np.flatnonzero(differs), max(len(rest), 1))
    else:
        column, row = np.divmod(np.flatnonzero(differs.T), len(values))
    usual = weights.sum() - np.bincount(column, weights[row], len(rest))
    n_usual = len(values) - np.bincount(column, minlength=len(rest))
    if gaps is not None:
        usual, n_usual = usual - np.einsum("r,rc->c", weights, gaps), n_usual - gaps.sum(0)
    lines.append((rest[column], values[row, column], weights[row]))
    lines.append((rest[n_usual > 0], typical[n_usual > 0], usual[n_usual > 0]))
    return _tally(lines, many)


def _count_ratings(values: np.ndarray, gaps: np.ndarray | None, weights: np.ndarray) -> _Lines:
    """Of the columns whose values are a few small whole numbers."""
    with np.errstate(invalid="ignore"):
        codes = values.astype(np.int8)
    agrees = codes == values if gaps is None else (codes == values) | gaps
    low, high = codes.min(0), codes.max(0).astype(int)
    is_rating = agrees.all(0) & (high - low < _FEW_POINTS)
    steps = codes - low if gaps is None else (codes - low) | -gaps.view(np.int8)  # a gap is -1
    totals = np.zeros((len(low), (high - low)[is_rating].max(initial=0) + 1))
    is_even = (weights == 1).all()
    for step, total in enumerate(totals.T):
        given = (steps == step).view(np.uint8)  # a chunk has under 2**16 rows
        total[:] = given.sum(0, np.uint16) if is_even else np.einsum("r,rc->c", weights, given)
    column, point = np.nonzero(totals * is_rating[:, None])
    return column, low[column] + point, totals[column, point]


def _tally(parts: Iterable[_Lines], many: np.ndarray) -> Numbers:
    column, value, weight = map(np.concatenate, zip(*parts, strict=True))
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
