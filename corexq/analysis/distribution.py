"""How likely rows are, what the rest of a row says of one column, and synthetic rows."""

import warnings
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from corexq.common.options import listed, seed_of, whole_number
from corexq.fitted.description import TOO_OLD
from corexq.fitted.distribution.levels import LevelLeaves, whole_as_integers
from corexq.fitted.distribution.normal import ROOT_STATES, NormalLeaves
from corexq.fitted.distribution.tree import LatentTree
from corexq.fitted.factors import GaussianFactors
from corexq.fitted.hierarchy import Hierarchy
from corexq.fitted.table import TableLayer
from corexq.inputs.sources import Chunk, Source
from corexq.stream.limits import require_memory
from corexq.stream.threads import sparing_threads

_BYTES_PER_CELL = 24


def latent_tree(hierarchy: Hierarchy) -> LatentTree:
    """Of the first layer, and those above that were fitted with it."""
    first, layers = _first(hierarchy), hierarchy.layers
    factors, densities = first.factors, first.densities.by_place if first.densities else {}
    if isinstance(factors, GaussianFactors):
        leaves = NormalLeaves(factors, densities)
        return LatentTree(leaves, leaves.root[0], first.n_factors * ROOT_STATES)
    joint: list[Any] = [layers[d] for d in takewhile(hierarchy.is_joint, range(1, len(layers)))]
    above = [layer.factors.layer.branches for layer in joint]
    return LatentTree(LevelLeaves(factors, densities), above, first.n_factors * factors.n_states)


def score_samples(hierarchy: Hierarchy, X: Any) -> Any:
    first = _of_raw_rows(hierarchy)
    return _rows(first, X).gather(latent_tree(hierarchy).log_likelihoods)


def conditional(hierarchy: Hierarchy, X: Any, column: Any) -> pd.DataFrame:
    first, tree = _of_raw_rows(hierarchy), latent_tree(hierarchy)
    place = _place(first, column)
    position = int(first.columns.usable[place])

    def chances(chunk: Chunk) -> np.ndarray:
        blanked = pd.DataFrame(chunk.data).copy()
        blanked.isetitem(position, np.nan)
        return tree.conditionals(chunk._replace(data=blanked), [place])[0]

    found = np.asarray(_rows(first, X, first.columns.names[position]).gather(chances))
    answers = pd.Index(tree.leaves.answers(place), name=first.columns.names[position])
    if position in first.columns.booleans:
        answers = answers.astype(bool)
    return pd.DataFrame(found, X.index if isinstance(X, pd.DataFrame) else None, answers)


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
    fixed = {_place(first, name): answer for name, answer in given.items()}
    row = _given_row(first, tree, fixed)
    drawn = map(
        whole_as_integers, tree.drawn(row, n_samples, np.random.default_rng(seed_of(random_state)))
    )
    cells = dict(enumerate(drawn))
    for place, answer in fixed.items():
        if cells[place].dtype != object:  # it may have been typed as text
            answer = whole_as_integers(columns.cells.floats(row, columns.usable[[place]]))[0, 0]
        cells[place] = np.full(n_samples, answer)
    for place in np.flatnonzero(np.isin(columns.usable, columns.booleans)).tolist():
        cells[place] = cells[place].astype(bool)
    return pd.DataFrame(cells, range(n_samples)).set_axis(columns.usable_names.tolist(), axis=1)


def _first(hierarchy: Hierarchy) -> TableLayer:
    assert isinstance(hierarchy.first, TableLayer)
    return hierarchy.first


def _of_raw_rows(hierarchy: Hierarchy) -> TableLayer:
    """The first layer, if it is a distribution of the rows as users have them."""
    first = _first(hierarchy)
    if covariates := first.columns.covariates:
        raise ValueError(
            f"This model describes only what {listed(covariates)} leave unexplained, and not whole "
            "rows. Fit one without `given`."
        )
    if not first.densities and "continuous" in first.description.kinds:
        raise ValueError(TOO_OLD.format("the densities of numbers"))
    return first


def _rows(first: TableLayer, X: Any, ignored: Any = None) -> Source:
    """A table need not have the columns that were set aside, as draws do not, nor one `ignored`."""
    own = first.columns
    if isinstance(X, pd.DataFrame):
        have = set(X.columns)
        is_whole = {*own.usable_names} <= {*have, ignored}
        if is_whole and list(X.columns) == [name for name in own.names if name in have]:
            X = X.reindex(columns=own.names)
            X = X if own.are_named else X.set_axis(range(X.shape[1]), axis=1)
    return first.open(X)


def _place(first: TableLayer, name: Any) -> int:
    """A fitted column's place, from its name, or from its position if the columns have none."""
    own, names = first.columns, list(map(str, first.columns.names))
    if not own.are_named and isinstance(name, int | np.integer) and 0 <= name < len(names):
        name = names[name]
    if str(name) not in names:
        raise ValueError(f"There is no column {name!r}; the model has {listed(own.usable_names)}.")
    if why := own.set_aside.get(position := names.index(str(name))):
        raise ValueError(f"Column {name!r} is not in the model, since it was set aside: {why}.")
    return int(own.usable.searchsorted(position))


def _given_row(first: TableLayer, tree: LatentTree, answers: Mapping[int, Any]) -> Chunk:
    """One row with just these answers, by place."""
    cells: list[Any] = [np.nan] * len(first.columns.names)
    for place, answer in answers.items():
        cells[first.columns.usable[place]] = answer if np.ndim(answer) == 0 else np.nan
    row = Chunk(pd.DataFrame([cells]), np.ones(1), 0)
    with warnings.catch_warnings(action="ignore"):  # the error below says more
        is_known = tree.leaves.is_known(row)[0]
    for place in (place for place in answers if not is_known[place]):
        raise ValueError(
            f"given has {answers[place]!r} for {first.columns.usable_names[place]!r}, whose "
            f"answers are {listed(tree.leaves.answers(place))}."
        )
    return row
