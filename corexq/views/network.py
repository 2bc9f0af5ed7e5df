"""A network of influence as a Graphviz drawing, with arrows from sources to targets."""

import pandas as pd

from corexq.views import dot
from corexq.views.naming import Labels, Wording
from corexq.views.palette import COLOURS, FAINT, MUTED, tint
from corexq.views.picture import Drawing
from corexq.views.text import clip, count, wrap

_MOST_EDGES = 150  # more are unreadable, and slow to lay out
_THINNEST, _THICKEST = 0.8, 4.5  # points
_EDGE = COLOURS[0]


def draw_network(pairs: pd.DataFrame, labels: Labels | None = None) -> Drawing:
    """Draw the `significant` rows of `pairs` as wide as their `value`, and `indirect` ones dashed.

    `pairs` also has `source`, `target` and `q_value`. `labels` gives wording for the series.
    """
    names = list(dict.fromkeys([*pairs["source"], *pairs["target"]]))
    wording = Wording(names, labels)
    edges = pairs[pairs["significant"]].sort_values("value", ascending=False, ignore_index=True)
    shown = edges.head(_MOST_EDGES)
    # Pruned edges help to read a small network, and bury a large one.
    indirect = pairs[pairs["indirect"] & (pairs["indirect"].sum() + len(edges) <= 20)]
    linked = {name for rows in (shown, indirect) for name in (*rows["source"], *rows["target"])}
    ids = {name: f"n{place}" for place, name in enumerate(names) if name in linked}
    graph = dot.new_graph("influence", rankdir="LR", nodesep="0.25", ranksep="0.6")
    graph.node_attr.update(shape="box", style="rounded,filled", height="0.3", width="0.5")
    graph.node_attr.update(color=_EDGE, fillcolor=tint(_EDGE, 0.1))
    graph.edge_attr.update(arrowsize="0.7")
    for name, node in ids.items():
        label = dot.table(
            ([dot.line(dot.span(text))] for text in wrap(wording.brief(name, 60), 24)),
            align="center",
        )
        graph.node(node, label, tooltip=dot.tooltip(wording.full(name)))
    largest = max([1e-12, *shown["value"]])
    for edge in pd.concat([shown, indirect]).itertuples():
        width = _THINNEST + (_THICKEST - _THINNEST) * max(edge.value, 0) / largest
        style = {"color": _EDGE, "penwidth": f"{width:.2f}"}
        if edge.indirect:
            style = {"color": FAINT, "style": "dashed"}
        ends = f"{wording.full(edge.source)} → {wording.full(edge.target)}"
        note = f"{ends}: {edge.value:.3g} nats, q = {edge.q_value:.2g}"
        graph.edge(ids[edge.source], ids[edge.target], tooltip=dot.tooltip(note), **style)
    unlinked = [wording.full(name) for name in names if name not in linked]
    graph.attr(label=dot.legend(_key(edges, len(indirect), unlinked)))
    return Drawing(graph.source, edges)


def _key(edges: pd.DataFrame, n_indirect: int, unlinked: list[str]) -> list[tuple[str, str]]:
    if edges.empty:
        entries = [(dot.NO_SAMPLE, "No significant influence")]
    else:
        meaning = f"Transfer entropy of {edges['value'].max():.2g} nats, the largest"
        entries = [(dot.stroke(_THICKEST, _EDGE), meaning)]
    if n_indirect:
        entries.append((dot.stroke(1, MUTED, dashed=True), "Pruned: explained by other series"))
    if len(edges) > _MOST_EDGES:
        entries.append(
            (dot.NO_SAMPLE, f"{count(len(edges) - _MOST_EDGES, 'weaker edge')} not drawn")
        )
    if unlinked:
        entries.append((dot.NO_SAMPLE, f"No edge drawn: {clip(', '.join(unlinked), 70)}"))
    return entries
