"""`fewtrial evaluate`."""

from typing import TYPE_CHECKING, Any

import fewtrial as ft
from fewtrial.cli import flags
from fewtrial.cli.output import Output
from fewtrial.experiments.environments import make_env

if TYPE_CHECKING:
    from fewtrial.evaluation import Score


def evaluate(
    file: flags.AgentFile,
    env: flags.Env,
    /,
    *,
    episodes: int = 20,
    seed: int = 10_000,
    max_steps: int | None = None,
    env_options: flags.EnvOptions = (),
    json: flags.Json = False,
) -> Output:
    """Score a saved agent, without exploring or learning.

    Args:
        episodes: How many episodes to run.
        seed: Episode i is reset with this seed plus i.
        max_steps: Where to cut an episode. The default is the environment's time limit, or else 10,000.
    """
    agent = flags.load_agent(file)
    options = flags.env_options_for(agent, env, env_options)
    with make_env(env, options) as plant:
        score = ft.evaluate(agent, plant, episodes, seed=seed, max_steps=max_steps)
    data, sentence = describe_score(score)
    return Output({"file": file, "env": env, "env_options": options, "seed": seed, **data}, sentence)


def describe_score(score: "Score") -> tuple[dict[str, Any], str]:
    """A score as data and as a sentence."""
    count = len(score.returns)
    data = {"episodes": count, "mean": score.mean, "std": score.std}
    return data | {"returns": score.returns, "lengths": score.lengths}, (
        f"Mean return {score.mean:.5g} over {count} episodes (standard deviation {score.std:.3g}, "
        f"worst {score.returns.min():.5g}, mean length {score.lengths.mean():.5g})."
    )
