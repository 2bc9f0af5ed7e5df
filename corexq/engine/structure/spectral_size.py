"""The size of a wide table whose eigenvalues leave no doubt of it."""

import torch

from corexq.engine.correlated.correlations import Lines
from corexq.engine.size import FIRST_SIZE, MAX_AUTOMATIC_SIZE
from corexq.engine.spectral import top_eigenvectors

# In units of the largest eigenvalue that noise gives. Between these, a factor is in doubt.
_NOISE, _CLEAR = 1.05, 1.5
_TOLERANCE = 0.05  # the values come out far more exact than the vectors


def clear_size(lines: Lines, seed: int) -> int | None:
    """How many eigenvalues stand well above the noise, if all others lie within it.

    The noise's edge is that of Marchenko and Pastur (1967), for the variance that is left.
    """
    n_rows, n_columns = lines.weight, len(lines.answered)
    total = float(lines.answered.sum()) / n_rows
    for count in (2 * FIRST_SIZE, 6 * FIRST_SIZE, MAX_AUTOMATIC_SIZE + 1):
        values, _ = top_eigenvectors(
            lambda vectors: lines.covariance_times(vectors.double()),
            n_columns,
            count,
            seed,
            tolerance=_TOLERANCE,
        )
        left = (total - values.cumsum(0) + values) / n_columns
        freedom = (n_rows - 1 - torch.arange(len(values))).clamp(min=1)
        heights = values / (left * (1 + (n_columns / freedom).sqrt()) ** 2)
        size = int((heights > _CLEAR).cumprod(0).sum())
        if size < len(values):
            return size if size and heights[size] < _NOISE else None
    return None
