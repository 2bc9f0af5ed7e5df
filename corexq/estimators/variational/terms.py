"""Each bound as one term per true pair. The bound is their mean, and their spread its error."""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus

from corexq.estimators.qalgebra import log_q_from_log
from corexq.estimators.variational.contrasts import Contrast


def nce(contrast: Contrast) -> Tensor:
    """The log of each true pair's weight over the mean weight of its row."""
    return contrast.paired - contrast.log_mean_all()


def nwj(contrast: Contrast) -> Tensor:
    """f - exp(f - 1), the second over mismatched pairs."""
    return contrast.paired - (contrast.log_mean_others() - 1).exp()


def mine(contrast: Contrast) -> Tensor:
    """Donsker and Varadhan's f - log mean exp f, with each row's share of the second part."""
    others = contrast.log_mean_others()
    shift = others.detach().flatten(start_dim=contrast.scores.ndim - 2).amax(dim=-1)
    shift = shift.reshape(contrast.mean(others).shape)
    weights = (others - shift).exp()
    mean_weight = contrast.mean(weights).clamp(min=1e-30)
    return contrast.paired - shift - mean_weight.log() + 1 - weights / mean_weight


def interpolated(contrast: Contrast, alpha: float) -> Tensor:
    """Poole's I_alpha, for scores from which the log baseline is already subtracted."""

    def normaliser(log_mean: Tensor) -> Tensor:
        log_shares = log_mean.new_tensor([alpha, 1 - alpha]).log()
        return torch.logaddexp(log_shares[0] + log_mean, log_shares[1])

    others = contrast.log_mean_others()
    mismatched = (others - normaliser(others)).exp()
    return 1 + contrast.paired - normaliser(contrast.log_mean_all()) - mismatched


def q_nwj(contrast: Contrast, q: float) -> Tensor:
    """1 + (2-q) log_q T - T^(2-q), the last over mismatched pairs, with T = exp(score)."""
    powered = contrast.with_scores((2 - q) * contrast.scores)
    return 1 + (2 - q) * log_q_from_log(contrast.paired, q) - powered.log_mean_others().exp()


def nes(log_weights: Contrast, q_log: float) -> Tensor:
    """NCE with log_q in place of the logarithm."""
    return nce(log_weights) if q_log == 1 else log_q_from_log(nce(log_weights), q_log)


def squashed_log_weights(scores: Tensor, q_exp: float) -> Tensor:
    """log exp_q(f), where f is the score bent by a softplus into the domain of exp_q."""
    if q_exp == 1:
        return scores
    # The softplus has value 1 and slope 1 - q at score 0, like the 1 + (1-q) f that it replaces.
    inner = math.log(math.e - 1) + scores * ((1 - q_exp) * math.e / (math.e - 1))
    safe = inner.clamp(min=-15)  # below this, log softplus(z) is z
    return (softplus(safe).log() + (inner - safe)) / (1 - q_exp)
