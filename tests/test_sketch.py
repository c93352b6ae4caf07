"""The example sketch, built against Arduino's core and run in simavr. The host lives in the chip's time."""

import ctypes
import functools
import shutil
import subprocess
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import fewtrial as ft
from fewtrial.rig import clock, loop, plant, serial_plant

ARDUINO = Path("/usr/share/arduino/hardware/arduino/avr")
SKETCH = Path(__file__).parents[1] / "examples" / "serial_rig" / "serial_rig.ino"
SPACES = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64), gym.spaces.Box(-1.0, 1.0, (1,), np.float64)
UNO, MEGA = "atmega328p", "atmega2560"
TCCR1A, OCR1AL = 0x80, 0x88  # of the Uno's pin 9

serial = pytest.importorskip("serial")
pytestmark = pytest.mark.skipif(
    not (shutil.which("avr-g++") and ARDUINO.exists() and Path("/usr/include/simavr").exists()),
    reason="needs gcc-avr, arduino-core-avr and libsimavr-dev",
)


class Board:
    """The emulated chip, in the place of both the serial port and the `time` module."""

    in_waiting = 0

    def __init__(self, chip):
        self.chip, self.now, self.millivolts = chip, 0.0, lambda now: 1250

    def perf_counter(self):
        return self.now

    def sleep(self, seconds):
        for _ in range(max(1, round(seconds / 1e-4))):
            self.chip.set_a0(int(self.millivolts(self.now)))
            self.chip.advance(100)
            self.now += 1e-4

    def write(self, request):
        for byte in request:
            self.chip.put(byte)
            self.sleep(1e-4)

    def read(self, _):
        self.sleep(5e-4)
        buffer = ctypes.create_string_buffer(4096)
        count = self.chip.take(buffer)
        return buffer.raw[:count]

    def close(self):
        pass

    @property
    def duty(self):
        return self.chip.peek(OCR1AL) if self.chip.peek(TCCR1A) & 0x80 else 0


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sketch")
    call = functools.partial(subprocess.run, cwd=folder, check=True)
    call(
        [
            "gcc",
            "-shared",
            "-fPIC",
            Path(__file__).with_name("emulated_board.c"),
            "-lsimavr",
            "-o",
            "board.so",
        ]
    )
    core = ARDUINO / "cores" / "arduino"
    parts = ["wiring.c", "wiring_analog.c", "wiring_digital.c", "hooks.c", "main.cpp", "abi.cpp", "Print.cpp"]
    parts += ["HardwareSerial.cpp", "HardwareSerial0.cpp"]

    def flags(chip):
        variant = ARDUINO / "variants" / ("mega" if chip == MEGA else "standard")
        return [
            *("avr-gcc", f"-mmcu={chip}", "-Os", "-DF_CPU=16000000L", "-DARDUINO=10807", "-DDECIMAL_DIG=9"),
            *("-ffunction-sections", "-fdata-sections", f"-I{core}", f"-I{variant}"),
        ]

    cpp = ["-std=gnu++11", "-fno-exceptions", "-fno-threadsafe-statics"]

    @functools.cache
    def core_objects(chip):
        for part in parts:
            call([*flags(chip), *cpp * part.endswith("pp"), "-w", "-c", core / part, "-o", f"{chip}{part}.o"])
        return [f"{chip}{part}.o" for part in parts]

    def build(chip, edits, sketch=SKETCH):
        text = sketch.read_text()
        for old, new in edits:
            assert text.count(old) == 1
            text = text.replace(old, new)
        (folder / "sketch.cpp").write_text(f"#include <Arduino.h>\n{text}")
        strict = ["-Wall", "-Wextra", "-Werror", "-Wl,--gc-sections", f"-I{sketch.parent}"]
        call([*flags(chip), *cpp, *strict, "sketch.cpp", *core_objects(chip), "-lm"])
        call(["avr-objcopy", "-O", "ihex", "-R", ".eeprom", "a.out", "sketch.hex"])
        return ctypes.CDLL(folder / "board.so"), folder / "sketch.hex"

    return build


@pytest.fixture
def connect(build, monkeypatch):
    def connect(chip=UNO, edits=(), **options):
        library, firmware = build(chip, edits)
        bootloader = ARDUINO / "bootloaders" / "stk500v2" / "stk500boot_v2_mega2560.hex"
        library.power_up(chip.encode(), bytes(firmware), bytes(bootloader) if chip == MEGA else None)
        board = Board(library)
        monkeypatch.setattr(serial, "Serial", lambda *_, **__: board)
        for module in (serial_plant, plant, clock):
            monkeypatch.setattr(module, "time", board)
        options = options if chip == MEGA else {"boot_seconds": 0.01} | options
        return board, ft.SerialPlant("emulated", *SPACES, **options)

    return connect


def test_a_mega_gets_past_its_bootloader(connect):
    assert connect(MEGA)[1].reset()[0] == pytest.approx([np.pi / 2, 0], abs=0.01)
    with pytest.raises(TimeoutError):
        connect(MEGA, boot_seconds=0.01, prepare_timeout=2.1)[1].reset()


def test_the_velocity_is_calm_at_rest_from_the_first_reading_and_right_across_the_wrap(connect):
    board, rig = connect(boot_seconds=0)
    rng = np.random.default_rng(0)
    board.millivolts = lambda _: 1250 + 5 * rng.integers(2)  # one count of noise
    speeds = [rig.reset()[0][1], *(rig.sense()[0][1] for _ in range(15))]
    assert 0 < np.abs(speeds).max() < 0.7
    start = board.now
    board.millivolts = lambda now: (1250 - 10_000 * (now - start)) % 5000  # two turns a second
    board.sleep(0.08)
    readings = np.array([rig.sense()[0] for _ in range(15)])
    assert np.ptp(readings[:, 0]) > 5 and readings[:, 1] == pytest.approx(-4 * np.pi, abs=1)


def test_the_watchdog_follows_the_period_and_the_host_learns_when_it_fires(connect):
    board, rig = connect(period=0.3)
    rig.reset()
    rig.step([-0.5])
    assert board.duty == 127
    rig.actuate([-0.5])
    board.sleep(0.62)
    assert board.duty == 127 and rig.watchdog_trips == 0
    board.sleep(0.05)
    assert board.duty == 0
    rig.actuate([0.5])
    rig.actuate([0.5])
    assert board.duty == 127 and rig.watchdog_trips == 1


def test_a_run_gives_the_board_its_period_and_reports_the_watchdog(connect, monkeypatch):
    board, rig = connect()
    monkeypatch.setattr(loop, "time", board)
    monkeypatch.setattr("fewtrial.rig.supervisor.time", board)
    duties = []

    def hook(*_):
        board.sleep(0.4 if len(duties) == 2 else 0)
        duties.append(board.duty)
        return 0.5

    agent = ft.Planner(*SPACES, seed=0)
    report = ft.run(agent, rig, safe_action=0, period=0.25, steps=3, override=hook, timeout=60)
    assert duties == [0, 127, 0] and board.duty == 0
    assert report.watchdog_trips == 1 and "watchdog: 1" in str(report)


def test_a_failed_board_rests_by_itself_and_says_that_it_has_no_reward(connect):
    board, rig = connect(edits=[("  return false;", "  return angle > 3;")], period=0.01)
    rig.reset()
    assert rig.step([0.5])[1:3] == (0, False) and board.duty == 127
    board.millivolts = lambda _: 4000
    _, reward, failed, *_ = rig.step([0.5])
    assert reward is plant.NO_REWARD and failed and board.duty == 0
    rig.actuate([0.5])
    assert board.duty == 0
    with pytest.raises(ValueError, match="reports failure"):
        rig.reset()


def test_homing_stops_when_the_host_goes_away(connect):
    homing = (
        "  actuate(SAFE_ACTION);\n  return true;",
        "  const float on = 0.5f;\n  actuate(&on);\n  return false;",
    )
    board, rig = connect(edits=[homing], prepare_timeout=0.05)
    with pytest.raises(TimeoutError):
        rig.reset()
    board.sleep(0.6)
    assert board.duty == 127
    board.sleep(0.4)
    assert board.duty == 0
