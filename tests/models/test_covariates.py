"""`given=`, against planted sites and ages."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score as ari

import corexq as cq
from corexq.datasets import gaussian_groups


@pytest.fixture(scope="module")
def sites():
    table, groups = gaussian_groups(4, 6, 1500)
    rng = np.random.default_rng(1)
    site, age = rng.integers(6, size=1500), rng.uniform(18, 80, 1500)
    shifts = 2 * rng.normal(size=(6, 24))[site] + np.outer(
        ((age - 50) / 20) ** 2, rng.normal(size=24)
    )
    return (table + shifts).assign(site=np.array(list("abcdef"))[site], age=age), groups, table


@pytest.mark.parametrize("layer", [cq.CorEx, cq.LinearCorEx])
def test_sites_and_ages_do_not_become_factors(sites, layer, tmp_path):
    table, groups, clean = sites
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.03)
    cq.CorExTree((layer(), "auto"), given=["site", "age"]).fit(table).save(tmp_path / "model")
    tree = cq.load(tmp_path / "model")
    assert ari(groups, tree.groups_[:24]) == 1
    assert tree.set_aside_ == {"site": "a covariate", "age": "a covariate"}
    scores, known = tree.scores(table), table[["site", "age"]].notna().all(axis=1)
    truth = clean.iloc[:, :6].sum(axis=1)[known]
    assert scores.iloc[:, tree.groups_[0]].corr(truth) > 0.93
    assert scores.groupby(table["site"]).mean().abs().max(axis=None) < 0.1
    assert cq.stability(tree, table, 2)["support"].min() == 1
    errors = (tree.impute(table, expected=True).iloc[:, :24] - sites[0].iloc[:, :24])[known]
    assert errors[table.iloc[:, :24].isna()].stack().std() < 1.25


def test_worded_ratings_and_coded_sites(sites):
    _, groups, clean = sites
    site = np.arange(1500) % 20
    levels = np.digitize(
        clean + np.random.default_rng(0).normal(size=(20, 1))[site] * 1.5, [-2, -0.7, 0.7, 2]
    )
    words = np.array(["Never", "Rarely", "Sometimes", "Often", "Always"])
    table = pd.DataFrame(words[levels], columns=clean.columns).assign(site_id=site)
    assert ari(groups, cq.CorEx(given="site_id").fit(table).groups_[:24]) == 1


def test_a_saved_model_allows_for_a_small_group_without_naming_it(sites, tmp_path):
    table = sites[0].drop(columns="age").replace({"site": {"a": "hilltop"}})
    table.loc[table.index[table["site"] == "b"][:4], "site"] = "lighthouse"
    layer = cq.CorEx(given="site").fit(table)
    layer.save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as file:
        content = b"".join(map(file.read, file.namelist()))
    assert b"hilltop" in content and b"lighthouse" not in content
    scores = cq.load(tmp_path / "model").transform(table)
    np.testing.assert_allclose(scores, layer.transform(table))
    pooled = layer.transform(table.replace({"site": {"lighthouse": "c"}}))
    assert (scores != pooled).any(1).sum() == 4


def test_a_covariate_that_is_unknown_new_or_missing_is_named(sites):
    table = sites[0]
    with pytest.raises(ValueError, match="given names 'wave'"):
        cq.CorEx(given=["wave"]).fit(table)
    layer = cq.CorEx(given=["site", "age"]).fit(table)
    for rows, message in (
        (table.assign(site="z"), "'site' has 'z' in row 0"),
        (table.assign(age=np.nan), "'age' has no value in row 0"),
        (table.drop(columns="site"), "lacks the covariate 'site'"),
    ):
        with pytest.raises(ValueError, match=message):
            layer.scores(rows)


@pytest.mark.parametrize("cuts", [[0], [-1, 0, 1], [-1.3, -0.4, 0.4, 1.3]])
@pytest.mark.parametrize(("layer", "n_sites"), [(cq.CorEx, 2), (cq.CorEx, 6), (cq.LinearCorEx, 2)])
def test_shifted_points_of_a_scale_do_not_give_the_site_away(sites, cuts, layer, n_sites):
    _, groups, clean = sites
    site = np.arange(1500) % n_sites
    shifts = np.random.default_rng(0).normal(size=(n_sites, 24))[site] * 0.6
    table = pd.DataFrame(np.digitize(clean / clean.std() + shifts, cuts)).add_prefix("q")
    assert ari(groups, layer(given="site").fit(table.assign(site=site)).groups_[:24]) == 1


def test_a_covariate_leaves_the_signs_of_carelessness_as_they_were(plant):
    table = plant(0.7 * np.eye(4).repeat(6, axis=0), 0.2, 1000)[0]
    table["age"] = np.random.default_rng(0).uniform(18, 80, 1000)
    table.iloc[:5, :24] = 3
    flagged = cq.CorEx(given="age").fit(table).quality(table)["flagged"]
    assert flagged[:5].all() and flagged[5:].mean() < 0.02


@pytest.mark.parametrize("layer", [cq.CorEx, cq.LinearCorEx])
@pytest.mark.parametrize("shape", ["rare", "inflated", "lognormal"])
@pytest.mark.parametrize("effect", [0, 0.7])
def test_lopsided_columns_keep_their_factors_and_lose_the_site(sites, layer, shape, effect):
    _, groups, clean = sites
    site, rng = np.arange(1500) % 3, np.random.default_rng(0)
    behind = np.hstack([clean / clean.std(), rng.normal(size=(1500, 6))])
    behind += effect * rng.normal(size=(3, 30))[site]
    cells = {
        "rare": behind > 1.1,
        "inflated": (behind - 0.5).clip(min=0),
        "lognormal": np.exp(behind),
    }
    table = pd.DataFrame(cells[shape]).add_prefix("q").assign(site=site)
    fitted = layer(given="site", passive=[]).fit(table)
    assert ari(groups, fitted.groups_[:24]) > 0.94 and (fitted.groups_[24:] < 0).all()
    assert fitted.scores(table).groupby(site).mean().abs().max(axis=None) < 0.12


@pytest.mark.parametrize("layer", [cq.CorEx, cq.LinearCorEx])
def test_an_idle_covariate_changes_nothing_and_scores_still_rise(plant, layer):
    table = plant(0.7 * np.eye(3).repeat(5, axis=0), 0.2, 2000)[0]
    plain, table = layer().fit(table), table.assign(site=np.arange(2000) % 3)
    given = layer(given="site").fit(table)
    assert given.tc_ == pytest.approx(plain.tc_, rel=0.05)
    np.testing.assert_allclose(given.scores(table).std(), plain.scores(table).std(), atol=0.02)
    assert given.loadings()["kind"][:15].tolist() == plain.loadings()["kind"].tolist()
    rows = table.iloc[[0] * 5].assign(q0=range(1, 6))
    assert (np.diff(given.transform(rows)[:, given.groups_[0]]) > 0).all()
