"""A grown Planner's policy is judged by its trials, since networks predict well only a few steps ahead."""

import numpy as np

from fewtrial.agents.planner.checks.case import Case, check_calm, check_goal_covered
from fewtrial.agents.planner.growth.growing import Grown
from fewtrial.agents.planner.rehearsal import rehearsed
from fewtrial.agents.planner.settings import SETTINGS


def check_grown(case: Case, grown: Grown) -> None:
    task, flexible = case.task, case.model.flexible
    assert flexible
    if (share := flexible.shares.min()) > SETTINGS.predicts:
        case.reasons.append(
            f"The model does not predict held-out steps: its error is {share:.0%} of the plant's own "
            "motion. Something unmeasured may be driving the plant, or the sensors may be too noisy."
        )
    else:
        case.findings.append("The model predicts held-out data a step ahead.")
    check_goal_covered(case)
    if grown.trials.falls_short:
        case.reasons.append(
            "In its trials on the plant, the policy still failed, or earned far less than some steps have shown to "
            "be possible. Train further."
        )
    elif case.covered:
        case.findings.append(
            "Its trials on the plant went well. It is untested from other starts than theirs."
        )
    if not len(task.final_rewards):
        _, codes = rehearsed(task, case.policy, case.whole, case.rng.choice(task.starts, 8), 200)
        check_calm(case, np.moveaxis(codes[..., -50:], 0, 1))
