"""The parameters of a table's factors, discrete or Gaussian, and what they say of each row.

Both kinds have the same methods, which the first documents.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import torch
from scipy.special import ndtri

from corexq.engine.tables.gaussian.layer import GaussianLayer
from corexq.engine.tables.gaussian.table import Block
from corexq.engine.tables.states.branches import Beliefs
from corexq.engine.tables.states.layer import DiscreteLayer
from corexq.fitted.curves import Curves
from corexq.fitted.pattern import Pattern
from corexq.inputs.sources import Chunk
from corexq.inputs.table.answer_values import AnswerValues
from corexq.inputs.table.encoding import Encoder
from corexq.inputs.table.normal_scores import NumberReader
from corexq.stream.batch import Batch

_BELOW = "posteriors below"
# From the terms of a factor's columns, its scores if only those that a mask picks are answered.
PartScorer = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class DiscreteFactors:
    """Factors with states. A factor's curve, if it has one, has the last word."""

    model_name: ClassVar[str] = "CorEx"

    encoder: Encoder
    layer: DiscreteLayer
    level_values: np.ndarray  # (n_levels,) the category quantifications
    curves: Curves = field(default_factory=Curves)
    device: str = "cpu"
    pattern: Pattern | None = None  # it gives the scores, if columns may have several parents

    @property
    def n_states(self) -> int:
        return self.layer.log_priors.shape[1]

    @property
    def top(self) -> float:
        """A value that passes upward and the same once its factor is turned add up to this."""
        return self.n_states - 1

    @property
    def part_scorers(self) -> Mapping[int, PartScorer]:
        """For the factors whose scores are not sums of `terms`."""
        return {j: own.curve.scores_from for j, own in self.curves.factors.items()}

    def answer_values(self) -> AnswerValues:
        """The reader of the usable columns on their own scale."""
        return AnswerValues.of_codings(self.encoder.cells, self.encoder.codings, self.level_values)

    def batch(self, chunk: Chunk) -> Batch:
        return self.encoder.batch(chunk, self.device)

    def cell_levels(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_usable) each cell's level, among those of all columns."""
        return self.encoder.levels(chunk) + self.layer.layout.starts.numpy()

    def is_unknown(self, chunk: Chunk) -> np.ndarray | bool:
        """(n_rows, n_usable) the cells that the model takes for gaps."""
        return self.encoder.levels(chunk) == 0

    def numbers(self, chunk: Chunk, quantifications: Any) -> np.ndarray:
        """(n_rows, n_usable) as a pattern takes them: its value for a level, or the cell itself."""
        values = quantifications[self.cell_levels(chunk)]
        places = np.flatnonzero(np.isnan(quantifications[self.layer.layout.starts + 1]))
        positions = np.array([self.encoder.codings[place].position for place in places], np.intp)
        values[:, places] = self.encoder.cells.floats(chunk, positions)
        return values

    def scores_and_errors(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        """Both (n_rows, n_factors). With no answer, the score is 0 and its error NaN."""
        if self.pattern:
            return self.pattern.scores_and_errors(self.numbers(chunk, self.pattern.quantifications))
        scores, errors = self.layer.scores(self.batch(chunk))
        return self.curves.scores(chunk, _by_row(scores), _by_row(errors))

    def beliefs(self, chunk: Chunk, batch: Batch | None = None) -> Beliefs:
        """In float64 on the CPU, from the cells, or from the posteriors that were `passed_up`."""
        if (below := chunk.beside.get(_BELOW)) is not None:
            return self.layer.branches.upward(torch.from_numpy(below).movedim(0, -1))
        found = self.layer.inference(self.batch(chunk) if batch is None else batch)
        posterior, log_z = (part.cpu() for part in found)
        self.curves.posterior(chunk, posterior.movedim(-1, 0).numpy())
        self.curves.pointwise(chunk, log_z.T.numpy())
        return Beliefs(posterior, log_z)

    def passed_up(self, chunk: Chunk) -> Chunk:
        """The rows as a layer that was fitted with this one reads them."""
        posterior, states = self.posterior_and_states(chunk)
        cells = np.where(states < 0, np.nan, states)
        return Chunk(cells, chunk.weights, chunk.start, {_BELOW: posterior})

    def pointwise_tc(self, chunk: Chunk) -> np.ndarray:
        return _by_row(self.beliefs(chunk).log_z)

    def posterior(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_factors, n_states)"""
        return _by_row(self.beliefs(chunk).posterior)

    def posterior_and_states(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        batch = self.batch(chunk)
        posterior = _by_row(self.beliefs(chunk, batch).posterior)
        errors = _by_row(self.layer.scores(batch)[1])
        return posterior, np.where(np.isnan(errors), -1, posterior.argmax(2))

    def states(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_factors) with -1 where none of a factor's columns is answered."""
        return self.posterior_and_states(chunk)[1]

    def upward(self, chunk: Chunk) -> np.ndarray:
        states = self.states(chunk)
        return np.where(states < 0, np.nan, states)

    def terms(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_usable) what each cell adds to the score of its column's factor."""
        weights = self.layer.score_weights.numpy()
        return self.curves.terms(chunk, weights[self.cell_levels(chunk), 0])

    def excess_surprise(self, chunk: Chunk, without: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `Surprise.excess`, of the columns that are not at these places."""
        excess, variance = self.layer.excess_surprise(
            self.encoder.batch(chunk, self.device, without)
        )
        return self.curves.excess_surprise(chunk, _by_row(excess), _by_row(variance))

    def oddness(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_usable) how unlikely each cell is given its row's factors; NaN if missing."""
        states = np.pad(self.states(chunk), ((0, 0), (0, 1)))[:, self.layer.parents.numpy()]
        chances = self.layer.conditionals.numpy()[self.cell_levels(chunk), states]
        return self.curves.oddness(chunk, -np.log(np.where(chances > 0, chances, np.nan)))

    def in_own_order(self, columns: np.ndarray) -> "DiscreteFactors":
        """With the levels of the columns that a mask picks in any order that they came with."""
        layout = self.layer.layout
        is_own = (columns & layout.ordered.numpy())[layout.column.numpy()]
        return replace(self, level_values=np.where(is_own, layout.rank.numpy(), self.level_values))

    def turned(self, factor: int) -> "DiscreteFactors":
        layer, pattern = self.layer.turned(factor), self.pattern and self.pattern.turned(factor)
        return replace(self, layer=layer, curves=self.curves.turned(factor), pattern=pattern)

    def mirrored(self, place: int, top: float) -> "DiscreteFactors":
        """For a usable column whose values are now taken from `top`."""
        codings = list(self.encoder.codings)
        codings[place] = codings[place].mirrored(top)
        encoder = replace(self.encoder, codings=codings)
        layer = self.layer.mirrored(place, encoder.layout)
        return replace(self, encoder=encoder, layer=layer, curves=self.curves.mirrored(place, top))


@dataclass(frozen=True, eq=False)
class GaussianFactors:
    """Continuous factors of the columns' normal scores."""

    model_name: ClassVar[str] = "LinearCorEx"
    top: ClassVar[float] = 0

    reader: NumberReader
    layer: GaussianLayer
    device: str = "cpu"
    pattern: Pattern | None = None  # it gives the scores, if columns may have several parents

    @property
    def part_scorers(self) -> Mapping[int, PartScorer]:
        return {}

    def answer_values(self) -> AnswerValues:
        return AnswerValues(self.reader.cells, self.reader.usable, {})

    def is_unknown(self, chunk: Chunk) -> np.ndarray | bool:
        return False

    def numbers(self, chunk: Chunk, quantifications: Any = None) -> np.ndarray:
        return self.answer_values().values(chunk)

    def scores_and_errors(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        if self.pattern:
            return self.pattern.scores_and_errors(self.numbers(chunk))
        scores, errors = self.layer.scores(self._block(chunk))
        return scores.cpu().numpy(), errors.cpu().numpy()

    def pointwise_tc(self, chunk: Chunk) -> np.ndarray:
        return self.layer.factors.log_z(self._block(chunk)).cpu().numpy()

    def states(self, chunk: Chunk) -> np.ndarray:
        """The third of its range that each factor most likely lies in: 0, 1 or 2."""
        scores, errors = self.scores_and_errors(chunk)
        return np.where(np.isnan(errors), -1, np.digitize(scores, ndtri([1 / 3, 2 / 3])))

    def upward(self, chunk: Chunk) -> np.ndarray:
        return known_scores(*self.scores_and_errors(chunk))

    def terms(self, chunk: Chunk) -> np.ndarray:
        weights = self.layer.factors.evidence_weights.sum(1).numpy()
        return np.nan_to_num(self.reader.scores(chunk)) * weights

    def turned(self, factor: int) -> "GaussianFactors":
        pattern = self.pattern and self.pattern.turned(factor)
        return replace(self, layer=self.layer.turned(factor), pattern=pattern)

    def mirrored(self, place: int, top: float) -> "GaussianFactors":
        loadings = self.layer.loadings.clone()
        loadings[place] *= -1
        layer = replace(self.layer, loadings=loadings)
        return replace(self, reader=self.reader.mirrored(place, top), layer=layer)

    def _block(self, chunk: Chunk) -> Block:
        return Block.of(self.reader.scores(chunk), chunk.weights, self.device)


def known_scores(scores: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """With NaN where a row says nothing of a factor."""
    return np.where(np.isnan(errors), np.nan, scores)


def _by_row(values: torch.Tensor) -> np.ndarray:
    """The engine's arrays have rows last; users' have them first."""
    return values.movedim(-1, 0).to("cpu", torch.float64).numpy()
