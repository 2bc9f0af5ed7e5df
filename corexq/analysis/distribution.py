"""How likely rows are, what the rest of a row says of one column, and synthetic rows."""

from collections.abc import Mapping
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from corexq.common.cells import answer_key, key_values
from corexq.common.options import listed, seed_of, whole_number
from corexq.fitted.description import TOO_OLD
from corexq.fitted.distribution.levels import LevelLeaves, whole_as_integers
from corexq.fitted.distribution.normal import ROOT_STATES, NormalLeaves
from corexq.fitted.distribution.tree import LatentTree
from corexq.fitted.factors import GaussianFactors
from corexq.fitted.hierarchy import Hierarchy
from corexq.fitted.table import TableLayer
from corexq.inputs.sources import Chunk
from corexq.inputs.table.cells import HIDDEN
from corexq.inputs.table.codebook import PASSIVE
from corexq.stream.limits import require_memory
from corexq.stream.threads import sparing_threads

_BYTES_PER_CELL = 24


def latent_tree(hierarchy: Hierarchy) -> LatentTree:
    """Of the first layer, and those above that were fitted with it."""
    first, layers = hierarchy.table, hierarchy.layers
    factors, densities = first.factors, first.densities.by_place if first.densities else {}
    if isinstance(factors, GaussianFactors):
        leaves = NormalLeaves(factors, densities)
        return LatentTree(leaves, leaves.root[0], first.n_factors * ROOT_STATES)
    joint: list[Any] = [layers[d] for d in takewhile(hierarchy.is_joint, range(1, len(layers)))]
    above = [layer.factors.layer.branches for layer in joint]
    return LatentTree(LevelLeaves(factors, densities), above, first.n_factors * factors.n_states)


def score_samples(hierarchy: Hierarchy, X: Any) -> Any:
    first = _of_raw_rows(hierarchy)
    return first.open(X).gather(latent_tree(hierarchy).log_likelihoods)


def conditional(hierarchy: Hierarchy, X: Any, column: Any) -> pd.DataFrame:
    first, tree = _of_raw_rows(hierarchy), latent_tree(hierarchy)
    place = _place(first, column)
    names, position = first.columns.names, int(first.columns.usable[place])
    if isinstance(X, pd.DataFrame):
        with_it = [name for name in names if name in X.columns or name == names[position]]
        if len(with_it) == X.shape[1] + 1 and first.columns.is_whole(with_it):
            X = X.reindex(columns=with_it)

    def chances(chunk: Chunk) -> np.ndarray:
        return tree.conditionals(_hiding(chunk, np.arange(len(names)) == position), [place])[0]

    found = np.asarray(first.open(X).gather(chances))
    answers = np.array(tree.leaves.answers(place), object)
    index = pd.Index(_as_they_came(first, place, answers).tolist(), name=names[position])
    return pd.DataFrame(found, X.index if isinstance(X, pd.DataFrame) else None, index)


@sparing_threads()
def sample(
    hierarchy: Hierarchy, n_samples: int, given: Mapping[Any, Any] | None, random_state: Any
) -> pd.DataFrame:
    first, tree = _of_raw_rows(hierarchy), latent_tree(hierarchy)
    columns, n_samples = first.columns, whole_number("n_samples", n_samples, 1)
    n_bytes = _BYTES_PER_CELL * n_samples * len(columns.usable)
    require_memory(n_bytes, f"Drawing {n_samples:,} rows", "Draw them a part at a time.")
    if not isinstance(given := {} if given is None else given, Mapping):
        raise TypeError(f"given must map columns to answers, as in {{'q1': 5}}, not {given!r}.")
    places = {_place(first, name): answer for name, answer in given.items()}
    fixed = {place: _own_answer(first, tree, place, answer) for place, answer in places.items()}
    cells = {columns.usable[place]: answer for place, answer in fixed.items()}
    row = Chunk(
        pd.DataFrame([[cells.get(c, np.nan) for c in range(len(columns.names))]]), np.ones(1), 0
    )
    row = _hiding(row, ~np.isin(np.arange(len(columns.names)), list(cells)))
    drawn = tree.drawn(row, n_samples, np.random.default_rng(seed_of(random_state)))
    for place, answer in fixed.items():
        drawn[place] = np.full(n_samples, answer, drawn[place].dtype)
    typed = {c: _as_they_came(first, c, own) for c, own in enumerate(drawn)}
    table = pd.DataFrame(typed, copy=False)
    return table.set_axis(columns.usable_names.tolist(), axis=1)


def _of_raw_rows(hierarchy: Hierarchy) -> TableLayer:
    """The first layer, if it is a distribution of the rows as users have them."""
    first = hierarchy.table
    if covariates := first.columns.covariates:
        raise ValueError(
            f"This model describes only what {listed(covariates)} leave unexplained, and not whole "
            "rows. Fit one without `given`."
        )
    if not first.densities and "continuous" in first.description.kinds:
        raise ValueError(TOO_OLD.format("the densities of numbers"))
    return first


def _hiding(chunk: Chunk, columns: np.ndarray) -> Chunk:
    """With the columns that a mask picks as gaps. Blanks would not do: they untick a check box."""
    return chunk._replace(beside={HIDDEN: np.broadcast_to(columns, chunk.data.shape)})


def _as_they_came(first: TableLayer, place: int, cells: np.ndarray) -> np.ndarray:
    position = first.columns.usable[place]
    if position in first.columns.numbered:
        codes, distinct = pd.factorize(cells)
        if not np.isnan(numbers := key_values(map(answer_key, distinct))).any():
            cells = numbers[codes]
    return cells.astype(bool) if position in first.columns.booleans else whole_as_integers(cells)


def _place(first: TableLayer, name: Any) -> int:
    """A fitted column's place, from its name, or from its position if the columns have none."""
    own, names = first.columns, list(map(str, first.columns.names))
    if not own.are_named and isinstance(name, int | np.integer) and 0 <= name < len(names):
        name = names[name]
    if str(name) not in names:
        raise ValueError(f"There is no column {name!r}; the model has {listed(own.usable_names)}.")
    if why := own.set_aside.get(position := names.index(str(name))):
        if why.startswith(PASSIVE):
            raise ValueError(f"Column {name!r} is not in the model, since it is passive.")
        raise ValueError(f"Column {name!r} is not in the model, since it was set aside: {why}.")
    return int(own.usable.searchsorted(position))


def _own_answer(first: TableLayer, tree: LatentTree, place: int, answer: Any) -> Any:
    """A given answer as the model has it, whatever its letter case or type."""
    name, key = first.columns.usable_names[place], answer_key(answer)
    [number] = key_values([key]).tolist()
    if np.isnan(number) and key and str(name) in first.columns.cells.boxes:
        number = 1.0  # any word ticks a box
    density = first.densities.by_place.get(place) if first.densities else None
    if density and not density.is_listed:
        if np.isfinite(number) and not (density.is_whole and number % 1):
            return number
        kind = "whole numbers" if density.is_whole else "numbers"
        raise ValueError(f"given has {answer!r} for {name!r}, which holds {kind}.")
    answers = tree.leaves.answers(place)
    for own in answers:
        if answer_key(own) == key or own == number:
            return own
    raise ValueError(f"given has {answer!r} for {name!r}, whose answers are {listed(answers)}.")
