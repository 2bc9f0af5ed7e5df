"""Fitting the states of factors whose columns are given, and measuring them by the back end."""

import numpy as np
import torch

from corexq.engine.discrete.family import DiscreteParams
from corexq.engine.discrete.fit import DiscreteFit
from corexq.engine.discrete.start import Groups
from corexq.engine.pairwise.groups import NARROW, Group, parents_of
from corexq.engine.pairwise.links import Links, strength
from corexq.engine.structure.assignment import close_seconds
from corexq.engine.structure.fit import members_of

# Curves give states that lie on no line, which EM finds slowly and only from some starts.
_RANDOM_STARTS = 4
_TRIAL_STEPS = 25


def best_states(blank: DiscreteFit, groups: list[Group], seed: int) -> DiscreteParams:
    """For each group, the start that reaches most TC: bands of its hub column, or a random one."""
    table, factors = blank.table, torch.arange(len(groups))
    members = members_of(torch.from_numpy(parents_of(groups, len(blank.parents))), len(factors))
    hubs = torch.tensor([group.landmarks[0] for group in groups], dtype=torch.int64)
    is_hub = table.layout.column[:, None] == hubs
    bands = Groups(members, table.ordinal_scores * is_hub).params(table, blank.n_states)
    first = blank.restarted(bands, _TRIAL_STEPS)
    if not len(factors):
        return first.run.params
    starts = (first.random_states(seed + n) for n in range(_RANDOM_STARTS))
    runs = [
        first.run,
        *(first.restarted(start, _TRIAL_STEPS).run for start in starts),
    ]
    best = torch.stack([run.tcs for run in runs]).argmax(0)
    return (
        runs[0].params.beside([run.params for run in runs[1:]]).take(best * len(factors) + factors)
    )


def edge_measures(
    links: Links, groups: list[Group], parents: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The back end's MIs and each column's close second factor, for groups numbered anew.

    An MI is 0 where the back end was not asked.
    """
    columns, mis = np.arange(len(parents)), np.zeros((len(groups), len(parents)))
    for members, landmarks in groups:
        links.raw(columns if len(columns) <= NARROW else members, landmarks)
        mis[parents[members[0]]] = strength(links.known(columns, landmarks)).clip(min=0)
    owned = members_of(torch.from_numpy(parents), len(mis))
    return mis, close_seconds(torch.from_numpy(mis.T), owned).numpy()
