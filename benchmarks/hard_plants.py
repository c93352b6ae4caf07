"""Plants with limits that are easy to pass, with encoders alone, or that change for good."""

from collections import deque

import gymnasium as gym
import numpy as np

from fewtrial.kernels.plants.cartpole_swingup import accelerations


class Process(gym.Env):
    """Lags in series behind a dead time, from rest. It shows a coarse, noisy reading and then its setpoint.

    Times are in steps, and an infinite lag integrates. Setpoints step within `reach`, and so does a small load.
    """

    HOLD, STEPS, NOISE, COUNT = 50, 200, 0.004, 0.005

    def __init__(self, gain, lags, delay=0, reach=(-0.8, 0.8), load=0.02):
        self.gain, self.lags, self.delay, self.reach, self.largest_load = gain, lags, delay, reach, load
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.action_space = gym.spaces.Box(-1, 1, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t, self.load, self.past = np.zeros(len(self.lags)), 0, 0.0, deque([0.0] * 100, 100)
        return self._observation(), {}

    def _observation(self):
        if self.t % self.HOLD == 0:
            self.setpoint = self.np_random.uniform(*self.reach)
        if self.t % (2 * self.HOLD) == self.HOLD // 2:
            self.load = self.largest_load * self.np_random.uniform(-1, 1)
        counts = round(self.np_random.normal(self.x[-1], self.NOISE) / self.COUNT)
        return np.array([self.COUNT * counts, self.setpoint])

    def step(self, action):
        self.past.appendleft(np.clip(action[0], -1, 1))
        drive = self.gain * (self.past[self.delay] + self.load)
        for i, lag in enumerate(self.lags):
            self.x[i] += drive if lag == np.inf else -np.expm1(-1 / lag) * (drive - self.x[i])
            drive = self.x[i]
        shown, self.t = self.setpoint, self.t + 1
        observation = self._observation()
        return observation, -float(abs(observation[0] - shown)), False, self.t == self.STEPS, {}


class EncoderCartPole(gym.Env):
    """The built-in swing-up's cart and pole, for 5 s at 100 Hz, with a step of delay and a dead zone.

    It shows the cart's position, and the pole's angle from upright within a half turn, as encoders count them.
    """

    PERIOD, STEPS, FORCE, DEAD_ZONE = 0.01, 500, 10.0, 0.5
    COUNTS = np.array([1e-4, 2 * np.pi / 4096])

    def __init__(self):
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.action_space = gym.spaces.Box(-self.FORCE, self.FORCE, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t, self.force = self.np_random.normal([0, 0, np.pi, 0], 0.01), 0, 0.0
        return self._observation(), {}

    def _observation(self):
        position, angle = self.COUNTS * np.round(self.x[::2] / self.COUNTS)
        return np.array([position, (angle + np.pi) % (2 * np.pi) - np.pi])

    def _slope(self, x):
        cart, pole = accelerations(x[1], x[2], x[3], self.force)
        return np.array([x[1], cart, x[3], pole])

    def step(self, action):
        h = self.PERIOD / 2
        for _ in range(2):
            self.x = self.x + h * self._slope(self.x + h / 2 * self._slope(self.x))
        self.force = np.sign(action[0]) * np.clip(
            abs(action[0]) - self.DEAD_ZONE, 0, self.FORCE - self.DEAD_ZONE
        )
        self.t += 1
        position, angle = observation = self._observation()
        return observation, float(np.exp(-((angle / 3) ** 2) - position**2)), False, self.t == self.STEPS, {}
