"""When a Planner grows, and one improvement from then on."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fewtrial.agents.planner.experience import Experience
from fewtrial.agents.planner.growth.gradients import ActorCritic, Search, blended
from fewtrial.agents.planner.growth.payoffs import HEADS, Lessons, Payoffs
from fewtrial.agents.planner.growth.settings import SETTINGS
from fewtrial.agents.planner.growth.trials import falls_short, latest_trial
from fewtrial.agents.planner.policy import Policy, Wiring
from fewtrial.agents.planner.task import Task
from fewtrial.kernels.planner.policy import UNITS
from fewtrial.models.flexible import EQUATIONS, NETWORKS, STANDSTILL, Flexible, Steps
from fewtrial.models.model import Model
from fewtrial.models.network import Network


@dataclass(frozen=True)
class Grown:
    """What a grown Planner has learned, besides its model."""

    payoffs: Payoffs
    pair: ActorCritic
    candidate: Network  # the average of the latest actors
    proven: float  # the mean return that the best policy is sure to have earned on the plant
    falls_short: bool = True  # whether it did in those trials
    rounds: int = 0

    def check(self, features: int, codes: int) -> None:
        """Raise a ValueError if one from a file does not fit its agent."""
        self.payoffs.states.check(features, SETTINGS.payoff_units, HEADS)
        self.payoffs.steps.check(features + codes, SETTINGS.payoff_units, 1)
        self.pair.critic.check(features, SETTINGS.critic_units, 1)
        for actor in (self.pair.actor, self.candidate):
            actor.check(features, UNITS, codes)


class Round(NamedTuple):
    model: Model
    grown: Grown
    policy: Policy
    noise: float  # to explore with


def next_improvement(seen: int) -> int:
    interval = SETTINGS.interval * int(np.clip(seen // (SETTINGS.slowing * SETTINGS.interval // 2), 1, 20))
    return (seen // interval + 1) * interval


def _steps(model: Model, experience: Experience) -> Steps:
    return Steps(experience.features, model.codes.encode(experience.actions), experience.next_features)


def with_networks(task: Task, new: int, age: int, rng: np.random.Generator) -> Model | None:
    """The task's model with a flexible part, if it is time to grow. It has not seen the `new` steps."""
    model, experience = task.model, task.experience
    if age < SETTINGS.earliest or not 0 < new < len(experience.rewards) / 2 or not falls_short(task):
        return None
    known = _steps(model, experience.take(slice(-new)))
    flexible = Flexible.new(model.embedding.size, model.codes.size, rng).trained(known, 1000, rng)
    flexible = flexible.compared(model, experience.record(model.embedding.size), new)
    errors = flexible.errors / (flexible.errors[STANDSTILL] + 1e-12)
    better = errors[NETWORKS].mean() < SETTINGS.better * errors[EQUATIONS].mean()
    # A network on the features alone cannot stand in for lags.
    late = age >= SETTINGS.latest and not model.dynamics.has_lags
    return replace(model, flexible=flexible) if better or late else None


def improved(
    task: Task, grown: Grown | None, present: Policy, age: int, effort: float, rng: np.random.Generator
) -> Round:
    """`task` has all the stored steps, and a model with a flexible part."""
    model, trial, size = task.model, latest_trial(task), task.model.embedding.size
    assert model.flexible
    if grown is None:
        pair = ActorCritic.new(size, model.codes.size, rng)
        grown, effort = (
            Grown(Payoffs.new(size, model.codes.size, rng), pair, pair.actor, trial.mean - trial.doubt),
            3 * effort,
        )
    elif grown.rounds * SETTINGS.interval >= SETTINGS.trial and trial.mean > grown.proven:
        present = _with_network(_without_state(present), 0, grown.candidate, model.flexible)
        grown = replace(grown, proven=max(grown.proven, trial.mean - trial.doubt), falls_short=falls_short(task))

    updates, steps = effort * SETTINGS.interval, _steps(model, task.experience)
    flexible = model.flexible.trained(steps, round(SETTINGS.model_updates * updates), rng)
    model = replace(model, flexible=flexible)
    before, after = flexible.standardise(steps.before), flexible.standardise(steps.after)
    ended, discount = task.experience.terminated, SETTINGS.discount
    lessons = Lessons(
        before, steps.codes, after, task.rewards, ended, partial(task.discounted_finals, discount), discount, age, rng
    )
    payoffs = grown.payoffs.trained(lessons, round(SETTINGS.model_updates * updates), rng)
    length = SETTINGS.steps[flexible.shortfall < SETTINGS.precise]
    search = Search(grown.pair, model, payoffs, lessons, length, task.aim.smoothness, rng)
    pair = search.improved(max(round(SETTINGS.policy_updates * updates), 1))
    candidate = blended(grown.candidate, pair.actor, SETTINGS.averaging if grown.rounds else 1)
    noise = np.exp(rng.uniform(*np.log(SETTINGS.noise))) * (rng.random() > SETTINGS.tests)
    return Round(
        model,
        replace(grown, payoffs=payoffs, pair=pair, candidate=candidate, rounds=grown.rounds + 1),
        _with_network(present, 1, pair.actor, flexible),
        float(noise),
    )


def _without_state(policy: Policy) -> Policy:
    """Once a network is the best, the gated law and all that it was given can go."""
    bare = Wiring(policy.scaling, len(policy.bends))
    rows = len(policy.gated) // (1 + policy.inputs)
    return bare.policy("network", 2, np.zeros((2, rows * (1 + policy.scaling.shape[1]))))


def _with_network(policy: Policy, variant: int, actor: Network, flexible: Flexible) -> Policy:
    """The actor's first layer is rewritten for the policy's scaling and inputs."""
    first, *others = (each[0].astype(float) for each in actor.layers())
    (centre, scale), weights = policy.scaling, first[:, 1:]
    bias = first[:, 0] + weights @ ((centre - flexible.centre) / flexible.scale)
    first = np.c_[bias, weights * scale / flexible.scale, np.zeros((UNITS, len(policy.further)))]
    column = np.concatenate([[UNITS], *(each.ravel() for each in (first, *others))])
    networks = policy.networks.copy() if len(policy.networks) > 1 else np.zeros((len(column), 2))
    networks[:, variant] = column
    return replace(policy, networks=networks)
