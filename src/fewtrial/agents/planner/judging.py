"""The checks behind a verdict: the model against held-out data, the policy in plausible models, and the trials."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fewtrial.agents.planner import exploration
from fewtrial.agents.planner.aim import BEYOND
from fewtrial.agents.planner.loops.operating_point import OperatingPoint
from fewtrial.agents.planner.loops.scenarios import Bench, Scenario
from fewtrial.agents.planner.objective import Objective
from fewtrial.agents.planner.outcomes import termination_advantage
from fewtrial.agents.planner.policy import Policy
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.agents.planner.simulation import Simulation
from fewtrial.agents.planner.verdict import Verdict
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.planner.rollout import LENGTH, RETURN
from fewtrial.models.equations import MEMBERS

if TYPE_CHECKING:
    from fewtrial.agents.planner.agent import Planner

PREDICTS = 0.7  # the held-out error must be below this share of the plant's own motion
MOST_DOUBT = 0.3  # in an action's effect
HELD = 0.1  # of a column's spread, besides its sensor's noise
STRAINED_GAIN = 1.4
CHATTER = 0.5  # a mean change of a code at each step, once settled
_STARTS = 48


class Judgement:
    def __init__(self, agent: "Planner") -> None:
        self._agent, self._rng = agent, np.random.default_rng(0)
        self.task, self._policy = agent.simulated()
        self._model, self._whole = self.task.model, agent.actions.integer
        self._signals, self._frame = self._model.signals, self._model.dynamics.frame
        self.reasons: list[str] = []
        self.findings: list[str] = []
        self.covered, self.errors = True, list[float | None]([None] * agent.observations.size)

    # Words

    def _time(self, steps: float) -> str:
        period = self._signals.period
        return f"{float(f'{steps * period:.2g}'):,g} s" if period else f"{float(f'{steps:.2g}'):,g} steps"

    def _column(self, feature: int) -> int:
        return int(np.searchsorted(self._model.embedding.column, feature, side="right")) - 1

    def _name(self, feature: int) -> str:
        return self._signals.observations[self._column(feature)].name

    def _level(self, feature: int, z: float) -> str:
        return f"{z * self._model.coordinates.scale[feature] + self._model.coordinates.centre[feature]:.4g}"

    def _record_more(self, pace: float) -> str:
        codes = self._model.codes
        ranges = ", ".join(
            f"{each.name} between {low:g} and {high:g}"
            for each, low, high in zip(self._signals.actions, codes.low, codes.high, strict=True)
        )
        return f"Record about ten open-loop steps of {ranges}, each held for about {self._time(2 * pace)}, or train further."

    # The model

    def check_model(self, pace: float, watched: list[int]) -> None:
        """Does it predict as far ahead as the controller has to look?"""
        evidence = self._agent.model().evidence
        if evidence is None or not self._model.dynamics.used_taps:
            if not (self.task.aim.is_declared or not self.task.rewards_actions):
                return
            cause = (
                "There is too little unbroken data to check the model"
                if evidence is None
                else "No action shows an effect on the plant"
            )
            self.reasons.append(f"{cause}. {self._record_more(pace)}")
            return
        errors, motion = evidence.by_octave[
            :, min(int(np.log2(max(pace / 2, 1))), evidence.by_octave.shape[1] - 1) :
        ]
        shares, noise = (errors / (motion + 1e-12)).min(axis=0), evidence.by_octave[0, 0]
        for k, c in enumerate(self._frame.sensed[: len(shares)]):
            if c in watched and shares[k] > PREDICTS and errors[0, k] > 1.5 * noise[k] + 1e-6:
                self.reasons.append(
                    f"The model does not predict {self._name(self._frame.channels[c, 0])} on held-out data: {self._time(pace)} ahead, its "
                    f"error is {shares[k]:.0%} of the plant's own motion. Something unmeasured may be driving the plant: add it as a "
                    f"disturbance, or keep it still. {self._record_more(pace)}"
                )
                return
        self.findings.append("The model predicts held-out data in free run.")

    # Goals and setpoints

    def check_loop(self) -> None:
        point = OperatingPoint(self.task)
        self.check_model(point.pace, [target.channel for target in point.targets])
        if (
            self._model.dynamics.is_linear
            and self._model.dynamics.used_taps
            and (doubt := exploration.doubt(point)) > MOST_DOUBT
        ):
            self.reasons.append(
                f"The data leaves the actions' effect in doubt by {min(doubt, 9.99):.0%}. {self._record_more(point.pace)}"
            )
        self._check_coverage(point)
        bench, nothing = Bench(point, self._whole, self._rng), np.zeros(self._frame.codes)
        if self.task.aim.track:
            shares = [((0.5, 0.1), (0.2, 0.9))[member % 2] for member in range(MEMBERS)]
            scenarios = [
                Scenario(bench.levels(a), bench.aimed(b), nothing, 0, member)
                for member, (a, b) in enumerate(shares)
            ]
        else:
            starts = self.task.starts[np.linspace(0, len(self.task.starts) - 1, MEMBERS).round().astype(int)]
            scenarios = [
                Scenario(bench.aimed(0.5), bench.aimed(0.5), nothing, 0, member, state=start)
                for member, start in enumerate(starts)
            ]
        steps = int(min(max(6 * bench.span, 4 * self.task.horizon, self._model.steps), 12_000))
        tolerance = HELD + 3 * np.sqrt(
            self._model.dynamics.sensors[[target.channel for target in point.targets]]
        )
        errors, codes, breached = self._settled(bench, scenarios, steps)
        held = (errors <= tolerance).all(axis=1)
        allowed = (
            1 if self._policy.kind == "regulator" else 3
        )  # of the members, since the draws have long tails
        worst = np.sort(errors, axis=0)[-1 - allowed]
        for target, error in zip(point.targets, worst, strict=True):
            sizes = np.maximum(error, np.sqrt(self._model.dynamics.sensors[target.channel])) * (
                self._frame.sensed == target.channel
            )
            for j in {self._column(i) for i in self._frame.channels[target.channel] if i >= 0}:
                self.errors[j] = float(self._model.by_column(sizes)[j])
        distances = ", ".join(
            f"{self._signals.observations[j].name} {error:.2g}"
            for j, error in enumerate(self.errors)
            if error is not None
        )
        what = "its setpoints" if self.task.aim.track else "the goal"
        if not held[0] and (~held).sum() > allowed:
            self.reasons.append(
                f"Even in its own model, the controller does not reach and hold {what}: it ends up away by {distances}. "
                "The plant may be unable to rest there within the limits. Otherwise try more effort or another period."
            )
        elif (~held).sum() > allowed:
            self.reasons.append(
                f"The controller holds {what} in only {held.sum()} of {MEMBERS} models that fit the data. {self._record_more(point.pace)}"
            )
        else:
            self.findings.append(
                f"It holds {what} in {held.sum()} of {MEMBERS} models that fit the data, to within: {distances}."
            )
            self._check_calm(codes)
            if not self._model.codes.categorical and not self._whole:
                strained = [
                    Scenario(each.end, each.end, bench.load(each.end, 0.01, 0), 0, 0, STRAINED_GAIN)
                    for each in scenarios[:2]
                ]
                if (self._settled(bench, strained, steps)[0] > 2 * tolerance).any():
                    self.reasons.append(
                        f"The loop would not settle if the plant's gain were {STRAINED_GAIN - 1:.0%} higher. Raise smoothness, or choose a shorter period."
                    )
        if breached.sum() > allowed:
            self.reasons.append(
                f"It passes a limit in {breached.sum()} of {MEMBERS} models that fit the data. Keep the setpoints farther from the limits, or choose a shorter period."
            )

    def _settled(self, bench: Bench, scenarios: list[Scenario], steps: int) -> tuple[Array, Array, Array]:
        """For each scenario: the largest errors in its last quarter, the codes there, and whether a limit was passed."""
        parts = []
        for scenario in scenarios:
            traces, errors = bench.run(self._policy, [scenario], steps, noisy=True)
            values, (low, high) = traces.features[:, 0, :, 0].T, self.task.limits
            beyond = ((values < low) | (values > high)).any(axis=1)
            parts.append(
                (
                    np.abs(errors[0, -steps // 4 :, 0]).max(axis=0),
                    traces.codes[:, 0, -steps // 4 :, 0].copy(),
                    beyond[beyond.argmin() :].any(),
                )
            )
        return tuple(map(np.array, zip(*parts, strict=True)))  # type: ignore[return-value]

    def _check_calm(self, codes: Array) -> None:
        if not self._whole and (rate := np.median(np.abs(np.diff(codes)).mean(axis=2).max(axis=1))) > CHATTER:
            self.reasons.append(
                f"The actuator chatters, by {rate / 2:.0%} of its range at each step. Raise smoothness, or use a quieter sensor."
            )

    def _check_coverage(self, point: OperatingPoint) -> None:
        states = self.task.states
        for channel, i, setpoint, low, high, _ in point.targets:
            least, most = states[:, i].min(), states[:, i].max()
            if self._frame.channels[channel, 1] >= 0:
                continue
            if setpoint is None:
                low = high = (low + high) / 2
            elif not self.reasons:
                self.findings.append(
                    f"It knows {self._name(i)} from {self._level(i, least)} to {self._level(i, most)}. A setpoint beyond that is a guess."
                )
            if max(least - low, high - most) > BEYOND * (most - least):
                self.covered, asked = False, self._level(i, low if least - low > high - most else high)
                self.reasons.append(
                    f"The {'goal' if setpoint is None else 'setpoint'} lies outside what the logs cover, so the model must guess: {self._name(i)} is "
                    f"to be {asked}, but was seen from {self._level(i, least)} to {self._level(i, most)}. Record the plant around {asked}."
                )
        if self.covered and self.task.aim.goal and (nearest := self.task.distances(states).min()) > 0.5:
            place = self._model.observations(states[self.task.distances(states) == nearest][0])
            named = ", ".join(
                f"{self._signals.observations[j].name}={place[j]:.4g}" for j in self.task.aim.targets
            )
            self.covered = False
            self.reasons.append(
                f"The goal lies outside what the logs cover, so the model must guess. They come nearest at {named}. Record the plant nearer to it."
            )

    # Rewards and terminations

    def check_rewards(self) -> None:
        task, rng = self.task, self._rng
        if not task.aim.goal:
            self.check_model(2, self._frame.sensed.tolist())
        if not task.has_something_to_seek and not task.rewards_actions:
            self.reasons.append(
                "No step so far was better or worse than another, so there is nothing to learn yet. Train further, or give a goal."
            )
            return
        starts, draws = (
            rng.choice(task.starts, _STARTS),
            np.c_[np.arange(_STARTS) % MEMBERS, 64 * np.arange(_STARTS)],
        )
        objective = Objective(task, self._policy, self._whole, rng)
        totals = objective.totals(self._policy.gated.T, starts, draws)[:, 0]
        idle = Objective(task, _idle(self._policy), self._whole, rng).totals(
            0 * self._policy.gated.T, starts, draws
        )[:, 0]
        steps, lasts = task.rewards[~task.experience.terminated], totals[LENGTH] / task.horizon
        failing = termination_advantage(steps, task.final_rewards, task.horizon) < 0
        codes = (
            Simulation(self._model, None, self._whole, rng, SETTINGS.least_noise)
            .loop(self._policy)
            .traces(starts[:8], draws[:8], task.horizon)[0]
            .codes[..., 0]
        )
        if failing and lasts < 0.8:
            self.reasons.append(
                f"In its own model the plant still fails, after {self._time(totals[LENGTH])} on average. Train further."
            )
        elif (
            not failing
            and len(task.final_rewards)
            and lasts < 0.9
            and np.median(task.final_rewards) < steps.min() - 1e-9
        ):
            self.reasons.append(
                'The policy seeks a termination that is punished, because carrying on costs more. If that is a failure, give termination="failure".'
            )
        elif task.has_something_to_seek and np.ptp(codes) < 1e-3 and not len(task.final_rewards):
            self.reasons.append(
                "The policy gives one action whatever it sees. Train further, or check that the rewards depend on the observation."
            )
        elif totals[RETURN] - idle[RETURN] <= 0.01 * objective.unit * task.horizon * (
            not len(task.final_rewards)
        ):
            self.reasons.append(
                "In its own model the policy does no better than holding the action still. Train further."
            )
        else:
            self.findings.append(
                "In the models that fit the data, it does better than holding the action still"
                + ", and does not fail." * failing
                + "." * (not failing)
            )
            self._check_trials(totals[RETURN] / totals[LENGTH], failing)
        if not len(task.final_rewards):
            self._check_calm(np.moveaxis(codes[..., -task.horizon // 4 :], 0, 1))

    def _check_trials(self, expected: float, failing: bool) -> None:
        """The last few, if they came late enough to have had a policy worth the name."""
        agent, task = self._agent, self.task
        late = np.flatnonzero(np.cumsum(agent.lengths) - agent.lengths >= max(agent.steps / 2, 300))[-3:]
        steps = task.rewards[~task.experience.terminated]
        if not len(late):
            self.findings.append("No whole trial has yet tested it on the plant.")
        elif (
            failing
            and agent.terminations[late].all()
            and agent.lengths[-1] >= agent.steps - agent.lengths[:-1].sum() - agent.lengths.mean()
        ):
            self.reasons.append(
                f"The model expects no failure, but the last {len(late)} of the trials failed. Train further."
            )
        elif not (task.aim.is_declared or len(task.final_rewards)) and (
            agent.returns[late] / agent.lengths[late]
        ).max() < expected - 0.25 * np.ptp(steps):
            self.reasons.append(
                f"The model promises {expected:.3g} a step, but the last trials earned {(agent.returns[late] / agent.lengths[late]).max():.3g} at best. Train further."
            )
        else:
            self.findings.append("The last trials agree with the model.")


def _idle(policy: Policy) -> Policy:
    return replace(policy, weights=0 * policy.weights)


def judge(agent: "Planner") -> Verdict:
    judgement = Judgement(agent)
    task, terminates = judgement.task, judgement.task.experience.terminated.any()
    if task.aim.track or (task.aim.goal and not terminates):
        judgement.check_loop()
    else:
        judgement.check_rewards()
    return Verdict(
        not judgement.reasons,
        judgement.reasons,
        judgement.findings,
        judgement.covered,
        tuple(judgement.errors),
        agent.steps,
    )
