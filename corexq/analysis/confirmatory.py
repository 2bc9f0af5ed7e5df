"""Confirmatory factor analysis by maximum likelihood, and the usual indices of its fit."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from corexq.analysis.answers import answers_of, are_unordered, weights_of
from corexq.fitted.table import TableLayer
from corexq.stream.threads import sparing_threads

MOST_PARAMETERS = 3_000  # each step solves a system of that size
_MAX_STEPS, _MOST_HALVINGS = 200, 30
_TOLERANCE = 1e-9  # of the discrepancy; times the rows, it is far below a chi-square's last digit
_SETTLED = 1e-6  # a last step that gains less moves no index
_DAMPING = 1e-9  # leaves alone a parameter that the data do not determine


class NoFitIndices(ValueError):
    """These rows cannot show how this structure fits."""


class _Model(NamedTuple):
    """Factors have variance 1. As in lavaan, nothing keeps a residual variance above 0."""

    loadings: np.ndarray  # (n_items, n_factors)
    between: np.ndarray  # (n_factors, n_factors)
    residuals: np.ndarray  # (n_items,)

    @property
    def covariance(self) -> np.ndarray:
        return self.loadings @ self.between @ self.loadings.T + np.diag(self.residuals)


@sparing_threads()
def fit_indices(
    layer: TableLayer, X: Any, sample_weight: Any = None, survey_weight: Any = None
) -> pd.Series:
    """Of the layer's groups, on the rows that answer every ordered column that has a factor."""
    return fit_to(layer, answers_of(layer, X), *weights_of(layer, X, sample_weight, survey_weight))


def fit_to(
    layer: TableLayer, answers: np.ndarray, weights: np.ndarray, are_counts: bool
) -> pd.Series:
    """The same, of rows that have been read."""
    if not layer.n_factors:
        raise NoFitIndices("The model has no factor, so there is no fit to measure.")
    groups, names = layer.description.groups, layer.columns.usable_names
    is_used = (groups >= 0) & _have_covariances(layer)
    if not is_used.any():
        raise NoFitIndices("fit_indices needs ordered answers, and the factors' columns have none.")
    pattern = groups[is_used, None] == np.unique(groups[is_used])
    if (count := n_parameters(pattern)) > MOST_PARAMETERS:
        raise NoFitIndices(
            f"fit_indices takes up to {MOST_PARAMETERS:,} parameters, and this model has {count:,}."
        )
    rows = ~np.isnan(answers)[:, is_used].any(1) & (weights > 0)
    values = answers[rows][:, is_used]
    n = weights[rows].sum() if are_counts else rows.sum()
    if rows.sum() <= len(pattern):
        raise NoFitIndices(
            f"fit_indices needs more complete rows than the {len(pattern):,} columns that have a "
            f"factor, and there are {rows.sum():,}."
        )
    covariance = np.atleast_2d(np.cov(values, rowvar=False, aweights=weights[rows], ddof=0))
    spreads = np.sqrt(covariance.diagonal()).clip(min=1e-150)
    correlations = covariance / spreads / spreads[:, None]
    least, axes = np.linalg.eigh(correlations)
    if least[0] < 1e-10 or np.ptp(values, axis=0).min() == 0:
        worst = abs(axes[:, 0]).argmax() if least[0] < 1e-10 else spreads.argmin()
        raise NoFitIndices(
            f"In the complete rows, {names[is_used][worst]!r} is constant "
            "or follows exactly from other columns, so no fit can be measured."
        )
    found = indices_of(correlations, pattern, n)
    found.attrs = {"n": round(n), "left_out": names[(groups >= 0) & ~is_used].tolist()}
    return found


def _have_covariances(layer: TableLayer) -> np.ndarray:
    """Which usable columns are ordered, or have two answers, whose order changes nothing."""
    words = layer.factors.answer_values().words
    return ~are_unordered(layer) | [len(words.get(c, ())) <= 2 for c in layer.columns.usable]


def n_parameters(pattern: np.ndarray) -> int:
    return int(
        pattern.sum()
        + _has_residual(pattern).sum()
        + pattern.shape[1] * (pattern.shape[1] - 1) // 2
    )


def indices_of(correlations: np.ndarray, pattern: np.ndarray, n: float) -> pd.Series:
    """`pattern` is (n_items, n_factors), and true where a loading is free."""
    n_items = len(pattern)
    implied = _fitted(correlations, pattern).covariance
    chi2, null_chi2 = (n * _discrepancy(own, correlations) for own in (implied, np.eye(n_items)))
    null_df = n_items * (n_items - 1) // 2
    df = null_df + n_items - n_parameters(pattern)
    excess = max(chi2 - df, 0) if df > 0 else 0
    table = {
        "chi2": chi2,
        "df": df,
        "cfi": 1 - excess / max(null_chi2 - null_df, excess, 1e-12),
        "tli": (null_chi2 - null_df * chi2 / df) / (null_chi2 - null_df) if df > 0 else 1,
        "rmsea": np.sqrt(excess / max(df, 1) / n),
        "srmr": np.sqrt(np.mean((correlations - implied)[np.tril_indices(n_items)] ** 2)),
    }
    found = pd.Series(table, dtype=float)
    return found if df >= 0 else found.where(found.index == "df")


def _has_residual(pattern: np.ndarray) -> np.ndarray:
    """A factor's only item is that factor."""
    return pattern[:, pattern.sum(0) == 1].sum(1) == 0


def _discrepancy(implied: np.ndarray, observed: np.ndarray) -> float:
    """Twice the log-likelihood that a row loses, or infinity if `implied` is no covariance."""
    try:
        root = np.linalg.cholesky(implied)
    except np.linalg.LinAlgError:
        return np.inf
    log_ratio = 2 * np.log(root.diagonal()).sum() - np.linalg.slogdet(observed)[1]
    return max(log_ratio + np.linalg.solve(implied, observed).trace() - len(observed), 0)


def _start(correlations: np.ndarray, pattern: np.ndarray) -> _Model:
    """From each factor's first principal component."""
    weights, has_residual = np.zeros(pattern.shape), _has_residual(pattern)
    for j, own in enumerate(pattern.T):
        values, axes = np.linalg.eigh(correlations[np.ix_(own, own)])
        weights[own, j] = axes[:, -1] / np.sqrt(values[-1])
    shrinkage = np.where(has_residual, 0.85, 1) / pattern.sum(1)
    loadings = correlations @ weights * pattern * shrinkage[:, None]
    between = weights.T @ correlations @ weights
    return _Model(loadings, between, (1 - (loadings @ between * loadings).sum(1)) * has_residual)


def _fitted(correlations: np.ndarray, pattern: np.ndarray) -> _Model:
    """By Fisher scoring. Each parameter's derivative of the covariance is u v' + v u'."""
    model, unit = _start(correlations, pattern), np.eye(len(pattern))
    items, factors = np.nonzero(pattern)
    noisy, (a, b) = np.flatnonzero(_has_residual(pattern)), np.triu_indices(pattern.shape[1], 1)

    def moved(step: np.ndarray) -> _Model:
        loadings, between, residuals = (part.copy() for part in model)
        of_loadings, of_pairs, of_residuals = np.split(step, np.cumsum([len(items), len(a)]))
        loadings[items, factors] += of_loadings
        between[a, b] = between[b, a] = between[a, b] + of_pairs
        residuals[noisy] += of_residuals
        return _Model(loadings, between, residuals)

    loss = _discrepancy(model.covariance, correlations)
    for _ in range(_MAX_STEPS):
        precision, loadings = np.linalg.inv(model.covariance), model.loadings
        u = np.hstack([unit[:, items], loadings[:, a], unit[:, noisy]])
        v = np.hstack([(loadings @ model.between)[:, factors], loadings[:, b], unit[:, noisy] / 2])
        pu, pv = precision @ u, precision @ v
        information = (u.T @ pu) * (v.T @ pv) + (crossed := u.T @ pv) * crossed.T
        gradient = np.einsum("ip,ip->p", pu, (correlations - model.covariance) @ pv)
        step = np.linalg.solve(information + _DAMPING * np.eye(len(gradient)), gradient)
        if step @ gradient < _TOLERANCE:
            return model
        rivals = (moved(step / 2**halving) for halving in range(_MOST_HALVINGS))
        tried = ((rival, _discrepancy(rival.covariance, correlations)) for rival in rivals)
        before, (model, loss) = loss, next((own for own in tried if own[1] < loss), (model, loss))
        if loss == before:
            break
    # A factor of two items may drift along a ridge for ever, and fit no better for it.
    if before - loss > _SETTLED:
        raise NoFitIndices(
            "The confirmatory model does not converge on these rows. The usual cause is a factor "
            "of two columns, or of unrelated ones: try fewer factors."
        )
    return model
