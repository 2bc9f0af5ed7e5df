"""A layer above the first: a table of p(child's state | parent's state) for each factor below.

What passes upward is a factor's posterior given the columns beneath it. Each factor's log Z is then
what it adds to the log-likelihood, and their sum is the whole tree's gain over independent columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from corexq.engine.tables.states.family import normalised

_TINY = 1e-12  # keeps logarithms and quotients finite


class Beliefs(NamedTuple):
    """Of one layer's factors, given the columns beneath each. Rows come last."""

    posterior: Tensor  # (n_factors, n_states, n_rows)
    log_z: Tensor  # (n_factors, n_rows)
    messages: Tensor | None = None  # (n_below, n_states, n_rows) each child's likelihood ratio


@dataclass(frozen=True)
class Branches:
    parents: Tensor  # (n_below,) or -1
    ratios: Tensor  # (n_below, n_states_below, n_states) p(child | parent) / p(child), or 1
    priors: Tensor  # (n_factors, n_states)

    @classmethod
    def of(cls, parents: Tensor, pairs: Tensor, priors: Tensor) -> tuple["Branches", Tensor]:
        """From counts of each child's states by its parent's. Also gives the children's priors."""
        pairs = pairs.clamp(min=_TINY)
        tables = pairs / pairs.sum(1, keepdim=True)
        tables = torch.where(parents[:, None, None] < 0, pairs.sum(2, keepdim=True), tables)
        tables /= tables.sum(1, keepdim=True)
        below = tables @ priors[parents, :, None]
        return cls(parents, tables / below, priors), below[:, :, 0]

    @cached_property
    def is_lone(self) -> Tensor:
        """(n_below,) the children that have a parent to themselves, which only copies them."""
        return (self.parents >= 0) & ((self.parents + 1).bincount()[self.parents + 1] == 1)

    @cached_property
    def _slots(self) -> Tensor:
        """A child with no parent sends messages of 1, so any factor can take them."""
        return self.parents.clamp(min=0)

    def with_exact_copies(self) -> "Branches":
        """With each lone child's states passed to its parent as they are, or in even bands."""
        (n_below, n_states), priors = self.ratios.shape[1:], self.priors[self.parents, None]
        copies = torch.arange(n_below)[:, None] * n_states // n_below == torch.arange(n_states)
        ratios = torch.where(self.is_lone[:, None, None], copies / priors + _TINY, self.ratios)
        return replace(self, ratios=ratios)

    def over(self, order: Tensor, states: Tensor) -> "Branches":
        """Over the children in this `order`, each with its states as in its row of `states`."""
        ratios = self.ratios.take_along_dim(states[:, :, None], 1)
        return Branches(self.parents[order], ratios[order], self.priors)

    def rearranged(self, order: Tensor, states: Tensor) -> "Branches":
        """As `over`, for the layer's own factors."""
        parents = torch.where(self.parents < 0, -1, order.argsort()[self.parents])
        ratios = self.ratios.take_along_dim(states[self.parents, None], 2)
        return Branches(parents, ratios, self.priors.gather(1, states)[order])

    def upward(self, below: Tensor) -> Beliefs:
        messages = torch.bmm(self.ratios.to(below).mT, below).clamp_(min=_TINY)
        logits = self.priors.log().to(below)[:, :, None].repeat(1, 1, below.shape[2])
        logits.index_add_(0, self._slots.to(below.device), messages.log())
        return Beliefs(*normalised(logits), messages)

    def downward(self, below: Tensor, messages: Tensor, given_all: Tensor) -> tuple[Tensor, Tensor]:
        """From these factors' posteriors given all columns, the children's, and the pairs' counts.

        `given_all` may be weighted, and the results then are too.
        """
        ratios = self.ratios.to(below)
        outside = given_all.index_select(0, self._slots.to(below.device)).div_(messages)
        return torch.bmm(ratios, outside).mul_(below), torch.bmm(below, outside.mT).mul_(ratios)


def upward_pass(first: Beliefs, above: Sequence[Branches]) -> list[Beliefs]:
    beliefs = [first]
    for branches in above:
        beliefs.append(branches.upward(beliefs[-1].posterior))
    return beliefs


def downward_pass(
    beliefs: list[Beliefs], above: Sequence[Branches], weights: Tensor | float = 1.0
) -> tuple[Tensor, list[Tensor]]:
    """The first layer's posteriors given all columns, and each upper layer's counts of pairs."""
    given_all, counts = beliefs[-1].posterior * weights, list[Tensor]()
    for branches, below, own in reversed(list(zip(above, beliefs, beliefs[1:], strict=False))):
        assert own.messages is not None
        given_all, pairs = branches.downward(below.posterior, own.messages, given_all)
        counts.insert(0, pairs)
    return given_all, counts
