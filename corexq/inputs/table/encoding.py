"""Turning a table's cells into levels: a level per answer, or per quantile bin."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from corexq.common.binning import bin_starts, quantile_bins
from corexq.common.cells import answer_key
from corexq.common.options import listed
from corexq.common.warning import warn
from corexq.engine.tables.levels import Layout
from corexq.inputs.sources import Chunk
from corexq.inputs.table.cells import FEW_ROWS, Cells
from corexq.inputs.table.profiling import MAX_LEVELS, Profile, Profiles
from corexq.stream.batch import Batch
from corexq.stream.rows import cached_blocks

OTHER = "(other)"
_LEAST_KNOWN = 0.5  # of a column's answers; new rows with fewer come from another kind of export
# A scale whose last value is seen this seldom goes on beyond it, as counts do.
_THIN_TAIL_ROWS = 5
_THIN_TAIL_SHARE = 0.02
_DENSE = 0.1  # with more of the cells to store, numbering them all beats picking them out


class Coding(NamedTuple):
    """How one column is encoded. Level 0 is "missing"."""

    position: int
    kind: str
    implicit: int
    values: tuple[float, ...]  # of numbers: each level's value, or each bin's lowest value
    answers: tuple[str, ...]  # of text
    levels: tuple[int, ...]  # of text: each answer's level, then perhaps that of any other answer
    open_ends: tuple[bool, bool]  # of ordinal numbers: whether lower, and higher, ones may come

    @property
    def n_levels(self) -> int:
        return len(self.values) or max(self.levels)

    @property
    def other(self) -> int:
        """The level of an answer that is not listed."""
        return self.levels[-1] if len(self.levels) > len(self.answers) else 0

    def nearest(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The levels of numbers that are not listed, and which of them differ only by rounding."""
        ladder = np.array(self.values)
        places = np.searchsorted((ladder[1:] + ladder[:-1]) / 2, values)
        same = np.isclose(values, ladder[places], rtol=1e-6, atol=0)
        low, high = self.open_ends
        beyond = (low & (values < ladder[-1])) | (high & (values > ladder[0]))
        return np.where(same | beyond, places + 1, 0), same

    def mirrored(self, top: float) -> "Coding":
        """For the same numbers taken from `top`."""
        values = [top - value for value in reversed(self.values)]
        if self.kind == "continuous":  # a bin now starts just past the cut where it ended
            values = [values[0] - 1, *np.nextafter(values[:-1], np.inf).tolist()]
        implicit = self.implicit and self.n_levels + 1 - self.implicit
        return self._replace(
            values=tuple(values), implicit=implicit, open_ends=self.open_ends[::-1]
        )

    def level_names(self) -> list[str]:
        if self.kind == "continuous":
            return range_names(self.values)
        names = [f"{value:.15g}" for value in self.values] or [""] * self.n_levels
        for answer, level in zip((*self.answers, OTHER), self.levels, strict=False):
            names[level - 1] = (
                f"{names[level - 1].removesuffix(', …')}, …" if names[level - 1] else answer
            )
        return names


@dataclass(frozen=True)
class Encoder:
    cells: Cells
    codings: list[Coding]

    @classmethod
    def of(cls, profiles: Profiles, n_bins: int) -> "Encoder":
        own, total = profiles.usable, profiles.weight
        found = _in_bins({c: p for c, p in own.items() if p.kind == "continuous"}, n_bins)
        codings = [found.get(c) or _coding(c, p, total) for c, p in own.items()]
        return cls(profiles.cells, codings)

    @cached_property
    def layout(self) -> Layout:
        return Layout(
            torch.tensor([coding.n_levels + 1 for coding in self.codings], dtype=torch.int64),
            torch.tensor([coding.implicit for coding in self.codings], dtype=torch.int64),
            torch.tensor(
                [coding.kind != "categorical" for coding in self.codings], dtype=torch.bool
            ),
        )

    def batch(self, chunk: Chunk, device: str, without: np.ndarray | None = None) -> Batch:
        """`without` has the places of any columns that are to count as gaps."""
        levels = self.levels(chunk)
        if without is not None:
            levels[:, without] = 0
        is_stored = levels != self._implicit
        indptr = np.zeros(len(levels) + 1, np.int32)
        if np.count_nonzero(is_stored) > _DENSE * levels.size:
            np.einsum("rc->r", is_stored.view(np.uint8), dtype=np.int32).cumsum(out=indptr[1:])
            blocks = cached_blocks(*levels.shape)
            indices = np.concatenate(
                [(levels[rows] + self._starts).compress(is_stored[rows].ravel()) for rows in blocks]
            )
        else:
            rows, columns = np.divmod(stored := np.flatnonzero(is_stored), levels.shape[1])
            indices = self._starts[columns] + levels.ravel()[stored]
            np.bincount(rows, minlength=len(levels)).cumsum(out=indptr[1:])
        entries = (np.ones(len(indices), dtype=bool), indices, indptr)
        return Batch(
            sparse.csr_array(entries, (len(levels), self.layout.n_levels)), chunk.weights, device
        )

    def levels(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_usable_columns) uint8, with a warning for answers not seen in training."""
        levels = np.zeros((len(chunk.weights), len(self.codings)), dtype=np.uint8)
        unseen: dict[Any, Any] = {}
        for places, positions, ladder, binned in self._number_blocks:
            values, gaps = self.cells.numbers(chunk, positions)
            block = _binned(values, ladder) if binned else _matched(values, ladder)
            if not binned and not block.all():
                strange = block == 0 if gaps is None else (block == 0) & ~gaps
                for c in np.flatnonzero(strange.any(0)):
                    coding, odd = self.codings[places[c]], values[strange[:, c], c]
                    block[strange[:, c], c], same = coding.nearest(odd)
                    if not same.all():
                        unseen[self.cells.names[coding.position]] = odd[same.argmin()].item()
            if gaps is not None:
                block *= ~gaps
            levels[:, slice(None) if len(places) == len(self.codings) else places] = block
        foreign: dict[Any, str] = {}
        n_answered = 0
        if len(levels) <= FEW_ROWS and self._answer_levels and isinstance(chunk.data, pd.DataFrame):
            chunk = chunk._replace(data=chunk.data.to_numpy(object))
        for place, level_of in self._answer_levels.items():
            position, other = self.codings[place].position, self.codings[place].other
            codes, keys, spellings = self.cells.answers(chunk, position)
            levels[:, place] = np.array([level_of.get(key, other) for key in keys] + [0])[codes]
            for code in codes[(levels[:, place] == 0) & (codes >= 0)][:1]:
                unseen[self.cells.names[position]] = spellings[code]
            if len(given := codes[codes >= 0]) and not other:  # which may be most of its answers
                n_answered += 1
                if np.array([key in level_of for key in keys])[given].mean() < _LEAST_KNOWN:
                    foreign[self.cells.names[position]] = spellings[given[0]]
        if len(foreign) > max(n_answered, len(self.codings) / 2) / 2 and len(foreign) > 2:
            name, answer = next(iter(foreign.items()))
            known = self.codings[[self.cells.names[c.position] for c in self.codings].index(name)]
            raise ValueError(
                f"The answers in {listed(foreign, 3)} are not those that the model was fitted to: "
                f"{name!r} has {answer!r}, but had {listed(known.answers, 5)}. Export the data as "
                "before, with the answers' words or their numbers."
            )
        warn_of_unseen(unseen)
        return levels

    @cached_property
    def _implicit(self) -> np.ndarray:
        return self.layout.implicit.numpy().astype(np.uint8)

    @cached_property
    def _starts(self) -> np.ndarray:
        return self.layout.starts.numpy().astype(np.int32)

    @cached_property
    def _answer_levels(self) -> dict[int, dict[str, int]]:
        return {
            place: dict(zip(map(answer_key, coding.answers), coding.levels, strict=False))
            for place, coding in enumerate(self.codings)
            if coding.answers
        }

    @cached_property
    def _number_blocks(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray, bool]]:
        """Numeric columns that are encoded alike, with their values as (n_levels, n_columns)."""
        alike: dict[tuple[bool, int], list[int]] = {}
        for place, coding in enumerate(self.codings):
            if coding.values:
                alike.setdefault((coding.kind == "continuous", coding.n_levels), []).append(place)
        return [
            (
                np.array(places),
                np.array([self.codings[place].position for place in places]),
                np.array([self.codings[place].values for place in places]).T.copy(),
                binned,
            )
            for (binned, _), places in alike.items()
        ]


def _binned(values: np.ndarray, ladder: np.ndarray) -> np.ndarray:
    levels = np.ones_like(values, dtype=np.uint8)
    for lowest in ladder[1:]:
        levels += (values >= lowest).view(np.uint8)
    return levels


def _matched(values: np.ndarray, ladder: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        native = ladder.astype(values.dtype)
    # Comparing small integers as they are is many times faster than as floats.
    ladder = native if (native == ladder).all() else ladder
    if ladder.dtype.kind in "iu" and (np.diff(ladder, axis=0) == 1).all():
        steps = (values - ladder[0]).view(f"u{values.itemsize}")  # a lower value wraps round
        steps += 1
        if steps.max(initial=0) > len(ladder):
            steps *= steps <= len(ladder)
        return steps.astype(np.uint8, copy=False)
    levels = np.zeros_like(values, dtype=np.uint8)
    for level, value in enumerate(ladder, 1):
        levels += (values == value).view(np.uint8) * np.uint8(level)
    return levels


def _coding(position: int, profile: Profile, total: float) -> Coding:
    """A level for each answer, unless they are too many."""
    shares, levels = profile.weights, np.arange(len(profile.weights))
    if len(shares) > MAX_LEVELS:
        levels = np.unique(quantile_bins(shares, MAX_LEVELS), return_inverse=True)[1]
        shares = np.bincount(levels, shares)
    implicit = 0 if total - shares.sum() > shares.max() else int(shares.argmax()) + 1
    thin = min(_THIN_TAIL_ROWS, _THIN_TAIL_SHARE * total)
    low, high = (shares[[0, -1]] <= thin).tolist()
    has_ends = len(profile.values) > 2 and profile.kind != "categorical"
    answer_levels = tuple((levels + 1).tolist()) if profile.answers else ()
    listing = (tuple(profile.values.tolist()), profile.answers, answer_levels)
    return Coding(position, profile.kind, implicit, *listing, (low and has_ends, high and has_ends))


def _in_bins(profiles: dict[int, Profile], n_bins: int) -> dict[int, Coding]:
    """The codings of measurements. An empty bin gets no level."""
    if not profiles:
        return {}
    starts, shares = bin_starts([profile.weights for profile in profiles.values()], n_bins)
    values = np.concatenate([profile.values for profile in profiles.values()])
    lowest, is_used = values.take(starts, mode="clip").tolist(), shares > 0
    fullest = is_used.cumsum(1)[np.arange(len(shares)), shares.round(6).argmax(1)].tolist()
    return {
        c: Coding(c, "continuous", implicit, tuple(compress(own, used)), (), (), (False, False))
        for c, implicit, own, used in zip(profiles, fullest, lowest, is_used.tolist(), strict=True)
    }


def warn_of_unseen(unseen: dict[Any, Any]) -> None:
    """`unseen` has an example by the name of each column."""
    for name, answer in list(unseen.items())[:1]:
        warn(
            f"Answers not seen in training, such as {answer!r} in {name!r}, are treated as "
            f"missing in {listed(unseen)}, or as the nearest value if the column is a count."
        )


def range_names(lowest: tuple[float, ...]) -> list[str]:
    """Of the bins that start at these values."""
    cuts = _short_numbers(lowest[1:])
    between = [f"{low} to {high}" for low, high in pairwise(cuts)]
    return [f"under {cuts[0]}", *between, f"{cuts[-1]} and up"]


def _short_numbers(values: tuple[float, ...]) -> list[str]:
    """With four digits, or as many more as tell them apart, and no exponent for large ones."""
    for digits in range(4, 18):
        rounded = [float(f"{value:.{digits}g}") for value in values]
        if len(set(rounded)) == len(values):
            break
    return [repr(value).removesuffix(".0") for value in rounded]
