"""The values behind the report's clickable tree, small enough for 20,000 columns."""

import math
from typing import Any

from markupsafe import Markup

from corexq.tree import Node
from corexq.views.drawing import draw_outline
from corexq.views.findings import Findings, RowExamples
from corexq.views.outline import LOW_SUPPORT, Outline, marked
from corexq.views.palette import answer_colours
from corexq.views.profiles import AnswerShares, by_scale, state_names
from corexq.views.report.cards import contrasts_of, end_table, passages
from corexq.views.text import clean, clip

_PROFILES = 10  # per factor
_MOST_STATES = 5  # that fit side by side
_MOST_UNFOLDED = 12  # factors under branches


def folded_drawing(outline: Outline) -> Markup:
    """The tree without its columns, if it is too deep or large to open with them."""
    n_layers = max((level for level, _ in outline.roots), default=0)
    is_deep = n_layers > 2 or (n_layers == 2 and len(outline.factors) > _MOST_UNFOLDED)
    if outline.of_words or not is_deep:
        return Markup()
    return Markup(draw_outline(outline, folded=True).svg("folded-"))  # its text is escaped


def explorer_data(findings: Findings, sample: RowExamples) -> dict[str, Any]:
    """The JSON value that nodes.js reads."""
    outline = findings.outline
    stems: dict[str, int] = {}
    leaves = [_leaf(outline, node, stems) for node in outline.leaves]
    leaves += [_comment_topic(outline, sample, j, stems) for j in range(len(outline.topics))]
    leaves += [
        _leaf(outline, Node(str(name)), stems, why) for name, why in findings.set_aside.items()
    ]
    layers = [
        [_factor(findings, level, position) for position in range(len(nodes))]
        for level, nodes in enumerate(outline.tree.levels[1:], 1)
    ]
    if findings.profiles is not None:
        groups = outline.profiles(findings.profiles, _PROFILES)
        for factor, profiles in zip(layers[0], groups, strict=True):
            states = state_names(len(profiles[0][1].shares)) if profiles else []
            shown = list(range(len(states)))
            shown = shown if len(states) <= _MOST_STATES else [0, len(states) // 2, len(states) - 1]
            factor["profiles"] = [_scale(outline, group, shown) for group in by_scale(profiles)]
            factor["states"] = [states[state] for state in shown]
    contrasts = contrasts_of(findings)
    for j, factor in enumerate(layers[0]):
        if outline.of_words:
            factor["documents"] = passages(outline, sample, j)
        else:
            ends = end_table(outline, contrasts, j, 56)
            factor["ends"] = {"headings": ends.headings, "rows": ends.rows}
    return {
        "ofWords": outline.of_words,
        "lowSupport": LOW_SUPPORT,
        "stems": list(stems),
        "leaves": leaves,
        "layers": layers,
    }


def _leaf(outline: Outline, node: Node, stems: dict[str, int], why: str | None = None) -> list[Any]:
    """Name, parent, MI and sign, and then whatever else it has. Its stem is added to `stems`."""
    name, stem = clean(node.name), outline.wording.stem(node.name)
    label = marked(node, outline.wording.gist(node.name))
    more = {
        "label": None if label == name else label,
        "stem": stems.setdefault(stem, len(stems)) if stem else None,
        "worded": bool(outline.wording.own(node.name)) or None,
        "anchor": bool(node.anchor) or None,
        "support": _rounded(node.support),
        "why": why,
    }
    more = {key: value for key, value in more.items() if value is not None}
    return [name, int(node.parent), _rounded(node.mi), int(node.sign)] + [more] * bool(more)


def _comment_topic(
    outline: Outline, sample: RowExamples, position: int, stems: dict[str, int]
) -> list[Any]:
    topic = outline.topics[position]
    stem = f"Topics of “{outline.wording.full(topic.column)}”"
    more = {
        "label": f"“{topic.name}”",
        "stem": stems.setdefault(stem, len(stems)),
        "facts": " · ".join(outline.topic_facts(topic)),
        "words": ", ".join(topic.words[:10]),
        "documents": passages(outline, sample, position),
    }
    return [topic.id, topic.factor, 0, 0, more]


def _factor(findings: Findings, level: int, position: int) -> dict[str, Any]:
    outline = findings.outline
    node, facts = outline.tree.levels[level][position], [outline.facts(level, position)]
    if node.share is not None:
        facts = [f"in {node.share:.1%} of {outline.base}", outline.size(level, position)]
    facts += ["dead: explains next to nothing"] * bool(node.dead)
    return {
        "code": node.name,
        "name": outline.names[level][position],
        "facts": " · ".join(facts),
        "colour": outline.colours[level][position],
        "parent": int(node.parent),
        "mi": _rounded(node.mi),
        "sign": int(node.sign),
        "support": _rounded(node.support),
        "share": _rounded(node.share),
        "isRelay": outline.is_relay(level, position),
    }


def _scale(
    outline: Outline, group: list[tuple[str, AnswerShares]], states: list[int]
) -> dict[str, Any]:
    answers = group[0][1].answers
    return {
        "answers": [clip(answer, 60) for answer in answers],
        "colours": answer_colours(len(answers)),
        "columns": [
            [
                outline.wording.stem(name, 56),
                outline.wording.gist(name, 100),
                profile.shares[states].round(3).tolist(),
            ]
            for name, profile in group
        ],
    }


def _rounded(value: float | None) -> float | None:
    return None if value is None or math.isnan(value) else float(f"{value:.4g}")
