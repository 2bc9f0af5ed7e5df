"""KSG with Gao, Ver Steeg and Galstyan's local non-uniformity correction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import digamma

from corexq.common.options import check_range, whole_number
from corexq.estimators.base import Estimator
from corexq.estimators.columns import Variable, flatten
from corexq.estimators.gaussian import orthonormal_basis
from corexq.estimators.ksg import SATURATED_SHARE, count_in_box
from corexq.estimators.neighbours import grows_with_rows, nearest, require_neighbours
from corexq.estimators.result import Estimate

MAX_COLUMNS = 20  # the simulated boxes take memory as the square of this
_FALSE_ALARMS = 0.005  # each one adds bias on independent data
_SIMULATED_BOXES = 20_000  # so that 100 fall below the threshold
_BATCH_VALUES = 2**21  # 16 MB of offsets at a time


@dataclass(frozen=True)
class LNC(Estimator):
    """For near-deterministic relations, whose information lies above KSG's ceiling.

    Where a row's neighbours fill a thin, tilted box far smaller than the upright one that KSG
    assumes, the log of the ratio is added. It works on the values, not their ranks, so it is
    unchanged by rescaling but not by other transformations.

    Parameters
    ----------
    k : int or None
        Neighbours per row; must exceed the number of columns d. The default is 2d + 1.
    alpha : float or None
        The ratio of volumes below which a row is corrected. The default is simulated by
        `lnc_threshold`.

    References
    ----------
    Gao, Ver Steeg and Galstyan (2015). Efficient estimation of mutual information for strongly
    dependent variables. AISTATS. arXiv:1411.2003.

    Examples
    --------
    >>> import corexq as cq
    >>> x, y, truth = cq.estimators.samplers.noisy_function(2000, lambda x: x, width=1e-5)
    >>> abs(cq.estimators.LNC().estimate(x, y).value - truth) < 0.5
    True
    >>> cq.estimators.KSG().estimate(x, y).at_ceiling
    True
    """

    k: int | None = None
    alpha: float | None = None

    name = "lnc"

    def __post_init__(self) -> None:
        if self.k is not None:
            whole_number("k", self.k, 1)
        if self.alpha is not None:
            check_range("alpha", self.alpha, above=0, most=1)

    def measure(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> Estimate:
        columns = flatten(variables)
        n_rows, n_columns = len(columns[0].values), len(columns)
        if n_columns > MAX_COLUMNS:
            raise ValueError(f"LNC takes at most {MAX_COLUMNS} columns, not {n_columns}")
        if self.k is not None and self.k <= n_columns:
            raise ValueError(
                f"LNC needs more neighbours than columns, but k={self.k} with {n_columns} columns"
            )
        parts = [_coordinates(variable) for variable in variables]
        k = self.k or 2 * sum(part.shape[1] for part in parts) + 1
        require_neighbours(n_rows, k)
        errors = _rounding_error(variables, np.hstack(parts))
        estimate = self._estimate_from(parts, errors, k)

        def on_rows(rows: np.ndarray) -> float:
            return self._estimate_from([part[rows] for part in parts], errors[rows], k).value

        if not estimate.at_ceiling and grows_with_rows(estimate.value, on_rows, columns, k):
            return replace(estimate, at_ceiling=True)
        return estimate

    def _estimate_from(self, parts: Sequence[np.ndarray], errors: np.ndarray, k: int) -> Estimate:
        """The estimate from each variable's coordinates and each row's rounding error."""
        points, widths = np.hstack(parts), tuple(part.shape[1] for part in parts)
        n_rows = len(points)
        rows = nearest(points, k)[1]
        margins, radii = zip(*(count_in_box(part, rows) for part in parts), strict=True)
        ksg = digamma(k) + (len(parts) - 1) * (digamma(n_rows) - 1 / k)
        ksg -= digamma(margins).sum(axis=0)

        batches = np.array_split(np.arange(n_rows), 1 + points.size * k // _BATCH_VALUES)
        sides = np.concatenate(
            [_tilted_sides(points[rows[batch]] - points[batch, None], widths) for batch in batches]
        )
        # A box cannot be seen to be thinner than the rounding error of its coordinates.
        thinnest = (errors / np.min(radii, axis=0)).clip(max=1e-3)
        log_ratio = np.log(np.maximum(sides, thinnest[:, None])).sum(axis=1)
        thin = log_ratio < np.log(self.alpha or lnc_threshold(k, widths))
        value = float(np.mean(ksg - thin * log_ratio))
        ceiling = float(np.mean(ksg - (sum(widths) - max(widths)) * np.log(thinnest)))
        at_ceiling = bool(np.mean(sides.min(axis=1) <= thinnest) > SATURATED_SHARE)
        return Estimate(value, self.name, ceiling=max(ceiling, value), at_ceiling=at_ceiling)


@cache
def lnc_threshold(k: int, widths: tuple[int, ...] = (1, 1)) -> float:
    """The ratio of volumes that 0.5% of neighbourhoods fall below when the density is uniform.

    Parameters
    ----------
    k : int
        Neighbours per row.
    widths : tuple[int, ...], default=(1, 1)
        The number of columns of each variable.

    Returns
    -------
    float
        The default `alpha` of `LNC`.

    Examples
    --------
    >>> from corexq.estimators import lnc_threshold
    >>> 0 < lnc_threshold(5) < lnc_threshold(20) < 1
    True
    """
    offsets = np.random.default_rng(0).uniform(-1, 1, (_SIMULATED_BOXES, k, sum(widths)))
    return float(np.quantile(_tilted_sides(offsets, widths).prod(axis=1), _FALSE_ALARMS))


def _coordinates(variable: Variable) -> np.ndarray:
    """Scaled values. A vector is whitened, which drops its redundant columns."""
    values = np.column_stack([column.standardised()[0] for column in variable])
    return values if len(variable) == 1 else orthonormal_basis(values - values.mean(axis=0))


def _rounding_error(variables: Sequence[Variable], points: np.ndarray) -> np.ndarray:
    """For each row, a few units in the last place of its least precise coordinate."""
    errors = [np.spacing(np.abs(points).max(axis=1) + 1)]
    for variable in variables:
        for column in variable:
            single = not column.whole and np.all(column.values == column.values.astype(np.float32))
            precision = np.finfo(np.float32 if single else np.float64).eps
            errors.append(precision * np.abs(column.values) / column.values.std())
    return 4 * np.max(errors, axis=0)


def _tilted_sides(offsets: np.ndarray, widths: Sequence[int]) -> np.ndarray:
    """The sides (n, d) of the box along the principal axes of each row's neighbours (n, k, d).

    Each variable's own box is first made the unit cube, so the sides multiply to the ratio of
    volumes, and dependence inside a variable does not count.
    """
    parts = [_on_principal_axes(p) for p in np.split(offsets, np.cumsum(widths)[:-1], axis=2)]
    upright = np.concatenate(parts, axis=2)
    upright /= np.abs(upright).max(axis=1, keepdims=True).clip(min=np.finfo(float).tiny)
    return np.abs(_on_principal_axes(upright)).max(axis=1)


def _on_principal_axes(offsets: np.ndarray) -> np.ndarray:
    if offsets.shape[2] == 1:
        return offsets
    scatter = offsets.transpose(0, 2, 1) @ offsets
    if offsets.shape[2] > 2:
        return offsets @ np.linalg.eigh(scatter)[1]
    # The plane has a closed form, several times as fast.
    angle = np.arctan2(2 * scatter[:, 0, 1], scatter[:, 0, 0] - scatter[:, 1, 1]) / 2
    cos, sin = np.cos(angle), np.sin(angle)
    return offsets @ np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2)
