"""What stands between the agent's proposal and the actuator."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.rig.limits import narrowed, per_entry, safe_vector, within
from fewtrial.spaces import Actions, require_finite

Override = Callable[[Any, Any], Any]


class Guard:
    """Passes each action through the user's hook, then the limit on its rate, then the limits on its size."""

    def __init__(
        self,
        actions: Actions,
        period: float,
        safe_action: Any,
        limits: tuple[Any, Any] | None,
        rate_limit: Any,
        override: Override | None,
    ) -> None:
        if actions.categorical and not (limits is None and rate_limit is None):
            raise ValueError(f"limits and rate_limit need a Box action space, not {actions.space}")
        if not (override is None or callable(override)):
            raise TypeError(f"override must be a function of an observation and an action, not {override!r}")
        self.actions, self._override = actions, override
        self.safe = safe_vector(actions, safe_action)
        self.low, self.high = actions.low, actions.high
        if limits is not None:
            self.low, self.high = narrowed(actions, limits)
            if not within(self.safe, self.low, self.high, actions):
                raise ValueError(
                    f"The limits must be (low, high), with safe_action between them, not {self.low} and "
                    f"{self.high}. A run that is given none has those that are saved with the agent"
                )
        self._change = np.full(actions.size, np.inf)
        if rate_limit is not None:
            self._change = per_entry(actions, "rate_limit", rate_limit) * period
            if actions.integer:
                self._change = np.floor(self._change + 1e-9)
            if np.any(self._change <= 0):
                raise ValueError(f"rate_limit {rate_limit!r} (per second) lets the action change by nothing")
        self._last = self.safe
        self.overridden = self.limited = 0

    def safe_action(self) -> Any:
        """The safe action, which no hook or rate limit delays. The next action is limited from here."""
        self._last = self.safe
        return self.actions.read(self.safe)

    def apply(self, observation: Any, proposal: Any) -> Array:
        """The action to send in place of `proposal`, as a new vector."""
        wanted = self._vector(proposal)
        if self._override is not None:
            replacement = self._override(observation, proposal)
            proposed, wanted = wanted, wanted if replacement is None else self._vector(replacement)
            self.overridden += bool((wanted != proposed).any())
        allowed = np.minimum(np.maximum(wanted, self._last - self._change), self._last + self._change)
        allowed = np.minimum(np.maximum(allowed, self.low), self.high)
        self.limited += bool((allowed != wanted).any())
        self._last = allowed.astype(self.actions.space.dtype).astype(float)
        return self._last

    def _vector(self, action: Any) -> Array:
        vector = np.empty(self.actions.size)
        self.actions.write(action, vector)
        require_finite(self.actions.names, vector)
        return vector
