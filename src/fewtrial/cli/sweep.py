"""`fewtrial sweep`."""

import inspect
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import fewtrial as ft
from fewtrial.cli import flags
from fewtrial.cli.output import Output
from fewtrial.experiments.agents import parse_value, split_assignment, split_commas
from fewtrial.options import one_of, whole

_FAILURES_SHOWN = 3
_MAX_SEEDS = 1_000_000
_KINDS = (  # of the keys in a TOML file that `ft.sweep` does not check
    (("settings", "env_options"), dict, "a table, headed [{}]"),
    (("until_solved", "retry_failed", "progress"), bool, "true or false"),
    (("out", "dask"), str, "text"),
)

Agents = Annotated[Sequence[str], flags.repeated("--agent", "Such as planner,ibrl3. The default is planner.")]
Settings = Annotated[
    Sequence[str], flags.repeated("--set", "Such as rho=0.2,0.3, or for one agent, ibrl3.levels=2,3.")
]
Options = Annotated[Sequence[str], flags.repeated("--env-option", "Such as case=1,2,3.")]
Memories = Annotated[
    Sequence[str], flags.repeated("--memory", "none, history or reservoir. Repeat it to compare.")
]


def sweep(
    *envs: str,
    agents: Agents = (),
    settings: Settings = (),
    memories: Memories = (),
    angles: flags.Angles = None,
    env_options: Options = (),
    seeds: str | None = None,
    steps: int | None = None,
    checkpoints: str | None = None,
    episodes: int | None = None,
    threshold: float | None = None,
    until_solved: bool = False,
    out: Path | None = None,
    workers: flags.Workers = None,
    dask: flags.Dask = None,
    retry_failed: bool = False,
    json: flags.Json = False,
) -> Output:
    """Train and evaluate every combination of environments, agents, settings and seeds.

    Each run is stored as it ends, so the same command resumes. The exit status is 1 if a run failed.

    Args:
        envs: Environments, or one TOML file that describes the sweep. Flags take precedence over the file.
        seeds: How many (the default is 10), a list such as 3,5,8, or a range such as 100-109.
        steps: The training budget of a run. The default is each agent's own.
        checkpoints: Where to evaluate, besides at the end. The default is 200,300,500,700,1000,1500...
        episodes: How many episodes each evaluation has. The default is 20.
        threshold: The mean return that solves a task. The default is the one registered with Gymnasium.
        until_solved: Stop each run at the first checkpoint that reaches the threshold.
        out: The folder for the results. The default is sweep-results.
        retry_failed: Run again what the folder holds as failed.
    """
    from_file = len(envs) == 1 and envs[0].endswith(".toml")
    arguments: dict[str, Any] = {"envs": [], "out": "sweep-results", "progress": True}
    arguments |= _read(envs[0]) if from_file else {"envs": envs}
    given = {
        "agents": [name.strip() for each in agents for name in each.split(",")] or None,
        "seeds": None if seeds is None else _seeds(seeds),
        "checkpoints": None if checkpoints is None else flags.number_list(checkpoints),
        "until_solved": until_solved or None,
        "retry_failed": retry_failed or None,
    } | dict(steps=steps, episodes=episodes, threshold=threshold, out=out, workers=workers, dask=dask)
    if workers is not None or dask is not None:
        arguments |= {"workers": None, "dask": None}
    arguments |= {name: value for name, value in given.items() if value is not None}
    chosen = _alternatives(settings) | ({"memory": memories} if memories else {})
    chosen |= {} if angles is None else {"angles": [flags.angle_setting(angles)]}
    arguments["settings"] = arguments.get("settings", {}) | chosen
    arguments["env_options"] = arguments.get("env_options", {}) | _alternatives(env_options)
    try:
        results = ft.sweep(**arguments)
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"Finished runs are kept in {arguments['out']}; the same command resumes.")
        raise
    return _output(results, arguments["out"])


def _read(path: str) -> dict[str, Any]:
    try:
        table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from error
    for name, value in table.items():
        one_of(f"key in {path}:", name, inspect.signature(ft.sweep).parameters)
        for names, kind, form in _KINDS:
            if name in names and not isinstance(value, kind):
                raise ValueError(f"{name} in {path} must be {form.format(name)}, not {value!r}")
    return table


def _seeds(text: str) -> Any:
    first, dash, last = text.partition("-")
    if dash and first.isdigit() and last.isdigit():
        return range(int(first), whole("The last seed", int(last), int(first), int(first) + _MAX_SEEDS) + 1)
    return flags.number_list(text) if "," in text else parse_value(text)


def _alternatives(assignments: Sequence[str]) -> dict[str, Any]:
    """`rho=0.2,0.3` as {"rho": [0.2, 0.3]}, and `ibrl3.rho=0.2` as {"ibrl3": {"rho": [0.2]}}."""
    shared: dict[str, Any] = {}
    owned: dict[str, Any] = {}
    for name, text in map(split_assignment, assignments):
        owner, _, name = name.rpartition(".")
        values = (owned.setdefault(owner, {}) if owner else shared).setdefault(name, [])
        values += [parse_value(part.strip()) for part in split_commas(text)]
    return owned | shared


def _output(results: "ft.SweepResults", folder: Any) -> Output:
    lines = [results.table(), "", "Medians over the seeds, with 95% bootstrap intervals."]
    for run in results.failed[:_FAILURES_SHOWN]:
        lines.append(f"Failed: {run.learner} on {run.task}, seed {run.seed}: {run.error}")
    if results.failed:
        lines.append(
            f"{len(results.failed)} of {len(results.runs)} runs failed; --retry-failed runs them again."
        )
    lines.append(f"Wrote runs.csv, curves.csv, summary.csv and comparison.png in {folder}")
    data = {"out": folder, "failed": len(results.failed), "summary": results.summary, "runs": results.rows}
    return Output(data, "\n".join(lines), status=1 if results.failed else 0)
