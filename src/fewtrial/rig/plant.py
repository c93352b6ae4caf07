"""The Gymnasium face of real hardware, whose time passes by itself."""

import time
from typing import Any

import gymnasium as gym

from fewtrial.options import real

# The reward of a reading that has none. It equals 0, and is told from a real 0 by its identity.
NO_REWARD = float("0")


class Rig(gym.Env[Any, Any]):
    """A physical plant. A subclass sets the two spaces and supplies `actuate` and `sense`.

    A step applies the action, waits for the next tick and only then reads the sensors, so the agent always
    acts on a fresh reading. Under `ft.run` the ticks are the run's. Gymnasium's wrappers work as usual.

    Attributes:
        period: Seconds between steps. Only a loop other than `ft.run` needs it.
        watchdog_trips: How often the hardware has cut an action because the next one was late, if it tells.
    """

    period: float | None = None
    watchdog_trips = 0
    _sensed_at = 0.0
    _sensed_reward = 0.0

    def actuate(self, action: Any) -> None:
        """Apply an action, which holds until the next one, and return at once."""
        raise NotImplementedError

    def sense(self) -> tuple[Any, float, bool]:
        """Read the sensors: the observation, the reward, and whether the plant has failed."""
        raise NotImplementedError

    def prepare(self) -> None:
        """Bring the plant to the start of an episode, out of any failure. This may take as long as it needs."""

    def wait(self) -> None:
        """Sleep until a period after the last reading. `ft.run` puts its own clock in this place."""
        time.sleep(max(0.0, self._sensed_at + real("period", self.period, 0) - time.perf_counter()))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.prepare()
        observation, _, failed = self._take_reading()
        if failed:
            raise ValueError(
                "The rig reports failure even after preparing for an episode, so it is not driven. "
                "Clear the fault, or have its prepare step wait until it has recovered."
            )
        return observation, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.actuate(action)
        self.wait()
        return *self._take_reading(), False, {}

    def _take_reading(self) -> tuple[Any, float, bool]:
        self._sensed_at = time.perf_counter()
        observation, self._sensed_reward, failed = self.sense()
        return observation, self._sensed_reward, failed
