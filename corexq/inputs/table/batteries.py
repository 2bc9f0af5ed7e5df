"""Batteries: columns that offer the same scale, and a sample of rows that shows how they behave."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from corexq.common.cells import answer_key
from corexq.common.roles import MAX_SCALE_POINTS
from corexq.common.wording import word_ranks
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.cells import Cells
from corexq.inputs.table.off_scale import scale_ends
from corexq.inputs.table.profiling import Profile, Profiles
from corexq.inputs.table.scales import shared_scales
from corexq.stream.sampling import DenseRows, sample

FEWEST_SHARING = 3  # columns; two may have the same answers by chance
_SAMPLE_ROWS = 3_000  # places a correlation to within 0.02
_LEAST_LINK = 0.2  # an item correlates at least so much with its closest fellow
_ORDERING_COLUMNS = 20  # enough to order a scale's answers, at a cost that grows as their square


class Battery(NamedTuple):
    columns: list[int]  # positions in the table
    answers: tuple[str, ...] = ()  # keys, if the scale is worded
    ends: tuple[int, int] = (0, 0)  # if it is numbered

    @property
    def n_points(self) -> int:
        return len(self.answers) or self.ends[1] - self.ends[0] + 1


def find_batteries(usable: Mapping[int, Profile]) -> list[Battery]:
    """The groups of columns that share a scale, the largest first."""
    numbered = defaultdict(list)
    for c, profile in usable.items():
        if 0 < len(profile.values) <= MAX_SCALE_POINTS + 3 and not (profile.values % 1).any():
            numbered[scale_ends(profile.values, profile.weights)].append(c)
    scales: dict[tuple[int, int], list[int]] = {}
    for ends in sorted(numbered, key=lambda ends: (-len(numbered[ends]), ends)):
        scale = next((scale for scale in scales if _differ_by_a_point(scale, ends)), ends)
        scales.setdefault(scale, []).extend(numbered[ends])
    worded = shared_scales({c: p.answers for c, p in usable.items() if p.answers})
    found = [Battery(sorted(columns), ends=ends) for ends, columns in scales.items()]
    found += [Battery(sorted(columns), answers) for answers, columns in worded.items()]
    found = [each for each in found if len(each.columns) >= FEWEST_SHARING]
    found = [each for each in found if 2 <= each.n_points <= MAX_SCALE_POINTS + 1]
    return sorted(found, key=lambda battery: -len(battery.columns))


def _differ_by_a_point(a: tuple[int, int], b: tuple[int, int]) -> bool:
    """Nobody may have chosen an item's end point. But yes and no are no part of a longer scale."""
    return abs(a[0] - b[0]) + abs(a[1] - b[1]) == 1 and min(a[1] - a[0], b[1] - b[0]) > 1


@dataclass(frozen=True)
class TableSample:
    """Distinct rows as numbers, with NaN for gaps. A worded answer is its place on its scale."""

    columns: list[int]
    values: np.ndarray
    weights: np.ndarray
    nominal: set[int]  # the columns whose numbers only tell answers apart
    codes: np.ndarray  # the values before worded answers were put in order

    @classmethod
    def of(
        cls, source: Source, profiles: Profiles, batteries: list[Battery], seed: int
    ) -> "TableSample":
        reader = RowReader.of(profiles, batteries)
        hashed = source.chunks.map(_Hashed.of, reader, seed).kept()
        values, weights = cast(DenseRows, sample(cast(Any, hashed), _SAMPLE_ROWS, seed))
        nominal = {c for c, p in profiles.usable.items() if p.kind == "categorical"}
        drawn = cls(
            reader.columns, values + reader.lowest, weights, nominal, values + reader.lowest
        )
        groups = {tuple(each.columns): each.answers for each in batteries if each.answers}
        shared = {c for columns in groups for c in columns}
        for columns, answers in (groups | {(c,): () for c in nominal - shared}).items():
            drawn._put_in_order(list(columns), answers or profiles.usable[columns[0]].answers)
        return drawn

    def places(self, columns: list[int]) -> np.ndarray:
        return np.searchsorted(self.columns, columns)

    def take(self, columns: list[int]) -> np.ndarray:
        return self.values[:, self.places(columns)]

    def answer_codes(self, columns: list[int]) -> np.ndarray:
        """As `take`, but a worded answer is its position in its battery's `answers`."""
        return self.codes[:, self.places(columns)]

    @cached_property
    def correlations(self) -> np.ndarray:
        """Between all columns, by `correlations`. Outliers are pulled in first."""
        values = self.values.copy()
        with np.errstate(invalid="ignore"):
            spans = np.fmax.reduce(values) - np.fmin.reduce(values)
        for place in np.flatnonzero(spans > MAX_SCALE_POINTS):
            limits = np.nanquantile(values[:, place], [0.005, 0.995])
            values[:, place] = values[:, place].clip(*limits)
        return correlations(values, self.weights)

    def _put_in_order(self, columns: list[int], answers: tuple[str, ...]) -> None:
        codes, ranks = self.take(columns), word_ranks(answers)
        if len(answers) < 2 or (np.isnan(ranks).any() and len(columns) == 1):
            return
        if np.isnan(ranks).any():
            ranks = _ranks_by_behaviour(codes[:, :_ORDERING_COLUMNS], self.weights, len(answers))
        places = np.append(ranks.argsort(kind="stable").argsort(), np.nan)
        self.values[:, self.places(columns)] = places[np.nan_to_num(codes, nan=-1).astype(int)]
        self.nominal.difference_update(columns)


@dataclass(frozen=True)
class RowReader:
    """Reads all usable columns as numbers, so that one answer is one number across a battery."""

    cells: Cells
    columns: list[int]
    numbering: dict[int, dict[str, int]]  # of each worded column's keys
    lowest: np.ndarray  # taken off, so that the rows sampled do not depend on where a scale starts

    @classmethod
    def of(cls, profiles: Profiles, batteries: list[Battery]) -> "RowReader":
        usable = profiles.usable
        answers = {c: profile.answers for c, profile in usable.items() if profile.answers}
        answers |= {c: each.answers for each in batteries if each.answers for c in each.columns}
        numbering = {c: {answer_key(a): n for n, a in enumerate(own)} for c, own in answers.items()}
        lowest = {c: each.ends[0] for each in batteries for c in each.columns}
        shifts = np.array([lowest.get(c, 0) for c in usable], dtype=float)
        return cls(profiles.cells, list(usable), numbering, shifts)

    def rows(self, chunk: Chunk) -> DenseRows:
        numeric = np.array([c for c in self.columns if c not in self.numbering], dtype=np.intp)
        values = self.cells.floats(chunk, numeric)
        if self.numbering:
            numbers, values = values, np.empty((len(chunk.weights), len(self.columns)))
            values[:, np.searchsorted(self.columns, numeric)] = numbers
        for c, numbering in self.numbering.items():
            codes, keys, _ = self.cells.answers(chunk, c)
            own = np.array([numbering.get(key, np.nan) for key in keys] + [np.nan])
            values[:, self.columns.index(c)] = own[codes]
        values -= self.lowest
        return DenseRows(values, chunk.weights)


class _Hashed(NamedTuple):
    """A chunk that a sample need not read again but for the rows that it takes."""

    chunk: Chunk
    reader: RowReader
    known_hashes: np.ndarray

    @classmethod
    def of(cls, chunk: Chunk, reader: RowReader, seed: int) -> "_Hashed":
        return cls(chunk, reader, reader.rows(chunk).hashes(seed))

    @property
    def weights(self) -> np.ndarray:
        return self.chunk.weights

    @property
    def nbytes(self) -> int:
        return self.chunk.nbytes

    def hashes(self, seed: int) -> np.ndarray:
        return self.known_hashes

    def take(self, rows: np.ndarray, weights: np.ndarray) -> DenseRows:
        return self.reader.rows(self.chunk.take(rows)._replace(weights=weights))


def is_real(battery: Battery, profiles: Profiles, drawn: TableSample) -> bool:
    """Whether the columns are related ratings, and not counts or codes with the same range."""
    places = drawn.places(battery.columns)
    if np.median(abs(drawn.correlations[np.ix_(places, places)]).max(0)) < _LEAST_LINK:
        return False
    tops = [profiles.usable[c].weights[-1] for c in battery.columns]
    # A count thins out towards its highest value, to a row or two.
    return bool(battery.answers or np.median(tops) >= min(0.01 * profiles.weight, 8))


def standardised(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each column with mean 0 and variance 1, and 0 for gaps."""
    known = ~np.isnan(values)
    answered = np.maximum(weights @ known, 1e-12)
    centred = np.where(known, values, 0)
    centred = (centred - weights @ centred / answered) * known
    return centred / np.sqrt(np.maximum(weights @ centred**2 / answered, 1e-24))


def correlations(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Over the rows that answer both columns; 0 on the diagonal, and where it may be chance."""
    root = np.sqrt(weights)[:, None]
    scores, known = standardised(values, weights) * root, ~np.isnan(values) * root
    n_pairs = np.maximum(known.T @ known, 1e-12)
    found = (scores.T @ scores / n_pairs).clip(-1, 1)
    np.fill_diagonal(found, 0)
    # Four standard errors: of a hundred columns' pairs, less than one gets that far by chance.
    return np.where(found**2 * n_pairs > 16, found, 0)


def _ranks_by_behaviour(codes: np.ndarray, weights: np.ndarray, n_answers: int) -> np.ndarray:
    """The one score per answer that carries the most of the dependence between columns."""
    chosen = codes[:, :, None] == np.arange(n_answers)
    spreads = np.sqrt(np.einsum("r,rca->a", weights, chosen) + 1e-9)
    shares = np.einsum("r,rca->ca", weights, chosen) / weights.sum()
    centred = ((chosen - shares) / spreads).reshape(len(codes), -1)
    pairs = (centred.T * weights @ centred).reshape(*shares.shape, *shares.shape)
    pairs[np.arange(len(shares)), :, np.arange(len(shares))] = 0
    return np.linalg.eigh(np.einsum("iajb,icjb->ac", pairs, pairs))[1][:, -1] / spreads
