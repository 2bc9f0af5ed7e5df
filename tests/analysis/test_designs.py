"""Errors and tests under sample designs, against R's survey, closed forms and planted nulls."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import hadamard
from scipy.stats import ttest_rel
from sklearn.base import clone

import corexq as cq
from corexq.analysis.design_errors import GroupErrors
from corexq.analysis.shares import compare_shares
from corexq.analysis.stability import Draws
from corexq.inputs.design import Sample, read_sample
from corexq.inputs.sources import open_source

SCHOOLS = cq.Design(weight="w", strata="region", cluster="school")


def sample_of(table, design):
    return read_sample(table, open_source(table), design)


def errors_of(table, design, values, groups):
    rows, codes = values.notna().to_numpy(), pd.factorize(groups, sort=True)[0]
    sample = sample_of(table, design).take(rows)
    return GroupErrors.of(sample, values.to_numpy(float)[rows], codes[rows], codes.max() + 1)


@pytest.fixture(scope="module")
def pupils():
    """60 schools, two in each region, which differ on both of two traits."""
    rng, school = np.random.default_rng(0), np.arange(1200) // 20
    traits = 0.5 * rng.normal(size=(60, 2))[school] + rng.normal(size=(1200, 2))
    items = (3 + traits.repeat(4, axis=1) + 0.7 * rng.normal(size=(1200, 8))).round().clip(1, 5)
    about = {"school": school, "region": school // 2, "w": rng.uniform(1, 3, 1200)}
    return pd.DataFrame(items).add_prefix("q").assign(**about, sex=rng.choice(["f", "m"], 1200))


@pytest.fixture(scope="module")
def tree(pupils):
    return cq.CorExTree(design=SCHOOLS, passive=["sex"]).fit(pupils)


@pytest.mark.parametrize(
    ("parts", "se"),
    [
        ({}, 0.023718),  # svydesign(~1, weights=~W_FSTUWT)
        ({"cluster": "SCHOOLID"}, 0.033455),  # svydesign(~SCHOOLID, weights=~W_FSTUWT)
        # svrepdesign(weights=~W_FSTUWT, repweights="W_FSTR[0-9]+", type="Fay", rho=0.5, mse=TRUE)
        ({"replicates": "W_FSTR*", "method": "fay", "rho": 0.5}, 0.032893),
        ({"replicates": "W_FST*"}, 0.032893),
    ],
)
def test_pisa_has_the_errors_of_rs_survey(data_dir, parts, se):
    # svyby(~DISCLIM, ~ST03Q01, design, svymean, na.rm=TRUE)
    table, indices = (pd.read_csv(data_dir / f"pisa/{name}.csv.gz") for name in ("data", "indices"))
    found = errors_of(table, cq.Design("W_FSTUWT", **parts), indices["DISCLIM"], table["ST03Q01"])
    assert (found.mean[0], found.se[0]) == pytest.approx((-0.072055, se), rel=5e-4)


def test_anes_has_the_errors_and_the_test_of_rs_survey(data_dir):
    table = pd.read_stata(data_dir / "social_surveys/anes_2020.dta.gz", convert_categoricals=False)
    design, female = cq.Design("V200010b", "V200010d", "V200010c"), table["V201600"] == 2
    # d = svydesign(~V200010c, strata=~V200010d, weights=~V200010b, nest=TRUE)
    # svyby(~female, ~V201006, d, svymean) and degf(d). The package svy gives the same.
    found = errors_of(table, design, female, table["V201006"].clip(lower=0))
    np.testing.assert_allclose(found.se, [np.nan, 0.01048937, 0.01546923, 0.02546675], rtol=1e-5)
    assert found.sample.df == 51
    # svyttest(female ~ I(V201006 == 1), d), which takes one degree of freedom more
    p_value = errors_of(table, design, female, table["V201006"] == 1).p_value
    assert p_value == pytest.approx(0.003285, rel=0.03)


@pytest.mark.parametrize("method", ["fay", "brr", "jk1", "jk2", "bootstrap"])
def test_replicates_agree_with_linearisation_and_show_their_method(pupils, method):
    sides, rng = 1 - 2 * (np.arange(60)[:, None] % 2), np.random.default_rng(0)
    halves = sides * hadamard(32)[1:31].repeat(2, axis=0)
    factors = {
        "fay": 1 + halves / 2,
        "brr": 1 + halves,
        "jk1": (1 - np.eye(60)) * 60 / 59,
        "jk2": 1 + sides * np.eye(30).repeat(2, axis=0),
        "bootstrap": rng.multinomial(59, np.full(60, 1 / 60), 1000).T * 60 / 59,
    }[method]
    replicates = factors[pupils["school"]] * pupils[["w"]].to_numpy()
    plain = cq.Design("w", None if method in ("jk1", "bootstrap") else "region", "school")
    expected = errors_of(pupils, plain, pupils["q0"], pupils["sex"]).se
    for told in (method, None):
        design = cq.Design("w", replicates=replicates, method=told)
        found = errors_of(pupils, design, pupils["q0"], pupils["sex"])
        np.testing.assert_allclose(found.se, expected, rtol=0.04 if method == "bootstrap" else 0.02)
    assert len(found.sample.strata) == 60  # the schools are read off their replicates


@pytest.mark.parametrize(("n_schools", "n_groups"), [(60, 2), (60, 4), (12, 2)])
def test_random_sets_of_whole_schools_differ_one_time_in_twenty(n_schools, n_groups):
    rng, alarms = np.random.default_rng(0), []
    school = np.arange(n_schools).repeat(rng.integers(5, 35, n_schools))
    sample = Sample(rng.uniform(1, 3, len(school)), False, school, np.zeros(n_schools, int))
    groups = school % n_groups
    for _ in range(400):
        scores = 0.5 * rng.normal(size=n_schools)[school] + rng.normal(size=len(school))
        shares = compare_shares(scores[:, None] > 0.5, groups, sample)
        found = GroupErrors.of(sample, scores, groups, n_groups)
        alarms.append(
            [found.p_value < 0.05, shares.p_value[0] < 0.05, abs(found.mean[0]) > found.margin[0]]
        )
    np.testing.assert_allclose(np.mean(alarms, axis=0), 0.05, atol=0.035)  # 3 standard errors


def test_a_person_as_the_cluster_gives_the_paired_test():
    rng = np.random.default_rng(0)
    trait = np.tile(rng.normal(size=(150, 1)), (2, 1)) + np.repeat([[0], [0.15]], 150, axis=0)
    items = pd.DataFrame((3 + trait + 0.6 * rng.normal(size=(300, 8))).round().clip(1, 5))
    waves = items.add_prefix("q").assign(id=np.tile(range(150), 2), wave=np.repeat([1, 2], 150))
    model = cq.CorExTree(design=cq.Design(cluster="id")).fit(waves)
    paired = ttest_rel(*np.split(model.transform(waves)[:, 0], 2)).pvalue
    assert model.compare(waves, "wave")["p_value"][0] == pytest.approx(paired)
    assert paired < 0.01 < 0.1 < model.compare(waves, "wave", design=cq.Design())["p_value"][0]


def test_a_models_design_is_never_fitted_and_is_kept(pupils, tree, tmp_path):
    assert tree.columns_ == [*(f"q{i}" for i in range(8)), "sex"]
    bare = pupils[tree.columns_]
    np.testing.assert_array_equal(tree.transform(pupils), tree.transform(bare))
    plain = cq.CorExTree(passive=["sex"]).fit(bare, survey_weight=pupils["w"])
    expected = plain.compare(pupils, "sex", design=SCHOOLS)
    tree.save(tmp_path / "model")
    pupils.to_parquet(tmp_path / "rows.parquet")
    loaded = cq.load(tmp_path / "model")
    assert loaded.design == clone(tree).design == SCHOOLS
    for rows in (pupils, tmp_path / "rows.parquet", dd.from_pandas(pupils, npartitions=3)):
        pd.testing.assert_frame_equal(loaded.compare(rows, "sex"), expected, check_dtype=False)
    with pytest.raises(ValueError, match=r"lacks 'w', 'region', 'school' of the model's design"):
        tree.compare(bare, "sex")


def test_weights_alone_are_survey_weights_and_a_stratum_may_be_a_covariate(pupils, tree):
    alone = tree.compare(pupils, "sex", design=cq.Design(weight="w"))
    layer = cq.CorEx(passive=["sex"]).fit(
        pupils.drop(columns=["school", "region"]), survey_weight="w"
    )
    pd.testing.assert_frame_equal(layer.compare(pupils, "sex"), alone)
    adjusted = cq.CorEx(design=SCHOOLS, given="region", passive=["sex"]).fit(pupils)
    assert adjusted.compare(pupils, "sex").attrs["design"] == "weights, 30 strata, 60 clusters"


def test_a_group_in_one_cluster_has_no_error_and_a_subgroup_keeps_the_design(pupils, tree):
    found = tree.compare(pupils, np.where(pupils["school"] == 0, "alone", pupils["sex"]))
    assert found["se"].isna().tolist() == [True, False, False] * 2
    assert found["p_value"].notna().all()
    rest = tree.compare(pupils.assign(w=pupils["w"] * (pupils["school"] > 0)), "sex")
    np.testing.assert_allclose(rest[["se", "p_value"]], found.dropna()[["se", "p_value"]])


def test_an_item_that_schools_answer_in_their_own_way_is_no_bias_between_sets_of_them(pupils):
    quirks = np.random.default_rng(1).normal(size=60)[pupils["school"]]
    table = pupils.assign(q0=(pupils["q0"] + quirks).round().clip(1, 5)).drop(
        columns=["q4", "q5", "q6", "q7", "sex"]
    )
    layer, rng = cq.CorEx(1, design=SCHOOLS).fit(table), np.random.default_rng(0)
    sets = [rng.permutation(np.arange(60) % 2)[pupils["school"]] for _ in range(8)]
    allowed, naive = (
        sum(layer.item_bias(table, by, design=design)["flagged"].sum() for by in sets)
        for design in (None, cq.Design("w"))
    )
    assert allowed == 0 and naive > 2
    biased = table.assign(q1=(table["q1"] + (pupils["sex"] == "f")).clip(1, 5))
    assert layer.item_bias(biased, pupils["sex"]).query("flagged").index.tolist() == ["q1"]


def test_halves_take_whole_clusters_from_every_stratum(pupils):
    sample = sample_of(pupils, SCHOOLS)
    halves = list(Draws(np.ones(1200, int), sample.clusters, sample.strata).halves(4, 0))
    for half in halves:
        assert (half.reshape(30, 2, 20).sum(2).prod(1) == 0).all()
        assert (half.reshape(30, 40).sum(1) == 20).all()
    assert (halves[0] + halves[1] == 1).all() and (halves[0] != halves[2]).any()


def test_a_factor_that_one_cluster_makes_has_half_the_support(pupils):
    rng, is_odd = np.random.default_rng(0), pupils[["school"]].to_numpy() == 7
    noise = rng.normal(size=(1200, 3)) + 8 * is_odd
    table = pupils.drop(columns="sex").assign(a=noise[:, 0], b=noise[:, 1], c=noise[:, 2])
    layer = cq.LinearCorEx(design=cq.Design("w", cluster="school"), passive=[])
    layer.fit(table := table.drop(columns="region"))
    by_school, by_row = (
        cq.stability(layer, table, design=d)["support"] for d in (None, cq.Design())
    )
    assert by_school["a"] <= 0.5 < by_row["a"] and by_school["q0"] == 1


def test_topics_take_a_design_by_name_by_value_or_from_their_tree():
    rng, school = np.random.default_rng(0), np.arange(600) // 20
    is_late = rng.random(600) < rng.beta(1, 1, 30)[school]
    texts = np.where(is_late, "late parcel van", "rude staff desk")
    table = pd.DataFrame({"text": texts, "school": school, "arm": school % 2})
    design = cq.Design(cluster="school")
    tree = cq.CorExTree((cq.TopicModel(2, {"late": ["parcel"]}),), design=design).fit(table)
    found, topics = tree.compare(table, "arm"), tree.layers_[0]
    by_value = topics.compare(list(texts), school % 2, design=cq.Design(cluster=school))
    pd.testing.assert_frame_equal(found, by_value)
    np.testing.assert_allclose(
        found["se"][:2], errors_of(table, design, pd.Series(is_late), school % 2).se
    )
    assert (
        found["high"] - found["low"] > 2 * topics.compare(table, "arm").eval("high - low")
    ).all()
    assert len(cq.stability(tree, table, 2)) == 2


@pytest.mark.parametrize(
    ("change", "parts", "message"),
    [
        (
            {"region": lambda t: t["region"].mask(t["school"] == 0, 99)},
            {},
            "only one cluster in the stratum 99, 0",
        ),
        (
            {"school": lambda t: t["school"].mask(t.index == 5)},
            {},
            "'school' is missing in 1 .* row 5",
        ),
        ({"region": lambda t: t["sex"].mask(t.index > 9, " ")}, {}, "strata 'region' is missing"),
        ({"w": lambda t: t["w"].mask(t.index == 3)}, {}, "weight 'w' is missing"),
        ({"school": 1, "region": 1}, {}, "only one cluster"),
        ({}, {"cluster": "class"}, "cluster='class' is not a column"),
        ({}, {"cluster": [1, 2]}, "cluster has shape"),
        ({}, {"replicates": "rep*"}, r"replicates match no column.*'rep\*'"),
        ({"r1": 1}, {"replicates": "r1"}, "at least two"),
        ({"r1": "a", "r2": 1}, {"replicates": "r?"}, "'r1' are not"),
        ({f"r{i}": 1 for i in range(60)}, {"replicates": "r*"}, "not whole weights"),
        (
            {"r1": lambda t: t["w"], "r2": lambda t: t["w"]},
            {"replicates": "r?"},
            "Give their method",
        ),
        ({}, {"method": "fay"}, "Give replicates"),
        ({}, {"replicates": "r*", "method": "jk"}, "method must be one of"),
        ({}, {"rho": 1}, "rho must be"),
    ],
)
def test_a_bad_design_is_named(pupils, tree, change, parts, message):
    with pytest.raises(ValueError, match=message):
        design = cq.Design(**{"weight": "w", "strata": "region", "cluster": "school"} | parts)
        tree.compare(pupils.assign(**change), "sex", design=design)


def test_a_model_takes_only_a_design_of_names_and_no_counts_beside_it(pupils):
    for design, message in (
        (cq.Design(cluster=pupils["school"]), "name of a column"),
        ("w", "corexq.Design"),
    ):
        with pytest.raises(TypeError, match=message):
            cq.CorEx(design=design).fit(pupils)
    with pytest.raises(ValueError, match="does not go with a design"):
        cq.CorEx(design=SCHOOLS).fit(pupils, sample_weight=np.ones(1200))
