import csv
import os
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

import fewtrial as ft
from tests.toys import Tipping, make, saved_state


def balance(**options):
    return gym.make("fewtrial/CartPoleBalance-v0", **options)


both_loops = pytest.mark.parametrize(
    "new_env", [balance, lambda: gym.Wrapper(balance())], ids=["compiled", "python"]
)


@pytest.mark.parametrize("steps", [0, 1, 137])
def test_the_budget_is_exact_and_wrappers_are_kept(steps):
    taken = []
    env = gym.wrappers.TransformReward(balance(), lambda reward: taken.append(reward) or 2.0)
    report = ft.train(make(ft.IBRL3, env), env, steps, seed=0)
    assert len(taken) == report.steps == steps
    assert report.returns.tolist() == (2 * report.lengths).tolist()
    assert len(report.returns) == taken.count(-1.0)


def test_a_subclass_of_a_plant_keeps_its_own_step():
    class Generous(type(balance().unwrapped)):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, 5.0, *rest

    report = ft.train(make(ft.IBRL3, Generous()), Generous(), episodes=3, seed=0)
    assert report.returns.tolist() == (5 * report.lengths).tolist()


def test_long_compiled_runs_equal_python_ones_as_arrays_grow(tmp_path):
    states = []
    for env in (balance(case=3), gym.Wrapper(balance(case=3))):
        ft.train(agent := make(ft.IBRL3, env, rho=0.01), env, 15_000, seed=1)
        states.append(saved_state(agent, tmp_path))
    assert agent.n_instances > 2048
    assert states[0] == states[1]


@both_loops
def test_stops_at_the_first_episode_that_meets_the_target(new_env):
    env = gym.wrappers.TimeLimit(new_env(), 100)
    report = ft.train(make(ft.IBRL3, env), env, 10**6, seed=0, target_return=0)
    assert report.stopped_by == "target"
    assert report.returns.tolist() == [-1] * (len(report.returns) - 1) + [0]
    assert (report.lengths[-1], report.steps) == (100, report.lengths.sum())
    report = ft.train(make(ft.IBRL3, env), env, 10**6, seed=0, target_return=0, target_window=3)
    assert report.returns[-4:].tolist() == [-1, 0, 0, 0]


@both_loops
def test_callbacks_and_the_log_see_every_episode(new_env, tmp_path):
    env, seen = new_env(), []
    agent = make(ft.IBRL3, env)
    for last in (3, 5):
        callbacks = [lambda _, episode: seen.append(episode), lambda _, episode, n=last: episode.number == n]
        report = ft.train(agent, env, 10**6, seed=last, callbacks=callbacks, log=tmp_path / "log.csv")
    assert report.stopped_by == "callback"
    assert [each.total_steps for each in seen] == np.cumsum(agent.lengths).tolist()
    with open(tmp_path / "log.csv") as file:
        rows = [
            (int(row["episode"]), int(row["length"]), float(row["return"])) for row in csv.DictReader(file)
        ]
    assert rows == list(zip(range(1, 6), agent.lengths, agent.returns, strict=True))


@both_loops
def test_checkpoints_are_written_on_the_way_and_at_the_end(new_env, tmp_path):
    env, path, saved = new_env(), tmp_path / "agent", set()

    def look(*_):
        saved.add(ft.load(path).steps if path.exists() else None)

    ft.train(make(ft.IBRL3, env), env, 130, seed=0, checkpoint=path, checkpoint_every=50, callbacks=[look])
    assert saved - {None} == {50, 100}
    assert ft.load(path).steps == 130


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_an_interrupt_or_an_error_saves(error, tmp_path):
    env = Tipping()
    agent = make(ft.IBRL3, env)

    def fail(reward):
        if agent.steps == 40:
            raise error
        return reward

    with pytest.raises(error):
        ft.train(agent, gym.wrappers.TransformReward(env, fail), 100, checkpoint=tmp_path / "agent")
    assert ft.load(tmp_path / "agent").steps == 40


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (gym.make_vec("CartPole-v1", 2), {}, "vector environment"),
        ("CartPole-v1", {}, "gymnasium.make"),
        (Tipping(), {}, "built for observations"),
        (balance(), {"steps": -1}, "steps must be"),
        (balance(), {"steps": None}, "budget"),
        (balance(), {"checkpoint": "no such folder/agent"}, "does not exist"),
    ],
)
def test_mistakes_are_refused_before_any_step(env, options, message):
    agent = make(ft.IBRL3, balance())
    with pytest.raises((TypeError, ValueError, OSError), match=message):
        ft.train(agent, env, **{"steps": 5} | options)
    assert agent.steps == 0


def test_evaluation_caps_an_endless_episode_and_seeds_each_one():
    class Endless(Tipping):
        def reset(self, *, seed=None, options=None):
            self.first = seed
            return np.zeros(2), {}

        def step(self, action):
            return np.zeros(2), self.first, False, False, {}

    agent = make(ft.IBRL3, Endless)
    with pytest.warns(UserWarning, match="cut at 10,000"):
        assert ft.evaluate(agent, Endless(), 1).lengths.tolist() == [10_000]
    assert ft.evaluate(agent, Endless(), 3, seed=np.int32(7), max_steps=2).returns.tolist() == [14, 16, 18]


def test_a_second_process_compiles_nothing():
    program = """
import gymnasium as gym, fewtrial as ft
from fewtrial.kernels.compiler.jit import on_compile
env = gym.make("fewtrial/CartPoleBalance-v0")
with on_compile(lambda: print("compiling")):
    for kind in (ft.IBRL3, ft.Planner):
        agent = kind(env.observation_space, env.action_space, seed=0)
        ft.train(agent, env, 60, seed=0)
        ft.train(agent, gym.Wrapper(env), 5, seed=0)
print("done")
"""
    for _ in range(2):
        printed = subprocess.run(
            [sys.executable, "-c", program], capture_output=True, check=True, text=True
        ).stdout
    assert printed == "done\n"


def test_an_edited_callee_is_not_run_from_the_cache(tmp_path):
    kernels = tmp_path / "fewtrial" / "kernels"
    (kernels / "compiler").mkdir(parents=True)
    (tmp_path / "fewtrial" / "__init__.py").touch()
    with open(os.path.join(ft.__path__[0], "kernels", "compiler", "jit.py")) as source:
        (kernels / "compiler" / "jit.py").write_text(source.read())
    head = "from fewtrial.kernels.compiler.jit import kernel\n"
    (kernels / "outer.py").write_text(
        f"{head}from fewtrial.kernels.compiler.inner import g\n@kernel\ndef f(): return g()"
    )
    for value in ("1", "22"):
        (kernels / "compiler" / "inner.py").write_text(f"{head}@kernel\ndef g(): return {value}")
        command = [sys.executable, "-c", "from fewtrial.kernels.outer import f; print(f())"]
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        assert subprocess.check_output(command, cwd=tmp_path, env=env, text=True).strip() == value
    assert list((tmp_path / "cache").rglob("outer*.nbc"))


@pytest.mark.parametrize(
    "content",
    [b"time,position,torque\n0,1,2\n", b"episode,total_steps,length,return,terminated,x\n", b"\xff\0"],
)
def test_the_log_of_episodes_is_not_appended_to_another_file(content, tmp_path):
    (log := tmp_path / "log.csv").write_bytes(content)
    agent = make(ft.IBRL3, Tipping())
    with pytest.raises(ValueError, match="other columns"):
        ft.train(agent, Tipping(), 100, log=log)
    assert log.read_bytes() == content and agent.steps == 0


def test_the_log_of_episodes_goes_on_after_a_cut_row_and_a_spreadsheet(tmp_path):
    (log := tmp_path / "log.csv").write_text(
        "\ufeffepisode,total_steps,length,return,terminated\n1,5", "utf-8"
    )
    for _ in range(2):
        ft.train(make(ft.IBRL3, Tipping()), Tipping(), episodes=1, log=log)
    assert [row.count(",") for row in log.read_text("utf-8").splitlines()] == [4, 1, 4, 4]


def test_evaluation_keeps_to_a_long_time_limit_of_the_users_own():
    class Endless(Tipping):
        def step(self, action):
            return self.x, 1.0, False, False, {}

    agent = make(ft.IBRL3, Endless())
    assert ft.evaluate(agent, gym.Wrapper(gym.wrappers.TimeLimit(Endless(), 15_000)), 1).mean == 15_000
