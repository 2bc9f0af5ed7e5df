"""The leading eigenvectors of a matrix known only by its products, and their rotation."""

from collections.abc import Callable

import torch
from torch import Tensor

_SOLVE_DIRECTLY_BELOW = 400  # up to here one product with the identity beats several passes
# What is left of a vector that shrinks this much is partly rounding, and is made orthogonal again.
_CANCELLED = 0.1
START_LOADING = 0.7  # of a group's best column: EM moves quickly from here, and slowly from 0 or 1
_POWER_STEPS = 10  # the halves only have to start EM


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
    if size <= max(_SOLVE_DIRECTLY_BELOW, 5 * width):
        values, vectors = torch.linalg.eigh(times(torch.eye(size)).double())
        return values.flip(0)[:count], vectors.flip(1)[:, :count]

    passes = min(max_passes, size // width)
    basis = torch.empty(passes * width, size)  # a vector per row, so that slices are contiguous
    projected = torch.zeros(passes * width, passes * width, dtype=torch.float64)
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
            values, mixtures = values.flip(0)[:count], mixtures.flip(1)[:, :count].float()
        if is_last:
            break
        block, remainder = torch.linalg.qr(image.addmm(overlap, known, alpha=-1).T)
        if tolerance:
            residuals = (remainder @ mixtures[-width:]).norm(dim=0)
            if (residuals <= tolerance * (values.abs() * values.abs().max()).sqrt()).all():
                break
        if not tolerance or remainder.diagonal().abs().min() < _CANCELLED * values.abs().max():
            block = torch.linalg.qr(block - known.T @ (known @ block)).Q
    return values, (mixtures.T @ known).T.contiguous().double()


def halves(
    first: Tensor, members: Tensor, times: Callable[[Tensor], Tensor], seed: int
) -> tuple[Tensor, list[int]]:
    """Each large enough group cut in two by its first two components, and which those are.

    The halves come side by side, as (n_columns, 2 * n_cut) directions that are 0 for other columns.
    `first` holds the groups' first components, and `times` multiplies by the columns' covariance.
    """
    first = first / first.norm(dim=0).clamp(min=1e-12)
    second = normal((len(members), 1), seed) * members
    for _ in range(_POWER_STEPS):
        second -= first * (first * second).sum(0)
        second = times(second) * members
        second /= second.norm(dim=0).clamp(min=1e-12)
    second -= first * (first * second).sum(0)
    # Two groups lie at right angles in this plane, whatever their sizes and their columns' signs.
    # Squaring puts them at opposite ends of one axis.
    points = torch.complex(first, second)
    axis = points.square().square().sum(0).angle() / 4
    points = points * torch.polar(torch.ones_like(axis), -axis)
    is_first = points.real.abs() > points.imag.abs()
    sides = torch.stack([points.real * is_first, points.imag * ~is_first], 2)
    usable = (sides.count_nonzero(0) > 1).all(1)
    return sides[:, usable].flatten(1), usable.nonzero()[:, 0].tolist()


def rough_loadings(directions: Tensor) -> Tensor:
    """(n_columns, n_groups) directions, 0 outside each group, scaled to start EM from."""
    return directions * START_LOADING / directions.abs().amax(0).clamp(min=1e-12)


def rotations(values: Tensor, vectors: Tensor) -> list[Tensor]:
    """Two varimax rotations, both flatter than principal components.

    At full strength, one general factor (a stock market, a liking for "agree") swallows the
    weaker groups. The second rotation also lets weak columns count as much as strong ones.
    """
    lengths = vectors.norm(dim=1, keepdim=True).clamp(min=1e-12)
    return [varimax(vectors * values**0.25), varimax(vectors / lengths) * lengths]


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
