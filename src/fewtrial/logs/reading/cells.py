"""Turning columns of text into numbers, inside DuckDB."""

from typing import Any

import duckdb
import numpy as np

from fewtrial.kernels.compiler.jit import Array

NUMBER, CLOCK, FLAG, LABEL = "number", "clock", "flag", "label"
# How a cell was written: with either decimal mark, which may also group thousands, or not as a number.
_PLAIN, _POINT, _POINT_OR_THOUSANDS, _COMMA, _COMMA_OR_THOUSANDS, _GARBLED = range(6)
_AT_ONCE = 4  # columns in one pass. Fetching a column takes several times its own memory.
_GARBLED_SHARE = 0.01  # a serial capture may hold a few spoiled cells. More, and the format is the cause.

_MACROS = r"""
CREATE MACRO number(x) AS coalesce(
    try_cast(x AS DOUBLE),
    try_cast(regexp_replace(translate(x, ',' || chr(8722), '.-'), '^[\s\pZ]+|[\s\pZ]+$', '', 'g') AS DOUBLE),
    try_cast(trim(x) AS BOOLEAN)::DOUBLE);
CREATE MACRO stamp(x) AS replace(trim(x), ',', '.');
CREATE MACRO clock(x) AS coalesce(
    number(x),
    CASE WHEN regexp_matches(x, '^\s*\d{4}[-/]') THEN epoch(try_cast(stamp(x) AS TIMESTAMPTZ)) END,
    CASE WHEN regexp_full_match(stamp(x), '\d+:\d\d:[\d.]+') THEN epoch(try_cast(stamp(x) AS INTERVAL)) END);
CREATE MACRO flag(x) AS CASE WHEN coalesce(trim(x), '') = '' THEN 0 ELSE number(x) END;
CREATE MACRO label(x) AS CASE WHEN trim(x) <> '' THEN (hash(trim(x)) >> 11)::DOUBLE END;
CREATE MACRO grouped(x, value) AS CASE WHEN abs(value) >= 1 AND abs(value) < 1000 AND strlen(x) < 12
    THEN regexp_full_match(x, ' *-?\d+[.,]\d{3} *')::INT ELSE 0 END;
CREATE MACRO style(x, value) AS (CASE
    WHEN value IS NULL THEN
        CASE WHEN regexp_matches(lower(trim(x)), '^(|-+|\?|n/?a|#.*|null|none)$') OR x IS NULL THEN 0
        ELSE 5 END
    WHEN contains(x, ',') THEN 3 + grouped(x, value)
    WHEN contains(x, '.') THEN 1 + grouped(x, value)
    ELSE 0 END)::UTINYINT;
"""


def connect() -> duckdb.DuckDBPyConnection:
    """A private database that downloads nothing and writes no files."""
    settings = {"autoinstall_known_extensions": False, "temp_directory": "", "memory_limit": "1500MB"}
    connection = duckdb.connect(config=settings)  # type: ignore[arg-type]
    connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC';" + _MACROS)
    return connection


def convert(text: duckdb.DuckDBPyRelation, columns: list[tuple[int, str, str]], source: str) -> list[Array]:
    """Columns, each given by position, name and kind, as floats. A cell without a value becomes NaN."""
    groups = (columns[first : first + _AT_ONCE] for first in range(0, len(columns), _AT_ONCE))
    arrays = [array for group in groups for array in _convert(text, group, source)]
    rows = min(map(len, arrays))  # a log that is still being written grows between passes
    return [array[:rows] for array in arrays]


def _convert(text: duckdb.DuckDBPyRelation, columns: list[tuple[int, str, str]], source: str) -> list[Array]:
    cells = text.project(
        ", ".join(
            f"#{place + 1} AS x{i}, {kind}(#{place + 1}) AS v{i}"
            for i, (place, _, kind) in enumerate(columns)
        )
    )
    outputs = (
        f"coalesce(v{i}, 'NaN'::DOUBLE) AS v{i}, style(x{i}, v{i}) AS s{i}" for i in range(len(columns))
    )
    arrays: dict[str, Any] = cells.project(", ".join(outputs)).fetchnumpy()
    for i, (_, name, kind) in enumerate(columns):
        if kind != LABEL and (fault := _fault(arrays[f"v{i}"], arrays[f"s{i}"], kind)):
            row, cause = fault
            cell = cells.project(f"x{i}").limit(1, row).fetchall()[0][0]
            raise ValueError(f"{source}: data row {row + 1} of column {name!r} holds {cell!r:.60}, {cause}")
    return [arrays[f"v{i}"] for i in range(len(columns))]


def _fault(values: Array, styles: Array, kind: str) -> tuple[int, str] | None:
    """The first row that shows why a column cannot be trusted, and the cause."""
    counts = np.bincount(styles, minlength=_GARBLED + 1)

    def first(*wanted: int) -> int:
        return int(np.isin(styles, wanted).argmax())

    if counts[_GARBLED] > max(2 * np.isfinite(values).any(), _GARBLED_SHARE * len(values)):
        expected = "seconds or an ISO timestamp" if kind == CLOCK else "a plain number"
        return first(_GARBLED), f"and {counts[_GARBLED]:,} cells in all are not {expected}"
    points, commas = counts[[_POINT, _POINT_OR_THOUSANDS]].sum(), counts[[_COMMA, _COMMA_OR_THOUSANDS]].sum()
    for sure, unsure, other in ((_COMMA, _COMMA_OR_THOUSANDS, points), (_POINT, _POINT_OR_THOUSANDS, commas)):
        # Whole numbers in the hundreds beside "1,234" are what grouping looks like.
        if counts[unsure] and not counts[sure] and (other or np.any(np.abs(values[styles == _PLAIN]) >= 100)):
            return first(unsure), "whose mark may be decimal or may group thousands; save it without grouping"
    return None
