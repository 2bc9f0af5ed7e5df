"""How groups of rows differ, as charts and in words."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from corexq.common.personal import FEWEST_PEOPLE
from corexq.views.findings import SIGNIFICANT, Findings
from corexq.views.outline import Outline
from corexq.views.profiles import state_names
from corexq.views.report.blocks import MOST_ROWS, Block, Link, Scale, Span, Spans, as_table
from corexq.views.report.tables import code_of
from corexq.views.text import clip, count, series, spelled

_MOST_CHARTS = 60


class Compared(NamedTuple):
    """The groups on one factor."""

    factor: Link
    level: int
    groups: pd.DataFrame  # those large enough to show, with `label`, `n`, `mean`, `low`, `high`
    chance: float  # the p-value, or for topics the q-value

    @property
    def gap(self) -> float:
        return self.groups["mean"].max() - self.groups["mean"].min()


class Comparison:
    """The table of `compare`, factor by factor."""

    def __init__(self, findings: Findings, table: pd.DataFrame) -> None:
        self.findings, self.outline = findings, findings.outline
        self.by = series([f"“{self.outline.wording.brief(name)}”" for name in findings.study.by])
        self.notes = _notes(self.outline, table)
        self.test = "q" if self.outline.of_words else "p"
        self.style = ".1%" if self.outline.of_words else "+z.2f"
        groupings = table.loc[:, "name":"n"].iloc[:, 1:-1].itertuples(index=False, name=None)
        table = table.assign(label=list(map(self._label, groupings)), layer=table.get("layer", 1))
        is_large = table["n"] >= FEWEST_PEOPLE
        if "effect_size" in table:  # a distance from a hidden first group would give it away
            first_is_large = (
                is_large.astype(float)
                .where(table["n"] > 0)
                .groupby(table[self.outline.noun])
                .transform("first")
                > 0
            )
            table["effect_size"] = table["effect_size"].where(first_is_large)
        self.n_hidden = len({*table["label"]} - {*table["label"][is_large]})
        self.factors = [
            Compared(Link.to(self.outline, j, level), level, own, own[f"{self.test}_value"].iloc[0])
            for (level, j), own in table[is_large].groupby(["layer", self.outline.noun])
            if not self.outline.tree.levels[level][j].dead and not self.outline.is_relay(level, j)
        ]

    def _label(self, group: tuple[object, ...]) -> str:
        """A group's values. A bare code follows the name of its column."""
        values = group[0] if isinstance(group[0], tuple) else group
        texts, names = list(map(spelled, values)), self.findings.study.by
        if len(names) == len(texts):
            pairs = zip(names, texts, strict=True)
            texts = [f"{clip(name, 24)} {text}" if text.isdigit() else text for name, text in pairs]
        return clip(", ".join(texts), 72)

    def sentence(self) -> str:
        """On how many factors the groups differ, and where most."""
        noun, start = self.outline.noun, f"By {self.by}, the groups" if self.by else "The groups"
        factors = [own for own in self.factors if own.level == 1 and len(own.groups) > 1]
        if not factors:
            return f"{start} are too few or too small to compare."
        if not (factors := [own for own in factors if not pd.isna(own.chance)]):
            return f"{start} cannot be tested on any {noun}."
        differing = [own for own in factors if own.chance < SIGNIFICANT]
        if not differing:
            return f"{start} differ by no more than chance on any {noun}."
        widest = max(differing, key=lambda own: own.gap)
        lowest, *_, highest = widest.groups.sort_values("mean").itertuples()
        many = f"{len(differing)} of {count(len(factors), noun)}. The widest gap is on "
        return (
            f"{start} differ beyond chance on {many * (len(factors) > 1)}"
            f"“{widest.factor.name}”, where the "
            f"{'share' if self.outline.of_words else 'mean score'} is "
            f"{highest.mean:{self.style}} for “{highest.label}” (n = {highest.n:,.0f}) and "
            f"{lowest.mean:{self.style}} for “{lowest.label}” (n = {lowest.n:,.0f})."
        )

    def blocks(self) -> Iterator[Block]:
        """A chart for each factor, the widest gaps first."""
        shown = sorted(self.factors, key=lambda own: (own.level, -own.gap))[:_MOST_CHARTS]
        what = "share of documents" if self.outline.of_words else "mean score"
        yield f"{self.sentence()} Each dot is a group's {what}, and its line the 95% interval."
        most = max(8, MOST_ROWS * 2 // max(len(shown), 1))
        yield [self._chart(own, shown, most) for own in shown]
        if len(shown) < len(self.factors):
            yield f"{len(self.factors) - len(shown):,} more are not charted here."
        if self.n_hidden:
            yield f"Not shown: {count(self.n_hidden, 'group')} of under {FEWEST_PEOPLE} rows."
        yield from self.notes

    def _chart(self, own: Compared, shown: list[Compared], most: int) -> Spans:
        # Scores share a unit, whereas one common topic would flatten the charts of the others.
        tables = [each.groups for each in ([own] if self.outline.of_words else shown)]
        scale = Scale([0, *(v for t in tables for end in ("low", "mean", "high") for v in t[end])])
        groups, ranks = own.groups, own.groups["mean"].rank(method="first")
        note = "Differs beyond chance" if own.chance < SIGNIFICANT else "Could be chance"
        figure = "< 0.001" if own.chance < 0.001 else f"= {own.chance:.3f}"
        note = "Not tested." if pd.isna(own.chance) else f"{note} ({self.test} {figure})."
        if len(groups) > most:
            groups = groups[(ranks <= most // 2) | (ranks > len(groups) - most // 2)]
            note += f" These are the highest and lowest of {len(ranks):,} groups."
        rows = []
        for group in groups.itertuples():
            effect = getattr(group, "effect_size", 0)
            aside = f"n = {group.n:,.0f}" + f", d = {effect:z.2f}" * bool(abs(effect) > 0)
            line, text = scale.between(group.low, group.high), format(group.mean, self.style)
            rows.append(
                Span(group.label, text, own.factor.colour, None, line, scale(group.mean), aside)
            )
        return Spans(own.factor, rows, "A branch. " * bool(own.level > 1) + note, scale(0))


def _notes(outline: Outline, table: pd.DataFrame) -> list[str]:
    """Who was left out of a comparison, what was not tested, and what its errors allow for."""
    n_without = table.attrs.get("no_group", 0)
    left_out = count(n_without, "document" if outline.of_words else "row")
    no_group = f"Left out for having no group: {left_out}." * bool(n_without)
    return [no_group, circular_sentence(outline, table), design_sentence(table)]


def circular_sentence(outline: Outline, table: pd.DataFrame) -> str:
    """Why some factors have no test in a table from `compare` or `drivers`, if any has none."""
    circular = table.attrs.get("circular", {})
    factors = series([f"“{outline.names[1][j]}”" for j in circular])
    columns = series([f"“{outline.wording.brief(c)}”" for c in dict.fromkeys(circular.values())])
    why = f"the score is made partly of {columns}, so a test would be circular"
    return f"There is no test of {factors}: {why}." * bool(circular)


def design_sentence(table: pd.DataFrame) -> str:
    design = table.attrs.get("design")
    return f"The figures allow for the sample's design: {design}." * bool(design)


def _worst_first(bias: pd.DataFrame) -> pd.DataFrame:
    return bias[bias["flagged"]].sort_values("mi", ascending=False)


def bias_sentence(findings: Findings, bias: pd.DataFrame) -> str:
    """Which columns the groups answer differently."""
    flagged = [f"“{findings.outline.wording.brief(name)}”" for name in _worst_first(bias).index]
    if not flagged:
        return "No column shows item bias: at the same level of a factor, the groups answer alike."
    return (
        f"At the same level of their factor, the groups answer {count(len(flagged), 'column')} "
        f"differently (item bias): {series(flagged, 2)}."
    )


def bias_blocks(findings: Findings, bias: pd.DataFrame) -> Iterator[Block]:
    """The biased columns, worst first."""
    outline, flagged = findings.outline, _worst_first(bias)
    yield bias_sentence(findings, bias)
    rows = [
        (outline.wording.brief(name, 100), code_of(outline, str(name)), Link.to(outline, j), mi)
        for name, j, mi in flagged[["factor", "mi"]].itertuples()
    ]
    yield as_table(pd.DataFrame(rows, columns=["column", "name", "factor", "mi"]))


def segment_blocks(findings: Findings, segments: pd.DataFrame) -> Iterator[Block]:
    """The size of each factor's states, and how sure they are."""
    yield (
        "Each row goes to its likeliest state, and shares are of the rows that have one. Choose a "
        "factor to see how each state answers."
    )
    names = state_names(segments["state"].max() + 1)
    table = {
        "factor": pd.Series(
            [Link.to(findings.outline, j) for j in segments["factor"]], dtype=object
        ),
        "segment": [names[state] for state in segments["state"]],
        "rows": segments["n"].round().astype(int),
    }
    shown = pd.DataFrame(table).join(segments[["share", "certainty", "separation"]])
    yield as_table(shown[shown["rows"] >= FEWEST_PEOPLE])
