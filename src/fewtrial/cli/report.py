"""`fewtrial report`."""

import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import gymnasium as gym

import fewtrial as ft
from fewtrial.cli import flags
from fewtrial.cli.output import Output
from fewtrial.experiments.environments import make_env
from fewtrial.report.viewing import filmed_env


def report(
    file: flags.AgentFile,
    env: str | None = None,
    /,
    *,
    out: Path | None = None,
    columns: str | None = None,
    seed: int | None = None,
    max_steps: int = 1000,
    env_options: flags.EnvOptions = (),
    json: flags.Json = False,
) -> Output:
    """Write one HTML page, which works offline, that shows what an agent has learned.

    Args:
        env: Where to run an episode. Without it, a Planner is shown from its stored experience.
        out: Where to write the page. The default is the agent's name with .html, numbered if that exists.
        columns: The two observations of the policy's map, by number or name, such as 0,2.
        seed: For the episode's reset. Without it, the middle one of five episodes is shown.
        max_steps: Where to cut the episode.
    """
    flags.require_distinct(out, file)
    agent = flags.load_agent(file)
    with ExitStack() as stack:
        plant = None
        if env is not None:
            plant = stack.enter_context(
                _drawn_if_possible(env, flags.env_options_for(agent, env, env_options))
            )
        path = stack.enter_context(flags.output_path(out, Path(f"{file.stem}.html")))
        pair = None if columns is None else flags.number_list(columns)
        ft.write_report(agent, path, plant, columns=pair, seed=seed, max_steps=max_steps)
    size = path.stat().st_size
    return Output({"file": path, "bytes": size}, f"Wrote {path} ({size / 1e6:.1f} MB)")


def _drawn_if_possible(env: str, options: dict[str, Any]) -> gym.Env[Any, Any]:
    make_env(env, options).close()  # any other mistake is an error
    try:
        return filmed_env(env, options)
    except ValueError as reason:
        warnings.warn(f"{reason}. The animation shows the observations instead.", stacklevel=1)
        return make_env(env, options)
