"""Where a header has the wanted columns."""

import re
import unicodedata
from collections.abc import Sequence

from fewtrial.logs.columns import EPISODE, Columns
from fewtrial.logs.reading import units

UNNAMED_CLOCK = ""  # the key of a column that looks like a clock, in a log that is said to have none
_CLOCKS = re.compile(r"(elapsed|date)?time(stamp)?(n|u|m)?s?|millis|micros|seconds|elapsed|zeit|temps|tiempo")
# What a board's reset leaves before its first word, once decoded as Windows-1252.
_BOOT_NOISE = re.compile(r"^.*[\x00-\x08\x0e-\x1f\x7f-\u02ff\u2000-\u2122\ufffd]{2}(?=[A-Za-z])")
_WITHOUT_CLOCK = (
    'Name its time column with time= (--time), or give time=None (--time "") if rows are one period apart'
)


class MissingColumn(ValueError):
    pass


def stem(title: str) -> str:
    """A title but for case, spaces and a last bracket. An index, as in `x[1]`, stays."""
    return re.sub(r"(?<=.)[(\[](?!\d+[)\]]).*[)\]]$", "", _loose(title))


def places(titles: Sequence[str], columns: Columns, source: str) -> dict[str, int]:
    """The place of each wanted column; and of an EPISODE column and a clock, where none was named."""
    found: dict[str, int] = {}
    for name in columns.wanted:
        place = _place(titles, name, source, name == columns.time)
        if place is None:
            advice = f". {_WITHOUT_CLOCK}" * (name == columns.time)
            raise MissingColumn(f"{source} has no column {name!r}. Its columns are: {_shown(titles)}{advice}")
        for other in found:
            if found[other] == place:
                raise ValueError(f"{source}: {other!r} and {name!r} are the same column")
        found[name] = place
    for place, title in enumerate(titles):
        if place not in found.values():
            if columns.episode is None and _loose(title) == EPISODE:
                found.setdefault(EPISODE, place)
            elif columns.time is None and (_CLOCKS.fullmatch(stem(title)) or re.match(r"t\b", title)):
                found.setdefault(UNNAMED_CLOCK, place)
    return found


def has(titles: Sequence[str], name: str) -> bool:
    return _place(titles, name, "The header", True) is not None


def _place(titles: Sequence[str], name: str, source: str, is_clock: bool) -> int | None:
    """A name's place: as written; or else but for case and spaces, or but for a unit; or by its number."""
    titles = list(titles)
    for form in (str, _loose, stem):
        found = [place for place, title in enumerate(titles) if form(title) == form(name)]
        if form is stem and _loose(name) != stem(name):
            found = [place for place in found if _same_but_for_unit(titles[place], name)]
            found = [
                place for place in found if units.same(units.split(titles[place])[1], units.split(name)[1])
            ] or found
        if len(found) > 1:
            raise ValueError(f"{source}: {name!r} could be {' or '.join(repr(titles[i]) for i in found)}")
        # A clock's bracket may hold its format or its zone.
        if found and (form is not stem or is_clock or _same_but_for_unit(titles[found[0]], name)):
            return found[0]
    if name.isdecimal() and 1 <= int(name) <= len(titles):
        return int(name) - 1
    if titles and (quiet := _BOOT_NOISE.sub("", titles[0])) != titles[0]:
        return _place([quiet], name, source, is_clock)
    return None


def _same_but_for_unit(title: str, name: str) -> bool:
    return _loose(units.split(title)[0]) == _loose(units.split(name)[0])


def _loose(name: str) -> str:
    return re.sub(r"[\s_#'\"\u200b\ufeff]", "", unicodedata.normalize("NFKC", name).casefold())


def _shown(titles: Sequence[str]) -> str:
    return "".join(each if each.isprintable() else "?" for each in ", ".join(titles)[:300])
