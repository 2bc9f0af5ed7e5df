"""Freeing a fitted layer's columns to count towards every factor that they reflect."""

from dataclasses import replace

import numpy as np
import torch

from corexq.engine.tables.correlate import correlate
from corexq.engine.tables.cross_loadings import salient_edges
from corexq.engine.tables.measures import Relations, reliabilities_of
from corexq.engine.tables.pattern import FactorModel, with_several_parents
from corexq.engine.tables.quantified import Quantified
from corexq.fitted.description import Description
from corexq.fitted.factors import DiscreteFactors
from corexq.fitted.pattern import Pattern
from corexq.fitted.table import TableLayer
from corexq.inputs.sources import Source
from corexq.stream.sampling import DenseRows, rows_within_budget, sample

_MOST_ROWS = 100_000


def with_pattern(layer: TableLayer, source: Source, most: int | None, seed: int) -> TableLayer:
    """`source` has the rows as the layer reads them."""
    if most == 1 or not layer.n_factors:
        return layer
    factors, found = layer.factors, layer.description
    numbers = _quantifications(factors, found) if isinstance(factors, DiscreteFactors) else None
    rows = source.chunks.map(lambda c: DenseRows(factors.numbers(c, numbers), c.weights))
    values, weights = sample(
        rows, rows_within_budget(len(found.groups), _MOST_ROWS) * source.unit, seed
    )
    values = np.where(np.isnan(values).all(0), 0, values)
    low, high = np.nanquantile(values, [0.01, 0.99], axis=0)
    reach = np.where(high > low, high - low, np.inf)
    fences = np.stack([low - reach, high + reach])
    cells = np.ma.masked_invalid(values.clip(*fences))
    centres = np.asarray(np.ma.average(cells, 0, weights))
    scales = np.sqrt(np.ma.average((cells - centres) ** 2, 0, weights).data)
    pattern = Pattern(layer.congeneric(), centres, np.where(scales > 0, scales, 1), fences, numbers)

    data = Quantified.of(DenseRows(pattern.standardised(values), weights))
    # Scores are linear in these values, so it is their plain correlations that count.
    correlations = correlate(
        replace(data, hermite=data.hermite * [[1], [0]]), np.arange(len(scales))
    )
    model = with_several_parents(pattern.model, correlations, most).without_ridge(
        correlations.ridge
    )
    factors = replace(factors, pattern=replace(pattern, model=model))
    return replace(
        layer, factors=factors, description=_described(found, model, correlations.n_rows)
    )


def _quantifications(factors: DiscreteFactors, found: Description) -> np.ndarray:
    """An answer with no order, or out of it, has the value that its own factor gave it."""
    layer, column = factors.layer, factors.layer.layout.column.numpy()
    is_learned = (found.groups >= 0) & ~found.directed
    learned = layer.score_weights[:, 0].numpy() * found.keying[column]
    values = np.where(is_learned[column], learned, factors.level_values)
    is_binned = np.array(
        [c.kind == "continuous" and not c.answers for c in factors.encoder.codings]
    )
    return np.where(
        (is_binned & ~is_learned)[column] | (layer.layout.rank.numpy() == 0), np.nan, values
    )


def _described(found: Description, model: FactorModel, n_rows: float) -> Description:
    columns, factors, partials = salient_edges(model, found.groups, n_rows)
    signs = (np.sign(partials) * found.directed[columns]).astype(np.int64)
    errors = model.uncertainty.diagonal()
    own = np.take_along_axis(model.pattern @ model.between, found.groups[:, None].clip(min=0), 1)[
        :, 0
    ]
    correlations = (own / np.sqrt(1 - errors)[found.groups]).clip(-1, 1) * (found.groups >= 0)
    return found._replace(
        correlations=correlations,
        reliabilities=reliabilities_of(torch.tensor(errors), np.count_nonzero(model.pattern, 0)),
        relations=Relations(model.between, columns, factors, -np.log1p(-(partials**2)) / 2, signs),
    )
