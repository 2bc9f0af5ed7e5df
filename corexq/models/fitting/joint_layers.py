"""The layers above a table's first, as frozen values, from the fit that they shared with it."""

from collections.abc import Iterator

import numpy as np

from corexq.engine.tables.correlate import PairSums
from corexq.engine.tables.states.upper_readout import read_out_above
from corexq.fitted.columns import Columns
from corexq.fitted.composite import Composite
from corexq.fitted.description import Description, PassiveLinks
from corexq.fitted.factors import DiscreteFactors, known_scores
from corexq.fitted.layer import Trace
from corexq.fitted.table import TableLayer
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.cells import Cells
from corexq.inputs.table.encoding import Coding, Encoder
from corexq.models.fitting.factors import Found


def joint_layers(first: TableLayer, fit: Found, source: Source) -> Iterator[TableLayer]:
    """`source` has the rows as `first` reads them."""
    if not (upper := fit.upper) or not upper.branches:
        return
    below, factors = first, first.factors
    assert isinstance(factors, DiscreteFactors)
    sums = fit.score_pairs
    if sums is None or factors.pattern or factors.curves.factors:  # these give other scores
        sums = source.chunks.sum(_pair_sums, factors)
    for level, found in enumerate(
        read_out_above(factors.layer, *upper, sums.shrunk(), sums.n_rows)
    ):
        layer, names = found.layer, below.names
        cells, states = Cells(names, [-1]), tuple(map(float, range(factors.n_states)))
        codings = [
            Coding(c, "ordinal", 1, states, (), (), (False, False)) for c in range(len(names))
        ]
        places = layer.layout.rank.double().numpy()
        factors = DiscreteFactors(Encoder(cells, codings), layer, places, device=factors.device)
        groups, no_others = layer.parents.numpy(), np.empty((0, len(names)), np.int64)
        assert layer.spreads is not None
        below = TableLayer(
            tcs=layer.tcs.numpy(),
            trace=Trace.of([float(layer.tcs.sum())], first.trace.converged, None),
            prefix=f"layer{level + 2}_factor",
            columns=Columns(names, {}, cells),
            factors=factors,
            description=Description(
                groups, ["ordinal"] * len(names), *found.measures, found.relations, no_others
            ),
            passive=PassiveLinks.none(len(layer.tcs)),
            composite=Composite(found.loadings, layer.spreads.numpy()),
        )
        yield below


def _pair_sums(chunk: Chunk, factors: DiscreteFactors) -> PairSums:
    return PairSums.of(known_scores(*factors.scores_and_errors(chunk)), chunk.weights)
