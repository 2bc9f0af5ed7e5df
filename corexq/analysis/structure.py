"""Which column or factor hangs from which: each layer's loadings, and the tree of all layers."""

from dataclasses import replace

import numpy as np
import pandas as pd

from corexq.analysis.factor_tables import poles, table_loadings
from corexq.analysis.topic_tables import shown_words, word_loadings
from corexq.fitted.branches import SubjectLayer
from corexq.fitted.hierarchy import Hierarchy
from corexq.fitted.layer import Layer
from corexq.fitted.table import TableLayer
from corexq.fitted.topics import Topics
from corexq.tree import ExtraEdge, Node, Tree

_TOP_CHILDREN = 3


def loadings(layer: Layer) -> pd.DataFrame:
    """A row per column, word or topic, with its link to its factor."""
    if isinstance(layer, TableLayer):
        return table_loadings(layer)
    if isinstance(layer, Topics):
        return word_loadings(layer)
    assert isinstance(layer, SubjectLayer)
    table = {
        "factor": layer.groups,
        "factor_name": layer.names_at(layer.groups),
        "mi": layer.own_mis,
        "sign": (layer.groups >= 0).astype(int),
    }
    return pd.DataFrame(table, index=pd.Index(layer.topics, name="column"))


def tree_of(hierarchy: Hierarchy) -> Tree:
    hierarchy.check_branches()
    first, *upper = hierarchy.layers
    levels = [_leaves(first), _factor_nodes(first)]
    for layer in (layer for layer in upper if layer.n_factors):
        links = loadings(layer)[["factor", "mi", "sign"]].itertuples(index=False)
        levels[-1] = tuple(
            replace(node, parent=parent, mi=mi, sign=sign)
            for node, (parent, mi, sign) in zip(levels[-1], links, strict=True)
        )
        levels.append(_factor_nodes(layer))
    is_text = isinstance(first, Topics)
    return Tree(tuple(levels), "words" if is_text else "columns", _extra_edges(first))


def tree_summary(hierarchy: Hierarchy) -> pd.DataFrame:
    """A row per factor of every layer."""
    tree, rows = tree_of(hierarchy), []
    names = [[node.title or node.name for node in nodes] for nodes in tree.levels]
    for level in range(1, len(names)):
        for j, children in enumerate(tree.children(level)):
            node = tree.levels[level][j]
            top = ", ".join(names[level - 1][c] for c in children[:_TOP_CHILDREN])
            parent = names[level + 1][node.parent] if node.parent >= 0 else None
            rows.append((level, j, names[level][j], node.tc, len(children), top, parent))
    columns = ["layer", "factor", "name", "tc", "n_children", "top_children", "parent"]
    return pd.DataFrame(rows, columns=columns)


def _factor_nodes(layer: Layer) -> tuple[Node, ...]:
    dead = layer.dead if isinstance(layer, Topics) else np.zeros(layer.n_factors, bool)
    shares = layer.measures.shares if isinstance(layer, Topics) else getattr(layer, "shares", None)
    shares = [None] * layer.n_factors if shares is None else shares.tolist()
    return tuple(
        Node(
            name,
            tc=float(layer.tcs[j]),
            title=layer.titles.get(j),
            dead=bool(dead[j]),
            share=shares[j],
            label=layer.labels.get(j) if isinstance(layer, Topics) else None,
        )
        for j, name in enumerate(layer.ids)
    )


def _leaves(layer: Layer) -> tuple[Node, ...]:
    if isinstance(layer, TableLayer):
        return _column_nodes(layer)
    if isinstance(layer, Topics):
        return _word_nodes(layer)
    return tuple(Node(*link) for link in loadings(layer)[["factor", "mi", "sign"]].itertuples())


def _column_nodes(layer: TableLayer) -> tuple[Node, ...]:
    found, names = layer.description, layer.columns.usable_names
    links = zip(names, found.groups, found.own_mis, found.signs, poles(layer)[1], strict=True)
    # Only a sign says which way a column runs. Without one, its answer at the high end does.
    return tuple(
        Node(str(name), int(parent), float(mi), int(sign), pole=None if sign else high)
        for name, parent, mi, sign, high in links
    )


def _word_nodes(topics: Topics) -> tuple[Node, ...]:
    anchors = set(map(tuple, topics.anchors.tolist()))
    return tuple(
        Node(topics.column_names[word], topic, mi, 1, anchor=(word, topic) in anchors)
        for topic, words in enumerate(shown_words(topics))
        for word, mi in zip(words.tolist(), topics.mis[topic, words].tolist(), strict=True)
    )


def _extra_edges(layer: Layer) -> tuple[ExtraEdge, ...]:
    if not isinstance(layer, TableLayer) or (found := layer.description.relations) is None:
        return ()
    parts = found.extra_columns, found.extra_factors, found.extra_mis, found.extra_signs
    return tuple(map(ExtraEdge, *(part.tolist() for part in parts)))
