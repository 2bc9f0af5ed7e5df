"""How far to trust a structure: `stability` for a fitted one, and `check_key` for a given one."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from corexq.common.options import seed_of, whole_number
from corexq.fitted.topics import Topics
from corexq.inputs.sources import is_out_of_core, open_source
from corexq.inputs.table.checks import as_table, column_names
from corexq.inputs.table.keys import read_key
from corexq.models.corex import CorEx
from corexq.models.fitting.key_check import checked
from corexq.models.fitting.resampling import column_stability, topic_stability
from corexq.models.fitting.screening import covariate_positions, questions_of
from corexq.models.fitting.table import fit_table
from corexq.stream.threads import sparing_threads


@sparing_threads()
def stability(
    model: Any,
    X: Any,
    n_resamples: int = 20,
    *,
    sample_weight: Any = None,
    survey_weight: Any = None,
    embeddings: Any = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """How sure each column's placement is, or each topic: how far refits agree with it.

    Parameters
    ----------
    model : fitted model
        Of a tree, the first layer is used.
    X : table or documents
        Rows in memory.
    n_resamples : int
        How many random halves of `X` to fit again.
    sample_weight : array or str, optional
        Counts of rows, or the name of their column: weight 2 equals a repeated row.
    survey_weight : array or str, optional
        Design weights, whose scale means nothing.
    embeddings : array or str, optional
        The documents' vectors, if topics were fitted to the user's own.
    random_state : int or None
        Seeds the halves.

    Returns
    -------
    DataFrame
        Indexed by column, with its `factor` and its `support` from 0 to 1. For an unattached
        column, that is the support for leaving it unattached. For topics, a row per topic: its
        `support` is the mean overlap of its documents with those of its match in a refit.

    Examples
    --------
    >>> import corexq as cq
    >>> table, _ = cq.datasets.gaussian_groups(n_groups=2)
    >>> float(cq.stability(cq.CorEx().fit(table), table, n_resamples=4)["support"].min())
    1.0
    """
    check_is_fitted(model)
    layer = model.hierarchy_.first
    if is_out_of_core(X):
        raise TypeError("stability refits many times, so it needs rows in memory. Pass a sample.")
    whole_number("n_resamples", n_resamples, 2)
    if isinstance(layer, Topics):
        source = layer.open(X, sample_weight, survey_weight, embeddings)
        return topic_stability(layer, source, n_resamples, seed_of(random_state))
    source = layer.open_raw(X, **layer.columns.weights_for(X, sample_weight, survey_weight))
    return column_stability(layer, model.fit_options(), source, n_resamples, seed_of(random_state))


@sparing_threads()
def check_key(
    X: Any, key: Any, *, sample_weight: Any = None, survey_weight: Any = None, **options: Any
) -> pd.DataFrame:
    """Say where the data disagree with a scoring key.

    Parameters
    ----------
    X : table
        The answers. Columns that the key does not list are left out.
    key : dict
        The columns of each scale, by its name.
    sample_weight, survey_weight : array or str, optional
        As in `CorEx.fit`.
    **options
        For `CorEx`, such as `missing` or `given`.

    Returns
    -------
    DataFrame
        Indexed by column: the scale that it is `keyed` to, the one that it is `found` in (None if
        it is related to none), whether that `agrees`, and the `tc_lost` by keeping it where it is.
        `attrs["tc_lost"]` is what the whole key gives up, in nats.

    Examples
    --------
    >>> import corexq as cq
    >>> table, _ = cq.datasets.gaussian_groups(n_groups=2, group_size=4)
    >>> key = {"a": ["g0_0", "g0_1", "g0_2"], "b": ["g1_0", "g1_1", "g1_2", "g1_3", "g0_3"]}
    >>> cq.check_key(table, key).query("not agrees")["found"].to_dict()
    {'g0_3': 'a'}
    """
    asked = CorEx(groups=key, **options).fit_options()
    source = open_source(as_table(X), sample_weight, survey_weight)
    names, questions = column_names(source.head), questions_of(source, asked)
    split = {names.index(own.name) for own in questions}
    names += [own.column(option) for own in questions for option in own.options]
    scales = read_key(key, names, "key")
    keyed = [position for columns in scales.values() for position in columns]
    if len(keyed) < 2:
        raise ValueError("key must list at least two columns.")
    types = asked.column_types
    types = dict.fromkeys(names, types) if isinstance(types, str) else dict(types or {})
    others = {*range(len(names))} - {*keyed, *split, *covariate_positions(asked, names)}
    asked = replace(asked, column_types=types | {names[c]: "ignore" for c in others})
    (layer, structure, *_), _ = fit_table(X, asked, sample_weight, survey_weight)

    assert structure.model is not None
    result = checked(structure.model)
    titles = np.array([*scales, None], dtype=object)
    places = layer.columns.usable.searchsorted(keyed)
    groups, found = layer.groups[keyed], result.found[places]
    columns = {"keyed": titles[groups], "found": titles[found], "agrees": groups == found}
    index = pd.Index([names[c] for c in keyed], name="column")
    table = pd.DataFrame(columns | {"tc_lost": result.losses[places]}, index)
    table.attrs["tc_lost"] = result.loss
    return table
