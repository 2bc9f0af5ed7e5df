"""Repairs that EM cannot make: splitting, merging, seeding, dropping and restarting factors.

Given their columns, factors are independent. So every candidate group is fitted in the same few
passes, and each move's gain is a difference of TCs.
"""

from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from corexq.engine.spectral import halves, rough_loadings
from corexq.engine.structure.fit import Params, TableFit

_MAX_NEW_FACTORS = 4  # proposed even with no place free, since one may oust a weaker factor
# A merge must gain this share of the smaller part's TC, or of one nat if that is less. Joining
# the halves of one factor gains far more; in closer calls, the factors stay apart.
MARGIN = 0.3
_RESTART_MARGIN = 0.01  # the old states would have gained a little from the same passes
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


class _Pool(NamedTuple):
    """The order of a pool of groups: the present ones, restarts, halves, unions, then seeds."""

    n_present: int
    n_restarts: int
    split: list[int]  # the present groups that have halves
    pairs: list[tuple[int, int]]  # those that have a union


def repaired(fit: TableFit[Params], max_factors: int, seed: int) -> Params | None:
    """Parameters after the best compatible moves, or None if no move promises more TC."""
    sides, split = halves(fit.loadings, fit.members, fit.lines.covariance_times, seed)
    unions, pairs = _unions(fit)
    restarts, length = fit.restarts(seed)
    proposals = [*restarts, fit.proposal(sides != 0, rough_loadings(sides)), unions]
    loose = (fit.parents < 0) & fit.table.varies
    if count := min(int(loose.sum()) // 2, max(max_factors - fit.n_factors, _MAX_NEW_FACTORS)):
        proposals += chain(*fit.starts(loose, count, seed))

    trial = fit.restarted(proposals[0].beside(proposals[1:]), *length).run
    pool = fit.run.params.beside([trial.params])
    kept = _best_groups(
        _Pool(fit.n_factors, fit.n_factors * len(restarts), split, pairs),
        pool.members,
        torch.cat([fit.run.tcs, trial.tcs]),
        fit.chance_tcs(pool.members),
        max_factors,
    )
    return None if kept is None else pool.take(kept)


def _best_groups(
    pool: _Pool, members: Tensor, tcs: Tensor, bars: Tensor, max_factors: int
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


def _unions(fit: TableFit[Params]) -> tuple[Params, list[tuple[int, int]]]:
    """Each group joined with the one whose score correlates most with its own, and those pairs."""
    members, loadings = fit.members, fit.loadings
    covariance = loadings.T @ fit.lines.covariance_times(loadings)
    spread = covariance.diagonal().sqrt().clamp(min=1e-12)
    closeness = (covariance / spread / spread[:, None]).abs().fill_diagonal_(-1)
    nearest = closeness.argmax(1).tolist() if len(covariance) > 1 else []
    pairs = sorted({(min(a, b), max(a, b)) for a, b in enumerate(nearest)})
    a, b = torch.tensor(pairs, dtype=torch.int64).view(-1, 2).T
    joined = loadings[:, a] + loadings[:, b] * covariance[a, b].sign()
    return fit.proposal(members[:, a] | members[:, b], joined), pairs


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
