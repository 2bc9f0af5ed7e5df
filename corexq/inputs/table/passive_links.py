"""How passive columns go with a fitted layer's scores."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from corexq.common.wording import word_ranks
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.encoding import Encoder
from corexq.inputs.table.profiling import Profiles

_BINS = 20  # ranks this coarse lose under 1% of a correlation


def passive_correlations(
    source: Source, passive: Profiles, scores: Callable[[Chunk], np.ndarray]
) -> tuple[np.ndarray, list[bool]]:
    """(n_passive, n_factors) correlations with the columns' ranks, and whether each has an order.

    A column with no order gets the correlation ratio, which is never negative. `scores` gives NaN
    for a row that says nothing of a factor.
    """
    encoder = Encoder.of(passive, _BINS)
    starts, n_levels = encoder.layout.starts.numpy(), encoder.layout.n_levels
    sums = source.chunks.sum(_sums_by_level, encoder, scores, n_levels)
    found, ordered = [], []
    for coding, start in zip(encoder.codings, starts, strict=True):
        counts, totals, squares = sums[:, start + 1 : start + 1 + coding.n_levels]
        n_rows = np.maximum(counts.sum(0), 1e-12)
        mean = totals.sum(0) / n_rows
        scatter = np.maximum(squares.sum(0) - n_rows * mean**2, 1e-12)
        totals = totals - counts * mean
        order = _order_by_words(coding.answers) if coding.kind == "categorical" else slice(None)
        ordered.append(order is not None)
        if order is None:
            between = (totals**2 / np.maximum(counts, 1e-12)).sum(0)
            chance = (coding.n_levels - 1) * scatter / n_rows
            found.append(np.sqrt((between - chance).clip(min=0) / scatter))
            continue
        counts, totals = counts[order], totals[order]
        ranks = counts.cumsum(0) - counts / 2 - counts.sum(0) / 2
        spread = np.maximum((counts * ranks**2).sum(0), 1e-12)
        found.append((ranks * totals).sum(0) / np.sqrt(spread * scatter))
    return np.array(found), ordered


def _order_by_words(answers: tuple[str, ...]) -> np.ndarray | None:
    ranks = word_ranks(answers) if answers else np.array([np.nan])
    return None if np.isnan(ranks).any() else ranks.argsort()


def _sums_by_level(
    chunk: Chunk, encoder: Encoder, scores: Callable[[Chunk], np.ndarray], n_levels: int
) -> np.ndarray:
    """(3, n_levels, n_factors): the weight, and the sums of the scores and of their squares."""
    values = scores(chunk)
    powers = np.hstack([~np.isnan(values), np.nan_to_num(values), np.nan_to_num(values) ** 2])
    levels = encoder.levels(chunk) + encoder.layout.starts.numpy()
    rows = np.arange(len(levels)).repeat(levels.shape[1])
    shown = sparse.csr_array((chunk.weights[rows], (levels.ravel(), rows)), (n_levels, len(levels)))
    return np.stack(np.hsplit(shown @ powers, [values.shape[1], 2 * values.shape[1]]))
