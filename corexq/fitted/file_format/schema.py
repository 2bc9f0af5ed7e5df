"""What the saved kinds of layer share: their first keys, and the check of shapes."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from corexq.fitted.layer import Layer, Trace

Content = dict[str, Any]


class Schema(NamedTuple):
    """How one kind of layer is saved."""

    write: Callable[[Any], Content]
    read: Callable[[Content], Layer]
    # By the version that it starts from, the step that changes a state in place to the next.
    upgrades: Mapping[int, Callable[[Content], None]]


def check_shapes(state: Content, shapes: Mapping[str, str], **lengths: int) -> None:
    """Raise a ValueError that names the first array that does not fit the others.

    `shapes` gives each array's axes by its path in `state`. Axes of one name have one length.
    After "<" comes the axis that the array's values are positions on, with -1 for none.
    """
    lengths |= {"1": 1, "2": 2}
    for path, shape in shapes.items():
        value: Any = state
        for key in path.split("."):
            value = value and value[key]
        if value is None:
            continue
        array, (axes, _, target) = np.asarray(value), shape.partition(" < ")
        lengths = dict(zip(axes.split(), array.shape, strict=False)) | lengths
        if array.shape != tuple(lengths.get(axis) for axis in axes.split()):
            raise ValueError(f"{path} has shape {array.shape}, which does not fit ({axes})")
        if target and ((array < -1) | (array >= lengths[target])).any():
            raise ValueError(f"{path} points past the {target}")


def layer_state(layer: Layer) -> Content:
    history, converged, curve = layer.trace
    return {
        "tcs": layer.tcs,
        "history": history,
        "converged": converged,
        "size_curve": None if curve is None else curve.to_dict("list"),
        "titles": layer.titles,
        "factor_prefix": layer.prefix,
    }


def layer_fields(state: Content) -> dict[str, Any]:
    """Those that every `Layer` has."""
    curve = None if state["size_curve"] is None else pd.DataFrame(state["size_curve"])
    return {
        "tcs": state["tcs"],
        "trace": Trace.of(state["history"], state["converged"], curve),
        "titles": state["titles"],
        "prefix": state["factor_prefix"],
    }


def tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array) for name, array in arrays.items() if array is not None}
