"""Step 4: how many factors. A size must be one that the data can tell from a smaller one.

That alone settles a number that is asked for. But real scales have facets within facets, so no
test ends the search for a size, and "auto" takes the level that stands out.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from corexq.engine.significance import FACTOR_MARGIN
from corexq.engine.size import MAX_AUTOMATIC_SIZE, size_curve
from corexq.engine.tables.factor_model import (
    LEAST_RELATED,
    MOST_RELATED,
    ObliqueFit,
    cheapest_pairs,
)
from corexq.engine.tables.group import Groupings

# A further factor must add this share of the mean factor's gain. It was fitted to questionnaires,
# and docs/accuracy.md says how it does on others.
PRICE = 0.4
_PAIR_PRICE = 0.01
_BREAK = 2  # an eigenvalue this many times the next is a break in the scree plot
_PATIENCE = 3  # sizes in a row that the data cannot tell apart
# Sizes are tried in steps of one in so many, longer while each is the best yet, and then in the
# gaps that matter.
_STEP, _RISING_STEP = 8, 3


class Choice(NamedTuple):
    """The chosen fit. An automatic size also has its evidence, and other sizes, best first."""

    fit: ObliqueFit | None
    curve: pd.DataFrame | None = None
    runners_up: tuple[ObliqueFit, ...] = ()


def choose_size(groupings: Groupings, wanted: int | None) -> Choice:
    """The `wanted` number of factors, or as many of them as are distinct; None is automatic."""
    most = min(wanted or MAX_AUTOMATIC_SIZE, groupings.n_columns // 2)
    if not most:
        return Choice(None, None if wanted else size_curve({0: (0.0, 0.0)}, 0))
    if wanted:
        return Choice(_most_distinct(groupings, most))

    order = _SizeSearch(groupings).ranked(most)
    # Facets and domains are often both right, so the third place goes to another level.
    far_off = [size for size in order if size > 1 and not 0.5 < size / order[0] < 2]
    chosen, *others = dict.fromkeys([*order[:2], *far_off[:1], *order[2:]])
    gains = {size: (_unbiased(fit), fit.error) for size, fit in groupings.fits.items()}
    curve = size_curve(gains | {0: (0.0, 0.0)}, chosen)
    return Choice(groupings[chosen], curve, tuple(groupings[size] for size in others))


def _most_distinct(groupings: Groupings, size: int) -> ObliqueFit:
    """The fit of this size, or of the largest below it that is no worse than the next."""
    while size > 1:
        n_spare = _n_spare(groupings, size)
        if not n_spare and groupings[size].gain > groupings[size - 1].gain:
            break
        size -= max(n_spare // 2, 1)
    return groupings[size]


class _SizeSearch:
    """The sizes that were tried, and the merit of each plausible one."""

    def __init__(self, groupings: Groupings) -> None:
        self.groupings, self.scree = groupings, groupings.scree()
        self.n_clear = int((self.scree > groupings.edge).sum())
        self.single = _unbiased(groupings[1])
        self.merits, self.tried, self.fewest = {1: 0.0}, {1}, 1

    def ranked(self, most: int) -> list[int]:
        """The plausible sizes, best first."""
        groupings = self.groupings
        # A break in the scree plot rules out fewer factors, however small the last one is.
        distinct = (size for size in self._breaks(most) if not _n_spare(groupings, size))
        self.fewest = next(filter(self._is_plausible, distinct), 1)
        if self.fewest < max(self.n_clear, 2):
            self._climb(most)
        else:  # only noise lies past the break, which one more size shows
            groupings[min(self.fewest + 1, groupings.n_columns // 2)]
        while gap := self._gap_beside(self._best) or self._gap_beside(max(self.merits)):
            self._is_plausible(gap)
        # Smaller sizes are offered beside the chosen one, unless they must join unrelated factors.
        size = self.fewest
        while size > 2 and groupings[size].closest >= LEAST_RELATED:
            self._is_plausible(size := size - max(size // 4, 1))
        return sorted(self.merits, key=self._standing, reverse=True)

    def _breaks(self, most: int) -> list[int]:
        """The largest first."""
        ratio = self.groupings.n_columns / self.groupings.correlations.n_rows
        signals = (self.scree - ratio).clip(min=0)  # sampling adds that much to each
        breaks = np.flatnonzero(signals[:-1] > _BREAK * signals[1:] + np.sqrt(ratio)) + 1
        return breaks[breaks <= most][::-1].tolist()

    def _climb(self, most: int) -> None:
        """Try larger sizes, to twice the best and for as long as one could still win."""
        size, misses = self.fewest, 0
        ceiling = self.groupings.correlations.total - self.single  # no size can gain more
        while size < most:
            best = self._best
            could_win = size < self.n_clear and ceiling / (size + 1) ** PRICE > self.merits[best]
            if not could_win and (misses >= _PATIENCE or size > 2 * best):
                break
            size = min(size + max(size // (_RISING_STEP if size == best else _STEP), 1), most)
            # Later sizes mend a miss in passing, but the first is the likeliest to matter.
            if not self._is_plausible(size) and not misses and self.groupings.retry(size):
                self._judge(self.groupings[size])
            misses = 0 if size in self.merits else misses + 1

    def _is_plausible(self, size: int) -> bool:
        if size not in self.tried:
            self._judge(self.groupings[size])
        return size in self.merits

    def _judge(self, fit: ObliqueFit) -> None:
        self.tried.add(fit.n_factors)
        self.merits.pop(fit.n_factors, None)
        if uncut := _without_chance_cuts(fit):
            # It may still part two groups that the fit of its own size has joined.
            if uncut.n_factors not in self.merits and self.groupings.offer(uncut):
                self._judge(self.groupings[uncut.n_factors])
        elif fit.closest < MOST_RELATED:
            gain = _unbiased(fit) - self.single
            self.merits[fit.n_factors] = gain * _evenness(fit) / _cost(fit)

    @property
    def _best(self) -> int:
        return max(self.merits, key=self._standing)

    def _standing(self, size: int) -> tuple[bool, float]:
        return size >= self.fewest, self.merits[size]

    def _gap_beside(self, size: int) -> int:
        """The middle of the untried sizes on one side of this one, or 0."""
        tried = self.tried | {self.fewest - 1}
        above = min((other for other in tried if other > size), default=size)
        below = max((other for other in tried if other < size), default=size)
        return next(((size + far) // 2 for far in (above, below) if abs(far - size) > 1), 0)


def _n_spare(groupings: Groupings, size: int) -> int:
    """How many of so many factors the data cannot tell from another."""
    # A start that cuts one group for nothing may have joined two others, so it gets a rival.
    if (uncut := _without_chance_cuts(groupings[size])) and groupings.retry(size):
        uncut = _without_chance_cuts(groupings[size])
    return size - uncut.n_factors if uncut else 0


def _without_chance_cuts(fit: ObliqueFit) -> ObliqueFit | None:
    """The fit with any factors joined that could be the halves of one, cut by a search of noise.

    That gains about a nat for each of their columns, and half a nat for each new correlation.
    """
    bars = (
        fit.sizes + fit.sizes[:, None] + fit.n_factors / 2 + FACTOR_MARGIN
    ) / fit.correlations.n_rows
    margins = fit.merge_losses() - bars
    pairs = cheapest_pairs(np.where(margins < 0, margins, np.inf))
    # Those losses leave out what the other factors tell, so the closest calls are fitted.
    for pair in pairs:
        if fit.gain - (merged := fit.merged(pair)).gain < bars[pair]:
            return merged if len(pairs) == 1 else fit.merged(*pairs)
    return None


def _evenness(fit: ObliqueFit) -> float:
    """Simpson's, of the groups' sizes.

    Two synonyms always gain by leaving their scale. This keeps that from passing for a level.
    """
    return float(len(fit.groups) ** 2 / (fit.sizes @ fit.sizes) / fit.n_factors)


def _cost(fit: ObliqueFit) -> float:
    """Where many sizes tie, as in a mixed table, that wins which has the fewest mere pairs."""
    return fit.n_factors**PRICE * (1 + _PAIR_PRICE * np.count_nonzero(fit.sizes == 2))


def _unbiased(fit: ObliqueFit) -> float:
    """The gain, less the half nat in all that chance gives each parameter."""
    n_parameters = len(fit.groups) + fit.n_factors * (fit.n_factors - 1) / 2
    return fit.gain - n_parameters / 2 / fit.correlations.n_rows
