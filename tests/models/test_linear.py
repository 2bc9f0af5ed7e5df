import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import multivariate_normal
from sklearn.covariance import LedoitWolf
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import corexq as cq
from corexq.datasets import gaussian_groups, hierarchy
from corexq.engine.tables.gaussian import fit
from corexq.inputs import sources
from corexq.stream import limits

pytestmark = pytest.mark.filterwarnings("ignore:No factor was found", "ignore:.* were asked for")


@pytest.fixture(scope="module")
def table():
    return gaussian_groups(3, 5, 600, n_noise=2)[0]


@pytest.fixture(scope="module")
def model(table):
    return cq.LinearCorEx(3).fit(table)


def with_gaps(table, share=0.2):
    return table.mask(np.random.default_rng(0).random(table.shape) < share)


def test_tc_and_measures_match_their_closed_forms():
    table, groups = gaussian_groups(2, 6, 9000, n_noise=2)
    table["g0_1"] *= -1
    model = cq.LinearCorEx(4).fit(table)
    assert adjusted_rand_score(groups, model.groups_) == 1
    assert model.groups_[-2:].tolist() == [-1, -1]
    np.testing.assert_allclose(model.tcs_, (6 * np.log(2) - np.log(7)) / 2, rtol=0.04)
    np.testing.assert_allclose(model.summary()["reliability"], 6 / 7, atol=0.01)
    np.testing.assert_allclose(model.mis_.max(0)[:12], np.log(2) / 2, atol=0.03)
    np.testing.assert_allclose(model.pointwise_tc(table).mean(0), model.tcs_, rtol=1e-4)
    assert model.score(table) == pytest.approx(model.tc_, rel=1e-4)
    signs = model.loadings()["sign"]
    assert signs["g0_1"] == -signs["g0_0"] == -signs["g0_2"] != 0
    assert model.converged_


def test_wide_short_table_with_weak_columns():
    table, groups = gaussian_groups(32, 32, 500, signal=0.1**0.5)
    training, held_out = table.to_numpy()[:300], table.to_numpy()[300:]
    model = cq.LinearCorEx(32).fit(training)
    assert adjusted_rand_score(groups, model.groups_) >= 0.9
    precision, centred = model.get_precision(), held_out - model.mean_
    distance = (centred @ precision * centred).sum(1).mean()
    likelihood = (np.linalg.slogdet(precision / (2 * np.pi))[1] - distance) / 2
    assert likelihood > LedoitWolf().fit(training).score(held_out)


@pytest.mark.parametrize("n_groups", [2, 5, 8, 30])
def test_automatic_size_is_exact(n_groups):
    table, groups = gaussian_groups(n_groups)
    model = cq.LinearCorEx().fit(table)
    assert adjusted_rand_score(groups, model.groups_) == 1
    assert model.size_curve_.query("chosen")["n_factors"].tolist() == [n_groups]


def test_noise_gives_no_factor():
    tables = [np.random.default_rng(seed).standard_normal((300, 20)) for seed in range(20)]
    assert sum(cq.LinearCorEx().fit(table).n_factors_ == 0 for table in tables) >= 19
    with pytest.warns(UserWarning, match="No factor"):
        model = cq.LinearCorEx(3).fit(tables[0])
    scores = model.transform(tables[0])
    assert scores.shape == (300, 0)
    assert np.abs(model.inverse_transform(scores)).max() < 0.3
    np.testing.assert_allclose(model.get_covariance(), np.diag(tables[0].var(0)))


def test_stacked_layers_find_the_hierarchy():
    table, groups = hierarchy()
    tree = cq.CorExTree((cq.LinearCorEx(), "auto")).fit(table)
    assert [layer.n_factors_ for layer in tree.layers_] == [12, 3, 1]
    assert all(isinstance(layer, cq.LinearCorEx) for layer in tree.layers_)
    middle = tree.layers_[1].groups_[tree.groups_]
    assert adjusted_rand_score(groups[1][groups[0]], middle) == 1
    assert tree.tc_ <= -np.linalg.slogdet(table.corr())[1] / 2
    scores, states = tree.transform(table)[:, 0], tree.predict(table)[:, 0]
    assert scores[states == 0].max() < scores[states == 1].min() < scores[states == 2].min()


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_covariance_is_right_and_in_the_inputs_units(gaps):
    table = hierarchy((3, 1), 4, 9000)[0]
    units = np.geomspace(0.01, 1000, 12) * np.tile([1, -1], 6)
    model = cq.LinearCorEx(3).fit(with_gaps(table * units + 50, gaps))
    truth = np.kron(0.49 + 0.51 * np.eye(3), np.ones((4, 4))) + np.eye(12)
    covariance = model.get_covariance() / np.outer(units, units)
    np.testing.assert_allclose(covariance, truth, atol=0.1)
    precision = model.get_precision() * np.outer(units, units)
    np.testing.assert_allclose(covariance @ precision, np.eye(12), atol=1e-9)
    assert multivariate_normal(cov=covariance).logpdf(table).mean() == pytest.approx(
        multivariate_normal(cov=truth).logpdf(table).mean(), abs=0.01
    )


def test_inverse_transform_removes_the_noise():
    rng = np.random.default_rng(0)
    clean = rng.standard_normal((2000, 2)).repeat(10, axis=1) * 30 + 1000
    table = clean + 15 * rng.standard_normal(clean.shape)
    model = cq.LinearCorEx(2).fit(table)
    error = model.inverse_transform(model.transform(table)) - clean
    best = (1 / 30**2 + 10 / 15**2) ** -0.5
    assert np.sqrt(np.mean(error**2)) < 1.1 * best
    with pytest.raises(ValueError, match="2 factor"):
        model.inverse_transform(table)


def test_scale_skew_and_outliers_do_no_harm(table, model):
    scaled = cq.LinearCorEx(3).fit(table * 0.01 + 7)
    np.testing.assert_allclose(
        scaled.transform(table * 0.01 + 7), model.transform(table), atol=1e-5
    )
    wild = table.copy()
    wild.iloc[3], wild.iloc[4, ::2] = 1e9, -1e4
    for changed in (np.exp(table), wild):
        other = cq.LinearCorEx(3).fit(changed)
        assert adjusted_rand_score(model.groups_, other.groups_) == 1
        assert other.tc_ == pytest.approx(model.tc_, rel=0.06)
    np.testing.assert_allclose(other.get_covariance(), model.get_covariance(), atol=0.1)
    assert other.anomalies(wild, 2).index.tolist() == [3, 4]


def test_one_row_alone_is_as_in_a_batch(table):
    table = with_gaps(table)
    table.iloc[1] = np.nan
    model = cq.LinearCorEx(3).fit(table)
    for method in (model.transform, model.pointwise_tc, model.surprise):
        alone = np.concatenate([method(table.iloc[[row]]) for row in range(20)])
        np.testing.assert_allclose(alone, method(table)[:20], atol=1e-12)
        assert not alone[1].any()
    coded = cq.LinearCorEx(3, missing=-99).fit(table.fillna(-99))
    np.testing.assert_allclose(coded.transform(table.fillna(-99)), model.transform(table))


def test_weight_two_is_a_repeated_row(table):
    table = with_gaps(table)
    weights = np.random.default_rng(0).integers(0, 3, len(table))
    repeated = cq.LinearCorEx().fit(table.loc[table.index.repeat(weights)])
    weighted = cq.LinearCorEx().fit(table, sample_weight=weights)
    np.testing.assert_allclose(weighted.transform(table), repeated.transform(table), atol=1e-9)
    np.testing.assert_allclose(weighted.get_covariance(), repeated.get_covariance(), atol=1e-9)
    pd.testing.assert_frame_equal(weighted.size_curve_, repeated.size_curve_)


def test_a_copied_column_makes_one_factor():
    table = np.random.default_rng(0).standard_normal((500, 4))
    model = cq.LinearCorEx().fit(np.column_stack([table, table[:, 0]]))
    assert model.groups_.tolist() == [0, -1, -1, -1, 0]
    assert np.linalg.eigvalsh(model.get_covariance()).min() > 0


def test_text_is_refused_by_name(table):
    table = table.assign(city=["Oslo", "Lima"] * 300, note=[f"note {i}" for i in range(600)])
    with pytest.raises(ValueError, match="'city', 'note'"):
        cq.LinearCorEx().fit(table)
    model = cq.LinearCorEx(3, column_types={"city": "ignore", "note": "ignore"}).fit(table)
    assert model.n_factors_ == 3


def test_constant_and_empty_columns_are_set_aside(table, model):
    wider = table.assign(flat=0.1, empty=np.nan)
    with pytest.warns(UserWarning, match="'flat'"):
        other = cq.LinearCorEx(3).fit(wider)
    np.testing.assert_allclose(other.get_precision(), np.pad(model.get_precision(), (0, 2)))
    np.testing.assert_allclose(other.inverse_transform(np.ones((1, 3)))[0, -2:], [0.1, np.nan])
    with pytest.warns(UserWarning, match="Set aside"):
        alone = cq.LinearCorEx().fit(wider[["flat", "g0_0"]])
    assert alone.transform(wider[["flat", "g0_0"]]).shape == (600, 0)


def test_surprise_is_standard_and_finds_shuffled_rows():
    table = gaussian_groups(4, 8, 1000, signal=2)[0].to_numpy()
    model = cq.LinearCorEx(4).fit(table)
    for rows in (table, with_gaps(pd.DataFrame(table), 0.5).to_numpy()):
        surprise = model.surprise(rows)
        assert abs(surprise.mean()) < 0.1 and 0.9 < surprise.std() < 1.1
    mixed = np.vstack([np.random.default_rng(0).permuted(table, axis=0)[:50], table])
    assert roc_auc_score(np.arange(1050) < 50, model.surprise(mixed)) > 0.99


def test_anomalies_name_the_odd_cell(table, model):
    odd = table.copy()
    odd.loc[17, "g1_2"] = 40.0
    top = model.anomalies(odd, 1)
    assert top.index.tolist() == [17]
    assert top["factor"].item() == model.loadings().loc["g1_2", "factor"]
    assert top["answers"].item().startswith("g1_2 = 40")


def test_short_form_and_stability(table, model):
    short = model.short_form(table, 6)
    assert short["factor"].value_counts().tolist() == [2, 2, 2]
    assert short["fidelity"].iloc[-1] == pytest.approx((2 / 3 / (5 / 6)) ** 0.5, abs=0.03)
    assert cq.stability(model, table, 4)["support"].iloc[:15].min() == 1


def test_save_and_load(table, tmp_path):
    table = with_gaps(table).fillna(-99)
    model = cq.LinearCorEx(missing=-99).fit(table)
    model.save(tmp_path / "model.corexq")
    loaded = cq.load(tmp_path / "model.corexq")
    np.testing.assert_array_equal(loaded.transform(table), model.transform(table))
    np.testing.assert_array_equal(loaded.surprise(table), model.surprise(table))
    np.testing.assert_array_equal(loaded.get_covariance(), model.get_covariance())
    assert loaded.tree_ == model.tree_


@pytest.mark.parametrize("kind", ["memmap", "parquet", "dask"])
def test_out_of_core_input_gives_the_same_fit(kind, table, tmp_path, monkeypatch):
    table = with_gaps(table, 0.01)
    whole = cq.LinearCorEx(3).fit(table)
    monkeypatch.setattr(sources, "_CHUNK_CELLS", 3000)
    monkeypatch.setattr(sources, "_DISK_BUDGET", 0)
    monkeypatch.setattr(fit, "_MAX_CELLS", 200 * 17)
    if kind == "memmap":
        np.save(tmp_path / "rows.npy", table)
        data = np.load(tmp_path / "rows.npy", mmap_mode="r")
    elif kind == "parquet":
        table.to_parquet(data := tmp_path / "rows.parquet")
    else:
        data = pytest.importorskip("dask.dataframe").from_pandas(table, npartitions=3)
    model = cq.LinearCorEx(3).fit(data)
    np.testing.assert_array_equal(model.groups_, whole.groups_)
    assert model.tc_ == pytest.approx(whole.tc_, rel=1e-3)
    np.testing.assert_allclose(np.asarray(model.transform(data)), whole.transform(table), atol=0.02)
    np.testing.assert_allclose(model.scale_, table.std(ddof=0))


def test_requests_beyond_memory_are_refused(table, model, monkeypatch):
    monkeypatch.setattr(limits, "available_memory", lambda: 1000.0)
    with pytest.raises(MemoryError, match="3 factors to 17 columns"):
        cq.LinearCorEx(3).fit(table)
    with pytest.raises(MemoryError, match="covariance of 17 columns"):
        model.get_covariance()


def test_a_missing_gpu_is_named(table):
    with pytest.raises(ValueError, match="no such GPU"):
        cq.LinearCorEx(device="cuda:99").fit(table)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_the_gpu_agrees_with_the_cpu(table, gaps):
    table = with_gaps(table, gaps)
    cpu, gpu = (cq.LinearCorEx(device=device).fit(table) for device in ("cpu", "cuda"))
    for method in ("transform", "pointwise_tc", "surprise"):
        ours, theirs = getattr(gpu, method)(table), getattr(cpu, method)(table)
        np.testing.assert_allclose(ours, theirs, atol=0.01)


@pytest.mark.parametrize(("name", "separator", "size"), [("big5", "\t", "auto"), ("bfi", ",", 5)])
def test_personality_keys(data_dir, name, separator, size):
    key = pd.read_csv(data_dir / name / "key.csv")
    answers = pd.read_csv(data_dir / name / "data.csv", sep=separator)[key["item"]]
    model = cq.LinearCorEx(size, missing=0).fit(answers)
    assert model.n_factors_ == 5
    assert adjusted_rand_score(key["scale"], model.groups_) >= 0.9
