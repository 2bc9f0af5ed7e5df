"""Saving and loading: every key of the model file, and the upgrade from each released version.

Keys are literal, so no name in the code is part of the format. `docs/model-file.md` describes it,
and `files/archive.py` holds the encoding.
"""

import os
from itertools import pairwise
from pkgutil import resolve_name
from typing import Any

from sklearn.base import BaseEstimator, clone

from corexq.files.archive import read_archive, write_archive
from corexq.models.persistence.params import live_params, plain_params
from corexq.models.persistence.schema import Content, Kind
from corexq.models.persistence.tables import DISCRETE, LINEAR
from corexq.models.persistence.topics import SUBJECT_BRANCHES, TOPICS


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : str or path
        The file. Nothing in it is ever run as code.

    Returns
    -------
    CorEx, LinearCorEx, TopicModel or CorExTree

    Examples
    --------
    >>> import tempfile
    >>> import corexq as cq
    >>> table, _ = cq.datasets.gaussian_groups(3)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     cq.CorEx().fit(table).save(f"{folder}/model.corexq")
    ...     cq.load(f"{folder}/model.corexq").n_factors_
    3
    """
    content, version = read_archive(path)
    try:
        model = _model(content, version)
        model._reading = content.get("reading", {})
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} does not hold a whole corexq model: {cause}.") from error
    return model


def save(model: Any, path: str | os.PathLike[str]) -> None:
    write_archive(path, _content(model) | {"reading": model._reading})


def _content(model: Any, fitted: bool = True) -> Content:
    homes = [f"{kind.__module__}:{kind.__name__}" for kind in type(model).__mro__]
    name = next(name for home in homes for name, kind in _KINDS.items() if kind.home == home)
    params = plain_params(model)
    if isinstance(params.get("layers"), list | tuple):
        params["layers"] = tuple(
            _content(clone(spec), fitted=False) if isinstance(spec, BaseEstimator) else spec
            for spec in params["layers"]
        )
    return {"class": name, "params": params, "state": _KINDS[name].write(model) if fitted else None}


def _model(content: Content, version: int) -> Any:
    kind, params, state = _KINDS[content["class"]], live_params(content["params"]), content["state"]
    if isinstance(specs := params.get("layers"), tuple):
        params["layers"] = tuple(_model(s, version) if isinstance(s, dict) else s for s in specs)
    model = resolve_name(kind.home)(**params)
    if state is None:
        return model
    for step in sorted(kind.upgrades):
        if step >= version:
            kind.upgrades[step](state)
    if "layers" in state:
        if version == 1:
            _mark_branches(state["layers"], specs if isinstance(specs, tuple) else ())
        state = {"layers": [_model(layer, version) for layer in state["layers"]]}
    kind.restore(model, state)
    return model


def _tree_state(model: Any) -> Content:
    model._check_branches()
    return {"layers": [_content(layer) for layer in model.layers_]}


def _restore_tree(model: Any, state: Content) -> None:
    for below, above in pairwise(state["layers"]):
        if below.n_factors_ != above.n_features_in_:
            raise ValueError("a layer's columns are not the factors below it")
    model._set_layers(state["layers"])


def _mark_branches(layers: list[Content], specs: tuple[Any, ...]) -> None:
    """Version 1 called the layers that a tree put above topics "CorEx"."""
    for depth, (below, layer) in enumerate(pairwise(layers), 1):
        is_users_own = depth < len(specs) and isinstance(specs[depth], dict)
        is_root = layer["params"]["n_factors"] == 1
        if below["class"] in ("TopicModel", "Branches") and not is_users_own and not is_root:
            layer["class"] = "Branches"


_KINDS = {
    "CorEx": DISCRETE,
    "Branches": DISCRETE._replace(home="corexq.models.branches:Branches"),
    "LinearCorEx": LINEAR,
    "TopicModel": TOPICS,
    "SubjectBranches": SUBJECT_BRANCHES,
    "CorExTree": Kind("corexq.models.stack:CorExTree", _tree_state, _restore_tree, {}),
}
