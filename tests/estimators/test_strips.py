import numpy as np
import pytest
from scipy.spatial.distance import cdist

from corexq.estimators import mutual_information, pairwise_mutual_information
from corexq.estimators.strips import plane_radius


@pytest.mark.parametrize("k", [1, 4, 30])
@pytest.mark.parametrize("n_rows", [500, 901, 1500])
@pytest.mark.parametrize("noise", [1e-6, 0.1, 100])
def test_strips_find_what_brute_force_finds(k, n_rows, noise):
    rng = np.random.default_rng(n_rows)
    x = np.sort(rng.normal(size=n_rows))
    y = np.sin(3 * x) + noise * rng.normal(size=n_rows)
    points = np.c_[x, y]
    expected = np.sort(cdist(points, points, "chebyshev"))[:, k]
    np.testing.assert_array_equal(plane_radius(x, y, k), expected)


def test_a_table_of_pairs_agrees_with_single_estimates():
    table = np.random.default_rng(0).normal(size=(1000, 2)).cumsum(axis=1)
    expected = mutual_information(*table.T).value
    assert pairwise_mutual_information(table).iloc[0, 1] == pytest.approx(expected, abs=1e-3)
