"""Which columns, answers and rows a fit may use, and how the user is told."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from corexq.analysis.codebook import codebook_line
from corexq.common.cells import answer_key
from corexq.common.missing import spelled_codes
from corexq.common.numbers import plain_numbers
from corexq.common.options import listed
from corexq.common.personal import FEWEST_PEOPLE
from corexq.common.roles import opaque_columns
from corexq.common.warning import warn
from corexq.common.wording import word_ranks
from corexq.files.file_rows import FileRows
from corexq.files.shapes import shape_fault
from corexq.fitted.table import TableLayer
from corexq.inputs.sources import Source, is_out_of_core
from corexq.inputs.table.cells import ANY_WORD, Cells, dtypes_of
from corexq.inputs.table.checks import column_names
from corexq.inputs.table.codebook import Codebook
from corexq.inputs.table.encoding import OTHER
from corexq.inputs.table.keys import read_key
from corexq.inputs.table.kinds import with_kinds
from corexq.inputs.table.multiple_choice import SPLIT, Question, find_question
from corexq.inputs.table.pilot import some_rows
from corexq.inputs.table.profiling import Profile, Profiles, asked_types, positions_of, summarise
from corexq.inputs.table.screening import (
    Requests,
    Screening,
    as_names,
    codes_found,
    given_cells,
    given_codes,
    screen,
)
from corexq.models.fitting.options import TableOptions

_OPTION_ROWS = 5_000  # show the rarest option that gets a column 25 times


def declared_by(X: Any) -> Mapping[Any, Any]:
    """What a file said of its columns, as `read_table` gives it."""
    if isinstance(X, FileRows):
        return {"labels": X.labels}
    return X.attrs if isinstance(X, pd.DataFrame) else {}


def check_shape(table: Any, source: Source) -> None:
    """Refuse a table that plainly has no row per person. One on disk is judged by its start."""
    rows = next((chunk.data for chunk in source.chunks), None) if is_out_of_core(table) else table
    if rows is not None and (fault := shape_fault(rows)):
        raise ValueError(fault)


def questions_of(source: Source, options: TableOptions) -> list[Question]:
    """The multiple choices. Where the table has their options' columns already, those will do."""
    names = column_names(source.head)
    asked = asked_types(_of_inputs(options.column_types, names), names)
    told = [c for c, kind in asked.items() if kind == "multiple"]
    worded = [
        c
        for c, dtype in enumerate(dtypes_of(source.head) if options.infer else ())
        if dtype.kind in "OU" and not getattr(dtype, "ordered", False) and c not in asked
    ]
    if not told and not worded:
        return []
    rows = some_rows(source, _OPTION_ROWS, options.seed)
    frame, cells = (
        pd.DataFrame(rows.data).set_axis(names, axis=1),
        given_cells(names, _of_inputs(options.missing, names), {}),
    )
    spared = {*as_names(options.given), *opaque_columns(frame)}
    people = rows.weights if source.is_counted else rows.weights / rows.weights.mean()
    found = []
    for c in sorted(c for c in [*told, *worded] if not {c, names[c]} & spared):
        question = find_question(frame.iloc[:, c], people, cells.missing_under(names[c]), c in told)
        if question is None and c in told:
            raise ValueError(f"Column {names[c]!r} has no option that {FEWEST_PEOPLE} rows tick.")
        if question and not {*map(question.column, question.options)} & {*names}:
            found.append(question)
    return found


def _of_inputs(by_column: Any, names: list[Any]) -> Any:
    """An option by column, without the columns that only a multiple choice will give."""
    if not isinstance(by_column, Mapping):
        return by_column
    return {name: own for name, own in by_column.items() if " - " not in str(name) or name in names}


def screened(
    source: Source,
    names: list[Any],
    options: TableOptions,
    attrs: Mapping[Any, Any],
    questions: Sequence[Question],
) -> Screening:
    """Of a user's table, with the columns of its `questions`' options."""
    passive = [names[c] for c in positions_of(as_names(options.passive), names, "passive")]
    exclusive = [names.index(own.column(option)) for own in questions for option in own.exclusive]
    for own in questions:
        passive += map(own.column, own.options if own.name in passive else ())
    requests = Requests(
        options.missing,
        options.column_types,
        passive or options.passive,
        options.reads_text,
        attrs.get("labels", {}),
        attrs.get("codes", {}),
        covariate_positions(options, names),
        [c for columns in read_key(options.groups, names).values() for c in columns],
        options.infer,
        dict.fromkeys(exclusive, "ticked where no other option is"),
        {names.index(own.name): SPLIT for own in questions},
    )
    return screen(source, names, requests, options.seed)


def plain_profiles(source: Source, names: list[Any], options: TableOptions) -> Profiles:
    """Of the factors below a layer, where nothing is inferred of the table as a whole."""
    return _profiles(source, given_cells(names, options.missing, {}), {}, options)


def profiles_like_fit(layer: TableLayer, options: TableOptions, rows: Source) -> Profiles:
    """Of other rows, read as those of the fit were."""
    cells = layer.factors.answer_values().cells
    return _profiles(rows, cells, dict(layer.columns.set_aside), options)


def _profiles(
    source: Source, cells: Cells, left_out: dict[int, str], options: TableOptions
) -> Profiles:
    asked = asked_types(options.column_types, cells.names)
    summaries = summarise(source, cells, asked, left_out, options.seed, options.reads_text)
    return with_kinds(summaries, asked, options.infer)


def covariate_positions(options: TableOptions, names: list[Any]) -> list[int]:
    return list(dict.fromkeys(positions_of(as_names(options.given), names, "given")))


def check_fittable(profiles: Profiles, names: list[Any]) -> None:
    if profiles.weight < 2:
        raise ValueError(
            f"The rows count as {profiles.weight:g} sample(s), but at least 2 are needed. "
            "If the weights are not counts of rows, pass them as survey_weight."
        )
    if not profiles.usable:
        reasons = {names[position]: why for position, why in profiles.set_aside.items()}
        raise ValueError(f"No column can be used: {_by_reason(reasons)}.")


def with_codebook(
    layer: TableLayer,
    source: Source,
    screening: Screening,
    options: TableOptions,
    attrs: Mapping[Any, Any],
) -> TableLayer:
    """The layer with what `codebook_` shows beyond the fit itself. One warning sums that up."""
    book, cells = screening.codebook, screening.codebook.profiles.cells
    names, given, codes = (
        cells.names,
        given_codes(layer.columns.names, options.missing),
        attrs.get("codes", {}),
    )
    emptied = [
        c for c, why in book.profiles.set_aside.items() if why in ("constant", "all missing")
    ]
    read = sorted([*book.profiles.usable, *book.passive, *emptied])
    seen = {names[c]: own for c, own in codes_found(source, cells, read).items()}
    for name, own in attrs.get("missing", {}).items():
        seen[name] = spelled_codes([*own, *seen.get(name, ())])
    inferred = {}
    for c in read if cells.strays else ():
        if keys := cells.strays.get(str(names[c])):
            told = given.keys_in(names[c], codes.get(names[c], {}))
            inferred[c] = [key for key in keys if answer_key(key) not in told]
    inferred = {c: keys for c, keys in inferred.items() if keys}
    columns = replace(
        layer.columns,
        missing={name: seen[name] for name in names if name in seen},
        notes={c: _why_missing(keys, book, c) for c, keys in inferred.items()},
        described={c: (own.kind, _common_answers(own)) for c, own in book.passive.items()},
        passive_means={
            c: float(own.values @ own.weights / own.weights.sum())
            for c, own in book.passive.items()
            if not own.answers and own.kind != "categorical"
        },
        is_survey=book.main_battery is not None,
        discounted=tuple(screening.discounted(source).round().astype(int).tolist()),
    )
    layer = replace(layer, columns=columns)
    if line := codebook_line(layer, {c: _listed(keys) for c, keys in inferred.items()}):
        warn(line)
    if unmatched := given.unmatched(seen, codes):
        warn(f"No cell holds the missing code {', '.join(unmatched)}.")
    return layer


def _listed(keys: list[str]) -> str:
    return listed(spelled_codes(keys)).replace(repr(ANY_WORD), "any word")


def _why_missing(keys: list[str], book: Codebook, position: int) -> str:
    by_reason = defaultdict(list)
    for key in keys:
        by_reason[
            book.missing.get(position, {}).get(key, "a mark, or a word among numbers")
        ].append(key)
    return " ".join(f"Missing: {_listed(own)} ({why})." for why, own in by_reason.items())


def _common_answers(profile: Profile) -> list[Any]:
    """A passive column's answers are groups of people, and a small group is not named."""
    if profile.kind == "continuous":
        return []
    answers = list(profile.answers) or plain_numbers(profile.values)
    if (
        profile.answers
        and not np.isnan(ranks := word_ranks(profile.answers)).any()
        and profile.kind != "ordinal"
    ):
        order = ranks.argsort(kind="stable").tolist()
    else:
        order = list(range(len(answers)))
    common = [answers[place] for place in order if profile.weights[place] >= FEWEST_PEOPLE]
    return common + [OTHER] * (len(common) < len(profile.weights))


def _by_reason(set_aside: Mapping[Any, str]) -> str:
    names: dict[str, list[Any]] = {}
    for name, reason in set_aside.items():
        names.setdefault(reason, []).append(name)
    return "; ".join(f"{listed(group, 20)} ({reason})" for reason, group in names.items())
