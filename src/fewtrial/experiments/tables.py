"""Rows of results as aligned text and as CSV."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from fewtrial import archive

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def text_table(heading: Sequence[str], rows: Sequence[Sequence[Any]], labels: int = 1) -> str:
    """A Markdown table that is also aligned to be read as it is. The first `labels` columns align left."""
    cells = [[str(cell) for cell in row] for row in (heading, *rows)]
    widths = [max(2, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * (width - 1) + ("-" if j < labels else ":") for j, width in enumerate(widths)])
    padded = [
        [cell.ljust(widths[j]) if j < labels else cell.rjust(widths[j]) for j, cell in enumerate(row)]
        for row in cells
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)


def write_csv(path: archive.PathLike, rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> None:
    """Write atomically. Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    text = io.StringIO()
    writer = csv.DictWriter(text, columns)
    writer.writerow({name: _cell(name) for name in columns})
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    with archive.replacing(path) as file:
        file.write(text.getvalue().encode())


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"
    return None if value != value else value  # NaN is left empty
