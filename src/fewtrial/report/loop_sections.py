"""The page's sections on a Planner's loop: the verdict, the responses, the margins and the PID."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from fewtrial.agents.planner.evidence import ControlEvidence, Table
from fewtrial.agents.planner.loops.gains import PID
from fewtrial.agents.planner.loops.margins import OpenLoop
from fewtrial.agents.planner.loops.performance import Curves
from fewtrial.agents.planner.verdict import Verdict
from fewtrial.models.equations import MEMBERS
from fewtrial.report import plots
from fewtrial.report.labels import time_label
from fewtrial.report.section import Section, stacked
from fewtrial.signals import Signal, Signals

_MAX_LOOPS = 4  # that get pictures
_COLOURS = {"Planner": "C0", "PID": "C1"}


def verdict_section(verdict: Verdict) -> Section:
    if verdict:
        text = "It is evidence, not proof: a plant may do what its data never showed."
        return Section("Verdict: passed", text, points=verdict.findings, style="passed")
    text = "Do not rely on this controller, or on the figures below, which come from the same model."
    besides = [f"Also found: {' '.join(verdict.findings)}"] * bool(verdict.findings)
    return Section("Verdict: failed", text, points=verdict.reasons + besides, style="failed")


def loop_sections(evidence: ControlEvidence) -> Iterator[Section]:
    drawn = {name: each for name, each in evidence.controllers.items() if name in _COLOURS}
    for k, response in enumerate(evidence.planner.responses):
        steps = {name: each.responses[k].after_step for name, each in drawn.items()}
        loads = {name: each.responses[k].after_load for name, each in drawn.items()}
        yield Section(
            f"A step in {response.column.name}",
            f"In the model. Bands and brackets span {MEMBERS} models that fit the data. "
            "The rise is from 10% to 90%, and settled is within 5% of the step.",
            _pictures(steps, k, response.action, evidence.signals),
            [_ranges_below(evidence.step_table(k))],
        )
        yield Section(
            f"A load on {response.column.name}",
            f"An unmeasured push is added to {response.action.name}. Recovered is within 10% of the peak.",
            _pictures(loads, k, response.action, evidence.signals),
            [_ranges_below(evidence.load_table(k))],
        )
    if evidence.planner.loop is None:
        yield Section("Margins", evidence.why_no_margins)
    else:
        loops = {name: each.loop for name, each in drawn.items() if each.loop}
        several = " With several actions, the curves are the loop's eigenvalues, and all change at once."
        yield Section(
            "Margins",
            "How far the plant may be from the model, in one way at a time, before the loop is unstable."
            + several * (len(evidence.signals.actions) > 1),
            [stacked(2, partial(draw_bode, loops), 1.5)],
            [evidence.margin_table()],
        )
    title = "Travel, and the comparison with a PID"
    yield Section(title, evidence.comparison, tables=[evidence.travel_table()])
    if evidence.gains:
        text = "u = Kp (b r - y) + Ki/s (r - y) - Kd s/(1 + Tf s) y, for the setpoint r and the reading y."
        yield Section("The best PID", text, tables=_forms(evidence.gains), style="names")
    if evidence.plain_gains:
        text = "For a block with no filter and a clamped integral. Its derivative is on the reading."
        yield Section("The best plain PID", text, tables=_forms(evidence.plain_gains), style="names")


def _ranges_below(table: Table) -> Table:
    return [[name, *(cell.replace(" (", "\n(") for cell in cells)] for name, *cells in table]


def _forms(gains: Sequence[PID]) -> list[list[tuple[str, str]]]:
    return [[("Loop", each.title), *each.forms().items()] for each in gains]


def _pictures(curves: dict[str, Curves], k: int, action: Signal, signals: Signals) -> list[str]:
    """Two loops are shown together, for their coupling. With more, each has only its own reading and action."""
    if k >= _MAX_LOOPS:
        return []
    shown, moved = list(range(len(curves["Planner"].columns))), list(range(len(signals.actions)))
    if max(len(shown), len(moved)) > 2:
        shown, moved = [k], [signals.actions.index(action)]
    count = len(shown) + len(moved)
    return [stacked(count, partial(draw_responses, curves, shown, moved, signals), 1.4 if count < 3 else 1.0)]


def draw_responses(
    curves: dict[str, Curves], shown: list[int], moved: list[int], signals: Signals, axes: Sequence[Axes]
) -> None:
    """These readings and then these actions, until the readings have come to rest."""
    first = curves["Planner"]
    motion = np.abs([(each.readings - each.readings[:, -1:])[0][:, shown] for each in curves.values()])
    moving = np.flatnonzero((motion > 0.02 * motion.max(axis=(0, 1))).any(axis=(0, 2)))
    end = int(1.3 * moving.max(initial=0)) + 10
    for name, each in curves.items():
        values, times = (
            np.dstack([each.readings[..., shown], each.actions[..., moved]])[:, :end],
            each.times[:end],
        )
        for j, ax in enumerate(axes):
            held = j >= len(shown)
            low, high = values[..., j].min(axis=0), values[..., j].max(axis=0)
            band = {"color": _COLOURS[name], "alpha": 0.25, "linewidth": 0}
            ax.fill_between(times, low, high, step="post" if held else None, **band)  # type: ignore[arg-type]
            style = "steps-post" if held else "default"
            ax.plot(times, values[0, :, j], color=_COLOURS[name], linewidth=1.3, drawstyle=style, label=name)
    for ax, j in zip(axes, shown, strict=False):
        ax.axhline(first.wanted[j], color="0.4", linestyle=":", linewidth=1, label="wanted")
        ax.ticklabel_format(axis="y", useOffset=False)
    plots.legend_above(axes[0])
    names = [*(first.columns[j].label for j in shown), *(signals.actions[j].label for j in moved)]
    plots.labelled(axes, names, time_label(signals))


def draw_bode(loops: dict[str, OpenLoop], axes: Sequence[Axes]) -> None:
    (gain, phase), lowest = axes, 0.1
    for name, loop in loops.items():
        for k, locus in enumerate(loop.loci.T):
            decibels, degrees = 20 * np.log10(np.abs(locus) + 1e-12), np.degrees(np.unwrap(np.angle(locus)))
            crossings = np.flatnonzero(np.diff(decibels > 0))
            # The phase is known only up to whole turns. This puts it beside -180 where the gain passes 1.
            at = crossings[0] if len(crossings) else decibels.argmax()
            degrees -= 360 * np.ceil(degrees[at] / 360 - 0.05)
            lowest = min([lowest, *loop.frequencies[crossings]])
            for ax, values in ((gain, decibels), (phase, degrees)):
                speeds = loop.frequencies / (loop.period or 1)
                ax.semilogx(speeds, values, color=_COLOURS[name], linewidth=1.3, label=None if k else name)
                ax.plot(speeds[crossings], values[crossings], "o", color=_COLOURS[name], markersize=4)
    for ax, level in ((gain, 0), (phase, -180)):
        ax.axhline(level, color="0.4", linestyle=":", linewidth=1)
    period = loops["Planner"].period
    gain.set(ylim=(-40, 40), xlim=np.array([lowest / 30, np.pi]) / (period or 1))
    phase.set(ylim=(-370, 10), yticks=range(-360, 1, 90))
    plots.legend_above(gain)
    plots.labelled(
        axes, ["loop gain (dB)", "phase (degrees)"], f"frequency (rad/{'s' if period else 'step'})"
    )
