"""An agent's policy together with the memory of one episode."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fewtrial.agents.screening import resting_action, trusting_screen
from fewtrial.kernels import screen as rules
from fewtrial.kernels.agent import REFUSED, SOUND
from fewtrial.kernels.compiler.jit import Array, bind
from fewtrial.kernels.context import Context, watch_of, watch_start
from fewtrial.signals import labels
from fewtrial.spaces import require_finite

if TYPE_CHECKING:
    from fewtrial.agents.base import Agent


class Controller:
    """Acts with an agent's current policy, but has an episode memory of its own and never learns.

    Get one from `Agent.controller`. It does not disturb an episode that the agent is in the middle of.
    One that is not `screened` takes every reading as sound, to ask what the policy would do there.

    Attributes:
        warns: Whether a setpoint beyond what the model knows will draw a warning. Only the first does.
    """

    def __init__(self, agent: "Agent", screened: bool = True) -> None:
        size, action_size, layout = agent.observations.size, agent.actions.size, agent.layout
        tape_start = 1 + 2 * size + action_size + rules.LAST + layout.past_size
        sizes = (tape_start + agent.tape_size, size, action_size, layout.feature_size)
        trail, observation, action, features = map(np.zeros, sizes)
        screen = agent.screen if screened else trusting_screen(size, agent.actions)
        self.context = Context(trail, observation, action, features, screen, tape_start)
        self.supervised = False  # by a caller that has a safe action of its own, and stops on a dead sensor
        self.warns = screened
        self._agent = agent
        self._known: tuple[Any, list[tuple[int, float, float]]] = None, []
        self._bound_state: Any = None
        self._call: Callable[[bool], int] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_bound_state": None, "_call": None, "_read": None}

    def compile(self) -> None:
        """Compile now, so that the first `act` is as quick as the rest."""
        agent = self._agent
        self.follow_layout()
        self._call = bind(agent.kernels["act"], self.context, agent.layout.state, agent.state, rest=(True,))
        if agent.signals.columns("setpoint"):
            self._call = partial(self._minding_setpoints, self._call)
        self._vector_shape, self._observation = agent.observations.vector_shape, self.context.observation
        self._read, self._bound_state = agent.actions.reader(self.context.action), agent.state

    def follow_layout(self) -> None:
        """Make room for the features of any angles that the agent has found since."""
        context, size = self.context, self._agent.layout.feature_size
        if len(context.features) != size:
            trail = np.r_[context.trail[: context.tape_start], np.zeros(self._agent.tape_size)]
            self.context = context._replace(trail=trail, features=np.zeros(size))

    def take_over(self, other: "Controller") -> None:
        """Go on with another's episode. Its tape is of no use if the agent has since found an angle."""
        ours, theirs = self.context.trail, other.context.trail
        kept = len(ours) if len(ours) == len(theirs) else self.context.tape_start
        ours[:kept] = theirs[:kept]

    def _minding_setpoints(self, call: Callable[[bool], int], explore: bool) -> int:
        """Exploring is how a new setpoint comes to be known, so that draws no warning."""
        verdict = call(explore)
        if self.warns and not explore and verdict == SOUND:
            signals = self._agent.signals
            if self._known[0] is not signals:
                self._known = (
                    signals,
                    [(j, *signals.observations[j].limits) for j in signals.columns("setpoint")],
                )
            for j, low, high in self._known[1]:
                if not low <= (value := self.context.observation.item(j)) <= high:
                    self.warns = False
                    warnings.warn(
                        f"{signals.observations[j].name} is {value:g}, but the model knows the plant only from "
                        f"{low:.4g} to {high:.4g}. The controller is guessing there: record or train around {value:g}.",
                        stacklevel=3,
                    )
                    break
        return verdict

    def reset(self) -> None:
        """Begin an episode."""
        trail, watch = self.context.trail, watch_start(self.context)
        trail[:watch] = trail[watch + rules.STAGE :] = 0.0

    @property
    def broken_readings(self) -> int:
        """How many readings were broken, over all episodes."""
        return int(watch_of(self.context)[rules.COUNT])

    @property
    def broken_for(self) -> int:
        """How many of the latest readings in a row were broken. While it is not 0, `act` gives the safe action."""
        return int(watch_of(self.context)[rules.RUN])

    def is_stuck(self, observation: Any) -> bool:
        """Does this observation repeat the broken value that `act` has just been given?"""
        reading = self._agent.observations.flat(observation)
        return self.broken_for > 0 and bool(rules.is_latest(watch_of(self.context), reading))

    @property
    def last_broken(self) -> str | None:
        """The last broken reading, in words."""
        count, column, value = watch_of(self.context)[: rules.STAGE]
        if not count:
            return None
        names = [*labels(self._agent.signals.observations), "the reward"]
        low, high = self.context.screen.columns[int(column), [rules.LOW, rules.HIGH]]
        known = f", where {low:.4g} to {high:.4g} is known" if low <= high else ""
        return f"{names[int(column)]} read {value:g}{known}"

    def act(self, observation: Any, explore: bool = False) -> Any:
        """The action for this observation, which also moves the memory on by a step.

        A broken reading gives the safe action, and leaves the memory as it was.
        """
        agent = self._agent
        if self._bound_state is not agent.state:
            self.compile()
        # The usual case is spelled out, since each further call would add a tenth to the time.
        if type(observation) is np.ndarray and observation.shape == self._vector_shape:
            self._observation[...] = observation
        else:
            agent.observations.write(observation, self._observation)
        if (verdict := self._call(explore)) != SOUND:  # type: ignore[misc]
            self._raise_if_stranded(verdict)
        return self._read()

    def _raise_if_stranded(self, verdict: int) -> None:
        agent = self._agent
        if verdict == REFUSED:
            require_finite(agent.observations.names, self.context.observation)
        provided = self.supervised or agent.safe_action is not None or resting_action(agent.actions)[1]
        if self.broken_for > rules.PATIENCE and not provided:
            raise ValueError(
                f"A sensor stays broken: {self.last_broken}. The actions' limits leave out 0, so set "
                "agent.safe_action to the action that leaves the machine at rest."
            )

    def applied(self, action: Array) -> None:
        """Have the memory take this vector in place of the action that `act` has just proposed."""
        self.context.trail[1 + len(self.context.observation) :][: len(action)] = action
