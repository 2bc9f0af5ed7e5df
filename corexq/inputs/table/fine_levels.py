"""Reading columns in bins that are fine enough to place a row on a curve."""

from dataclasses import replace

import numpy as np

from corexq.common.binning import mid_quantiles
from corexq.engine.back_ends.curves.cells import Cells
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.encoding import Coding, Encoder
from corexq.inputs.table.profiling import Profile, Profiles
from corexq.stream.sampling import DenseRows, rows_within_budget, sample

_MOST_BINS = 40  # narrower ones would be lost in the noise of any real column
_VALUES_PER_BIN = 5
_EVEN = 0.15  # the share of the cuts' spacing that is even; the rest crowds into the tails
_ROWS = 5_000  # nearly a hundred for each point of a curve


class FineSample:
    """A sample of a table's rows in fine levels, which is drawn when it is first needed."""

    def __init__(self, source: Source, encoder: Encoder, profiles: Profiles, seed: int) -> None:
        self._source, self._encoder, self._seed = source, encoder, seed
        self._profiles = list(profiles.usable.values())
        self._rows: DenseRows | None = None

    def encoder(self, columns: np.ndarray) -> Encoder:
        """For some of the usable columns."""
        codings = [_finer(self._encoder.codings[c], self._profiles[c]) for c in columns]
        return replace(self._encoder, codings=codings)

    def cells(self, columns: np.ndarray) -> Cells:
        if self._rows is None:
            count = len(self._profiles)
            levels = self._source.chunks.map(_levels, self.encoder(np.arange(count)))
            size = rows_within_budget(count, _ROWS) * self._source.unit
            self._rows = sample(levels, size, self._seed)
        steps = map(_steps, self.encoder(columns).codings, (self._profiles[c] for c in columns))
        return Cells(self._rows.values[:, columns].astype(np.intp), self._rows.weights, list(steps))


def _levels(chunk: Chunk, encoder: Encoder) -> DenseRows:
    return DenseRows(encoder.levels(chunk).astype(np.float64), chunk.weights)


def _finer(coding: Coding, profile: Profile) -> Coding:
    """Bins are narrowest by share in the tails, where a few rows stand for a long stretch."""
    if coding.kind != "continuous" or coding.answers:
        return coding
    even = np.linspace(0, 1, np.clip(len(profile.values) // _VALUES_PER_BIN, 8, _MOST_BINS) + 1)
    shares = _EVEN * even + (1 - _EVEN) * (1 - np.cos(np.pi * even)) / 2
    ends = np.searchsorted(mid_quantiles(profile.weights), shares[1:-1])
    ends = np.unique(ends.clip(1, len(profile.values) - 1))
    cuts = profile.values[ends - 1] / 2 + profile.values[ends] / 2
    return coding._replace(values=(float(profile.values[0]), *cuts.tolist()), implicit=1)


def _steps(coding: Coding, profile: Profile) -> np.ndarray:
    """The distances between a column's levels, or NaN if they have no order."""
    if coding.kind == "categorical":
        return np.full(coding.n_levels - 1, np.nan)
    if coding.answers:
        return np.ones(coding.n_levels - 1)
    if coding.kind != "continuous":
        return np.diff(coding.values)
    bins = np.searchsorted(coding.values[1:], profile.values, "right")
    sums, totals = (
        np.bincount(bins, w, coding.n_levels)
        for w in (profile.weights * profile.values, profile.weights)
    )
    return np.diff(sums / totals.clip(min=1e-300))
