"""The values behind the report's clickable tree, small enough for 20,000 columns."""

import math
import re
from bisect import bisect_left
from itertools import islice
from typing import Any

from corexq.tree import Node
from corexq.views.findings import Findings, RowExamples
from corexq.views.outline import LOW_SUPPORT, Outline, marked
from corexq.views.palette import answer_colours
from corexq.views.profiles import AnswerShares, by_scale, state_names
from corexq.views.report.tables import end_table
from corexq.views.text import clean, clip, opening, spelled

_PROFILES = 10  # per factor
_MARKED_WORDS = 20  # per topic, in its documents
_EXCERPT = 320  # letters


def explorer_data(findings: Findings, sample: RowExamples) -> dict[str, Any]:
    """The JSON value that nodes.js reads."""
    outline = findings.outline
    stems: dict[str, int] = {}
    leaves = [_leaf(outline, node, stems) for node in outline.leaves]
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
            factor["profiles"] = [_scale(outline, group) for group in by_scale(profiles)]
            factor["states"] = state_names(len(profiles[0][1].shares)) if profiles else []
    for j, documents in enumerate(sample.documents):
        words = [word.name for word in outline.strongest(j, _MARKED_WORDS)]
        layers[0][j]["documents"] = [[spelled(id), _excerpt(text, words)] for id, text in documents]
    return {
        "ofWords": outline.of_words,
        "lowSupport": LOW_SUPPORT,
        "idName": clean(sample.id_name or "Document"),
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


def _factor(findings: Findings, level: int, position: int) -> dict[str, Any]:
    outline = findings.outline
    node, facts = outline.tree.levels[level][position], [outline.facts(level, position)]
    if level == 1 and len(findings.prevalence):
        facts.append(f"in {findings.prevalence[position]:.1%} of documents")
    if level == 1 and findings.measures is not None:
        measures = findings.measures.iloc[position].filter(["reliability", "coherence"]).dropna()
        facts += [f"{name} {value:.2f}" for name, value in measures.items()]
    facts += ["dead: explains next to nothing"] * bool(node.dead)
    has_ends = level == 1 and not outline.of_words
    return {
        "code": node.name,
        "name": outline.names[level][position],
        "facts": " · ".join(facts),
        "colour": outline.colours[level][position],
        "parent": int(node.parent),
        "mi": _rounded(node.mi),
        "sign": int(node.sign),
        "support": _rounded(node.support),
        "ends": end_table(outline, position, 56).rows if has_ends else [],
    }


def _scale(outline: Outline, group: list[tuple[str, AnswerShares]]) -> dict[str, Any]:
    answers = group[0][1].answers
    return {
        "answers": [clip(answer, 60) for answer in answers],
        "colours": answer_colours(len(answers)),
        "columns": [
            [
                outline.wording.stem(name, 56),
                outline.wording.gist(name, 100),
                profile.shares.round(3).tolist(),
            ]
            for name, profile in group
        ],
    }


def _rounded(value: float | None) -> float | None:
    return None if value is None or math.isnan(value) else float(f"{value:.4g}")


def _excerpt(text: str, words: list[str]) -> list[str]:
    """The passage that has most of `words`, cut so that every second piece is one of them."""
    text = clean(text)
    choices = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
    # Latin letters only, as scripts without spaces have no edges of words to respect.
    pattern = re.compile(f"(?<![a-zà-ÿ])({choices})(?![a-zà-ÿ])", re.IGNORECASE)
    found = list(islice(pattern.finditer(text), 100))
    places, seen = [word.start() for word in found], [word[0].lower() for word in found]

    def variety(start: int) -> int:
        return len(set(seen[bisect_left(places, start) : bisect_left(places, start + _EXCERPT)]))

    # A passage starts a little before a word, at a space if there is one.
    early = [max(0, place - 30) for place in places]
    starts = [text.rfind(" ", max(0, place - 30), place) + 1 or place for place in early]
    start = max([0, *starts], key=variety) if len(text) > _EXCERPT else 0
    return pattern.split("…" * (start > 0) + opening(text[start:], _EXCERPT))
