import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

import corexq as cq
from corexq.datasets import curves, gaussian_groups, hierarchy
from corexq.estimators import KSG, NES


class Linear:
    def estimate(self, x, y):
        return -np.log(1 - np.corrcoef(x, y)[0, 1] ** 2) / 2


class Sizes(Linear):
    def estimate(self, x, y):
        return super().estimate(np.abs(x), np.abs(y))


class Signs(Linear):
    def estimate(self, x, y):
        return super().estimate(np.sign(x), np.sign(y))


class Histogram:
    """Not in nats, and with a bias that depends on each column's distribution."""

    def estimate(self, x, y):
        joint = np.histogram2d(x, y, 10)[0] / len(x) + 1e-12
        return 5 + 100 * (joint * np.log(joint / np.outer(joint.sum(1), joint.sum(0)))).sum()


def fit(frame, estimator, size="auto", **weights):
    return cq.CorEx(size, mi_estimator=estimator).fit(frame, **weights)


def assert_groups(model, truth):
    assert adjusted_rand_score(truth, model.groups_) == 1
    np.testing.assert_array_equal(model.groups_ < 0, np.asarray(truth) < 0)


@pytest.fixture(scope="module")
def lines():
    return gaussian_groups(2, 4, 400, signal=2, n_noise=2)


@pytest.fixture(scope="module")
def model(lines):
    return fit(lines[0], Linear())


@pytest.mark.parametrize("estimator", ["ksg", "lnc"])
def test_neighbours_find_curves_in_any_order(estimator):
    frame, truth = curves(300, random_state=11)
    order = np.random.default_rng(0).permutation(24)
    assert_groups(fit(frame.iloc[:, order], estimator), truth[order])


def test_a_critic_finds_curves_in_a_few_batched_runs(monkeypatch):
    from corexq.estimators.variational import estimators

    runs, score_pairs = [], estimators.score_pairs
    monkeypatch.setattr(estimators, "score_pairs", lambda *a: runs.append(1) or score_pairs(*a))
    frame, truth = curves(1000, random_state=12)
    frame = frame.iloc[:, :12].assign(noise=np.random.default_rng(0).random(1000))
    assert_groups(fit(frame, "nce"), [*truth[:12], -1])
    assert 2 <= len(runs) <= 4


def test_other_shapes_are_found_in_a_wide_table_with_gaps():
    rng = np.random.default_rng(3)
    z = rng.uniform(-1, 1, (400, 2))
    shapes = [np.abs(z), np.sin(3 * np.pi * z), z**3, (2 * z) % 1, np.exp(-8 * z**2)]
    values = np.hstack([*shapes, rng.random((400, 30))]) + rng.normal(0, 0.05, (400, 40))
    values[rng.random(values.shape) < 0.1] = np.nan
    assert_groups(fit(values, "ksg", 2), [0, 1] * 5 + [-1] * 30)


@pytest.mark.parametrize("estimator", ["gaussian", "plugin", "auto", KSG(k=8), Histogram])
def test_lines_are_found_and_odd_noise_is_left(lines, estimator):
    frame, truth = lines
    rng = np.random.default_rng(5)
    frame = frame.assign(
        flat=rng.random(400),
        skewed=rng.lognormal(size=400),
        coin=rng.integers(0, 2, 400),
        sparse=np.where(rng.random(400) < 0.8, np.nan, rng.random(400)),
    )
    assert_groups(fit(frame, estimator), [*truth, -1, -1, -1, -1])


def test_the_estimator_decides_between_two_true_groupings():
    rng = np.random.default_rng(0)
    by_size, by_sign = np.divmod(np.arange(9), 3)
    sizes = rng.uniform(1, 3, (400, 3))[:, by_size] + rng.uniform(0, 1, (400, 9))
    signs = np.sign(rng.normal(0, 2, (400, 3))[:, by_sign] + rng.normal(0, 1, (400, 9)))
    assert_groups(fit(sizes * signs, Sizes()), by_size)
    assert_groups(fit(sizes * signs, Signs()), by_sign)


def test_a_subclass_of_a_built_in_estimator_is_heard(lines):
    class Deaf(KSG):
        def estimate(self, x, y):
            return 0.0

    with pytest.warns(UserWarning, match="No factor"):
        model = fit(lines[0], Deaf())
    assert model.transform(lines[0]).shape == (400, 0)


def test_edges_are_the_estimators_values_against_other_columns(lines, model):
    frame, _ = lines
    pairs = -np.log(1 - frame.corr().mask(np.eye(10, dtype=bool)) ** 2) / 2
    for factor in range(2):
        members = pairs.loc[:, model.groups_ == factor]
        expected = members.apply(lambda row: row.nlargest(2).mean(), axis=1)
        np.testing.assert_allclose(model.mis_[factor], expected)
    edges = [node.mi for node in model.tree_.levels[0]]
    np.testing.assert_allclose(edges[:8], model.mis_.max(0)[:8])


def test_tc_is_the_ordinary_bound_for_the_groups(lines, model):
    frame, _ = lines
    assert model.tc_ == pytest.approx(cq.CorEx(2).fit(frame).tc_, rel=0.02)
    assert model.tc_ == pytest.approx(model.score(frame), rel=1e-4)
    assert model.tc_ < -np.linalg.slogdet(frame.corr())[1] / 2


@pytest.mark.parametrize("estimator", ["ksg", "gaussian"])
def test_mixed_tables_with_gaps(lines, estimator):
    frame, truth = lines
    frame = frame.assign(
        word=pd.qcut(frame.g0_0, 3, labels=["red", "green", "blue"]).astype(str),
        g0_0=np.random.default_rng(1).choice(list("abcde"), 400),
        g1_0=pd.qcut(frame.g1_0, 5, labels=False),
        constant=1,
    )
    frame = frame.mask(np.random.default_rng(2).random(frame.shape) < 0.1)
    with pytest.warns(UserWarning, match="constant"):
        assert_groups(fit(frame, estimator), [-1, *truth[1:], 0, -1])


def test_a_table_with_few_distinct_rows_keeps_their_frequencies():
    frame, truth = gaussian_groups(2, 2, 600, signal=2)
    assert_groups(fit(frame > 0, "plugin"), truth)


def test_a_weight_equals_repeats_and_makes_no_dependence(lines):
    frame, truth = lines
    weights = np.random.default_rng(0).integers(0, 5, 400)
    weighted = fit(frame, "ksg", sample_weight=weights)
    repeated = fit(frame.loc[frame.index.repeat(weights)], "ksg")
    assert_groups(weighted, truth)
    np.testing.assert_allclose(weighted.mis_, repeated.mis_)


@pytest.mark.parametrize("option", ["sample_weight", "survey_weight"])
def test_the_heavier_rows_decide(lines, option):
    frame, truth = lines
    order = np.random.default_rng(0).permutation(10)
    both = np.vstack([frame, frame.iloc[:, order]])
    assert_groups(fit(both, Linear(), **{option: np.repeat([1, 1e-3], 400)}), truth)
    assert_groups(fit(both, Linear(), **{option: np.repeat([1e-3, 1], 400)}), truth[order])


def test_a_long_table_gives_one_bounded_sample_wherever_it_lives(tmp_path):
    class Bounded(Linear):
        def estimate(self, x, y):
            assert len(x) <= 3000
            return super().estimate(x, y)

    frame, truth = gaussian_groups(2, 3, 8000)
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=1500)
    in_memory = fit(frame, Bounded())
    assert_groups(in_memory, truth)
    np.testing.assert_allclose(fit(tmp_path / "rows.parquet", Bounded()).mis_, in_memory.mis_)
    parts = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=2)
    np.testing.assert_allclose(fit(parts, Bounded()).mis_, in_memory.mis_)


def test_stability_refits_with_the_back_end():
    frame = curves(600)[0].iloc[:, :12]
    table = cq.stability(fit(frame, "ksg"), frame, n_resamples=2)
    assert table.support.mean() > 0.9


def test_a_tree_uses_it_in_the_first_layer_and_loads_again(tmp_path):
    frame, (truth, _) = hierarchy((3, 1), 4, 800)
    tree = clone(cq.CorExTree((3, 1), 3, KSG(k=9))).fit(frame)
    assert_groups(tree, truth)
    assert [layer.mi_estimator for layer in tree.layers_] == [KSG(k=9), None]
    tree.save(tmp_path / "tree.corexq")
    loaded = cq.load(tmp_path / "tree.corexq")
    assert loaded.mi_estimator == loaded.layers_[0].mi_estimator == KSG(k=9)
    assert loaded.tree_ == tree.tree_


@pytest.mark.parametrize("option", ["nes", NES(q_log=0.7), KSG(algorithm=2)])
def test_built_in_estimators_are_saved_with_their_settings(lines, option, tmp_path):
    fit(lines[0], Linear()).set_params(mi_estimator=option).save(tmp_path / "model.corexq")
    assert cq.load(tmp_path / "model.corexq").mi_estimator == option


def test_a_users_estimator_is_needed_only_to_fit_again(lines, model, tmp_path):
    frame, truth = lines
    model.save(tmp_path / "model.corexq")
    loaded = cq.load(tmp_path / "model.corexq")
    np.testing.assert_array_equal(loaded.transform(frame), model.transform(frame))
    np.testing.assert_array_equal(loaded.mis_, model.mis_)
    for refit in (loaded.fit, lambda rows: cq.stability(loaded, rows)):
        with pytest.raises(ValueError, match=r"your own Linear.*set_params"):
            refit(frame)
    assert_groups(loaded.set_params(mi_estimator=Linear).fit(frame), truth)


@pytest.mark.parametrize(
    ("failure", "message"),
    [(lambda: np.nan, "returned nan"), (lambda: 1 / 0, "ZeroDivision"), (lambda: "", "a number")],
)
def test_a_failing_estimator_names_the_column(lines, failure, message):
    class Fragile(Linear):
        def estimate(self, x, y):
            return failure() if max(x.mean(), y.mean()) > 50 else super().estimate(x, y)

    model = cq.CorEx(mi_estimator=Fragile())
    with pytest.raises(ValueError, match=f"'Fragile'.*{message}.*'g1_2'"):
        model.fit(lines[0].assign(g1_2=lines[0].g1_2 + 100))
    assert not hasattr(model, "groups_")


def test_bad_options_and_short_tables_are_refused(lines):
    with pytest.raises(ValueError, match="mi_estimator: Unknown estimator 'knn'"):
        fit(lines[0], "knn")
    with pytest.raises(TypeError, match=r"mi_estimator.*estimate\(x, y\)"):
        fit(lines[0], 3)
    with pytest.raises(ValueError, match="'nce' needs at least 60"):
        fit(lines[0].head(40), "nce")


def test_a_loaded_tree_takes_its_own_estimator_back(tmp_path):
    class Squared:
        def estimate(self, x, y):
            return np.corrcoef(x, y)[0, 1] ** 2

    table = cq.datasets.gaussian_groups(2, 4, 300, signal=2)[0]
    cq.CorExTree((2,), mi_estimator=Squared()).fit(table).save(tmp_path / "tree.corexq")
    tree = cq.load(tmp_path / "tree.corexq").set_params(mi_estimator=Squared())
    assert cq.stability(tree, table, 2)["support"].min() == 1
