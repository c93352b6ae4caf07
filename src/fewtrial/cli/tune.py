"""`fewtrial tune`."""

import sys
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path

import fewtrial as ft
from fewtrial.cli import columns, flags
from fewtrial.cli.columns import Listed
from fewtrial.cli.output import NOT_PASSED, Output
from fewtrial.cli.run import Numbers, require_one_plant
from fewtrial.experiments.agents import parse_settings
from fewtrial.experiments.environments import make_env


def tune(
    env: flags.Env | None = None,
    /,
    *,
    state: Listed,
    action: Listed,
    track: Listed,
    safe_action: Numbers,
    port: str | None = None,
    baud: int = 115_200,
    period: float | None = None,
    limit: Listed = (),
    setpoint: Listed = (),
    disturbance: Listed = (),
    smoothness: flags.Smoothness = 1.0,
    steps: int | None = None,
    seconds: float | None = None,
    rate_limit: str | None = None,
    timeout: float = 0.5,
    out: Path = Path("tuned"),
    seed: int = 0,
    env_options: flags.EnvOptions = (),
    json: flags.Json = False,
) -> Output:
    """Excite a plant gently, learn a controller and confirm it. The exit status is 3 if none passes.

    Args:
        state: Names for the plant's readings, in order, with units if you like, such as "temp (C)".
        action: Names for the entries of its action.
        track: The state columns that are to follow a setpoint.
        safe_action: What leaves the plant at rest. It is sent on every way out.
        port: The serial port, such as /dev/ttyACM0 or COM3, in place of ENV.
        baud: Its baud rate.
        period: Seconds between actions, such as a twentieth of the plant's rise time.
        limit: For actions and state columns, such as power=0:100,temp=:90. A board's actions need both ends.
        setpoint: The range to tune for, such as temp=40:70. The default is what a moderate drive reaches.
        disturbance: Names for further readings, after the state's, that no action moves.
        steps: The budget. The default is 3,000 steps or a minute, whichever is longer.
        seconds: The same, as time on the plant.
        rate_limit: The most that the action may change in a second.
        timeout: Seconds for which a step may stall before the plant counts as silent.
        out: Names the log, the agent, the report and the header. They are numbered if any exists.
        seed: Fixes the random excitation.
    """
    require_one_plant(env, port)
    with nullcontext(str(port)) if env is None else make_env(env, parse_settings(env_options)) as plant:
        try:
            _, report = ft.tune(
                plant,
                state=columns.items(state),
                action=columns.items(action),
                track=columns.items(track),
                safe_action=flags.number_list(safe_action),
                period=period,
                limits=columns.ranges("--limit", limit),
                setpoints=columns.ranges("--setpoint", setpoint),
                disturbances=columns.items(disturbance),
                smoothness=smoothness,
                steps=steps,
                seconds=seconds,
                rate_limit=None if rate_limit is None else flags.number_list(rate_limit),
                timeout=timeout,
                baudrate=baud,
                out=out,
                progress=True,
                seed=seed,
            )
        except (KeyboardInterrupt, SystemExit) as stop:
            if not (hasattr(stop, "report") and stop.report.steps):
                raise
            print("Interrupted.", *getattr(stop, "__notes__", ()), file=sys.stderr)
            return Output(asdict(stop.report), str(stop.report), getattr(stop, "code", 130))
    return Output(asdict(report), str(report), 0 if report.ok else NOT_PASSED)
