"""A back end's scores for pairs of columns, each asked for once and compared with chance."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

# score(left, right, wanted, shuffled) gives (len(left), len(right)) scores, of which only the
# `wanted` are read. If `shuffled`, the rows of each left column are first permuted afresh.
Score = Callable[[np.ndarray, np.ndarray, np.ndarray, bool], np.ndarray]

# Each column is shuffled against a few others. This many scores fix their spread to about 5%.
_PROBES = 8
_LEAST_NULL_SCORES = 240
# A column gets a bias or a spread of its own if it is this far from the other columns'.
_ODD_BIAS = 2.5  # standard errors
_ODD_SPREAD = 1.6  # times
_MAX_SKEW = 4.0  # above that of a chi-square of one degree, the most skewed null of any estimator


class Links:
    """Scores of pairs. They are NaN for a column with itself, and where too few rows are shared."""

    def __init__(self, score: Score, present: np.ndarray, min_rows: int, seed: int) -> None:
        self.n_columns, self.n_answered = present.shape[1], present.sum(0)
        self._score = score
        self._present = np.ascontiguousarray(present.T, dtype=np.float32)
        self._min_rows = min_rows
        self._known: dict[int, float] = {}
        self._null = self._calibrated(np.random.default_rng(seed))

    def known(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The scores that have been asked for so far, and NaN for the rest."""
        keys = self._keys(left, right)
        return np.reshape(
            [self._known.get(key, np.nan) for key in keys.ravel().tolist()], keys.shape
        )

    def raw(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        keys = self._keys(left, right)
        wanted = np.zeros(keys.shape, dtype=bool)
        wanted.flat[np.unique(keys, return_index=True)[1]] = True
        wanted &= np.isnan(self.known(left, right)) & (left[:, None] != right)
        wanted &= self._shared_rows(left, right) >= self._min_rows
        if wanted.any():
            scores = self._score(left, right, wanted, False)
            self._known.update(zip(keys[wanted].tolist(), scores[wanted].tolist(), strict=True))
        return self.known(left, right)

    def excess(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Scores less what shuffled rows would give."""
        return self.raw(left, right) - self._null.mean(left, right)

    def chance(self, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of what shuffled rows would give."""
        rows = self._shared_rows(left, right).clip(min=1)
        return self._null.mean(left, right), self._null.deviation(left, right, rows)

    def z(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Scores on a scale that is standard normal for independent columns."""
        return self._null.z(self.raw(left, right), left, right, self._shared_rows(left, right))

    def shuffled_z(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """`z` once the left columns are shuffled, which shows how true that scale is for them."""
        scores, rows = self._shuffled(left, right)
        return self._null.z(scores, left, right, rows)

    def _keys(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.minimum.outer(left, right) * self.n_columns + np.maximum.outer(left, right)

    def _shared_rows(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return self._present[left] @ self._present[right].T

    def _shuffled(self, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = self._shared_rows(left, right)
        wanted = rows >= self._min_rows
        if not wanted.any():
            return np.full(rows.shape, np.nan), rows
        return np.where(wanted, self._score(left, right, wanted, True), np.nan), rows

    def _calibrated(self, rng: np.random.Generator) -> "_Null":
        """Score shuffled copies of every column against a few well-answered ones, the probes."""
        answered = self.n_answered
        fuller = rng.permutation(np.flatnonzero(answered >= 0.8 * np.median(answered)))
        probes = fuller[:_PROBES]
        copies = math.ceil(_LEAST_NULL_SCORES / (self.n_columns * len(probes)))
        scores, rows = self._shuffled(np.arange(self.n_columns).repeat(copies), probes)
        by_column = (self.n_columns, -1)
        return _Null.of(scores.reshape(by_column), rows.reshape(by_column), np.tile(probes, copies))


@dataclass(frozen=True)
class _Null:
    """Independent columns i and j that share n rows score bias[i] + bias[j], give or take
    spread[i] * spread[j] / n ** power, with the skew of a gamma distribution.
    """

    bias: np.ndarray
    spread: np.ndarray
    power: float
    skew: float

    @classmethod
    def of(cls, scores: np.ndarray, rows: np.ndarray, probes: np.ndarray) -> "_Null":
        """From (n_columns, len(probes)) scores on shuffled rows, NaN where there is none."""
        seen = ~np.isnan(scores)
        if seen.sum() < 2 * _PROBES:
            return cls(np.zeros(len(scores)), np.full(len(scores), np.inf), 0.0, 1.0)
        counts, rows = seen.sum(1).clip(min=1), rows.clip(min=1)
        bias = _biases(np.ma.masked_invalid(scores), probes)
        residuals = np.where(seen, scores - bias[:, None] - bias[probes], 0)
        # Neighbours' errors fall with the root of the rows; those of counts fall with the rows.
        relative = rows / np.exp(np.log(rows[seen]).mean())
        power = min((0.5, 1.0), key=lambda p: np.square(residuals * relative**p).sum())
        residuals *= rows**power
        # An estimator may give exactly the same for all independent columns.
        pooled = max(np.sqrt(np.square(residuals).sum() / seen.sum()), 1e-12)
        residuals /= pooled
        own = np.sqrt(np.square(residuals).sum(1) / counts)
        spread = np.sqrt(pooled) * np.where(own > _ODD_SPREAD, own, 1)
        # The biases take up some of a long tail, so the scores without them are looked at too.
        centred = (scores - np.nanmean(scores)) * rows**power
        return cls(bias, spread, power, max(_skew(residuals[seen]), _skew(centred[seen])))

    def mean(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.add.outer(self.bias[left], self.bias[right])

    def deviation(self, left: np.ndarray, right: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.outer(self.spread[left], self.spread[right]) / rows**self.power

    def z(
        self, scores: np.ndarray, left: np.ndarray, right: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        standard = (scores - self.mean(left, right)) / self.deviation(left, right, rows.clip(min=1))
        # Wilson and Hilferty's cube root makes a gamma variable normal.
        root = np.cbrt((1 + self.skew * standard / 2).clip(min=0))
        return 6 / self.skew * (root - 1) + self.skew / 6


def _skew(centred: np.ndarray) -> float:
    """On the high side, since a sample seldom shows the whole of a long tail."""
    standard = centred / max(np.sqrt(np.square(centred).mean()), 1e-100)
    skew = max(float((standard**3).mean()), 0)
    return min(skew + (1 + skew**2) * math.sqrt(6 / len(centred)), _MAX_SKEW)


def _biases(scores: np.ma.MaskedArray, probes: np.ndarray) -> np.ndarray:
    """Each column's share of the mean null score, pulled to the common one as far as noise asks."""
    overall = scores.mean()
    offsets = (scores.mean(1) - overall).filled(0)
    within = scores - scores.mean(0) - offsets[:, None]
    noise = max(float(within.var()), 1e-300) / max(scores.shape[1] - 1, 1)
    trust = max(1 - noise / max(offsets.var(), 1e-300), 0)
    offsets = np.where(offsets > _ODD_BIAS * np.sqrt(noise), offsets, trust * offsets)
    return offsets + (overall - offsets[probes].mean()) / 2


def joint_z(z: np.ndarray, inflation: tuple[float, float] = (1.0, 1.0)) -> np.ndarray:
    """(n,) the evidence in each row of (n, k) links: in all, the best or the best two.

    A straight line shows a little in every link, and a fast curve shows much in one or two.
    `inflation` is the spread that chance gives to a sum of links and to one link.
    """
    counts = (~np.isnan(z)).sum(1)
    ranked = -np.sort(-z)
    best = _best_of(counts, summed_z(ranked[:, :1]) / inflation[1])
    best_two = _best_of(counts * (counts - 1), summed_z(ranked[:, :2]) / inflation[0])
    return np.max([summed_z(z) / inflation[0], best, best_two], axis=0)


def _best_of(tries: np.ndarray, z: np.ndarray) -> np.ndarray:
    """What is left of the evidence `z` if it is the best of so many tries."""
    return -ndtri_exp((log_ndtr(-z) + np.log(tries.clip(min=1))).clip(max=math.log(0.5)))


def summed_z(z: np.ndarray) -> np.ndarray:
    return np.nansum(z, axis=1) / np.sqrt((~np.isnan(z)).sum(1).clip(min=1))


def strength(scores: np.ndarray) -> np.ndarray:
    """The mean of the two best scores along the last axis, leaving out NaN; 0 if all are."""
    best = -np.sort(-scores)[..., :2]
    return np.nansum(best, axis=-1) / (~np.isnan(best)).sum(-1).clip(min=1)
