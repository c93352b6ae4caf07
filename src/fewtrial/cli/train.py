"""`fewtrial train`."""

import re
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

import fewtrial as ft
from fewtrial.cli import flags
from fewtrial.cli.evaluate import describe_score
from fewtrial.cli.output import Output, warnings_except
from fewtrial.experiments.agents import AGENTS, agent_name, make_agent, parse_settings
from fewtrial.experiments.environments import find_env, make_env
from fewtrial.experiments.store import to_json
from fewtrial.options import whole
from fewtrial.report.labels import has_names, signals_of

if TYPE_CHECKING:
    from fewtrial.agents.base import Agent


def train(
    env: flags.Env,
    /,
    *,
    agent: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    out: Path | None = None,
    resume: Path | None = None,
    settings: flags.Settings = (),
    memory: flags.Memory = None,
    angles: flags.Angles = None,
    env_options: flags.EnvOptions = (),
    target_return: float | None = None,
    log: Path | None = None,
    checkpoint_every: int | None = None,
    eval_episodes: int = 20,
    json: flags.Json = False,
) -> Output:
    """Learn a controller, evaluate it and save it. Ctrl-C saves what has been learned so far.

    Args:
        agent: planner (the default), ibrl3, igmn-q, boxes, ahc or cart.
        steps: How many steps to take. The default is 1,000 for the planner, and more for the others.
        seed: Fixes the agent's and the environment's randomness. The default is 0.
        out: Where to save the agent. The default is a name that no file has yet.
        resume: Go on training this saved agent.
        target_return: Stop after an episode with at least this return.
        log: A CSV file to which each episode is appended.
        checkpoint_every: Also save every so many steps.
        eval_episodes: How many episodes to evaluate on afterwards; 0 for none.
    """
    name = agent_name(agent or "planner")
    options = flags.agent_settings(settings, memory, angles)
    whole("--eval-episodes", eval_episodes)
    flags.require_distinct(log, out, resume)
    with ExitStack() as stack:
        if resume is None:
            plant = stack.enter_context(make_env(env, plant_options := parse_settings(env_options)))
            learner = make_agent(name, plant, options, seed := seed or 0)
            default = Path(re.sub(r"[^\w.]+", "-", f"{find_env(env).name}-{name}.npz").lower())
        else:
            learner, name = _resumed(resume, agent, options)
            plant_options = flags.env_options_for(learner, env, env_options)
            plant = stack.enter_context(make_env(env, plant_options))
            default = resume
            if seed is None:  # other starts than those of the earlier training
                seed = int(np.random.SeedSequence([learner.seed, learner.steps]).generate_state(1)[0])
        _note_plant(learner, plant, env, plant_options)
        path = stack.enter_context(flags.output_path(out, default))
        budget = AGENTS[name].steps if steps is None else steps
        before, verdict = _stamp(path), None
        printed = stack.enter_context(warnings_except())
        try:
            report = ft.train(
                learner,
                plant,
                budget,
                seed=seed,
                target_return=target_return,
                log=log,
                checkpoint=path,
                checkpoint_every=checkpoint_every,
                progress=True,
            )
            if hasattr(learner, "verdict"):
                verdict = learner.verdict()
                printed += verdict.reasons
                learner.save(path)
            score = ft.evaluate(learner, plant, eval_episodes) if eval_episodes else None
        except BaseException as error:
            if _stamp(path) != before:
                error.add_note(f"The agent was saved to {path}.")
            raise
    data = {"env": env, "env_options": plant_options, "agent": name, "seed": seed, "file": path}
    return _output(data, learner, report, score, verdict)


def _resumed(path: Path, asked: str | None, options: dict[str, Any]) -> tuple["Agent", str]:
    learner = flags.load_agent(path)
    name = agent_name(type(learner).__name__)
    if asked is not None and agent_name(asked) != name:
        raise ValueError(f"--agent is {asked}, but {path} holds {name}")
    if options:
        raise ValueError(f"A resumed agent keeps its settings; leave out {', '.join(options)}")
    return learner, name


def _note_plant(learner: "Agent", plant: gym.Env[Any, Any], env: str, options: dict[str, Any]) -> None:
    """Save with the agent what `evaluate`, `report` and `export` want to know about its plant."""
    found = signals_of(learner, plant)
    named = learner.signals if has_names(learner) else found
    learner.signals = named.at_period(learner.signals.period or found.period)
    kept = {name: value for name, value in options.items() if name != "render_mode"}
    to_json(kept)  # refuses now what could not be saved later
    learner.notes |= {"env": env, "env_options": kept}


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_size) if path.exists() else None


def _output(data: dict[str, Any], learner: "Agent", report: Any, score: Any, verdict: Any) -> Output:
    data |= {
        "steps": report.steps,
        "episodes": len(report.returns),
        "cpu_seconds": report.cpu_seconds,
        "stopped_by": report.stopped_by,
        "summary": learner.summary(),
        "evaluation": None,
        "verdict": None if verdict is None else asdict(verdict),
    }
    lines = [
        f"Trained {data['agent']} on {data['env']}: {report.steps:,} steps, "
        f"{len(report.returns):,} episodes, {report.cpu_seconds:.2f} CPU seconds."
    ]
    if score is not None:
        data["evaluation"], sentence = describe_score(score)
        lines.append(sentence)
    if verdict is not None:
        lines.append(str(verdict))
    return Output(data, "\n".join([*lines, f"Saved to {data['file']}"]))
