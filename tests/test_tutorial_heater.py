"""The heater's tutorial, followed step by step, down to its sketch on an emulated Uno."""

import contextlib
import io
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import fewtrial as ft
from fewtrial.cli import app, main
from tests import test_sketch
from tests.test_sketch import UNO, Board, build  # noqa: F401

ROOT = Path(__file__).parents[1]


def blocks(language):
    page = (ROOT / "docs" / "tutorial-heater.md").read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """The folder after the tutorial's commands, and what they printed."""
    folder = shutil.copytree(ROOT / "examples" / "heater", tmp_path_factory.mktemp("tutorial") / "heater")
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as printed:
        for block in blocks("sh"):
            arguments = shlex.split(block.replace("\\\n", ""))[1:]
            if "--port" in arguments:
                app.parse_args(arguments, exit_on_error=False)
            else:
                assert main(arguments) == 0
    return folder, printed.getvalue()


def test_the_bundled_log_is_the_scripts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "heater" / "make_step_test.py"), run_name="__main__")
    log = Path("step_test.csv").read_text()
    assert log == (ROOT / "examples" / "heater" / "step_test.csv").read_text() and log.startswith(
        blocks("text")[0]
    )


def test_the_commands_find_the_heater_and_hold_it_against_a_load(followed, monkeypatch, capsys):
    folder, printed = followed
    figures = r"gain (\S+) C per %, time constants (\S+) s and (\S+) s, dead time (\S+) s"
    for text in (printed, blocks("text")[1]):
        assert list(map(float, re.search(figures, text).groups())) == pytest.approx(
            [0.7, 140, 20, 8], rel=0.2
        )
    assert blocks("text")[2] in printed
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    exec(blocks("py")[0], {})
    assert capsys.readouterr().out == "55 C\n"


@test_sketch.pytestmark
def test_the_sketch_heats_as_python_would_and_stops_on_a_shorted_sensor(followed, build):  # noqa: F811
    folder, _ = followed
    sketch = folder / "heater.ino"
    assert all(line in sketch.read_text() for line in blocks("c")[0].splitlines())
    library, firmware = build(UNO, (), sketch)
    library.power_up(UNO.encode(), bytes(firmware), None)
    board = Board(library)
    board.millivolts = lambda now: 801 if now < 1 else 0  # 163 counts; the knob is at its lowest
    board.sleep(0.5)
    (power,) = ft.load(folder / "heater.npz").controller().act([163 * 500 / 1024 - 50, 30])
    assert 5 < power < 95 and board.duty == pytest.approx(2.55 * power, abs=1)
    board.sleep(1.4)
    assert board.duty > 0
    board.sleep(0.3)
    assert board.duty == 0
