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
_STEP = 8  # sizes are tried in steps of one in so many, and then in the gaps that matter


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

    merits, fewest = _merits(groupings, most)
    order = sorted(merits, key=lambda size: (size >= fewest, merits[size]), reverse=True)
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


def _merits(groupings: Groupings, most: int) -> tuple[dict[int, float], int]:
    """The merit of each plausible size that was tried, and the fewest factors that will do."""
    values, merits, tried = groupings.scree(), {1: 0.0}, {1}
    single = _unbiased(groupings[1])

    def judge(fit: ObliqueFit) -> None:
        tried.add(fit.n_factors)
        merits.pop(fit.n_factors, None)
        if uncut := _without_chance_cuts(fit):
            # It may still part two groups that the fit of its own size has joined.
            if uncut.n_factors > 1 and groupings.offer(uncut):
                judge(groupings[uncut.n_factors])
        elif fit.closest < MOST_RELATED:
            merits[fit.n_factors] = (_unbiased(fit) - single) * _evenness(fit) / _cost(fit)

    def is_plausible(size: int) -> bool:
        if size not in tried:
            judge(groupings[size])
        return size in merits

    # A break in the scree plot rules out fewer factors, however small the last one is.
    ratio = groupings.n_columns / groupings.correlations.n_rows
    signals = (values - ratio).clip(min=0)  # sampling adds that much to each
    breaks = np.flatnonzero(signals[:-1] > _BREAK * signals[1:] + np.sqrt(ratio)) + 1
    distinct = (k for k in breaks[breaks <= most][::-1].tolist() if not _n_spare(groupings, k))
    fewest = next(filter(is_plausible, distinct), 1)

    def best() -> int:
        return max(merits, key=lambda size: (size >= fewest, merits[size]))

    size, misses, n_clear = fewest, 0, int((values > groupings.edge).sum())
    ceiling = groupings.correlations.total - single  # no size can gain more

    def could_win(size: int) -> bool:
        return size < n_clear and ceiling / (size + 1) ** PRICE > merits[best()]

    if fewest >= max(n_clear, 2):  # only noise lies past the break, which one more size shows
        most = fewest
        groupings[min(fewest + 1, groupings.n_columns // 2)]
    while size < most and (could_win(size) or (misses < _PATIENCE and size <= 2 * best())):
        size = min(size + max(size // _STEP, 1), most)
        misses = 0 if is_plausible(size) else misses + 1
    while gap := _gap_beside(best(), tried | {fewest - 1}) or _gap_beside(
        max(merits), tried | {fewest - 1}
    ):
        is_plausible(gap)
    # Smaller sizes are offered beside the chosen one, unless they must join unrelated factors.
    size = fewest
    while size > 2 and groupings[size].closest >= LEAST_RELATED:
        is_plausible(size := size - max(size // 4, 1))
    return merits, fewest


def _gap_beside(size: int, tried: set[int]) -> int:
    """The middle of the untried sizes on one side of this one, or 0."""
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
