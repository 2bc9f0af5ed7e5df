"""The search for the groups that explain most TC: the best start, then repairs while TC rises.

The objective is that of Ver Steeg and Galstyan (2014), arXiv:1406.1222.
"""

from itertools import chain
from typing import Any

from torch import Tensor

from corexq.engine.structure.assignment import (
    close_seconds,
    reassign_by_affinity,
    reassign_by_mi,
    without_chance_factors,
)
from corexq.engine.structure.fit import AnyFit, TableFit
from corexq.engine.structure.moves import MARGIN, repaired

# Of the starts this close to the best TC, the first is taken: it keeps answers in their order.
_TIE = 0.01
# Once a start has this share of the columns on lines, repairs are enough for the others.
NEARLY_ALL = 0.95
_MAX_REPAIRS = 8  # each makes all compatible moves at once, so two or three are usual
# Enough to rank rival structures. The final parameters come from a longer run.
_SEARCH_STEPS = 30
_SEARCH_TOLERANCE = 1e-4


def search(blank: AnyFit, max_factors: int, seed: int, is_rough: bool = False) -> AnyFit:
    """The best fit found with at most `max_factors` factors, from one that has none.

    A rough fit is one whose columns their correlations will regroup. It needs no repairs if it
    has put them all on lines.
    """
    varies = blank.table.varies
    max_factors = min(max_factors, int(varies.sum()) // 2)
    if max_factors == 0:
        return blank
    fits: list[AnyFit] = []
    for starts in blank.starts(varies, max_factors, seed):
        fits += map(blank.restarted, starts)
        leader = max(map(_merit, fits))
        fit = next(f for f in fits if _merit(f) >= leader - _TIE * abs(leader))
        if fit.n_factors and _share_on_lines(fit, fit.best_parents()) >= NEARLY_ALL:
            break
    fit = _local_optimum(fit)
    for attempt in range(_MAX_REPAIRS):
        if is_rough and _share_on_lines(fit, fit.parents) == 1:
            break
        params = repaired(fit, max_factors, seed + attempt)
        if params is None:
            break
        rival = _local_optimum(fit.restarted(params))
        if rival.tc <= fit.tc * (1 + _SEARCH_TOLERANCE):
            break
        fit = rival
    return fit


def with_loose_groups(fit: AnyFit, count: int, seed: int) -> AnyFit:
    """The fit, and up to `count` more factors among the columns that it leaves unattached."""
    loose = (fit.parents < 0) & fit.table.varies
    if (count := min(count, int(loose.sum()) // 2)) == 0:
        return fit
    starts = [fit.restarted(start) for start in chain(*fit.starts(loose, count, seed))]
    new = max(starts, key=_merit).run.params
    return _local_optimum(fit.restarted(fit.run.params.beside([new])))


def _share_on_lines(fit: TableFit[Any], parents: Tensor) -> float:
    return float(((parents >= 0) & fit.is_monotone)[fit.table.varies].float().mean())


def _merit(fit: TableFit[Any]) -> float:
    """TC, with close calls going to the fit that uses more of the factors asked for."""
    tcs = fit.run.tcs
    return fit.tc + float(tcs.clamp(max=MARGIN * tcs.median().clamp(max=1)).sum())


def _local_optimum(fit: AnyFit) -> AnyFit:
    fit = reassign_by_affinity(fit).continued(_SEARCH_STEPS, _SEARCH_TOLERANCE)
    fit = without_chance_factors(reassign_by_affinity(fit))
    has_close_calls = (
        fit.n_factors > 1 and close_seconds(fit.affinity.strength, fit.members).max() >= 0
    )
    return reassign_by_mi(fit) if has_close_calls else fit
