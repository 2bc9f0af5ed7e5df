"""What is usual among the rows that a layer was fitted to, on the answers' own scale."""

from typing import NamedTuple

import numpy as np

from corexq.engine.tables.correlate import PairSums
from corexq.fitted.description import Description
from corexq.fitted.moments import ItemMoments, ItemSums, Moments
from corexq.fitted.runs import longest_runs, usual_runs
from corexq.inputs.sources import Source
from corexq.inputs.table.answer_values import AnswerValues
from corexq.inputs.table.profiling import Profiles
from corexq.stream.sampling import DenseRows

_MOST_PAIRED_COLUMNS = 500  # no questionnaire is longer, and the file grows with their square


class Norms(NamedTuple):
    items: ItemMoments
    pairs: Moments | None  # they tell `impute` what lies outside the factors
    usual_run: tuple[float, float]
    # For each column, the numbers that it offers; or the two ends and the step, which may be 0.
    choices: list[tuple[float, ...]]
    is_range: np.ndarray

    @classmethod
    def of(
        cls, source: Source, answers: AnswerValues, profiles: Profiles, found: Description
    ) -> "Norms":
        rows = source.chunks.map(lambda chunk: DenseRows(answers.values(chunk), chunk.weights))
        if len(found.groups) <= _MOST_PAIRED_COLUMNS:
            paired, runs = rows.sum(lambda part: (PairSums.of(*part), _runs(*part)))
            sums, pairs = ItemSums.within(paired, found), Moments.of_sums(paired)
        else:
            sums, runs = rows.sum(lambda part: (ItemSums.of(part, found), _runs(*part)))
            pairs = None
        items = ItemMoments.of(rows, found, sums)
        choices, own = [], list(profiles.usable.values())
        for profile in own:
            values = profile.values
            if profile.kind == "continuous":
                values = np.array([values[0], values[-1], not (values % 1).any()])
            choices.append(tuple(values.tolist()))
        is_range = np.array([profile.kind == "continuous" for profile in own])
        return cls(items, pairs, usual_runs(runs), choices, is_range)

    def with_runs_of(self, source: Source, answers: AnswerValues) -> "Norms":
        """Runs are those of the answers as given, which an allowance for covariates breaks up."""
        runs = source.chunks.sum(lambda chunk: _runs(answers.values(chunk), chunk.weights))
        return self._replace(usual_run=usual_runs(runs))

    def valid(self, place: int, values: np.ndarray) -> np.ndarray:
        """The nearest numbers that a column could hold."""
        if not self.is_range[place]:
            return np.array(self.choices[place])[nearest(np.array(self.choices[place]), values)]
        low, high, step = self.choices[place]
        return (values.round() if step else values).clip(low, high)


def nearest(choices: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.abs(values[:, None] - choices).argmin(1)


def _runs(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.bincount(longest_runs(values), weights, values.shape[1] + 1)
