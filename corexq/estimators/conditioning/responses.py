"""The scale on which a column is regressed. Any rising function of it says the same."""

from dataclasses import replace

import numpy as np

from corexq.estimators.columns import Column
from corexq.estimators.conditioning.regression import Regression, joint_basis, select_terms
from corexq.estimators.conditioning.terms import Terms
from corexq.estimators.linear import log_stretch, orthonormal_basis, regress_out, standardise

_MOST_CATEGORIES = 6  # each costs a regression, and a rare one shows little


def fit_mean(terms: Terms, column: Column) -> tuple[np.ndarray, Regression]:
    """The column on the scale where its noise is most nearly added on, and its regression."""
    if column.nominal:
        return _fit_categories(terms, column)
    if column.has_point_masses:
        response = standardise(column.tied_scores())
        return response, select_terms(terms, response)
    ranked = standardise(column.normalised)
    fit = select_terms(terms, ranked)
    if not fit.columns:
        return ranked, fit
    raw = standardise(column.standardised()[0])
    options = [(ranked, fit)]
    if not column.looks_normal:
        options.append((raw, select_terms(terms, raw)))
    best = max(options, key=lambda option: _log_likelihood(*option))
    # A scale in between, such as the logarithm of a skewed sum, shows in the fit itself.
    bent = in_order_of(column, np.sort(_best_predicted(column, raw, best[1].basis)))
    if _log_likelihood(bent, replace(best[1], residual=regress_out(bent, best[1].basis))) > (
        _log_likelihood(*best) + np.log(len(raw)) * 2 / len(raw)  # BIC for four more parameters
    ):
        return bent, select_terms(terms, bent)
    return best


def _fit_categories(terms: Terms, column: Column) -> tuple[np.ndarray, Regression]:
    """The contrast among the common categories that is predicted best, and its regression."""
    indicators = standardise(column.indicators(min(len(column.levels) - 1, _MOST_CATEGORIES)))
    fits = [select_terms(terms, indicator) for indicator in indicators.T]
    basis = joint_basis(fits, len(indicators))
    response = _first_canonical(indicators, basis) if basis.size else indicators[:, 0]
    columns = frozenset().union(*(fit.columns for fit in fits))
    cut_short = any(fit.cut_short for fit in fits)
    return response, Regression(basis, columns, regress_out(response, basis), cut_short)


def _best_predicted(column: Column, raw: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The smooth function of a column that a basis predicts best (Breiman and Friedman, 1985)."""
    scores = column.scores
    curves = np.column_stack([raw, scores, scores**2, scores**3, np.tanh(scores)])
    best = _first_canonical(standardise(curves), basis)
    return best * np.sign(best @ scores)


def _first_canonical(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    own = orthonormal_basis(values)
    return own @ np.linalg.svd(own.T @ basis)[0][:, 0] if basis.size else own[:, 0]


def _log_likelihood(response: np.ndarray, fit: Regression) -> float:
    """Per row, less Akaike's penalty, and up to a constant that all scales of a column share."""
    penalty = fit.basis.shape[1] / len(response)
    return float(log_stretch(response) - np.log(fit.residual.std() + 1e-300) - penalty)


def in_order_of(column: Column, ascending: np.ndarray) -> np.ndarray:
    """These values, placed so that they rank as the column's do."""
    values = np.empty(len(ascending))
    values[column.order] = ascending
    return values
