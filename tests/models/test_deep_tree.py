"""The tree that explains all that it can."""

import numpy as np
import pandas as pd
import pytest

import corexq as cq

pytestmark = pytest.mark.filterwarnings("ignore:In the order that the data show")


def ring(n_rows, seed):
    """Sixteen classes, which two blocks of columns show, and a block of its own."""
    rng = np.random.default_rng(seed)
    codes = np.random.default_rng(0).integers(3, size=(16, 12))
    own = rng.integers(3, size=(n_rows, 1)).repeat(6, 1)
    cells = np.hstack([codes[rng.integers(16, size=n_rows)], own])
    return np.where(rng.random(cells.shape) < 0.15, rng.integers(3, size=cells.shape), cells)


@pytest.fixture(scope="module")
def deep():
    return cq.CorExTree("deep", n_states="auto").fit(ring(4000, 1))


def test_it_nears_the_true_likelihood_where_three_states_cannot(deep):
    new, codes = ring(2000, 2), np.random.default_rng(0).integers(3, size=(16, 12))
    classes = np.where(new[:, None, :12] == codes, 0.9, 0.05).prod(2).mean(1)
    own = np.where(new[:, None, 12:] == np.arange(3)[:, None], 0.9, 0.05).prod(2).mean(1)
    truth = np.log(classes * own).mean()
    assert truth - 0.5 < deep.score_samples(new).mean() < truth
    assert cq.CorExTree().fit(ring(4000, 1)).score_samples(new).mean() < truth - 1.5


def test_few_rows_get_few_states():
    table = cq.datasets.hierarchy((4, 1), n_rows=4000, coupling=0.8)[0]
    few, many = (cq.CorExTree("deep", n_states="auto").fit(table[:n]) for n in (100, 3000))
    assert few.n_states_ < many.n_states_ and few.score(table[3000:]) > 0


def test_unrelated_branches_get_no_root():
    table = cq.datasets.gaussian_groups(4, 8, 3000)[0]
    assert len(cq.CorExTree("deep", n_states="auto").fit(table).layers_) == 1


def test_a_number_of_states_is_honoured_and_auto_goes_with_other_layers():
    rows = ring(2000, 1)
    assert {own.n_states_ for own in cq.CorExTree("deep", 10).fit(rows).layers_} == {10}
    table = cq.datasets.hierarchy((4, 1), n_rows=3000, coupling=0.8)[0]
    usual, auto = (cq.CorExTree((4, 1), own).fit(table[:2000]) for own in (3, "auto"))
    assert auto.layers_[1].n_states_ == auto.n_states_ > 3
    assert auto.score(table[2000:]) > usual.score(table[2000:]) + 0.1


def test_a_count_equals_repeated_rows():
    rows, counts = np.unique(ring(1500, 1)[:, 10:], axis=0, return_counts=True)
    fits = rows.repeat(counts, 0), None, None
    repeated, counted = (
        cq.CorExTree("deep", "auto").fit(*own) for own in (fits, (rows, None, counts))
    )
    assert counted.tc_ == pytest.approx(repeated.tc_, rel=1e-4)


def test_it_draws_saves_and_reports_and_comes_from_parquet(deep, tmp_path):
    table = pd.DataFrame(ring(4000, 1)).add_prefix("x")
    table.to_parquet(tmp_path / "rows.parquet")
    tree = cq.CorExTree("deep", n_states="auto").fit(tmp_path / "rows.parquet")
    assert tree.layer_tcs_ == pytest.approx(deep.layer_tcs_, abs=1e-4)
    tree.save(tmp_path / "model.corexq")
    loaded = cq.load(tmp_path / "model.corexq")
    assert loaded.score(tmp_path / "rows.parquet") == pytest.approx(tree.tc_, rel=1e-5)
    assert "x17" in loaded.draw().svg()
    assert "x17" in loaded.report(tmp_path / "report.html", table).read_text("utf-8")


def test_dask_gives_the_same_tree_and_likelihoods(deep):
    rows = pytest.importorskip("dask.array").from_array(ring(4000, 1), chunks=(2500, -1))
    tree = cq.CorExTree("deep", n_states="auto").fit(rows)
    assert tree.layer_tcs_ == pytest.approx(deep.layer_tcs_, abs=1e-4)
    expected = deep.score_samples(ring(4000, 1))
    np.testing.assert_allclose(tree.score_samples(rows).compute(), expected, atol=1e-2)


def test_a_key_does_not_go_with_it():
    with pytest.raises(ValueError, match="deep tree"):
        cq.CorExTree("deep", groups={"a": ["x0", "x1"]}).fit(ring(200, 1))


def test_a_density_benchmark_is_reached(data_dir):
    train, test = (
        pd.read_csv(data_dir / f"joint/nltcs.{part}.csv.gz", header=None)
        for part in ("train", "test")
    )
    assert cq.CorExTree("deep", n_states="auto").fit(train).score_samples(test).mean() > -6.03
