"""Seeded ways to spoil a saved file, and what a loaded learner must then still be able to do."""

import copy

import numpy as np
from gymnasium.spaces import Discrete

import fewtrial as ft
from fewtrial import archive
from tests.saved.make import learn, outputs

INTEGERS = [-(2**63), -1, 0, 1, 2, 3, 31, 127, 1023, 1024, 3071, 3072, 10**6, 10**9, 2**62, 2**63 - 1]
FLOATS = [np.nan, np.inf, -np.inf, 1e308, -1e308, 1e30, -1e30, 1e-320, 0.5, -0.5, *map(float, INTEGERS)]
VALUES = [*INTEGERS, *FLOATS[:5], None, True, "", "U900000000", "float16", "never", [], [0] * 9, {}, 10**400]


def with_damaged_bytes(data, rng):
    """Cut short, or with a few bytes replaced, dropped or added. The zip's directory is at the end."""
    at = rng.randrange(rng.choice([0, len(data) - 600]), len(data))
    length = rng.choice([1, 1, 2, 4, 64])
    patch = rng.choice([rng.randbytes(length), b"\xff" * length, bytes(length), b"", rng.randbytes(9)])
    return data[:at] if rng.random() < 0.1 else data[:at] + patch + data[at + length :]


def _change_value(array, rng):
    if array.dtype.names:
        array = array[rng.choice(array.dtype.names)]
    some = tuple(rng.choice([slice(None), 0, 0, rng.randrange(length)]) for length in array.shape)
    with np.errstate(all="ignore"):
        array[some] = np.array(rng.choice(FLOATS if array.dtype.kind == "f" else INTEGERS)).astype(
            array.dtype
        )


def _reshaped(array, rng):
    axis = rng.randrange(array.ndim)
    length = rng.choice([0, 1, array.shape[axis] - 1, array.shape[axis] + 1, 2 * array.shape[axis]])
    longer = np.take(array, range(length), axis, mode="wrap")
    return rng.choice([longer, longer, array.T, array.ravel(), array.view(np.int8), np.zeros((10**10, 0))])


def _change_metadata(node, rng):
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if node[key] and isinstance(node[key], dict | list) and rng.random() < 0.9:
        return f"{key}.{_change_metadata(node[key], rng)}"
    node[key] = copy.copy(rng.choice(VALUES))
    return f"{key} = {node[key]!r:.20}"


def write_altered(path, metadata, arrays, rng):
    """Save with one thing changed, under a valid checksum. Returns what it was."""
    metadata, arrays, name = copy.deepcopy(metadata), dict(arrays), rng.choice(sorted(arrays))
    del metadata["format"], metadata["format_version"]
    kind, choice = metadata.pop("kind"), rng.random()
    if choice < 0.55:
        arrays[name] = arrays[name].copy()
        _change_value(arrays[name], rng)
    elif choice < 0.7:
        arrays[name] = _reshaped(arrays[name], rng)
    else:
        name = _change_metadata(metadata, rng)
    archive.write(path, kind, metadata, arrays)
    return name


def exercise(learner, steps):
    """Answer, learn, and answer again. Nonsense may come out, but never an action outside the space."""
    for _ in range(2):
        answers = outputs(learner)
        if isinstance(learner, ft.Agent):
            assert all(map(learner.action_space.contains, [*answers, learner.act(np.zeros(4))]))
        # Other labels or actions make a sound learner, but not one for this data.
        labels = list(getattr(learner, "classes_", ["down", "up"]))
        if labels == ["down", "up"] and getattr(learner, "action_space", Discrete(2)) == Discrete(2):
            learn(learner, steps, seed=1)
