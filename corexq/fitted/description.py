"""How a table's columns are linked to its factors."""

from typing import NamedTuple

import numpy as np

from corexq.engine.tables.measures import Relations

TOO_OLD = "This model was saved before corexq measured {}. Fit it again."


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

    @property
    def own_mis(self) -> np.ndarray:
        """Each column's MI with its factor, or 0."""
        padded = np.vstack([self.mis, np.zeros(len(self.groups))])
        return padded[self.groups, np.arange(len(self.groups))]

    @property
    def signs(self) -> np.ndarray:
        """1 for a column that rises with its factor, -1 if it falls, and 0 with no direction."""
        return np.sign(self.correlations).astype(np.int64) * self.directed

    @property
    def keying(self) -> np.ndarray:
        """-1 for a column whose numbers fall as its factor rises, and else 1."""
        return np.where(self.correlations < 0, -1, 1)

    def members(self, factor: int) -> np.ndarray:
        """The places of a factor's columns."""
        return np.flatnonzero(self.groups == factor)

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


class PassiveLinks(NamedTuple):
    positions: np.ndarray  # (n_passive,)
    ordered: np.ndarray  # (n_passive,) whether the correlations have a sign
    correlations: np.ndarray  # (n_passive, n_factors)

    @classmethod
    def none(cls, n_factors: int) -> "PassiveLinks":
        return cls(np.empty(0, np.int64), np.empty(0, bool), np.empty((0, n_factors)))

    def turned(self, factors: np.ndarray) -> "PassiveLinks":
        """With the factors that a mask picks running the other way."""
        turns = np.where(self.ordered[:, None] & factors, -1, 1)
        return self._replace(correlations=self.correlations * turns)
