"""Muraki's (1992) partial credit model of one scale, with a normal trait in each group."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from corexq.common.binning import bin_values
from corexq.common.roles import MAX_SCALE_POINTS

TRAITS = np.linspace(-4.5, 4.5, 37)  # as close together as a long scale can tell them apart
_BINS = 8  # of a continuous item, which keep 97% of its variance
_INNER_STEPS = 4  # on the items' own parameters, which cost little beside a pass over the rows
_LONGEST_STEP = 0.5
_STEEPEST = 6.0  # a copied item would go on for ever
_LEAST_LOGIT = -40  # far below, float32 has only numbers that are slow to multiply
_ROWS_AT_ONCE = 4_096  # whose posteriors stay in the cache


class Answers(NamedTuple):
    """Of rows that are sorted by group."""

    points: np.ndarray  # (n_items, n_points) each answer's standardised rank
    counts: np.ndarray  # (n_items, n_points)
    values: np.ndarray  # (n_items, n_rows) those ranks in float32, with 0 for a gap
    answered: np.ndarray  # the same shape and type, 0 or 1
    groups: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, items: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> "Answers":
        """From (n_items, n_rows) numbers with NaN for gaps."""
        levels = np.empty(items.shape, np.int8)  # -1 for a gap
        for own, numbers in zip(levels, items, strict=True):
            ranks, distinct = pd.factorize(numbers, sort=True, size_hint=MAX_SCALE_POINTS)
            if len(distinct) > MAX_SCALE_POINTS:
                ranks[ranks >= 0] = bin_values(ranks[ranks >= 0], _BINS)
            own[:] = ranks
        ranks = np.arange(levels.max() + 1)
        counts = np.array([np.bincount(own + 1, weights, len(ranks) + 1)[1:] for own in levels])
        shares = counts / counts.sum(1, keepdims=True).clip(min=1e-12)
        points = ranks - (shares @ ranks)[:, None]
        points /= np.sqrt((shares * points**2).sum(1, keepdims=True)).clip(min=1e-6)
        points = points.astype(np.float32)
        values = np.array(list(map(np.take, np.pad(points, ((0, 0), (0, 1))), levels)))
        return cls(points, counts, values, (levels >= 0).astype(np.float32), groups, weights)

    def by_group(self) -> dict[int, slice]:
        groups = np.arange(self.groups[0], self.groups[-1] + 2)
        spans = pairwise(self.groups.searchsorted(groups).tolist())
        return {group: slice(*own) for group, own in zip(groups.tolist(), spans, strict=False)}

    def parts(self) -> Iterator["Answers"]:
        for start in range(0, len(self.groups), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            yield Answers(self.points, self.counts, *(own[..., rows] for own in self[2:]))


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

    @cached_property
    def _odds(self) -> tuple[np.ndarray, np.ndarray]:
        """(n_items, n_points, n_traits) chances, and the logs of the sums that they came from."""
        return _softmax(
            self.offsets[:, :, None] + (self.slopes[:, None] * self.points)[:, :, None] * TRAITS
        )

    def curves(self) -> tuple[np.ndarray, np.ndarray]:
        """(n_items, n_traits) the mean and the variance of an answer."""
        points = self.points.astype(float)
        mean, square = (np.stack([points, points**2], 1) @ self._odds[0]).swapaxes(0, 1)
        return mean, square - mean**2

    def posterior(self, answers: Answers, used: np.ndarray) -> np.ndarray:
        """(n_traits, n_rows) in float32, from the items that a mask picks."""
        slopes, precisions = (self.slopes * used).astype(np.float32), 1 / self.variances
        sums = slopes @ answers.values + (self.means * precisions)[answers.groups]
        terms = np.vstack([sums, precisions[answers.groups], answers.answered], dtype=np.float32)
        curves = np.vstack([TRAITS, -(TRAITS**2) / 2, -self._odds[1] * used[:, None]])
        logits = curves.T.astype(np.float32) @ terms
        logits -= logits.max(0)
        odds = np.exp(logits.clip(_LEAST_LOGIT, 0, out=logits), out=logits)
        return np.multiply(odds, 1 / odds.sum(0), out=odds)

    def fitted(self, answers: Answers, used: np.ndarray, n_steps: int) -> "ItemResponses":
        """After EM on the items that a mask picks. The others stay as they are."""
        model = self
        for _ in range(n_steps):
            model = model._step(answers, used)
        return model

    def _step(self, answers: Answers, used: np.ndarray) -> "ItemResponses":
        posterior, weights = self.posterior(answers, used), answers.weights
        traits, squares = np.array([TRAITS, TRAITS**2], np.float32) @ posterior * weights
        sizes, first, second = (np.bincount(answers.groups, x) for x in (weights, traits, squares))
        variances = (second / sizes - (first / sizes) ** 2).clip(min=0.1)
        model = replace(self, means=first / sizes, variances=variances)
        rows = (answers.answered * weights.astype(np.float32)) @ posterior.T
        products = answers.values @ traits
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
            expected = np.einsum("ipt,it->ip", model._odds[0], rows)
            ratios = np.where(answers.counts * used[:, None] > 0, answers.counts, expected) + 1e-300
            model = replace(model, offsets=offsets + np.log(ratios / (expected + 1e-300)))
        return model


def _softmax(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along the middle axis, with the log of each sum."""
    highest = logits.max(1)
    odds = np.exp(logits - highest[:, None])
    sums = odds.sum(1)
    return odds / sums[:, None], np.log(sums) + highest
