"""The saved state of layers that are fitted to tables."""

from typing import Any

import numpy as np
import torch

from corexq.analysis.items import Moments
from corexq.engine.curves.curve import Curve
from corexq.engine.discrete.layer import DiscreteLayer
from corexq.engine.gaussian.layer import GaussianLayer
from corexq.engine.structure.measures import Relations
from corexq.inputs.table.answer_values import AnswerValues
from corexq.inputs.table.cells import Cells
from corexq.inputs.table.covariates import Adjustment, Covariate
from corexq.inputs.table.encoding import Coding, Encoder
from corexq.inputs.table.equating import Ladders
from corexq.inputs.table.margins import Margins
from corexq.inputs.table.normal_scores import NumberReader
from corexq.models.curves import CurvedFactor, Curves
from corexq.models.description import Description
from corexq.models.norms import Norms
from corexq.models.persistence.schema import (
    Content,
    Kind,
    check_shapes,
    layer_state,
    restore_layer,
    tensors,
)
from corexq.models.screened import PassiveLinks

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
    "runners_up": "sizes usable",
    "norms.counts": "usable usable",
    "norms.means": "usable",
    "norms.covariance": "usable usable",
    "norms.is_range": "usable",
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
_LINEAR_SHAPES = {
    "numbers.knots": "knots usable",
    "numbers.scores": "knots usable",
    "numbers.mean": "columns",
    "numbers.scale": "columns",
    "layer.loadings": "usable",
    "layer.between": "factors factors",
}


def _table_state(model: Any) -> Content:
    found, related = model._description, model._description.relations
    return layer_state(model) | {
        "columns": model.columns_,
        "named": model._is_named,
        "labels": model.labels_,
        "missing": list(model._cells.missing),
        "strays": model._cells.strays,
        "boxes": list(model._cells.boxes),
        "missing_found": model.missing_,
        "passive": {
            "positions": model._passive.positions,
            "ordered": model._passive.ordered,
            "correlations": model._passive.correlations,
        },
        "weighting": model._weighting,
        "set_aside": model._set_aside_by_position(),
        "description": {
            "groups": found.groups,
            "kinds": found.kinds,
            "mis": found.mis,
            "correlations": found.correlations,
            "directed": found.directed,
            "second": found.second,
            "reliabilities": found.reliabilities,
        },
        "norms": model._norms and _norms_state(model._norms),
        "adjustment": model._adjustment and _adjustment_state(model._adjustment),
        "runners_up": found.runners_up,
        "relations": related
        and {
            "between": related.between,
            "n_rows": related.n_rows,
            "on_lines": related.on_lines,
            "extra_columns": related.extra_columns,
            "extra_factors": related.extra_factors,
            "extra_mis": related.extra_mis,
            "extra_signs": related.extra_signs,
        },
    }


def _restore_table(model: Any, state: Content, shapes: dict[str, str], **lengths: int) -> None:
    n_columns = len(state["columns"])
    n_usable = n_columns - len(state["set_aside"])
    check_shapes(state, _TABLE_SHAPES | shapes, columns=n_columns, usable=n_usable, **lengths)
    restore_layer(model, state)
    saved, related = state["description"], state["relations"]
    found = Description(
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
            n_rows=related["n_rows"],
            on_lines=related["on_lines"],
            extra_columns=related["extra_columns"],
            extra_factors=related["extra_factors"],
            extra_mis=related["extra_mis"],
            extra_signs=related["extra_signs"],
        ),
    )
    model._describe(state["columns"], state["set_aside"], found)
    model.labels_, model._weighting = state["labels"], state["weighting"]
    model._cells = Cells(state["columns"], state["missing"], state["strays"], state["boxes"])
    model._norms = state["norms"] and _norms(state["norms"])
    model._adjustment = state["adjustment"] and _adjustment(state["adjustment"], model)
    model.missing_, passive = state["missing_found"], state["passive"]
    model._passive = PassiveLinks(passive["positions"], passive["ordered"], passive["correlations"])
    if state["named"]:
        model.feature_names_in_ = np.array([str(name) for name in model.columns_], dtype=object)


def _norms_state(norms: Norms) -> Content:
    return {
        "counts": norms.moments.counts,
        "means": norms.moments.means,
        "covariance": norms.moments.covariance,
        "usual_run": norms.usual_run,
        "choices": norms.choices,
        "is_range": norms.is_range,
    }


def _norms(saved: Content) -> Norms:
    moments = Moments(saved["counts"], saved["means"], saved["covariance"])
    return Norms(moments, saved["usual_run"], saved["choices"], saved["is_range"])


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


def _adjustment(saved: Content, model: Any) -> Adjustment:
    covariates = [Covariate(c["position"], c["keys"], c["knots"]) for c in saved["covariates"]]
    answers = AnswerValues(model._cells, model._usable, saved["words"])
    ladders = Ladders(saved["values"], saved["pooled"], saved["cuts"])
    return Adjustment(answers, covariates, ladders, saved["effects"], saved["is_continuous"])


def _discrete_state(model: Any) -> Content:
    layer = model._layer
    return _table_state(model) | {
        "codings": _codings_state(model._encoder),
        "curves": [
            {
                "factor": factor,
                "codings": _codings_state(encoder),
                "chances": curve.chances,
                "marginal": curve.marginal,
                "prior": curve.prior,
                "places": curve.places,
            }
            for factor, (_, encoder, curve) in model._curves.factors.items()
        ],
        "layer": {
            "marginal": layer.marginal.numpy(),
            "log_ratios": layer.log_ratios.numpy(),
            "log_priors": layer.log_priors.numpy(),
            "score_weights": layer.score_weights.numpy(),
            "loadings": None if layer.loadings is None else layer.loadings.numpy(),
            "spreads": None if layer.spreads is None else layer.spreads.numpy(),
        },
        "level_values": model._level_values,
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


def _curved_factor(saved: Content, model: Any) -> CurvedFactor:
    columns, codings = np.flatnonzero(model._description.groups == saved["factor"]), _codings(saved)
    n_levels = max(coding.n_levels for coding in codings) + 1
    check_shapes({"curve": saved}, _CURVE_SHAPES, members=len(columns), levels=n_levels)
    curve = Curve(saved["chances"], saved["marginal"], saved["prior"], saved["places"])
    return CurvedFactor(columns, Encoder(model._cells, codings), curve)


def _restore_discrete(model: Any, state: Content) -> None:
    codings = _codings(state)
    n_levels = sum(coding.n_levels + 1 for coding in codings)
    _restore_table(model, state, _DISCRETE_SHAPES, levels=n_levels)
    model._encoder, model._level_values = (
        Encoder(model._cells, codings),
        state["level_values"],
    )
    curves = state["curves"]
    model._curves = Curves({saved["factor"]: _curved_factor(saved, model) for saved in curves})
    arrays = tensors(state["layer"])
    model._layer = DiscreteLayer(
        layout=model._encoder.layout,
        parents=torch.from_numpy(state["description"]["groups"]),
        marginal=arrays["marginal"],
        log_ratios=arrays["log_ratios"],
        log_priors=arrays["log_priors"],
        tcs=torch.from_numpy(state["tcs"]),
        score_weights=arrays["score_weights"],
        loadings=arrays.get("loadings"),
        spreads=arrays.get("spreads"),
    )


def _linear_state(model: Any) -> Content:
    reader, layer = model._reader, model._layer
    return _table_state(model) | {
        "numbers": {
            "knots": reader.margins.values,
            "scores": reader.margins.scores,
            "mean": reader.mean,
            "scale": reader.scale,
        },
        "layer": {"loadings": layer.loadings.numpy(), "between": layer.between.numpy()},
        "equates": layer.equates,
    }


def _restore_linear(model: Any, state: Content) -> None:
    _restore_table(model, state, _LINEAR_SHAPES)
    saved, arrays = state["numbers"], tensors(state["layer"])
    margins = Margins(saved["knots"], saved["scores"])
    model._reader = NumberReader(
        model._cells, model._usable, margins, saved["mean"], saved["scale"]
    )
    parents = torch.from_numpy(state["description"]["groups"])
    model._layer = GaussianLayer(parents, arrays["loadings"], arrays["between"], state["equates"])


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


DISCRETE = Kind("corexq.models.corex:CorEx", _discrete_state, _restore_discrete, {1: _from_1})
LINEAR = Kind("corexq.models.linear:LinearCorEx", _linear_state, _restore_linear, {1: _from_1})
