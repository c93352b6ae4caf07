"""`ft.tune`: check the settings, open the plant, tune, and write the files."""

import math
import os
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import fewtrial
from fewtrial import archive
from fewtrial.agents.planner.agent import Planner
from fewtrial.export.header import export_c
from fewtrial.logs.columns import Names
from fewtrial.options import real, whole
from fewtrial.rig.rehearsal import made_up_loop
from fewtrial.rig.serial_plant import SerialPlant
from fewtrial.tuning.outcome import TuneReport, free_paths
from fewtrial.tuning.plant import WithSetpoints
from fewtrial.tuning.progress import live_status
from fewtrial.tuning.specification import Specification, specified
from fewtrial.tuning.tuner import Tuner

_STEPS, _SECONDS = 3000, 60.0  # the default budget is the longer of these


def tune(
    plant: gym.Env[Any, Any] | archive.PathLike,
    *,
    state: Names,
    action: Names,
    track: Names,
    safe_action: Any,
    period: float | None = None,
    limits: Mapping[str, tuple[float | None, float | None]] | None = None,
    setpoints: Mapping[str, tuple[float, float]] | None = None,
    disturbances: Names = (),
    smoothness: float = 1.0,
    steps: int | None = None,
    seconds: float | None = None,
    rate_limit: Any = None,
    timeout: float = 0.5,
    baudrate: int = 115_200,
    out: archive.PathLike = "tuned",
    progress: bool = False,
    seed: int | None = 0,
) -> tuple[Planner, TuneReport]:
    """Excite a plant gently until a controller passes its verdict, and confirm that with setpoint steps.

    The plant must rest, or drift slowly, under the safe action, which it gets on every way out as in `ft.run`.
    After an error or Ctrl-C the log and the agent are kept, and the exception has the `TuneReport` as `report`.

    Args:
        plant: An `ft.Rig`, or the serial port of a board, such as "/dev/ttyACM0".
        state, disturbances: Names for the plant's readings, in that order, with units if you like: "temp (C)".
        action: Names for the entries of its action.
        track: The state columns that are to follow a setpoint. The agent observes these after the readings.
        safe_action: What leaves the plant at rest. Exploring sets out from it.
        period: Seconds between actions. The default is the rig's.
        limits: (low, high) for actions and for state columns, by name, with None for an open end. A board's
            actions need both ends.
        setpoints: For tracked columns, the (low, high) to tune for. The default is what a moderate drive
            reaches, well inside the limits.
        smoothness: How much the actuator's travel counts against the error. More is calmer.
        steps, seconds: The budget. The default is 3,000 steps or a minute, whichever is longer. A confirmation
            that has begun runs to its end.
        rate_limit, timeout: As for `ft.run`.
        baudrate: Of a board.
        out: Names the log, the agent, the report and the header: "oven" gives oven.csv, oven.npz, oven.html and
            oven.h. They are numbered if any exists. There is a header only if the controller is confirmed.
        progress: Show the readings and each verdict on standard error.
    """
    if not isinstance(plant, gym.Env | str | os.PathLike):
        raise TypeError(f"Expected an ft.Rig or the name of a serial port, not {plant!r:.80}")
    rig = plant if isinstance(plant, gym.Env) else None
    specification = specified(
        rig, state, action, disturbances, track, limits, setpoints, safe_action, period, smoothness, seed
    )
    budget, timeout = _budget(steps, seconds, specification.period), real("timeout", timeout, 0.001, 3600)
    name, paths = free_paths(out)
    if specification.is_unbounded:
        warnings.warn(
            "No limit or range of setpoints says how far the plant may go, so exploring keeps to half of the "
            "actions' range until a controller has passed. If that could do harm, "
            "stop now and give a measurement a limit.",
            stacklevel=2,
        )
    with ExitStack() as stack:
        if rig is None:
            readings = gym.spaces.Box(-np.inf, np.inf, (specification.readings,), np.float64)
            rig = stack.enter_context(
                SerialPlant(
                    str(plant), readings, specification.action_space, baudrate=baudrate, timeout=0.4 * timeout
                )
            )
        options = {"rate_limit": rate_limit, "timeout": timeout, "log": paths["log"], "seed": seed}
        tuner = Tuner(WithSetpoints(rig, specification), paths["agent"], options)
        if progress:
            tuner.say = stack.enter_context(live_status(tuner.status))
        try:
            tuner.say("Getting ready. The first time on a machine, compiling takes a minute or so.")
            made_up_loop({0: 1}).verdict()  # compiling during the run would stall the control loop
            tuner.say(f"Exploring for at most {budget:,} steps. Ctrl-C stops safely.")
            tuner.tune(budget)
            assert tuner.agent is not None
            if tuner.succeeded:
                export_c(tuner.agent, paths["header"], name=name)
            if tuner.agent.has_policy:
                fewtrial.write_report(tuner.agent, paths["report"])
        except BaseException as error:
            _salvage(tuner, specification, paths, error)
            raise
    return tuner.agent, _report(tuner, specification, paths, None)


def _budget(steps: int | None, seconds: float | None, period: float) -> int:
    if steps is None and seconds is None:
        return max(_STEPS, math.ceil(_SECONDS / period))
    by_time = None if seconds is None else round(real("seconds", seconds, period, 1e9) / period)
    return min(whole("steps", each, 1) for each in (steps, by_time) if each is not None)


def _salvage(
    tuner: Tuner, specification: Specification, paths: dict[str, Path], error: BaseException
) -> None:
    """Save what was gathered, and attach the report to the error that ends the tuning."""
    try:
        tuner.keep()
    except (Exception, KeyboardInterrupt) as second:
        error.add_note(f"The latest steps are only in the log: {str(second) or 'interrupted again'}.")
    vars(error)["report"] = report = _report(tuner, specification, paths, error)
    if not report.steps:
        paths["log"].unlink(missing_ok=True)
        report.files.clear()
    if report.files and isinstance(error, Exception):  # whoever catches an interrupt prints the whole report
        error.add_note(f"Kept {', '.join(map(str, report.files.values()))}.")


def _report(
    tuner: Tuner, specification: Specification, paths: dict[str, Path], error: BaseException | None
) -> TuneReport:
    ok, runs = tuner.succeeded, tuner.runs
    if error is None:
        stopped_by = "verdict" if ok else "budget"
    else:
        stopped_by = "error" if isinstance(error, Exception) else "interrupt"
    names = [specification.signals.observations[j].name for j in specification.tracked]
    return TuneReport(
        ok=ok,
        reasons=tuner.reasons if error is None else [],
        stopped_by=stopped_by,
        steps=sum(each.steps for each in runs),
        period=specification.period,
        unlearned=sum(each.unlearned for each in runs),
        breaches=sum(each.breaches for each in runs),
        safe_action_sent=not runs or runs[-1].safe_action_sent,
        setpoints={
            name: ends.tolist()
            for name, ends in zip(names, tuner.ends, strict=True)
            if np.isfinite(ends).all()
        },
        verdict=tuner.agent.verdict() if tuner.agent and (ok or error is None) else None,
        confirmation=tuner.confirmation,
        files={kind: path for kind, path in paths.items() if path.exists()},
    )
