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
_MIXED = 0.85  # of the way from one kind of people to a mixture of two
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
        own, error, near, _, _ = self._beside_end(given, side, places)
        if own > 0.75 * near + 2 * error > 0:
            return True
        if not lacks_middle or abs(own) > near / 2:
            return False
        extreme, error = self._mean(self._extremes, given, places)
        return extreme < -_SURE * error

    def is_skipping(self, given: np.ndarray, side: int, may_be_middle: bool) -> bool:
        """Whether they are clearly neither."""
        own, error, near, near_error, end = self._beside_end(given, side, _ALL)
        # On 17 real questionnaires, codes came to under a tenth of the neighbour and true ends to
        # over a third. Leaving a true end out makes its people look milder, so more proof follows.
        if near - own <= _SURE * np.hypot(error, near_error) or abs(own) > near / 3 + error:
            return False
        share, at_end = self.weights @ given.mean(1) / self.weights.sum(), self.cells == end
        # Those who stretch a scale have the same habit at its other end.
        ends = np.fmin.reduce(self.cells, None), np.fmax.reduce(self.cells, None)
        least = max(_SKIPPING, *(1.5 * habit(self.cells == each, self.weights) for each in ends))
        if share < RARE and habit(given, self.weights) > least:
            return True
        if may_be_middle and ends[1] - ends[0] == 1:  # neither yes nor no is the more extreme
            if abs(own) > 2 * error or not self._are_of_both_minds(given, ends):
                return False
        elif may_be_middle:
            is_mild = (abs(self._scores) < _MILD) & ~np.isnan(self.cells)
            extreme, error = self._mean(self._extremes, given)
            mild, mild_error = self._mean(self._extremes, is_mild)
            # Real middles came 0.09 or more from the average, and were as common as other points.
            n_points = np.nanmax(self.cells) - np.nanmin(self.cells) + 2
            is_unlike = abs(extreme) + error < 0.06 or share < 0.5 / n_points
            if extreme - mild < 3 * np.hypot(error, mild_error) or not is_unlike:
                return False
        filled = Leanings(np.where(given, end, self.cells), self.weights)
        return filled._mean(filled._leans, given)[0] / filled._mean(filled._leans, at_end)[0] < 0.7

    def _are_of_both_minds(self, given: np.ndarray, ends: tuple[float, float]) -> bool:
        """Whether their leanings differ as widely as those of the yeses and the noes together.

        So they do among those who skip. A middle comes about halfway there from the yeses alone.
        """
        leans, weights = self._leans / self._sizes.clip(min=1e-9), self.weights[:, None]

        def spread(*groups: np.ndarray) -> tuple[float, float]:
            squares = np.zeros_like(leans)
            for own in groups:
                sizes = weights * self._sizes * own
                means = (sizes * leans).sum(0) / sizes.sum(0).clip(min=1e-9)
                squares += own * (leans - means) ** 2
            return self._mean(squares * self._sizes, np.any(groups, axis=0))

        apart, together = (
            spread(*(self.cells == end for end in ends))[0],
            spread(self._known > 0)[0],
        )
        theirs, error = spread(given)
        gap = together - apart
        return theirs - apart > max(gap / 2 + 2.5 * error, _MIXED * gap)

    def _beside_end(self, given: np.ndarray, side: int, places: slice) -> tuple[float, ...]:
        """How those who give the answer lean, and those at the nearest end; and that end."""
        own, error = self._mean(self._leans, given, places)
        side, cells = side or (1 if own > 0 else -1), self.cells[:, places]
        end = (np.fmax if side > 0 else np.fmin).reduce(cells, None, initial=np.nan)
        near, near_error = self._mean(self._leans, cells == end, places)
        return side * own, error, side * near, near_error, end

    @cached_property
    def _extremes(self) -> np.ndarray:
        return (self._scores**2 - self._known) @ abs(self._links)

    def _mean(
        self, sums: np.ndarray, chosen: np.ndarray, places: slice = _ALL
    ) -> tuple[float, float]:
        """The mean over some cells, and its standard error."""
        sums, sizes = (np.einsum("rc,rc->r", x[:, places], chosen) for x in (sums, self._sizes))
        total = max(float(self.weights @ sizes), 1e-9)
        level = float(self.weights @ sums) / total
        # One row's worth of doubt is added, or a few rows that agree would look certain.
        prior = max(float(sizes.max(initial=0)), 1e-6) ** 2
        return level, (float(self.weights @ (sums - level * sizes) ** 2) + prior) ** 0.5 / total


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
