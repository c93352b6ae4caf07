"""The chosen columns of a file or a data frame, as arrays."""

import csv
import glob
import os
import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import duckdb
import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs import cells
from fewtrial.logs.columns import EPISODE, Columns, header_line
from fewtrial.options import one_of

MAX_BYTES = 4 * 2**30  # of all files together
MAX_ROWS = 20_000_000  # of each log
_BLOCK_ROWS = 2**20
_SEPARATORS = ";\t|,"
_TOP_ROWS = 200  # the header is among these
_SAMPLE = 2**17  # characters
_EVERY_ROW = {"auto_detect": False, "header": False, "null_padding": True, "strict_mode": False}
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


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
    quoted: int = 0  # further lines, which lay within quotation marks
    continues: bool = False  # is this a later block of a log?

    def blocks(self) -> Iterator["Log"]:
        """Parts small enough that working on one costs little memory beside the log itself."""
        for first in range(0, len(self.state), _BLOCK_ROWS):
            columns = (self.state, self.action, self.time, self.reward, self.episode, self.failure)
            parts: list[Any] = [
                None if each is None else each[first : first + _BLOCK_ROWS] for each in columns
            ]
            yield Log(self.name, *parts, quoted=0 if first else self.quoted, continues=first > 0)  # type: ignore[misc]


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
            if is_file(source):
                arrays, quoted = _read_file(connection, source, columns, name)
            else:
                arrays, quoted = _read_frame(connection, source, columns, name), 0
    except UnicodeError as error:
        raise ValueError(f'{name} is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8"') from error
    except (csv.Error, duckdb.Error) as error:
        cause = " ".join(
            re.split(r"Possible (?:fixes|Solution)|The search space|\n\n", str(error))[0].split()
        )
        raise ValueError(
            f"Cannot read {name} as UTF-8 text with commas, semicolons or tabs: {cause:.400}"
        ) from error
    state, action = (
        np.column_stack([arrays.pop(each) for each in part]) for part in (columns.state, columns.action)
    )
    optional = (columns.time, columns.reward, columns.episode or EPISODE, columns.failure)
    time, reward, episode, failure = (arrays.get(each or "") for each in optional)
    return Log(name, state, action, None if time is None else time * unit, reward, episode, failure, quoted)


def _read_file(connection: Any, path: Any, columns: Columns, name: str) -> tuple[dict[str, Array], int]:
    """The columns by name, and how many lines lay within quotation marks."""
    with open(path, encoding="utf-8-sig") as file:
        lines = file.read(_SAMPLE).split("\n")[:_TOP_ROWS]
    at = header_line(lines, [column for column, _ in columns.wanted()], _SEPARATORS)
    # Only the header is sniffed: in the rows, decimal commas would pass for separators.
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    separator = sniffer.sniff(lines[at], _SEPARATORS).delimiter
    header, *rows = ([cell.strip() for cell in row] for row in csv.reader(lines[at:], delimiter=separator))
    found = columns.found_in(header, name)
    if 2 * sum(any(row[len(header) :]) for row in rows) > len(rows):
        raise ValueError(f"{name}: its rows have more cells than the {len(header)} names in its header")
    layout = {
        "sep": separator,
        "parallel": False,
        "columns": {f"c{i}": "VARCHAR" for i in range(len(header))},
    }
    text = partial(connection.read_csv, glob.escape(os.path.abspath(path)), **layout, **_EVERY_ROW)
    # DuckDB silently drops all that follows a quotation mark that is left open, so lines are counted too.
    count = text(skiprows=at + 1, quotechar="").limit(MAX_ROWS + 1).shape[0]
    _check_rows(count, name)
    above = len(list(csv.reader(lines[: at + 1], delimiter=separator)))
    arrays = cells.convert(text(skiprows=above), found, name)
    by_name = {column: array for (_, column, _), array in zip(found, arrays, strict=True)}
    return by_name, max(0, count - len(arrays[0]))


def _read_frame(connection: Any, frame: Any, columns: Columns, name: str) -> dict[str, Array]:
    if not (hasattr(frame, "columns") or hasattr(frame, "keys")):
        raise TypeError(f"A log is a file name, a data frame or a dict of arrays, not {type(frame).__name__}")
    if hasattr(frame, "reset_index") and frame.index.name not in (None, *frame.columns):
        frame = frame.reset_index()  # pandas keeps time in the index
    keys = list(frame.columns if hasattr(frame, "columns") else frame.keys())
    arrays: dict[str, Array] = {}
    for place, column, kind in columns.found_in(list(map(str, keys)), name):
        _check_rows(len(frame[keys[place]]), name)
        values = np.asarray(frame[keys[place]])
        if values.ndim != 1 or any(len(values) != len(each) for each in arrays.values()):
            raise ValueError(
                f"{name}: column {column!r} has shape {values.shape}, not one value for each row"
            )
        if values.dtype.kind in "mM":
            origin = np.datetime64(0, "s") if values.dtype.kind == "M" else np.timedelta64(0, "s")
            values = (values - origin) / np.timedelta64(1, "s")
        if values.dtype.kind in "biuf":
            values = values.astype(float)
            arrays[column] = np.nan_to_num(values) if kind == cells.FLAG else values
            continue
        strings = [re.sub("^(nan|NaT|None|<NA>)$", "", str(value)) for value in values]
        text = connection.sql("SELECT unnest(?::VARCHAR[])", params=[strings])
        (arrays[column],) = cells.convert(text, [(0, column, kind)], name)
    return arrays


def _check_rows(count: int, name: str) -> None:
    if count > MAX_ROWS:
        raise ValueError(f"{name} has more than the limit of {MAX_ROWS:,} rows. Use a part of it")
