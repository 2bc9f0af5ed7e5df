"""The saved state of layers that are fitted to tables."""

from dataclasses import replace

import numpy as np
import torch

from corexq.engine.back_ends.curves.curve import Curve
from corexq.engine.tables.gaussian.layer import GaussianLayer
from corexq.engine.tables.measures import Relations
from corexq.engine.tables.pattern import FactorModel
from corexq.engine.tables.states.layer import DiscreteLayer
from corexq.fitted.columns import Columns
from corexq.fitted.composite import Composite
from corexq.fitted.curves import CurvedFactor, Curves
from corexq.fitted.description import Description, PassiveLinks
from corexq.fitted.factors import DiscreteFactors, GaussianFactors
from corexq.fitted.file_format.norms import NORM_SHAPES, norms_from, norms_from_2, norms_state
from corexq.fitted.file_format.params import live_design, plain_design
from corexq.fitted.file_format.schema import (
    Content,
    Schema,
    check_shapes,
    layer_fields,
    layer_state,
    tensors,
)
from corexq.fitted.pattern import Pattern
from corexq.fitted.table import TableLayer
from corexq.inputs.table.answer_values import AnswerValues
from corexq.inputs.table.cells import Cells
from corexq.inputs.table.covariates import Adjustment, Covariate
from corexq.inputs.table.densities import Densities
from corexq.inputs.table.encoding import Coding, Encoder
from corexq.inputs.table.equating import Ladders
from corexq.inputs.table.margins import Margins
from corexq.inputs.table.multiple_choice import Question
from corexq.inputs.table.normal_scores import NumberReader

_TABLE_SHAPES = {
    "tcs": "factors",
    "description.groups": "usable < factors",
    "description.kinds": "usable",
    "description.mis": "factors usable",
    "description.correlations": "usable",
    "description.directed": "usable",
    "description.second": "usable < factors",
    "description.reliabilities": "factors",
    "passive.positions": "passive < columns",
    "passive.ordered": "passive",
    "passive.correlations": "passive factors",
    "composite.loadings": "columns",
    "composite.spreads": "factors",
    "pattern.coefficients": "usable factors",
    "pattern.between": "factors factors",
    "pattern.noises": "usable",
    "pattern.centres": "usable",
    "pattern.scales": "usable",
    "pattern.fences": "2 usable",
    "pattern.quantifications": "levels",
    "densities.places": "numbers < usable",
    "densities.sizes": "numbers",
    "densities.whole": "numbers",
    "densities.listed": "numbers",
    "densities.values": "bends",
    "densities.scores": "bends",
    "runners_up": "sizes usable",
    **NORM_SHAPES,
    "far": "2 columns",
    "adjustment.values": "rungs usable",
    "adjustment.pooled": "rungs usable",
    "adjustment.cuts": "rungs usable",
    "adjustment.effects": "terms usable",
    "adjustment.is_continuous": "usable",
    "relations.between": "factors factors",
    "relations.extra_columns": "edges < usable",
    "relations.extra_factors": "edges < factors",
    "relations.extra_mis": "edges",
    "relations.extra_signs": "edges",
}
_DISCRETE_SHAPES = {
    "codings": "usable",
    "layer.marginal": "levels 1",
    "layer.log_ratios": "levels states",
    "layer.log_priors": "factors states",
    "layer.score_weights": "levels 1",
    "layer.loadings": "usable",
    "layer.spreads": "factors",
    "level_values": "levels",
}
_CURVE_SHAPES = {
    "curve.chances": "members levels points",
    "curve.marginal": "members levels",
    "curve.prior": "points",
    "curve.places": "points",
}
_GAUSSIAN_SHAPES = {
    "numbers.knots": "knots usable",
    "numbers.scores": "knots usable",
    "numbers.mean": "columns",
    "numbers.scale": "columns",
    "layer.loadings": "usable",
    "layer.between": "factors factors",
}


def _table_state(table: TableLayer) -> Content:
    columns, found, related = table.columns, table.description, table.description.relations
    return layer_state(table) | {
        "columns": columns.names,
        "named": columns.are_named,
        "labels": columns.labels,
        "missing": list(columns.cells.missing),
        "strays": columns.cells.strays,
        "boxes": list(columns.cells.boxes),
        "far": columns.cells.far,
        "missing_found": columns.missing,
        "questions": [
            {
                "name": own.name,
                "separator": own.separator,
                "options": own.options,
                "missing": own.missing,
                "exclusive": own.exclusive,
            }
            for own in columns.questions
        ],
        "notes": columns.notes,
        "described": columns.described,
        "discounted": columns.discounted,
        "is_survey": columns.is_survey,
        "booleans": columns.booleans,
        "numbered": columns.numbered,
        "passive_means": columns.passive_means,
        "pattern": table.factors.pattern and _pattern_state(table.factors.pattern),
        "densities": table.densities and _densities_state(table.densities),
        "passive": {
            "positions": table.passive.positions,
            "ordered": table.passive.ordered,
            "correlations": table.passive.correlations,
        },
        "weighting": columns.weighting,
        "design": plain_design(columns.design),
        "set_aside": dict(sorted(columns.set_aside.items())),
        "description": {
            "groups": found.groups,
            "kinds": found.kinds,
            "mis": found.mis,
            "correlations": found.correlations,
            "directed": found.directed,
            "second": found.second,
            "reliabilities": found.reliabilities,
        },
        "norms": table.norms and norms_state(table.norms),
        "adjustment": table.adjustment and _adjustment_state(table.adjustment),
        "composite": table.composite
        and {"loadings": table.composite.loadings, "spreads": table.composite.spreads},
        "runners_up": found.runners_up,
        "relations": related
        and {
            "between": related.between,
            "extra_columns": related.extra_columns,
            "extra_factors": related.extra_factors,
            "extra_mis": related.extra_mis,
            "extra_signs": related.extra_signs,
        },
    }


def _columns(state: Content, shapes: dict[str, str], **lengths: int) -> Columns:
    """Also checks the shapes of every array."""
    n_columns = len(state["columns"])
    n_usable = n_columns - len(state["set_aside"])
    check_shapes(state, _TABLE_SHAPES | shapes, columns=n_columns, usable=n_usable, **lengths)
    return Columns(
        names=state["columns"],
        set_aside=state["set_aside"],
        cells=Cells(
            state["columns"], state["missing"], state["strays"], state["boxes"], state["far"]
        ),
        are_named=state["named"],
        labels=state["labels"],
        missing=state["missing_found"],
        weighting=state["weighting"],
        design=live_design(state.get("design")),
        questions=[
            Question(q["name"], q["separator"], q["options"], q["missing"], q["exclusive"])
            for q in state["questions"]
        ],
        notes=state["notes"],
        described=state["described"],
        discounted=state["discounted"],
        is_survey=state["is_survey"],
        booleans=state["booleans"],
        numbered=state["numbered"],
        passive_means=state["passive_means"],
    )


def _table(
    state: Content, columns: Columns, factors: DiscreteFactors | GaussianFactors
) -> TableLayer:
    passive, composite = state["passive"], state["composite"]
    return TableLayer(
        **layer_fields(state),
        columns=columns,
        factors=replace(factors, pattern=state["pattern"] and _pattern(state["pattern"])),
        description=_description(state),
        passive=PassiveLinks(passive["positions"], passive["ordered"], passive["correlations"]),
        adjustment=state["adjustment"] and _adjustment(state["adjustment"], columns),
        composite=composite and Composite(composite["loadings"], composite["spreads"]),
        densities=state["densities"] and _densities(state["densities"]),
        norms=state["norms"] and norms_from(state["norms"]),
    )


def _description(state: Content) -> Description:
    saved, related = state["description"], state["relations"]
    return Description(
        groups=saved["groups"],
        kinds=saved["kinds"],
        mis=saved["mis"],
        correlations=saved["correlations"],
        directed=saved["directed"],
        second=saved["second"],
        reliabilities=saved["reliabilities"],
        runners_up=state["runners_up"],
        relations=related
        and Relations(
            between=related["between"],
            extra_columns=related["extra_columns"],
            extra_factors=related["extra_factors"],
            extra_mis=related["extra_mis"],
            extra_signs=related["extra_signs"],
        ),
    )


def _pattern_state(own: Pattern) -> Content:
    return {
        "coefficients": own.model.pattern,
        "between": own.model.between,
        "noises": own.model.noises,
        "centres": own.centres,
        "scales": own.scales,
        "fences": own.fences,
        "quantifications": own.quantifications,
    }


def _pattern(saved: Content) -> Pattern:
    model = FactorModel(saved["coefficients"], saved["between"], saved["noises"])
    return Pattern(model, *(saved[k] for k in ("centres", "scales", "fences", "quantifications")))


def _densities_state(own: Densities) -> Content:
    kinds = {
        "places": own.places,
        "sizes": own.sizes,
        "whole": own.is_whole,
        "listed": own.is_listed,
    }
    return kinds | {"values": own.values, "scores": own.scores}


def _densities(saved: Content) -> Densities:
    if saved["sizes"].sum() != len(saved["values"]) or (saved["sizes"] < 2).any():
        raise ValueError("densities.sizes does not fit the knots")
    return Densities(
        *(saved[key] for key in ("places", "sizes", "whole", "listed", "values", "scores"))
    )


def _adjustment_state(adjustment: Adjustment) -> Content:
    return {
        "words": adjustment.answers.words,
        "covariates": [
            {"position": each.position, "keys": each.keys, "knots": each.knots}
            for each in adjustment.covariates
        ],
        "values": adjustment.ladders.values,
        "pooled": adjustment.ladders.pooled,
        "cuts": adjustment.ladders.cuts,
        "effects": adjustment.effects,
        "is_continuous": adjustment.is_continuous,
    }


def _adjustment(saved: Content, columns: Columns) -> Adjustment:
    covariates = [Covariate(c["position"], c["keys"], c["knots"]) for c in saved["covariates"]]
    answers = AnswerValues(columns.cells, columns.usable, saved["words"])
    ladders = Ladders(saved["values"], saved["pooled"], saved["cuts"])
    return Adjustment(answers, covariates, ladders, saved["effects"], saved["is_continuous"])


def _discrete_state(table: TableLayer) -> Content:
    factors = table.factors
    assert isinstance(factors, DiscreteFactors)
    layer = factors.layer
    return _table_state(table) | {
        "codings": _codings_state(factors.encoder),
        "curves": [
            {
                "factor": factor,
                "codings": _codings_state(encoder),
                "chances": curve.chances,
                "marginal": curve.marginal,
                "prior": curve.prior,
                "places": curve.places,
            }
            for factor, (_, encoder, curve) in factors.curves.factors.items()
        ],
        "layer": {
            "marginal": layer.marginal.numpy(),
            "log_ratios": layer.log_ratios.numpy(),
            "log_priors": layer.log_priors.numpy(),
            "score_weights": layer.score_weights.numpy(),
            "loadings": None if layer.loadings is None else layer.loadings.numpy(),
            "spreads": None if layer.spreads is None else layer.spreads.numpy(),
        },
        "level_values": factors.level_values,
    }


def _codings_state(encoder: Encoder) -> list[Content]:
    return [
        {
            "position": coding.position,
            "kind": coding.kind,
            "implicit": coding.implicit,
            "values": coding.values,
            "answers": coding.answers,
            "levels": coding.levels,
            "open_ends": coding.open_ends,
        }
        for coding in encoder.codings
    ]


def _codings(state: Content) -> list[Coding]:
    return [
        Coding(
            position=saved["position"],
            kind=saved["kind"],
            implicit=saved["implicit"],
            values=saved["values"],
            answers=saved["answers"],
            levels=saved["levels"],
            open_ends=saved["open_ends"],
        )
        for saved in state["codings"]
    ]


def _curved_factor(saved: Content, groups: np.ndarray, cells: Cells) -> CurvedFactor:
    columns, codings = np.flatnonzero(groups == saved["factor"]), _codings(saved)
    n_levels = max(coding.n_levels for coding in codings) + 1
    check_shapes({"curve": saved}, _CURVE_SHAPES, members=len(columns), levels=n_levels)
    curve = Curve(saved["chances"], saved["marginal"], saved["prior"], saved["places"])
    return CurvedFactor(columns, Encoder(cells, codings), curve)


def _discrete(state: Content) -> TableLayer:
    codings, groups = _codings(state), state["description"]["groups"]
    n_levels = sum(coding.n_levels + 1 for coding in codings)
    columns = _columns(state, _DISCRETE_SHAPES, levels=n_levels)
    encoder, arrays = Encoder(columns.cells, codings), tensors(state["layer"])
    curves = {own["factor"]: _curved_factor(own, groups, columns.cells) for own in state["curves"]}
    layer = DiscreteLayer(
        layout=encoder.layout,
        parents=torch.from_numpy(groups),
        marginal=arrays["marginal"],
        log_ratios=arrays["log_ratios"],
        log_priors=arrays["log_priors"],
        tcs=torch.from_numpy(state["tcs"]),
        score_weights=arrays["score_weights"],
        loadings=arrays.get("loadings"),
        spreads=arrays.get("spreads"),
    )
    factors = DiscreteFactors(encoder, layer, state["level_values"], Curves(curves))
    return _table(state, columns, factors)


def _gaussian_state(table: TableLayer) -> Content:
    assert isinstance(table.factors, GaussianFactors)
    reader, layer = table.factors.reader, table.factors.layer
    return _table_state(table) | {
        "numbers": {
            "knots": reader.margins.values,
            "scores": reader.margins.scores,
            "mean": reader.mean,
            "scale": reader.scale,
        },
        "layer": {"loadings": layer.loadings.numpy(), "between": layer.between.numpy()},
        "equates": layer.equates,
    }


def _gaussian(state: Content) -> TableLayer:
    columns = _columns(state, _GAUSSIAN_SHAPES)
    saved, arrays = state["numbers"], tensors(state["layer"])
    margins = Margins(saved["knots"], saved["scores"])
    reader = NumberReader(columns.cells, columns.usable, margins, saved["mean"], saved["scale"])
    parents = torch.from_numpy(state["description"]["groups"])
    layer = GaussianLayer(parents, arrays["loadings"], arrays["between"], state["equates"])
    return _table(state, columns, GaussianFactors(reader, layer))


def _from_1(state: Content) -> None:
    """Version 1 has no relations and no other sizes, and its scores shrink with gaps."""
    n_usable = len(state["description"]["groups"])
    state |= {"relations": None, "runners_up": np.empty((0, n_usable), np.int64), "equates": False}
    state |= {"norms": None, "adjustment": None, "curves": []}
    # It did not note which columns held a code.
    codes = {
        name: [*state["missing"], *state["strays"].get(str(name), ())] for name in state["columns"]
    }
    state |= {"boxes": [], "missing_found": {name: own for name, own in codes.items() if own}}
    state["passive"] = PassiveLinks.none(len(state["tcs"]))._asdict()
    state["layer"] = {"loadings": None, "spreads": None} | state["layer"]


def _from_2(state: Content) -> None:
    state["composite"] = None  # an upper layer goes on scoring from the states below it
    state["norms"] = state["norms"] and norms_from_2(state["norms"], _description(state))
    # It has no multiple choices, and did not note why it read a column as it did.
    state |= {"questions": [], "notes": {}, "described": {}, "discounted": (0, 0)}
    state |= {
        "far": None,
        "is_survey": True,
        "booleans": (),
        "numbered": (),
        "passive_means": {},
        "densities": None,
        "pattern": None,
    }


DISCRETE = Schema(_discrete_state, _discrete, {1: _from_1, 2: _from_2})
GAUSSIAN = Schema(_gaussian_state, _gaussian, {1: _from_1, 2: _from_2})
