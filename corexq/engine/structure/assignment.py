"""Deciding which factor each column belongs to."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from corexq.engine.significance import attached
from corexq.engine.structure.fit import AnyFit

# A second factor is close if it tells this share of what the column's own factor tells.
_CLOSE = 0.6
# In a wide table some close calls always flip. Moving under this share of columns ends the rounds.
_SETTLED_SHARE = 0.005


class Affinity(NamedTuple):
    """What each factor says about each column, leaving out the column's own evidence."""

    strength: Tensor  # (n_columns, n_factors), about the MI in nats
    p_values: Callable[[Tensor], Tensor]  # of each column's link to one factor; both (n_columns, 1)

    def parents(self, table: Any, members: Tensor) -> Tensor:
        """(n_columns,) the strongest factor, or -1 where it could be chance.

        A column stays among `members` unless another factor leads by a standard error.
        """
        evidence = (2 * table.answered * self.strength).clamp(min=0).sqrt()
        best = (evidence + members).argmax(1)
        strength = self.strength.gather(1, best[:, None])[:, 0]
        p_values = self.p_values(best[:, None])[:, 0]
        explained = attached(p_values, self.strength.shape[1], strength, table.entropy)
        return torch.where(explained, best, -1)


def close_seconds(strength: Tensor, members: Tensor) -> Tensor:
    """(n_columns,) another factor that tells nearly as much as the column's own, or -1."""
    if members.shape[1] < 2:
        return torch.full((len(members),), -1)
    rival, second = strength.masked_fill(members, -torch.inf).max(1)
    is_close = members.any(1) & (rival > _CLOSE * (strength * members).sum(1))
    return torch.where(is_close, second, -1)


def reassign_by_affinity(fit: AnyFit, max_rounds: int = 12) -> AnyFit:
    """Move columns to their best parents until they stay, or go round in a circle."""
    return _reassigned(fit, type(fit).best_parents, max_rounds)


def reassign_by_mi(fit: AnyFit, max_rounds: int = 6) -> AnyFit:
    """Give each attached column to the factor that it shares most with, which can only raise TC.

    This is EM's own step for the structure. It rarely frees a misplaced column, but it uses all
    of a factor's evidence, so it decides close calls better than `reassign_by_affinity` does.
    """
    return _reassigned(fit, lambda f: torch.where(f.parents < 0, -1, f.mis.argmax(1)), max_rounds)


def without_chance_factors(fit: AnyFit) -> AnyFit:
    """Drop the factors that noise could have given, and reassign the columns that they held."""
    while not (real := fit.real_factors()).all():
        kept = torch.where(real[fit.parents], fit.parents, -1)
        fit = reassign_by_affinity(fit.with_parents(kept))
    return fit


def _reassigned(fit: AnyFit, choose: Callable[[AnyFit], Tensor], max_rounds: int) -> AnyFit:
    visited = [fit.parents]
    for _ in range(max_rounds):
        if fit.n_factors == 0:
            break
        parents = choose(fit)
        if any(torch.equal(parents, earlier) for earlier in visited):
            break
        fit, moved = fit.with_parents(parents), parents != fit.parents
        if moved.float().mean() < _SETTLED_SHARE:
            break
        visited += [parents, fit.parents]
    return fit
