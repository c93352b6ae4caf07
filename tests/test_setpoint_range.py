"""A controller that is asked for a setpoint beyond what its model knows."""

import copy
import warnings

import pytest

import fewtrial as ft
from tests.test_export_loops import tuned


@pytest.fixture
def agent():
    agent = copy.deepcopy(tuned("setpoint"))
    agent.signals = agent.signals.labelled(["temp", "ambient", "wanted"]).changed([2], low=30, high=90)
    return agent


@pytest.mark.parametrize("setpoint", [29, 150])
def test_it_warns_once_and_still_acts(agent, setpoint):
    controller, unwarned = agent.controller(), agent.controller(screened=False)
    with pytest.warns(UserWarning, match=f"wanted is {setpoint}, .* only from 30 to 90") as caught:
        for asked in (30, 90, setpoint, setpoint + 0.5, 500):
            assert controller.act([50, 20, asked]) == unwarned.act([50, 20, asked])
    assert len(caught) == 1 and caught[0].filename == __file__


def test_exploring_exporting_and_a_widened_range_draw_no_warning(agent, tmp_path):
    with warnings.catch_warnings(action="error"):
        agent.act([50, 20, 150], explore=True)
        agent.act([50, 20, 60], explore=False)
        agent.signals = agent.signals.changed([2], low=149, high=151)
        agent.act([50, 20, 150], explore=False)
        ft.export_c(agent, tmp_path / "oven.h", force=True)
