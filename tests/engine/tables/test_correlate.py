"""Correlations with gaps, with pairs that nobody answered, and without the matrix."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score as ari

import corexq as cq
from corexq.engine.tables import correlate, group
from corexq.engine.tables.states import fit

LAYERS = pytest.mark.parametrize("layer", [cq.CorEx, cq.LinearCorEx])


def test_pairs_with_gaps_get_their_own_pearson_correlation():
    values = np.random.default_rng(0).multivariate_normal(np.zeros(6), 0.5 + 0.5 * np.eye(6), 500)
    values[values[:, 0] < -0.5, 1:4] = np.nan
    found = correlate.PairSums.of(values, np.ones(500)).pearson()
    np.testing.assert_allclose(found, pd.DataFrame(values).corr(), atol=1e-9)


@LAYERS
@pytest.mark.parametrize("n_booklets", [7, 8])
def test_linked_booklets_give_their_skills(plant, layer, n_booklets):
    skills, blocks = np.arange(72) % 3, np.arange(72) // 9
    booklets = np.arange(2000)[:, None] % n_booklets
    table = plant(0.7 * np.eye(3)[skills], 0.5, 2000)[0]
    fitted = layer().fit(table.where((blocks == booklets) | (blocks == (booklets + 1) % 8)))
    assert ari(skills, fitted.groups_) >= 0.95
    np.testing.assert_allclose(fitted.factor_correlations_[0, 1:], 0.5, atol=0.1)


def test_modules_that_nobody_takes_together_stay_apart(plant):
    groups = np.arange(18) // 6
    table = plant(0.7 * np.eye(3)[groups], 0.4, 2000)[0]
    tree = cq.CorExTree().fit(table.where(groups != 1 + np.arange(2000)[:, None] % 2))
    assert ari(groups, tree.groups_) == 1
    core, first, second = tree.groups_[::6]
    assert tree.factor_correlations_[first, second] == pytest.approx(0, abs=1e-9)
    np.testing.assert_allclose(tree.factor_correlations_[core, [first, second]], 0.4, atol=0.1)


@LAYERS
def test_easy_and_hard_items_of_one_ability_are_one_factor(layer):
    rng = np.random.default_rng(0)
    odds = 1.5 * rng.normal(size=(5000, 1)) - np.linspace(-3, 3, 30)
    assert layer().fit(rng.logistic(size=odds.shape) < odds).n_factors_ == 1


@LAYERS
@pytest.mark.parametrize(
    ("module", "settings"),
    [
        (correlate, {"_MATRIX_COLUMNS": 0, "_MATRIX_COLUMNS_IF_NEEDED": 0}),
        (group, {"_LANDMARKS": 0}),
        (fit, {"_BLOCK_NUMBERS": 500}),
    ],
    ids=["products for the matrix", "landmarks for all columns", "blocks of factors"],
)
def test_the_way_for_wide_tables_gives_the_same_tree(layer, module, settings, monkeypatch):
    table = cq.datasets.hierarchy((4, 2), 30, 500)[0]
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.05)
    narrow = cq.CorExTree((layer(), "auto")).fit(table)
    for name, value in settings.items():
        monkeypatch.setattr(module, name, value)
    wide = cq.CorExTree((layer(), "auto")).fit(table)
    parents = (tree.edges().set_index("child")["parent"].to_dict() for tree in (wide, narrow))
    assert next(parents) == next(parents)
    np.testing.assert_allclose(wide.mis_, narrow.mis_, atol=2e-3)
    np.testing.assert_allclose(wide.factor_correlations_, narrow.factor_correlations_, atol=0.02)
    np.testing.assert_allclose(
        wide.transform(table, "all"), narrow.transform(table, "all"), atol=0.03
    )


@pytest.mark.parametrize("few_gaps", [0, 1])
def test_pair_sums_are_those_of_the_rows_that_answer_both(few_gaps, monkeypatch):
    monkeypatch.setattr(correlate, "_FEW_GAPS", few_gaps)
    rng = np.random.default_rng(0)
    values, weights = rng.normal(3, size=(60, 5)), rng.random(60)
    values[rng.random(values.shape) < 0.1] = values[:30, 0] = values[30:, 1] = values[:, 4] = np.nan
    sums = correlate.PairSums.of(values, weights)
    for i, j in np.ndindex(5, 5):
        both = ~np.isnan(values[:, i] + values[:, j])
        x, y = values[both, i], values[both, j]
        direct = [weights[both] @ term for term in (x * 0 + 1, y, y * y, x * y)]
        assert [part[i, j] for part in sums] == pytest.approx(direct, rel=1e-9, abs=0)
