"""A critic's scores for true pairs, set against its scores for mismatched ones.

The bounds are written once against `Contrast`, and so work on a batch of rows and on a table
of counts alike.
"""

import math
from dataclasses import dataclass, replace
from typing import Protocol, Self

import torch
from torch import Tensor


class Contrast(Protocol):
    """Scores, and the three averages that bounds are made of."""

    @property
    def scores(self) -> Tensor:
        """The score of every x with every y."""

    @property
    def paired(self) -> Tensor:
        """The score of each true pair."""

    def with_scores(self, scores: Tensor) -> Self:
        """The same rows under another critic."""

    def log_mean_all(self) -> Tensor:
        """For each true pair, the log of the mean of exp(score) of its x with every row's y."""

    def log_mean_others(self) -> Tensor:
        """The same over the other rows' y only."""

    def mean(self, values: Tensor) -> Tensor:
        """The mean over true pairs, in a shape that broadcasts against `paired`."""


@dataclass(frozen=True)
class BatchScores:
    """Scores (..., K, K) of K rows against each other, true pairs on the diagonal."""

    scores: Tensor

    @property
    def paired(self) -> Tensor:
        return self.scores.diagonal(dim1=-2, dim2=-1)

    def with_scores(self, scores: Tensor) -> Self:
        return replace(self, scores=scores)

    def log_mean_all(self) -> Tensor:
        return _log_sum_exp(self.scores) - math.log(self.scores.shape[-1])

    def log_mean_others(self) -> Tensor:
        hidden = torch.full_like(self.paired, -math.inf)
        others = self.scores.diagonal_scatter(hidden, dim1=-2, dim2=-1)
        return _log_sum_exp(others) - math.log(self.scores.shape[-1] - 1)

    def mean(self, values: Tensor) -> Tensor:
        return values.mean(dim=-1, keepdim=True)


@dataclass(frozen=True)
class MaskedScores(BatchScores):
    """Scores (..., K, M) with M >= K, of which only some count. The others must be finite.

    A row whose true pair does not count is padding.
    """

    counted: Tensor

    @classmethod
    def of(cls, scores: Tensor) -> "MaskedScores":
        """From scores in which -inf marks a pair that is to be left out."""
        shape = tuple(scores.shape)
        if len(shape) < 2 or not 0 < shape[-2] <= shape[-1] or shape[-1] < 2:
            raise ValueError(
                f"Scores must be a matrix of at least 2 columns, and no more rows, not {shape}"
            )
        return cls(scores.masked_fill(scores.isneginf(), 0), ~scores.isneginf())

    def log_mean_all(self) -> Tensor:
        return self._log_mean(self.counted)

    def log_mean_others(self) -> Tensor:
        is_paired = torch.eye(*self.counted.shape[-2:], dtype=torch.bool, device=self.scores.device)
        return self._log_mean(self.counted & ~is_paired)

    def mean(self, values: Tensor) -> Tensor:
        rows = self.counted.diagonal(dim1=-2, dim2=-1)
        return values.where(rows, 0).sum(-1, keepdim=True) / rows.sum(-1, keepdim=True).clamp(min=1)

    def _log_mean(self, counted: Tensor) -> Tensor:
        """A row with no pair to average over stands on its own score."""
        counts = counted.sum(-1)
        scores = self.scores.masked_fill(~counted, torch.finfo(self.scores.dtype).min)
        logs = _log_sum_exp(scores) - counts.clamp(min=1).to(scores).log()
        return logs.where(counts > 0, self.paired)


@dataclass(frozen=True)
class BinnedScores:
    """Scores (..., G, G) of bins against bins, and how many true pairs fall in each cell.

    It equals one `BatchScores` of all those rows, at a cost that does not depend on their number.
    """

    scores: Tensor
    counts: Tensor

    @property
    def paired(self) -> Tensor:
        return self.scores

    def with_scores(self, scores: Tensor) -> Self:
        return replace(self, scores=scores)

    def log_mean_all(self) -> Tensor:
        shares = self.counts.sum(dim=-2, keepdim=True) / self._n_rows()
        return _log_sum_exp(self.scores + shares.clamp(min=1e-12).log()).unsqueeze(-1)

    def log_mean_others(self) -> Tensor:
        everyone, n_rows = self.log_mean_all(), self._n_rows()
        own = (self.scores - everyone).exp()
        return everyone + ((n_rows - own).clamp(min=1e-4) / (n_rows - 1)).log()

    def mean(self, values: Tensor) -> Tensor:
        return (self.counts * values).sum(dim=(-2, -1), keepdim=True) / self._n_rows()

    def _n_rows(self) -> Tensor:
        return self.counts.sum(dim=-2, keepdim=True).sum(dim=-1, keepdim=True).clamp(min=2)


def _log_sum_exp(scores: Tensor) -> Tensor:
    # Terms below exp(-30) change nothing, and subnormal floats are very slow on a CPU.
    top = scores.detach().amax(dim=-1, keepdim=True)
    return (scores - top).clamp(min=-30).exp().sum(dim=-1).log() + top.squeeze(-1)
