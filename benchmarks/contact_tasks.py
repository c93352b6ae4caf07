"""DeepMind Control tasks as Gymnasium environments, from their state observations."""

import gymnasium as gym
import numpy as np


class ControlSuite(gym.Env):
    """A task such as "finger-spin". Each action is held for two of the simulator's steps, whose rewards add up."""

    HELD = 2

    def __init__(self, name):
        from dm_control import suite

        self._env = suite.load(*name.split("-"))
        actions, size = self._env.action_spec(), len(self._observation(self._env.reset()))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (size,), np.float64)
        self.action_space = gym.spaces.Box(actions.minimum, actions.maximum, dtype=np.float64)

    @staticmethod
    def _observation(step):
        return np.concatenate([np.ravel(each) for each in step.observation.values()], dtype=float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._env.task.random.seed(self.np_random.integers(2**32))
        return self._observation(self._env.reset()), {}

    def step(self, action):
        steps = [self._env.step(action) for _ in range(self.HELD)]
        return self._observation(steps[-1]), sum(each.reward for each in steps), False, steps[-1].last(), {}
