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


@pytest.mark.parametrize("wrong", [None, "q0", "q1", "q7"])
def test_a_key_with_a_minus_has_its_signs_checked(table, wrong):
    key = cq.CorEx().fit(table).key(signs=True)
    assert sorted(name for own in key.values() for name in own if "-" in name) == [
        "-q1",
        "-q11",
        "-q6",
    ]
    turned = {wrong: f"-{wrong}", f"-{wrong}": wrong}
    key = {
        scale: sorted((turned.get(name, name) for name in own), key=lambda name: name not in turned)
        for scale, own in key.items()
    }
    checked = cq.check_key(table, key)
    assert (
        checked.query("wrong_sign").index.tolist()
        == checked.query("not agrees").index.tolist()
        == [wrong] * bool(wrong)
    )
    assert checked["sign"][table.columns].tolist() == [1, -1, 1, 1, 1] * 3
    unsigned = {scale: [name.lstrip("-") for name in own] for scale, own in key.items()}
    assert cq.check_key(table, unsigned)["agrees"].all()


def test_an_item_that_is_bent_against_the_wrong_scale_still_finds_its_own(questionnaire):
    items, scales = questionnaire("ecr")
    keyed = pd.Series(scales.to_numpy().astype(str), items.columns)
    wrong = keyed.mask(keyed.index.isin(["Q21", "Q26"]), keyed.map({"0": "1", "1": "0"}))
    checked = cq.check_key(items, wrong.groupby(wrong).groups).query("not agrees")
    assert checked["found"].to_dict() == keyed[["Q21", "Q26"]].to_dict()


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
    with pytest.warns(UserWarning, match="no plain mean: there is no order in 'q0'"):
        means = layer.scores(mixed, means=True)
    assert means.columns[means.isna().all()].tolist() == [layer.factor_names_[layer.groups_[0]]]
    assert cq.CorEx(passive=[], given="site").fit(mixed).n_factors_ == layer.n_factors_


def test_groups_are_matched_to_rows_by_their_index(table):
    layer, waves = cq.CorEx().fit(table), (table["q0"] > 3).rename("wave")
    pd.testing.assert_frame_equal(layer.compare(table, waves[::-1]), layer.compare(table, waves))


def test_a_true_difference_on_easy_and_hard_items_is_no_bias():
    flagged = 0
    for seed in range(5):
        rng, group = np.random.default_rng(seed), np.arange(3000) % 2
        behind = 0.75 * (rng.normal(size=3000) + group)[:, None] + 0.66 * rng.normal(
            size=(3000, 12)
        )
        table = pd.DataFrame(behind > np.linspace(-1.3, 1.3, 12)).add_prefix("q")
        flagged += cq.CorEx(1).fit(table).item_bias(table, group)["flagged"].sum()
    assert flagged <= 1


def test_a_code_that_the_fit_never_saw_is_a_gap_everywhere(table):
    layer = cq.CorEx().fit(table)
    coded, holed = (table.assign(q0=table["q0"].mask(table.index < 5, x)) for x in (99, np.nan))
    for call in (
        layer.item_table,
        layer.impute,
        layer.quality,
        lambda X: layer.scores(X, means=True),
    ):
        with pytest.warns(UserWarning, match="not seen"):
            pd.testing.assert_frame_equal(call(coded), call(holed), check_dtype=False)


def test_plain_means_are_moved_by_no_slip_and_refused_across_scales(table):
    turned = table.assign(q1=6 - table["q1"])
    slipped = turned.assign(q2=turned["q2"].mask(table.index == 0, 7))
    plain, found = (cq.CorEx(missing=[]).fit(X).scores(X, means=True) for X in (turned, slipped))
    np.testing.assert_allclose(found[1:], plain[1:])
    for times in (2, 20):
        wide = table.assign(q0=table["q0"] * times + np.arange(len(table)) % times)
        layer = cq.CorEx(passive=[]).fit(wide)
        with pytest.warns(UserWarning, match="'q0'.* do not share one scale"):
            lacking = layer.scores(wide, means=True).isna().all().tolist()
        assert lacking == layer.summary()["alpha"].isna().tolist() and sum(lacking) == 1


@pytest.mark.parametrize("is_ordered", [False, True])
def test_words_keep_their_points_despite_a_stray_or_an_unchosen_end(table, is_ordered):
    numbers = table.assign(q1=table["q1"].clip(lower=2))
    worded = numbers.map(lambda answer: WORDS[answer - 1])
    if is_ordered:
        worded = worded.astype(pd.CategoricalDtype(WORDS, ordered=True))
    else:
        worded.loc[:1, "q0"], numbers = "Other", numbers.assign(q0=numbers["q0"][2:])
    found, expected = (cq.CorEx().fit(X).item_table(X)[["n", "mean"]] for X in (worded, numbers))
    np.testing.assert_allclose(found, expected)


def test_an_absent_item_has_no_statistics_and_lends_none(table):
    found = cq.CorEx().fit(table).item_table(table.drop(columns="q0"))
    own = found.index[found["factor"] == found["factor"]["q1"]].drop(["q0", "q1"])
    rest = (table[own] * found["sign"][own]).sum(axis=1)
    assert np.isnan(found["item_rest"]["q0"])
    assert found["item_rest"]["q1"] == pytest.approx(rest.corr(table["q1"] * found["sign"]["q1"]))


def test_groups_are_read_as_cells_are(table):
    sex = np.resize(["Male", "male ", "Female", "", "-99", "Female"], len(table))
    table = table.assign(sex=sex, wave=np.resize([1, 2, -99], len(table)), w=1.0 + table["q0"])
    layer = cq.CorEx(missing=-99, passive=["sex", "wave", "w"]).fit(table)
    assert layer.compare(table, "sex")["group"].unique().tolist() == ["Female", "Male"]
    assert layer.compare(table, "wave")["group"].unique().tolist() == [1, 2]
    with pytest.raises(ValueError, match="no row a group"):
        layer.compare(table, np.full(len(table), np.nan))
    forward, backward = (layer.compare(table, survey_weight=table["w"][::s]) for s in (1, -1))
    pd.testing.assert_frame_equal(forward, backward)


def test_a_key_keeps_a_flip_though_no_item_then_rises(plant):
    table = plant(0.7 * np.eye(2).repeat(4, axis=0), 0.2, 500)[0]
    flipped = cq.CorEx().fit(table).flip(0)
    again = cq.CorEx(groups=flipped.key()).fit(table)
    assert (flipped.scores(table).corrwith(again.scores(table)) > 0.999).all()


def test_columns_of_two_levels_and_files_with_more_columns_are_read(table, tmp_path):
    stacked = pd.concat({"wave 1": table}, axis=1)
    layer = cq.CorEx().fit(stacked)
    np.testing.assert_allclose(layer.scores(stacked), layer.transform(stacked))
    table.assign(s=table["q0"] > 3).to_parquet(path := tmp_path / "rows.parquet")
    assert len(cq.CorEx().fit(table).compare(path, "s")) == 2 * layer.n_factors_
