"""`ft.write_report`: one HTML file, with its pictures inside it, that shows what an agent has learned."""

import base64
import io
import platform
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib import metadata, resources
from typing import Any, NamedTuple

import gymnasium as gym
import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from fewtrial import archive
from fewtrial.agents.base import Agent
from fewtrial.agents.planner.agent import Planner
from fewtrial.evaluation import evaluate
from fewtrial.report import knowledge, plots
from fewtrial.report.plane import NoPlaneError, Plane
from fewtrial.report.policy_map import draw_map, moving_dot
from fewtrial.report.recording import Recording, imagined, record
from fewtrial.signals import Signals, labels

MAX_STEPS = 1000
_MAX_OBSERVATIONS, _MAX_ACTIONS = 12, 4
_MAX_FRAMES, _MAX_GIF_BYTES = 200, 2_000_000
_ERROR_STEPS = 10
_CANDIDATES, _FIRST_SEED = 5, 10_000
_STYLE: Any = {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False, "text.usetex": False}


class Section(NamedTuple):
    title: str
    text: str
    pictures: Sequence[str] = ()  # data URLs
    table: Sequence[Sequence[Any]] = ()  # the first row is the heading


def write_report(
    agent: Agent,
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
        env: Where to run one episode. With `render_mode="rgb_array"` it supplies the animation. Without
            an environment, a Planner is shown from its stored experience and in its model.
        columns: The two observations of the policy's map, by number or name.
        seed: For the episode's reset. Without it, the middle one of five episodes is shown.
        max_steps: Where to cut the episode.
    """
    archive.check_writable(path)
    if env is not None:
        episode, about = _measured(agent, env, seed, max_steps)
    elif knowledge.has_model(agent):
        episode = imagined(agent)
        about = (
            "Simulated in the agent's own model, from where its experience began. It is not a measurement."
        )
    else:
        raise ValueError(f"This {type(agent).__name__} has no model to be shown in; give an environment")
    with matplotlib.rc_context(_STYLE):
        sections = list(_sections(agent, episode, about, columns, measured=env is not None))
    text = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = jinja2.Environment(autoescape=True).from_string(text)
    name = env.spec.id if env is not None and env.spec else None
    html = page.render(
        title=title or " on ".join(filter(None, [type(agent).__name__, name])),
        summary=", ".join(f"{value:,} {name}" for name, value in agent.summary().items()),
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
    agent: Agent, episode: Recording, about: str, columns: Sequence[int | str] | None, measured: bool
) -> Iterator[Section]:
    try:
        plane = Plane(agent, episode, columns)
    except NoPlaneError:
        plane = None
    film = episode.film if episode.film.frames or plane is None else moving_dot(plane)
    yield Section(
        "The controller at work", about, [_url(film.gif(_MAX_GIF_BYTES), "gif")] if film.frames else ()
    )
    if agent.episodes:
        curve = _picture(3.9, partial(plots.plot_learning_curve, agent))
        yield Section("Learning", "Each training episode, exploration included.", [curve])

    shown = range(min(agent.observations.size, _MAX_OBSERVATIONS))
    actions = episode.signals.actions[:_MAX_ACTIONS]
    cut = replace(
        episode, actions=episode.actions[:, :_MAX_ACTIONS], signals=replace(episode.signals, actions=actions)
    )
    over_time = _stacked(len(shown) + len(actions), lambda axes: plots.plot_episode(cut, shown, axes=axes))
    whole = len(shown) + len(actions) == agent.observations.size + agent.actions.size
    yield Section(
        "States and actions", "The same episode" + ("." if whole else ", in its first columns."), [over_time]
    )
    if plane is not None:
        yield _policy(plane, len(actions))
    if knowledge.has_model(agent):
        yield _model(agent, episode if measured else None, episode.signals, shown)
    yield _settings(agent)


def _policy(plane: Plane, actions: int) -> Section:
    maps = [_picture(4.6, partial(draw_map, plane, action)) for action in range(actions)]
    text = "The best known action."
    if plane.others:
        held = ", ".join(f"{name} = {value:.3g}" for name, value in plane.others.items())
        text += f" The colours are a slice at {held}; what is drawn on top is not limited to that slice."
    if plane.agent.memory and len(plane.held) > 1:
        text += " The agent's memory is empty, as at the start of an episode."
    return Section("The policy", text, maps)


def _model(agent: Planner, episode: Recording | None, signals: Signals, shown: range) -> Section:
    picture = _stacked(len(shown), lambda axes: plots.plot_prediction(agent, episode, shown, axes=axes))
    source = "the episode above" if episode else "a stretch of the experience that the model was fitted to"
    text = f"Predicted from the first observation and the actions of {source}, with no correction on the way."
    try:
        errors = agent.model_error(_ERROR_STEPS).median
    except ValueError as too_little:
        return Section("The model", f"{text} {too_little}.", [picture])
    heading = ["Median error on held-out experience", "1 step ahead", f"{_ERROR_STEPS} steps ahead"]
    rows = [[signals.observations[j].label, f"{errors[0, j]:.2g}", f"{errors[-1, j]:.2g}"] for j in shown]
    return Section("The model", text, [picture], [heading, *rows])


def _settings(agent: Agent) -> Section:
    rows = {"agent": type(agent).__name__, **agent.options}
    rows |= {"memory": agent.memory} if agent.memory else {}
    rows |= {"observation space": agent.observation_space, "action space": agent.action_space}
    signals = agent.signals
    rows |= {
        "observations": ", ".join(labels(signals.observations)),
        "actions": ", ".join(labels(signals.actions)),
    }
    for name, value in ({"period": signals.period} | agent.notes).items():
        if value not in ({}, None):
            rows[name.replace("_", " ")] = ", ".join(map(str, value)) if isinstance(value, list) else value
    versions = {name: metadata.version(name) for name in ("fewtrial", "gymnasium", "numpy", "numba")}
    versions["Python"] = platform.python_version()
    rows["page made with"] = ", ".join(f"{name} {version}" for name, version in versions.items())
    return Section("Settings", "", (), [("Name", "Value"), *((k, f"{v!s:.2000}") for k, v in rows.items())])


def _stacked(count: int, draw: Callable[[Any], Any]) -> str:
    return _picture(0.6 + 1.15 * count, lambda axes: draw(np.atleast_1d(axes)), count)


def _picture(height: float, draw: Callable[[Any], Any], rows: int = 1) -> str:
    figure, file = Figure((6.2, height), dpi=130, layout="constrained"), io.BytesIO()
    draw(figure.subplots(rows, sharex=True))
    figure.align_ylabels()
    figure.savefig(file, format="png")
    return _url(file.getvalue(), "png")


def _url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
