"""Memory for hidden state: what an agent's learner is shown in place of the bare observation."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.memory import history, reservoir
from fewtrial.options import real, whole
from fewtrial.spaces import Actions

MAX_LAGS = 64
MAX_UNITS = 512


class Layout(NamedTuple):
    """A memory, allocated for one agent."""

    state: Any  # a NamedTuple of arrays, saved with the agent
    past_size: int
    feature_size: int
    lags: int = 0  # steps until the features no longer show a gap in the readings


@dataclass(frozen=True)
class Memory(ABC):
    """The settings of a memory. The state lives in the agent, so agents can share one of these."""

    kernels: ClassVar[dict[str, Callable[..., Any]]]  # perceive, remember and adapt: see kernels/agent.py

    @abstractmethod
    def allocate(self, radians: Array, actions: Actions, seed: int) -> Layout:
        """`radians` holds those in one unit of each observation column, or 0 if it is not an angle."""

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

    def allocate(self, radians: Array, actions: Actions, seed: int) -> Layout:
        counts = (self.observations or 0, self.differences or 0, self.actions or 0)
        window = history.Window(radians.astype(float), action_scaling(actions), *counts)
        size, action_size = len(radians), window.actions * actions.size
        past = max(window.observations, window.differences) * size + action_size
        features = (1 + window.observations) * (
            size + int(np.count_nonzero(radians))
        ) + window.differences * size
        return Layout(window, past + (past > 0), features + action_size, max(counts))


@dataclass(frozen=True)
class Reservoir(Memory):
    """Shows the learner the next change of each column, as an echo state network predicts it.

    The prediction stands in for a hidden velocity, and averages sensor noise out over many steps. The
    inputs' scales and the readout are learned from the steps that the agent observes, so any units will do.

    Args:
        units: The size of the network. The learner sees one value for each column however large it is.
        radius: The spectral radius. Nearer to 1, the past fades more slowly.
        drive: How strongly the scaled inputs move the units. More makes the network less linear.
    """

    units: int = 32
    radius: float = 0.8
    drive: float = 0.3

    kernels: ClassVar = {
        "perceive": reservoir.perceive,
        "remember": reservoir.remember,
        "adapt": reservoir.adapt,
    }

    def __post_init__(self) -> None:
        object.__setattr__(self, "units", whole("units", self.units, 1, MAX_UNITS))
        object.__setattr__(self, "radius", real("radius", self.radius, 0, 1))
        object.__setattr__(self, "drive", real("drive", self.drive, 0, 10))

    def allocate(self, radians: Array, actions: Actions, seed: int) -> Layout:
        window, past, inputs, lags = History(differences=1, actions=1).allocate(radians, actions, seed)
        columns, regressors = len(radians), inputs + self.units
        size = regressors + columns
        network = reservoir.Network(
            window=window,
            weights=np.random.default_rng(seed).normal(0, self.drive / inputs**0.5, (inputs, self.units)),
            scaling=np.zeros((2, regressors)),
            readout=np.zeros((columns, regressors + 1)),
            counts=np.zeros(2),
            mean=np.zeros(size),
            covariance=np.zeros((size, size)),
            scratch=np.zeros((size + 1, size)),
            radius=self.radius,
        )
        return Layout(network, self.units + past, inputs - actions.size, lags)
