"""What the back end says of each column's link to each factor."""

import numpy as np

from corexq.engine.back_ends.pairwise.groups import NARROW, Group
from corexq.engine.back_ends.pairwise.links import Links, strength
from corexq.engine.tables.measures import second_factors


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
    return mis, second_factors(mis.T, parents[:, None] == np.arange(len(mis)))
