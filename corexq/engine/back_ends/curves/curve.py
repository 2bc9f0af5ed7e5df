"""A fitted curve, and what it says about rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

_MONOTONE = 0.7  # a line's share of a column's curve; a step has 0.75, and a whole wave 0.61


@dataclass(frozen=True)
class Curve:
    """A latent class model whose many classes, the points, lie in order.

    Rows come as (n_rows, n_columns) levels, of which 0 means "missing".
    """

    chances: np.ndarray  # (n_columns, n_levels, n_points) p(x|t), and 0 for level 0
    marginal: np.ndarray  # (n_columns, n_levels) p(x)
    prior: np.ndarray  # (n_points,)
    places: np.ndarray  # (n_points,) rising

    def inference(self, cells: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
        """p(t|x) as (n_rows, n_points), and each row's TC, for rows from `indicators`."""
        logits = cells @ self._log_ratios
        logits += np.log(self.prior).astype(logits.dtype)
        tops = logits.max(1, keepdims=True)
        logits -= tops
        posterior = np.exp(logits.clip(min=-40, out=logits), out=logits)  # subnormals are slow
        totals = posterior.sum(1, keepdims=True)
        posterior /= totals
        return posterior, (np.log(totals) + tops)[:, 0].astype(np.float64)

    def posterior(self, levels: np.ndarray) -> np.ndarray:
        return self.inference(indicators(levels, self.n_levels))[0].astype(np.float64)

    def pointwise_tc(self, levels: np.ndarray) -> np.ndarray:
        return self.inference(indicators(levels, self.n_levels))[1] * levels.any(1)

    def scores(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's expected place and its standard error. With no answer, 0 and NaN."""
        posterior, is_answered = self.posterior(levels), levels.any(1)
        means = posterior @ self.places
        errors = np.sqrt((posterior @ self.places**2 - means**2).clip(min=0))
        return np.where(is_answered, means, 0), np.where(is_answered, errors, np.nan)

    def scores_from(self, levels: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """The scores that rows would get from only the columns that a mask picks."""
        return (
            self.inference(indicators(levels.astype(np.intp) * kept, self.n_levels))[0]
            @ self.places
        )

    def states(self, levels: np.ndarray, n_states: int) -> np.ndarray:
        """(n_rows, n_states) the chances of stretches of the curve that hold equally many rows."""
        return self.posterior(levels) @ stretches(self.prior, n_states)

    def oddness(self, levels: np.ndarray) -> np.ndarray:
        """(n_rows, n_columns) minus each cell's log-likelihood at its row's place, or NaN."""
        posterior = self.posterior(levels)
        odd = [
            (posterior * own[at]).sum(1) for own, at in zip(self._surprisal, levels.T, strict=True)
        ]
        return np.where(levels > 0, np.column_stack(odd), np.nan)

    def excess_surprise(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row's summed `oddness` less its expectation, and the variance of that."""
        entropies = (self.chances * self._surprisal).sum(1)
        variances = (self.chances * self._surprisal**2).sum(1) - entropies**2
        posterior, answered = self.posterior(levels), levels > 0
        expected, variance = (
            (posterior @ part.T * answered).sum(1) for part in (entropies, variances)
        )
        return np.nansum(self.oddness(levels), axis=1) - expected, variance

    def is_monotone(self) -> np.ndarray:
        """(n_columns,) whether a column's levels rise or fall all along the curve, or nearly."""
        both = np.vstack([self.places, np.arange(self.n_levels) @ self.chances])
        covariance = np.cov(both, aweights=self.prior)
        variances = covariance.diagonal()
        return (covariance[0] ** 2 > _MONOTONE * variances[0] * variances)[1:]

    def turned(self) -> "Curve":
        """The same curve, from its other end."""
        return Curve(
            self.chances[:, :, ::-1].copy(),
            self.marginal,
            self.prior[::-1].copy(),
            -self.places[::-1],
        )

    def mirrored(self, column: int, size: int) -> "Curve":
        """For a column whose `size` answers come in the opposite order."""
        chances, marginal = self.chances.copy(), self.marginal.copy()
        for table in (chances, marginal):
            table[column, 1 : size + 1] = table[column, size:0:-1].copy()
        return replace(self, chances=chances, marginal=marginal)

    @property
    def n_levels(self) -> int:
        return self.chances.shape[1]

    @cached_property
    def _surprisal(self) -> np.ndarray:
        return -np.log(np.where(self.chances > 0, self.chances, 1))

    @cached_property
    def _log_ratios(self) -> np.ndarray:
        logs = -self._surprisal - np.log(np.where(self.marginal > 0, self.marginal, 1))[:, :, None]
        return logs.reshape(-1, len(self.prior)).astype(np.float32)


def indicators(levels: np.ndarray, n_levels: int) -> sparse.csr_array:
    """(n_rows, n_columns * n_levels) with a 1 for the level of each cell."""
    n_rows, n_columns = levels.shape
    places = (levels + n_levels * np.arange(n_columns)).ravel()
    entries = np.ones(levels.size, np.float32), places, n_columns * np.arange(n_rows + 1)
    return sparse.csr_array(entries, (n_rows, n_columns * n_levels))


def stretches(widths: np.ndarray, count: int) -> np.ndarray:
    """(n_points, count) each point's share in that many stretches of equal total width."""
    tops, cuts = widths.cumsum()[:, None], np.linspace(0, widths.sum(), count + 1)
    shares = np.minimum(tops, cuts[1:]) - np.maximum(tops - widths[:, None], cuts[:-1])
    return shares.clip(min=0) / shares.clip(min=0).sum(1, keepdims=True)
