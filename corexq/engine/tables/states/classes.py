"""The states of factors whose columns are settled: latent classes that need lie on no line.

EM from a random start often joins two classes and splits a third. With twice as many states it
seldom joins any, so the search starts there, and merges the states that differ least.
"""

import numpy as np
import torch
from torch import Tensor

from corexq.engine.size import error_of_mean
from corexq.engine.tables.layer_fit import Stopping
from corexq.engine.tables.levels import sum_by
from corexq.engine.tables.states.family import DiscreteFamily, DiscreteParams
from corexq.engine.tables.states.fit import DiscreteFit
from corexq.stream.batch import Batch

_TO_PART = Stopping(12)  # random states barely move at first, so no tolerance may end these
_BETWEEN_MERGES, _CONVERGED = Stopping(2), Stopping(40, 1e-4)
FEW_STATES = 6  # "auto" doubles it while the best number is the highest


def with_best_states(fit: DiscreteFit, seed: int) -> DiscreteFit:
    """The same groups, each with its present states or with those that merging finds."""
    rival = _merged_down(fit, 2 * fit.n_states, fit.n_states, seed)[-1].continued(_CONVERGED)
    factors = torch.arange(fit.n_factors)
    best = factors + fit.n_factors * (rival.run.tcs > fit.run.tcs)
    return fit.restarted(fit.run.params.beside([rival.run.params]).take(best), Stopping(1))


def held_out_states(folds: list[tuple[DiscreteFit, Batch]], seed: int, limit: int) -> int:
    """The fewest states within a standard error of the best likelihood on held-out rows."""
    weights, most = np.concatenate([held.weights for _, held in folds]), FEW_STATES
    shares = weights / weights.sum()
    while True:
        pointwise: dict[int, list[Tensor]] = {}
        for fit, held in folds:
            for each in _merged_down(fit, 2 * most, 2, seed, converged_from=most):
                if each.n_states <= most:
                    pointwise.setdefault(each.n_states, []).append(each.held_out(held).cpu())
        tcs = {count: torch.cat(parts).double().numpy() for count, parts in pointwise.items()}
        best = max(tcs.values(), key=shares.dot)
        losses = {count: best - rows for count, rows in tcs.items()}
        chosen = min(
            count for count, loss in losses.items() if shares @ loss <= error_of_mean(loss, weights)
        )
        if chosen < most or most >= limit:
            return chosen
        most = min(2 * most, limit)


def _merged_down(
    fit: DiscreteFit, most: int, fewest: int, seed: int, converged_from: int = 0
) -> list[DiscreteFit]:
    """A fit for each number of states from `most` down to `fewest`."""
    fits = [fit.restarted(fit.random_states(seed, most), _TO_PART)]
    for count in range(most - 1, fewest - 1, -1):
        length = _CONVERGED if count <= converged_from else _BETWEEN_MERGES
        fits.append(fit.restarted(_with_one_state_less(fits[-1]), length))
    return fits


def _with_one_state_less(fit: DiscreteFit) -> DiscreteParams:
    """In each factor, join the two states whose answers are most alike, by the likelihood lost."""
    edges, sums, counts = fit.edges, fit.run.sums, fit.counts
    first, second = torch.triu_indices(fit.n_states, fit.n_states, 1)

    def log_likelihoods(counts: Tensor) -> Tensor:
        totals = edges.slots.per_column(counts)
        own = edges.slots.per_column(counts.xlogy(counts)) - totals.xlogy(totals)
        return sum_by(edges.factors, own, fit.n_factors)

    apart = log_likelihoods(counts)
    losses = (
        apart[:, first] + apart[:, second] - log_likelihoods(counts[:, first] + counts[:, second])
    )
    kept, gone = first[losses.argmin(1), None], second[losses.argmin(1), None]
    states = torch.arange(fit.n_states)
    places = torch.where(states == gone, kept, states - (states > gone).long())

    def merged(values: Tensor, places: Tensor) -> Tensor:
        return values.new_zeros(len(values), fit.n_states - 1).scatter_add_(1, places, values)

    stored, shares = merged(sums.stored, places[edges.factor]), merged(sums.states, places)
    return DiscreteFamily(edges).m_step(sums._replace(stored=stored, states=shares))
