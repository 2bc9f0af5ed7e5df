import numpy as np
import pytest

from corexq.stream.rows import Rows
from corexq.stream.sampling import DenseRows, folds, sample


def test_the_sample_ignores_row_order_and_batching(table_of):
    levels = np.random.default_rng(0).integers(1, 4, (4000, 12))
    whole = sample(table_of(levels).rows, 800, seed=3)
    shuffled = sample(table_of(levels[::-1], n_batches=7).rows, 800, seed=3)
    assert (whole.matrix != shuffled.matrix).nnz == 0
    np.testing.assert_allclose(whole.weights, shuffled.weights)
    assert whole.weights.sum() == pytest.approx(800, rel=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_a_very_common_row_keeps_its_share(table_of, seed):
    levels = np.random.default_rng(0).integers(1, 4, (10_000, 12))
    levels[:5000] = 1
    drawn = sample(table_of(levels, n_batches=3).rows, 1000, seed)
    is_common = np.diff(drawn.matrix.indptr) == 0
    assert drawn.weights[is_common].sum() / drawn.weights.sum() == pytest.approx(0.5, abs=0.05)


def test_the_dense_sample_merges_repeats_across_parts():
    values = np.random.default_rng(0).normal(size=(500, 3))
    values[::7, 0] = np.nan
    once = sample(Rows.of(DenseRows(values, np.full(500, 2.0))), 200, seed=1)
    parts = [
        DenseRows(part, np.ones(len(part))) for part in np.array_split(np.vstack([values] * 2), 9)
    ]
    twice = sample(Rows.of(*parts), 200, seed=1)
    assert once.weights.sum() == pytest.approx(200, rel=0.2)
    np.testing.assert_array_equal(once.values, twice.values)
    np.testing.assert_allclose(once.weights, twice.weights)


def test_folds_share_out_a_repeated_row_but_not_a_survey_weight():
    held = folds(np.array([500.0, 500.0]), seed=0)
    np.testing.assert_allclose(sum(held), 500)
    assert all((part > 80).all() for part in held)
    weights = np.random.default_rng(0).uniform(0.5, 4, 200)
    for part in folds(weights, seed=0, unit=4):
        assert ((part == 0) | (part == weights)).all()
