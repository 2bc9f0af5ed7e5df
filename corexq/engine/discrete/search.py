"""A whole layer's fit: search for the structure on a sample, then polish it on all rows."""

from collections.abc import Callable

import torch

from corexq.engine.discrete.family import DiscreteParams
from corexq.engine.discrete.fit import (
    AnyFit,
    DiscreteFit,
    TableFit,
    reassign_by_affinity,
    reassign_by_mi,
    without_chance_factors,
)
from corexq.engine.discrete.moves import MARGIN, repaired
from corexq.engine.discrete.start import Groups, spectral_starts
from corexq.engine.discrete.table import LevelTable
from corexq.engine.em import Progress
from corexq.stream.batch import Batch
from corexq.stream.sampling import sample

_MIN_SAMPLE_ROWS = 5_000
_MAX_SAMPLE_ENTRIES = 20_000_000
# The sample should show this many uncommon answers in all but the sparsest tenth of the columns.
_UNCOMMON_ANSWERS = 1_000
# Of the starts this close to the best TC, the first is taken: it keeps answers in their order.
_TIE = 0.01
_MAX_REPAIRS = 8
_SEARCH_STEPS = 30
_SEARCH_TOLERANCE = 1e-4


def search_sample(table: LevelTable, seed: int) -> tuple[Batch, bool]:
    """Enough rows to find the structure: a few thousand, or more where answers are sparse.

    Also says whether that is all of them.
    """
    layout = table.layout
    commonest = torch.zeros(layout.n_columns, dtype=torch.float64).scatter_reduce(
        0, layout.column, table.counts[:, 0], "amax"
    )
    uncommon = float((table.answered[:, 0] - commonest).quantile(0.1))
    stored = float((table.weight - commonest.maximum(table.weight - table.answered[:, 0])).sum())
    share = max(_MIN_SAMPLE_ROWS / table.weight, _UNCOMMON_ANSWERS / max(uncommon, 1))
    share = min(share, _MAX_SAMPLE_ENTRIES / max(stored, 1))
    return sample(table.rows, share, seed), share >= 1


def search(
    table: LevelTable, max_factors: int, n_states: int, seed: int, progress: Progress
) -> DiscreteFit:
    """The best tree found with at most `max_factors` factors."""
    columns = (table.freedom > 0).nonzero()[:, 0]
    max_factors = min(max_factors, len(columns) // 2)
    if max_factors == 0:
        nothing = torch.zeros(table.layout.n_columns, 0, dtype=torch.bool)
        return DiscreteFit.of(
            table, Groups.of(table, nothing, table.counts).classes(table, n_states), progress
        )
    starts = spectral_starts(table, columns, max_factors, seed)
    fits = [DiscreteFit.of(table, start.classes(table, n_states), progress) for start in starts]

    def repair(fit: DiscreteFit, attempt: int) -> DiscreteFit | None:
        classes = repaired(fit, max_factors, seed + attempt)
        return None if classes is None else DiscreteFit.of(table, classes, progress)

    return best_of(fits, repair)


def best_of(fits: list[AnyFit], repair: Callable[[AnyFit, int], AnyFit | None]) -> AnyFit:
    """Finish the best of some starts, then take `repair(fit, attempt)` for as long as TC rises."""
    leader = max(map(_merit, fits))
    fit = _finished(
        reassign_by_affinity(next(f for f in fits if _merit(f) >= leader - _TIE * abs(leader)))
    )
    for attempt in range(_MAX_REPAIRS):
        rival = repair(fit, attempt)
        if rival is None:
            break
        rival = _finished(reassign_by_affinity(rival))
        if rival.tc <= fit.tc * (1 + _SEARCH_TOLERANCE):
            break
        fit = rival
    return fit


def polish(
    table: LevelTable, classes: DiscreteParams, max_iter: int, tolerance: float, progress: Progress
) -> DiscreteFit:
    """Let all rows decide the parents and the parameters of factors found on a sample."""
    return polished(DiscreteFit.of(table, classes, progress, 1), max_iter, tolerance)


def polished(fit: AnyFit, max_iter: int, tolerance: float) -> AnyFit:
    return finish(reassign_by_affinity(fit, max_rounds=3), max_iter, tolerance)


def finish(fit: AnyFit, max_iter: int, tolerance: float) -> AnyFit:
    """Run EM to its end on a fit whose columns have settled."""
    fit = fit.continued(max_iter, tolerance)
    final = reassign_by_mi(fit)
    return fit if final is fit else final.continued(max_iter, tolerance)


def _merit(fit: TableFit) -> float:
    """TC, with close calls going to the fit that uses more of the factors asked for."""
    tcs = fit.run.tcs
    return fit.tc + float(tcs.clamp(max=MARGIN * tcs.median().clamp(max=1)).sum())


def _finished(fit: AnyFit) -> AnyFit:
    return reassign_by_mi(
        without_chance_factors(
            reassign_by_affinity(fit.continued(_SEARCH_STEPS, _SEARCH_TOLERANCE))
        )
    )
