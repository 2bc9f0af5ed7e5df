"""Items that differ by group at the same level of their factor: I(item; group | factor).

An observed score is noisy and items are curved, so a regression on it would mistake a true
difference between the groups for bias. Each item gets a score test within a model of item
responses instead, and biased items leave that model one by one.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from corexq.analysis.answers import answers_of
from corexq.analysis.circularity import circular_factors
from corexq.analysis.design_errors import DesignEffect, GroupErrors
from corexq.analysis.item_response import TRAITS, Answers, ItemResponses
from corexq.analysis.items import loadings_of
from corexq.fitted.hierarchy import Hierarchy
from corexq.fitted.moments import Moments
from corexq.fitted.table import TableLayer
from corexq.inputs.design import Design, Sample
from corexq.inputs.groupings import read_groups
from corexq.stream.threads import sparing_threads

FALSE_DISCOVERY_RATE = 0.01
FEWEST_ROWS = 20  # a smaller group's slope is too wild for a large-sample test
# With many rows any bias is significant. This is that of a typical item on which two equal groups
# differ by a tenth of its standard deviation.
_NEGLIGIBLE = 0.002
_FITTED_ROWS = 2_500  # of each group; the test allows for what error that leaves in the model
_FIRST_STEPS, _LATER_STEPS = 20, 6
_ROUNDING = 1e-10  # the share of a variance that float32 posteriors cannot show


class Bias(NamedTuple):
    mi: float
    p_value: float
    matters: bool


_UNTESTED = Bias(np.nan, np.nan, False)


@sparing_threads()
def item_bias(
    layer: TableLayer,
    X: Any,
    by: Any,
    sample_weight: Any = None,
    survey_weight: Any = None,
    design: Design | None = None,
) -> pd.DataFrame:
    """A row per usable column."""
    sample = layer.columns.sample_of(X, sample_weight, survey_weight, design)
    codes, labels, variables, named, _ = read_groups(X, by, sample.weights, layer.columns.cells)
    if len(labels) < 2:
        raise ValueError(f"item_bias needs at least two groups, and by gives {len(labels)}.")
    rows, groups = codes.argsort(kind="stable")[(codes < 0).sum() :], layer.description.groups
    sample, values = sample.take(rows), answers_of(layer, X).T
    found = np.full((len(values), 3), [np.nan, np.nan, 0])
    circular = circular_factors(Hierarchy((layer,)), 1, X, variables, named)
    for j in range(layer.n_factors):
        if j in circular:
            continue
        own = groups == j
        keyed = values[own].take(rows, 1) * layer.description.keying[own, None]
        found[own] = scale_bias(keyed, codes[rows], sample)
    mi, p_value, matters = found.T
    q_value, tested = p_value.copy(), ~np.isnan(p_value)
    q_value[tested] = false_discovery_control(p_value[tested]) if tested.any() else []
    flagged = (matters > 0) & (q_value < FALSE_DISCOVERY_RATE)
    table = {"factor": groups, "mi": mi, "p_value": p_value, "q_value": q_value, "flagged": flagged}
    return pd.DataFrame(table, layer.columns.usable_index())


def scale_bias(items: np.ndarray, groups: np.ndarray, sample: Sample) -> list[Bias]:
    """For the (n_items, n_rows) keyed items of one factor. Rows are sorted by group."""
    n_items, has_answer = len(items), ~np.isnan(items).all(0)
    large = (
        np.bincount(groups, has_answer * (sample.weights if sample.are_counts else 1))
        >= FEWEST_ROWS
    )
    if n_items < 3 or large.sum() < 2:  # two items cannot tell which of them is off
        return [_UNTESTED] * n_items
    if not (rows := large[groups] & has_answer).all():
        sample, items, groups = sample.take(rows), items.compress(rows, 1), groups[rows]
    answers = Answers.of(items, (large.cumsum() - 1)[groups], sample.weights)
    part, anchors = _part_of(answers), np.ones(n_items, dtype=bool)
    related = Moments.of(part.values.T, part.weights).correlations
    loadings = loadings_of(related.diagonal(), related.sum(1) - related.diagonal())
    model = ItemResponses.start(part, loadings).fitted(part, anchors, _FIRST_STEPS)
    while True:
        found = _tests(model, answers, anchors, sample)
        is_sure = [bias.matters and bias.p_value * n_items < FALSE_DISCOVERY_RATE for bias in found]
        suspects = anchors * is_sure * np.nan_to_num([bias.mi for bias in found])
        if not suspects.any() or anchors.sum() - 1 < max(n_items / 2, 2):
            return found
        anchors[suspects.argmax()] = False
        model = model.fitted(part, anchors, _LATER_STEPS)


def _part_of(answers: Answers) -> Answers:
    """Some rows of each group, and the counts of their answers."""
    chances = (_FITTED_ROWS / np.bincount(answers.groups))[answers.groups]
    rows = np.random.default_rng(0).random(len(chances)) < chances
    values, answered, groups, weights = (part.compress(rows, -1) for part in answers[2:])
    counts = [(answered * (values == points[:, None])) @ weights for points in answers.points.T]
    # An answer that these rows lack must stay possible.
    rare = np.where(answers.counts > 0, 1e-3 * weights.mean(), 0)
    return Answers(answers.points, np.transpose(counts) + rare, values, answered, groups, weights)


def _tests(
    model: ItemResponses, answers: Answers, anchors: np.ndarray, sample: Sample
) -> list[Bias]:
    found, everyone = [_UNTESTED] * len(anchors), np.arange(len(anchors))
    for items in (everyone[anchors], *everyone[~anchors, None]):
        used = anchors | np.isin(everyone, items)
        for i, (scores, complete) in zip(items, _scores(model, answers, used, items), strict=True):
            found[i] = _bias(scores, complete, answers.answered[i], answers, sample)
    return found


def _scores(
    model: ItemResponses, answers: Answers, used: np.ndarray, items: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each item's (4, n_rows) scores: for its level and slope, and the trait's mean and variance.

    With them goes each group's information on the first two, if the rows' traits were known.
    """
    means, variances = (own[items] for own in model.curves())
    curves = np.vstack([TRAITS, TRAITS**2, means, means * TRAITS], dtype=np.float32)
    expected, seen = [], np.zeros((len(model.means), len(items), len(TRAITS)))
    for part in answers.parts():
        posterior, weighted = model.posterior(part, used), part.answered[items] * part.weights
        expected.append(curves @ posterior)
        for group, rows in part.by_group().items():
            seen[group] += weighted[:, rows].astype(np.float32) @ posterior[:, rows].T
    trait, square, *of_items = np.hstack(expected)
    complete = ((seen * variances) @ TRAITS[:, None] ** np.arange(3))[:, :, [[0, 1], [1, 2]]]
    centres, scores = model.means[answers.groups], np.empty((4, len(trait)))
    scores[2] = trait - centres
    scores[3] = square - 2 * centres * trait + centres**2 - model.variances[answers.groups]
    for at, i in enumerate(items):
        own, answered = answers.values[i], answers.answered[i]
        scores[0] = (own - of_items[at]) * answered
        scores[1] = (own * trait - of_items[len(items) + at]) * answered
        yield scores, complete[:, at]


def _bias(
    scores: np.ndarray, complete: np.ndarray, answered: np.ndarray, answers: Answers, sample: Sample
) -> Bias:
    """Neyman's (1959) test that the groups share the item's level and slope."""
    groups, weighted = list(answers.by_group().values()), scores * answers.weights

    def totals(terms: np.ndarray) -> np.ndarray:
        return np.add.reduceat(terms, [rows.start for rows in groups], axis=-1, dtype=float).T

    def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.array([left[:, rows] @ right[:, rows].T for rows in groups])

    sizes = totals(answered * answers.weights)
    tested = (sizes if sample.are_counts else totals(answered)) >= FEWEST_ROWS
    if tested.sum() < 2 or complete[tested, 0, 0].min() < 1e-6:
        return _UNTESTED
    joint = products(weighted, scores)
    # What takes a row's scores to the efficient ones: the item's, less what the trait's explain.
    efficient = np.zeros((len(groups), 2, 4)) + np.eye(2, 4)
    efficient[:, :, 2:] = -joint[:, :2, 2:] @ np.linalg.pinv(joint[:, 2:, 2:], _ROUNDING)
    information, complete = (efficient @ joint @ efficient.mT)[tested], complete[tested]
    floors = _shortfalls(information, complete)
    information += floors
    inverses = np.linalg.inv(information)
    errors = inverses
    if not sample.are_counts:
        typical = (answers.weights @ answers.weights) / answers.weights.sum()
        scatter = (efficient @ products(weighted, weighted) @ efficient.mT)[tested]
        errors = inverses @ (scatter + typical * floors) @ inverses
    effects = np.einsum("gab,gb->ga", inverses @ efficient[tested], totals(weighted)[tested])
    precisions, freedom = np.linalg.inv(errors), 2 * (tested.sum() - 1)
    statistic, effect = _disagreement(effects, precisions), DesignEffect(1.0, freedom, freedom)
    if sample.clusters is not None:
        # Each group's effects are the mean of these over its rows.
        slopes = np.zeros((len(tested), 2, 2))
        slopes[tested] = inverses * np.bincount(answers.groups, sample.weights)[tested, None, None]
        terms = np.hstack(
            [own @ scores[:, rows] for own, rows in zip(slopes @ efficient, groups, strict=True)]
        ).T
        spread = GroupErrors.of(sample, terms, answers.groups, len(tested))
        if (is_spread := spread.has_error[tested]).sum() < 2:
            return _UNTESTED
        effects, precisions, complete = (x[is_spread] for x in (effects, precisions, complete))
        statistic = _disagreement(effects, precisions)
        effect = spread.design_effect(tested & spread.has_error, precisions)
    # In nats, less the share of it that chance gives.
    mi = _disagreement(effects, complete) / 2 / sizes.sum()
    mi *= max(1 - effect.n_contrasts * effect.inflation / max(statistic, 1e-12), 0)
    return Bias(mi, effect.p_value(statistic), mi >= _NEGLIGIBLE)


def _shortfalls(information: np.ndarray, complete: np.ndarray) -> np.ndarray:
    """What each group's information lacks of the usual share of `complete`, in any direction.

    A group in which hardly anyone gives a rare answer would look as if it were known exactly.
    """
    roots = np.linalg.cholesky(complete + 1e-9 * np.eye(2))
    shares = np.linalg.solve(roots, np.linalg.solve(roots, information).mT)
    gaps, axes = np.linalg.eigh(np.average(shares, 0, complete[:, 0, 0]) - shares)
    return roots @ (axes * gaps.clip(min=1e-6)[:, None]) @ axes.mT @ roots.mT


def _disagreement(effects: np.ndarray, precisions: np.ndarray) -> float:
    common = np.linalg.solve(precisions.sum(0), np.einsum("gab,gb->a", precisions, effects))
    return float(np.einsum("ga,gab,gb", effects - common, precisions, effects - common))
