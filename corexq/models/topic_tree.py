"""What a tree over documents answers, for its topics or for any level of branches."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd

from corexq.inputs.sources import Source
from corexq.inputs.text.documents import open_documents
from corexq.inputs.text.memory import cutting_texts_once
from corexq.models.table_tree import TableTree, first_layer_offers
from corexq.models.topic_plots import TopicPlots
from corexq.models.topic_shares import TopicShares
from corexq.stream.threads import sparing_threads


class TopicTree(TableTree):
    """The side of `CorExTree` that needs documents at the bottom."""

    _stack: Callable[..., Self]

    document_info = first_layer_offers(TopicShares)(TopicShares.document_info)
    prevalence = first_layer_offers(TopicShares)(TopicShares.prevalence)
    plot_topic_words = first_layer_offers(TopicPlots)(TopicPlots.plot_topic_words)
    plot_prevalence = first_layer_offers(TopicPlots)(TopicPlots.plot_prevalence)

    @sparing_threads()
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
        of_documents = isinstance(self._first_layer(), TopicShares)
        compare: Any = TopicShares.compare if of_documents else TableTree.compare
        return compare(self, X, by, *args, **options)

    @first_layer_offers(TopicShares)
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
        reading = self._reading
        self._stack(self._first_layer(), X, sample_weight, fit_params)._reading = reading
        return self

    @cutting_texts_once()
    def fit_transform(self: Any, X: Any, y: Any = None, **fit_params: Any) -> np.ndarray:
        """Fit the tree, and score the same rows.

        Parameters
        ----------
        X, y, **fit_params
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_factors)
        """
        return self.fit(X, y, **fit_params).transform(X, embeddings=fit_params.get("embeddings"))

    def _with_embeddings(self, X: Any, embeddings: Any) -> Any:
        """`X` as the first layer's `_source` takes it."""
        if embeddings is None:
            return X
        if not isinstance(self._first_layer(), TopicShares):
            raise TypeError("embeddings are for a tree whose first layer is a TopicModel.")
        return self._first_layer()._source(X, embeddings=embeddings)

    def _check_branches(self) -> None:
        first, *upper = self.layers_
        if upper and upper[0].n_features_in_ != first.n_factors_:
            raise ValueError("The topics have been edited. Call refit_branches(texts) on the tree.")


def fitted_documents(X: Any, sample_weight: Any, fit_params: dict[str, Any]) -> Source:
    """The documents as `TopicModel.fit` read them, without the columns that it took for options."""
    beside = {option: fit_params.get(option) for option in ("embeddings", "known")}
    return open_documents(X, sample_weight, fit_params.get("survey_weight"), **beside)
