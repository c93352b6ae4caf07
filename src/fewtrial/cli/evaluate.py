"""`fewtrial evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import fewtrial as ft
from fewtrial import archive
from fewtrial.cli import flags
from fewtrial.cli.output import Output
from fewtrial.experiments.environments import make_env
from fewtrial.report.viewing import filmed_env, windowed_env

if TYPE_CHECKING:
    from fewtrial.evaluation import Score


def evaluate(
    file: flags.AgentFile,
    env: flags.Env,
    /,
    *,
    episodes: int | None = None,
    seed: int = 10_000,
    max_steps: int | None = None,
    window: bool = False,
    gif: Path | None = None,
    env_options: flags.EnvOptions = (),
    json: flags.Json = False,
) -> Output:
    """Score a saved agent, without exploring or learning.

    Args:
        episodes: How many episodes to run. The default is 20, or 1 in a window.
        seed: Episode i is reset with this seed plus i.
        max_steps: Where to cut an episode. The default is the environment's time limit, or else 10,000.
        window: Watch the episodes in a window.
        gif: Film the first episode into this file.
    """
    agent = flags.load_agent(file)
    options = flags.env_options_for(agent, env, env_options)
    if episodes is None:
        episodes = 1 if window else 20
    if gif is not None:
        flags.require_distinct(gif, file)
        with archive.replacing(gif) as picture, filmed_env(env, options) as plant:
            picture.write(ft.record(agent, plant, seed=seed, max_steps=max_steps).film.gif())
    with (windowed_env if window else make_env)(env, options) as plant:
        score = ft.evaluate(agent, plant, episodes, seed=seed, max_steps=max_steps)
    data, text = describe_score(score)
    data = {"file": file, "env": env, "env_options": options, "seed": seed, **data, "gif": gif}
    return Output(data, text if gif is None else f"{text}\nWrote {gif}")


def describe_score(score: "Score") -> tuple[dict[str, Any], str]:
    """A score as data and as a sentence."""
    count = len(score.returns)
    data = {"episodes": count, "mean": score.mean, "std": score.std}
    return data | {"returns": score.returns, "lengths": score.lengths}, (
        f"Mean return {score.mean:.5g} over {count} episodes (standard deviation {score.std:.3g}, "
        f"worst {score.returns.min():.5g}, mean length {score.lengths.mean():.5g})."
    )
