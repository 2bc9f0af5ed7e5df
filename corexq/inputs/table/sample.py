"""A sample of rows as numbers, which shows how a table's columns behave."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from corexq.common.cells import answer_key
from corexq.common.roles import MAX_SCALE_POINTS
from corexq.common.wording import word_ranks
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.cells import Cells, as_floats
from corexq.inputs.table.pilot import some_rows
from corexq.inputs.table.profiling import Profiles
from corexq.inputs.table.relations import closest, is_clear, strongest
from corexq.inputs.table.scales import shared_scales

MOST_COMPARED = 300  # columns; a rule that needs all their pairs takes the most related ones
LEAST_LINK = 0.2  # an item correlates at least so much with its closest fellow
_ROWS = 3_000  # places a correlation to within 0.02
_CELLS = 20_000_000
_SEARCHED_ROWS = 400  # enough to tell which of thousands of columns deserve a closer look
_TAIL = 200  # one value in so many, at each end, may be an outlier
_ORDERING_COLUMNS = 20  # enough to order a scale's answers, at a cost that grows as their square


def draw_rows(source: Source, seed: int) -> Chunk:
    """Rows are drawn by their place, so that no column has a say in which."""
    size = np.clip(_CELLS // source.head.shape[1], _SEARCHED_ROWS, _ROWS)
    return some_rows(source, int(size), seed)


@dataclass(frozen=True)
class RowReader:
    """Reads columns as numbers, so that one answer is one number throughout its scale."""

    cells: Cells
    numbering: dict[int, dict[str, int]]  # of each worded column's keys

    def values(self, chunk: Chunk, columns: list[int]) -> np.ndarray:
        """With NaN for gaps. Whole numbers that have none keep their type."""
        is_worded = np.array([c in self.numbering for c in columns], dtype=bool)
        numbers, gaps = self.cells.numbers(chunk, np.array(columns, np.intp)[~is_worded])
        if not is_worded.any():
            return numbers if gaps is None else as_floats(numbers, gaps)
        values = np.empty((len(chunk.weights), len(columns)), order="F")
        values[:, ~is_worded] = as_floats(numbers, gaps)
        for place in np.flatnonzero(is_worded):
            codes, keys, _ = self.cells.answers(chunk, columns[place])
            own = self.numbering[columns[place]]
            values[:, place] = np.array([own.get(key, np.nan) for key in keys] + [np.nan])[codes]
        return values


@dataclass(frozen=True)
class TableSample:
    """The usable columns of some rows. A worded answer is its place on its scale."""

    profiles: Profiles
    reader: RowReader
    columns: list[int]  # ordered by their counts, so that their order in the table decides nothing
    values: np.ndarray
    places: dict[int, int]  # in `values`
    weights: np.ndarray
    scales: dict[tuple[str, ...], list[int]]  # the worded columns, by the keys that they offer
    nominal: set[int]  # the columns whose numbers only tell answers apart

    @classmethod
    def of(cls, rows: Chunk, profiles: Profiles) -> "TableSample":
        usable, names = profiles.usable, profiles.cells.names
        scales = shared_scales({c: p.answers for c, p in usable.items() if p.answers})
        numbering = {c: {key: n for n, key in enumerate(s)} for s in scales for c in scales[s]}
        reader = RowReader(profiles.cells, numbering)
        order = sorted(usable, key=lambda c: (*usable[c].outline(), str(names[c])))
        places = {c: place for place, c in enumerate(usable)}
        nominal = {c for c, p in usable.items() if p.kind == "categorical"}
        values = reader.values(rows, list(usable))
        drawn = cls(profiles, reader, order, values, places, rows.weights, scales, nominal)
        for keys, columns in scales.items():
            drawn._put_in_order(drawn.in_order(columns), keys)
        return drawn

    def without(self, columns: Collection[int]) -> "TableSample":
        kept = [c for c in self.columns if c not in columns]
        return self if len(kept) == len(self.columns) else replace(self, columns=kept)

    def take(self, columns: Iterable[int], rows: slice = slice(None)) -> np.ndarray:
        return self.values[rows][:, [*map(self.places.__getitem__, columns)]].astype(
            float, copy=False
        )

    def in_order(self, columns: Iterable[int]) -> list[int]:
        return sorted(columns, key=self._ranks.__getitem__)

    def related(self, columns: Iterable[int], most: int | None = MOST_COMPARED) -> list[int]:
        """Those that go with some other column; of many, those that do so the most."""
        links = self.links
        found = self.in_order(c for c in columns if links[c] >= LEAST_LINK)
        return [found[place] for place in strongest(np.array([*map(links.get, found)]), most)]

    @cached_property
    def links(self) -> dict[int, float]:
        """The size of each column's clearest correlation, or 0 if that may be chance."""
        return {c: link for c, (link, _) in self.closest.items()}

    @cached_property
    def closest(self) -> dict[int, tuple[float, int]]:
        """Each column's link, and the column that it is with."""
        found: dict[int, tuple[float, int]] = {c: (0.0, c) for c in self.columns}
        columns, is_wide = np.array(self.columns), len(self.columns) > MOST_COMPARED
        # A wide table is searched in a few rows, and its most related columns again in all.
        for step in [max(len(self.weights) // _SEARCHED_ROWS, 1)] * is_wide + [1] * bool(found):
            rows = slice(None, None, step)
            links, partners, n_pairs = closest(
                self.tamed(columns.tolist(), rows), self.weights[rows]
            )
            clear = is_clear(links, n_pairs, len(found))
            pairs = zip(links[clear].tolist(), columns[partners[clear]].tolist(), strict=True)
            found.update(zip(columns[clear].tolist(), pairs, strict=True))
            columns = columns[strongest(links**2 * n_pairs, MOST_COMPARED)]
        return found

    def tamed(self, columns: Iterable[int], rows: slice = slice(None)) -> np.ndarray:
        """As `take`, with the outliers of measurements pulled in."""
        values = self.take(columns, rows)
        is_long = np.fmax.reduce(values) - np.fmin.reduce(values) > MAX_SCALE_POINTS
        is_long &= len(values) > _TAIL
        ranked = np.sort(values[:, is_long], axis=0)
        last = (~np.isnan(ranked)).sum(0) - 1
        limits = np.take_along_axis(ranked, np.stack([last // _TAIL, last - last // _TAIL]), 0)
        values[:, is_long] = values[:, is_long].clip(*limits)
        return values

    @cached_property
    def _ranks(self) -> dict[int, int]:
        return {c: rank for rank, c in enumerate(self.columns)}

    def _put_in_order(self, columns: list[int], keys: tuple[str, ...]) -> None:
        """By a declared order, or else by the words, or else by how the answers behave."""
        codes, ranks = self.take(columns), word_ranks(keys)
        fullest = max((self.profiles.usable[c] for c in columns), key=lambda p: len(p.answers))
        if fullest.kind == "ordinal":
            ranks = np.array([[*map(answer_key, fullest.answers)].index(key) for key in keys])
        elif len(columns) == 1:
            if np.isnan(ranks).all():
                return
            ranks = np.nan_to_num(ranks, nan=np.nanmedian(ranks))
        elif np.isnan(ranks).any():
            chosen = strongest(closest(codes, self.weights)[0], _ORDERING_COLUMNS)
            ranks = _ranks_by_behaviour(codes[:, chosen], self.weights, len(keys))
        places = ranks.argsort(kind="stable").argsort()
        lookup, numbering = np.append(places, np.nan), dict(zip(keys, places.tolist(), strict=True))
        for c, own in zip(columns, np.nan_to_num(codes, nan=-1).astype(int).T, strict=True):
            self.values[:, self.places[c]], self.reader.numbering[c] = lookup[own], numbering
        self.nominal.difference_update(columns)


def _ranks_by_behaviour(codes: np.ndarray, weights: np.ndarray, n_answers: int) -> np.ndarray:
    """The one score per answer that carries the most of the dependence between columns."""
    chosen = codes[:, :, None] == np.arange(n_answers)
    spreads = np.sqrt(np.einsum("r,rca->a", weights, chosen) + 1e-9)
    shares = np.einsum("r,rca->ca", weights, chosen) / weights.sum()
    centred = ((chosen - shares) / spreads).reshape(len(codes), -1)
    pairs = (centred.T * weights @ centred).reshape(*shares.shape, *shares.shape)
    pairs[np.arange(len(shares)), :, np.arange(len(shares))] = 0
    return np.linalg.eigh(np.einsum("iajb,icjb->ac", pairs, pairs))[1][:, -1] / spreads
