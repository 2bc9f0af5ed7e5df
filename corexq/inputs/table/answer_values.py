"""Answers as numbers on their own scale, as a paper reports them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from corexq.common.cells import answer_key
from corexq.inputs.sources import Chunk
from corexq.inputs.table.cells import Cells
from corexq.inputs.table.encoding import Coding


@dataclass(frozen=True)
class AnswerValues:
    cells: Cells
    positions: np.ndarray
    # By position, the number for each answer of a worded or unordered column, by its spelling.
    words: Mapping[int, Mapping[str, float]]

    @classmethod
    def of_codings(cls, cells: Cells, codings: list[Coding], places: np.ndarray) -> "AnswerValues":
        """`places` has each level's place on its column's line. A worded scale counts from 1."""
        words, start = {}, 0
        for coding in codings:
            if coding.answers or coding.kind == "categorical":
                names = coding.answers or coding.level_names()
                levels = np.array(coding.levels or range(1, len(names) + 1))[: len(names)]
                # A column with no factor has no line, so any order does.
                own = places[start + levels] if np.ptp(places[start + levels]) else levels
                words[coding.position] = dict(
                    zip(names, (own - own.min() + 1.0).tolist(), strict=True)
                )
            start += coding.n_levels + 1
        return cls(cells, np.array([coding.position for coding in codings], np.intp), words)

    def values(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_columns) with NaN for a gap, and for words that have no number."""
        if not self.words:
            return self.cells.floats(chunk, self.positions)
        is_worded = np.isin(self.positions, list(self.words))
        values = np.empty((len(chunk.data), len(self.positions)))
        values[:, ~is_worded] = self.cells.floats(chunk, self.positions[~is_worded])
        for place in np.flatnonzero(is_worded):
            numbers = {answer_key(word): n for word, n in self.words[self.positions[place]].items()}
            codes, keys, _ = self.cells.answers(chunk, self.positions[place])
            values[:, place] = np.array([numbers.get(key, np.nan) for key in keys] + [np.nan])[
                codes
            ]
        return values
