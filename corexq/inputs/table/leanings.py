"""Whether an answer is a point of its scale, judged by the other answers of those who give it.

Those who give a scale's end lean to that end elsewhere. Those who give its middle give few extreme
answers. Those who skip a question are like everyone else, or skip many.
"""

from functools import cached_property

import numpy as np

from corexq.inputs.table.relations import correlations, standardised

RARE = 0.25  # of the cells; an answer that is commoner may be a floor
_SKIPPING = 0.12  # a habit this strong means that some people skip whole pages
_SURE = 4.0  # standard errors; wrongly dropping a scale's end would do much harm
_MILD = 0.6  # standard deviations from the mean, within which a scale's middle lies
_ALL = slice(None)


class Leanings:
    """What the rest of its row says of each cell. The answer in doubt is a gap in `cells`."""

    def __init__(self, cells: np.ndarray, weights: np.ndarray) -> None:
        self.cells, self.weights = cells, weights.astype(np.float32)
        self._known = (~np.isnan(cells)).astype(np.float32)
        self._scores = standardised(cells.astype(np.float32), self.weights)
        links = correlations(cells, weights, self._scores).astype(np.float32)
        self._links = links * abs(links)  # close columns count the most
        self._leans, self._sizes = self._scores @ self._links, self._known @ abs(self._links)

    def is_point(
        self, given: np.ndarray, side: int, lacks_middle: bool, places: slice = _ALL
    ) -> bool:
        """Whether those who give an answer are clearly at an end, or in the middle.

        `side` is the only end that it could be, -1 or 1, or 0 for either.
        """
        (own, doubt), (near, _), _ = self._beside_end(given, side, places)
        if own > 0.75 * near + 2 * np.sqrt(doubt) > 0:
            return True
        if not lacks_middle or abs(own) > near / 2:
            return False
        (own, doubt), (mild, _) = self._beside_middle(given, places)
        return bool(own < min(0.75 * mild, 0) - np.sqrt(doubt) and own**2 > _SURE**2 * doubt)

    def is_skipping(self, given: np.ndarray, side: int, may_be_middle: bool) -> bool:
        """Whether they are clearly neither."""
        (own, doubt), (near, near_doubt), end = self._beside_end(given, side, _ALL)
        # On 17 real questionnaires, codes came to under a tenth of the neighbour and true ends to
        # over a third. Leaving a true end out makes its people look milder, so more proof follows.
        if near - own <= _SURE * np.sqrt(doubt + near_doubt) or abs(own) > near / 3 + np.sqrt(
            doubt
        ):
            return False
        is_rare = self.weights @ given.mean(1) < RARE * self.weights.sum()
        least = max(_SKIPPING, 1.5 * habit(self.cells == end, self.weights))
        if is_rare and habit(given, self.weights) > least:
            return True
        (own, doubt), (mild, mild_doubt) = self._beside_middle(given, _ALL)
        if may_be_middle and own - mild < 3 * np.sqrt(doubt + mild_doubt):
            return False
        filled = Leanings(np.where(given, end, self.cells), self.weights)
        own, near = (filled._mean(filled._leans, at, _ALL)[0] for at in (given, self.cells == end))
        return bool(own / near < 0.7)

    def _beside_end(
        self, given: np.ndarray, side: int, places: slice
    ) -> tuple[tuple, tuple, float]:
        """How those who give the answer lean, and those at the nearest end; and that end."""
        own, doubt = self._mean(self._leans, given, places)
        side, cells = side or (1 if own > 0 else -1), self.cells[:, places]
        end = (np.fmax if side > 0 else np.fmin).reduce(cells, None, initial=np.nan)
        near, near_doubt = self._mean(self._leans, cells == end, places)
        return (side * own, doubt), (side * near, near_doubt), end

    def _beside_middle(self, given: np.ndarray, places: slice) -> list[tuple[float, float]]:
        """How extreme their other answers are, and those of the people near the middle."""
        is_mild = (abs(self._scores[:, places]) < _MILD) & ~np.isnan(self.cells[:, places])
        return [self._mean(self._extremes, chosen, places) for chosen in (given, is_mild)]

    @cached_property
    def _extremes(self) -> np.ndarray:
        return (self._scores**2 - self._known) @ abs(self._links)

    def _mean(self, sums: np.ndarray, chosen: np.ndarray, places: slice) -> tuple[float, float]:
        """The mean over some cells, and its variance."""
        sums, sizes = (np.einsum("rc,rc->r", x[:, places], chosen) for x in (sums, self._sizes))
        total = max(float(self.weights @ sizes), 1e-9)
        level = float(self.weights @ sums) / total
        # One row's worth of doubt is added, or a few rows that agree would look certain.
        prior = max(float(sizes.max(initial=0)), 1e-6) ** 2
        return level, (float(self.weights @ (sums - level * sizes) ** 2) + prior) / total**2


def varied(cells: np.ndarray) -> np.ndarray:
    """The rows that are no straight lines, which would make any answer look like a habit."""
    return np.fmax.reduce(cells, 1) > np.fmin.reduce(cells, 1)


def habit(chosen: np.ndarray, weights: np.ndarray) -> float:
    """How much an answer goes with itself in the least related columns, which only habit joins."""
    chosen = chosen[:, chosen.any(0)]
    if chosen.shape[1] < 3:
        return 0.0
    pairs = np.triu_indices(chosen.shape[1], 1)
    return float(np.quantile(correlations(chosen.astype(float), weights)[pairs], 0.25))
