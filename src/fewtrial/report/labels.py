"""Names and units of columns, for axes, logs and C headers."""

import numbers
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from fewtrial.signals import Signals, labels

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


def signals_of(agent: "Agent", env: gym.Env[Any, Any] | None = None) -> Signals:
    """The agent's signals, with the names and the period that the environment's `metadata` and `dt` give."""
    signals = agent.signals
    if env is None:
        return signals
    known: dict[str, Any] = {}
    if env.spec and type(env.unwrapped).__module__.startswith("gymnasium."):
        known = _GYMNASIUM.get(env.spec.name, {})
    if not has_names(agent):
        signals = signals.labelled(known.get("observation_names"), known.get("action_names"))
    signals = signals.labelled(env.metadata.get("observation_names"), env.metadata.get("action_names"))
    period = env.metadata.get("period", getattr(env.unwrapped, "dt", signals.period or known.get("period")))
    return signals.at_period(
        float(period) if isinstance(period, numbers.Real) and float(period) > 0 else None
    )


def has_names(agent: "Agent") -> bool:
    """Whether the agent's observations have been named, by a log or by a plant."""
    return labels(agent.signals.observations) != agent.observations.names


def time_label(signals: Signals) -> str:
    return "time (s)" if signals.period else "step"
