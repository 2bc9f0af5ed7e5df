"""Where the data disagree with a scoring key."""

from typing import NamedTuple

import numpy as np

from corexq.engine.tables.factor_model import ObliqueFit
from corexq.engine.tables.group import reassigned
from corexq.engine.tables.scaling import ScaledAnswers
from corexq.engine.tables.structure import Structure

# A move must gain this many nats in all: a likelihood ratio of 150, which Kass and Raftery (1995)
# call very strong. An item on the fence between two scales then stays with its key.
_EVIDENCE = 5.0
_UNRELATED = 0.1  # an item that correlates less than this with every scale belongs to none


class KeyCheck(NamedTuple):
    found: np.ndarray  # each column's scale, or -1
    losses: np.ndarray  # the nats that keeping that one column where it is keyed gives up
    loss: float  # and that the whole key does
    links: np.ndarray  # (n_columns, n_scales) correlations, or 0 for a column with no direction


def checked(structure: Structure) -> KeyCheck:
    """Move columns from the key's groups as a fit would, and keep the moves that clearly gain."""
    data, keyed = structure.data, structure.model
    assert keyed is not None and isinstance(data, ScaledAnswers)
    best, losses = keyed, np.zeros(len(keyed.groups))
    # The clearest moves come first, since a misplaced column also unsettles those beside it.
    while True:
        rival = reassigned(best, fixed=losses > 0)
        gains = _gains(rival, best.groups)
        moves = gains >= max(gains.max() / 2, _EVIDENCE / keyed.correlations.n_rows)
        if not moves.any():
            break
        best, losses[moves] = _moved(best, moves, rival.groups), gains[moves]
    is_unrelated = (np.abs(best.affinities).max(1) < _UNRELATED) & (keyed.sizes[keyed.groups] > 1)
    is_directed = (data.order.is_directed & data.in_order.numpy())[structure.parents >= 0]
    found, links = np.where(is_unrelated, -1, best.groups), best.affinities * is_directed[:, None]
    return KeyCheck(found, losses, max(best.gain - keyed.gain, 0), links)


def _gains(fit: ObliqueFit, before: np.ndarray) -> np.ndarray:
    """What the fit would lose if one column went back to where it was `before`."""
    columns, gains = np.arange(len(before)), np.zeros(len(before))
    for column in np.flatnonzero(fit.groups != before):
        gains[column] = fit.gain - _moved(fit, columns == column, before).gain
    return gains


def _moved(fit: ObliqueFit, moves: np.ndarray, targets: np.ndarray) -> ObliqueFit:
    groups = np.where(moves, targets, fit.groups)
    if len(np.unique(groups)) < fit.n_factors:  # no scale may be left empty
        return fit
    starts = fit.affinities[np.arange(len(groups)), groups]
    return fit.refitted(groups, np.where(moves, starts, fit.loadings))


def found_signs(
    links: np.ndarray, keyed: np.ndarray, found: np.ndarray, claimed: np.ndarray
) -> np.ndarray:
    """Which way each column runs in the scale that it fits, or 0. All are in the key's order.

    A scale runs as most of the `claimed` signs that stay in it say, or else with its first column.
    """
    signs = np.sign(links[np.arange(len(found)), found]).astype(np.int64) * (found >= 0)
    for scale in np.unique(keyed):
        own = np.flatnonzero((keyed == scale) & (found == scale) & (signs != 0))
        first = signs[own[:1]] @ np.where(claimed[own[:1]] < 0, -1, 1)
        signs[found == scale] *= -1 if signs[own] @ claimed[own] + first / 2 < 0 else 1
    return signs
