"""The columns that the factors leave unexplained, as features beside the scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from corexq.analysis.answers import are_unordered
from corexq.fitted.description import TOO_OLD
from corexq.fitted.factors import DiscreteFactors
from corexq.fitted.table import TableLayer
from corexq.inputs.sources import Chunk

_EXPLAINED = 0.1  # of a column's variance


@dataclass(frozen=True)
class Remainder:
    """A column comes as it is, or as 0 or 1 for each answer if those have no order."""

    layer: TableLayer

    @cached_property
    def places(self) -> np.ndarray:
        """Among the usable columns."""
        is_left = 1 - self.layer.factor_model().noises < _EXPLAINED
        is_left[np.isin(self.layer.description.groups, list(self.layer.factors.part_scorers))] = (
            False
        )
        return np.flatnonzero(is_left)

    @property
    def names(self) -> list[str]:
        names, found = self.layer.columns.usable_names, []
        for place in self.places:
            answers = self._answers.get(place)
            found += [f"{names[place]}_{a}" for a in answers] if answers else [str(names[place])]
        return found

    def values(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_names) with the mean of the fitted rows in each gap."""
        factors, norms = self.layer.factors, self.layer.norms
        if norms is None:
            raise ValueError(TOO_OLD.format("its columns' means"))
        numbers = factors.answer_values().values(chunk)
        numbers = np.where(
            np.isnan(numbers) | factors.is_unknown(chunk), norms.items.means, numbers
        )
        found = {place: numbers[:, [place]] for place in self.places}
        if isinstance(factors, DiscreteFactors) and self._answers:
            levels, layer = factors.encoder.levels(chunk), factors.layer
            for place, answers in self._answers.items():
                shares = layer.marginal[layer.layout.column == place][1:].numpy().T
                found[place] = np.vstack([shares, np.eye(len(answers))])[levels[:, place]]
        return np.hstack([numbers[:, :0], *found.values()])

    @cached_property
    def _answers(self) -> dict[Any, list[str]]:
        if not isinstance(factors := self.layer.factors, DiscreteFactors):
            return {}
        codings, is_unordered = factors.encoder.codings, are_unordered(self.layer)
        nominal = (c for c in self.places if is_unordered[c] and codings[c].kind == "categorical")
        return {c: codings[c].level_names() for c in nominal if codings[c].n_levels > 2}
