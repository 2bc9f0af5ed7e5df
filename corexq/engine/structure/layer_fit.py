"""A whole layer's fit: search a sample, regroup by the correlations, converge on all rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from corexq.engine.correlated.correlations import (
    MAX_MATRIX_COLUMNS,
    Correlations,
    Lines,
    is_affordable,
)
from corexq.engine.size import (
    FIRST_SIZE,
    MAX_AUTOMATIC_SIZE,
    HeldOut,
    choose_size,
    error_of_mean,
    size_curve,
)
from corexq.engine.structure.assignment import reassign_by_affinity, reassign_by_mi
from corexq.engine.structure.fit import AnyFit, is_same_grouping, members_of
from corexq.engine.structure.keys import Key, keyed_grouping
from corexq.engine.structure.regrouping import (
    Grouping,
    correlated,
    grouping_of_size,
    lies_on_lines,
    ranked_groupings,
)
from corexq.engine.structure.search import NEARLY_ALL, search, with_loose_groups
from corexq.engine.structure.spectral_size import clear_size
from corexq.stream.sampling import folds

# So few rows cannot spare any to hold out, but together they may still show a few factors.
_FEW_ROWS = 100
_FEW_ROWS_FACTORS = 4
_ROUNDS_ON_ALL_ROWS = 3  # each costs several passes, and the sample has placed most columns
_SAMPLE_STEPS, _SAMPLE_TOLERANCE = 30, 1e-3  # EM on the sample saves passes over all rows


class Sample(ABC, Generic[AnyFit]):
    """The rows that a search reads, and the way from them to one family's fits."""

    weights: np.ndarray
    total_weight: float  # of the whole table
    is_everything: bool
    max_folds: int | None = None

    @abstractmethod
    def blank(self, weights: np.ndarray) -> AnyFit:
        """A fit with no factor to the sampled rows, under these weights."""

    @abstractmethod
    def pointwise_tc(self, fit: AnyFit, weights: np.ndarray) -> np.ndarray:
        """The TC that a fit explains in each sampled row whose weight is above 0."""

    @abstractmethod
    def on_all_rows(self, fit: AnyFit) -> AnyFit:
        """The same parameters, after one pass over the whole table."""

    @abstractmethod
    def lines_of_all_rows(self, fit: AnyFit) -> Lines:
        """The whole table, read as a fit to the sample reads its columns."""

    def with_best_states(self, fit: AnyFit) -> AnyFit:
        """The same groups, after any search of its own that the family's parameters need."""
        return fit

    @abstractmethod
    def require_memory(self, size: int) -> None:
        """Refuse a number of factors that the machine cannot hold."""


class Sizing(NamedTuple):
    """The evidence for an automatic size."""

    curve: pd.DataFrame | None = None
    runners_up: tuple[Tensor, ...] = ()  # the columns' parents at other sizes, best first


def fit_layer(
    sample: Sample[AnyFit],
    wanted: int | Grouping | None,
    unit: float,
    seed: int,
    max_iter: int,
    tol: float,
    key: Key | None = None,
) -> tuple[AnyFit, Sizing]:
    """The converged fit of a number of factors, of given groups, or of an automatic size.

    `unit` is the most weight that one observation can have.
    """
    blank = sample.blank(sample.weights)

    def converged(fit: AnyFit) -> AnyFit:
        return fit.guided(blank.table, max_iter, tol)

    if isinstance(wanted, Grouping):
        return converged(_on_all_rows(sample, _regrouped(blank, wanted))).refined(), Sizing()

    if wanted is None:
        fit, grouping, sizing = _automatic(sample, blank, unit, seed)
    else:
        # With many factors, the repaired groups are often a better start than a rotation's.
        is_rough = _is_narrow(blank) and wanted <= FIRST_SIZE
        fit, grouping, sizing = search(blank, wanted, seed, is_rough), None, Sizing()
        if fit.n_factors and (_is_narrow(fit) or fit.n_factors < wanted):
            grouping = grouping_of_size(
                fit, correlated(fit, _correlations(sample, fit)), wanted, seed
            )
    if key is not None:
        free = fit.parents if grouping is None else grouping.parents
        grouping, sizing = (
            keyed_grouping(fit, free, key, _correlations(sample, fit), wanted),
            Sizing(),
        )
    if grouping is None:
        fit = _converged_by_tc(sample, sample.with_best_states(fit), converged)
        return fit.refined(), sizing

    fit = sample.with_best_states(_regrouped(fit, grouping))
    is_open = key is None and (fit.n_factors == 1 or not sample.is_everything)
    fit = _on_all_rows(sample, fit)
    if is_open:  # all rows have the last word on which columns are noise
        best = fit.best_parents()
        parents = torch.where((best < 0) | (fit.parents < 0), best, fit.parents)
        fit = fit if torch.equal(parents, fit.parents) else fit.with_parents(parents)
    return converged(fit).refined(), sizing


def _automatic(
    sample: Sample[AnyFit], blank: AnyFit, unit: float, seed: int
) -> tuple[AnyFit, Grouping | None, Sizing]:
    if _is_narrow(blank):
        fit = _with_all_columns_placed(sample, blank, seed)
        if not fit.n_factors:
            return fit, None, Sizing(size_curve({0: (0.0, 0.0)}, 0))
        if lies_on_lines(fit, start := correlated(fit, _correlations(sample, fit))):
            (chosen, *others), curve = ranked_groupings(fit, start, seed)
            return fit, chosen, Sizing(curve, tuple(other.parents for other in others))
    elif size := clear_size(blank.lines, seed):
        sample.require_memory(size)
        fit = search(blank, size, seed)
        # Groups that lie on no line have no eigenvalue, and are left among the loose columns.
        is_whole = fit.n_factors == size == with_loose_groups(fit, 2, seed).n_factors
        if is_whole and fit.is_monotone[fit.parents >= 0].float().mean() >= NEARLY_ALL:
            error = error_of_mean(sample.pointwise_tc(fit, sample.weights), sample.weights)
            curve = size_curve({0: (0.0, 0.0), size: (fit.tc - fit.overfit, error)}, size)
            return fit, None, Sizing(curve)
    size, sizing = _held_out_size(sample, len(blank.parents) // 2, unit, seed)
    if size == 0 and sample.weights.sum() < _FEW_ROWS:
        fit = search(blank, _FEW_ROWS_FACTORS, seed)
        return fit, None, Sizing() if fit.n_factors else sizing
    return search(blank, size, seed), None, sizing


def _is_narrow(fit: AnyFit) -> bool:
    return len(fit.parents) <= MAX_MATRIX_COLUMNS


def _with_all_columns_placed(sample: Sample[AnyFit], blank: AnyFit, seed: int) -> AnyFit:
    """A search with so many factors that no column is left out for want of one."""
    sample.require_memory(FIRST_SIZE)
    fit, placed = (
        search(blank, FIRST_SIZE, seed, True),
        3 * FIRST_SIZE // 4,
    )  # with fewer, it had room
    while placed < fit.n_factors < MAX_AUTOMATIC_SIZE:
        placed = fit.n_factors
        sample.require_memory(2 * placed)
        more = with_loose_groups(fit, min(placed, MAX_AUTOMATIC_SIZE - placed), seed)
        fit = more if more.n_factors > placed else fit
    return fit


def _correlations(sample: Sample[AnyFit], fit: AnyFit) -> Correlations:
    reads_all = not sample.is_everything and is_affordable(len(fit.parents), sample.total_weight)
    return Correlations.of(sample.lines_of_all_rows(fit) if reads_all else fit.lines)


def _regrouped(fit: AnyFit, grouping: Grouping) -> AnyFit:
    """A fit of these groups. If they are those of `fit`, it keeps the states that it found."""
    members = members_of(grouping.parents, int(grouping.parents.max()) + 1)
    if is_same_grouping(members, fit.members):
        return fit
    start = fit.proposal(members, grouping.loadings[:, None])
    return fit.restarted(start, _SAMPLE_STEPS, _SAMPLE_TOLERANCE)


def _on_all_rows(sample: Sample[AnyFit], fit: AnyFit) -> AnyFit:
    return fit.restarted(fit.run.params, 1) if sample.is_everything else sample.on_all_rows(fit)


def _converged_by_tc(
    sample: Sample[AnyFit], fit: AnyFit, converged: Callable[[AnyFit], AnyFit]
) -> AnyFit:
    """All rows decide the parents and the parameters, by the layer's own TC."""
    fit = _on_all_rows(sample, fit)
    if not sample.is_everything:
        fit = reassign_by_affinity(fit, _ROUNDS_ON_ALL_ROWS)
    fit = converged(fit)
    final = reassign_by_mi(fit)
    return fit if final is fit else converged(final)


def _held_out_size(
    sample: Sample[AnyFit], limit: int, unit: float, seed: int
) -> tuple[int, Sizing]:
    parents: dict[int, Tensor] = {}

    def fold(held: np.ndarray) -> Callable[[int], HeldOut]:
        training = sample.blank(sample.weights - held)

        def attempt(size: int) -> HeldOut:
            sample.require_memory(size)
            fit = search(training, size, seed)
            parents.setdefault(fit.n_factors, fit.parents)
            return HeldOut(fit.run.tcs.numpy(), sample.pointwise_tc(fit, held), held[held > 0])

        return attempt

    parts = folds(sample.weights, seed, unit)[: sample.max_folds]
    size, curve = choose_size([fold(held) for held in parts], limit)
    others = curve.sort_values("tc", ascending=False)["n_factors"]
    return size, Sizing(curve, tuple(parents[other] for other in others if other not in (0, size)))
