"""One improvement: from a task and the present policy to the next policy, and how to explore with it."""

import numpy as np

from fewtrial.agents.memory import Memory
from fewtrial.agents.planner import exploration, gated, search
from fewtrial.agents.planner.exploration import Excitation
from fewtrial.agents.planner.loops import pid
from fewtrial.agents.planner.loops.operating_point import OperatingPoint
from fewtrial.agents.planner.loops.pairing import paired
from fewtrial.agents.planner.loops.regulator import Regulator
from fewtrial.agents.planner.loops.scenarios import Bench
from fewtrial.agents.planner.loops.tuning import regulator_policy, tuned
from fewtrial.agents.planner.policy import ONE, Policy, Wiring
from fewtrial.agents.planner.schedule import Stage
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.agents.planner.simulation import Simulation
from fewtrial.agents.planner.task import Task
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.planner.policy import AFTER, GATES, parameter_count

_AT_GOAL, _NEAR_GOAL = 0.1, 0.3  # distances, in the goal's weighted standard units
_NO_BETTER = 0.03  # in a loop's cost


def untrained(features: int, rest: Array) -> Policy:
    """It gives the codes `rest`, whatever it sees."""
    wiring = Wiring(np.array([np.zeros(features), np.ones(features)]), len(rest))
    for code, value in zip(wiring.codes, rest, strict=True):
        if value:
            wiring.assign(AFTER, code, {code: 1.0, ONE: value})
    return wiring.policy("none", 2)


class Improvement:
    """`whole` actions are whole numbers. `rest` are the codes that exploring starts from."""

    def __init__(
        self,
        task: Task,
        present: Policy,
        memory: Memory | None,
        whole: bool,
        rest: Array,
        stage: Stage,
        rng: np.random.Generator,
    ) -> None:
        self._task, self._present, self._memory, self._whole = task, present, memory, whole
        self._rest, self._stage, self._rng = rest, stage, rng
        coordinates, further = (
            task.model.coordinates,
            task.experience.features[:, task.model.embedding.size :],
        )
        spread = further.std(axis=0)
        self._scaling = np.array(
            [
                np.r_[coordinates.centre, further.mean(axis=0)],
                np.r_[coordinates.scale, np.where(spread > 0, spread, 1)],
            ]
        )
        self.simulated: Policy | None = None  # the last gated policy, as a simulation takes it
        self._continuous = not task.model.codes.categorical
        self._limited = self._continuous and bool(np.isfinite(task.limits).any())

    def result(self) -> tuple[Policy, Excitation]:
        """A regulator serves for setpoints, and for a goal that it reaches. A gated law serves for all else."""
        task = self._task
        if task.aim.track:
            return self._regulator()
        if (
            not (task.aim.goal and self._continuous)
            or task.experience.terminated.any()
            or not self._can_regulate()
            or self._gated_law_holds()
        ):
            return self._gated()
        first = self._regulator()
        if task.model.dynamics.is_linear or (share := self._share_at_goal(first[0])) >= 0.9:
            return first
        second = self._gated()
        assert self.simulated is not None
        return first if share >= 0.5 and share > self._share_at_goal(self.simulated) else second

    def _gated_law_holds(self) -> bool:
        """On the plant. A regulator must not replace it on the word of a model that has seen little but the goal."""
        task = self._task
        near = task.distances(task.states[-1000:]) < _NEAR_GOAL
        return self._stage.wary and self._present.kind == "gated" and near.mean() > 0.2

    def _can_regulate(self) -> bool:
        """Is each angle's goal given whole, if at all?"""
        weights = self._task.goal[1]
        return all(
            (weights[i] > 0) == (weights[j] > 0)
            for i, j in self._task.model.dynamics.frame.channels
            if j >= 0
        )

    def _share_at_goal(self, policy: Policy) -> float:
        task, rng = self._task, self._rng
        starts = np.vstack([rng.choice(task.starts, 12), rng.choice(task.states, 8)])
        loop = Simulation(task.model, None, self._whole, rng, noise=0.0).loop(policy.variants([0]))
        features = loop.traces(starts, np.zeros((len(starts), 2), np.int64), 3 * task.horizon)[0].features
        return float(
            np.mean(
                task.distances(np.moveaxis(features[:, :, -task.horizon // 2 :, 0], 0, -1)).max(axis=1)
                < _AT_GOAL
            )
        )

    def _regulator(self) -> tuple[Policy, Excitation]:
        point = OperatingPoint(self._task)
        regulator, bench = Regulator(point), Bench(point, self._whole, self._rng)
        caution, excitation = exploration.for_loop(point, self._stage.age, self._rest, self._whole)
        if self._task.aim.track and self._stage.age >= SETTINGS.open_loop_steps and point.is_resonant:
            rival = pid.Search(bench, paired(point), self._rng).rough_travel()
            bench.most_travel = SETTINGS.over_pid * rival / max(self._task.aim.smoothness, 1e-6) + 1e-4
        rounds = 2 if self._stage.effort < 1 else 4 if self._stage.effort < 2 else 6
        feedback, observer, cost = tuned(regulator, bench, self._scaling, caution.best(), rounds)
        present = self._present
        comparable = present.kind == "regulator" and len(present.nudged) == len(point.targets)
        if self._stage.wary and comparable and bench.costs(present.variants([0]))[0] < cost + _NO_BETTER:
            return present, excitation
        return regulator_policy(regulator, self._scaling, feedback, observer, caution), excitation

    def _gated(self) -> tuple[Policy, Excitation]:
        task, rng, codes = self._task, self._rng, self._task.model.codes
        inputs = gated.Inputs(task.model, self._scaling, self._memory)
        bare = inputs.wiring(simulated=True)
        laws, comparable = self._laws_for(bare)
        if not comparable and task.aim.goal and self._gated_law_holds() and not self._memory:
            # This model has lost a hidden state that the law relies on.
            return self._present, Excitation(exploration.fading(self._stage.age, codes.categorical))
        if self._stage.age >= SETTINGS.fewest_steps and (not self._limited or self._stage.age >= 50):
            laws = np.array(
                search.improved(
                    task,
                    bare.policy("gated", 2, laws),
                    laws,
                    self._stage._replace(wary=self._stage.wary and comparable),
                    self._whole,
                    rng,
                )
            )
        trim = (
            gated.trim_gains(task, inputs, laws[0], self._whole, rng)
            if task.aim.goal and self._continuous
            else None
        )
        excitation = Excitation(exploration.fading(self._stage.age, codes.categorical))
        if codes.categorical and not task.has_something_to_seek:  # random choices undo a way to novel states
            excitation = Excitation(excitation.actions / 2)
        if codes.categorical and np.isfinite(task.limits).any():  # no guard could hold a random choice back
            excitation = Excitation(0.0)
        if self._continuous and not task.model.dynamics.used_taps:  # slow levels find what brief noise cannot
            excitation = Excitation(1.0, (), exploration.longest_hold(self._stage.age))
        guard = Regulator(OperatingPoint(task)) if self._limited else None
        wiring = inputs.wiring(simulated=False, depth=guard.depth if guard else int(trim is not None))
        if trim is not None:
            bare = inputs.wiring(simulated=True, depth=1)
            for each in (bare, wiring):
                gated.write_trim(each, task, trim, self._whole)
        self.simulated = bare.policy("gated", 2, laws)
        if guard:
            caution, gentle = exploration.for_loop(guard.point, self._stage.age, self._rest, self._whole)
            wiring.bends = guard.point.bends * 0
            estimates = guard.write_observer(wiring, guard.observer(np.array([0.3]), np.array([1.0])))
            for code, value in zip(wiring.codes, self._rest * (not laws.any()), strict=True):
                wiring.assign(AFTER, code, {code: 1.0, ONE: value})
            # The search has kept the best law within the limits, by the whole model rather than by its slopes.
            guard.write_guard(wiring, estimates, caution.margins - np.array([[np.inf], [0]]), caution.allowed)
            excitation = excitation._replace(actions=min(gentle.actions, excitation.actions))
        return wiring.policy("gated", 2, laws), excitation

    def _laws_for(self, wiring: Wiring) -> tuple[Array, bool]:
        """The best and the exploring law, rewritten for a new scaling and new inputs; and whether nothing was lost."""
        present, features = self._present, self._scaling.shape[1]
        size, codes = features + len(wiring.further), len(wiring.codes)
        forms = np.zeros((2, GATES + codes * (GATES + 1), 1 + size))
        if len(present.gated) == parameter_count(present.inputs, codes):
            old, (centre, scale) = present.gated.T.reshape(2, -1, 1 + present.inputs), present.scaling
            forms[..., 0] = old[..., 0] + old[..., 1 : 1 + features] @ ((self._scaling[0] - centre) / scale)
            forms[..., 1 : 1 + features] = old[..., 1 : 1 + features] * self._scaling[1] / scale
            for k, name in enumerate(present.further):
                if name in wiring.further:
                    forms[..., 1 + features + wiring.further.index(name)] = old[..., 1 + features + k]
        return np.clip(forms, -1e4, 1e4).reshape(2, -1), present.kind == "gated" and set(
            present.further
        ) <= set(wiring.further)
