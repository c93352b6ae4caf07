"""Dataclasses and named tuples of arrays as plain JSON data, and back again by their annotations."""

import dataclasses
import types
import typing
from typing import Any

import numpy as np


def to_plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.kind, "shape": value.shape, "values": np.nan_to_num(value).ravel().tolist()}
    if dataclasses.is_dataclass(value):
        return {field.name: to_plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if hasattr(value, "_asdict"):
        return {name: to_plain(each) for name, each in value._asdict().items()}
    if isinstance(value, tuple | list):
        return [to_plain(each) for each in value]
    return value.item() if isinstance(value, np.generic) else value


def from_plain(kind: Any, data: Any) -> Any:
    """Only the classes that `kind`'s annotations name are built, so data cannot choose what runs."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if data is None else from_plain(parts[0], data)
    if origin is typing.Literal:
        return parts[parts.index(data)]
    if origin in (tuple, list):
        return origin(from_plain(parts[0], each) for each in data)
    if origin is not None:
        array = np.array(data["values"], {"f": float, "i": np.int64, "b": bool}[data["dtype"]]).reshape(data["shape"])
        if not np.isfinite(array).all():
            raise ValueError("it holds a value that is not finite")
        return array
    if kind in (bool, int, float, str):
        return kind(data)
    return kind(**{name: from_plain(each, data[name]) for name, each in typing.get_type_hints(kind).items()})
