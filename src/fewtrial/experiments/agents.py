"""Agents by name, built from settings that are plain data."""

import ast
import inspect
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym

import fewtrial
from fewtrial.options import one_of

if TYPE_CHECKING:
    from fewtrial.agents.base import Agent


class Kind(NamedTuple):
    public_name: str
    steps: int  # the training budget when none is given


AGENTS = {
    "planner": Kind("Planner", 1_000),
    "ibrl3": Kind("IBRL3", 30_000),
    "igmn-q": Kind("IGMNQ", 60_000),
    "boxes": Kind("Boxes", 100_000),
    "ahc": Kind("AHC", 100_000),
    "cart": Kind("CART", 30_000),
}
_MEMORIES = {"history": "History", "reservoir": "Reservoir"}
_WORDS = {"true": True, "false": False, "none": None, "null": None, "inf": float("inf")}


def agent_name(name: str) -> str:
    """The key of `AGENTS` for such a key or a class's name, in either letter case."""
    by_class = {kind.public_name.lower(): key for key, kind in AGENTS.items()}
    return by_class.get(str(name).lower()) or one_of("agent", str(name).lower(), AGENTS)


def setting_names(name: str) -> list[str]:
    """The keyword options of the named agent, apart from its seed and its signals."""
    parameters = inspect.signature(getattr(fewtrial, AGENTS[agent_name(name)].public_name)).parameters
    return [key for key in list(parameters)[2:] if key not in ("seed", "signals")]


def make_agent(
    name: str, env: gym.Env[Any, Any], settings: Mapping[str, Any] | None = None, seed: int | None = None
) -> "Agent":
    """Build the named agent for an environment. The setting `memory` may be text: see `make_memory`."""
    name, options = agent_name(name), dict(settings or {})
    known = setting_names(name)
    if options and not known:
        raise ValueError(f"{name} has no settings; leave out {', '.join(options)}")
    for key in options:
        one_of(f"{name} setting", key, known)
    if isinstance(options.get("memory"), str):
        options["memory"] = make_memory(options["memory"])
    for key in ("angles", "track", "limits"):
        if isinstance(options.get(key), Mapping):  # the keys of TOML and JSON are text
            options[key] = {int(j) if str(j).isdecimal() else j: each for j, each in options[key].items()}
    agent_class = getattr(fewtrial, AGENTS[name].public_name)
    return agent_class(env.observation_space, env.action_space, seed=seed, **options)


def make_memory(text: str) -> Any:
    """The memory written as `none`, `history`, `reservoir`, or like `history:differences=2,actions=1`."""
    kind, _, rest = text.partition(":")
    if one_of("memory", kind.lower(), ["none", *_MEMORIES]) == "none":
        return None
    memory_class = getattr(fewtrial, _MEMORIES[kind.lower()])
    options = parse_settings(split_commas(rest) if rest else [])
    for key in options:
        one_of(f"{kind} setting", key, inspect.signature(memory_class).parameters)
    return memory_class(**options)


def memory_text(memory: Any) -> str:
    """The text from which `make_memory` rebuilds a memory."""
    options = memory.to_json()
    kind = options.pop("type").lower()
    given = ",".join(f"{name}={value!r}" for name, value in options.items() if value is not None)
    return f"{kind}:{given}" if given else kind


def split_commas(text: str) -> list[str]:
    """Split at the commas that lie outside brackets."""
    parts, depth = [""], 0
    for piece in re.split(r"([,()\[\]{}])", text):
        depth += (piece in ("(", "[", "{")) - (piece in (")", "]", "}"))
        if piece == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += piece
    return parts


def parse_value(text: str) -> Any:
    """A number, list, truth value or None if the text spells one; otherwise the text itself."""
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def split_assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals):
        raise ValueError(f"Expected NAME=VALUE, not {text!r}")
    return name.strip(), value.strip()


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """`["rho=0.5", ...]` as a dictionary."""
    return {name: parse_value(value) for name, value in map(split_assignment, assignments)}
