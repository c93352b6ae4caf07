"""`ft.sweep`: environments, agents, settings and seeds in every combination."""

import functools
import numbers
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import EnvSpec

from fewtrial import archive
from fewtrial.experiments import grid
from fewtrial.experiments.agents import AGENTS, agent_name, make_agent
from fewtrial.experiments.curve import checkpoints_up_to, learning_curve
from fewtrial.experiments.environments import make_env
from fewtrial.experiments.pinned import PinnedEnv
from fewtrial.experiments.results import Run, SweepResults
from fewtrial.experiments.runner import MAX_JOBS, Runner
from fewtrial.experiments.sources import library_version
from fewtrial.experiments.store import key, to_json
from fewtrial.options import one_of, real, whole

_WARM_UP_STEPS = 300
_warmed_up: set[str] = set()


def sweep(
    envs: str | Sequence[str],
    agents: str | Sequence[str] = "planner",
    *,
    settings: Mapping[str, Any] | None = None,
    env_options: Mapping[str, Any] | None = None,
    seeds: int | Sequence[int] = 10,
    steps: int | None = None,
    checkpoints: Sequence[int] | None = None,
    episodes: int = 20,
    threshold: float | Mapping[str, float] | None = None,
    until_solved: bool = False,
    out: archive.PathLike | None = None,
    workers: int | None = None,
    dask: str | None = None,
    retry_failed: bool = False,
    progress: bool = False,
) -> SweepResults:
    """Train and evaluate every combination, on all cores or on a cluster.

    Args:
        envs: Gymnasium ids, `module:Id-v0` or `file.py:Class`.
        agents: Names, such as "planner" and "ibrl3".
        settings: The values to try for each setting, such as `{"rho": [0.2, 0.3]}`. A setting applies to each
            agent that has it; `{"ibrl3": {"levels": [2, 3]}}` applies to that agent alone.
        env_options: The same for the environments' options. Those under an environment's name are its own.
        seeds: How many seeds, counted from 0, or a list of them.
        steps: The training budget of a run. The default is each agent's own, or the last checkpoint.
        checkpoints: Where to evaluate, besides at the end. The default is 200, 300, 500, 700, 1,000, 1,500...
        episodes: How many episodes each evaluation has.
        threshold: The mean return that solves the task, or one for each environment's name. The default is
            the one registered with Gymnasium.
        until_solved: Stop each run at the first checkpoint that reaches the threshold.
        out: A folder for the tables and the plot. Each run is stored there as it ends, and not run again.
        workers: How many processes to use. The default is one for each core.
        dask: The address of a Dask scheduler, whose workers are used instead.
        retry_failed: Run again what `out` holds as failed.
        progress: Show a progress bar on standard error.
    """
    runner = Runner(workers, dask, None if out is None else Path(out, "runs.jsonl"), retry_failed, progress)
    plants = {env: PinnedEnv(env) for env in grid.names("environment", envs)}
    specs = {env: plant.spec() for env, plant in plants.items()}
    agents = grid.names("agent", agents, agent_name)
    marks = {agent: _checkpoints(agent, steps, checkpoints) for agent in agents}
    thresholds = _thresholds(specs, threshold, until_solved)
    seeds = _seeds(seeds)
    combinations = grid.combinations(list(specs), agents, settings or {}, env_options or {})
    whole("The number of runs", len(combinations) * len(seeds), 1, MAX_JOBS)
    # Seeds vary slowest, so that a sweep that is stopped early has some runs of everything.
    jobs = [
        each
        | {
            "seed": seed,
            "checkpoints": marks[each["agent"]],
            "episodes": whole("episodes", episodes, 1),
            "stop_at": thresholds[each["env"]] if until_solved else None,
            "versions": [library_version(), plants[each["env"]].digest],
        }
        for seed in seeds
        for each in combinations
    ]
    to_json(combinations)  # refuses a setting that is not plain data
    if out is not None:
        Path(out).mkdir(parents=True, exist_ok=True)
    outcomes = runner.map(functools.partial(_run, plants), jobs)
    runs = [
        Run(**each, seed=job["seed"], threshold=thresholds[job["env"]], curve=curve or [], error=error)
        for index, each in enumerate(combinations)
        for job, curve, error in outcomes[index :: len(combinations)]
    ]
    results = SweepResults(runs)
    if out is not None:
        results.write(out)
    return results


def _seeds(seeds: int | Sequence[int]) -> list[int]:
    if isinstance(seeds, numbers.Number):
        return list(range(whole("seeds", seeds, 1, MAX_JOBS)))
    return grid.names("seed", seeds, functools.partial(whole, "Each seed"))


def _checkpoints(agent: str, steps: int | None, given: Sequence[int] | None) -> list[int]:
    marks = sorted(
        {whole("Each checkpoint", mark, 1) for mark in grid.listed(() if given is None else given)}
    )
    if steps is None:
        steps = marks[-1] if marks else AGENTS[agent].steps
    steps = whole("steps", steps, 1)
    return checkpoints_up_to(steps) if given is None else [*(mark for mark in marks if mark < steps), steps]


def _thresholds(
    specs: Mapping[str, EnvSpec], given: float | Mapping[str, float] | None, required: bool
) -> dict[str, float | None]:
    found = {env: spec.reward_threshold for env, spec in specs.items()}
    if given is not None:
        for env, value in (given if isinstance(given, Mapping) else dict.fromkeys(specs, given)).items():
            found[one_of("environment in this sweep", env, specs)] = real("threshold", value)
    if required and (missing := [env for env, value in found.items() if value is None]):
        raise ValueError(
            f"To stop once solved, give a threshold: none is registered for {', '.join(missing)}"
        )
    return found


def _run(plants: Mapping[str, PinnedEnv], **job: Any) -> list[dict[str, float]]:
    """One run. The first of its kind in a process is rehearsed, so that compiling is not timed."""
    spec = plants[job["env"]].spec()
    kind = key([job["env"], job["agent"], job["settings"]])
    if kind not in _warmed_up:
        _measure(spec, job | {"checkpoints": [min(_WARM_UP_STEPS, job["checkpoints"][-1])], "episodes": 1})
        _warmed_up.add(kind)
    return _measure(spec, job)


def _measure(spec: EnvSpec, job: dict[str, Any]) -> list[dict[str, float]]:
    build = functools.partial(make_env, spec, job["env_options"])
    with build() as env, build() as second:
        agent = make_agent(job["agent"], env, job["settings"], job["seed"])
        options = {name: job[name] for name in ("seed", "episodes", "stop_at")}
        curve = learning_curve(agent, env, second, job["checkpoints"], **options)
    return curve
