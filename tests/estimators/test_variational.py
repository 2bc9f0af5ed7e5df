import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import corexq as cq
from corexq.estimators import MINE, NCE, NES, NWJ, QNWJ, Interpolated
from corexq.estimators.samplers import correlated_gaussians

ALL = [NCE, NWJ, MINE, Interpolated, QNWJ, NES]
SMALL = correlated_gaussians(900, 0.8)


@pytest.mark.parametrize("kind", ALL)
def test_each_bound_comes_close_to_the_truth(kind):
    x, y, truth = correlated_gaussians(3000, 0.8, 2)
    estimate = kind(n_folds=1).estimate(x, y)
    assert truth - 0.15 < estimate.value < truth + 2 * estimate.stderr
    assert not estimate.at_ceiling
    assert (estimate.q_value is not None) == (kind in (NES, QNWJ))


@pytest.mark.parametrize("kind", ALL)
def test_wide_independent_data_gives_zero_even_when_repeated(kind):
    x, y, _ = correlated_gaussians(600, 0, 40)
    estimate = kind(n_folds=1).estimate(np.r_[x, x], np.r_[y, y])
    assert abs(estimate.value) < 0.03
    assert estimate.n_repeated == 600


def test_ten_dimensions_with_defaults():
    x, y, truth = correlated_gaussians(3000, 0.8, 10)
    nce, nes = (cq.mutual_information(x, y, estimator=name) for name in ("nce", "nes"))
    assert 4 < nce.value < min(truth, nce.train_value)
    assert nes.value == pytest.approx(nce.value, rel=0.15)
    assert nes.q_value > truth


def test_a_critic_finds_two_pairs_among_fifty_columns():
    x, y, truth = correlated_gaussians(10_000, [0.8] * 2 + [0] * 23, 25)
    estimate = NCE(n_folds=1).estimate(x, y)
    assert estimate.lower_bound and "±" not in repr(estimate)
    assert estimate.value == pytest.approx(truth, abs=0.2)


def test_nes_at_q_one_is_nce():
    nes = NES(q_log=1, q_exp=1, n_folds=1).estimate(SMALL.x, SMALL.y)
    assert nes.value == NCE(n_folds=1).estimate(SMALL.x, SMALL.y).value
    assert nes.q_value == pytest.approx(nes.value)


@pytest.mark.parametrize("seed", range(10))
def test_nes_stays_finite_and_reports_its_ceiling(seed):
    x, y, _ = correlated_gaussians(600, 0.99, 10, seed)
    estimate = NES(n_folds=1, max_steps=60).estimate(x, y, random_state=seed)
    assert np.isfinite(estimate.q_value)
    assert estimate.at_ceiling
    assert estimate.value <= estimate.ceiling + 1e-6


@pytest.mark.parametrize("critic", ["separable", "joint"])
def test_a_critic_finds_what_correlation_misses(critic):
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"size": rng.normal(size=1200), "sign": rng.choice(["up", "down"], 1200)})
    y = x["size"] * np.where(x["sign"] == "up", 1, -1) + 0.5 * rng.normal(size=1200)
    estimate = NCE(critic=critic, n_folds=1, batch_size=128).estimate(x, y)
    assert estimate.value == pytest.approx(np.log(5) / 2, abs=0.15)


def test_total_correlation_by_the_chain_rule():
    table = np.hstack(correlated_gaussians(1500, [0.8, 0], 2)[:2])[:, :3]
    assert NCE(n_folds=1).total_correlation(table).value == pytest.approx(0.51, abs=0.1)


class Distance(nn.Module):
    def __init__(self, x_width=1, y_width=1):
        super().__init__()
        self.x, self.y = nn.Linear(x_width, 4), nn.Linear(y_width, 4)
        self.dropout = nn.Dropout(0.02)

    def forward(self, x, y):
        return -(self.dropout(self.x(x))[:, None] - self.y(y)).square().sum(dim=2)


def test_own_critics_are_reproducible_and_leave_everything_alone():
    module = Distance()
    weights, state = module.x.weight.clone(), torch.get_rng_state()
    for critic in (module, Distance, "separable"):
        estimator = NCE(critic=critic, n_folds=1, max_steps=100, batch_size=64)
        with torch.inference_mode():
            first = estimator.estimate(SMALL.x, SMALL.y)
        assert first == estimator.estimate(SMALL.x, SMALL.y)
        assert first.value > 0.3
    assert torch.equal(weights, module.x.weight)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"critic": "deep"}, "critic must be"),
        ({"critic": nn.Bilinear(1, 1, 1)}, "every x against every y"),
        ({"q_log": 0}, "q_log"),
        ({"n_folds": 5}, "n_folds"),
        ({"device": "abacus"}, "device='abacus'"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        NES(**settings).estimate(SMALL.x, SMALL.y)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_missing_gpu_is_named():
    with pytest.raises(ValueError, match="device='cuda' is not available"):
        NCE(device="cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_agrees_with_the_cpu():
    gpu, cpu, (x, y, _) = NES(device="cuda"), NES(), SMALL
    assert gpu.estimate(x, y).value == pytest.approx(cpu.estimate(x, y).value, abs=0.03)
    assert gpu.pair_scores(x, y) == pytest.approx(cpu.pair_scores(x, y), abs=0.03)


@pytest.mark.parametrize("kind", ALL)
def test_one_run_scores_all_pairs(kind):
    rng = np.random.default_rng(0)
    z = rng.uniform(-1, 1, 1500)
    left = pd.DataFrame({"z": z, "noise": rng.normal(size=1500), "constant": 1, "empty": np.nan})
    right = pd.DataFrame(
        {
            "wave": np.sin(4 * np.pi * z) + 0.3 * rng.normal(size=1500),
            "word": np.array(["a", "b", "c"])[np.digitize(abs(z), [1 / 3, 2 / 3])],
        }
    ).mask(rng.random((1500, 2)) < 0.2)
    rows = rng.integers(1500, size=3000)
    table = cq.pairwise_mutual_information(left.iloc[rows], right.iloc[rows], estimator=kind())
    assert 0.45 < table.loc["z", "wave"] < 0.9
    assert 0.8 < table.loc["z", "word"] < np.log(3) + 0.02
    assert (table.loc[["noise", "constant"]].abs() < 0.03).all(axis=None)
    assert table.loc["empty"].isna().all()
