"""How far to trust a structure: `stability` for a fitted one, and `check_key` for a given one."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from corexq.common.options import seed_of, whole_number
from corexq.fitted.topics import Topics
from corexq.inputs.design import Design, read_sample, with_weights
from corexq.inputs.sources import is_out_of_core, open_source
from corexq.inputs.table.checks import as_table, column_names
from corexq.inputs.table.keys import keyed_signs, read_key
from corexq.inputs.text.documents import as_documents
from corexq.models.corex import CorEx
from corexq.models.fitting.key_check import checked, found_signs
from corexq.models.fitting.resampling import column_stability, topic_stability
from corexq.models.fitting.screening import covariate_positions, questions_of
from corexq.models.fitting.table import fit_table, fitted_rows
from corexq.stream.threads import sparing_threads


@sparing_threads()
def stability(
    model: Any,
    X: Any,
    n_resamples: int = 20,
    *,
    sample_weight: Any = None,
    survey_weight: Any = None,
    design: Design | None = None,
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
    design : Design, optional
        By default, the model's. Halves then take whole clusters, evenly from each stratum.
    embeddings : array or str, optional
        The documents' vectors, if topics were fitted to the user's own.
    random_state : int or None
        Seeds the halves.

    Returns
    -------
    DataFrame
        Indexed by column: its `factor`; `support`, the share of refits in which it stays with most
        of that factor, or stays unattached; and `distinct`, the share in which that factor joins
        no other. Refits are not told any key. For topics, a row per topic: its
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
    seed = seed_of(random_state)
    if isinstance(layer, Topics):
        design = design or getattr(model, "design", None)
        design = with_weights(design, sample_weight, survey_weight)
        sample = read_sample(
            X, open_source(as_documents(X)), design, sample_weight, for_errors=False
        )
        source = layer.open(_without(X, sample.columns), embeddings=embeddings, **sample.weighting)
        return topic_stability(layer, source, sample, n_resamples, seed)
    sample = layer.columns.sample_of(X, sample_weight, survey_weight, design, for_errors=False)
    rows = _without(X, {*sample.columns} - {*layer.column_names})
    source = layer.open_raw(rows, **sample.weighting)
    return column_stability(layer, model.fit_options(), source, sample, n_resamples, seed)


def _without(X: Any, columns: Collection[str]) -> Any:
    return as_table(X).drop(columns=list(columns)) if columns else X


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
        The columns of each scale, by its name. If any has a minus in front, as in `"-q2"`, the
        signs are checked too: those with one are reversed, and the others are not.
    sample_weight, survey_weight : array or str, optional
        As in `CorEx.fit`.
    **options
        For `CorEx`, such as `missing`, `given` or `design`.

    Returns
    -------
    DataFrame
        Indexed by column: the scale that it is `keyed` to, the one that it is `found` in (None if
        it is related to none), its `sign` there, whether the key gives it the `wrong_sign`, whether
        the key `agrees` in place and sign, and the `tc_lost` by keeping it where it is.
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
    source = fitted_rows(as_table(X), asked, sample_weight, survey_weight)[0]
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

    result = checked(structure)
    titles = np.array([*scales, None], dtype=object)
    places = layer.columns.usable.searchsorted(keyed)
    groups, found = layer.groups[keyed], result.found[places]
    claimed = keyed_signs(key, names)
    signs = found_signs(result.links[places], groups, found, claimed)
    is_wrong = (groups == found) & (signs * claimed < 0)
    columns = {"keyed": titles[groups], "found": titles[found], "sign": signs}
    columns |= {"wrong_sign": is_wrong, "agrees": (groups == found) & ~is_wrong}
    index = pd.Index([names[c] for c in keyed], name="column")
    table = pd.DataFrame(columns | {"tc_lost": result.losses[places]}, index)
    table.attrs["tc_lost"] = result.loss
    return table
