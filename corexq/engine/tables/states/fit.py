"""A latent class model for each group of columns, and its starts."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from corexq.engine.spectral import normal
from corexq.engine.tables.layer_fit import LayerFit
from corexq.engine.tables.level_table import LevelTable
from corexq.engine.tables.states.family import DiscreteFamily, DiscreteParams, Edges, information
from corexq.stream.batch import Batch

_SMOOTHINGS = (0.25, 1.0, 4.0)  # made-up observations per level
_CERTAIN = 30.0  # log-odds that leave no doubt
_BLOCK_NUMBERS = 500_000  # larger tables miss the cache, and get fresh pages for every step
_FEW_CELLS = 10_000_000  # these stay in memory, so a pass is cheap


class DiscreteFit(LayerFit[DiscreteParams]):
    """The parameters, and the counts that they give on a table."""

    table: LevelTable

    @staticmethod
    def family(table: LevelTable, params: DiscreteParams) -> DiscreteFamily:
        return DiscreteFamily(params.edges)

    @property
    def edges(self) -> Edges:
        return self.run.params.edges

    @property
    def n_factors(self) -> int:
        return self.edges.n_factors

    @property
    def n_states(self) -> int:
        return self.run.params.log_priors.shape[1]

    @cached_property
    def counts(self) -> Tensor:
        """(n_slots, n_states)"""
        return DiscreteFamily(self.edges).counts(self.run.sums)

    @cached_property
    def mis(self) -> Tensor:
        params, layout = self.run.params, self.table.layout
        count = layout.n_levels * self.n_factors * self.n_states // _BLOCK_NUMBERS
        # Each block of factors costs a pass, so many rows get one.
        if count < 2 or self.table.weight * layout.n_columns > _FEW_CELLS:
            return self._mis_of(params)
        blocks = torch.arange(self.n_factors).tensor_split(min(count, self.n_factors))
        return torch.cat([self._mis_of(params.take(block)) for block in blocks], 1)

    def _mis_of(self, params: DiscreteParams) -> Tensor:
        everything = torch.ones_like(params.edges.members)
        family = DiscreteFamily(Edges.of(self.table.layout, everything))
        counts = family.counts(self.table.rows.sum(family.e_step, params))
        return information(family.edges.slots, counts).view(everything.shape)

    @property
    def freedom(self) -> np.ndarray:
        return self.table.freedom.clamp(min=1).numpy() * (self.n_states - 1)

    def held_out(self, batch: Batch) -> Tensor:
        """(n_rows,) the TC of rows that the fit has not seen, under the smoothing that suits them.

        From few rows, barely smoothed probabilities would hide real states behind rare answers.
        """
        rivals = (DiscreteFamily(self.edges, count).m_step(self.run.sums) for count in _SMOOTHINGS)
        pointwise = (params.posterior(batch)[1].sum(0) for params in rivals)
        return max(pointwise, key=lambda tcs: float(tcs @ batch.weight))

    def random_states(self, seed: int, n_states: int) -> DiscreteParams:
        """The same groups from random states, which can find classes that lie on no line."""
        edges = self.edges
        sizes = edges.factors.bincount(minlength=self.n_factors)[edges.factor, None]
        # Dealt out by the answers' counts, so that the order of the columns has no say.
        counts = (self.table.counts[:, 0] + self.table.entropy[self.table.layout.column])[
            edges.level
        ]
        noise = (
            normal((len(counts), n_states), seed)[counts.argsort().argsort()] * edges.slots.observed
        )
        priors = noise.new_zeros(self.n_factors, n_states)
        return DiscreteParams(edges, noise / sizes.sqrt(), priors)


def band_centres(n_states: int) -> Tensor:
    """The middles of so many bands of a normal variable that hold equal shares."""
    return torch.special.ndtri((torch.arange(n_states).double() + 0.5) / n_states)


def banded_states(edges: Edges, terms: Tensor, n_states: int) -> DiscreteParams:
    """States that cut each factor's score into bands of about equal share.

    `terms` (n_levels, 1) is what each level adds to its factor's score, which has variance 1.
    """
    centres, sharpness = band_centres(n_states), float(n_states)
    log_ratios = terms[edges.level] * centres * sharpness
    log_priors = (-0.5 * sharpness * centres**2).expand(edges.n_factors, n_states)
    # A lone column is its factor, with its answers for states.
    bands = (edges.slots.rank - 1) * n_states // (edges.slots.sizes - 1)[edges.slots.column]
    copied = _CERTAIN * (bands[:, None] == torch.arange(n_states)) * edges.slots.observed
    is_lone = (edges.factors.bincount(minlength=edges.n_factors) == 1)[edges.factor, None]
    return DiscreteParams(edges, torch.where(is_lone, copied, log_ratios), log_priors)
