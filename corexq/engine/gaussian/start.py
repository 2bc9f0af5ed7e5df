"""Spectral starts for continuous factors."""

import torch
from torch import Tensor

from corexq.engine.gaussian.family import GaussianParams
from corexq.engine.gaussian.table import NumberTable
from corexq.engine.spectral import rotations, rough_loadings, top_eigenvectors


def spectral_starts(
    sample: NumberTable, columns: Tensor, count: int, seed: int
) -> list[GaussianParams]:
    """Proposals of up to `count` groups among the columns that the mask `columns` picks."""
    values, vectors = _spectrum(sample.root[:, columns], count, seed)
    starts = []
    for rotated in rotations((values - 1).clamp(min=0).float(), vectors.float()):
        loadings = values.new_zeros(sample.n_columns, rotated.shape[1])
        loadings[columns] = rotated.double()
        members = loadings.abs().argmax(1, keepdim=True) == torch.arange(rotated.shape[1])
        members &= columns[:, None]
        start = GaussianParams.of(members, rough_loadings(loadings * members))
        starts.append(start.take(members.sum(0) > 1))
    return starts


def _spectrum(root: Tensor, count: int, seed: int) -> tuple[Tensor, Tensor]:
    """The top eigenvalues and vectors of root' root, solved on its shorter side."""
    is_wide = root.shape[1] > root.shape[0]
    tall = root.T if is_wide else root
    values, vectors = top_eigenvectors(
        lambda block: (tall.T @ (tall @ block.to(tall))).to(block), tall.shape[1], count, seed
    )
    if is_wide:
        vectors = (tall @ vectors.to(tall)).to(vectors) / values.clamp(min=1e-3).sqrt()
    return values, vectors
