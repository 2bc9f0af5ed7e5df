"""Fitting the states of factors whose columns are given, and measuring them by the back end."""

import numpy as np
import torch

from corexq.engine.discrete.affinity import close_seconds
from corexq.engine.discrete.family import DiscreteParams
from corexq.engine.discrete.fit import DiscreteFit
from corexq.engine.discrete.moves import random_states, side_by_side
from corexq.engine.discrete.start import Groups
from corexq.engine.discrete.table import LevelTable
from corexq.engine.em import Progress
from corexq.engine.pairwise.search import PairwiseGroups

_RANDOM_STARTS = 4
_TRIAL_STEPS = 25


def best_states(
    table: LevelTable, structure: PairwiseGroups, n_states: int, seed: int, progress: Progress
) -> DiscreteParams:
    """For each group, the start that reaches most TC: bands of its hub column, or a random one."""
    factors = torch.arange(len(structure.hubs))
    members = torch.from_numpy(structure.parents)[:, None] == factors
    is_hub = table.layout.column[:, None] == torch.from_numpy(structure.hubs)
    bands = Groups(members, table.ordinal_scores * is_hub).classes(table, n_states)
    first = DiscreteFit.of(table, bands, progress, _TRIAL_STEPS)
    if not len(factors):
        return first.run.params
    starts = (random_states(first, seed + n) for n in range(_RANDOM_STARTS))
    runs = [
        first.run,
        *(DiscreteFit.of(table, start, progress, _TRIAL_STEPS).run for start in starts),
    ]
    best = torch.stack([run.tcs for run in runs]).argmax(0)
    return side_by_side([run.params for run in runs]).take(best * len(factors) + factors)


def edge_measures(structure: PairwiseGroups, parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The back end's MIs and each column's close second factor, for groups numbered anew."""
    mis = structure.mis[np.argsort(parents[structure.hubs])]
    if len(mis) < 2:
        return mis, np.full_like(parents, -1)
    members = torch.from_numpy(parents)[:, None] == torch.arange(len(mis))
    return mis, close_seconds(torch.from_numpy(mis.T), members).numpy()
