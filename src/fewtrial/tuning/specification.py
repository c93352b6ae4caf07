"""What the user says of the loop to tune, checked before the plant is touched."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from fewtrial.agents.planner.agent import Planner
from fewtrial.agents.planner.experience import Experience
from fewtrial.fitting.controllers import ranges_by_name
from fewtrial.kernels.compiler.jit import Array
from fewtrial.options import one_of, real
from fewtrial.rig.limits import narrowed, safe_vector
from fewtrial.signals import Signal, Signals
from fewtrial.spaces import Actions

_FEWEST_LEVELS = 100  # of a whole-number action. With fewer, the first gentle actions round to the safe one.


@dataclass(frozen=True)
class Specification:
    """The agent observes the `measured` columns, then the disturbances, then a setpoint for each of `tracked`."""

    signals: Signals
    action_space: gym.spaces.Box
    safe: Array
    measured: int
    tracked: list[int]
    limits: Array  # (measured, 2), infinite where there is none
    setpoints: Array  # (tracked, 2), NaN where the tuner is to choose
    smoothness: float
    seed: int | None

    @property
    def readings(self) -> int:
        """How many values the plant sends."""
        return len(self.signals.observations) - len(self.tracked)

    @property
    def period(self) -> float:
        assert self.signals.period
        return self.signals.period

    @property
    def chosen(self) -> Array:
        """For each tracked column, whether the tuner chooses its range."""
        return np.isnan(self.setpoints[:, 0])

    @property
    def is_unbounded(self) -> bool:
        """Whether nothing says how far the plant may go."""
        return not (np.isfinite(self.limits).any() or np.isfinite(self.setpoints).any())

    def drive(self, share: float) -> tuple[Array, Array]:
        """The actions that lie this share of the way from the safe one to each end."""
        low, high = (np.ravel(end) - self.safe for end in (self.action_space.low, self.action_space.high))
        return self.safe + share * low, self.safe + share * high

    def planner(self, limits: Array, experience: Experience | None = None) -> Planner:
        """A new agent with these limits on its measurements."""
        agent = Planner(
            gym.spaces.Box(-np.inf, np.inf, (len(self.signals.observations),), np.float64),
            self.action_space,
            track={j: self.readings + k for k, j in enumerate(self.tracked)},
            limits={j: tuple(pair.tolist()) for j, pair in enumerate(limits) if np.isfinite(pair).any()},
            disturbances=range(self.measured, self.readings),
            smoothness=self.smoothness,
            signals=self.signals,
            seed=self.seed,
        )
        agent.safe_action = agent.actions.read(self.safe)
        if experience is not None and len(experience.first):
            *steps, first = experience
            agent.add_experience(*steps, np.roll(first, -1))  # type: ignore[call-arg]
        return agent


def specified(
    plant: gym.Env[Any, Any] | None,
    state: Any,
    action: Any,
    disturbances: Any,
    track: Any,
    limits: Mapping[str, Any] | None,
    setpoints: Mapping[str, Any] | None,
    safe_action: Any,
    period: float | None,
    smoothness: float,
    seed: int | None,
) -> Specification:
    """`plant` is None for a board, which has no spaces of its own."""
    measured, outside = (
        _signals("state", state, "measured"),
        _signals("disturbances", disturbances, "disturbance"),
    )
    driven = _signals("action", action, "action")
    followed = [each.name for each in _signals("track", track, "measured")]
    if not (measured and driven and followed):
        raise ValueError("Name at least one column each for state, action and track")
    names, actions = [each.name for each in measured], [each.name for each in driven]
    tracked = [names.index(one_of("column to track", name, names)) for name in followed]
    asked = [Signal(f"{measured[j].name} setpoint", measured[j].unit) for j in tracked]
    every = [each.name for each in (*measured, *outside, *asked, *driven)]
    every += ["time", "episode", "reward", "failure"]
    for name in (name for name in every if every.count(name) > 1):
        raise ValueError(
            f"The log would have two columns named {name!r}; give each name once, or choose another"
        )
    if len(tracked) > len(driven):
        raise ValueError(f"Following {len(tracked)} setpoints takes as many actions, not {len(driven)}")
    period = getattr(plant and plant.unwrapped, "period", None) if period is None else period
    if period is None:
        raise ValueError(
            "Give the period: the seconds between two actions. A twentieth of the plant's rise time will do"
        )
    if plant is not None and getattr(plant.observation_space, "shape", None) != (len(measured + outside),):
        raise ValueError(
            f"The plant observes {plant.observation_space}, which is not one value for each of "
            f"{', '.join(each.name for each in measured + outside)}"
        )
    bounds = _ranges("limits", limits, names + actions)
    bounds = np.where(np.isnan(bounds), [-np.inf, np.inf], bounds)
    space = _action_space(plant, actions, bounds[len(names) :])
    ranges = _ranges("setpoints", setpoints, followed)
    for name, pair, (low, high) in zip(followed, ranges, bounds[tracked], strict=True):
        if name in (setpoints or {}) and not (low < pair[0] and pair[1] < high):
            raise ValueError(
                f"The setpoints of {name!r} need both ends, inside its limits of {low:g} to {high:g}"
            )
    specification = Specification(
        Signals((*measured, *outside, *asked), tuple(driven), real("period", period, 1e-4, 86_400)),
        space,
        safe_vector(Actions(space), safe_action),
        len(measured),
        tracked,
        bounds[: len(names)],
        ranges,
        smoothness,
        seed,
    )
    specification.planner(specification.limits)  # which checks the rest
    return specification


def _ranges(option: str, given: Mapping[str, Any] | None, names: list[str]) -> Array:
    """(names, 2), with NaN for each end that is not given."""
    pairs = ranges_by_name(option, given, names)
    return np.array([pairs.get(name, (None, None)) for name in names], float)


def _signals(option: str, given: Any, role: Any) -> list[Signal]:
    labels = np.ravel(np.array(given, object)).tolist()
    if not all(isinstance(label, str) and label.strip() for label in labels):
        raise TypeError(f"{option} takes names, such as 'temp' or 'temp (C)', not {given!r}")
    return [Signal("", role=role).labelled(label) for label in labels]


def _action_space(plant: gym.Env[Any, Any] | None, names: list[str], limits: Array) -> gym.spaces.Box:
    if plant is None:
        for name in (name for name, pair in zip(names, limits, strict=True) if np.isinf(pair).any()):
            raise ValueError(f"Give both limits of the action {name!r}, such as --limit {name}=0:100")
        return gym.spaces.Box(limits[:, 0], limits[:, 1], dtype=np.float64)
    actions = Actions(plant.action_space)
    if actions.size != len(names):
        raise ValueError(
            f"The plant takes {actions.space}, which is not one value for each of {', '.join(names)}"
        )
    low, high = narrowed(actions, limits.T)
    if actions.categorical or (actions.integer and np.any(high - low < _FEWEST_LEVELS)):
        raise ValueError(
            f"A plant cannot be excited gently through {actions.space}. Have it take a continuous action, such as "
            "a relay's duty cycle; or record a test, and fit that with discrete=True"
        )
    shape, dtype = actions.space.shape, actions.space.dtype
    return gym.spaces.Box(low.reshape(shape).astype(dtype), high.reshape(shape).astype(dtype), shape, dtype)
