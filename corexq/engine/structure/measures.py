"""What describes a finished layer of either family, and the rules that its scores share."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from corexq.engine.correlated.correlations import Correlations
from corexq.engine.correlated.cross_loadings import extra_edges
from corexq.engine.correlated.model import CorrelatedFit, as_correlations
from corexq.engine.structure.fit import TableFit
from corexq.engine.structure.regrouping import correlated, lies_on_lines

_SALIENT = 0.3  # the usual bar for a loading that helps to define its factor
_MIN_EIGENVALUE = 1e-3  # keeps the factors' correlations invertible


class Relations(NamedTuple):
    """How the factors relate to each other, and to the columns of other factors."""

    between: np.ndarray  # (n_factors, n_factors) correlations
    n_rows: float  # that those rest on, allowing for the noise in the factors
    on_lines: bool  # whether correlations hold most of the dependence
    extra_columns: np.ndarray  # (n_extra_edges,) as are the next three
    extra_factors: np.ndarray
    extra_mis: np.ndarray  # given the column's own factor
    extra_signs: np.ndarray


class Measures(NamedTuple):
    mis: Tensor  # (n_factors, n_columns)
    correlations: Tensor  # (n_columns,) with the parent's score
    directed: Tensor  # (n_columns,) whether that correlation's sign means anything
    second: Tensor  # (n_columns,) a close second-best factor, or -1
    reliabilities: Tensor  # (n_factors,) Cronbach's alpha of the standardised columns


def relations_of(
    fit: TableFit[Any], turns: Tensor, order: Tensor, directions: Tensor
) -> tuple[Relations, Tensor]:
    """Those of the factors once turned and put in order, and each column's size of loading.

    `directions` (n_columns,) is 1 or -1 if a column's line rises or falls with its answers.
    """
    loadings = torch.zeros(len(fit.parents), dtype=torch.float64)
    if not fit.n_factors:
        none = np.empty(0, np.int64)
        return Relations(np.eye(0), fit.table.weight, True, none, none, none * 0.0, none), loadings
    found = correlated(fit, Correlations.of(fit.lines))
    attached, turn, place = np.flatnonzero(fit.parents >= 0), turns.numpy(), order.numpy()
    loadings[attached] = torch.from_numpy(np.abs(found.loadings))
    reliabilities = found.precisions / (1 + found.precisions)
    rows = found.correlations.n_rows * np.outer(reliabilities, reliabilities)
    between = (_shrunk(found, rows) * turn * turn[:, None])[np.ix_(place, place)]
    columns, factors, partials = extra_edges(found)
    signs = np.sign(partials) * turn[factors] * directions.numpy()[attached[columns]]
    edges = attached[columns], place.argsort()[factors], -np.log1p(-(partials**2)) / 2
    on_lines = lies_on_lines(fit, found)
    return Relations(
        between, float(rows.mean()), on_lines, *edges, signs.astype(np.int64)
    ), loadings


def standard_order(
    tcs: Tensor, links: Tensor, members: Tensor, leaders: Tensor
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
        tally[led], ranks[led] = (
            loadings[leaders, led],
            ranks.min() - torch.arange(len(led), 0, -1).double(),
        )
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


def cronbach_alpha(products: Tensor, pairs: Tensor, sizes: Tensor) -> Tensor:
    """From the sum of a group's products of two standardised cells, and the number of them."""
    mean = (products / pairs.clamp(min=1e-9)).clamp(0, 1)
    return torch.where(sizes > 1, sizes * mean / (1 + (sizes - 1) * mean), torch.nan)


def _shrunk(fit: CorrelatedFit, n_rows: np.ndarray) -> np.ndarray:
    """The factors' correlations, less the share of them that chance would give."""
    identity = np.eye(fit.n_factors)
    raw = fit.between.clip(-1, 1) * (1 - identity)
    chance = np.sum((1 - raw**2) ** 2 * (1 - identity))
    kept = max(1 - chance / max(np.sum(n_rows * raw**2), 1e-12), 0)
    values, vectors = np.linalg.eigh(identity + kept * raw)
    return as_correlations((vectors * values.clip(min=_MIN_EIGENVALUE)) @ vectors.T)
