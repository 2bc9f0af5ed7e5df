"""The findings in plain words, for the top of the report."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from corexq.views.findings import Findings
from corexq.views.outline import has_low_support
from corexq.views.report import drivers, groups, tables
from corexq.views.report.blocks import Link, TextTable
from corexq.views.report.charts import strongest_pairs
from corexq.views.text import clean, count, series

_MOST_CARDS = 12  # the table of factors has the rest
_VERDICTS = ((0.9, "excellent"), (0.8, "good"), (0.7, "sound"), (0.6, "modest"), (-math.inf, "low"))
_NOTABLE_CORRELATION = 0.2
_CLEAR_SEGMENTS = 0.8


class Card(NamedTuple):
    """One factor at a glance."""

    factor: Link
    facts: str
    ends: TextTable | None = None
    words: str = ""


def headline(findings: Findings) -> list[tuple[str, str]]:
    """The main figures, each with what it counts."""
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
        start = f"The data are {count(study.n_rows, unit)}{f' from {source}' * bool(source)}. "
    elif findings.n_fitted > 0:
        start += f"The model rests on at least {count(round(findings.n_fitted), unit)}. "
    if not (found := sum(not node.dead for node in outline.factors)):
        return (
            f"{start}No {outline.noun} was found: no group of {outline.tree.leaves} shares more "
            "than chance would give."
        )
    size = count(found, outline.noun)
    if outline.of_words:
        return f"{start}They hold {size}. A topic is a set of words that occur together."
    attached, n_columns = _n_attached(findings), len(outline.leaves)
    which = "All" if attached == n_columns else f"{attached:,} of the"
    return (
        f"{start}{which} {n_columns:,} columns that were fitted fall into {size}. A factor is a "
        "group of columns that vary together, as if they measured one thing."
    )


def cards(findings: Findings) -> tuple[list[Card], str]:
    """The strongest factors or the commonest topics, and a note on any others."""
    outline = findings.outline
    live = [j for j, node in enumerate(outline.factors) if not node.dead]
    if len(findings.prevalence):
        live.sort(key=lambda j: -findings.prevalence[j])
    which = "commonest" if len(findings.prevalence) else "first"
    note = f"These are the {which} {_MOST_CARDS}. The tree and the table below have them all."
    return [_card(findings, j) for j in live[:_MOST_CARDS]], note * (len(live) > _MOST_CARDS)


def _card(findings: Findings, j: int) -> Card:
    outline = findings.outline
    link, size = Link.to(outline, j), outline.size(1, j)
    if outline.of_words:
        facts = f"In {findings.prevalence[j]:.1%} of documents" if findings.prevalence else size
        return Card(link, facts, words=", ".join(map(outline.caption, outline.strongest(j, 10))))
    reliability = (
        math.nan if findings.measures is None else findings.measures["reliability"].iloc[j]
    )
    if not math.isnan(reliability):
        verdict = next(word for least, word in _VERDICTS if round(reliability, 2) >= least)
        size += f" · reliability {reliability:.2f}, which is {verdict}"
    return Card(link, size, tables.end_table(outline, j))


def statements(findings: Findings, comparison: groups.Comparison | None) -> list[tuple[str, str]]:
    """Further findings, each with the id of the section that has its details."""
    study = findings.study
    found = [(comparison.sentence(), "groups")] if comparison else []
    if study.bias is not None and study.bias["p_value"].notna().any():
        found.append((groups.bias_sentence(findings, study.bias), "groups"))
    if study.drivers is not None:
        found.append((drivers.sentence(findings.outline, study.drivers), "drivers"))
    if study.key is not None:
        found.append((key_sentence(study.key), "key"))
    if study.key is not None and study.fit is not None:
        found.append((fit_sentence(study.fit), "evidence"))
    if study.segments is not None and len(study.segments):
        found.append((_segment_sentence(study.segments), "segments"))
    about = _of_topics if findings.outline.of_words else _of_factors
    return [*found, *about(findings)]


def key_sentence(key: pd.DataFrame) -> str:
    """How far the data agree with a scoring key."""
    agreed, lost = int(key["agrees"].sum()), key.attrs.get("tc_lost")
    cost = f" Keeping to it gives up {lost:.2f} nats." if lost and agreed < len(key) else ""
    return f"The data agree with the key on {agreed} of {len(key)} columns.{cost}"


def fit_sentence(fit: pd.Series) -> str:
    """How well the factors fit as a confirmatory model."""
    if fit["df"] <= 0:
        return "The factors have too few columns for their fit to be tested."
    indices = [f"{name.upper()} {fit[name]:.3f}" for name in ("cfi", "tli", "rmsea", "srmr")]
    return (
        f"As a confirmatory model of {count(fit.attrs['n'], 'complete row')}, the factors have "
        f"{series(indices, 4)} (chi-square {fit['chi2']:,.1f} on {fit['df']:,.0f} df)."
    )


def _segment_sentence(segments: pd.DataFrame) -> str:
    shares = [f"{share:.0%}" for share in segments["share"]]
    start = f"The rows fall into {len(shares)} segments, of {series(shares, 12)}."
    if segments["factor"].nunique() > 1:
        start = f"Each factor sorts the rows into {segments['state'].nunique()} segments."
    are_clear = segments["separation"].min() >= _CLEAR_SEGMENTS
    return f"{start} {'They are clearly apart' if are_clear else 'Some shade into each other'}."


def _of_topics(findings: Findings) -> Iterator[tuple[str, str]]:
    outline = findings.outline
    if not math.isnan(findings.no_topic) and outline.factors:
        yield f"{findings.no_topic:.1%} of the documents that are not blank have no topic.", ""
    if len(outline.names) > 2 and (branches := [f"“{name}”" for name in outline.names[2]]):
        size = count(len(branches), "branch")
        yield f"Related topics form {size}: {series(branches, 4)}.", "tree-section"
    if dead := sum(node.dead for node in outline.factors):
        yield (
            f"Too weak to tell from chance, and so marked dead: {count(dead, 'topic')}.",
            "factors",
        )
    if any(node.support is not None for node in outline.factors):
        named = zip(outline.factors, outline.names[1], strict=True)
        doubtful = [f"“{name}”" for node, name in named if has_low_support(node) and not node.dead]
        verdict = f"these change most: {series(doubtful)}" if doubtful else "every topic comes back"
        yield f"In refits to random halves of the documents, {verdict}.", "factors"


def _of_factors(findings: Findings) -> Iterator[tuple[str, str]]:
    outline = findings.outline
    if not outline.factors:
        return
    names = [f"“{name}”" for name in outline.names[1]]
    if findings.correlations is not None:
        for a, b in strongest_pairs(findings.correlations, 1):
            r = findings.correlations[a, b]
            closest = (
                f"The two closest factors are {names[a]} and {names[b]}, with a correlation of"
            )
            if abs(r) < _NOTABLE_CORRELATION:
                closest = "The factors are hardly related: their strongest correlation is"
            yield f"{closest} {r:z.2f}.", "factors"
    if findings.solutions is not None and (sizes := list(findings.solutions)[1:]):
        listed = series(list(map(str, sizes)), word="or")
        yield f"The next most plausible number of factors is {listed}.", "evidence"
    if edges := outline.tree.extra_edges:
        edge = max(edges, key=lambda edge: edge.mi)
        size = count(len({edge.column for edge in edges}), "column")
        label = outline.wording.brief(outline.leaves[edge.column].name)
        yield (
            f"A second factor shows in {size} (cross-loadings). Most clearly, “{label}” also "
            f"reflects {names[edge.factor]}.",
            "cross-loadings",
        )
    placed = [leaf for leaf in outline.leaves if leaf.parent >= 0 and leaf.support is not None]
    if placed:
        low = list(filter(has_low_support, placed))
        doubtful = series([f"“{outline.wording.brief(leaf.name)}”" for leaf in low], 2)
        verdict = (
            f"{doubtful} mostly went elsewhere" if low else "every column mostly kept its place"
        )
        yield f"In refits to random halves of the rows, {verdict}.", "columns"
    flagged, n_rows = findings.study.n_flagged, findings.study.n_rows
    if flagged:
        share = f" ({flagged / n_rows:.1%})" if n_rows and flagged / n_rows >= 0.001 else ""
        also = "About one careful row in a hundred is flagged too."
        yield f"Signs of careless answering show in {count(flagged, 'row')}{share}. {also}", ""
    elif flagged == 0:
        yield "No row shows signs of careless answering.", ""


def inferences(findings: Findings) -> Iterator[tuple[str, str]]:
    """How the file was read and its columns used, with the section that has the details."""
    outline = findings.outline

    def listed(columns: list[str]) -> str:
        return series([f"“{outline.wording.brief(name, 56)}”" for name in columns])

    yield from ((clean(note), "") for note in findings.study.notes)
    for codes, columns in list(tables.by_missing_codes(findings).items())[:3]:
        yield f"Counted as no answer in {count(len(columns), 'column')}: {codes}.", "left-out"
    if findings.covariates:
        yield f"The factors allow for the covariates: {listed(list(findings.covariates))}.", ""
    if findings.passive_columns:
        columns = findings.passive_columns
        yield (
            f"Passive, so compared with the factors but no part of them: {listed(columns)}.",
            "passive",
        )
    by_reason: dict[str, list[str]] = {}
    for name, reason in findings.unused.items():
        by_reason.setdefault(reason, []).append(name)
    for reason, columns in list(by_reason.items())[:5]:
        yield f"Set aside ({reason}): {listed(columns)}.", "left-out"
    loose = [leaf.name for leaf in outline.leaves if leaf.parent < 0]
    if loose and outline.factors and not outline.of_words:
        yield f"No factor explains {listed(loose)}.", "left-out"
