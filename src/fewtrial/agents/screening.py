"""Setting up the screen against broken readings: see kernels/screen.py."""

import warnings
from typing import Any

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.screen import HIGH, LEEWAY, LOW, MOVES, SAFE, SPAN, STEP, Screen
from fewtrial.spaces import Actions


def blank_screen(columns: int, actions: Actions) -> Screen:
    screen = Screen(np.zeros((columns + 1, 5)), np.zeros((actions.size, 4)), np.zeros(3, np.int64))
    screen.actions[:, SPAN], screen.actions[:, SAFE] = actions.high - actions.low, resting_action(actions)[0]
    clear(screen)
    return screen


def trusting_screen(columns: int, actions: Actions) -> Screen:
    screen = blank_screen(columns, actions)
    screen.columns[:, LEEWAY] = np.inf
    return screen


def clear(screen: Screen) -> None:
    """Forget what the columns have shown."""
    screen.columns[:, [LOW, HIGH, STEP, MOVES]] = np.inf, -np.inf, 0, 0
    screen.actions[:, [LOW, HIGH]] = np.inf, -np.inf
    screen.counts[:] = 0


def resting_action(actions: Actions) -> tuple[Array, bool]:
    """The default for a broken reading, and whether it can be taken to leave the plant at rest.

    It is 0, or a limit close to 0, as that of a log is. Otherwise either limit may be full drive, as a servo's are.
    """
    nearest = np.clip(0, actions.low, actions.high)
    resting = np.abs(nearest) <= 0.15 * (actions.high - actions.low)
    middle = (actions.low + actions.high) / 2
    return np.where(resting, nearest, np.floor(middle) if actions.integer else middle), bool(resting.all())


def safe_action(actions: Actions, given: Any) -> Array:
    """The user's action for a broken reading as a vector, or the default for None."""
    safe = resting_action(actions)[0]
    if given is not None:
        actions.write(given, safe)
        nearest = np.clip(np.rint(safe) if actions.integer else safe, actions.low, actions.high)
        if not np.allclose(
            safe, nearest, rtol=1e-6, atol=0
        ):  # limits may have been rounded to single precision
            raise ValueError(f"safe_action {given!r} is not an action of {actions.space}")
    return np.clip(safe, actions.low, actions.high)


def warn_if_broken(count: int, last: str | None) -> None:
    if count:
        warnings.warn(
            f"Broken readings, which were left out: {count}. The last: {last}. "
            "If the plant can really do that, call agent.trust(column).",
            stacklevel=3,
        )
