"""Flags that several commands share, and the agents and environments that they describe."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import fewtrial as ft
from fewtrial.experiments.agents import parse_settings, parse_value, split_commas

if TYPE_CHECKING:
    from fewtrial.agents.base import Agent


def repeated(name: str, description: str) -> Parameter:
    return Parameter(name=name, help=description, show_default=False, json_list=False)


Json = Annotated[bool, Parameter(help="Print one JSON object on standard output.", show_default=False)]
Env = Annotated[str, Parameter(help="A Gymnasium id, module:Id-v0, or file.py:Class.")]
AgentFile = Annotated[Path, Parameter(help="A saved agent.")]
EnvOptions = Annotated[
    Sequence[str],
    repeated("--env-option", "NAME=VALUE for the environment, such as max_episode_steps=200. Repeatable."),
]
Settings = Annotated[
    Sequence[str], repeated("--set", "NAME=VALUE for the agent, such as rho=0.5. Repeatable.")
]
Memory = Annotated[
    str | None,
    Parameter(
        help="For hidden state: history, reservoir, or with settings, history:differences=2,actions=1."
    ),
]
Angles = Annotated[
    str | None,
    Parameter(help="The observation columns that wrap at 2 pi, or at a turn of their own, such as 0,2=360."),
]
Smoothness = Annotated[
    float, Parameter(help="How much the actuator's travel counts against the error. More is calmer.")
]
Workers = Annotated[
    int | None, Parameter(help="How many processes to use. The default is one for each core.")
]
Dask = Annotated[str | None, Parameter(help="The address of a Dask scheduler, to run on its cluster.")]


def number_list(text: str) -> list[Any]:
    """`0,2` as [0, 2]. Whoever takes the values checks them."""
    return [parse_value(part.strip()) for part in split_commas(text.strip("[]")) if part]


def angle_setting(text: str) -> list[Any] | dict[Any, Any]:
    """`0,2` as [0, 2], and `0,2=360` as {0: 2 pi, 2: 360}."""
    if "=" not in text:
        return number_list(text)
    parts = [part.partition("=") for part in split_commas(text.strip("[]")) if part.strip()]
    turns = {
        str(parse_value(j.strip())): parse_value(turn.strip()) if given else math.tau
        for j, given, turn in parts
    }
    if len(turns) < len(parts):
        raise ValueError(f"--angles names a column twice: {text}")
    return {int(j) if j.isdecimal() else j: turn for j, turn in turns.items()}


def agent_settings(settings: Sequence[str], memory: str | None, angles: str | None) -> dict[str, Any]:
    """The settings for `make_agent`, from --set, --memory and --angles."""
    options = parse_settings(settings)
    if memory is not None:
        options["memory"] = memory
    if angles is not None:
        options["angles"] = angle_setting(angles)
    return options


def load_agent(path: Path) -> "Agent":
    agent = ft.load(path)
    if isinstance(agent, ft.Model):
        raise ValueError(
            f"{path} holds a model of a plant, which has no controller. Run fewtrial fit on its logs to get one"
        )
    if not isinstance(agent, ft.Agent):
        raise ValueError(f"{path} holds an {type(agent).__name__}, which is an estimator and not an agent")
    return agent


def env_options_for(agent: "Agent", env: str, given: Sequence[str]) -> dict[str, Any]:
    """The options given, on top of those with which `fewtrial train` ran this agent on this environment."""
    trained = agent.notes.get("env_options", {}) if agent.notes.get("env") == env else {}
    return dict(trained) | parse_settings(given)


@contextmanager
def output_path(given: Path | None, default: Path) -> Iterator[Path]:
    """The path given. Without one, claim `name.ext`, or else `name-2.ext` and so on, to overwrite nothing."""
    if given is not None:
        yield given
        return
    for number in itertools.count(1):
        path = default if number == 1 else default.with_stem(f"{default.stem}-{number}")
        try:
            path.touch(exist_ok=False)
            break
        except FileExistsError:
            continue
    try:
        yield path
    finally:
        if path.exists() and path.stat().st_size == 0:
            path.unlink()


def require_distinct(output: Path | None, *others: Path | None) -> None:
    """Refuse to write one kind of file over another that the same command uses."""
    if output is not None and any(other and other.resolve() == output.resolve() for other in others):
        raise ValueError(f"{output} is named twice; writing it would destroy the other file")
