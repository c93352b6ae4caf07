"""The command line: train, evaluate, and what all commands share."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import pytest
from PIL import Image

import fewtrial as ft
from fewtrial.cli import app, main
from tests.toys import make, saved_state

BALANCE = "fewtrial/CartPoleBalance-v0"
QUICK = "--agent ibrl3 --steps 300 --eval-episodes 1"
PLANT = """
import os
import gymnasium as gym
from tests.toys import Tipping

class Chatty(Tipping):
    def __init__(self, breaks_at=None):
        self.left = breaks_at or 10**9
        print("hello from Python")
        os.write(1, b"hello from C")

    def step(self, action):
        self.left -= 1
        1 / self.left
        return super().step(action)

class OldStep(Tipping):
    def step(self, action):
        return super().step(action)[:4]

NoSpaces = lambda: gym.Env()
NotAPlant = dict
if "Chatty-v0" not in gym.registry:
    gym.register("Chatty-v0", Chatty)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("chatty_plant.py").write_text(PLANT)
    yield tmp_path
    gym.registry.pop("Chatty-v0", None)
    sys.modules.pop("chatty_plant", None)


@pytest.fixture
def ask(capfd):
    def ask(line):
        assert main([*line.split(), "--json"]) == 0
        return json.loads(capfd.readouterr().out)

    return ask


def test_train_gives_the_agent_and_score_of_the_python_calls(ask, folder):
    flags = "--seed 3 --set rho=0.5 --memory history:actions=1 --angles 2 --env-option case=2"
    answer = ask(f"train {BALANCE} {QUICK} {flags} --log log.csv")
    env = gym.make(BALANCE, case=2)
    agent = make(ft.IBRL3, env, seed=3, rho=0.5, memory=ft.History(actions=1), angles=[2])
    report = ft.train(agent, env, 300, seed=3)
    assert saved_state(ft.load(answer["file"]), folder) == saved_state(agent, folder)
    assert len(Path("log.csv").read_text().splitlines()) == 1 + len(report.returns)
    # The case is remembered, and can be overridden.
    lengths = ft.evaluate(agent, env, 4, seed=7).lengths.tolist()
    line = f"evaluate {answer['file']} {BALANCE} --episodes 4 --seed 7"
    assert ask(line)["lengths"] == lengths != ask(f"{line} --env-option case=1")["lengths"]


def test_a_default_name_never_overwrites_an_agent(ask):
    first = Path(ask(f"train CartPole-v1 {QUICK}")["file"])
    content = first.read_bytes()
    second = ask(f"train CartPole-v1 {QUICK} --seed 1")["file"]
    resumed = ask(f"train CartPole-v1 --resume {first} --steps 50 --eval-episodes 0")["file"]
    assert len({str(first), second, resumed}) == 3
    assert first.read_bytes() == content
    assert ft.load(resumed).steps == 350


@pytest.mark.parametrize("env", ["chatty_plant.py:Chatty", "chatty_plant:Chatty-v0"])
def test_json_stays_pure_when_a_users_plant_prints(ask, env):
    assert ask(f"train {env} {QUICK}")["steps"] == 300


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", '"train"'),
        ("train CartPol-v1", "'CartPole-v1'"),
        ("train CartPole-v1 --agent ibrl", "'ibrl3'"),
        ("train CartPole-v1 --stpes 5", "--steps"),
        ("train CartPole-v1 --steps -5", "steps must be"),
        ("train CartPole-v1 --agent ibrl3 --set roh=1", "'rho'"),
        ("train CartPole-v1 --agent ibrl3 --set rho=high", "rho must be"),
        ("train CartPole-v1 --set rho", "NAME=VALUE"),
        ("train CartPole-v1 --memory histroy", "'history'"),
        ("train CartPole-v1 --memory history:action=1", "'actions'"),
        ("train CartPole-v1 --agent ahc --memory history", "no settings"),
        ("train CartPole-v1 --env-option sutton_barto_reward={1}", "can be stored"),
        ("train CartPole-v1 --angles 9", "angles"),
        (f"train {BALANCE} --env-option cas=2", "'case'"),
        ("train CartPole-v1 --out missing/a.npz", "does not exist"),
        ("train CartPole-v1 --out a --log a", "twice"),
        ("train chatty_plant.py", "which class"),
        ("train chatty_plant.py:Chaty", "'Chatty'"),
        ("train chatty_plant.py:NotAPlant", "gymnasium.Env"),
        ("train chatty_plant.py:NoSpaces", "Gymnasium's API"),
        ("fit a --state x --action u --period 1 --goal x=1,x=2 --out b", "'x' twice"),
        ("sweep CartPole-v1 --set a=1 --set a.b=2", "Unknown setting 'a'"),
        ("train missing.py:Plant", "No such file"),
        ("train missing:Plant-v0", "Cannot import"),
        ("evaluate chatty_plant.py CartPole-v1", "not a fewtrial file"),
        ("reproduce tabel1", "'table1'"),
        ("reproduce table1 --out a.bmp", "picture format"),
        ("sweep", "at least one environment"),
        ("sweep CartPole-v1 Pendulm-v1", "'Pendulum-v1'"),
        ("sweep CartPole-v1 --agent ibrl3,planer", "'planner'"),
        ("sweep CartPole-v1 --agent ibrl3 --set rh=0.2,0.3", "'rho'"),
        ("sweep CartPole-v1 --agent ibrl3 --set rho=0.2,7", "rho must be"),
        ("sweep CartPole-v1 --seeds 0", "seeds must be"),
        ("sweep Pendulum-v1 --until-solved", "give a threshold"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing_behind(line, message, capfd, folder):
    assert main([*line.split(), "--json"]) == 2
    out, error = capfd.readouterr()
    assert out == ""
    assert error.startswith("Error: ") and error.count("\n") == 1 and message in error
    assert [path.name for path in folder.iterdir() if path.name != "__pycache__"] == ["chatty_plant.py"]


def test_a_fault_in_a_users_plant_is_located_and_the_agent_is_kept(capfd):
    assert main(f"train chatty_plant.py:Chatty {QUICK} --env-option breaks_at=100 --out a".split()) == 2
    error = capfd.readouterr().err
    assert "ZeroDivisionError" in error and "chatty_plant.py, line 14" in error and "saved to a." in error
    assert ft.load("a").steps == 99


def test_a_plant_with_the_old_api_is_the_users_mistake(capfd):
    assert main(f"train chatty_plant.py:OldStep {QUICK}".split()) == 2
    error = capfd.readouterr().err
    assert "Warning: Core environment" in error and "does not follow Gymnasium's API" in error


def test_fit_reads_the_log_that_run_writes_of_a_discrete_plant(ask):
    ask("train CartPole-v1 --agent ibrl3 --steps 50 --eval-episodes 0 --out a")
    ask("run a CartPole-v1 --safe-action 0 --period 0.001 --steps 150 --seed 0 --log log.csv")
    flags = (
        "--state position,velocity,angle,angular_velocity --period 0.02 --failure failure --discrete --out b"
    )
    line = ["fit", "log.csv", "--action", "push (0 left, 1 right)", "--time", "", "--effort", "0.1"]
    assert main([*line, *flags.split()]) == 0
    assert ft.load("b").action_space == gym.spaces.Discrete(2)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_saves_and_exits(number, status):
    line = "train CartPole-v1 --agent ibrl3 --steps 1000000000 --out a --log log.csv"
    with subprocess.Popen(
        [sys.executable, "-m", "fewtrial", *line.split()],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
    ) as process:
        while process.poll() is None and not (
            Path("log.csv").exists() and "\n3," in Path("log.csv").read_text()
        ):
            time.sleep(0.02)
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == status
    assert ft.load("a").episodes >= 3


def test_help_and_train_import_nothing_slow():
    commands = [name for name in app if not name.startswith("-")]
    script = f"""
import sys
from fewtrial.cli import main
slow = {{"numba", "sklearn", "matplotlib", "joblib", "polars", "scipy.stats", "jinja2", "PIL"}}
for command in [[], *([name] for name in {commands})]:
    assert main([*command, "--help"]) == 0
    assert not slow & set(sys.modules), (command, slow & set(sys.modules))
assert main("train CartPole-v1 --steps 60 --eval-episodes 1".split()) == 0
assert slow & set(sys.modules) == {{"numba"}}, slow & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Trained planner" in done.stdout


def test_evaluate_films_an_episode_at_its_true_speed(ask):
    file = ask(f"train {BALANCE} {QUICK}")["file"]
    steps = ask(f"evaluate {file} {BALANCE} --episodes 1 --max-steps 25 --gif a.gif")["lengths"][0]
    with Image.open("a.gif") as film:
        durations = [film.seek(i) or film.info["duration"] for i in range(film.n_frames)]
    assert len(durations) > steps / 2
    assert sum(durations) == 20 * steps + 800  # the last frame is held


def test_evaluate_opens_a_window_or_says_why_not(ask, monkeypatch, capfd):
    import pygame

    line = f"evaluate {ask(f'train {BALANCE} {QUICK}')['file']} {BALANCE} --window --max-steps 3"
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    if sys.platform == "linux":
        assert main(line.split()) == 2
        assert "no display" in capfd.readouterr().err
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    shown = []
    monkeypatch.setattr(pygame.display, "flip", lambda: shown.append(pygame.display.get_surface().get_size()))
    assert ask(line)["lengths"] == [3]
    assert shown == [(480, 320)] * 4
    monkeypatch.setattr(pygame.display, "flip", lambda: pygame.event.post(pygame.event.Event(pygame.QUIT)))
    assert main(line.split()) == 130
