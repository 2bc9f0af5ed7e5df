"""A model's parameters as plain values, and back."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Set
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from corexq.common.missing import MissingCodes
from corexq.estimators import resolve_estimator
from corexq.fitted.file_format.schema import Content
from corexq.inputs.design import Design, check_model_design
from corexq.inputs.table.pair_scores import NOT_SAVED
from corexq.inputs.text.embeddings import located

_DESIGN_KEYS = "weight", "strata", "cluster", "replicates", "method", "rho"
_VECTORIZERS = {"CountVectorizer": CountVectorizer, "TfidfVectorizer": TfidfVectorizer}


def plain_params(params: Content) -> Content:
    params = params | {"device": "cpu"}  # so that it opens on any machine
    if not isinstance(params["random_state"], Integral):
        params["random_state"] = None
    if params.get("missing") is not None and not np.isscalar(params["missing"]):
        params["missing"] = MissingCodes.of(params["missing"]).as_option()
    writers = {
        "anchors": _plain,
        "barred": _plain,
        "passive": _plain,
        "embedder": _plain_embedder,
        "stop_words": _plain,
        "given": _plain,
        "text": lambda text: text if isinstance(text, Mapping) else _plain(text),
        "groups": _plain,
        "design": plain_design,
        "mi_estimator": _plain_estimator,
        "vectorizer": plain_vectorizer,
    }
    return params | {name: write(params[name]) for name, write in writers.items() if name in params}


def live_params(params: Content) -> Content:
    params = dict(params)
    if isinstance(saved := params.get("mi_estimator"), dict):
        params["mi_estimator"] = type(resolve_estimator(saved["name"]))(**saved["settings"])
    if "design" in params:
        params["design"] = live_design(params["design"])
    if "vectorizer" in params:
        params["vectorizer"] = live_vectorizer(params["vectorizer"])
    return params


def plain_design(design: Design | None) -> Content | None:
    return None if design is None else {key: _plain(getattr(design, key)) for key in _DESIGN_KEYS}


def live_design(saved: Content | None) -> Design | None:
    design = Design(**saved) if saved else None
    check_model_design(design)
    return design


def _plain(words: Any) -> Any:
    """Any nesting of collections of words, as dicts and lists."""
    if isinstance(words, Mapping):
        return {key: _plain(value) for key, value in words.items()}
    if isinstance(words, str) or not isinstance(words, Iterable):
        return words
    return sorted(words) if isinstance(words, Set) else [_plain(word) for word in words]


def _plain_embedder(embedder: Any) -> str | None:
    """An object is code, so it is left out. It can be set again after loading."""
    return located(embedder) if isinstance(embedder, str | os.PathLike) else None


def _plain_estimator(option: Any) -> Any:
    """A name as it is, a built-in estimator as its name and settings, and any other as a note."""
    if option is None or isinstance(option, str):
        return option
    kind = option if isinstance(option, type) else type(option)
    if kind.__module__.startswith("corexq.") and dataclasses.is_dataclass(kind):
        estimator = resolve_estimator(option)
        names = [field.name for field in dataclasses.fields(kind) if field.name != "device"]
        settings = {name: getattr(estimator, name) for name in names}
        if not any(map(callable, settings.values())):
            return {"name": estimator.name, "settings": settings}
    return kind.__name__ + NOT_SAVED


def plain_vectorizer(own: Any) -> Content | None:
    """The user's vectoriser, without its fit."""
    if own is None:
        return None
    settings = {name: value for name, value in own.get_params().items() if name != "dtype"}
    code = [name for name, value in settings.items() if callable(value)]
    if code or type(own) not in _VECTORIZERS.values() or settings.pop("input") != "content":
        cause = f"the vectorizer's {' and '.join(code)}" if code else repr(own)
        raise ValueError(
            f"A model file holds no code, so it cannot hold {cause}. "
            "Prepare the texts beforehand, or fit to the vectorizer's matrix and vocabulary."
        )
    words = {name: _plain(settings[name]) for name in ("stop_words", "vocabulary")}
    return {"class": type(own).__name__, "settings": settings | words}


def live_vectorizer(saved: Content | None) -> Any:
    # Whatever a file says, documents are never taken for names of files to open.
    return saved and _VECTORIZERS[saved["class"]](**saved["settings"] | {"input": "content"})
