"""What each factor and each cell adds to how unlikely a row is.

Bins make every value equally likely, and a row that is extreme in all its columns the likeliest of
all. So measurements are judged on their own scale, by a Gaussian model of the same factors.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from corexq.engine.tables.pattern import FactorModel
from corexq.fitted.factors import GaussianFactors
from corexq.fitted.table import TableLayer
from corexq.inputs.sources import Chunk

_DECILES = ndtri(np.arange(0.05, 1, 0.1))  # their middles, which a few outliers do not move
_WIDEST = 20  # standard deviations in a column's range, which is all the scale that a flat one has
_LEAST_NOISE = 0.02


@dataclass(frozen=True)
class Surprise:
    layer: TableLayer
    by_rank: bool = False  # whether an extreme measurement is to be no stranger than a high one

    def excess(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        """Minus the log-likelihood less its expectation, and its variance, over answered cells.

        Both are (n_rows, n_factors + 1); the last column is for the unattached columns.
        """
        factors, count = self.layer.factors, self.layer.n_factors + 1
        distances, members = self._distances(chunk), np.eye(count)[self._parents]
        excess, variance = (
            np.nan_to_num(distances - 1) @ members / 2,
            ~np.isnan(distances) @ members / 2,
        )
        if isinstance(factors, GaussianFactors):
            return excess, variance
        of_answers = factors.excess_surprise(chunk, without=self._places)
        return excess + of_answers[0], variance + of_answers[1]

    def oddness(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_usable) how unlikely each cell is given its row's factors; NaN if missing."""
        if isinstance(factors := self.layer.factors, GaussianFactors):
            return self._distances(chunk) / 2
        oddness = factors.oddness(chunk)
        oddness[:, self._places] = self._distances(chunk) / 2
        return oddness

    def _distances(self, chunk: Chunk) -> np.ndarray:
        layer, (places, centres, scales) = self.layer, self._measurements
        values = np.empty((len(chunk.weights), len(layer.columns.usable)))
        if isinstance(layer.factors, GaussianFactors):
            values = layer.factors.reader.scores(chunk, bounded=self.by_rank)
        cells = layer.columns.cells.floats(chunk, layer.columns.usable[places])
        values[:, places] = ((cells - centres) / scales).clip(-1e9, 1e9)
        return self._model.distances(values[:, self._places]) if len(self._places) else cells

    @cached_property
    def _measurements(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Their places, centres and scales. A column that does not rise with its factor is none."""
        layer, found = self.layer, self.layer.description
        is_straight = ~np.isin(found.groups, list(layer.factors.part_scorers))
        is_straight &= found.directed | (found.groups < 0)
        densities = layer.densities.by_place if layer.densities and not self.by_rank else {}
        own = {c: each for c, each in densities.items() if is_straight[c] and not each.is_listed}
        deciles = np.reshape(
            [each.value_at(_DECILES) for each in own.values()], (-1, len(_DECILES))
        )
        least = np.array([np.ptp(each.values) / _WIDEST for each in own.values()])
        scales = np.maximum(deciles.std(1) / _DECILES.std(), least)
        return np.array(list(own), np.intp), deciles.mean(1), scales

    @cached_property
    def _places(self) -> np.ndarray:
        """The columns that the Gaussian model judges."""
        is_linear = isinstance(self.layer.factors, GaussianFactors)
        return np.arange(len(self.layer.columns.usable)) if is_linear else self._measurements[0]

    @property
    def _parents(self) -> np.ndarray:
        return self.layer.description.groups[self._places]

    @cached_property
    def _model(self) -> FactorModel:
        whole = self.layer.congeneric()
        noises = whole.noises[self._places].clip(min=_LEAST_NOISE)
        return FactorModel(whole.pattern[self._places], whole.between, noises)
