"""Groups of a known number from the columns' correlations alone, as resamples need them."""

import numpy as np
import torch

from corexq.engine.correlated.correlations import Correlations, PairSums
from corexq.engine.correlated.model import CorrelatedFit
from corexq.engine.correlated.search import Search, merged
from corexq.engine.significance import attached, chance_evidence, correlation_tail


def groups_from(sums: PairSums, shapes: np.ndarray, size: int, seed: int) -> np.ndarray:
    """(n_columns,) each column's factor, or -1. No earlier fit has a say.

    As in a whole fit, columns and factors that could be chance are left out.
    """
    correlations = Correlations.of_sums(sums).linear_part(shapes)
    answered = np.broadcast_to(sums.counts, sums.products.shape).diagonal()
    groups, kept = np.full(len(answered), -1), np.ones(len(answered), dtype=bool)
    while kept.sum() > 1:
        fit = _real_factors(correlations.among(kept), kept.sum(), size, seed)
        mis = torch.from_numpy(-np.log1p(-(fit.affinities**2).max(1).clip(max=0.99)) / 2)
        n_rows = torch.tensor(answered[kept])
        p_values = correlation_tail(mis, n_rows)
        is_attached = attached(p_values, fit.n_factors, mis - 1 / (2 * n_rows), 1.0).numpy()
        if is_attached.all():
            n_kept = torch.tensor(kept.sum())
            is_real = fit.gain * correlations.n_rows > chance_evidence(n_kept, n_kept, len(kept))
            groups[kept] = fit.groups if is_real else -1
            break
        kept[kept] = is_attached
    return groups


def _real_factors(
    correlations: Correlations, n_columns: int, size: int, seed: int
) -> CorrelatedFit:
    single = CorrelatedFit.of(correlations, np.zeros(n_columns, int), np.full(n_columns, 0.5), 1)
    search = Search(single, seed)
    fit = search.best(min(size, search.most))
    while fit.n_factors > 1 and not search.is_real(fit, less := merged(fit)):
        fit = search.best(less.n_factors, less)
    return fit
