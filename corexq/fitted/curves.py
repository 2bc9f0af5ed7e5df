"""The factors of a layer that are places on curves, for chunks of rows."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from corexq.engine.back_ends.curves.curve import Curve
from corexq.inputs.sources import Chunk
from corexq.inputs.table.encoding import Encoder


class CurvedFactor(NamedTuple):
    columns: np.ndarray  # their places among the usable ones
    encoder: Encoder  # of those alone, in fine bins
    curve: Curve


@dataclass(frozen=True)
class Curves:
    """Each method takes a result for all factors or columns, and fills in the curves' part."""

    factors: dict[int, CurvedFactor] = field(default_factory=dict)

    def scores(
        self, chunk: Chunk, scores: np.ndarray, errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        for j, (_, encoder, curve) in self.factors.items():
            scores[:, j], errors[:, j] = curve.scores(encoder.levels(chunk))
        return scores, errors

    def posterior(self, chunk: Chunk, posterior: np.ndarray) -> np.ndarray:
        for j, (_, encoder, curve) in self.factors.items():
            posterior[:, j] = curve.states(encoder.levels(chunk), posterior.shape[2])
        return posterior

    def pointwise(self, chunk: Chunk, tcs: np.ndarray) -> np.ndarray:
        for j, (_, encoder, curve) in self.factors.items():
            tcs[:, j] = curve.pointwise_tc(encoder.levels(chunk))
        return tcs

    def excess_surprise(
        self, chunk: Chunk, excess: np.ndarray, variance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        for j, (_, encoder, curve) in self.factors.items():
            excess[:, j], variance[:, j] = curve.excess_surprise(encoder.levels(chunk))
        return excess, variance

    def oddness(self, chunk: Chunk, oddness: np.ndarray) -> np.ndarray:
        for columns, encoder, curve in self.factors.values():
            oddness[:, columns] = curve.oddness(encoder.levels(chunk))
        return oddness

    def terms(self, chunk: Chunk, terms: np.ndarray) -> np.ndarray:
        """A curve's score is no sum, so its cells are given as the levels that it reads."""
        for columns, encoder, _ in self.factors.values():
            terms[:, columns] = encoder.levels(chunk)
        return terms

    def numbered(self, groups: np.ndarray) -> "Curves":
        """Under the numbers that their columns have in `groups`."""
        return Curves({int(groups[own.columns[0]]): own for own in self.factors.values()})

    def turned(self, factor: int) -> "Curves":
        if factor not in self.factors:
            return self
        own = self.factors[factor]
        return Curves(self.factors | {factor: own._replace(curve=own.curve.turned())})

    def mirrored(self, place: int, top: float) -> "Curves":
        """For a usable column whose values are now taken from `top`."""
        factors = dict(self.factors)
        for j, (columns, encoder, curve) in self.factors.items():
            for at in np.flatnonzero(columns == place).tolist():
                codings = list(encoder.codings)
                codings[at] = codings[at].mirrored(top)
                mirrored = curve.mirrored(at, codings[at].n_levels)
                factors[j] = CurvedFactor(columns, replace(encoder, codings=codings), mirrored)
        return Curves(factors)
