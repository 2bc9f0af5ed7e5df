"""Regression on the given columns that bends where the rows show that it must."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from corexq.estimators.conditioning.terms import Block, Terms
from corexq.estimators.linear import orthonormal_basis, regress_out, standardise

ROWS_PER_TERM = 4  # with fewer, the residuals are mostly what the fit has made of them
# The chance of letting in a useless column. Once a column is in, its terms need less evidence, as
# one left out of both regressions passes for dependence, while one too many only costs a row.
_NEW_COLUMN, _FURTHER_TERM = 0.002, 0.01
_MOST_STEPS = 100  # bounds the time when a relation has no noise to stop at
_EXACT = 1e-16  # a share of the variance that only rounding leaves


@dataclass(frozen=True)
class Regression:
    """The terms chosen for one target.

    Attributes
    ----------
    basis : ndarray
        (n, m) an orthonormal basis of them.
    columns : frozenset of int
        The given columns that they depend on.
    residual : ndarray
        (n,) what they leave of the standardised target.
    cut_short : bool
        Whether a term that was needed was left out for want of rows.
    """

    basis: np.ndarray
    columns: frozenset[int]
    residual: np.ndarray
    cut_short: bool


def select_terms(terms: Terms, target: np.ndarray, simple: bool = False) -> Regression:
    """Add the block with most evidence beyond chance, for as long as one has any.

    With `simple`, directions and bumps are not tried, which is several times as fast.
    """
    search = _ForwardSearch(terms, standardise(target))
    standing = [*terms.families(), *(() if simple else terms.ridges(search.residual))]
    for _ in range(_MOST_STEPS):
        if search.residual.var() < _EXACT:
            break
        if search.add_best([*standing, *search.proposals()]):
            continue
        if simple:
            break
        costly = list(terms.last_resorts(search.residual, search.columns))
        if search.columns:
            costly += terms.ridges(search.residual)
        if not search.add_best(costly):
            break
    return Regression(search.basis, search.columns, search.residual, search.cut_short)


class _ForwardSearch:
    def __init__(self, terms: Terms, target: np.ndarray) -> None:
        self.terms, self.residual = terms, target
        self.basis = np.empty((len(target), 0))
        self.columns: frozenset[int] = frozenset()
        self.parents: list[Block] = []
        self.unused = np.ones(terms.singles.shape[1])  # each term's variance outside the basis
        self.cut_short = False

    def proposals(self) -> list[Block]:
        """The best single term, new or in a known column, its column's curve, and products."""
        terms = self.terms
        fit = (self.residual @ terms.singles) ** 2 / np.maximum(self.unused, 1e-9)
        known = np.isin(terms.owner, list(self.columns))
        best = {int(fit.argmax()), int((fit * known).argmax())}
        blocks = [terms.block(np.array([index]), len(fit)) for index in sorted(best)]
        curve = np.flatnonzero(terms.owner == terms.owner[fit.argmax()])
        return [
            *blocks,
            terms.block(curve, terms.n_columns),
            *terms.products(self.residual, self.parents),
        ]

    def add_best(self, blocks: Iterable[Block]) -> bool:
        """Whether any block's likelihood ratio passed what chance would give it."""
        (n_rows, n_terms), variance = self.basis.shape, self.residual.var()
        best, most, self.cut_short = None, 0.0, False
        for block in blocks:
            whitening = self._whitening(block)
            width = whitening.shape[1]
            if not 0 < width < (n_rows - n_terms) / 2:
                continue
            explained = np.sum((self.residual @ block.values @ whitening / n_rows) ** 2) / variance
            dof = n_rows - n_terms - width / 2 - 2  # Bartlett's correction
            evidence = -dof * np.log(max(1 - explained, _EXACT)) - self._chance(block, width)
            if n_terms + width > n_rows / ROWS_PER_TERM:
                self.cut_short |= bool(evidence > 0)
            elif evidence > most:
                best, most = (block, whitening), evidence
        if best is None:
            return False
        block, whitening = best
        # Made orthonormal again, since sums of squares lose half the digits.
        new = orthonormal_basis(regress_out(block.values @ whitening, self.basis), least=0.1)
        self.basis = np.hstack([self.basis, new])
        self.residual = regress_out(self.residual, new)
        self.unused -= np.sum((new.T @ self.terms.singles / n_rows) ** 2, axis=0)
        self.columns |= block.columns
        if block.values.shape[1] == 1:
            self.parents.append(block)
        return True

    def _chance(self, block: Block, width: int) -> float:
        """The likelihood ratio that a useless block like this one seldom reaches."""
        if block.columns <= self.columns:
            # Among many rivals a few pass by chance, and each one widens the choice of products.
            level = _FURTHER_TERM / np.sqrt(block.n_rivals)
        else:
            level = _NEW_COLUMN / block.n_rivals
        return float(chdtri(width + block.n_tuned, level))

    def _whitening(self, block: Block) -> np.ndarray:
        """The map from a block's part outside the basis to orthonormal columns, from sums alone."""
        values, n_rows = block.values, len(self.basis)
        means, inside = values.mean(axis=0), self.basis.T @ values / n_rows
        products = values.T @ values / n_rows
        sizes = np.sqrt(np.diagonal(products)) + 1e-100
        outside = products - np.outer(means, means) - inside.T @ inside
        variances, axes = np.linalg.eigh(outside / np.outer(sizes, sizes))
        kept = variances > 1e-9  # smaller ones would not stay orthogonal under rounding
        return axes[:, kept] / np.sqrt(variances[kept]) / sizes[:, None]


def joint_basis(fits: Iterable[Regression], n_rows: int) -> np.ndarray:
    """A basis of every term that any of these regressions chose."""
    stacked = np.hstack([np.empty((n_rows, 0)), *(fit.basis for fit in fits)])
    return orthonormal_basis(stacked, least=1e-9)
