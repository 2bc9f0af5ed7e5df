"""What a tree over a table answers, for its first layer or for any."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if

from corexq.inputs.sources import Chunk
from corexq.models.base import FactorModel, Model
from corexq.models.corex import CorEx
from corexq.models.tabular import TableModel
from corexq.stream.threads import sparing_threads


def first_layer_offers(plots: type) -> Callable[[Any], Any]:
    def check(tree: Any) -> bool:
        first = tree.layers[0] if isinstance(tree.layers, list | tuple) and tree.layers else None
        return isinstance(first if isinstance(first, FactorModel) else CorEx(), plots)

    return available_if(check)


def _of_first_layer(method: Any, kind: type = TableModel) -> Any:
    @wraps(method)
    def ask(tree: Any, *args: Any, **kwargs: Any) -> Any:
        return method(tree._first_layer(), *args, **kwargs)

    return first_layer_offers(kind)(ask)


class TableTree(Model):
    """The side of `CorExTree` that needs a table at the bottom."""

    layers_: list[Any]
    _at: Callable[..., Any]
    _layer_at: Callable[..., Any]
    _chosen: Callable[..., Any]

    item_table = _of_first_layer(TableModel.item_table)
    item_bias = _of_first_layer(TableModel.item_bias)
    impute = _of_first_layer(TableModel.impute)
    quality = _of_first_layer(TableModel.quality)
    key = _of_first_layer(TableModel.key)
    surprise = _of_first_layer(TableModel.surprise)
    anomalies = _of_first_layer(TableModel.anomalies)
    short_form = _of_first_layer(TableModel.short_form)
    segments = _of_first_layer(CorEx.segments, CorEx)
    plot_comparison = first_layer_offers(TableModel)(TableModel.plot_comparison)

    @first_layer_offers(TableModel)
    def flip(self, factor: int | str, level: int = 1) -> Self:
        """Turn a factor round, in every score, table, drawing and saved model.

        Parameters
        ----------
        factor : int or str
            A position or a name.
        level : int
            1 is the first layer.

        Returns
        -------
        self
        """
        self._layer_at(level).flip(factor)
        return self

    @sparing_threads()
    def compare(
        self, X: Any, by: Any = None, *, level: int | str | None = None, **weights: Any
    ) -> pd.DataFrame:
        """Compare groups on the factors of a layer.

        Parameters
        ----------
        X, by, **weights
            As in `CorEx.compare`.
        level : int or "all", optional
            1 is the first layer. By default, the tree's own `level`.

        Returns
        -------
        DataFrame
        """
        return self._first_layer()._compared(self.scores(X, level=level), X, by, **weights)

    @first_layer_offers(TableModel)
    def scores(
        self, X: Any, errors: bool = False, level: int | str | None = None, means: bool = False
    ) -> pd.DataFrame:
        """Score each row on the factors of a layer, as a table to publish.

        Parameters
        ----------
        X, errors, means
            As in `CorEx.scores`. Only the first layer has plain means.
        level : int or "all", optional
            1 is the first layer. By default, the tree's own `level`.

        Returns
        -------
        DataFrame
            On the input's index, with NaN where none of a factor's columns is answered.
        """
        tree = self._at(level)
        if means:
            if tree._chosen() != self.layers_[:1]:
                raise ValueError("Only the first layer has plain means. Give level=1.")
            return self._first_layer().scores(X, errors, means)
        names = list(tree.get_feature_names_out())
        return self._first_layer()._score_table(X, names, errors, tree._scores_and_errors)

    @first_layer_offers(TableModel)
    def solutions(self, n: int = 3, level: int = 1) -> pd.DataFrame:
        """The groups at the chosen size and at the runners-up, as `CorEx.solutions` gives them.

        Parameters
        ----------
        n : int
            The most sizes to list.
        level : int
            1 is the first layer.

        Returns
        -------
        DataFrame
        """
        return self._layer_at(level).solutions(n)

    @first_layer_offers(TableModel)
    def cross_loadings(self, level: int = 1) -> pd.DataFrame:
        """The extra edges into a layer, as `CorEx.cross_loadings` gives them.

        Parameters
        ----------
        level : int
            1 is the first layer.

        Returns
        -------
        DataFrame
        """
        return self._layer_at(level).cross_loadings()

    @property
    def passive_(self) -> pd.DataFrame:
        """That of the first layer."""
        return self._first_layer().passive_

    @property
    def factor_correlations_(self) -> np.ndarray:
        """Those of the first layer."""
        return self._first_layer().factor_correlations_

    def _scores(self, chunk: Chunk) -> np.ndarray:
        return self._scores_and_errors(chunk)[0]

    def _scores_and_errors(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        """Those of the chosen layers. A factor that passes upward alone keeps its graded score."""
        chosen, found = self._chosen(), []
        below = None
        for layer in self.layers_:
            both = np.stack(layer._scores_and_errors(chunk))
            if below is not None:
                sizes = np.bincount(layer.groups_ + 1)[layer.groups_ + 1]
                alone = np.flatnonzero((layer.groups_ >= 0) & (sizes == 1))
                both[:, :, layer.groups_[alone]] = below[:, :, alone]
                both[0][:, layer.groups_[alone]] *= layer._widened(layer._turns(), 1)[alone]
            if layer in chosen:
                found.append(both)
            if layer is chosen[-1]:
                break
            chunk, below = chunk._replace(data=layer._upward(chunk)), both
        scores, errors = np.concatenate(found, 2)
        return scores, errors
