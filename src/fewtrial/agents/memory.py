"""Memory for hidden state: what an agent's learner is shown in place of the bare observation."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fewtrial.kernels import history
from fewtrial.kernels.jit import Array
from fewtrial.options import whole
from fewtrial.spaces import Actions

MAX_LAGS = 64


class Layout(NamedTuple):
    """A memory, allocated for one agent."""

    state: Any  # a NamedTuple of arrays, saved with the agent
    past_size: int
    feature_size: int


@dataclass(frozen=True)
class Memory(ABC):
    """The settings of a memory. The state lives in the agent, so agents can share one of these."""

    kernels: ClassVar[dict[str, Callable[..., Any]]]  # perceive, remember and adapt: see kernels/agent.py

    @abstractmethod
    def allocate(self, is_angle: Array, actions: Actions, seed: int) -> Layout: ...

    def to_json(self) -> dict[str, Any]:
        return {"type": type(self).__name__, **asdict(self)}

    @staticmethod
    def from_json(data: dict[str, Any]) -> "Memory":
        kinds: dict[str, Any] = {kind.__name__: kind for kind in Memory.__subclasses__()}
        return kinds[data["type"]](**{name: value for name, value in data.items() if name != "type"})


def action_scaling(actions: Actions) -> Array:
    """The middle of each action's range, and the gain that brings the range to [-1, 1]."""
    half = (actions.high - actions.low) / 2
    return np.stack([actions.low + half, 1 / np.where(half > 0, half, 1)])


@dataclass(frozen=True)
class History(Memory):
    """Shows the learner a window of the past: differences reveal velocities, and actions reveal delays.

    Args:
        differences: How many of the latest changes in the observation to add.
        actions: How many of the latest actions to add. It should cover the plant's delay.
        observations: How many earlier observations to add as they were.

    A count left at None takes the agent's default.
    """

    differences: int | None = None
    actions: int | None = None
    observations: int | None = None

    kernels: ClassVar = {"perceive": history.perceive, "remember": history.remember, "adapt": history.adapt}

    def __post_init__(self) -> None:
        for name, count in self._given().items():
            object.__setattr__(self, name, whole(name, count, 0, MAX_LAGS))

    def _given(self) -> dict[str, int]:
        return {name: count for name, count in asdict(self).items() if count is not None}

    def with_defaults(self, defaults: "History") -> "History":
        return replace(defaults, **self._given())

    def allocate(self, is_angle: Array, actions: Actions, seed: int) -> Layout:
        counts = (self.observations or 0, self.differences or 0, self.actions or 0)
        window = history.Window(is_angle, action_scaling(actions), *counts)
        size, action_size = len(is_angle), window.actions * actions.size
        past = max(window.observations, window.differences) * size + action_size
        features = (1 + window.observations) * (size + int(is_angle.sum())) + window.differences * size
        return Layout(window, past + (past > 0), features + action_size)
