"""Saved files: old ones open, damaged ones are refused, and a failed save loses nothing."""

import functools
import io
import json
import os
import pickle
import random
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fewtrial as ft
from fewtrial import archive
from tests.damage import drive, exercise, question, with_damaged_bytes, write_altered
from tests.saved.make import FOLDER, KINDS, cartpole, learn, outputs
from tests.toys import Oven, make, own_loop, saved_state, seeded

every_kind = pytest.mark.parametrize("name", KINDS)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")
AGENTS = [name for name, (kind, _) in KINDS.items() if issubclass(getattr(ft, kind), ft.Agent)]


def saved(name):
    return FOLDER / f"{name}.npz"


def test_every_class_that_loads_has_a_saved_file():
    loadable = {
        name for name in ft.__all__ if name[0].isupper() and hasattr(getattr(ft, name), "from_archive")
    } - {"Agent"}
    assert loadable == {archive.read(path)[0]["kind"] for path in FOLDER.glob("*.npz")}


@every_kind
def test_an_old_file_opens_whole_answers_as_it_did_and_goes_on_learning(name, tmp_path):
    learner, expected = ft.load(saved(name)), json.loads(saved(name).with_suffix(".json").read_text())
    stored = {key: array.tobytes() for key, array in archive.read(saved(name))[1].items()}
    kept = saved_state(learner, tmp_path)
    if isinstance(learner, ft.Planner):
        old, policy = archive.read(saved(name))[1], learner._saved.policy
        assert np.array_equal(policy.gated, old["state.weights"][:, :2])
        assert np.array_equal(policy.scaling, old["state.scaling"])
        assert learner.state.excitation[:2, 0].tolist() == old["state.noise"].tolist()
        del stored["state.weights"], stored["state.scaling"], stored["state.noise"]
    # An agent's trail, its counts and a Planner's table have gained entries. The learner itself is as it was.
    longer = stored.keys() & {"journal.counts", "state.transitions"}
    assert all(kept[key] == stored[key] for key in stored.keys() - longer - {"trail"})
    assert all(kept[key].startswith(stored[key]) for key in longer)
    if name in AGENTS:
        past, before_tape = 8 * learner.layout.past_size, len(kept["trail"]) - 8 * learner.tape_size
        assert kept["trail"][:before_tape].endswith(stored["trail"][len(stored["trail"]) - past :])
    # Another processor's rounding may tip a near tie between actions.
    misses = np.sum(~np.isclose(outputs(learner), expected, atol=1e-6))
    assert misses <= (name in AGENTS)
    learn(learner, 30, seed=1)
    grown = saved_state(learner, tmp_path)
    assert any(grown[key] != stored[key] for key in stored if not key.startswith(("journal.", "trail")))
    assert np.isfinite(outputs(learner)).all()


@pytest.mark.parametrize("path", sorted(FOLDER.glob("pendulum/*.npz")), ids=lambda path: path.stem)
def test_an_old_planner_acts_and_explores_as_it_did(path):
    """Format 1, saved in mid-episode, with other actions and aims. Beside each are the actions that it then took."""
    agent = ft.load(path, **({"reward": lambda seen, _: seen[:, 0]} if path.stem == "reward" else {}))
    t = np.arange(40.0)
    rows = np.c_[np.cos(0.1 * t), np.sin(0.1 * t), np.sin(t**2)]
    actions = [np.ravel(agent.act(row, explore=k % 2 == 1)) for k, row in enumerate(rows)]
    assert actions == pytest.approx(np.array(json.loads(path.with_suffix(".json").read_text())), abs=1e-4)
    assert (
        agent.has_policy != path.stem.startswith("untrained") and len(agent.experience.rewards) == agent.steps
    )
    for row, action, following in zip(rows[:10], actions, rows[1:], strict=False):
        agent.observe(row, action, 0.0, following, False)
    agent.improve(0.01)
    assert agent.has_policy


@pytest.mark.parametrize("name", AGENTS)
@settings(max_examples=3)
@given(stretches=st.lists(st.integers(0, 15), min_size=2, max_size=3), seed=st.integers(0, 99))
def test_a_run_resumed_anywhere_equals_an_unbroken_one(name, stretches, seed, tmp_path):
    unbroken, agent = ft.load(saved(name)), ft.load(saved(name))
    own_loop(unbroken, seeded(cartpole(), seed), sum(stretches))
    env, observation = seeded(cartpole(), seed), None
    for steps in stretches:
        _, observation = own_loop(agent, env, steps, observation)
        agent.save(tmp_path / "no extension")
        agent = ft.load(tmp_path / "no extension")
    assert saved_state(agent, tmp_path) == saved_state(unbroken, tmp_path)


@pytest.mark.parametrize("name", ["AHC", "IGMNRegressor"])
def test_damaged_bytes_are_refused_unless_they_carry_nothing(name, tmp_path):
    rng, path, whole, refused = random.Random(0), tmp_path / "damaged", saved(name).read_bytes(), 0
    expected = saved_state(ft.load(saved(name)), tmp_path)
    for _ in range(150):
        path.write_bytes(with_damaged_bytes(whole, rng))
        try:
            learner = ft.load(path)
        except ValueError as error:
            refused += "damaged" in str(error)
        else:
            assert saved_state(learner, tmp_path) == expected
    assert refused > 100


def refusals(contents, use, count, folder, part=None):
    """How many of so many altered files are refused. `make test-bounds` turns a kernel's stray index into a failure."""
    rng, refused = random.Random(str(sorted(contents[1]))), 0
    for _ in range(count):
        change = write_altered(folder / "altered", *contents, rng, part)
        try:
            learner = ft.load(folder / "altered")
        except ValueError:
            refused += 1
            continue
        try:
            use(learner)
        except Exception as error:
            pytest.fail(f"After a change of {change}: {error!r}")
    return refused


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("upgraded", [False, True])
@every_kind
def test_an_altered_file_with_a_valid_checksum_is_refused_or_harmless(name, upgraded, tmp_path):
    ft.load(saved(name)).save(tmp_path / "upgraded")
    contents = archive.read(tmp_path / "upgraded" if upgraded else saved(name))
    assert refusals(contents, lambda learner: exercise(learner, 5), 8, tmp_path) < 8


@functools.cache
def planner_of(plant):
    env = Oven() if plant == "oven" else cartpole()
    options = {"track": {0: 2}, "disturbances": [1], "limits": {0: (None, 95)}} if plant == "oven" else {}
    agent = make(ft.Planner, env, improves="never", **options)
    rng, (observation, _) = np.random.default_rng(0), env.reset(seed=0)
    for t in range(200):
        action = [50 + 30 * np.sign(np.sin(t**1.5 / 40))] if plant == "oven" else rng.integers(2)
        following, reward, *endings, _ = env.step(action)
        agent.observe(observation, action, reward, following, *endings)
        observation = env.reset()[0] if any(endings) else following
    agent.improve(0.05)
    return agent, env


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("plant", ["oven", "cartpole"])
def test_an_altered_policy_or_model_is_refused_or_harmless(plant, tmp_path):
    agent, env = planner_of(plant)
    agent.save(tmp_path / "agent")
    agent.model().save(tmp_path / "model")
    assert (
        0
        < refusals(archive.read(tmp_path / "agent"), lambda each: drive(each, env), 40, tmp_path, "learned")
        < 40
    )
    assert 0 < refusals(archive.read(tmp_path / "model"), question, 60, tmp_path, "model") < 60


def test_an_old_model_answers_as_it_did():
    expected = json.loads(saved("Model").with_suffix(".json").read_text())
    assert outputs(ft.load(saved("Model"))) == pytest.approx(expected, abs=1e-6)


def test_a_changed_number_fails_the_checksum(tmp_path):
    with np.load(saved("AHC")) as file:
        members = dict(file)
    members["state.weights"][0, 0] += 1e-9
    np.savez(tmp_path / "edited.npz", **members)
    with pytest.raises(ValueError, match="checksum"):
        ft.load(tmp_path / "edited.npz")


class Trap:
    def __reduce__(self):
        return pytest.fail, ("loading ran code from the file",)


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def npz(content, name="metadata.npy", method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as file:
        file.writestr(name, content)
    return buffer.getvalue()


FOREIGN = {
    "empty": (b"", "not a fewtrial file"),
    "text": (b"time,angle\n0,1\n", "not a fewtrial file"),
    "pickle": (pickle.dumps(Trap()), "not a fewtrial file"),
    "pickle in a zip": (npz(npy(np.array(Trap()))), "Object arrays"),
    "other arrays": (npz(npy(np.ones(3)), "x.npy"), "no usable metadata"),
    "other zip": (npz(b"{}", "data"), "not a fewtrial file"),
    "bzip2": (npz(npy("{}"), method=zipfile.ZIP_BZIP2), "another method"),
    "vast shape": (npz(npy(np.ones(1)).replace(b"(1,), }" + b" " * 15, b"(%d,), }" % 10**15)), "damaged"),
    "deep JSON": (npz(npy("[" * 10**5)), "damaged"),
    "newer": (npz(npy('{"format_version": 3}')), "newer format version 3"),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_foreign_file_is_refused_and_runs_no_code(kind, tmp_path):
    content, message = FOREIGN[kind]
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        ft.load(tmp_path / "file")


@pytest.mark.parametrize("kind", ["train", "Tanks", "__class__", "Agent"])
def test_a_file_cannot_name_anything_but_a_learner(kind, tmp_path):
    archive.write(tmp_path / "file", kind, *archive.read(saved("AHC")))
    with pytest.raises(ValueError, match=r"unknown kind|abstract"):
        ft.load(tmp_path / "file")


@posix_only
def test_a_pipe_is_neither_waited_for_nor_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for call in (ft.load, ft.load(saved("AHC")).save):
        with pytest.raises(OSError, match="not a file"):
            call(tmp_path / "pipe")


def test_size_limits_hold_for_loading_and_saving(tmp_path, monkeypatch):
    agent = ft.load(saved("AHC"))
    agent.notes["essay"] = "x" * archive.MAX_METADATA
    with pytest.raises(ValueError, match="limit"):
        agent.save(tmp_path / "agent")
    monkeypatch.setattr(archive, "MAX_BYTES", 1000)
    monkeypatch.setattr(archive, "MAX_METADATA", 1000)
    for call in (lambda: ft.load(saved("AHC")), lambda: agent.save(tmp_path / "agent")):
        with pytest.raises(ValueError, match=r"limit .* GiB"):
            call()
    assert not list(tmp_path.iterdir())


SAVE_PAST_A_LIMIT = """
import resource, signal, sys, numpy as np
from fewtrial import archive
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
archive.write(sys.argv[1], "AHC", {}, {"noise": np.random.default_rng(0).random(100_000)})
"""


@posix_only
@pytest.mark.parametrize("killed", [False, True], ids=["full disk", "kill"])
def test_a_save_that_stops_halfway_leaves_the_earlier_file(killed, tmp_path):
    """A limit on file size makes the write fail, or ends the process in the middle of it."""
    path, earlier = tmp_path / "agent", saved("AHC").read_bytes()
    path.write_bytes(earlier)
    command = [sys.executable, "-B", "-c", SAVE_PAST_A_LIMIT, path, "SIG_DFL" if killed else "SIG_IGN"]
    result = subprocess.run(command, capture_output=True, check=False)
    assert result.returncode == -signal.SIGXFSZ if killed else b"OSError" in result.stderr
    assert path.read_bytes() == earlier
    assert len(list(tmp_path.glob(".*.part"))) == killed


@posix_only
def test_saving_follows_a_link_and_keeps_the_files_mode(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    ft.load(saved("AHC")).save(tmp_path / "link")
    assert ft.load(tmp_path / "real").steps == 1005
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
