"""What describes a finished layer of either family, and the rules that its scores share."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from corexq.engine.tables.cross_loadings import extra_edges
from corexq.engine.tables.factor_model import ObliqueFit

_SALIENT = 0.3  # the usual bar for a loading that helps to define its factor
_CLOSE = 0.6  # a second factor is close if it tells this share of what the column's own does


class Relations(NamedTuple):
    """How the factors relate to each other, and to the columns of other factors."""

    between: np.ndarray  # (n_factors, n_factors) correlations
    extra_columns: np.ndarray  # (n_extra_edges,) as are the next three
    extra_factors: np.ndarray
    extra_mis: np.ndarray  # given the column's own factor
    extra_signs: np.ndarray


class Measures(NamedTuple):
    mis: np.ndarray  # (n_factors, n_columns)
    correlations: np.ndarray  # (n_columns,) with the parent's score
    directed: np.ndarray  # (n_columns,) whether that correlation's sign means anything
    second: np.ndarray  # (n_columns,) a close second-best factor, or -1
    reliabilities: np.ndarray  # (n_factors,) of the scores


def relations_of(
    model: ObliqueFit | None,
    attached: np.ndarray,
    turns: np.ndarray,
    order: np.ndarray,
    directed: np.ndarray,
) -> Relations:
    """Those of the factors of the `attached` columns, once they are turned and put in order."""
    if not model:
        none = np.empty(0, np.int64)
        return Relations(np.eye(0), none, none, none * 0.0, none)
    between = (model.shrunk_between() * turns * turns[:, None])[np.ix_(order, order)]
    places, factors, partials = extra_edges(model)
    columns = np.flatnonzero(attached)[places]
    signs = (np.sign(partials) * turns[factors] * directed[columns]).astype(np.int64)
    return Relations(
        between, columns, order.argsort()[factors], -np.log1p(-(partials**2)) / 2, signs
    )


def second_factors(mis: np.ndarray, members: np.ndarray) -> np.ndarray:
    """(n_columns,) another factor that tells nearly as much as the column's own, or -1."""
    if members.shape[1] < 2:
        return np.full(len(members), -1)
    rivals = np.where(members, -np.inf, mis)
    is_close = members.any(1) & (rivals.max(1) > _CLOSE * (mis * members).sum(1))
    return np.where(is_close, rivals.argmax(1), -1)


def reliabilities_of(error_variances: Tensor, sizes: np.ndarray) -> np.ndarray:
    """The share of a score's variance that is its factor's, from its rows' mean squared error."""
    return np.where(sizes > 1, (1 - error_variances.numpy()).clip(min=0), np.nan)


def standard_order(
    tcs: Tensor, links: Tensor, members: Tensor, leaders: np.ndarray
) -> tuple[Tensor, Tensor]:
    """The order of the factors, and 1 or -1 for each to turn it by.

    Those of the columns in `leaders` come first, and rise with them. The rest come strongest
    first, and rise with most of their columns: the strongest column changes from sample to sample,
    and their signs do not. So each salient column has one vote, and the first breaks a tie.
    """
    loadings = links * members
    votes = (loadings / (_SALIENT * loadings.abs().amax(0)).clamp(min=1e-12)).clamp(-1, 1)
    tally = votes.sum(0) + votes.gather(0, votes.abs().argmax(0, keepdim=True))[0] / 2
    ranks = -tcs
    if len(leaders):
        led = members[leaders].long().argmax(1)
        tally[led] = loadings[leaders, led]
        ranks[led] = ranks.min() - torch.arange(len(led), 0, -1).double()
    return ranks.argsort(stable=True), torch.where(tally < 0, -1.0, 1.0).double()


def equated(
    sums: Tensor, signals: Tensor, noises: Tensor, is_answered: Tensor
) -> tuple[Tensor, Tensor]:
    """Sums of answers as scores of variance 1, whichever were given, and their standard errors.

    A sum is `signals` times its factor, plus noise of variance `noises`. With no answer the score
    is 0 and its error NaN.
    """
    variances = (signals.square() + noises).clamp(min=1e-9)
    scores = torch.where(is_answered, sums * variances.rsqrt(), 0)
    return scores, torch.where(is_answered, (noises / variances).clamp(0, 1).sqrt(), torch.nan)
