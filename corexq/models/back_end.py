"""Handing a sample of a table's cells to an estimator, for the engine's back-end search."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from corexq.common.options import listed
from corexq.engine.em import Progress
from corexq.engine.pairwise.links import Links
from corexq.engine.pairwise.screen import Screen
from corexq.engine.pairwise.search import PairwiseGroups, find_structure
from corexq.engine.size import MAX_AUTOMATIC_SIZE
from corexq.estimators import Estimator, Gaussian, PlugIn
from corexq.estimators.columns import Column
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.encoding import Encoder
from corexq.models.estimator_option import back_end_estimator
from corexq.stream.sampling import DenseSample, dense_sample

_MAX_ROWS = 3_000
_MAX_CELLS = 10_000_000
_ROWS_OF_ANY_TABLE = 500
# A pair with fewer complete rows is not scored.
_MIN_PAIR_ROWS = 20
_HEAVIEST_ROWS = 10


def back_end_structure(
    option: Any, source: Source, encoder: Encoder, size: int | None, seed: int, progress: Progress
) -> PairwiseGroups:
    """The groups of the usable columns according to `mi_estimator`; a size of None is automatic."""
    estimator = back_end_estimator(option)
    n_columns = len(encoder.codings)
    if n_columns < 2:
        return PairwiseGroups(
            np.full(n_columns, -1), np.zeros((0, n_columns)), np.zeros(0, np.int64)
        )
    values = _sample(source, encoder, seed)
    min_rows = max(estimator.min_rows, _MIN_PAIR_ROWS)
    if len(values) < min_rows:
        raise ValueError(
            f"Too few rows: mi_estimator={estimator.name!r} needs at least {min_rows} distinct "
            f"ones, and there are {len(values)}."
        )
    columns = [
        Column(encoder.cells.names[c.position], cells, c.kind == "categorical", seed + n)
        for n, (c, cells) in enumerate(zip(encoder.codings, values.T.copy(), strict=True))
    ]
    links = Links(_Scorer(estimator, columns, seed, progress), ~np.isnan(values), min_rows, seed)
    return find_structure(links, Screen(values, seed), size or MAX_AUTOMATIC_SIZE, size is None)


def _sample(source: Source, encoder: Encoder, seed: int) -> np.ndarray:
    """A bounded sample of rows without weights, which estimators do not take."""
    size = int(np.clip(_MAX_CELLS // len(encoder.codings), _ROWS_OF_ANY_TABLE, _MAX_ROWS))
    sample = dense_sample(source.chunks.map(_values, encoder), 2 * size, seed)
    rng = np.random.default_rng(seed)
    if any(coding.kind == "continuous" for coding in encoder.codings):
        copies = _thinned(sample, rng)
    else:  # answers coincide by nature, and how often they do is the information
        expected = sample.weights / max(source.unit, sample.weights.sum() / size)
        copies = np.floor(expected + rng.random(len(expected))).astype(np.int64)
    return sample.values[rng.permutation(np.arange(len(copies)).repeat(copies))[:size]]


def _thinned(sample: DenseSample, rng: np.random.Generator) -> np.ndarray:
    """Keep each row with a chance that grows with its weight. A copy would look like dependence."""
    usual = np.sort(sample.weights)[: max(len(sample.weights) - _HEAVIEST_ROWS, 1)]
    return (rng.random(len(sample.weights)) < sample.weights * usual.sum() / (usual @ usual)) * 1


def _values(chunk: Chunk, encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
    """Numbers as they are, text as the number of its level, and NaN where missing."""
    is_text = np.array([bool(coding.answers) for coding in encoder.codings])
    positions = np.array([coding.position for coding in encoder.codings])
    values = np.empty((len(chunk.weights), len(positions)))
    if not is_text.all():
        values[:, ~is_text] = encoder.cells.floats(chunk, positions[~is_text])
    if is_text.any():
        levels = encoder.levels(chunk)[:, is_text]
        values[:, is_text] = np.where(levels > 0, levels, np.nan)
    return values, chunk.weights


class _Scorer:
    """The engine's scoring function."""

    def __init__(
        self, estimator: Estimator, columns: list[Column], seed: int, progress: Progress
    ) -> None:
        self._estimator = estimator
        self._columns = columns
        self._rng = np.random.default_rng([seed, 1])
        self._progress = progress

    def __call__(
        self, left: np.ndarray, right: np.ndarray, wanted: np.ndarray, shuffled: bool
    ) -> np.ndarray:
        xs, ys = ([self._columns[c] for c in side] for side in (left, right))
        scores = np.zeros(wanted.shape)
        if getattr(self._estimator, "critic", None) == "separable":  # one training for all pairs
            requests = [(np.flatnonzero(wanted.any(1)), np.flatnonzero(wanted.any(0)))]
        else:
            requests = [(np.array([i]), np.array([j])) for i, j in np.argwhere(wanted)]
        if shuffled:
            xs = [self._shuffled(x) for x in xs]
        for rows, columns in requests:
            block = np.ix_(rows, columns)
            scores[block] = self._measured([xs[i] for i in rows], [ys[j] for j in columns])
            self._progress()
        for i, j in np.argwhere(wanted & ~np.isfinite(scores))[:1]:
            raise ValueError(self._message(f"returned {scores[i, j]}", [xs[i], ys[j]]))
        return scores

    def _shuffled(self, column: Column) -> Column:
        """Gaps stay where they are, so that each pair keeps its rows."""
        rows = np.arange(len(column.values))
        present = ~np.isnan(column.values)
        rows[present] = self._rng.permutation(rows[present])
        return replace(column.take(rows), seed=int(self._rng.integers(2**63)))

    def _measured(self, xs: Sequence[Column], ys: Sequence[Column]) -> np.ndarray:
        estimator = self._estimator
        if isinstance(estimator, Gaussian) and any(c.nominal for c in (*xs, *ys)):
            estimator = PlugIn()  # categories have no order to correlate
        try:
            return estimator.measure_pairs(xs, ys, False, self._rng)
        except Exception as error:
            what = f"raised {type(error).__name__} ({error})"
            raise ValueError(self._message(what, [*xs, *ys])) from error

    def _message(self, what: str, columns: Sequence[Column]) -> str:
        names = listed(dict.fromkeys(column.label for column in columns))
        return f"mi_estimator {self._estimator.name!r} {what} when scoring column(s) {names}."
