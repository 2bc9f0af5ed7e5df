"""Scores to publish: monotone, on one scale, steady, and absent where nothing was said."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import corexq as cq

LAYERS = pytest.mark.parametrize("layer", [cq.CorEx, cq.LinearCorEx])
LOADINGS = 0.7 * np.eye(2).repeat(8, axis=0)


def steps_by_answer(layer, items):
    """For each signed item, how its factor's score changes as its answer alone rises."""
    for name, link in layer.loadings().query("sign != 0 and kind == 'ordinal'").iterrows():
        answers = np.sort(items[name].dropna().unique())
        rows = items.dropna().iloc[[0] * len(answers)].assign(**{name: answers})
        yield np.diff(layer.transform(rows)[:, link["factor"]]) * link["sign"]


@pytest.mark.parametrize("name", ["bfi", "ecr", "adjectives", "fti", "kims"])
def test_a_score_rises_with_every_keyed_answer(questionnaire, name):
    items, _ = questionnaire(name)
    steps = list(steps_by_answer(cq.CorEx().fit(items), items))
    assert len(steps) == items.shape[1]
    assert np.concatenate(steps).min() > 0


def test_a_u_shaped_link_keeps_its_shape_and_has_no_sign(plant):
    table = plant(LOADINGS, 0, 3000)[0]
    table["q0"] = table["q0"].map({1: 3, 2: 2, 3: 4, 4: 1, 5: 5})
    layer = cq.CorEx().fit(table)
    assert layer.loadings().loc["q0", "sign"] == 0
    scores = layer.transform(table.iloc[[0] * 5].assign(q0=range(1, 6)))[:, layer.groups_[0]]
    assert np.argsort(scores).tolist() == [2, 1, 3, 0, 4]


@LAYERS
@pytest.mark.parametrize("n_asked", [8, 3, 1])
def test_skipping_keeps_the_scale_and_the_errors_are_true(plant, layer, n_asked):
    table, factors = plant(LOADINGS, 0.3, 4000)
    fitted = layer().fit(table)
    name = fitted.factor_names_[fitted.groups_[0]]
    scores = fitted.scores(table.iloc[:, :n_asked].iloc[:, ::-1], errors=True)
    assert scores[name].std() == pytest.approx(fitted.scores(table)[name].std(), rel=0.03)
    error = np.sqrt(1 - np.corrcoef(scores[name], factors[:, 0])[0, 1] ** 2)
    np.testing.assert_allclose(scores[f"{name}_se"], error, rtol=0.06)


def test_a_real_short_form_keeps_its_scale(questionnaire):
    items, _ = questionnaire("ecr")
    layer = cq.CorEx().fit(items)
    assert layer.scores(items[layer.short_form(items, 12)["column"]]).std().between(0.9, 1.1).all()


@pytest.mark.parametrize("layer", [cq.CorEx(), cq.LinearCorEx()])
def test_no_answer_gives_no_score_and_no_state(plant, layer):
    table = plant(LOADINGS, 0.5, 500)[0].astype(float).set_axis(range(100, 600))
    tree = cq.CorExTree((layer, 1)).fit(table)
    table.iloc[0, :8] = table.iloc[1] = np.nan
    absent = np.zeros((500, 3), dtype=bool)
    absent[0, tree.groups_[0]] = absent[1] = True
    scores = tree.scores(table, level="all")
    assert scores.index.equals(table.index)
    np.testing.assert_array_equal(scores.isna(), absent)
    np.testing.assert_array_equal(tree.predict(table, level="all") == -1, absent)
    np.testing.assert_array_equal(tree.transform(table, level="all"), scores.fillna(0))
    with pytest.raises(ValueError, match="none of the model's columns"):
        tree.scores(table.add_prefix("other"))


@LAYERS
def test_direction_is_steady_when_half_the_items_are_reversed(plant, layer):
    loadings = LOADINGS * np.tile([1, -1], 8)[:, None]
    for seed in range(6):
        signs = layer(2).fit(plant(loadings, 0, 300, seed)[0]).loadings()["sign"]
        assert signs.tolist() == [1, -1] * 8


@LAYERS
@pytest.mark.parametrize("gaps", [0, 0.4])
def test_reliability_is_the_share_of_the_returned_score_that_is_true(plant, layer, gaps):
    loadings = np.eye(2).repeat(4, axis=0) * np.array([9, 8, -4, 3, 6, 6, 5, 5])[:, None] / 10
    table, truth = plant(loadings, 0.3, 4000)
    table = table.mask(np.random.default_rng(0).random(table.shape) < gaps)
    model = layer(2).fit(table)
    scores, found = model.scores(table, errors=True), model.summary()["reliability"]
    true_share = scores.iloc[:, :2].corrwith(pd.DataFrame(truth, columns=model.factor_names_)) ** 2
    np.testing.assert_allclose(found, true_share, atol=0.03)
    np.testing.assert_allclose(found, 1 - (scores.iloc[:, 2:] ** 2).mean(), atol=0.01)


@LAYERS
def test_only_items_on_one_scale_have_alpha_and_omega(plant, layer):
    table = plant(0.75 * np.eye(4).repeat(4, axis=0), 0.1, 1000)[0]
    table["q0"] = table["q0"].clip(lower=2)  # an end that nobody chose
    table[["q4", "q5", "q6", "q7"]] = (table[["q4", "q5", "q6", "q7"]] > [2, 3, 3, 4]) * 1
    table["q8"] = 10 * table["q8"] + np.arange(1000) % 10
    table["q12"] += 100
    model = layer(4, infer=False).fit(table)
    summary = model.summary().loc[model.groups_[::4]]
    assert summary["reliability"].between(0.5, 0.9).all()
    for name in ("alpha", "omega", "omega_high"):
        assert summary[name].notna().tolist() == [True, True, False, False]
    assert model.item_table(table)["alpha_if_deleted"].notna().tolist() == [True] * 8 + [False] * 8


def test_a_model_of_format_1_says_what_it_lacks():
    model = cq.load(Path(__file__).parent / "released/format1/corex.corexq")
    blank = pd.DataFrame(np.nan, [0], model.columns_)
    assert model.scores(blank).isna().all(axis=None)
    assert list(model.solutions()) == [model.n_factors_]
    with pytest.raises(ValueError, match="Fit it again"):
        model.cross_loadings()
    with pytest.raises(ValueError, match="Fit it again"):
        model.scores(blank.fillna({"g1_0": 0.5}), errors=True)
