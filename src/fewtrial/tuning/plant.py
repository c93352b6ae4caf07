"""The plant as the tuner's agents see it: its readings, and then the setpoints."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.spaces import Observations
from fewtrial.tuning.specification import Specification

_PATIENCE = 100  # steps beyond a limit, at least, in which the plant must come nearer to it


class WithSetpoints(gym.Wrapper[Any, Any, Any, Any]):
    """Other threads may read its attributes, which are replaced whole.

    Attributes:
        schedule: Gives the setpoints for each reading.
        rest: The first reading of all.
        latest: The last observation, and the action that led to it.
        kept: If it is a list, each step is appended as `Agent.observe` takes it.
    """

    def __init__(self, plant: gym.Env[Any, Any], specification: Specification) -> None:
        super().__init__(plant)
        self.specification, self._readings = specification, Observations(plant.observation_space)
        size = len(specification.signals.observations)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (size,), np.float64)
        self.action_space = specification.action_space
        self.schedule: Iterator[Array] = iter(())
        self.rest: Array = np.empty(0)
        self.latest: tuple[Array, Array] = np.empty(0), specification.safe
        self.kept: list[tuple[Any, ...]] | None = None
        self.steps, self._breach = 0, (0, 0.0)  # when the present breach began, and its size then

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        reading, info = self.env.reset(seed=seed, options=options)
        reading = self._readings.flat(reading)
        if not len(self.rest):
            if self._excess(reading).max() > 0:
                raise ValueError(
                    f"{self._beyond(reading)} before tuning has begun. Limits must include the plant at rest"
                )
            self.rest = reading
        self.latest = np.r_[reading, next(self.schedule)], self.specification.safe
        return self.latest[0], info

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        reading, _, failed, truncated, info = self.env.step(action)
        reading, before = self._readings.flat(reading), self.latest[0]
        self.steps += 1
        self.latest = np.concatenate([reading, next(self.schedule)]), np.ravel(action)
        if self.kept is not None:
            self.kept.append((before, self.latest[1], 0.0, self.latest[0], failed, truncated))
        self._check_return(reading)
        return self.latest[0], 0.0, failed, truncated, info

    def _excess(self, reading: Array) -> Array:
        (low, high), values = self.specification.limits.T, reading[: self.specification.measured]
        return np.maximum(low - values, values - high)

    def _beyond(self, reading: Array) -> str:
        j = int(self._excess(reading).argmax())
        name, (low, high) = self.specification.signals.observations[j].name, self.specification.limits[j]
        return f"{name} reads {reading[j]:g}, beyond its limit of {low if reading[j] < low else high:g},"

    def _check_return(self, reading: Array) -> None:
        """Beyond a limit the plant gets only the safe action, which may leave it there for the whole budget."""
        excess, (began, first) = self._excess(reading).max(), self._breach
        if not excess > 0:
            self._breach = 0, 0.0
        elif not began:
            self._breach = self.steps, excess
        elif self.steps - began > max(_PATIENCE, began) and excess >= first:
            raise ValueError(f"{self._beyond(reading)} and the safe action does not bring it back")
