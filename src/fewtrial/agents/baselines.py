"""The three cart-pole learners with which the IBRL3 paper's Table 2 compares it."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from fewtrial import archive
from fewtrial.agents.base import Agent, enlarged
from fewtrial.agents.memory import History
from fewtrial.kernels.papers import boxes, cart
from fewtrial.kernels.papers.boxes import BOXES
from fewtrial.kernels.random import generator
from fewtrial.options import real


class CartPoleBaseline(Agent):
    """An agent for the cart-pole alone, in SI units. Termination is failure; rewards are ignored."""

    _screens = False  # they are there to be compared as published

    def __init__(
        self, observation_space: Any, action_space: Any, seed: int | None, memory: History | None = None
    ) -> None:
        super().__init__(observation_space, action_space, seed, memory)
        self.options.pop("memory", None)  # it is part of the algorithm, not a setting
        four_numbers = observation_space.shape == (4,) and self.observations.size == 4
        if not four_numbers or not self.actions.categorical or len(self._choices()) != 2:
            raise ValueError(
                f"{type(self).__name__} is written for the cart-pole: it needs an observation of 4 numbers "
                f"(position, velocity, angle, angular velocity) and 2 discrete actions, "
                f"not {observation_space} and {action_space}. For other plants, use IBRL3 or the Planner."
            )

    def _choices(self) -> Any:
        return self.actions.choices(2)

    def _check_loaded(self) -> None:
        """Tables of a fixed size hold no index."""


class Boxes(CartPoleBaseline):
    """BOXES (Michie and Chambers, 1968): each of 162 boxes keeps the push after which trials lasted longer.

    Args:
        seed: Fixes the push with which each box starts.
    """

    state: boxes.Scores
    _learner_kernels: ClassVar = {"choose": boxes.boxes_choose, "learn": boxes.boxes_learn}
    _scratch = ("choices",)

    def __init__(self, observation_space: Any, action_space: Any, *, seed: int | None = None) -> None:
        super().__init__(observation_space, action_space, seed)
        self.state = boxes.Scores(
            choices=self._choices(),
            leaning=np.random.default_rng(self.seed).integers(2, size=BOXES),
            sums=np.zeros((BOXES, 2, 2)),
            overall=np.zeros(2),
            visits=np.zeros((BOXES, 2, 2)),
            clock=np.zeros(1),
        )

    def _cut_episode(self) -> None:
        self.state.visits[:], self.state.clock[:] = 0.0, 0.0


class AHC(CartPoleBaseline):
    """The adaptive heuristic critic (Barto, Sutton and Anderson, 1983): an actor and a critic on 162 boxes.

    Args:
        seed: Fixes all of the agent's randomness.
    """

    state: boxes.ActorCritic
    _learner_kernels: ClassVar = {"choose": boxes.ahc_choose, "learn": boxes.ahc_learn}
    _scratch = ("choices",)

    def __init__(self, observation_space: Any, action_space: Any, *, seed: int | None = None) -> None:
        super().__init__(observation_space, action_space, seed)
        weights, traces = np.zeros((2, 2, BOXES))
        self.state = boxes.ActorCritic(self._choices(), weights, traces, generator(self.seed))

    def _cut_episode(self) -> None:
        self.state.traces[:] = 0.0


class CART(CartPoleBaseline):
    """CART (Connell and Utgoff, 1987): climbs a surface interpolated between good and bad states.

    Args:
        scales: What counts as a distance of 1 in position, velocity, angle and angular velocity. Results
            depend on it strongly: see docs/baselines.md.
        seed: Fixes the first action of each trial.
    """

    state: cart.Labels
    _learner_kernels: ClassVar = {"choose": cart.choose, "learn": cart.learn}
    _scratch = ("choices", "gains")

    def __init__(
        self,
        observation_space: Any,
        action_space: Any,
        *,
        scales: Sequence[float] = (2.4, 3.0, 0.21, 1.0),
        seed: int | None = None,
    ) -> None:
        super().__init__(observation_space, action_space, seed, History(differences=1, actions=1))
        if np.shape(scales) != (4,):
            raise ValueError(f"scales must be 4 numbers, one for each column, not {scales!r}")
        self.options["scales"] = [real("Each of scales", scale, 1e-9, 1e9) for scale in scales]
        points = np.zeros((5, 32))
        points[cart.LABEL, 0] = 1.0  # the origin is known to be good
        self.state = cart.Labels(
            choices=self._choices(),
            gains=1 / np.array(self.options["scales"]),
            points=points,
            counts=np.array([1, 0], np.int64),
            recent=np.zeros((cart.RECENT, 4)),
            random=generator(self.seed),
        )

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"labels": self.state.counts.item(cart.LABELLED)}

    def _cut_episode(self) -> None:
        self.state.counts[cart.CLOCK] = 0

    def _grown(self) -> cart.Labels:
        m, capacity = self.state, self.state.points.shape[1]
        if m.counts[cart.LABELLED] + 2 <= capacity:
            return m
        return m._replace(points=enlarged(m.points, 2 * capacity, axis=1))

    def _resize_for(self, stored: archive.Arrays) -> None:
        self.state = self.state._replace(points=np.zeros((5, stored["points"].size // 5)))

    def _check_loaded(self) -> None:
        m = self.state
        archive.require_range("the count of labels", m.counts[cart.LABELLED], 1, m.points.shape[1] - 2)
        archive.require_range("the length of the trial", m.counts[cart.CLOCK], 0, 2**62)
