"""Curves fitted to planted shapes."""

import numpy as np
import pytest
from scipy.stats import spearmanr

from corexq.common.binning import bin_values
from corexq.engine.back_ends.curves.cells import Cells
from corexq.engine.back_ends.curves.curve import stretches
from corexq.engine.back_ends.curves.fit import beats_lines, fit_curve

N_BINS = 30


def fitted(values):
    levels = np.column_stack([bin_values(column, N_BINS) + 1 for column in values.T])
    steps = np.diff(np.quantile(values, (np.arange(N_BINS) + 0.5) / N_BINS, axis=0).T)
    return fit_curve(Cells(levels, np.ones(len(values)), list(steps)), np.arange(3), 0)


def waves(z):
    return np.sin(np.outer(z, [3.1, 4.7, 7.9, 10.4]) + np.array([1.6, 0, 1.6, 0]))


def test_stretches_share_out_the_points():
    np.testing.assert_allclose(stretches(np.array([1, 2, 1.0]), 2), [[1, 0], [0.5, 0.5], [0, 1]])


@pytest.mark.parametrize("second_factor", [0, 0.15])
def test_the_order_is_found_where_no_column_rises(second_factor):
    rng = np.random.default_rng(0)
    z = rng.uniform(-1, 1, 800)
    shared = second_factor * rng.standard_normal((800, 1))
    fit = fitted(np.column_stack([2 * z**2, waves(z)]) + shared + rng.normal(0, 0.1, (800, 5)))
    assert abs(spearmanr(fit.curve.scores(fit.cells.levels)[0], z).statistic) > 0.97
    assert beats_lines(fit)


def test_a_line_nears_the_total_correlation_of_its_gaussian():
    rng = np.random.default_rng(1)
    values = 2 * rng.standard_normal((3000, 1)) + rng.standard_normal((3000, 4))
    truth = -np.linalg.slogdet(0.8 + 0.2 * np.eye(4))[1] / 2
    fit = fitted(values)
    assert 0.9 * truth < fit.curve.pointwise_tc(fit.cells.levels).mean() < truth
    assert fit.curve.is_monotone().all()


def test_a_curve_through_a_cloud_is_not_believed():
    rng = np.random.default_rng(2)
    assert not beats_lines(
        fitted(
            rng.standard_normal((150, 2)) @ rng.standard_normal((2, 5))
            + rng.normal(0, 0.7, (150, 5))
        )
    )
