"""From a sweep's lists of environments, agents and settings to its combinations, all checked beforehand."""

import itertools
import math
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fewtrial.agents.memory import Memory
from fewtrial.experiments.agents import agent_name, make_agent, memory_text, setting_names
from fewtrial.experiments.environments import make_env
from fewtrial.options import one_of, whole

MAX_COMBINATIONS = 10_000

Choices = dict[str, list[Any]]


def listed(value: Any) -> list[Any]:
    """The alternatives in a list, or a lone value as the only one."""
    return list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]


def names(noun: str, value: Any, tidy: Callable[[Any], Any] = lambda name: name) -> list[Any]:
    """The distinct entries of a list that may not be empty."""
    if not (entries := listed(value)):
        raise ValueError(f"A sweep needs at least one {noun}")
    return list(dict.fromkeys(map(tidy, entries)))


def combinations(
    envs: Sequence[str], agents: Sequence[str], settings: Mapping[str, Any], env_options: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """Every "env", "env_options", "agent" and "settings" to be run. Each is built once, to check it."""
    by_agent = _settings_by_agent(agents, settings)
    by_env = _options_by_env(envs, env_options)
    count = sum(map(_count, by_env.values())) * sum(map(_count, by_agent.values()))
    whole("The number of combinations", count, 1, MAX_COMBINATIONS)
    found = []
    for env, agent in itertools.product(envs, agents):
        for options in _product(by_env[env]):
            with make_env(env, options) as plant:
                for chosen in _product(by_agent[agent]):
                    make_agent(agent, plant, chosen, 0)
                    found.append({"env": env, "env_options": options, "agent": agent, "settings": chosen})
    return found


def _settings_by_agent(agents: Sequence[str], settings: Mapping[str, Any]) -> dict[str, Choices]:
    """A setting goes to each agent that has it, so `rho` can vary in a sweep that has other agents too."""
    known = {agent: setting_names(agent) for agent in agents}
    anywhere = list(dict.fromkeys(itertools.chain(*known.values())))
    shared = {name: value for name, value in settings.items() if name in anywhere}
    own = {}
    for name in settings.keys() - shared.keys():
        if not isinstance(settings[name], Mapping):
            one_of("setting", name, anywhere)
        own[one_of("agent in this sweep", agent_name(name), agents)] = settings[name]
    return {
        agent: _alternatives(
            {k: v for k, v in shared.items() if k in known[agent]} | dict(own.get(agent, {}))
        )
        for agent in agents
    }


def _options_by_env(envs: Sequence[str], options: Mapping[str, Any]) -> dict[str, Choices]:
    shared = {name: value for name, value in options.items() if name not in envs}
    return {env: _alternatives(shared | dict(options.get(env, {}))) for env in envs}


def _alternatives(table: Mapping[str, Any]) -> Choices:
    choices = {}
    for name, value in table.items():
        values = listed(value)
        if name in ("angles", "disturbances") and all(isinstance(each, numbers.Integral) for each in values):
            values = [values]
        if not values:
            raise ValueError(f"{name} has no values to try")
        choices[name] = list({repr(each): each for each in map(_plain, values)}.values())
    return choices


def _plain(value: Any) -> Any:
    if isinstance(value, Memory):
        return memory_text(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _count(choices: Choices) -> int:
    return math.prod(map(len, choices.values()))


def _product(choices: Choices) -> Iterator[dict[str, Any]]:
    return (dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values()))
