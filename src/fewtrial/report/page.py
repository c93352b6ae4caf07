"""`ft.write_report`: one HTML file, with its pictures inside it, that shows what an agent has learned."""

import platform
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from importlib import metadata, resources
from itertools import chain
from typing import Any

import gymnasium as gym
import jinja2
import matplotlib
import numpy as np

from fewtrial import archive
from fewtrial.agents.base import Agent
from fewtrial.agents.planner.agent import Planner
from fewtrial.evaluation import evaluate
from fewtrial.models.model import Model
from fewtrial.report import knowledge, plots
from fewtrial.report.labels import signals_of
from fewtrial.report.loop_sections import loop_sections, verdict_section
from fewtrial.report.model_sections import model_sections
from fewtrial.report.plane import NoPlaneError, Plane
from fewtrial.report.policy_map import draw_map, moving_dot
from fewtrial.report.recording import Recording, imagined, record
from fewtrial.report.section import MAX_ACTIONS, MAX_OBSERVATIONS, Section, picture, stacked, url
from fewtrial.signals import Signals, labels

MAX_STEPS = 1000
_MAX_FRAMES, _MAX_GIF_BYTES = 200, 2_000_000
_IMAGINED = "Simulated in the agent's own model, from where its experience began. It is not a measurement."
_CANDIDATES, _FIRST_SEED = 5, 10_000
_STYLE: Any = {"font.size": 10, "axes.spines.top": False, "axes.spines.right": False, "text.usetex": False}


def write_report(
    agent: Agent | Model,
    path: archive.PathLike,
    env: gym.Env[Any, Any] | None = None,
    *,
    columns: Sequence[int | str] | None = None,
    seed: int | None = None,
    max_steps: int = MAX_STEPS,
    title: str | None = None,
) -> None:
    """Write a page that works offline. The agent is left as it was.

    Args:
        agent: Or a `Model`, whose page has its equations and its held-out prediction.
        env: Where to run one episode. With `render_mode="rgb_array"` it supplies the animation. A Planner
            needs none: its verdict and its evidence come from its model.
        columns: The two observations of the policy's map, by number or name. A regulator is mapped only if
            they are given.
        seed: For the episode's reset. Without it, the middle one of five episodes is shown.
        max_steps: Where to cut the episode.
    """
    archive.check_writable(path)
    if isinstance(agent, Model):
        if env is not None or columns is not None:
            raise ValueError("A Model has no policy to run or to map, so it takes no environment or columns")
        summary, parts = (
            {"steps": agent.steps},
            chain(model_sections(agent), [_settings(agent.signals, {}, {})]),
        )
    elif not isinstance(agent, Agent):
        raise TypeError(f"A report is of an agent or a Model, not of {type(agent).__name__}")
    elif env is None and not knowledge.has_model(agent):
        raise ValueError(f"This {type(agent).__name__} has no model to be shown in; give an environment")
    else:
        agent = copy(agent)  # to go by the environment's names throughout
        agent.signals = signals_of(agent, env)
        measured = None if env is None else _measured(agent, env, seed, max_steps)
        summary, parts = agent.summary(), chain(_sections(agent, measured, columns))
    with matplotlib.rc_context(_STYLE):
        sections = list(parts)
    text = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = jinja2.Environment(autoescape=True).from_string(text)
    name = env.spec.id if env is not None and env.spec else None
    html = page.render(
        title=title or " on ".join(filter(None, [type(agent).__name__, name])),
        summary=", ".join(f"{value:,} {name}" for name, value in summary.items() if value),
        sections=sections,
    )
    with archive.replacing(path) as file:
        file.write(html.encode(errors="replace"))


def _measured(
    agent: Agent, env: gym.Env[Any, Any], seed: int | None, max_steps: int
) -> tuple[Recording, str]:
    """The episode to show, and its caption. The middle one of several is less likely to flatter."""
    others = ""
    if seed is None:
        score = evaluate(agent, env, _CANDIDATES, seed=_FIRST_SEED, max_steps=max_steps)
        seed = _FIRST_SEED + int(np.lexsort([score.lengths, score.returns])[_CANDIDATES // 2])
        returns = ", ".join(f"{value:.4g}" for value in np.sort(score.returns))
        others = f" It is the middle one of {_CANDIDATES}, whose returns were {returns}."
    episode = record(agent, env, seed=seed, max_steps=max_steps, max_frames=_MAX_FRAMES)
    total = np.sum(episode.rewards)  # type: ignore[arg-type]
    steps = f"{len(episode.actions):,} steps" + (
        ", the most shown" if len(episode.actions) == max_steps else ""
    )
    return episode, f"An episode without exploring (reset seed {seed}): {steps}, return {total:.4g}.{others}"


def _sections(
    agent: Agent, measured: tuple[Recording, str] | None, columns: Sequence[int | str] | None
) -> Iterator[Section]:
    mapped = True
    if isinstance(agent, Planner):
        yield verdict_section(agent.verdict())
        # A regulator acts on its estimates of the past, so a map over two readings says little.
        mapped = agent.best_policy.kind != "regulator" or columns is not None
    if knowledge.has_model(agent):
        yield from model_sections(agent.model())
        if agent.has_policy:
            yield from loop_sections(agent.evidence())
        if measured or mapped:
            yield from _at_work(agent, *(measured or (imagined(agent), _IMAGINED)), columns, mapped)
        if measured:
            yield _prediction(agent, measured[0])
    elif measured:
        yield from _at_work(agent, *measured, columns, mapped)
    if agent.episodes:
        curve = picture(3.4, partial(plots.plot_learning_curve, agent))
        yield Section("Learning", "Each training episode, exploration included.", [curve])
    rows = {"agent": type(agent).__name__, **agent.options} | (
        {"memory": agent.memory} if agent.memory else {}
    )
    rows |= {"observation space": agent.observation_space, "action space": agent.action_space}
    yield _settings(agent.signals, rows, agent.notes)


def _at_work(
    agent: Agent, episode: Recording, about: str, columns: Sequence[int | str] | None, mapped: bool
) -> Iterator[Section]:
    try:
        plane = Plane(agent, episode, columns) if mapped else None
    except NoPlaneError:
        plane = None
    film = episode.film if episode.film.frames or plane is None else moving_dot(plane)
    if film.frames:
        yield Section("The controller at work", about, [url(film.gif(_MAX_GIF_BYTES), "gif")])
    shown = range(min(agent.observations.size, MAX_OBSERVATIONS))
    actions = episode.signals.actions[:MAX_ACTIONS]
    cut = replace(
        episode, actions=episode.actions[:, :MAX_ACTIONS], signals=replace(episode.signals, actions=actions)
    )
    over_time = stacked(len(shown) + len(actions), lambda axes: plots.plot_episode(cut, shown, axes=axes))
    whole = len(shown) + len(actions) == agent.observations.size + agent.actions.size
    text = ("The same episode." if film.frames else about) + " These are its first columns." * (not whole)
    yield Section("States and actions", text, [over_time])
    if plane is not None:
        yield _policy(plane, len(actions))


def _policy(plane: Plane, actions: int) -> Section:
    maps = [picture(4.2, partial(draw_map, plane, action)) for action in range(actions)]
    text = "The best known action."
    if plane.others:
        held = ", ".join(f"{name} = {value:.3g}" for name, value in plane.others.items())
        text += f" The colours are a slice at {held}; what is drawn on top is not limited to that slice."
    if plane.agent.memory and len(plane.held) > 1:
        text += " The agent's memory is empty, as at the start of an episode."
    return Section("The policy", text, maps)


def _prediction(agent: Planner, episode: Recording) -> Section:
    shown = agent.signals.columns("measured")[:MAX_OBSERVATIONS]
    drawn = stacked(len(shown), lambda axes: plots.plot_prediction(agent, episode, shown, axes=axes))
    text = "Predicted from its first observation and its actions, with no correction on the way."
    return Section("Prediction of that episode", text, [drawn])


def _settings(signals: Signals, rows: dict[str, Any], notes: dict[str, Any]) -> Section:
    rows |= {
        "observations": ", ".join(labels(signals.observations)),
        "actions": ", ".join(labels(signals.actions)),
    }
    for name, value in ({"period": signals.period} | notes).items():
        if value not in ({}, None):
            rows[name.replace("_", " ")] = ", ".join(map(str, value)) if isinstance(value, list) else value
    versions = {name: metadata.version(name) for name in ("fewtrial", "gymnasium", "numpy", "numba")}
    versions["Python"] = platform.python_version()
    rows["page made with"] = ", ".join(f"{name} {version}" for name, version in versions.items())
    return Section(
        "Settings",
        "",
        (),
        [[("Name", "Value"), *((k, f"{v!s:.2000}") for k, v in rows.items())]],
        style="names",
    )
