"""The columns that the factors leave unexplained, as features beside the scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from corexq.analysis.answers import are_unordered
from corexq.common.cells import answer_key
from corexq.fitted.description import TOO_OLD
from corexq.fitted.factors import DiscreteFactors
from corexq.fitted.table import TableLayer
from corexq.inputs.sources import Chunk
from corexq.inputs.table.codebook import PASSIVE
from corexq.inputs.table.passive import BACKGROUND

_EXPLAINED = 0.1  # of a column's variance


@dataclass(frozen=True)
class Remainder:
    """A column comes as it is, or as 0 or 1 for each answer if those have no order."""

    layer: TableLayer

    @cached_property
    def positions(self) -> list[int]:
        """Of the fitted columns, and of any that were taken for background."""
        layer, passive = self.layer, self.layer.passive
        is_left = 1 - layer.factor_model().noises < _EXPLAINED
        is_left[np.isin(layer.description.groups, list(layer.factors.part_scorers))] = False
        weak = passive.positions[(passive.correlations**2).max(1, initial=0) < _EXPLAINED].tolist()
        columns = layer.columns
        background = [
            c
            for c in weak
            if columns.set_aside[c] == PASSIVE + BACKGROUND and c in columns.described
        ]
        return sorted([*columns.usable[is_left].tolist(), *background])

    @property
    def names(self) -> list[str]:
        found = []
        for position in self.positions:
            name, answers = self.layer.columns.names[position], self._answers.get(position)
            found += [str(name)] if answers is None else [f"{name}_{each}" for each in answers]
        return found

    def values(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_names). A gap gets the mean of the fitted rows, or is 0 for every answer."""
        columns, factors, norms = self.layer.columns, self.layer.factors, self.layer.norms
        if norms is None:
            raise ValueError(TOO_OLD.format("its columns' means"))
        numbers = factors.answer_values().values(chunk)
        numbers = np.where(
            np.isnan(numbers) | factors.is_unknown(chunk), norms.items.means, numbers
        )
        found = [numbers[:, :0]]
        for position in self.positions:
            if position in self._answers:
                codes, keys, _ = columns.cells.answers(chunk, position)
                offered = np.array(list(map(answer_key, self._answers[position])), object)
                found.append(np.array([*keys, None], object)[codes, None] == offered)
            elif position in columns.set_aside:
                cells = columns.cells.floats(chunk, np.array([position]))
                found.append(np.nan_to_num(cells, nan=columns.passive_means[position]))
            else:
                found.append(numbers[:, columns.usable == position])
        return np.hstack(found)

    @cached_property
    def _answers(self) -> dict[int, list[Any]]:
        """By position, those of the columns that have no order."""
        columns, factors = self.layer.columns, self.layer.factors
        found = {
            c: own for c, (_, own) in columns.described.items() if c not in columns.passive_means
        }
        if isinstance(factors, DiscreteFactors):
            for own, is_unordered in zip(
                factors.encoder.codings, are_unordered(self.layer), strict=True
            ):
                if is_unordered and own.kind == "categorical" and own.n_levels > 2:
                    found[own.position] = list(own.answers or own.level_names())
        return found
