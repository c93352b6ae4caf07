"""The classic tasks in other units, another column order, with other physics, or with sensor noise."""

import gymnasium as gym
import numpy as np

VARIATIONS = ("units", "order", "physics", "noise")

# Attributes of the environment, and the factor on each. The thresholds stay within reach.
_PHYSICS = {
    "CartPoleEnv": {"masspole": 2, "length": 1.5, "polemass_length": 3, "total_mass": 1.2 / 1.1},
    "PendulumEnv": {"m": 0.8, "l": 1.1},
    "AcrobotEnv": {"LINK_MASS_1": 0.8, "LINK_MASS_2": 0.9, "LINK_COM_POS_2": 1.1},
    "MountainCarEnv": {"force": 1.15, "gravity": 1.1},
    "Continuous_MountainCarEnv": {"power": 0.8},
}


class SensorNoise(gym.ObservationWrapper):
    """Gaussian noise on each column, of 1% of half its range."""

    def __init__(self, env):
        super().__init__(env)
        high = env.observation_space.high.astype(float)
        # CartPole declares no range for its velocities; they stay within about 3.
        self.sigma = 0.01 * np.where(high > 1e30, 3.0, (high - env.observation_space.low) / 2)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, high.shape, np.float64)

    def observation(self, observation):
        return observation + self.np_random.normal(0, self.sigma)


def vary(env, variation):
    size = env.observation_space.shape[0]
    space = gym.spaces.Box(-np.inf, np.inf, (size,), np.float64)
    if variation == "units":
        scale, offset = np.resize([1e4, 1e-3, 57.3], size), np.resize([1e6, 0.0, -40.0], size)
        return gym.wrappers.TransformObservation(env, lambda x: x * scale + offset, space)
    if variation == "order":
        return gym.wrappers.TransformObservation(env, lambda x: np.roll(x[::-1], size // 2 - 1), space)
    if variation == "noise":
        return SensorNoise(env)
    for name, factor in _PHYSICS[type(env.unwrapped).__name__].items():
        setattr(env.unwrapped, name, getattr(env.unwrapped, name) * factor)
    return env
