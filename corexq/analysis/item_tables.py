"""A layer's factors as scales that sum their items: reliability, item statistics and means."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from corexq.analysis import items
from corexq.analysis.answers import answers_of, are_unordered, in_parts, weights_of
from corexq.analysis.scores import score_table
from corexq.common.options import listed
from corexq.common.warning import warn
from corexq.fitted.hierarchy import Hierarchy
from corexq.fitted.moments import ItemMoments, Moments
from corexq.fitted.norms import Norms
from corexq.fitted.table import TableLayer
from corexq.stream.rows import Rows
from corexq.stream.sampling import DenseRows
from corexq.stream.threads import sparing_threads

# Times the width of another item's scale. Beyond it, a sum is mostly that of the wide items.
_UNLIKE = 2


class _Scales(NamedTuple):
    """Of each usable column."""

    lows: np.ndarray
    highs: np.ndarray
    spreads: np.ndarray
    is_range: np.ndarray

    @classmethod
    def of(cls, layer: TableLayer, norms: Norms) -> "_Scales":
        words = layer.factors.answer_values().words
        offered = zip(layer.columns.usable, norms.choices, norms.is_range, strict=True)
        points = [
            list(words[position].values()) if position in words else own[:2] if is_range else own
            for position, own, is_range in offered
        ]
        lows, highs = np.array([(min(own), max(own)) for own in points]).T
        return cls(lows, highs, norms.items.spreads, norms.is_range)

    def unlike_pair(self, places: np.ndarray) -> np.ndarray:
        """Two of these columns that are not on one scale, or none."""
        lows, highs = self.lows[places], self.highs[places]
        if lows.max() > highs.min():
            return places[[lows.argmax(), highs.argmin()]]
        # A measurement's ends are outliers, and a rare tick has a common one's scale.
        widths = self.spreads[places] if self.is_range[places].any() else highs - lows
        are_unlike = widths.max() > _UNLIKE * widths.min()
        return places[[widths.argmax(), widths.argmin()] if are_unlike else []]


def reliability_coefficients(layer: TableLayer) -> pd.DataFrame:
    """Alpha and omega with their intervals, for each factor whose answers can be summed."""
    found = np.full((layer.n_factors, 2, 3), np.nan)
    for j in _summable(layer):
        assert layer.norms is not None
        moments = layer.norms.items
        own = moments.asked(layer.description.members(j))
        scale = moments.variances[own], moments.rest_covariances[own]
        values = items.alpha(*scale), items.omega(*scale)
        found[j] = [(x, *items.interval(x, len(own), moments.n_rows[j])) for x in values]
    names = [f"{name}{end}" for name in ("alpha", "omega") for end in ("", "_low", "_high")]
    return pd.DataFrame(found.reshape(-1, 6), columns=names)


def training_items(layer: TableLayer) -> pd.DataFrame:
    """The first columns of `item_table` for the rows of the fit, if the layer has norms."""
    index = layer.columns.usable_index()
    if layer.norms is None:
        return pd.DataFrame(index=index)
    moments = layer.norms.items
    return pd.DataFrame(
        {"effective_n": moments.counts.round(), **_statistics(layer, moments)}, index
    )


@sparing_threads()
def item_table(
    layer: TableLayer, X: Any, sample_weight: Any = None, survey_weight: Any = None
) -> pd.DataFrame:
    weights, are_counts = weights_of(layer, X, sample_weight, survey_weight)
    values, scores = answers_of(layer, X), score_table(Hierarchy((layer,)), X).to_numpy()
    found, parts = layer.description, in_parts(values)
    rows = Rows.of(*(DenseRows(values[own], weights[own]) for own in parts))
    moments = ItemMoments.of(rows, found)
    sums = sum(_joint_sums(values[own], scores[own], weights[own]) for own in parts)
    links = _correlations(sums, moments.spreads, Moments.of(scores, weights).spreads)
    people = weights if are_counts else np.sign(weights)
    n = sum(people[own] @ ~np.isnan(values[own]) for own in parts)
    table = {"factor": found.groups, "sign": found.signs, "n": n, **_statistics(layer, moments)}
    index = layer.columns.usable_index()
    return pd.concat([pd.DataFrame(table, index), pd.DataFrame(links, index, layer.names)], axis=1)


def _joint_sums(values: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The products of (1, value) and (1, score), over the rows that have both."""
    left, right = (
        np.hstack([known := ~np.isnan(own), np.where(known, own, 0)]) for own in (values, scores)
    )
    return left.T @ (right * weights[:, None])


def _correlations(sums: Any, of_values: np.ndarray, of_scores: np.ndarray) -> np.ndarray:
    """From `_joint_sums` and the standard deviations, as in `Moments`."""
    (counts, scores), (values, products) = (np.hsplit(own, 2) for own in np.vsplit(sums, 2))
    scatter = (products - values * scores / counts.clip(min=1e-9)) * (counts > 1)
    spreads = np.outer(of_values.clip(min=1e-12), of_scores.clip(min=1e-12))
    return np.nan_to_num(scatter / (counts - 1).clip(min=1e-9) / spreads).clip(-1, 1)


@sparing_threads()
def plain_means(layer: TableLayer, X: Any) -> pd.DataFrame:
    """Each row's mean answer on each factor, with reversed ones turned. The layer needs norms."""
    assert layer.norms is not None
    found, scales = layer.description, _Scales.of(layer, layer.norms)
    if reasons := _unsummable(layer):
        warn(
            " ".join(f"{layer.names[j]!r} has no plain mean: {why}." for j, why in reasons.items())
        )
    values = answers_of(layer, X, raw=True)
    means = np.full((len(values), layer.n_factors), np.nan)
    for j in _summable(layer):
        own = found.members(j)
        # An end counts if a third of the items reach it, so that one slip moves nothing.
        lows, highs = np.sort(scales.lows[own]), np.sort(scales.highs[own])
        both_ends = lows[(len(own) - 1) // 3] + highs[-1 - (len(own) - 1) // 3]
        keyed = np.where(found.keying[own] < 0, both_ends - values[:, own], values[:, own])
        means[:, j] = pd.DataFrame(keyed).mean(axis=1)
    return pd.DataFrame(means, X.index if isinstance(X, pd.DataFrame) else None, layer.names)


def _summable(layer: TableLayer) -> list[int]:
    """The factors that have an alpha and a plain mean."""
    return sorted({*range(layer.n_factors)} - {*_unsummable(layer)}) if layer.norms else []


def _unsummable(layer: TableLayer) -> dict[int, str]:
    """By factor, why its answers cannot be added up."""
    assert layer.norms is not None
    scales, unordered = _Scales.of(layer, layer.norms), are_unordered(layer)
    names, reasons = layer.columns.usable_names, {}
    for j, own in enumerate(map(layer.description.members, range(layer.n_factors))):
        if j in layer.factors.part_scorers:
            reasons[j] = "its columns follow a curve"
        elif odd := list(names[own[unordered[own]]]):
            reasons[j] = (
                f"there is no order in {listed(odd)}. "
                "Make such columns passive, or give their order in column_types (--type)"
            )
        elif pair := list(names[scales.unlike_pair(own)]):
            reasons[j] = f"{listed(pair)} do not share one scale"
    return reasons


def _statistics(layer: TableLayer, moments: ItemMoments) -> dict[str, np.ndarray]:
    item_rest, without = np.full((2, len(moments.means)), np.nan)
    for j in range(layer.n_factors):
        own = moments.asked(layer.description.members(j))
        scale = moments.variances[own], moments.rest_covariances[own]
        item_rest[own], without[own] = items.item_statistics(*scale)
    if layer.norms:
        without[~np.isin(layer.description.groups, _summable(layer))] = np.nan
    mean, sd = np.where(are_unordered(layer), np.nan, [moments.means, moments.spreads])
    return {"mean": mean, "sd": sd, "item_rest": item_rest, "alpha_if_deleted": without}
