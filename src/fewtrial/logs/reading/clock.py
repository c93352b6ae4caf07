"""The time of each row in seconds, whatever its column counts in."""

import re

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.reading import units
from fewtrial.logs.reading.header import UNNAMED_CLOCK
from fewtrial.logs.reading.tables import Table
from fewtrial.logs.reading.times import Stamps
from fewtrial.logs.tally import Tally

SLOWEST = 2.6  # periods between rows. Beyond that, resampling would invent most of the data.
_ROUND_SECONDS = (0.1, 0.2, 0.5, 1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600)
_GIVE_UNIT = "Give the time unit with time_unit= (--time-unit)"


def seconds(table: Table, period: float | None, tally: Tally) -> Array:
    """For each row. Without a time column rows are `period` apart, or else are counted."""
    if table.columns.time is not None:
        return _read(table, table.columns.time, period, tally)[0]
    if period is not None and UNNAMED_CLOCK in table.readers:
        _check_unnamed(table, period, tally)
    return np.arange(table.rows) * (period or 1.0)


def _read(table: Table, name: str, period: float | None, tally: Tally) -> tuple[Array, bool]:
    """The seconds, and whether anything stated their unit."""
    reader, values, given = table.readers[name], table.take(name), table.columns.time_unit
    if given is not None and units.seconds(given) is None:
        raise ValueError(f"The time unit must be one such as s, ms, min, h or '10 ms', not {given!r}")
    if isinstance(reader, Stamps):
        if reader.two_fields and not reader.sure:
            values *= _last_field(table, table.sections[0][1].get(name, ""), _interval(values), period)
        return values, True
    known = given is not None
    for rows, titles in table.spans():
        title = titles.get(name, "")
        stated = units.bracket(title) or reader.unit or units.bracket(name) or units.suffix(title)
        size = units.seconds(given or stated or "s")
        if size is None:
            raise ValueError(
                f"{table.name}: {stated!r} in the column {title!r} is no known unit of time. {_GIVE_UNIT}"
            )
        if given and stated and not np.isclose(units.seconds(stated) or size, size, atol=0):
            tally.warnings.append(
                f"{table.name}: {title!r} is read in {given}, as asked, and not in {stated}"
            )
        if not (given or stated) and _are_serial_days(values[rows]):
            raise ValueError(
                f"{table.name}: {title!r} looks like a spreadsheet's dates, which count days. {_GIVE_UNIT}: day or s"
            )
        values[rows] *= size
        known |= bool(stated)
    return values, known


def _are_serial_days(values: Array) -> bool:
    """Days since 1900, a round number of seconds apart?"""
    values = values[:1000][np.isfinite(values[:1000])]
    in_our_time = len(values) > 1 and values.min() > 36_526 and values.max() < 73_050
    return bool(in_our_time and np.isclose(86_400 * _interval(values), _ROUND_SECONDS, rtol=0.01).any())


def _last_field(table: Table, title: str, interval: float, period: float | None) -> float:
    """The seconds that the 30 of 12:30 counts in."""
    if unit := table.columns.time_unit:
        return units.seconds(unit) or 1.0
    if form := re.search(r"(?i)\b(h+:m+|m+:s+|min:s)", title):
        return 60.0 if form[0][0] in "hH" else 1.0
    if period is not None and 60 * interval > SLOWEST * period:
        return 1.0
    raise ValueError(
        f"{table.name}: the times in {title!r} could be minutes and seconds, or hours and minutes. "
        f"{_GIVE_UNIT}, of their last field: s or min"
    )


def _check_unnamed(table: Table, period: float, tally: Tally) -> None:
    """Warn if a steady clock in the log disagrees. That may be right, as for a simulation that ran at full speed."""
    try:
        values, known = _read(table, UNNAMED_CLOCK, period, Tally())
    except ValueError:  # an unreadable clock is a good reason to do without
        return
    elapsed = np.diff(values[np.isfinite(values)])
    if not elapsed.any() or abs(np.sign(elapsed).sum()) < 0.9 * np.count_nonzero(elapsed):
        return
    interval = elapsed[np.abs(elapsed) <= 3 * _interval(values)].mean()
    sizes = [1.0] if known else [1.0, 1e-3, 1e-6, 1e-9, 60.0, 3600.0, 86400.0]
    if not any(abs(size * interval / period - 1) < 0.1 for size in sizes):
        title = table.sections[0][1].get(UNNAMED_CLOCK)
        tally.warnings.append(
            f"{table.name}: its rows are taken to be one period of {period:g} s apart, but its column {title!r} "
            f"moves by {interval:.4g}{' s' * known} a row. If that is the plant's time, name it as the time column"
        )


def _interval(values: Array) -> float:
    """The usual step of a clock, when it moves."""
    steps = np.abs(np.diff(values))
    return float(np.median(steps[steps > 0])) if np.any(steps > 0) else 0.0
