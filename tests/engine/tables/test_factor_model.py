"""The model of correlated factors, against direct calculation."""

import numpy as np
import pytest

from corexq.engine.tables.correlate import Correlations
from corexq.engine.tables.factor_model import ObliqueFit

GROUPS = np.repeat(np.arange(3), 4)
LOADINGS = np.tile([0.8, -0.7, 0.6, 0.5], 3)
BETWEEN = np.array([[1, 0.7, -0.2], [0.7, 1, 0.1], [-0.2, 0.1, 1]])
TRUTH = BETWEEN[np.ix_(GROUPS, GROUPS)] * np.outer(LOADINGS, LOADINGS) + np.diag(1 - LOADINGS**2)


def fitted(matrix):
    return ObliqueFit.of(
        Correlations(matrix.dot, 1e6, np.zeros(12)), GROUPS, np.sign(LOADINGS) / 2, 50
    )


def test_the_true_model_gains_the_whole_total_correlation():
    fit = fitted(TRUTH)
    assert fit.gain == pytest.approx(-np.linalg.slogdet(TRUTH)[1] / 2, abs=1e-3)
    np.testing.assert_allclose(fit.loadings, LOADINGS, atol=0.01)
    np.testing.assert_allclose(fit.between, BETWEEN, atol=0.01)


def test_leaving_a_column_out_equals_inference_from_the_others():
    matrix = np.corrcoef(np.random.default_rng(0).multivariate_normal(np.zeros(12), TRUTH, 200).T)
    fit = fitted(matrix)
    loadings = fit.loadings[:, None] * np.eye(3)[GROUPS]
    covariance = np.linalg.inv(np.linalg.inv(fit.uncertainty) - np.diag(fit.precisions))
    model = loadings @ covariance @ loadings.T + np.diag(1 - fit.loadings**2)
    for column in range(12):
        rest = np.arange(12) != column
        weights = np.linalg.solve(model[np.ix_(rest, rest)], loadings[rest] @ covariance)
        spreads = np.sqrt(np.diag(weights.T @ matrix[np.ix_(rest, rest)] @ weights))
        np.testing.assert_allclose(fit.affinities[column], matrix[column, rest] @ weights / spreads)


def test_the_closest_groups_merge_at_about_the_loss_foreseen():
    fit = fitted(TRUTH)
    smaller = fit.merged_down(2)
    assert smaller.groups.tolist() == [0] * 8 + [1] * 4
    foreseen = fit.merge_losses()[0, 1]
    assert 0.5 < foreseen / (fit.gain - smaller.gain) < 1.1


def test_correlations_that_no_rows_could_have_give_no_runaway_gain():
    between = np.array([[1, 0.8, 0.8], [0.8, 1, -0.8], [0.8, -0.8, 1]])
    loadings = np.tile([1, 0.5, 0.5], 3)
    matrix = np.kron(between, np.ones((3, 3))) * np.outer(loadings, loadings)
    correlations = Correlations.of_pairs(matrix, np.full((1, 9), 1000.0))
    fit = ObliqueFit.of(correlations, np.arange(9) // 3, loadings, max_iter=50)
    assert fit.gain < 9
