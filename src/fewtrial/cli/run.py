"""`fewtrial run`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from cyclopts import Parameter

import fewtrial as ft
from fewtrial.cli import flags
from fewtrial.cli.output import Output
from fewtrial.experiments.environments import make_env

if TYPE_CHECKING:
    from fewtrial.agents.base import Agent
    from fewtrial.rig.outcome import RunReport

Numbers = Annotated[str, Parameter(allow_leading_hyphen=True)]


def run(
    file: flags.AgentFile,
    env: flags.Env | None = None,
    /,
    *,
    safe_action: Numbers,
    port: str | None = None,
    baud: int = 115_200,
    period: float | None = None,
    steps: int | None = None,
    seconds: float | None = None,
    episodes: int | None = None,
    episode_steps: int | None = None,
    learn: bool = False,
    out: Path | None = None,
    limit: Numbers | None = None,
    rate_limit: str | None = None,
    timeout: float = 0.5,
    log: Path | None = None,
    seed: int | None = None,
    env_options: flags.EnvOptions = (),
    json: flags.Json = False,
) -> Output:
    """Drive an environment, or a board on a serial port, at a fixed period.

    Args:
        safe_action: Sent on every way out. One number, or one for each entry, such as 0,0.
        port: The serial port, such as /dev/ttyACM0 or COM3, in place of ENV.
        baud: Its baud rate.
        period: Seconds between actions. The default is the period that the agent was fitted for.
        steps: Stop after so many steps. Without a budget, the run lasts until Ctrl-C.
        seconds: Stop after so long.
        episodes: Stop after so many episodes.
        episode_steps: End an episode after so many steps.
        learn: Explore and learn. Otherwise the agent only controls.
        out: Where --learn and --limit save the agent. The default is FILE. A file that is replaced is kept.
        limit: LOW:HIGH, to narrow the action's range. One pair, or one for each entry. It is saved with the
            agent, for later runs and for export.
        rate_limit: The most that the action may change in a second.
        timeout: Seconds for which a step may stall before the plant counts as silent.
        log: A CSV file, which fit reads, to append each step to.
        seed: For the plant's first reset.
    """
    require_one_plant(env, port)
    if out is not None and not learn and limit is None:
        raise ValueError("--out saves what is learned and the limits, so it needs --learn or --limit")
    flags.require_distinct(log, file, out)
    agent = flags.load_agent(file)
    settings: dict[str, Any] = {
        "safe_action": flags.number_list(safe_action),
        "limits": None if limit is None else _limits(limit),
        "rate_limit": None if rate_limit is None else flags.number_list(rate_limit),
    }
    if learn or out is not None or (limit is not None and _are_new(settings["limits"], agent)):
        settings["checkpoint"] = out or file
    settings |= dict(steps=steps, seconds=seconds, episodes=episodes, episode_steps=episode_steps)
    plant: Any
    if env is not None:
        plant = make_env(env, flags.env_options_for(agent, env, env_options))
    else:
        spaces = (agent.observation_space, agent.action_space)
        plant = ft.SerialPlant(str(port), *spaces, baudrate=baud, timeout=0.4 * timeout)
    try:
        with plant:
            report = ft.run(
                agent, plant, period=period, learn=learn, timeout=timeout, log=log, seed=seed, **settings
            )
    except (KeyboardInterrupt, SystemExit) as stop:
        if not hasattr(stop, "report"):
            raise
        print("Interrupted.", *getattr(stop, "__notes__", ()), file=sys.stderr)
        return _describe(stop.report, getattr(stop, "code", 130))
    return _describe(report, 0)


def require_one_plant(env: str | None, port: str | None) -> None:
    if (env is None) == (port is None):
        raise ValueError("Name the plant: either an environment, or --port for a board on a serial port")


def _limits(text: str) -> tuple[list[float], list[float]]:
    try:
        pairs = [(float(low), float(high)) for low, high in (pair.split(":") for pair in text.split(","))]
    except ValueError as error:
        raise ValueError(f"--limit takes LOW:HIGH, such as -1:1, not {text!r}") from error
    return [low for low, _ in pairs], [high for _, high in pairs]


def _are_new(limits: tuple[list[float], list[float]], agent: "Agent") -> bool:
    from fewtrial.rig.limits import action_limits, narrowed

    return not np.array_equal(narrowed(agent.actions, limits), action_limits(agent))


def _describe(report: "RunReport", status: int) -> Output:
    return Output(asdict(report) | {"out": report.saved}, str(report), status)
