"""Scores to which a column can add under several factors."""

from dataclasses import dataclass, replace

import numpy as np

from corexq.engine.tables.pattern import FactorModel

_UNSEEN = 0.99  # of a factor's variance; a row that leaves more has no score


@dataclass(frozen=True)
class Pattern:
    """It takes measurements as they are, since bins and ranks would lose their fine differences."""

    model: FactorModel
    centres: np.ndarray  # (n_usable,) as are the scales
    scales: np.ndarray
    fences: np.ndarray  # (2, n_usable) a value beyond one counts as that
    quantifications: np.ndarray | None  # (n_levels,) for answers, and NaN for a gap or a bin

    def standardised(self, values: np.ndarray) -> np.ndarray:
        return (values.clip(*self.fences) - self.centres) / self.scales

    def scores_and_errors(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Posterior means, brought to variance 1 whichever cells are answered."""
        means, variances = self.model.posterior(self.standardised(values))
        is_seen = variances < _UNSEEN
        scores = means / np.sqrt(1 - variances.clip(max=_UNSEEN))
        return np.where(is_seen, scores, 0), np.where(
            is_seen, np.sqrt(variances.clip(min=0)), np.nan
        )

    def typical_values(self, scores: np.ndarray) -> np.ndarray:
        means = scores * np.sqrt(1 - self.model.uncertainty.diagonal())
        return self.centres + self.scales * (means @ self.model.pattern.T)

    def turned(self, factor: int) -> "Pattern":
        return replace(self, model=self.model.turned(factor))
