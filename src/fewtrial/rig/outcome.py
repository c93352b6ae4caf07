"""What a run did, and the error that it ends with."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.rig.checkpoint import Checkpoint
from fewtrial.rig.loop import ControlLoop


@dataclass(frozen=True)
class RunReport:
    """What one call of `run` did. Latency runs from a tick until the action has been sent, in seconds."""

    steps: int
    seconds: float
    period: float
    missed_deadlines: int
    latency_median: float
    latency_p99: float
    latency_max: float
    overridden: int  # actions that the hook changed
    limited: int  # actions that a limit changed
    limits: tuple[Array, Array]  # the lowest and the highest action that was allowed
    breaches: int  # steps at which a reading was beyond its limit, and that got the safe action
    unlearned: int  # steps on a rig that were not fit to learn from
    watchdog_trips: int  # times that the rig's own watchdog cut an action
    broken_readings: int  # that the plant cannot have produced, and that got the safe action
    last_broken: str | None  # the last of them, in words
    returns: Array  # of the finished episodes
    lengths: Array
    safe_action_sent: bool  # the plant itself, inside any wrappers, took it as the last action
    saved: Path | None  # the checkpoint, if it was written
    kept: Path | None  # the file that the checkpoint replaced

    def __str__(self) -> str:
        latencies = (1e3 * each for each in (self.latency_median, self.latency_p99, self.latency_max))
        limits = ", ".join(f"{low:g} to {high:g}" for low, high in zip(*self.limits, strict=True))
        lines = [
            f"Ran {self.steps:,} steps of {self.period:g} s in {self.seconds:.1f} s, "
            f"and missed {self.missed_deadlines:,} deadlines.",
            "Latency: median {:.2f} ms, 99% within {:.2f} ms, longest {:.2f} ms.".format(*latencies),
            f"Actions overridden: {self.overridden:,}. Limited: {self.limited:,}. Limits: {limits}.",
        ]
        if self.breaches:
            lines.append(
                f"Steps with a reading beyond its limit, which got the safe action: {self.breaches:,}."
            )
        if self.watchdog_trips:
            lines.append(f"Actions cut short by the rig's watchdog: {self.watchdog_trips:,}.")
        if self.broken_readings:
            lines.append(f"Broken readings: {self.broken_readings:,}. The last: {self.last_broken}.")
        if len(self.returns):
            lines.append(f"Episodes finished: {len(self.returns):,}. Last return: {self.returns[-1]:.5g}.")
        lines.append(f"The safe action {'was sent' if self.safe_action_sent else 'may NOT have arrived'}.")
        return "\n".join(lines + _files(self))


def _files(report: RunReport) -> list[str]:
    kept = f" The file that it replaced is now {report.kept}." if report.kept else ""
    return [f"Saved {report.saved}.{kept}"] if report.saved else []


def conclude(loop: ControlLoop, checkpoint: Checkpoint | None) -> RunReport:
    """The report, or else the error that ended the run, with the report attached."""
    clock = loop.clock
    report = RunReport(
        steps=loop.steps,
        seconds=max(0.0, loop.ended - loop.started),
        period=clock.period,
        missed_deadlines=clock.missed,
        latency_median=clock.latency(0.5),
        latency_p99=clock.latency(0.99),
        latency_max=clock.longest,
        overridden=loop.guard.overridden,
        limited=loop.guard.limited,
        limits=(loop.guard.low, loop.guard.high),
        breaches=loop.breaches,
        unlearned=loop.unlearned,
        watchdog_trips=loop.watchdog_trips,
        broken_readings=loop.broken[0],
        last_broken=loop.broken[1],
        returns=np.array(loop.returns),
        lengths=np.array(loop.lengths, int),
        safe_action_sent=loop.unsafe is None,
        saved=checkpoint.saved if checkpoint and not checkpoint.error else None,
        kept=checkpoint.kept if checkpoint else None,
    )
    sources = (loop, loop.learner, loop.recorder, checkpoint)
    errors = [*(source.error for source in sources if source), loop.unsafe]
    error = next((each for each in errors if each is not None), None)
    if error is None:
        return report
    if loop.unsafe is not None:
        error.add_note(f"The safe action may NOT have reached the plant: {loop.unsafe}")
    if checkpoint and checkpoint.error and checkpoint.error is not error:
        error.add_note(" ".join([f"{checkpoint.error}.", *getattr(checkpoint.error, "__notes__", ())]))
    if isinstance(error, Exception):  # whoever catches an interrupt prints the whole report
        for line in _files(report):
            error.add_note(line)
    vars(error)["report"] = report
    raise error
