"""Fitting the layers of a tree above its first."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from corexq.analysis.states import has_states
from corexq.analysis.topic_shares import top_shares
from corexq.engine.topics.subjects import Subjects
from corexq.fitted.branches import SubjectLayer
from corexq.fitted.hierarchy import Hierarchy
from corexq.fitted.layer import Layer, Trace
from corexq.fitted.table import TableLayer
from corexq.fitted.topics import Topics
from corexq.inputs.sources import Chunk, Source
from corexq.models.fitting.layer import FittedLayer, fit_factors
from corexq.models.fitting.options import TableOptions
from corexq.models.fitting.screening import plain_profiles
from corexq.models.fitting.table import warn_if_short
from corexq.stream.rows import Rows
from corexq.stream.sampling import DenseRows, merged


def joinable(
    plan: Sequence[Any], first: TableOptions, usual: TableOptions
) -> Iterator[TableOptions]:
    """The options of the lowest layers in a plan, for as long as the first one's fit finds them."""
    for spec in plan:
        options = _options(spec, first.kind, usual)
        if options.kind != first.kind or options.mi_estimator is not None or options.groups:
            return
        yield options


def fit_layers_above(
    first: Layer,
    source: Source,
    plan: Sequence[Any],
    usual: TableOptions,
    found: FittedLayer | None = None,
    n_joinable: int = 0,
) -> Iterator[tuple[Layer, TableOptions]]:
    """Each layer from the bottom up, with the options that it was fitted by.

    `source` has the rows as `first` reads them. `plan` has each layer's options, or its size with
    the rest as in `usual`. A last "auto" adds layers for as long as they explain something. The
    first layer's fit has `found` the groups of the first `n_joinable` entries. With states it has
    also fitted them, and any other layer is fitted to what the one below passes upward.
    """
    # Upper layers have few parameters, so a long table's pilot is enough for them.
    if source.chunks.whole:
        source = replace(source, chunks=Rows(source.chunks.read))
    layers, kind, n_passed, documents = [first], _kind_above_first(first), 0, source
    while plan and _n_live(below := layers[-1]) > 1:
        depth, is_open = len(layers) - 1, len(layers) >= len(plan) and plan[-1] == "auto"
        if depth >= len(plan) and not is_open:
            break
        options = _options(plan[min(depth, len(plan) - 1)], kind, usual)
        is_joined = found is not None and min(depth, len(plan) - 1) < n_joinable
        layer: Layer
        if found and depth < len(found.joint):
            layer = found.joint[depth]
        elif found and is_joined and is_open and (has_states(first) or depth >= len(found.above)):
            break
        elif options.kind == "subjects":
            layer = _subject_layer(layers, options.size)
            layer = replace(layer, shares=top_shares(Hierarchy((*layers, layer)), documents))
        else:
            source = _rows_above(source, Hierarchy(tuple(layers[n_passed:])))
            parents, n_passed = (
                _parents(layers, found) if found and is_joined else None,
                len(layers),
            )
            profiles = plain_profiles(source, below.names, options)
            layer = fit_factors(source, below.names, profiles, options, parents).layer
        if is_open and not layer.n_factors:
            break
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


def _parents(layers: list[Layer], found: FittedLayer) -> np.ndarray:
    """The parent that the first layer's fit gave each factor of the top layer."""
    parents = np.full(layers[-1].n_factors, -1)
    if len(layers) <= len(found.above):
        factors, ancestors = found.layer.description.groups, found.structure.parents
        for layer in layers[1:]:
            factors = np.append(layer.groups, -1)[factors]
        for own in found.above[: len(layers)]:
            ancestors = np.append(own.parents, -1)[ancestors]
        parents[factors[factors >= 0]] = ancestors[factors >= 0]
    return parents


def _rows_above(source: Source, lower: Hierarchy) -> Source:
    """The rows that the next layer is fitted to, from those that the lowest of these reads."""
    top = lower.layers[-1]
    source = source.map(lower.upward, np.empty((0, top.n_factors)))
    # States come in few patterns, and a row of weight 2 is as good as two.
    rows = source.chunks.map(_distinct) if has_states(top) else source.chunks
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
