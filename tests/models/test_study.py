"""Keys, turned factors, item statistics, comparisons, bias, quality and gaps, against truth."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import ttest_ind
from sklearn.metrics import roc_auc_score

import corexq as cq
from corexq.datasets import hierarchy

LAYERS = pytest.mark.parametrize("layer", [cq.CorEx, cq.LinearCorEx])
LOADINGS = 0.7 * np.eye(3).repeat(5, axis=0) * np.tile([1, -1, 1, 1, 1], 3)[:, None]
WORDS = np.array(["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"])


@pytest.fixture(scope="module")
def table(plant):
    return plant(LOADINGS, 0.4, 1000)[0]


def with_gaps(table, share=0.1):
    return table.mask(np.random.default_rng(0).random(table.shape) < share)


def reloaded(model, tmp_path):
    model.save(tmp_path / "model")
    return cq.load(tmp_path / "model")


@pytest.mark.parametrize(
    "layers",
    [(6, 2), (cq.LinearCorEx(6), 2), (cq.LinearCorEx(6), cq.CorEx(2)), (6, cq.LinearCorEx(2))],
)
def test_a_flipped_factor_is_turned_everywhere_and_nothing_else_moves(layers, tmp_path):
    table = with_gaps(hierarchy((6, 2), 4, 800)[0])
    tree = cq.CorExTree(layers).fit(table).rename({1: "Worry"})
    first, turns = tree.layers_[0], np.array([1, -1, 1, 1, 1, 1, 1, 1])
    scores, states = tree.transform(table, level="all"), tree.predict(table)[:, 1]
    between, edges, tc = tree.factor_correlations_, tree.edges(), tree.score(table)
    assert first.flip("Worry") is first
    tree = reloaded(tree, tmp_path)
    np.testing.assert_allclose(tree.transform(table, level="all"), scores * turns, atol=1e-5)
    np.testing.assert_array_equal(tree.predict(table)[:, 1], np.where(states < 0, -1, 2 - states))
    np.testing.assert_allclose(tree.factor_correlations_, between * turns[:6] * turns[:6, None])
    touches = (edges["parent"] == "Worry") | (edges["child"] == "Worry")
    np.testing.assert_array_equal(tree.edges()["sign"], edges["sign"] * np.where(touches, -1, 1))
    assert tree.score(table) == pytest.approx(tc, rel=1e-5)
    with pytest.raises(ValueError, match="no factor 'Calm'"):
        tree.flip("Calm")


@LAYERS
def test_a_key_names_orders_and_turns_its_scales_and_leaves_the_rest_free(table, layer, tmp_path):
    fitted = reloaded(
        layer(groups={"Last": ["q11"], "First": ["q0", "q2", "q5"]}).fit(table), tmp_path
    )
    assert fitted.factor_names_ == ["Last", "First", "factor_2"]
    assert fitted.groups_.tolist() == [1] * 6 + [2] * 4 + [0] * 5
    assert fitted.loadings()["sign"][["q11", "q10", "q0"]].tolist() == [1, -1, 1]
    again = layer(groups=fitted.key()).fit(table)
    pd.testing.assert_frame_equal(again.scores(table), fitted.scores(table), atol=0.15)
    assert layer(2, groups={"a": ["q0"], "b": ["q5"]}).fit(table).n_factors_ == 2


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ({"a": ["q0", "nope"]}, "'nope'"),
        ({"a": ["q0", "q1"], "b": ["q1", "q2"]}, "'q1' more than once, in 'a', 'b'"),
        ({"a": []}, "no column for 'a'"),
        ({"a": ["q0", "same"]}, "'same', which cannot be fitted"),
        (["q0", "q1"], "must map"),
    ],
)
def test_a_bad_key_is_named(table, key, message):
    for call in (cq.CorEx(groups=key).fit, lambda rows: cq.check_key(rows, key)):
        with pytest.raises((ValueError, TypeError), match=message):
            call(table.assign(same=1))


def test_three_misplaced_items_are_flagged(questionnaire):
    items, scales = questionnaire("big5")
    keyed = pd.Series(scales.to_numpy(), items.columns)
    assert cq.check_key(items, keyed.groupby(keyed).groups)["agrees"].all()
    wrong = keyed.copy()
    wrong[["E3", "N7", "O5"]] = keyed[["A1", "C1", "E1"]].to_numpy()
    checked = cq.check_key(items, wrong.groupby(wrong).groups)
    assert checked.query("not agrees")["found"].to_dict() == keyed[["E3", "N7", "O5"]].to_dict()
    assert checked.attrs["tc_lost"] == pytest.approx(checked["tc_lost"].sum(), rel=0.2)


def textbook_alpha(keyed):
    return len(keyed.T) / (len(keyed.T) - 1) * (1 - keyed.var().sum() / keyed.sum(axis=1).var())


@LAYERS
def test_item_statistics_are_the_textbooks(table, layer):
    fitted = layer().fit(table)
    found, keyed = fitted.item_table(table), table.iloc[:, :5].assign(q1=6 - table["q1"])
    summary = fitted.summary().loc[fitted.groups_[0]]
    assert summary["alpha"] == pytest.approx(textbook_alpha(keyed))
    assert summary["alpha_low"] < summary["alpha"] < summary["omega"] < summary["omega_high"]
    for name in keyed:
        rest = keyed.drop(columns=name)
        expected = [1000, table[name].mean(), table[name].std(), keyed[name].corr(rest.sum(axis=1))]
        np.testing.assert_allclose(found.loc[name, ["n", "mean", "sd", "item_rest"]], expected)
        assert found.loc[name, "alpha_if_deleted"] == pytest.approx(textbook_alpha(rest))
    for name, scores in fitted.scores(table).items():
        np.testing.assert_allclose(found[name], table.corrwith(scores))
    means = fitted.scores(table, means=True).iloc[:, fitted.groups_[0]]
    np.testing.assert_allclose(means, keyed.mean(axis=1))


def test_omega_has_its_closed_form():
    rng, loadings = np.random.default_rng(0), np.array([0.9, 0.8, 0.5, 0.3])
    values = rng.normal(size=(20_000, 1)) * loadings + rng.normal(size=(20_000, 4)) * 0.6
    omega = cq.LinearCorEx().fit(values).summary()["omega"].item()
    assert omega == pytest.approx(2.5**2 / (2.5**2 + 4 * 0.36), abs=0.005)


def test_words_and_counts_give_what_numbers_and_repeats_do(table):
    table, counts = with_gaps(table), np.arange(1000) % 3
    worded = table.map(lambda answer: WORDS[int(answer) - 1], na_action="ignore")
    fitted, repeated = cq.CorEx().fit(worded), table.loc[table.index.repeat(counts)]
    found = fitted.item_table(worded, sample_weight=counts).iloc[:, 2:7]
    pd.testing.assert_frame_equal(found, cq.CorEx().fit(table).item_table(repeated).iloc[:, 2:7])


def test_two_groups_get_welchs_test_and_one_row_gets_no_interval(table):
    tree, wave = (
        cq.CorExTree().fit(table),
        np.where(table["q0"] > 3, "late", "early").astype(object),
    )
    wave[0], wave[1] = "pilot", None
    found = tree.compare(table.assign(wave=wave), by="wave").query("factor == 0").set_index("group")
    early, late = (tree.scores(table).iloc[wave == name, 0] for name in ("early", "late"))
    assert found["n"].tolist() == [len(early), len(late), 1]
    assert found.loc["late", "mean"] == pytest.approx(late.mean())
    assert found["p_value"].iloc[0] == pytest.approx(ttest_ind(early, late, equal_var=False).pvalue)
    assert found["low"].isna().tolist() == [False, False, True]
    ax = tree.plot_comparison(table, wave, ax=Figure().subplots())
    assert ax.lines[0].get_xdata()[0] == pytest.approx(early.mean())
    with pytest.raises(ValueError, match="'round'"):
        tree.compare(table, by="round")


@LAYERS
@pytest.mark.parametrize("kind", ["shift", "slope"])
def test_biased_items_are_told_from_a_true_difference(layer, kind):
    rng, group = np.random.default_rng(0), np.arange(2000) % 2
    trait = rng.normal(size=(2000, 1)) + 0.5 * group[:, None]
    values = 0.7 * trait + 0.71 * rng.normal(size=(2000, 20))
    values[:, [3, 8]] += group[:, None] * (0.4 if kind == "shift" else -0.5 * (trait - 0.25))
    table = with_gaps(pd.DataFrame(np.digitize(values, [-1.3, -0.5, 0.5, 1.3])), 0.05)
    found = layer(1).fit(table).item_bias(table, group)
    assert found.index[found["flagged"]].tolist() == [3, 8]
    assert found["mi"].drop([3, 8]).max() < found["mi"][[3, 8]].min() / 3


def test_random_and_straight_rows_rank_as_careless(questionnaire):
    items, rng = questionnaire("big5")[0].copy(), np.random.default_rng(0)
    kind = rng.choice(3, len(items), p=[0.98, 0.01, 0.01])
    items[kind == 1] = rng.integers(1, 6, ((kind == 1).sum(), 50))
    items[kind == 2] = rng.integers(1, 6, ((kind == 2).sum(), 1)).repeat(50, axis=1)
    with pytest.warns(UserWarning, match="one answer throughout"):
        quality = cq.CorEx().fit(items).quality(items)
    assert roc_auc_score(kind > 0, quality["carelessness"]) >= 0.98
    assert (quality["longest_run"][kind == 2] == 50).all() and quality["flagged"][kind == 2].all()
    assert quality["flagged"][kind == 0].mean() < 0.03


@LAYERS
def test_gaps_get_valid_answers_or_their_conditional_means(table, layer, tmp_path):
    coded = with_gaps(table).fillna(9).astype(int).assign(name="kept")
    gaps = (coded == 9).to_numpy()[:, :15]
    fitted = reloaded(layer(missing=9).fit(coded.iloc[:, :15]), tmp_path)
    filled, means = (
        fitted.impute(coded),
        fitted.impute(coded, expected=True).iloc[:, :15].to_numpy(),
    )
    pd.testing.assert_frame_equal(filled.mask(coded == 9), coded.mask(coded == 9))
    assert filled.dtypes.equals(coded.dtypes) and filled.iloc[:, :15].isin(range(1, 6)).all(
        axis=None
    )
    error = np.sqrt(np.mean((means - table.to_numpy())[gaps] ** 2)) / table.std().mean()
    assert 0.75 < error < 0.84  # the best that four such items allow is about 0.8
    np.testing.assert_allclose(fitted.impute(coded[7:8], expected=True).iloc[:, :15], means[7:8])


def test_words_with_and_without_an_order_are_filled_with_words(table):
    worded = table.map(lambda answer: WORDS[answer - 1])
    worded["q0"] = np.array(["fig", "fig", "yam", "pear", "pear"])[table["q0"] - 1]
    holed = with_gaps(worded)
    filled = cq.CorEx(passive=[]).fit(holed).impute(holed)
    assert filled.notna().all(axis=None)
    assert (filled == worded).to_numpy()[holed.isna()].mean() > 0.4
    assert (filled == worded)["q0"][holed["q0"].isna()].mean() > 0.45


def test_answers_with_no_order_have_no_mean_and_survive_a_covariate(table):
    rng = np.random.default_rng(0)
    mixed = table.assign(
        q0=np.array(["fig", "fig", "yam", "pear", "pear"])[table["q0"] - 1],
        hand=rng.choice(["left", "right"], len(table)),
        site=rng.choice([1, 2, np.nan], len(table)),
    )
    layer = cq.CorEx(passive=[]).fit(mixed)
    assert layer.item_table(mixed)["mean"].isna().loc[lambda odd: odd].index.tolist() == [
        "q0",
        "hand",
    ]
    assert list(map(str, layer.compare(mixed, "site")["group"][:2])) == ["1", "2"]
    with pytest.raises(ValueError, match="'q0'"):
        layer.scores(mixed, means=True)
    assert cq.CorEx(passive=[], given="site").fit(mixed).n_factors_ == layer.n_factors_


def test_groups_are_matched_to_rows_by_their_index(table):
    layer, waves = cq.CorEx().fit(table), (table["q0"] > 3).rename("wave")
    pd.testing.assert_frame_equal(layer.compare(table, waves[::-1]), layer.compare(table, waves))
