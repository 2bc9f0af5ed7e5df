"""Filling a table's gaps with what the rest of each row leads one to expect."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from corexq.analysis.answers import answers_of, in_parts
from corexq.analysis.distribution import latent_tree
from corexq.analysis.items import loadings_of
from corexq.common.cells import answer_key
from corexq.common.numbers import read_numbers
from corexq.engine.tables.pattern import FactorModel
from corexq.engine.tables.states.rows import USUAL_STATES
from corexq.fitted.factors import DiscreteFactors
from corexq.fitted.hierarchy import Hierarchy
from corexq.fitted.moments import Moments
from corexq.fitted.norms import Norms, nearest
from corexq.fitted.table import TableLayer
from corexq.inputs.sources import Chunk, is_out_of_core
from corexq.inputs.table.checks import as_table
from corexq.inputs.table.densities import Density
from corexq.inputs.table.encoding import OTHER
from corexq.inputs.table.multiple_choice import with_options
from corexq.stream.threads import sparing_threads

_MIN_EIGENVALUE = 0.02  # pairs from different rows need not fit together
_SOLVED_AT_ONCE = 4_000_000  # entries
_QUANTILES = 2_000  # of a column, so that each of its bins holds dozens


@sparing_threads()
def impute(hierarchy: Hierarchy, X: Any, expected: bool = False) -> Any:
    """A copy of `X` with the gaps of the usable columns filled. The first layer needs norms."""
    layer = hierarchy.table
    if is_out_of_core(as_table(X)):
        raise TypeError("impute needs dense rows in memory. Pass them a part at a time.")
    given, norms = with_options(as_table(X), layer.columns.questions), layer.norms
    assert norms is not None
    fitted = as_table(layer.by_name(given))
    if layer.columns.questions and not isinstance(fitted, pd.DataFrame):
        raise TypeError("To impute a multiple choice, pass a DataFrame.")
    raw = Chunk(fitted, np.ones(len(fitted)), 0)
    values, answers = answers_of(layer, fitted), layer.factors.answer_values()
    means = _expected_cells(layer, norms, values)
    if curved := _curved_places(layer, values):
        along = layer.open(fitted).gather(partial(_along_curves, hierarchy, curved))
        means[:, curved] = np.where(np.isnan(values[:, curved]), along, values[:, curved])
    numbers = values
    if layer.adjustment:  # covariates have shifted `values`, so the cells that stay are read again
        answers, means = layer.adjustment.answers, layer.adjustment.restored(raw, means)
        numbers = answers.values(raw)
    frame, names = pd.DataFrame(given), pd.DataFrame(fitted).columns
    columns = [column for _, column in frame.items()]
    spelled = {str(name): at for at, name in enumerate(frame.columns)}
    likeliest = _likeliest(hierarchy, raw, values, expected)
    for place, position in enumerate(layer.columns.usable):
        words, at = answers.words.get(position), spelled.get(str(names[position]))
        gaps = answers.cells.answers(raw, position)[0] < 0 if words else np.isnan(values[:, place])
        if at is None or not gaps.any():
            continue
        cells = means[gaps, place]
        if place in likeliest:
            cells = likeliest[place][gaps].astype(str if words else float).astype(object)
        elif words:
            cells = np.array(list(words), object)[nearest(np.array(list(words.values())), cells)]
        elif not expected:
            cells = norms.valid(place, cells)
        columns[at] = _with_cells(columns[at], gaps, cells, None if words else numbers[:, place])
    filled = pd.DataFrame(dict(enumerate(columns))).set_axis(frame.columns, axis=1)
    return filled if isinstance(given, pd.DataFrame) else filled.to_numpy()


def _expected_cells(layer: TableLayer, norms: Norms, values: np.ndarray) -> np.ndarray:
    """`values` with each NaN replaced by its conditional mean."""
    items, found = norms.items, layer.description
    loadings = np.zeros((len(found.groups), layer.n_factors))
    for j in range(layer.n_factors):
        own = items.asked(found.members(j))
        keyed = loadings_of(np.ones(len(own)), items.rest_correlations[own])
        loadings[own, j] = keyed * found.keying[own]
    between = found.relations.between if found.relations else np.eye(layer.n_factors)
    spreads = np.nan_to_num(items.spreads).clip(min=1e-12)
    if norms.pairs is None:
        noises = (1 - loadings.sum(1) ** 2).clip(min=_MIN_EIGENVALUE)
        expected = partial(_from_factors, FactorModel(loadings, between, noises))
    else:
        expected = partial(_from_pairs, _precision(loadings @ between @ loadings.T, norms.pairs))
    filled = values.copy("K")
    for own in (filled[rows] for rows in in_parts(values)):
        gaps = np.isnan(own)
        np.copyto(own, items.means + spreads * expected((own - items.means) / spreads), where=gaps)
    return filled


def _curved_places(layer: TableLayer, values: np.ndarray) -> list[int]:
    """The columns with gaps whose factor is a curve. Before format 3, bins have no means."""
    if not isinstance(layer.factors, DiscreteFactors) or not layer.densities:
        return []
    places = (c for own in layer.factors.curves.factors.values() for c in own.columns.tolist())
    return [place for place in places if np.isnan(values[:, place]).any()]


def _along_curves(hierarchy: Hierarchy, places: list[int], chunk: Chunk) -> np.ndarray:
    """(n_rows, n_places) conditional means under the tree, for the cells that are gaps."""
    layer, tree, found = hierarchy.table, latent_tree(hierarchy), []
    assert isinstance(layer.factors, DiscreteFactors) and layer.densities
    words, curves = layer.factors.answer_values().words, layer.factors.curves.factors.values()
    codings = {c: own for f in curves for c, own in zip(f.columns, f.encoder.codings, strict=True)}
    for place, chances in zip(places, tree.conditionals(chunk, places), strict=True):
        numbers, coding = tree.leaves.answers(place), codings[place]
        if density := layer.densities.by_place.get(place):
            numbers = _bin_means(density, np.array(coding.values[1:]))
        elif own := words.get(coding.position):
            by_key = {answer_key(word): number for word, number in own.items()}
            numbers = [by_key.get(answer_key(answer), np.nan) for answer in numbers]
        found.append(chances @ np.nan_to_num(numbers) / (chances @ np.isfinite(numbers)))
    return np.column_stack(found)


def _bin_means(density: Density, cuts: np.ndarray) -> list[float]:
    """NaN for a bin that next to no value falls in."""
    cells = pd.Series(density.value_at(ndtri((np.arange(_QUANTILES) + 0.5) / _QUANTILES)))
    means = cells.groupby(cuts.searchsorted(cells, "right")).mean()
    return means.reindex(range(len(cuts) + 1)).tolist()


def _from_factors(model: FactorModel, standard: np.ndarray) -> np.ndarray:
    return model.posterior(standard)[0] @ model.pattern.T


def _precision(model: np.ndarray, moments: Moments) -> np.ndarray:
    """The inverse of the columns' correlations.

    The observed correlations are drawn towards the `model`'s, by as much as the gap between the two
    could be chance. So few rows lean on the factors, and many also use what lies outside them.
    """
    np.fill_diagonal(model, 1)
    residuals = moments.correlations - model
    chance = (1 - model**2) ** 2 / moments.counts.clip(min=1)
    misfit = max(np.mean(residuals**2 - chance), 1e-6)
    strengths, axes = np.linalg.eigh(model + residuals * misfit / (misfit + chance))
    return (axes / strengths.clip(min=_MIN_EIGENVALUE)) @ axes.T


def _from_pairs(precision: np.ndarray, standard: np.ndarray) -> np.ndarray:
    """The cells, with their conditional means in the gaps."""
    gaps = np.isnan(standard)
    np.copyto(standard, 0, where=gaps)
    pulls, n_gaps = standard @ precision, gaps.sum(1)
    for count in np.unique(n_gaps[n_gaps > 0]):
        alike = np.flatnonzero(n_gaps == count)
        for rows in np.array_split(alike, 1 + len(alike) * count**2 // _SOLVED_AT_ONCE):
            columns = gaps[rows].nonzero()[1].reshape(-1, count)
            blocks = precision[columns[:, :, None], columns[:, None]]
            found = np.linalg.solve(blocks, pulls[rows[:, None], columns, None])
            standard[rows[:, None], columns] = -found[:, :, 0]
    return standard


def _likeliest(
    hierarchy: Hierarchy, chunk: Chunk, values: np.ndarray, expected: bool
) -> dict[int, np.ndarray]:
    """By place, each row's likeliest answer under the tree, where that beats a conditional mean.

    So it does for answers with no order, and for any if factors have more than the usual states.
    """
    layer = hierarchy.table
    if not isinstance(factors := layer.factors, DiscreteFactors):
        return {}
    is_rich = factors.n_states > USUAL_STATES and not expected and not layer.adjustment
    codings, directed = factors.encoder.codings, layer.description.directed
    places = [
        c
        for c in np.flatnonzero(np.isnan(values).any(0)).tolist()
        if (is_rich and codings[c].kind != "continuous")
        or (codings[c].kind == "categorical" and not directed[c])
    ]
    tree, found = latent_tree(hierarchy), {}
    for place, chances in zip(
        places, tree.conditionals(chunk, places) if places else (), strict=True
    ):
        answers = np.array(tree.leaves.answers(place), object)
        chances[:, answers == OTHER] = 0
        found[place] = answers[chances.argmax(1)]
    return found


def _with_cells(
    column: pd.Series, gaps: np.ndarray, cells: np.ndarray, numbers: np.ndarray | None
) -> pd.Series:
    """The column with `cells` in its gaps, in its own type if that can hold them."""
    if numbers is not None:
        filled = numbers.copy()
        filled[gaps] = cells
        is_whole = column.dtype.kind in "iub" and not (filled % 1).any()
        return pd.Series(filled, column.index).astype(column.dtype if is_whole else float)
    worded = column.astype(object)
    worded[gaps] = (
        read_numbers(cells) if column.dtype.kind in "iuf" and column.notna().any() else cells
    )
    if isinstance(column.dtype, pd.CategoricalDtype):
        own = {str(answer): answer for answer in column.dtype.categories}
        worded[gaps] = [own.get(cell, cell) for cell in cells]
        return worded.astype(column.dtype) if {*cells} <= {*own} else worded
    return worded.astype(column.dtype) if column.dtype.kind == "O" else worded.infer_objects()
