"""What Gaussian factors imply for the columns, in the input's units."""

from typing import Any

import numpy as np
import torch
from sklearn.utils import check_array

from corexq.fitted.factors import GaussianFactors
from corexq.stream.limits import require_memory


def typical_cells(factors: GaussianFactors, scores: Any) -> np.ndarray:
    """(n_rows, n_columns) for (n_rows, n_factors) scores."""
    scores = check_array(scores, dtype=np.float64, ensure_min_features=0)
    reader, n_factors = factors.reader, len(factors.layer.between)
    if scores.shape[1] != n_factors:
        raise ValueError(
            f"The scores have {scores.shape[1]} column(s), but the model has {n_factors} factor(s)."
        )
    cells = np.tile(reader.mean, (len(scores), 1))
    expected = factors.layer.expected(torch.from_numpy(scores.copy())).numpy()
    cells[:, reader.usable] = reader.margins.to_values(expected)
    return cells


def covariance(factors: GaussianFactors) -> np.ndarray:
    _require_square(factors, "covariance")
    return _in_units(factors, factors.layer.covariance().numpy(), 1)


def precision(factors: GaussianFactors) -> np.ndarray:
    _require_square(factors, "precision")
    return _in_units(factors, factors.layer.precision().numpy(), -1)


def _require_square(factors: GaussianFactors, name: str) -> None:
    count = len(factors.reader.scale)
    remedy = "Use loadings() and factor_correlations_, which describe it without forming it."
    require_memory(16 * count**2, f"The {name} of {count:,} columns", remedy)


def _in_units(factors: GaussianFactors, standard: np.ndarray, power: int) -> np.ndarray:
    matrix, usable, scale = standard, factors.reader.usable, factors.reader.scale
    if len(usable) < len(scale):
        matrix = np.eye(len(scale))
        matrix[np.ix_(usable, usable)] = standard
    units = np.power(scale, power, where=scale > 0, out=np.zeros(len(matrix)))
    matrix *= units
    matrix *= units[:, None]
    return matrix
