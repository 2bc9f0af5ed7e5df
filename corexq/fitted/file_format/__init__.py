"""Every key of the model file, and the upgrade from each released version.

Keys are literal, so no name in the code is part of the format. `docs/model-file.md` describes it,
and `files/archive.py` holds the encoding.
"""

import os
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from corexq.files.archive import read_archive, write_archive
from corexq.fitted.file_format.params import live_params, plain_params
from corexq.fitted.file_format.schema import Content
from corexq.fitted.file_format.tables import DISCRETE, GAUSSIAN
from corexq.fitted.file_format.topics import SUBJECTS, TOPICS
from corexq.fitted.layer import Layer

Built = TypeVar("Built")

# By kind of model, its "class" in the file.
_CLASSES = {
    "discrete": "CorEx",
    "branches": "Branches",
    "gaussian": "LinearCorEx",
    "topics": "TopicModel",
    "subjects": "SubjectBranches",
    "tree": "CorExTree",
}
_KINDS = {name: kind for kind, name in _CLASSES.items()}
_SCHEMAS = {
    "discrete": DISCRETE,
    "branches": DISCRETE,
    "gaussian": GAUSSIAN,
    "topics": TOPICS,
    "subjects": SUBJECTS,
}


class Record(NamedTuple):
    """A model as the file holds it."""

    kind: str
    params: Content  # among a tree's `layers`, a configured model is a record with no fit
    fit: "Layer | list[Record] | None"  # a tree's is a record for each layer


def write_model(path: str | os.PathLike[str], record: Record, reading: Mapping[str, Any]) -> None:
    write_archive(path, _content(record) | {"reading": dict(reading)})


def read_model(
    path: str | os.PathLike[str], build: Callable[[Record], Built]
) -> tuple[Built, Content]:
    """What `build` makes of the file's record, and how a command read the model's data."""
    content, version = read_archive(path)
    try:
        return build(_record(content, version)), content.get("reading", {})
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} does not hold a whole corexq model: {cause}.") from error


def _content(record: Record) -> Content:
    params, state = plain_params(record.params), None
    if isinstance(specs := params.get("layers"), tuple):
        params["layers"] = tuple(_content(s) if isinstance(s, Record) else s for s in specs)
    if isinstance(record.fit, list):
        state = {"layers": list(map(_content, record.fit))}
    elif record.fit is not None:
        state = _SCHEMAS[record.kind].write(record.fit)
    return {"class": _CLASSES[record.kind], "params": params, "state": state}


def _record(content: Content, version: int) -> Record:
    kind, params, state = _KINDS[content["class"]], live_params(content["params"]), content["state"]
    specs = params["layers"] if isinstance(params.get("layers"), tuple) else ()
    if specs:
        params["layers"] = tuple(_record(s, version) if isinstance(s, dict) else s for s in specs)
    if state is None:
        return Record(kind, params, None)
    if kind == "tree":
        if version == 1:
            _mark_branches(state["layers"], specs)
        return Record(kind, params, [_record(layer, version) for layer in state["layers"]])
    schema = _SCHEMAS[kind]
    for step in sorted(schema.upgrades):
        if step >= version:
            schema.upgrades[step](state)
    return Record(kind, params, schema.read(state))


def _mark_branches(layers: list[Content], specs: tuple[Any, ...]) -> None:
    """Version 1 called the layers that a tree put above topics "CorEx"."""
    for depth, (below, layer) in enumerate(pairwise(layers), 1):
        is_users_own = depth < len(specs) and isinstance(specs[depth], dict)
        is_root = layer["params"]["n_factors"] == 1
        if below["class"] in ("TopicModel", "Branches") and not is_users_own and not is_root:
            layer["class"] = "Branches"
