"""What a fit to a table found, as plain values."""

from typing import NamedTuple

import numpy as np

from corexq.engine.structure.layer_fit import Sizing
from corexq.engine.structure.measures import Measures, Relations


class Description(NamedTuple):
    """What a fit found, for the usable columns."""

    groups: np.ndarray
    kinds: list[str]
    mis: np.ndarray  # (n_factors, n_usable)
    correlations: np.ndarray  # with the parent's score
    directed: np.ndarray  # whether the correlation's sign means anything
    second: np.ndarray  # a close second-best factor, or -1
    reliabilities: np.ndarray  # (n_factors,)
    relations: Relations | None  # a model saved in format 1 has none
    runners_up: np.ndarray  # (n_other_sizes, n_usable) the groups at other sizes, best first

    @classmethod
    def of(
        cls,
        groups: np.ndarray,
        kinds: list[str],
        measures: Measures,
        relations: Relations,
        sizing: Sizing,
    ) -> "Description":
        by_size = {int(other.max()) + 1: other.numpy() for other in sizing.runners_up}
        by_size.pop(int(groups.max()) + 1, None)
        others = np.array(list(by_size.values()), np.int64).reshape(-1, len(groups))
        arrays = {name: tensor.numpy() for name, tensor in measures._asdict().items()}
        return cls(groups, kinds, **arrays, relations=relations, runners_up=others)

    def turned(self, columns: np.ndarray, factors: np.ndarray) -> "Description":
        """With the columns and the factors that two masks pick running the other way."""
        of_columns, of_factors = np.where(columns, -1, 1), np.where(factors, -1, 1)
        found = self.relations and self.relations._replace(
            between=self.relations.between * of_factors * of_factors[:, None],
            extra_signs=self.relations.extra_signs
            * of_factors[self.relations.extra_factors]
            * of_columns[self.relations.extra_columns],
        )
        signs = of_columns * np.append(of_factors, 1)[self.groups]
        return self._replace(correlations=self.correlations * signs, relations=found)
