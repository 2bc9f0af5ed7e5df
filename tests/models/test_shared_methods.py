"""Whatever one table layer has, `CorEx`, `LinearCorEx` and `CorExTree` all have."""

import copy
import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import corexq as cq
from corexq.datasets import hierarchy

TABLE = hierarchy((4, 2), 4, 800, coupling=0.8)[0]


@pytest.fixture(scope="module")
def tree():
    return cq.CorExTree((4, cq.CorEx(2, n_states=2, missing=-1))).fit(TABLE)


@pytest.mark.parametrize(
    "name", ["n_factors_", "factor_names_", "tcs_", "mis_", "n_states_", "history_", "n_iter_"]
)
def test_a_tree_has_the_attributes_of_its_first_layer(tree, name):
    np.testing.assert_array_equal(getattr(tree, name), getattr(tree.layers_[0], name))
    assert not hasattr(cq.CorExTree(), name)


def test_a_tree_has_the_size_curve_of_its_first_layer(tree):
    assert tree.size_curve_ is None
    assert cq.CorExTree().fit(TABLE).size_curve_.query("chosen")["n_factors"].item() == 4


@pytest.mark.parametrize("method", ["loadings", "profiles"])
def test_a_tree_describes_any_layer(tree, method):
    first, second = (getattr(layer, method)() for layer in tree.layers_)
    pd.testing.assert_frame_equal(getattr(tree, method)(), first)
    pd.testing.assert_frame_equal(getattr(tree, method)(level=2), second)
    with pytest.raises(ValueError, match="2 layer"):
        getattr(tree, method)(level=3)


def test_a_tree_gives_the_probabilities_of_states_at_any_level(tree):
    first, second = tree.layers_
    np.testing.assert_array_equal(tree.predict_proba(TABLE), first.predict_proba(TABLE))
    above = tree.predict_proba(TABLE, level=2)
    assert np.abs(above - second.predict_proba(first.predict(TABLE))).mean() < 0.1
    both = tree.predict_proba(TABLE, level="all")
    assert both.shape == (800, 6, 3)
    np.testing.assert_allclose(both.sum(2), 1, atol=1e-5)
    np.testing.assert_array_equal(both.argmax(2), tree.predict(TABLE, level="all"))


def test_a_trees_pointwise_tc_adds_up_to_its_layers(tree):
    for level, layer in enumerate(tree.layers_, 1):
        np.testing.assert_allclose(tree.pointwise_tc(TABLE, level).mean(0), layer.tcs_, rtol=1e-4)
    assert tree.pointwise_tc(TABLE, "all").sum(1).mean() == pytest.approx(tree.score(TABLE))


def test_continuous_factors_are_predicted_as_thirds():
    layer = cq.LinearCorEx(4).fit(TABLE)
    states, scores = layer.predict(TABLE), layer.transform(TABLE)
    for own, score in zip(states.T, scores.T, strict=True):
        assert (np.diff(own[score.argsort()]) >= 0).all()
        np.testing.assert_allclose(np.bincount(own) / len(own), 1 / 3, atol=0.08)
    assert (layer.predict(TABLE[:1] * np.nan) == -1).all()


def test_a_tree_offers_only_what_its_first_layer_can_answer():
    names = {"predict_proba", "profiles", "segments", "scores", "impute", "document_info"}
    offered = {
        cq.CorEx: names - {"document_info"},
        cq.LinearCorEx: {"scores", "impute"},
        cq.TopicModel: {"document_info"},
    }
    for layer, own in offered.items():
        for model in (layer(), cq.CorExTree((layer(), "auto"))):
            assert {name for name in names if hasattr(model, name)} == own


def test_continuous_factors_above_discrete_ones_have_no_profiles():
    tree = cq.CorExTree((4, cq.LinearCorEx(2))).fit(TABLE)
    for call in (lambda: tree.profiles(2), lambda: tree.predict_proba(TABLE, "all")):
        with pytest.raises(ValueError, match="no states"):
            call()


@pytest.mark.parametrize("model", [cq.CorEx(4), cq.LinearCorEx(4), cq.CorExTree((4, 2))])
def test_a_fit_is_a_value_that_edits_replace(model):
    with pytest.raises(NotFittedError):
        _ = model.fitted_
    before, scores = model.fit(TABLE).fitted_, model.transform(TABLE)
    with pytest.raises(FrozenInstanceError):
        before.titles = {}
    model.flip(0).rename({1: "second"})
    np.testing.assert_allclose(model.transform(TABLE)[:, 0], -scores[:, 0], atol=1e-5)
    model.fitted_ = before
    np.testing.assert_array_equal(model.transform(TABLE), scores)
    assert model.factor_names_[1] == "factor_1"


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda tree: pickle.loads(pickle.dumps(tree))])
def test_an_edit_of_a_layer_shows_in_its_tree_and_in_no_other(tree, copied):
    own, scores = copied(tree), tree.transform(TABLE, level="all")
    own.layers_[0].flip(0).rename({0: "turned"})
    np.testing.assert_allclose(
        own.transform(TABLE, level="all"), scores * [-1, 1, 1, 1, 1, 1], atol=1e-5
    )
    assert own.loadings(level=2).index[0] == "turned"
    np.testing.assert_array_equal(tree.transform(TABLE, level="all"), scores)
