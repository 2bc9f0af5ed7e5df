"""Fitting a layer to a user's table: screen it, allow for covariates, find factors, describe."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from corexq.common.options import listed
from corexq.common.warning import warn
from corexq.fitted.description import PassiveLinks
from corexq.fitted.factors import known_scores
from corexq.fitted.hierarchy import Hierarchy
from corexq.fitted.norms import Norms
from corexq.fitted.table import TableLayer
from corexq.inputs.design import Design, with_weights
from corexq.inputs.per_row import without_columns
from corexq.inputs.sources import Source, open_source
from corexq.inputs.table.answer_values import AnswerValues
from corexq.inputs.table.cells import dtypes_of
from corexq.inputs.table.checks import as_table, column_names, for_sklearn
from corexq.inputs.table.covariates import Adjustment
from corexq.inputs.table.densities import Densities
from corexq.inputs.table.keys import falling_scales
from corexq.inputs.table.multiple_choice import with_option_columns
from corexq.inputs.table.passive_links import passive_correlations
from corexq.inputs.table.pilot import compact, with_pilot, within_pilot_size
from corexq.inputs.table.profiling import Profiles, asked_types
from corexq.inputs.table.screening import as_names
from corexq.models.fitting.layer import FittedLayer, fit_factors
from corexq.models.fitting.options import TableOptions
from corexq.models.fitting.screening import (
    check_shape,
    covariate_positions,
    declared_by,
    profiles_like_fit,
    questions_of,
    screened,
    with_codebook,
)
from corexq.stream.threads import sparing_threads


@sparing_threads()
def fit_table(
    X: Any,
    options: TableOptions,
    sample_weight: Any = None,
    survey_weight: Any = None,
) -> tuple[FittedLayer, Source]:
    """The layer, and the rows as it reads and weighs them."""
    options.check()
    table, attrs = as_table(X), declared_by(X)
    source, weighting, design = fitted_rows(table, options, sample_weight, survey_weight)
    inputs, are_named = (
        column_names(source.head),
        isinstance(for_sklearn(source.head), pd.DataFrame),
    )
    if options.infer:
        check_shape(table, source)
    source = with_pilot(source, options.seed)
    if questions := questions_of(source, options):
        source = with_option_columns(source, inputs, questions)
        source = replace(source, chunks=source.chunks.kept())
    names = column_names(source.head) if questions else inputs
    screening = screened(source, names, options, attrs, questions)
    profiles = screening.codebook.profiles
    rows = raw = screening.weighed(source)
    if adjustment := _adjustment(raw, names, profiles, options):
        rows = adjustment.applied(raw)
        rows = replace(rows, chunks=rows.chunks.map(compact).kept())

    fitted = fit_factors(rows, names, profiles, options)
    layer = replace(fitted.layer, adjustment=adjustment)

    wording = dict(attrs.get("labels", {}))
    for own in (question for question in questions if question.name in wording):
        wording |= {own.column(option): f"{wording[own.name]} - {option}" for option in own.options}
    columns = replace(
        layer.columns,
        are_named=are_named,
        questions=questions,
        booleans=tuple(c for c, dtype in enumerate(dtypes_of(source.head)) if dtype.kind == "b"),
        numbered=tuple(c for c, dtype in enumerate(dtypes_of(source.head)) if _is_numbered(dtype)),
        labels={name: str(wording[name]) for name in names if name in wording},
        weighting=weighting,
        design=design,
    )
    passive = _passive_links(layer, raw, profiles, screening.codebook.passive)
    norms = _norms(layer, rows, raw, profiles, options.seed)
    layer = replace(
        layer,
        columns=columns,
        passive=passive,
        norms=norms,
        densities=_densities(profiles, options),
    )
    for factor in falling_scales(options.groups, names):
        turned: Any = Hierarchy((layer, *fitted.joint)).flipped(0, factor).layers
        layer, fitted = turned[0], fitted._replace(joint=turned[1:])

    layer = with_codebook(layer, source, screening, options, attrs)
    warn_if_short(layer.n_factors, options.size)
    return fitted._replace(layer=layer), rows


def fitted_rows(
    table: Any, options: TableOptions, sample_weight: Any, survey_weight: Any
) -> tuple[Source, dict[str, str], Design | None]:
    """The weighted rows, less the design's columns; and the weighting and design for later calls.

    A design's column stays if it is to be passive or a covariate.
    """
    design, source = with_weights(options.design, sample_weight, survey_weight), open_source(table)
    design = design.resolved(source) if options.design else design
    weights = {"sample_weight": sample_weight, "survey_weight": design.weight}
    named = {option: own for option, own in weights.items() if isinstance(own, str)}
    wanted = [*named.values(), *as_names(options.passive), *as_names(options.given)]
    if beside := [name for name in design.columns if name not in wanted]:
        source = without_columns(source, beside)
    kept = None if design.is_weights_only else replace(design, weight=named.get("survey_weight"))
    return open_source(source, **weights), named, kept


def warn_if_short(n_factors: int, asked: int | None, where: str = "") -> None:
    if not n_factors:
        why = "the columns are no more related than chance would make them"
        warn(f"No factor was found{where}: {why}.")
    elif asked and n_factors < asked:
        warn(
            f"{asked} factors were asked for{where}, but the data can tell only "
            f"{n_factors} from chance."
        )


@sparing_threads()
def with_norms(layer: TableLayer, options: TableOptions, X: Any) -> TableLayer:
    """The layer with the norms of these rows, if it has none of its own."""
    if layer.norms:
        return layer
    rows = layer.open(layer.by_name(X))
    profiles = profiles_like_fit(layer, options, rows)
    if absent := [layer.columns.names[c] for c in layer.columns.usable if c not in profiles.usable]:
        raise ValueError(f"This model needs rows in which {listed(absent)} vary.")
    return replace(
        layer, norms=Norms.of(rows, layer.factors.answer_values(), profiles, layer.description)
    )


def _adjustment(
    rows: Source, names: list[Any], profiles: Profiles, options: TableOptions
) -> Adjustment | None:
    if not (covariates := covariate_positions(options, names)) or not profiles.usable:
        return None
    answers = AnswerValues(profiles.cells, np.array(list(profiles.usable)), {})
    if any(own.answers or own.kind == "categorical" for own in profiles.usable.values()):
        # Only a fit quantifies words.
        plain = replace(options, above=(), is_deep=False, max_parents=1)
        answers = fit_factors(rows, names, profiles, plain).layer.factors.answer_values()
    asked = asked_types(options.column_types, names)
    kinds = {c: asked.get(c) for c in covariates}
    return Adjustment.of(rows, answers, profiles, kinds, options.seed)


def _norms(layer: TableLayer, rows: Source, raw: Source, profiles: Profiles, seed: int) -> Norms:
    rows, raw = (within_pilot_size(own, seed) for own in (rows, raw))
    norms = Norms.of(rows, layer.factors.answer_values(), profiles, layer.description)
    return norms.with_runs_of(raw, layer.adjustment.answers) if layer.adjustment else norms


def _is_numbered(dtype: Any) -> bool:
    return isinstance(dtype, pd.CategoricalDtype) and dtype.categories.dtype.kind in "iuf"


def _densities(profiles: Profiles, options: TableOptions) -> Densities:
    """States have a table for each list of answers, so with them only measurements need one."""
    every = options.kind == "gaussian"
    own = enumerate(profiles.usable.values())
    return Densities.of({c: p for c, p in own if every or p.kind == "continuous"}, profiles.unit)


def _passive_links(
    layer: TableLayer, raw: Source, profiles: Profiles, passive: Mapping[int, Any]
) -> PassiveLinks:
    if not passive:
        return layer.passive
    found, ordered = passive_correlations(
        layer.adjusted(raw),
        replace(profiles, usable=dict(passive)),
        lambda chunk: known_scores(*layer.factors.scores_and_errors(chunk)),
    )
    return PassiveLinks(np.array(list(passive)), np.array(ordered), found)
