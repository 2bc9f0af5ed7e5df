"""A card for each factor or topic, from which its meaning can be told."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice

from corexq.views.findings import Contrast, Findings, RowExamples
from corexq.views.outline import Outline
from corexq.views.profiles import read_profiles
from corexq.views.report.blocks import Block, Card, Link, TextRow, TextTable
from corexq.views.text import clean, clip, opening, spelled

MOST_CARDS = 48  # a table has the rest
_VERDICTS = ((0.9, "excellent"), (0.8, "good"), (0.7, "sound"), (0.6, "modest"), (-math.inf, "low"))
_PASSAGES = 2  # the panel has more
_MARKED_WORDS = 30  # per topic
_EXCERPT = 320  # letters


def contrasts_of(findings: Findings) -> dict[str, Contrast]:
    """Those of the data, or without data, those of the model's lowest and highest states."""
    outline = findings.outline
    if findings.study.contrasts or findings.profiles is None:
        return dict(findings.study.contrasts)
    names = [leaf.name for j in range(len(outline.factors)) for leaf in outline.telling(j)]
    found = read_profiles(findings.profiles, names)
    return {name: Contrast.of_shares(*profile) for name, profile in found.items()}


def figures(contrast: Contrast) -> list[str]:
    """An average gets enough digits to show the difference, and a share is in whole percent."""
    if contrast.answer is not None:
        return [f"{share:.0%}" for share in contrast.figures]
    gap = abs(contrast.figures[1] - contrast.figures[0]) or 1
    digits = min(max(math.ceil(math.log10(3 / gap)), int(bool(contrast.ends))), 12)
    return [f"{mean:z{',' if abs(mean) >= 1e4 else ''}.{digits}f}" for mean in contrast.figures]


def end_table(
    outline: Outline, contrasts: dict[str, Contrast], factor: int, stem_room: int = 240
) -> TextTable:
    """How a factor's low and high scorers answer its most telling columns."""
    leaves, rows = outline.telling(factor), []
    known = [leaf for leaf in leaves if leaf.name in contrasts]
    for stem, battery in outline.batteries(known or leaves):
        rows += [TextRow([outline.wording.stem(battery[0].name, stem_room)], "stem")] * bool(stem)
        for leaf in battery:
            gist, cells = outline.wording.gist(leaf.name, 140), [outline.direction(leaf) or ""]
            if own := contrasts.get(leaf.name):
                what, base = (
                    "average ({} to {})".format(*map(spelled, own.ends)) if own.ends else "average",
                    "n =",
                )
                if own.answer is not None:
                    what, base = f"share who answer “{clip(clean(own.answer), 60)}”", "of"
                bases = [f"\n{base} {n:,.0f}" for n in own.n] if own.n else ["", ""]
                gist, cells = f"{gist}\n{what}", list(map(str.__add__, figures(own), bases))
            rows.append(TextRow([gist, *cells], "item" * bool(stem)))
    headings = ["With a high score"]
    if known:
        are_measured = contrasts[known[0].name].n
        headings = (
            ["Low scorers", "High scorers"] if are_measured else ["Lowest state", "Highest state"]
        )
    return TextTable(["", *headings], [False] * (len(headings) + 1), rows)


def factor_cards(findings: Findings) -> Iterator[Block]:
    outline, contrasts, cards = findings.outline, contrasts_of(findings), []
    if findings.study.contrasts:
        weighted = " Figures are weighted, and counts are not." * findings.study.is_weighted
        yield (
            "Low and high scorers are the lowest and the highest third of the rows that have a "
            f"score, as near as ties allow. Each figure is of those who answered.{weighted}"
        )
    elif contrasts:
        yield "These shares are the model's own, for each factor's lowest and highest state."
    for j in range(len(outline.factors))[:MOST_CARDS]:
        facts = outline.size(1, j)
        if findings.measures is not None and not math.isnan(
            reliability := findings.measures["reliability"].iloc[j]
        ):
            verdict = next(word for least, word in _VERDICTS if round(reliability, 2) >= least)
            facts += f" · the model's reliability is {verdict} ({reliability:.2f})"
        topics = [
            f"Those who write of “{topic.name}” score {topic.difference} than other writers"
            f"{outline.leaning(topic)}."
            for _, topic in outline.topics_of(j)
        ]
        cards.append(Card(Link.to(outline, j), facts, topics, end_table(outline, contrasts, j)))
    yield cards


def topic_cards(findings: Findings, sample: RowExamples) -> Iterator[Block]:
    outline, cards = findings.outline, []
    live = [j for j, node in enumerate(outline.factors) if not node.dead]
    if not live:
        return
    if outline.factors[0].share is not None:
        interval = ", with the 95% interval in brackets" * bool(findings.share_intervals)
        yield f"Shares are of {outline.base}{interval}. A document can have several topics."
    yield _passage_note(sample)
    for j in outline.by_share(1, live)[:MOST_CARDS]:
        node, facts = outline.factors[j], outline.facts(1, j)
        if ends := findings.share_intervals:
            facts += f" ({ends[0][j]:.1%} to {ends[1][j]:.1%})"
        facts += f" · {node.name}"
        facts += "" if node.support is None else f" · support {node.support:.0%}"
        words = ", ".join(map(outline.caption, outline.strongest(j, 10)))
        found = passages(outline, sample, j)[:_PASSAGES]
        cards.append(Card(Link.to(outline, j), facts, [words], None, found))
    yield cards


def comment_cards(findings: Findings, sample: RowExamples) -> Iterator[Block]:
    """The topics of each column of comments, the commonest first."""
    outline = findings.outline
    if not outline.topics:
        return
    whose = " These figures are the model's, from the rows that it was fitted to."
    yield (
        "A topic hangs under the factor that it says most about, if that is beyond chance. Topics "
        "do not shape the factors. Most scores lie between −2 and 2, and brackets hold the 95% "
        f"interval.{whose * (findings.study.links is None)}"
    )
    yield _passage_note(sample)
    for column in dict.fromkeys(topic.column for topic in outline.topics):
        own = [pair for pair in enumerate(outline.topics) if pair[1].column == column]
        yield f"Answers to “{clip(outline.wording.full(column), 240)}”:"
        cards = []
        for j, topic in sorted(own, key=lambda pair: -pair[1].share):
            texts = [", ".join(topic.words[:10])]
            if topic.factor >= 0:
                texts.append(
                    f"Its writers score {topic.difference} ({topic.low:+z.2f} to "
                    f"{topic.high:+z.2f}) than other writers on “{outline.names[1][topic.factor]}”"
                    f"{outline.leaning(topic)}."
                )
            facts = f"{topic.prevalence} · {topic.id}"
            found = passages(outline, sample, j)[:_PASSAGES]
            cards.append(Card(Link.to_topic(outline, j), facts, texts, None, found))
        yield cards


def _passage_note(sample: RowExamples) -> str:
    if any(sample.documents):
        return "Under each topic are typical passages, with its words marked."
    return "To add typical passages, run the command with --rows, or give report() the texts."


def passages(outline: Outline, sample: RowExamples, topic: int) -> list[tuple[str, list[str]]]:
    """The source and the pieces of each example of a topic, of documents or of comments."""
    if topic >= len(sample.documents):
        return []
    if outline.topics:
        words, unit = outline.topics[topic].words, "Row"
    else:
        words, unit = [word.name for word in outline.strongest(topic, _MARKED_WORDS)], "Document"
    return [
        (f"{clean(sample.id_name or unit)} {spelled(id)}", excerpt(text, words))
        for id, text in sample.documents[topic]
    ]


def excerpt(text: str, words: list[str]) -> list[str]:
    """The passage that has most of `words`, cut so that every second piece is one of them."""
    text = clean(text)
    stems = {word.removesuffix("s") if len(word) > 3 else word for word in words}
    choices = "|".join(map(re.escape, sorted(stems, key=lambda stem: (-len(stem), stem)))) or "(?!)"
    # Latin letters only, as scripts without spaces have no edges of words to respect.
    pattern = re.compile(f"(?<![a-zà-ÿ])((?:{choices})(?:e?[sd]|ing)?)(?![a-zà-ÿ])", re.IGNORECASE)
    found = list(islice(pattern.finditer(text), 100))
    places, seen = [word.start() for word in found], [word[0].lower() for word in found]

    def variety(start: int) -> int:
        return len(set(seen[bisect_left(places, start) : bisect_left(places, start + _EXCERPT)]))

    # A passage starts a little before a word, at a space if there is one.
    early = [max(0, place - 30) for place in places]
    starts = [text.rfind(" ", max(0, place - 30), place) + 1 or place for place in early]
    start = max([0, *starts], key=variety) if len(text) > _EXCERPT else 0
    return pattern.split("…" * (start > 0) + opening(text[start:], _EXCERPT))
