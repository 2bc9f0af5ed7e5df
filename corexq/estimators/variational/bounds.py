"""Variational bounds as differentiable functions of a score matrix, for your own training loop.

`scores[..., i, j]` is a critic's score for x_i with y_j, so the true pairs lie on the diagonal.
Each function returns one value per matrix. Maximise it: the loss is its negative. On the rows
that a critic was trained on, the value overstates the information.
"""

import math

from torch import Tensor

from corexq.common.options import check_range
from corexq.estimators.qalgebra import exp_q
from corexq.estimators.variational import terms
from corexq.estimators.variational.contrasts import BatchScores


def nce(scores: Tensor) -> Tensor:
    """InfoNCE. It has low variance and is at most log K for K rows."""
    return terms.nce(BatchScores(scores)).mean(dim=-1)


def nwj(scores: Tensor) -> Tensor:
    """Nguyen, Wainwright and Jordan's bound, tight at 1 + the log density ratio."""
    return terms.nwj(BatchScores(scores)).mean(dim=-1)


def mine(scores: Tensor) -> Tensor:
    """Donsker and Varadhan's bound. On a finite batch it is biased upward."""
    return terms.mine(BatchScores(scores)).mean(dim=-1)


def interpolated(scores: Tensor, alpha: float = 0.01, log_baseline: Tensor | None = None) -> Tensor:
    """Poole's I_alpha: `nce(scores)` at alpha = 1 and `nwj(scores + 1)` at alpha = 0.

    `log_baseline` (..., K) is a second critic's estimate of each row's log mean of exp(score).
    A critic that can add a function of x to its scores needs none.
    """
    check_alpha(alpha)
    if log_baseline is not None:
        scores = scores - log_baseline.unsqueeze(-1)
    return terms.interpolated(BatchScores(scores), alpha).mean(dim=-1)


def q_nwj(scores: Tensor, q: float = 0.8) -> Tensor:
    """A bound on I_q, the mean log_q of the density ratio; tight at the log density ratio."""
    check_q("q", q, below=2)
    return terms.q_nwj(BatchScores(scores), q).mean(dim=-1)


def nes(scores: Tensor, q_log: float = 0.6, q_exp: float = 2.0, squash: bool = True) -> Tensor:
    """The NES objective: NCE with log_q and exp_q. It is in nats only at q_log = 1.

    exp_q has a pole or a cut-off, which a raw critic crosses within a few steps, so scores are
    first bent smoothly into its domain. With `squash=False` they are used as they are.
    """
    check_q("q_log", q_log)
    check_q("q_exp", q_exp)
    if squash:
        log_weights = terms.squashed_log_weights(scores, q_exp)
    elif ((1 - q_exp) * scores <= -1).any():
        raise ValueError(f"Scores must stay inside {1 / (q_exp - 1):g} for q_exp={q_exp:g}")
    else:
        log_weights = exp_q(scores, q_exp).log()
    return terms.nes(BatchScores(log_weights), q_log).mean(dim=-1)


def check_alpha(alpha: float) -> None:
    """Refuse an interpolation weight outside [0, 1]."""
    check_range("alpha", alpha, least=0, most=1)


def check_q(name: str, q: float, below: float = math.inf) -> None:
    """Refuse a q for which the objective has no maximum at the density ratio."""
    check_range(name, q, above=0, below=below)
