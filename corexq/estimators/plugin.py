"""Estimates from counts, for discrete data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corexq.common.binning import quantile_bins
from corexq.estimators.base import Estimator, standard_error
from corexq.estimators.columns import Column, Variable, cell_sizes, joint_codes
from corexq.estimators.conditioning.adjustment import Conditioned, adjust
from corexq.estimators.result import Estimate
from corexq.estimators.shuffles import shuffle_within

# Miller-Madow leaves under 0.01 nats of bias while fewer rows than this are alone in their cell.
SPARSE_SHARE = 0.01
# With more rows than this alone in their cell, most of the distribution has not been seen.
UNSEEN_SHARE = 0.5
_NULL_SHUFFLES = 10  # their mean adds a tenth of one shuffle's variance


def count_information(x: np.ndarray, y: np.ndarray, given: np.ndarray | None = None) -> float:
    """I(x; y | given) in nats with the Miller-Madow correction, from non-negative integer codes.

    It checks and cleans nothing, which makes it the one to call in a loop of shuffles.

    Parameters
    ----------
    x, y, given : ndarray of shape (n_rows,)

    Returns
    -------
    float

    Examples
    --------
    >>> import numpy as np
    >>> from corexq.estimators import count_information
    >>> bit = np.arange(1000) % 2
    >>> round(count_information(bit, bit), 2)
    0.69
    """
    return _total_correlation([x, y], np.zeros(len(x), dtype=np.int64) if given is None else given)


def table_information(counts: np.ndarray) -> np.ndarray:
    """`count_information` for many tables of counts at once, shaped (..., given, x, y)."""

    def margin(*summed: int) -> np.ndarray:
        cells = counts.sum(axis=summed, keepdims=True)
        return np.sum((cells > 0) / 2 - cells * np.log(np.maximum(cells, 1)), axis=(-3, -2, -1))

    return (margin(-1) + margin(-2) - margin() - margin(-2, -1)) / counts.sum(axis=(-3, -2, -1))


def singleton_share(codes: Sequence[np.ndarray]) -> float:
    """The share of rows whose combination of codes occurs once."""
    return float(np.sum(_counts(codes) == 1) / len(codes[0]))


@dataclass(frozen=True)
class PlugIn(Estimator):
    """Counts of symbols, corrected for bias.

    The correction is Miller and Madow's. In a table too sparse for it, the bias that remains is
    measured on shuffled rows and removed. For mutual information, continuous columns are cut into
    quantile bins, which loses some dependence; entropy counts every distinct value.

    Parameters
    ----------
    correction : bool, default=True
        False gives the plain maximum-likelihood value.

    References
    ----------
    Miller (1955). Note on the bias of information estimates. Information Theory in Psychology,
    95-100.

    Examples
    --------
    >>> from corexq.estimators import PlugIn
    >>> round(PlugIn(correction=False).entropy(list("abcd") * 5).bits, 6)
    2.0
    """

    correction: bool = True

    name = "plugin"
    can_condition = True
    min_rows = 4  # the cells of the smallest table

    def keeps_repeats(self, columns: Variable, entropy: bool) -> bool:
        return entropy or all(map(_is_symbolic, columns))

    def condition(self, variables: Sequence[Variable], given: Variable) -> Conditioned:
        if all(column.discrete for column in given):
            return Conditioned(variables, given)
        return adjust(variables, given)

    def measure(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> Estimate:
        n_rows = len(variables[0][0].values)
        n_columns = sum(map(len, variables)) + len(given)
        n_bins = max(2, int(n_rows ** (1 / (n_columns + 1))))
        *codes, strata = (
            joint_codes((_symbols(column, n_bins) for column in variable), n_rows)
            for variable in (*variables, given)
        )
        pointwise = sum(_surprisal(c, strata) for c in codes)
        pointwise = pointwise - _surprisal(joint_codes(codes, n_rows), strata)
        singletons = singleton_share([*codes, strata])
        sparse = singletons > SPARSE_SHARE
        value = _total_correlation(codes, strata) if self.correction else float(pointwise.mean())
        if self.correction and sparse:
            value -= _sparse_bias(codes, strata, singletons, rng)
        ceiling = (len(codes) - 1) * np.log(n_rows)
        binned = [not all(map(_is_symbolic, variable)) for variable in variables]
        if any(binned):
            entropies = [_entropy([c, strata]) - _entropy([strata]) for c in codes]
            if sum(binned) > 1 or binned[np.argmin(entropies)]:
                ceiling = sum(entropies) - max(entropies)
        # Bins blur an exact relation, so it falls a little short of the ceiling.
        at_ceiling = bool(singletons > UNSEEN_SHARE or value > 0.9 * ceiling)
        return Estimate(
            value,
            self.name,
            stderr=None if sparse or at_ceiling else standard_error(pointwise),
            ceiling=max(float(ceiling), value),
            at_ceiling=at_ceiling,
        )

    def measure_entropy(self, x: Variable, given: Variable, rng: np.random.Generator) -> Estimate:
        if not x:
            return Estimate(0.0, self.name, stderr=0.0)
        n_rows = len(x[0].values)
        codes, strata = (joint_codes((c.codes for c in v), n_rows) for v in (x, given))
        pointwise = _surprisal(codes, strata)
        value = _entropy([codes, strata]) - _entropy([strata])
        at_ceiling = singleton_share([codes, strata]) > UNSEEN_SHARE
        return Estimate(
            value if self.correction else float(pointwise.mean()),
            self.name,
            stderr=None if at_ceiling else standard_error(pointwise),
            ceiling=float(np.log(n_rows) + 0.5 * self.correction),
            at_ceiling=at_ceiling,
        )


def _is_symbolic(column: Column) -> bool:
    return column.discrete or (column.whole and len(column.levels) <= len(column.values) / 2)


def _symbols(column: Column, n_bins: int) -> np.ndarray:
    if _is_symbolic(column):
        return column.codes
    return quantile_bins(column.counts, n_bins)[column.codes]


def _counts(codes: Sequence[np.ndarray]) -> np.ndarray:
    counts = np.bincount(joint_codes(codes, len(codes[0])))
    return counts[counts > 0]


def _entropy(codes: Sequence[np.ndarray]) -> float:
    counts, n_rows = _counts(codes), len(codes[0])
    return float((counts @ np.log(n_rows / counts) + (len(counts) - 1) / 2) / n_rows)


def _total_correlation(codes: Sequence[np.ndarray], strata: np.ndarray) -> float:
    margins = sum(_entropy([column, strata]) for column in codes)
    return margins - _entropy([*codes, strata]) - (len(codes) - 1) * _entropy([strata])


def _surprisal(codes: np.ndarray, strata: np.ndarray) -> np.ndarray:
    return np.log(cell_sizes(strata) / cell_sizes(joint_codes([codes, strata], len(codes))))


def _sparse_bias(
    codes: Sequence[np.ndarray], strata: np.ndarray, singletons: float, rng: np.random.Generator
) -> float:
    """The bias on shuffled rows, scaled by how sparse the real table is compared with theirs."""
    values, shares = [], []
    for _ in range(_NULL_SHUFFLES):
        shuffled = [codes[0], *(column[shuffle_within(strata, rng)] for column in codes[1:])]
        values.append(_total_correlation(shuffled, strata))
        shares.append(singleton_share([*shuffled, strata]))
    return float(np.mean(values) * singletons / max(singletons, float(np.mean(shares))))
