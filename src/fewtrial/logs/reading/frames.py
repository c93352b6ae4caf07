"""Data frames and dicts of arrays."""

from typing import Any

import numpy as np
import polars as pl

from fewtrial.logs.columns import Columns
from fewtrial.logs.reading import header
from fewtrial.logs.reading.tables import Table, check_rows, require_memory


def read(frame: Any, columns: Columns, name: str) -> Table:
    """A pandas or Polars data frame, or a dict of arrays."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return read_lazy(frame.lazy(), columns, name)
    if not hasattr(frame, "keys"):
        raise TypeError(f"A log is a file name, a data frame or a dict of arrays, not {type(frame).__name__}")
    if hasattr(frame, "reset_index") and frame.index.name not in (None, *frame.columns):
        frame = frame.reset_index()  # pandas keeps time in the index
    keys = list(frame.keys())
    titles = list(map(str, keys))
    places = header.places(titles, columns, name)
    cells: dict[str, pl.Series] = {}
    for column, place in places.items():
        given = frame[keys[place]]
        is_zoned = getattr(getattr(given, "dtype", None), "tz", None)  # pandas would hand over slow objects
        values = np.asarray(given.dt.tz_convert(None) if is_zoned else given)
        if values.ndim != 1 or any(len(values) != len(each) for each in cells.values()):
            raise ValueError(
                f"{name}: column {column!r} has shape {values.shape}, not one value for each row"
            )
        check_rows(len(values), name)
        if values.dtype.kind in "mM":
            cells[column] = pl.Series(values.astype(f"{values.dtype.kind}8[ns]"))
        else:
            cells[column] = pl.Series(
                values.astype(float) if values.dtype.kind in "biuf" else list(map(str, values))
            )
    return _table(cells, {column: titles[place] for column, place in places.items()}, columns, name)


def read_lazy(frame: pl.LazyFrame, columns: Columns, name: str) -> Table:
    rows = frame.select(pl.len()).collect().item()
    check_rows(rows, name)
    require_memory(16 * rows * len(columns.wanted))
    titles = frame.collect_schema().names()
    places = header.places(titles, columns, name)
    cells = dict(zip(places, frame.select(pl.nth(list(places.values()))).collect(), strict=True))
    for column, each in cells.items():
        if each.dtype.is_nested():
            raise ValueError(f"{name}: column {column!r} holds lists, not one value for each row")
    return _table(cells, {column: titles[place] for column, place in places.items()}, columns, name)


def _table(cells: dict[str, pl.Series], titles: dict[str, str], columns: Columns, name: str) -> Table:
    table = Table(name, columns, place="row")
    table.add(cells, titles, 1 + np.arange(len(cells[columns.state[0]]), dtype=np.int32))
    return table
