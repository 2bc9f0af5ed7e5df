"""EM for one latent class model per group of columns (Ver Steeg and Galstyan, arXiv:1406.1222)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from corexq.engine.tables.levels import Layout, sum_by
from corexq.stream.batch import Batch, summable

# Each level gets this many made-up observations, so that no answer is ever impossible.
PSEUDO_COUNT = 0.25
# With under one edge in so many pairs of a column and a state, products skip the others.
_SPARSE = 72


@dataclass(frozen=True)
class Edges:
    """Edges from columns to factors. A column may feed several, so rivals share one pass."""

    layout: Layout
    columns: Tensor  # (n_edges,)
    factors: Tensor  # (n_edges,)
    n_factors: int

    @classmethod
    def of(cls, layout: Layout, members: Tensor) -> "Edges":
        """From a (n_columns, n_factors) boolean table."""
        columns, factors = members.nonzero(as_tuple=True)
        return cls(layout, columns, factors, members.shape[1])

    @property
    def members(self) -> Tensor:
        members = torch.zeros(self.layout.n_columns, self.n_factors, dtype=torch.bool)
        members[self.columns, self.factors] = True
        return members

    @cached_property
    def _taken(self) -> tuple[Layout, Tensor]:
        return self.layout.take(self.columns)

    @property
    def slots(self) -> Layout:
        """A *slot* for each level of each edge's column, laid out with an edge for a column."""
        return self._taken[0]

    @property
    def level(self) -> Tensor:
        """(n_slots,) each slot's level in the table."""
        return self._taken[1]

    @cached_property
    def factor(self) -> Tensor:
        """(n_slots,) each slot's factor."""
        return self.factors[self.slots.column]

    @cached_property
    def place(self) -> Tensor:
        """(n_slots,) each slot's position in a flattened table of levels by factors."""
        return self.level * self.n_factors + self.factor

    def take(self, factors: Tensor) -> tuple["Edges", Tensor]:
        """The edges of some factors, numbered in the order given, and a mask of their slots."""
        numbers = torch.full((self.n_factors,), -1).index_copy_(
            0, factors, torch.arange(len(factors))
        )
        kept = numbers[self.factors] >= 0
        edges = Edges(self.layout, self.columns[kept], numbers[self.factors][kept], len(factors))
        return edges, kept[self.slots.column]

    def spread(self, values: Tensor) -> Tensor:
        """(n_slots, width) values as (n_levels, n_factors, width), 0 where there is no edge."""
        table = values.new_zeros(self.layout.n_levels, self.n_factors, values.shape[1])
        table.flatten(0, 1).index_copy_(0, self.place, values)
        return table

    def linear(self, values: Tensor) -> "Linear":
        """The map from a row to the sum of its slots' values in each factor."""
        differences, base = self.slots.stored(values)
        return Linear(self, differences.float(), sum_by(self.factors, base, self.n_factors))

    def by_factor(self, batch: Batch, width: int) -> Batch | None:
        """The batch with a row for each factor and row, if its products are cheaper so."""
        pairs = self.layout.n_columns * self.n_factors * width
        if pairs < _SPARSE * max(len(self.columns), 1) or batch.device != "cpu":
            return None
        return batch.per_group(self.level, self.factor, self.n_factors)

    def totals(self, batch: Batch, values: Tensor) -> Tensor:
        """(n_slots, width) sums of (n_factors, width, n_rows) values over each slot's rows."""
        if (spread := self.by_factor(batch, values.shape[1])) is not None:
            return spread.transposed_times(values.mT.flatten(0, 1))
        totals = batch.transposed_times(values.flatten(0, 1).T).view(-1, values.shape[1])
        return totals.index_select(0, self.place.to(totals.device))


@dataclass(frozen=True)
class Linear:
    edges: Edges
    differences: Tensor  # (n_slots, width) from the implicit level
    bias: Tensor  # (n_factors, width)

    @cached_property
    def weights(self) -> Tensor:
        """(n_levels, n_factors, width)"""
        return self.edges.spread(self.differences)

    def of(self, batch: Batch) -> Tensor:
        """(n_factors, width, n_rows): rows come last, which keeps later steps vectorised."""
        n_factors, width = self.bias.shape
        if (spread := self.edges.by_factor(batch, width)) is not None:
            products = spread.times(self.differences).view(n_factors, len(batch), width).mT
        else:
            products = batch.times(self.weights.flatten(1)).T.view(n_factors, width, len(batch))
        return products.contiguous().add_(self.bias.to(products)[..., None])


@dataclass(frozen=True)
class DiscreteParams:
    """Parameters: log p(x|y) / p(x) for each slot and state, and log p(y)."""

    edges: Edges
    log_ratios: Tensor  # (n_slots, n_states)
    log_priors: Tensor  # (n_factors, n_states)

    @cached_property
    def evidence(self) -> Linear:
        linear = self.edges.linear(self.log_ratios)
        return replace(linear, bias=linear.bias + self.log_priors)

    @property
    def members(self) -> Tensor:
        return self.edges.members

    def beside(self, others: Sequence["DiscreteParams"]) -> "DiscreteParams":
        """These factors, then those of `others`."""
        parts = [self, *others]
        offsets = torch.tensor([0] + [part.edges.n_factors for part in parts]).cumsum(0)
        edges = Edges(
            self.edges.layout,
            torch.cat([part.edges.columns for part in parts]),
            torch.cat([part.edges.factors + at for part, at in zip(parts, offsets, strict=False)]),
            int(offsets[-1]),
        )
        log_ratios = torch.cat([part.log_ratios for part in parts])
        return DiscreteParams(edges, log_ratios, torch.cat([part.log_priors for part in parts]))

    def take(self, factors: Tensor) -> "DiscreteParams":
        """Some of the factors, in the order given."""
        edges, slots = self.edges.take(factors)
        return DiscreteParams(edges, self.log_ratios[slots], self.log_priors[factors])

    def posterior(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """p(y|x) as (n_factors, n_states, n_rows), and log Z as (n_factors, n_rows)."""
        return normalised(self.evidence.of(batch))


class DiscreteStats(NamedTuple):
    stored: Tensor  # (n_slots, n_states) rows in each state, 0 for implicit levels
    states: Tensor  # (n_factors, n_states)
    tcs: Tensor  # (n_factors,)
    weight: float


@dataclass(frozen=True)
class DiscreteFamily:
    """Counts what `edges` needs. That may differ from the edges of the parameters."""

    edges: Edges
    pseudo_count: float = PSEUDO_COUNT

    def e_step(self, batch: Batch, params: DiscreteParams) -> DiscreteStats:
        posterior, log_z = params.posterior(batch)
        return self.sums_of(batch, posterior.mul_(batch.weight), log_z)

    def sums_of(self, batch: Batch, posterior: Tensor, log_z: Tensor) -> DiscreteStats:
        """From a posterior that is already weighted."""
        return DiscreteStats(
            summable(self.edges.totals(batch, posterior)),
            summable(posterior.sum(2)),
            summable((log_z * batch.weight).sum(1)),
            float(batch.weights.sum()),
        )

    def counts(self, sums: DiscreteStats) -> Tensor:
        """(n_slots, n_states) answered rows that show each level in each state."""
        slots = self.edges.slots
        counts = slots.completed(sums.stored, sums.states[self.edges.factors])
        return counts.clamp_(min=0).mul_(slots.observed)

    def m_step(self, sums: DiscreteStats) -> DiscreteParams:
        slots = self.edges.slots
        priors = sums.states.clamp(min=0) + 1e-6 * sums.weight
        priors /= priors.sum(1, keepdim=True)
        made_up = self.pseudo_count * priors.index_select(0, self.edges.factors)
        counts = self.counts(sums) + slots.per_level(made_up).mul_(slots.observed)
        ratios = counts / independent(slots, counts)
        log_ratios = torch.where(slots.observed > 0, ratios, 1.0).log()
        return DiscreteParams(self.edges, log_ratios, priors.log())


def normalised(logits: Tensor) -> tuple[Tensor, Tensor]:
    """(n_factors, n_states, n_rows) logits as probabilities, and their log Z."""
    posterior = logits.softmax(1)
    log_z = logits.amax(1).sub_(posterior.amax(1).log_())
    # The floor keeps denormal numbers, which are slow, out of the products.
    return posterior.clamp_(min=1e-18), log_z


def smoothed_marginal(layout: Layout, counts: Tensor, pseudo_count: float) -> Tensor:
    """(n_levels, 1) the p(x) that the ratios of the M step are taken against."""
    counts = counts + pseudo_count * layout.observed
    return counts / layout.per_level(layout.per_column(counts))


def independent(slots: Layout, counts: Tensor) -> Tensor:
    """The counts to expect if each edge's column and factor were unrelated."""
    states = slots.per_column(counts)
    shares = states / over_states(states).clamp(min=1e-12)
    return slots.per_level(shares).mul_(over_states(counts))


def over_states(values: Tensor) -> Tensor:
    """(..., 1) sums. A product is several times faster than `sum` over so short an axis."""
    return values @ values.new_ones(values.shape[-1], 1)


def information(slots: Layout, counts: Tensor) -> Tensor:
    """(n_edges,) the mutual information of each edge's column and factor, where answered."""
    terms = torch.xlogy(counts, counts / independent(slots, counts).clamp(min=1e-300))
    totals = slots.per_column(torch.cat([over_states(terms), over_states(counts)], 1))
    return (totals[:, 0] / totals[:, 1].clamp(min=1e-12)).clamp(min=0)
