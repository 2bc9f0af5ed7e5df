"""The leading eigenvectors of a matrix known only by its products, and their rotation."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

_SOLVE_DIRECTLY_BELOW = 400  # up to here one product with the identity beats several passes
_USUAL_PASSES = 7  # and so it does if this many would span the whole space
# What is left of a vector that shrinks this much is partly rounding, and is made orthogonal again.
_CANCELLED = 0.1
_VECTORS_AT_ONCE = 64  # a product with the data holds this many numbers for every row
_COUNTS = (12, 36, 80, 160)  # of eigenvectors, each tried if the one before was too few

Product = Callable[[np.ndarray], np.ndarray]


def normal(shape: tuple[int, ...], seed: int) -> Tensor:
    """Seeded float64 Gaussian noise that leaves torch's global generator alone."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def top_eigenvectors(
    times: Callable[[Tensor], Tensor],
    size: int,
    count: int,
    seed: int,
    *,
    tolerance: float = 1e-2,
    max_passes: int = 16,
) -> tuple[Tensor, Tensor]:
    """The `count` largest eigenvalues of a symmetric matrix, and (size, count) eigenvectors.

    `times` multiplies the matrix by a float32 block of vectors, in one pass over the data. Block
    Lanczos (Golub and Underwood, 1977) runs until every residual is under `tolerance` times the
    root of its eigenvalue times the largest.
    """
    count = min(count, size)
    width = count + 4
    if _is_solved_directly(size, count):
        values, vectors = torch.linalg.eigh(times(torch.eye(size)).float())
        return values.flip(0)[:count].double(), vectors.flip(1)[:, :count].double()

    passes = min(max_passes, size // width)
    basis = torch.empty(passes * width, size)  # a vector per row, so that slices are contiguous
    projected = torch.zeros(passes * width, passes * width)
    block = torch.linalg.qr(normal((size, width), seed).float()).Q
    for used in range(width, len(basis) + 1, width):
        basis[used - width : used] = block.T
        known = basis[:used]
        image = times(block).float().T
        overlap = image @ known.T
        projected[used - width : used, :used] = overlap
        is_last = used == len(basis)
        if tolerance or is_last:
            values, mixtures = torch.linalg.eigh(projected[:used, :used])
            values, mixtures = values.flip(0)[:count], mixtures.flip(1)[:, :count]
        if is_last:
            break
        block, remainder = torch.linalg.qr(image.addmm(overlap, known, alpha=-1).T)
        if tolerance:
            residuals = (remainder @ mixtures[-width:]).norm(dim=0)
            if (residuals <= tolerance * (values.abs() * values.abs().max()).sqrt()).all():
                break
        if not tolerance or remainder.diagonal().abs().min() < _CANCELLED * values.abs().max():
            block = torch.linalg.qr(block - known.T @ (known @ block)).Q
    return values.double(), (mixtures.T @ known).T.contiguous().double()


def _is_solved_directly(size: int, count: int) -> bool:
    return size <= max(_SOLVE_DIRECTLY_BELOW, _USUAL_PASSES * count)


def leading_eigenvectors(
    times: Product, size: int, count: int, seed: int, or_more: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """`top_eigenvectors` in numpy. With `or_more`, any others that come free are kept."""

    def in_parts(block: Tensor) -> Tensor:
        parts = block.split(_VECTORS_AT_ONCE, 1)
        return torch.from_numpy(np.hstack([times(part.contiguous().numpy()) for part in parts]))

    count = size if or_more and _is_solved_directly(size, count) else count
    values, vectors = top_eigenvectors(in_parts, size, count, seed)
    return values.numpy(), vectors.numpy()


def above_noise(
    times: Product, size: int, edge: float, seed: int, spare: float = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and vectors above `edge`, `spare` times as many, and at least one more."""
    for count in _COUNTS:
        values, vectors = leading_eigenvectors(times, size, count, seed, True)
        if spare * (values > edge).sum() < len(values) or len(values) == size:
            break
    return values, vectors


def noise_edge(n_columns: float, n_rows: float, kurtosis: float = 0.0) -> float:
    """What the eigenvalues of unrelated columns, less 1, stay under in 99.8% of tables.

    That is the edge of Marchenko and Pastur (1967), plus three times the scale of Johnstone (2001).
    Rare answers, whose excess `kurtosis` is high, move it further out.
    """
    rows, columns = max(n_rows - 1, 1) ** 0.5, max(n_columns, 1) ** 0.5
    spread = (rows + columns) * (1 / rows + 1 / columns) ** (1 / 3)
    sparse = 1 + 2 * kurtosis * columns / rows**3
    return (sparse * (rows + columns) ** 2 + 3 * spread) / rows**2 - 1


def varimax(loadings: Tensor, max_iter: int = 50, tolerance: float = 1e-5) -> Tensor:
    """Rotate (n_columns, n_factors) loadings so that each column loads on few (Kaiser, 1958)."""
    if loadings.shape[1] < 2:
        return loadings
    rotated, reached = loadings, 0.0
    for _ in range(max_iter):
        squares = rotated * rotated
        left, spread, right = torch.linalg.svd(loadings.T @ (rotated * (squares - squares.mean(0))))
        rotated = loadings @ (left @ right)
        if float(spread.sum()) <= reached * (1 + tolerance):
            break
        reached = float(spread.sum())
    return rotated
