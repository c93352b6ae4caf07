"""The Gymnasium face of a plant whose physics is a pair of kernels."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium as gym
import numpy as np

from fewtrial.kernels.plants.base import Plant
from fewtrial.kernels.random import generator
from fewtrial.options import one_of
from fewtrial.spaces import Actions, require_finite

if TYPE_CHECKING:
    from PIL.ImageDraw import ImageDraw

WIDTH, HEIGHT = 480, 320
INK, BODY, ACCENT = "#333333", "#4477aa", "#ee7733"


class CompiledPlant(gym.Env[Any, Any]):
    """Steps one at a time like any environment, and lends its kernels to `ft.train`'s compiled loop.

    A subclass gives `kernels`, `draw`, and `metadata` with `render_fps`, the `period` in seconds and, as
    "name (unit)", `observation_names` and `action_names`.
    """

    kernels: ClassVar[dict[str, Callable[..., Any]]]  # start and step: see kernels/agent.py

    def __init__(
        self,
        observation_size: int,
        action_space: gym.Space[Any],
        constants: Sequence[float],
        variables: int,
        render_mode: str | None,
    ) -> None:
        # Double precision throughout, so that the compiled loop sees exactly what Python would.
        widest = float(np.finfo(np.float32).max)
        self.observation_space = gym.spaces.Box(-widest, widest, (observation_size,), np.float64)
        self.action_space = action_space
        self.render_mode = render_mode and one_of("render mode", render_mode, self.metadata["render_modes"])
        self.plant = Plant(np.array(constants, float), np.zeros(variables), generator(None))
        self._size, self._actions = observation_size, Actions(action_space)
        self._action = np.zeros(self._actions.size)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self.plant.random[:] = self.np_random.integers(2**64, dtype=np.uint64)
        observation = np.empty(self._size)
        self.kernels["start"](self.plant, observation)
        return observation, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._actions.write(action, self._action)
        require_finite(self._actions.names, self._action)
        observation = np.empty(self._size)
        reward, terminated = self.kernels["step"](self.plant, self._action, observation)
        return observation, reward, terminated, False, {}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        from PIL import Image, ImageDraw

        image = Image.new("RGB", (WIDTH, HEIGHT), "white")
        self.draw(ImageDraw.Draw(image))
        return np.array(image)

    def draw(self, pen: "ImageDraw") -> None:
        """Draw the plant on a white picture of WIDTH by HEIGHT pixels."""
        raise NotImplementedError
