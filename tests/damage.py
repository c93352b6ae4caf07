"""Seeded ways to spoil a saved file, and what a loaded learner must then still be able to do."""

import contextlib
import copy
from unittest import mock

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


def _arrays_in(node):
    """Those that `plain.to_plain` wrote."""
    if isinstance(node, dict) and "dtype" in node and "values" in node:
        yield node
    elif isinstance(node, dict | list):
        for each in node.values() if isinstance(node, dict) else node:
            yield from _arrays_in(each)


def _change_plain(node, rng):
    """Most changes to the JSON text break its types. These keep them, and so reach the checks behind."""
    if rng.random() < 0.5:
        plain = rng.choice([each for each in _arrays_in(node) if each["values"]])
        array = np.reshape(plain["values"], plain["shape"])
        _change_value(array, rng) if rng.random() < 0.7 else (array := _reshaped(array, rng))
        plain |= {"shape": array.shape, "values": array.ravel().tolist()}
        return f"an array {array.shape}"
    path = []
    while node and isinstance(node, dict | list) and not (path and rng.random() < 0.1):
        parent, keys = node, list(node) if isinstance(node, dict) else range(len(node))
        path.append(
            rng.choice([key for key in keys if node[key] not in [*_arrays_in(node[key])][:1]] or keys)
        )
        node = parent[path[-1]]
    if isinstance(node, list):
        parent[path[-1]] = rng.choice([node[1:], node[:-1], node[::-1], node * 2])
    else:
        near = [node - 1, node + 1] if type(node) is int else []
        parent[path[-1]] = rng.choice(near * 8 + {int: INTEGERS, float: FLOATS}.get(type(node), VALUES))
    return f"{path} = {parent[path[-1]]!r:.20}"


def write_altered(path, metadata, arrays, rng, part=None):
    """Save in the same format with one thing changed, under a valid checksum. Returns what it was.

    `part` names the entry of the metadata to change, which holds a policy or a model.
    """
    metadata, arrays = copy.deepcopy(metadata), dict(arrays)
    kind, choice = metadata.pop("kind"), rng.random()
    version, _ = metadata.pop("format_version"), metadata.pop("format")
    if part:
        name = rng.choice([_change_plain] * 3 + [_change_metadata])(metadata[part], rng)
    elif choice < 0.55:
        arrays[name] = arrays[name := rng.choice(sorted(arrays))].copy()
        _change_value(arrays[name], rng)
    elif choice < 0.7:
        arrays[name] = _reshaped(arrays[name := rng.choice(sorted(arrays))], rng)
    else:
        name = _change_metadata(metadata, rng)
    with mock.patch.object(archive, "FORMAT_VERSION", version):
        archive.write(path, kind, metadata, arrays)
    return name


def question(model):
    """Nonsense may come out, or a ValueError, but no other error."""
    observation, actions = np.zeros(len(model.signals.observations)), np.tile(model.codes.low, (9, 1))
    for ask in (
        model.equations,
        lambda: model.simulate([observation] * 3, actions),
        lambda: model.linearize(observation, actions[0]),
    ):
        with contextlib.suppress(ValueError):
            ask()


def drive(agent, env):
    """Act and explore on a plant of the agent's own, and question the model that it came with."""
    for explore in (False, True):
        agent.reset()
        observation, _ = env.reset(seed=0)
        for _ in range(4):
            action = agent.act(observation, explore)
            assert agent.action_space.contains(action)
            observation = env.step(action)[0]
    with contextlib.suppress(ValueError):
        agent.advice()
    if agent._saved.model is not None:
        question(agent._saved.model)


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
