"""The IGMNQ agent: settles the options and allocates what kernels/papers/igmnq.py works on."""

import math
from typing import Any, ClassVar

import numpy as np

from fewtrial import archive
from fewtrial.agents.base import Agent, Angles, enlarged
from fewtrial.agents.memory import Memory
from fewtrial.kernels.compiler.jit import Array, bind
from fewtrial.kernels.mixture import state as mixture_state
from fewtrial.kernels.papers import igmnq
from fewtrial.kernels.papers.igmnq import ENDING, FEATURES, HELD, HOLD, RING, SEEN, TRUNCATED, WAITING
from fewtrial.kernels.random import generator
from fewtrial.options import one_of, real, whole

_FIRST_CAPACITY = 1024
_FEW_ACTIONS = 5  # with more, a mixture for each would get too few components and rows

# Option: its check and limits, and its value in the presets "default" and "paper".
_OPTIONS: dict[str, tuple[Any, ...]] = {
    "discount": (real, 0, 0.9999, 0.98, 0.95),
    "trace_decay": (real, 0, 1, 0.9, 0.9),
    "learning_rate": (real, 0.001, 1, 1.0, 1.0),
    "action_gap": (real, 0, 0.95, 0.6, 0.0),
    "epsilon": (real, 0, 1, 0.2, 0.1),
    "epsilon_steps": (whole, 0, 1e15, 3000, 0),
    "hold": (whole, 1, 1e6, 10, 1),
    "replay": (real, 0, 1000, 4.0, 0.0),
    "interval": (whole, 1, 1000, 100, 100),
    "max_components": (whole, 1, 1e5, 96, 2000),  # 96 fills vector registers, also when shared out
}
# The mixtures' settings in each preset: see `mixture_state.allocate`.
_PRESETS: dict[str, dict[str, Any]] = {
    # The targets move as the policy improves, so old rows fade. All fade alike: a cap on sp would level the
    # priors, and a rare outcome would weigh as much as a common one. The high floor keeps a component from
    # collapsing onto the single trajectory that its latest rows lie on.
    "default": {"floor": 0.02, "horizon": 3000},
    # Equation 13 with tau = 0.01. Nothing is forgotten, but a component whose prior keeps falling is removed.
    "paper": {"threshold": -2 * math.log(0.01), "min_share": 0.1, "haste": 0.0, "width": 0.3, "floor": 0.01},
}


class IGMNQ(Agent):
    """Q(lambda) with its values in an incremental Gaussian mixture (Engedy and Horváth, 2012).

    It learns from rewards without a model, in thousands of steps of a few microseconds each. An option left
    at None takes the preset's value: see docs/igmn-q.md.

    Args:
        preset: "default", or "paper" for the published method: one mixture, no forgetting and no replay.
        rule: "watkins" learns the values of the greedy policy, "sarsa" those of the exploring one.
        discount: The weight of a reward one step later.
        trace_decay: Lambda. 0 learns from the next value alone, 1 from the rewards that really followed.
        learning_rate: The share of a value's error that is passed on to the mixture.
        action_gap: Stores worse actions 1 / (1 - action_gap) times as far below the best one.
        epsilon: The share of steps that take a random action, at first.
        epsilon_steps: After this many steps, epsilon has halved. 0 keeps it constant.
        hold: For how many steps a random action is held, on average.
        replay: How many old steps are learned again for each new one, at first.
        interval: How many steps are learned together, unless the episode ends first. Traces reach no
            further, so 1 is the one-step rule, applied at once.
        max_components: Over all mixtures. Beyond it, components are merged.
        per_action: Keep a mixture for each action, instead of one that has the action as an input.
        levels: Into how many values each entry of a Box action is divided.
        memory: `History` or `Reservoir`, where the state is partly hidden.
        angles: The observation columns that wrap at 2 pi, or each one's whole turn, such as `{0: 360}`.
        seed: Fixes all of the agent's randomness.
    """

    state: igmnq.Values
    _learner_kernels: ClassVar = {"choose": igmnq.choose, "learn": igmnq.learn}
    _scratch = ("choices", "settings", "row", "q", *mixture_state.SCRATCH)

    def __init__(
        self,
        observation_space: Any,
        action_space: Any,
        *,
        preset: str = "default",
        rule: str = "watkins",
        discount: float | None = None,
        trace_decay: float | None = None,
        learning_rate: float | None = None,
        action_gap: float | None = None,
        epsilon: float | None = None,
        epsilon_steps: int | None = None,
        hold: int | None = None,
        replay: float | None = None,
        interval: int | None = None,
        max_components: int | None = None,
        per_action: bool | None = None,
        levels: int = 3,
        memory: Memory | None = None,
        angles: Angles = (),
        seed: int | None = None,
    ) -> None:
        given = dict(locals())
        super().__init__(observation_space, action_space, seed, memory, angles)
        column, choices = (
            list(_PRESETS).index(one_of("preset", preset, _PRESETS)),
            self.actions.choices(levels),
        )
        if per_action is None:
            per_action = preset == "default" and len(choices) <= _FEW_ACTIONS
        elif per_action not in (True, False):
            raise ValueError(f"per_action must be True, False or None, not {per_action!r}")
        self.options |= {"preset": preset, "rule": one_of("rule", rule, ["watkins", "sarsa"])}
        for name, (check, low, high, *values) in _OPTIONS.items():
            self.options[name] = (
                values[column] if given[name] is None else check(name, given[name], low, high)
            )
        self.options |= {"per_action": bool(per_action), "levels": int(levels)}
        self.state = self._allocate(choices)

    def _allocate(self, choices: Array) -> igmnq.Values:
        options, features = self.options, self.layout.feature_size
        count, columns = (
            (len(choices), features + 1) if options["per_action"] else (1, features + self.actions.size + 1)
        )
        total = whole("max_components", options["max_components"], count)
        mixture_state.check_size(columns, total // count, count)
        empty = mixture_state.allocate(columns, total // count, **_PRESETS[options["preset"]])
        settings = (
            *(options[name] for name in igmnq.NUMBERS),
            options["rule"] == "sarsa",
            options["preset"] == "default",
        )
        return igmnq.Values(
            choices=choices,
            mixtures=mixture_state.stack([empty] * count),
            settings=np.array([settings], igmnq.SETTINGS),
            steps=np.zeros((_FIRST_CAPACITY, FEATURES + 2 * features + self.actions.size)),
            counts=np.zeros(4, np.int64),
            rewards=np.zeros(2),
            random=generator(self.seed),
            row=np.zeros(columns),
            q=np.zeros(len(choices)),
        )

    @property
    def n_components(self) -> int:
        """Gaussian components in use, over all mixtures."""
        return int(self.state.mixtures.state["count"].sum())

    def components(self) -> tuple[Array, Array]:
        """The means and covariances of those, over the features, the action and the value."""
        mixtures = mixture_state.unstack(self.state.mixtures)
        means, covariances = (
            map(each, mixtures) for each in (mixture_state.means, mixture_state.covariances)
        )
        return np.concatenate(list(means)), np.concatenate(list(covariances))

    @property
    def choices(self) -> Array:
        """(actions, action size): the actions that the agent chooses from, in the order of `q_values`."""
        return self.state.choices.copy()

    def q_values(self, observation: Any) -> Array:
        """The discounted return expected from each of `choices`. With memory, as if an episode began here."""
        controller = self.controller(screened=False)
        controller.act(observation)
        stored = self.state.q
        return stored.max() - (1 - self.options["action_gap"]) * (stored.max() - stored)

    def compile(self) -> None:
        super().compile()
        bind(igmnq.back_up, self.state)

    @property
    def has_policy(self) -> bool:
        return self.n_components > 0

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"components": self.n_components}

    def _cut_episode(self) -> None:
        m = self.state
        m.steps[(m.counts[SEEN] - 1) % len(m.steps), ENDING], m.counts[HOLD] = TRUNCATED, 0
        self._reflect()

    def _reflect(self) -> None:
        igmnq.back_up(self.state)

    def _grown(self) -> igmnq.Values:
        m = self.state
        if m.counts[SEEN] < len(m.steps) or len(m.steps) == RING:
            return m
        return m._replace(steps=enlarged(m.steps, min(4 * len(m.steps), RING)))

    def _resize_for(self, stored: archive.Arrays) -> None:
        archive.require_range("the number of stored steps", len(stored["steps"]), _FIRST_CAPACITY, RING)
        self.state = self.state._replace(steps=enlarged(self.state.steps, len(stored["steps"])))

    def _check_loaded(self) -> None:
        m = self.state
        archive.require_range(
            "the count of steps", m.counts[SEEN], 0, 2**62 if len(m.steps) == RING else len(m.steps) - 1
        )
        archive.require_range("the count of waiting steps", m.counts[WAITING], 0, min(m.counts[SEEN], RING))
        archive.require_range("the held action", m.counts[HELD], 0, len(m.choices) - 1)
        for mixture in mixture_state.unstack(m.mixtures):
            mixture_state.validate(mixture)
            archive.require_range(
                "a mixture's inputs", mixture.state["inputs"], len(m.row) - 1, len(m.row) - 1
            )
