"""Any supported space survives a file, is read correctly, and holds every action chosen in it."""

import enum
import json

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import fewtrial as ft
from fewtrial.spaces import Actions, Observations, from_json, to_json
from tests.test_contract import general_agents
from tests.toys import Tipping

FLOATS = [np.float16, np.float32, np.float64]
INTEGERS = [np.int8, np.int16, np.uint16, np.int32, np.int64, np.uint64]
SHAPES = st.sampled_from([(), (1,), (3,), (2, 1), (1, 1, 2)])


@st.composite
def boxes(draw, largest=None):
    dtype = np.dtype(draw(st.sampled_from([*FLOATS, *INTEGERS, np.bool_])))
    elements = {"allow_nan": False}
    if largest and dtype.kind != "b":
        limits = (np.finfo if dtype.kind == "f" else np.iinfo)(dtype)
        elements |= {"min_value": max(int(limits.min), -largest), "max_value": min(int(limits.max), largest)}
    ends = np.sort(draw(arrays(dtype, (2, *draw(SHAPES)), elements=elements)), axis=0)
    if dtype.kind == "f":  # Gymnasium refuses a low of +inf and a high of -inf
        ends[:1][ends[:1] == np.inf], ends[1:][ends[1:] == -np.inf] = 0, 0
    return spaces.Box(ends[0, ...], ends[1, ...], dtype=dtype.type)


@st.composite
def categories(draw):
    shape, starts = draw(SHAPES), st.integers(-100, 100)
    if not shape:
        return spaces.Discrete(draw(st.integers(1, 4)), start=draw(starts))
    if draw(st.booleans()):
        return spaces.MultiBinary(draw(st.sampled_from([2, shape])))
    dtype = draw(st.sampled_from([np.int8, np.int32, np.int64]))
    counts, start = (draw(arrays(dtype, shape, elements=each)) for each in (st.integers(1, 3), starts))
    return spaces.MultiDiscrete(counts, dtype, start=start)


def nested(leaves):
    keys = st.text(max_size=3) | st.integers(-2, 2) | st.tuples(st.sampled_from("ab"), st.integers(0, 1))

    def containers(parts):
        items = st.lists(st.tuples(keys, parts), min_size=1, max_size=3, unique_by=lambda item: item[0])
        return items.map(spaces.Dict) | st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)

    return st.recursive(leaves, containers, max_leaves=4)


def exactly(space):
    """All of a space. Gymnasium's own equality ignores the order of keys and small changes of bounds."""
    if isinstance(space, spaces.Dict):
        return [(key, exactly(part)) for key, part in space.items()]
    if isinstance(space, spaces.Tuple):
        return tuple(map(exactly, space))
    fields = [np.asarray(getattr(space, name, 0)).tolist() for name in ("low", "high", "n", "nvec", "start")]
    return type(space), space.dtype, space.shape, fields


@settings(max_examples=100)
@given(nested(boxes() | categories()))
def test_a_space_survives_strict_json(space):
    assert exactly(from_json(json.loads(json.dumps(to_json(space), allow_nan=False)))) == exactly(space)


@given(space=nested(boxes(2**14) | categories()))
def test_observations_are_flattened_as_gymnasium_does_also_after_loading(space, tmp_path):
    ft.IBRL3(space, spaces.Discrete(2)).save(tmp_path / "agent")
    agent = ft.load(tmp_path / "agent")
    assert exactly(agent.observation_space) == exactly(space)
    space.seed(0)
    observation = space.sample()
    assert agent.observations.flat(observation).tolist() == spaces.flatten(space, observation).tolist()


@general_agents
@given(space=boxes(2**52) | categories())
def test_every_action_lies_in_its_space(agent_class, space):
    agent, rng = agent_class(Tipping.observation_space, space, seed=0), np.random.default_rng(0)
    for t in range(12 if agent_class is ft.Planner else 40):
        observation = rng.normal(size=2)
        for action in (agent.act(observation, explore=False), agent.act(observation)):
            assert space.contains(action) and np.shape(action) == space.shape
        agent.observe(observation, action, rng.normal(), rng.normal(size=2), t % 11 == 10)


def test_keys_from_numpy_and_enumerations_still_fit_after_loading(tmp_path):
    keys = [np.str_("angle"), np.int64(3), enum.StrEnum("Sensor", "speed").speed]
    space = spaces.Dict([(key, spaces.Box(-1, 1)) for key in keys])
    ft.IBRL3(space, spaces.Discrete(2)).save(tmp_path / "agent")
    observations = ft.load(tmp_path / "agent").observations
    assert observations.names == Observations(space).names
    assert observations.flat(dict(zip(keys, [[1], [2], [3]], strict=True))).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("reader", "space", "message"),
    [
        (Observations, spaces.Dict({b"bytes": spaces.Discrete(2)}), "key b'bytes'"),
        (Observations, spaces.MultiBinary(10**12), "256 columns"),
        (Observations, spaces.Discrete(2, start=2**60), "too large"),
        (Observations, spaces.Dict(), "256 columns"),
        (Actions, spaces.Box(0, 2**63 - 1, (1,), np.int64), "too large"),
        (Actions, spaces.Discrete(2, start=-(2**60)), "too large"),
        (Actions, spaces.Tuple([spaces.Discrete(2)]), "Tuple action space"),
    ],
)
def test_what_could_not_be_kept_exactly_is_refused_at_once(reader, space, message):
    with pytest.raises((TypeError, ValueError), match=message):
        reader(space)


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"x": [0, 0]}, r"\['gear'\] is missing"),
        ({"x": [0, 0], "gear": 0}, r"\['gear'\] is \[0.\], which is not a value"),
        ({"x": [0, 0, 0], "gear": 1}, r"\['x'\] has shape \(3,\)"),
        ({"x": [0, 10**400], "gear": 1}, r"\['x'\] must be numbers"),
        (None, "is missing"),
    ],
)
def test_a_bad_part_of_an_observation_is_named(observation, message):
    space = spaces.Dict(x=spaces.Box(-1, 1, (2,)), gear=spaces.Discrete(2, start=1))
    with pytest.raises(ValueError, match=message):
        Observations(space).flat(observation)
