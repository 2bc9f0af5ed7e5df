"""The means and covariances of answers: of every pair, or of each item with its factor's rest."""

from typing import NamedTuple

import numpy as np

from corexq.engine.tables.correlate import PairSums
from corexq.fitted.description import Description
from corexq.stream.rows import Rows
from corexq.stream.sampling import DenseRows

# A factor of up to this many items has the covariance of each pair worked out. A longer one pools
# its pairs, at a cost that grows only with its length. Without gaps the two agree exactly.
_LONGEST_PAIRED = 100


class Moments(NamedTuple):
    """Each covariance rests on the rows that answer both columns, as in R's psych."""

    counts: np.ndarray  # (n_columns, n_columns)
    means: np.ndarray  # (n_columns,)
    covariance: np.ndarray  # NaN for a pair with under two joint answers

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> "Moments":
        """From (n_rows, n_columns) values with NaN for gaps."""
        return cls.of_sums(PairSums.of(values, weights))

    @classmethod
    def of_sums(cls, sums: PairSums) -> "Moments":
        counts = np.broadcast_to(sums.counts, sums.products.shape).copy()
        means = sums.firsts / counts.clip(min=1e-9)
        scatter = sums.products - counts * means * means.T
        covariance = np.where(counts > 1, scatter / (counts - 1).clip(min=1e-9), np.nan)
        return cls(counts, np.where(counts.diagonal() > 0, means.diagonal(), np.nan), covariance)

    @property
    def spreads(self) -> np.ndarray:
        return np.sqrt(self.covariance.diagonal().clip(min=0))

    @property
    def correlations(self) -> np.ndarray:
        """0 where they are not known."""
        spreads = self.spreads.clip(min=1e-12)
        return np.nan_to_num(self.covariance / spreads / spreads[:, None]).clip(-1, 1)

    def keyed(self, columns: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """Some columns' covariance, with reversed ones turned round.

        A pair that was never asked together is taken to covary as the others do on average.
        """
        block = self.covariance[np.ix_(columns, columns)] * signs * signs[:, None]
        known = block[~np.eye(len(block), dtype=bool) & ~np.isnan(block)]
        return np.nan_to_num(block, nan=known.mean() if len(known) else 0)


class ItemSums(NamedTuple):
    columns: np.ndarray  # (3, n_columns) the weights, values and squares of the answered cells
    pairs: tuple[PairSums, ...]  # of each factor that is not long

    @classmethod
    def of(cls, rows: DenseRows, found: Description) -> "ItemSums":
        values, weights = rows
        gaps = np.isnan(values)
        known = np.where(gaps, 0, values) if gaps.any() else values
        squares = np.einsum("r,rc,rc->c", weights, known, known)
        columns = np.array([_answered(weights, gaps), weights @ known, squares])
        short = _short_and_long(found)[0].values()
        return cls(columns, tuple(PairSums.of(values[:, own], weights) for own in short))

    @classmethod
    def within(cls, sums: PairSums, found: Description) -> "ItemSums":
        """The same, picked from the sums of every pair."""
        whole = [np.broadcast_to(part, sums.products.shape) for part in sums]
        blocks = (np.ix_(own, own) for own in _short_and_long(found)[0].values())
        pairs = tuple(PairSums(*(part[block] for part in whole)) for block in blocks)
        return cls(np.array([part.diagonal() for part in whole[:3]]), pairs)


class ItemMoments(NamedTuple):
    """All that reliabilities and item statistics need. Reversed items are turned round."""

    counts: np.ndarray  # (n_columns,)
    means: np.ndarray
    variances: np.ndarray  # NaN with under two answers
    # The sum of an item's covariances with the others of its factor, and that of its correlations.
    # Both are NaN for an item with no factor or no variance.
    rest_covariances: np.ndarray
    rest_correlations: np.ndarray
    n_rows: np.ndarray  # (n_factors,) that answer a pair of its items, on average

    @classmethod
    def of(
        cls, rows: Rows[DenseRows], found: Description, sums: ItemSums | None = None
    ) -> "ItemMoments":
        """From values with NaN for gaps, and their `sums` if another pass has added those."""
        (counts, totals, squares), pairs = sums or rows.sum(ItemSums.of, found)
        means = totals / np.where(counts > 0, counts, np.nan)
        variances = (squares - totals * means).clip(min=0) / np.where(
            counts > 1, counts - 1, np.nan
        )
        items = cls._unrelated(counts, means, variances, found)
        short, long = _short_and_long(found)
        for (factor, places), own in zip(short.items(), pairs, strict=True):
            items._relate(factor, places, Moments.of_sums(own), found.keying[places])
        if long:
            items._pool(rows, long, found.keying)
        return items

    @classmethod
    def of_pairs(cls, pairs: Moments, found: Description) -> "ItemMoments":
        counts, variances = pairs.counts.diagonal(), pairs.covariance.diagonal()
        items = cls._unrelated(counts, pairs.means, variances, found)
        for factor in range(len(items.n_rows)):
            places = found.members(factor)
            block = np.ix_(places, places)
            own = Moments(pairs.counts[block], pairs.means[places], pairs.covariance[block])
            items._relate(factor, places, own, found.keying[places])
        return items

    @property
    def spreads(self) -> np.ndarray:
        return np.sqrt(self.variances.clip(min=0))

    def asked(self, places: np.ndarray) -> np.ndarray:
        """Those of some columns that enough rows answer to have a variance."""
        return places[~np.isnan(self.variances[places])]

    @classmethod
    def _unrelated(
        cls, counts: np.ndarray, means: np.ndarray, variances: np.ndarray, found: Description
    ) -> "ItemMoments":
        """To be filled in, factor by factor."""
        covariances, correlations = np.full((2, len(counts)), np.nan)
        return cls(counts, means, variances, covariances, correlations, np.zeros(len(found.mis)))

    def _relate(self, factor: int, places: np.ndarray, own: Moments, keying: np.ndarray) -> None:
        asked = np.flatnonzero(~np.isnan(self.variances[places]))
        keyed, places = own.keyed(asked, keying[asked]), places[asked]
        np.fill_diagonal(keyed, 0)
        scales = 1 / self.spreads[places].clip(min=1e-12)
        self.rest_covariances[places] = keyed.sum(1)
        self.rest_correlations[places] = keyed @ scales * scales
        self.n_rows[factor] = own.counts.sum() / max(own.counts.size, 1)

    def _pool(self, rows: Rows[DenseRows], long: dict[int, np.ndarray], keying: np.ndarray) -> None:
        """An item's mean covariance with the others, in which a pair counts by its rows."""
        scales = [self.asked(places) for places in long.values()]
        sums = rows.sum(_pooled_sums, scales, self.means, self.spreads.clip(min=1e-12), keying)
        for factor, places, (n_pairs, *products) in zip(long, scales, sums, strict=True):
            n_others = len(places) - 1
            pooled = n_others * np.array(products) / (n_pairs - n_others).clip(min=1)
            self.rest_covariances[places], self.rest_correlations[places] = pooled
            self.n_rows[factor] = (n_pairs + self.counts[places]).sum() / max(len(places), 1) ** 2


def _short_and_long(found: Description) -> tuple[dict[int, np.ndarray], dict[int, np.ndarray]]:
    """By factor, the places of its columns."""
    scales = {j: found.members(j) for j in range(len(found.mis))}
    long = {j: own for j, own in scales.items() if len(own) > _LONGEST_PAIRED}
    return {j: own for j, own in scales.items() if j not in long}, long


def _pooled_sums(
    rows: DenseRows,
    scales: list[np.ndarray],
    means: np.ndarray,
    spreads: np.ndarray,
    keying: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Per scale, (3, n_items) an item's answered pairs, and their raw and standard products."""
    sums = []
    for own in scales:
        centred = rows.values[:, own]
        centred -= means[own]
        np.copyto(centred, 0, where=(gaps := np.isnan(centred)))
        keys = np.stack([keying[own], keying[own] / spreads[own]])
        products = keys * (keys @ centred.T * rows.weights @ centred)
        products -= keys**2 * np.einsum("r,rc,rc->c", rows.weights, centred, centred)
        n_others = len(own) - 1 - np.count_nonzero(gaps, axis=1)
        sums.append(np.vstack([_answered(rows.weights * n_others, gaps), products]))
    return tuple(sums)


def _answered(weights: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """(n_columns,) the weight of the rows that answer each."""
    has_gap = gaps.any(1)
    return weights @ ~has_gap + np.einsum("r,rc->c", weights[has_gap], ~gaps[has_gap])
