"""`ft.run` with a regulator: limits on observations, and policies that change while it runs."""

import subprocess
import sys
import threading

import numpy as np
import pytest

import fewtrial as ft
from fewtrial.rig.background import Learner
from tests.test_export_loops import TRACK, tuned
from tests.toys import Oven, make


class Burning(Oven):
    """From step 150 to 350 a fire heats it beyond any limit. It keeps what it showed and was given."""

    def reset(self, **options):
        self.applied, self.shown = [], [super().reset(**options)[0]]
        return self.shown[0], {}

    def step(self, action):
        self.load = 70.0 * (150 < self.t < 350)
        outcome = super().step(action)
        self.applied.append(action.item())
        self.shown.append(outcome[0])
        return outcome


def run(agent, env, **options):
    return ft.run(agent, env, **{"period": 1e-4, "safe_action": 5, "timeout": 20, "seed": 0} | options)


def copy_of(name, folder):
    tuned(name).save(folder / "agent")
    return ft.load(folder / "agent")


@pytest.mark.parametrize("learn", [False, True])
def test_a_breach_gives_the_safe_action_for_as_long_as_it_lasts(learn, tmp_path):
    agent, env, hooked = copy_of("limit", tmp_path), Burning(), []
    before = agent.steps
    report = run(
        agent, env, steps=500, learn=learn, rate_limit=2e5, override=lambda seen, _: hooked.append(seen[0])
    )
    shown, applied = np.array(env.shown[:500]), np.array(env.applied[:500])
    beyond = shown[:, 0] > 70
    assert report.breaches == beyond.sum() > 150 and f"safe action: {report.breaches}." in str(report)
    assert set(applied[beyond]) == {5} and max(hooked) <= 70 and not beyond[420:].any()
    assert agent.experience.actions[before:].ravel().tolist() == applied.tolist() * learn
    if not learn:  # it goes on as a controller would that had itself chosen every action
        controller = agent.controller()
        for t in range(500):
            wanted = controller.act(shown[t]).item()
            assert beyond[t] or applied[t] == pytest.approx(
                np.clip(wanted, *(applied[t - 1] if t else 5) + np.array([-20, 20]))
            )
            controller.applied(applied[t : t + 1])


def test_exploring_under_limits_sets_out_from_the_runs_safe_action():
    env = Burning()
    run(
        make(ft.Planner, env, **TRACK, limits={0: (None, 90)}, improves="never"),
        env,
        steps=20,
        learn=True,
        safe_action=40,
    )
    assert np.ptp(env.applied) > 0 and env.applied == pytest.approx([40] * 21, abs=3)


def test_a_new_policy_takes_over_without_a_bump(tmp_path):
    """It rebuilds its estimate of the load from the steps that the old one took."""
    agent, env = copy_of("setpoint", tmp_path), Oven()
    learner, (observation, _), env.load = Learner(agent, None), env.reset(seed=0), 15.0
    old = learner.controller
    for _ in range(300):
        observation = env.step(old.act([observation[0], env.ambient, 60]))[0]
    agent.add_experience(*(each[:100] for each in agent.experience))
    agent.improve(0.1)
    learner.cut(), learner.finish()
    new, cold = learner.controller, agent.controller()
    new.context.trail[:] = old.context.trail
    actions = [each.act([observation[0], env.ambient, 60]).item() for each in (old, new, cold)]
    assert new._agent.state.stamp != old._agent.state.stamp
    assert abs(actions[1] - actions[0]) < 3 < abs(actions[2] - actions[0])


def test_each_improvement_is_published_at_once_and_none_is_spent_on_stale_steps():
    env, release, improved_at, published = Oven(), threading.Event(), [], []

    class Slow(ft.Planner):
        def _improve(self, *arguments, **options):
            assert release.wait(20)
            published.append(learner.controller._agent.best_policy.scaling is self._saved.policy.scaling)
            super()._improve(*arguments, **options)
            improved_at.append(self.steps)

    agent = make(Slow, env, **TRACK, limits={0: (None, 90)})
    learner, observation = Learner(agent, None), env.reset(seed=0)[0]
    learner._publish_after = np.inf
    for t in range(25):
        following = env.step([t % 3])[0]
        learner.teach(observation, [t % 3], 0.0, following, False)
        observation = following
    release.set(), learner.finish()
    assert learner.error is None and improved_at == [4, 25] and all(published)


AFTER_REHEARSING = """
import gymnasium as gym, fewtrial as ft
from numba.core import event
from fewtrial.rig.rehearsal import rehearse
from tests.toys import Oven, Tipping, make, own_loop, seeded

for env, options in [
    (Oven(delay=6), dict(track={0: 2}, disturbances=[1], limits={0: (None, 90)})),
    (Oven(), dict(goal=[60, None, None], memory=ft.Reservoir(4))),
    (Tipping(), {}),
]:
    rehearse(agent := make(ft.Planner, env, **options))
    with event.install_recorder("numba:compiler_lock") as compiling:
        own_loop(agent, seeded(env), 100)
    assert not compiling.buffer, options
"""


def test_a_rehearsal_in_a_new_process_leaves_nothing_to_compile():
    done = subprocess.run(
        [sys.executable, "-c", AFTER_REHEARSING], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr


def test_the_rehearsal_calls_no_reward_function():
    env, calls = Oven(), []
    agent = make(ft.Planner, env, reward=lambda seen, _: calls.append(seen) or seen[:, 0])
    run(agent, env, steps=5, learn=True)
    assert not calls
