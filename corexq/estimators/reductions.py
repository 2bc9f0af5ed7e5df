"""Lower bounds for many columns, from neighbours among a few functions of them.

No function of a variable says more than the variable does. A function that is fitted is always
applied to other rows than those it was fitted to.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import orthogonal_procrustes, solve_triangular
from scipy.sparse.csgraph import connected_components, depth_first_order, minimum_spanning_tree

from corexq.estimators.base import Estimator
from corexq.estimators.columns import Column, Variable, features, flatten
from corexq.estimators.ksg import KSG, NEIGHBOUR_COLUMNS
from corexq.estimators.linear import standardise
from corexq.estimators.result import Estimate
from corexq.estimators.screen import pair_evidence

_FOLDS = 5  # so that each function is fitted to most of the rows
_MOST_PREDICTORS = 500  # in one regression, whose time grows as the cube
_STANDARD_ERRORS = 4  # of a held-out correlation, which varies more than a plain one


@dataclass(frozen=True)
class Radii(Estimator):
    """KSG between the two variables' distances from their centres, which a shared scale links."""

    name = KSG.name

    def measure(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> Estimate:
        return KSG().measure([[radius(variable)] for variable in variables], given, rng)


@dataclass(frozen=True)
class Projections(Estimator):
    """KSG between the leading canonical variates of two variables. A narrow one stays whole."""

    name = KSG.name

    def measure(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> Estimate:
        most = max(NEIGHBOUR_COLUMNS // 2, NEIGHBOUR_COLUMNS - min(map(len, variables)))
        x, y = (standardise(features(variable)) for variable in variables)
        x, y = _held_out_variates(x, y, most, rng)
        linked = np.mean(standardise(x) * standardise(y), axis=0) * np.sqrt(len(x))
        if not (kept := np.flatnonzero(linked > _STANDARD_ERRORS)).size:
            return Estimate(0.0, self.name, 0.0)
        reduced = [
            variable if len(variable) <= len(kept) else _columns(variates[:, kept], rng)
            for variable, variates in zip(variables, (x, y), strict=True)
        ]
        return KSG().measure(reduced, given, rng)


@dataclass(frozen=True)
class Chain(Estimator):
    """Total correlation as what each column shares with one function of those before it.

    That function is its parent in Chow and Liu's (1968) tree or its regression on them all,
    whichever shows the stronger link.
    """

    name = KSG.name

    def measure(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> Estimate:
        columns = flatten(variables)
        evidence = pair_evidence(np.column_stack([column.scores for column in columns]))
        tree = minimum_spanning_tree(np.triu(evidence.max() + 1 - evidence, 1))
        order, parents = depth_first_order(tree, 0, directed=False)
        values = standardise(np.column_stack([columns[index].tied_scores() for index in order]))
        runs = np.array_split(values, -(-len(columns) // _MOST_PREDICTORS), axis=1)
        predictions = _columns(np.hstack([_held_out_predictions(run, rng) for run in runs]), rng)
        estimates = []
        for index, prediction in zip(order[1:], predictions[1:], strict=True):
            column, parent = columns[index], parents[index]
            # Judged among as many pairs as there are columns, though only this one is wanted.
            fitted = pair_evidence(np.column_stack([column.scores, prediction.scores]))[0, 1]
            fitted -= 2 * np.log(len(columns))
            if max(fitted, evidence[index, parent]) > 0:
                other = prediction if fitted > evidence[index, parent] else columns[parent]
                estimates.append(KSG().measure([[column], [other]], given, rng))
        return Estimate.weighted_sum(self.name, estimates)


@dataclass(frozen=True)
class Blocks(Estimator):
    """The sum over groups of columns that show no link with each other, each by `within`.

    It is 0 if all the columns make one group.
    """

    within: Estimator

    name = KSG.name

    def measure(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> Estimate:
        scores = np.column_stack([column.scores for column in flatten(variables)])
        n_blocks, labels = connected_components(pair_evidence(scores) > 0, directed=False)
        block_of = dict(zip(flatten(variables), labels, strict=True))
        estimates = []
        for block in np.flatnonzero(np.bincount(labels) > 1) if n_blocks > 1 else ():
            inside = [[c for c in variable if block_of[c] == block] for variable in variables]
            if len(inside := [variable for variable in inside if variable]) > 1:
                estimates.append(self.within.measure(inside, given, rng))
        name = max(estimates, key=float).estimator if estimates else self.name
        return Estimate.weighted_sum(name, estimates)


def linked_columns(variables: Sequence[Variable]) -> list[Variable]:
    """Of each of two variables, the columns that show a link with a column of the other."""
    x, y = variables
    linked = pair_evidence(np.column_stack([c.scores for c in (*x, *y)]))[: len(x), len(x) :] > 0
    rows, columns = (np.unique(places) for places in np.nonzero(linked))
    return [[x[row] for row in rows], [y[column] for column in columns]]


def radius(variable: Variable) -> Column:
    """Each row's distance from the centre, among normal scores. A lone column stays as it is."""
    if len(variable) == 1:
        return variable[0]
    squares = np.sum(standardise(features(variable)) ** 2, axis=1)
    return Column("radius", squares, False, variable[0].seed + 1)


def _columns(values: np.ndarray, rng: np.random.Generator) -> list[Column]:
    return [Column("fit", each, False, int(rng.integers(2**62))) for each in values.T]


def _folds(n_rows: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The mask of each fold's training rows."""
    fold = rng.permutation(n_rows) % _FOLDS
    return (fold != held_out for held_out in range(_FOLDS))


def _held_out_variates(
    x: np.ndarray, y: np.ndarray, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The leading canonical variates, each row's from the other folds, turned to agree."""
    size = min(most, x.shape[1], y.shape[1], len(x) // 2)
    variates, first = np.empty((2, len(x), size)), None
    for training in _folds(len(x), rng):
        a, b = _whitened(x, training), _whitened(y, training)
        left, _, right = np.linalg.svd(a[training].T @ b[training], full_matrices=False)
        both = np.array([a @ left[:, :size], b @ right[:size].T])
        first = both if first is None else first
        turn = orthogonal_procrustes(both.reshape(-1, size), first.reshape(-1, size))[0]
        variates[:, ~training] = both[:, ~training] @ turn
    return variates[0], variates[1]


def _whitened(values: np.ndarray, training: np.ndarray) -> np.ndarray:
    """All rows on the training rows' principal axes, damped where few rows support them."""
    _, lengths, axes = np.linalg.svd(values[training], full_matrices=False)
    return values @ axes.T / np.sqrt(lengths**2 + values.shape[1])


def _held_out_predictions(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each column's ridge regression on those before it, from the other folds."""
    predictions, width = np.empty_like(values), values.shape[1]
    for training in _folds(len(values), rng):
        root = np.linalg.cholesky(values[training].T @ values[training] + width * np.eye(width))
        innovations = solve_triangular(root, values[~training].T, lower=True)
        predictions[~training] = (np.tril(root, -1) @ innovations).T
    return predictions
