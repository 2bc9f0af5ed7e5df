"""`check_key`: a scoring key against the data."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from corexq.analysis.key_check import checked
from corexq.inputs.sources import open_source
from corexq.inputs.table.checks import as_table, column_names
from corexq.inputs.table.keys import read_key
from corexq.models.corex import CorEx
from corexq.stream.threads import sparing_threads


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
    names = column_names(open_source(as_table(X), sample_weight, survey_weight).head)
    scales = read_key(key, names, "key")
    keyed = [position for columns in scales.values() for position in columns]
    if len(keyed) < 2:
        raise ValueError("key must list at least two columns.")
    layer = CorEx(groups=key, **options)
    types = layer.column_types
    types = dict.fromkeys(names, types) if isinstance(types, str) else dict(types or {})
    others = {*range(len(names))} - {*keyed, *layer._covariates(names)}
    layer.set_params(column_types=types | {names[c]: "ignore" for c in others})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Set aside")
        layer.fit(X, sample_weight=sample_weight, survey_weight=survey_weight)

    moments = layer._norms_or_those_of(X).moments
    result = checked(moments, layer._description.groups, layer._turns())
    titles, places = np.array([*scales, None], dtype=object), layer._usable.searchsorted(keyed)
    groups, found = layer.groups_[keyed], result.found[places]
    columns = {"keyed": titles[groups], "found": titles[found], "agrees": groups == found}
    index = pd.Index([names[c] for c in keyed], name="column")
    table = pd.DataFrame(columns | {"tc_lost": result.losses[places]}, index)
    table.attrs["tc_lost"] = result.loss
    return table
