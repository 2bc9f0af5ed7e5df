"""Scores as features: several parents, the remainder, and rows that stand out."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

import corexq as cq

pytestmark = pytest.mark.filterwarnings("ignore:In the order that the data show")

PATTERN = np.kron(np.eye(3), np.full((6, 1), 0.7))
PATTERN[0, 1], PATTERN[6, 2], PATTERN[12, :2] = 0.45, -0.4, (0.35, -0.3)
BETWEEN = 0.2 + 0.8 * np.eye(3)
COVARIANCE = PATTERN @ BETWEEN @ PATTERN.T
NOISES = 1 - COVARIANCE.diagonal()
COVARIANCE += np.diag(NOISES)
KEY = {f"f{j}": [f"q{6 * j + i}" for i in range(1, 6)] for j in range(3)}
MODELS = [cq.CorEx, cq.LinearCorEx, cq.CorExTree]


@pytest.fixture(scope="module")
def crossed():
    rng = np.random.default_rng(0)
    factors = rng.multivariate_normal(np.zeros(3), BETWEEN, 6000)
    values = factors @ PATTERN.T + rng.normal(size=(6000, 18)) * np.sqrt(NOISES)
    return pd.DataFrame(values).add_prefix("q"), factors


@pytest.mark.parametrize("most", [None, 3])
@pytest.mark.parametrize("model", MODELS)
def test_planted_cross_loadings_count_and_are_drawn(crossed, model, most):
    table, factors = crossed
    fitted = model(groups=KEY, max_parents=most).fit(table)
    np.testing.assert_allclose(fitted.pattern_, PATTERN, atol=0.07)
    edges = fitted.cross_loadings()[["column", "factor", "sign"]].to_numpy().tolist()
    assert sorted(edges) == [["q0", 1, 1], ["q12", 0, 1], ["q12", 1, -1], ["q6", 2, -1]]
    assert len(fitted.tree_.extra_edges) == 4
    scores, plain = fitted.transform(table), model(groups=KEY).fit_transform(table)
    np.testing.assert_allclose(scores.std(0), 1, atol=0.04)
    assert (
        (scores * factors).mean(0) / scores.std(0) > (plain * factors).mean(0) / plain.std(0)
    ).all()


def test_a_number_of_parents_is_a_limit(crossed):
    pattern = cq.CorEx(groups=KEY, max_parents=2).fit(crossed[0]).pattern_
    assert ((pattern != 0).sum(axis=1) == 2).all()
    assert pattern.loc["q6", "f2"] == pytest.approx(-0.4, abs=0.07)
    assert ((cq.CorEx().fit(crossed[0]).pattern_ != 0).sum(axis=1) == 1).all()


def test_covariance_and_typical_cells_use_every_parent(crossed):
    table = crossed[0] * 10 + 3
    free, plain = (cq.LinearCorEx(3, max_parents=most).fit(table) for most in (None, 1))
    errors = [np.abs(own.get_covariance() / 100 - COVARIANCE).max() for own in (free, plain)]
    assert errors[0] < 0.06 < 0.15 < errors[1]
    np.testing.assert_allclose(free.get_precision() @ free.get_covariance(), np.eye(18), atol=1e-8)
    left = [
        (own.inverse_transform(own.transform(table)) - table).std()["q0"] for own in (free, plain)
    ]
    assert left[0] < 0.9 * left[1]


@pytest.mark.parametrize("model", MODELS)
def test_several_parents_survive_gaps_turning_and_saving(crossed, model, tmp_path):
    table = crossed[0][:1500].round()
    table = table.mask(np.random.default_rng(1).random(table.shape) < 0.2)
    fitted = model(max_parents=None).fit(table)
    table.iloc[0] = np.nan
    scores = fitted.scores(table, errors=True)
    assert scores.iloc[0].isna().all() and scores[1:].notna().all(axis=None)
    np.testing.assert_allclose(scores.iloc[:, :3].std(), 1, atol=0.07)
    fitted.flip(1).save(tmp_path / "model.corexq")
    turned = cq.load(tmp_path / "model.corexq").scores(table, errors=True)
    np.testing.assert_allclose(turned, scores * [1, -1, 1, 1, 1, 1], atol=1e-9)


@pytest.mark.parametrize("model", [cq.CorEx, cq.LinearCorEx])
def test_the_faint_directions_of_spectra_are_kept(model):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(300, 5)) * 10.0 ** -np.arange(0, 2.5, 0.5)
    shapes = np.cos(np.outer(np.arange(5), np.linspace(0, np.pi, 60)))
    spectra = weights @ shapes + 1e-4 * rng.normal(size=(300, 60))
    scores = model(5, max_parents=None, infer=False).fit_transform(spectra)
    assert LinearRegression().fit(scores, weights[:, 4]).score(scores, weights[:, 4]) > 0.95


@pytest.mark.filterwarnings("ignore:.*background")
@pytest.mark.parametrize("most, passive", [(1, []), (None, []), (1, ["outcome"])])
def test_the_remainder_has_the_unexplained_columns_as_numbers(crossed, most, passive):
    rng = np.random.default_rng(2)
    table = (
        crossed[0][:2000]
        .round()
        .clip(-2, 2)
        .assign(
            height=np.where(rng.random(2000) < 0.1, np.nan, rng.normal(70, 9, 2000)),
            colour=rng.choice(np.array(["blue", "green", "red", None]), 2000),
        )
    )
    table = table.assign(**{name: rng.random(2000) for name in passive})
    tree = cq.CorExTree(max_parents=most, remainder="passthrough", passive=passive)
    found = tree.set_output(transform="pandas").fit_transform(table)
    assert list(found)[3:] == ["height", "colour_blue", "colour_green", "colour_red"]
    np.testing.assert_allclose(found["height"], table["height"].fillna(table["height"].mean()))
    assert (found["colour_red"] == 1).equals(table["colour"] == "red")
    np.testing.assert_array_equal(found.iloc[:, 4:].sum(axis=1), table["colour"].notna())
    assert ("height" in tree.set_aside_) == bool(passive)
    assert tree.scores(table).shape[1] == 3


def test_inverse_transform_puts_the_remainder_back(crossed):
    table = crossed[0][:500].assign(own=np.random.default_rng(3).normal(size=500))
    model = cq.LinearCorEx(remainder="passthrough").fit(table)
    np.testing.assert_array_equal(
        model.inverse_transform(model.transform(table))[:, -1], table["own"]
    )


@pytest.mark.parametrize(
    "options",
    [{"max_parents": 0}, {"remainder": "keep"}, {"max_parents": None, "mi_estimator": "ksg"}],
)
def test_bad_options_are_named(crossed, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        cq.CorEx(**options).fit(crossed[0])


@pytest.mark.parametrize("model", MODELS)
def test_malignant_tumours_among_benign_ones_are_surprising(model):
    values, is_benign = load_breast_cancer(return_X_y=True)
    rows = np.append(np.flatnonzero(is_benign), np.flatnonzero(is_benign == 0)[::11])
    fitted = model().fit(values[rows])
    assert roc_auc_score(1 - is_benign[rows], fitted.surprise(values[rows])) > 0.9


@pytest.mark.parametrize("model", MODELS)
def test_surprise_is_standard_and_sees_extremes_and_contradictions(crossed, model):
    table = crossed[0][:3000]
    fitted = model().fit(table.iloc[:, 1:6].join(table.iloc[:, 7:12]))
    rows = table[fitted.columns_].mask(np.random.default_rng(0).random((3000, 10)) < 0.3)
    found = fitted.surprise(rows)
    assert abs(found.mean()) < 0.1 and abs(found.std() - 1) < 0.1
    rows.iloc[0], rows.iloc[1], rows.iloc[2] = 6.0, [2.0, -2.0] * 5, [0] * 9 + [9.0]
    odd = fitted.anomalies(rows, 3).sort_index()
    assert list(odd.index) == [0, 1, 2] and odd["answers"][2].startswith("q11 = 9")


@pytest.mark.parametrize("model", MODELS)
def test_a_long_tail_is_surprising_but_not_careless(crossed, model):
    amounts = np.exp(crossed[0][:2000])
    found = model().fit(amounts).quality(amounts)
    assert found["flagged"].mean() < 0.02 < 0.05 < (found["surprise"] > 3.5).mean()


def test_many_states_fill_gaps_with_the_likeliest_answer():
    rng = np.random.default_rng(0)
    is_extreme, trait = rng.random((3000, 1)) < 0.5, rng.normal(size=(3000, 1))
    signs = np.sign(trait + rng.normal(size=(3000, 8)))
    table = pd.DataFrame(3 + signs * (1 + is_extreme))
    hidden = rng.random(table.shape) < 0.1
    hits = [
        (tree.fit(table.mask(hidden)).impute(table.mask(hidden)) == table).to_numpy()[hidden].mean()
        for tree in (cq.CorExTree(), cq.CorExTree("deep", "auto"))
    ]
    assert hits[1] > 0.65 > hits[0]
