"""What each factor accounts for of an outcome, as a chart and in words."""

from collections.abc import Iterator

import pandas as pd

from corexq.views.outline import Outline
from corexq.views.report.blocks import Block, Link, Scale, Span, Spans
from corexq.views.report.groups import circular_sentence, design_sentence
from corexq.views.text import clip, count

_MOST_BARS = 20


def _link(outline: Outline, row: int) -> Link:
    """The topics of comments come after the factors."""
    if row < len(outline.factors):
        return Link.to(outline, row)
    link = Link.to_topic(outline, row - len(outline.factors))
    return link._replace(name=f"Comments on {link.name}")


def sentence(outline: Outline, drivers: pd.DataFrame) -> str:
    """How much the factors explain together, and which accounts for most."""
    outcome, shares = outline.wording.brief(drivers.attrs["outcome"]), drivers["share"].dropna()
    if shares.empty:
        return f"No factor can be weighed against “{outcome}”."
    which = "The other factors" if drivers.attrs.get("circular") else "The factors"
    which += " and the comments' topics" * bool(outline.topics)
    start = (
        f"{which} account for {shares.sum():.0%} of the variation in “{outcome}”, over "
        f"{count(drivers.attrs['n'], 'row')}."
    )
    top = drivers.loc[shares.idxmax()]
    if top["low"] == 0:
        return f"{start} Even the largest share could be chance."
    way = "higher" if top["correlation"] > 0 else "lower"
    name, cause = _link(outline, shares.idxmax()).name, "a high score"
    cause = "such a comment" if shares.idxmax() >= len(outline.factors) else cause
    return (
        f"{start} “{name}” has the largest part, {top['share']:.0%}: "
        f"{cause} goes with a {way} outcome."
    )


def blocks(outline: Outline, drivers: pd.DataFrame) -> Iterator[Block]:
    """A bar for each factor, the largest first."""
    about, known = drivers.attrs, drivers.dropna().sort_values("share", ascending=False)
    yield f"{sentence(outline, drivers)} A share shows a link, and not that the factor is a cause."
    known, n_hidden = known[:_MOST_BARS], max(len(known) - _MOST_BARS, 0)
    scale, rows = Scale([0, *known["high"]]), []
    for own in known.itertuples():
        link, line = _link(outline, own.Index), scale.between(own.low, own.high)
        text, aside = f"{own.share:.1%}", f"r = {own.correlation:+z.2f}"
        rows.append(Span(link, text, link.colour, scale.between(0, own.share), line, aside=aside))
    note = f"Each line is the 95% interval, from {count(about['n'], 'row')}."
    note += f" The outcome's high end is “{clip(str(about['highest']), 60)}”." * bool(
        about["highest"]
    )
    note += f" {n_hidden:,} smaller shares are not shown." * bool(n_hidden)
    caption = f"Share of the variation in “{outline.wording.brief(about['outcome'])}”"
    yield [Spans(caption, rows, note)] if rows else ""
    yield circular_sentence(outline, drivers)
    yield design_sentence(drivers)
