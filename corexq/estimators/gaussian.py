"""The Gaussian copula: a fast baseline that sees monotone dependence only."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corexq.estimators.base import Estimator, TooFewRowsError, standard_error
from corexq.estimators.columns import Variable, flatten
from corexq.estimators.linear import log_det_bias, orthonormal_basis, regress_out
from corexq.estimators.result import Estimate

# A direction with a smaller share of the variance than this is an exact linear relation.
_EXACT = 1e-12


@dataclass(frozen=True)
class Gaussian(Estimator):
    """The information in the correlations of normal scores, corrected for bias.

    Its entropy is that of a Gaussian with the data's covariance, an upper bound.

    References
    ----------
    Ince et al. (2017). A statistical framework for neuroimaging data analysis based on mutual
    information estimated via a Gaussian copula. Human Brain Mapping 38(3), 1541-1573.

    Examples
    --------
    >>> import corexq as cq
    >>> x, y, truth = cq.estimators.samplers.correlated_gaussians(1000, rho=0.8)
    >>> abs(cq.estimators.Gaussian().estimate(x, y**3).value - truth) < 0.1
    True
    """

    name = "gaussian"
    can_condition = True

    def measure(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> Estimate:
        scores = [np.column_stack([c.tied_scores() for c in variable]) for variable in variables]
        condition, dof = _condition(flatten(variables), given, [c.tied_scores() for c in given])
        bases = [orthonormal_basis(regress_out(values, condition)) for values in scores]
        joint = np.hstack(bases)
        variances, axes = np.linalg.eigh(joint.T @ joint / len(joint))
        exact = bool(np.any(variances < _EXACT))
        variances = np.maximum(variances, _EXACT)
        widths = [basis.shape[1] for basis in bases]
        bias = sum(log_det_bias(d, dof) for d in widths) - log_det_bias(sum(widths), dof)
        value = float(-np.log(variances).sum() - bias) / 2
        pointwise = (joint @ axes) ** 2 @ (1 - 1 / variances) / 2
        return Estimate(
            value,
            self.name,
            stderr=None if exact else standard_error(pointwise),
            ceiling=value if exact else np.inf,
            at_ceiling=exact,
        )

    def measure_entropy(self, x: Variable, given: Variable, rng: np.random.Generator) -> Estimate:
        if not x:
            raise ValueError("x is constant, so it has no differential entropy; use 'plugin'")
        condition, dof = _condition(x, given, [c.values / c.values.std() for c in given])
        scales = np.array([column.values.std() for column in x])
        residuals = regress_out(np.column_stack([c.values for c in x]) / scales, condition)
        variances, axes = np.linalg.eigh(residuals.T @ residuals / dof)
        if variances.min() < _EXACT:
            raise ValueError("x has an exact linear relation, so its entropy is minus infinity")
        log_det = (1 + np.log(2 * np.pi * variances)).sum() - log_det_bias(len(x), dof)
        pointwise = (residuals @ axes) ** 2 @ (0.5 / variances)
        value = float(log_det / 2 + np.log(scales).sum())
        return Estimate(value, self.name, stderr=standard_error(pointwise))


def _condition(
    columns: Variable, given: Variable, values: list[np.ndarray]
) -> tuple[np.ndarray, int]:
    """A basis of what is given, and the degrees of freedom that it leaves."""
    n_rows, n_columns = len(columns[0].values), len(columns) + len(given)
    for column in (*columns, *given):
        if column.nominal and len(column.levels) > 2:
            raise ValueError(
                f"Column {column.label!r} holds categories without an order, which the "
                "'gaussian' estimator cannot use; use 'auto'"
            )
    if n_rows < n_columns + 3:
        raise TooFewRowsError(
            f"Too few rows: the 'gaussian' estimator needs at least {n_columns + 3} "
            f"for {n_columns} columns, and there are {n_rows}"
        )
    if not values:
        return np.empty((n_rows, 0)), n_rows - 1
    stacked = np.column_stack(values)
    basis = orthonormal_basis(stacked - stacked.mean(axis=0))
    return basis, n_rows - 1 - basis.shape[1]
