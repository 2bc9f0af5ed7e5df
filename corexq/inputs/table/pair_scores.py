"""Handing a sample of a table's cells to an estimator, for the engine's back-end search."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from corexq.common.options import listed
from corexq.engine.back_ends.pairwise.bends import Bends, Ruler, lines_to
from corexq.engine.back_ends.pairwise.division import BackEnd
from corexq.engine.back_ends.pairwise.links import Links
from corexq.engine.back_ends.pairwise.screen import Screen
from corexq.engine.em import Progress
from corexq.estimators import Estimator, Gaussian, PlugIn, resolve_estimator
from corexq.estimators.columns import Column
from corexq.estimators.custom import Custom
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.encoding import Encoder
from corexq.stream.sampling import DenseRows, rows_within_budget, sample

NOT_SAVED = " (not saved)"  # follows the name of a user's own estimator in a loaded model
_MAX_ROWS = 3_000  # each pair costs a search for neighbours, and this many show any useful link
# A pair with fewer complete rows is not scored.
_MIN_PAIR_ROWS = 20
_COPIED = 1.2  # times as many rows as distinct ones; fewer copies barely move a test
_HEAVIEST_ROWS = 10  # left out of the usual weight, which they would otherwise set


def back_end_estimator(option: Any) -> Estimator:
    """The estimator that an `mi_estimator` other than None stands for."""
    if isinstance(option, str) and option.endswith(NOT_SAVED):
        raise ValueError(
            f"This model was fitted with your own {option.removesuffix(NOT_SAVED)}, and its file "
            "holds no code. To fit it again, first call set_params(mi_estimator=...)."
        )
    try:
        estimator = resolve_estimator(option)
    except (TypeError, ValueError) as error:
        raise type(error)(f"mi_estimator: {error}") from error
    # Tables of pairs bypass `estimate`, which a user's subclass of a built-in one may override.
    return estimator if type(estimator).estimate is Estimator.estimate else Custom(estimator)


def open_back_end(
    option: Any, source: Source, encoder: Encoder, seed: int, device: str, progress: Progress
) -> BackEnd:
    """The pairs of the usable columns, to be scored by `mi_estimator` as they are asked for."""
    estimator = _on_device(back_end_estimator(option), device)
    values, has_copies = _sample(source, encoder, seed)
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
    is_ordered = np.array([not column.nominal for column in columns])
    richness = np.array([len(np.unique(cells[~np.isnan(cells)])) for cells in values.T])
    richest = int(np.lexsort(((~np.isnan(values)).sum(0), richness, is_ordered))[-1])
    ruler = _ruler(estimator, links, columns[richest], richest, seed, progress)
    bends = ruler and Bends(links, ruler, values, [coding.kind for coding in encoder.codings])
    return BackEnd(links, Screen(values, seed), bends, has_copies)


def _on_device(estimator: Any, device: str) -> Estimator:
    """A critic trains where the layer does, unless its estimator names a device of its own."""
    is_movable = str(getattr(estimator, "device", "")) == "cpu"
    return replace(estimator, device=device) if is_movable else estimator


def _ruler(
    estimator: Estimator, links: Links, column: Column, place: int, seed: int, progress: Progress
) -> Ruler | None:
    """Measure straight links on a real column's values, which any estimator that fits can read."""
    lines = lines_to(column.values, np.random.default_rng([seed, 2]))
    copies = [
        replace(column, values=line, seed=column.seed + n + 1) for n, line in enumerate(lines)
    ]
    score, rungs = _Scorer(estimator, [column, *copies], seed, progress), np.arange(len(lines)) + 1
    raw = score(np.zeros(1, np.intp), rungs, np.ones((1, len(rungs)), dtype=bool), False)[0]
    return Ruler.of(links, place, np.vstack([column.values, lines]), raw)


def _sample(source: Source, encoder: Encoder, seed: int) -> tuple[np.ndarray, bool]:
    """A bounded sample of rows without weights, which estimators do not take.

    Also says whether it leaves out copies of rows, which other fits count as new evidence.
    """
    size = rows_within_budget(len(encoder.codings), _MAX_ROWS)
    drawn = sample(source.chunks.map(_values, encoder), 2 * size, seed)
    rng = np.random.default_rng(seed)
    if any(coding.kind == "continuous" for coding in encoder.codings):
        copies = _thinned(drawn.weights, rng)
        has_copies = bool(drawn.weights.mean() > _COPIED * source.unit)
    else:  # answers coincide by nature, and how often they do is the information
        expected = drawn.weights / max(source.unit, drawn.weights.sum() / size)
        copies, has_copies = np.floor(expected + rng.random(len(expected))).astype(np.int64), False
    return drawn.values[rng.permutation(np.arange(len(copies)).repeat(copies))[:size]], has_copies


def _thinned(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Keep each row with a chance that grows with its weight. A copy would look like dependence."""
    usual = np.sort(weights)[: max(len(weights) - _HEAVIEST_ROWS, 1)]
    return (rng.random(len(weights)) < weights * usual.sum() / (usual @ usual)) * 1


def _values(chunk: Chunk, encoder: Encoder) -> DenseRows:
    """Numbers as they are, text as the number of its level, and NaN where missing."""
    is_text = np.array([bool(coding.answers) for coding in encoder.codings])
    positions = np.array([coding.position for coding in encoder.codings])
    values = np.empty((len(chunk.weights), len(positions)))
    if not is_text.all():
        values[:, ~is_text] = encoder.cells.floats(chunk, positions[~is_text])
    if is_text.any():
        levels = encoder.levels(chunk)[:, is_text]
        values[:, is_text] = np.where(levels > 0, levels, np.nan)
    return DenseRows(values, chunk.weights)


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
