"""More states for a whole tree, as far as held-out rows support them.

Each round splits the states in two (Petrov, Barrett, Thibaux and Klein, 2006) and runs stepwise EM
(Cappé and Moulines, 2009). So each size starts near its optimum, and all cost twice the last.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np
import torch
from torch import Tensor

from corexq.common.options import MAX_STATES
from corexq.engine.em import Progress
from corexq.engine.size import error_of_mean
from corexq.engine.spectral import normal
from corexq.engine.tables.states.branches import Branches
from corexq.engine.tables.states.joint import TreeFamily, TreeParams
from corexq.stream.batch import Batch
from corexq.stream.rows import add, scaled
from corexq.stream.sampling import folds

_STEP_ROWS = 512
_ROUND, _LAST = np.geomspace(0.8, 0.15, 60), np.geomspace(0.4, 0.05, 120)  # lengths of the steps
_MOST_ROWS = _STEP_ROWS * len(_ROUND) * 2
_MOST_HELD_OUT = 4_000
_JITTER = 0.5  # in nats, between the halves of a state
_PSEUDO_COUNT = 1.0


def grown(
    params: TreeParams,
    rows: Batch,
    wanted: Sequence[int | None],
    unit: float,
    seed: int,
    progress: Progress,
) -> TreeParams:
    """With the `wanted` states in each layer from the bottom up. None is automatic."""
    params, held = params._replace(pseudo_count=_PSEUDO_COUNT), []
    if None in wanted:
        held = folds(rows.weights, seed, unit)[:1]
    training = _shuffled(rows.reweighted(rows.weights - sum(held)), _MOST_ROWS, seed)
    testing = [
        piece for own in held for piece in _shuffled(rows.reweighted(own), _MOST_HELD_OUT, seed)
    ]
    params = _stepwise(params, training, _ROUND, progress)
    gains, most = _gains(params, testing), [count or MAX_STATES * len(held) for count in wanted]
    while (
        counts := np.clip(most, params.n_states, 2 * params.n_states)
    ).sum() > params.n_states.sum():
        rival = _stepwise(_split(params, counts, seed), training, _ROUND, progress)
        rivals = _gains(rival, testing)
        if testing and not _is_above_chance(rivals.sum(0) - gains.sum(0), testing):
            break
        params, gains = rival, rivals
    while testing and params.above and not _is_above_chance(gains[len(params.above)], testing):
        params = params._replace(above=params.above[:-1])
    return _stepwise(params, _shuffled(rows, _MOST_ROWS, seed + 1), _LAST, progress)


def _shuffled(rows: Batch, most: int, seed: int) -> list[Batch]:
    """Small, like batches of rows that all weigh the same, and together as much as `rows`."""
    ends = rows.weights.cumsum()
    count = int(min(max(round(ends[-1]), len(rows)), most))
    drawn = ends.searchsorted(
        (np.random.default_rng(seed).permutation(count) + 0.5) * ends[-1] / count
    )
    parts = np.array_split(drawn, max(count // _STEP_ROWS, 1))
    return [rows.take(part, np.full(len(part), ends[-1] / count)) for part in parts]


def _stepwise(
    params: TreeParams, batches: list[Batch], lengths: np.ndarray, progress: Progress
) -> TreeParams:
    """After each batch, the running counts move that share of the way to the batch's own."""
    family, sums, weight = TreeFamily(params), None, sum(batch.weights.sum() for batch in batches)
    for length, batch in zip(lengths.tolist(), cycle(batches)):
        own = family.e_step(batch, params)
        own = scaled(own, (length if sums else 1) * weight / own.weight)
        sums = add(scaled(sums, 1 - length), own) if sums else own
        params = family.m_step(sums)
    progress()
    return params


def _gains(params: TreeParams, batches: list[Batch]) -> np.ndarray:
    """(n_layers, n_rows)"""
    parts = [torch.stack([own.log_z.sum(0) for own in params.beliefs(batch)]) for batch in batches]
    return torch.cat(parts, 1).cpu().double().numpy() if parts else np.empty(0)


def _is_above_chance(gains: np.ndarray, batches: list[Batch]) -> bool:
    return bool(gains.mean() > error_of_mean(gains, np.concatenate([b.weights for b in batches])))


def _split(params: TreeParams, counts: np.ndarray, seed: int) -> TreeParams:
    """With so many states in each layer. The commonest are split, and their halves jittered."""
    first, above = params.first, []
    sources, log_priors = _sources(first.log_priors, counts[0])
    log_ratios = first.log_ratios.gather(1, sources[first.edges.factor])
    if counts[0] > first.log_priors.shape[1]:
        log_ratios += _JITTER * normal(log_ratios.shape, seed) * first.edges.slots.observed
    first = replace(first, log_ratios=log_ratios, log_priors=log_priors)
    for old, count in zip(params.above, counts[1:], strict=True):
        below, (sources, log_priors) = sources, _sources(old.priors.log(), count)
        children = torch.arange(len(below))[:, None, None]
        ratios = old.ratios[children, below[:, :, None], sources[old.parents, None]]
        ratios *= (_JITTER * normal(ratios.shape, seed) * (old.parents >= 0)[:, None, None]).exp()
        above.append(Branches(old.parents, ratios, log_priors.exp()).with_exact_copies())
    return params._replace(first=first, above=tuple(above))


def _sources(log_priors: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The present state that each of `count` new ones comes from, and the new log priors."""
    n_factors, n_states = log_priors.shape
    twins = log_priors.argsort(dim=1, descending=True, stable=True)[:, : count - n_states]
    sources = torch.cat([torch.arange(n_states).expand(n_factors, -1), twins], 1)
    return sources, log_priors.scatter_add(1, twins, log_priors * 0 - np.log(2)).gather(1, sources)
