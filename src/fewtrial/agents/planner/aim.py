"""What the user has said that they want, checked once."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.options import one_of, real
from fewtrial.signals import Signals
from fewtrial.spaces import numbers

TERMINATIONS = ("failure", "success", "time limit")
BEYOND = 0.15  # of the data's range, that a goal or a setpoint may lie outside it
Limit = tuple[float | None, float | None]
Limits = Mapping[int, Limit]


@dataclass(frozen=True)
class Aim:
    """Columns are those of the observation. Limits and roles are in the agent's `Signals`."""

    columns: int  # how many there are
    goal: tuple[float | None, ...] | None = None
    track: dict[int, int] = field(default_factory=dict)  # the column that each is to follow
    reward: Callable[[Array, Array], Array] | None = None
    termination: str | None = None
    smoothness: float = 1.0

    @property
    def targets(self) -> dict[int, float]:
        """The columns that have a goal, with it."""
        return {j: value for j, value in enumerate(self.goal or ()) if value is not None}

    @property
    def is_declared(self) -> bool:
        return bool(self.goal or self.track or self.reward)


def declared(
    signals: Signals,
    goal: Sequence[float | None] | None,
    track: Mapping[Any, Any] | None,
    limits: Mapping[Any, Any] | None,
    disturbances: Sequence[Any],
    reward: Any,
    termination: str | None,
    smoothness: float,
) -> tuple[Aim, Signals, dict[str, Any]]:
    """The aim, the signals with their roles and limits, and the same as plain options."""
    if reward is not None and not callable(reward):
        raise TypeError(f"reward must be a function of observations and actions, not {reward!r}")
    if reward is not None and (goal is not None or track):
        raise ValueError(f"Give the Planner {'track' if track else 'a goal'} or a reward function, not both")
    if np.ndim(disturbances) != 1:
        raise TypeError(
            f"disturbances must be a list of observation columns, such as [2], not {disturbances!r}"
        )
    outside = sorted({signals.column(j) for j in disturbances})
    pairs = {j: signals.column(k) for j, k in _by_column("track", track, "{0: 1}", signals).items()}
    aim = Aim(
        len(signals.observations),
        None if goal is None else _goal(goal, signals),
        pairs,
        reward,
        termination if termination is None else one_of("termination", termination, TERMINATIONS),
        real("smoothness", smoothness, 0, 100),
    )
    signals = signals.changed(outside, role="disturbance").changed(pairs.values(), role="setpoint")
    _check_roles(aim, signals, outside)
    bounds = {
        j: _limit(signals, j, pair)
        for j, pair in _by_column("limits", limits, "{0: (None, 180)}", signals).items()
    }
    bounds = {j: pair for j, pair in bounds.items() if pair != (None, None)}
    for j, (low, high) in bounds.items():
        signals = signals.changed([j], low=low, high=high)
    for j, value in aim.targets.items():
        if not signals.observations[j].allows(value):
            raise ValueError(
                f"The goal of {signals.observations[j].name}, {value:g}, lies beyond its limits {bounds[j]}"
            )
    options = {
        "goal": aim.goal and list(aim.goal),
        "track": pairs,
        "limits": bounds,
        "disturbances": outside,
        "termination": aim.termination,
    }
    options = {name: value for name, value in options.items() if value}
    return aim, signals, options | ({} if aim.smoothness == 1 else {"smoothness": aim.smoothness})


def following(aim: Aim, signals: Signals, pairs: dict[int, int]) -> tuple[Aim, Signals]:
    """With the tracking that the rewards have shown, in place of what they seemed to show before."""
    signals = signals.changed(signals.columns("setpoint"), role="measured", low=None, high=None)
    return replace(aim, track=pairs), signals.changed(pairs.values(), role="setpoint")


def with_known_setpoints(aim: Aim, signals: Signals, observations: Array) -> Signals:
    """Each setpoint's `low` and `high` become the range over which its column has been seen, and a little more."""
    for j, k in aim.track.items():
        low, high = observations[:, j].min(), observations[:, j].max()
        signals = signals.changed(
            [k], low=float(low - BEYOND * (high - low)), high=float(high + BEYOND * (high - low))
        )
    return signals


def _by_column(
    option: str, given: Mapping[Any, Any] | None, example: str, signals: Signals
) -> dict[int, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(f"{option} must be a dict by observation column, such as {example}, not {given!r}")
    return {signals.column(j): value for j, value in (given or {}).items()}


def _goal(goal: Sequence[float | None], signals: Signals) -> tuple[float | None, ...]:
    values = numbers(goal, (len(signals.observations),), "goal")
    if np.isnan(values).all() or np.isinf(values).any():
        raise ValueError(f"goal needs a finite value for at least one column, and None for the rest: {goal}")
    return tuple(None if np.isnan(value) else value for value in values.tolist())


def _check_roles(aim: Aim, signals: Signals, outside: list[int]) -> None:
    columns = signals.observations
    for j in (j for j, k in aim.track.items() if j == k):
        raise ValueError(f"{columns[j].name} cannot follow itself; name the column that holds its setpoint")
    for j in (*aim.track, *aim.targets):
        if columns[j].role != "measured":
            raise ValueError(f"{columns[j].name} is a {columns[j].role}, so it cannot be steered")
    for j in set(aim.track) & set(aim.targets):
        raise ValueError(f"{columns[j].name} has both a goal and a setpoint to follow")
    for j in set(aim.track.values()) & set(outside):
        raise ValueError(f"{columns[j].name} cannot be both a setpoint and a disturbance")
    for j in (*aim.track, *aim.track.values(), *outside):
        if columns[j].turn:
            raise ValueError(
                f"{columns[j].name} is declared an angle, which wraps. To track it or to take it as a setpoint or "
                "a disturbance, give it as a plain column that runs on past a turn"
            )
    if not signals.columns("measured"):
        raise ValueError("Every column is a setpoint or a disturbance, so nothing is left to steer")


def _limit(signals: Signals, j: int, pair: Any) -> Limit:
    signal = signals.observations[j]
    if signal.role != "measured" or signal.turn:
        kind = "an angle" if signal.turn else f"a {signal.role}"
        raise ValueError(f"{signal.name} is {kind}, which takes no limits")
    return checked_limit(signal.name, pair)


def checked_limit(name: str, pair: Any) -> Limit:
    """(low, high), with None for an open end. An infinite one is open too."""
    ends = list(pair) if np.iterable(pair) and not isinstance(pair, str | Mapping) else []
    if len(ends) != 2 or not all(each is None or (isinstance(each, Real) and each == each) for each in ends):
        raise ValueError(
            f"The limits of {name} must be two numbers, low, then high, with None for no limit, not {pair!r}"
        )
    low, high = (
        far if each is None else float(each) for each, far in zip(ends, (-math.inf, math.inf), strict=True)
    )
    if low >= high:
        raise ValueError(f"The limits of {name} must be low, then high, not {pair!r}")
    return (low if math.isfinite(low) else None), (high if math.isfinite(high) else None)
