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


class Stops(gym.Env):
    """Twelve masses on springs, each between two hard stops. Six forces are to hold every other one at 0.3."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (24,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (6,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.uniform(-0.5, 0.5, (2, 12)), 0
        return self.x.ravel().copy(), {}

    def step(self, action):
        position, velocity = self.x
        velocity += 0.1 * (np.diff(np.r_[0, position, 0], 2) - 0.1 * velocity + np.kron(action, [3, 0]))
        position += 0.1 * velocity
        velocity[np.abs(position) > 0.5] *= -0.5
        self.x[0], self.t = np.clip(position, -0.5, 0.5), self.t + 1
        return self.x.ravel().copy(), -np.abs(self.x[0, ::2] - 0.3).mean(), False, self.t == 100, {}
