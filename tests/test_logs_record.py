"""From logs to all their steps."""

import numpy as np
import pytest
from scipy.signal import lfilter

from fewtrial.logs.columns import Columns
from fewtrial.logs.record import load
from fewtrial.signals import Signal
from tests.recordings import lag, write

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
    assert second.logged_state == pytest.approx(first.logged_state)
    assert second.logged_action == pytest.approx(first.logged_action)


def test_units_that_do_not_convert_are_refused_and_missing_ones_are_a_warning():
    time, x, u = lag(50).values()
    first, second, third = ({"time": time, f"x{unit}": x, "u": u} for unit in (" (rad/s)", " (Hz)", ""))
    with pytest.raises(ValueError, match="Hz, which cannot be turned into the rad/s"):
        load([first, second], COLUMNS)
    for logs in ([first, third], [third, first]):
        assert "taken to be in rad/s" in load(logs, COLUMNS).tally.warnings[0]


def lagging(u):
    return {"time": np.arange(len(u)) * 1.0, "x": lfilter([0, 0.05], [1, -0.95], u), "u": np.array(u, float)}


@pytest.mark.parametrize("period", [1, 2, 5, 7.5])
@pytest.mark.parametrize("row", [1, 3])
def test_a_step_in_the_first_period_stays_a_step(period, row):
    steps = load(lagging([0] * row + [60] * 700), COLUMNS, period, smoothing=0).steps
    keep = 0.95**period
    assert steps.action[0] == 0 and steps.action[-1] == pytest.approx(60)
    assert steps.following == pytest.approx(keep * steps.state + (1 - keep) * steps.action, abs=0.03)


def test_a_plant_that_was_moving_is_not_taken_to_have_rested():
    log = lagging([0] + [60] * 700)
    log["x"] += 100 * 0.95 ** log["time"]
    steps = load(log, COLUMNS, 5, smoothing=0).steps
    assert steps.following == pytest.approx(0.95**5 * steps.state + (1 - 0.95**5) * steps.action)


def test_a_step_between_two_rows_at_time_zero():
    log = lagging([0] + [60] * 100)
    log["time"] = np.maximum(log["time"] - 1, 0)
    steps = load(log, COLUMNS).steps
    assert steps.action[:2, 0].tolist() == [0, 60]
    assert steps.following == pytest.approx(0.95 * steps.state + 0.05 * steps.action)


def test_steps_begin_where_the_action_changes():
    u = np.repeat(np.random.default_rng(0).uniform(size=50), 5)[2:]
    assert load(lagging(u), COLUMNS, 5, smoothing=0).steps.action[:, 0] == pytest.approx(u[3:-5:5])


def test_rows_that_share_the_ticks_of_a_coarse_clock_are_spread_but_copies_are_not():
    log = lag(200)
    record = load(log | {"time": (log["time"] + 7) // 10}, COLUMNS)
    assert record.signals.period == 0.1 and record.steps.state[:, 0] == pytest.approx(log["x"][:-1])
    record = load({name: np.repeat(column, 2) for name, column in log.items()}, COLUMNS)
    assert record.signals.period == 1 and +record.tally.left_out == {"repeated time": 200}


def test_rows_above_the_header_are_counted(tmp_path):
    text = write(tmp_path / "a.csv", lag(100)).read_text()
    (tmp_path / "a.csv").write_text("7,0.1,0.2\n8,0.1,0.2\n" + text)
    record = load(tmp_path / "a.csv", COLUMNS)
    assert record.rows == 102 and +record.tally.left_out == {"above the header": 2}


@pytest.mark.parametrize("second", ["x,u", "u,x"])
def test_without_a_clock_a_second_header_is_a_break(second, tmp_path):
    parts = (
        write(tmp_path / "a.csv", {name: lag(50)[name] for name in names.split(",")}).read_text()
        for names in ("x,u", second)
    )
    (tmp_path / "both.csv").write_text("".join(parts))
    steps = load(tmp_path / "both.csv", Columns(["x"], ["u"], time=None)).steps
    assert steps.runs() == [slice(0, 49), slice(49, 98)]
