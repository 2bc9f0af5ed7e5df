"""Which links are bent: those where the back end sees far more than a straight line holds."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from corexq.engine.back_ends.pairwise.links import Links

_RUNGS = (0.5, 0.5, 0.7, 0.85, 0.95)  # correlations; the weakest, which decides most, comes twice
_SEES_LINES = 3.0  # standard errors at the top rung
_DOUBT = 2.0  # standard errors taken off a score, since the best of many is flattered
# A link is bent if it shares this many times the variance that its line does, and this much more.
# People who tick the ends of every scale bend ratings by nearly as much as those need.
_BENT = 2.0, 0.03
_BENT_RATINGS = 3.0, 0.15


def lines_to(column: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(n_rungs, n_rows) a column's values, rearranged to correlate with it ever more."""
    answered, copies = ~np.isnan(column), np.tile(column, (len(_RUNGS), 1))
    scores, ascending = _normal_scores(column[answered]), np.sort(column[answered])
    for copy, rung in zip(copies, _RUNGS, strict=True):
        blurred = rung * scores + np.sqrt(1 - rung**2) * rng.standard_normal(len(scores))
        copy[answered] = ascending[blurred.argsort().argsort()]
    return copies


class Ruler(NamedTuple):
    """What a back end scores for straight links, which puts any back end's scores on one scale.

    For mutual information, that is the square of Linfoot's (1957) correlation.
    """

    scores: np.ndarray  # rising, above chance
    shares: np.ndarray  # the squared correlations that gave them

    @classmethod
    def of(cls, links: Links, column: int, lines: np.ndarray, raw: np.ndarray) -> "Ruler | None":
        """From the scores of `lines_to` a column, after its own values. None if they show none."""
        mean, error = (float(part[0, 0]) for part in links.chance(*np.full((2, 1), column)))
        if not raw[-1] - mean > _SEES_LINES * error:
            return None
        normal = _normal_scores(lines.T)
        shares = _squared_correlations(normal[:, :1], normal[:, 1:])[0]
        scores, shares = (np.r_[0, own[:2].mean(), own[2:]] for own in (raw - mean, shares))
        return cls(np.maximum.accumulate(scores), np.sort(shares))


class Bends:
    """Compares a back end's links with the correlations of the same (n_rows, n_columns) values."""

    def __init__(self, links: Links, ruler: Ruler, values: np.ndarray, kinds: list[str]) -> None:
        self._links, self._ruler, self._kinds = links, ruler, np.array(kinds)
        self._normal = _normal_scores(values)

    def between(self, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The share of variance that each pair has in common, and whether its link is bent.

        Categories have no line to bend away from, and their counts show all that they share.
        """
        least = self._links.excess(left, right) - _DOUBT * self._links.chance(left, right)[1]
        seen = np.nan_to_num(np.interp(least, *self._ruler))
        straight = _squared_correlations(self._normal[:, left], self._normal[:, right])
        is_ordered = np.outer(
            self._kinds[left] != "categorical", self._kinds[right] != "categorical"
        )
        is_rated = np.outer(self._kinds[left] == "ordinal", self._kinds[right] == "ordinal")
        ratio, margin = (
            np.where(is_rated, *both) for both in zip(_BENT_RATINGS, _BENT, strict=True)
        )
        shares = np.maximum(seen, straight * is_ordered) * (left[:, None] != right)
        return shares, is_ordered & (shares > ratio * straight + margin)


def _normal_scores(values: np.ndarray) -> np.ndarray:
    ranks = rankdata(values, axis=0, nan_policy="omit")
    scores = ndtri(ranks / ((~np.isnan(values)).sum(0) + 1))
    return scores - np.nansum(scores, axis=0) / (~np.isnan(values)).sum(0).clip(min=1)


def _squared_correlations(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Of centred columns, each pair over the rows that answer both."""
    x, y = np.nan_to_num(left), np.nan_to_num(right)
    variances = (x.T**2 @ ~np.isnan(right)) * (~np.isnan(left).T @ y**2)
    return (x.T @ y) ** 2 / variances.clip(min=1e-12)
