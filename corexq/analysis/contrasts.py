"""What the rows that score low and high on a factor answered, and which rows are nearly empty."""

from collections.abc import Collection
from typing import Any

import numpy as np

from corexq.common.personal import FEWEST_PEOPLE
from corexq.fitted.factors import DiscreteFactors
from corexq.fitted.table import TableLayer
from corexq.views.findings import BOX, Contrast

_SPARSE = 0.2  # of the answers that the fuller rows give
_FULLER = 0.9  # the quantile of such a row; planned gaps leave no row complete


def thirds(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest third of the rows that have a score, with any that tie with them.

    A tie that reaches into both belongs to neither, unless it is an end itself.
    """
    if not len(known := np.sort(scores[~np.isnan(scores)])):
        return np.zeros(len(scores), bool), np.zeros(len(scores), bool)
    size = max(len(known) // 3, 1)
    low, high = known[size - 1], known[-size]
    if low < high:
        return scores <= low, scores >= high
    return (
        scores < low if known[0] < low else scores == low,
        scores > high if known[-1] > high or known[0] == high else scores == high,
    )


def contrasts(
    layer: TableLayer,
    X: Any,
    values: np.ndarray,
    scores: np.ndarray,
    columns: Collection[str],
    weights: np.ndarray,
    are_counts: bool,
) -> dict[str, Contrast]:
    """For each of some attached columns: averages of numbers, and else the share of one answer.

    `values` are the raw answers of `X`.
    """
    factors, people = layer.factors, weights if are_counts else (weights > 0) * 1.0
    names = [str(name) for name in layer.columns.usable_names]
    places = [place for place, name in enumerate(names) if name in columns]
    named = {place: answers for place in places if (answers := _named_answers(layer, place))}
    if named and isinstance(factors, DiscreteFactors):
        source = layer.open_raw(layer.by_name(X))
        read = source.gather(lambda chunk: factors.encoder.levels(chunk)[:, list(named)])
        levels = dict(zip(named, read.T, strict=True))
    bands = [
        list(map(np.flatnonzero, thirds(np.where(weights > 0, own, np.nan)))) for own in scores.T
    ]
    found = {}
    for place in places:
        answers = named.get(place, [])
        is_answered = levels[place] > 0 if answers else ~np.isnan(values[:, place])
        low, high = groups = [
            own[is_answered[own]] for own in bands[layer.description.groups[place]]
        ]
        if min(n := (people[low].sum(), people[high].sum())) < FEWEST_PEOPLE:
            continue
        if answers:
            sums = np.array(
                [np.bincount(levels[place][g] - 1, weights[g], len(answers)) for g in groups]
            )
            found[names[place]] = Contrast.of_shares(answers, sums / sums.sum(1)[:, None], n)
            continue
        own, is_scale = values[:, place], layer.description.kinds[place] != "continuous"
        means = (
            np.average(own[low], weights=weights[low]),
            np.average(own[high], weights=weights[high]),
        )
        ends = (float(np.nanmin(own)), float(np.nanmax(own))) if is_scale else None
        found[names[place]] = Contrast(None, means, n, ends)
    return found


def _named_answers(layer: TableLayer, place: int) -> list[str]:
    """By level, the answers of a column that has no average."""
    if not isinstance(layer.factors, DiscreteFactors):
        return []
    coding, columns = layer.factors.encoder.codings[place], layer.columns
    is_box = coding.position in columns.booleans or coding.position >= len(columns.inputs)
    if is_box and coding.values == (0, 1):
        return BOX
    is_named = coding.answers or coding.kind == "categorical" or coding.n_levels == 2
    return coding.level_names() if is_named else []


def sparse_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the answers, how many each row gives, and whether it is nearly empty."""
    counts = (~np.isnan(values)).sum(1)
    return counts, counts < _SPARSE * np.quantile(counts, _FULLER)


def may_be_sparse(values: np.ndarray) -> bool:
    """Whether any of these rows would be nearly empty among complete ones."""
    return bool(((~np.isnan(values)).mean(1) < _SPARSE).any())
