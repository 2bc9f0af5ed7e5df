"""Every key of the model file, and the upgrade from each released version.

Keys are literal, so no name in the code is part of the format. `docs/model-file.md` describes it,
and `files/archive.py` holds the encoding.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import pairwise
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from corexq.files.archive import read_archive, write_archive
from corexq.fitted.file_format.params import live_params, plain_params
from corexq.fitted.file_format.schema import Content, check_shapes
from corexq.fitted.file_format.tables import DISCRETE, GAUSSIAN
from corexq.fitted.file_format.topics import SUBJECTS, TOPICS
from corexq.fitted.layer import Layer
from corexq.fitted.topic_links import TopicLinks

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
_LINK_KEYS = "ids", "shares", "n", "factors", "effects", "margins"


class Record(NamedTuple):
    """A model as the file holds it."""

    kind: str
    params: Content  # among a tree's `layers`, a configured model is a record with no fit
    fit: "Layer | list[Record] | None"  # a tree's is a record for each layer
    topics: Mapping[Any, "Record"] = MappingProxyType({})  # a tree's, by column of comments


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
    params = plain_params(record.params)
    state: Content | None = None
    if isinstance(specs := params.get("layers"), tuple):
        params["layers"] = tuple(_content(s) if isinstance(s, Record) else s for s in specs)
    if isinstance(text := params.get("text"), Mapping):
        params["text"] = {c: _content(s) if isinstance(s, Record) else s for c, s in text.items()}
    if isinstance(record.fit, list):
        state = {"layers": list(map(_content, record.fit))}
        if links := getattr(record.fit[0].fit, "topic_links", None):
            state["topics"] = {column: _content(own) for column, own in record.topics.items()}
            state["topic_links"] = dict(zip(_LINK_KEYS, links, strict=True))
    elif record.fit is not None:
        state = _SCHEMAS[record.kind].write(record.fit)
    return {"class": _CLASSES[record.kind], "params": params, "state": state}


def _record(content: Content, version: int) -> Record:
    kind, params, state = _KINDS[content["class"]], live_params(content["params"]), content["state"]
    specs = params["layers"] if isinstance(params.get("layers"), tuple) else ()
    if specs:
        params["layers"] = tuple(_record(s, version) if isinstance(s, dict) else s for s in specs)
    if isinstance(text := params.get("text"), dict):
        params["text"] = {
            c: _record(s, version) if isinstance(s, dict) else s for c, s in text.items()
        }
    if state is None:
        return Record(kind, params, None)
    if kind == "tree":
        if version == 1:
            _mark_branches(state["layers"], specs)
        layers = [_record(layer, version) for layer in state["layers"]]
        topics = {column: _record(own, version) for column, own in state.get("topics", {}).items()}
        if topics:
            layers[0] = layers[0]._replace(fit=_with_links(layers[0].fit, state["topic_links"]))
        return Record(kind, params, layers, topics)
    schema = _SCHEMAS[kind]
    for step in sorted(schema.upgrades):
        if step >= version:
            schema.upgrades[step](state)
    return Record(kind, params, schema.read(state))


def _with_links(layer: Any, saved: Content) -> Layer:
    shapes = dict.fromkeys(_LINK_KEYS, "topics") | {"factors": "topics < factors"}
    check_shapes(saved, shapes, factors=layer.n_factors)
    return replace(layer, topic_links=TopicLinks(*(saved[key] for key in _LINK_KEYS)))


def _mark_branches(layers: list[Content], specs: tuple[Any, ...]) -> None:
    """Version 1 called the layers that a tree put above topics "CorEx"."""
    for depth, (below, layer) in enumerate(pairwise(layers), 1):
        is_users_own = depth < len(specs) and isinstance(specs[depth], dict)
        is_root = layer["params"]["n_factors"] == 1
        if below["class"] in ("TopicModel", "Branches") and not is_users_own and not is_root:
            layer["class"] = "Branches"
