"""How boldly the Planner explores: noise that fades, and care under limits until the model has earned trust."""

from typing import NamedTuple

import numpy as np

from fewtrial.agents.planner.loops.operating_point import OperatingPoint
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.agents.planner.task import Task
from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.equations import bent
from fewtrial.models.responses import gain_doubts


class Excitation(NamedTuple):
    """The noise on the actions and on the setpoints. With a `longest_hold`, it is levels that hold."""

    actions: float
    setpoints: tuple[float, ...] = ()
    longest_hold: float = 0.0


class Caution(NamedTuple):
    """How a regulator or a guard is held back. The variants are the best policy and perhaps the exploring one."""

    closed: Array  # (variants,): 1 if the feedback acts, 0 for dither alone
    rest: Array  # the codes to dither about
    setpoints: Array  # (2, variants, targets): the range that they are clipped to
    margins: Array  # (variants, sensed channels): how far to stay from the limits
    allowed: Array  # (2, variants, codes)

    def best(self) -> "Caution":
        return Caution(
            self.closed[:1], self.rest, self.setpoints[:, :1], self.margins[:1], self.allowed[:, :1]
        )


def fading(seen: int, categorical: bool) -> float:
    """The chance of a random category, or the spread of a continuous action as a share of half its range."""
    return SETTINGS.noise * min(1.0, 200 / seen) ** (1.0 if categorical else 0.5)


def longest_hold(seen: int) -> float:
    """Nothing says yet how slow the plant is, so levels hold for longer as the record grows."""
    return max(seen / 3, 1.5)


def gentle(seen: int, task: Task | None) -> float:
    """The size of random codes under limits. It doubles every ten steps, while the readings keep their distance."""
    level = min(1.0, SETTINGS.gentlest * 2 ** min(seen / 10, 10))
    if task is not None:
        tried = np.ptp(task.model.habit.tried, axis=0).max() / 2
        values = task.states[:, : task.limits.shape[1]]
        start = np.median(task.starts[:, : values.shape[1]], axis=0)
        with np.errstate(all="ignore"):
            used = np.nan_to_num(
                (np.array([values.min(axis=0), values.max(axis=0)]) - start) / (task.limits - start)
            ).max()
        level = min(level, tried * min(0.6 / max(used, 1e-9), 2.5) + SETTINGS.gentlest / 3)
    return float(level)


def doubt(point: OperatingPoint) -> float:
    """In the effect of the best known action on each target or limited channel: the largest, as a share of it."""
    frame, doubts = point.equations.frame, gain_doubts(point.task.model)
    limited = [
        c for c in frame.sensed.tolist() if np.isfinite(point.task.limits[:, frame.channels[c, 0]]).any()
    ]
    watched = [target.channel for target in point.targets] or limited
    return max(
        (min((doubts.get((c, j), np.inf) for j in range(frame.codes)), default=np.inf) for c in watched),
        default=0.0,
    )


def for_loop(point: OperatingPoint, seen: int, rest: Array, whole: bool) -> tuple[Caution, Excitation]:
    """Random levels teach most until the model knows the actions' effect. Then a regulator follows random setpoints."""
    task, frame, unsure = point.task, point.equations.frame, doubt(point)
    limited, failed = bool(np.isfinite(task.limits).any()), bool(task.experience.terminated.any())
    trusted = unsure < SETTINGS.most_doubt
    closed = trusted and (
        seen >= SETTINGS.open_loop_steps or (limited and seen >= SETTINGS.guarded_steps) or failed
    )
    features = frame.channels[frame.sensed, 0]
    values, limits = task.states[:, features], task.limits[:, features]
    room = np.nan_to_num(np.abs(limits - np.median(values, axis=0)).min(axis=0), posinf=0)
    least = (
        3 * np.sqrt(point.equations.sensors[frame.sensed] + point.equations.process[frame.sensed])
        + 0.02 * room
    )
    margins = np.array([least, least + room * min(0.4, 0.1 + 10 / seen + unsure)])
    if not trusted:  # a guard that may have the sign wrong is worse than none
        margins[1] = -np.inf

    setpoints = np.zeros((2, 2, len(point.targets)))
    for k, (channel, feature, _, low, high, _) in enumerate(point.targets):
        inward = np.array([[1], [-1]]) * np.minimum(
            np.maximum(margins[:, point.place(channel)], 0), np.ptp(task.limits[:, feature]) / 3
        )
        setpoints[..., k] = task.limits[:, feature, None] + inward
        if failed:  # it may have been for going beyond what is asked
            setpoints[:, 1, k] = np.clip([low, high], *setpoints[:, 1, k])

    allowed = np.tile([[[-1.0]], [[1.0]]], (1, 2, frame.codes))
    fade = min(1.0, 300 / seen)
    level = gentle(seen, task) if limited else 1.0
    if limited and not whole:
        tried = task.model.habit.tried
        allowed[:, 1] = bent(
            np.clip(tried + np.array([[-1], [1]]) * (0.5 * np.ptp(tried, axis=0) + level), -1, 1), point.bends
        )
    caution = Caution(np.array([1.0, closed]), bent(rest, point.bends), setpoints, margins, allowed)
    if not closed:
        return caution, Excitation(level, (0.0,) * len(point.targets), longest_hold(seen))
    nudges = tuple(SETTINGS.setpoint_noise * fade * (target.high - target.low) for target in point.targets)
    return caution, Excitation(
        min(level, SETTINGS.noise * fade), nudges, min(longest_hold(seen), 4 * point.pace + 10)
    )
