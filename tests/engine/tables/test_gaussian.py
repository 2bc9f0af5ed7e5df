import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal, norm

from corexq.engine.tables.gaussian.family import GaussianParams
from corexq.engine.tables.gaussian.fit import GaussianFit
from corexq.engine.tables.gaussian.table import Block, NumberTable
from corexq.engine.tables.layer_fit import Stopping
from corexq.stream.rows import Rows

PARENTS = torch.tensor([0, 0, 0, 1, 1, 1, -1])
MEMBERS = PARENTS[:, None] == torch.arange(2)
TRUTH = GaussianParams.of(
    MEMBERS, torch.tensor([0.9, -0.7, 0.5, 0.8, 0.6, 0.4, 0]).double()[:, None]
)
COVARIANCE = (TRUTH.loadings @ TRUTH.loadings.T).fill_diagonal_(1).numpy()
START = GaussianParams.of(MEMBERS, 0.3 * TRUTH.loadings.sign())


def draw(n_rows, gaps=0.0):
    rng = np.random.default_rng(0)
    values = rng.multivariate_normal(np.zeros(7), COVARIANCE, n_rows)
    return np.where(rng.random(values.shape) < gaps, np.nan, values)


def table_of(values, weights):
    return NumberTable(Rows.of(Block.of(values, weights, "cpu")))


def fitted(table, max_iter=200):
    return GaussianFit.of(table, START, lambda: None, Stopping(max_iter, 1e-10))


def test_log_z_and_scores_equal_the_dense_formulas():
    values = draw(20, gaps=0.3)
    block = Block.of(values, np.ones(20), "cpu")
    for row, log_z, mean in zip(values, TRUTH.log_z(block), TRUTH.posterior(block)[0], strict=True):
        seen = ~np.isnan(row)
        covariance = COVARIANCE[np.ix_(seen, seen)]
        joint = multivariate_normal(cov=covariance).logpdf(row[seen])
        assert float(log_z.sum()) == pytest.approx(joint - norm.logpdf(row[seen]).sum())
        expected = TRUTH.loadings.numpy()[seen].T @ np.linalg.solve(covariance, row[seen])
        np.testing.assert_allclose(mean, expected, atol=1e-12)


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_em_climbs_to_the_true_loadings(gaps):
    table = table_of(draw(20_000, gaps), np.ones(20_000))
    run = fitted(table).run
    np.testing.assert_allclose(run.params.loadings, TRUTH.loadings, atol=0.025)
    assert np.diff(run.history).min() > -1e-6
    np.testing.assert_allclose(run.tcs, run.params.log_z(next(iter(table.rows))).mean(0))


def test_sums_do_not_depend_on_the_blocks():
    values = np.vstack([draw(100), draw(200, gaps=0.2)]) * 3 + 5
    blocks = [Block.of(part, np.ones(len(part)), "cpu") for part in np.split(values, [100, 130])]
    whole, pieces = (
        fitted(table_of(values, np.ones(300))),
        fitted(NumberTable(Rows.of(*blocks))),
    )
    np.testing.assert_allclose(pieces.run.params.loadings, whole.run.params.loadings, atol=1e-9)
