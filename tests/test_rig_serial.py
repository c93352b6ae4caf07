"""The serial plant, against other processes on a pseudo-terminal."""

import json
import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import fewtrial as ft
from fewtrial.cli import main
from fewtrial.rig.serial_plant import frame

tty = pytest.importorskip("tty", reason="pseudo-terminals need POSIX")
SPACES = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64), gym.spaces.Box(-1.0, 1.0, (1,), np.float64)
SAFE = 0.125


@pytest.fixture(autouse=True)
def no_bootloader(monkeypatch):
    monkeypatch.setitem(ft.SerialPlant.__init__.__kwdefaults__, "boot_seconds", 0)


@pytest.fixture
def plug_in():
    """Starts a process at the far end of a new port."""
    processes, ports = [], []

    def start(*command):
        far, near = os.openpty()
        tty.setraw(near)
        processes.append(subprocess.Popen(command, stdin=far, stdout=far, stderr=subprocess.DEVNULL))
        os.close(far)
        ports.append(near)
        return os.ttyname(near), processes[-1]

    yield start
    for process, port in zip(processes, ports, strict=True):
        process.kill()
        process.wait()
        os.close(port)


@pytest.fixture
def board(plug_in, tmp_path):
    def start(garbled=0.0, silent_after=np.inf):
        script, record = Path(__file__).with_name("boards.py"), tmp_path / "applied.txt"
        port, process = plug_in(sys.executable, "-S", script, record, str(garbled), str(silent_after))
        return port, process, lambda: np.loadtxt(record, ndmin=1)

    return start


def drive(plant, **options):
    agent = ft.Planner(*SPACES, seed=0, improves="never")
    with plant:
        return ft.run(agent, plant, **{"period": 0.005, "safe_action": SAFE, "timeout": 10} | options)


def test_the_checksum_is_the_standard_one():
    assert frame(b"123456789") == b"123456789*31C3\n"


def test_garbled_lines_change_neither_readings_nor_actions(board, tmp_path):
    port, _, applied = board(garbled=0.1)
    plant, wanted = ft.SerialPlant(port, *SPACES, timeout=1), np.round(np.linspace(-1, 1, 41), 3)
    script = iter(wanted)
    report = drive(plant, steps=41, override=lambda *_: next(script), log=tmp_path / "log.csv")
    assert plant.garbled > 0 and plant.resent >= 5 and report.safe_action_sent
    assert list(dict.fromkeys(applied())) == [*wanted, SAFE]  # one whose answer was lost arrives twice
    log = np.loadtxt(tmp_path / "log.csv", delimiter=",", skiprows=1)
    assert np.all(log[1:, 5] == 1.5) and np.abs(np.diff(log[:, 2])).max() < 0.1


def test_a_silent_sensor_ends_in_the_safe_action(board):
    port, _, applied = board(silent_after=5)
    with pytest.raises(TimeoutError, match=r"did not answer S.*silent") as caught:
        drive(ft.SerialPlant(port, *SPACES, timeout=0.5), override=lambda *_: 0.9)
    assert list(dict.fromkeys(applied())) == [0.9, SAFE] and caught.value.report.safe_action_sent


def test_unplugging_says_so_and_loses_nothing(board, tmp_path):
    port, process, _ = board()
    count = iter(range(100))

    def unplug_at_the_tenth_step(*_):
        if next(count) == 10:
            process.kill()
            process.wait()

    files = {"log": tmp_path / "log.csv", "checkpoint": tmp_path / "agent"}
    with pytest.raises(ConnectionError, match="unplugged") as caught:
        drive(
            ft.SerialPlant(port, *SPACES, timeout=2), learn=True, override=unplug_at_the_tenth_step, **files
        )
    report = caught.value.report
    assert report.steps == 10 and not report.safe_action_sent and "may NOT" in caught.value.__notes__[0]
    assert ft.load(files["checkpoint"]).steps == 10 - report.unlearned
    assert len(files["log"].read_text().splitlines()) == 12


def test_a_board_with_other_sensors_is_refused(board):
    with ft.SerialPlant(board()[0], gym.spaces.Box(-1, 1, (4,)), SPACES[1], timeout=2) as plant:  # noqa: SIM117
        with pytest.raises(ValueError, match="sent 3 values; expected 4"):
            plant.reset()


def test_the_command_drives_a_port(board, tmp_path, capfd):
    port, _, applied = board()
    ft.Planner(*SPACES, seed=0).save(file := tmp_path / "agent")
    flags = f"--port {port} --period 0.005 --steps 12 --learn --safe-action -0.1 --limit -0.2:0.2 --timeout 5"
    assert main(["run", str(file), *flags.split(), "--json"]) == 0
    result = json.loads(capfd.readouterr().out)
    assert result["steps"] == 12 and ft.load(file).steps == 12 - result["unlearned"]
    assert np.abs(applied()).max() == 0.2 and applied()[-1] == -0.1
