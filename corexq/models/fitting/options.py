"""What the user asks of a table's layer."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from corexq.common.options import check_states, check_stopping, seed_of, size_option, whole_number
from corexq.engine.tables.states.rows import USUAL_STATES
from corexq.inputs.design import check_model_design
from corexq.inputs.table.pair_scores import back_end_estimator
from corexq.inputs.table.profiling import MAX_LEVELS
from corexq.stream.batch import checked_device


@dataclass(frozen=True, eq=False)
class TableOptions:
    """The parameters of `CorEx`, of which the other layers have some.

    `kind` is "discrete" or "gaussian"; or above topics, "branches" or "subjects".
    """

    kind: str
    n_factors: int | str = "auto"
    n_states: int | str = USUAL_STATES
    mi_estimator: Any = None
    missing: Any = None
    column_types: Any = None
    passive: Any = None
    given: Any = None
    groups: Any = None
    design: Any = None
    infer: bool = True
    max_parents: int | None = 1
    remainder: str = "drop"
    n_bins: int = 5
    max_iter: int = 100
    tol: float = 1e-4
    device: str = "cpu"
    verbose: bool = False
    random_state: Any = 0
    # Those of the layers above that are fitted with this one. A last "auto" is for any number.
    above: tuple["TableOptions", ...] = ()
    is_deep: bool = False

    @classmethod
    def of(cls, kind: str, params: Mapping[str, Any]) -> "TableOptions":
        """From an estimator's parameters, among which a subclass may have its own."""
        return cls(kind, **{f.name: params[f.name] for f in fields(cls)[1:] if f.name in params})

    @property
    def size(self) -> int | None:
        """The number of factors, or None if it is to be chosen."""
        return size_option("n_factors", self.n_factors)

    @property
    def states_by_layer(self) -> tuple[int | None, ...]:
        """From the bottom up, with None where the number is to be chosen."""
        return tuple(None if o.n_states == "auto" else int(o.n_states) for o in (self, *self.above))

    @cached_property
    def seed(self) -> int:
        return seed_of(self.random_state)

    @property
    def reads_text(self) -> bool:
        return self.kind != "gaussian"

    def check(self) -> None:
        size = self.size
        if size and isinstance(self.groups, Mapping) and size < len(self.groups):
            raise ValueError(f"groups has {len(self.groups)} scales, but n_factors is {size}.")
        if not isinstance(self.infer, bool | np.bool_):
            raise ValueError(f"infer must be True or False, not {self.infer!r}.")
        check_model_design(self.design)
        check_stopping(self.max_iter, self.tol)
        checked_device(self.device)
        check_states(self.n_states)
        whole_number("n_bins", self.n_bins, 2, MAX_LEVELS)
        passes_remainder(self.remainder)
        if self.max_parents is not None:
            whole_number("max_parents", self.max_parents, 1, why="None sets no limit.")
        if self.is_deep and (self.groups or self.mi_estimator is not None):
            raise ValueError("A deep tree chooses its own groups. Give no groups or mi_estimator.")
        if self.mi_estimator is not None:
            back_end_estimator(self.mi_estimator)
            if self.max_parents != 1:
                raise ValueError("Give max_parents or mi_estimator, not both: a curve is no sum.")
            if self.groups:
                raise ValueError("Give groups or mi_estimator, not both: each decides the groups.")


def passes_remainder(option: Any) -> bool:
    if not isinstance(option, str) or option not in ("drop", "passthrough"):
        raise ValueError(f'remainder must be "drop" or "passthrough", not {option!r}.')
    return option == "passthrough"
