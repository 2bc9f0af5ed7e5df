import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score as ari

import corexq as cq
from corexq.datasets import erasure_tree, hierarchy


@pytest.fixture(scope="module")
def planted():
    table, groups = hierarchy((12, 3, 1))
    return cq.CorExTree().fit(table), table, groups


def test_the_depth_and_sizes_of_a_planted_hierarchy_are_found(planted):
    tree, _, (leaves, branches, _) = planted
    assert [layer.n_factors_ for layer in tree.layers_] == [12, 3, 1]
    first, second, third = (layer.groups_ for layer in tree.layers_)
    assert ari(leaves, first) == ari(branches[leaves], second[first]) == 1
    assert third.tolist() == [0, 0, 0]


def test_layers_add_up_and_each_agrees_with_the_states_below(planted):
    tree, table, _ = planted
    assert tree.tc_ == pytest.approx(sum(layer.tc_ for layer in tree.layers_))
    assert tree.score(table) == pytest.approx(tree.tc_, rel=1e-5)
    assert (tree.predict(table, 2) == tree.layers_[1].predict(tree.predict(table))).mean() > 0.9
    assert tree.transform(table, level="all").shape == (2000, 16)
    assert tree.summary().groupby("layer")["tc"].sum().tolist() == pytest.approx(tree.layer_tcs_)
    with pytest.raises(ValueError, match="3 layer"):
        tree.transform(table, level=4)


def test_upper_scores_are_standard_sums_of_the_scores_below(planted):
    tree, table, _ = planted
    below, above = tree.transform(table), tree.transform(table, level=2)
    np.testing.assert_allclose([above.mean(0), above.std(0)], [[0] * 3, [1] * 3], atol=1e-3)
    weights = np.linalg.lstsq(below, above)[0]
    np.testing.assert_allclose(below @ weights, above, atol=1e-4)
    np.testing.assert_array_equal(weights > 1e-4, np.eye(3, dtype=bool)[tree.layers_[1].groups_])


def test_the_second_layer_joins_the_erasure_trees_eight_factors():
    tree = cq.CorExTree((8, 1), n_states=2).fit(erasure_tree(512)[0])
    assert tree.layers_[1].groups_.tolist() == [0] * 8


def test_a_row_with_no_answers_says_nothing_at_any_level(planted):
    tree, table, _ = planted
    np.testing.assert_allclose(tree.transform(table.iloc[:1] * np.nan, level="all"), 0, atol=1e-5)


def test_pandas_output_and_names_follow_the_level():
    table = hierarchy((4, 1), n_rows=800)[0]
    tree = cq.CorExTree((cq.CorEx(4, n_states=2), 1)).set_output(transform="pandas").fit(table)
    tree.rename(list("abcd")).rename(["all"], level=2)
    assert tree.transform(table).columns.tolist() == list("abcd")
    assert tree.transform(table, level=2).columns.tolist() == ["all"]
    assert tree.layers_[1].loadings().index.tolist() == list("abcd")
    assert set(tree.edges().query("layer == 2")["child"]) == set("abcd")
    assert not hasattr(tree.layers[0], "tc_")


def test_independent_factors_get_no_parent(ratings):
    assert len(cq.CorExTree().fit(ratings[0]).layers_) == 1
    with pytest.warns(UserWarning, match="No factor was found in layer 2"):
        asked = cq.CorExTree((3, 1)).fit(ratings[0])
    assert asked.layers_[1].n_factors_ == 0
    assert len(asked.tree_.levels) == 2


@pytest.mark.parametrize("layers", [(), 5, (5, 0), "tall", (5, "x")])
def test_bad_layers_are_refused(ratings, layers):
    with pytest.raises(ValueError, match="layers"):
        cq.CorExTree(layers).fit(ratings[0])
