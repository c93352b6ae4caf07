"""Frames of an episode, thinned to a bounded number, and written as a GIF."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from fewtrial.options import whole

_LARGEST_SIDE = 600
_SHORTEST_MILLISECONDS = 20  # browsers slow down a GIF whose frames are shorter
_PAUSE_MILLISECONDS = 800


class Film:
    """Keeps every `stride`-th frame offered, and doubles the stride whenever it would hold too many."""

    def __init__(self, frames_per_second: float = 25, max_frames: int = 500) -> None:
        self.frames: list[Image.Image] = []
        self._milliseconds, self._limit = 1000 / frames_per_second, whole("max_frames", max_frames, 2)
        self._offered, self.stride = 0, max(1, round(_SHORTEST_MILLISECONDS / self._milliseconds))

    def offer(self, render: Callable[[], Any]) -> None:
        """Count one step. `render` is called only if its frame is kept."""
        if self._offered % self.stride == 0 and len(self.frames) == self._limit:
            self._thin()
        if self._offered % self.stride == 0:
            pixels = render()
            if np.ndim(pixels) != 3:
                raise ValueError(f"render() must return an array (height, width, 3), not {pixels!r:.60}")
            frame = Image.fromarray(np.asarray(pixels, np.uint8)).convert("RGB")
            frame.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
            self.frames.append(frame.quantize(64, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE))
        self._offered += 1

    def gif(self, max_bytes: int | None = None) -> bytes:
        """The film at its true speed, looping. Frames are dropped until it fits in `max_bytes`."""
        while True:
            file, each = (
                io.BytesIO(),
                max(_SHORTEST_MILLISECONDS, round(self.stride * self._milliseconds, -1)),
            )
            durations = [min(each, 60_000)] * (len(self.frames) - 1) + [_PAUSE_MILLISECONDS]
            self.frames[0].save(
                file, "GIF", save_all=True, append_images=self.frames[1:], duration=durations, loop=0
            )
            if max_bytes is None or file.tell() <= max_bytes or len(self.frames) == 1:
                return file.getvalue()
            self._thin()

    def _thin(self) -> None:
        self.frames, self.stride = self.frames[::2], 2 * self.stride
