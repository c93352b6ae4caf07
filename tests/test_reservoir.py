"""The memories' features against NumPy and known dynamics, and the Reservoir inside an agent."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import fewtrial as ft
from fewtrial.spaces import Actions
from tests.toys import Tipping, make, own_loop, saved_state, seeded


def features_along(memory, observations, actions, angles=(), learn=True):
    """What a learner is shown at each step but the last of one episode, and the memory's state."""
    is_angle = np.isin(np.arange(observations.shape[1]), angles)
    state, past, size, _ = memory.allocate(is_angle, Actions(spaces.Box(0, 4, (1,))), 0)
    past, features = np.zeros(past), np.zeros((len(observations) - 1, size))
    for t, row in enumerate(features):
        memory.kernels["perceive"](state, past, observations[t], row)
        if learn:
            memory.kernels["adapt"](state, past, observations[t], observations[t + 1])
        memory.kernels["remember"](state, past, observations[t], actions[t])
    return features, state, past


def driven(steps=3000, delay=0):
    """The position of a damped spring under random forces."""
    forces, x = np.random.default_rng(1).uniform(0, 4, (steps, 1)), np.zeros((steps, 1))
    for t in range(2 + delay, steps - 1):
        x[t + 1] = 1.8 * x[t] - 0.9 * x[t - 1] + 0.1 * (forces[t - 1 - delay] - 2)
    return x, forces


@given(st.integers(0, 3), st.integers(0, 3), st.integers(0, 3))
def test_history_is_a_window_on_the_past(differences, actions, observations):
    x, u = np.random.default_rng(0).uniform(0, 4, (2, 9, 1))
    features, _, _ = features_along(ft.History(differences, actions, observations), x, u)
    seen, applied = np.r_[[x[0]] * 3, x].ravel(), np.r_[0, 0, 0, u.ravel() / 2 - 1]
    for t, row in enumerate(features):
        back = seen[t + 3 :: -1]
        expected = [back[: 1 + observations], -np.diff(back)[:differences], applied[t + 2 :: -1][:actions]]
        np.testing.assert_allclose(row, np.concatenate(expected))


@pytest.mark.parametrize("memory", [ft.History(1, 0, 0), ft.Reservoir()], ids=repr)
def test_an_angle_that_wraps_does_not_jump(memory):
    x, forces = driven(400)
    turning = x + 0.3 * np.arange(400)[:, None]
    wrapped = np.angle(np.exp(1j * turning))
    features = features_along(memory, wrapped, forces, [0])[0]
    np.testing.assert_allclose(features, features_along(memory, turning, forces, [0])[0], atol=1e-6)
    assert np.abs(features[50:, -1] - 0.3).max() < 1


def test_the_units_follow_the_echo_state_equation():
    x, forces = driven(20)
    memory = ft.Reservoir(units=5, radius=0.7)
    _, net, past = features_along(memory, x, forces)
    before, (centre, gain) = past.copy(), net.scaling[:, :3]
    memory.kernels["remember"](net, past, x[-1], forces[-1])
    inputs = np.r_[x[-1], x[-1] - x[-2], forces[-2] / 2 - 1]
    drive = 0.7 * np.roll(before[:5], 1) + ((inputs - centre) * gain) @ net.weights
    np.testing.assert_allclose(past[:5], drive / np.hypot(1, drive))


@pytest.mark.parametrize(("delay", "share"), [(0, 0.02), (2, 0.15)])
def test_the_readout_predicts_the_next_change_even_through_a_delay(delay, share):
    x, forces = driven(delay=delay)
    change = np.diff(x[:, 0])
    error = features_along(ft.Reservoir(), x, forces)[0][:, 1] - change
    assert error[-500:].std() < share * np.diff(change).std()  # the error of repeating the last change


@given(st.floats(-6, 6), st.floats(-1e4, 1e4))
def test_units_do_not_matter(power, offset):
    x, forces = driven(300)
    plain = features_along(ft.Reservoir(), x, forces)[0]
    columns = (x + offset) * 10**power
    np.testing.assert_allclose(
        features_along(ft.Reservoir(), columns, forces)[0][:, 1] / 10**power, plain[:, 1], atol=1e-5
    )


@pytest.mark.parametrize("glitch", [1e6, 1e300])
def test_survives_a_glitch_and_constant_late_and_duplicated_columns(glitch):
    x, forces = driven()
    columns = np.c_[x, x, np.full_like(x, 7), x * (np.arange(3000)[:, None] > 1000)]
    change = np.diff(columns, axis=0)
    columns[200, 0] = glitch
    error = features_along(ft.Reservoir(), columns, forces)[0][:, 4:] - change
    assert np.all(error[-200:].std(0) <= 0.5 * change[-200:].std(0))


def blind():
    """The tipping mass without its velocity, in odd units."""
    space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    return gym.wrappers.TransformObservation(Tipping(), lambda x: 1e4 * x[:1] + 1e6, space)


@pytest.mark.parametrize("agent_class", [ft.IBRL3, ft.IGMNQ])
def test_agents_learn_through_it_and_resume_exactly(agent_class, tmp_path):
    agent, env = make(agent_class, blind(), memory=ft.Reservoir()), seeded(blind())
    _, observation = own_loop(agent, env, 23)
    agent.save(tmp_path / "agent")
    loaded, unbroken = ft.load(tmp_path / "agent"), make(agent_class, blind(), memory=ft.Reservoir())
    own_loop(loaded, env, 4000, observation)
    own_loop(unbroken, seeded(blind()), 4023)
    assert loaded.memory == ft.Reservoir()
    assert (
        ft.evaluate(loaded, blind(), episodes=10).lengths.mean() >= 40
    )  # random actions last about 14 steps
    assert saved_state(loaded, tmp_path) == saved_state(unbroken, tmp_path)
    loaded.reset()
    assert not any(saved_state(loaded, tmp_path)["trail"])


@pytest.mark.parametrize("options", [{"units": 0}, {"units": 513}, {"radius": 1.5}, {"drive": "x"}], ids=str)
def test_bad_settings_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ft.Reservoir(**options)
