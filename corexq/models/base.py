"""What every fitted layer has in common: names, results for new rows, a tree and a file."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from corexq.common.options import listed
from corexq.inputs.sources import Chunk, Source
from corexq.models import persistence
from corexq.models.display import Display
from corexq.tree import ExtraEdge, Node, Tree

_PROGRESS_DELAY = 2.0  # seconds before a bar appears


class Model(Display, TransformerMixin, BaseEstimator, ABC):
    """A model that can be drawn and saved."""

    # How a command read the model's file, so that `corexq apply` reads the next one alike.
    _reading: dict[str, Any]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, without pickle. `corexq.load` reads it.

        Parameters
        ----------
        path : str or path
            Replaced whole, or not at all.
        """
        check_is_fitted(self)
        persistence.save(self, path)


class FactorModel(Model):
    """One layer of factors. It can be the first layer of a `CorExTree`.

    A subclass's `fit` ends in `_set_results`. The abstract steps say how it reads new rows, and
    what it makes of one chunk of them.
    """

    verbose: bool
    _titles: dict[int, str]
    _factor_prefix = "factor"
    _leaf_kind: Any = "columns"

    def transform(self, X: Any) -> np.ndarray:
        """Score each row on each factor.

        Parameters
        ----------
        X : table or documents
            New rows, of any kind that `fit` takes.

        Returns
        -------
        ndarray of shape (n_rows, n_factors_)
        """
        return self._graded(X, self._scores)

    def pointwise_tc(self, X: Any) -> np.ndarray:
        """The nats that each factor explains in each row.

        Parameters
        ----------
        X : table or documents
            New rows, of any kind that `fit` takes.

        Returns
        -------
        ndarray of shape (n_rows, n_factors_)
            Its mean over the training rows is `tcs_`.
        """
        return self._source(X).gather(self._pointwise)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The TC that the factors explain on these rows, in nats.

        Parameters
        ----------
        X : table or documents
            New rows, of any kind that `fit` takes.
        y : None
            Ignored.
        sample_weight : array or str, optional
            Counts of rows, or the name of their column: weight 2 equals a repeated row.

        Returns
        -------
        float
        """
        total, weight = self._weighted_source(X, sample_weight).chunks.sum(self._total_tc)
        return float(total / weight)

    def rename(self, names: Mapping[int | str, str] | Sequence[str]) -> Self:
        """Name factors, in every table, drawing and saved model.

        Parameters
        ----------
        names : mapping or list
            New names by position or present name, or one for every factor.

        Returns
        -------
        self
        """
        current = self.factor_names_
        if not isinstance(names, Mapping):
            if isinstance(names, str) or len(names) != len(current):
                raise ValueError(f"Give a mapping, or a list of {len(current)} names.")
            names = dict(enumerate(names))
        places: dict[Any, int] = {key: j for j, name in enumerate(current) for key in (j, name)}
        if unknown := [key for key in names if key not in places]:
            raise ValueError(f"There is no factor {listed(unknown)}; there are {listed(current)}.")
        titles = self._titles | {places[key]: str(name) for key, name in names.items()}
        renamed = pd.Index([titles.get(j, name) for j, name in enumerate(current)])
        if renamed.has_duplicates:
            raise ValueError(f"Two factors would be named {renamed[renamed.duplicated()][0]!r}.")
        self._titles = titles
        return self

    @property
    def factor_names_(self) -> list[str]:
        """Each factor's name: the one given to `rename`, or else one such as `factor_0`."""
        check_is_fitted(self)
        return [self._titles.get(j, f"{self._factor_prefix}_{j}") for j in range(self.n_factors_)]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The factors' names, as scikit-learn asks for them.

        Parameters
        ----------
        input_features : array of str, optional
            Only checked against the names seen in `fit`.

        Returns
        -------
        ndarray of shape (n_factors_,)
        """
        return np.asarray(self.factor_names_, dtype=object)

    @property
    def tree_(self) -> Tree:
        """The layer as a frozen value, for drawing."""
        check_is_fitted(self)
        return Tree((self._leaves(), self._factor_nodes()), self._leaf_kind, self._extra_edges())

    def _factor_nodes(self) -> tuple[Node, ...]:
        return tuple(
            Node(f"{self._factor_prefix}_{j}", tc=float(tc), title=self._titles.get(j))
            for j, tc in enumerate(self.tcs_)
        )

    def _set_results(
        self, tcs: np.ndarray, history: Sequence[float], converged: bool, curve: pd.DataFrame | None
    ) -> None:
        self.tcs_ = tcs
        self.tc_ = float(tcs.sum())
        self.n_factors_ = len(tcs)
        self.history_ = np.asarray(history, dtype=np.float64)
        self.n_iter_ = len(history)
        self.converged_ = converged
        self.size_curve_ = curve
        self._titles, self._reading = {}, {}

    def _progress_bar(self) -> tqdm:
        """A bar that counts passes over the data, if `verbose` and the fit takes a while."""
        name = f"Fitting {type(self).__name__}"
        return _Bar(
            desc=name, unit=" passes", delay=_PROGRESS_DELAY, leave=False, disable=not self.verbose
        )

    def _total_tc(self, chunk: Chunk) -> tuple[float, float]:
        return chunk.weights @ self._pointwise(chunk).sum(1), chunk.weights.sum()

    @abstractmethod
    def _source(self, X: Any, sample_weight: Any = None, survey_weight: Any = None) -> Source:
        """New rows, checked against those that the model was fitted to."""

    def _weighted_source(
        self, X: Any, sample_weight: Any = None, survey_weight: Any = None
    ) -> Source:
        """The same, weighted by the fit's column of weights if they have it and get no others."""
        return self._source(X, sample_weight, survey_weight)

    def _graded(self, X: Any, scorer: Callable[[Chunk], np.ndarray]) -> Any:
        """Stack what `scorer` gives for these rows, which may be averaged."""
        return self._source(X).gather(scorer)

    def _layer_above(self, size: Any) -> Any:
        """The model to stack on this one when only its size is given; None means `CorEx`."""
        return None

    def _position(self, factor: int | str) -> int:
        names = self.factor_names_
        if factor not in names and factor not in range(len(names)):
            raise ValueError(f"There is no {self._noun} {factor!r}; there are {listed(names)}.")
        return names.index(factor) if isinstance(factor, str) else int(factor)

    @property
    def _noun(self) -> str:
        return "topic" if self._leaf_kind == "words" else "factor"

    def _extra_edges(self) -> tuple[ExtraEdge, ...]:
        return ()

    def _first_layer(self) -> Self:
        check_is_fitted(self)
        return self

    @abstractmethod
    def _scores(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_factors_) graded scores."""

    @abstractmethod
    def _states(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_factors_) the most likely states."""

    @abstractmethod
    def _pointwise(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_factors_) log Z."""

    @abstractmethod
    def _upward(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_factors_) the next layer's columns, NaN where a row says nothing."""

    @abstractmethod
    def _leaves(self) -> tuple[Node, ...]:
        """A node for each column or word."""


class _Bar(tqdm):
    monitor_interval = 0  # tqdm would otherwise leave a thread running
