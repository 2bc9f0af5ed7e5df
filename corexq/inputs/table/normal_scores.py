"""Reading a table of numbers as normal scores, and remembering each column's units."""

from dataclasses import dataclass, replace

import numpy as np

from corexq.common.options import listed
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.cells import Cells, as_floats
from corexq.inputs.table.kinds import FREE_TEXT
from corexq.inputs.table.margins import Margins
from corexq.inputs.table.profiling import Profiles
from corexq.stream.sampling import DenseRows


class TextColumnError(ValueError, TypeError):
    """Text where numbers are needed. scikit-learn expects both kinds of error for that."""


@dataclass(frozen=True)
class NumberReader:
    cells: Cells
    usable: np.ndarray
    margins: Margins  # of the usable columns
    mean: np.ndarray  # (n_columns,) NaN where there are no numbers
    scale: np.ndarray

    @classmethod
    def of(cls, source: Source, profiles: Profiles) -> "NumberReader":
        cells = profiles.cells
        _refuse_text(cells, profiles)
        usable = np.array(list(profiles.usable), dtype=np.intp)
        margins, own_fences = Margins.of(list(profiles.usable.values()))
        fences = np.full((2, len(cells.names)), np.inf) * [[-1], [1]]
        fences[:, usable] = own_fences
        spare = [c for c, reason in profiles.set_aside.items() if reason in ("constant", "an ID")]
        measured = np.union1d(usable, np.array(spare, dtype=np.intp))
        weight, centre, scatter = source.chunks.all.fold(
            _pooled, _moments, cells, measured, fences[:, measured]
        )
        mean, scale = np.full((2, len(cells.names)), np.nan)
        mean[measured], scale[measured] = centre, np.sqrt(scatter / weight)
        scale[[c for c in spare if profiles.set_aside[c] == "constant"]] = 0
        return cls(cells, usable, margins, mean, scale)

    def standardised(self, mean: np.ndarray, spread: np.ndarray) -> "NumberReader":
        """The same reader, with these taken out of its scores."""
        return replace(self, margins=self.margins.standardised(mean, spread))

    def mirrored(self, place: int, top: float) -> "NumberReader":
        """For one usable column's numbers taken from `top`."""
        values, scores, mean = (
            self.margins.values.copy(),
            self.margins.scores.copy(),
            self.mean.copy(),
        )
        values[:, place], scores[:, place] = top - values[::-1, place], -scores[::-1, place]
        mean[self.usable[place]] = top - mean[self.usable[place]]
        return replace(self, margins=Margins(values, scores), mean=mean)

    def scores(self, chunk: Chunk, bounded: bool = True) -> np.ndarray:
        """(n_rows, n_usable), NaN where missing. Unless `bounded`, outliers stay far out."""
        cells, gaps = self.cells.numbers(chunk, self.usable)
        if cells.dtype.kind == "i" and cells.size:
            low, high = int(cells.min()), int(cells.max())
            if 4 * (high - low) < len(cells):  # so each answer's score is worked out once
                points = np.arange(low, high + 1.0)[:, None].repeat(cells.shape[1], 1)
                starts = np.arange(cells.shape[1]) * len(points) - low
                scores = self._scores_of(points, bounded).T.ravel().take(cells + starts)
                return scores if gaps is None else np.where(gaps, np.nan, scores)
        return self._scores_of(as_floats(cells, gaps), bounded)

    def _scores_of(self, cells: np.ndarray, bounded: bool) -> np.ndarray:
        scores = self.margins.to_scores(cells)
        return scores if bounded else scores + self.margins.beyond(cells)

    def part(self, chunk: Chunk) -> DenseRows:
        """A chunk's normal scores, in the precision that a fit computes in."""
        return DenseRows(self.scores(chunk).astype(np.float32), chunk.weights)


def _refuse_text(cells: Cells, profiles: Profiles) -> None:
    text = [c for c, profile in profiles.usable.items() if profile.answers]
    text += [c for c, reason in profiles.set_aside.items() if reason == FREE_TEXT]
    if text:
        raise TextColumnError(
            f"LinearCorEx cannot use the text in {listed(cells.names[c] for c in sorted(text))}: "
            "each cell of its argument must be a number, or a string that spells a number. "
            "Leave such columns out, pass words for no value as `missing`, or use CorEx."
        )


def _moments(
    chunk: Chunk, cells: Cells, columns: np.ndarray, fences: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Of the values inside the fences: the weight, the mean and the scatter about it."""
    values = cells.floats(chunk, columns)
    left_out = ~((values >= fences[0]) & (values <= fences[1]))
    weight = np.maximum(np.einsum("r,rc->c", chunk.weights, ~left_out), 1e-300)
    values[left_out] = 0
    mean = chunk.weights @ values / weight
    values -= mean
    values[left_out] = 0
    return weight, mean, chunk.weights @ np.square(values, out=values)


def _pooled(left: tuple[np.ndarray, ...], right: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    """Two sets of moments as one, without the cancellation of raw sums of squares."""
    weight, step = left[0] + right[0], right[1] - left[1]
    share = right[0] / weight
    return weight, left[1] + share * step, left[2] + right[2] + left[0] * share * step**2
