"""Does the controller reach and hold its goal or its setpoints?"""

import numpy as np

from fewtrial.agents.planner import exploration
from fewtrial.agents.planner.aim import BEYOND
from fewtrial.agents.planner.checks.case import (
    Case,
    check_calm,
    check_goal_covered,
    check_model,
    check_no_failures,
)
from fewtrial.agents.planner.loops.operating_point import OperatingPoint
from fewtrial.agents.planner.loops.scenarios import Bench, Scenario
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.equations import MEMBERS

_LONGEST = 12_000  # steps of a run
_RECENT = 200  # steps on the plant, that show how it follows


def check_loop(case: Case) -> None:
    point, equations = OperatingPoint(case.task), case.model.dynamics
    check_model(case, point.pace, [target.channel for target in point.targets])
    if (
        equations.used_taps
        and case.policy.kind == "regulator"
        and (doubt := exploration.doubt(point)) > SETTINGS.passing_doubt
    ):
        case.reasons.append(
            f"The data leaves the actions' effect in doubt by {min(doubt, 9.99):.0%}. {case.record_more(point.pace)}"
        )
    _check_coverage(case, point)
    _check_holding(case, Bench(point, case.whole, case.rng))
    _check_trials(case, point)


def _check_coverage(case: Case, point: OperatingPoint) -> None:
    task = case.task
    for channel, i, setpoint, low, high, _ in point.targets:
        if case.frame.channels[channel, 1] >= 0:
            continue
        least, most = task.states[:, i].min(), task.states[:, i].max()
        seen = f"from {case.level(i, least)} to {case.level(i, most)}"
        if setpoint is None:
            low = high = (low + high) / 2
        else:
            case.findings.append(f"It has seen {case.name(i)} {seen}. A setpoint beyond that is a guess.")
        if max(least - low, high - most) > BEYOND * (most - least):
            case.covered, asked = False, case.level(i, low if least - low > high - most else high)
            case.reasons.append(
                f"The {'goal' if setpoint is None else 'setpoint'} lies outside what the logs cover, so the model "
                f"must guess: {case.name(i)} is to be {asked}, but was seen {seen}. Record the plant around {asked}."
            )
    if case.covered:
        check_goal_covered(case)


def _scenarios(case: Case, bench: Bench) -> list[Scenario]:
    """One for each member: a setpoint step, or the way to the goal from where an episode began."""
    nothing, middle, starts = np.zeros(case.frame.codes), bench.aimed(0.5), case.task.starts
    if case.task.aim.track:
        turns = np.arange(len(middle))  # in half of the runs, each column is sent somewhere else
        moves = [
            np.array([(0.5, 0.1), (0.2, 0.9), (0.6, 0.5)])[(k + turns * (k // 3 % 2)) % 3].T
            for k in range(MEMBERS)
        ]
        return [Scenario(bench.levels(a), bench.aimed(b), nothing, 0, k) for k, (a, b) in enumerate(moves)]
    rows = np.linspace(0, len(starts) - 1, MEMBERS).round().astype(int)
    return [Scenario(middle, middle, nothing, 0, k, state=starts[row]) for k, row in enumerate(rows)]


def _settled(case: Case, bench: Bench, scenarios: list[Scenario]) -> tuple[Array, ...]:
    """For each scenario: the largest errors in its last quarter, the codes there, and whether it left the limits."""
    steps, parts = int(min(max(6 * bench.span, 4 * case.task.horizon, case.model.steps), _LONGEST)), []
    for scenario in scenarios:
        traces, errors = bench.run(case.policy, [scenario], steps, noisy=True)
        values, (low, high), late = traces.features[:, 0, :, 0].T, case.task.limits, slice(-steps // 4, None)
        beyond = ((values < low) | (values > high)).any(axis=1)
        parts.append(
            (
                np.abs(errors[0, late, 0]).max(axis=0),
                traces.codes[:, 0, late, 0].copy(),
                beyond[beyond.argmin() :].any(),
            )
        )
    return tuple(map(np.array, zip(*parts, strict=True)))


def _check_holding(case: Case, bench: Bench) -> None:
    targets, scenarios, frame = bench.point.targets, _scenarios(case, bench), case.frame
    noises = np.sqrt(case.model.dynamics.sensors[[target.channel for target in targets]])
    (errors, codes, breached), tolerance = (
        _settled(case, bench, scenarios),
        SETTINGS.held * (1 + 2 * case.whole) + 3 * noises,
    )
    held = (errors <= tolerance).all(axis=1)
    spared = 1 if case.policy.kind == "regulator" else 3  # of the members, since their draws have long tails
    for target, size in zip(targets, np.maximum(np.sort(errors, axis=0)[-1 - spared], noises), strict=True):
        for j in {case.column(i) for i in frame.channels[target.channel] if i >= 0}:
            case.errors[j] = float(case.model.by_column(size * (frame.sensed == target.channel))[j])
    named = zip(case.model.signals.observations, case.errors, strict=False)
    distances = ", ".join(f"{each.name} {error:.2g}" for each, error in named if error is not None)
    what, share = (
        "its setpoints" if case.task.aim.track else "the goal",
        f"{held.sum()} of {MEMBERS} models that fit the data",
    )
    if (~held).sum() <= spared:
        case.findings.append(f"It holds {what} in {share}, to within: {distances}.")
        check_calm(case, codes)
        gain = SETTINGS.passing_gain * bench.point.steepness
        strained = [
            Scenario(each.end, each.end, bench.load(each.end, 0.01, 0), 0, 0, gain) for each in scenarios[:2]
        ]
        if not case.whole and (_settled(case, bench, strained)[0] > 2 * tolerance).any():
            case.reasons.append(
                f"The loop would not settle if the plant's gain were {gain - 1:.0%} higher. "
                "Raise smoothness, or choose a shorter period."
            )
    elif held[0]:
        case.reasons.append(
            f"The controller holds {what} in only {share}. {case.record_more(bench.point.pace)}"
        )
    else:
        case.reasons.append(
            f"Even in its own model, the controller does not reach and hold {what}: it ends up away by {distances}. "
            "The plant may be unable to rest there within the limits. Otherwise try more effort or another period."
        )
    if breached.sum() > spared:
        case.reasons.append(
            f"It passes a limit in {breached.sum()} of {MEMBERS} models that fit the data. Keep the setpoints "
            "farther from the limits, or choose a shorter period."
        )


def _check_trials(case: Case, point: OperatingPoint) -> None:
    """Exploring moves the setpoints about, so only a gross miss on the plant can be told from that."""
    agent, task = case.agent, case.task
    driven = agent.lengths.sum() + case.open_steps
    if not check_no_failures(case):
        return
    if driven < SETTINGS.trials_from + _RECENT:
        case.findings.append("It has had little or no time on the plant.")
        _check_misfit(case, point)
        return
    recent, misses = slice(-int(max(_RECENT, 6 * point.pace)), None), []
    for _, i, setpoint, low, high, asked in point.targets:
        if setpoint is not None and asked is not None:
            # Until the setpoints had spread, exploring shifted them by a share of the readings' range.
            span = max(high - low, np.ptp(np.quantile(task.states[:, i], [0.1, 0.9])) / 2)
            misses.append(np.median(np.abs(task.states[recent, i] - asked[recent])) / (span + SETTINGS.held))
    if task.aim.goal:
        misses.append(np.quantile(task.distances(task.states[-max(_RECENT, 2 * task.horizon) :]), 0.1))
    if max(misses, default=0) > 0.6:
        case.reasons.append(
            "On the plant, the latest steps stayed far from where they should be, whatever the model says. "
            "Train further."
        )
    else:
        case.findings.append("The latest steps on the plant agree with the model.")


def _check_misfit(case: Case, point: OperatingPoint) -> None:
    """Backlash or a rate limit is in none of the plausible models, but leaves more error than noise does."""
    evidence = case.agent.model().evidence
    if evidence is None or case.reasons or case.policy.kind != "regulator":
        return
    errors = evidence.by_octave[0]
    misfits = np.sqrt(
        np.maximum(errors[min(int(np.log2(point.pace)), len(errors) - 1)] ** 2 - errors[0] ** 2, 0)
    )
    for channel, i, *_ in point.targets:
        if (misfit := misfits[point.place(channel)]) > SETTINGS.passing_misfit:
            size = case.model.by_column(misfit * (case.frame.sensed == channel))[case.column(i)]
            case.reasons.append(
                f"{case.time(point.pace)} ahead, the model misses {case.name(i)} by {size:.2g} beyond its noise. "
                "That may be loads, which the controller answers, or backlash, a rate limit or a sharp curve, "
                "which can make it swing. Log the loads as disturbances, or confirm it on the plant by "
                "letting it learn there."
            )
            return
