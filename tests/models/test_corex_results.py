"""What a fitted CorEx reports, against direct calculation."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import corexq as cq
from corexq.datasets import gaussian_groups


@pytest.fixture(scope="module")
def fitted(ratings):
    return cq.CorEx(3).fit(ratings[0]), ratings[0]


def test_tc_is_the_mean_pointwise_tc_strongest_first(fitted):
    layer, table = fitted
    np.testing.assert_allclose(layer.pointwise_tc(table).mean(0), layer.tcs_, rtol=1e-5)
    assert layer.score(table) == pytest.approx(layer.tc_, rel=1e-5)
    assert (np.diff(layer.tcs_) <= 0).all()
    assert layer.converged_ and layer.history_[-1] == pytest.approx(layer.tc_)


def test_mis_follow_from_the_posteriors(fitted):
    layer, table = fitted
    answers = np.eye(5)[table.to_numpy() - 1]
    joint = np.einsum("rfs,rca->fcas", layer.predict_proba(table), answers) / len(table)
    apart = joint.sum(2, keepdims=True) * joint.sum(3, keepdims=True)
    np.testing.assert_allclose(layer.mis_, (joint * np.log(joint / apart)).sum((2, 3)), atol=1e-4)
    np.testing.assert_array_equal(layer.mis_.argmax(0), layer.groups_)


def test_scores_are_standard_and_rise_with_most_columns_and_the_state(fitted):
    layer, table = fitted
    scores, states = layer.transform(table), layer.predict(table)
    np.testing.assert_allclose([scores.mean(0), scores.std(0)], [[0] * 3, [1] * 3], atol=1e-4)
    for j in range(3):
        assert (
            np.corrcoef(scores[:, j], table.iloc[:, np.flatnonzero(layer.groups_ == j)[0]])[0, 1]
            > 0.7
        )
        assert pd.Series(scores[:, j]).groupby(states[:, j]).mean().is_monotonic_increasing


def test_loadings_give_correlations_and_mark_reversed_items(fitted):
    layer, table = fitted
    loadings = layer.loadings()
    own_scores = pd.DataFrame(layer.transform(table)[:, layer.groups_], columns=table.columns)
    np.testing.assert_allclose(loadings["correlation"], table.corrwith(own_scores), atol=1e-4)
    signs = loadings["sign"].to_numpy().reshape(3, 5)
    assert (signs * signs[:, :1] == [1, -1, 1, 1, 1]).all()


def test_a_column_between_two_factors_names_the_second():
    table = gaussian_groups(3, signal=2)[0]
    other = gaussian_groups(3, signal=2)[0] - gaussian_groups(3, signal=1)[0]  # the factors alone
    table["both"] = other["g0_0"] + other["g1_0"] + np.random.default_rng(5).normal(size=len(table))
    loadings = cq.CorEx(3).fit(table).loadings()
    assert set(loadings.loc["both", ["factor", "second_factor"]]) == set(
        loadings.loc[["g0_0", "g1_0"], "factor"]
    )
    assert (loadings["second_factor"].drop("both") == -1).all()


def test_profiles_are_each_states_answer_shares(fitted):
    layer, table = fitted
    posterior = layer.predict_proba(table)[:, layer.groups_[0]]
    expected = np.eye(5)[table["g0_0"] - 1].T @ posterior / posterior.sum(0)
    found = (
        layer.profiles()
        .query("column == 'g0_0'")
        .pivot(index="answer", columns="state", values="probability")
    )
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_skipping_questions_looks_neither_normal_nor_odd(fitted):
    layer, table = fitted
    for share in (0, 0.4, 0.8):
        surprise = layer.surprise(table.mask(np.random.default_rng(0).random(table.shape) < share))
        assert abs(surprise.mean()) < 0.15
        assert 0.6 < surprise.std() < 1.25
    assert layer.surprise(table.iloc[:1] * np.nan).tolist() == [0]


def test_anomalies_name_the_row_the_factor_and_the_answers(fitted):
    layer, table = fitted
    odd = table.set_axis([f"person {i}" for i in table.index])[:40]
    odd.iloc[17, 5:10] = [5, 5, 5, 5, 1]
    worst = layer.anomalies(odd, n=3)
    assert worst["surprise"].tolist() == sorted(layer.surprise(odd))[:-4:-1]
    assert (worst.index[0], worst["factor"].iloc[0]) == ("person 17", layer.groups_[5])
    assert {"g1_1 = 5", "g1_4 = 1"} < set(worst["answers"].iloc[0].split("; "))


def test_random_answers_are_surprising(big5):
    rng = np.random.default_rng(0)
    items = big5[0].to_numpy().copy()
    is_random = rng.random(len(items)) < 0.02
    items[is_random] = rng.integers(1, 6, (is_random.sum(), 50))
    assert roc_auc_score(is_random, cq.CorEx(5, missing=0).fit(items).surprise(items)) >= 0.99


def test_renamed_factors_reach_every_output(ratings):
    layer = cq.CorEx(3).set_output(transform="pandas").fit(ratings[0])
    layer.rename({0: "warmth", "factor_2": "drive"})
    names = ["warmth", "factor_1", "drive"]
    assert layer.transform(ratings[0]).columns.tolist() == layer.summary()["name"].tolist() == names
    assert set(layer.loadings()["factor_name"]) == set(layer.edges()["parent"]) == set(names)
    with pytest.raises(ValueError, match="no factor 7"):
        layer.rename({7: "x"})
    with pytest.raises(ValueError, match="'drive'"):
        layer.rename({1: "drive"})
