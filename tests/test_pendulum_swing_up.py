"""The swing-up pendulum against Gymnasium's, and the reproduction of Figure 1."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from matplotlib.figure import Figure

from fewtrial.experiments.papers import pendulum
from fewtrial.experiments.runner import Runner

NAME = "fewtrial/PendulumSwingUp-v0"


def test_the_physics_is_gymnasiums():
    env, blind = gym.make(NAME, observe_velocity=True), gym.make(NAME)
    reference = gym.make("Pendulum-v1").unwrapped
    state, _ = env.reset(seed=0)
    blind.reset(seed=0)
    speeds = []
    for t in range(200):
        action = int(state[1] > 0)  # pumps energy in until the speed limit is met
        reference.state = state
        (cos, sin, speed), *_ = reference.step(np.array([4.0 * action - 2]))
        state, reward, terminated, truncated, _ = env.step(action)
        np.testing.assert_allclose([reward, np.sin(state[0]), state[1]], [cos, sin, speed], atol=1e-6)
        assert state in env.observation_space
        assert blind.step(action)[0].tolist() == [state[0]]
        assert (terminated, truncated) == (False, t == 199)
        speeds.append(abs(state[1]))
    assert max(speeds) == 8


def test_starts_cover_every_angle_at_low_speed():
    env = gym.make(NAME, observe_velocity=True)
    starts = np.array([env.reset(seed=seed)[0] for seed in range(300)])
    np.testing.assert_allclose([-starts.min(0), starts.max(0)], [[np.pi, 1]] * 2, rtol=0.05)


@pytest.mark.parametrize("visible", [False, True])
def test_passes_gymnasiums_checks(visible):
    env = gym.make(NAME, observe_velocity=visible, render_mode="rgb_array").unwrapped
    check_env(env)
    assert len(env.metadata["observation_names"]) == env.observation_space.shape[0] == 1 + visible


def test_the_picture_shows_angle_zero_upright():
    env = gym.make(NAME, render_mode="rgb_array").unwrapped
    for angle, side in [(0, -1), (np.pi, 1)]:
        env.plant.variables[0] = angle
        rows, _ = np.nonzero((env.render() == (0xEE, 0x77, 0x33)).all(-1))
        assert side * (rows.mean() - 160) > 50


def test_figure_1(monkeypatch):
    monkeypatch.setattr(pendulum, "VARIANTS", dict(list(pendulum.VARIANTS.items())[:2]))
    result = pendulum.reproduce(Runner(1), runs=2)
    without, history = result.data["variants"]
    assert without["episode"] is None
    assert history["episode"] <= 70
    assert history["curve"]["mean"][history["episode"] - 10] >= 100 > history["curve"]["mean"][0]
    assert history["final_return"] > 120
    assert "never" in result.text
    result.draw(figure := Figure())
    assert len(figure.axes[0].collections) == 2  # the bands
