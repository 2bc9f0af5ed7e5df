"""The topics of a table's comments: who mentions each, and which factor it says most about."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr, stdtrit
from scipy.stats import false_discovery_control

from corexq.analysis.design_errors import GroupErrors
from corexq.analysis.scores import score_table
from corexq.analysis.topic_shares import presence
from corexq.analysis.topic_tables import TOP_WORDS, topic_words
from corexq.common.cells import answer_key
from corexq.common.personal import FEWEST_PEOPLE
from corexq.fitted.hierarchy import Hierarchy
from corexq.fitted.table import TableLayer
from corexq.fitted.topic_links import TopicLinks
from corexq.inputs.design import Sample
from corexq.inputs.per_row import column_of, index_of
from corexq.inputs.sources import open_source
from corexq.inputs.table.checks import as_table
from corexq.stream.threads import sparing_threads

_FALSE_DISCOVERIES = 0.025  # so too the chance of any link, for comments that have none


def texts_in(layer: TableLayer, X: Any, column: Any) -> pd.Series:
    """A column of comments, by position, with the table's codes for no answer left blank."""
    texts = column_of(open_source(as_table(X)), column, "text").astype(object)
    if codes := layer.columns.cells.missing_under(column):
        texts = texts.mask(texts.map(answer_key, na_action="ignore").isin(codes))
    return texts.rename("text")


def has_comments(hierarchy: Hierarchy, X: Any) -> bool:
    """Whether the tree has topics, and these rows all of its columns of comments."""
    if not hierarchy.comments:
        return False
    return {*hierarchy.comments} <= {*getattr(open_source(as_table(X)).head, "columns", ())}


def mentions(hierarchy: Hierarchy, X: Any) -> pd.DataFrame:
    """A column per topic: 1 where a row's comment has it, 0 where not, and NaN for no comment."""
    first, parts = _first(hierarchy), []
    for column, topics in hierarchy.comments.items():
        found = presence(Hierarchy((topics,)), texts_in(first, X, column))
        parts.append(pd.DataFrame(found, index_of(X), [f"{column} - {n}" for n in topics.names]))
    return pd.concat(parts, axis=1)


def topic_names(hierarchy: Hierarchy) -> list[str]:
    """As a reader is shown them, each after its column if there are several."""
    comments = hierarchy.comments
    return [
        f"{column} - {name}" if len(comments) > 1 else name
        for column, topics in comments.items()
        for name in topics.shown_names
    ]


@sparing_threads()
def measured_links(hierarchy: Hierarchy, X: Any, **drawn: Any) -> TopicLinks:
    """In these rows. `drawn` has any weights and design.

    Each topic's best factor is tested with Bonferroni's allowance for the choice, and the topics
    together by Benjamini and Hochberg's rule.
    """
    first, flags = _first(hierarchy), mentions(hierarchy, X).to_numpy()
    sample, scores = first.columns.sample_of(X, **drawn), np.empty((len(flags), 0))
    if first.n_factors:
        scores = score_table(hierarchy, X).to_numpy()
    weights, rows = sample.weights, []
    for own in flags.T:
        wrote = ~np.isnan(own) & (weights > 0)
        n = weights[wrote].sum() if sample.are_counts else wrote.sum()
        share = np.average(own[wrote], weights=weights[wrote]) if n else 0.0
        rows.append((share, n, *_best_link(sample.take(wrote), own[wrote] > 0, scores[wrote])))
    shares, n, factors, effects, margins, p_values = np.reshape(rows, (-1, 6)).T
    tested, is_linked = ~np.isnan(p_values), np.zeros(len(p_values), bool)
    if tested.any():
        is_linked[tested] = false_discovery_control(p_values[tested]) < _FALSE_DISCOVERIES
    effects, margins = np.where(is_linked, [effects, margins], np.nan)
    factors = np.where(is_linked, factors, -1).astype(np.int64)
    return TopicLinks(_ids(hierarchy), shares, n, factors, effects, margins)


def link_table(hierarchy: Hierarchy, links: TopicLinks | None = None) -> pd.DataFrame:
    """A row per topic. By default the links are those of the fit."""
    first = _first(hierarchy)
    links = links or first.topic_links
    if links is None or links.ids != _ids(hierarchy):
        raise ValueError("The topics have been edited. Call link_topics(table) on the tree.")
    comments = hierarchy.comments.items()
    table = {
        "column": [column for column, topics in comments for _ in topics.names],
        "name": [name for _, topics in comments for name in topics.shown_names],
        "share": links.shares,
        "factor": links.factors,
        "effect": links.effects,
        "low": links.effects - links.margins,
        "high": links.effects + links.margins,
        "id": [name for _, topics in comments for name in topics.names],
        "factor_name": first.names_at(links.factors),
        "n": links.n if (links.n % 1).any() else links.n.astype(np.int64),
        "top_words": [
            ", ".join(own) for _, topics in comments for own in topic_words(topics, TOP_WORDS)
        ],
    }
    return pd.DataFrame(table).rename_axis("topic")


def _best_link(sample: Sample, has_topic: np.ndarray, scores: np.ndarray) -> tuple[float, ...]:
    """The factor, the effect, its margin and the p-value, from the rows that wrote a comment.

    For a rare topic and a skewed score, a pooled variance is too small in one tail and the groups'
    own in the other. So both tests must pass.
    """
    weights, known, filled = sample.weights, ~np.isnan(scores), np.nan_to_num(scores)
    sides = np.stack([~has_topic, has_topic])
    people, squares = (
        (weights, weights) if sample.are_counts else (np.ones(len(weights)), weights**2)
    )
    totals = sides * weights @ known
    with np.errstate(divide="ignore", invalid="ignore"):
        means, sizes = sides * weights @ filled / totals, totals**2 / (sides * squares @ known)
        variances = weights @ filled**2 / totals.sum(0) - (weights @ filled / totals.sum(0)) ** 2
        z = abs(means[1] - means[0]) / np.sqrt(variances * (1 / sizes).sum(0))
    can_test = ((sides * people @ known).min(0) >= FEWEST_PEOPLE) & (variances > 1e-12)
    if not can_test.any():
        return -1, np.nan, np.nan, np.nan
    j = int(np.where(can_test, z, -1).argmax())
    side, effect = has_topic[known[:, j]].astype(np.intp), means[1, j] - means[0, j]
    # The difference of two means is, to first order, the mean of these.
    terms = (scores[known[:, j], j] - means[side, j]) * (2 * side - 1) / totals[side, j]
    errors = GroupErrors.of(sample.take(known[:, j]), terms * totals[:, j].sum(), 0 * side, 1)
    se, df = max(errors.se[0], 1e-12), min(errors.df[0], sizes[:, j].min() - 1)
    p_value = 2 * np.maximum(ndtr(-z[j]), stdtr(df, -abs(effect) / se))
    return j, effect, stdtrit(df, 0.975) * se, np.minimum(p_value * can_test.sum(), 1)


def _ids(hierarchy: Hierarchy) -> list[str]:
    return [id for topics in hierarchy.comments.values() for id in topics.ids]


def _first(hierarchy: Hierarchy) -> TableLayer:
    if not hierarchy.comments:
        raise ValueError('The tree has no comments. Fit it with text=["column"].')
    assert isinstance(hierarchy.first, TableLayer)
    return hierarchy.first
