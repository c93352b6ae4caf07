"""What can be asked of an `ft.Model`."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy.signal import dlsim

import fewtrial as ft
from fewtrial.models.angles import Embedding, wrapped
from fewtrial.models.codes import ActionCodes
from fewtrial.signals import Signals
from tests import printed, recordings
from tests.processes import NAMES, Process, levels, noisy, open_loop

OVEN, DRAUGHT = Process(0.8, [24, 8], 3, period=2), Process(0.5, [24, 8], 1, period=2)
COLUMNS = {"state": "temp", "action": "power", "disturbances": "ambient"}


def oven_log(seed=0, noise=0.05, rows=600):
    power, ambient = 50 * levels(rows, seed=seed), 8 * levels(rows, 40, seed + 100)
    temp = noisy(60 + OVEN.response(power) + DRAUGHT.response(ambient), noise, seed)
    return {
        "time": 2.0 * np.arange(rows),
        "temp (°C)": temp,
        "power (%)": 50 + power,
        "ambient": 20 + ambient,
    }


@functools.cache
def oven():
    return ft.identify(oven_log(), **COLUMNS)


def tank(u):
    """It drains through a hole, and overflows at 1."""
    y = [0.25]
    for inflow in u[:-1]:
        y.append(min(y[-1] + 0.1 * (inflow - y[-1] ** 0.5), 1.0))
    return np.array(y)


def swing(u):
    """In degrees, from 0 to 360."""
    angles = [0.0, 0.0]
    for torque in u[:-1]:
        rate = 0.97 * (angles[-1] - angles[-2]) - 0.04 * np.sin(angles[-1]) + 0.03 * torque
        angles.append(angles[-1] + rate)
    return np.degrees(angles[1:]) % 360


# Each has its output, its input when at rest at the start, and options.
PLANTS = {
    "two lags": (lambda u: Process(2, [12, 4], 6).response(u), 0.0, {}),
    "far from zero": (lambda u: 1e8 + Process(2, [10], 2).response(u - 1e4), 1e4, {}),
    "inverse response": (lambda u: Process(2, [12, 5], lead=-8).response(u), 0.0, {}),
    "square law": (lambda u: Process(2, [10], 3).response(u + 0.4 * u**2), 0.0, {}),
    "bent valve": (lambda u: Process(2, [10], 3).response((u - 5) / (1 + 0.3 * (u - 5))), 5.0, {}),
    "overflow": (lambda u: tank(0.5 + u * np.where(u > 0, 0.9, 0.4)), 0.0, {}),
    "degrees": (swing, 0.0, {"angles": {"y": 360}}),
}


@functools.cache
def identified(name):
    plant, rest, options = PLANTS[name]
    u = rest + levels(800)
    return ft.identify({"time": np.arange(800), "u": u, "y": plant(u)}, **NAMES | options)


def other_inputs(name):
    """They end at a high level, and the true outputs follow."""
    plant, rest, _ = PLANTS[name]
    u = rest + np.r_[0.8 * levels(60, seed=1), np.full(60, 0.8)]
    return u, plant(u)[:, None]


@pytest.mark.parametrize("name", PLANTS)
def test_the_printed_equations_reproduce_simulate(name):
    (u, truth), model = other_inputs(name), identified(name)
    model, embedding = replace(model, dynamics=replace(model.dynamics, stopped=True)), model.embedding
    by_hand = printed.run(model, {"y": truth[0, 0], "lagged_u": u[0]}, {"u": u}, len(u) - 1)["y"][:, None]
    errors = embedding.difference(by_hand[5:], model.simulate(by_hand[:5], u).mean)
    assert np.abs(errors).max() < 0.01 * np.ptp(embedding.unwrapped(truth))
    assert name != "overflow" or "y never goes above 1." in model.equations()


@pytest.mark.parametrize("name", PLANTS)
def test_simulate_follows_the_plant_on_other_inputs(name):
    (u, truth), model = other_inputs(name), identified(name)
    errors = model.embedding.difference(truth[5:], model.simulate(truth[:5], u).mean)
    assert np.abs(errors).max() < 0.05 * np.ptp(model.embedding.unwrapped(truth))


def test_simulate_finds_hidden_states_from_a_measured_past():
    _, temp, power, ambient = oven_log(1, noise=0, rows=200).values()
    predicted = oven().simulate(noisy(temp[:80], 0.05), power, ambient)
    assert predicted.mean.shape == predicted.std.shape == (120, 1) and predicted.unfamiliarity.shape == (120,)
    assert predicted.mean[:, 0] == pytest.approx(temp[80:], abs=0.3)
    assert (
        np.all(np.abs(predicted.mean[:, 0] - temp[80:]) < 4 * predicted.std[:, 0]) and predicted.std.max() < 1
    )


def test_disturbances_may_come_in_any_of_the_documented_ways():
    _, temp, power, ambient = oven_log(1, rows=100).values()
    ambient[30:] = ambient[29]
    expected = oven().simulate(temp[:30], power, ambient).mean
    assert oven().simulate(temp[:30].tolist(), np.c_[power, ambient]).mean == pytest.approx(expected)
    both = oven().simulate(np.c_[temp, ambient][:30], power).mean
    assert both == pytest.approx(np.c_[expected, ambient[30:]])


def test_one_row_is_taken_as_rest_and_the_last_action_has_no_effect():
    held = oven().simulate([[76.0, 20.0]], np.r_[np.full(50, 70.0), 0]).mean[:, 0]
    assert held == pytest.approx(np.full(50, 76), abs=0.3)


def test_linearize_gives_the_plants_step_responses_in_its_units():
    system = oven().linearize([60, 20], [50], disturbances=True)
    assert system.dt == 2 and oven().linearize([60, 20], [50]).B.shape[1] == 1
    for step, process in zip(np.eye(2), (OVEN, DRAUGHT), strict=True):
        response = dlsim(system, np.tile(step, (80, 1)))[1][:, 0]
        assert response == pytest.approx(process.response(np.ones(80)), abs=0.03)


@pytest.mark.parametrize("level", [-0.5, 0.6])
def test_linearize_takes_the_slope_at_its_point(level):
    system = identified("bent valve").linearize(2 * level / (1 + 0.3 * level), 5 + level)
    assert dlsim(system, np.ones(150))[1][-1, 0] == pytest.approx(2 / (1 + 0.3 * level) ** 2, rel=0.05)


def test_linearize_in_degrees_is_stable_below_and_unstable_above():
    below, above = (identified("degrees").linearize(angle, 0) for angle in (0, 180))
    assert dlsim(below, np.ones(600))[1][-1, 0] == pytest.approx(np.degrees(0.03 / 0.04), rel=0.03)
    assert np.abs(np.linalg.eigvals(above.A)).max() == pytest.approx(
        np.roots([1, -2.01, 0.97]).max(), rel=0.01
    )


def test_python_control_accepts_the_linear_system():
    control = pytest.importorskip("control")
    system = oven().linearize([60, 20], [50])
    gains = control.ss(system.A, system.B, system.C, system.D, system.dt).dcgain()
    assert np.ravel(gains)[0] == pytest.approx(0.8, rel=0.02)


def test_score_is_the_error_of_simulate_whatever_the_logs_units():
    log = oven_log(1)
    time, temp, power, ambient = log.values()
    errors = oven().simulate(temp[:50], power, ambient).mean[:, 0] - temp[50:]
    score, rms = oven().score(log), np.sqrt(np.mean(errors**2))
    assert score.rms == {"temp": pytest.approx(rms, rel=0.01)} and rms < 0.15
    assert score.fit["temp"] == pytest.approx(1 - rms / temp[50:].std(), abs=1e-3)
    assert f"550 steps: temp {score.rms['temp']:.3g} °C (fit" in str(score)
    other = {"ambient": ambient, "power (%)": power, "temp (K)": temp + 273.15, "t": 1000 * time}
    assert oven().score(other, time="t", time_unit="ms").rms == pytest.approx(score.rms, rel=1e-3)


def test_an_angle_is_scored_the_short_way_round():
    u = 0.5 * levels(200, seed=2)
    assert np.ptp(swing(u)) > 350
    assert identified("degrees").score({"time": np.arange(200), "u": u, "y": swing(u)}).rms["y"] < 2


def test_plot_draws_the_measurements_and_the_free_run():
    log = oven_log(1)
    (axes,) = oven().plot(log, start=10)
    measured, predicted = (line.get_xydata() for line in axes.lines)
    pyplot.close(axes.figure)
    assert (
        measured == pytest.approx(np.c_[log["time"], log["temp (°C)"]]) and axes.get_ylabel() == "temp (°C)"
    )
    assert np.isnan(predicted[:10, 1]).all() and predicted[10:] == pytest.approx(measured[10:], abs=1)


@pytest.mark.parametrize("name", ["two lags", "overflow", "degrees"])
def test_a_saved_model_is_the_same_model(name, tmp_path):
    model, path = identified(name), tmp_path / "my model.v1"
    model.save(path)
    loaded = ft.load(path)
    assert isinstance(loaded, ft.Model) and loaded.equations() == model.equations()
    for ours, theirs in zip(*(each.simulate([0.3], levels(50)) for each in (model, loaded)), strict=True):
        assert np.array_equal(ours, theirs)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match="my model"):
        ft.load(path)


def test_a_planners_model_is_the_same_class_and_needs_no_setpoints():
    log = open_loop(Process(2, [10], 3), 300)
    model = ft.fit(log, **NAMES, period=1, track="y", effort=0.1, seed=0)[0].model()
    assert isinstance(model, ft.Model) and model.score(log).fit["y"] > 0.95
    assert model.simulate(log["y"][:20], log["u"]).mean[:, 0] == pytest.approx(log["y"][20:], abs=0.1)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m: m.simulate(np.zeros((9, 2)), np.zeros(9)), "9 observations and 9 actions"),
        (lambda m: m.simulate([], np.zeros(9)), "0 observations"),
        (lambda m: m.simulate([60], np.zeros(9)), "needs its disturbances: ambient"),
        (lambda m: m.simulate([60], np.zeros(9), np.zeros(8)), "9 actions, but 8 rows"),
        (lambda m: m.simulate(np.zeros((2, 3)), np.zeros(9)), "3 columns, but the model takes 2"),
        (lambda m: m.simulate([[np.nan, 20]], np.zeros(9)), "temp is nan"),
        (lambda m: m.simulate([[60, 20]], [0, np.inf, 0]), "power is inf"),
        (lambda m: m.simulate([[60, 20]], ["on", "off"]), "actions must be rows of numbers"),
        (lambda m: m.simulate([[60, 20]], np.zeros(2_000_002)), "up to 2,000,000 steps"),
        (lambda m: identified("two lags").simulate([0], np.zeros(9), np.zeros(9)), "no disturbances"),
        (lambda m: m.linearize([60, 20], [1, 2, 3]), "actions have 3 columns"),
        (lambda m: m.score(oven_log(), start=600), "give a smaller start"),
        (lambda m: m.score(oven_log(), start=0), "start must be"),
        (lambda m: m.score(oven_log(), period=1), "Unknown option for reading logs 'period'"),
        (lambda m: m.score(recordings.lag(100)), "no column"),
    ],
)
def test_bad_arguments_are_named(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(oven())


@given(st.lists(st.sampled_from([None, 2 * np.pi, 360, 4096]), min_size=1, max_size=5), st.integers(0, 99))
def test_angles_in_any_unit_survive_their_embedding(turns, seed):
    signals = Signals.named("abcde"[: len(turns)], "u")
    for j, turn in enumerate(turns):
        signals = signals.changed([j], turn=turn)
    whole, embedding = np.array([turn or 1e9 for turn in turns]), Embedding(signals)
    path = (
        np.random.default_rng(seed).uniform(-1, 3, (40, len(turns))).cumsum(axis=0) * np.fmin(whole, 900) / 7
    )
    seen = embedding.observations(embedding.features(path))
    assert seen == pytest.approx(wrapped(path, whole), abs=1e-6)
    assert np.diff(embedding.unwrapped(seen), axis=0) == pytest.approx(np.diff(path, axis=0))


@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(1, 4)), min_size=1, max_size=4), st.booleans())
def test_actions_survive_their_codes(entries, categorical):
    low, span = np.array(entries, float).T
    codes = ActionCodes.of(low, low + span, categorical)
    actions = np.random.default_rng(0).integers(low, low + span + 1, (30, len(low)))
    assert codes.decode(codes.encode(actions)) == pytest.approx(actions)
    assert (
        codes.size == (span.sum() if categorical else len(low)) and np.abs(codes.encode(actions)).max() <= 1
    )
