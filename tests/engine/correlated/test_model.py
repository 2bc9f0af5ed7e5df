"""The model of correlated factors, against direct calculation."""

import numpy as np
import pandas as pd
import pytest

from corexq.engine.correlated.correlations import Correlations, PairSums
from corexq.engine.correlated.model import CorrelatedFit
from corexq.engine.correlated.search import merge_losses, merged

GROUPS = np.repeat(np.arange(3), 4)
LOADINGS = np.tile([0.8, -0.7, 0.6, 0.5], 3)
BETWEEN = np.array([[1, 0.7, -0.2], [0.7, 1, 0.1], [-0.2, 0.1, 1]])
TRUTH = BETWEEN[np.ix_(GROUPS, GROUPS)] * np.outer(LOADINGS, LOADINGS) + np.diag(1 - LOADINGS**2)


def fitted(matrix):
    return CorrelatedFit.of(
        Correlations(matrix.dot, 1e6, matrix), GROUPS, np.sign(LOADINGS) / 2, 50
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
    covariance = np.linalg.inv(np.linalg.inv(fit.doubt) - np.diag(fit.precisions))
    model = loadings @ covariance @ loadings.T + np.diag(1 - fit.loadings**2)
    for column in range(12):
        rest = np.arange(12) != column
        weights = np.linalg.solve(model[np.ix_(rest, rest)], loadings[rest] @ covariance)
        spreads = np.sqrt(np.diag(weights.T @ matrix[np.ix_(rest, rest)] @ weights))
        np.testing.assert_allclose(fit.affinities[column], matrix[column, rest] @ weights / spreads)


def test_the_closest_groups_merge_at_about_the_loss_foreseen():
    fit = fitted(TRUTH)
    smaller = merged(fit)
    assert smaller.groups.tolist() == [0] * 8 + [1] * 4
    foreseen = merge_losses(fit.between, fit.precisions, fit.sizes)[0, 1]
    assert 0.5 < foreseen / (fit.gain - smaller.gain) < 1.1


def test_pairs_with_gaps_get_their_own_pearson_correlation():
    values = np.random.default_rng(0).multivariate_normal(np.zeros(12), TRUTH, 2000)
    values[values[:, 0] < -0.5, 1:4] = np.nan
    found = Correlations.of_sums(PairSums.of(values, np.ones(2000))).matrix
    np.testing.assert_allclose(found, pd.DataFrame(values).corr(), atol=0.02)
