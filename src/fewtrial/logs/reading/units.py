"""Units in the names of columns. Pint knows and converts them; this adds the spellings of loggers."""

import math
import re
from functools import cache
from typing import Any

from fewtrial.kernels.compiler.jit import Array

# In a header, C is no coulomb, and Nm no count of yarn. Keys are in lower case.
_SPELLINGS = {
    "degC": ("c", "°c", "ºc", "℃", "degc", "deg c", "deg. c", "° c", "oc", "*c", "degrees c"),
    "degF": ("f", "°f", "ºf", "℉", "degf", "deg f", "deg. f", "° f", "*f", "degrees f"),
    "N*m": ("n-m", "n.m"),
    "degree": ("°", "º", "deg", "deg.", "degs"),
    "degree/s": ("dps", "º/s"),
    "rpm": ("u/min", "r/min", "rev/min", "tr/min"),
    "turn": ("rev", "revs"),
    "percent": ("pct", "%rh", "% rh", "rh"),
    "count": ("counts", "ticks", "steps", "pulses", "adc", "lsb", "raw", "pwm"),
    "dimensionless": ("-", "a.u.", "pu", "p.u."),
    "ms": ("millis", "msec"),
    "us": ("micros", "usec"),
    "hour": ("hrs",),
}
_EXACT = {"Nm": "N*m", "mNm": "mN*m", "Ncm": "N*cm", "Nmm": "N*mm", "kNm": "kN*m", "Grad": "degree"}
_USUAL = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings}
# Such as 0-255, or "0 off, 1 on". It is a unit that converts to no other.
_SCALE = re.compile(r"-?[\d.]+ ?(-|\.\.+|to|/|\u2013) ?\d.*|0[ =:].*")
_BRACKET = re.compile(r"(?s)(.*?[^\s_])[\s_]*[(\[\uff08]\s*(.{1,24}?)\s*[)\]\uff09]\s*")
_SUFFIX = re.compile(
    r"(?i)(?:^|.[\s_/.-])(ns|us|µs|m?s|m?sec|millis|micros|(?:milli)?seconds|min|minutes|h|hours|deg|degrees|rad)"
)


def split(title: str) -> tuple[str, str]:
    """`speed (m/s)` as its name and its unit. A bracket that is not a unit is part of the name."""
    parts = _BRACKET.fullmatch(title)
    return (parts[1], parts[2]) if parts and is_unit(parts[2]) else (title.strip(), "")


def bracket(title: str) -> str:
    """What a title's last bracket holds, or ""."""
    parts = _BRACKET.fullmatch(title)
    return parts[2] if parts and not (parts[2].isdecimal() or parts[2] == "-") else ""


def is_unit(text: str) -> bool:
    return bool(_SCALE.fullmatch(text)) or _parse(text) is not None


def suffix(title: str) -> str:
    """The unit that ends a name such as `time_ms` or `angle_deg`, or ""."""
    parts = _SUFFIX.fullmatch(title.strip())
    return parts[1].lower() if parts else ""


def same(unit: str, other: str) -> bool:
    return unit == other or (_parse(unit) is not None and bool(_parse(unit) == _parse(other)))


def convert(values: Array, unit: str, wanted: str) -> Array | None:
    """`values` in the wanted unit, or None if the two measure different things."""
    if same(unit, wanted):
        return values
    # Pint counts radians and counts as mere numbers, and so would take 1 Hz for 1 rad/s.
    if _parse(unit) is None or _parse(wanted) is None or _root(unit) != _root(wanted):
        return None
    return _registry().Quantity(values, _parse(unit)).m_as(_parse(wanted))


def seconds(unit: str) -> float | None:
    """How long a unit of time such as `ms` or `10 ms` is, or None if it is no such unit."""
    parts = re.fullmatch(r"\s*(\d*\.?\d+(?:e-?\d+)?)?\s*(\D+?)\.?\s*", unit.lower())  # `mS` is no conductance
    size = parts and (1.0 if parts[2] == "s" else _size(parts[2], "s"))
    return (size * float(parts[1] or 1) or None) if parts and size else None


def turn(unit: str) -> float | None:
    """A whole turn in a unit of angle, or None if it is no such unit."""
    size = 1.0 if unit == "rad" else _size(unit, "rad")
    return None if size is None else 2 * math.pi if size == 1 else round(2 * math.pi / size, 9)


def _size(unit: str, base: str) -> float | None:
    if _parse(unit) is None or _root(unit) != _root(base):
        return None
    return float(_registry().Quantity(1.0, _parse(unit)).m_as(base))


def _root(unit: str) -> Any:
    return _registry().get_root_units(_parse(unit))[1]


@cache
def _parse(text: str) -> Any:
    """Pint's unit, or None."""
    known = _EXACT.get(text) or _USUAL.get(text.lower())
    # Pint evaluates arithmetic, and would take `x[1]` or `(0-100)` for numbers.
    if not known and not re.fullmatch(
        r"(1/)?([^\W\d_]|[%°])([^\W\d_]|[%°/*·⋅ ²³⁻¹]|(\^-?|(?<=[a-z]))\d(?![\d^*]))*", text
    ):
        return None
    spelt = known or re.sub(r"(?<=[a-z])(\d)", r"^\1", re.sub(r"\bNm\b", "N*m", text))
    for each in (spelt, spelt.lower()):
        try:
            return _registry().parse_units(each)
        except Exception:  # its parser raises a dozen kinds, from AssertionError to TokenError
            continue
    return None


@cache
def _registry() -> Any:
    import pint  # with its registry it takes half a second, which a header without brackets is spared

    return pint.UnitRegistry()
