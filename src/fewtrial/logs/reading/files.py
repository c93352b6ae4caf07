"""Opening a log file of any kind, within the limits on size."""

import csv
import gzip
import io
import lzma
import math
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, Any

import charset_normalizer
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from fewtrial.logs.columns import Columns
from fewtrial.logs.reading import frames, lines
from fewtrial.logs.reading.header import MissingColumn
from fewtrial.logs.reading.tables import Table, check_rows

MAX_BYTES = 4 * 2**30  # of all files together
MAX_UNPACKED = 2**30  # of a compressed file, whose size shows only as it is unpacked
MAX_WORKBOOK, MAX_CELLS = 2**28, 20_000_000  # bytes unpacked, and cells in a sheet
_PACKED: dict[bytes, Any] = {b"\x1f\x8b\x08": gzip.open, b"\xfd7zXZ\x00": lzma.open}
_BUNDLES, _PARQUET = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), b"PAR1"
# A log has too few words to tell more code pages apart: a degree sign would make it Chinese.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", "latin_1"]
_DAMAGE = (
    NotImplementedError,
    EOFError,
    zlib.error,
    gzip.BadGzipFile,
    lzma.LZMAError,
    zipfile.BadZipFile,
    CalamineError,
)


def check_size(paths: Sequence[Any]) -> None:
    """Refuse missing or oversized files before any is read."""
    total = 0
    for path in paths:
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


def read(path: Any, columns: Columns) -> Iterator[Table]:
    """A file's table, or one for each part. Its content tells its kind, since loggers call text `.xls`.

    It is opened once, and no library sees its path, which some would take for a pattern or an address.
    """
    name = os.fspath(path)
    with open(path, "rb") as file:
        start = file.read(8)
        file.seek(0)
        try:
            if start.startswith(_BUNDLES):
                yield from _tables(_parts(file, name), columns, name)
            elif start.startswith(_PARQUET):
                yield frames.read_lazy(pl.scan_parquet(file), columns, name)
            else:
                unpack = next((each for magic, each in _PACKED.items() if start.startswith(magic)), None)
                with _text(
                    unpack(file) if unpack else file, MAX_UNPACKED if unpack else MAX_BYTES, name
                ) as text:
                    yield lines.read(text, columns, name)
        except (*_DAMAGE, pl.exceptions.ComputeError) as error:
            raise ValueError(f"{name} is damaged or cut short: {error!s:.200}") from error


def _text(file: IO[bytes], most: int, name: str) -> IO[str]:
    """Measure the file, so that too large a one is refused before the slow work, and then decode it."""
    size = feeds = returns = 0
    while block := file.read(2**22):
        size, feeds = size + len(block), feeds + block.count(b"\n")
        returns += 0 if feeds else block.count(b"\r")
        check_rows(max(feeds, returns) - 1, name)
        _check_unpacked(size, most, name)
    file.seek(0)
    sample = file.read(2**16)
    file.seek(0)
    # Whole lines, and whole pairs of bytes, so that the sample does not end within a character.
    sample = sample[: (sample.rfind(b"\n") + 2) // 2 * 2] or sample
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf)
    # They come best first, by their words. But other text is hardly ever valid UTF-8 by chance.
    match = max(matches, key=lambda each: each.encoding == "utf_8" and each.multi_byte_usage > 0)
    return io.TextIOWrapper(file, match.encoding, errors="replace")


def _tables(parts: Iterator[tuple[str, IO[str]]], columns: Columns, name: str) -> Iterator[Table]:
    """Of a workbook's sheets or an archive's files, each that has the columns."""
    found, error = False, MissingColumn(f"{name} is empty")
    for number, (part, text) in enumerate(parts):
        try:
            with text:
                yield lines.read(text, columns, f"{name}, {part}")
            found = True
        except MissingColumn as missing:
            error = error if number else missing
    if not found:
        raise error


def _parts(file: IO[bytes], name: str) -> Iterator[tuple[str, IO[str]]]:
    """The sheets of a workbook as text, or the files of a zip archive that is no workbook; largest first."""
    if zipfile.is_zipfile(file):
        archive = zipfile.ZipFile(file)
        if not any(part.startswith(("xl/workbook.", "content.xml")) for part in archive.namelist()):
            members = sorted(archive.infolist(), key=lambda member: -member.file_size)
            _check_unpacked(sum(member.file_size for member in members), MAX_UNPACKED, name)
            for member in members:
                if member.flag_bits & 1:
                    raise ValueError(f"{name} needs a password. Unpack it")
                if member.file_size:
                    yield f"file {member.filename!r}", _text(archive.open(member), MAX_UNPACKED, name)
            return
        _check_workbook(archive, name)
    file.seek(0)
    book = CalamineWorkbook.from_filelike(file)
    sheets = [book.get_sheet_by_name(each, load_merged_cells=False) for each in book.sheet_names]
    for sheet in sorted(sheets, key=lambda sheet: -sheet.height):
        text = io.StringIO()
        writer = csv.writer(text, delimiter="\t", lineterminator="\n")
        for row in sheet.to_python(skip_empty_area=False):
            writer.writerow(" ".join(cell.split()) if isinstance(cell, str) else cell for cell in row)
        text.seek(0)
        yield f"sheet {sheet.name!r}", text


def _check_unpacked(size: int, most: int, name: str) -> None:
    if size > most:
        raise ValueError(f"{name} unpacks to more than the limit of {most >> 20:,} MiB. Save it as plain CSV")


def _check_workbook(archive: zipfile.ZipFile, name: str) -> None:
    _check_unpacked(sum(part.file_size for part in archive.infolist()), MAX_WORKBOOK, name)
    # Calamine allocates a sheet's whole rectangle, so one stray cell far away would end the process.
    for part in archive.namelist():
        with archive.open(part) as xml:
            corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', xml.read(4096))
        width = sum((letter - 64) * 26**k for k, letter in enumerate(corner[1][::-1])) if corner else 0
        if corner and width * int(corner[2]) > MAX_CELLS:
            cell = (corner[1] + corner[2]).decode()
            raise ValueError(
                f"{name} reaches to cell {cell}, past the limit of {MAX_CELLS:,} cells. Save it as CSV"
            )
