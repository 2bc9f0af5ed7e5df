"""The values behind the report's clickable tree, small enough for 20,000 columns."""

import re
from bisect import bisect_left
from itertools import islice
from typing import Any

from corexq.tree import Node
from corexq.views.findings import Findings, RowExamples
from corexq.views.outline import LOW_SUPPORT, Outline
from corexq.views.palette import answer_colours
from corexq.views.profiles import AnswerShares, by_scale, state_names
from corexq.views.text import clean, clip, opening

_MOST_WORDS = 100  # per topic
_PROFILES = 10  # per factor
_MARKED_WORDS = 20  # per topic, in its documents
_EXCERPT = 320  # letters


def explorer_data(findings: Findings, sample: RowExamples | None) -> dict[str, Any]:
    """The JSON value that report.js reads."""
    outline = findings.outline
    kept = outline.leaves
    if outline.of_words:
        topics = range(len(outline.factors))
        kept = tuple(word for j in topics for word in outline.strongest(j, _MOST_WORDS))
    leaves = [_leaf(outline, node) for node in kept]
    layers = [
        [_factor(outline, level, position) for position in range(len(nodes))]
        for level, nodes in enumerate(outline.tree.levels[1:], 1)
    ]
    if findings.profiles is not None:
        groups = outline.profiles(findings.profiles, _PROFILES)
        for factor, profiles in zip(layers[0], groups, strict=True):
            factor["profiles"] = [_scale(group) for group in by_scale(profiles)]
            factor["states"] = state_names(len(profiles[0][1].shares)) if profiles else []
    for j, documents in enumerate(sample.documents if sample else ()):
        words = [word.name for word in outline.strongest(j, _MARKED_WORDS)]
        layers[0][j]["documents"] = [[clean(row), _excerpt(text, words)] for row, text in documents]
    return {"ofWords": outline.of_words, "shaky": LOW_SUPPORT, "leaves": leaves, "layers": layers}


def _leaf(outline: Outline, node: Node) -> list[Any]:
    """Name, parent, MI, sign, then label, anchor and support unless they are all missing."""
    name, label = clean(node.name), outline.wording.full(node.name)
    row = [name, int(node.parent), _rounded(node.mi), int(node.sign)]
    extra = [None if label == name else label, bool(node.anchor) or None, _rounded(node.support)]
    return row + extra if any(value is not None for value in extra) else row


def _factor(outline: Outline, level: int, position: int) -> dict[str, Any]:
    node = outline.tree.levels[level][position]
    facts = [node.name, f"TC {node.tc:.3f} nats", outline.size(level, position)]
    return {
        "name": outline.names[level][position],
        "facts": " · ".join(facts + ["dead: explains next to nothing"] * bool(node.dead)),
        "colour": outline.colours[level][position],
        "parent": int(node.parent),
        "mi": _rounded(node.mi),
        "sign": int(node.sign),
    }


def _scale(group: list[tuple[str, AnswerShares]]) -> dict[str, Any]:
    answers = group[0][1].answers
    return {
        "answers": [clip(answer, 60) for answer in answers],
        "colours": answer_colours(len(answers)),
        "columns": [[label, profile.shares.round(3).tolist()] for label, profile in group],
    }


def _rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.5g}")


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
