"""The same log, saved in the ways that people save it."""

import gzip
import io
import lzma
import re
import zipfile
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from fewtrial.logs.columns import Columns
from fewtrial.logs.reading import files, lines, sources, tables
from fewtrial.logs.tally import Tally

ROWS = np.round(np.c_[np.arange(60) * 0.125, np.random.default_rng(0).normal(0, 3, (60, 2))], 4)
CLEAN = "time,x pos,u\n" + "".join(",".join(map(str, row)) + "\n" for row in ROWS)
COLUMNS = Columns(["x pos"], ["u"])


def stamped(show, start=datetime(2024, 2, 29, 23, 59, 58)):
    return re.sub(r"(?m)^[\d.]+", lambda match: show(start + timedelta(seconds=float(match[0]))), CLEAN)


def as_pairs(form):
    return re.sub(r"(?m)^(.*),(.*),(.*)$", form, CLEAN.split("\n", 1)[1])


def monitored(text):
    """As Arduino's serial monitor shows it."""
    return "".join(
        f"12:00:{(i - 1) % 480 * 0.125:06.3f} -> {line}\n" for i, line in enumerate(text.splitlines())
    )


MARCH_5 = datetime(2024, 3, 5, 23, 59, 58)  # midnight tells the day from the month
FORMS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "those under a title": "Bench 3, day 2\n\n" + CLEAN.replace(",", ";").replace(".", ","),
    "a spreadsheet's title": "Bench 3,,\n,,\n" + CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title and blank rows": "Bench 3\n\n\n" + CLEAN,
    "case, spaces and units": CLEAN.replace("time,x pos,u", " Time [s], X_Pos (rad) ,U").replace(",", ", "),
    "a unit that begins with a digit": CLEAN.replace("x pos,u", 'x pos (1/s),"u (0 off, 1 on)"'),
    "a long preamble": "".join(f"setting {i}: on\n" for i in range(40)) + CLEAN,
    "a title of two lines": '"Bench 3\nday 2",,\n' + CLEAN,
    "notes on some rows only": re.sub(r"(?m)^(\d+\.5,.*)$", r"\1,ok", CLEAN.replace("u\n", "u,x',x''\n")),
    "blank lines between rows": CLEAN.replace("\n", "\n\n"),
    "NumPy's header": "# " + CLEAN,
    "text columns": CLEAN.replace("\n", ',"ok, fine"\n'),
    "ISO timestamps": stamped(datetime.isoformat),
    "a zone after a space": stamped(lambda when: f"{when} +0100"),
    "a zone's name": stamped(lambda when: f"{when} CET"),
    "the day first": stamped(lambda when: f"{when:%d/%m/%y %H:%M:%S.%f}", MARCH_5),
    "the day first, with points": stamped(lambda when: f"{when:%d.%m.%Y %H:%M:%S.%f}", MARCH_5),
    "the month first, AM and PM": stamped(lambda when: f"{when:%m/%d/%Y %I:%M:%S.%f %p}", MARCH_5),
    "the month's name": stamped(lambda when: f"{when:%d-%b-%Y %H:%M:%S.%f}"),
    "times of day across midnight": stamped(lambda when: f"{when:%H:%M:%S.%f}"),
    "times of day, AM and PM": stamped(lambda when: f"{when:%I:%M:%S.%f %p}"),
    "milliseconds after a colon": stamped(lambda when: f"{when:%H:%M:%S:%f}"[:-3]),
    "minutes and seconds across an hour": stamped(lambda when: f"{when:%M:%S.%f}"),
    "durations": stamped(lambda when: str(pd.Timedelta(when - datetime(2024, 2, 28)))),
    "a clock's format in its name": stamped(datetime.isoformat).replace("time", "Time (UTC)"),
    "milliseconds": re.sub(r"(?m)^[\d.]+", lambda t: f"{1e3 * float(t[0]):g}", CLEAN).replace(
        "time", "time (mS)"
    ),
    "minutes in a row of units": re.sub(r"(?m)^[\d.]+", lambda t: str(float(t[0]) / 60), CLEAN).replace(
        "u\n", "u\n[min],[m],[%]\n"
    ),
    "units in the cells": CLEAN.replace("\n", " Nm\n").replace("u Nm", "u"),
    "newest first": "\n".join([CLEAN.splitlines()[0], *CLEAN.splitlines()[:0:-1]]) + "\n",
    "spaces": CLEAN.replace(",", " "),
    "aligned spaces and units": CLEAN.replace("time", "  time (s)").replace(",", "    "),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "everything quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "quoted, with tabs": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN).replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "carriage returns alone": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "padding": CLEAN + "\0" * 500,
    "comments and notes between rows": CLEAN.replace("\n3.0,", "\n# at 3,4,5\nvalve open\n,,\n3.0,"),
    "the header again": CLEAN.replace("\n3.0,", "\ntime,x pos,u\n3.0,"),
    "the serial monitor": monitored(CLEAN),
    "the monitor as the only clock": monitored(re.sub(r"(?m)^.*?,", "", CLEAN)),
    "the plotter": as_pairs(r"time:\1,x pos:\2,u:\3"),
    "the plotter, with spaces": "ready\n" + as_pairs(r"time = \1 x_pos = \2\tu = \3"),
    "the plotter, with words and units": as_pairs(r">time: \1 s, mode: AUTO, x pos: \2 m, u: \3%"),
    "JSON lines": as_pairs(r'{"time": \1, "x pos": \2, "u": \3}'),
    "the plotter in the monitor": monitored("ready\n" + as_pairs(r"x pos:\2, u:\3")),
    "timestamps with a zone": stamped(lambda when: f"{when}+01:00"),
}


def read(source, columns=COLUMNS, period=None):
    (log,) = sources.read_all(source, columns, period, Tally())
    return log


def load(tmp_path, text, columns=COLUMNS, name="log.csv", period=None):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read(tmp_path / name, columns, period)


def numbers(log):
    return np.c_[log.time - log.time[0], log.state, log.action]


def assert_clean(log):
    assert numbers(log) == pytest.approx(ROWS, abs=1e-6)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_numbers(form, tmp_path):
    assert_clean(load(tmp_path, FORMS[form]))


@pytest.mark.parametrize(
    "form", ["the day first", "the header again", "quoted decimal commas", "the plotter"]
)
def test_the_size_of_a_block_changes_nothing(form, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "_BLOCK", 300)
    assert_clean(load(tmp_path, FORMS[form]))


def zipped(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("notes.txt", "Bench 3")
        archive.writestr("log.csv", data)
    return buffer.getvalue()


WARM = CLEAN.replace("x pos", "x pos (°C)")
BYTES = {
    **{name: WARM.encode(name) for name in ("cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-8-sig")},
    "noise above": b"\xff\xe0\x12\x00\xfc\r\n" + WARM.encode(),
    "noise before the header": b"\x81\x00\xe0\xfc" + WARM.encode(),
    "noise between rows": WARM.encode().replace(b"\n3.0,", b"\n\x8d\xfe\x00\n3.0,"),
    "gzip": gzip.compress(WARM.encode("utf-16")),
    "xz": lzma.compress(WARM.encode()),
    "zip": zipped(WARM),
}


@pytest.mark.parametrize("form", BYTES)
def test_each_encoding_gives_the_clean_numbers_and_the_unit(form, tmp_path):
    log = load(tmp_path, BYTES[form], name="log.xls")
    assert_clean(log)
    assert log.signals.observations[0].unit == "°C"


def test_a_workbook_and_parquet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Run")
    for row in (
        ["Bench 3"],
        [],
        ["time", "x pos", "u"],
        *([MARCH_5 + timedelta(0, t), x, u] for t, x, u in ROWS),
    ):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert_clean(read(tmp_path / "a.xlsx"))
    with pytest.raises(ValueError, match="sheet 'Run' has no column 'y'"):
        read(tmp_path / "a.xlsx", Columns(["y"], ["u"]))
    sheet["XFD1000000"] = 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match="reaches to cell XFD1000000"):
        read(tmp_path / "a.xlsx")
    pl.read_csv(stamped(datetime.isoformat).encode(), try_parse_dates=True).write_parquet(
        tmp_path / "a[1].pq"
    )
    assert_clean(read(tmp_path / "a[1].pq"))


@pytest.mark.parametrize(
    "data", [BYTES["gzip"][:-30], BYTES["xz"][:-30], BYTES["zip"][:-30], b"PAR1" + bytes(30)]
)
def test_a_damaged_file_is_named_so(data, tmp_path):
    with pytest.raises(ValueError, match="damaged or cut short"):
        load(tmp_path, data)


def test_a_path_is_no_pattern_and_leads_where_the_system_takes_it(tmp_path):
    (tmp_path / "c1=7/deep").mkdir(parents=True)
    (tmp_path / "c1=7/run1 it's").write_text("time,x pos,u\n0,0,0\n")
    assert_clean(load(tmp_path, CLEAN, name="c1=7/run[1] it's"))
    (tmp_path / "link").symlink_to(tmp_path / "c1=7/deep")
    (tmp_path / "run[1] it's").write_text("time,u,x pos\n0,0,0\n")
    assert_clean(read(tmp_path / "link/../run[1] it's"))


@pytest.mark.parametrize("separator", [",", ";", " ", "\t"])
def test_without_a_header_columns_are_named_or_picked_by_number(separator, tmp_path):
    text = "starting\n" + CLEAN.split("\n", 1)[1].replace(",", separator)
    with pytest.raises(ValueError, match=r"no header: line 2 .*--header"):
        load(tmp_path, text)
    assert_clean(load(tmp_path, text, Columns.checked("x", "u", header=["time", "x", "u"])))
    assert_clean(load(tmp_path, text, Columns.checked(2, 3, time=1)))
    with pytest.raises(ValueError, match="3 cells, but 2 names"):
        load(tmp_path, text, Columns.checked("x", "u", header=["x", "u"]))


def test_a_second_header_is_followed_in_its_order_and_units(tmp_path):
    text = CLEAN.replace("x pos", "x pos (m)").splitlines()[:31]
    text += ["u,time (ms),x pos (cm)", *(f"{u},{1e3 * t},{100 * x}" for t, x, u in ROWS[30:])]
    assert_clean(load(tmp_path, "\n".join(text) + "\n"))
    with pytest.raises(ValueError, match="header in line 32 has no column 'x pos'"):
        load(tmp_path, "\n".join(text).replace("x pos (cm)", "y"))


@pytest.mark.parametrize(
    ("names", "columns"),
    [
        ("1x,2u", Columns(["1x"], ["2u"])),
        ("a b,c_d", Columns(["ab"], ["cd"])),
        ("x,u", Columns.checked(2, 3)),
    ],
)
def test_a_second_header_is_noticed_however_its_columns_were_asked_for(names, columns, tmp_path):
    text = [f"time,{names}", *CLEAN.splitlines()[1:31], f"time,{','.join(names.split(',')[::-1])}"]
    text += [*(f"{t},{u},{x}" for t, x, u in ROWS[30:]), ""]
    assert_clean(load(tmp_path, "\n".join(text), columns))
    if names != "x,u":
        with pytest.raises(ValueError, match="header in line 32"):
            load(tmp_path, "\n".join([*text[:31], "time,power,heat", *text[32:]]), columns)


FIXED = ["time,x pos,u", *(",".join(f"{each:.4f}" for each in row) for row in ROWS)]


def assert_true_or_empty(log, least):
    """Each whole row is one of the log's."""
    table = np.c_[log.time, log.state, log.action]
    whole = table[np.isfinite(table).all(axis=1)]
    assert len(whole) >= least and all(np.abs(ROWS - row).max(axis=1).min() < 1e-9 for row in whole)


@pytest.mark.parametrize("separator", [",", " "])
def test_a_last_line_cut_anywhere_is_left_out(separator, tmp_path):
    for cut in range(1, len(FIXED[-1])):
        log = load(tmp_path, "\n".join(FIXED).replace(",", separator)[:-cut])
        assert_true_or_empty(log, 59)
        assert len(log.time) == 60


def test_a_line_cut_anywhere_by_a_restart_or_joined_to_the_next_is_left_out(tmp_path):
    for cut in range(7, len(FIXED[30])):
        for join in ("", "\n" + FIXED[0] + "\n", FIXED[0] + "\n"):
            text = "\n".join(FIXED[:31])[: cut - len(FIXED[30])] + join + "\n".join(FIXED[31:]) + "\n"
            assert_true_or_empty(load(tmp_path, text), 58)


def test_a_stray_byte_anywhere_costs_its_line_at_most(tmp_path):
    rng, data = np.random.default_rng(0), ("\n".join(FIXED) + "\n").encode()
    for at in rng.integers(len(FIXED[0]) + 1, len(data), 80):
        stray = rng.choice([b'"', b'"', b",", b"\xb2", b"\x01", b"\xff", b"x", b" "])
        assert_true_or_empty(load(tmp_path, data[:at] + stray + data[at:]), 59)


@pytest.mark.parametrize(
    ("cells", "other", "options", "expected"),
    [
        (["950", "1,100"], "0.5", {}, [950, 1100]),
        (["950", "1.100"], "0,5", {}, [950, 1100]),
        (["950", "1.100"], "0.5", {}, [950, 1.1]),
        (["1,250", "1,100"], "0,5", {}, [1.25, 1.1]),
        (["1.250", "1.100"], "1", {}, [1.25, 1.1]),
        (["1,234,567", "1,100"], "1", {}, [1234567, 1100]),
        (["1.234,567", "-1.100"], "1", {}, [1234.567, -1100]),
        (["1,234.567", "1.100"], "1", {}, [1234.567, 1.1]),
        (["1 234,5", "1\u202f100"], "1", {}, [1234.5, 1100]),
        (["1'234.5", "\u22122e3"], "1", {}, [1234.5, -2000]),
        (["950", "1,100"], "1", {"decimal": "."}, [950, 1100]),
        (["950", "1,100"], "1", {"decimal": ","}, [950, 1.1]),
        (["ON", "off"], "1", {}, [1, 0]),
    ],
)
def test_marks_are_read_as_other_cells_show(cells, other, options, expected, tmp_path):
    text = "time\tx\tu\n" + "".join(f"{t}\t{cell}\t{other}\n" for t, cell in enumerate(cells))
    assert load(tmp_path, text, Columns(["x"], ["u"], **options)).state[:, 0].tolist() == expected


def test_data_frames_and_dicts():
    frame = pd.DataFrame(ROWS, columns=["Time", "x pos", "u"])
    dated = frame.assign(Time=pd.to_datetime(frame.Time, unit="s", utc=True))
    elapsed, lists = frame.assign(Time=pd.to_timedelta(frame.Time, unit="s")), frame.to_dict("list")
    for source in (
        frame,
        frame.astype(str),
        dated,
        dated.set_index("Time"),
        elapsed,
        lists,
        pl.DataFrame(lists),
    ):
        assert_clean(read(source))
    assert_clean(read(frame.assign(Time=frame.Time * 1e2), Columns(["x pos"], ["u"], time_unit="10 ms")))


def test_empty_cells_flags_and_labels(tmp_path):
    text = "time,x pos,u,run,fault\n0,1,,a,\n1,NaN,2,a,False\n2,3,2,b,TRUE\n3,4,2,b,1\n"
    log = load(tmp_path, text, Columns(["x pos"], ["u"], episode="run", failure="fault"))
    assert np.argwhere(np.isnan(np.c_[log.state, log.action])).tolist() == [[0, 1], [1, 0]]
    assert log.failure.tolist() == [0, 0, 1, 1] and (np.diff(log.episode) != 0).tolist() == [0, 1, 0]


TWO_FIELDS = "time,x pos,u\n08:15,1,2\n08:16,1,2\n"
PACKED = stamped(lambda when: f"{when:%Y%m%d_%H%M%S.%f}")


def test_ways_out_for_clocks(tmp_path):
    assert_clean(load(tmp_path, PACKED, Columns(["x pos"], ["u"], time_format="%Y%m%d_%H%M%S.%f")))
    assert_clean(
        load(
            tmp_path,
            stamped(lambda when: f"{when:%Mm%S.%f}", datetime(2024, 1, 1)),
            Columns(["x pos"], ["u"], time_format="%Mm%S.%f"),
        )
    )
    for log, seconds in (
        (load(tmp_path, TWO_FIELDS, period=2), 1),
        (load(tmp_path, TWO_FIELDS.replace("time", "time (hh:mm)")), 60),
        (load(tmp_path, TWO_FIELDS, Columns(["x pos"], ["u"], time_unit="min")), 60),
    ):
        assert np.diff(log.time) == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("x pos", "angle"), "no column 'x pos'.*time, angle, u"),
        (CLEAN.replace("x pos", "x pos (outlet)"), "no column 'x pos'"),
        (CLEAN.replace("time", "n"), 'no column .time.*--time ""'),
        (CLEAN.replace("time", "time (ticks)"), "no known unit of time.*--time-unit"),
        (CLEAN.replace(".", ","), "more cells than"),
        (CLEAN.replace("u\n", "u other name\n").replace(",", " "), "5 names, but its rows into 3"),
        ("time,x pos (rad),x pos (deg),u\n0,1,2,3\n", "could be"),
        ("time,x pos (in),x pos (out),u\n0,1,2,3\n", "could be"),
        (CLEAN.replace("\n", " or so\n").replace("u or so", "u"), "line 2 of column 'u'.*not plain numbers"),
        ('time,x pos,u\n0,950,1\n1,"1,020",2\n2,"1,140",3\n', "line 3.*thousands.*--decimal"),
        (TWO_FIELDS, "hours and minutes.*--time-unit"),
        (PACKED, "line 2 of column 'time'.*--time-format"),
        ("time,x pos,u\n45356.5,1,2\n45356.500694,1,2\n", "count days"),
        (stamped(lambda when: f"{when:%Y%m%d%H%M%S}"), "--time-format"),
        (np.random.default_rng(0).bytes(5001), "neither text"),
        ("A letter, and no log.\n", "no rows of numbers"),
    ],
)
def test_what_is_ambiguous_is_refused_by_its_cause(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, text)


@pytest.mark.parametrize(
    ("asked", "title"), [("T (inlet)", "T (outlet)"), ("T (C)", "T (F)"), ("T (A)", "T (B)")]
)
def test_another_bracket_is_another_column(asked, title):
    with pytest.raises(ValueError, match=re.escape(f"no column {asked!r}")):
        read({"time": [0, 1], title: [1, 2], "u": [0, 1]}, Columns([asked], ["u"]))


@pytest.mark.parametrize("form", ["tabs", "ISO timestamps", "milliseconds", "newest first"])
def test_a_clock_that_disagrees_with_one_row_a_period_is_a_warning(form, tmp_path):
    (tmp_path / "log.csv").write_text(FORMS[form])
    for period in (0.25, 0.125):
        tally = Tally()
        next(sources.read_all(tmp_path / "log.csv", Columns(["x pos"], ["u"], time=None), period, tally))
        assert bool(re.search(r"moves by -?0\.125", str(tally.warnings))) == (
            period == 0.25 or form == "newest first"
        )


def test_two_names_for_one_column_are_refused(tmp_path):
    with pytest.raises(ValueError, match="same column"):
        load(tmp_path, CLEAN, Columns(["x pos", "X_pos"], ["u"]))


def test_oversized_logs_are_refused(tmp_path, monkeypatch):
    with open(tmp_path / "huge.csv", "wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="limit is 4 GiB"):
        read(tmp_path / "huge.csv")
    (tmp_path / "huge.csv").unlink()
    monkeypatch.setattr(tables, "MAX_ROWS", 59)
    for data in (CLEAN, BYTES["gzip"]):
        with pytest.raises(ValueError, match="limit of 59 rows"):
            load(tmp_path, data)
    monkeypatch.setattr(files, "MAX_UNPACKED", 2**20)
    for pack in (gzip.compress, zipped):
        with pytest.raises(ValueError, match="limit of 1 MiB"):
            load(tmp_path, pack(b"1" * 2**21))
