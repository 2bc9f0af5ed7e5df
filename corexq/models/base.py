"""What every model has in common: a frozen fit, results for new rows, views and a file."""

import os
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from corexq.analysis import scores, structure
from corexq.analysis.remainder import Remainder
from corexq.fitted.file_format import Record, write_model
from corexq.fitted.hierarchy import Hierarchy, Level
from corexq.fitted.layer import NewNames
from corexq.inputs.text.memory import cutting_texts_once
from corexq.models import display, plots
from corexq.tree import Tree


class Model(TransformerMixin, BaseEstimator):
    """One layer of factors, or a tree of them. Every result derives from `fitted_`.

    Of a tree, the attributes about factors and columns are those of its first layer.
    """

    kind: ClassVar[str]  # of its fit, as options and the model file know it
    device: str
    _fitted: Any
    layer_above_: "Model | None" = None  # in its tree
    # How a command read the model's data, so that `corexq apply` reads the next file alike.
    reading_: Mapping[str, Any] = MappingProxyType({})

    draw = display.draw
    report = display.report
    explore = display.explore
    plot_tc = plots.plot_tc
    plot_convergence = plots.plot_convergence
    plot_size_curve = plots.plot_size_curve
    plot_mi = plots.plot_mi

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    @property
    def fitted_(self) -> Any:
        """The frozen result of the fit. An edit replaces it with a new one."""
        check_is_fitted(self)
        self._fitted = self._as_configured(self._fitted)
        return self._fitted

    @fitted_.setter
    def fitted_(self, fitted: Any) -> None:
        self._fitted = fitted

    @property
    def hierarchy_(self) -> Hierarchy:
        """`fitted_` as a hierarchy, of one layer or more."""
        return Hierarchy((self.fitted_,))

    @property
    def first_layer_(self) -> Any:
        """The model that reads the user's data: this one, or a tree's first layer."""
        check_is_fitted(self)
        return self

    @property
    def tree_(self) -> Tree:
        """The columns and factors as plain nodes, for drawing."""
        return structure.tree_of(self.hierarchy_)

    @property
    def tc_(self) -> float:
        return float(self.hierarchy_.tcs.sum())

    @property
    def tcs_(self) -> np.ndarray:
        return self.hierarchy_.first.tcs

    @property
    def n_factors_(self) -> int:
        return self.hierarchy_.first.n_factors

    @property
    def factor_names_(self) -> list[str]:
        """Each factor's name: the one given to `rename`, or else one such as `factor_0`."""
        return self.hierarchy_.first.names

    @property
    def groups_(self) -> np.ndarray:
        return self.hierarchy_.first.groups

    @property
    def mis_(self) -> np.ndarray:
        return self.hierarchy_.first.mis

    @property
    def n_features_in_(self) -> int:
        return len(self.hierarchy_.first.column_names)

    @property
    def size_curve_(self) -> pd.DataFrame | None:
        return self.hierarchy_.first.trace.size_curve

    @property
    def history_(self) -> np.ndarray:
        return self.hierarchy_.first.trace.history

    @property
    def n_iter_(self) -> int:
        return len(self.history_)

    @property
    def converged_(self) -> bool:
        return self.hierarchy_.first.trace.converged

    @cutting_texts_once()
    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> np.ndarray:
        """Fit the model, and score the same rows.

        Parameters
        ----------
        X, y, **fit_params
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_factors)
        """
        return self.fit(X, y, **fit_params).transform(X, embeddings=fit_params.get("embeddings"))

    def transform(self, X: Any, *, embeddings: Any = None) -> np.ndarray:
        """Score each row on each factor. A topic's scores are on a log-odds scale.

        Parameters
        ----------
        X : table or documents
            New rows, of any kind that `fit` takes.
        embeddings : array or str, optional
            The documents' vectors, if topics were fitted to the user's own.

        Returns
        -------
        ndarray of shape (n_rows, n_factors)
        """
        return scores.transform(self.hierarchy_, X, self._level(None), embeddings, self._remainder)

    def predict(self, X: Any, level: Level | None = None, *, embeddings: Any = None) -> np.ndarray:
        """Each factor's most likely state, or True where a document has a topic.

        The states of a continuous factor are the thirds of its range.

        Parameters
        ----------
        X, embeddings
            As in `transform`.
        level : int or "all", optional
            In a tree, 1 is the first layer. By default, the tree's own `level`.

        Returns
        -------
        ndarray of shape (n_rows, n_factors)
            Higher states score higher. -1 where none of a factor's columns is answered.
        """
        return scores.predict(self.hierarchy_, X, self._level(level), embeddings)

    def pointwise_tc(
        self, X: Any, level: Level | None = None, *, embeddings: Any = None
    ) -> np.ndarray:
        """The nats that each factor explains in each row, or each topic in a document's words.

        Parameters
        ----------
        X, level, embeddings
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_factors)
            Its mean over the fitted rows, less any blank documents, is the layer's `tcs_`.
        """
        return scores.pointwise_tc(self.hierarchy_, X, self._level(level), embeddings)

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, embeddings: Any = None
    ) -> float:
        """The TC that all factors together explain in a row, or a document that is not blank.

        Parameters
        ----------
        X, embeddings
            As in `transform`.
        y : None
            Ignored.
        sample_weight : array or str, optional
            Counts of rows, or the name of their column: weight 2 equals a repeated row.

        Returns
        -------
        float
            In nats.
        """
        return scores.total_tc(self.hierarchy_, X, sample_weight, embeddings)

    def loadings(self, level: int = 1) -> pd.DataFrame:
        """Describe each column's link to its factor, or each word's to its topic.

        Parameters
        ----------
        level : int
            In a tree, 1 is the first layer. The columns of another are the factors below it.

        Returns
        -------
        DataFrame
            A row per column: `factor` (-1 for none), `factor_name` and `mi`. A word also has
            `anchor`. A table's column has `correlation`, `sign`, `second_factor`, `kind`, and the
            answers that go with a `low` and a `high` score. A passive column has its closest
            factor as `second_factor`, and its `correlation` with that.
        """
        return structure.loadings(self.hierarchy_.at(level))

    def edges(self) -> pd.DataFrame:
        """List the edges of the tree.

        Returns
        -------
        DataFrame
            A row per edge: `layer`, `parent`, `child`, `mi`, `sign`, `anchor` and `support`.
        """
        return self.tree_.edges()

    def rename(self, names: NewNames, level: int = 1) -> Self:
        """Name factors, in every table, drawing and saved model.

        Parameters
        ----------
        names : mapping or list
            New names by position or present name, or one for every factor.
        level : int
            In a tree, 1 is the first layer.

        Returns
        -------
        self
        """
        return self._edit(Hierarchy.renamed, level, names)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` gives, as scikit-learn asks for them.

        Parameters
        ----------
        input_features : array of str, optional
            Only checked against a table's names in `fit`.

        Returns
        -------
        ndarray of shape (n_factors,)
        """
        names = self.hierarchy_.names(self._level(None))
        names += self._remainder.names if self._remainder else []
        if self.first_layer_.kind != "topics":
            _check_feature_names_in(self, input_features, generate_names=False)
        return np.asarray(names, dtype=object)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, without pickle. `corexq.load` reads it.

        Parameters
        ----------
        path : str or path
            Replaced whole, or not at all.
        """
        self.hierarchy_.check_branches()
        write_model(path, _record(self), self.reading_)

    @property
    def _repr_html_(self) -> Callable[[], str]:
        """A short summary once fitted, and until then scikit-learn's box of parameters."""
        if self.__sklearn_is_fitted__():
            return lambda: display.summary_html(self)
        return super()._repr_html_

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if self.__sklearn_is_fitted__():
            return {"text/plain": repr(self), "text/html": display.summary_html(self)}
        return super()._repr_mimebundle_(**options)

    def _as_configured(self, fitted: Any) -> Any:
        """With the parameters that still apply after a fit, which may have been set anew."""
        return fitted.on(self.device)

    @property
    def _remainder(self) -> Remainder | None:
        """What `transform` gives beside the scores."""
        return None

    def _level(self, level: Level | None) -> Level:
        return 1 if level is None else level

    def _edit(self, edit: Callable[..., Hierarchy], level: int, *details: Any) -> Self:
        """Swap in `edit(hierarchy, depth, *details)`, which the layers above must follow."""
        depth, models = self.hierarchy_.depths(level)[0], [self.first_layer_]
        while models[-1].layer_above_ is not None:
            models.append(models[-1].layer_above_)
        edited = edit(Hierarchy(tuple(model.fitted_ for model in models)), depth, *details)
        for model, layer in zip(models, edited.layers, strict=True):
            model.fitted_ = layer
        return self


def _record(model: Any, with_fit: bool = True) -> Record:
    params = model.get_params(deep=False)
    if isinstance(specs := params.get("layers"), list | tuple):
        params["layers"] = tuple(_record(s, False) if isinstance(s, Model) else s for s in specs)
    if isinstance(text := params.get("text"), Mapping):
        params["text"] = {
            c: _record(s, False) if isinstance(s, Model) else s for c, s in text.items()
        }
    if not with_fit:
        return Record(model.kind, params, None)
    fit = list(map(_record, model.layers_)) if model.kind == "tree" else model.fitted_
    topics = {column: _record(own) for column, own in vars(model).get("topics_", {}).items()}
    return Record(model.kind, params, fit, topics)
