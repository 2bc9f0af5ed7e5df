"""Rows that were pasted in more than once."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.batteries import Battery
from corexq.inputs.table.leanings import varied
from corexq.inputs.table.sample import MOST_COMPARED, RowReader, TableSample
from corexq.inputs.table.straight_liners import FEWEST_ITEMS, FEWEST_ROWS, HARMLESS
from corexq.stream.hashing import hash_dense_rows

_HONEST_TWINS = 0.15  # of the rows: in records, unlike surveys, two cases are often alike
_FEWEST_DISTINCT = 30  # so many rows never all repeat alike by chance
_MOST_PASTES = 20  # more are the repeats of a designed experiment
_MOST_ROWS = 1_000_000  # finding copies takes about 50 bytes a row
_FIRST_LOOK = 20  # columns in which rows seldom agree by chance


class Duplicates(NamedTuple):
    reader: RowReader
    columns: list[int]
    hashes: np.ndarray  # in order
    counts: np.ndarray

    def shares(self, chunk: Chunk) -> np.ndarray:
        """The copies of a row share one row's weight."""
        hashes = _hashes(self.reader.values(chunk, self.columns))[:, 0]
        lines = self.hashes.searchsorted(hashes).clip(max=len(self.hashes) - 1)
        return np.where(self.hashes[lines] == hashes, 1 / self.counts[lines], 1)


def find_duplicates(source: Source, drawn: TableSample, scale: Battery | None) -> Duplicates | None:
    """Rows that repeat although no other row comes near them, or a whole table that repeats.

    `scale` is the main battery, if the table is a survey.
    """
    reader, n_rows = drawn.reader, drawn.profiles.weight
    if source.is_counted or n_rows > _MOST_ROWS:
        return None
    columns = drawn.columns[:MOST_COMPARED]  # the most varied, which tell rows apart best
    first = np.concatenate(source.chunks.sum(_first_look, reader, columns[:_FIRST_LOOK]))
    # A pilot of the rows holds both copies of only some.
    if 1 - len(pd.unique(first)) / len(first) < HARMLESS / 2 * min(len(first) / n_rows, 1):
        return None
    hashes = np.concatenate(source.chunks.all.sum(_row_hashes, reader, columns, scale))
    _, first, counts = np.unique(hashes[:, 0], return_index=True, return_counts=True)
    hashes, is_extreme = hashes[first, :-1], hashes[first, -1] > 0
    if len(counts) < _FEWEST_DISTINCT:
        return None
    pastes = int(np.gcd.reduce(counts))
    spare = np.full(len(counts), pastes if pastes <= _MOST_PASTES else 1)
    is_apart = np.ones(len(counts), dtype=bool)
    for partial in hashes[:, 1:].T:
        _, lines, alike = np.unique(partial, return_inverse=True, return_counts=True)
        is_apart &= alike[lines] == 1
    is_repeated = (counts > spare) & ~is_extreme
    # A table that was expanded from counts, or resampled, repeats rows every number of times.
    *_, second, commonest = np.sort(np.bincount(counts)) / len(counts)
    is_expanded = commonest + second < 0.93 or (commonest < 0.6 and not scale)
    if is_repeated.any() and not is_expanded and len(drawn.columns) >= FEWEST_ITEMS:
        # Where chance repeats rows, it makes near misses too. Then only a large pile is pasted.
        is_chance = is_apart[is_repeated].mean() < 0.6
        is_pile = counts >= max(10, HARMLESS * counts.sum())
        spare = np.where(is_apart & is_repeated & (is_pile | (not is_chance)), counts, spare)
    least = max((HARMLESS if scale else _HONEST_TWINS) * counts.sum(), FEWEST_ROWS)
    if (counts - counts / spare).sum() < least:
        return None
    return Duplicates(reader, columns, hashes[spare > 1, 0], spare[spare > 1])


def _first_look(chunk: Chunk, reader: RowReader, columns: list[int]) -> list[np.ndarray]:
    return [hash_dense_rows(reader.values(chunk, columns), 0)]


def _row_hashes(
    chunk: Chunk, reader: RowReader, columns: list[int], scale: Battery | None
) -> list[np.ndarray]:
    """With a last column for the rows at the scale's ends throughout, as the healthy all are."""
    values, is_extreme = reader.values(chunk, columns), np.zeros(len(chunk.weights), np.uint64)
    if scale and scale.items:
        cells = reader.values(chunk, scale.items)
        is_end = np.isin(cells, scale.ends) | np.isnan(cells)
        is_extreme[:] = is_end.all(1) if scale.n_points > 2 else ~varied(cells)
    return [np.column_stack([_hashes(values), is_extreme])[~np.isnan(values).all(1)]]


def _hashes(values: np.ndarray) -> np.ndarray:
    """Of each row: its hash, and those without each quarter of its columns."""
    parts = np.stack([hash_dense_rows(values[:, q::4], q) for q in range(4)], 1)
    whole = parts.sum(1, keepdims=True)
    return np.hstack([whole, whole - parts])
