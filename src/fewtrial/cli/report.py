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
    """Write one HTML page, which works offline, with the evidence for a saved agent or model.

    Args:
        env: Where to run an episode. A Planner needs none.
        out: Where to write the page. The default is the agent's name with .html, numbered if that exists.
        columns: The two observations of the policy's map, by number or name, such as 0,2.
        seed: For the episode's reset. Without it, the middle one of five episodes is shown.
        max_steps: Where to cut the episode.
    """
    flags.require_distinct(out, file)
    agent = ft.load(file)
    if not isinstance(agent, ft.Agent | ft.Model):
        raise ValueError(f"{file} holds an {type(agent).__name__}, which is neither an agent nor a model")
    with ExitStack() as stack:
        plant = None
        if env is not None:
            if isinstance(agent, ft.Model):
                raise ValueError(f"{file} holds a model, which has no policy to run on {env}")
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
