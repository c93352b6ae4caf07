"""Checking settings that are given for each entry of an action, and readings against their limits."""

from typing import Any

import numpy as np

from fewtrial.agents.base import Agent
from fewtrial.kernels.compiler.jit import Array
from fewtrial.spaces import Actions


def per_entry(actions: Actions, name: str, value: Any) -> Array:
    """A setting with one value for each entry of the action, or one for all."""
    try:
        values = np.broadcast_to(np.ravel(value).astype(float), actions.size).copy()
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if np.isnan(values).any():
        raise ValueError(f"{name} must be a number, or one for each entry of the action, not {value!r}")
    return values


def within(action: Array, low: Array, high: Array, actions: Actions) -> bool:
    slack = 1e-6 * (actions.high - actions.low)  # limits may have been rounded to single precision
    return bool(np.all((low - slack <= action) & (action <= high + slack)))


def narrowed(actions: Actions, limits: Any) -> tuple[Array, Array]:
    """The part of the action space that lies within the user's (low, high)."""
    if not hasattr(limits, "__len__") or len(limits) != 2:
        raise ValueError(f"limits must be a pair (low, high), not {limits!r}")
    low, high = (per_entry(actions, "Each of limits", each) for each in limits)
    low, high = rounded_inwards(
        np.maximum(actions.low, low), np.minimum(actions.high, high), actions.space.dtype
    )
    if np.any(low > high):
        raise ValueError(
            f"limits {limits!r} must be (low, high), with an action of {actions.space} between them"
        )
    return low, high


def safe_vector(actions: Actions, safe_action: Any) -> Array:
    """The user's safe action as a vector, if it lies in the action space."""
    safe = per_entry(actions, "safe_action", safe_action)
    if not within(safe, actions.low, actions.high, actions) or (actions.integer and np.any(safe % 1)):
        raise ValueError(f"safe_action {safe_action!r} is not an action of {actions.space}")
    return safe


def action_limits(agent: Agent) -> tuple[Array, Array]:
    """The range of the action space, narrowed by the limits that are saved with the agent."""
    actions = agent.actions
    low, high = np.array([(each.low, each.high) for each in agent.signals.actions], float).T
    return np.fmax(actions.low, low), np.fmin(actions.high, high)


def rounded_inwards(low: Array, high: Array, dtype: Any) -> tuple[Array, Array]:
    """Limits that a value of this type can reach but not pass."""
    if np.dtype(dtype).kind != "f":
        return np.ceil(low), np.floor(high)
    near_low, near_high = low.astype(dtype), high.astype(dtype)
    return (
        np.where(near_low < low, np.nextafter(near_low, near_high), near_low).astype(float),
        np.where(near_high > high, np.nextafter(near_high, near_low), near_high).astype(float),
    )


def observation_limits(agent: Agent) -> dict[int, tuple[float, float]]:
    """For each measured column that has limits, low and high. A setpoint's say only what has been tried."""
    limits = {j: agent.signals.observations[j].limits for j in agent.signals.columns("measured")}
    return {j: pair for j, pair in limits.items() if np.isfinite(pair).any()}


def breached_column(limits: dict[int, tuple[float, float]], reading: Array) -> int | None:
    """The first that lies beyond its limits."""
    return next((j for j, (low, high) in limits.items() if not low <= reading[j] <= high), None)
