"""From logs to all their steps."""

import numpy as np
import pytest

from fewtrial.logs.columns import Columns
from fewtrial.logs.record import load
from fewtrial.signals import Signal
from tests.recordings import lag

COLUMNS = Columns(["x"], ["u"])


def test_a_record_has_every_step_at_the_logs_own_rate_and_can_be_resampled():
    log = lag(50_000)
    log["time"] = log["time"] / 4 + 10 * (log["time"] >= 100)
    log["load (kg)"] = np.ones(50_000)
    record = load(log, Columns.checked("x", "u", disturbances="load"))
    steps = record.steps
    assert record.signals.observations == (Signal("x"), Signal("load", "kg", "disturbance"))
    assert record.signals.period == 0.25 and steps.runs() == [slice(0, 99), slice(99, 49_998)]
    assert np.allclose(steps.following[:, 0], 0.8 * steps.state[:, 0] + 0.2 * steps.action[:, 0])
    slower = record.logs.resample(1.0, smoothing=0)
    assert slower.signals.period == 1 and np.array_equal(slower.steps.state[:24, 0], log["x"][:96:4])
    for each in (record, slower):
        assert each.rows == each.steps.rows.sum() + each.tally.left_out.total() == 50_000
        assert each.tally.breaks["gap"] == 1


def test_without_a_clock_or_a_period_a_step_is_a_row():
    record = load({"x": lag(50)["x"], "u": lag(50)["u"]}, Columns(["x"], ["u"], time=None))
    assert record.signals.period is None and len(record.steps.state) == 49


def test_logs_are_brought_to_the_units_of_the_first():
    time, x, u = lag(50).values()
    logs = [
        {"time": time, "x (°C)": x, "u [rad/s]": u},
        {"Time (min)": time / 60, "x (F)": 32 + 1.8 * x, "u (rpm)": u * 30 / np.pi},
    ]
    record = load(logs, COLUMNS)
    assert [each.label for each in (*record.signals.observations, *record.signals.actions)] == [
        "x (°C)",
        "u (rad/s)",
    ]
    first, second = (record.steps.take(run) for run in record.steps.runs())
    assert second.logged == pytest.approx(first.logged)
