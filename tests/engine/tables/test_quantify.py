"""Values for answers, and which columns are related."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import norm
from sklearn.metrics import adjusted_rand_score as ari

import corexq as cq
from corexq.engine.tables import level_table, scaling
from corexq.engine.tables.quantified import Matrix, Quantified
from corexq.engine.tables.quantify import scan_pairs
from corexq.stream.sampling import DenseRows

LOADINGS = 0.7 * np.eye(3).repeat(6, axis=0)


def numbers(values):
    return Quantified.of(DenseRows(np.asarray(values, float), np.ones(len(values))))


def test_normal_scores_are_the_means_of_their_bands(table_of):
    table = table_of(np.repeat([1, 2, 3], [50, 30, 20])[:, None])
    ends = norm.ppf([0, 0.5, 0.8, 1])
    means = -np.diff(norm.pdf(ends)) / [0.5, 0.3, 0.2]
    found = scaling.normal_scores(table, table.layout.rank[:, None].double())[1:, 0]
    np.testing.assert_allclose(found, means / np.sqrt(means**2 @ [0.5, 0.3, 0.2]), atol=1e-6)


def test_a_sparse_matrix_multiplies_as_its_dense_form_does():
    rng = np.random.default_rng(0)
    stored, base = rng.normal(size=(40, 6)) * (rng.random((40, 6)) < 0.2), rng.normal(size=6)
    thin, full = Matrix(sparse.csc_array(stored), base), Matrix(stored + base)
    vectors, per_row, weights = rng.normal(size=(6, 2)), rng.normal(size=(40, 2)), rng.random(40)
    for product in (
        lambda m: m.times(vectors),
        lambda m: m.squared().totals(per_row),
        lambda m: m.take(np.array([4, 1])).gram(m, weights),
    ):
        np.testing.assert_allclose(product(thin), product(full), atol=1e-5)
    for left, right in ((thin, full), (full, thin)):
        np.testing.assert_allclose(left.gram(right, weights), full.gram(full, weights), atol=1e-5)


@pytest.mark.parametrize("n_weighted", [0, 3, 40])
def test_a_gram_matrix_weighs_its_rows_however_few_are_weighted(n_weighted):
    rng = np.random.default_rng(0)
    matrix, weights = Matrix(rng.normal(size=(40, 6))), np.ones(40)
    weights[:n_weighted] = 3 * rng.random(n_weighted)
    np.testing.assert_allclose(
        matrix.gram(matrix, weights), matrix.stored.T * weights @ matrix.stored
    )


def test_sparse_and_dense_cells_give_the_same_fit(plant, monkeypatch):
    table = plant(LOADINGS, 0.4, 600)[0]
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.1)
    dense = cq.CorEx().fit(table)
    monkeypatch.setattr(level_table, "_MOST_DENSE_CELLS", 0)
    pd.testing.assert_frame_equal(cq.CorEx().fit(table).loadings(), dense.loadings(), atol=1e-3)


def test_a_link_leaves_the_column_out_of_the_score():
    values = np.random.default_rng(0).multivariate_normal(np.zeros(3), 0.5 + 0.5 * np.eye(3), 300)
    standard = (values - values.mean(0)) / values.std(0)
    weights = np.array([[0.9], [-0.5], [0.2]])
    found = numbers(values).links(weights).correlations[:, 0]
    for column in range(3):
        others = np.delete(standard, column, 1) @ np.delete(weights[:, 0], column)
        assert found[column] == pytest.approx(
            np.corrcoef(values[:, column], others)[0, 1], abs=1e-4
        )


def test_rare_answers_that_meet_once_are_no_pair_but_ten_times_are():
    cells = np.zeros((2000, 4))
    cells[0, :2] = cells[1:11, 2:] = 1
    noise = np.random.default_rng(0).random((2000, 60)) < 0.002
    found, _ = scan_pairs(numbers(np.hstack([cells, noise])), np.arange(64))
    assert np.flatnonzero(found).tolist() == [2, 3]


@pytest.mark.parametrize("infer", [True, False])
def test_scores_follow_the_trait_and_not_the_use_of_the_scale(infer):
    rng = np.random.default_rng(0)
    traits = 0.84 * rng.normal(size=(3000, 3)) + 0.55 * rng.normal(size=(3000, 1))
    values = (traits @ LOADINGS.T + 0.71 * rng.normal(size=(3000, 18))) * rng.lognormal(
        0, 0.8, (3000, 1)
    )
    table = np.digitize(values, [-1.3, -0.5, 0.5, 1.3]) + 1
    tree = cq.CorExTree(infer=infer).fit(table)
    scores, means = tree.transform(table), table.reshape(3000, 3, 6).mean(2)
    for j, factor in enumerate(tree.groups_[::6]):
        assert np.corrcoef(scores[:, factor], means[:, j])[0, 1] > 0.97
    assert np.corrcoef(tree.transform(table, level=2)[:, 0], means.mean(1))[0, 1] > 0.97


def test_pisa_scores_agree_with_the_published_indices(data_dir):
    key = pd.read_csv(data_dir / "pisa/key.csv")
    items = pd.read_csv(data_dir / "pisa/data.csv.gz")[key["item"]]
    indices = pd.read_csv(data_dir / "pisa/indices.csv.gz")
    scores = (
        cq.CorEx(groups=key.groupby("scale")["item"].agg(list).to_dict()).fit(items).scores(items)
    )
    assert scores.corrwith(indices[scores.columns]).abs().min() > 0.9
    assert ari(key["scale"], cq.CorEx().fit(items).groups_) >= 0.85


def test_one_answer_out_of_place_gets_the_place_that_the_data_show(plant):
    table = plant(LOADINGS, 0.3, 600)[0]
    coded = table.replace(3, 18)
    plain, layer = (cq.CorEx(missing=[]).fit(each) for each in (table, coded))
    np.testing.assert_array_equal(layer.groups_, plain.groups_)
    scores = np.corrcoef(layer.transform(coded).T, plain.transform(table).T)[:3, 3:]
    assert np.abs(scores).max(1).min() > 0.98


@pytest.mark.parametrize("name", ["ability", "kims"])
def test_no_number_of_noise_columns_hides_a_questionnaire(questionnaire, name):
    items, key = questionnaire(name)
    rng = np.random.default_rng(0)
    noise = rng.permuted(items.to_numpy()[:, rng.integers(items.shape[1], size=1200)], axis=0)
    groups = cq.CorEx().fit(items.join(pd.DataFrame(noise).add_prefix("noise"))).groups_
    assert ari(key, groups[: len(key)]) > ari(key, cq.CorEx().fit(items).groups_) - 0.05
    assert (groups[len(key) :] >= 0).sum() <= 2


def test_dependence_with_no_correlation_is_found_beside_ordinary_factors():
    rng = np.random.default_rng(1)
    table = cq.datasets.gaussian_groups(2, 100, 200)[0].to_numpy()
    spreads = rng.normal(size=(200, 30)) * rng.choice([0.1, 3], (200, 1))
    groups = cq.CorEx().fit(np.hstack([table, spreads])).groups_
    assert ari(np.arange(230) // 100, groups) == 1


@pytest.mark.parametrize("ids", [(4, 5, 6, 7, 1), (7, 2, 3, 4, 5), (1, 2, 3, 5, 8)])
def test_uneven_codes_are_ordered_by_the_data_and_keep_an_order_that_holds(plant, ids):
    table = plant(0.75 * np.eye(3).repeat(4, axis=0), 0.3, 800)[0]
    model = cq.CorEx().fit(table.map(lambda answer: ids[answer - 1]))
    scores, expected = (
        model.transform(table.map(lambda a: ids[a - 1])),
        cq.CorEx().fit_transform(table),
    )
    assert np.abs(np.corrcoef(scores.T, expected.T)[:3, 3:]).max(1).min() > 0.98
    assert (model.loadings()["sign"] == (ids == (1, 2, 3, 5, 8))).all()


@pytest.mark.parametrize("model", [cq.CorEx, cq.LinearCorEx])
@pytest.mark.parametrize("n_rows, is_factor", [(1, False), (6, True)])
def test_one_row_makes_no_factor(ratings, model, n_rows, is_factor):
    rare = (np.arange(len(ratings[0])) < n_rows).astype(int)
    found = model(infer=False).fit(ratings[0].assign(a=rare, b=rare)).groups_[-2:]
    assert (found >= 0).tolist() == [is_factor] * 2
