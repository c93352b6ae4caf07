"""Environments that draw themselves: into frames, or into a window."""

import importlib.util
import os
import sys
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import HumanRendering

from fewtrial.experiments.environments import make_env

_EXTRA = "pip install 'fewtrial[window]'"


def filmed_env(name: str, options: Mapping[str, Any]) -> gym.Env[Any, Any]:
    """The environment with `render_mode="rgb_array"`, or a ValueError that says why it cannot be filmed."""
    if "rgb_array" not in _render_modes(name, options):
        raise ValueError(f"{name} cannot be filmed: its metadata has no render mode 'rgb_array'")
    env = make_env(name, {**options, "render_mode": "rgb_array"})
    if type(env.unwrapped).__module__.startswith("gymnasium.") and not importlib.util.find_spec("pygame"):
        env.close()
        raise ValueError(f"{name} draws itself with pygame: {_EXTRA}")
    return env


def windowed_env(name: str, options: Mapping[str, Any]) -> gym.Env[Any, Any]:
    """The environment, showing each step in a window. Closing the window acts like Ctrl-C."""
    if not importlib.util.find_spec("pygame"):
        raise ValueError(f"A window needs pygame: {_EXTRA}")
    # Without a display, SDL would silently draw where nobody can see it.
    if sys.platform == "linux" and not any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"))):
        raise ValueError("There is no display to open a window on; write a GIF instead")
    if "human" in _render_modes(name, options):
        return _Closable(make_env(name, {**options, "render_mode": "human"}))
    return _Closable(HumanRendering(filmed_env(name, options)))


def _render_modes(name: str, options: Mapping[str, Any]) -> list[str]:
    with make_env(name, options) as env:
        modes = list(env.metadata.get("render_modes", ()))
    return modes


class _Closable(gym.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        import pygame

        if pygame.display.get_init() and pygame.event.get(pygame.QUIT):
            raise KeyboardInterrupt
        return self.env.step(action)
