"""Choosing the number of topics by the TC that they explain on held-out documents."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from corexq.engine.size import MAX_AUTOMATIC_SIZE, error_of_mean, size_curve

_FIRST_SIZE = 8  # many corpora have fewer, which one fit then shows
# A topic's price is this share of the mean topic's TC, or half of its own TC if that is less.
# Splitting a few words off a topic gains too little to pay it; a weak topic of its own does pay.
_PRICE = 0.1


class HeldOut(NamedTuple):
    """A fit to training rows, judged on one held-out part."""

    tcs: np.ndarray  # (n_found,) on the training rows
    pointwise: np.ndarray  # (n_held_out,) each held-out row's TC, over all factors
    weights: np.ndarray  # (n_held_out,)


def choose_size(
    attempts: Sequence[Callable[[int], HeldOut]], limit: int
) -> tuple[int, pd.DataFrame]:
    """The smallest size within noise of the best, and the curve of the sizes that were tried.

    Each of `attempts` fits at most the size that it is given, and has its own held-out part.
    """
    limit = min(limit, MAX_AUTOMATIC_SIZE)
    curve = _Curve(attempts)
    size = min(_FIRST_SIZE, limit)
    while curve.add(size) == size < limit and curve.best() == size:
        size = min(2 * size, limit)
    while (between := curve.next_size()) is not None:
        curve.add(between)
    chosen = curve.smallest_within_noise()
    return chosen, curve.table(chosen)


class _Curve:
    def __init__(self, attempts: Sequence[Callable[[int], HeldOut]]) -> None:
        self._attempts = attempts
        self._asked = {0}
        self._trials: dict[int, list[HeldOut]] = {0: []}
        self._pointwise: dict[int, np.ndarray] = {0: np.zeros(1)}
        self._weights = np.ones(1)

    def add(self, size: int) -> int:
        """Try a size, and return how many factors the fit really used."""
        trials = [attempt(size) for attempt in self._attempts]
        found = max((len(trial.tcs) for trial in trials), default=0)
        self._asked |= {size, found}
        if found:
            self._weights = np.concatenate([trial.weights for trial in trials])
            pointwise = np.concatenate([trial.pointwise for trial in trials])
            if found not in self._trials or self._mean(pointwise - self._pointwise[found]) > 0:
                self._trials[found], self._pointwise[found] = trials, pointwise
        return found

    def best(self) -> int:
        return max(sorted(self._trials), key=self._worth)

    def next_size(self) -> int | None:
        """A size to try in a gap beside the best, until the gaps are small."""
        best = self.best()
        if best == max(self._trials) and best - 1 not in self._asked and best > 0:
            return best - 1
        step = max(1, best // 8)
        below = max((size for size in self._asked if size < best), default=best)
        above = min(
            (size for size in self._asked if best < size <= max(self._trials)), default=best
        )
        far = below if best - below > step else above  # smaller sizes are cheaper to try
        if abs(far - best) > step:
            return (best + far) // 2
        # The fall on the low side is the evidence for the choice, so show two steps of it.
        return next(
            (s for s in (best - 1, best - 2) if 0 < s < _FIRST_SIZE and s not in self._asked), None
        )

    def smallest_within_noise(self) -> int:
        best = self.best()
        return min(
            size
            for size, pointwise in self._pointwise.items()
            if self._mean(loss := self._pointwise[best] - pointwise) <= self._error(loss)
        )

    def table(self, chosen: int) -> pd.DataFrame:
        rows = {size: (self._mean(tcs), self._error(tcs)) for size, tcs in self._pointwise.items()}
        return size_curve(rows, chosen)

    def _worth(self, size: int) -> float:
        if size == 0:
            return 0.0
        price = _PRICE * np.concatenate([t.tcs for t in self._trials[max(self._trials)]]).mean()
        costs = [np.minimum(trial.tcs / 2, price).sum() for trial in self._trials[size]]
        return self._mean(self._pointwise[size]) - float(np.mean(costs))

    def _mean(self, values: np.ndarray) -> float:
        return float((values * self._weights).sum() / self._weights.sum())

    def _error(self, values: np.ndarray) -> float:
        return error_of_mean(values, self._weights)
