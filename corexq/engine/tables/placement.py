"""Step 5: every column's place, once the size is chosen.

The search saw only the related columns, and had to put each in some group. Here all columns are
scaled and tested against the factors' scores, and any key has the last word.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc

from corexq.engine.significance import attached
from corexq.engine.size import MAX_AUTOMATIC_SIZE
from corexq.engine.tables.correlate import correlate
from corexq.engine.tables.group import Groupings, reassigned
from corexq.engine.tables.keys import Key, keyed
from corexq.engine.tables.quantify import Related, quantify
from corexq.engine.tables.size import Choice, choose_size
from corexq.engine.tables.structure import Structure

# A column with under this share of a good column's loading may be of a group that got no factor.
_STRAY = 0.3
_MAX_ROUNDS = 3  # a column that leaves one factor is offered the others in the next


def place_columns(
    answers: Related, choice: Choice, size: int | None, key: Key | None, seed: int
) -> Structure:
    data, related = answers.data, np.isin(np.arange(answers.data.n_columns), answers.columns)
    found = Structure(data, np.full(data.n_columns, -1), None, choice.curve)
    if choice.fit:
        others = tuple(found.with_model(related, fit).parents for fit in choice.runners_up)
        found = replace(found, runners_up=others).with_model(related, choice.fit)
        found = _with_groups_among(found, _strays(found), size, seed)
        found = _tested(_without_unlinked_groups(found), answers.free)
        # Related columns that every factor has refused may still belong together.
        if (
            more := _with_groups_among(found, related & (found.parents < 0), size, seed)
        ) is not found:
            found = _tested(_without_unlinked_groups(more), answers.free)
    return keyed(found, key, size) if key else found


def _strays(found: Structure) -> np.ndarray:
    """A small group cannot pay for a factor beside large ones, but must not go under a stranger."""
    strengths, has_parent = np.abs(found.loadings), found.parents >= 0
    return has_parent & (strengths < _STRAY * np.quantile(strengths[has_parent], 0.75))


def _with_groups_among(
    found: Structure, strays: np.ndarray, size: int | None, seed: int
) -> Structure:
    room = (size or MAX_AUTOMATIC_SIZE) - found.n_factors
    if room < 1 or strays.sum() < 2:
        return found
    data, columns, _ = quantify(found.data, strays, seed)
    more = choose_size(Groupings(correlate(data, columns), seed), size and room).fit
    if not more or more.n_factors > room:
        return found
    parents = found.parents.copy()
    parents[columns] = found.n_factors + more.groups
    return found.regrouped(without_lone_columns(parents), data)


def _without_unlinked_groups(found: Structure) -> Structure:
    """Two modules that nobody took together may share a factor, but nothing shows that they do."""
    if not found.model or (known := found.model.correlations.known) is None:
        return found
    groups, parents = found.model.groups, found.parents.copy()
    n_parts, parents[parents >= 0] = connected_components(
        known & (groups == groups[:, None]), False
    )
    return found if n_parts == found.n_factors else found.regrouped(without_lone_columns(parents))


def _tested(found: Structure, free: np.ndarray) -> Structure:
    """With just those columns whose link to their factor is beyond chance."""
    for _ in range(_MAX_ROUNDS):
        if not found.model:
            break
        is_loose, before = free & (found.parents < 0), found
        weights = found.weights[:, None] * found.members
        data = found.data.rescaled(weights, found.members | is_loose[:, None])
        links = found.links if data is found.data else data.links(weights)
        best = np.where(is_loose, links.chi_squares.argmax(1), found.parents)
        own = np.flatnonzero(free), best[free]
        p_values, mis = chdtrc(data.freedom[free], links.chi_squares[own]), links.mis[own]
        parents = np.full(len(best), -1)
        is_real = attached(p_values, found.n_factors, mis, data.entropies[free])
        parents[free] = np.where(is_real, best[free], -1)
        found = found.regrouped(without_lone_columns(parents), data)
        if not found.model or found is before:
            break
        found = found.with_model(found.parents >= 0, reassigned(found.model))
    return found


def without_lone_columns(parents: np.ndarray) -> np.ndarray:
    return np.where(np.bincount(parents + 1)[parents + 1] > 1, parents, -1)
