"""Cleaning leaves out what is wrong, and nothing else."""

import numpy as np
import pytest
from scipy.signal import lfilter

from fewtrial.fitting import thinning
from fewtrial.logs.columns import Columns
from fewtrial.logs.record import load
from tests.recordings import lag, pendulum, write

COLUMNS = Columns(["x"], ["u"])
LEVELS = np.repeat(np.random.default_rng(0).uniform(0, 100, 40), 60)
STEP = np.r_[np.zeros(100), np.full(900, 60.0)]


def heater(u, lag=100.0, noise=0.03, rest=20.0, delay=0, seed=0):
    keep = np.exp(-1 / lag)
    x = rest + 0.6 * lfilter([0] * delay + [0, 1 - keep], [1, -keep], u)
    return {
        "time": np.arange(len(u)) * 1.0,
        "x": x + np.random.default_rng(seed).normal(0, noise, len(u)),
        "u": np.array(u),
    }


def changed(values, rows, value):
    values = np.array(values)
    values[rows] = value
    return values


def left_out(log, columns=COLUMNS):
    return dict(+load(log, columns).tally.left_out)


def pump(u, delay=0):
    """Its flow is exactly 0 while it is off."""
    log = heater(u, lag=0.01, noise=0.3, rest=0, delay=delay)
    return log | {"x": np.where(log["x"] > 5, log["x"], 0)}


NOISE = np.random.default_rng(1).normal(size=2400)
PULSES = changed(np.zeros(1000), slice(50, None, 100), 100)
GOOD = {
    "levels": heater(LEVELS),
    "one step": heater(STEP),
    "a step in the second row, and a small one later": heater(np.r_[0, [60] * 500, [65] * 500]),
    "a step to full scale": heater(np.repeat([0, 10, 20, 999, 0], 200), delay=40),
    "a measured action that is exactly 0 when off": heater(STEP * (1 + 0.002 * NOISE[:1000])),
    "pulses": heater(PULSES),
    "pulses over dither": heater(PULSES + 0.1 * NOISE[:1000]),
    "pulses that the state follows at once": heater(PULSES + 0.1 * NOISE[:1000], lag=0.01),
    "a pulse within the usual range": heater(changed(LEVELS, 130, 95), lag=0.01),
    "a real pulse beyond it": heater(changed(LEVELS, 700, 500)),
    "a current that leaps at each step": heater(LEVELS)
    | {"x": np.r_[0, 0, np.diff(LEVELS)[:-1]] + NOISE / 9},
    "a pump": pump(np.tile(np.repeat([0, 60], 50), 10)),
    "a pump with a long pipe": pump(np.r_[0, [60] * 700], delay=20),
    "a coarse sensor": heater(STEP) | {"x": np.round(heater(STEP / 30, noise=0.2)["x"])},
    "a relay": heater(np.repeat(np.random.default_rng(0).integers(2, size=500), 2)),
}


@pytest.mark.parametrize("name", GOOD)
def test_good_logs_lose_nothing(name):
    assert left_out(GOOD[name]) == {}


def test_random_good_logs_lose_nothing():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        rows, hold = rng.choice([40, 300, 3000]), rng.choice([1, 3, 20])
        u = np.repeat((rng.normal if seed % 2 else rng.uniform)(size=rows), hold)[:rows]
        log = heater(
            u, rng.choice([0.1, 3, 50]), rng.choice([0, 0.01, 0.3]), delay=rng.integers(5), seed=seed
        )
        assert left_out(log) == {}, seed


@pytest.mark.parametrize(
    ("column", "rows", "value"),
    [
        *(("x", range(900, 940), code) for code in (-9999, -127, 85, 0, 3276.7)),
        ("x", range(500, 2000), -9999),
        ("x", range(40), -999.9),
        ("x", range(2300, 2400), 0),
        ("x", [0], 85),
        ("x", [1000], 30),
        ("x", [1000, 1001], 1e6),
        ("x", range(10, 2400, 100), 0),
        ("u", [700], 255),
        ("u", [700], 140),
        ("u", [720], 255),
        ("u", [0], 255),
        ("u", [2399], -50),
        ("u", [300, 301, 1500], 1023),
        ("u", range(900, 940), -9999),
        ("u", range(900, 940), 65535),
    ],
)
def test_a_glitch_costs_its_own_rows_and_sets_no_limit(column, rows, value):
    log = heater(LEVELS)
    log[column][list(rows)] = value
    record = load(log, COLUMNS)
    assert (
        record.tally.left_out.total() == len(rows)
        and value not in np.c_[record.steps.logged_state, record.steps.logged_action]
    )
    assert 0 < record.action_range[0, 0] < record.action_range[0, 1] < 100
    assert bool(record.tally.warnings) == (len(rows) > 72)


def test_two_markers_in_several_columns():
    log = heater(LEVELS)
    log["x"][100:150] = log["u"][100:150] = -9999
    log["x"][500:550] = 32767
    assert left_out(log) == {"dead sensor": 100}


def test_the_ends_of_episodes_are_no_spikes():
    x = np.tile(np.r_[np.zeros(97), 0.01, 0.1, 1], 10) + NOISE[:1000] / 1000
    log = {
        "time": np.arange(1000),
        "x": np.r_[x[:-3], 0, 0, 0],
        "u": np.arange(1000) / 1000,
        "episode": np.arange(1000) // 100,
    }
    assert left_out(log) == {}


def test_a_slow_noisy_rise_is_no_standstill_but_the_rest_after_it_is():
    steps = load(heater(np.r_[np.zeros(200), np.full(20_000, 40)], lag=1000, noise=0.3), COLUMNS).steps
    still = thinning.standstills(steps)
    assert still[200:2200].mean() < 0.3 and still[10_000:].mean() > 0.9


def test_a_stray_quotation_mark_hides_nothing_and_much_damage_is_a_warning(tmp_path):
    lines = write(tmp_path / "a.csv", lag(100)).read_text().splitlines()
    lines[61] = '"' + lines[61]
    (tmp_path / "a.csv").write_text("\n".join(lines) + "\n")
    assert left_out(tmp_path / "a.csv") == {"empty or unreadable": 1}
    lines[10:50:10] = [line + line for line in lines[10:50:10]]
    (tmp_path / "a.csv").write_text("\n".join(lines) + "\n")
    (warning,) = load(tmp_path / "a.csv", COLUMNS).tally.warnings
    assert "5% of its rows were left out: 4 in damaged lines, 1 empty" in warning


SWINGS = pendulum(12)


def turning(title, values, **options):
    log = {"time": SWINGS["time"], title: values, "torque": SWINGS["torque"]}
    return load(log, Columns.checked(title.split()[0], "torque", **{"angles": title.split()[0]} | options))


@pytest.mark.parametrize(
    ("title", "turn", "given"),
    [("a (deg)", 360, {}), ("a_deg", 360, {}), ("a [rev]", 1, {}), ("a", 4096, {"angles": {"a": 4096}})],
)
def test_an_angle_is_unwrapped_in_its_own_unit(title, turn, given):
    true = SWINGS["position"] * turn / (2 * np.pi)
    record = turning(title, true % turn, **given)
    assert record.signals.turns == {0: turn} and record.steps.state[:, 0] == pytest.approx(true[:-1])


@pytest.mark.parametrize(
    ("title", "values", "message"),
    [
        ("a", np.degrees(SWINGS["position"]) % 360, "wraps by about 360"),
        ("a", np.round(SWINGS["position"] * 10), "only whole numbers"),
        ("a (counts)", SWINGS["position"], "is in counts. Give a whole turn"),
    ],
)
def test_an_angle_that_cannot_be_in_radians_is_refused(title, values, message):
    with pytest.raises(ValueError, match=message):
        turning(title, values)


def test_an_angle_that_looks_like_degrees_is_a_warning():
    assert "as degrees might" in turning("a", 40 * np.sin(4 * SWINGS["time"])).tally.warnings[0]
    assert not turning("a (rad)", 40 * np.sin(4 * SWINGS["time"])).tally.warnings
