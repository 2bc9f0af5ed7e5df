import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import corexq as cq
from corexq.datasets import erasure_tree, gaussian_groups
from corexq.engine.size import HeldOut, choose_size


@pytest.mark.parametrize("peak", [1, 3, 8, 13])
def test_the_peak_of_a_known_curve_is_found_in_few_fits(peak):
    asked = []

    def attempt(size):
        asked.append(size)
        held_out = min(size, peak) - 0.2 * max(size - peak, 0)
        return HeldOut(np.ones(size), np.full(100, held_out), np.ones(100))

    chosen, curve = choose_size([attempt], limit=60)
    assert chosen == peak
    assert curve.query("chosen")["n_factors"].tolist() == [peak]
    assert len(asked) <= 9


@pytest.mark.parametrize("n_groups", [2, 8, 30])
def test_planted_sizes(n_groups):
    table, groups = gaussian_groups(n_groups)
    assert adjusted_rand_score(groups, cq.CorEx().fit(table).groups_) == 1


def test_the_erasure_tree_has_eight_factors():
    assert cq.CorEx(n_states=2).fit(erasure_tree(128)[0]).n_factors_ == 8


@pytest.mark.parametrize("seed", range(4))
def test_noise_has_none_and_says_so(seed):
    with pytest.warns(UserWarning, match="No factor was found"):
        layer = cq.CorEx().fit(np.random.default_rng(seed).integers(1, 6, (500, 20)))
    assert layer.size_curve_.query("chosen")["n_factors"].tolist() == [0]


def test_real_surveys(big5, bfi):
    assert cq.CorEx(missing=0).fit(big5[0]).n_factors_ == 5
    assert cq.CorEx().fit(bfi[0]).n_factors_ == 5


@pytest.mark.parametrize("seed", range(4))
def test_a_hundred_rows_are_enough_for_clear_groups(seed):
    assert cq.CorEx().fit(gaussian_groups(4, 6, 100, random_state=seed)[0]).n_factors_ == 4


def test_many_columns_that_are_each_barely_significant_keep_their_factors():
    table = erasure_tree(512)[0]
    layer = cq.CorEx().fit(table)
    assert layer.n_factors_ == 8
    assert (layer.groups_ >= 0).mean() > 0.95


def test_thirty_rows_are_enough_to_tell_structure_from_noise():
    tables = (gaussian_groups(2, 5, 30, signal=1.3, random_state=seed)[0] for seed in range(4))
    assert all(cq.CorEx().fit(table).n_factors_ in (1, 2) for table in tables)
    with pytest.warns(UserWarning, match="No factor was found"):
        cq.CorEx().fit(gaussian_groups(2, 5, 30, signal=0)[0])


@pytest.mark.parametrize("layer", [cq.CorEx, cq.LinearCorEx])
def test_a_clear_gap_in_the_eigenvalues_settles_a_wide_table(layer):
    table, groups = cq.datasets.gaussian_groups(20, 60, 150)
    fitted = layer().fit(table)
    assert fitted.size_curve_["n_factors"].tolist() == [0, 20]
    assert len({*zip(groups, fitted.groups_, strict=True)}) < 25


def test_a_wide_table_keeps_a_factor_that_has_no_eigenvalue(monkeypatch):
    monkeypatch.setattr("corexq.engine.structure.layer_fit.MAX_MATRIX_COLUMNS", 50)
    table = cq.datasets.gaussian_groups(2, 100, 200)[0].to_numpy()
    rng = np.random.default_rng(1)
    spreads = rng.normal(size=(200, 30)) * rng.choice([0.1, 3], (200, 1))
    groups = cq.CorEx().fit(np.hstack([table, spreads])).groups_
    assert groups.max() == 2 and (groups[-30:] == groups[-1]).all() and groups[-1] >= 0


def test_fifty_small_groups_are_reached():
    table, groups = cq.datasets.gaussian_groups(50, 8, 300)
    found = cq.CorEx().fit(table).groups_
    assert found.max() == 49 and len({*zip(groups, found, strict=True)}) < 55
