"""Where a log's header has the wanted columns."""

import re

from fewtrial.logs.columns import EPISODE, Columns
from fewtrial.logs.reading import cells


def found_in(columns: Columns, header: list[str], source: str) -> list[tuple[int, str, str]]:
    """The place, name and kind of each wanted column, and of an EPISODE column if none was named."""
    kinds = {columns.time: cells.CLOCK, columns.episode: cells.LABEL, columns.failure: cells.FLAG}
    found: dict[int, tuple[str, str]] = {}
    for name in columns.wanted:
        if (place := _place(header, name, source)) in found:
            raise ValueError(f"{source}: {found[place][0]!r} and {name!r} are the same column")
        found[place] = name, kinds.get(name, cells.NUMBER)
    if columns.episode is None and EPISODE in map(_loose, header):
        found.setdefault(_place(header, EPISODE, source), (EPISODE, cells.LABEL))
    return [(place, *each) for place, each in found.items()]


def header_line(lines: list[str], names: list[str], separators: str) -> int:
    """The first of the lines that have most of these names. Titles and notes may come before it."""
    wanted, rows = set(map(_without_unit, names)), [re.split(f"[{separators}]", line) for line in lines]
    return max(
        range(len(rows)), key=lambda i: (len(wanted & {*map(_without_unit, rows[i])}), len(rows[i]) > 1)
    )


def _loose(name: str) -> str:
    return re.sub(r"[\s_#'\"]", "", name.casefold())


def _without_unit(name: str) -> str:
    """`x (1/s)` as `x`. An index, as in `x[1]`, stays."""
    return re.sub(r"[(\[](?!\d+[)\]]).*[)\]]$", "", _loose(name))


def _place(header: list[str], name: str, source: str) -> int:
    """A name's place in the header: as written, or else but for case, spaces or a unit in brackets."""
    for form in (str, _loose, _without_unit):
        found = [place for place, title in enumerate(header) if form(title) == form(name)]
        if len(found) > 1:
            raise ValueError(f"{source}: {name!r} could be {' or '.join(repr(header[i]) for i in found)}")
        if found:
            return found[0]
    raise ValueError(f"{source} has no column {name!r}. Its columns are: {', '.join(header):.300}")
