"""The model file's encoding: npz with a JSON header, and no pickle. See `docs/model-file.md`."""

import json
import math
import os
import zipfile
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from corexq.common.atomic import replacing

FORMAT = "corexq"
VERSION = 3
_NUMERIC_KINDS = "biuf"
_ZIP_MAGIC = b"PK\x03\x04"


def write_archive(path: str | os.PathLike[str], content: Any) -> None:
    """Write `content` to exactly `path`, atomically.

    `content` is any nesting of dicts, lists, tuples, None, bool, int, float, str, and numeric or
    boolean numpy scalars and arrays. Anything else is a TypeError that says where it is.
    """
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "version": VERSION, "content": _pack(content, arrays, "content")}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)


def read_archive(path: str | os.PathLike[str]) -> tuple[Any, int]:
    """The content and its version. A damaged, foreign or newer file is a ValueError."""
    foreign = ValueError(f"{path} is not a corexq model file.")
    damaged = ValueError(f"{path} is truncated or damaged, or is not a corexq model file.")
    with open(os.path.expanduser(path), "rb") as file:
        if file.read(len(_ZIP_MAGIC)) != _ZIP_MAGIC:
            raise foreign
        try:
            header, arrays = _read_members(file)
        except Exception as error:  # zipfile and numpy raise a dozen types on damaged bytes
            raise damaged from error
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise foreign
    try:
        if header["version"] <= VERSION:
            return _unpack(header["content"], arrays), header["version"]
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise damaged from error
    raise ValueError(
        f"{path} was saved by a newer corexq (file format {header['version']}, and this release "
        f"reads format {VERSION}). Upgrade corexq to load it."
    )


def _read_members(file: BinaryIO) -> tuple[Any, dict[str, np.ndarray]]:
    with zipfile.ZipFile(file) as zipped:
        if "header.npy" not in zipped.namelist():
            return None, {}
        if zipped.testzip() is not None:
            raise zipfile.BadZipFile("a checksum is wrong")
    file.seek(0)
    with np.load(file, allow_pickle=False) as members:
        arrays = dict(members)
    return json.loads(arrays.pop("header").tobytes()), arrays


def _pack(value: Any, arrays: dict[str, Any], place: str) -> Any:
    match value:
        case np.ndarray() if value.dtype.kind in _NUMERIC_KINDS:
            name = f"array{len(arrays)}"
            arrays[name] = value
            return {"array": name}
        case np.generic() if value.dtype.kind in _NUMERIC_KINDS and value.itemsize <= 8:
            return {"scalar": [value.dtype.name, _pack(value.item(), arrays, place)]}
        case float() if not math.isfinite(value):
            return {"float": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case list() | tuple():
            items = [_pack(item, arrays, f"{place}[{i}]") for i, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        case dict():
            pairs = [
                [_pack(key, arrays, f"a key of {place}"), _pack(item, arrays, f"{place}[{key!r}]")]
                for key, item in value.items()
            ]
            return {"dict": pairs}
    kind = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else type(value).__name__
    raise TypeError(f"Cannot save {place}: a model file cannot hold {kind}.")


def _unpack(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    match value:
        case list():
            return [_unpack(item, arrays) for item in value]
        case {"dict": pairs}:
            return {_unpack(key, arrays): _unpack(item, arrays) for key, item in pairs}
        case {"tuple": items}:
            return tuple(_unpack(items, arrays))
        case {"float": spelling}:
            return float(spelling)
        case {"scalar": [dtype, item]} if np.dtype(dtype).kind in _NUMERIC_KINDS:
            return np.dtype(dtype).type(_unpack(item, arrays))
        case {"array": name}:
            return arrays[name]
        case dict():
            raise ValueError(f"unknown entry {list(value)}")
    return value
