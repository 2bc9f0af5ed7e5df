"""A layer's codebook as a table, and one line that sums it up."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from corexq.common.numbers import plain_numbers
from corexq.common.options import listed
from corexq.fitted.factors import DiscreteFactors
from corexq.fitted.table import TableLayer
from corexq.inputs.table.codebook import PASSIVE
from corexq.inputs.table.covariates import COVARIATE
from corexq.inputs.table.multiple_choice import SPLIT
from corexq.inputs.table.profiling import IGNORED
from corexq.inputs.table.screening import AS_ASKED

_REORDERED = "The data refuse the answers' own order, so this is the order that they show."
_LONGEST_LINE = 200  # characters


def codebook_table(layer: TableLayer) -> pd.DataFrame:
    """A row per column, and one per option of a multiple choice."""
    columns, reordered = layer.columns, _reordered(layer)
    kinds = dict(zip(columns.usable.tolist(), layer.description.kinds, strict=True))
    answers = _answers(layer) | {c: own for c, (_, own) in columns.described.items()}
    kinds |= {c: kind for c, (kind, _) in columns.described.items()}
    questions = {question.name: question for question in columns.questions}
    asked_in = {own.column(option): own.name for own in columns.questions for option in own.options}
    rows = []
    for c, name in enumerate(columns.names):
        reason = columns.set_aside.get(c, "")
        role = "passive" if reason.startswith(PASSIVE) else "set aside" if reason else "item"
        role = "covariate" if reason == COVARIATE else role
        if name in questions:
            role, kinds[c], answers[c] = "split", "multiple choice", list(questions[name].options)
        elif name in asked_in:
            answers[c], reason = ["no", "yes"], reason or f"an option of {asked_in[name]!r}"
        reason = reason.removeprefix(PASSIVE)
        why = [f"{reason[:1].upper()}{reason[1:]}." * bool(reason), columns.notes.get(c)]
        why.append(_REORDERED * (c in reordered))
        missing = list(columns.missing.get(name, ()))
        rows.append((role, kinds.get(c), answers.get(c, []), missing, " ".join(filter(None, why))))
    return pd.DataFrame(rows, columns.index(), ["role", "kind", "answers", "missing", "why"])


def _answers(layer: TableLayer) -> dict[int, list[Any]]:
    """By position, the answers from low to high. A measurement has none."""
    factors, found = layer.factors, {}
    if isinstance(factors, DiscreteFactors):
        starts = factors.layer.layout.starts.tolist()
        for coding, start in zip(factors.encoder.codings, starts, strict=True):
            if coding.kind != "continuous":
                own = coding.level_names() if coding.answers else plain_numbers(coding.values)
                places = factors.level_values[start + 1 :][: len(own) - bool(coding.other)]
                order = [*places.argsort(kind="stable"), *range(len(places), len(own))]
                found[coding.position] = [own[place] for place in order]
    return found


def _reordered(layer: TableLayer) -> list[int]:
    """The positions of the ordered columns whose order the fit had to learn."""
    found, curved = layer.description, list(layer.factors.part_scorers)
    is_learnt = (np.array(found.kinds) == "ordinal") & (found.groups >= 0) & ~found.directed
    places = np.flatnonzero(is_learnt & ~np.isin(found.groups, curved))
    if not isinstance(factors := layer.factors, DiscreteFactors):
        return []
    codings, starts = factors.encoder.codings, factors.layer.layout.starts.tolist()
    steps = {
        p: np.diff(factors.level_values[starts[p] + 1 :][: codings[p].n_levels]) for p in places
    }
    return [codings[p].position for p, own in steps.items() if own.min() < 0 < own.max()]


def codebook_line(layer: TableLayer, inferred: dict[int, str]) -> str:
    """What was decided unasked, or "". `inferred` has such missing codes, by position."""
    clauses = list(_clauses(layer, inferred))
    # The longest clauses give way to their counts, until the line is short.
    shown = [detail for detail, _ in clauses]
    for place in sorted(range(len(shown)), key=lambda place: -len(shown[place])):
        if sum(map(len, shown)) > _LONGEST_LINE:
            shown[place] = clauses[place][1]
    return " ".join([*shown, "See codebook_."]) if shown else ""


def _clauses(layer: TableLayer, inferred: dict[int, str]) -> Iterator[tuple[str, str]]:
    """Each kind of decision, in detail and as a count."""
    columns, asked = layer.columns, (IGNORED, COVARIATE, PASSIVE + AS_ASKED, SPLIT)
    unasked = {c: why for c, why in columns.set_aside.items() if why not in asked}
    passive = {c: w.removeprefix(PASSIVE) for c, w in unasked.items() if w.startswith(PASSIVE)}
    orders = _answers(layer) if (reordered := _reordered(layer)) else {}
    for start, form, found in (
        ("Set aside", "{names} ({})", {c: unasked[c] for c in unasked if c not in passive}),
        ("Passive:", "{names} ({})", passive),
        ("Missing codes:", "{} in {names}", inferred),
        (
            "In the order that the data show:",
            "{} in {names}",
            {c: listed(orders[c], 12) for c in reordered},
        ),
    ):
        names = defaultdict(list)
        for c, what in found.items():
            names[what].append(columns.names[c])
        if found:
            detail = "; ".join(form.format(w, names=listed(own, 3)) for w, own in names.items())
            count = f"{len(found):,} column{'s' * (len(found) > 1)}"
            yield f"{start} {detail}.", f"{start} {count}."
    if questions := [question.name for question in columns.questions]:
        yield (
            f"Split into options: {listed(questions, 3)}.",
            f"Split into options: {len(questions)}.",
        )
    yield from ((sentence, sentence) for sentence in row_sentences(layer))


def row_sentences(layer: TableLayer) -> Iterator[str]:
    n_straight, n_copies = layer.columns.discounted
    if n_straight:
        yield f"{n_straight:,} rows give one answer throughout the main scale, and are not fitted."
    if n_copies:
        yield f"{n_copies:,} rows are copies of others, and are scored but not fitted."
