"""The wanted columns of one source, gathered block by block."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.columns import EPISODE, Columns
from fewtrial.logs.reading import times
from fewtrial.logs.reading.header import UNNAMED_CLOCK
from fewtrial.logs.reading.numbers import Numbers, unquoted
from fewtrial.logs.reading.times import Stamps

MAX_ROWS = 20_000_000  # of each log


def check_rows(count: int, name: str) -> None:
    if count > MAX_ROWS:
        raise ValueError(f"{name} has more than the limit of {MAX_ROWS:,} rows. Use a part of it")


def require_memory(size: int) -> None:
    """Raise MemoryError unless this many bytes can be had. Polars would end the process instead."""
    np.empty(size, np.uint8)


@dataclass
class Table:
    """Columns go by the names that were asked for.

    Attributes:
        place: What a message calls the place of a cell.
        sections: The first row under each header, and the columns' titles there.
        damaged: How many rows are empty because their lines were damaged.
        above: How many further rows came before the header.
    """

    name: str
    columns: Columns
    place: str = "line"
    separator: str = ""
    sections: list[tuple[int, dict[str, str]]] = field(default_factory=list)
    readers: dict[str, Numbers | Stamps] = field(default_factory=dict)
    rows: int = 0
    damaged: int = 0
    above: int = 0

    def add(
        self, cells: dict[str, pl.Series], titles: dict[str, str], places: Array, damaged: int = 0
    ) -> None:
        """The next rows. `places` are their numbers in the source."""
        if len(places) == 0:
            return
        if not self.sections or self.sections[-1][1] != titles:
            self.sections.append((self.rows, titles))
        # A column that nobody named may be missing under some headers.
        for name in {**self.readers, **cells}:
            column = cells.get(name, pl.Series(dtype=pl.String).extend_constant(None, len(places)))
            if (
                name == (self.columns.episode or EPISODE)
                and name not in self.columns.observed
                and not column.dtype.is_numeric()
            ):
                column = _labels(column.cast(pl.String))
            if name not in self.readers:
                is_clock = name in (self.columns.time, UNNAMED_CLOCK)
                stamps = is_clock and times.are_stamps(column, self.columns.time_format)
                self.readers[name] = (
                    Stamps(self.rows, self.columns.time_format) if stamps else Numbers(self.rows)
                )
            self.readers[name].add(column, places)
        self.rows, self.damaged = self.rows + len(places), self.damaged + damaged

    def spans(self) -> list[tuple[slice, dict[str, str]]]:
        """The rows under each header, and the titles there."""
        ends = [first for first, _ in self.sections[1:]] + [self.rows]
        return [(slice(first, end), titles) for (first, titles), end in zip(self.sections, ends, strict=True)]

    def take(self, name: str) -> Array:
        """A column as floats, with NaN for a cell without a value. It can be taken once."""
        reader = self.readers[name]

        def where(place: int) -> str:
            return f"{self.name}: {self.place} {place} of column {name!r}"

        if isinstance(reader, Stamps):
            return reader.finish(where)
        marks = sum(
            (each.decimal_marks for each in self.readers.values() if isinstance(each, Numbers)),
            Counter[str](),
        )
        return reader.finish(
            where,
            self.columns.decimal,
            marks,
            self.separator,
            empty=0 if name == self.columns.failure else np.nan,
        )


def _labels(cells: pl.Series) -> pl.Series:
    """Any text as a number that tells it from other text."""
    text = unquoted(cells).replace(["", "nan", "None", "<NA>"], None)
    return (text.hash() // 2**11).cast(pl.Float64) + text.str.len_bytes() * 0
