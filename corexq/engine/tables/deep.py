"""Steps 3 to 6 for a tree that is to explain all that it can, and need not be read.

Its factors get many states, which can hold several traits at once. So no group has to be one scale.
Close columns only have to meet early, which Ward's clustering of 1 - |r| sees to.
"""

import numpy as np
from scipy.cluster.hierarchy import linkage, to_tree
from scipy.spatial.distance import squareform

from corexq.engine.tables.correlate import Correlations
from corexq.engine.tables.factor_model import ObliqueFit, as_correlations
from corexq.engine.tables.hierarchy import Joined
from corexq.engine.tables.quantify import Related
from corexq.engine.tables.structure import Structure
from corexq.stream.limits import require_memory

_MOST_COLUMNS, _MOST_CHILDREN = 8, 4  # under one factor, before any that would be alone join
_BYTES_PER_PAIR = 32


def deep_structure(answers: Related, correlations: Correlations) -> tuple[Structure, list[Joined]]:
    """Small groups of the related columns, and layers above them up to one root."""
    data, count = answers.data, len(answers.columns)
    structure = Structure(data, np.full(data.n_columns, -1), None)
    if count < 2:
        return structure, []
    require_memory(_BYTES_PER_PAIR * count**2, f"A deep tree of {count:,} columns", 'Use "auto".')
    closeness = np.abs(correlations.formed())
    groups = _small_groups(closeness, _MOST_COLUMNS)
    model = ObliqueFit.from_groups(correlations, groups)
    layers, between = [], model.between
    while groups.max():
        members = groups[:, None] == np.arange(groups.max() + 1)
        closeness = as_correlations(members.T @ closeness @ members)
        groups = _small_groups(closeness, _MOST_CHILDREN)
        first_sibling = np.unique(groups, return_index=True)[1][groups]
        signs = np.where(between[np.arange(len(groups)), first_sibling] < 0, -1.0, 1.0)
        composites = signs[:, None] * (groups[:, None] == np.arange(groups.max() + 1))
        between = composites.T @ between @ composites
        layers.append(Joined(groups, signs))
    return structure.with_model(np.isin(np.arange(data.n_columns), answers.columns), model), layers


def _small_groups(closeness: np.ndarray, most: int) -> np.ndarray:
    """The largest of Ward's clusters that have up to `most` members. None is left alone."""
    distances = squareform((1 - closeness).clip(min=0), checks=False)
    groups, waiting = np.full(len(closeness), -1), [to_tree(linkage(distances, "ward"))]
    while waiting:
        if (node := waiting.pop()).count > most:
            waiting += [node.left, node.right]
        elif node.count > 1:
            groups[node.pre_order()] = groups.max() + 1
    members = groups[:, None] == np.arange(groups.max() + 1)
    groups[groups < 0] = (closeness[groups < 0] @ members / members.sum(0)).argmax(1)
    return groups
