"""What a critic is trained on, and how its held-out scores become nats."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from corexq.estimators.variational import terms
from corexq.estimators.variational.contrasts import Contrast


@dataclass(frozen=True)
class Objective:
    """A bound to maximise.

    Attributes
    ----------
    terms : Callable[[Contrast], Tensor]
        The bound's term for each true pair.
    prepare : Callable[[Tensor], Tensor]
        Turns a critic's raw output into the scores that `terms` reads.
    temperature : float or None
        None if the bound is in nats. Otherwise nats come from NCE on the same scores times a fitted
        factor, and this is the factor that theory expects.
    """

    terms: Callable[[Contrast], Tensor]
    prepare: Callable[[Tensor], Tensor] = lambda scores: scores
    temperature: float | None = None

    def value(self, contrast: Contrast) -> Tensor:
        """The bound on these rows."""
        return contrast.mean(self.terms(contrast))

    def shannon_terms(self, scored: Contrast, validation: Contrast) -> Tensor:
        """Terms in nats for the rows of `scored`. Only `validation` is used to fit anything."""
        if self.temperature is None:
            return self.terms(scored)
        factors = self.temperature * 2 ** torch.linspace(-2, 1.5, 15, device=scored.scores.device)
        fits = [validation.mean(_tempered(validation, factor)) for factor in factors]
        best = factors[torch.stack(fits).argmax(dim=0)]
        # One factor per matrix of scores.
        return _tempered(scored, best.reshape(*validation.scores.shape[:-2], 1, 1))


def _tempered(contrast: Contrast, factor: Tensor) -> Tensor:
    return terms.nce(contrast.with_scores(factor * contrast.scores))
