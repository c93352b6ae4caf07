"""The kernels of the model and the policy, against plain NumPy and textbook formulas."""

import functools
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_discrete_are
from scipy.stats import multivariate_normal

import fewtrial as ft
from fewtrial.agents.planner import gated
from fewtrial.agents.planner.loops.regulator import riccati
from fewtrial.agents.planner.simulation import Simulation, calm
from fewtrial.kernels.compiler.lanes import DOUBLE_LANES
from fewtrial.kernels.planner.policy import parameter_count
from fewtrial.models.angles import Embedding
from fewtrial.models.equations import MEMBERS, Saturation, Tap
from fewtrial.models.process import Likelihood, Process
from fewtrial.models.record import Record
from tests import reference
from tests.reference import PlainPolicy
from tests.toys import Oven, make, own_loop, seeded, with_policy

TRACK = {"track": {0: 2}, "disturbances": [1]}


def encoder():
    """A pendulum that shows only its angle."""
    env, space = gym.make("Pendulum-v1"), spaces.Box(-np.pi, np.pi, (1,), np.float64)
    return gym.wrappers.TransformObservation(env, lambda x: np.arctan2(x[1:2], x[:1], dtype=float), space)


def bent_oven():
    return gym.wrappers.TransformAction(
        Oven(), lambda u: 100 * (1 + reference.valve(u / 50 - 1, 0.3)) / 2, None
    )


PLANTS = {
    "pendulum": (lambda: gym.make("Pendulum-v1"), {}),
    "encoder": (encoder, {"angles": [0]}),
    "three categories": (lambda: gym.make("MountainCar-v0"), {}),
    "oven": (Oven, TRACK),
    "dead time": (lambda: Oven(delay=20), TRACK | {"limits": {0: (None, 110)}}),
    "bent valve": (bent_oven, TRACK),
    "whole numbers": (lambda: Oven(action_space=spaces.Box(0, 100, (1,), np.int64)), TRACK),
}
LOOPS = [name for name, (_, options) in PLANTS.items() if "track" in options]


@functools.cache
def taught(name):
    plant, options = PLANTS[name]
    own_loop(agent := make(ft.Planner, env := seeded(plant()), improves="never", **options), env, 400)
    if name in LOOPS:
        agent.improve(0.1, agent.model())
    return agent


def random_gated(model, scaling, memory=None, simulated=True, size=0.1):
    wiring = gated.Inputs(model, scaling, memory).wiring(simulated)
    count = parameter_count(scaling.shape[1] + len(wiring.further), model.codes.size)
    return wiring.policy("gated", 2, np.random.default_rng(0).normal(0, size, (2, count)))


def scaling_of(model):
    """Not the model's own, as for a policy that is older than the model."""
    return np.array([model.coordinates.centre + 0.1 * model.coordinates.scale, 1.3 * model.coordinates.scale])


def events(model, starts, steps):
    """For each start: steps in the setpoints and disturbances. For the second, also loads and another plant."""
    frame, rng = model.dynamics.frame, np.random.default_rng(0)
    outside = calm(len(starts), steps, frame.codes, np.delete(frame.channels[:, 0], frame.sensed))
    outside.values[:] = rng.uniform(-1, 1, (len(starts), 4, len(outside.columns))).repeat(steps // 4, axis=1)
    if not model.codes.categorical:
        outside.loads[1, steps // 2 :], outside.strains[1] = -0.05, (0.8, 2)
    return outside


def assert_same_loops(agent, model, policy, steps, tolerance=2e-3):
    states, whole = agent.task(model).states, agent.actions.integer
    starts, draws = states[[50, 250]], np.array([[0, 0], [5, 7]])
    outside = events(model, starts, steps)
    loop = Simulation(model, None, whole, np.random.default_rng(0), noise=0.0).loop(policy, added_delay=2)
    traces = loop.traces(starts, draws, steps, outside)[0]
    for k, variant in np.ndindex(2, 2):
        decide = PlainPolicy(policy, model.codes, variant, whole)
        expected = reference.closed_loop(model, decide, starts[k], draws[k, 0], outside, k)
        found = np.vstack([traces.features, traces.codes])[:, k, :, variant].T
        assert found == pytest.approx(expected, abs=tolerance)
    assert np.ptp(traces.codes) > 0.01


@pytest.mark.parametrize("name", PLANTS)
def test_a_simulated_gated_law_is_the_plain_rollout(name):
    model = (agent := taught(name)).model()
    policy = random_gated(model, scaling_of(model), size=1 if model.codes.categorical else 0.1)
    assert_same_loops(agent, model, policy, 24, 0.03 if name == "whole numbers" else 2e-3)


@pytest.mark.parametrize("name", LOOPS)
def test_a_simulated_regulator_is_the_plain_rollout(name):
    agent = taught(name)
    assert agent.best_policy.kind == "regulator" and agent.model().dynamics.longest_delay >= 3
    # Rounding may send a whole number the other way.
    tolerance = 0.1 if name == "whole numbers" else 5e-3
    assert_same_loops(agent, agent.model(), agent.best_policy.variants([0, 0]), 120, tolerance)


def test_every_kind_of_term_is_simulated_as_described():
    model = (agent := taught("pendulum")).model()
    equations = replace(
        model.dynamics,
        taps=(Tap(0), Tap(0, 3, 0.4)),
        saturations=(Saturation(2, 0.2, 0.5), Saturation(4, 0.0, 0.3)),
        stopped=True,
        frame=replace(
            model.dynamics.frame,
            box=np.outer([-1, 1], [1, 1, 0.6]),
            stops=np.outer([-1, 1], [1000, 1000, 0.9]),
        ),
    )
    terms = [(), (1,), (2,), (3,), (4,), (5,), (6,), (7,), (2, 2, 2), (0, 4), (2, 8)]
    sizes = np.random.default_rng(0).normal(0, 0.05, (2, len(terms), MEMBERS))
    entries = {(c, term): sizes[c, k] for c in range(2) for k, term in enumerate(terms)}
    model = replace(model, dynamics=equations.with_entries(entries))
    assert_same_loops(agent, model, random_gated(model, scaling_of(model)), 24)


@pytest.mark.parametrize("name", ["pendulum", "encoder", "three categories"])
@pytest.mark.parametrize(
    "counts", [(2, 3, 0), (0, 1, 2), (1, 0, 1)], ids=["differences", "observations", "no actions"]
)
def test_the_stand_in_for_a_history_has_the_features_of_the_real_one(name, counts):
    (plant, options), model = PLANTS[name], taught(name).model()
    history = ft.History(differences=counts[0], actions=counts[1], observations=counts[2])
    agent = make(ft.Planner, env := seeded(plant()), improves="never", memory=history, **options)
    own_loop(agent, env, 15)
    seen, size = agent.experience, model.embedding.size
    scaling = np.random.default_rng(0).uniform(0.5, 2, (2, seen.features.shape[1]))
    scaling[:, :size] = model.coordinates.centre, model.coordinates.scale
    stand_in = PlainPolicy(random_gated(model, scaling, history), model.codes)
    applied = np.roll(model.codes.encode(seen.actions), 1, axis=0)
    for features, before in zip(seen.features, applied, strict=True):
        # Only the measured features are given; the policy must keep the others itself.
        kept = stand_in.cells[1 : 1 + len(features)] * scaling[1] + scaling[0]
        stand_in(np.r_[features[:size], kept[size:]], before)
        rebuilt = stand_in.cells[1 : 1 + len(features)] * scaling[1] + scaling[0]
        assert rebuilt == pytest.approx(features, abs=0.01 if name == "encoder" else 1e-5)


def drive(agent, env, observation, steps, plain, rows):
    """Every seventh action is overruled. Appends the features, and the codes that were applied after them."""
    for t in range(steps):
        action, features = (
            agent.act(observation, explore=False),
            Embedding(agent.signals).features(observation),
        )
        expected = plain(features, rows[-1][1] if rows else None)
        assert agent.codes.encode(np.ravel(action)) == pytest.approx(expected, abs=2e-3)
        action = action if t % 7 else agent.actions.read(agent.actions.low)
        following, reward, *_ = env.step(action)
        agent.observe(observation, action, reward, following, False)
        rows.append((features, agent.codes.encode(np.ravel(action).astype(float))))
        observation = following
    return observation


@pytest.mark.parametrize("name", [name for name in PLANTS if name != "whole numbers"])
def test_the_agent_steps_as_the_plain_policy_and_a_new_policy_catches_up_on_the_episode(name):
    (plant, options), model = PLANTS[name], taught(name).model()
    first = random_gated(model, scaling_of(model), simulated=False)
    second = taught(name).best_policy.variants([0, 0]) if name in LOOPS else first.variants([1, 0])
    agent, rows = make(ft.Planner, env := plant(), improves="never", **options), []
    observation = drive(
        with_policy(agent, first), env, env.reset(seed=3)[0], 30, PlainPolicy(first, agent.codes), rows
    )
    plain = PlainPolicy(second, agent.codes)
    for (features, _), (_, before) in zip(rows, [(None, None), *rows], strict=False):
        plain(features, before)
    drive(with_policy(agent, second), env, observation, 40, plain, rows)


@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 3))
def test_riccati_agrees_with_scipy(seed, states, inputs):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(0, 1 / states**0.5, (states, states)), rng.normal(size=(states, inputs))
    roots, prices = rng.normal(size=(2, states, states)), np.array([0.1, 30.0])
    costs = roots @ roots.mT + 0.1 * np.eye(states)
    found = riccati(a, b @ b.T / prices[:, None, None], costs)
    for x, q, price in zip(found, costs, prices, strict=True):
        expected = solve_discrete_are(a, b, q, price * np.eye(inputs))
        assert x == pytest.approx(expected, abs=1e-6 * np.abs(expected).max())


def textbook_deviance(values, y, u):
    """-2 log likelihood, less a constant, of the equations at the top of models/process.py, begun at rest."""
    load_noise, output_noise, stiffness, damping, gain, delay, lead, speed, bend = values
    u = reference.valve(u, bend)
    late = np.interp(np.arange(len(u)) - delay, np.arange(len(u)), u) - u[0]

    def step(x, u):
        y, v, load, w = x
        lagged = w + speed * (u - w)
        v += -damping * v - stiffness * y + load + gain * lagged + lead * (lagged - w)
        return np.array([y + v, v, load, lagged])

    a, level = np.array([step(each, 0) for each in np.eye(4)]).T, np.array([1, 0, stiffness, 0])
    x, p, misses, variances = np.zeros(4), 100 * np.outer(level, level), [], []
    for reading, drive in zip(y - y[0], late, strict=True):
        misses.append(reading - x[0])
        variances.append(p[0, 0] + 1)
        k = p[:, 0] / variances[-1]
        x = step(x + k * misses[-1], drive)
        p = a @ (p - np.outer(k, p[0])) @ a.T + np.diag([np.exp(output_noise), 0, np.exp(load_noise), 0])
    misses, variances = np.array(misses[1:]), np.array(variances[1:])
    sensor = np.mean(misses**2 / variances)
    likelihood = multivariate_normal(cov=np.diag(sensor * variances)).logpdf(misses)
    return -2 * likelihood - len(misses) * (1 + np.log(2 * np.pi))


@given(st.integers(0, 10**6), st.booleans())
def test_the_likelihood_is_that_of_a_textbook_kalman_filter(seed, same_delay):
    rng = np.random.default_rng(seed)
    low, high = [-8, -5, 0, 0.1, -0.2, 0, -0.5, 0.1, -0.5], [0, 1, 0.1, 1, 0.2, 9, 0.5, 1, 0.5]
    lanes = rng.uniform(low, high, (DOUBLE_LANES, 9)).T.copy()
    lanes[5] = 3 + lanes[5] / 10 if same_delay else lanes[5]
    y, u = rng.normal(size=80).cumsum() / 5, rng.uniform(-1, 1, 80)
    likelihood = Likelihood(Record(y[:, None], u[:, None], np.array([0, 80])), 0, 10, loads=True)
    found = likelihood.deviances(Process(lanes[:, 0], frozenset(range(9)), at_rest=True), lanes)
    assert found[:3] == pytest.approx([textbook_deviance(each, y, u) for each in lanes.T[:3]], abs=1e-3)
