"""Names and units of columns, for axes, logs and C headers."""

import numbers
import re
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym

from fewtrial.options import one_of, whole

if TYPE_CHECKING:
    from fewtrial.agents.base import Agent

_PUSH = ["push (0 left, 1 none, 2 right)"]
# Gymnasium's own tasks name their columns only in their documentation.
_GYMNASIUM: dict[str, dict[str, Any]] = {
    "CartPole": {
        "observation_names": ["position (m)", "velocity (m/s)", "angle (rad)", "angular velocity (rad/s)"],
        "action_names": ["push (0 left, 1 right)"],
        "period": 0.02,
    },
    "Pendulum": {
        "observation_names": ["cos angle", "sin angle", "angular velocity (rad/s)"],
        "action_names": ["torque (N m)"],
    },
    "Acrobot": {
        "observation_names": [
            *(f"{function} angle {joint}" for joint in (1, 2) for function in ("cos", "sin")),
            *(f"angular velocity {joint} (rad/s)" for joint in (1, 2)),
        ],
        "action_names": ["torque (0 negative, 1 none, 2 positive)"],
    },
    "MountainCar": {"observation_names": ["position (m)", "velocity"], "action_names": _PUSH},
    "MountainCarContinuous": {"observation_names": ["position (m)", "velocity"], "action_names": ["force"]},
}


class Labels(NamedTuple):
    """A name for each column, as "name (unit)" where the unit is known, and the seconds that a step takes."""

    observations: list[str]
    actions: list[str]
    period: float | None

    @classmethod
    def of(cls, agent: "Agent", env: gym.Env[Any, Any] | None = None) -> "Labels":
        """From the environment's `metadata` and `dt`, or else from the agent's `notes`."""
        known = dict(agent.notes)
        if env is not None:
            if env.spec and type(env.unwrapped).__module__.startswith("gymnasium."):
                known = _GYMNASIUM.get(env.spec.name, {}) | known
            known |= {"period": getattr(env.unwrapped, "dt", known.get("period"))} | env.metadata
        period = known.get("period")
        return cls(
            _names(known.get("observation_names"), agent.observations.names),
            _names(known.get("action_names"), agent.actions.names),
            float(period) if isinstance(period, numbers.Real) and period > 0 else None,  # type: ignore[operator]
        )

    @property
    def time(self) -> str:
        return "time (s)" if self.period else "step"

    def column(self, wanted: int | str) -> int:
        """The observation column with this number, or this name, with or without its unit."""
        if not isinstance(wanted, str):
            return whole("A column", wanted, 0, len(self.observations) - 1)
        bare = [re.sub(r" \(.*\)$", "", name) for name in self.observations]
        names = self.observations if wanted in self.observations else bare
        return names.index(one_of("column", wanted, names))


def _names(given: Any, default: list[str]) -> list[str]:
    fitting = isinstance(given, list | tuple) and len(given) == len(default)
    return [str(name) for name in given] if fitting else default


def literal(text: object) -> str:
    """Text that Matplotlib shows as it is, rather than as a formula between dollar signs."""
    return str(text).replace("$", r"\$")
