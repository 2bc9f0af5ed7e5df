"""Where the data disagree with a scoring key."""

from typing import NamedTuple

import numpy as np

from corexq.engine.tables.factor_model import ObliqueFit
from corexq.engine.tables.group import reassigned

# A move must gain this many nats in all: a likelihood ratio of 150, which Kass and Raftery (1995)
# call very strong. An item on the fence between two scales then stays with its key.
_EVIDENCE = 5.0
_UNRELATED = 0.1  # an item that correlates less than this with every scale belongs to none


class KeyCheck(NamedTuple):
    found: np.ndarray  # each column's scale, or -1
    losses: np.ndarray  # the nats that keeping that one column where it is keyed gives up
    loss: float  # and that the whole key does


def checked(keyed: ObliqueFit) -> KeyCheck:
    """Move columns from the key's groups as a fit would, and keep the moves that clearly gain."""
    groups = keyed.groups
    best = reassigned(keyed)
    found, losses = best.groups.copy(), np.zeros(len(groups))
    for column in np.flatnonzero(found != groups):
        back, loadings = best.groups.copy(), best.loadings.copy()
        back[column], loadings[column] = groups[column], best.affinities[column, groups[column]]
        losses[column] = max(best.gain - best.refitted(back, loadings).gain, 0)
    is_close = losses * keyed.correlations.n_rows < _EVIDENCE
    found[is_close], losses[is_close] = groups[is_close], 0
    found[(np.abs(best.affinities).max(1) < _UNRELATED) & (keyed.sizes[groups] > 1)] = -1
    return KeyCheck(found, losses, max(best.gain - keyed.gain, 0) * bool(losses.any()))
