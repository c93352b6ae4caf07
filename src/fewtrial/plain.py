"""Dataclasses and named tuples of arrays as plain JSON data, and back again by their annotations."""

import dataclasses
import types
import typing
from typing import Any

import numpy as np

_WIDEST_EMPTY = 1024


def to_plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {
            "dtype": value.dtype.kind,
            "shape": value.shape,
            "values": np.nan_to_num(value).ravel().tolist(),
        }
    if dataclasses.is_dataclass(value):
        return {field.name: to_plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if hasattr(value, "_asdict"):
        return {name: to_plain(each) for name, each in value._asdict().items()}
    if isinstance(value, tuple | list):
        return [to_plain(each) for each in value]
    if isinstance(value, float):
        return float(np.nan_to_num(value))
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
        return _array(data)
    if kind in (bool, int, float, str):
        if kind(data) != data or (kind is int and abs(data) >= 2**63):
            raise ValueError(f"it holds {data!r:.40} in place of a usable {kind.__name__}")
        return _finite(float(data)) if kind is float else kind(data)
    return kind(**{name: from_plain(each, data[name]) for name, each in typing.get_type_hints(kind).items()})


def _finite(values: Any) -> Any:
    if not np.isfinite(values).all():
        raise ValueError("it holds a value that is not finite")
    return values


def _array(data: Any) -> Any:
    values = np.array(data["values"], {"f": float, "i": np.int64, "b": bool}[data["dtype"]])
    # An empty array could claim any shape, and readers allocate by shapes.
    if max(data["shape"], default=0) > max(values.size, _WIDEST_EMPTY):
        raise ValueError(f"it holds {values.size} values for an array of shape {data['shape']!r:.40}")
    return _finite(values.reshape(data["shape"]))
