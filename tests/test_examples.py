"""Each example runs as a script would, and achieves what it sets out to show."""

import runpy
import struct
from pathlib import Path

import pytest
from tensorboardX.proto.event_pb2 import Event

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs an example, and returns what each of its lines printed after the last colon, and its variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(name):
        variables = runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return [line.rpartition(": ")[2] for line in capsys.readouterr().out.splitlines()], variables

    return run


def test_own_plant_is_learned(run):
    assert float(run("own_plant.py")[0][-1]) > 23


def test_own_loop_swings_the_pendulum_up(run):
    assert float(run("own_loop.py")[0][-1]) > -300


def test_a_controller_learned_by_watching_beats_the_pid(run):
    pid, learned = map(float, run("start_from_pid.py")[0])
    assert learned > pid > 20


def test_optuna_finds_settings_that_balance_on_fresh_seeds(run):
    printed, variables = run("tune_with_optuna.py")
    assert len({trial.value for trial in variables["study"].trials}) > 5
    assert float(printed[-1]) < 150


def test_tensorboard_gets_the_return_of_each_episode(run, tmp_path):
    _, variables = run("log_to_tensorboard.py")
    content, logged = next(tmp_path.glob("runs/pendulum/events*")).read_bytes(), {}
    while content:  # records of a length, its checksum, an event, and its checksum
        (length,) = struct.unpack_from("<Q", content)
        event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
        for value in event.summary.value:
            if value.tag == "return/training":
                logged[event.step] = value.simple_value
    assert logged == pytest.approx(dict(zip((200, 400), variables["report"].returns, strict=True)))
