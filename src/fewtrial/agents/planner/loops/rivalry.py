"""In words: whether a PID can serve, and how it compares with the Planner's controller."""

import numpy as np

from fewtrial.agents.planner.loops.pairing import measure
from fewtrial.agents.planner.loops.scenarios import Bench, Scenario
from fewtrial.agents.planner.policy import Policy
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.agents.planner.task import Task
from fewtrial.models.coordinates import differences

_AS_GOOD = 0.1  # in the bench's cost: about a tenth more error
_STARTS = 8
_NEARBY = 1.0  # radians


def obstacle(task: Task) -> str:
    """Why there is no PID to search for."""
    model, tracked = task.model, len(task.aim.track)
    if model.codes.categorical:
        reason = "the action is a choice among categories, and a PID gives an amount"
    elif not (tracked or task.aim.goal):
        reason = "it needs an error to act on, and this task has rewards but no goal or setpoint"
    elif model.has_networks:
        reason = "the plant is not smooth enough for equations, in which one could be tuned"
    elif not model.dynamics.used_taps:
        reason = "no action shows an effect on the plant"
    elif tracked > model.codes.size:
        reason = f"each of the {tracked} tracked columns needs an action of its own, of {model.codes.size}"
    else:
        reason = "the goal gives only half of an angle's cosine and sine, so there is no error to act on"
    return f"No PID can serve: {reason}."


def _unheld(bench: Bench, policy: Policy, scenarios: list[Scenario]) -> list[int]:
    """The targets that end up astray in most of the scenarios."""
    point = bench.point
    steps = max(4 * bench.span, 2 * point.task.horizon)
    noise = np.sqrt(point.equations.sensors[[target.channel for target in point.targets]])
    errors = [
        np.abs(bench.run(policy, [each], steps, noisy=True)[1][0, -steps // 4 :, 0]).max(axis=0)
        for each in scenarios
    ]
    return np.flatnonzero(~(np.median(errors, axis=0) <= SETTINGS.held + 3 * noise)).tolist()


def shortcoming(bench: Bench, pid: Policy) -> str | None:
    """Why even the best PID will not do, if it will not."""
    point = bench.point
    astray = _unheld(
        bench, pid, [each._replace(load=0 * each.load, member=0, gain=1.0) for each in bench.usual]
    )
    if not astray:
        return None
    names = " and ".join(measure(point, k).column.name for k in astray)
    rest = point.inputs[: point.equations.frame.codes]
    if np.abs(rest).max() > 0.999:
        cause = ", since the action would have to go beyond its limits"
    elif len(point.targets) > len(rest):
        cause = ", since each action would have to answer to several readings at once"
    else:
        cause = ""
    return f"the best that was found does not hold {names} in the model{cause}"


def _falls_short_of_the_goal(bench: Bench, own: Policy, pid: Policy) -> bool:
    """From where the plant starts. The simulated PID sees an angle's sine, which stands for it only nearby."""
    point, goal = bench.point, bench.aimed(0.5)
    starts = point.task.starts[np.linspace(0, len(point.task.starts) - 1, _STARTS).astype(int)]
    channels = point.equations.channels[[target.channel for target in point.targets]]
    if np.abs(differences(channels[channels[:, 1] >= 0], starts, point.state)).max(initial=0) > _NEARBY:
        return True
    scenarios = [Scenario(goal, goal, 0 * bench.usual[0].load, 0, state=start) for start in starts]
    return bool(_unheld(bench, pid, scenarios)) and not _unheld(bench, own, scenarios)


def compared(bench: Bench, own: Policy, pid: Policy) -> tuple[str, bool]:
    """A few sentences, and whether the PID is as good."""
    task = bench.point.task
    (error, travel, breach), (pid_error, pid_travel, pid_breach) = (
        np.array(bench.figures(each))[:, 0] for each in (own, pid)
    )
    lead, faults = bench.costs(pid)[0] - bench.costs(own)[0], []
    if pid_breach > breach + 0.01:
        faults.append("The PID passes a limit that the Planner's controller keeps.")
    if not task.aim.track and _falls_short_of_the_goal(bench, own, pid):
        faults.append("The PID serves only near the goal, and the plant starts far from it.")
    as_good = bool(lead < _AS_GOOD) and not faults
    if as_good:
        sentences = [
            f"The PID is {'better than' if lead < -_AS_GOOD else 'as good as'} the Planner's controller."
        ]
    elif lead < _AS_GOOD:
        sentences = ["The PID regulates as well as the Planner's controller, but cannot take its place."]
    elif pid_error < error and not faults:
        sentences = ["The PID is at least as accurate as the Planner's controller, but less calm."]
    else:
        sentences = ["The Planner's controller is better than the best PID."]
    sentences.append(
        f"Over steps and loads, the PID has {pid_error / max(error, 1e-9):.2f} times its error, "
        f"and moves the actuator {pid_travel / max(travel, 1e-9):.2f} times as far."
    )
    if outside := [
        task.model.signals.observations[j].name for j in task.model.signals.columns("disturbance")
    ]:
        faults.append(f"A PID is blind to {' and '.join(outside)}, which these figures hold still.")
    return " ".join(sentences + faults), as_good
