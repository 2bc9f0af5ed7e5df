"""Variational bounds as differentiable functions of a score matrix, for your own training loop.

`scores[..., i, j]` is a critic's score for x_i with y_j, so the true pairs lie on the diagonal.
Columns past the last row are more mismatched pairs. A score of -inf leaves its pair out, and on the
diagonal its whole row. Each function returns one value per matrix. Maximise it: the loss is its
negative. On the rows that a critic was trained on, the value overstates the information. The
estimator of the same name cites each bound's paper.
"""

import math
from collections.abc import Callable

from torch import Tensor

from corexq.common.options import check_range
from corexq.estimators.qalgebra import exp_q
from corexq.estimators.variational import terms
from corexq.estimators.variational.contrasts import MaskedScores


def nce(scores: Tensor) -> Tensor:
    """InfoNCE. It has low variance and is at most log K for K rows.

    Parameters
    ----------
    scores : Tensor of shape (..., K, M)

    Returns
    -------
    Tensor of shape (...)

    Examples
    --------
    >>> import torch
    >>> from corexq.estimators import bounds
    >>> scores = 5 * torch.eye(8)
    >>> print(f"{bounds.nce(scores):.2f}")
    2.03
    """
    return _bound(terms.nce, MaskedScores.of(scores))


def nwj(scores: Tensor) -> Tensor:
    """Nguyen, Wainwright and Jordan's bound, tight at 1 + the log density ratio.

    Parameters
    ----------
    scores : Tensor of shape (..., K, M)

    Returns
    -------
    Tensor of shape (...)

    Examples
    --------
    >>> import torch
    >>> from corexq.estimators import bounds
    >>> scores = 5 * torch.eye(8)
    >>> print(f"{bounds.nwj(scores):.2f}")
    4.63
    """
    return _bound(terms.nwj, MaskedScores.of(scores))


def mine(scores: Tensor) -> Tensor:
    """Donsker and Varadhan's bound. On a finite batch it is biased upward.

    Parameters
    ----------
    scores : Tensor of shape (..., K, M)

    Returns
    -------
    Tensor of shape (...)

    Examples
    --------
    >>> import torch
    >>> from corexq.estimators import bounds
    >>> scores = 5 * torch.eye(8)
    >>> print(f"{bounds.mine(scores):.2f}")
    5.00
    """
    return _bound(terms.mine, MaskedScores.of(scores))


def interpolated(scores: Tensor, alpha: float = 0.01, log_baseline: Tensor | None = None) -> Tensor:
    """Poole's I_alpha: `nce(scores)` at alpha = 1 and `nwj(scores + 1)` at alpha = 0.

    Parameters
    ----------
    scores : Tensor of shape (..., K, M)
    alpha : float, default=0.01
        From 0 to 1.
    log_baseline : Tensor of shape (..., K), optional
        A second critic's estimate of each row's log mean of exp(score). A critic that can add a
        function of x to its scores needs none.

    Returns
    -------
    Tensor of shape (...)

    Examples
    --------
    >>> import torch
    >>> from corexq.estimators import bounds
    >>> scores = 5 * torch.eye(8)
    >>> print(f"{bounds.interpolated(scores, alpha=1):.2f}")
    2.03
    """
    check_alpha(alpha)
    if log_baseline is not None:
        scores = scores - log_baseline.unsqueeze(-1)
    return _bound(terms.interpolated, MaskedScores.of(scores), alpha)


def q_nwj(scores: Tensor, q: float = 0.8) -> Tensor:
    """A bound on I_q, the mean log_q of the density ratio; tight at the log density ratio.

    Parameters
    ----------
    scores : Tensor of shape (..., K, M)
    q : float, default=0.8
        Above 0 and below 2.

    Returns
    -------
    Tensor of shape (...)

    Examples
    --------
    >>> import torch
    >>> from corexq.estimators import bounds
    >>> scores = 5 * torch.eye(8)
    >>> print(f"{bounds.q_nwj(scores, q=1):.2f}")
    5.00
    """
    check_q("q", q, below=2)
    return _bound(terms.q_nwj, MaskedScores.of(scores), q)


def nes(scores: Tensor, q_log: float = 0.6, q_exp: float = 2.0, squash: bool = True) -> Tensor:
    """The NES objective: NCE with log_q and exp_q. It is in nats only at q_log = 1.

    exp_q has a pole or a cut-off, which a raw critic crosses within a few steps, so scores are
    first bent smoothly into its domain.

    Parameters
    ----------
    scores : Tensor of shape (..., K, M)
    q_log, q_exp : float, default=0.6 and 2.0
        The positive q of the logarithm and of the exponential.
    squash : bool, default=True
        False uses the scores as they are.

    Returns
    -------
    Tensor of shape (...)

    Examples
    --------
    >>> import torch
    >>> from corexq.estimators import bounds
    >>> scores = 5 * torch.eye(8)
    >>> print(f"{bounds.nes(scores, q_log=1, q_exp=1):.2f}")
    2.03
    """
    check_q("q_log", q_log)
    check_q("q_exp", q_exp)
    scores = (masked := MaskedScores.of(scores)).scores
    if squash:
        log_weights = terms.squashed_log_weights(scores, q_exp)
    elif ((1 - q_exp) * scores <= -1).any():
        raise ValueError(f"Scores must stay inside {1 / (q_exp - 1):g} for q_exp={q_exp:g}")
    else:
        log_weights = exp_q(scores, q_exp).log()
    return _bound(terms.nes, masked.with_scores(log_weights), q_log)


def _bound(term: Callable[..., Tensor], scores: MaskedScores, *options: float) -> Tensor:
    return scores.mean(term(scores, *options)).squeeze(-1)


def check_alpha(alpha: float) -> None:
    """Refuse an interpolation weight outside [0, 1]."""
    check_range("alpha", alpha, least=0, most=1)


def check_q(name: str, q: float, below: float = math.inf) -> None:
    """Refuse a q for which the objective has no maximum at the density ratio."""
    check_range(name, q, above=0, below=below)
