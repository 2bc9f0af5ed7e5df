"""Kozachenko and Leonenko's (1987) differential entropy."""

import numpy as np
from scipy.special import digamma

from corexq.estimators.columns import Column, Variable
from corexq.estimators.neighbours import neighbour_radius, require_neighbours
from corexq.estimators.repeats import POINT_MASS


def differential_entropy(x: Variable, k: int) -> np.ndarray:
    """Minus the log density at each row, from the cube that holds its k neighbours."""
    n_rows = len(x[0].values)
    require_neighbours(n_rows, k)
    for column in x:
        _refuse_point_mass(column)
    values, scales = zip(*(column.standardised() for column in x), strict=True)
    points = np.column_stack(values)
    centred = points - points.mean(axis=0)
    if np.linalg.matrix_rank(centred / centred.std(axis=0), rtol=1e-12) < len(x):
        raise ValueError("x has an exact linear relation, so its entropy is minus infinity")
    radius = neighbour_radius(points, k)
    return digamma(n_rows) - digamma(k) + len(x) * np.log(2 * radius) + np.log(scales).sum()


def _refuse_point_mass(column: Column) -> None:
    counts = np.r_[1, column.counts, 1]
    excess = column.counts / np.maximum(counts[:-2], counts[2:])
    # A mass with under 1% of the rows hardly moves the mean.
    masses = (excess > POINT_MASS) & (column.counts > 0.01 * len(column.values))
    if masses.any():
        raise ValueError(
            f"Column {column.label!r} mixes continuous values with a point mass at "
            f"{column.levels[masses][0]:g}, so it has no differential entropy; leave those rows "
            "out, or count distinct values with estimator='plugin'"
        )
