"""Answers as numbers on their own scale, as a paper reports them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from corexq.common.cells import answer_key, key_values
from corexq.common.wording import word_ranks
from corexq.inputs.sources import Chunk
from corexq.inputs.table.cells import Cells
from corexq.inputs.table.encoding import Coding
from corexq.inputs.table.scales import shared_scales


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
        ordered = {c.position for c in codings if c.kind == "ordinal"}
        for keys, columns in shared_scales(
            {c.position: c.answers for c in codings if c.answers}
        ).items():
            points = _points(keys, [words[c] for c in columns], ordered.issuperset(columns))
            for c in columns if points else ():
                spelled = ((word, points.get(answer_key(word))) for word in words[c])
                words[c] = {word: point for word, point in spelled if point is not None}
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


def _points(keys: Sequence[str], lines: list[dict[str, float]], is_given: bool) -> dict[str, float]:
    """The point of each answer on a scale that some columns share, if its order is known."""
    fullest = {answer_key(word): place for word, place in max(lines, key=len).items()}
    if is_given:
        numbers = key_values(fullest)
        return (
            fullest
            if np.isnan(numbers).any()
            else dict(zip(fullest, numbers.tolist(), strict=True))
        )
    # A word that is no part of the scale is in few of its columns.
    offered = Counter(answer_key(word) for line in lines for word in line)
    ranks = dict(zip(keys, word_ranks(tuple(keys)).tolist(), strict=True))
    ranks = {k: r for k, r in ranks.items() if not np.isnan(r) or 2 * offered[k] >= len(lines)}
    if np.isnan(list(ranks.values())).any():
        return fullest if len(lines) > 1 and _agree(lines, fullest) else {}
    steps = sorted(set(ranks.values()))
    is_graded = len(steps) >= sum(2 * offered[key] >= len(lines) for key in ranks)
    return {key: steps.index(rank) + 1.0 for key, rank in ranks.items()} if is_graded else {}


def _agree(lines: list[dict[str, float]], fullest: dict[str, float]) -> bool:
    """Whether the columns' lines differ only in where they start."""
    shifts = ([fullest[answer_key(word)] - place for word, place in line.items()] for line in lines)
    return all(np.ptp(own) < 1e-6 for own in shifts)
