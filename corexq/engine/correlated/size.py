"""How many correlated factors: exactly those asked for, or the level that stands out.

Real scales have facets within facets, so the gain never peaks, and no test can end the search.
"""

import numpy as np
import pandas as pd

from corexq.engine.correlated.model import CorrelatedFit
from corexq.engine.correlated.search import MOST_RELATED, Search, merged, reassigned
from corexq.engine.size import MAX_AUTOMATIC_SIZE, size_curve

# A further factor must add this share of the mean factor's gain. It is the one fitted constant, and
# docs/surveys-accuracy.md says how it does on questionnaires it was not fitted to.
PRICE = 0.4
LEAST_RELATED = 0.3  # the usual bar for a link that can put two things on one scale
# On the same rows, the family's own search sees more than correlations do, and wins close calls.
_OWN_LEAD = 0.01
_PATIENCE = 3  # sizes past the best so far, or a quarter more, since gains come unevenly
_ALWAYS_TRIED = 24  # many short scales can lie beyond a few broad ones, and are cheap to look for


def of_size(search: Search, start: CorrelatedFit, size: int, saw_all: bool) -> CorrelatedFit:
    """The best fit of `size` factors, or of as many as can be told from chance.

    `saw_all` says whether the search that gave `start` read all the rows of the correlations.
    """
    size = min(size, search.most)
    grown = grown_to(search, start, size)
    fit = search.best(size, grown)
    if saw_all and start.n_factors == size and start.gain >= (1 - _OWN_LEAD) * fit.gain:
        fit = start
    while fit.n_factors > grown.n_factors or fit.closest > MOST_RELATED:
        if search.is_real(fit, less := merged(fit)):
            break
        fit = search.best(less.n_factors, less, grown)
    return fit


def grown_to(search: Search, fit: CorrelatedFit, size: int) -> CorrelatedFit:
    """Cut groups in two, up to `size` factors, for as long as that gains more than chance."""
    while fit.n_factors < size and (larger := search.split(fit)):
        if not search.is_real(larger := reassigned(larger), fit):
            break
        fit = larger
    return fit


def ranked_sizes(search: Search, start: CorrelatedFit) -> tuple[list[CorrelatedFit], pd.DataFrame]:
    """The fits of all plausible sizes, best first, and the evidence for that order."""
    single = search.best(1, start)
    n_rows, values = search.correlations.n_rows, search.spectrum[0]
    # Noise gives no eigenvalue above this edge (Marchenko and Pastur, 1967).
    above_noise = int((values > (1 + np.sqrt(len(values) / n_rows)) ** 2).sum())
    most = min(search.most, MAX_AUTOMATIC_SIZE)
    first = min(max(above_noise, start.n_factors), most)
    fits = {1: single, first: search.best(first, start)}

    def merit(size: int) -> float:
        return _merit(fits[size], single)

    # Among very many factors that are hardly related, single steps would take long to arrive.
    while _ALWAYS_TRIED < first < most and np.median(_links(fits[first])) < LEAST_RELATED:
        larger = search.best(min(first + first // 4, most))
        if larger.closest > MOST_RELATED or _merit(larger, single) <= merit(first):
            break
        first = larger.n_factors
        fits = {1: single, first: larger}

    def is_plausible(size: int) -> bool:
        fit = fits[size]
        return size == 1 or (search.is_real(fit, fits[size - 1]) and fit.closest < MOST_RELATED)

    # Kaiser's count of eigenvalues above 1 is seldom too low.
    far = max(first, min(int((values > 1).sum()), _ALWAYS_TRIED))
    for size in range(first + 1, most + 1):
        fits[size] = search.best(size, search.split(fits[size - 1]))
        behind = size - max(range(min(far, size), size + 1), key=merit)
        if not is_plausible(size) and size > far + 1 and not is_plausible(size - 1):
            break
        if behind >= max(_PATIENCE, size // 4):
            break
    for size in range(first - 1, 0, -1):
        fits[size] = single if size == 1 else search.best(size, merged(fits[size + 1]), start)
        if is_plausible(size + 1) and fits[size + 1].closest < LEAST_RELATED:
            break

    tested = [size for size in sorted(fits) if size == 1 or size - 1 in fits]
    plausible = [size for size in tested if is_plausible(size)]
    fewest = max(s for s in plausible if s == 1 or _is_needed(search, fits[s], fits[s - 1]))
    order = sorted(
        fits, key=lambda s: (s in plausible and s >= fewest, s in plausible, merit(s)), reverse=True
    )
    # Facets and domains are often both right, so the third place goes to another level.
    far_off = [s for s in order[1:] if s in plausible and max(s / order[0], order[0] / s) >= 2]
    order = list(dict.fromkeys([*order[:2], *[s for s in far_off if s > 1][:1], *order[2:]]))
    ranked: dict[int, CorrelatedFit] = {}
    for fit in (_with_lost_groups(fits[size], start) for size in order):
        ranked.setdefault(fit.n_factors, fit)
    bounds = {size: _bound(fit) for size, fit in (fits | ranked).items()}
    return list(ranked.values()), size_curve(bounds | {0: (0.0, 0.0)}, next(iter(ranked)))


def _with_lost_groups(fit: CorrelatedFit, start: CorrelatedFit) -> CorrelatedFit:
    """The fit, and a factor for each group of `start` that is unrelated to all of its own.

    A small group cannot pay for a factor beside large ones, but it must not go under a stranger.
    """
    kept = np.bincount(start.groups, fit.loadings**2) / np.bincount(start.groups, start.loadings**2)
    is_lost = (kept < LEAST_RELATED**2)[start.groups]
    groups = np.where(is_lost, fit.n_factors + start.groups, fit.groups)
    if not is_lost.any() or 1 in np.bincount(groups):
        return fit
    return fit.refitted(groups, np.where(is_lost, start.loadings, fit.loadings))


def _links(fit: CorrelatedFit) -> np.ndarray:
    """(n_factors,) each factor's strongest correlation with another."""
    return np.abs(fit.between - np.eye(fit.n_factors)).max(1)


def _merit(fit: CorrelatedFit, single: CorrelatedFit) -> float:
    """The gain over one factor, discounted for the number of factors and for their unevenness.

    Two near-synonyms always gain something by leaving their scale. Simpson's evenness, the share
    of the factors that count by their columns, keeps that from passing for a level of structure.
    """
    evenness = len(fit.groups) ** 2 / (fit.sizes @ fit.sizes) / fit.n_factors
    return float((_unbiased(fit) - _unbiased(single)) * evenness / fit.n_factors**PRICE)


def _is_needed(search: Search, fit: CorrelatedFit, smaller: CorrelatedFit) -> bool:
    """Whether fewer factors are out of the question, whatever their merit.

    They are if no two factors are related, or if the last one explains more than all that is left.
    """
    values, n_rows = search.spectrum[0], search.correlations.n_rows
    if fit.closest < LEAST_RELATED:
        return True
    if n_rows < 2 * len(values) or values[-1] <= 0:
        return False
    # What chance adds to the table's whole TC (Bartlett, 1950).
    chance = len(values) * (len(values) - 1) / 4 / (n_rows - (2 * len(values) + 11) / 6)
    left = -np.log(values).sum() / 2 - chance - _unbiased(fit)
    return bool(_unbiased(fit) - _unbiased(smaller) > left)


def _unbiased(fit: CorrelatedFit) -> float:
    """The gain, less the half nat in all that chance gives each parameter."""
    n_parameters = len(fit.groups) + fit.n_factors * (fit.n_factors - 1) / 2
    return fit.gain - n_parameters / 2 / fit.correlations.n_rows


def _bound(fit: CorrelatedFit) -> tuple[float, float]:
    """The gain and its standard error."""
    communal = np.bincount(fit.groups, fit.loadings**2)
    variance = (communal @ fit.between**2 @ communal - np.sum(fit.loadings**4)) / 2
    return _unbiased(fit), float(np.sqrt(max(variance, 0) / fit.correlations.n_rows))
