"""What `Planner.evidence` returns: the figures by which to sign a controller off, beside the best PID's."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fewtrial.agents.planner.loops.gains import PID
from fewtrial.agents.planner.loops.linearisation import open_loop
from fewtrial.agents.planner.loops.margins import NoMarginsError, OpenLoop
from fewtrial.agents.planner.loops.operating_point import OperatingPoint
from fewtrial.agents.planner.loops.pairing import paired
from fewtrial.agents.planner.loops.performance import Performance, Tests, short, travel
from fewtrial.agents.planner.loops.pid import Search
from fewtrial.agents.planner.loops.rivalry import compared, obstacle, shortcoming
from fewtrial.agents.planner.loops.scenarios import Bench
from fewtrial.agents.planner.policy import Policy
from fewtrial.agents.planner.rehearsal import rehearsed
from fewtrial.agents.planner.task import Task
from fewtrial.models.equations import MEMBERS
from fewtrial.signals import Signals

if TYPE_CHECKING:
    from fewtrial.agents.planner.agent import Planner

Table = list[list[str]]  # the first row is the heading


@dataclass(frozen=True, repr=False)
class ControlEvidence:
    """It all comes from the model, so it is worth what `Planner.verdict` says of that. Printing it gives tables.

    Attributes:
        planner: The figures of the Planner's own controller.
        pid, gains: The best PID's, and its gains for each loop. None and empty if no PID can serve.
        plain_pid, plain_gains: The same for a PID without a filter or back-calculation, such as Arduino's.
        comparison: In words: how the PID compares, or why none can serve.
    """

    signals: Signals
    why_no_margins: str  # empty if the Planner's controller has them
    planner: Performance
    comparison: str
    pid_is_as_good: bool = False
    pid: Performance | None = None
    gains: tuple[PID, ...] = ()
    plain_pid: Performance | None = None
    plain_gains: tuple[PID, ...] = ()

    @property
    def controllers(self) -> dict[str, Performance]:
        every = {"Planner": self.planner, "PID": self.pid, "Plain PID": self.plain_pid}
        return {name: each for name, each in every.items() if each}

    @property
    def _time(self) -> str:
        return "s" if self.signals.period else "steps"

    def _table(self, title: str, rows: list[str], columns: list[list[str]]) -> Table:
        return [[title, *self.controllers], *map(list, zip(rows, *columns, strict=True))]

    def step_table(self, k: int) -> Table:
        first, *_ = every = [each.responses[k] for each in self.controllers.values()]
        return self._table(
            f"{first.column.label}: a step of {first.end - first.start:+.3g} to {first.end:.4g}",
            [f"Rise time ({self._time})", "Overshoot (%)", f"Settling time ({self._time})"],
            [[str(each.rise_time), str(each.overshoot), str(each.settling_time)] for each in every],
        )

    def load_table(self, k: int) -> Table:
        first, *_ = every = [each.responses[k] for each in self.controllers.values()]
        return self._table(
            f"{first.column.label}: a load of {first.load:+.3g} on {first.action.label}",
            ["Peak error", f"Recovery time ({self._time})"],
            [[str(each.load_peak), str(each.recovery_time)] for each in every],
        )

    def travel_table(self) -> Table:
        return self._table(
            "Means, with sensor noise",
            [f"Error of {each.column.label}" for each in self.planner.responses]
            + [f"Travel of {each.label} in a step" for each in self.signals.actions],
            [list(map(short, each.errors + each.travel)) for each in self.controllers.values()],
        )

    def margin_table(self) -> Table:
        def cells(performance: Performance) -> list[str]:
            margins = performance.margins
            if margins is None or not margins.phase:
                return ["unstable" if margins else "none"] * 4
            return [short(each) if np.isfinite(each) else "any" for each in margins]

        return self._table(
            "Margins",
            ["Lowest gain (times)", "Highest gain (times)", "Phase (degrees)", f"Delay ({self._time})"],
            list(map(cells, self.controllers.values())),
        )

    def __str__(self) -> str:
        loops = range(len(self.planner.responses))
        tables = [table(k) for k in loops for table in (self.step_table, self.load_table)]
        tables += [self.travel_table()] + [self.margin_table()] * (not self.why_no_margins)
        widths = [
            max(map(len, column)) for column in zip(*(row for table in tables for row in table), strict=True)
        ]
        parts = [
            "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table) for table in tables
        ]
        parts += [f"In brackets: the range over {MEMBERS} models that fit the data."] * bool(loops)
        parts += [
            *filter(None, [self.why_no_margins]),
            self.comparison,
            *(f"PID, {each}" for each in self.gains),
        ]
        return "\n\n".join([*parts, *(f"Plain PID, {each}" for each in self.plain_gains)])

    __repr__ = __str__


def gathered(agent: "Planner") -> ControlEvidence:
    (task, policy), whole, rng = agent.simulated(), agent.actions.integer, np.random.default_rng(0)
    (loop, why_not), model = _loop(task, policy), task.model
    found = partial(ControlEvidence, agent.signals, why_not)
    steerable = (task.aim.track or task.aim.goal) and model.dynamics.used_taps and not model.codes.categorical
    if not steerable or model.has_networks or not (point := OperatingPoint(task)).targets:
        _, codes = rehearsed(task, policy, whole, rng.choice(task.starts, MEMBERS), task.horizon)
        return found(Performance((), (), travel(model, codes[..., None]), loop), obstacle(task))

    bench, pairs = Bench(point, whole, rng), paired(point)
    tests, search = Tests(bench, pairs, whole), Search(bench, pairs, rng)
    own = tests.performance(policy, loop)
    if len(pairs) < len(tests.steered):
        return found(own, obstacle(task))
    full = search.best(plain=False)
    if reason := shortcoming(bench, full.policy):
        return found(own, f"No PID can serve: {reason}.")
    pid, plain = tests.performance(full.policy, _loop(task, full.policy)[0]), search.best(plain=True)
    comparison, as_good = compared(bench, policy, full.policy)
    if reason := shortcoming(bench, plain.policy):
        return found(own, f"{comparison} A plain PID cannot serve: {reason}.", as_good, pid, full.gains)
    plain_pid = tests.performance(plain.policy, _loop(task, plain.policy)[0])
    return found(own, comparison, as_good, pid, full.gains, plain_pid, plain.gains)


def _loop(task: Task, policy: Policy) -> tuple[OpenLoop | None, str]:
    try:
        return open_loop(task, policy), ""
    except NoMarginsError as reason:
        return None, f"{reason}."
