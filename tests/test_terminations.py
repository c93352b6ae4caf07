"""Episodes that end in the ways that people write them, with no option to say which."""

import gymnasium as gym
import numpy as np
import pytest

import fewtrial as ft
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
