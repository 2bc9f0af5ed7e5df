"""CorExTree: layers stacked so that each explains the factors of the one below."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from corexq.common.options import size_option, whole_number
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.text.memory import cutting_texts_once
from corexq.models.base import FactorModel
from corexq.models.corex import CorEx
from corexq.models.display import StatePlots, TablePlots
from corexq.models.table_tree import first_layer_offers
from corexq.models.tabular import TableModel
from corexq.models.topic_tree import TopicTree, fitted_documents
from corexq.models.upper_layers import domains, n_live, rows_above
from corexq.stream.rows import Rows
from corexq.stream.threads import sparing_threads
from corexq.tree import Tree


class _AtAnyLevel:
    """Kept out of the estimator's own body, where `set_output` would name the wrong columns."""

    def transform(
        self: Any, X: Any, level: int | str | None = None, *, embeddings: Any = None
    ) -> np.ndarray:
        """Score each row on the factors of a layer.

        Parameters
        ----------
        X : table or documents
            New rows, of any kind that `fit` takes.
        level : int or "all", optional
            1 is the first layer. By default, the tree's own `level`.
        embeddings : array or str, optional
            The documents' vectors, if topics were fitted to the user's own.

        Returns
        -------
        ndarray of shape (n_rows, n_factors)
        """
        return _Scoring.transform(self._at(level), X, embeddings=embeddings)


class _Scoring(TopicTree):
    def transform(self: Any, X: Any, *, embeddings: Any = None) -> np.ndarray:
        X = self._with_embeddings(X, embeddings)
        if isinstance(self._first_layer(), TableModel):
            return self._first_layer()._graded(X, self._scores)
        return self._gather(X, "_scores")


class CorExTree(_AtAnyLevel, _Scoring):
    """A hierarchy of factors.

    Parameters
    ----------
    layers : "auto" or sequence
        From the bottom up, each layer's number of factors, "auto", or a configured model
        such as `TopicModel(50)`. "auto" chooses every size, and adds layers while they explain
        something. So does a last entry of "auto" above the first layer.
    n_states, mi_estimator, missing, column_types, passive, given, groups
        As in `CorEx`, for layers given as numbers. All but `n_states` are for the first layer.
    level : int or "all"
        The layer whose factors `transform` and `predict` give, unless they are told another.
    device, verbose, random_state
        As in `CorEx`, for layers given as numbers.

    Attributes
    ----------
    layers_ : list
        The fitted layers. Stacking stops early at a layer with fewer than two factors.
    tc_, layer_tcs_ : float and (n_layers,)
        Nats explained, in all and per layer.
    tree_ : Tree

    Examples
    --------
    >>> import corexq as cq
    >>> table, _ = cq.datasets.hierarchy((6, 2), coupling=0.8)
    >>> tree = cq.CorExTree().fit(table)
    >>> [layer.n_factors_ for layer in tree.layers_]
    [6, 2]
    """

    plot_column = first_layer_offers(TablePlots)(TablePlots.plot_column)
    plot_profile = first_layer_offers(StatePlots)(StatePlots.plot_profile)

    def __init__(
        self,
        layers: Any = "auto",
        n_states: int | str = 3,
        mi_estimator: Any = None,
        *,
        missing: Any = None,
        column_types: Any = None,
        passive: Any = None,
        given: Any = None,
        groups: Any = None,
        level: int | str = 1,
        device: str = "cpu",
        verbose: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.layers = layers
        self.n_states = n_states
        self.mi_estimator = mi_estimator
        self.missing = missing
        self.column_types = column_types
        self.passive = passive
        self.given = given
        self.groups = groups
        self.level = level
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        return CorEx().__sklearn_tags__()

    @sparing_threads()
    @cutting_texts_once()
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit layer after layer.

        Parameters
        ----------
        X : table or documents
            Whatever the first layer takes.
        y : None
            Ignored.
        sample_weight : array or str, optional
            Counts of rows, or the name of their column: weight 2 equals a repeated row.
        **fit_params
            `survey_weight`, `vocabulary`, `embeddings` or `known`, for the first layer's `fit`.

        Returns
        -------
        self
        """
        first = self._new_first_layer(self._plan()[0])
        if not isinstance(first, TableModel):
            first = first.fit(X, sample_weight=sample_weight, **fit_params)
            return self._stack(first, X, sample_weight, fit_params)
        rows = first._fit_table(X, sample_weight, **fit_params)
        # Upper layers have few parameters, so a long table's pilot is enough for them.
        if rows.chunks.whole:
            rows = replace(rows, chunks=Rows(rows.chunks.read))
        return self._stack_on(first, rows)

    def _stack(self, topics: Any, X: Any, sample_weight: Any, fit_params: dict[str, Any]) -> Self:
        """Fit the other layers above fitted topics."""
        documents = fitted_documents(X, sample_weight, fit_params)
        return self._stack_on(topics, topics._source(documents))

    def _stack_on(self, first: Any, source: Source) -> Self:
        layers, upper = [first], self._plan()[1:]
        while upper and n_live(layers[-1]) > 1:
            is_open = upper == ["auto"]
            layer = self._new_upper_layer("auto" if is_open else upper.pop(0), layers[-1])
            decided = domains(layers, layer)
            if is_open and decided is not None and (decided[0] < 0).all():
                break
            source = rows_above(source, layers[-1])
            layer._factor_prefix = f"layer{len(layers) + 1}_factor"
            layer._fit_source(source, layers[-1].factor_names_, *([decided] if decided else []))
            if is_open and not layer.n_factors_:
                break
            layers.append(layer)
            if isinstance(layers[0], TableModel):
                layer._warn_if_short(f" in layer {len(layers)}")
        self._set_layers(layers)
        return self

    def predict(
        self, X: Any, level: int | str | None = None, *, embeddings: Any = None
    ) -> np.ndarray:
        """The most likely states of the factors at `level`.

        Parameters
        ----------
        X : table or documents
            New rows, of any kind that `fit` takes.
        level : int or "all", optional
            1 is the first layer. By default, the tree's own `level`.
        embeddings : array or str, optional
            The documents' vectors, if topics were fitted to the user's own.

        Returns
        -------
        ndarray of shape (n_rows, n_factors)
        """
        return self._at(level)._gather(self._with_embeddings(X, embeddings), "_states")

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, embeddings: Any = None
    ) -> float:
        """The TC that all layers together explain on these rows, in nats.

        Parameters
        ----------
        X : table or documents
            New rows, of any kind that `fit` takes.
        y : None
            Ignored.
        sample_weight : array or str, optional
            Counts of rows, or the name of their column: weight 2 equals a repeated row.
        embeddings : array or str, optional
            The documents' vectors, if topics were fitted to the user's own.

        Returns
        -------
        float
        """
        check_is_fitted(self)
        self._check_branches()
        first = self.layers_[0]
        if embeddings is None:
            source = first._weighted_source(X, sample_weight)
        else:
            source = first._source(X, sample_weight, embeddings=embeddings)
        total, weight = source.chunks.sum(self._total_tc)
        return float(total / weight)

    def summary(self) -> pd.DataFrame:
        """Describe the factors of every layer.

        Returns
        -------
        DataFrame
            A row per factor: `layer`, `factor`, `name`, `tc`, `n_children`, `top_children` and
            `parent`.
        """
        tree, rows = self.tree_, []
        names = [[node.title or node.name for node in nodes] for nodes in tree.levels]
        for level in range(1, len(names)):
            for j, children in enumerate(tree.children(level)):
                node = tree.levels[level][j]
                top = ", ".join(names[level - 1][c] for c in children[:3])
                parent = names[level + 1][node.parent] if node.parent >= 0 else None
                rows.append((level, j, names[level][j], node.tc, len(children), top, parent))
        columns = ["layer", "factor", "name", "tc", "n_children", "top_children", "parent"]
        return pd.DataFrame(rows, columns=columns)

    def rename(self, names: Mapping[int | str, str] | Sequence[str], level: int = 1) -> Self:
        """Name the factors of one layer.

        Parameters
        ----------
        names : mapping or list
            New names by position or present name, or one for every factor.
        level : int
            1 is the first layer.

        Returns
        -------
        self
        """
        self._layer_at(level).rename(names)
        for below, layer in pairwise(self.layers_):
            layer._rename_columns(below.factor_names_)
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        chosen = self._chosen()
        self.layers_[0].get_feature_names_out(input_features)
        return np.concatenate([layer.get_feature_names_out() for layer in chosen])

    @property
    def tree_(self) -> Tree:
        """All layers as one frozen value, for drawing."""
        check_is_fitted(self)
        self._check_branches()
        tree = self.layers_[0].tree_
        levels = list(tree.levels)
        for layer in self.layers_[1:]:
            if layer.n_factors_:
                links = layer.loadings()[["factor", "mi", "sign"]].itertuples(index=False)
                levels[-1] = tuple(
                    replace(node, parent=parent, mi=mi, sign=sign)
                    for node, (parent, mi, sign) in zip(levels[-1], links, strict=True)
                )
                levels.append(layer.tree_.levels[1])
        return replace(tree, levels=tuple(levels))

    def _plan(self) -> list[Any]:
        if self.layers is None or (isinstance(self.layers, str) and self.layers == "auto"):
            return ["auto", "auto"]
        if not isinstance(self.layers, list | tuple) or not self.layers:
            raise ValueError(
                f'layers must be "auto" or a sequence such as (5, 1), not {self.layers!r}.'
            )
        for depth, layer in enumerate(self.layers):
            if not isinstance(layer, FactorModel):
                size_option(f"layers[{depth}]", layer)
            elif depth and not isinstance(layer, TableModel):
                raise ValueError(
                    f"layers[{depth}]: only the first layer can be a {type(layer).__name__}."
                )
            elif depth:
                layer._check_options()
        return list(self.layers)

    def _new_first_layer(self, spec: Any) -> FactorModel:
        own = {
            name: getattr(self, name)
            for name in ("mi_estimator", "missing", "column_types", "passive", "given", "groups")
        }
        if not isinstance(spec, FactorModel):
            return CorEx(spec, self.n_states, **own, **self._shared_params())
        return clone(spec).set_params(
            **{name: value for name, value in own.items() if value is not None}
        )

    def _new_upper_layer(self, spec: Any, below: FactorModel) -> Any:
        if isinstance(spec, FactorModel):
            return clone(spec)
        states = CorEx().n_states if self.n_states == "auto" else self.n_states
        layer = below._layer_above(spec) or CorEx(spec, states, missing=-1)
        layer.set_params(**self._shared_params())._check_options()
        return layer

    def _shared_params(self) -> dict[str, Any]:
        return {"device": self.device, "verbose": self.verbose, "random_state": self.random_state}

    def _set_layers(self, layers: list[Any]) -> None:
        self.layers_, self._reading = layers, {}
        for below, above in pairwise(layers):
            below._above = above
        self.layer_tcs_ = np.array([layer.tc_ for layer in layers])
        self.tc_ = float(self.layer_tcs_.sum())
        self.n_features_in_ = layers[0].n_features_in_
        for name in (
            "feature_names_in_",
            "columns_",
            "groups_",
            "labels_",
            "set_aside_",
            "missing_",
        ):
            self.__dict__.pop(name, None)
            if name in vars(layers[0]):
                setattr(self, name, vars(layers[0])[name])

    def _first_layer(self) -> Any:
        check_is_fitted(self)
        return self.layers_[0]

    def _at(self, level: int | str | None) -> Self:
        return self if level is None else copy.copy(self).set_params(level=level)

    def _layer_at(self, level: int) -> Any:
        return self._at(level)._chosen()[0]

    def _chosen(self) -> list[Any]:
        check_is_fitted(self)
        self._check_branches()
        if self.level == "all":
            return self.layers_
        why = f'The tree has {len(self.layers_)} layer(s); "all" gives every one.'
        return [self.layers_[whole_number("level", self.level, 1, len(self.layers_), why) - 1]]

    def _gather(self, X: Any, method: str) -> Any:
        chosen = self._chosen()
        return (
            self.layers_[0]
            ._source(X)
            .gather(partial(self._of_layers, layers=chosen, method=method))
        )

    def _of_layers(self, chunk: Chunk, layers: list[Any], method: str) -> np.ndarray:
        """Pass a chunk up the tree, and put the given layers' results side by side."""
        results = []
        for layer in self.layers_:
            if layer in layers:
                results.append(getattr(layer, method)(chunk))
            if layer is layers[-1]:
                break
            chunk = chunk._replace(data=layer._upward(chunk))
        return np.hstack(results)

    def _total_tc(self, chunk: Chunk) -> tuple[float, float]:
        pointwise = self._of_layers(chunk, self.layers_, "_pointwise")
        return chunk.weights @ pointwise.sum(1), chunk.weights.sum()
