"""Episodes that end in the ways that people write them, with no option to say which."""

from unittest import mock

import gymnasium as gym
import numpy as np
import pytest

import fewtrial as ft
from fewtrial.agents.planner.objective import Objective
from fewtrial.kernels.planner.policy import parameter_count
from tests.toys import make


class Slider(gym.Env):
    """The action moves a position. `rule(x, t)` gives the reward, terminated and truncated."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (1,), np.float64)

    def __init__(self, rule):
        self.rule = rule

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.uniform(-0.1, 0.1), 0
        return np.array([self.x]), {}

    def step(self, action):
        self.x, self.t = 0.95 * self.x + 0.2 * action[0], self.t + 1
        return np.array([self.x]), *self.rule(self.x, self.t), {}


def tripping(penalty):
    return lambda x, t: (penalty if abs(x) > 1 else -1 - abs(x - 0.5), abs(x) > 1, t >= 40)


RULES = {
    "a time limit as a termination": (lambda x, t: (-abs(x - 0.5), t >= 40, False), -2),
    "paid only at the time limit": (lambda x, t: (-((x - 0.5) ** 2) * (t >= 10), False, t >= 10), -0.03),
    "a penalty of a million": (tripping(-1e6), -44),
    "a penalty that is cheaper than carrying on": (tripping(-5.0), -44),
    "a prize and a cliff": (
        lambda x, t: (50.0 if x > 0.8 else -50.0 if x < -0.8 else 0.0, abs(x) > 0.8, t >= 40),
        49,
    ),
}


@pytest.mark.parametrize("name", RULES)
def test_each_is_understood(name):
    rule, least = RULES[name]
    ft.train(agent := make(ft.Planner, Slider), Slider(rule), 400, seed=0)
    score = ft.evaluate(agent, Slider(rule), 5)
    assert score.mean > least
    assert "penalty" not in name or score.lengths.min() == 40


def test_a_boundary_is_doubted_only_long_after_a_few_failures():
    def doubts(failures):
        left, found, fearless = [failures], [], Objective.fearless

        def rule(x, t):
            left[0] -= (failed := bool(x > 0.3 and left[0] > 0))
            return -50.0 if failed else -abs(x - 0.8), failed, t >= 40

        def spy(objective):
            found.append((objective, fearless(objective), agent.steps))
            return found[-1][1]

        with mock.patch.object(Objective, "fearless", spy):
            ft.train(agent := make(ft.Planner, Slider), Slider(rule), 1200, seed=0)
        return found, np.cumsum(agent.lengths)[agent.terminations]

    found, failures = doubts(1)
    objective, twin, steps = found[0]
    assert steps > 1.5 * failures[-1]
    laws = 3 * np.random.default_rng(0).normal(size=(20, parameter_count(1, 1)))
    assert all(map(twin.never_fails, laws)) and not all(map(objective.never_fails, laws))
    found, failures = doubts(6)
    assert len(failures) == 6 and not found


def pushed(agent, env, pushes):
    """One episode for each push, held with a little noise."""
    for seed, push in enumerate(pushes):
        x, over = env.reset(seed=seed)[0], False
        while not over:
            action = push + env.np_random.uniform(-0.2, 0.2, 1)
            following, reward, *ends, _ = env.step(action)
            agent.observe(x, action, reward, x := following, *ends)
            over = any(ends)
    return agent


@pytest.mark.parametrize(("step", "goal", "best"), [(-1.0, -1.0, -5), (0.0, 1.0, 1)])
def test_a_modest_goal_is_sought_and_passes_although_most_episodes_fell_off_a_cliff(step, goal, best):
    env = Slider(lambda x, t: (-100.0 if x < -0.8 else goal if x > 0.8 else step, abs(x) > 0.8, t >= 40))
    ft.train(agent := pushed(make(ft.Planner, env), env, [-0.8, -0.8, 0.8, -0.8]), env, 200, seed=0)
    assert ft.evaluate(agent, env, 5).mean >= best
    assert agent.verdict().ok


def test_recorded_steps_are_understood_as_observed_ones_are():
    env, rows = Slider(RULES["paid only at the time limit"][0]), []
    x = env.reset(seed=0)[0]
    for action in np.random.default_rng(0).uniform(-1, 1, (400, 1)):
        following, reward, *ends, _ = env.step(action)
        rows.append((x, action, reward, following, *ends))
        x = env.reset()[0] if any(ends) else following
    (agent := make(ft.Planner, env)).add_experience(*map(np.array, zip(*rows, strict=True)))
    agent.improve()
    assert ft.evaluate(agent, env, 5).mean > -0.01  # holding still earns -0.25
