"""An agent's steps and episodes so far: see kernels/journal.py."""

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.journal import EARLY_STEPS, EPISODES, LENGTH, RETURN, STEPS, TERMINATED, Journal

_FIRST_ROWS = 256


def blank_journal(columns: int, entries: int, lags: int) -> Journal:
    """For observations of so many columns, and actions of so many entries."""
    early = np.zeros((EARLY_STEPS, 3 + entries + 2 * columns))
    return Journal(np.zeros(5, np.int64), np.zeros((_FIRST_ROWS, 3)), early, lags)


class Journaled:
    """The part of `Agent` that reads its journal."""

    journal: Journal

    @property
    def steps(self) -> int:
        """Steps observed so far."""
        return self.journal.counts.item(STEPS)

    @property
    def episodes(self) -> int:
        """Episodes finished so far."""
        return self.journal.counts.item(EPISODES)

    @property
    def returns(self) -> Array:
        """The return of each finished episode."""
        return self.journal.episodes[: self.episodes, RETURN].copy()

    @property
    def lengths(self) -> Array:
        """The steps of each finished episode."""
        return self.journal.episodes[: self.episodes, LENGTH].astype(int)

    @property
    def terminations(self) -> Array:
        """Whether each finished episode was terminated, rather than truncated."""
        return self.journal.episodes[: self.episodes, TERMINATED].astype(bool)
