"""Rows that are no answers, and the weights that keep them out of a fit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.batteries import Battery
from corexq.inputs.table.relations import correlations
from corexq.inputs.table.sample import MOST_COMPARED, RowReader, TableSample
from corexq.stream.hashing import hash_dense_rows

_HARMLESS = 0.01  # a smaller share of rows moves no column
_FEWEST_IDLE = 8  # rows; fewer may be chance
_FEWEST_ITEMS = 8  # on a shorter scale, many honest people give one answer throughout
_SAME = 0.9  # of a row's answers: a straight-liner may slip once in ten
_SIMULATED_ROWS = 4_000
_EXCESS = 8  # real tables have up to a few times the straight lines that a normal model expects
_REVERSED = 0.15  # a negative correlation beyond this is no accident of the wording
_HONEST_EXTREMES = 0.03  # of the rows; twice what the Dirty Dozen has at its top
_HONEST_TWINS = 0.15  # of the rows: in records, unlike surveys, two cases are often alike
_FEWEST_DISTINCT = 30  # so many rows never all repeat alike by chance
_MOST_PASTES = 20  # more are the repeats of a designed experiment
_MOST_ROWS = 1_000_000  # finding copies takes about 50 bytes a row
_QUARTERS = 4
_FIRST_LOOK = 24  # columns in which rows seldom agree by chance


class StraightLines(NamedTuple):
    columns: list[int]
    answers: np.ndarray  # as the reader numbers them


class Copies(NamedTuple):
    columns: list[int]
    hashes: np.ndarray  # in order
    counts: np.ndarray


@dataclass(frozen=True)
class IdleRows:
    """Straight-liners get no weight, and the copies of a row share one."""

    reader: RowReader
    straight: StraightLines | None
    copies: Copies | None

    def reweighted(self, chunk: Chunk) -> Chunk:
        return chunk.reweighted(chunk.weights * np.prod(self._shares(chunk), axis=0))

    def counts(self, chunk: Chunk) -> np.ndarray:
        """How many of the rows are straight-liners, and how many are spare copies."""
        is_answer, share = self._shares(chunk)
        return np.array([(1 - is_answer).sum(), is_answer @ (1 - share)])

    def _shares(self, chunk: Chunk) -> np.ndarray:
        shares = np.ones((2, len(chunk.weights)))
        if self.straight:
            cells = self.reader.values(chunk, self.straight.columns)
            shares[0] = ~_on_lines(cells, self.straight.answers).any(0)
        if self.copies:
            hashes = _hashes(self.reader.values(chunk, self.copies.columns))[:, 0]
            lines = self.copies.hashes.searchsorted(hashes).clip(max=len(self.copies.hashes) - 1)
            shares[1] = np.where(
                self.copies.hashes[lines] == hashes, 1 / self.copies.counts[lines], 1
            )
        return shares


def find_straight_lines(battery: Battery, drawn: TableSample, seed: int) -> StraightLines | None:
    """The answers that far more rows give throughout than the battery's correlations explain."""
    if len(battery.items) < _FEWEST_ITEMS or battery.n_points < 3:
        return None
    cells, weights = drawn.take(battery.items), drawn.weights
    answers = np.arange(battery.n_points) + battery.ends[0]
    lines = _on_lines(cells, answers)
    seen, honest = lines @ weights / weights.sum(), ~lines.any(0)
    if seen.sum() < _HARMLESS or honest.sum() < _FEWEST_DISTINCT:
        return None
    cells, weights = cells[honest], weights[honest]
    shares = np.stack([weights @ (cells == answer) for answer in answers])
    shares /= np.maximum(shares.sum(0), 1e-12)
    expected = _on_lines(_simulated(cells, weights, shares, seed) + answers[0], answers).mean(1)
    is_idle = seen > _EXCESS * (expected + 0.5 / _SIMULATED_ROWS)
    is_idle &= shares.mean(1) < 0.5  # an answer that fills most cells fills some rows
    # People with no symptom or no complaint rightly give a scale's end throughout, if it is the
    # usual answer. Unless some items are reversed, so do a few others.
    is_one_way = (correlations(cells, weights) > -_REVERSED).all()
    for end in (0, len(answers) - 1):
        is_idle[end] &= np.mean(shares.argmax(0) == end) < 0.5
        is_idle[end] &= not is_one_way or seen[end] > _HONEST_EXTREMES
    if seen[is_idle].sum() < max(_HARMLESS, _FEWEST_IDLE / drawn.weights.sum()):
        return None
    return StraightLines(battery.items, answers[is_idle])


def _on_lines(cells: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """(n_answers, n_rows) whether a row gives that answer nearly throughout."""
    answered = (~np.isnan(cells)).sum(1)
    enough = np.maximum(_SAME * answered, max(_FEWEST_ITEMS, cells.shape[1] / 2))
    if cells.shape[1] < 2 * _FEWEST_ITEMS:  # with few items, one other answer is an opinion
        enough = np.maximum(enough, answered)
    return np.stack([(cells == answer).sum(1) >= enough for answer in answers])


def _simulated(cells: np.ndarray, weights: np.ndarray, shares: np.ndarray, seed: int) -> np.ndarray:
    """Normal scores with the columns' correlations, cut to give each answer its share."""
    # Cutting weakens correlations by about a tenth.
    strengths, axes = np.linalg.eigh(1.1 * correlations(cells, weights) + np.eye(cells.shape[1]))
    root = axes * np.sqrt(strengths.clip(min=0))
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    scores = np.random.default_rng(seed).standard_normal((_SIMULATED_ROWS, len(root))) @ root.T
    return sum(scores > cut for cut in ndtri(shares.cumsum(0)[:-1].clip(0, 1))) + 0.0 * scores


def find_pasted_rows(source: Source, batteries: list[Battery], drawn: TableSample) -> Copies | None:
    """Rows that repeat although no other row comes near them, or a whole table that repeats."""
    reader = drawn.reader
    if source.is_counted or drawn.profiles.weight > _MOST_ROWS:
        return None
    columns = drawn.columns[:MOST_COMPARED]  # the most varied, which tell rows apart best
    hashes = source.chunks.fold(_both_hashes, _row_hashes, reader, columns[:_FIRST_LOOK])
    share = 1 if hashes is None else len(hashes) / drawn.profiles.weight  # a pilot has fewer pairs
    if hashes is None or len(pd.unique(hashes[:, 0])) > len(hashes) * (1 - _HARMLESS * share / 2):
        return None
    hashes = source.chunks.all.fold(_both_hashes, _row_hashes, reader, columns)
    if hashes is None or not len(hashes):
        return None
    _, first, counts = np.unique(hashes[:, 0], return_index=True, return_counts=True)
    hashes = hashes[first]
    if len(counts) < _FEWEST_DISTINCT:
        return None
    pastes = int(np.gcd.reduce(counts))
    spare = np.full(len(counts), pastes if pastes <= _MOST_PASTES else 1)
    is_apart = np.ones(len(counts), dtype=bool)
    for partial in hashes[:, 1:].T:
        _, lines, alike = np.unique(partial, return_inverse=True, return_counts=True)
        is_apart &= alike[lines] == 1
    is_repeated = counts > spare
    n_items = len(batteries[0].columns) if batteries else 0
    has_items = n_items >= max(_FEWEST_ITEMS, len(drawn.related(drawn.columns)) / 2)
    # A table that was expanded from counts, or resampled, repeats rows every number of times.
    *_, second, commonest = np.sort(np.bincount(counts)) / len(counts)
    is_expanded = commonest + second < 0.93 or (commonest < 0.6 and not has_items)
    if is_repeated.any() and not is_expanded and len(drawn.columns) >= _FEWEST_ITEMS:
        # Where chance repeats rows, it makes near misses too. Then only a large pile is pasted.
        is_chance = is_apart[is_repeated].mean() < 0.6
        is_pile = counts >= max(10, _HARMLESS * counts.sum())
        spare = np.where(is_apart & (is_pile | (not is_chance)), counts, spare)
    least = max((_HARMLESS if has_items else _HONEST_TWINS) * counts.sum(), _FEWEST_IDLE)
    if (counts - counts / spare).sum() < least:
        return None
    return Copies(columns, hashes[spare > 1, 0], spare[spare > 1])


def _row_hashes(chunk: Chunk, reader: RowReader, columns: list[int]) -> np.ndarray | None:
    values = reader.values(chunk, columns)
    return _hashes(values)[~np.isnan(values).all(1)]


def _hashes(values: np.ndarray) -> np.ndarray:
    """Of each row: its hash, and those without each quarter of its columns."""
    parts = np.stack([hash_dense_rows(values[:, q::_QUARTERS], q) for q in range(_QUARTERS)], 1)
    whole = parts.sum(1, keepdims=True)
    return np.hstack([whole, whole - parts])


def _both_hashes(left: np.ndarray | None, right: np.ndarray | None) -> np.ndarray | None:
    if left is None or right is None or len(left) + len(right) > _MOST_ROWS:
        return None
    return np.concatenate([left, right])
