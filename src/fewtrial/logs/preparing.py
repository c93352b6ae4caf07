"""The way from logs to the steps that the Planner is given, with an account of every row."""

from typing import Any

import numpy as np

from fewtrial.agents.planner.experience import CAPACITY
from fewtrial.kernels.compiler.jit import Array
from fewtrial.logs import cleaning, diagnosis, reading, resampling, segments, smoothing
from fewtrial.logs.columns import Columns
from fewtrial.logs.resampling import Steps
from fewtrial.logs.segments import Tally

FEWEST_STEPS = 20
_STEPS_EXAMINED = 20_000
_MIXED = 0.2  # the share of a step for which a discrete action may have had the next value


def load(
    logs: Any, columns: Columns, period: float, angles: list[int], widest: float, tally: Tally
) -> tuple[int, Steps]:
    """The count of all rows, and the steps in which something moves. Logs are in memory one at a time."""
    sources = list(logs) if isinstance(logs, list | tuple) or hasattr(logs, "__next__") else [logs]
    reading.check_size(sources)
    parts, rows = [], 0
    for number, source in enumerate(sources, 1):
        for block in reading.read(source, columns, f"Data frame {number}").blocks():
            rows += len(block.state) + block.quoted
            tally.left_out["within quotation marks"] += block.quoted
            if (runs := segments.split(block, period, tally)) is not None:
                tally.warnings += resampling.unwrap_angles(runs, columns.state, angles, block.name)
                quiet = smoothing.smooth(runs, period, angles, widest)
                if (steps := resampling.resample(runs, quiet, period)) is not None:
                    parts.append(_thinned(steps, angles, tally))
        block = None  # type: ignore[assignment]  # it would keep the whole log alive
    kept = sum(int(part.rows.sum()) for part in parts)
    tally.left_out["shorter than a period"] += rows - kept - tally.left_out.total()
    if (count := sum(len(part.state) for part in parts)) < FEWEST_STEPS:
        causes = "".join(f"; {number:,} {cause}" for cause, number in (+tally.left_out).items())
        raise ValueError(
            f"The logs give {count} steps of {period:g} s, and a model needs {FEWEST_STEPS}. "
            f"They have {rows:,} rows{causes}"
        )
    # A log that stands still throughout shows as such only beside one that moves.
    return rows, _thinned(Steps.join(parts), angles, tally) if len(parts) > 1 else parts[0]


def clean(steps: Steps, angles: list[int], actions: list[str], tally: Tally) -> Steps:
    """The steps to learn from."""
    tally.warnings += diagnosis.check_excitation(steps, angles, actions)
    steps = _without(steps, cleaning.pushes(steps, angles), "push or glitch", tally)
    # The Planner would thin single steps out; its estimates of noise and error need successive ones.
    return _without(steps, cleaning.surplus(steps, angles, CAPACITY - 1), "surplus", tally)


def unmixed(steps: Steps, tally: Tally) -> Steps:
    """The steps through which a discrete action held, with that action in place of its mean."""
    held = steps.logged[:, steps.state.shape[1] :]
    mixed = (np.abs(steps.action - held) > _MIXED).any(axis=1)
    if np.sum(~mixed) < FEWEST_STEPS:
        raise ValueError("The discrete action changes within nearly every period; choose a shorter period")
    return _without(steps._replace(action=held), mixed, "action changed within the step", tally)


def _thinned(steps: Steps, angles: list[int], tally: Tally) -> Steps:
    steps = _without(steps, cleaning.standstills(steps), "standstill", tally)
    return _without(steps, cleaning.surplus(steps, angles, _STEPS_EXAMINED), "surplus", tally)


def _without(steps: Steps, unwanted: Array, cause: str, tally: Tally) -> Steps:
    tally.left_out[cause] += int(steps.rows[unwanted].sum())
    return steps.take(~unwanted) if unwanted.any() else steps
