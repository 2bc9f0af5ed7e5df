"""The report's sections below the tree, in order."""

from collections.abc import Iterable, Iterator

from corexq.views.findings import Findings, RowExamples
from corexq.views.report import cards, charts, drivers, groups, highlights, tables
from corexq.views.report.blocks import Block, Section, TextTable

_THE_MODELS = "The figures below are the model's, from the rows that it was fitted to."


def sections_of(
    findings: Findings, sample: RowExamples, comparison: groups.Comparison | None
) -> list[Section]:
    """Those that have something to show."""
    outline, study = findings.outline, findings.study
    parts: list[tuple[str, str, Iterable[Block | None]]] = [
        ("factors", f"{outline.noun.capitalize()}s", _factors(findings, sample)),
        ("comments", "Comments", cards.comment_cards(findings, sample)),
        ("groups", "Groups", _groups(findings, comparison)),
    ]
    if study.drivers is not None:
        parts.append(("drivers", "Drivers", drivers.blocks(outline, study.drivers)))
    if study.key is not None:
        verdict: list[Block] = [
            highlights.key_sentence(study.key) + highlights.key_cost(study.key),
            tables.key_table(findings, study.key),
        ]
        parts.append(("key", "Key", verdict))
    if study.segments is not None and len(study.segments):
        parts.append(("segments", "Segments", groups.segment_blocks(findings, study.segments)))
    if not outline.of_words:
        parts += [
            ("passive", "Passive columns", _passive(findings)),
            ("columns", "Columns", _columns(findings)),
            ("anomalies", "Unusual rows", _anomalies(findings, sample)),
        ]
    parts += [
        ("codebook", "How the data were read", _data(findings)),
        ("evidence", "Evidence", _evidence(findings)),
    ]
    sections = [Section(id, title, _filled(blocks)) for id, title, blocks in parts]
    return [section for section in sections if section.blocks]


def _filled(blocks: Iterable[Block | None]) -> list[Block]:
    return [b for b in blocks if b and (not isinstance(b, TextTable) or b.rows)]


def _factors(findings: Findings, sample: RowExamples) -> Iterator[Block]:
    outline, measured = findings.outline, findings.study.correlations
    if outline.of_words:
        yield from cards.topic_cards(findings, sample)
        yield tables.other_topics(outline, cards.MOST_CARDS)
    elif outline.factors:
        yield from cards.factor_cards(findings)
        between = findings.correlations if measured is None else measured
        if between is not None and len(outline.factors) > 1:
            yield charts.correlation_chart(outline, between, measured is not None)
        yield _THE_MODELS
        yield tables.factor_table(findings, cards.MOST_CARDS)


def _groups(findings: Findings, comparison: groups.Comparison | None) -> Iterator[Block]:
    if comparison:
        yield from comparison.blocks()
    if (bias := findings.study.bias) is not None and bias["p_value"].notna().any():
        yield from groups.bias_blocks(findings, bias)


def _columns(findings: Findings) -> Iterator[Block]:
    if findings.outline.factors:
        yield _THE_MODELS
        yield tables.column_table(findings)
    if findings.outline.tree.extra_edges:
        yield "These columns have a cross-loading. MI is what the second factor adds to their own."
        yield tables.cross_loading_table(findings.outline)


def _passive(findings: Findings) -> Iterator[Block]:
    if findings.passive is not None and len(findings.passive) and findings.outline.factors:
        yield (
            "These take no part in the factors. Each figure is the correlation with a factor's "
            "scores, in the rows that the model was fitted to. One without a sign is a correlation "
            "ratio, for a column that has no order."
        )
        yield charts.passive_chart(findings.outline, findings.passive)


def _anomalies(findings: Findings, sample: RowExamples) -> Iterator[Block]:
    if sample.anomalies is not None:
        yield (
            "The rows that surprise the model most, with their least expected answers."
            + " The nearly empty rows are left out." * bool(findings.study.sparse.n)
        )
        if findings.study.source and not sample.id_name:
            yield "The file has no ID column, so its rows are counted from 1, below the header."
        yield tables.anomaly_table(findings.outline, sample)


def _data(findings: Findings) -> Iterator[Block]:
    yield from highlights.about_data(findings)
    if not findings.outline.of_words:
        yield tables.codebook_table(findings)


def _evidence(findings: Findings) -> Iterator[Block]:
    if findings.study.fit is not None:
        yield highlights.fit_sentence(findings.study.fit)
    yield tables.size_table(findings)
    yield charts.evidence_charts(findings)
