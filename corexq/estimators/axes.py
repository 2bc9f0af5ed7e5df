"""A column in ascending order, ready to say which rows lie within a radius of each row."""

from typing import NamedTuple

import numpy as np

_FEWEST_FOR_TABLE = 1000  # numbers; fewer are searched faster one by one
_STEPS = 1.5  # for each number; normal scores then need two halvings


class Line(NamedTuple):
    """One column of some points, and of a box around each.

    Attributes
    ----------
    order : ndarray
        (n,) the row numbers by ascending value.
    places : ndarray
        (n,) each row's place in that order.
    runs : ndarray
        (2, n) for each place, the first place in its box and the first beyond it.
    """

    order: np.ndarray
    places: np.ndarray
    runs: np.ndarray

    def counts(self) -> np.ndarray:
        """How many rows lie in each row's run."""
        return (self.runs[1] - self.runs[0]).take(self.places)


class Axis:
    """Does the work of `searchsorted`, several times as fast, for one set of radii after another.

    A table of equal steps along the numbers leaves a few halvings, which all the searches take
    together. It ends before any equal numbers, as KSG's frequent values are, which would crowd it.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.order, self.places = values.argsort(), np.empty(len(values), dtype=np.int32)
        self.places[self.order] = np.arange(len(values), dtype=np.int32)
        self.ascending = line = values.take(self.order)
        self.spread = line[: np.flatnonzero(line[1:] == line[:-1]).min(initial=len(line))]
        if len(self.spread) >= _FEWEST_FOR_TABLE:
            sizes = np.bincount(self._step_of(self.spread)).astype(np.int32)
            self.firsts = sizes.cumsum(dtype=np.int32) - sizes
            self.n_halvings = int(sizes.max()).bit_length()

    def within(self, radii: np.ndarray) -> Line:
        """The runs of the rows that lie no further from each row than its radius."""
        line, reach, n_spread = self.ascending, radii.take(self.order), len(self.spread)
        lows, highs = line - reach, line + reach
        if n_spread < _FEWEST_FOR_TABLE or (line[n_spread:][:1] <= highs[:n_spread].max()).any():
            n_spread = 0
        runs = np.empty((2, len(line)), dtype=np.int32)
        runs[0, n_spread:] = line.searchsorted(lows[n_spread:])
        runs[1, n_spread:] = line.searchsorted(highs[n_spread:], "right")
        if n_spread:
            runs[0, :n_spread] = self._n_passed(lows[:n_spread], np.less)
            runs[1, :n_spread] = self._n_passed(highs[:n_spread], np.less_equal)
        return Line(self.order, self.places, runs)

    def _step_of(self, values: np.ndarray) -> np.ndarray:
        low, high = self.spread[[0, -1]]
        steps = values.clip(low, high)
        steps -= low
        steps *= _STEPS * len(self.spread) / (high - low)
        return steps.astype(np.intp)

    def _n_passed(self, edges: np.ndarray, passes: np.ufunc) -> np.ndarray:
        padded = np.concatenate([self.spread, np.full(2**self.n_halvings, np.inf)])
        counts = self.firsts.take(self._step_of(edges)).astype(np.intp)
        for power in reversed(range(self.n_halvings)):
            counts += passes(padded[2**power - 1 :].take(counts), edges) << power
        return counts
