"""CorExTree: layers stacked so that each explains the factors of the one below."""

import copy
from dataclasses import replace
from itertools import zip_longest
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from corexq.analysis.structure import tree_summary
from corexq.common.options import size_option
from corexq.fitted.hierarchy import Hierarchy, Level
from corexq.inputs.design import check_model_design, with_weights
from corexq.inputs.sources import Source
from corexq.inputs.text.documents import open_documents
from corexq.inputs.text.memory import cutting_texts_once
from corexq.models import comments
from corexq.models.base import Model
from corexq.models.branches import Branches, SubjectBranches
from corexq.models.corex import CorEx
from corexq.models.fitting.options import USUAL_STATES, TableOptions
from corexq.models.fitting.table import fit_table
from corexq.models.fitting.upper_layers import fit_layers_above, joinable
from corexq.models.linear import LinearCorEx
from corexq.models.tabular import TableModel
from corexq.models.topics import TopicModel
from corexq.stream.threads import sparing_threads

LAYERS: dict[str, Any] = {
    model.kind: model for model in (CorEx, LinearCorEx, TopicModel, Branches, SubjectBranches)
}
_FOR_FIRST_LAYER = (
    "mi_estimator",
    "missing",
    "column_types",
    "passive",
    "given",
    "groups",
    "infer",
    "max_parents",
    "remainder",
)
_FOR_EVERY_LAYER = "device", "verbose", "random_state"

for_topics = available_if(lambda tree: tree.first_kind == "topics")


class CorExTree(TableModel):
    """A hierarchy of factors.

    Parameters
    ----------
    layers : "auto", "deep" or sequence
        From the bottom up, each layer's number of factors, "auto", or a configured model
        such as `TopicModel(50)`. "auto" chooses every size, and adds layers while they explain
        something. So does a last entry of "auto" above the first layer. "deep" explains all that
        it can, with small groups and many layers, and is best with `n_states="auto"`.
    n_states : int or "auto"
        For layers given as numbers. "auto" gives them as many as held-out rows support.
    mi_estimator, missing, column_types, passive, given, groups, design, infer
        As in `CorEx`, for the first layer.
    max_parents, remainder
        Likewise.
    text : list or mapping, optional
        A table's columns of comments, or for each a `TopicModel` or a number of topics. Their
        topics hang under the factors, and do not shape them.
    level : int or "all"
        The layer whose factors `transform` and `predict` give, unless they are told another.
    device, verbose, random_state
        As in `CorEx`, for layers given as numbers.

    Attributes
    ----------
    layers_ : list
        The fitted layers. Stacking stops early at a layer with fewer than two factors.
    tc_, layer_tcs_ : float and (n_layers,)
        Nats explained, in all and per layer. Over a table's states the layers are fitted together,
        and `tc_` is the tree's exact gain in log-likelihood over independent columns.
    n_factors_, factor_names_, tcs_, groups_, mis_, size_curve_
        Those of the first layer, as are a table's other attributes in `CorEx`.
    topics_ : dict
        The fitted `TopicModel` of each column in `text`.
    tree_ : Tree
    fitted_ : Hierarchy
        The frozen result of every layer.

    Examples
    --------
    >>> import corexq as cq
    >>> table, _ = cq.datasets.hierarchy((6, 2), coupling=0.8)
    >>> tree = cq.CorExTree().fit(table)
    >>> [layer.n_factors_ for layer in tree.layers_]
    [6, 2]
    """

    kind = "tree"
    document_info = for_topics(TopicModel.document_info)
    prevalence = for_topics(TopicModel.prevalence)
    plot_topic_words = for_topics(TopicModel.plot_topic_words)
    plot_prevalence = for_topics(TopicModel.plot_prevalence)
    topic_links = comments.topic_links
    topic_mentions = comments.topic_mentions
    link_topics = comments.link_topics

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
        design: Any = None,
        infer: bool = True,
        max_parents: int | None = 1,
        remainder: str = "drop",
        text: Any = None,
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
        self.design = design
        self.infer = infer
        self.max_parents = max_parents
        self.remainder = remainder
        self.text = text
        self.level = level
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_is_fitted__(self) -> bool:
        return "layers_" in vars(self)

    @property
    def fitted_(self) -> Hierarchy:
        """The frozen result. It is made of the layers' own, so their edits show in it."""
        check_is_fitted(self)
        topics = {column: own.fitted_ for column, own in vars(self).get("topics_", {}).items()}
        return Hierarchy(tuple(layer.fitted_ for layer in self.layers_), topics)

    @fitted_.setter
    def fitted_(self, fitted: Hierarchy) -> None:
        for model, layer in zip(self.layers_, fitted.layers, strict=True):
            model.fitted_ = layer

    @property
    def hierarchy_(self) -> Hierarchy:
        return self.fitted_

    @property
    def first_layer_(self) -> Any:
        check_is_fitted(self)
        return self.layers_[0]

    @property
    def layer_tcs_(self) -> np.ndarray:
        return self.fitted_.tcs

    @property
    def first_kind(self) -> str:
        first = self.layers[0] if isinstance(self.layers, list | tuple) and self.layers else None
        return first.kind if isinstance(first, Model) else CorEx.kind

    def fit_options(self) -> TableOptions:
        """Those of the fitted first layer, with a user's own back end, which no file holds."""
        options = replace(self.first_layer_.fit_options(), is_deep=self._is_deep)
        if self.mi_estimator is None:
            return options
        return replace(options, mi_estimator=self.mi_estimator)

    @sparing_threads()
    @cutting_texts_once()
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **fit_params: Any) -> Self:  # type: ignore[override]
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
        weights = {"sample_weight": sample_weight, "survey_weight": fit_params.get("survey_weight")}
        if topics := comments.topic_models(self.text, self._params(_FOR_EVERY_LAYER)):
            comments.ignore_comments(first, X, topics, **weights)
        if isinstance(first, TableModel):
            options = replace(first.fit_options(), is_deep=self._is_deep)
            options = replace(
                options, above=tuple(joinable(self._upper_plan(), options, self._usual()))
            )
            found, rows = fit_table(X, options, sample_weight, **fit_params)
            first.fitted_ = found.layer
            layers = self._stacked_on(first, rows, found, len(options.above))
        else:
            check_model_design(self.design)
            design = with_weights(self.design, sample_weight, fit_params.get("survey_weight"))
            fit_params["survey_weight"] = design.weight
            first.fit(X, sample_weight=sample_weight, **fit_params)
            layers = self._stacked_on(first, _documents(first, X, sample_weight, fit_params))
        if topics:
            comments.fit_comments(first, X, topics, **weights)
        self.layers_, self.topics_, self.reading_ = layers, topics, {}
        return self.link_topics(X, **weights) if topics else self

    @for_topics
    @sparing_threads()
    def refit_branches(self, X: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit the layers above the topics again, after `layers_[0]` has been edited.

        Parameters
        ----------
        X, sample_weight, **fit_params
            As in `fit`.

        Returns
        -------
        self
        """
        first = self.first_layer_
        self.layers_ = self._stacked_on(first, _documents(first, X, sample_weight, fit_params))
        return self

    def summary(self) -> pd.DataFrame:
        """Describe the factors of every layer.

        Returns
        -------
        DataFrame
            A row per factor: `layer`, `factor`, `name`, `tc`, `n_children`, `top_children` and
            `parent`.
        """
        return tree_summary(self.fitted_)

    def compare(self, X: Any, by: Any = None, *args: Any, **options: Any) -> pd.DataFrame:
        """Compare groups on the factors, topics or branches of a layer.

        Parameters
        ----------
        X, by, *args, **options
            As in `CorEx.compare` or `TopicModel.compare`, and `level`: 1 is the first layer.

        Returns
        -------
        DataFrame
        """
        of_documents = isinstance(self.first_layer_, TopicModel)
        if of_documents and options.get("design") is None:
            options["design"] = self.design
        compare: Any = TopicModel.compare if of_documents else TableModel.compare
        return compare(self, X, by, *args, **options)

    def _level(self, level: Level | None) -> Level:
        return self.level if level is None else level

    @property
    def _is_deep(self) -> bool:
        return isinstance(self.layers, str) and self.layers == "deep"

    def _plan(self) -> list[Any]:
        if self.layers is None or (
            isinstance(self.layers, str) and self.layers in ("auto", "deep")
        ):
            return ["auto", "auto"]
        if not isinstance(self.layers, list | tuple) or not self.layers:
            raise ValueError(
                f'layers must be "auto", "deep" or a sequence such as (5, 1), not {self.layers!r}.'
            )
        for depth, layer in enumerate(self.layers):
            if not isinstance(layer, Model) or isinstance(layer, CorExTree):
                size_option(f"layers[{depth}]", layer)
            elif depth and not isinstance(layer, TableModel):
                raise ValueError(
                    f"layers[{depth}]: only the first layer can be a {type(layer).__name__}."
                )
            elif depth:
                layer.fit_options().check()
                if layer.fit_options().max_parents != 1:
                    raise ValueError(f"layers[{depth}]: max_parents is for the first layer.")
        return list(self.layers)

    def _new_first_layer(self, spec: Any) -> Any:
        own = self._params(_FOR_FIRST_LAYER)
        own["design"] = None if isinstance(spec, TopicModel) else self.design
        if not isinstance(spec, Model):
            return CorEx(spec, self.n_states, **own, **self._params(_FOR_EVERY_LAYER))
        usual = CorEx().get_params()
        is_set = {
            name: type(v) is not type(usual[name]) or v != usual[name] for name, v in own.items()
        }
        return clone(spec).set_params(**{name: own[name] for name in own if is_set[name]})

    def _upper_plan(self) -> list[Any]:
        return [
            spec.fit_options() if isinstance(spec, Model) else spec for spec in self._plan()[1:]
        ]

    def _usual(self) -> TableOptions:
        """The options of an upper layer that is given as a size."""
        n_states = self.n_states
        if n_states == "auto" and self.first_kind != CorEx.kind:
            n_states = USUAL_STATES
        return TableOptions(CorEx.kind, n_states=n_states, **self._params(_FOR_EVERY_LAYER))

    def _stacked_on(self, first: Model, rows: Source, *found: Any) -> list[Any]:
        """A fitted first layer and new ones above it."""
        specs, plan, layers = self._plan()[1:], self._upper_plan(), [first]
        for fitted, options in fit_layers_above(first.fitted_, rows, plan, self._usual(), *found):
            layer = clone(specs[plan.index(options)]) if options in plan else _model_of(options)
            layer.fitted_ = fitted
            layers.append(layer)
        return linked(layers)

    def _params(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}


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
    tree = self if level is None else copy.copy(self).set_params(level=level)
    return Model.transform(tree, X, embeddings=embeddings)


# Set outside the class's body, where `set_output` would name the columns of the wrong level.
CorExTree.transform = transform  # type: ignore[method-assign]


def linked(layers: list[Any]) -> list[Any]:
    """Fitted layers, each of which now passes its edits on to the next."""
    for below, above in zip_longest(layers, layers[1:]):
        below.layer_above_ = above
    return layers


def _model_of(options: TableOptions) -> Any:
    model = LAYERS[options.kind]()
    return model.set_params(**{name: getattr(options, name) for name in model.get_params()})


def _documents(topics: Any, X: Any, sample_weight: Any, fit_params: dict[str, Any]) -> Source:
    """As `TopicModel.fit` read them, without the columns that it took for options."""
    beside = {option: fit_params.get(option) for option in ("embeddings", "known")}
    source = open_documents(X, sample_weight, fit_params.get("survey_weight"), **beside)
    return topics.fitted_.open(source)
