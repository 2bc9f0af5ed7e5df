"""What Gaussian factors imply for the columns, in the input's units."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from corexq.fitted.factors import GaussianFactors
from corexq.fitted.table import TableLayer
from corexq.stream.limits import require_memory


def typical_cells(layer: TableLayer, scores: Any, passed: list[int]) -> np.ndarray:
    """(n_rows, n_columns) from the scores, and then the columns at the positions `passed`."""
    scores, factors = check_array(scores, dtype=np.float64, ensure_min_features=0), _gaussian(layer)
    reader, (scores, beside) = factors.reader, np.hsplit(scores, [layer.n_factors])
    if (scores.shape[1], beside.shape[1]) != (layer.n_factors, len(passed)):
        more = f" and passes {len(passed)} column(s) through" if len(passed) else ""
        raise ValueError(
            f"The scores have {scores.shape[1] + beside.shape[1]} column(s), but the model has "
            f"{layer.n_factors} factor(s){more}."
        )
    cells = np.tile(reader.mean, (len(scores), 1))
    if factors.pattern:
        cells[:, reader.usable] = factors.pattern.typical_values(scores)
    else:
        cells[:, reader.usable] = reader.margins.to_values(scores @ layer.congeneric().pattern.T)
    cells[:, passed] = beside
    return cells


def covariance(layer: TableLayer) -> np.ndarray:
    _require_square(layer, "covariance")
    return _in_units(_gaussian(layer), layer.factor_model().covariance(), 1)


def precision(layer: TableLayer) -> np.ndarray:
    _require_square(layer, "precision")
    return _in_units(_gaussian(layer), layer.factor_model().precision(), -1)


def _gaussian(layer: TableLayer) -> GaussianFactors:
    assert isinstance(layer.factors, GaussianFactors)
    return layer.factors


def _require_square(layer: TableLayer, name: str) -> None:
    count = len(layer.columns.names)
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
