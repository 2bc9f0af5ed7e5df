"""The one way from a table to its tree. Fits, resamples, keys and upper layers all take it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from corexq.engine.tables.correlate import correlate
from corexq.engine.tables.deep import deep_structure
from corexq.engine.tables.group import Groupings
from corexq.engine.tables.hierarchy import Joined, join_layers
from corexq.engine.tables.keys import Key
from corexq.engine.tables.placement import place_columns
from corexq.engine.tables.quantified import Quantified
from corexq.engine.tables.quantify import quantify
from corexq.engine.tables.size import choose_size
from corexq.engine.tables.structure import Structure


class Request(NamedTuple):
    """What is asked of a fit. A size of None is automatic."""

    size: int | None
    seed: int
    key: Key | None = None
    free: np.ndarray | bool = True  # the columns that the search may group
    sizes_above: Sequence[int | None] = ()
    is_deep: bool = False  # whether small groups and many layers take the place of those sizes

    @property
    def unkeyed(self) -> np.ndarray | bool:
        """The free columns that no key places."""
        return self.free & (self.key.scales < 0) if self.key else self.free

    def given(self, parents: np.ndarray) -> "Request":
        """The request for just these groups, in which -1 is no factor."""
        return self._replace(size=None, key=Key(parents), free=False)


class Result(NamedTuple):
    structure: Structure
    above: list[Joined]
    states: Any


def fit_layer(
    table: Quantified,
    request: Request,
    fit_states: Callable[[Structure, list[Joined]], Any] = lambda *_: None,
) -> Result:
    """The factors of a table's columns, and the layers above them."""
    answers = quantify(table, request.free, request.seed)
    correlations = correlate(answers.data, answers.columns)
    if request.is_deep:
        structure, above = deep_structure(answers, correlations)
    else:
        groupings = Groupings(correlations, request.seed)
        choice = choose_size(groupings, request.size)
        structure = place_columns(answers, choice, request.size, request.key, request.seed)
        above = join_layers(structure, request.sizes_above)
    return Result(structure, above, fit_states(structure, above))
