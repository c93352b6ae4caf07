"""When a Planner grows, and its improvements and turns from then on."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fewtrial.agents.planner.experience import Experience
from fewtrial.agents.planner.growth.gradients import ActorCritic, Search, blended
from fewtrial.agents.planner.growth.lessons import Lessons
from fewtrial.agents.planner.growth.payoffs import HEADS, Payoffs
from fewtrial.agents.planner.growth.settings import SETTINGS
from fewtrial.agents.planner.growth.trials import Trials, falls_short
from fewtrial.agents.planner.policy import Policy, Wiring
from fewtrial.agents.planner.task import Task
from fewtrial.archive import require_range
from fewtrial.kernels.planner.agent import BEST, EXPLORER
from fewtrial.kernels.planner.policy import UNITS, parameter_count
from fewtrial.models.flexible import EQUATIONS, Flexible, Steps
from fewtrial.models.model import Model
from fewtrial.models.network import Network


@dataclass(frozen=True)
class Grown:
    """What a grown Planner has learned, besides its model."""

    payoffs: Payoffs
    pair: ActorCritic
    candidate: Network  # the average of the latest actors, which is steadier than any one
    trials: Trials

    def check(self, features: int, codes: int, seen: int) -> None:
        """Raise a ValueError if one from a file does not fit its agent."""
        self.payoffs.states.check(features, SETTINGS.payoff_units, HEADS)
        self.payoffs.steps.check(features + codes, SETTINGS.payoff_units, 1)
        self.pair.critic.check(features, SETTINGS.critic_units, 1)
        for actor in (self.pair.actor, self.candidate):
            actor.check(features, UNITS, codes)
        require_range("the start of a turn", self.trials.began, 0, seen)
        require_range("the count of turns", np.array([len(self.trials.scores), 1 + self.trials.wait]), 1, 100)

    def noise(self, rng: np.random.Generator) -> float:
        """To explore with, until the next improvement."""
        return float(np.exp(rng.uniform(*np.log(SETTINGS.noise)))) * bool(self.trials.wait)


def next_improvement(seen: int) -> int:
    interval = SETTINGS.interval * int(np.clip(seen // SETTINGS.slowing, 1, 20))
    return (seen // interval + 1) * interval


def _steps(model: Model, experience: Experience) -> Steps:
    return Steps(experience.features, model.codes.encode(experience.actions), experience.next_features)


def is_due(policy: Policy, age: int) -> bool:
    """Is it time to ask whether to grow?"""
    return policy.kind == "gated" and age >= SETTINGS.earliest // (
        2 if len(policy.gated) > SETTINGS.large_law else 1
    )


def with_networks(task: Task, policy: Policy, new: int, age: int, rng: np.random.Generator) -> Model | None:
    """The task's model with a flexible part, if it is time to grow. It has not seen the `new` steps."""
    model, experience = task.model, task.experience
    if not 0 < new < len(experience.rewards) / 2:
        return None
    rough = task.reward_misfit > SETTINGS.reward_misfit
    large = len(policy.gated) > SETTINGS.large_law and not model.dynamics.has_lags
    if not (large or falls_short(task) or (rough and age >= 2 * SETTINGS.earliest)):
        return None
    record, blank = (
        experience.record(model.embedding.size),
        Flexible.new(model.embedding.size, model.codes.size, rng),
    )
    held = min(SETTINGS.turn, len(experience.rewards) // 2)
    # Evolution searches a small law more thoroughly than gradients can, so sound equations are given longer.
    small = len(policy.gated) <= SETTINGS.small_law and not rough
    latest = SETTINGS.latest[small]
    if small and age < latest and blank.compared(model, record, held).shares[EQUATIONS] < SETTINGS.sound:
        return None
    flexible = blank.trained(_steps(model, experience.take(slice(-new))), 1000, rng).compared(
        model, record, new
    )
    # A network on the features alone cannot stand in for lags.
    needed = (age >= latest or rough) and not model.dynamics.has_lags
    return replace(model, flexible=flexible) if flexible.is_better or needed or large else None


def improved(
    task: Task, grown: Grown | None, policy: Policy, seen: int, effort: float, rng: np.random.Generator
) -> tuple[Model, Grown, Policy]:
    """`task` has all the stored steps, and a model with a flexible part."""
    model, size, share = task.model, task.model.embedding.size, SETTINGS.averaging
    assert model.flexible
    updates, steps = effort * SETTINGS.interval * (1 if grown else 3), _steps(model, task.experience)
    flexible = model.flexible.trained(
        steps, round(SETTINGS.model_updates[model.flexible.is_better] * updates), rng
    )
    model = replace(model, flexible=flexible)
    lasting = np.clip(SETTINGS.foresight * task.lengths.max(), *SETTINGS.lasting)
    lessons = Lessons(
        Steps(flexible.standardise(steps.before), steps.codes, flexible.standardise(steps.after)),
        task.rewards,
        task.experience.terminated,
        partial(task.discounted_finals, lasting),
        float(1 - 1 / lasting),
        seen,
        rng,
    )
    if grown is None:
        pair, share, policy = ActorCritic.new(size, model.codes.size, rng), 1.0, policy.variants([BEST, BEST])
        grown = Grown(Payoffs.new(size, model.codes.size, rng), pair, pair.actor, Trials.first(task, seen))
    payoffs = grown.payoffs.trained(
        lessons, round(SETTINGS.payoff_updates[bool(lessons.spread)] * updates), rng
    )
    search = Search(grown.pair, model, payoffs, lessons, task.aim.smoothness, rng)
    pair = search.improved(max(round(SETTINGS.policy_updates * updates), 1))
    grown = Grown(payoffs, pair, blended(grown.candidate, pair.actor, share), grown.trials)
    return model, grown, _exploring(policy, pair.actor, flexible) if grown.trials.wait else policy


def next_turn(task: Task, grown: Grown, policy: Policy, seen: int) -> tuple[Grown, Policy]:
    assert task.model.flexible
    trials, is_better = grown.trials.after_turn(task, policy, seen)
    if trials.rechecks:
        return replace(grown, trials=trials), policy.variants([BEST, BEST])
    network = grown.pair.actor if trials.wait else grown.candidate
    policy = _exploring(_promoted(policy) if is_better else policy, network, task.model.flexible)
    return replace(grown, trials=trials), policy


def _promoted(policy: Policy) -> Policy:
    """The exploring network as the best. The gated law, and the further inputs that only it had, can go."""
    features, codes = policy.scaling.shape[1], len(policy.bends)
    first, later = policy.layers(EXPLORER)
    column = np.r_[UNITS, first[:, : 1 + features].ravel(), later.ravel()]
    bare = Wiring(policy.scaling, codes).policy("network", 2, np.zeros((2, parameter_count(features, codes))))
    return replace(bare, networks=np.c_[column, column])


def _exploring(policy: Policy, actor: Network, flexible: Flexible) -> Policy:
    """With this actor to explore. Its first layer is rewritten for the policy's scaling and inputs."""
    first, *others = (each[0].astype(float) for each in actor.layers())
    (centre, scale), weights = policy.scaling, first[:, 1:]
    bias = first[:, 0] + weights @ ((centre - flexible.centre) / flexible.scale)
    first = np.c_[bias, weights * scale / flexible.scale, np.zeros((UNITS, len(policy.further)))]
    column = np.concatenate([[UNITS], *(each.ravel() for each in (first, *others))])
    networks = policy.networks.copy() if len(policy.networks) > 1 else np.zeros((len(column), 2))
    networks[:, EXPLORER] = column
    return replace(policy, networks=networks)
