"""Putting the checks together."""

from typing import TYPE_CHECKING

from fewtrial.agents.planner.checks.case import Case
from fewtrial.agents.planner.checks.grown import check_grown
from fewtrial.agents.planner.checks.loops import check_loop
from fewtrial.agents.planner.checks.rewards import check_rewards
from fewtrial.agents.planner.growth.growing import Grown
from fewtrial.agents.planner.loops.operating_point import OperatingPoint
from fewtrial.agents.planner.verdict import Verdict

if TYPE_CHECKING:
    from fewtrial.agents.planner.agent import Planner


def judge(agent: "Planner", grown: Grown | None) -> Verdict:
    case = Case(agent)
    aim, terminates = case.task.aim, case.task.experience.terminated.any()
    if grown:
        check_grown(case, grown)
    elif aim.track or (aim.goal and not terminates and OperatingPoint(case.task).targets):
        check_loop(case)
    else:
        check_rewards(case)
    return Verdict(
        not case.reasons, case.reasons, case.findings, case.covered, tuple(case.errors), agent.steps
    )
