"""Opening a saved model."""

import os
from typing import Any

import corexq
from corexq.files.archive import read_archive

_CLASSES = ("CorEx", "CorExTree", "LinearCorEx", "TopicModel")


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. Nothing in the file is ever run as code."""
    content = read_archive(path)
    try:
        return unpacked(content)
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{path} does not hold a whole corexq model.") from error


def unpacked(content: dict[str, Any]) -> Any:
    if content["class"] not in _CLASSES:
        raise LookupError(content["class"])
    return getattr(corexq, content["class"])._unpacked(content["params"], content["state"])
