"""Shares of an outcome against brute force, and findings that would be circular."""

import warnings
from itertools import permutations

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.dataset
import pytest
from matplotlib.figure import Figure

import corexq as cq
from corexq.analysis.drivers import shares_of
from corexq.analysis.shapley import Shapley
from corexq.inputs.design import Sample

WORDS = np.array(["Very unlikely", "Unlikely", "Neutral", "Likely", "Very likely"])


@pytest.fixture(scope="module")
def survey(plant):
    table, factors = plant(0.75 * np.eye(3).repeat(4, axis=0), 0.4, 800)
    liking = factors @ [0.6, -0.3, 0] + 0.7 * np.random.default_rng(1).normal(size=800)
    return table.assign(recommend=np.digitize(liking, [-1, -0.3, 0.3, 1]) + 1)


@pytest.fixture(scope="module")
def tree(survey):
    return cq.CorExTree((3, 1), passive=["recommend"]).fit(survey)


def r_squared(x, y):
    x = np.column_stack([np.ones(len(y)), x])
    return 1 - np.var(y - x @ np.linalg.lstsq(x, y)[0]) / np.var(y)


def correlated(count, n_rows=200):
    rng = np.random.default_rng(count)
    return rng.normal(size=(n_rows, count + 1)) @ (
        np.eye(count + 1) + rng.random((count + 1, count + 1)) - 0.3
    )


@pytest.mark.parametrize("count", [1, 2, 4, 6])
def test_shares_are_the_mean_gain_over_all_orders(count):
    values, fits, gains = correlated(count), {}, np.zeros(count)
    for order in (orders := list(permutations(range(count)))):
        entered = [frozenset(order[:size]) for size in range(count + 1)]
        fits |= {s: r_squared(values[:, list(s)], values[:, -1]) for s in entered if s not in fits}
        gains[list(order)] += np.diff([fits[own] for own in entered])
    np.testing.assert_allclose(
        Shapley.of(np.corrcoef(values.T)).shares, gains / len(orders), atol=1e-8
    )


def test_sampled_orders_agree_with_all_of_them(monkeypatch):
    matrix = np.corrcoef(correlated(8).T)
    sampled = Shapley.of(matrix).shares
    monkeypatch.setattr("corexq.analysis.shapley._MOST_ORDERS", 40_320)
    np.testing.assert_allclose(sampled, exact := Shapley.of(matrix).shares, atol=1e-3)
    assert sampled.sum() == pytest.approx(exact.sum())


@pytest.mark.parametrize(("between", "n_schools"), [(0, None), (0.4, None), (0.4, 100)])
def test_intervals_cover_large_small_and_absent_shares(between, n_schools):
    rng, slopes = np.random.default_rng(0), np.array([0.5, 0.2, 0])
    mixing = np.eye(4)
    mixing[:3, :3] = np.linalg.cholesky(between + (1 - between) * np.eye(3))
    mixing[3] = [*slopes @ mixing[:3, :3], 0.8]
    spreads = np.linalg.norm(mixing, axis=1)
    truth = Shapley.of(mixing @ mixing.T / spreads / spreads[:, None]).shares.round(12)
    school, covered = np.arange(500) % (n_schools or 500), []
    sample = (
        Sample(np.ones(500), False, school, np.zeros(100, int))
        if n_schools
        else Sample(np.ones(500))
    )
    for _ in range(200):
        values = (rng.normal(size=(500, 4))[school] + rng.normal(size=(500, 4)) / 2) @ mixing.T
        *_, low, high = shares_of(sample, values).T
        covered.append((low <= truth) & (truth <= high))
    assert 0.93 <= np.mean(covered) <= 0.97 and np.mean(covered, axis=0).min() > 0.9


def test_shares_add_up_to_the_r_squared_of_the_returned_scores(survey, tree):
    holed = survey.mask(np.random.default_rng(0).random(survey.shape) < 0.3)
    found, rows = (
        tree.drivers(holed, "recommend"),
        tree.scores(holed).join(holed["recommend"]).dropna(),
    )
    assert found["name"].tolist() == tree.factor_names_ and found.attrs["n"] == len(rows)
    assert found["share"].sum() == pytest.approx(r_squared(rows.iloc[:, :3], rows["recommend"]))
    np.testing.assert_allclose(found["correlation"], rows.corr()["recommend"][:3])
    assert found["share"].idxmax() == tree.groups_[0]
    assert len(tree.drivers(survey, "recommend", level=2)) == 1
    ax = tree.plot_drivers(holed, "recommend", ax=Figure().subplots())
    assert [bar.get_width() for bar in ax.patches] == sorted(found["share"], reverse=True)


def test_a_module_that_few_were_asked_does_not_take_the_other_rows_away(survey, tree):
    skipped = survey.astype(float)
    skipped.iloc[40:, 8:12] = np.nan
    with pytest.warns(UserWarning, match="760 of 800 rows lack a score"):
        found = tree.drivers(skipped, "recommend")
    expected = r_squared(tree.transform(skipped), survey["recommend"])
    assert found.attrs["n"] == 800 and found["share"].sum() == pytest.approx(expected)


def test_words_ticks_and_counts_give_what_numbers_and_repeats_do(survey, tree):
    rating, counts = survey["recommend"], np.arange(800) % 3
    worded = pd.Series(WORDS[rating - 1]).mask(survey.index < 9, "Prefer not to say")
    own_order = pd.Categorical.from_codes(rating - 1, list("baced"), ordered=True)
    for outcome, numbers in (
        (worded, rating.mask(survey.index < 9)),
        (own_order, rating),
        (rating.astype(str), rating),
        (np.where(rating > 3, "Yes", "No"), (rating > 3) * 1),
        (
            (rating > 3).astype(object).mask(survey.index < 9),
            (rating > 3).astype(float)[9:].reindex(survey.index),
        ),
    ):
        pd.testing.assert_frame_equal(tree.drivers(survey, outcome), tree.drivers(survey, numbers))
    repeated = tree.drivers(survey.loc[survey.index.repeat(counts)], "recommend")
    pd.testing.assert_frame_equal(tree.drivers(survey, "recommend", sample_weight=counts), repeated)


@pytest.fixture(scope="module")
def items_alone(survey):
    return cq.CorEx(3).fit(survey.drop(columns="recommend"))


@pytest.mark.parametrize(("stretch", "code"), [(1, 99), (1, -1), (1, 9), (37.5, -99), (37.5, 9999)])
def test_an_outcome_that_the_fit_never_read_loses_its_codes(survey, items_alone, stretch, code):
    rng = np.random.default_rng(0)
    honest = stretch * (survey["recommend"] + (stretch > 1) * rng.random(800))
    honest = honest.mask(rng.random(800) < 0.04)
    expected, coded = items_alone.drivers(survey, honest), honest.fillna(code)
    for outcome in ("y", coded.to_numpy(), coded.astype(str)):
        with pytest.warns(UserWarning, match=f"{code} is taken for no answer"):
            found = items_alone.drivers(survey.assign(y=coded), outcome)
        pd.testing.assert_frame_equal(found, expected)


def test_the_items_and_a_files_labels_tell_an_outcomes_codes(survey, items_alone):
    is_skipped = np.random.default_rng(0).random(survey.shape) < 0.04
    beside = survey.mask(is_skipped, 6)
    labelled = survey.assign(recommend=beside["recommend"].replace(6, 0))
    labelled.attrs["codes"] = {"recommend": {"Refused": 0}}
    with pytest.warns(UserWarning, match="In 'recommend', . is taken for no answer"):
        fitted = cq.CorEx(3).fit(beside.drop(columns="recommend"))
        for found in (
            fitted.drivers(beside, "recommend"),
            items_alone.drivers(labelled, "recommend"),
        ):
            assert found.attrs["n"] == (~is_skipped[:, -1]).sum()


def test_a_passive_outcome_loses_a_code_that_only_new_rows_have(survey, tree):
    with pytest.warns(UserWarning, match="99 in 'recommend'"):
        found = tree.drivers(survey.replace({"recommend": {3: 99}}), "recommend")
    assert found.attrs["n"] == (survey["recommend"] != 3).sum()


def test_an_outcome_keeps_numbers_that_only_look_like_codes(survey, items_alone):
    rating, rng = survey["recommend"], np.random.default_rng(0)
    longer = rating + ((rating == 5) & (survey["q0"] > 3))
    percent = (rating * 20 - rng.integers(20, size=800)).clip(upper=99)
    with warnings.catch_warnings(action="error"):
        for outcome in longer, percent, rating - 2, rng.poisson(rating), 33 * (rating - 2).clip(0):
            assert items_alone.drivers(survey, outcome).attrs["n"] == 800
        for options in {"infer": False}, {"missing": []}:
            told = cq.CorEx(3, **options).fit(survey.drop(columns="recommend"))
            assert told.drivers(survey, rating.replace(3, 99)).attrs["n"] == 800


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        ("nope", "outcome='nope' is not a column"),
        (np.resize(["fig", "yam", "pear"], 800), "no known order: 'fig'"),
        (np.ones(800), "only one value"),
        (np.full(800, np.nan), "needs 13 rows"),
        (np.resize([1, 2, np.inf], 800), "infinite value"),
        (np.r_[1:6, [np.nan] * 795], "needs 13 rows"),
        ([1, 2, 3], "outcome has 3 values"),
        (["q0", "recommend"], "one column"),
    ],
)
def test_a_bad_outcome_is_named(survey, tree, outcome, message):
    with pytest.raises(ValueError, match=message):
        tree.drivers(survey, outcome)


def test_no_factor_is_tested_against_its_own_column(survey, tree):
    is_own = np.arange(3) == tree.groups_[0]
    for variable in ("q0", np.where(survey["q0"] > 3, "high", "low")):
        with pytest.warns(UserWarning, match="circular.*'q0'"):
            means, shares = tree.compare(survey, variable), tree.drivers(survey, variable)
            assert tree.compare(survey, variable, level=2)["p_value"].isna().all()
            assert tree.item_bias(survey, variable)["p_value"].count() == 8
        assert means.groupby("factor")["p_value"].first().isna().tolist() == is_own.tolist()
        assert means["mean"].notna().all() and shares["share"].isna().tolist() == is_own.tolist()


def test_with_several_parents_a_column_is_in_every_score(survey):
    layer = cq.CorEx(3, passive=["recommend"], max_parents=None).fit(survey)
    assert layer.drivers(survey, "recommend")["share"].notna().all()
    with pytest.warns(UserWarning, match="circular"):
        assert layer.compare(survey, "q0")["p_value"].isna().all()


def test_a_total_and_bands_of_a_measurement_are_circular_too(survey):
    table = survey.iloc[:, :12].assign(total=survey.iloc[:, :4].sum(axis=1))
    with pytest.warns(UserWarning, match="circular"):
        assert cq.CorEx().fit(table).drivers(table, "total")["share"].isna().sum() == 1
    table = cq.datasets.gaussian_groups(2)[0]
    with pytest.warns(UserWarning, match="circular"):
        assert (
            cq.CorEx().fit(table).compare(table, pd.qcut(table["g0_0"], 3))["p_value"].count() == 3
        )


def test_later_answers_groups_that_lie_apart_and_sets_of_schools_are_tested(survey, tree):
    table, species = cq.datasets.gaussian_groups(2)[0], np.arange(2000) % 2
    table["g0_0"] = table["g0_0"] + 20 * species
    school = np.arange(2000) // 50
    table["g1_0"] = table["g1_0"].groupby(school).transform("mean")
    table.iloc[:, 7:] += 10 * table[["g1_0"]].to_numpy()
    layer, next_year = cq.LinearCorEx(2).fit(table), survey["recommend"].rename("q0")
    with warnings.catch_warnings(action="error"):
        assert layer.compare(table, species)["p_value"].notna().all()
        assert layer.groups_[6] >= 0 and layer.compare(table, school % 3)["p_value"].notna().all()
        assert tree.drivers(survey, next_year)["share"].notna().all()


@pytest.mark.parametrize(
    "labels",
    [
        ["Under 18", "18-29", "30-44", "100+"],
        ["$5,000 to $9,999", "$10,000 to $99,999", "$100,000 or more", "Rather not say"],
        ["Wave 1", "Wave 2", "Wave 10"],
        ["2023-11", "2023-12", "2024-01"],
        pd.Categorical(["10-19", "0-9"], ["10-19", "0-9"], ordered=True),
    ],
)
def test_bands_sort_by_their_numbers_and_rows_with_no_group_are_counted(survey, tree, labels):
    by = pd.Series(labels).take(np.arange(800)[::-1] % len(labels)).set_axis(survey.index)
    with pytest.warns(UserWarning, match="no group: 7 rows of 800"):
        found = tree.compare(survey, by.mask(survey.index < 7))
    assert found["group"].unique().tolist() == list(labels) and found.attrs["no_group"] == 7


def test_each_report_gives_each_warning_once(ratings, tmp_path):
    layer = cq.CorEx().fit(table := ratings[0])
    rows = table.assign(g0_0=table["g0_0"].mask(table.index < 9), g1_0=table["g1_0"].replace(5, 99))
    for _ in range(2):
        with pytest.warns(UserWarning) as said:
            layer.report(tmp_path / "report.html", rows, by="g0_0")
        for words in ("circular", "no group", "not seen"):
            assert sum(words in str(own.message) for own in said) == 1


def test_an_outcome_beside_the_fitted_columns_is_read_out_of_core(ratings, tmp_path):
    layer = cq.CorEx().fit(table := ratings[0])
    rows = table.assign(y=(table["g0_0"] + np.arange(len(table)) % 5).mask(table.index < 30, 99))
    rows.to_parquet(path := tmp_path / "rows.parquet")
    with pytest.warns(UserWarning, match="99 is taken for no answer"):
        expected = layer.drivers(rows, "y")
        for other in (dd.from_pandas(rows, 3), path, pyarrow.dataset.dataset(path)):
            pd.testing.assert_frame_equal(layer.drivers(other, "y"), expected, rtol=1e-5)
