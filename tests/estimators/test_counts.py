import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

import corexq as cq
from corexq.estimators import PlugIn, count_information, joint_codes, shuffle_within
from corexq.estimators.samplers import correlated_gaussians


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_plug_in_matches_the_definition(rng):
    x = rng.integers(4, size=900)
    y = (x + rng.integers(3, size=900)) % 5
    plain = mutual_info_score(x, y)
    assert PlugIn(correction=False).estimate(x, y).value == pytest.approx(plain)
    corrected = plain + (3 + 4 - 11) / 1800
    assert cq.mutual_information(x, y).value == pytest.approx(corrected)
    assert count_information(x * 10**15, y) == pytest.approx(corrected)


def test_exclusive_or_shows_only_given_the_other_input(rng):
    a, b = rng.integers(2, size=(2, 4000))
    bit = pytest.approx(np.log(2), abs=0.003)
    assert abs(cq.mutual_information(a, a ^ b).value) < 0.003
    assert cq.mutual_information(a, a ^ b, given=b).value == bit
    assert count_information(a, a ^ b, b) == bit
    assert cq.total_correlation(np.c_[a, b, a ^ b]).value == bit
    assert cq.entropy(a ^ b, given=a).value == bit
    assert cq.entropy(a ^ b, given=np.c_[a, b]).value == pytest.approx(0)


@pytest.mark.parametrize("n_levels", [5, 30, 100, 1000])
def test_sparse_tables_of_independent_labels_give_zero(rng, n_levels):
    x, y = rng.integers(n_levels, size=(2, 3000)).astype(str)
    assert abs(cq.mutual_information(x, y).value) < 0.03


@pytest.mark.parametrize("n_levels", [30, 100])
def test_a_relabelling_keeps_all_the_entropy(rng, n_levels):
    x = rng.integers(n_levels, size=3000)
    estimate = cq.mutual_information(x, rng.permutation(n_levels)[x])
    assert estimate.value == pytest.approx(np.log(n_levels), abs=0.02)
    assert (estimate.n_repeated, estimate.at_ceiling) == (0, False)


def test_counts_say_when_they_run_out_of_resolution(rng):
    x = rng.normal(size=1000)
    assert cq.mutual_information(x, x, estimator="plugin").at_ceiling
    assert cq.entropy([f"id{row}" for row in range(1000)]).at_ceiling


def test_bins_keep_most_of_a_continuous_dependence():
    x, y, truth = correlated_gaussians(5000, 0.6)
    assert 0.8 * truth < cq.mutual_information(x, y, estimator="plugin").value < truth + 0.02


def test_joint_codes_number_the_distinct_rows(rng):
    table = rng.integers(3, size=(200, 50))[rng.integers(200, size=500)]
    codes = joint_codes(table.T, 500)
    assert np.array_equal(codes[:, None] == codes, (table[:, None] == table).all(axis=2))


@pytest.mark.parametrize("scale", [1, -1, 2**16])
def test_shuffles_are_uniform_inside_strata(rng, scale):
    strata = np.array([0, 1, 0, 1, 0, 2]) * scale
    draws = np.array([shuffle_within(strata, rng) for _ in range(1200)])
    assert (strata[draws] == strata).all()
    distinct, counts = np.unique(draws, axis=0, return_counts=True)
    assert len(distinct) == 12
    assert counts.min() > 60
