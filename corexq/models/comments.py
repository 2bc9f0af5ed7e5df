"""The topics of a table's comments, which a tree fits beside its factors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
from sklearn.base import clone

from corexq.analysis.comments import link_table, measured_links, mentions, texts_in
from corexq.common.options import size_option
from corexq.inputs.per_row import check_column
from corexq.inputs.table.checks import as_table, column_names
from corexq.inputs.table.screening import as_names
from corexq.models.fitting.table import fitted_rows
from corexq.models.tabular import TableModel
from corexq.models.topics import TopicModel

COMMENTS = "comments, whose topics are linked to the factors"


def topic_models(text: Any, usual: dict[str, Any]) -> dict[Any, TopicModel]:
    """A new model for each column in the option `text`. `usual` are the tree's own parameters."""
    models = {}
    for column, spec in (
        text if isinstance(text, Mapping) else dict.fromkeys(as_names(text), "auto")
    ).items():
        if not isinstance(spec, TopicModel):
            size_option(f"text[{column!r}]", spec)
        models[column] = clone(spec) if isinstance(spec, TopicModel) else TopicModel(spec, **usual)
    return models


def ignore_comments(
    first: Any, X: Any, columns: Any, sample_weight: Any, survey_weight: Any
) -> None:
    """Keep these columns out of the first layer's factors."""
    if not isinstance(first, TableModel):
        raise ValueError(
            "text names columns of a table, so the first layer cannot be a TopicModel."
        )
    source = fitted_rows(as_table(X), first.fit_options(), sample_weight, survey_weight)[0]
    for column in columns:
        check_column(source, column, "text")
    types = first.get_params()["column_types"] or {}
    if not isinstance(types, Mapping):
        types = dict.fromkeys(column_names(source.head), types)
    first.set_params(column_types={**types, **dict.fromkeys(columns, "ignore")})


def fit_comments(first: Any, X: Any, models: dict[Any, TopicModel], **weights: Any) -> None:
    """Fit the models, and give their columns a reason of their own in the first layer."""
    layer = first.fitted_
    sample = layer.columns.sample_of(X, **weights)
    for column, model in models.items():
        try:
            model.fit(texts_in(layer, X, column), **sample.weighting)
        except (TypeError, ValueError) as error:
            raise type(error)(f"In the comments of {column!r}: {error}") from error
    reasons = {layer.columns.names.index(column): COMMENTS for column in models}
    columns = replace(layer.columns, set_aside=layer.columns.set_aside | reasons)
    first.fitted_ = replace(layer, columns=columns)


def topic_links(self: Any, X: Any = None, **drawn: Any) -> pd.DataFrame:
    """Say which factor each topic of the comments hangs under.

    That is the factor on which its writers differ most clearly from the other writers, if the
    difference is beyond chance after allowing for the number of topics and factors.

    Parameters
    ----------
    X : table, optional
        Rows to measure the links in. By default they are those of the fit.
    **drawn
        `sample_weight`, `survey_weight` or `design`, as in `compare`.

    Returns
    -------
    DataFrame
        A row per topic: its `column`, `name` and `share` of the `n` comments; its `factor` (-1 for
        none) and `factor_name`; the `effect`, which is its writers' mean score less that of the
        other writers, with a 95% interval from `low` to `high`; its `id` in
        `topic_mentions`; and its `top_words`.

    Examples
    --------
    >>> import corexq as cq
    >>> table, _ = cq.datasets.gaussian_groups(n_groups=2)
    >>> table["why"] = ["late parcel van" if x > 0 else "rude staff desk" for x in table["g0_0"]]
    >>> tree = cq.CorExTree(text={"why": 2}).fit(table)
    >>> bool((tree.topic_links()["factor"] == tree.groups_[0]).all())
    True
    """
    if X is None and drawn:
        raise TypeError(f"topic_links() takes {min(drawn)}= only with a table.")
    return link_table(self.fitted_, None if X is None else measured_links(self.fitted_, X, **drawn))


def link_topics(self: Any, X: Any, **drawn: Any) -> Any:
    """Measure and keep the links again, after one of `topics_` has been edited.

    Parameters
    ----------
    X, **drawn
        As in `topic_links`.

    Returns
    -------
    self
    """
    first, links = self.first_layer_, measured_links(self.fitted_, X, **drawn)
    first.fitted_ = replace(first.fitted_, topic_links=links)
    return self


def topic_mentions(self: Any, X: Any) -> pd.DataFrame:
    """Mark the topics in each row's comments.

    Parameters
    ----------
    X : table
        Rows that have the columns of comments.

    Returns
    -------
    DataFrame
        On the input's index, with a column such as "comment - topic_3" for each topic: 1 where the
        comment has it, 0 where it does not, and NaN where there is no comment.
    """
    return mentions(self.fitted_, X)
