"""Muraki's (1992) partial credit model of one scale, with a normal trait in each group."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from corexq.common.binning import bin_values
from corexq.common.roles import MAX_SCALE_POINTS

TRAITS = np.linspace(-4.5, 4.5, 37)  # as close together as a long scale can tell them apart
_BINS = 8  # of a continuous item, which keep 97% of its variance
_INNER_STEPS = 4  # on the items' own parameters, which cost little beside a pass over the rows
_LONGEST_STEP = 0.5
_STEEPEST = 6.0  # a copied item would go on for ever


class Answers(NamedTuple):
    points: np.ndarray  # (n_items, n_points) each answer's standardised rank
    counts: np.ndarray  # (n_items, n_points)
    values: np.ndarray  # (n_rows, n_items) those ranks, with 0 for a gap
    answered: np.ndarray  # the same shape, 0 or 1
    groups: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, items: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> "Answers":
        """From (n_rows, n_items) numbers with NaN for gaps."""
        answered, levels = ~np.isnan(items), np.zeros(items.shape, np.intp)
        for i, known in enumerate(answered.T):
            distinct, ranks = np.unique(items[known, i], return_inverse=True)
            levels[known, i] = (
                ranks if len(distinct) <= MAX_SCALE_POINTS else bin_values(ranks, _BINS)
            )
        ranks, answered = np.arange(levels.max() + 1), answered.astype(float)
        counts = np.array([weights @ (answered * (levels == rank)) for rank in ranks]).T
        shares = counts / counts.sum(1, keepdims=True).clip(min=1e-12)
        points = ranks - (shares @ ranks)[:, None]
        points /= np.sqrt((shares * points**2).sum(1, keepdims=True)).clip(min=1e-6)
        values = points[np.arange(len(points)), levels] * answered
        return cls(points, counts, values, answered, groups, weights)


@dataclass(frozen=True)
class ItemResponses:
    points: np.ndarray
    offsets: np.ndarray  # (n_items, n_points) log-odds at a trait of 0
    slopes: np.ndarray  # (n_items,)
    means: np.ndarray  # (n_groups,) of the trait
    variances: np.ndarray

    @classmethod
    def start(cls, answers: Answers, loadings: np.ndarray) -> "ItemResponses":
        slopes = loadings / (1 - loadings**2).clip(min=0.3)
        offsets = np.log(answers.counts.clip(min=1e-30))
        n_groups = answers.groups.max() + 1
        return cls(answers.points, offsets, slopes, np.zeros(n_groups), np.ones(n_groups))

    @property
    def logits(self) -> np.ndarray:
        """(n_items, n_points, n_traits)"""
        return self.offsets[:, :, None] + (self.slopes[:, None] * self.points)[:, :, None] * TRAITS

    def curves(self) -> tuple[np.ndarray, np.ndarray]:
        """(n_items, n_traits) the mean and the variance of an answer."""
        chances = softmax(self.logits, 1)
        mean = np.einsum("ipt,ip->it", chances, self.points)
        return mean, np.einsum("ipt,ip->it", chances, self.points**2) - mean**2

    def posterior(self, answers: Answers, used: np.ndarray) -> np.ndarray:
        """(n_rows, n_traits) from the items that a mask picks."""
        priors = -((TRAITS - self.means[:, None]) ** 2) / (2 * self.variances[:, None])
        evidence = np.outer(answers.values @ (self.slopes * used), TRAITS) + priors[answers.groups]
        evidence -= answers.answered @ (logsumexp(self.logits, 1) * used[:, None])
        return softmax(evidence, 1)

    def fitted(self, answers: Answers, used: np.ndarray, n_steps: int) -> "ItemResponses":
        """After EM on the items that a mask picks. The others stay as they are."""
        model = self
        for _ in range(n_steps):
            model = model._step(answers, used)
        return model

    def _step(self, answers: Answers, used: np.ndarray) -> "ItemResponses":
        posterior = self.posterior(answers, used) * answers.weights[:, None]
        sizes, first, second = (
            np.bincount(answers.groups, posterior @ TRAITS**k) for k in range(3)
        )
        variances = (second / sizes - (first / sizes) ** 2).clip(min=0.1)
        model = replace(self, means=first / sizes, variances=variances)
        rows, products = answers.answered.T @ posterior, answers.values.T @ (posterior @ TRAITS)
        for _ in range(_INNER_STEPS):
            mean, variance = model.curves()
            moments = [(rows * variance) @ TRAITS**k + 1e-9 for k in range(3)]
            # The slope turns about the trait at which the item tells most, so the offsets can stay.
            pivot = moments[1] / moments[0]
            gradient = products - (rows * mean) @ TRAITS + pivot * (rows * mean).sum(1)
            step = (gradient / (moments[2] - pivot * moments[1])).clip(
                -_LONGEST_STEP, _LONGEST_STEP
            )
            step = used * ((model.slopes + step).clip(-_STEEPEST, _STEEPEST) - model.slopes)
            offsets = model.offsets - (step * pivot)[:, None] * self.points
            model = replace(model, slopes=model.slopes + step, offsets=offsets)
            expected = np.einsum("ipt,it->ip", softmax(model.logits, 1), rows)
            ratios = np.where(answers.counts * used[:, None] > 0, answers.counts, expected) + 1e-300
            model = replace(model, offsets=offsets + np.log(ratios / (expected + 1e-300)))
        return model
