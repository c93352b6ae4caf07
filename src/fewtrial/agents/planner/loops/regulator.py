"""A linear-quadratic regulator with a Kalman filter, written as a policy.

The filter estimates the plant's state and a load on each action. The regulator's state is those, the actions
still within their dead time, the disturbances and the setpoints; it sets the change of the action. So it has
integral action and feedforward, and predicts across the dead time. It is told the action that was really
applied, so saturation winds nothing up.
"""

from typing import Any, NamedTuple

import numpy as np

from fewtrial.agents.planner.loops.operating_point import FREQUENCIES, OperatingPoint
from fewtrial.agents.planner.policy import ONE, Form, Wiring, combined
from fewtrial.agents.planner.settings import SETTINGS
from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.planner.policy import AFTER, BEFORE, START
from fewtrial.models.state_space import with_delays

_DOUBLINGS = 14  # so the horizon is 16,384 steps


def riccati(a: Array, g: Array, h: Array) -> Array:
    """X = H + A' X (I + G X)^-1 A for a batch of G and H, by doubling the horizon.

    Unlike SciPy's solver, this takes constant states, which no gain can move.
    """
    a, size = np.broadcast_to(a, h.shape), h.shape[-1]
    with np.errstate(all="ignore"):
        for _ in range(_DOUBLINGS):
            g, h, a = (np.clip(np.nan_to_num(each), -1e60, 1e60) for each in (g, h, a))
            try:
                solved = np.linalg.solve(np.eye(size) + g @ h, np.concatenate([a, g], axis=-1))
            except np.linalg.LinAlgError:  # an unstable part that nothing moves has overflowed
                break
            step = a.mT @ h @ solved[..., :size]
            a, g, h = a @ solved[..., :size], g + a @ solved[..., size:] @ a.mT, h + (step + step.mT) / 2
            if np.all(np.abs(step).max(axis=(1, 2)) < 1e-9 * np.abs(h).max(axis=(1, 2))):
                break
    return h


def write_offset(point: OperatingPoint, channel: int) -> Form:
    """A measured channel's offset from the operating point. An angle's is its sine."""
    (i, j), state = point.equations.channels[channel].tolist(), point.state
    return {1 + i: 1.0, ONE: -state[i]} if j < 0 else {1 + j: state[i], 1 + i: -state[j]}


class Estimates(NamedTuple):
    """The regulator's state as forms of a policy's cells, but for the setpoints."""

    known: list[Form]
    before: list[Form]  # the codes that were applied last


class Regulator:
    """The matrices of one operating point. Every quantity is an offset from that point.

    The regulator's state is: the moving channels | delay lines | loads | sensor biases | disturbances | 1 | setpoints.
    Sensors beyond one for each action get a bias, so that every innovation, and with it the error, dies away.
    """

    def __init__(self, point: OperatingPoint) -> None:
        self.point, frame, slopes = point, point.equations.frame, point.slopes
        self._n, self._m, self._p = n, m, p = len(point.moving), frame.codes, len(frame.sensed)
        self._steered = [point.place(target.channel) for target in point.targets]
        self._limited = [
            k
            for k, c in enumerate(frame.sensed)
            if np.isfinite(point.task.limits[:, frame.channels[c, 0]]).any()
        ]
        strength = point.gains[0].sum(axis=1)
        self._biased = sorted(
            range(p), key=lambda k: (k not in self._steered, k not in self._limited, -strength[k])
        )[m:]
        a, b, self._chains = with_delays(slopes, frame.inputs, least=1)
        sizes = [len(a), m, len(self._biased), frame.inputs - m, 1, len(self._steered)]
        _, loads, biases, outside, one, setpoints = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        self.a, self.b = np.eye(sum(sizes)), np.zeros((sum(sizes), m))
        self.a[: len(a), : len(a)], self.a[: len(a), outside], self.b[: len(a)] = a, b[:, m:], b[:, :m]
        self.a[:, [chain[0] for chain in self._chains[:m]]] += self.b
        self.a[:n, loads], self.a[:n, one[0]] = slopes.by_input[point.moving, :m], slopes.drift[point.moving]
        self.c = np.eye(p, len(self.a))
        self.c[self._biased, biases] = 1
        self._errors = self.c[self._steered] - np.eye(len(self.a))[setpoints]
        self._filtered = [*range(n), *loads, *biases]
        self._noise = np.maximum(point.equations.sensors[frame.sensed], SETTINGS.least_loop_noise**2)

    def _gain(self, frequencies: Array, weights: Array) -> Array:
        """(frequencies, codes): the weighted size of the response. It goes on falling past the last frequency."""
        sizes = np.log(np.linalg.norm(self.point.gains * weights[:, None], axis=1) + 1e-9)
        logs = np.array([np.interp(np.log(frequencies), np.log(FREQUENCIES), each) for each in sizes.T]).T
        return np.exp(logs) / np.maximum(frequencies[:, None] / np.pi, 1)

    def feedback(self, speeds: Array, dampings: Array) -> Array:
        """(designs, codes, state): each code's change. A design answers up to about `speed` radians a step."""
        gains = self._gain(speeds, np.isin(np.arange(self._p), self._steered))
        prices = (np.maximum(gains, gains.max(axis=1, keepdims=True) / 10) / speeds[:, None]) ** 2
        rates = self._errors @ self.a - self._errors
        h = self._errors.T @ self._errors + (dampings / speeds)[:, None, None] ** 2 * (rates.T @ rates)
        cost = self.b.T @ riccati(self.a, (self.b / prices[:, None]) @ self.b.T, h)
        return (
            -np.linalg.pinv(np.nan_to_num(cost @ self.b) + prices[:, None] * np.eye(self._m)) @ cost @ self.a
        )

    def observer(self, speeds: Array, jumps: Array) -> Array:
        """(designs, filtered states, sensors). With `jumps`, it expects the measurements themselves to be pushed."""
        a, c = self.a[np.ix_(self._filtered, self._filtered)], self.c[:, self._filtered]
        slow, own = (
            np.minimum(speeds, 3)[:, None],
            np.tile(self.point.equations.process[self.point.moving], (len(speeds), 1)),
        )
        own[:, : self._p] += (
            self._noise * (speeds[:, None] * (jumps[:, None] + np.isin(range(self._p), self._biased))) ** 2
        )
        loads = (speeds[:, None] / self._gain(speeds, self._noise**-0.5)) ** 2
        loads = np.minimum(loads, 100 * loads.min(axis=1, keepdims=True))
        variances = np.hstack([own + 1e-18, loads, self._noise[self._biased] * (slow / 5) ** 2])
        h = variances[:, None] * np.eye(len(a))
        spread = riccati(a.T, np.broadcast_to((c.T / self._noise) @ c, h.shape), h) @ c.T
        return spread @ np.linalg.pinv(np.nan_to_num(c @ spread) + np.diag(self._noise), hermitian=True)

    @property
    def depth(self) -> int:
        return 1 + max(map(len, self._chains[: self._m]))

    def write_observer(self, wiring: Wiring, gains: Array) -> Estimates:
        """It begins as if the plant had been at rest, so that switching on gives no bump."""
        point, n, m, slopes = self.point, self._n, self._m, self.point.slopes
        frame, cells = point.equations.frame, wiring.new(len(self._filtered))
        given, states = (
            [{ONE: 1.0}, *(write_offset(point, c) for c in range(len(frame.channels)))],
            [{cell: 1.0} for cell in cells],
        )
        outside = [{1 + j: 1.0, ONE: -point.state[j]} for j in frame.disturbances.tolist()]
        for k, cell in enumerate(cells):
            wiring.assign(START, cell, combined(slopes.rest[point.moving[k]], given) if k < n else {})
        lines: list[list[Form]] = []
        for j, chain in enumerate(self._chains):
            if j < m:
                resting = combined(slopes.rest[len(slopes.drift) + j], given)
                wiring.assign(START, wiring.earlier(j), resting, {ONE: slopes.inputs[j]}, low=-1, high=1)
                lines.append(
                    [{wiring.earlier(j, d): 1.0, ONE: -slopes.inputs[j]} for d in range(len(chain) + 1)]
                )
                continue
            line = wiring.new(len(chain) + 2)  # the first cell is the present value
            for cell in reversed(line):
                wiring.assign(START, cell, outside[j - m])
                wiring.assign(BEFORE, cell, {cell - 1: 1.0} if cell > line[0] else outside[j - m])
            lines.append([{cell: 1.0} for cell in line[1:]])

        taps = [lines[j][min(delay, len(lines[j]) - 1)] for j, delay, _ in point.equations.taps]
        change = self.a[np.ix_(self._filtered, self._filtered)] - np.eye(len(cells))
        sources, drives = [*states, *taps, {ONE: 1.0}], np.c_[slopes.by_tap, slopes.drift][point.moving]
        # The state is added last, so that single precision keeps the small change whole.
        predicted = [
            wiring.value(BEFORE, combined(np.r_[change[k], drives[k]], sources), states[k]) for k in range(n)
        ] + states[n:]
        misses = [
            wiring.value(BEFORE, write_offset(point, c), combined(-row[self._filtered], predicted))
            for c, row in zip(frame.sensed.tolist(), self.c, strict=True)
        ]
        for k, cell in enumerate(cells):
            wiring.assign(BEFORE, cell, combined(gains[:, k], misses), predicted[k])
        delayed = [
            form for line, chain in zip(lines, self._chains, strict=True) for form in line[: len(chain)]
        ]
        return Estimates(
            [*states[:n], *delayed, *states[n:], *outside, {ONE: 1.0}],
            [{wiring.earlier(j): 1.0} for j in range(m)],
        )

    def write_feedback(
        self,
        wiring: Wiring,
        estimates: Estimates,
        setpoints: list[Form],
        gains: Array,
        closed: Array | float,
        rest: Array,
    ) -> None:
        """Variants that are not `closed` only dither about the codes `rest`. Dither is not summed from step to step."""
        for j, code in enumerate(wiring.codes):
            dithered = wiring.new(1)[0]
            wiring.assign(START, dithered, {})
            change = combined(gains[:, j], [*estimates.known, *setpoints])
            feedback = combined(
                np.multiply.outer(closed, [1, 1, -1]), [change, estimates.before[j], {dithered: 1.0}]
            )
            wiring.assign(AFTER, code, feedback, {code: 1.0, ONE: (1 - closed) * rest[j]})
            wiring.assign(AFTER, dithered, {code + len(wiring.codes): 1.0})

    def write_guard(self, wiring: Wiring, estimates: Estimates, margins: Array, allowed: Array) -> None:
        """Move the codes as little as will keep each limit, were they held for a while.

        margins: (variants, sensed channels). allowed: (2, variants, codes), the range that the codes start from.
        They end within twice that, since an early model may ask for full drive the wrong way.
        """
        point, frame = self.point, self.point.equations.frame
        for j, code in enumerate(wiring.codes):
            wiring.assign(AFTER, code, {code: 1.0}, low=allowed[0, :, j], high=allowed[1, :, j])
        changes = [{code: 1.0, wiring.earlier(j): -1.0} for j, code in enumerate(wiring.codes)]
        for k in self._limited:
            feature = frame.channels[frame.sensed[k], 0]
            low, high = point.task.limits[:, feature] - point.state[feature]
            margin = np.minimum(margins[:, k], (high - low) / 3)
            for free, forced in self._outlook(k):
                ahead = wiring.value(
                    AFTER, combined(free[: len(estimates.known)], estimates.known), combined(forced, changes)
                )
                excess = combined(
                    [1, -1], [wiring.value(AFTER, ahead, low=low + margin, high=high - margin), ahead]
                )
                for code, share in zip(wiring.codes, forced / (forced @ forced), strict=True):
                    wiring.assign(AFTER, code, combined([share], [excess]), {code: 1.0})
        low, high = allowed + np.array([-0.5, 0.5])[:, None, None] * np.ptp(allowed, axis=0)
        for j, code in enumerate(wiring.codes if np.abs(allowed).min() < 1 else ()):
            wiring.assign(AFTER, code, {code: 1.0}, low=low[:, j], high=high[:, j])

    def _outlook(self, k: int) -> list[tuple[Array, Array]]:
        """A sensor's reading at a few times ahead, by the state and by a lasting change of the codes; nearest last.

        They reach well past the steepest rise, after which taking the change back would come too late.
        """
        row, every = self.c[k], []
        for _ in range(self.depth + min(3 * int(self.point.pace) + 10, 300)):
            every.append((row @ self.a, row @ self.b))
            if np.abs(row := every[-1][0]).max() > 1e4:
                break
        forced = np.array([each for _, each in every])
        rises, delay = np.linalg.norm(np.diff(forced, axis=0, prepend=0), axis=1), self.depth - 2
        last = (
            min(int(np.argmax(rises >= 0.9 * rises.max())) * 2 - delay + 2, len(every) - 1)
            if rises.any()
            else 0
        )
        along = forced @ forced[max(last, 0)]
        usable = np.flatnonzero(along[: last + 1] > max(0.1 * along[last], 1e-12))
        picks: Any = (
            np.unique(usable[np.linspace(0, len(usable) - 1, 3).round().astype(int)]) if len(usable) else []
        )
        return [every[h] for h in reversed(picks)]
