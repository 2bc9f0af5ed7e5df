"""What the views need to know of a fit and of its data, as the plain values that they take."""

from collections.abc import Mapping, Sized
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from corexq.analysis import factor_tables
from corexq.analysis.confirmatory import NoFitIndices, fit_indices
from corexq.analysis.drivers import drivers
from corexq.analysis.group_means import compare_groups
from corexq.analysis.item_bias import item_bias
from corexq.analysis.item_tables import training_items
from corexq.analysis.states import has_states, profiles, segments
from corexq.analysis.structure import tree_of
from corexq.analysis.topic_shares import compare_topics
from corexq.analysis.topic_tables import share_intervals
from corexq.analysis.unusual_rows import quality
from corexq.common.personal import FEWEST_PEOPLE
from corexq.fitted.hierarchy import Hierarchy
from corexq.fitted.layer import Layer
from corexq.fitted.table import TableLayer
from corexq.fitted.topics import Topics
from corexq.inputs.design import with_weights
from corexq.inputs.sources import is_out_of_core
from corexq.tree import Tree
from corexq.views.findings import Findings, Study
from corexq.views.naming import Labels, Names
from corexq.views.outline import Outline
from corexq.views.text import clip

_MOST_CONFIRMED = 200  # columns; the fit indices of more would keep a report waiting
_SIZES = 3  # the chosen one and its runners-up


def outline_of(
    hierarchy: Hierarchy,
    labels: Labels | None = None,
    names: Names | None = None,
    stability: Any = None,
) -> Outline:
    """The tree, with the wording that came with the data unless `labels` gives another."""
    tree, first = tree_of(hierarchy), hierarchy.first
    if stability is not None:
        tree = _with_support(tree, stability)
    if not isinstance(first, TableLayer):
        return Outline(tree, labels, names)
    labels = first.columns.labels if labels is None else labels
    return Outline(tree, labels, names, _end_answers(first))


def brief_findings(layer: Layer, outline: Outline) -> Findings:
    """What the table of factors needs."""
    if isinstance(layer, Topics):
        return Findings(
            outline,
            pd.DataFrame({"coherence": layer.measures.coherences}).rename_axis("topic"),
            prevalence=layer.measures.shares.tolist(),
            no_topic=float(layer.measures.no_topic),
            share_intervals=share_intervals(layer),
            tc=layer.tc if layer.are_short else None,
            n_fitted=layer.measures.n_documents,
        )
    if not isinstance(layer, TableLayer):
        return Findings(outline)
    return Findings(
        outline,
        factor_tables.summary(layer).filter(regex="^(reliability|alpha|omega)"),
        passive=factor_tables.passive_table(layer),
        set_aside=layer.columns.reasons,
        covariates=list(map(str, layer.columns.covariates)),
    )


def findings_of(layer: Layer, outline: Outline) -> Findings:
    """All that a report says of the model itself."""
    found = brief_findings(layer, outline)
    found = replace(found, history=layer.trace.history.tolist(), size_curve=layer.trace.size_curve)
    if not isinstance(layer, TableLayer):
        return found
    loadings, items = factor_tables.table_loadings(layer), training_items(layer)
    scaled = items.filter(["item_rest", "alpha_if_deleted", "mean", "sd"])
    columns = loadings[["correlation"]].join(scaled)
    columns.loc[loadings["sign"] == 0, columns.columns.isin(["mean", "sd"])] = np.nan  # no order
    names = [clip(name, 44) for name in outline.names[1]]
    columns["also_close_to"] = loadings["second_factor"].map(dict(enumerate(names)))
    return replace(
        found,
        loadings=columns,
        missing=layer.columns.missing,
        profiles=profiles(layer) if has_states(layer) else None,
        mis=mi_table(layer),
        correlations=factor_tables.factor_correlations(layer),
        solutions=factor_tables.solutions(layer, _SIZES),
        n_fitted=items["effective_n"].max() if "effective_n" in items else np.nan,
    )


def study_of(
    hierarchy: Hierarchy,
    data: Any,
    by: Any = None,
    with_segments: bool = False,
    outcome: Any = None,
    **options: Any,
) -> Study:
    """What `data` say as a whole, of the groups in `by` and of an `outcome`.

    `options` are for comparing the groups.
    """
    layer = hierarchy.first
    study = Study(notes=data.attrs.get("notes", ()) if isinstance(data, pd.DataFrame) else ())
    if isinstance(data, Sized) and not isinstance(data, Mapping) and not is_out_of_core(data):
        study = replace(study, n_rows=data.shape[0] if hasattr(data, "shape") else len(data))
    if by is not None:
        comparison = _comparison(hierarchy, data, by, options)
        study = replace(study, by=_names_of(by, data), comparison=comparison)
    if outcome is not None and not isinstance(layer, TableLayer):
        raise TypeError("outcome= is for the factors of a table, and this is a model of documents.")
    if not isinstance(layer, TableLayer) or not layer.n_factors:
        return study
    if outcome is not None:
        study = replace(study, drivers=drivers(hierarchy, data, outcome, **options))
    is_small = not is_out_of_core(data) and (layer.groups >= 0).sum() <= _MOST_CONFIRMED
    if is_small and not layer.factors.part_scorers:
        weights = {option: options.get(option) for option in ("sample_weight", "survey_weight")}
        if design := options.get("design"):
            weights["survey_weight"] = with_weights(design, **weights).weight
        with suppress(NoFitIndices):
            study = replace(study, fit=fit_indices(layer, data, **weights))
    if by is not None and comparison["group"].nunique() > 1:
        study = replace(study, bias=item_bias(layer, data, by, **options))
    if with_segments:
        study = replace(study, segments=segments(layer, data))
    if _was_answered(layer) and not is_out_of_core(data):
        study = replace(study, n_flagged=int(quality(layer, data)["flagged"].sum()))
    return study


def _was_answered(layer: TableLayer) -> bool:
    """Measurements, and records of what is present, are not answered, carefully or otherwise."""
    if layer.norms is None:
        return False
    is_rating = [len(own) != 2 or layer.columns.is_survey for own in layer.norms.choices]
    is_answer = (np.array(layer.description.kinds) != "continuous") & is_rating
    return bool(is_answer[layer.description.groups >= 0].mean() > 0.5)


def mi_table(layer: Layer) -> pd.DataFrame:
    """A row per column or word, and a column per factor."""
    return pd.DataFrame(layer.mis.T, pd.Index(layer.column_names, object, name="column"))


def _comparison(hierarchy: Hierarchy, data: Any, by: Any, options: dict[str, Any]) -> pd.DataFrame:
    """Of a table's first layer, or of topics and every layer of branches."""
    if isinstance(hierarchy.first, TableLayer):
        return compare_groups(hierarchy, data, by, fewest=FEWEST_PEOPLE, **options).assign(layer=1)
    tables = [
        compare_topics(hierarchy, data, by, level=level, **options).assign(layer=level)
        for level in range(1, len(hierarchy.layers) + 1)
    ]
    return pd.concat(tables, ignore_index=True)


def _end_answers(layer: TableLayer) -> dict[str, tuple[str, str]]:
    """By column, the answers that go with a low and a high score. A measurement has none."""
    names, kinds = layer.columns.usable_names, layer.description.kinds
    return {
        str(name): (low, high)
        for name, kind, low, high in zip(names, kinds, *factor_tables.poles(layer), strict=True)
        if kind != "continuous" and low is not None
    }


def _names_of(by: Any, data: Any) -> list[str]:
    """What the groupings in `by` are called, if anything."""
    if isinstance(by, pd.DataFrame | Mapping):
        return list(map(str, by))
    if isinstance(by, list | tuple):
        columns = getattr(data, "columns", ())
        named = (x for x in by if isinstance(x, pd.Series) or (isinstance(x, str) and x in columns))
        return [name for own in named for name in _names_of(own, data)]
    name = getattr(by, "name", by)
    return [name] if isinstance(name, str) else []


def _with_support(tree: Tree, stability: Any) -> Tree:
    needed = {"name" if tree.leaves == "words" else "factor", "support"}
    if not isinstance(stability, pd.DataFrame) or not needed <= set(stability):
        raise TypeError("stability must be the table that corexq.stability(model, data) returns.")
    if tree.leaves == "words":
        if len(stability) != len(tree.levels[1]):
            raise ValueError(
                f"stability was measured for another model, of {len(stability)} topics."
            )
        support = zip(tree.levels[1], stability["support"], strict=True)
        return tree.with_support({topic.name: share for topic, share in support}, level=1)
    parents = stability["factor"].rename(index=str).to_dict()
    for leaf in tree.levels[0]:
        if parents.get(leaf.name) != leaf.parent:
            raise ValueError(
                f"stability was measured for another model: it places {leaf.name!r} differently."
            )
    return tree.with_support(stability["support"])
