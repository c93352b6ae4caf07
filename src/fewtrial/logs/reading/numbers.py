"""Text as numbers, with either decimal mark and with or without grouped thousands."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import polars as pl

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.reading import units

_GARBLED_SHARE = 0.1  # a serial capture holds some spoiled cells. With more, the format is the cause.
_WORDS = dict.fromkeys(("true", "on", "yes", "wahr"), "1") | dict.fromkeys(
    ("false", "off", "no", "falsch"), "0"
)
_SETTLED = 100  # cells
_OTHER = {".": ",", ",": "."}
_EITHER = r"^[-+]?[1-9]\d{{0,2}}[{}]\d{{3}}$"  # 1,100 or 1.100
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}(?:[{}]\d{{3}})+(?:[{}]\d*)?$"
_SPACES = " \u00a0\u2009\u202f'\u2019"  # and apostrophes, which only ever group


def unquoted(cells: pl.Series) -> pl.Series:
    """Without spaces and a pair of quotation marks. A lone mark is damage, and stays."""
    cells = cells.str.strip_chars()
    quoted = (cells.str.starts_with('"') & cells.str.ends_with('"')).fill_null(False)
    return cells.str.strip_chars('" ').zip_with(quoted, cells) if quoted.any() else cells


class Spoiled:
    """The cells of a column that hold something, but no value."""

    def __init__(self) -> None:
        self.count, self.first = 0, (0, "")

    def note(self, which: Array, cells: pl.Series, places: Array) -> None:
        if which.any() and not self.count:
            self.first = int(places[which.argmax()]), cells[int(which.argmax())]
        self.count += int(which.sum())

    def check(self, values: Array, where: Callable[[int], str], expected: str) -> None:
        if self.count > max(2 * bool(np.isfinite(values).any()), _GARBLED_SHARE * len(values)):
            place, cell = self.first
            raise ValueError(
                f"{where(place)} holds {cell!r:.60}, and {self.count:,} cells in all are not {expected}"
            )


class Numbers:
    """A column of numbers. Whether "1,100" has a decimal mark may show only in a later block."""

    def __init__(self, missed: int) -> None:
        self.blocks = [np.full(missed, np.nan)]
        self.rows = missed
        self.unit: str | None = None  # one that follows the numbers in the cells
        self.decimal_marks: Counter[str] = Counter()  # cells that can be read in one way only
        self.unsure: dict[str, list[Array]] = {".": [], ",": []}  # rows that can be read in two
        self.examples: dict[str, tuple[int, str]] = {}
        self.garbled, self.wordy = Spoiled(), Spoiled()

    def add(self, cells: pl.Series, places: Array) -> None:
        if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            values = cells.cast(pl.Float64).to_numpy()
        else:
            values = self._parse(cells.cast(pl.String), places)
        self.blocks.append(values)
        self.rows += len(values)

    def _parse(self, cells: pl.Series, places: Array) -> Array:
        # Most blocks are plain numbers, with a decimal mark that is no longer in doubt.
        settled = [mark for mark, count in self.decimal_marks.items() if count > _SETTLED]
        commas = settled == [","] and not cells.str.contains(".", literal=True).any()
        values = (cells.str.replace(",", ".", literal=True) if commas else cells).cast(
            pl.Float64, strict=False
        )
        plain = values.null_count() == cells.null_count()
        if plain and (commas or settled == ["."]):
            return values.to_numpy()
        text = cells if plain else self._tidied(cells)
        for mark in "." if plain else ".,":
            marked = text.str.contains(mark, literal=True).fill_null(False)
            if not marked.any():
                continue
            either = text.str.contains(_EITHER.format(mark)).fill_null(False)
            if either.any():
                rows = np.flatnonzero(either.to_numpy())
                self.unsure[mark].append((self.rows + rows).astype(np.int32))
                self.examples.setdefault(mark, (int(places[rows[0]]), text[int(rows[0])]))
            grouped = text.str.contains(_GROUPED.format(mark, _OTHER[mark])).fill_null(False) & ~either
            if grouped.any():
                text = text.str.replace_all(mark, "", literal=True).zip_with(grouped, text)
                self.decimal_marks[_OTHER[mark]] += int(grouped.sum())
            self.decimal_marks[mark] += int(
                (text.str.contains(rf"^[-+]?\d*[{mark}]\d+(?:[eE][-+]?\d+)?$") & ~either).sum()
            )
            if mark == "." and grouped.any():
                # What is left of 1.234,567 has a sure decimal mark.
                text = text.str.replace(",", ".", literal=True).zip_with(grouped, text)
        if not plain:
            values = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            unread = (values.is_null() & (text != "")).fill_null(False)
            if unread.any():
                has_digit = text.str.contains(r"\d").fill_null(False)
                self.garbled.note((unread & has_digit).to_numpy(), cells, places)
                self.wordy.note((unread & ~has_digit).to_numpy(), cells, places)
        return values.to_numpy()

    def _tidied(self, cells: pl.Series) -> pl.Series:
        text = unquoted(cells)
        if not text.str.contains(r"[^-+.,\deE]").any():
            return text
        text = text.str.replace("\u2212", "-", literal=True)
        if self.unit is None:
            endings = text.head(100).str.extract(r"^[-+]?[\d.,]*\d\s*(\D.*)$").drop_nulls().to_list()
            ending, count = Counter(endings).most_common(1)[0] if endings else ("", 0)
            self.unit = ending if 2 * count > text.head(100).count() and units.is_unit(ending) else ""
        if self.unit:
            text = text.str.strip_suffix(self.unit).str.strip_chars()
        spaced = text.str.contains(_GROUPED.format(_SPACES, ".,")).fill_null(False)
        text = text.str.replace_all(f"[{_SPACES}]", "").zip_with(spaced, text) if spaced.any() else text
        return text.str.to_lowercase().replace(_WORDS)

    def finish(
        self,
        where: Callable[[int], str],
        decimal: str | None,
        elsewhere: Counter[str],
        separator: str,
        empty: float,
    ) -> Array:
        """All the values. `elsewhere` counts the sure decimal marks of the whole log."""
        values = np.concatenate(self.blocks)
        self.blocks.clear()
        self.garbled.check(values, where, "plain numbers")
        # Words such as "Bad" or "#N/A" mark missing values, unless there is nothing else.
        if not np.isfinite(values).any() or empty == 0:
            self.wordy.check(values, where, "plain numbers")
        for mark, (place, cell) in self.examples.items():
            rows = np.concatenate(self.unsure[mark])
            shown = self.decimal_marks if self.decimal_marks.total() else elsewhere
            if decimal or shown.total():
                groups = mark != decimal if decimal else shown[mark] < 0.01 * shown[_OTHER[mark]]
            else:
                # Whole numbers in the hundreds beside "1.234" are what grouping looks like.
                hundreds = np.any(np.abs(np.delete(values, rows)) >= 100)
                if hundreds or len(self.examples) > 1 or (mark == ",") != (separator == ";"):
                    raise ValueError(
                        f"{where(place)} holds {cell!r}, whose mark may be decimal or may group thousands. "
                        "Give the decimal mark with decimal= (--decimal)"
                    )
                groups = False
            if groups:
                values[rows] = np.rint(1000 * values[rows])
        values[np.isnan(values)] = empty
        return values
