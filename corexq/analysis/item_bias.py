"""Items that differ by group at the same level of their factor: I(item; group | factor).

An observed score is noisy and items are curved, so a regression on it would mistake a true
difference between the groups for bias. Each item gets a score test within a model of item
responses instead, and biased items leave that model one by one.
"""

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
    rows, groups = codes >= 0, layer.description.groups
    sample = sample.take(rows)
    values = answers_of(layer, X)[rows] * layer.description.keying
    found = np.full((values.shape[1], 3), [np.nan, np.nan, 0])
    circular = circular_factors(Hierarchy((layer,)), 1, X, variables, named)
    for j in range(layer.n_factors):
        if j in circular:
            continue
        own = groups == j
        found[own] = scale_bias(values[:, own], codes[rows], sample)
    mi, p_value, matters = found.T
    q_value, tested = p_value.copy(), ~np.isnan(p_value)
    q_value[tested] = false_discovery_control(p_value[tested]) if tested.any() else []
    flagged = (matters > 0) & (q_value < FALSE_DISCOVERY_RATE)
    table = {"factor": groups, "mi": mi, "p_value": p_value, "q_value": q_value, "flagged": flagged}
    return pd.DataFrame(table, layer.columns.usable_index())


def scale_bias(items: np.ndarray, groups: np.ndarray, sample: Sample) -> list[Bias]:
    """For the (n_rows, n_items) keyed items of one factor, with NaN for gaps."""
    n_items, has_answer = items.shape[1], ~np.isnan(items).all(1)
    large = (
        np.bincount(groups, has_answer * (sample.weights if sample.are_counts else 1))
        >= FEWEST_ROWS
    )
    if n_items < 3 or large.sum() < 2:  # two items cannot tell which of them is off
        return [_UNTESTED] * n_items
    rows = large[groups] & has_answer
    sample = sample.take(rows)
    answers = Answers.of(items[rows], (large.cumsum() - 1)[groups[rows]], sample.weights)
    part, anchors = _part_of(answers), np.ones(n_items, dtype=bool)
    related = Moments.of(part.values, part.weights).correlations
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
    values, answered, groups, weights = (part[rows] for part in answers[2:])
    counts = [weights @ (answered * (values == points)) for points in answers.points.T]
    # An answer that these rows lack must stay possible.
    rare = np.where(answers.counts > 0, 1e-3 * weights.mean(), 0)
    return Answers(answers.points, np.transpose(counts) + rare, values, answered, groups, weights)


def _tests(
    model: ItemResponses, answers: Answers, anchors: np.ndarray, sample: Sample
) -> list[Bias]:
    shared, (means, variances) = model.posterior(answers, anchors), model.curves()
    centres, found = model.means[answers.groups], []
    for i, is_anchor in enumerate(anchors):
        with_own = anchors | (np.arange(len(anchors)) == i)
        posterior = shared if is_anchor else model.posterior(answers, with_own)
        curves = [TRAITS, TRAITS**2, means[i], means[i] * TRAITS]
        trait, square, mean, product, *told = (
            np.stack([*curves, *(variances[i] * TRAITS**k for k in range(3))]) @ posterior.T
        )
        own, answered = answers.values[:, i], answers.answered[:, i]
        spread = square - 2 * centres * trait + centres**2 - model.variances[answers.groups]
        # The scores for the item's level and slope, then for the trait's mean and variance.
        scores = [
            (own - mean) * answered,
            (own * trait - product) * answered,
            trait - centres,
            spread,
        ]
        found.append(_bias(np.array(scores), np.array(told) * answered, answered, answers, sample))
    return found


def _bias(
    scores: np.ndarray, told: np.ndarray, answered: np.ndarray, answers: Answers, sample: Sample
) -> Bias:
    """Neyman's (1959) test that the groups share the item's level and slope.

    `told` is what each row would say of those, if its trait were known.
    """

    def totals(terms: np.ndarray, power: int = 1) -> np.ndarray:
        weighted = terms.reshape(-1, len(answered)) * answers.weights**power
        sums = np.array([np.bincount(answers.groups, each) for each in weighted])
        return sums.T.reshape(-1, *terms.shape[:-1])

    tested = totals(answered[None], int(sample.are_counts))[:, 0] >= FEWEST_ROWS
    complete = totals(told[[[0, 1], [1, 2]]])
    if tested.sum() < 2 or complete[tested, 0, 0].min() < 1e-6:
        return _UNTESTED
    products = totals(scores[:, None] * scores)
    explained = products[:, :2, 2:] @ np.linalg.pinv(products[:, 2:, 2:])
    efficient = scores[:2] - np.einsum("rab,br->ar", explained[answers.groups], scores[2:])
    information, complete = totals(efficient[:, None] * efficient)[tested], complete[tested]
    floors = _shortfalls(information, complete)
    information += floors
    inverses = np.linalg.inv(information)
    errors = inverses
    if not sample.are_counts:
        typical = (answers.weights @ answers.weights) / answers.weights.sum()
        scatter = totals(efficient[:, None] * efficient, 2)[tested] + typical * floors
        errors = inverses @ scatter @ inverses
    effects = np.einsum("gab,gb->ga", inverses, totals(efficient)[tested])
    precisions, freedom = np.linalg.inv(errors), 2 * (tested.sum() - 1)
    statistic, effect = _disagreement(effects, precisions), DesignEffect(1.0, freedom, freedom)
    if sample.clusters is not None:
        # Each group's effects are the mean of these over its rows.
        slopes = np.zeros((len(tested), 2, 2))
        slopes[tested] = inverses * np.bincount(answers.groups, sample.weights)[tested, None, None]
        terms = np.einsum("rab,br->ra", slopes[answers.groups], efficient)
        spread = GroupErrors.of(sample, terms, answers.groups, len(tested))
        if (is_spread := spread.has_error[tested]).sum() < 2:
            return _UNTESTED
        effects, precisions, complete = (x[is_spread] for x in (effects, precisions, complete))
        statistic = _disagreement(effects, precisions)
        effect = spread.design_effect(tested & spread.has_error, precisions)
    # In nats, less the share of it that chance gives.
    mi = _disagreement(effects, complete) / 2 / (answered @ answers.weights)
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
