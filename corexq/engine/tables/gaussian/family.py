"""Continuous factors: a column is its loading times its standard Gaussian factor, plus noise.

Columns have variance 1, so a loading is a correlation and the noise has variance 1 - loading².
This is the modular factor model of Ver Steeg, Harutyunyan, Moyer and Galstyan, arXiv:1706.03353.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from corexq.engine.tables.gaussian.table import Block

# Leaves a copied column some noise, and so a finite TC.
_MAX_LOADING = 0.9999


@dataclass(frozen=True)
class GaussianParams:
    """One single-factor model per group."""

    members: Tensor  # (n_columns, n_factors) boolean
    loadings: Tensor  # (n_columns, n_factors), 0 outside the group

    @classmethod
    def of(cls, members: Tensor, correlations: Tensor) -> "GaussianParams":
        return cls(members, correlations.clamp(-_MAX_LOADING, _MAX_LOADING) * members)

    @cached_property
    def noise(self) -> Tensor:
        return 1 - self.loadings.square()

    @cached_property
    def evidence_weights(self) -> Tensor:
        """What a cell of 1 adds to its factor's evidence."""
        return self.loadings / self.noise

    @cached_property
    def precisions(self) -> Tensor:
        """What an answered cell adds to its factor's precision."""
        return self.loadings * self.evidence_weights

    def posterior(self, block: Block) -> tuple[Tensor, Tensor]:
        """Each factor's mean (n_rows, n_factors) and precision, given the answered cells."""
        precision = 1 + block.over_answered(self.precisions)
        return block.times(self.evidence_weights) / precision, precision

    def log_z(self, block: Block) -> Tensor:
        """(n_rows, n_factors) the log-likelihood gain over independent columns."""
        squares = block.values.square() @ self.precisions.to(block.values)
        own = squares + block.over_answered(self.noise.log())
        return _pooled(*self.posterior(block)) - own / 2


class GaussianStats(NamedTuple):
    cross: Tensor  # (n_columns, n_factors) of cell times factor
    second: Tensor  # of the factor's square, where the column is answered
    tcs: Tensor  # (n_factors,) of log Z
    weight: float


@dataclass(frozen=True)
class GaussianFamily:
    """EM for fixed groups. Each step also rescales the factors, which speeds it up greatly."""

    members: Tensor
    shares: Tensor  # (n_columns, 1) the share of all rows that answer each column

    def e_step(self, block: Block, params: GaussianParams) -> GaussianStats:
        mean, precision = params.posterior(block)
        weight = float(block.weights.sum(dtype=torch.float64))
        # A column's mean square is 1, so its own part of log Z is known without a product.
        own = self.shares[:, 0] @ (params.precisions / 2 - information(params.loadings))
        return GaussianStats(
            block.total_by_cell(mean),
            block.total_where_answered(mean.square() + 1 / precision),
            block.total(_pooled(mean, precision)) - weight * own,
            weight,
        )

    def correlations(self, sums: GaussianStats) -> Tensor:
        """(n_columns, n_factors) of every column with every factor."""
        answered = self.shares * sums.weight
        most = 1 - answered.clamp(min=1) ** -2  # a few cells can line up by chance
        return (sums.cross * (sums.second * answered).clamp(min=1e-24).rsqrt()).clamp(-most, most)

    def m_step(self, sums: GaussianStats) -> GaussianParams:
        return GaussianParams.of(self.members, self.correlations(sums))


def information(correlations: Tensor) -> Tensor:
    """The MI of two Gaussians."""
    return -torch.log1p(-correlations.square().clamp(max=_MAX_LOADING**2)) / 2


def _pooled(mean: Tensor, precision: Tensor) -> Tensor:
    return (mean.square() * precision - precision.log()) / 2
