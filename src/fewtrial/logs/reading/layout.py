"""How a text file is laid out, from its first lines: the separator, the header, and the shape of a row."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import ftfy

from fewtrial.logs.columns import Columns
from fewtrial.logs.reading import header, units

SEPARATORS = ";\t|, "  # in this order, since commas and spaces also occur within cells
NUMERIC = r"""\s*["']?\s*[-+\u2212]?[.,]?\d[-+\d.,:/eET]*\s*["']?\s*"""
VALUE = r"[^,;|\s}]+(?:,\d+)?"  # of a `name:value` pair
_PAIR = re.compile(rf'([^\W\d][^:=,;|\t"]{{0,80}}?)"?\s*[:=]\s*{VALUE}')
_LONGEST = 100_000  # characters of a line that are looked at
_COMMON = 0.1  # the share of rows that makes their number of cells a form of the log, and no accident


@dataclass(frozen=True)
class Layout:
    """The header's titles, and what to expect of the lines below it.

    Attributes:
        separator: "" for the `name:value` pairs of Arduino's plotter.
        skip: The lines above the first row.
        widths: The numbers of cells that whole rows have.
        numbers: How many cells a usual row has, up to its last number.
        heading: The header as it was written, if it is one line.
        above: How many rows came before the header, as when a capture began before a reset.
    """

    titles: Sequence[str]
    separator: str
    skip: int = 0
    widths: Sequence[int] = ()
    numbers: int = 0
    heading: str = ""
    above: int = 0


def find(lines: list[str], columns: Columns, source: str) -> Layout:
    """By the line that has most of the wanted names; or else by the rows."""
    lines = [line[:_LONGEST] for line in lines]
    scores = {
        (at, each): _matches(line, each, columns) for at, line in enumerate(lines) for each in SEPARATORS
    }
    best = max(scores, key=scores.__getitem__)
    names = [tuple(_PAIR.findall(line)) for line in lines]
    pairs, count = Counter(filter(None, names) if any(names) else names).most_common(1)[0]
    if (
        len(pairs) > 1
        and count > 0.3 * sum(map(bool, lines))
        and (scores[best] < 2 or _named(pairs, columns.wanted) >= 2)
    ):
        return Layout([*map(ftfy.fix_encoding, pairs)], "", names.index(pairs))
    return under(lines, *best, columns, source) if scores[best] >= 2 else _by_rows(lines, columns, source)


def _by_rows(lines: list[str], columns: Columns, source: str) -> Layout:
    """The header, if there is one, lacks the wanted names."""
    text = "".join(lines)
    if len(re.findall(r"[\x00-\x08\x0e-\x1f]", text)) > 0.05 * len(text):
        raise header.MissingColumn(f"{source} is neither text, nor a workbook, nor Parquet")
    separator = max(SEPARATORS, key=lambda each: sum(_numeric_share(_cells(line, each)) for line in lines))
    rows = [_cells(line, separator) for line in lines]
    widths = Counter(len(row) for row in rows if _numeric_share(row) > 0.3)
    if not widths:
        raise header.MissingColumn(
            f"{source} begins with no rows of numbers, nor with a header that has {columns.wanted}"
        )
    width = widths.most_common(1)[0][0]
    first = next(at for at, row in enumerate(rows) if len(row) == width and _numeric_share(row) > 0.3)
    above = [at for at in range(first) if sum(map(bool, rows[at])) > max(1, width / 2)]
    if columns.header:
        if len(columns.header) not in (width, _up_to_last(list(map(bool, rows[first])))):
            raise ValueError(
                f"{source}: its rows have {width} cells, but {len(columns.header)} names were given"
            )
        return _shaped(columns.header, separator, first, rows[first:], source)
    if above:
        at = above[-2] if len(above) > 1 and _are_units(rows[above[-1]]) else above[-1]
        return under(lines, at, separator, columns, source)
    if not all(name.isdecimal() for name in columns.wanted if name != columns.time):
        raise header.MissingColumn(
            f"{source} has no header: line {first + 1} is {lines[first]!r:.80}. Name all its {width} columns in "
            f"order with header= (--header), or pick them by their numbers, 1 to {width}"
        )
    return _shaped([str(j + 1) for j in range(width)], separator, first, rows[first:], source)


def under(lines: list[str], at: int, separator: str, columns: Columns, source: str) -> Layout:
    """The layout below the header in line `at`."""
    titles, skip = _titles(lines[at], separator, columns), at + 1
    rows = [_cells(line, separator) for line in lines[skip:]]
    if rows and _are_units(rows[0]):
        shown = [ftfy.fix_encoding(cell).strip("()[] ") for cell in rows[0]] + [""] * len(titles)
        titles = [
            f"{title} ({unit})"
            if unit != "-" and units.is_unit(unit) and not units.split(title)[1]
            else title
            for title, unit in zip(titles, shown, strict=False)
        ]
        skip += 1
    form = Layout(titles, separator)
    end = next((i for i, line in enumerate(lines[skip:]) if is_later_header(line, form, columns)), len(lines))
    form = _shaped(titles, separator, skip, rows[: end + 1], source)
    earlier = [_cells(line, separator) for line in lines[:at]]
    above = sum(len(row) in form.widths and _numeric_share(row) > 0.7 for row in earlier)
    return replace(form, heading=lines[at] if skip == at + 1 else "", above=above)


def is_later_header(line: str, form: Layout, columns: Columns) -> bool:
    """Are a line's cells mostly known names, or else a full row of words with one such name?"""
    if not _is_wordy(line, form.separator):
        return False
    titles = _titles(line, form.separator, columns)
    known, full = _named(titles, [*form.titles, *columns.wanted]), len(titles) == len(form.titles)
    return known >= max(2, len(titles) / 3) or (
        known > 0 and full and not any(re.search(r"^\W*\d", each) for each in titles)
    )


def _matches(line: str, separator: str, columns: Columns) -> int:
    """How many of the wanted names a line has as cells."""
    return _named(_titles(line, separator, columns), columns.wanted) if _is_wordy(line, separator) else 0


def _is_wordy(line: str, separator: str) -> bool:
    return separator in line and bool(re.search(r"[^\W\d_eE]|\b[eE]\b", line))


def _named(titles: Sequence[str], names: Sequence[str]) -> int:
    return len(
        {header.stem(name) for name in names if name and not name.isdecimal()} & {*map(header.stem, titles)}
    )


def _titles(line: str, separator: str, columns: Columns) -> list[str]:
    # Stray bytes elsewhere make a UTF-8 file look like Windows-1252.
    line = re.sub(r"^(#+|//|%)\s*", "", ftfy.fix_encoding(line))
    if separator != " ":
        return _cells(line, separator)
    # A unit belongs to the name before it, and a wanted name may have spaces.
    known = "".join(rf"{re.escape(name)}(?!\S)|" for name in sorted(columns.wanted, key=len, reverse=True))
    return [
        each.strip('"')
        for each in re.findall(rf'(?i)(?:{known}"[^"]*"|[^\s(\[]+)(?:\s*[(\[].*?[)\]])*', line)
    ]


def _cells(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    return [
        cell.strip()
        for cell in next(csv.reader([line[:_LONGEST]], delimiter=separator, skipinitialspace=True))
    ]


def _numeric_share(cells: list[str]) -> float:
    filled = [cell for cell in cells if cell]
    return sum(map(_is_number, filled)) / len(filled) if len(filled) > 1 else 0.0


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(NUMERIC, cell)) and not cell.endswith(",")


def _are_units(cells: list[str]) -> bool:
    filled = [ftfy.fix_encoding(cell).strip("()[] ") for cell in cells if cell]
    return (
        len(cells) > 1
        and not any(map(_is_number, filled))
        and 2 * sum(map(units.is_unit, filled)) >= max(len(filled), 1)
    )


def _up_to_last(flags: list[bool]) -> int:
    return max((j + 1 for j, flag in enumerate(flags) if flag), default=0)


def _shaped(titles: Sequence[str], separator: str, skip: int, rows: list[list[str]], source: str) -> Layout:
    rows = [row for row in rows if len(row) > 1 and any(map(_is_number, row))]
    if not rows:
        return Layout(titles, separator, skip, [len(titles)], len(titles))
    widths = Counter(map(len, rows))
    usual = widths.most_common(1)[0][0]
    numbers = Counter(_up_to_last([*map(_is_number, row)]) for row in rows).most_common(1)[0][0]
    if numbers > len(titles):
        raise ValueError(
            f"{source}: its rows have more cells than the {len(titles)} names in its header. "
            "Does its separator also occur within numbers or dates?"
        )
    if separator == " ":  # an empty cell leaves no trace, and a name of two words looks like two names
        if usual < len(titles):
            raise ValueError(
                f"{source}: spaces cut its header into {len(titles)} names, but its rows into {usual} cells. "
                "Make each name one word"
            )
        return Layout(titles, separator, skip, [usual], numbers)
    common = [
        width
        for width, count in widths.items()
        if count > max(2, _COMMON * len(rows)) and width <= len(titles)
    ]
    return Layout(titles, separator, skip, [usual, *common], numbers)
