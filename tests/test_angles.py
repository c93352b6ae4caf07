"""Angles in any unit: an agent that works in degrees does what one in radians does."""

import gymnasium as gym
import numpy as np
import pytest

import fewtrial as ft
from tests.toys import Tipping, make

DEGREES = np.array([180 / np.pi, 1])


@pytest.mark.parametrize("memory", [ft.History(1, 0, 0), ft.Reservoir(units=4)])
@pytest.mark.parametrize("turn", [360, 4096, 1])
def test_an_angle_of_any_turn_wraps_there_also_after_loading(memory, turn, tmp_path):
    make(ft.IBRL3, Tipping(), memory=memory, angles={1: turn}).save(tmp_path / "agent")
    agent = ft.load(tmp_path / "agent")
    assert agent.options["angles"] == {1: turn} and agent.angles == [1]
    assert [each.turn for each in agent.signals.observations] == [None, turn]
    controller = agent.controller()
    for share in (0.95, 0.25):
        controller.act([3, share * turn])
    np.testing.assert_allclose(controller.context.features, [3, 0, 1, 0, 0.3 * turn], atol=1e-9)


def test_a_planner_takes_its_goal_and_gives_its_predictions_in_degrees():
    plain = gym.make("fewtrial/PendulumSwingUp-v0", observe_velocity=True)
    env = gym.wrappers.TransformObservation(plain, lambda x: x * DEGREES, None)
    in_radians = make(ft.Planner, plain, angles=[0], goal=[0.5, None], improves="never")
    in_degrees = make(ft.Planner, env, angles={0: 360}, goal=[np.degrees(0.5), None], improves="never")
    ft.train(in_radians, plain, 200, seed=0)
    ft.train(in_degrees, env, 200, seed=0)
    start, actions = np.array([2.9, 3.0]), [plain.action_space.sample() * 0] * 5
    expected = in_radians.simulate(start, actions).mean * DEGREES
    np.testing.assert_allclose(in_degrees.simulate(start * DEGREES, actions).mean, expected, atol=0.5)
    assert in_degrees.task(in_degrees.model()).goal[0][:2] == pytest.approx([np.cos(0.5), np.sin(0.5)])


@pytest.mark.parametrize("angles", [{0: 0}, {0: np.nan}, {0: "360"}, {2: 360}, {"x": 360}, 0])
def test_a_wrong_turn_or_column_is_refused(angles):
    with pytest.raises((TypeError, ValueError), match=r"turn|angles"):
        make(ft.IBRL3, Tipping(), angles=angles)


def test_an_angle_in_plain_radians_is_found_and_saved(tmp_path):
    space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    env = gym.wrappers.TransformObservation(
        gym.make("Pendulum-v1"), lambda x: np.array([np.arctan2(x[1], x[0]), x[2]]), space
    )
    agent = ft.Planner(space, env.action_space, seed=0)
    early = agent.controller()
    ft.train(agent, env, 600, seed=0)
    assert agent.angles == [0] and ft.evaluate(agent, env, 10).mean > -250
    agent.save(tmp_path / "agent")
    assert (
        ft.load(tmp_path / "agent").act([3, 1], explore=False)
        == early.act([3 - 2 * np.pi, 1])
        == agent.act([3, 1], explore=False)
    )


def test_a_run_goes_on_when_an_angle_is_found():
    space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    env = gym.wrappers.TransformObservation(
        gym.make("Pendulum-v1"), lambda x: np.array([np.arctan2(x[1], x[0]), x[2]]), space
    )
    agent, found = ft.Planner(space, env.action_space, seed=0), []
    env.reset(seed=0)
    until = lambda learner: found.append(bool(learner.angles)) or sum(found) > 30  # noqa: E731
    ft.run(agent, env, learn=True, safe_action=0, period=0.002, seconds=60, until=until)
    assert sum(found) > 30


def test_a_velocity_that_a_sine_drives_is_no_angle():
    env = gym.make("Acrobot-v1")
    ft.train(agent := make(ft.Planner, env, seed=18), env, 150, seed=18)
    assert not agent.angles
