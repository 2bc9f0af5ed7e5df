"""The search for continuous factors: spectral starts, and the candidates for each repair."""

import torch
from torch import Tensor

from corexq.engine.discrete.moves import PoolLayout, best_groups, halved, n_seeds, nearest_pairs
from corexq.engine.discrete.search import best_of
from corexq.engine.discrete.start import rotations
from corexq.engine.em import Progress
from corexq.engine.gaussian.family import GaussianParams
from corexq.engine.gaussian.fit import GaussianFit
from corexq.engine.gaussian.table import NumberTable
from corexq.engine.significance import chance_evidence
from corexq.engine.spectral import top_eigenvectors

_START_LOADING = 0.7
_TRIAL_STEPS = 3


def search_gaussians(
    sample: NumberTable, max_factors: int, seed: int, progress: Progress
) -> GaussianFit:
    """The best tree found with at most `max_factors` factors."""
    max_factors = min(max_factors, int(sample.varies.sum()) // 2)
    if max_factors == 0:
        nothing = torch.zeros(sample.n_columns, 0, dtype=torch.float64)
        return GaussianFit.of(sample, GaussianParams(nothing.bool(), nothing), progress)
    starts = _starts(sample, sample.varies, max_factors, seed)
    fits = [GaussianFit.of(sample, start, progress) for start in starts]
    return best_of(fits, lambda fit, attempt: _repaired(fit, max_factors, seed + attempt))


def _starts(sample: NumberTable, columns: Tensor, count: int, seed: int) -> list[GaussianParams]:
    """Proposals of up to `count` groups among the columns that the mask `columns` picks."""
    values, vectors = _spectrum(sample.root[:, columns], count, seed)
    starts = []
    for rotated in rotations((values - 1).clamp(min=0).float(), vectors.float()):
        loadings = values.new_zeros(sample.n_columns, rotated.shape[1])
        loadings[columns] = rotated.double()
        members = loadings.abs().argmax(1, keepdim=True) == torch.arange(rotated.shape[1])
        members &= columns[:, None]
        largest = (loadings * members).abs().amax(0).clamp(min=1e-12)
        start = GaussianParams.of(members, loadings * _START_LOADING / largest)
        starts.append(start.take(members.sum(0) > 1))
    return starts


def _spectrum(root: Tensor, count: int, seed: int) -> tuple[Tensor, Tensor]:
    """The top eigenvalues and vectors of root' root, solved on its shorter side."""
    is_wide = root.shape[1] > root.shape[0]
    tall = root.T if is_wide else root
    values, vectors = top_eigenvectors(
        lambda block: (tall.T @ (tall @ block.to(tall))).to(block), tall.shape[1], count, seed
    )
    if is_wide:
        vectors = (tall @ vectors.to(tall)).to(vectors) / values.clamp(min=1e-3).sqrt()
    return values, vectors


def _repaired(fit: GaussianFit, max_factors: int, seed: int) -> GaussianFit | None:
    """The fit after the best splits, merges and new groups, or None if none promises more TC."""
    sample, present = fit.table, fit.run.params
    sides, split = halved(present.loadings, present.members, sample.covariance_times, seed)
    proposals = [GaussianParams.of(sides, present.loadings.sum(1, keepdim=True))]

    covariance = present.evidence_weights.T @ sample.covariance_times(present.evidence_weights)
    pairs = nearest_pairs(covariance)
    a, b = torch.tensor(pairs, dtype=torch.int64).view(-1, 2).T
    merged = present.loadings[:, a] + present.loadings[:, b] * covariance[a, b].sign()
    proposals.append(GaussianParams.of(present.members[:, a] | present.members[:, b], merged))

    loose = (fit.parents < 0) & sample.varies
    n_loose = int(loose.sum())
    if count := n_seeds(n_loose, max_factors - fit.n_factors):
        proposals += _starts(sample, loose, count, seed)

    trial = GaussianFit.of(sample, GaussianParams.joined(proposals), fit.progress, _TRIAL_STEPS).run
    pool = GaussianParams.joined([present, trial.params])
    sizes = pool.members.sum(0).clamp(max=n_loose)  # only the seeds' sizes matter
    kept = best_groups(
        PoolLayout(fit.n_factors, 0, split, pairs),
        pool.members,
        torch.cat([fit.run.tcs, trial.tcs]),
        chance_evidence(sizes, sizes, n_loose) / sample.weight,
        max_factors,
    )
    return None if kept is None else GaussianFit.of(sample, pool.take(kept), fit.progress)
