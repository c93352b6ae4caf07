"""Boxes, AHC and CART on worked examples and on the cart-pole, and Table 2."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from matplotlib.figure import Figure

import fewtrial as ft
from fewtrial import archive
from fewtrial.experiments.papers import table2
from fewtrial.experiments.runner import Runner
from fewtrial.kernels.papers import boxes, cart
from tests.toys import make

CENTRE, RIGHT = np.array([0, 0, 0.001, 0]), np.array([1, 0, 0.001, 0])


def new(agent_class, **options):
    return make(agent_class, gym.make("fewtrial/CartPoleBalance-v0"), **options)


def test_the_boxes_are_cut_where_the_papers_say():
    cuts = [[-0.8, 0.8], [-0.5, 0.5], np.radians([-6, -1, 0, 1, 6]), np.radians([-50, 50])]
    sides = [np.add.outer(each, [-1e-9, 1e-9]).ravel() for each in cuts]
    pairs = {
        (boxes.box_of(np.array(x)), tuple(map(np.searchsorted, cuts, x))) for x in itertools.product(*sides)
    }
    assert sorted(box for box, _ in pairs) == list(range(162))
    assert len({cell for _, cell in pairs}) == 162


def test_boxes_scores_a_trial_as_in_a_worked_example():
    agent = new(ft.Boxes)
    for t, x in enumerate([CENTRE, CENTRE, RIGHT]):
        agent.observe(x, 1, 0, x, False, t == 2)
    assert not agent.state.sums.any()
    for t, x in enumerate([CENTRE, CENTRE, RIGHT]):
        agent.observe(x, 1, 0, x, t == 2)
    assert agent.state.sums[boxes.box_of(CENTRE)].tolist() == [[0, 0], [3 + 2, 2]]
    # The target is 3. The untried side scores that, and the tried one (5 + 60) / 22.
    assert agent.act(CENTRE) == 0


@pytest.mark.parametrize("failed", [True, False])
def test_ahc_updates_as_in_a_worked_example(failed):
    agent = new(ft.AHC)
    agent.observe(CENTRE, 0, 0, RIGHT, False)
    agent.observe(RIGHT, 1, 0, RIGHT, failed, not failed)
    expected = [[1000 * 0.05 * 0.9, -1000 * 0.05], [-0.5 * 0.2 * 0.8, -0.5 * 0.2]]
    visited = [boxes.box_of(CENTRE), boxes.box_of(RIGHT)]
    np.testing.assert_allclose(agent.state.weights[:, visited], np.multiply(expected, failed))
    assert not agent.state.traces.any()


def test_cart_repeats_an_action_exactly_when_desirability_rises():
    agent, rng = new(ft.CART), np.random.default_rng(0)
    failures = rng.normal(size=(40, 4)) * agent.options["scales"]  # more than fit at first
    for x in failures:
        agent.observe(x, 0, 0, x, True)

    def desirability(x):
        weights = 1 / (((np.r_[[np.zeros(4)], failures] - x) / agent.options["scales"]) ** 2).sum(1)
        return np.average(np.r_[1, -np.ones(40)], weights=weights)

    for x, change in rng.normal(size=(50, 2, 4)) * [[0.5], [1e-6]]:
        controller = agent.controller()
        repeated = controller.act(x - change) == controller.act(x)
        assert repeated == (desirability(x) > desirability(x - change))


@pytest.mark.parametrize(("length", "labels"), [(100, [1, -1]), (101, [1, -1, 1]), (700, [1, -1, 1])])
def test_cart_labels_a_recovering_state_of_a_long_trial(length, labels):
    agent = new(ft.CART, scales=[1, 1, 1, 1])
    sizes = 1.0 + np.abs(np.arange(length) - (length - 70))  # shrinks until 70 steps before the end
    for t, size in enumerate(sizes):
        agent.observe(np.full(4, size), 0, 0, np.zeros(4), t == length - 1)
    points = agent.state.points[:, : agent.summary()["labels"]]
    assert points[cart.LABEL].tolist() == labels
    assert points[0].tolist() == [0, 70, 2][: len(labels)]


def test_a_count_of_labels_out_of_range_is_refused(tmp_path):
    new(ft.CART).save(tmp_path / "agent")
    metadata, arrays = archive.read(tmp_path / "agent")
    arrays["state.counts"][cart.LABELLED] = 31
    archive.write(tmp_path / "agent", "CART", metadata, arrays)
    with pytest.raises(ValueError, match="labels"):
        ft.load(tmp_path / "agent")


@pytest.mark.parametrize("agent_class", [ft.Boxes, ft.AHC, ft.CART])
def test_other_spaces_are_refused(agent_class):
    four, two = spaces.Box(-1, 1, (4,)), spaces.Discrete(2, start=5)
    for pair in [
        (spaces.Box(-1, 1, (3,)), two),
        (spaces.Discrete(4), two),
        (spaces.MultiDiscrete([2] * 4), two),
        (four, spaces.Discrete(3)),
        (four, spaces.Box(-1, 1, (1,))),
    ]:
        with pytest.raises(ValueError, match="written for the cart-pole"):
            agent_class(*pair)
    assert agent_class(four, two).act(CENTRE) in (5, 6)


def test_table_2_ranks_the_baselines_as_published():
    result = table2.reproduce(Runner(1), runs=5, agents=("boxes", "ahc", "cart"))
    medians = {cell["agent"]: cell["trials_median"] for cell in result.data["cells"] if cell["case"] == 1}
    assert medians["CART"] < 20 < medians["AHC"] < medians["Boxes"] < 2000
    assert "2562" in result.text
    result.draw(figure := Figure())
    assert [len(axes.patches) for axes in figure.axes] == [3, 3, 3]


def test_capped_runs_are_counted_and_shown(monkeypatch):
    monkeypatch.setattr(table2, "MAX_TRIALS", 2)
    result = table2.reproduce(Runner(1), runs=2, agents=("boxes",))
    assert result.data["capped"] == 6
    assert ">2.0" in result.text
    assert "2 at 2" in result.text
