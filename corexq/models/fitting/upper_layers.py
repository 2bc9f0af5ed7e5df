"""Fitting the layers of a tree above its first."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from corexq.analysis.states import has_states
from corexq.analysis.structure import loadings
from corexq.engine.correlated.hierarchy import Factors, parents_above
from corexq.engine.topics.subjects import Subjects
from corexq.fitted.branches import SubjectLayer
from corexq.fitted.layer import Layer, Trace
from corexq.fitted.table import TableLayer
from corexq.fitted.topics import Topics
from corexq.inputs.sources import Chunk, Source
from corexq.models.fitting.factors import fit_factors
from corexq.models.fitting.options import TableOptions
from corexq.models.fitting.screening import plain_profiles
from corexq.models.fitting.table import warn_if_short
from corexq.stream.rows import Rows
from corexq.stream.sampling import DenseRows, merged


def fit_layers_above(
    first: Layer, source: Source, plan: Sequence[Any], usual: TableOptions
) -> Iterator[tuple[Layer, TableOptions]]:
    """Each layer from the bottom up, with the options that it was fitted by.

    `source` has the rows as `first` reads them. `plan` has each layer's options, or its size with
    the rest as in `usual`. A last "auto" adds layers for as long as they explain something.
    """
    # Upper layers have few parameters, so a long table's pilot is enough for them.
    if source.chunks.whole:
        source = replace(source, chunks=Rows(source.chunks.read))
    layers, upper, kind = [first], list(plan), _kind_above_first(first)
    while upper and _n_live(below := layers[-1]) > 1:
        is_open = upper == ["auto"]
        options = _options("auto" if is_open else upper.pop(0), kind, usual)
        decided = _domains(layers, options)
        if is_open and decided is not None and (decided[0] < 0).all():
            break
        source = _rows_above(source, below)
        layer: Layer
        if options.kind == "subjects":
            layer = _subject_layer(layers, options.size)
        else:
            profiles = plain_profiles(source, below.names, options)
            layer = fit_factors(source, below.names, profiles, options, decided)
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


def _domains(layers: list[Layer], above: TableOptions) -> tuple[np.ndarray, np.ndarray] | None:
    """The parents and signs of the top layer's factors, if the first layer's correlations tell."""
    first = layers[0]
    if not isinstance(first, TableLayer) or above.mi_estimator is not None:
        return None
    found = first.description.relations
    if found is None or not found.on_lines:
        return None
    composites = np.eye(first.n_factors)
    for layer in layers[1:]:
        signs = np.where(loadings(layer)["correlation"] < 0, -1, 1)[:, None]
        composites = composites @ (signs * (layer.groups[:, None] == np.arange(layer.n_factors)))
    sizes, reliabilities = np.bincount(first.groups + 1)[1:], first.description.reliabilities
    factors = Factors(found.between, found.n_rows, sizes, reliabilities)
    return parents_above(factors, composites, above.size)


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
