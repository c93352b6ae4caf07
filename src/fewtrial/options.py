"""Checks of the settings that users pass, each with a message that names the setting."""

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import Any


def _within(name: str, value: Any, kind: type, noun: str, low: float, high: float) -> None:
    if isinstance(value, bool) or not isinstance(value, kind) or not low <= value <= high:  # type: ignore[operator]
        limits = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be {noun} {limits}, not {value!r}")


def whole(name: str, value: Any, low: float = 0, high: float = math.inf) -> int:
    """`value` as an int within [low, high]."""
    _within(name, value, numbers.Integral, "a whole number", low, high)
    return int(value)


def real(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as a float within [low, high]."""
    _within(name, value, numbers.Real, "a number", low, high)
    return float(value)


def optional_seed(value: Any) -> int | None:
    return None if value is None else whole("seed", value)


def one_of(noun: str, value: Any, known: Iterable[str]) -> str:
    """`value` if it is known; otherwise an error that suggests the nearest name."""
    names = list(known)
    if value in names:
        return str(value)
    by_lower = {name.lower(): name for name in names}
    nearest = difflib.get_close_matches(str(value).lower(), by_lower, n=1)
    hint = f"Did you mean {by_lower[nearest[0]]!r}?" if nearest else f"Choose from: {', '.join(names)}."
    raise ValueError(f"Unknown {noun} {value!r}. {hint}")
