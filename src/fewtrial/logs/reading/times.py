"""Dates, times of day and stopwatch readings, as seconds.

dateutil reads nearly any date, but slowly. So it gets each stamp without its minutes and seconds, which
leaves one text for each hour of a log.
"""

import re
from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np
import polars as pl
from dateutil import parser

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.reading.numbers import Spoiled, unquoted

_DATE = r"\d[-/.]\d+[-/.]\d|\d[- ][A-Za-z]{3}|[A-Za-z]{3}\.? +\d"
_ORDERS: tuple[dict[str, bool], ...] = ({}, {"dayfirst": True}, {"yearfirst": True})
_HOUR, _DAY = 3600.0, 86400.0
_MOST_UNREAD = 1000  # different texts; by then the column is no clock


def are_stamps(cells: pl.Series, time_format: str | None) -> bool:
    if cells.dtype.is_temporal() or time_format:
        return True
    some = cells.drop_nulls().head(100).cast(pl.String)
    return not cells.dtype.is_numeric() and 2 * some.str.contains(
        r"\d:\d|\d{8}[-_ T]\d{4}|^20\d{10}(\d\d)?$|\d\.\d{4} \d|^\W*\d+[-/.]\d+[-/.]\d\d(\d\d)?\W*$|\d[- ]\pL{3}[- ]\d"
    ).sum() > len(some)


class Stamps:
    """A column of stamps. Whether the day or the month comes first may show only in a later block.

    Attributes:
        two_fields: The stamps are like 12:30, and were read as minutes and seconds.
        sure: They cannot be hours and minutes.
    """

    def __init__(self, missed: int, time_format: str | None) -> None:
        self.format = time_format
        self.seconds, self.codes = [np.full(missed, np.nan)], [np.zeros(missed, np.int32)]
        self.hours = {"": 0}  # the code of each text that dateutil gets
        self.readings = [[0.0] * len(_ORDERS)]  # by code, then by the order of day, month and year
        self.unread = 0
        self.unit = None
        self.dated = self.two_fields = self.sure = False
        self.spoiled = Spoiled()

    def add(self, cells: pl.Series, places: Array) -> None:
        codes = np.zeros(len(cells), np.int32)
        if cells.dtype.is_temporal():
            self.dated = cells.dtype != pl.Time
            ticks = (
                cells.cast(pl.Duration("ns"))
                if cells.dtype in (pl.Time, pl.Duration)
                else cells.dt.epoch("ns")
            )
            seconds = ticks.to_physical().cast(pl.Float64).to_numpy() / 1e9
        else:
            text = unquoted(cells.cast(pl.String))
            seconds, codes = (self._formatted(text), codes) if self.format else self._parse(text)
            unread = np.isnan(seconds + np.array(self.readings)[codes, 0])
            self.spoiled.note(unread & (text != "").fill_null(False).to_numpy(), text, places)
        self.seconds.append(seconds)
        self.codes.append(codes)

    def _formatted(self, text: pl.Series) -> Array:
        assert self.format
        self.dated = bool(re.search("%[djFDx]", self.format))
        pattern = re.sub(r"[.,]%f", "%.f", self.format)
        text = text.str.replace(r",(\d+)", ".$1") if ",%f" in self.format else text
        if not self.dated:
            hour = "" if re.search("%[HIT]", pattern) else " %H"
            pattern, text = f"%F{hour} {pattern}", f"1970-01-01{' 00' * bool(hour)} " + text
        try:
            stamps = text.str.to_datetime(pattern, time_unit="us", strict=False)
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"{self.format!r} is no time format: {str(error).splitlines()[0]}") from error
        return stamps.dt.epoch("us").cast(pl.Float64).to_numpy() / 1e6

    def _parse(self, text: pl.Series) -> tuple[Array, Array]:
        head, rest = text.str.splitn(":", 2).struct.unnest()
        tail = rest.str.strip_chars_start("0123456789:.,")  # PM, or a zone
        middle = rest.str.strip_suffix(tail).str.replace(",", ".", literal=True)
        fields = middle.str.splitn(":", 3).struct.unnest()
        minute, second, milli = (each.cast(pl.Float64, strict=False) for each in fields)
        bad = (minute >= 60) | (second >= 61) | (fields[:, 1].is_not_null() & second.is_null())
        within = 60 * minute + second.fill_null(0) + milli.fill_null(0) / 1000
        seconds = np.where(bad.fill_null(False).to_numpy(), np.nan, within.to_numpy())
        lead = head.cast(pl.Float64, strict=False)
        stopwatch = (lead.is_not_null() & (tail == "")).fill_null(False).to_numpy()
        short = stopwatch & fields[:, 1].is_null().to_numpy()
        sign = np.where(head.str.starts_with("-").fill_null(False).to_numpy(), -1, 1)
        seconds = np.where(stopwatch, lead.to_numpy() * _HOUR + sign * seconds, seconds)
        if 2 * short.sum() > len(short):
            self.two_fields = True
            self.sure |= bool(np.any(seconds[short] % 60 > 1e-6) or np.any(seconds[short] >= _DAY))
        # A stopwatch shows 59:59 and then 1:00:00.
        seconds[short] /= 60
        seconds[
            (rest.is_null() & text.str.contains(_DATE)).fill_null(False).to_numpy()
            if rest.has_nulls()
            else []
        ] = 0
        hours = (
            (head + ":00" + tail).fill_null(text).scatter(np.flatnonzero(stopwatch | np.isnan(seconds)), "")
        )
        for hour in hours.unique(maintain_order=True):
            if hour not in self.hours:
                self.hours[hour] = len(self.readings)
                self.readings.append(self._read(hour))
        return seconds, hours.replace_strict(self.hours, return_dtype=pl.Int32).to_numpy()

    def _read(self, hour: str) -> list[float]:
        if days := re.fullmatch(r"(\d+) days?,? (\d+):00", hour):  # as Python and pandas print durations
            return [int(days[1]) * _DAY + int(days[2]) * _HOUR] * len(_ORDERS)
        self.dated |= bool(re.search(_DATE, hour))
        # With the year first, dateutil would swap a day and a month that nobody writes in that order.
        orders = [{}] * len(_ORDERS) if re.match(r"\W*\d{4}", hour) else _ORDERS
        try:
            if self.unread < _MOST_UNREAD:
                return [_parsed(hour.strip("[]"), **order) for order in orders]
        except (ValueError, OverflowError):
            self.unread += 1
        return [np.nan] * len(_ORDERS)

    def finish(self, where: Callable[[int], str]) -> Array:
        """Seconds since some moment."""
        seconds, codes, readings = (
            np.concatenate(self.seconds),
            np.concatenate(self.codes),
            np.array(self.readings),
        )
        self.seconds, self.codes = [], []
        # In the wrong order, midnight would skip a month or a year. Where none passes, all orders agree.
        hours = readings[codes[np.r_[True, np.diff(codes) != 0] & (codes > 0)]]
        seconds += readings[codes, np.nansum(np.abs(np.diff(hours, axis=0)), axis=0).argmin()]
        expected = (
            f"like {self.format}"
            if self.format
            else "dates or times. Give their time_format= (--time-format)"
        )
        self.spoiled.check(seconds, where, expected)
        if not self.dated:
            self._unwrap(seconds)
        return seconds

    def _unwrap(self, seconds: Array) -> None:
        """A clock without a date starts again after a day, and Excel's mm:ss after an hour."""
        rows = np.flatnonzero(np.isfinite(seconds))
        elapsed = np.diff(seconds[rows])
        usual = np.median(np.abs(elapsed[elapsed != 0])) if elapsed.any() else 0.0
        for cycle in (_HOUR, _DAY / 60) if self.two_fields else (_DAY, _DAY / 2):
            wraps = (np.abs(np.abs(elapsed) - cycle) <= 2 * usual) & (cycle > 10 * usual)
            seconds[rows[1:]] -= cycle * np.cumsum(np.sign(elapsed) * wraps)


def _parsed(text: str, dayfirst: bool = False, yearfirst: bool = False) -> float:
    # A zone's name tells no offset for certain. Only differences matter, and a change of zone is then a break.
    when = parser.parse(
        text,
        default=datetime(2000, 1, 1, tzinfo=UTC),
        dayfirst=dayfirst,
        yearfirst=yearfirst,
        tzinfos=lambda _, offset: offset or 0,
    )
    return when.timestamp()
