"""Measurements and their ratios as text."""

import math


def number(value):
    """Three digits, or all of a larger number's. Infinity is a task that was not solved."""
    if math.isinf(value):
        return "unsolved"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def ratio(value):
    """As the targets are written: 1/20 for a twentieth."""
    if not 0 < value < math.inf:
        return ""
    return number(value) if value > 0.5 else f"1/{number(1 / value)}"
