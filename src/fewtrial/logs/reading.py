"""The chosen columns of a file or a data frame, as arrays."""

import csv
import glob
import os
import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np

from fewtrial.kernels.jit import Array
from fewtrial.logs import cells
from fewtrial.options import one_of

MAX_BYTES = 4 * 2**30  # of all files together
MAX_ROWS = 20_000_000  # of each log
_BLOCK_ROWS = 2**20
_SEPARATORS = ";\t|,"
_TOP_ROWS = 200  # the header is the one among these that has most of the wanted names
_SAMPLE = 2**17  # characters
_EVERY_ROW = {"auto_detect": False, "header": False, "null_padding": True, "strict_mode": False}
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


@dataclass(frozen=True)
class Columns:
    """The names under which a log holds each thing. Without `time`, rows are one period apart."""

    state: Sequence[str]
    action: Sequence[str]
    time: str | None = "time"
    reward: str | None = None
    episode: str | None = None
    failure: str | None = None
    time_unit: str = "s"

    def wanted(self) -> list[tuple[str, str]]:
        """Each name with the kind of its cells."""
        kinds = (cells.CLOCK, cells.NUMBER, cells.LABEL, cells.FLAG)
        optional = zip((self.time, self.reward, self.episode, self.failure), kinds, strict=True)
        return [(name, cells.NUMBER) for name in (*self.state, *self.action)] + [
            (name, kind) for name, kind in optional if name is not None
        ]


@dataclass
class Log:
    """One row of each array for each row of the source. NaN marks a cell without a value."""

    name: str
    state: Array  # (rows, columns)
    action: Array  # (rows, entries)
    time: Array | None  # in seconds
    reward: Array | None
    episode: Array | None
    failure: Array | None
    continues: bool = False  # is this a later block of a log?

    def blocks(self) -> Iterator["Log"]:
        """Parts small enough that working on one costs little memory beside the log itself."""
        for first in range(0, len(self.state), _BLOCK_ROWS):
            columns = (self.state, self.action, self.time, self.reward, self.episode, self.failure)
            parts: list[Any] = [
                None if each is None else each[first : first + _BLOCK_ROWS] for each in columns
            ]
            yield Log(self.name, *parts, continues=first > 0)  # type: ignore[misc]


def is_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def check_size(sources: Sequence[Any]) -> None:
    """Refuse missing or oversized files before any is read."""
    total = 0
    for path in filter(is_file, sources):
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise ValueError(f"{path} is a folder or a device, not a log file")
        if status.st_size == 0:
            raise ValueError(f"{path} is empty")
        total += status.st_size
    if total > MAX_BYTES:
        raise ValueError(
            f"The logs hold {total / 2**30:.1f} GiB; the limit is {MAX_BYTES >> 30} GiB. Use a part"
        )


def read(source: Any, columns: Columns, frame_name: str = "The data frame") -> Log:
    """Read a CSV file, a pandas or Polars data frame, or a dict of arrays."""
    unit = _SECONDS[one_of("time unit", columns.time_unit, _SECONDS)]
    name = os.fspath(source) if is_file(source) else frame_name
    try:
        with cells.connect() as connection:
            reader = _read_file if is_file(source) else _read_frame
            arrays = reader(connection, source, columns.wanted(), name)
    except (csv.Error, UnicodeError, duckdb.Error) as error:
        cause = " ".join(
            re.split(r"Possible (?:fixes|Solution)|The search space|\n\n", str(error))[0].split()
        )
        raise ValueError(
            f"Cannot read {name} as UTF-8 text with commas, semicolons or tabs: {cause:.400}"
        ) from error
    state, action = (
        np.column_stack([arrays.pop(0) for _ in part]) for part in (columns.state, columns.action)
    )
    optional = (columns.time, columns.reward, columns.episode, columns.failure)
    time, reward, episode, failure = (None if each is None else arrays.pop(0) for each in optional)
    return Log(name, state, action, None if time is None else time * unit, reward, episode, failure)


def _read_file(connection: Any, path: Any, wanted: list[tuple[str, str]], name: str) -> list[Array]:
    with open(path, encoding="utf-8-sig") as file:
        sample = file.read(_SAMPLE)
    # DuckDB's own sniffer takes decimal commas for separators, and one short row for another format.
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    separator = sniffer.sniff(re.sub(r"""("[^"\n]*"|['"])""", "", sample), _SEPARATORS).delimiter
    top = [
        [cell.strip() for cell in row]
        for row in csv.reader(sample.split("\n")[:_TOP_ROWS], delimiter=separator)
    ]
    names = {_without_unit(column) for column, _ in wanted}
    at = max(range(len(top)), key=lambda row: len(names & set(map(_without_unit, top[row]))))
    places = _places(top[at], wanted, name)
    if 2 * sum(any(row[len(top[at]) :]) for row in top[at:]) > len(top[at:]):
        raise ValueError(f"{name}: its rows have more cells than the {len(top[at])} names in its header")
    layout = {
        "sep": separator,
        "skiprows": at + 1,
        "columns": {f"c{i}": "VARCHAR" for i in range(len(top[at]))},
    }
    text = connection.read_csv(glob.escape(os.path.abspath(path)), parallel=False, **layout, **_EVERY_ROW)
    if os.path.getsize(path) > 4 * MAX_ROWS:
        _check_rows(text.limit(MAX_ROWS + 1).shape[0], name)
    return cells.convert(text, [(place, *each) for place, each in zip(places, wanted, strict=True)], name)


def _read_frame(connection: Any, frame: Any, wanted: list[tuple[str, str]], name: str) -> list[Array]:
    if not (hasattr(frame, "columns") or hasattr(frame, "keys")):
        raise TypeError(f"A log is a file name, a data frame or a dict of arrays, not {type(frame).__name__}")
    if hasattr(frame, "reset_index") and frame.index.name not in (None, *frame.columns):
        frame = frame.reset_index()  # pandas keeps time in the index
    keys = list(frame.columns if hasattr(frame, "columns") else frame.keys())
    arrays: list[Array] = []
    for place, (column, kind) in zip(_places(list(map(str, keys)), wanted, name), wanted, strict=True):
        _check_rows(len(frame[keys[place]]), name)
        values = np.asarray(frame[keys[place]])
        if values.ndim != 1 or (arrays and len(values) != len(arrays[0])):
            raise ValueError(
                f"{name}: column {column!r} has shape {values.shape}, not one value for each row"
            )
        if values.dtype.kind in "mM":
            origin = np.datetime64(0, "s") if values.dtype.kind == "M" else np.timedelta64(0, "s")
            values = (values - origin) / np.timedelta64(1, "s")
        if values.dtype.kind in "biuf":
            arrays.append(np.nan_to_num(values.astype(float)) if kind == cells.FLAG else values.astype(float))
            continue
        strings = [re.sub("^(nan|NaT|None|<NA>)$", "", str(value)) for value in values]
        text = connection.sql("SELECT unnest(?::VARCHAR[])", params=[strings])
        arrays += cells.convert(text, [(0, column, kind)], name)
    return arrays


def _check_rows(count: int, name: str) -> None:
    if count > MAX_ROWS:
        raise ValueError(f"{name} has more than the limit of {MAX_ROWS:,} rows. Use a part of it")


def _loose(name: str) -> str:
    return re.sub(r"[\s_#'\"]", "", name.casefold())


def _without_unit(name: str) -> str:
    return re.sub(r"[(\[][^\d].*[)\]]$", "", _loose(name))


def _places(header: list[str], wanted: list[tuple[str, str]], source: str) -> list[int]:
    """Each name's place in the header: as written, or else but for case, spaces or a unit in brackets."""
    places = []
    for name, _ in wanted:
        for form in (str, _loose, _without_unit):
            found = [place for place, title in enumerate(header) if form(title) == form(name)]
            if found:
                break
        if not found:
            raise ValueError(f"{source} has no column {name!r}. Its columns are: {', '.join(header):.300}")
        if len(found) > 1:
            raise ValueError(f"{source}: {name!r} could be {' or '.join(repr(header[i]) for i in found)}")
        places.append(found[0])
    return places
