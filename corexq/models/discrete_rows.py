"""What a layer of discrete factors says about each row of a chunk."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch

from corexq.analysis.short_form import PartScorer
from corexq.engine.curves.readout import CurveSums
from corexq.engine.discrete.layer import DiscreteLayer
from corexq.inputs.sources import Chunk
from corexq.inputs.table.encoding import Encoder
from corexq.models.curves import Curves
from corexq.models.tabular import TableModel
from corexq.stream.batch import Batch


class DiscreteRows(TableModel):
    """The side of `CorEx` that reads rows. A factor's curve, if it has one, has the last word."""

    _layer: DiscreteLayer
    _encoder: Encoder
    _curves: Curves

    def _batch(self, chunk: Chunk) -> Batch:
        return self._encoder.batch(chunk, self.device)

    def _scores_and_errors(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        scores, errors = self._layer.scores(self._batch(chunk))
        return self._curves.scores(chunk, _by_row(scores), _by_row(errors))

    def _pointwise(self, chunk: Chunk) -> np.ndarray:
        return self._curves.pointwise(chunk, _by_row(self._layer.inference(self._batch(chunk))[1]))

    def _posterior(self, chunk: Chunk) -> np.ndarray:
        return self._curves.posterior(chunk, _by_row(self._layer.inference(self._batch(chunk))[0]))

    def _states(self, chunk: Chunk) -> np.ndarray:
        batch = self._batch(chunk)
        states = self._curves.posterior(chunk, _by_row(self._layer.inference(batch)[0])).argmax(2)
        return np.where(np.isnan(_by_row(self._layer.scores(batch)[1])), -1, states)

    def _upward(self, chunk: Chunk) -> np.ndarray:
        states = self._states(chunk)
        return np.where(states < 0, np.nan, states)

    def _excess_surprise(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        excess, variance = self._layer.excess_surprise(self._batch(chunk))
        return self._curves.excess_surprise(chunk, _by_row(excess), _by_row(variance))

    def _is_unknown(self, chunk: Chunk) -> np.ndarray:
        return self._encoder.levels(chunk) == 0

    def _cell_levels(self, chunk: Chunk) -> np.ndarray:
        return self._encoder.levels(chunk) + self._layer.layout.starts.numpy()

    def _terms(self, chunk: Chunk) -> np.ndarray:
        return self._curves.terms(
            chunk, self._layer.score_weights.numpy()[self._cell_levels(chunk), 0]
        )

    def _part_scorers(self) -> Mapping[int, PartScorer]:
        return {j: own.curve.scores_from for j, own in self._curves.factors.items()}

    def _curve_sums(self, chunk: Chunk) -> CurveSums:
        posterior = self._posterior(chunk)
        states = {j: posterior[:, j] for j in self._curves.factors}
        levels, scored = self._cell_levels(chunk), self._scores_and_errors(chunk)
        return CurveSums.of(self._layer, levels, chunk.weights, states, *scored)

    def _coefficients(self) -> pd.DataFrame:
        """Alpha and omega are those of a sum of the answers, which says little of a curve."""
        table = super()._coefficients()
        table.iloc[list(self._curves.factors)] = np.nan
        return table

    def _oddness(self, chunk: Chunk) -> np.ndarray:
        states = np.pad(self._states(chunk), ((0, 0), (0, 1)))[:, self._description.groups]
        chances = self._layer.conditionals.numpy()[self._cell_levels(chunk), states]
        return self._curves.oddness(chunk, -np.log(np.where(chances > 0, chances, np.nan)))


def _by_row(values: torch.Tensor) -> np.ndarray:
    """The engine's arrays have rows last; users' have them first."""
    return values.movedim(-1, 0).to("cpu", torch.float64).numpy()
