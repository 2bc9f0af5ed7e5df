"""Give a user's own estimator everything that a built-in one has."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from corexq.estimators.base import Estimator
from corexq.estimators.columns import Variable, chain_rule
from corexq.estimators.result import Estimate


@dataclass(frozen=True)
class Custom(Estimator):
    """Wraps an object whose `estimate(x, y)` returns nats.

    It receives float arrays without missing values: (n,) for a scalar, (n, d) for a vector.
    It can condition if `estimate` has a parameter named `given`.
    """

    wrapped: Any

    min_rows = 2

    @property
    def name(self) -> str:  # type: ignore[override]
        return type(self.wrapped).__name__

    @property
    def can_condition(self) -> bool:  # type: ignore[override]
        return "given" in inspect.signature(self.wrapped.estimate).parameters

    def keeps_repeats(self, columns: Variable, entropy: bool) -> bool:
        return True

    def measure(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> Estimate:
        condition = {"given": _array(given)} if given else {}
        value = 0.0
        for x, y in chain_rule(variables):
            result = self.wrapped.estimate(_array(x), _array(y), **condition)
            try:
                value += float(result)
            except (TypeError, ValueError) as error:
                message = f"{self.name}.estimate must return a number, not {result!r}"
                raise TypeError(message) from error
        return Estimate(value, self.name)


def _array(variable: Variable) -> np.ndarray:
    values = np.column_stack([column.values for column in variable])
    return values[:, 0] if len(variable) == 1 else values
