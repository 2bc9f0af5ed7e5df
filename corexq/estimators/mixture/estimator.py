"""The `"mixture"` estimator: the information in a density that was fitted to the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr
from scipy.special import chdtri

from corexq.common.options import whole_number
from corexq.estimators.base import Estimator, TooFewRowsError, standard_error
from corexq.estimators.columns import Column, Variable, flatten, joint_codes, take
from corexq.estimators.conditioning.adjustment import Conditioned, adjust
from corexq.estimators.linear import log_det_bias, log_stretch
from corexq.estimators.mixture.checks import blurred_by_ranks, fits, margin_excess, source_excess
from corexq.estimators.mixture.density import FLOOR, Density
from corexq.estimators.mixture.search import SIZES, Choice, Fitter, Shape, best_shape
from corexq.estimators.result import Estimate

_FOLDS = 3  # each model is fitted to two thirds of the rows
_MOST_FITTED = 6000  # rows; more cost time and change little, and all rows are still scored
_CHANCE = 0.001  # that independent variables are given a value above 0
_EXACT = 1000 * FLOOR  # a direction with less variance is an exact relation


@dataclass(frozen=True)
class Mixture(Estimator):
    """The mean of log q(x, y) / q(x) q(y), for a mixture q of Gaussian or Student components.

    It has no ceiling, so it suits strong dependence among many columns. The mixture's shape, and
    whether it sees values or their ranks, are chosen on held-out rows. Where it fails a check of
    fit the result is marked `lower_bound`, and a value that chance could give is reported as 0.

    Parameters
    ----------
    n_components : int, optional
        The default tries up to 40.
    tied : bool, optional
        Whether the components share one covariance. The default tries both.

    Examples
    --------
    >>> import corexq as cq
    >>> x, y, truth = cq.estimators.samplers.correlated_gaussians(1000, rho=0.8, n_columns=20)
    >>> round(truth), round(cq.estimators.Mixture().estimate(x, y).value)
    (10, 10)
    """

    n_components: int | None = None
    tied: bool | None = None

    name = "mixture"
    can_condition = True
    min_rows = 30  # ten in each fold

    def __post_init__(self) -> None:
        if self.n_components is not None:
            whole_number("n_components", self.n_components, 1)
        if self.tied not in (None, True, False):
            raise ValueError(f"tied must be True, False or None, not {self.tied!r}")

    def condition(self, variables: Sequence[Variable], given: Variable) -> Conditioned:
        return adjust(variables, given)

    def measure(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> Estimate:
        return self.choose(variables, given, rng)[1]

    def choose(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> tuple[Estimator, Estimate]:
        if any(column.discrete for column in given):
            return self, self._within_strata(variables, given, rng)
        n_rows = len(variables[0][0].values)
        *variables, given = (_without_redundant(variable) for variable in (*variables, given))
        columns = flatten([*variables, given])
        order = rng.permutation(n_rows)
        folds = [
            (np.delete(order, np.s_[fold::_FOLDS])[:_MOST_FITTED], order[fold::_FOLDS])
            for fold in range(_FOLDS)
        ]
        points, choice = self._best_model(columns, *folds[0])
        *parts, condition = np.split(np.arange(len(columns)), np.cumsum(list(map(len, variables))))
        shape = choice.shape
        densities = [choice.density, *(Fitter(points[rows]).fit(shape) for rows, _ in folds[1:])]
        # Ties are spread at random, and no smooth density holds all that the steps say.
        smooth = not any(column.has_point_masses for column in columns)
        sharp = not blurred_by_ranks(choice.density, points, columns)
        trusted = smooth and sharp and fits(choice.density, points[folds[0][0]], rng)
        estimate = _Split(parts, condition).estimate(points, folds, densities, shape, trusted)
        return replace(self, n_components=shape.size, tied=shape.tied), estimate

    def _best_model(
        self, columns: Variable, training: np.ndarray, held_out: np.ndarray
    ) -> tuple[np.ndarray, Choice]:
        """The columns on the better of two scales, and the best mixture there."""
        sizes = SIZES if self.n_components is None else (self.n_components,)
        ties = (True, False) if self.tied is None else (self.tied,)
        if not Shape(sizes[0], ties[0]).suits(len(training), len(columns)):
            raise TooFewRowsError(
                f"Too few rows: the 'mixture' estimator cannot fit {sizes[0]} component(s) in "
                f"{len(columns)} columns to {len(columns[0].values)} rows; use 'auto'"
            )
        scales = [np.column_stack([column.normalised for column in columns])]
        if not all(c.looks_normal or c.has_point_masses for c in columns):
            scales.append(np.column_stack([_own_scale(column) for column in columns]))
        held_out = held_out[:_MOST_FITTED]
        options = [(p, best_shape(p[training], p[held_out], sizes, ties)) for p in scales]
        return max(options, key=lambda o: o[1].held_out.mean() + log_stretch(o[0]).sum())

    def _within_strata(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> Estimate:
        """A density cannot hold a discrete column fixed, so each of its values gets its own."""
        n_rows = len(given[0].values)
        strata = joint_codes((c.codes for c in given if c.discrete), n_rows)
        continuous = [column for column in given if not column.discrete]
        shares, estimates = [], []
        for stratum in np.unique(strata):
            rows = np.flatnonzero(strata == stratum)
            self.require_rows(len(rows), " with one value of the discrete given columns")
            *inside, rest = (
                [column for column in take(variable, rows) if len(column.levels) > 1]
                for variable in (*variables, continuous)
            )
            if len(inside := [variable for variable in inside if variable]) > 1:
                shares.append(len(rows) / n_rows)
                estimates.append(self.measure(inside, rest, rng))
        return Estimate.weighted_sum(self.name, estimates, shares)


@dataclass(frozen=True)
class _Split:
    """Which columns make up each variable, and which are given."""

    parts: Sequence[np.ndarray]
    condition: np.ndarray

    def estimate(
        self,
        points: np.ndarray,
        folds: Sequence[tuple[np.ndarray, np.ndarray]],
        densities: Sequence[Density],
        shape: Shape,
        trusted: bool,
    ) -> Estimate:
        trained, scored, excess = [], [], []
        for density, (training, held_out) in zip(densities, folds, strict=True):
            trained.append(self._log_ratio(density, points[training]).mean())
            scored.append(self._log_ratio(density, points[held_out]))
        pointwise = np.concatenate(scored)
        share = self._training_share(shape.rows_per_covariance(len(folds[0][0])))
        value = float(share * np.mean(trained) + (1 - share) * pointwise.mean())
        if np.linalg.eigvalsh(densities[0].scatters).min(axis=1).max() < _EXACT:
            return Estimate(value, Mixture.name, ceiling=value, at_ceiling=True)
        stderr = standard_error(pointwise) if trusted else None
        if not trusted:
            for density, (training, held_out) in zip(densities, folds, strict=True):
                excess.append(self._excess(density, points[held_out], points[training], value))
            value -= float(np.mean(excess))
        if value < self._chance(len(points), shape):
            return Estimate(0.0, Mixture.name, lower_bound=True)
        return Estimate(value, Mixture.name, stderr, lower_bound=not trusted)

    def _log_ratio(self, density: Density, points: np.ndarray) -> np.ndarray:
        def log_margin(columns: np.ndarray) -> np.ndarray:
            return density.margin(columns).log_density(points[:, columns])

        ratio = density.log_density(points)
        for part in self.parts:
            ratio -= log_margin(np.r_[part, self.condition])
        if len(self.condition):
            ratio += (len(self.parts) - 1) * log_margin(self.condition)
        return ratio

    def _excess(
        self, density: Density, scored: np.ndarray, others: np.ndarray, value: float
    ) -> float:
        """What the margins' misfit adds. A single column's entropy is known from its gaps."""
        if len(self.parts) == 2:
            excess = margin_excess(density, scored, others, self.parts)
            if value > np.log(len(others)) / 2:  # where that check starts to lose its sight
                excess = max(excess, source_excess(density, scored, others, self.parts))
            return excess
        both = np.vstack([scored, others])
        alone = [density.margin(part).log_density(both[:, part]).mean() for part in self.parts]
        return max(0.0, float(-np.sum(alone) - log_stretch(both[:, np.hstack(self.parts)]).sum()))

    def _net(self, per_margin: np.ndarray) -> float:
        """A quantity for the joint less that for the margins, from its value at each width."""
        given = len(self.condition)
        margins = sum(per_margin[len(part) + given] for part in self.parts)
        return float(per_margin[-1] - margins + (len(self.parts) - 1) * per_margin[given])

    @property
    def _widths(self) -> np.ndarray:
        return np.arange(sum(map(len, self.parts)) + len(self.condition) + 1)

    def _training_share(self, dof: float) -> float:
        """The weight on training rows at which their optimism cancels the loss on held-out rows.

        Both are known for a Gaussian, from Wishart's moments. With many rows they are equal.
        """
        widths = self._widths
        optimism = -np.array([log_det_bias(width, dof) for width in widths])
        loss = widths * (widths + 1) / (dof - widths - 1) - optimism
        return self._net(loss) / (self._net(loss) + self._net(optimism))

    def _chance(self, n_rows: int, shape: Shape) -> float:
        """A value that independent variables seldom reach, from the parameters that link them."""
        widths = self._widths
        n_links = self._net(widths**2 / 2) * (1 if shape.tied else shape.size)
        n_links += (shape.size - 1) * widths[-1]
        excess = chdtri(n_links, _CHANCE) - n_links
        # Twice the excess of a likelihood ratio, as folds and a short sample both add noise.
        return float(excess / (n_rows - widths[-1]))


def _own_scale(column: Column) -> np.ndarray:
    """The values as they came, since ranks bend clusters and linear mixtures out of shape."""
    if column.has_point_masses:
        return column.scores
    return column.normalised if column.looks_normal else column.standardised()[0]


def _without_redundant(variable: Variable) -> Variable:
    """Without the columns that the others fix, on either scale. They would leave no density."""
    for scale in (_own_scale, lambda column: column.scores):
        if len(variable) > 1 and len(variable) < len(variable[0].values):
            values = np.column_stack([np.ones(len(variable[0].values)), *map(scale, variable)])
            values /= np.linalg.norm(values, axis=1, keepdims=True)  # so that no far row decides
            values /= np.linalg.norm(values, axis=0)
            rest = values[:, 1:] - np.outer(values[:, 0], values[:, 0] @ values[:, 1:])
            triangle, order = qr(rest, mode="r", pivoting=True)
            kept = np.sort(order[np.diagonal(triangle) ** 2 > _EXACT])
            variable = [variable[index] for index in kept] or variable[:1]
    return variable
