"""Score all pairs of columns in one training run, with an encoder per column.

Each column is cut into fine quantile bins, and its encoder is a smooth function of the bin. A
pair's critic is then a small table, and its bound needs only the pair's table of counts. So a
step costs the same for any number of rows, and a missing value just goes uncounted.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from corexq.common.binning import quantile_bins
from corexq.estimators.columns import Column, Variable
from corexq.estimators.repeats import original_rows
from corexq.estimators.variational.contrasts import BinnedScores
from corexq.estimators.variational.objective import Objective
from corexq.estimators.variational.training import N_FOLDS, folds, random_parts

_BINS = 32  # fine enough for a curve; a pair's table grows as the square
_EMBEDDING = 24  # functions of the bin; the roughest ones are mostly noise
_CHECK_EVERY = 5  # steps; a check scores both held-out halves
_ENCODER_RATE = 0.005  # slow, since every pair of a column shares its encoder
_FORM_RATE = 0.3  # fast, as there are only as many steps as thresholds
_MOMENTUM = 0.7
_LONGEST_GRADIENT = 2.0  # one large exp(score) must not throw a pair's weights far
# The lasso's threshold at each step, in standard errors. It falls, so that weights join in order
# of strength and each pair can stop before its noise does.
_THRESHOLDS = np.geomspace(3, 0.7, 61)
# Wider tables are trained in blocks of this many columns a side, to bound the memory.
_BLOCK = 50


def score_pairs(
    left: Variable,
    right: Variable,
    objective: Objective,
    min_rows: int,
    device: torch.device,
    rng: np.random.Generator,
) -> np.ndarray:
    """The held-out bound in nats for every pair, NaN where fewer than `min_rows` are complete."""
    rows = original_rows([_missing_as_value(c) for c in (*left, *right)], rng)
    if rows is not None:
        left, right = ([column.take(rows) for column in side] for side in (left, right))
    parts = random_parts(len(left[0].values), rng)
    blocks = [[side[i : i + _BLOCK] for i in range(0, len(side), _BLOCK)] for side in (left, right)]
    return np.block(
        [
            [_score_block(a, b, parts, objective, min_rows, device) for b in blocks[1]]
            for a in blocks[0]
        ]
    )


class _PairCritic(nn.Module):
    """Scores (fold, a, b, bin, bin): a sparse bilinear form per pair, of two columns' encodings."""

    def __init__(self, left: Variable, right: Variable) -> None:
        super().__init__()
        self.bases = nn.Buffer(torch.stack([_basis(column) for column in (*left, *right)]))
        identity = torch.eye(_BINS, _EMBEDDING, dtype=torch.float32)
        self.encoders = nn.Parameter(identity.repeat(N_FOLDS, len(self.bases), 1, 1))
        shape = (N_FOLDS, len(left), len(right), _EMBEDDING, _EMBEDDING)
        self.forms = nn.Parameter(identity.new_zeros(shape))

    def forward(self) -> Tensor:
        encodings = self.bases @ nn.functional.normalize(self.encoders, dim=-2)
        left, right = encodings.split(list(self.forms.shape[1:3]), dim=1)
        half = torch.einsum("fage,fabeh->fabgh", left, self.forms)
        return half @ right[:, None].mT


def _score_block(
    left: Variable,
    right: Variable,
    parts: np.ndarray,
    objective: Objective,
    min_rows: int,
    device: torch.device,
) -> np.ndarray:
    training, *halves = _counts(left, right, parts).to(device)
    critic = _PairCritic(left, right).to(device)
    optimiser = torch.optim.Adam([critic.encoders], _ENCODER_RATE)
    noise = training.sum(dim=(3, 4), keepdim=True).clamp(min=1).rsqrt()
    velocity = torch.zeros_like(critic.forms)
    best = [torch.tensor(-torch.inf, device=device)] * 2
    kept = [torch.zeros_like(training)] * 2
    for step, threshold in enumerate(_THRESHOLDS):
        scores = objective.prepare(critic())
        if step % _CHECK_EVERY == 0:
            # Every pair stops on its own, by keeping the table that did best.
            for index, half in enumerate(halves):
                value = objective.value(BinnedScores(scores.detach(), half))
                kept[index] = torch.where(value > best[index], scores.detach(), kept[index])
                best[index] = torch.fmax(value, best[index])
        critic.zero_grad()
        (-objective.value(BinnedScores(scores, training)).sum()).backward()
        optimiser.step()
        _sparse_step(critic.forms, velocity, noise * threshold)
    total = torch.zeros((), device=device)
    for scores, validation, scored in zip(kept, halves, reversed(halves), strict=True):
        shannon = objective.shannon_terms(
            BinnedScores(scores, scored), BinnedScores(scores, validation)
        )
        total = total + (shannon * scored).sum(dim=(0, 3, 4))
    n_rows = (halves[0] + halves[1]).sum(dim=(0, 3, 4))
    return torch.where(n_rows >= min_rows, total / n_rows, torch.nan).cpu().double().numpy()


@torch.no_grad()
def _sparse_step(forms: Tensor, velocity: Tensor, threshold: Tensor) -> None:
    """A lasso step with momentum: a weight stays 0 until its gradient passes the threshold."""
    assert forms.grad is not None
    excess = (forms.grad.norm(dim=(3, 4), keepdim=True) / _LONGEST_GRADIENT).clamp(min=1)
    moved = forms + _MOMENTUM * velocity - _FORM_RATE * forms.grad / excess
    limit = _FORM_RATE * threshold
    moved -= moved.clamp(-limit, limit)
    velocity.copy_(moved - forms)
    forms.copy_(moved)


def _counts(left: Variable, right: Variable, parts: np.ndarray) -> Tensor:
    """Counts of shape (training or either half, fold, a, b, bin, bin)."""
    side = _BINS + 1
    right_bins = [_bins(column) for column in right]
    by_part = np.empty((2 * N_FOLDS, len(left), len(right), _BINS, _BINS), dtype=np.float32)
    for i, column in enumerate(left):
        start = (parts * side + _bins(column)) * side
        for j, bins in enumerate(right_bins):
            counts = np.bincount(start + bins, minlength=len(by_part) * side * side)
            by_part[:, i, j] = counts.reshape(-1, side, side)[:, :_BINS, :_BINS]
    sums = [[by_part[mask].sum(axis=0) for mask in fold] for fold in folds(np.arange(len(by_part)))]
    return torch.from_numpy(np.stack(sums, axis=1))


def _bins(column: Column) -> np.ndarray:
    """Each row's bin, or `_BINS` where it is missing. The rarest categories share the last."""
    present = ~np.isnan(column.levels)
    counts, bins = column.counts[present], np.full(len(present), _BINS)
    if column.nominal:
        bins[present] = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), _BINS - 1)
    else:
        bins[present] = quantile_bins(counts, _BINS)
    return bins[column.codes]


def _basis(column: Column) -> Tensor:
    """(bin, function): uncorrelated functions of the bin, the constant and smooth ones first."""
    counts = np.bincount(_bins(column), minlength=_BINS + 1)[:_BINS]
    used = np.flatnonzero(counts)
    # Rare bins count as larger than they are, which keeps their values moderate.
    root_shares = np.sqrt(np.maximum(counts[used] / counts.sum(), 1 / _BINS))[:, None]
    places = np.arange(len(used))
    waves = np.cos(np.pi * (places[:, None] + 0.5) * places / len(used))
    basis = np.zeros((_BINS, _BINS), dtype=np.float32)
    basis[used, : len(used)] = np.linalg.qr(root_shares * waves)[0] / root_shares
    return torch.from_numpy(basis)


def _missing_as_value(column: Column) -> Column:
    below = np.nanmin(column.values, initial=0) - 1
    return replace(column, values=np.nan_to_num(column.values, nan=below))
