"""The same log, saved in the ways that people save it."""

import re
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from fewtrial.logs.columns import Columns
from fewtrial.logs.reading import sources, tables
from fewtrial.logs.tally import Tally

ROWS = np.round(np.c_[np.arange(60) * 0.125, np.random.default_rng(0).normal(0, 3, (60, 2))], 4)
CLEAN = "time,x pos,u\n" + "".join(",".join(map(str, row)) + "\n" for row in ROWS)
COLUMNS = Columns(["x pos"], ["u"])


def stamped(show):
    start = datetime(2024, 2, 29, 23, 59, 58)
    return re.sub(r"(?m)^[\d.]+", lambda match: show(start + timedelta(seconds=float(match[0]))), CLEAN)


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
    "timestamps with a zone": stamped(lambda when: f"{when}+01:00"),
}


def read(source, columns):
    return next(sources.read_all(source, columns, None, Tally()))


def load(tmp_path, text, columns=COLUMNS, name="log.csv"):
    (tmp_path / name).write_bytes(text.encode())
    return read(tmp_path / name, columns)


def assert_clean(log):
    assert np.c_[log.time - log.time[0], log.state, log.action] == pytest.approx(ROWS, abs=1e-6)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_numbers(form, tmp_path):
    assert_clean(load(tmp_path, FORMS[form]))


def test_a_file_name_is_not_a_pattern(tmp_path):
    (tmp_path / "run1 it's").write_text("time,x pos,u\n0,0,0\n")
    assert_clean(load(tmp_path, CLEAN, name="run[1] it's"))


def test_a_row_cut_short_is_kept_as_a_hole(tmp_path):
    log = load(tmp_path, CLEAN + "7.5,0.3")
    assert len(log.time) == 61 and np.isnan(log.action[-1]) and log.state[-2] == ROWS[-1, 1]


def test_data_frames_and_dicts():
    frame = pd.DataFrame(ROWS, columns=["Time", "x pos", "u"])
    dated = frame.assign(Time=pd.to_datetime(frame.Time, unit="s", utc=True))
    for source in (frame, frame.astype(str), dated, dated.set_index("Time"), frame.to_dict("list")):
        assert_clean(read(source, COLUMNS))
    assert_clean(read(frame.assign(Time=frame.Time * 1e3), Columns(["x pos"], ["u"], time_unit="ms")))


def test_empty_cells_flags_and_labels(tmp_path):
    text = "time,x pos,u,run,fault\n0,1,,a,\n1,NaN,2,a,False\n2,3,2,b,TRUE\n3,4,2,b,1\n"
    log = load(tmp_path, text, Columns(["x pos"], ["u"], episode="run", failure="fault"))
    assert np.argwhere(np.isnan(np.c_[log.state, log.action])).tolist() == [[0, 1], [1, 0]]
    assert log.failure.tolist() == [0, 0, 1, 1] and (np.diff(log.episode) != 0).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("x pos", "angle"), "no column 'x pos'.*time, angle, u"),
        (CLEAN.replace(".", ","), "more cells than"),
        ("time,x pos (rad),x pos (deg),u\n0,1,2,3\n", "could be"),
        (CLEAN.replace("\n", " Nm\n").replace("u Nm", "u"), "row 1 of column 'u'.*not a plain number"),
        ('time,x pos,u\n0,950,1\n1,"1,020",2\n2,"1,140",3\n', "row 2.*thousands"),
        (stamped(lambda when: f"{when:%d/%m/%y %H:%M:%S.%f}"), "ISO timestamp"),
    ],
)
def test_what_is_ambiguous_is_refused_by_its_cause(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, text)


def test_two_names_for_one_column_are_refused(tmp_path):
    with pytest.raises(ValueError, match="same column"):
        load(tmp_path, CLEAN, Columns(["x pos", "X_pos"], ["u"]))


def test_another_encoding_is_refused_with_the_way_out(tmp_path):
    (tmp_path / "log.csv").write_text(CLEAN.replace("x pos", "x pos (°)"), "cp1252")
    with pytest.raises(ValueError, match="CSV UTF-8"):
        read(tmp_path / "log.csv", COLUMNS)


def test_oversized_logs_are_refused(tmp_path, monkeypatch):
    with open(tmp_path / "huge.csv", "wb") as file:
        file.truncate(tables.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="limit is 4 GiB"):
        tables.check_size([tmp_path / "huge.csv"])
    (tmp_path / "huge.csv").unlink()
    monkeypatch.setattr(tables, "MAX_ROWS", 59)
    with pytest.raises(ValueError, match="limit of 59 rows"):
        load(tmp_path, CLEAN)
