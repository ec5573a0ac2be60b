"""Encodes NeedleKit's own values as JSON, to send to a worker or to store in a case's journal. Nothing is pickled."""

import dataclasses
import importlib
import json
import mmap
from collections.abc import Callable, Mapping
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np

TAG = "$"
SMALL_NUMBERS = 16
MAPPED_BYTES = 32 * 2**20
"""Reading a larger array would hold up the window. Smaller ones are not mapped, since each map keeps a file open."""


def own(qualified_name: str) -> Any:
    """The object `needlekit.some.module:name`."""
    module, _, name = qualified_name.partition(":")
    if module.partition(".")[0] != "needlekit":
        raise TypeError(f"{qualified_name} is not part of NeedleKit.")
    return getattr(importlib.import_module(module), name)


def name_of(function_or_class: Any) -> str:
    return f"{function_or_class.__module__}:{function_or_class.__qualname__}"


def dumps(value: Any, class_name: Callable[[type], str], keep_array: Callable[[np.ndarray], Any]) -> str:
    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return {TAG: "array", "value": keep_array(value)}
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, Enum):
            return {TAG: class_name(type(value)), "value": value.value}
        if isinstance(value, Path):
            return {TAG: "path", "value": str(value)}
        if isinstance(value, list):
            return [encode(item) for item in value]
        if isinstance(value, tuple):
            return {TAG: "tuple", "value": encode(list(value))}
        if isinstance(value, Mapping):
            return {TAG: "dict", "value": [[encode(key), encode(item)] for key, item in value.items()]}
        if dataclasses.is_dataclass(value):
            names = (field.name for field in dataclasses.fields(value) if field.init)
            return {TAG: class_name(type(value))} | {name: encode(getattr(value, name)) for name in names}
        return value

    return json.dumps(encode(value), separators=(",", ":"))


def loads(text: str | bytes, find_class: Callable[[str], Any], fetch_array: Callable[[Any], np.ndarray]) -> Any:
    builders: dict[str, Any] = {"array": fetch_array, "path": Path, "tuple": tuple, "dict": dict}

    def decode(fields: dict[str, Any]) -> Any:
        tag = fields.pop(TAG)
        return builders[tag](fields["value"]) if tag in builders else find_class(tag)(**fields)

    return json.loads(text, object_hook=decode)


def is_small(array: np.ndarray) -> bool:
    """Whether an array is small enough to be written as plain JSON numbers."""
    return 0 < array.size <= SMALL_NUMBERS and array.dtype == float


def save(folder: Path, value: Any) -> None:
    """Arrays go beside the JSON as `.npy` files, and a point or a matrix stays in it.

    An array that is a whole `.npy` file already, as a case's scan is, is only named.
    """
    arrays: list[np.ndarray] = []

    def keep(array: np.ndarray) -> Any:
        if is_small(array):
            return array.tolist()
        if isinstance(array, np.memmap) and array.mode == "r" and isinstance(array.base, mmap.mmap):
            return str(array.filename)
        arrays.append(array)
        return f"{len(arrays) - 1}.npy"

    folder.mkdir()
    (folder / "value.json").write_text(dumps(value, name_of, keep))
    for index, array in enumerate(arrays):
        # NumPy writes a cropped view one voxel at a time.
        np.save(folder / f"{index}.npy", np.asarray(array, order="C"), allow_pickle=False)


def load(folder: Path) -> Any:
    def fetch(kept: Any) -> np.ndarray:
        if not isinstance(kept, str):
            return np.array(kept)
        is_large = (folder / kept).stat().st_size > MAPPED_BYTES
        return np.asarray(np.load(folder / kept, mmap_mode="c" if is_large else None))

    return loads((folder / "value.json").read_text(), own, fetch)
