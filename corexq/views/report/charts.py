"""The report's charts of the model."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from corexq.views.findings import Findings, RowExamples, sizes_to_plot
from corexq.views.outline import Outline
from corexq.views.profiles import box_of, scores_by_answer
from corexq.views.report.blocks import (
    MOST_ROWS,
    Curve,
    Link,
    Matrix,
    Scale,
    Span,
    Spans,
    TextTable,
    as_table,
    shaded,
)
from corexq.views.text import clip

_MOST_BARS = 50
_MOST_ACROSS = 12  # factors; more columns of figures fit no page
_STRONGEST_PAIRS = 20
_MOST_POINTS = 100


def strength_charts(findings: Findings) -> list[Spans]:
    """Bars for each factor's TC, and for each topic's share."""
    outline = findings.outline
    if len(outline.factors) < 2 or all(node.dead for node in outline.factors):
        return []
    tcs = [node.tc for node in outline.factors]
    charts = [_bars(outline, f"How much each {outline.noun} explains", tcs, ".2f", "TC, in nats.")]
    if len(findings.prevalence):
        ends = findings.share_intervals
        note = "The share of documents" + (", with its 95% interval." if ends else ".")
        charts.append(
            _bars(outline, "How common each topic is", findings.prevalence, ".1%", note, ends)
        )
    return charts


def _bars(
    outline: Outline,
    caption: str,
    values: Sequence[float],
    style: str,
    note: str,
    intervals: tuple[np.ndarray, np.ndarray] | None = None,
) -> Spans:
    scale, rows = Scale([0, *values, *(intervals[1] if intervals else ())]), []
    for j, value in enumerate(values[:_MOST_BARS]):
        link, line = Link.to(outline, j), intervals and (intervals[0][j], intervals[1][j])
        bar, line = scale.between(0, value), line and scale.between(*line)
        rows.append(Span(link, format(value, style), link.colour, bar, line))
    first = f" These are the first {_MOST_BARS}." * (len(values) > _MOST_BARS)
    return Spans(caption, rows, note + first)


def strongest_pairs(correlations: np.ndarray, most: int) -> list[tuple[int, int]]:
    """The pairs of factors that correlate most, either way."""
    rows, columns = np.triu_indices(len(correlations), 1)
    order = np.argsort(-abs(correlations[rows, columns]), kind="stable")[:most]
    return list(zip(rows[order].tolist(), columns[order].tolist(), strict=True))


def correlation_chart(outline: Outline, between: np.ndarray) -> Matrix | TextTable:
    """All the factors' correlations, or of many factors, the strongest."""
    links = _links(outline)
    if len(links) > _MOST_ACROSS:
        pairs = strongest_pairs(between, _STRONGEST_PAIRS)
        rows = [(links[a], links[b], between[a, b]) for a, b in pairs]
        return as_table(pd.DataFrame(rows, columns=["closest pairs", "with", "correlation"]))
    values = np.where(np.eye(len(links), dtype=bool), np.nan, between)
    cells = [list(map(shaded, row)) for row in values]
    return Matrix("How the factors correlate", links, list(zip(links, cells, strict=True)))


def mi_chart(outline: Outline, mis: pd.DataFrame | None) -> Matrix | None:
    """The strongest columns against every factor."""
    if mis is None or not 1 < len(outline.factors) <= _MOST_ACROSS:
        return None
    table = outline.strongest_mis(mis, 3)
    largest = table.to_numpy().max(initial=0)
    rows = [(label, [shaded(mi, largest) for mi in own]) for label, *own in table.itertuples()]
    return Matrix("The strongest columns' MI with every factor", _links(outline), rows)


def passive_chart(outline: Outline, passive: pd.DataFrame) -> Matrix | TextTable:
    """Each passive column's correlation with each factor, or with the closest of many."""
    links, found = _links(outline), passive.iloc[:, 2:].to_numpy(float)
    labels = [
        f"{outline.wording.brief(name, 72)} ({reason})"
        for name, reason in passive.iloc[:, 0].items()
    ]
    styles = ["+z.2f" if is_ordered else ".2f" for is_ordered in passive.iloc[:, 1]]
    if 0 < len(links) <= _MOST_ACROSS and len(labels) <= MOST_ROWS:
        cells = [
            [shaded(r, 1, style) for r in own] for own, style in zip(found, styles, strict=True)
        ]
        return Matrix("", links, list(zip(labels, cells, strict=True)))
    table = pd.DataFrame({"column": labels})
    if links:
        closest = np.nan_to_num(abs(found)).argmax(1)
        table["closest factor"] = pd.Series([links[j] for j in closest], dtype=object)
        table["correlation"] = list(map(format, found[range(len(found)), closest], styles))
    return as_table(table)


def _links(outline: Outline) -> list[Link]:
    return [Link.to(outline, j) for j in range(len(outline.factors))]


def score_charts(outline: Outline, sample: RowExamples) -> list[Spans]:
    """For a few factors, the scores of those who give each answer to the strongest column."""
    charts = []
    for j, (answers, scores) in enumerate(sample.examples):
        link, groups = Link.to(outline, j), scores_by_answer(answers, scores.to_numpy(float))
        boxes = [box_of(group) for _, group in groups]
        scale = Scale([0, *np.ravel(boxes)])
        rows = [
            Span(
                clip(answer, 40),
                f"{median:+z.2f}",
                link.colour,
                scale.between(low, high),
                scale.between(lowest, highest),
                scale(median),
                f"n = {len(group):,}",
            )
            for (answer, group), (lowest, low, median, high, highest) in zip(
                groups, boxes, strict=True
            )
        ]
        note = (
            f"Scores by the answer to “{answers.name}”: the median, the middle half of the rows, "
            "and all but a tenth."
        )
        charts.append(Spans(link, rows, note, scale(0)))
    return charts


def evidence_charts(findings: Findings) -> list[Curve]:
    """Why there are this many factors, and whether the fit settled."""
    noun, charts = findings.outline.noun, []
    if findings.size_curve is not None:
        curve = sizes_to_plot(findings.size_curve)
        note = (
            f"TC beyond chance, for each number of {noun}s that was tried. The ring is the choice."
        )
        if not findings.outline.of_words:
            note += " The curve may go on rising, as broad factors split into their facets."
        values = curve.n_factors, curve.tc, curve.error.fillna(0), curve.chosen
        charts.append(_curve(f"Why this many {noun}s", note, *(v.to_numpy() for v in values)))
    if findings.outline.factors and len(findings.history) > 1:
        steps = np.unique(np.linspace(0, len(findings.history) - 1, _MOST_POINTS).astype(int))
        tcs, none = np.asarray(findings.history)[steps], np.zeros(len(steps))
        note = "TC after each round of the fit. The curve should end flat."
        charts.append(_curve("Whether the fit settled", note, steps + 1, tcs, none, none > 0))
    return [chart for chart in charts if len(chart.points) > 1]


def _curve(
    caption: str, note: str, x: np.ndarray, y: np.ndarray, errors: np.ndarray, ringed: np.ndarray
) -> Curve:
    x, y, errors, ringed = (part[np.isfinite(y)] for part in (x, y, errors, ringed))
    # A fit that starts near its end should look flat, not like a climb through the fifth digit.
    room = np.maximum(errors, 0.02 * abs(y))
    across, up = Scale(x), Scale([*(y - room), *(y + room)])
    points = [(across(a), round(100 - up(b), 1)) for a, b in zip(x, y, strict=True)]
    return Curve(
        caption,
        note,
        points,
        [(across(tick), f"{tick:g}") for tick in _ticks(across, finest=1)],
        [(100 - up(tick), f"{tick:zg}") for tick in _ticks(up, finest=1e-4)],
        [
            (across(a), 100 - up(b - error), 100 - up(b + error))
            for a, b, error in zip(x, y, errors, strict=True)
            if error
        ],
        [point for point, is_ringed in zip(points, ringed, strict=True) if is_ringed],
    )


def _ticks(scale: Scale, finest: float) -> np.ndarray:
    """Up to seven round numbers within the scale."""
    least = max((scale.high - scale.low) / 6, finest)
    unit = 10 ** math.floor(math.log10(least))
    step = next(unit * n for n in (1, 2, 5, 10) if unit * n >= least)
    return step * np.arange(math.ceil(scale.low / step), math.floor(scale.high / step) + 1)
