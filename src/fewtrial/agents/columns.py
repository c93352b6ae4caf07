"""What an agent knows of its observations and actions before it learns: names, angles, and what to trust."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from fewtrial import spaces
from fewtrial.agents import screening
from fewtrial.kernels.screen import LEEWAY, SAFE
from fewtrial.options import real, whole
from fewtrial.signals import Signals

Angles = Sequence[int] | Mapping[int, float]  # columns in radians, or each column's whole turn


def _turns(angles: Angles, size: int) -> dict[int, float]:
    """The whole turn of each angle column, in the columns' order."""
    if not isinstance(angles, Mapping) and np.ndim(angles) != 1:
        raise TypeError(
            "angles must be a list of observation columns, such as [0], "
            f"or give each one's whole turn, such as {{0: 360}}, not {angles!r}"
        )
    given = angles.items() if isinstance(angles, Mapping) else ((j, math.tau) for j in angles)
    turns = {whole("Each of angles", j, 0, size - 1): real("A whole turn", t, 1e-9, 1e12) for j, t in given}
    return dict(sorted(turns.items()))


class Columns:
    """The part of `Agent` that describes its spaces.

    Attributes:
        angles: The observation columns that are angles.
        radians: How many make one unit of each observation column; 0 if it is not an angle.
        screen: What each column has shown, by which broken readings are told: see kernels/screen.py.
    """

    _screens: ClassVar[bool] = True  # whether broken readings are looked for

    def __init__(self, observation_space: Any, action_space: Any, angles: Angles) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.observations, self.actions = spaces.Observations(observation_space), spaces.Actions(action_space)
        turns = _turns(angles, self.observations.size)
        self.angles = list(turns)
        self.radians = np.array([math.tau / turns.get(j, math.inf) for j in range(self.observations.size)])
        self.screen = screening.blank_screen(self.observations.size, self.actions)
        self._trusted: list[int] = []
        self._safe_action: list[float] | None = None
        self.signals = Signals.named(self.observations.names, self.actions.names)
        for j, turn in turns.items():
            self.signals = self.signals.changed([j], turn=turn)

    @property
    def signals(self) -> Signals:
        """Each column's name, unit and role, and the period."""
        return self._signals

    @signals.setter
    def signals(self, signals: Signals) -> None:
        if (len(signals.observations), len(signals.actions)) != (self.observations.size, self.actions.size):
            raise ValueError("The signals do not match the agent's spaces")
        self._signals = signals
        self.trust()

    def trust(self, *columns: int | str) -> None:
        """Take every finite value of these observation columns, or of "reward", as sound from now on."""
        size = self.observations.size
        added = {size if each == "reward" else self.signals.column(each) for each in columns}
        self._trusted = sorted({*self._trusted, *added})
        leeway = self.screen.columns[:, LEEWAY]
        leeway[:] = 0.0 if self._screens else np.inf
        leeway[self.angles] += math.tau / self.radians[self.angles]
        leeway[self._trusted + self.signals.columns("setpoint") + self.signals.columns("disturbance")] = (
            np.inf
        )

    @property
    def safe_action(self) -> Any:
        """What `act` gives for a broken reading. None stands for the default, which is 0 if the limits allow."""
        return self._safe_action and self.actions.read(np.array(self._safe_action))

    @safe_action.setter
    def safe_action(self, action: Any) -> None:
        safe = screening.safe_action(self.actions, action)
        self.screen.actions[:, SAFE], self._safe_action = safe, None if action is None else safe.tolist()
        self._on_safe_action()

    def _on_safe_action(self) -> None:
        """Take in that the safe action has changed."""
