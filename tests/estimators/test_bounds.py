import math
from functools import partial

import numpy as np
import pytest
import torch

from corexq.estimators import bounds
from corexq.estimators.samplers import correlated_gaussians
from corexq.estimators.variational import terms
from corexq.estimators.variational.contrasts import BatchScores, BinnedScores

SCORES = torch.tensor(np.random.default_rng(0).normal(size=(6, 6)))
ALL = [bounds.nce, bounds.nwj, bounds.mine, bounds.interpolated, bounds.q_nwj, bounds.nes]


def test_bounds_match_their_formulas():
    paired, others = SCORES.diag(), SCORES[~torch.eye(6, dtype=bool)]
    inside = SCORES.clamp(max=0.9)
    weights = 1 / (1 - inside)
    cases = [
        (bounds.nce(SCORES), (paired - SCORES.exp().mean(1).log()).mean()),
        (bounds.nwj(SCORES), paired.mean() - (others - 1).exp().mean()),
        (bounds.mine(SCORES), paired.mean() - others.exp().mean().log()),
        (bounds.interpolated(SCORES, 1), bounds.nce(SCORES)),
        (bounds.interpolated(SCORES, 0, torch.ones(6)), bounds.nwj(SCORES)),
        (bounds.q_nwj(SCORES, 1), bounds.nwj(SCORES + 1)),
        (bounds.nes(SCORES, 1, 1), bounds.nce(SCORES)),
        (
            bounds.nes(inside, 0.6, 2, squash=False),
            (((weights.diag() / weights.mean(1)) ** 0.4 - 1) / 0.4).mean(),
        ),
    ]
    for value, expected in cases:
        torch.testing.assert_close(value, expected)
    assert float(bounds.nes(SCORES, 1, 1 + 1e-6)) == pytest.approx(
        float(bounds.nce(SCORES)), abs=1e-4
    )


def test_bounds_are_tight_at_the_true_density_ratio():
    rho, s = 0.5, 0.2
    x, y, truth = correlated_gaussians(2000, rho)
    log_ratio = torch.tensor(y.T**2 / 2 - (y.T - rho * x) ** 2 / (2 - 2 * rho**2) + truth)
    for value in (bounds.nce, bounds.mine, bounds.interpolated, lambda f: bounds.nwj(f + 1)):
        assert float(value(log_ratio)) == pytest.approx(truth, abs=0.025)
    true_q = ((1 - rho**2) ** (-s / 2) * (1 - s**2 * rho**2) ** -0.5 - 1) / s
    assert float(bounds.q_nwj(log_ratio, 1 - s)) == pytest.approx(true_q, abs=0.03)
    assert bounds.q_nwj(log_ratio + 0.3, 1 - s) < bounds.q_nwj(log_ratio, 1 - s)


@pytest.mark.parametrize("bound", ALL)
def test_bounds_are_differentiable_and_batched(bound):
    assert torch.autograd.gradcheck(bound, SCORES.clone().requires_grad_())
    both = bound(torch.stack([SCORES, SCORES.T]))
    torch.testing.assert_close(both, torch.stack([bound(SCORES), bound(SCORES.T)]))
    with pytest.raises(ValueError, match="no more rows"):
        bound(SCORES[:, :3])


@pytest.mark.parametrize("q_exp", [0.5, 1, 2])
def test_nes_survives_any_scores(q_exp):
    scores = (1e4 * SCORES).float().requires_grad_()
    value = bounds.nes(scores, 0.6, q_exp)
    value.backward()
    assert value.isfinite()
    assert scores.grad.isfinite().all()


def test_unsquashed_scores_past_the_pole_are_refused():
    with pytest.raises(ValueError, match="inside 1 for q_exp=2"):
        bounds.nes(SCORES, squash=False)


@pytest.mark.parametrize(
    "term",
    [
        terms.nce,
        terms.nwj,
        terms.mine,
        partial(terms.interpolated, alpha=0.1),
        partial(terms.q_nwj, q=0.7),
        partial(terms.nes, q_log=0.6),
    ],
)
def test_a_table_of_counts_equals_the_batch_of_its_rows(term):
    x, y = np.random.default_rng(1).integers(6, size=(2, 40))
    counts = torch.tensor(np.bincount(6 * x + y, minlength=36).reshape(6, 6)).double()
    table, batch = BinnedScores(SCORES, counts), BatchScores(SCORES[x][:, y])
    assert float(table.mean(term(table))) == pytest.approx(float(batch.mean(term(batch))))


EVERY_BOUND = [bounds.nce, bounds.nwj, bounds.mine, bounds.interpolated, bounds.q_nwj, bounds.nes]


@pytest.mark.parametrize("bound", EVERY_BOUND)
def test_masked_pairs_and_padded_rows_are_left_out(bound):
    scores = torch.randn(5, 7, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    padded = torch.full((6, 9), -torch.inf, dtype=torch.float64)
    padded[:5, :5], padded[:5, 7:] = scores[:, :5], scores[:, 5:]
    value = bound(padded.requires_grad_())
    value.backward()
    assert value.item() == pytest.approx(bound(scores).item())
    assert padded.grad.isfinite().all() and not padded.grad[padded.isinf()].any()


def test_more_negatives_raise_the_ceiling_and_a_mask_lowers_it():
    scores = 50 * torch.eye(4, 10)
    assert bounds.nce(scores).item() == pytest.approx(math.log(10))
    scores[:, 6:] = -torch.inf
    assert bounds.nes(scores, q_log=1, q_exp=1).item() == pytest.approx(math.log(6))
