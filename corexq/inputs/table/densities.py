"""The distribution of each column of numbers on its own: ties, a density between them, and tails.

A column is a normal variable z put through a rising curve. Where the curve is flat, a stretch of z
gives one value, which so has a probability of its own.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from corexq.inputs.table.profiling import Profile

_TIED_SHARE, _TIED_ROWS = 0.02, 2.5  # a value with more than both has a probability of its own
_BANDWIDTH = 2.0  # over the fifth root of the rows, the distance in z between knots
_MADE_UP = 0.25  # rows in each tail and between each two knots, so that no number is impossible
_FAR = 1e-15  # the share beyond the ends of a list of answers
_LOG_ROOT_2PI = np.log(2 * np.pi) / 2


class Density(NamedTuple):
    """One column's curve through some knots. It goes on past them at its mean slope."""

    values: np.ndarray
    scores: np.ndarray  # z
    is_whole: bool  # each whole number stands for those that round to it
    is_listed: bool  # it has only the values of its knots

    @property
    def is_smooth(self) -> bool:
        return not self.is_whole and bool(np.diff(self.values).all())

    def bands(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ends of each cell's stretch of z, which may be equal. NaN if it is unlisted."""
        if self.is_whole:
            return self._score(cells.round() - 0.5, "left")[0], self._score(
                cells.round() + 0.5, "left"
            )[0]
        if self.is_listed:
            nearest = self.values[np.searchsorted((self.values[1:] + self.values[:-1]) / 2, cells)]
            cells = np.where(np.isclose(cells, nearest, rtol=1e-6, atol=0), nearest, np.nan)
        low, high = (self._score(cells, side)[0] for side in ("left", "right"))
        return low, np.where(np.isin(cells, self.values[1:][np.diff(self.values) == 0]), high, low)

    def log_chances(self, cells: np.ndarray) -> np.ndarray:
        """Each cell's log probability if it has one, and else its log density."""
        low, high = self.bands(cells)
        smooth = np.log(self._score(cells, "right")[1]) - low**2 / 2 - _LOG_ROOT_2PI
        return np.where(high > low, log_normal_between(low, high), smooth)

    def value_at(self, scores: np.ndarray) -> np.ndarray:
        """The cells that these z give, but none beyond those of the fit."""
        ends = np.ceil(self.values[0]), np.floor(self.values[-1])
        found = np.interp(scores, self.scores, self.values)
        return found.round().clip(*ends) if self.is_whole else found

    def _score(self, cells: np.ndarray, side: str) -> tuple[np.ndarray, np.ndarray]:
        """z, and the curve's slope, on one side of each cell."""
        widths, mean_slope = np.diff(self.values), np.ptp(self.scores) / np.ptp(self.values)
        slopes = np.diff(self.scores) / np.where(widths > 0, widths, 1)
        after = np.searchsorted(self.values, cells, side)  # type: ignore[call-overload]
        slopes = np.concatenate([[mean_slope], slopes.clip(min=1e-300), [mean_slope]])[after]
        knots = (after - 1).clip(min=0)
        with np.errstate(over="ignore"):
            scores = self.scores[knots] + (cells - self.values[knots]) * slopes
        return scores.clip(-1e6, 1e6), slopes


@dataclass(frozen=True)
class Densities:
    """The knots of some columns, end to end."""

    places: np.ndarray  # (n,) among the usable columns
    sizes: np.ndarray  # (n,) how many knots each has
    is_whole: np.ndarray  # (n,)
    is_listed: np.ndarray  # (n,)
    values: np.ndarray  # (n_knots,)
    scores: np.ndarray  # (n_knots,)

    @classmethod
    def of(cls, profiles: Mapping[int, Profile], unit: float) -> "Densities":
        """From the columns' profiles by place. `unit` is the most weight that one row has."""
        own = list(profiles.values())
        values = np.concatenate([np.empty(0), *(profile.values for profile in own)])
        weights = np.concatenate([np.empty(0), *(profile.weights for profile in own)])
        sizes = np.array([len(profile.values) for profile in own], np.intp)
        if not own:
            return cls(sizes, sizes, sizes > 0, sizes > 0, values, values)
        starts, ranks = sizes.cumsum() - sizes, weights.cumsum()
        is_listed = np.array([profile.kind != "continuous" for profile in own])
        is_whole = ~is_listed & np.logical_and.reduceat(values == values.round(), starts)
        before, totals = ranks[starts] - weights[starts], np.add.reduceat(weights, starts)
        least = np.maximum(_TIED_SHARE * totals, _TIED_ROWS * unit) * ~is_listed
        is_tied = weights >= least.repeat(sizes)
        step, reach = _BANDWIDTH / totals.max() ** 0.2, -ndtri(0.5 / max(totals.max(), 2))
        grid = ndtr(step * np.arange(-(reach // step), reach // step + 1))
        is_knot = is_tied | np.roll(is_tied, 1) | np.roll(is_tied, -1)  # a gap may lie beside it
        is_knot[ranks.searchsorted(before + grid[:, None] * totals)] = True
        is_knot[starts] = is_knot[starts + sizes - 1] = True
        # A tied value has a knot at each end of its stretch.
        knots = np.flatnonzero(is_knot).repeat(1 + is_tied[is_knot])
        sides = is_tied[knots] * (0.5 - (np.diff(knots, prepend=-1) > 0))
        column = starts.searchsorted(knots, "right") - 1
        sizes = np.bincount(column)
        values, starts = values[knots] + sides * is_whole[column], sizes.cumsum() - sizes

        is_open = (np.diff(values, prepend=np.nan) != 0) & (sides <= 0)
        is_open[starts] = True
        made_up = _MADE_UP * ~is_listed
        gaps = _running(is_open * made_up[column], column, starts)
        totals = totals + gaps[starts + sizes - 1] + made_up
        shares = (ranks[knots] - before[column] + (sides - 0.5) * weights[knots] + gaps) / totals[
            column
        ]
        # Rounding must not make the curve fall where two tied values meet.
        scores = ndtri(shares.clip(_FAR, 1 - _FAR)).round(9)
        return cls(np.array(list(profiles), np.intp), sizes, is_whole, is_listed, values, scores)

    @cached_property
    def by_place(self) -> dict[int, Density]:
        knots = (np.split(part, self.sizes.cumsum()) for part in (self.values, self.scores))
        own = map(Density, *knots, self.is_whole.tolist(), self.is_listed.tolist())
        return dict(zip(self.places.tolist(), own, strict=True))


def log_normal_between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The log of the chance that a standard normal variable lies there, also far in its tails."""
    near, far = log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high))
    return near + np.log(-np.expm1((far - near).clip(max=-1e-300)))


def _running(values: np.ndarray, column: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Cumulative sums that start again with each column."""
    sums = values.cumsum()
    return sums - (sums - values)[starts][column]
