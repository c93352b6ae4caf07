"""Actions as models and policies see them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewtrial.kernels.compiler.jit import Array

MAX_CODES = 64


@dataclass(frozen=True)
class ActionCodes:
    """An entry with a range has one code, from -1 at `low` to 1 at `high`.

    An entry with n `categories` has n - 1 codes, of which one is 1 for each category but the first.
    Either all entries have categories or none has, which is written as 0.
    """

    low: Array
    high: Array
    categories: Array

    @classmethod
    def of(cls, low: Array, high: Array, categorical: bool = False) -> "ActionCodes":
        categories = (high - low + 1) * categorical
        if np.where(categories, categories - 1, 1).sum() > MAX_CODES:
            raise ValueError(f"There are too many actions for a model; the limit is {MAX_CODES}")
        return cls(low, high, categories.astype(np.int64))

    @property
    def categorical(self) -> bool:
        return bool(self.categories.any())

    @property
    def size(self) -> int:
        return len(self.entries)

    @cached_property
    def entries(self) -> Array:
        """The entry that each code belongs to."""
        return np.repeat(np.arange(len(self.low)), np.where(self.categories, self.categories - 1, 1))

    @cached_property
    def offsets(self) -> Array:
        """The category that each code stands for, counted from `low`."""
        return 1 + np.arange(self.size) - np.searchsorted(self.entries, self.entries)

    @property
    def half_range(self) -> Array:
        return np.where(self.high > self.low, self.high - self.low, 1) / 2

    def encode(self, actions: Array) -> Array:
        if self.categorical:
            return ((actions - self.low)[..., self.entries] == self.offsets).astype(float)
        return (actions - self.low) / self.half_range - 1

    def decode(self, codes: Array) -> Array:
        if self.categorical:
            return self.low + (codes * self.offsets) @ np.eye(len(self.low))[self.entries]
        return self.low + (codes + 1) * ((self.high - self.low) / 2)
