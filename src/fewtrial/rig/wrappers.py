"""What the wrappers around a plant make of the safe action.

They may convert it, as `RescaleAction` does. They may also drop, delay, smooth or dither it, as `Autoreset`
and `StickyAction` do. So each is asked for its conversion apart from the plant, which then gets the result
directly.
"""

import copy
from typing import Any

import gymnasium as gym
import numpy as np

from fewtrial.loops import wrappers

_OFFERS = 1000
_SETTLED_AFTER = 100  # equal outputs in a row, which outlasts any delay that a controller could work with


class _Forwarded(BaseException):
    """Carries an action out of a wrapper's `step`, before any reading is asked for."""


class _Catcher(gym.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        raise _Forwarded(copy.deepcopy(action))


def is_custom(wrapper: gym.Wrapper[Any, Any, Any, Any]) -> bool:
    """Is this a wrapper of the user's own, which may do anything to actions and rewards?"""
    return not type(wrapper).__module__.startswith("gymnasium.")


def unwrapped_action(env: gym.Env[Any, Any], action: Any) -> Any:
    """The action at which `env.unwrapped` would settle, if `env` were given this one for ever."""
    for wrapper in wrappers(env):
        if isinstance(wrapper, gym.ActionWrapper) or is_custom(wrapper):
            action = _converted(wrapper, action)
    return action


def _converted(wrapper: gym.Wrapper[Any, Any, Any, Any], action: Any) -> Any:
    twin = object.__new__(type(wrapper))
    vars(twin).update(vars(wrapper), env=_Catcher(wrapper.env))
    space = wrapper.env.action_space
    same_space = wrapper.action_space == space
    seen: list[Any] = []
    repeats = 0
    for _ in range(_OFFERS):
        try:
            twin.step(copy.deepcopy(action))
        except _Forwarded as forwarded:
            (output,) = forwarded.args
        else:
            if same_space:  # it dropped the action
                return action
            continue
        seen.append(_flat(output))
        if same_space and np.allclose(seen[-1], _flat(action), rtol=1e-6, atol=1e-9):
            return action
        repeats = repeats + 1 if len(seen) > 1 and np.array_equal(*seen[-2:]) else 0
        if repeats == _SETTLED_AFTER:
            return output
    # Noise scatters around the action, and a slow filter heads for it.
    if same_space and np.all(np.abs(seen[-1] - _flat(action)) <= np.ptp(seen, axis=0)):
        return action
    raise ValueError(
        f"The wrapper {type(wrapper).__name__} does not turn the safe action into one steady action. "
        "Convert actions in one wrapper, and add noise or smoothing in another"
    )


def _flat(action: Any) -> Any:
    parts = action.values() if isinstance(action, dict) else action
    if isinstance(action, dict | tuple):
        return np.concatenate([_flat(part) for part in parts])
    return np.ravel(action).astype(float)
