"""Every mistake in what the Planner and `ft.fit` are to aim for gets a message that names it."""

import numpy as np
import pytest

import fewtrial as ft
from fewtrial.signals import Signals
from tests.processes import NAMES, Process, open_loop
from tests.toys import Oven, make

SIGNALS = Signals.named(["temp", "ambient", "wanted"], ["power"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"track": [0, 2]}, r"track must be a dict by observation column, such as \{0: 1\}"),
        ({"track": {0: 3}}, "from 0 to 2, not 3"),
        ({"track": {"tmp": "wanted"}}, "Did you mean 'temp'"),
        ({"track": {0: 0}}, "temp cannot follow itself"),
        ({"track": {0: 1, 1: 2}}, "ambient is a setpoint, so it cannot be steered"),
        ({"track": {0: 2}, "goal": [50, None, None]}, "temp has both a goal and a setpoint"),
        ({"track": {0: 2}, "reward": np.add}, "track or a reward function, not both"),
        ({"track": {0: 2}, "disturbances": [2]}, "wanted cannot be both"),
        ({"track": {0: 2}, "angles": [0]}, "temp is declared an angle"),
        ({"reward": 1.0}, "reward must be a function"),
        ({"disturbances": 1}, "disturbances must be a list"),
        ({"disturbances": [0, 1, 2]}, "nothing is left to steer"),
        ({"disturbances": [0], "goal": [1, None, None]}, "temp is a disturbance"),
        ({"limits": (0, 180)}, "limits must be a dict"),
        ({"limits": {0: 180}}, "limits of temp must be two numbers"),
        ({"limits": {0: (np.nan, 180)}}, "limits of temp must be two numbers"),
        ({"limits": {0: (0, [1, 2])}}, "limits of temp must be two numbers"),
        ({"limits": {0: (180, 0)}}, "limits of temp must be low, then high"),
        ({"limits": {0: (np.inf, None)}}, "limits of temp must be low, then high"),
        ({"limits": {1: (0, 1)}, "disturbances": [1]}, "ambient is a disturbance, which takes no limits"),
        ({"limits": {0: (0, 1)}, "angles": [0]}, "temp is an angle, which takes no limits"),
        (
            {"limits": {0: (None, 180)}, "goal": [200, None, None]},
            "goal of temp, 200, lies beyond its limits",
        ),
        ({"termination": "fail"}, "Did you mean 'failure'"),
        ({"smoothness": -1}, "smoothness must be a number from 0 to 100"),
        ({"signals": Signals.named("ab", "u")}, "do not match"),
    ],
)
def test_a_bad_option_of_the_planner_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make(ft.Planner, Oven(), **{"signals": SIGNALS} | options)


def test_columns_may_be_names_or_numpy_integers_and_open_limits_are_none():
    named = {"track": {"temp": "wanted"}, "disturbances": ["ambient"], "limits": {"temp": (-np.inf, 9)}}
    numbered = {"track": {np.int64(0): np.int8(2)}, "disturbances": np.array([1]), "limits": {0: [None, 9]}}
    first, second = (make(ft.Planner, Oven(), signals=SIGNALS, **each) for each in (named, numbered))
    assert first.options == second.options and first.signals == second.signals
    assert "limits" not in make(ft.Planner, Oven(), limits={0: (None, np.inf)}).options


def test_names_for_the_columns_leave_the_angles_as_declared():
    assert make(ft.Planner, Oven(), signals=SIGNALS, angles={1: 360}).signals.turns == {1: 360}


def test_a_model_of_other_columns_is_refused():
    log = open_loop(Process(), 100)
    agent = ft.fit(log, **NAMES, track="y", effort=0.01, seed=0)[0]
    with pytest.raises(ValueError, match="model has other columns"):
        agent.improve(1, ft.identify(log, **NAMES))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"track": None}, "Say what to aim for"),
        ({"track": "u"}, "Unknown column to track 'u'. Choose from: y"),
        ({"track": {"y": "wanted"}}, "track takes names of state columns"),
        ({"track": ["y", "y"]}, "names a column twice"),
        ({"goal": {"y": 1}}, "y has both a goal and a setpoint"),
        ({"goal": {"y": None}, "track": ()}, "goal of 'y' must be a number"),
        ({"goal": [1], "track": ()}, "goal must be a dict"),
        ({"reward": np.add}, "columns to track or a reward, not both"),
        ({"limits": (0, 1)}, "limits must be a dict"),
        ({"limits": {"z": (0, 1)}}, "limits column 'z'"),
        ({"limits": {"y": (np.nan, None)}}, "limits of 'y' must be two numbers"),
        ({"limits": {"y": (np.inf, None)}}, "limits of 'y' must be low, then high"),
        ({"limits": {"u": (5, None)}}, "limit of 'u' leaves nothing of its range"),
        ({"limits": {"y": (None, 0.5)}, "goal": {"y": 1}, "track": ()}, "beyond its limits"),
        ({"disturbances": "y"}, "named twice"),
        ({"smoothness": np.nan}, "smoothness must be"),
    ],
)
def test_a_bad_option_of_fit_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ft.fit(open_loop(Process(), 100), **NAMES | {"track": "y", "period": 1} | options)
