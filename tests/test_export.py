"""Exported headers, compiled and run against the Python agent."""

import functools
import json
import re
import shutil

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import fewtrial as ft
from benchmarks.chip import closed_loop
from benchmarks.chip_avr import AVR_TOOLS, run_on_avr
from benchmarks.chip_builds import CROSS_TOOLS, WARNINGS, HostController, call, run_on_chip
from fewtrial.cli import main
from tests.toys import Tipping, make

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
KINDS = ["Planner", "IBRL3", "IGMNQ"]
MEMORIES = {
    "plain": {},
    "history": {"memory": ft.History(differences=2, actions=2, observations=1), "angles": [0]},
    "reservoir": {"memory": ft.Reservoir(units=8), "angles": {0: 2.5}},
}


def train(kind, env, steps=None, **options):
    agent = make(getattr(ft, kind), env, **options)
    ft.train(agent, env, steps or (100 if kind == "Planner" else 1500), seed=0)
    return agent


@functools.cache
def trained(kind, memory="plain"):
    return train(kind, Tipping(), **MEMORIES[memory])


def build(agent, folder, flags=("-O1",), **options):
    """By force, since C must follow a poor policy too."""
    return HostController(
        ft.export_c(agent, folder / "tip.h", force=True, **options), agent.actions.size, flags
    )


def agreement(compiled, agent, env, flatten=np.ravel):
    """The share of steps at which C follows Python, when random actions are applied in between."""
    same, controller = [], agent.controller()
    env.action_space.seed(0)
    for seed in range(25):
        observation, ended = env.reset(seed=seed)[0], False
        compiled.reset()
        controller.reset()
        while not ended:
            ours, theirs = compiled.act(flatten(observation)), controller.act(observation)
            assert np.all((agent.actions.low <= ours) & (ours <= agent.actions.high))
            same.append(np.allclose(ours, np.ravel(theirs), atol=2e-3))
            applied = env.action_space.sample()
            compiled.library.applied(np.ravel(applied).astype(np.float32).ctypes)
            controller.applied(np.ravel(applied))
            observation, _, *endings, _ = env.step(applied)
            ended = any(endings)
    return np.mean(same)


@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize("kind", KINDS)
def test_c_acts_as_python_does(kind, memory, tmp_path):
    agent = trained(kind, memory)
    export = ft.export_c(agent, tmp_path / "tip.h", force=True)
    compiled = HostController(export, 1)
    call("g++", "-x", "c++", *WARNINGS, "-fsyntax-only", "entry.c", folder=compiled.folder)
    assert compiled.library.self_test() == 0 and compiled.library.state_bytes() == export.state_bytes
    assert agreement(compiled, agent, Tipping()) > 0.99
    in_c = np.mean([closed_loop(compiled, agent, Tipping(), seed)[0] for seed in range(10)])
    assert in_c == pytest.approx(ft.evaluate(agent, Tipping(), 10, seed=0).mean, rel=0.01)
    needed = set(call("nm", "-uj", "entry.o", folder=compiled.folder).split())
    libm = {"sincosf", "sinf", "cosf", "expf", "sqrtf", "floorf", "roundf"}
    assert needed <= libm | {"memcpy", "memmove", "memset", "__stack_chk_fail", "_GLOBAL_OFFSET_TABLE_"}


@pytest.mark.parametrize("kind", KINDS)
def test_offsets_odd_units_and_a_constant_column_cost_no_accuracy(kind, tmp_path):
    def convert(x):
        return np.r_[np.float32([x[0] * 1e2 + 1e6, x[1] * 1e-12]), 1234.1]

    env = gym.wrappers.TransformObservation(Tipping(), convert, spaces.Box(-np.inf, np.inf, (3,), np.float64))
    agent = train(kind, env)
    compiled = build(agent, tmp_path)
    assert compiled.library.self_test() == 0 and agreement(compiled, agent, env) > 0.99


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "space",
    [
        spaces.MultiDiscrete([3, 1, 2], start=[-1, 7, 4]),
        spaces.Box(np.array([[-0.1, 2], [0, 1]]), np.array([[0.1, 2], [1e3, 1.3]]), dtype=np.float64),
        spaces.Box(-3, 3, (1,), np.int64),
    ],
)
def test_any_actions_and_structured_observations(kind, space, tmp_path):
    middle = (np.ravel(space.low)[0] + np.ravel(space.high)[0]) / 2 if isinstance(space, spaces.Box) else 0
    env = gym.wrappers.TransformAction(Tipping(), lambda action: int(np.ravel(action)[0] > middle), space)
    both = spaces.Dict(side=spaces.Discrete(2, start=-1), x=Tipping.observation_space)
    env = gym.wrappers.TransformObservation(env, lambda x: {"side": -int(x[0] < 0), "x": x}, both)
    agent = train(kind, env, 50 if kind == "Planner" else 400)
    compiled = build(agent, tmp_path, safe_action=agent.actions.low)
    assert compiled.library.self_test() == 0
    assert agreement(compiled, agent, env, lambda seen: [seen["side"], *seen["x"]]) > 0.98


@pytest.mark.parametrize("kind", KINDS)
def test_broken_input_gives_the_safe_action_and_a_fresh_memory(kind, tmp_path):
    compiled = build(trained(kind, "reservoir"), tmp_path, ("-O2", "-ffast-math"), safe_action=1)
    episode = np.random.default_rng(0).normal(0, 0.3, (20, 2))
    fresh = [compiled.act(row).item() for row in episode]
    for broken in (np.nan, np.inf, -3e38):
        assert compiled.act([0.1, broken]) == compiled.act([broken, -0.1]) == 1
        assert [compiled.act(row).item() for row in episode] == fresh
    assert {compiled.act(row).item() for row in episode * 1e29} <= {0, 1}


def test_limits_saved_with_the_agent_clip_its_actions_without_rescaling_them(tmp_path):
    env = gym.make("Pendulum-v1")
    agent = train("Planner", env, memory=ft.History())
    agent.signals = agent.signals.with_action_limits([-0.5], [1.25])
    agent.save(tmp_path / "agent")
    compiled, rng = build(ft.load(tmp_path / "agent"), tmp_path), np.random.default_rng(0)
    assert compiled.library.self_test() == 0 and "from -0.5 to 1.25" in (tmp_path / "tip.h").read_text()
    free = []
    for row in rng.normal(size=(100, 3)):
        compiled.reset()
        free.append(agent.controller().act(row).item())
        assert compiled.act(row).item() == pytest.approx(np.clip(free[-1], -0.5, 1.25), abs=2e-3)
    assert min(free) < -0.5 and max(free) > 1.25


def test_the_self_test_notices_a_changed_policy(tmp_path):
    export = ft.export_c(trained("Planner"), tmp_path / "tip.h")
    export.path.write_text(re.sub(r"(gain\[2\] \w+) = \{.*\}", r"\1 = {0}", export.path.read_text()))
    assert HostController(export, 1).library.self_test() > 0


def test_any_names_give_harmless_c_and_headers_share_a_program(tmp_path):
    agent = train("IBRL3", Tipping(), 200)
    agent.signals = agent.signals.labelled(
        ["*/ #error /* \\", "θ??/\n#error\x00{{ name }}*"], ["*\\\n/ #error"]
    )
    files = {"my pend.v2.h": "my_pend_v2", "3-link.h": "controller_3_link", "摆.h": "controller"}
    files |= {"float.h": "float", "_x__é;.h": "x_e", "*??(.int": "controller"}
    for number, (file, name) in enumerate(files.items()):
        assert ft.export_c(agent, tmp_path / file).name == name
        shutil.copy(tmp_path / file, tmp_path / f"{number}.h")
    includes = "".join(f'#include "{number}.h"\n' for number in range(len(files)))
    tests = " + ".join(f"{name}_self_test()" for name in files.values())
    (tmp_path / "main.c").write_text(f"{includes}int main(void) {{ return {tests}; }}\n")
    (tmp_path / "unused.c").write_text(includes)
    call("gcc", "-std=c99", *WARNINGS, "main.c", "unused.c", "-lm", folder=tmp_path)
    assert call("./a.out", folder=tmp_path) == ""


def test_what_cannot_be_exported_leaves_no_file(tmp_path):
    for kind in KINDS:
        with pytest.raises(ValueError, match="before exporting"):
            ft.export_c(make(getattr(ft, kind), Tipping()), tmp_path / "x.h")
    with pytest.raises(TypeError, match="Planner, IBRL3 or IGMNQ"):
        ft.export_c("agent.npz", tmp_path / "x.h")
    with pytest.raises(ValueError, match="safe_action"):
        ft.export_c(trained("IBRL3"), tmp_path / "x.h", safe_action=0.5)
    assert not any(tmp_path.iterdir())


def driven_between(low, high):
    space = spaces.Box(low, high, (1,), np.int64)
    return gym.wrappers.TransformAction(Tipping(), lambda action: int(action[0] > (low + high) / 2), space)


def test_a_planner_that_never_improved_is_refused(tmp_path):
    agent = train("Planner", Tipping(), improves="never")
    with pytest.raises(ValueError, match="never improved"):
        ft.export_c(agent, tmp_path / "x.h")
    agent.improve(0.1)
    assert ft.export_c(agent, tmp_path / "x.h").path.exists()


@pytest.mark.parametrize(("low", "high", "safe"), [(1000, 2000, 1500), (30, 80, 0), (-80, -30, 0)])
def test_limits_that_leave_out_zero_need_a_safe_action(low, high, safe, tmp_path):
    agent = train("IBRL3", driven_between(low, high), 200)
    for wrong in (None, 3000):
        with pytest.raises(ValueError, match="safe_action"):
            ft.export_c(agent, tmp_path / "tip.h", safe_action=wrong)
    assert not any(tmp_path.iterdir())
    export = ft.export_c(agent, tmp_path / "tip.h", safe_action=safe)
    stated = f"from {low} to {high}; safe action {safe}"
    assert stated in str(export) and stated in export.path.read_text()
    assert HostController(export, 1).act([np.nan, 0]) == safe


def test_the_command_prints_the_size_and_spares_the_agent(tmp_path, capfd):
    trained("Planner").save(file := str(tmp_path / "agent"))
    assert main(["export", file, "--out", str(tmp_path / "tip.h"), "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["table_bytes"] > 0
    assert "int tip_act(tip_state *" in (tmp_path / "tip.h").read_text()
    assert main(["export", file, "--out", file]) == 2 and ft.load(file).steps == 100


@pytest.mark.skipif(
    not all(map(shutil.which, CROSS_TOOLS)),
    reason="the Cortex-M4F test needs gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm",
)
@pytest.mark.parametrize(
    ("kind", "memory"), [*((kind, "history") for kind in KINDS), ("Planner", "reservoir")]
)
def test_an_emulated_cortex_m4f_takes_the_same_actions(kind, memory, tmp_path):
    agent = trained(kind, memory)
    export = ft.export_c(agent, tmp_path / "tip.h", force=True)
    _, observations = closed_loop(HostController(export, 1), agent, Tipping(), 0)
    controller = agent.controller()
    run = run_on_chip(export, observations, 1)
    assert run.self_test == 0 and run.actions.ravel().tolist() == [controller.act(x) for x in observations]
    assert 1000 <= run.calibration <= 1003 and run.flash > export.table_bytes and run.ram > export.state_bytes
    if kind == "Planner":
        assert run.instructions.max() <= 2000 and run.flash <= 8000 and run.ram <= 256


needs_avr = pytest.mark.skipif(
    not all(map(shutil.which, AVR_TOOLS)), reason="needs gcc-avr, avr-libc, arduino-core-avr and simavr"
)


@needs_avr
@pytest.mark.parametrize(
    ("kind", "memory"),
    [*((kind, "history") for kind in KINDS), ("Planner", "reservoir"), ("Planner", "whole")],
)
def test_an_emulated_avr_takes_the_same_actions_from_tables_in_flash(kind, memory, tmp_path):
    env = driven_between(-3, 3) if memory == "whole" else Tipping()
    agent = train(kind, env) if memory == "whole" else trained(kind, memory)
    export = ft.export_c(agent, tmp_path / "tip.h", force=True)
    observations = closed_loop(HostController(export, 1), agent, env, 0)[1][:12]
    controller = agent.controller()
    run = run_on_avr(
        export, [*observations, [np.nan, 0]], 1, "atmega2560" if kind == "IGMNQ" else "atmega328p"
    )
    assert kind != "IGMNQ" or export.table_bytes > 2**15  # more than one array holds
    assert run.actions.ravel().tolist() == [*np.ravel([controller.act(x) for x in observations]), 0]
    assert run.self_test == 0 and run.variables == export.state_bytes and run.flash > export.table_bytes
    assert abs(run.calibration - 10_000) < 100 and run.ram < 1024


@needs_avr
def test_tables_beyond_an_avrs_reach_say_so(tmp_path):
    agent = train("IBRL3", Tipping(), 6000, rho=0.001, memory=ft.History(observations=8))
    export = ft.export_c(agent, tmp_path / "tip.h")
    assert "too large for an AVR" in str(export)
    with pytest.raises(RuntimeError, match="too large for an AVR"):
        run_on_avr(export, np.zeros((1, 2)), 1)
