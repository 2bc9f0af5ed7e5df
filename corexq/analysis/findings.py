"""What the views need to know of a fit and of its data, as the plain values that they take."""

from collections.abc import Mapping, Sized
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from corexq.analysis import factor_tables
from corexq.analysis.answers import answers_of, weights_of
from corexq.analysis.codebook import codebook_table
from corexq.analysis.comments import has_comments, link_table, measured_links
from corexq.analysis.confirmatory import NoFitIndices, fit_to
from corexq.analysis.contrasts import contrasts, sparse_rows
from corexq.analysis.drivers import drivers
from corexq.analysis.group_means import compare_groups
from corexq.analysis.item_bias import item_bias
from corexq.analysis.item_tables import training_items
from corexq.analysis.scores import score_table
from corexq.analysis.states import has_states, profiles, segments
from corexq.analysis.structure import tree_of
from corexq.analysis.topic_shares import compare_topics
from corexq.analysis.topic_tables import share_intervals, topic_words
from corexq.analysis.unusual_rows import quality
from corexq.common.personal import FEWEST_PEOPLE
from corexq.fitted.hierarchy import Hierarchy
from corexq.fitted.layer import Layer
from corexq.fitted.table import TableLayer
from corexq.fitted.topics import Topics
from corexq.inputs.design import with_weights
from corexq.inputs.sources import is_out_of_core
from corexq.tree import Tree
from corexq.views.findings import Findings, Sparse, Study
from corexq.views.naming import Labels, Names
from corexq.views.outline import CommentTopic, Outline
from corexq.views.text import clip, count

_MOST_CONFIRMED = 200  # columns; the fit indices of more would keep a report waiting
_WORDS = 30  # of a topic of comments, to mark in its passages
_SIZES = 3  # the chosen one and its runners-up


def outline_of(
    hierarchy: Hierarchy,
    labels: Labels | None = None,
    names: Names | None = None,
    stability: Any = None,
    study: Study | None = None,
) -> Outline:
    """The tree, with the wording that came with the data unless `labels` gives another.

    Its shares are those of the `study`, if that has any, and else the model's.
    """
    tree, first, study = tree_of(hierarchy), hierarchy.first, study or Study()
    if stability is not None:
        tree = _with_support(tree, stability)
    if isinstance(first, TableLayer):
        labels = first.columns.labels if labels is None else labels
        topics = _comment_topics(hierarchy, study.links) if hierarchy.comments else []
        return Outline(tree, labels, names, _end_answers(first), topics=topics)
    if study.shares is not None:
        n = study.shares["n"].max()
        base = f"the {count(round(n), 'document')}" + " with an answer" * bool(
            n < (study.n_rows or 0)
        )
        return Outline(_with_shares(tree, study.shares), labels, names, base=base)
    n = first.measures.n_documents if isinstance(first, Topics) else np.nan
    size = count(round(n), "document") if n > 0 else "documents"
    return Outline(tree, labels, names, base=f"the {size} that the model was fitted to")


def brief_findings(layer: Layer, outline: Outline) -> Findings:
    """What the table of factors needs."""
    if isinstance(layer, Topics):
        return Findings(
            outline,
            pd.DataFrame({"coherence": layer.measures.coherences}).rename_axis("topic"),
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


def findings_of(layer: Layer, outline: Outline, study: Study | None = None) -> Findings:
    """All that a report says of the model, and of the data in a `study`."""
    found = brief_findings(layer, outline)
    found = replace(found, size_curve=layer.trace.size_curve, study=study or Study())
    if (shares := found.study.shares) is not None:
        own = shares[shares["layer"] == 1]
        ends = own["low"].to_numpy(), own["high"].to_numpy()
        found = replace(found, no_topic=own["no_topic"].max(), share_intervals=ends)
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
        codebook=codebook_table(layer),
        profiles=profiles(layer) if has_states(layer) else None,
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
    with_fit: bool = True,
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
    if has_comments(hierarchy, data):
        study = replace(
            study, links=link_table(hierarchy, measured_links(hierarchy, data, **options))
        )
    if not layer.n_factors:
        return study
    if not isinstance(layer, TableLayer):
        whole = {option: own for option, own in options.items() if option != "freq"}
        design = options.get("design")
        is_weighted = options.get("survey_weight") is not None or (
            design and design.weight is not None
        )
        if isinstance(data, pd.DataFrame):
            data = data.drop(columns=[n for n in study.by if n in data and data.shape[1] > 1])
        shares = _comparison(hierarchy, data, None, whole)
        return replace(study, shares=shares, is_weighted=bool(is_weighted))
    if outcome is not None:
        study = replace(study, drivers=drivers(hierarchy, data, outcome, **options))
    weights = {option: options.get(option) for option in ("sample_weight", "survey_weight")}
    if design := options.get("design"):
        weights["survey_weight"] = with_weights(design, **weights).weight
    if by is not None and comparison["group"].nunique() > 1:
        study = replace(study, bias=item_bias(layer, data, by, **options))
    if with_segments:
        study, with_fit = replace(study, segments=segments(layer, data)), False
    return study if is_out_of_core(data) else _with_rows(study, layer, data, weights, with_fit)


def _with_rows(
    study: Study, layer: TableLayer, data: Any, weights: dict[str, Any], with_fit: bool
) -> Study:
    """With what the rows answered and scored, their fit, and how many are nearly empty or odd."""
    alone, (row_weights, are_counts) = Hierarchy((layer,)), weights_of(layer, data, **weights)
    outline, scores = outline_of(alone), score_table(alone, data).to_numpy()
    telling = {leaf.name for j in range(layer.n_factors) for leaf in outline.telling(j)}
    values = answers_of(layer, data, raw=True)
    counts, is_sparse = sparse_rows(values)
    if with_fit and (layer.groups >= 0).sum() <= _MOST_CONFIRMED and not layer.factors.part_scorers:
        adjusted = answers_of(layer, data) if layer.adjustment else values
        with suppress(NoFitIndices):
            study = replace(study, fit=fit_to(layer, adjusted, row_weights, are_counts))
    if _was_answered(layer):
        signs = quality(layer, data, values)
        n_flagged = int(signs["flagged"][~is_sparse].sum())
        study = replace(study, n_flagged=n_flagged, surprise=signs["surprise"].to_numpy())
    return replace(
        study,
        sparse=Sparse(int(is_sparse.sum()), int(counts[is_sparse].max(initial=0))),
        contrasts=contrasts(layer, data, values, scores, telling, row_weights, are_counts),
        correlations=_pairwise_correlations(scores, row_weights),
        is_weighted=not are_counts,
    )


def _pairwise_correlations(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each from the rows that have both values."""
    known, filled = ~np.isnan(values) * 1.0, np.nan_to_num(values)
    with np.errstate(divide="ignore", invalid="ignore"):
        totals = (known.T * weights) @ known
        means = (filled.T * weights) @ known / totals
        variances = (filled.T**2 * weights) @ known / totals - means**2
        products = (filled.T * weights) @ filled / totals - means * means.T
        return np.where(
            known.T @ known >= FEWEST_PEOPLE, products / np.sqrt(variances * variances.T), np.nan
        )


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
        for level, layer in enumerate(hierarchy.layers, 1)
        if level == 1 or layer.n_factors
    ]
    return pd.concat(tables, ignore_index=True)


def _end_answers(layer: TableLayer) -> dict[str, tuple[str, str]]:
    """By column whose numbers do not say, the answers that low and high scores lean towards."""
    words, columns = layer.factors.answer_values().words, layer.columns
    found = zip(columns.usable, layer.description.signs, *factor_tables.poles(layer), strict=True)
    return {
        str(columns.names[c]): (low, high)
        for c, sign, low, high in found
        if high is not None and (c in words or not sign)
    }


def _comment_topics(hierarchy: Hierarchy, links: pd.DataFrame | None) -> list[CommentTopic]:
    links = link_table(hierarchy) if links is None else links
    about = [
        (str(column), *own)
        for column, topics in hierarchy.comments.items()
        for own in zip(
            topics.ids,
            outline_of(Hierarchy((topics,))).names[1],
            topic_words(topics, _WORDS),
            strict=True,
        )
    ]
    figures = links[["share", "n", "factor", "effect", "low", "high"]].itertuples(index=False)
    return [CommentTopic(*own, *found) for own, found in zip(about, figures, strict=True)]


def _with_shares(tree: Tree, shares: pd.DataFrame) -> Tree:
    levels = list(tree.levels)
    for level, own in shares.groupby("layer")["share"]:
        pairs = zip(levels[level], own.tolist(), strict=True)
        levels[level] = tuple(replace(node, share=share) for node, share in pairs)
    return replace(tree, levels=tuple(levels))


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
