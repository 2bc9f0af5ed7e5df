"""People who give one answer whatever is asked."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from corexq.inputs.sources import Chunk
from corexq.inputs.table.batteries import Battery
from corexq.inputs.table.relations import correlations
from corexq.inputs.table.sample import RowReader, TableSample

HARMLESS = 0.01  # a smaller share of rows moves no column
FEWEST_ROWS = 8  # fewer may be chance
FEWEST_ITEMS = 8  # on a shorter scale, many honest people give one answer throughout
_FEWEST_HONEST = 30  # rows, from which to tell what is usual
_SAME = 0.9  # of a row's answers: a straight-liner may slip once in ten
_SIMULATED_ROWS = 4_000
_EXCESS = 8  # real tables have up to a few times the straight lines that a normal model expects
_REVERSED = 0.15  # a negative correlation beyond this is no accident of the wording


class StraightLiners(NamedTuple):
    reader: RowReader
    columns: list[int]
    answers: np.ndarray  # as the reader numbers them

    def among(self, chunk: Chunk) -> np.ndarray:
        return _on_lines(self.reader.values(chunk, self.columns), self.answers).sum(0) > 0


def find_straight_liners(battery: Battery, drawn: TableSample) -> StraightLiners | None:
    """The answers that far more rows give throughout than the battery's correlations explain."""
    if len(battery.items) < FEWEST_ITEMS or battery.n_points < 3:
        return None
    cells, weights = drawn.take(battery.items), drawn.weights
    answers = np.arange(battery.n_points) + battery.ends[0]
    lines = _on_lines(cells, answers)
    seen, honest = lines @ weights / weights.sum(), ~lines.any(0)
    least = max(HARMLESS, FEWEST_ROWS / weights.sum())
    if seen.sum() < least or honest.sum() < _FEWEST_HONEST:
        return None
    cells, weights = cells[honest], weights[honest]
    links = correlations(cells, weights)
    shares = np.stack([weights @ (cells == answer) for answer in answers])
    shares /= np.maximum(shares.sum(0), 1e-12)
    expected = _on_lines(_simulated(links, shares) + answers[0], answers).mean(1)
    is_careless = seen > _EXCESS * (expected + 0.5 / _SIMULATED_ROWS)
    is_careless &= shares.mean(1) < 0.5  # an answer that fills most cells fills some rows
    # People with no symptom, or with every one, rightly give a scale's end throughout. Only
    # reversed items make that a contradiction, and not even they if it is the usual answer.
    for end in (0, len(answers) - 1):
        is_careless[end] &= links.min() < -_REVERSED and np.mean(shares.argmax(0) == end) < 0.5
    if seen[is_careless].sum() < least:
        return None
    return StraightLiners(drawn.reader, battery.items, answers[is_careless])


def _on_lines(cells: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """(n_answers, n_rows) whether a row gives that answer nearly throughout."""
    answered = (~np.isnan(cells)).sum(1)
    enough = np.maximum(_SAME * answered, max(FEWEST_ITEMS, cells.shape[1] / 2))
    if cells.shape[1] < 2 * FEWEST_ITEMS:  # with few items, one other answer is an opinion
        enough = np.maximum(enough, answered)
    return np.stack([(cells == answer).sum(1) >= enough for answer in answers])


def _simulated(links: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Normal scores with the columns' correlations, cut to give each answer its share."""
    # Cutting weakens correlations by about a tenth.
    strengths, axes = np.linalg.eigh(1.1 * links + np.eye(len(links)))
    root = axes * np.sqrt(strengths.clip(min=0))
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    scores = np.random.default_rng(0).standard_normal((_SIMULATED_ROWS, len(root))) @ root.T
    return sum(scores > cut for cut in ndtri(shares.cumsum(0)[:-1].clip(0, 1))) + 0.0 * scores
