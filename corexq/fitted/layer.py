"""What every fitted layer has: named factors, their TCs, and results for a chunk of rows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable

from corexq.common.options import listed
from corexq.inputs.sources import Chunk, Source

NewNames = Mapping[int | str, str] | Sequence[str]


class Trace(NamedTuple):
    """How a fit went."""

    history: np.ndarray  # the TC after each iteration
    converged: bool
    size_curve: pd.DataFrame | None  # the TC of each size that "auto" tried

    @classmethod
    def of(cls, history: Sequence[float], converged: bool, curve: pd.DataFrame | None) -> "Trace":
        return cls(np.asarray(history, dtype=np.float64), converged, curve)


@dataclass(frozen=True, eq=False, kw_only=True)
class Layer(ABC):
    """One layer of factors over columns, which are a table's, words, or the factors below."""

    noun: ClassVar[str] = "factor"

    tcs: np.ndarray  # (n_factors,)
    trace: Trace
    titles: dict[int, str] = field(default_factory=dict)  # the user's names, by position
    prefix: str = "factor"

    @property
    def n_factors(self) -> int:
        return len(self.tcs)

    @property
    def tc(self) -> float:
        return float(self.tcs.sum())

    @property
    def ids(self) -> list[str]:
        """What the factors are called until they are renamed."""
        return [f"{self.prefix}_{j}" for j in range(self.n_factors)]

    @property
    def names(self) -> list[str]:
        return [self.titles.get(j, name) for j, name in enumerate(self.ids)]

    @property
    def shown_names(self) -> list[str]:
        """What a reader is shown. `names` head the columns of scores."""
        return self.names

    def names_at(self, factors: np.ndarray) -> np.ndarray:
        """The shown names of the factors at these positions, with None for -1."""
        return np.array([*self.shown_names, None], dtype=object)[factors]

    def position(self, factor: int | str) -> int:
        """Of a factor that a user gives by position or by name."""
        if not is_hashable(factor) or factor not in self._places:
            raise ValueError(f"There is no {self.noun} {factor!r}; there are {listed(self.names)}.")
        return self._places[factor]

    @property
    def _places(self) -> dict[Any, int]:
        known = range(self.n_factors), self.ids, self.shown_names, self.names
        return {key: j for keys in known for j, key in enumerate(keys)}

    def renamed(self, names: NewNames) -> Self:
        """With new names by position or present name, or one for every factor."""
        current = self.names
        if not isinstance(names, Mapping):
            if isinstance(names, str) or len(names) != len(current):
                raise ValueError(f"Give a mapping, or a list of {len(current)} names.")
            names = dict(enumerate(names))
        places = self._places
        if unknown := [key for key in names if key not in places]:
            raise ValueError(f"There is no factor {listed(unknown)}; there are {listed(current)}.")
        titles = self.titles | {places[key]: str(name) for key, name in names.items()}
        layer = replace(self, titles=titles)
        if (new := pd.Index(layer.names)).has_duplicates:
            raise ValueError(f"Two factors would be named {new[new.duplicated()][0]!r}.")
        return layer

    def on(self, device: str) -> Self:
        """The same layer, computing on this device."""
        return self

    def with_column_names(self, names: list[str]) -> Self:
        """For a layer whose columns are the factors below, once those are renamed."""
        return self

    def tc_sums(self, chunk: Chunk) -> tuple[float, float]:
        """The TC explained in these rows together, and the weight of those that count."""
        return chunk.weights @ self.pointwise_tc(chunk).sum(1), chunk.weights.sum()

    @property
    @abstractmethod
    def column_names(self) -> list[Any]: ...

    @property
    @abstractmethod
    def groups(self) -> np.ndarray:
        """(n_columns,) each column's factor, or -1."""

    @property
    @abstractmethod
    def mis(self) -> np.ndarray:
        """(n_factors, n_columns) mutual information."""

    @abstractmethod
    def open(self, X: Any, sample_weight: Any = None, survey_weight: Any = None) -> Source:
        """New rows, checked against those of the fit, in the chunks that the methods below take."""

    @abstractmethod
    def scores(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_factors) graded scores."""

    @abstractmethod
    def states(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_factors) the most likely states."""

    @abstractmethod
    def pointwise_tc(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_factors) log Z."""

    @abstractmethod
    def upward(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_factors) the next layer's columns, NaN where a row says nothing."""
