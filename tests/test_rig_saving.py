"""What a run saves, when, and what it leaves alone."""

import errno
import json
import signal
import tempfile
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import fewtrial as ft
from fewtrial import archive
from fewtrial.cli import main
from tests.test_rig_run import Bench, Lag, run, storing
from tests.test_rig_safety import Switch
from tests.toys import make


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_what_is_learned_reaches_the_disk_during_the_run_and_a_slow_disk_holds_up_no_step(monkeypatch):
    env, release, on_disk, write = Lag(), threading.Event(), [], archive.write
    monkeypatch.setattr(archive, "write", lambda *given: release.wait(20) and write(*given))

    def hook(*_):
        if len(env.applied) == 30:
            assert not Path("agent").exists()
            release.set()
        if Path("agent").exists():
            on_disk.append(ft.load("agent").steps)
            raise StopIteration

    with pytest.raises(StopIteration):
        run(storing(env), env, learn=True, override=hook, checkpoint="agent", seconds=20)
    assert 0 < on_disk[0] < ft.load("agent").steps == len(env.applied) - 1


def test_the_last_steps_are_saved_while_the_rig_takes_its_time_to_prepare():
    class Waiting(Lag):
        def reset(self, **options):
            deadline = time.monotonic() + 20
            while self.applied and not (Path("agent").exists() and ft.load("agent").steps == 3):
                assert time.monotonic() < deadline
                time.sleep(0.05)
            return super().reset(**options)

    run(storing(Lag()), Waiting(), learn=True, episode_steps=3, episodes=2, checkpoint="agent")


def test_a_second_ctrl_c_does_not_cut_the_last_save_short(monkeypatch):
    env, write = Lag(lambda _: signal.raise_signal(signal.SIGINT)), archive.write

    def interrupted(*given):
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler and not pressed:
            pressed.append(time.sleep(0.1))
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.1)
        write(*given)

    pressed = []
    monkeypatch.setattr(archive, "write", interrupted)
    with pytest.raises(KeyboardInterrupt) as caught:
        run(agent := storing(env), env, learn=True, checkpoint="agent")
    assert pressed and ft.load("agent").steps == agent.steps > 0 and caught.value.report.saved


def test_after_a_failed_write_the_run_goes_on_and_the_agent_is_saved_elsewhere(folder, monkeypatch):
    def full(path, *given):
        if Path(path).resolve().parent == folder.resolve():
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, *given)

    write = archive.write
    monkeypatch.setattr(archive, "write", full)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    with pytest.warns(UserWarning, match="try again"), pytest.raises(OSError, match="No space") as caught:
        run(storing(Lag()), Lag(), learn=True, steps=20, checkpoint="agent")
    (spare,) = folder.glob("fewtrial-*/agent")
    assert ft.load(spare).steps == 20 and str(spare) in caught.value.__notes__[0]
    assert caught.value.report.saved is None


def test_each_replaced_file_is_kept():
    agent, earlier = storing(Lag()), []
    agent.save("agent.npz")
    for number in (1, 2):
        earlier.append(Path("agent.npz").read_bytes())
        report = run(agent, Lag(), learn=True, steps=5, checkpoint="agent.npz")
        assert report.kept == Path(f"agent.before-{number}.npz") and report.kept.name in str(report)
    assert [path.read_bytes() for path in sorted(Path().glob("*.before-*"))] == earlier


@pytest.mark.parametrize("learn", [False, True])
def test_a_run_that_fails_at_once_changes_nothing(learn, folder):
    Path("better").write_text("precious")
    agent = storing(Lag())
    signals = agent.signals
    with pytest.raises(ValueError, match="failure"):
        run(agent, Switch(pushes=3), learn=learn, limits=(-0.5, 0.5), checkpoint="better")
    assert [path.read_text() for path in folder.iterdir()] == ["precious"] and agent.signals == signals


def test_the_period_that_was_learned_at_is_saved_and_held_to():
    run(storing(Bench()), Bench(), period=0.02, learn=True, steps=10, checkpoint="agent")
    assert ft.load("agent").signals.period == 0.02
    with pytest.raises(ValueError, match=r"0\.02 s"):
        run(ft.load("agent"), Bench(), period=0.04, steps=1)
    run(controlling := storing(Bench()), Bench(), steps=1)
    assert controlling.signals.period is None
    run(hurried := storing(env := gym.make("Pendulum-v1")), env, learn=True, steps=2)
    assert hurried.signals.period == env.unwrapped.dt


@pytest.mark.parametrize("learn", [[], ["--learn"]])
def test_limits_stay_with_the_agent_until_others_are_given(learn, capfd):
    def command(*flags):
        common = ["--safe-action", "0", "--period", "0.05", "--steps", "1", "--timeout", "20", "--json"]
        assert main(["run", "agent", "Pendulum-v1", *common, *flags]) == 0
        result = json.loads(capfd.readouterr().out)
        return np.ravel(result["limits"]).tolist(), result["out"]

    ft.train(agent := make(ft.Planner, env := gym.make("Pendulum-v1")), env, 100, seed=0)
    agent.save("agent")
    assert command(*learn, "--limit", "-0.25:0.5") == ([-0.25, 0.5], "agent")
    assert command() == command("--limit", "-0.25:0.5") == ([-0.25, 0.5], None)
    header = ft.export_c(ft.load("agent"), "agent.h").path.read_text()
    assert "-0.25 to 0.5" in header and ("AGENT_PERIOD" in header) == bool(learn)
    assert command("--limit=-inf:inf") == ([-2, 2], "agent")
