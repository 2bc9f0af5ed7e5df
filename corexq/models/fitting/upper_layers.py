"""Fitting the layers of a tree above its first."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
import torch

from corexq.analysis.states import has_states
from corexq.common.options import size_option
from corexq.engine.tables.correlate import PairSums
from corexq.engine.topics.subjects import Subjects
from corexq.fitted.branches import SubjectLayer
from corexq.fitted.composite import Composite
from corexq.fitted.factors import known_scores
from corexq.fitted.layer import Layer, Trace
from corexq.fitted.table import TableLayer
from corexq.fitted.topics import Topics
from corexq.inputs.sources import Chunk, Source
from corexq.models.fitting.layer import fit_factors
from corexq.models.fitting.options import TableOptions
from corexq.models.fitting.screening import plain_profiles
from corexq.models.fitting.table import warn_if_short
from corexq.stream.rows import Rows
from corexq.stream.sampling import DenseRows, merged


def sizes_to_join(plan: Sequence[Any]) -> list[int | None]:
    """Of the upper layers in a plan, the sizes of those that the first layer's fit is to group."""
    joined = takewhile(lambda spec: getattr(spec, "mi_estimator", None) is None, plan)
    return [size_option("layers", getattr(spec, "n_factors", spec)) for spec in joined]


def fit_layers_above(
    first: Layer,
    source: Source,
    plan: Sequence[Any],
    usual: TableOptions,
    ancestors: list[np.ndarray] | None = None,
) -> Iterator[tuple[Layer, TableOptions]]:
    """Each layer from the bottom up, with the options that it was fitted by.

    `source` has the rows as `first` reads them. `plan` has each layer's options, or its size with
    the rest as in `usual`. A last "auto" adds layers for as long as they explain something. Over
    a table, `ancestors` has the groups that its fit found for `sizes_to_join`.
    """
    # Upper layers have few parameters, so a long table's pilot is enough for them.
    if source.chunks.whole:
        source = replace(source, chunks=Rows(source.chunks.read))
    layers, upper, kind, scores = [first], list(plan), _kind_above_first(first), None
    is_joined = ancestors is not None
    if isinstance(first, TableLayer) and has_states(first):
        scores = source.chunks.map(_scores, first)
    while upper and _n_live(below := layers[-1]) > 1:
        is_open = upper == ["auto"]
        options = _options("auto" if is_open else upper.pop(0), kind, usual)
        is_joined = is_joined and options.mi_estimator is None
        parents = _parents(layers, ancestors or []) if is_joined else None
        if is_open and parents is not None and (parents < 0).all():
            break
        source = _rows_above(source, below)
        layer: Layer
        if options.kind == "subjects":
            layer = _subject_layer(layers, options.size)
        else:
            profiles = plain_profiles(source, below.names, options)
            layer = fit_factors(source, below.names, profiles, options, parents=parents).layer
        if is_open and not layer.n_factors:
            break
        if scores and is_joined and isinstance(layer, TableLayer) and layer.n_factors:
            links = layer.columns.widened(layer.description.correlations, 0.0)
            scores = scores.kept()
            composite = Composite.of(scores.sum(_pair_sums), layer.groups, links)
            layer = replace(layer, composite=composite)
            scores = scores.map(_scores_above, layer)
        layers.append(replace(layer, prefix=f"layer{len(layers) + 1}_factor"))
        kind = options.kind
        if isinstance(first, TableLayer):
            warn_if_short(layer.n_factors, options.size, f" in layer {len(layers)}")
        yield layers[-1], options


def _kind_above_first(first: Layer) -> str:
    if isinstance(first, Topics):
        return "subjects" if first.are_short else "branches"
    return "discrete" if has_states(first) else "gaussian"


def _options(spec: Any, kind: str, usual: TableOptions) -> TableOptions:
    """A layer that is given as a size is of the kind of the one below."""
    if isinstance(spec, TableOptions):
        return spec
    options = replace(usual, kind=kind, n_factors=spec)
    if kind == "branches":
        # A root is a usual layer, since it should join branches that exclude each other too.
        options = replace(options, kind="discrete" if spec == 1 else kind, n_states=2)
    elif kind == "discrete":
        options = replace(options, missing=-1)
    options.check()
    return options


def _n_live(layer: Layer) -> int:
    """A dead topic's TC is 0. So is that of a factor that passes upward alone, but it counts."""
    return layer.n_factors if isinstance(layer, TableLayer) else int((layer.tcs != 0).sum())


def _parents(layers: list[Layer], ancestors: list[np.ndarray]) -> np.ndarray:
    """Each factor of the top layer goes where the ancestors of most of its columns are."""
    first = layers[0]
    assert isinstance(first, TableLayer)
    if len(layers) > len(ancestors):
        return np.full(layers[-1].n_factors, -1)
    factors, above = first.description.groups, ancestors[len(layers) - 1]
    for layer in layers[1:]:
        factors = np.append(layer.groups, -1)[factors]
    return np.array(
        [np.bincount(above[factors == j] + 1).argmax() - 1 for j in range(layers[-1].n_factors)]
    )


def _scores(chunk: Chunk, first: TableLayer) -> Chunk:
    return Chunk(np.stack(first.factors.scores_and_errors(chunk)), chunk.weights, None)


def _scores_above(below: Chunk, layer: TableLayer) -> Chunk:
    return below._replace(data=layer.scores_above(below.data, None))


def _pair_sums(scores: Chunk) -> PairSums:
    return PairSums.of(known_scores(*scores.data), scores.weights)


def _rows_above(source: Source, layer: Layer) -> Source:
    """The rows that the next layer is fitted to."""
    source = source.map(layer.upward, np.empty((0, layer.n_factors)))
    # States come in few patterns, and a row of weight 2 is as good as two.
    rows = source.chunks.map(_distinct) if has_states(layer) else source.chunks
    return replace(source, chunks=rows.kept())


def _distinct(chunk: Chunk) -> Chunk:
    return Chunk(*merged(DenseRows(chunk.data, chunk.weights), 0), None)


def _subject_layer(layers: list[Layer], size: int | None) -> SubjectLayer:
    """Groups of the short-text topics or branches at the top that are about like things."""
    topics, *branches = layers
    assert isinstance(topics, Topics)
    points, shares = topics.layer.subjects()
    shares = shares * torch.from_numpy(~topics.dead) * (1 - float(topics.measures.no_topic))
    subjects = Subjects(points, shares, torch.tensor(topics.tcs))
    for layer in branches:
        subjects = subjects.merged(torch.from_numpy(layer.groups))
    groups = subjects.grouped(size)
    return SubjectLayer(
        tcs=subjects.merged(groups).tcs.numpy(),
        trace=Trace.of([0.0], True, None),
        topics=layers[-1].names,
        parents=groups.numpy(),
        own_mis=subjects.information(groups).double().numpy(),
    )
