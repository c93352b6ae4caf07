"""Does the policy earn more than doing nothing would, without seeking or meeting failure?"""

from dataclasses import replace

import numpy as np

from fewtrial.agents.planner import terminations
from fewtrial.agents.planner.checks.case import Case, check_calm, check_model, check_no_failures
from fewtrial.agents.planner.objective import Objective
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.agents.planner.simulation import Simulation
from fewtrial.kernels.planner.rollout import LENGTH, NOVELTY, RETURN
from fewtrial.models.equations import MEMBERS

_STARTS = 48


def check_rewards(case: Case) -> None:
    task, policy, rng = case.task, case.policy, case.rng
    if not (task.has_something_to_seek or task.rewards_actions):
        case.reasons.append(
            "No step so far was better or worse than another, so there is nothing to learn yet. Train further, "
            "or give a goal."
        )
        return
    if task.has_something_to_seek:
        check_model(case, 2, case.frame.sensed.tolist())
    starts, draws = (
        rng.choice(task.starts, _STARTS),
        np.c_[np.arange(_STARTS) % MEMBERS, 64 * np.arange(_STARTS)],
    )
    objective, idle = (
        Objective(task, each, case.whole, rng)
        for each in (policy, replace(policy, weights=0 * policy.weights))
    )
    totals = objective.totals(policy.gated.T, starts, draws)[:, 0]
    still = idle.totals(0 * policy.gated.T, starts, draws)[:, 0]
    # Where doing nothing leaves the data behind, the model cannot know of the failures that wait there.
    drifts = len(task.final_rewards) and still[NOVELTY] > SETTINGS.passing_novelty * still[LENGTH]
    lead = np.inf if drifts else totals[RETURN] - still[RETURN]
    steps, final, lasts = (
        task.rewards[~task.experience.terminated],
        task.final_rewards,
        totals[LENGTH] / task.horizon,
    )
    # Where there are prizes too, a short episode says nothing.
    winnable = task.prizes.any()
    failing = not winnable and terminations.advantage(steps, final, task.horizon) < 0
    loop = Simulation(case.model, None, case.whole, rng, SETTINGS.least_noise).loop(policy)
    codes = loop.traces(starts[:8], draws[:8], task.horizon)[0].codes[..., 0]
    if failing and lasts < 0.8:
        case.reasons.append(
            f"In its own model the plant still fails, after {case.time(totals[LENGTH])} on average. Train further."
        )
    elif not (failing or winnable) and len(final) and lasts < 0.9 and np.median(final) < steps.min() - 1e-9:
        case.reasons.append(
            "The policy seeks a termination that is punished, because carrying on costs more. If that is a "
            'failure, give termination="failure".'
        )
    elif task.has_something_to_seek and not len(final) and np.ptp(codes) < 1e-3:
        case.reasons.append(
            "The policy gives one action whatever it sees. Train further, or check that the rewards depend on the "
            "observation."
        )
    elif lead <= 0.01 * objective.unit * task.horizon * (not len(final)):
        case.reasons.append(
            "In its own model the policy does no better than holding the action still. Train further."
        )
    elif totals[NOVELTY] > SETTINGS.passing_novelty * totals[LENGTH]:
        case.reasons.append(
            "The policy takes the plant far from all the data, where the model is a guess. Train further."
        )
    else:
        case.findings.append("In the models that fit the data, it does better than holding the action still.")
        _check_trials(case, totals[RETURN] / totals[LENGTH], float(np.ptp(steps)), failing)
    if not len(final):
        check_calm(case, np.moveaxis(codes[..., -task.horizon // 4 :], 0, 1))


def _check_trials(case: Case, promised: float, spread: float, failing: bool) -> None:
    """`promised` is the model's mean reward for a step, and `spread` the range of those seen."""
    late, task = case.late_trials, case.task
    earned = (case.agent.returns[late] / case.agent.lengths[late]).max(initial=-np.inf)
    if not len(late):
        case.findings.append("No whole trial has yet tested it on the plant.")
    elif failing and not check_no_failures(case):
        pass
    elif task.prizes.any() and np.sum(~task.prizes_within(case.late_steps)) >= 2:
        case.reasons.append(
            "On the plant, most of the last trials ended in failure, not with a prize. Train further."
        )
    elif not (task.aim.is_declared or len(task.final_rewards)) and earned < promised - spread / 4:
        case.reasons.append(
            f"The model promises {promised:.3g} a step, but the last trials earned {earned:.3g} at best. Train further."
        )
    else:
        case.findings.append("The last trials agree with the model.")
