"""Cutting text into cells. A row is a line, so that no damage reaches beyond the line that has it."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import IO

import numpy as np
import polars as pl

from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs.columns import Columns
from fewtrial.logs.reading import header, layout
from fewtrial.logs.reading.layout import Layout
from fewtrial.logs.reading.tables import Table, require_memory

_BLOCK = 2**21  # characters at once: little memory, and a prompt answer to Ctrl-C
_TOP = 300  # lines that show the layout
_LINE = pl.col("line")
# As the serial monitors of Arduino, PlatformIO and others put it before each line.
_STAMP = r"^(?:\[(\d\d:\d\d:\d\d[.,:]\d+)\] ?|(\d\d:\d\d:\d\d[.,:]\d+) ?-?> ?)"
_ERROR_CELL = r"^#(N/A|[A-Z/0]+[!?]|#+[,;\t])"  # a spreadsheet's; other lines that begin so are comments


def read(text: IO[str], columns: Columns, name: str) -> Table:
    """The wanted columns. The cells of a damaged line are empty, and a later header is followed."""
    blocks, table = _blocks(text), Table(name, columns)
    if (first := next(blocks, None)) is None:
        raise header.MissingColumn(f"{name} is empty")
    if stamped := bool(first["line"].head(_TOP).str.contains(_STAMP).sum() > min(len(first), _TOP) / 3):
        first, blocks = _unstamped(first), map(_unstamped, blocks)
    form = layout.find(first["line"].head(_TOP).to_list(), columns, name)
    places, table.separator = _places(form, columns, stamped, name), form.separator
    # A column that was picked by its number goes by its title under a later header.
    picked = {
        each: form.titles[place]
        for each, place in places.items()
        if each.isdecimal() and place < len(form.titles)
    }
    table.above = form.above
    for block in chain([first.slice(form.skip)], blocks):
        start, repeats = 0, []
        for at, line in _headers(block, form, columns):
            # The same header again, perhaps on the heels of a line that was cut short.
            if form.heading and re.fullmatch(rf"([^A-Za-z].*)?{re.escape(form.heading)}", line):
                repeats.append(at)
                continue
            _add(table, block[start : at + 1], form, places, [each - start for each in (*repeats, at)])
            where = f"{name}: the header in line {block['number'][at]}"
            form = layout.under(block["line"][at : at + _TOP].to_list(), 0, form.separator, columns, where)
            places = _places(form, columns, stamped, where)
            places |= {
                each: form.titles.index(title) for each, title in picked.items() if title in form.titles
            }
            start, repeats = at + form.skip, []
        _add(table, block[start:], form, places, [each - start for each in repeats])
    return table


def _blocks(text: IO[str]) -> Iterator[pl.DataFrame]:
    """Lines with their numbers, and whether a line end closed them."""
    done = 0
    while block := text.read(_BLOCK):
        block += text.readline(_BLOCK)
        require_memory(32 * len(block))
        # Cards and serial lines pad with NUL, DOS ends with SUB, and joined files keep their BOMs.
        block = block.replace("\ufeff", "").replace("\x1a", "").strip("\0")
        lines = pl.Series("line", [block.removesuffix("\n")]).str.split("\n").explode().str.strip_chars(" ")
        frame = lines.to_frame().with_row_index("number", done + 1)
        done += len(frame)
        yield frame.with_columns(closed=(pl.col("number") < done) | block.endswith("\n"))


def _unstamped(block: pl.DataFrame) -> pl.DataFrame:
    stamp = _LINE.str.extract(_STAMP, 0).str.strip_chars("[]-> ")
    return block.with_columns(stamp=stamp, line=_LINE.str.replace(_STAMP, ""))


def _places(form: Layout, columns: Columns, stamped: bool, source: str) -> dict[str, int]:
    """A monitor's stamp is a last column called `time`, unless the board has a clock of its own."""
    use_stamp = stamped and columns.time is not None and not header.has(form.titles, "time")
    return header.places([*form.titles, *["time"] * use_stamp], columns, source)


def _headers(block: pl.DataFrame, form: Layout, columns: Columns) -> Iterator[tuple[int, str]]:
    """The lines that are headers, and their places in the block."""
    if not form.separator:
        return
    words = {
        word for each in (*form.titles[:50], *columns.wanted) for word in re.findall(r"[^\W\d_]+", each)[:1]
    }
    if not words:
        return
    # A quick sieve: a word of the header, and then no number, or two cells that begin with such words.
    word, mark = f"(?i:{'|'.join(words)})", f"[{form.separator}]"
    number, begins = rf"(?:^|{mark}){layout.NUMERIC}(?:{mark}|$)", rf"(?:^|{mark})[#\" ]*{word}"
    if not block["line"].str.join("\n").str.contains(word).any():  # one search is far quicker than one a line
        return
    likely = block.with_row_index().filter(_LINE.str.contains(word))
    likely = likely.filter(~_LINE.str.contains(number) | (_LINE.str.count_matches(begins) >= 2))
    headers = [line for line in likely["line"].unique() if layout.is_later_header(line, form, columns)]
    yield from likely.filter(_LINE.is_in(headers)).select("index", "line").iter_rows()


def _add(table: Table, block: pl.DataFrame, form: Layout, places: dict[str, int], headers: list[int]) -> None:
    """Cut a block's lines. `headers` are the places of those that are headers."""
    is_header = np.zeros(len(block), bool)
    is_header[headers] = True
    block = block.with_columns(
        is_header=is_header, last=np.r_[is_header[1:], False][: len(block)] | ~block["closed"].to_numpy()
    )
    block = block.filter(_LINE != "")
    if (marked := block["line"].str.starts_with("#")).any():
        block = block.filter(~marked | _LINE.str.contains(_ERROR_CELL) | pl.col("is_header"))
    if block.is_empty():
        return
    require_memory(16 * int(block.estimated_size()))
    cells = _split(block["line"], form)
    whole = _whole(cells, form, places) & ~block["is_header"].to_numpy()
    wanted = {
        name: block["stamp"] if place == len(form.titles) else cells.list.get(place, null_on_oob=True)
        for name, place in places.items()
    }
    if block["last"].any():
        for name, place in places.items():
            ends_line = (block["last"] & (cells.list.len() == place + 1)).to_numpy()
            whole &= ~_cut_short(wanted[name], ends_line, block["closed"].to_numpy())
    # A line without a digit is a note or a spacer. But without a clock, it may be all that shows a break.
    is_row = (block["line"].str.contains(r"\d") & ~block["is_header"]).to_numpy()
    if table.columns.time is None:
        is_row = is_row | whole | block["is_header"].to_numpy()
    if not (whole.all() and is_row.all()):
        blank = pl.Series(np.full(len(block), None), dtype=pl.String)
        wanted = {
            name: each.zip_with(pl.Series(whole), blank).filter(is_row) for name, each in wanted.items()
        }
    titles = {name: [*form.titles, "time"][place] for name, place in places.items()}
    table.add(wanted, titles, block["number"].to_numpy()[is_row], damaged=int(np.sum(is_row & ~whole)))


def _split(lines: pl.Series, form: Layout) -> pl.Series:
    """Each line as a list of cells, which may keep their quotation marks."""
    if not form.separator:
        pairs = (
            rf'{_as_written(title)}"?\s*[:=]\s*({layout.VALUE}(?: [^\d\s,;|:=]+)?)' for title in form.titles
        )
        pattern = r'[,;|\s]+[>"]?'.join(pairs)
        groups = lines.str.extract_groups(rf"^\D*?{pattern}(?:[,;|\s}}]\D*)?$").struct.unnest()
        return groups.select(pl.concat_list(pl.all())).to_series()
    if form.separator == " ":
        return lines.str.extract_all(r'"[^"]*"|[^ \t]+')
    if not lines.str.contains('"', literal=True).any():
        return lines.str.split(form.separator)
    mark = re.escape(form.separator).replace("\\\t", "\t")
    if lines.str.contains(
        rf'^(?:(?:"[^"{mark}]*"|[^"{mark}]*)(?:{mark}|$))*$'
    ).all():  # the marks hide nothing
        return lines.str.replace_all('"', "", literal=True).str.split(form.separator)
    cells = (lines + form.separator).str.extract_all(rf' *"(?:[^"]|"")*" *{mark}|[^{mark}]*{mark}')
    return cells.list.eval(pl.element().str.strip_suffix(form.separator))


def _as_written(title: str) -> str:
    """A pattern for a title, however its letters beyond ASCII were decoded."""
    return r"[^\x00-\x7f]+".join(map(pl.escape_regex, re.split(r"[^\x00-\x7f]+", title)))


def _whole(cells: pl.Series, form: Layout, places: dict[str, int]) -> Array:
    """Which rows have the usual cells. They may differ in notes or empty cells after their numbers."""
    if not form.separator:
        return cells.list.first().is_not_null().to_numpy().copy()
    widths = cells.list.len().to_numpy()
    whole = np.isin(widths, form.widths)
    needed = max(form.numbers, *(place + 1 for place in places.values() if place < len(form.titles)))
    odd = np.flatnonzero(~whole & (widths >= needed))
    is_number = pl.element().str.contains(f"^{layout.NUMERIC}$")
    whole[odd] = ~cells.gather(odd).list.slice(needed).list.eval(is_number).list.any().to_numpy()
    return whole


def _cut_short(cells: pl.Series, suspect: Array, closed: Array) -> Array:
    """Which `suspect` cells, after which the recording stopped, have fewer digits than the others.

    Many whole files lack their last line end, so that alone proves nothing.
    """
    if not suspect.any() or suspect.all():
        return suspect & ~closed
    cells = cells.fill_null("").str.strip_chars().str.strip_chars_start("-+")
    decimals = cells.str.extract(r"([.,].*)").str.len_bytes().fill_null(0).to_numpy()
    fractional = np.median(decimals[~suspect]) > 0
    digits = decimals if fractional else cells.str.len_bytes().to_numpy()
    expected = np.median(digits[~suspect]) if fractional else digits[~suspect][-20:].max()
    # A header may also follow a whole line, so there only a fixed format can show a cut.
    short = digits < np.where(closed, np.quantile(digits[~suspect], 0.02), expected)
    return suspect & short & (cells != cells.shift()).fill_null(True).to_numpy()
