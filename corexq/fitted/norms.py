"""What is usual among the rows that a layer was fitted to, on the answers' own scale."""

from typing import NamedTuple

import numpy as np

from corexq.engine.correlated.correlations import PairSums
from corexq.fitted.runs import longest_runs, usual_runs
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.answer_values import AnswerValues
from corexq.inputs.table.profiling import Profiles

MOST_COLUMNS = 500  # no questionnaire is longer, and the file grows with their square


class Moments(NamedTuple):
    """Each covariance rests on the rows that answer both columns, as in R's psych."""

    counts: np.ndarray  # (n_columns, n_columns)
    means: np.ndarray  # (n_columns,)
    covariance: np.ndarray  # NaN for a pair with under two joint answers

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> "Moments":
        """From (n_rows, n_columns) values with NaN for gaps."""
        return cls.of_sums(PairSums.of(values, weights))

    @classmethod
    def of_sums(cls, sums: PairSums) -> "Moments":
        counts = np.broadcast_to(sums.counts, sums.products.shape).copy()
        means = sums.firsts / counts.clip(min=1e-9)
        scatter = sums.products - counts * means * means.T
        covariance = np.where(counts > 1, scatter / (counts - 1).clip(min=1e-9), np.nan)
        return cls(counts, np.where(counts.diagonal() > 0, means.diagonal(), np.nan), covariance)

    @property
    def spreads(self) -> np.ndarray:
        return np.sqrt(self.covariance.diagonal().clip(min=0))

    @property
    def correlations(self) -> np.ndarray:
        """0 where they are not known."""
        spreads = self.spreads.clip(min=1e-12)
        return np.nan_to_num(self.covariance / spreads / spreads[:, None]).clip(-1, 1)

    def keyed(self, columns: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """Some columns' covariance, with reversed ones turned round.

        A pair that was never asked together is taken to covary as the others do on average.
        """
        block = self.covariance[np.ix_(columns, columns)] * signs * signs[:, None]
        known = block[~np.eye(len(block), dtype=bool) & ~np.isnan(block)]
        return np.nan_to_num(block, nan=known.mean() if len(known) else 0)


class Norms(NamedTuple):
    moments: Moments
    usual_run: tuple[float, float]
    # For each column, the numbers that it offers; or the two ends and the step, which may be 0.
    choices: list[tuple[float, ...]]
    is_range: np.ndarray

    @classmethod
    def of(cls, source: Source, answers: AnswerValues, profiles: Profiles) -> "Norms":
        sums, runs = source.chunks.sum(_sums, answers)
        choices, own = [], list(profiles.usable.values())
        for profile in own:
            values = profile.values
            if profile.kind == "continuous":
                values = np.array([values[0], values[-1], not (values % 1).any()])
            choices.append(tuple(values.tolist()))
        is_range = np.array([profile.kind == "continuous" for profile in own])
        return cls(Moments.of_sums(sums), usual_runs(runs), choices, is_range)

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


def _sums(chunk: Chunk, answers: AnswerValues) -> tuple[PairSums, np.ndarray]:
    values = answers.values(chunk)
    return PairSums.of(values, chunk.weights), _runs(values, chunk.weights)


def _runs(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.bincount(longest_runs(values), weights, values.shape[1] + 1)
