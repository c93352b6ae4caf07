"""Ticks at a fixed period, and the record of how well they were kept."""

import math
import time

import numpy as np

_LONGEST_SLEEP = 0.01  # so that a request to stop is seen soon, whatever the period
_BINS_PER_DECADE, _DECADES, _SHORTEST = 100, 9, 1e-6


class Clock:
    """Keeps ticks on a fixed grid, so that errors in sleeping do not add up.

    A step's latency runs from its tick until its action has been sent; its deadline is the next tick. After
    a missed deadline the grid starts again, so late steps are never made up for in a burst.

    Attributes:
        tick: When the present step was due, by `time.perf_counter`.
        stopped: Set this, from any thread or a signal handler, to end the run.
        missed: Deadlines that have passed without an action.
    """

    def __init__(self, period: float) -> None:
        self.period, self.stopped = period, False
        self.tick = self.woke = -math.inf
        self.missed, self.longest = 0, 0.0
        self.on_time = True  # did the last step last about one period?
        self._histogram = [0] * (_BINS_PER_DECADE * _DECADES)  # a run of any length takes the same memory

    def resume(self) -> None:
        """Begin an episode, which may come after a pause."""
        self.tick = self.woke = time.perf_counter()

    def wait(self) -> None:
        """Note that this step's action has been sent, and sleep until the next tick."""
        now = time.perf_counter()
        latency = now - self.tick
        place = int(_BINS_PER_DECADE * math.log10(max(latency / _SHORTEST, 1)))
        self._histogram[min(place, len(self._histogram) - 1)] += 1
        self.longest = max(self.longest, latency)
        self.missed += int(latency / self.period)
        self.tick = max(self.tick + self.period, now)
        while now < self.tick and not self.stopped:
            time.sleep(min(self.tick - now, _LONGEST_SLEEP))
            now = time.perf_counter()
        self.on_time = abs(now - self.woke - self.period) < 0.5 * self.period
        self.woke = now

    def latency(self, share: float) -> float:
        """The latency that this share of the steps stayed within, to about 2%."""
        counts = np.cumsum(self._histogram)
        place = int(np.searchsorted(counts, share * counts[-1])) + 1
        return min(self.longest, _SHORTEST * 10 ** (place / _BINS_PER_DECADE))
