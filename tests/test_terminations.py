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
