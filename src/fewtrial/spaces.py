"""The one boundary between Gymnasium's spaces and the flat float64 vectors that kernels work on."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fewtrial.options import whole

MAX_COLUMNS = 256
MAX_CHOICES = 1024
_LARGEST_INTEGER = 2**52  # up to here, float64 holds every whole number and its neighbours

_LEAVES: Any = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def _refuse(space: Any, role: str, accepted: str) -> TypeError:
    kind = type(space)
    if kind.__module__.split(".")[0] == "gym":
        return TypeError(f"The {role} space is a {kind.__name__} of the old `gym` package; use `gymnasium`")
    return TypeError(f"A {kind.__name__} {role} space is not supported; use {accepted}")


def _integer_range(space: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The lowest and highest value of each entry of a space of whole numbers."""
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(math.prod(space.shape)), np.ones(math.prod(space.shape))
    if isinstance(space, spaces.Box):
        low, high = space.low.astype(float).ravel(), space.high.astype(float).ravel()
    else:
        low = np.ravel(space.start).astype(float)
        high = low + np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
    if np.any(np.abs([low, high]) > _LARGEST_INTEGER):
        raise ValueError(f"The values of {space} are too large; the limit is 2**52")
    return low, high


def _entry_names(name: str, shape: tuple[int, ...]) -> Iterator[str]:
    return (f"{name}[{', '.join(map(str, index))}]" if index else name for index in np.ndindex(shape))


def numbers(value: Any, shape: tuple[int, ...], name: str) -> NDArray[Any]:
    """`value` as a flat array, if it has this shape. A lone number may come bare or in a list."""
    try:
        array = np.asarray(value, dtype=float)
    except (OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers of shape {shape}, not {value!r:.80}") from error
    if array.shape != shape and not (array.size == 1 == math.prod(shape) and array.ndim <= 1):
        raise ValueError(f"{name} has shape {array.shape}, but its space has shape {shape}")
    return array.ravel()


def _plain_key(key: Any) -> Any:
    """A Dict's key as it comes back from a file."""
    if isinstance(key, tuple | list):
        return tuple(map(_plain_key, key))
    if not isinstance(key, str | int | np.integer):
        raise TypeError(f"The Dict key {key!r} cannot be saved; use strings or whole numbers")
    return "".join(key) if isinstance(key, str) else int(key)


class _Leaf(NamedTuple):
    path: tuple[Any, ...]
    name: str
    space: Any


def _leaves(space: Any, path: tuple[Any, ...], name: str) -> Iterator[_Leaf]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from _leaves(part, (*path, key), f"{name}[{_plain_key(key)!r}]")
    elif not isinstance(space, _LEAVES):
        raise _refuse(space, "observation", "Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple")
    elif len(space.shape) > 1 and (space.dtype == np.uint8 or math.prod(space.shape) > MAX_COLUMNS):
        raise ValueError(f"Image observations (shape {space.shape}) are not supported; pass sensor values")
    elif math.prod(space.shape) > MAX_COLUMNS:
        raise ValueError(f"An observation must have 1 to {MAX_COLUMNS} columns; {name} has {space.shape[0]}")
    else:
        yield _Leaf(path, name, space)


class Observations:
    """Reads observations into `size` columns. A category takes one column per value, of which one is 1."""

    def __init__(self, space: Any) -> None:
        self.space = space
        self._leaves = list(_leaves(space, (), "observation"))
        names = itertools.chain.from_iterable(map(self._columns, self._leaves))
        self.names = list(itertools.islice(names, MAX_COLUMNS + 1))
        self.size = len(self.names)
        if not 0 < self.size <= MAX_COLUMNS:
            raise ValueError(f"An observation must have 1 to {MAX_COLUMNS} columns; the space is {space}")
        self.vector_shape = space.shape if isinstance(space, spaces.Box) and len(space.shape) == 1 else None

    @staticmethod
    def _columns(leaf: _Leaf) -> Iterator[str]:
        names = _entry_names(leaf.name, leaf.space.shape)
        if isinstance(leaf.space, spaces.Box | spaces.MultiBinary):
            yield from names
            return
        for name, low, high in zip(names, *_integer_range(leaf.space), strict=False):
            yield from (f"{name}={value}" for value in range(int(low), int(high) + 1))

    @staticmethod
    def _part(observation: Any, leaf: _Leaf) -> Any:
        try:
            for key in leaf.path:
                observation = observation[key]
        except (KeyError, IndexError, TypeError) as error:
            raise ValueError(f"{leaf.name} is missing from the observation") from error
        return observation

    def write(self, observation: Any, out: NDArray[Any]) -> None:
        """Copy an observation into `out`. Values outside a Box are accepted; kernels check for NaN."""
        if type(observation) is np.ndarray and observation.shape == self.vector_shape:
            out[...] = observation
            return
        start = 0
        for leaf in self._leaves:
            values = numbers(self._part(observation, leaf), leaf.space.shape, leaf.name)
            if isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete):
                ranges = zip(values, *_integer_range(leaf.space), strict=True)
                ones = np.concatenate([np.arange(low, high + 1) == value for value, low, high in ranges])
                if ones.sum() != len(values):
                    raise ValueError(f"{leaf.name} is {values}, which is not a value of {leaf.space}")
                values = ones
            out[start : start + len(values)] = values
            start += len(values)

    def flat(self, observation: Any) -> NDArray[Any]:
        """An observation as a new vector."""
        out = np.empty(self.size)
        self.write(observation, out)
        return out

    def unbatch(self, observation: Any) -> list[Any] | None:
        """The rows of a batch of observations, or None if this is a single observation."""
        if type(observation) is np.ndarray and observation.shape == self.vector_shape:
            return None
        leaf = self._leaves[0]
        first = self._part(observation, leaf)
        if np.ndim(first) != len(leaf.space.shape) + 1:
            return None

        def row(space: Any, batch: Any, index: int) -> Any:
            if isinstance(space, spaces.Dict):
                return {key: row(part, batch[key], index) for key, part in space.items()}
            if isinstance(space, spaces.Tuple):
                return tuple(row(part, each, index) for part, each in zip(space, batch, strict=True))
            return batch[index]

        return [row(self.space, observation, index) for index in range(len(first))]


class Actions:
    """Converts actions to and from vectors of `size` values, in the user's units, within `low` and `high`."""

    def __init__(self, space: Any) -> None:
        if not isinstance(space, _LEAVES):
            raise _refuse(space, "action", "Box, Discrete, MultiDiscrete or MultiBinary")
        self.space = space
        self.size = math.prod(space.shape)
        if not 0 < self.size <= MAX_COLUMNS:
            raise ValueError(f"An action must have 1 to {MAX_COLUMNS} values; the space is {space}")
        self.names = list(_entry_names("action", space.shape))
        self.categorical = not isinstance(space, spaces.Box)
        self.integer = np.dtype(space.dtype).kind != "f"
        if isinstance(space, spaces.Box):
            self.low, self.high = space.low.astype(float).ravel(), space.high.astype(float).ravel()
            if not space.is_bounded() or max(-self.low.min(), self.high.max()) >= 1e38:
                raise ValueError(f"The action space {space} is unbounded; give it the actuators' limits")
        if self.integer:
            self.low, self.high = _integer_range(space)
        self._scalar = isinstance(space, spaces.Discrete)
        self._dtype, self._shape = space.dtype, space.shape

    def write(self, action: Any, out: NDArray[Any]) -> None:
        """Copy an applied action into `out`. It may lie outside a Box, but not outside a discrete space."""
        if self._scalar and type(action) is int and self.low[0] <= action <= self.high[0]:
            out[0] = action
            return
        out[...] = numbers(action, self._shape, "action")
        if self.categorical and np.any(out != np.clip(np.rint(out), self.low, self.high)):
            raise ValueError(f"action is {action}, which is not a value of {self.space}")

    def read(self, vector: NDArray[Any]) -> Any:
        """A new action with the space's shape and dtype; for Discrete, an int."""
        return self.reader(vector)()

    def reader(self, vector: NDArray[Any]) -> Callable[[], Any]:
        """`read` for a vector that is filled again and again."""
        view = vector.reshape(self._shape)
        return view.__int__ if self._scalar else partial(view.astype, self._dtype)

    def choices(self, levels: int) -> NDArray[Any]:
        """Every action as a row. Each entry of a Box takes `levels` even values, both ends included."""
        counts = np.where(self.high > self.low, whole("levels", levels, 2, MAX_CHOICES), 1)
        if self.integer:
            values = self.high - self.low + 1
            counts = values if self.categorical else np.minimum(counts, values)
        total = math.prod(int(count) for count in counts)
        if total > MAX_CHOICES:
            raise ValueError(f"{self.space} makes {total} distinct actions; the limit is {MAX_CHOICES}")
        axes = [np.linspace(*each) for each in zip(self.low, self.high, counts.astype(int), strict=True)]
        table = np.array(list(itertools.product(*axes)))
        return (np.rint(table) if self.integer else table).astype(self._dtype).astype(float)


def require_finite(names: list[str], values: NDArray[Any], prefix: str = "") -> None:
    """Raise a ValueError that names the first column which is NaN or infinite."""
    for name, value in zip(names, values, strict=True):
        if not math.isfinite(value):
            raise ValueError(f"{prefix}{name} is {value}; it must be a finite number")


def to_json(space: Any) -> dict[str, Any]:
    """A space as plain data, from which `from_json` rebuilds it."""
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "parts": [[_plain_key(key), to_json(part)] for key, part in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [to_json(part) for part in space]}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    fields: dict[str, Any]
    if isinstance(space, spaces.Box):
        # As text, since JSON has no infinity.
        low, high = (np.char.mod("%r", bound.astype(object)).tolist() for bound in (space.low, space.high))
        fields = {"type": "Box", "low": low, "high": high}
    elif isinstance(space, spaces.Discrete):
        fields = {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    else:
        fields = {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
    return fields | {"dtype": space.dtype.name}


def from_json(data: dict[str, Any]) -> spaces.Space[Any]:
    match data["type"]:
        case "Dict":
            return spaces.Dict([(_plain_key(key), from_json(part)) for key, part in data["parts"]])
        case "Tuple":
            return spaces.Tuple([from_json(part) for part in data["parts"]])
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
        case "Discrete":
            typed = {} if data["dtype"] == "int64" else {"dtype": data["dtype"]}
            return spaces.Discrete(data["n"], start=data["start"], **typed)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], data["dtype"], start=data["start"])
        case "Box":
            dtype = np.dtype(data["dtype"])
            low, high = (np.array(data[bound]) for bound in ("low", "high"))
            if dtype.kind == "b":
                low, high = low == "True", high == "True"
            return spaces.Box(low.astype(dtype), high.astype(dtype), dtype=dtype.type)
    raise ValueError(f"unknown kind of space {data['type']!r}")
