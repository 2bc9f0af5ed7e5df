"""What every fitted layer has in common: names, results for new rows, a tree and a file."""

import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from corexq.common.options import listed
from corexq.files.archive import write_archive
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.checks import missing_codes
from corexq.models.showing import Showing
from corexq.tree import Node, Tree

_PROGRESS_DELAY = 2.0  # seconds before a bar appears


class Model(Showing, TransformerMixin, BaseEstimator):
    """A model that can be drawn and saved. Subclasses provide `_state` and `_restore`."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, without pickle. `corexq.load` reads it."""
        check_is_fitted(self)
        write_archive(path, self._packed())

    def _packed(self) -> dict[str, Any]:
        """The class, its parameters and, once fitted, its state, as plain values and arrays."""
        state = self._state() if hasattr(self, "tc_") else None
        return {"class": type(self).__name__, "params": self._plain_params(), "state": state}

    @classmethod
    def _unpacked(cls, params: dict[str, Any], state: dict[str, Any] | None) -> Self:
        model = cls(**params)
        if state is not None:
            model._restore(state)
        return model

    def _plain_params(self) -> dict[str, Any]:
        params = self.get_params(deep=False)
        if not isinstance(params["random_state"], Integral):
            params["random_state"] = None
        if params.get("missing") is not None and not np.isscalar(params["missing"]):
            params["missing"] = missing_codes(params["missing"])
        params["device"] = "cpu"  # so that the file opens on any machine
        return params

    def _state(self) -> dict[str, Any]:
        raise NotImplementedError

    def _restore(self, state: dict[str, Any]) -> None:
        raise NotImplementedError


class FactorModel(Model):
    """One layer of factors. It can be the first layer of a `CorExTree`.

    Subclasses fit, then call `_set_results`, and provide `_source`, `_scores`, `_pointwise`,
    `_upward` and `_leaves`.
    """

    verbose: bool
    _titles: dict[int, str]
    _factor_prefix = "factor"
    _leaf_kind: Any = "columns"

    def transform(self, X: Any) -> np.ndarray:
        """(n_rows, n_factors_) graded scores."""
        return self._source(X).gather(self._scores)

    def pointwise_tc(self, X: Any) -> np.ndarray:
        """(n_rows, n_factors_) the nats that each factor explains in each row."""
        return self._source(X).gather(self._pointwise)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The TC that the factors explain on these rows, in nats."""
        total, weight = self._weighted_source(X, sample_weight).chunks.sum(self._total_tc)
        return float(total / weight)

    def rename(self, names: Mapping[int | str, str] | Sequence[str]) -> Self:
        """Name factors, given by position or present name. Returns the model itself."""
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
        return np.asarray(self.factor_names_, dtype=object)

    @property
    def tree_(self) -> Tree:
        """The layer as a frozen value, for drawing."""
        check_is_fitted(self)
        return Tree((self._leaves(), self._factor_nodes()), self._leaf_kind)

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
        self._titles = {}

    def _state(self) -> dict[str, Any]:
        curve = self.size_curve_
        return {
            "tcs": self.tcs_,
            "history": self.history_,
            "converged": self.converged_,
            "size_curve": None if curve is None else curve.to_dict("list"),
            "titles": self._titles,
            "factor_prefix": self._factor_prefix,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        curve = None if state["size_curve"] is None else pd.DataFrame(state["size_curve"])
        self._set_results(state["tcs"], state["history"], state["converged"], curve)
        self._titles = state["titles"]
        self._factor_prefix = state["factor_prefix"]

    def _progress_bar(self) -> tqdm:
        """A bar that counts passes over the data, if `verbose` and the fit takes a while."""
        name = f"Fitting {type(self).__name__}"
        return _Bar(
            desc=name, unit=" passes", delay=_PROGRESS_DELAY, leave=False, disable=not self.verbose
        )

    def _total_tc(self, chunk: Chunk) -> tuple[float, float]:
        return chunk.weights @ self._pointwise(chunk).sum(1), chunk.weights.sum()

    def _source(self, X: Any, sample_weight: Any = None, survey_weight: Any = None) -> Source:
        """New rows, checked against those that the model was fitted to."""
        raise NotImplementedError

    def _weighted_source(
        self, X: Any, sample_weight: Any = None, survey_weight: Any = None
    ) -> Source:
        """The same, weighted by the fit's column of weights if they have it and get no others."""
        return self._source(X, sample_weight, survey_weight)

    def _scores(self, chunk: Chunk) -> np.ndarray:
        raise NotImplementedError

    def _pointwise(self, chunk: Chunk) -> np.ndarray:
        raise NotImplementedError

    def _upward(self, chunk: Chunk) -> np.ndarray:
        """(n_rows, n_factors_) the next layer's columns, NaN where a row says nothing."""
        raise NotImplementedError

    def _layer_above(self, size: Any) -> Any:
        """The model to stack on this one when only its size is given; None means `CorEx`."""
        return None

    def _leaves(self) -> tuple[Node, ...]:
        raise NotImplementedError


class _Bar(tqdm):
    monitor_interval = 0  # tqdm would otherwise leave a thread running
