"""A damped correspondence analysis of the words, from which both solvers start.

It scales co-occurrence by what length and frequency alone would give, so it is the linear
counterpart of CorEx given length. The eigen-solver always begins from the same block, so a corpus
always gives the same topics.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from corexq.engine.spectral import top_eigenvectors, varimax
from corexq.engine.topics.documents import Documents
from corexq.engine.topics.family import filled_weight, lengths
from corexq.stream.batch import Batch, summable
from corexq.stream.rows import Rows

# Shares of the mean count that are added to each word's and each document's. Without them the
# leading eigenvectors belong to a few rare words in a few short documents.
_WORD_DAMPING = 0.15
_DOCUMENT_DAMPING = 0.1
# The embedding needs only the commonest words; the clusters' profiles bring in the others.
_FEWEST_WORDS = 8_000
_WORDS_PER_AXIS = 200
# Words that are used alike have equal eigenvalues, between which rounding would otherwise choose.
_TIE_BREAK = 1e-3
_ROTATED_WORDS = 30  # per axis; words that load on none have no say in the rotation
_POWER = 3  # a sparse product costs less than the solver's own step; an odd power keeps signs
# Axes that have not converged depend on the order of the words. The solver's cost grows with the
# square of its steps, so it takes as many as keep its basis to so many numbers.
_SOLVER_STEPS, _SOLVER_BASIS = (3, 6), 1_500_000


class WordComponents(NamedTuple):
    """The leading eigenvectors, strongest first."""

    vectors: Tensor  # (n_common, n_components)
    scale: Tensor  # (n_common, 1)
    common: Tensor  # (n_common,) the columns of the words that were used
    n_words: int

    @classmethod
    def of(cls, rows: Rows[Any], count: int, own: float = 0) -> "WordComponents":
        """`own` is how much a word's meetings with itself count."""
        all_counts, weight = rows.sum(_word_counts)
        order = all_counts[:, 0].argsort(descending=True, stable=True)
        common = order[: max(_FEWEST_WORDS, _WORDS_PER_AXIS * count)].sort().values
        rows, word_counts = rows.map(only_words, common).kept(), all_counts[common]
        damping = _DOCUMENT_DAMPING * float(word_counts.sum()) / weight
        scale = (word_counts + _WORD_DAMPING * all_counts[all_counts > 0].mean()).rsqrt().float()
        squares, diagonal = scale**2, (1 - own) * rows.sum(_diagonal, damping).float()
        diagonal *= 1 + _TIE_BREAK * torch.linspace(0, 1, len(common))[:, None]

        def power(vectors: Tensor) -> Tensor:
            scaled = vectors.float() * scale
            for _ in range(_POWER):
                together = rows.sum(_together, scaled, damping).float()
                scaled = together.addcmul_(diagonal, scaled, value=-1).mul_(squares)
            return scaled.div_(scale)

        steps = int(np.clip(_SOLVER_BASIS // (count * len(scale)), *_SOLVER_STEPS))
        values, vectors = top_eigenvectors(
            power, len(scale), count, seed=0, tolerance=0, max_passes=steps
        )
        n_real = max(int((values > 1e-7 * values[0]).sum()), 1)
        # With `own`, every lone word has an axis. As loadings, those cannot drown the strong ones.
        spreads = values[:n_real] ** (0.5 / _POWER) if own else 1
        return cls((vectors[:, :n_real] * spreads).float(), scale, common, len(all_counts))

    def axes(self, count: int) -> Tensor:
        """(n_words, count at most) the first components, rotated."""
        vectors = self.vectors[:, :count]
        strong = vectors.norm(dim=1).topk(min(_ROTATED_WORDS * count, len(vectors))).indices
        left, _, right = torch.linalg.svd(vectors[strong].T @ varimax(vectors[strong], 15))
        axes = vectors @ (left @ right)
        axes = axes * self.scale * torch.where((axes**3).sum(0) < 0, -1, 1)
        return axes.new_zeros(self.n_words, axes.shape[1]).index_copy_(0, self.common, axes)


def only_words(batch: Batch, words: Tensor) -> Batch:
    """The documents over fewer columns, which come in their old order."""
    matrix = batch.matrix if len(words) == batch.matrix.shape[1] else batch.matrix[:, words.numpy()]
    return Documents(matrix, batch.weights, batch.device)


def _word_counts(batch: Batch) -> tuple[Tensor, float]:
    weight = filled_weight(batch)
    return summable(batch.transposed_times(weight[:, None])), float(weight.sum())


def _damped_weight(batch: Batch, damping: float) -> Tensor:
    return (batch.weight / (lengths(batch) + damping))[:, None]


def _diagonal(batch: Batch, damping: float) -> Tensor:
    return summable(batch.transposed_times(_damped_weight(batch, damping)))


def _together(batch: Batch, vectors: Tensor, damping: float) -> Tensor:
    return summable(
        batch.transposed_times(batch.times(vectors).mul_(_damped_weight(batch, damping)))
    )
