"""What an upper layer of a tree gets from those below it: its rows and its groups."""

from dataclasses import replace
from typing import Any

import numpy as np

from corexq.common.options import size_option
from corexq.engine.correlated.hierarchy import Factors, parents_above
from corexq.inputs.sources import Chunk, Source
from corexq.models.base import FactorModel
from corexq.models.corex import CorEx
from corexq.models.tabular import TableModel
from corexq.stream.sampling import DenseRows, merged


def n_live(layer: Any) -> int:
    """A dead topic's TC is 0. So is that of a factor that passes upward alone, but it counts."""
    return layer.n_factors_ if isinstance(layer, TableModel) else int((layer.tcs_ != 0).sum())


def domains(layers: list[Any], above: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """The parents and signs of the top layer's factors, if the first layer's correlations tell."""
    first = layers[0]
    if not isinstance(first, TableModel) or above.get_params().get("mi_estimator") is not None:
        return None
    found = first._description.relations
    if found is None or not found.on_lines:
        return None
    composites = np.eye(first.n_factors_)
    for layer in layers[1:]:
        signs = np.where(layer.loadings()["correlation"] < 0, -1, 1)[:, None]
        composites = composites @ (signs * (layer.groups_[:, None] == np.arange(layer.n_factors_)))
    size = size_option("n_factors", above.n_factors)
    sizes, reliabilities = np.bincount(first.groups_ + 1)[1:], first._description.reliabilities
    return parents_above(
        Factors(found.between, found.n_rows, sizes, reliabilities), composites, size
    )


def rows_above(source: Source, layer: FactorModel) -> Source:
    """The rows that the next layer is fitted to."""
    source = source.map(layer._upward, np.empty((0, layer.n_factors_)))
    # States come in few patterns, and a row of weight 2 is as good as two.
    rows = source.chunks.map(_distinct) if isinstance(layer, CorEx) else source.chunks
    return replace(source, chunks=rows.kept())


def _distinct(chunk: Chunk) -> Chunk:
    return Chunk(*merged(DenseRows(chunk.data, chunk.weights), 0), None)
