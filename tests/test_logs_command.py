"""`fewtrial fit` on files that need its flags, and when reading is cut off."""

import numpy as np
import pytest

import fewtrial as ft
from fewtrial.cli import main
from fewtrial.logs.reading import lines
from tests.recordings import lag, write


def test_a_log_without_a_header_in_degrees_with_a_glitch(tmp_path, capfd):
    time, x, u = lag(300).values()
    u = np.clip(u, -0.9, 0.9)
    u[100] = 255
    np.savetxt(tmp_path / "a.txt", np.c_[time * 1000, (100 * x) % 360, u], "%.4f")
    flags = "--header time,x,u --time-unit ms --state x --action u --angle x=360 --period 1 --goal x=15"
    assert (
        main(
            ["fit", str(tmp_path / "a.txt"), *flags.split(), "--effort", "0.3", "--out", str(tmp_path / "a")]
        )
        == 0
    )
    assert "u from -0.9 to 0.9" in capfd.readouterr().out
    agent = ft.load(tmp_path / "a")
    assert agent.signals.turns == {0: 360}
    assert agent.act([340.0], explore=False) == pytest.approx(agent.act([-20.0], explore=False), abs=1e-4)


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [(MemoryError, 2, "Out of memory"), (KeyboardInterrupt, 130, "Interrupted")],
)
def test_reading_that_is_cut_off_ends_in_one_line(error, status, message, tmp_path, capfd, monkeypatch):
    def fail(_):
        raise error

    monkeypatch.setattr(lines, "require_memory", fail)
    flags = (
        f"{write(tmp_path / 'a.csv', lag(50))} --state x --action u --period 1 --goal x=0 --out {tmp_path}/a"
    )
    assert main(["fit", *flags.split()]) == status
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line
