"""Repairs that EM cannot make: splitting, merging, seeding, dropping and restarting factors.

Given their columns, factors are independent. So every candidate group is fitted in the same few
passes, and each move's gain is a difference of TCs.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from corexq.engine.discrete.family import DiscreteParams, Edges
from corexq.engine.discrete.fit import DiscreteFit
from corexq.engine.discrete.start import Groups, spectral_starts
from corexq.engine.significance import chance_evidence
from corexq.engine.spectral import normal

_TRIAL_STEPS = 8
_TRIAL_TOLERANCE = 1e-3
_POWER_STEPS = 10
_MAX_NEW_FACTORS = 4
# A merge must gain this share of the smaller part's TC, or of one nat if that is less. Joining
# the halves of one factor gains far more; in closer calls, the factors stay apart.
MARGIN = 0.3
_RESTART_MARGIN = 0.01
# Giving up one factor to make room for another must gain this share of the TC that is disturbed.
_SWAP_MARGIN = 0.025


class _Move(NamedTuple):
    gain: float
    disturbed: float  # the TC of the groups that it removes
    removes: tuple[int, ...]  # positions in the pool of groups
    adds: tuple[int, ...]

    @property
    def growth(self) -> int:
        return len(self.adds) - len(self.removes)


class PoolLayout(NamedTuple):
    """The order of a pool of groups: the present ones, restarts, halves, unions, then seeds."""

    n_present: int
    n_restarts: int
    split: list[int]  # the present groups that have halves
    pairs: list[tuple[int, int]]  # those that have a union


def repaired(fit: DiscreteFit, max_factors: int, seed: int) -> DiscreteParams | None:
    """Parameters after the best compatible moves, or None if no move promises more TC."""
    table, n_states = fit.table, fit.counts.shape[1]
    halves, split = _halves(fit, seed)
    unions, pairs = _unions(fit)
    seeds = _seeds(fit, max_factors, seed)
    proposals = [groups.classes(table, n_states) for groups in (halves, unions, *seeds)]
    # Two states always lie on a line, so only more can gain from a restart.
    restarts = [random_states(fit, seed)] if n_states > 2 else []
    tolerance = 0.0 if restarts else _TRIAL_TOLERANCE  # a restart is slow to get going
    trial = DiscreteFit.of(
        table, side_by_side(restarts + proposals), fit.progress, _TRIAL_STEPS, tolerance
    )
    pool = side_by_side([fit.run.params, trial.run.params])
    tcs = torch.cat([fit.run.tcs, trial.run.tcs])
    members = pool.edges.members
    overfit = (table.freedom @ members.double()) * (n_states - 1) / 2
    sizes = members.sum(0)
    bars = (overfit + chance_evidence(sizes, sizes, len(members))) / table.weight
    layout = PoolLayout(fit.n_factors, fit.n_factors * len(restarts), split, pairs)
    kept = best_groups(layout, members, tcs, bars, max_factors)
    return None if kept is None else pool.take(kept)


def best_groups(
    pool: PoolLayout, members: Tensor, tcs: Tensor, bars: Tensor, max_factors: int
) -> Tensor | None:
    """The positions of the groups to keep, or None if no move promises more TC.

    A seed is considered only if its TC is over its entry in `bars`.
    """
    nats = tcs.tolist()

    def regroup(removes: tuple[int, ...], adds: tuple[int, ...], margin: float) -> _Move:
        before, after = (sum(nats[g] for g in groups) for groups in (removes, adds))
        smallest = max(min(1, *(nats[g] for g in removes + adds)), 0)
        return _Move(after - before - margin * smallest, before, removes, adds)

    def restart(j: int) -> _Move:
        gain = nats[count + j] - nats[j] - _RESTART_MARGIN * abs(nats[j])
        return _Move(gain, nats[j], (j,), (count + j,))

    count = pool.n_present
    first_half = count + pool.n_restarts
    first_union = first_half + 2 * len(pool.split)
    moves = [regroup((j,), (), 0) for j in range(count)]
    moves += [restart(j) for j in range(pool.n_restarts)]
    for n, j in enumerate(pool.split):
        moves.append(regroup((j,), (first_half + 2 * n, first_half + 2 * n + 1), 0))
    moves += [regroup(pair, (first_union + n,), MARGIN) for n, pair in enumerate(pool.pairs)]

    for g in range(first_union + len(pool.pairs), len(nats)):
        if nats[g] > bars[g]:
            moves.append(regroup((), (g,), 0))

    chosen = _compatible(moves, members, max_factors - count)
    if not chosen:
        return None
    removed = {g for move in chosen for g in move.removes}
    kept = [j for j in range(count) if j not in removed] + [g for m in chosen for g in m.adds]
    return torch.tensor(kept, dtype=torch.int64)


def halved(
    first: Tensor, members: Tensor, times: Callable[[Tensor], Tensor], seed: int
) -> tuple[Tensor, list[int]]:
    """Each large enough group cut in two by its second principal component, and which those are.

    `first` holds the groups' first components, and `times` multiplies by the columns' covariance.
    """
    first = first / first.norm(dim=0).clamp(min=1e-12)
    second = normal((len(members), 1), seed) * members
    for _ in range(_POWER_STEPS):
        second -= first * (first * second).sum(0)
        second = times(second) * members
        second /= second.norm(dim=0).clamp(min=1e-12)
    second -= first * (first * second).sum(0)
    sides = torch.stack([members & (second > 0), members & (second <= 0)], 2)
    usable = (sides.sum(0) > 1).all(1)
    return sides[:, usable].flatten(1), usable.nonzero()[:, 0].tolist()


def nearest_pairs(covariance: Tensor) -> list[tuple[int, int]]:
    """Each group with the one whose score correlates most with its own."""
    spread = covariance.diagonal().sqrt().clamp(min=1e-12)
    closeness = (covariance / spread / spread[:, None]).abs().fill_diagonal_(-1)
    nearest = closeness.argmax(1).tolist() if len(covariance) > 1 else []
    return sorted({(min(a, b), max(a, b)) for a, b in enumerate(nearest)})


def n_seeds(n_loose: int, free: int) -> int:
    """How many new groups to propose among the unattached columns."""
    return min(n_loose // 2, max(free, _MAX_NEW_FACTORS))


def _compatible(moves: list[_Move], members: Tensor, free: int) -> list[_Move]:
    """Greedily pick moves that share no column. With no free place, growth is paid by a shrink."""
    moves = sorted(moves, key=lambda move: -move.gain)
    columns = {move: members[:, list(move.removes + move.adds)].any(1) for move in moves}
    taken = torch.zeros(len(members), dtype=torch.bool)
    chosen: list[_Move] = []
    for move in moves:
        if move.gain <= 0 or (columns[move] & taken).any():
            continue
        together = [move]
        if move.growth > free:
            busy = taken | columns[move]
            room = next((m for m in moves if m.growth < 0 and not (columns[m] & busy).any()), None)
            if room is None or move.gain + room.gain <= _SWAP_MARGIN * (
                move.disturbed + room.disturbed
            ):
                continue
            together.append(room)
        for step in together:
            taken |= columns[step]
            free -= step.growth
        chosen += together
    return chosen


def _halves(fit: DiscreteFit, seed: int) -> tuple[Groups, list[int]]:
    table, layout = fit.table, fit.table.layout
    members = fit.edges.members
    unit = table.standardised(fit.level_scores)
    first = table.mean(unit * fit.level_scores) * members

    def times(vectors: Tensor) -> Tensor:
        return layout.per_column(unit * table.totals(unit * vectors[layout.column]))

    sides, split = halved(first, members, times, seed)
    return Groups.of(table, sides, fit.level_scores), split


def _unions(fit: DiscreteFit) -> tuple[Groups, list[tuple[int, int]]]:
    """Each group joined with the one that it correlates with most."""
    groups = Groups.of(fit.table, fit.edges.members, fit.level_scores)
    covariance = groups.scores.T @ fit.table.totals(groups.scores)
    pairs = nearest_pairs(covariance)
    a, b = torch.tensor(pairs, dtype=torch.int64).view(-1, 2).T
    scores = groups.scores[:, a] + groups.scores[:, b] * covariance[a, b].sign()
    return Groups(groups.members[:, a] | groups.members[:, b], scores), pairs


def _seeds(fit: DiscreteFit, max_factors: int, seed: int) -> list[Groups]:
    """New groups among the unattached columns."""
    loose = ((fit.parents < 0) & (fit.table.freedom > 0)).nonzero()[:, 0]
    count = n_seeds(len(loose), max_factors - fit.n_factors)
    return spectral_starts(fit.table, loose, count, seed) if count else []


def random_states(fit: DiscreteFit, seed: int) -> DiscreteParams:
    """The same groups from random states, which can find classes that lie on no line."""
    edges, n_states = fit.edges, fit.counts.shape[1]
    sizes = edges.factors.bincount(minlength=fit.n_factors)[edges.factor, None]
    noise = normal((len(edges.level), n_states), seed) * edges.slots.observed / sizes.sqrt()
    return DiscreteParams(edges, noise, torch.zeros_like(fit.run.params.log_priors))


def side_by_side(parts: list[DiscreteParams]) -> DiscreteParams:
    """Several sets of factors side by side."""
    offsets = torch.tensor([0] + [part.edges.n_factors for part in parts]).cumsum(0)
    edges = Edges(
        parts[0].edges.layout,
        torch.cat([part.edges.columns for part in parts]),
        torch.cat([part.edges.factors + at for part, at in zip(parts, offsets, strict=False)]),
        int(offsets[-1]),
    )
    log_ratios = torch.cat([part.log_ratios for part in parts])
    return DiscreteParams(edges, log_ratios, torch.cat([part.log_priors for part in parts]))
