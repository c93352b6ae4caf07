"""The chosen columns of a file or a data frame, as arrays."""

import csv
import glob
import os
import re
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import duckdb
import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.columns import Columns
from fewtrial.logs.reading import cells
from fewtrial.logs.reading.header import found_in, header_line

MAX_BYTES = 4 * 2**30  # of all files together
MAX_ROWS = 20_000_000  # of each log
_SEPARATORS = ";\t|,"
_TOP_ROWS = 200  # the header is among these
_SAMPLE = 2**17  # characters
_EVERY_ROW = {"auto_detect": False, "header": False, "null_padding": True, "strict_mode": False}


@dataclass
class Table:
    """The wanted columns of a source, and their titles there, by the names that were asked for."""

    name: str
    values: dict[str, Array]
    titles: dict[str, str]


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


def read(source: Any, columns: Columns, frame_name: str = "The data frame") -> Table:
    """Read a CSV file, a pandas or Polars data frame, or a dict of arrays."""
    name = os.fspath(source) if is_file(source) else frame_name
    try:
        with cells.connect() as connection:
            if is_file(source):
                arrays, titles = _read_file(connection, source, columns, name)
            else:
                arrays, titles = _read_frame(connection, source, columns, name)
    except UnicodeError as error:
        raise ValueError(f'{name} is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8"') from error
    except (csv.Error, duckdb.Error) as error:
        cause = " ".join(
            re.split(r"Possible (?:fixes|Solution)|The search space|\n\n", str(error))[0].split()
        )
        raise ValueError(
            f"Cannot read {name} as UTF-8 text with commas, semicolons or tabs: {cause:.400}"
        ) from error
    return Table(name, arrays, titles)


def _read_file(
    connection: Any, path: Any, columns: Columns, name: str
) -> tuple[dict[str, Array], dict[str, str]]:
    """The columns by name, and their titles."""
    with open(path, encoding="utf-8-sig") as file:
        lines = file.read(_SAMPLE).split("\n")[:_TOP_ROWS]
    at = header_line(lines, columns.wanted, _SEPARATORS)
    # Only the header is sniffed: in the rows, decimal commas would pass for separators.
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    separator = sniffer.sniff(lines[at], _SEPARATORS).delimiter
    header, *rows = ([cell.strip() for cell in row] for row in csv.reader(lines[at:], delimiter=separator))
    found = found_in(columns, header, name)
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
    hidden = np.full(max(0, count - len(arrays[0])), np.nan)
    by_name = {column: np.r_[array, hidden] for (_, column, _), array in zip(found, arrays, strict=True)}
    return by_name, {column: header[place] for place, column, _ in found}


def _read_frame(
    connection: Any, frame: Any, columns: Columns, name: str
) -> tuple[dict[str, Array], dict[str, str]]:
    if not (hasattr(frame, "columns") or hasattr(frame, "keys")):
        raise TypeError(f"A log is a file name, a data frame or a dict of arrays, not {type(frame).__name__}")
    if hasattr(frame, "reset_index") and frame.index.name not in (None, *frame.columns):
        frame = frame.reset_index()  # pandas keeps time in the index
    keys = list(frame.columns if hasattr(frame, "columns") else frame.keys())
    arrays: dict[str, Array] = {}
    found = found_in(columns, list(map(str, keys)), name)
    for place, column, kind in found:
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
    return arrays, {column: str(keys[place]) for place, column, _ in found}


def _check_rows(count: int, name: str) -> None:
    if count > MAX_ROWS:
        raise ValueError(f"{name} has more than the limit of {MAX_ROWS:,} rows. Use a part of it")
