"""The findings in plain words, for the top of the report."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from corexq.views.findings import Findings
from corexq.views.naming import QUESTION_ROOM
from corexq.views.outline import has_low_support
from corexq.views.report import cards, drivers, groups
from corexq.views.report.charts import strongest_pairs
from corexq.views.text import clean, clip, count, series, spelled

_NOTABLE_CORRELATION = 0.2
_CLEAR_SEGMENTS = 0.8
_MOST_STATEMENTS = 5  # the sections say the rest
_MOST_LINKS = 3


def headline(findings: Findings) -> list[tuple[str, str]]:
    """The main figures for a notebook, each with what it counts."""
    outline = findings.outline
    layers = [level for level in outline.tree.levels[1:] if level]
    attached = _n_attached(findings)
    placed = f"{attached:,}" if outline.of_words else f"{attached:,} of {len(outline.leaves):,}"
    number, noun = count(len(outline.factors), outline.noun).split()
    figures = [(number, noun), (placed, f"{outline.tree.leaves} placed")]
    if dead := sum(node.dead for node in outline.factors):
        figures.insert(1, (f"{dead:,}", "dead"))
    spare = {"passive": len(findings.passive_columns), "set aside": len(findings.unused)}
    figures += [(f"{number:,}", kind) for kind, number in spare.items() if number]
    if len(layers) > 1:
        figures.append(("–".join(str(len(level)) for level in layers), "by layer"))
    if not math.isnan(findings.no_topic):
        figures.append((f"{findings.no_topic:.1%}", "of documents have no topic"))
    tc = sum(node.tc for level in layers for node in level) if findings.tc is None else findings.tc
    return [*figures, (f"{tc:.2f}", "nats of total correlation")]


def _n_attached(findings: Findings) -> int:
    return len({leaf.name for leaf in findings.outline.leaves if leaf.parent >= 0})


def lead(findings: Findings) -> str:
    """Where the data are from, how many there are, and what was found."""
    outline, study = findings.outline, findings.study
    unit, source = "document" if outline.of_words else "row", clean(study.source or "")
    start = f"The data are from {source}. " * bool(source)
    if study.n_rows is not None:
        start = f"The data are {count(study.n_rows, unit)}{f' from {source}' * bool(source)}"
        start += ", with weights. " if study.is_weighted else ". "
    elif findings.n_fitted > 0:
        start += f"The model rests on at least {count(round(findings.n_fitted), unit)}. "
    if not (found := sum(not node.dead for node in outline.factors)):
        return (
            f"{start}No {outline.noun} was found: no group of {outline.tree.leaves} shares more "
            "than chance would give."
        )
    size = count(found, outline.noun)
    if outline.of_words:
        return f"{start}The model has {size}. A topic is a set of words that occur together."
    attached, n_columns = _n_attached(findings), len(outline.leaves)
    covariates = series([f"“{outline.wording.brief(name)}”" for name in findings.covariates])
    size += f", after allowing for {covariates}" * bool(covariates)
    which = "All" if attached == n_columns else f"{attached:,} of the"
    return (
        f"{start}{which} {n_columns:,} columns that were fitted fall into {size}. A factor is a "
        "group of columns that vary together, as if they measured one thing."
    )


def statements(findings: Findings, comparison: groups.Comparison | None) -> list[tuple[str, str]]:
    """The main findings, each with the id of the section that has its details.

    Answers to what the user asked come first, and none of them is left out.
    """
    study = findings.study
    asked = list(_of_comments(findings))
    if study.drivers is not None:
        asked.append((drivers.sentence(findings.outline, study.drivers), "drivers"))
    if comparison:
        asked.append((comparison.sentence(), "groups"))
    if study.bias is not None and study.bias["flagged"].any():
        asked.append((groups.bias_sentence(findings, study.bias), "groups"))
    if study.key is not None:
        asked.append((key_sentence(study.key), "key"))
    if study.segments is not None and len(study.segments):
        asked.append((_segment_sentence(study.segments), "segments"))
    others = list((_of_topics if findings.outline.of_words else _of_factors)(findings))
    warnings = [(sentence, "codebook") for sentence in _of_sparse_rows(findings)]
    return asked + others[: max(_MOST_STATEMENTS - len(asked + warnings), 0)] + warnings


def key_sentence(key: pd.DataFrame) -> str:
    """How far the data agree with a scoring key."""
    return f"The data agree with the key on {key['agrees'].sum()} of {len(key)} columns."


def key_cost(key: pd.DataFrame) -> str:
    lost = key.attrs.get("tc_lost")
    return f" Keeping to it gives up {lost:.2f} nats." if lost and not key["agrees"].all() else ""


def fit_sentence(fit: pd.Series) -> str:
    """How well the factors fit as a confirmatory model."""
    if fit["df"] <= 0:
        return "The factors have too few columns for their fit to be tested."
    indices = [f"{name.upper()} {fit[name]:.3f}" for name in ("cfi", "tli", "rmsea", "srmr")]
    unordered = len(fit.attrs["left_out"])
    return (
        f"As a confirmatory model of {count(fit.attrs['n'], 'complete row')}, the factors have "
        f"{series(indices, 4)} (chi-square {fit['chi2']:,.1f} on {fit['df']:,.0f} df)."
    ) + f" That leaves out {count(unordered, 'unordered column')}." * bool(unordered)


def _segment_sentence(segments: pd.DataFrame) -> str:
    shares = [f"{share:.0%}" for share in segments["share"]]
    start = f"The rows fall into {len(shares)} segments, of {series(shares, 12)}."
    if segments["factor"].nunique() > 1:
        start = f"Each factor sorts the rows into {segments['state'].nunique()} segments."
    are_clear = segments["separation"].min() >= _CLEAR_SEGMENTS
    return f"{start} {'They are clearly apart' if are_clear else 'Some shade into each other'}."


def _of_comments(findings: Findings) -> Iterator[tuple[str, str]]:
    """The clearest links."""
    outline = findings.outline
    linked = [topic for topic in outline.topics if topic.factor >= 0]
    linked.sort(key=lambda topic: -abs(topic.effect) / (topic.high - topic.low))
    whose = "In the model's own rows, those" if findings.study.links is None else "Those"
    for topic in linked[:_MOST_LINKS]:
        yield (
            f"{whose} who write of “{topic.name}” ({topic.prevalence}) score {topic.difference} "
            f"than other writers on “{outline.names[1][topic.factor]}”{outline.leaning(topic)}.",
            "comments",
        )
    if outline.topics and not linked:
        size = count(len(outline.topics), "topic")
        yield f"The comments have {size}, and none goes with a factor beyond chance.", "comments"


def _of_topics(findings: Findings) -> Iterator[tuple[str, str]]:
    outline = findings.outline
    live = [j for j, node in enumerate(outline.factors) if not node.dead]
    if live and outline.factors[0].share is not None:
        commonest = outline.by_share(1, live)[:3]
        named = [f"“{outline.names[1][j]}” ({outline.factors[j].share:.1%})" for j in commonest]
        start = "topics are" if len(named) > 1 else "topic is"
        yield f"Of {outline.base}, the commonest {start} {series(named)}.", "factors"
    above = outline.tree.levels[2] if len(outline.tree.levels) > 2 else ()
    branches = outline.by_share(2, [j for j in range(len(above)) if not outline.is_relay(2, j)])
    if len(branches) > 1:
        sentence = f"Related topics form {count(len(branches), 'branch')}."
        if (share := above[branches[0]].share) is not None:
            name = outline.names[2][branches[0]]
            sentence += f" The commonest, “{name}”, is in {share:.1%} of {outline.base}."
        yield sentence, ""
    if not math.isnan(findings.no_topic) and live:
        yield f"{findings.no_topic:.1%} of {outline.base} have no topic.", ""
    if dead := len(outline.factors) - len(live):
        yield f"Too weak to tell from chance, and so marked dead: {count(dead, 'topic')}.", ""
    if any(node.support is not None for node in outline.factors):
        doubtful = [f"“{outline.names[1][j]}”" for j in live if has_low_support(outline.factors[j])]
        verdict = f"these change most: {series(doubtful)}" if doubtful else "every topic comes back"
        yield f"In refits to random halves of the documents, {verdict}.", "factors"


def _of_factors(findings: Findings) -> Iterator[tuple[str, str]]:
    outline, study = findings.outline, findings.study
    if not outline.factors:
        return
    names = [f"“{name}”" for name in outline.names[1]]
    strongest = int(np.argmax([node.tc for node in outline.factors]))
    sentence = f"The {'strongest' if len(names) > 1 else 'one'} factor is {names[strongest]}."
    for leaf in outline.telling(strongest)[:1]:
        if (own := study.contrasts.get(leaf.name)) and own.n:
            (low, high), (n_low, n_high) = cards.figures(own), own.n
            label = outline.wording.brief(leaf.name, QUESTION_ROOM)
            column = "that column" if label.rstrip(".") == names[strongest][1:-1] else f"“{label}”"
            scale = (
                " (answers run from {} to {})".format(*map(spelled, own.ends)) if own.ends else ""
            )
            sentence += f" On {column}" + (
                f"{scale}, high scorers average {high} and low scorers {low} "
                f"(n = {n_high:,.0f} and {n_low:,.0f})."
                if own.answer is None
                else f", {high} of {n_high:,.0f} high scorers answer "
                f"“{clip(clean(own.answer), 60)}”, against {low} of {n_low:,.0f} low scorers."
            )
    yield sentence, "factors"
    between = findings.correlations if study.correlations is None else study.correlations
    whose = (
        "the model has them correlate" if study.correlations is None else "their scores correlate"
    )
    for a, b in [] if between is None else strongest_pairs(between, 1):
        if abs(r := between[a, b]) >= _NOTABLE_CORRELATION:  # type: ignore[index]
            how = "go together most" if r > 0 else "are most opposed"
            yield (
                f"{names[a]} and {names[b]} {how}: {whose} at {r:z.2f}, where 0 is no link and "
                f"{np.sign(r):.0f} a perfect one.",
                "factors",
            )
        elif np.isfinite(r):
            yield f"The factors are hardly related: {whose} at {abs(r):.2f} at most.", "factors"
    placed = [leaf for leaf in outline.leaves if leaf.parent >= 0 and leaf.support is not None]
    if placed:
        low_support = list(filter(has_low_support, placed))
        verdict = "every column mostly kept its place"
        if low_support:
            verdict = (
                f"{len(low_support):,} of {count(len(placed), 'column')} mostly went elsewhere"
            )
        yield f"In refits to random halves of the rows, {verdict}.", "columns"


def _of_sparse_rows(findings: Findings) -> Iterator[str]:
    (n, most), n_rows = findings.study.sparse, findings.study.n_rows
    if n and n_rows:
        yield (
            f"Nearly empty: {n:,} of the {n_rows:,} rows ({n / n_rows:.1%}), with answers to "
            f"{f'at most {most:,}' if most else 'none'} of the {len(findings.outline.leaves):,} "
            "columns that were fitted."
        )


def about_data(findings: Findings) -> Iterator[str]:
    """How the file was read, and what is odd about its rows."""
    study = findings.study
    yield from map(clean, study.notes)
    n_counted = math.inf if study.shares is None else study.shares["n"].max()
    if study.n_rows and n_counted < study.n_rows:
        n_blank = count(round(study.n_rows - n_counted), "document")
        yield f"In no share, for having no answer or no weight: {n_blank}."
    for sentence in _of_sparse_rows(findings):
        yield f"{sentence} A row has no score on a factor if it answers none of its columns."
    if study.n_flagged and study.n_rows:
        base = study.n_rows - study.sparse.n
        yield (
            f"Of the {'other ' * bool(study.sparse.n)}{base:,} rows, {study.n_flagged:,} "
            f"({study.n_flagged / base:.1%}) give answers that seldom go together, or repeat one "
            "answer for long. That may be carelessness, or just a rare view."
        )
