"""What every check works on, the words that they share, and the checks that serve every task."""

from typing import TYPE_CHECKING

import numpy as np

from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.kernels.agent import LENGTH
from fewtrial.kernels.compiler.jit import Array

if TYPE_CHECKING:
    from fewtrial.agents.planner.agent import Planner


class Case:
    """An agent's best policy in its latest model, and what has been found for and against it."""

    def __init__(self, agent: "Planner") -> None:
        self.agent, self.rng = agent, np.random.default_rng(0)
        self.task, self.policy = agent.simulated()
        self.model, self.whole = self.task.model, agent.actions.integer
        self.frame = self.model.dynamics.frame
        self.reasons: list[str] = []
        self.findings: list[str] = []
        self.covered, self.errors = True, list[float | None]([None] * agent.observations.size)

    def time(self, steps: float) -> str:
        period = self.model.period
        return f"{float(f'{steps * (period or 1):.2g}'):,g} {'s' if period else 'steps'}"

    def column(self, feature: int) -> int:
        return int(np.searchsorted(self.model.embedding.column, feature, side="right")) - 1

    def name(self, feature: int) -> str:
        return self.model.signals.observations[self.column(feature)].name

    def level(self, feature: int, z: float) -> str:
        return f"{z * self.model.coordinates.scale[feature] + self.model.coordinates.centre[feature]:.4g}"

    def record_more(self, pace: float) -> str:
        actions = zip(self.model.signals.actions, self.model.codes.low, self.model.codes.high, strict=True)
        ranges = ", ".join(f"{each.name} between {low:g} and {high:g}" for each, low, high in actions)
        hold = self.time(2 * pace)
        return f"Record about ten open-loop steps of {ranges}, each held for about {hold}, or train further."

    @property
    def open_steps(self) -> int:
        """Of the episode that has not ended yet."""
        return int(self.agent.journal.episodes[self.agent.episodes, LENGTH])

    @property
    def late_trials(self) -> Array:
        """The last few episodes, if they began late enough to have had a policy worth the name."""
        lengths = self.agent.lengths
        if len(lengths) and self.open_steps > 2 * lengths[-3:].max():  # the open one has long outlasted them
            return np.zeros(0, int)
        return np.flatnonzero(np.cumsum(lengths) - lengths >= max(lengths.sum() / 2, SETTINGS.trials_from))[
            -3:
        ]

    @property
    def late_steps(self) -> int:
        """Since the first of those began."""
        return int(self.agent.lengths[self.late_trials].sum()) + self.open_steps


def check_goal_covered(case: Case) -> None:
    task = case.task
    if task.aim.goal and (distances := task.distances(task.states)).min() > 0.5:
        place, columns = (
            case.model.observations(task.states[distances.argmin()]),
            case.model.signals.observations,
        )
        case.covered, named = False, ", ".join(f"{columns[j].name}={place[j]:.4g}" for j in task.aim.targets)
        case.reasons.append(
            f"The goal lies outside what the logs cover, so the model must guess. They come nearest at {named}. "
            "Record the plant nearer to it."
        )


def check_model(case: Case, pace: float, watched: list[int]) -> None:
    """Does it predict these channels as far ahead as the controller has to look?"""
    evidence = case.agent.model().evidence
    if evidence is None:
        case.reasons.append(f"There is too little unbroken data to check the model. {case.record_more(pace)}")
        return
    if not case.model.dynamics.used_taps:
        case.reasons.append(
            f"No action shows an effect on the plant. Check the actuator. {case.record_more(pace)}"
        )
        return
    nearest = min(int(np.log2(max(pace / 2, 1))), evidence.by_octave.shape[1] - 1)
    (errors, motion), noise = evidence.by_octave[:, nearest:], evidence.by_octave[0, 0]
    shares = (errors / (motion + 1e-12)).min(axis=0)
    for k, c in enumerate(case.frame.sensed[: len(shares)]):
        if c in watched and shares[k] > SETTINGS.predicts and errors[0, k] > 1.5 * noise[k] + 1e-6:
            case.reasons.append(
                f"The model does not predict {case.name(case.frame.channels[c, 0])} on held-out data: "
                f"{case.time(pace)} ahead, its error is {shares[k]:.0%} of the plant's own motion. Something "
                f"unmeasured may be driving the plant: log it as a disturbance. {case.record_more(pace)}"
            )
            return
    case.findings.append("The model predicts held-out data in free run.")


def check_calm(case: Case, codes: Array) -> None:
    """`codes` are (runs, codes, steps), once the runs have settled. A switch is meant to switch."""
    rate = np.median(np.abs(np.diff(codes)).mean(axis=2).max(axis=1, initial=0))
    if not case.whole and rate > SETTINGS.chatter:
        case.reasons.append(
            f"The actuator chatters, by {rate / 2:.0%} of its range at each step. Raise smoothness, or use a "
            "quieter sensor."
        )


def check_no_failures(case: Case) -> bool:
    late, lengths, task = case.late_trials, case.agent.lengths, case.task
    timed_out = task.aim.termination == "time limit" or (
        np.all(lengths[late] == lengths.max(initial=0))
        and not task.experience.terminated[-case.late_steps :].any()
    )
    failed = bool(len(late) and case.agent.terminations[late].all() and not timed_out)
    if failed:
        case.reasons.append(
            f"On the plant, the last {len(late)} of the trials ended in failure. Declare the limits that were "
            "passed, or train further."
        )
    return not failed
