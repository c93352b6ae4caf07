"""Choosing a process model for each measurement, and writing them all as equations."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.equations import MAX_DELAY, MEMBERS, Equations, Frame, Hidden, Tap, bent
from fewtrial.models.process import (
    BEND,
    DAMPING,
    DELAY,
    GAIN,
    INPUTS,
    LEAD,
    LOAD_NOISE,
    OUTPUT_NOISE,
    PER_INPUT,
    SPEED,
    STIFFNESS,
    Likelihood,
    Process,
    at,
)
from fewtrial.models.record import Record
from fewtrial.models.regression import Term

PRICE = 10.0  # the fall in deviance that one more parameter must bring
INSTABILITY = 30.0  # and that a plant which runs away by itself must bring
_GUESSED_FROM = 3000  # rows


def longest_delay(record: Record) -> int:
    return int(min(MAX_DELAY, np.diff(record.bounds).max() // 3))


def _followed(record: Record, values: Array, speed: float) -> Array:
    """Through a lag that begins each run at rest."""
    from scipy.signal import lfilter  # slow to import, and most tasks never come here

    out, firsts = lfilter([speed], [1, speed - 1], values, axis=0), np.arange(len(record)) - record.age
    return out + ((values - out)[firsts].T * (1 - speed) ** record.age).T


def _guesses(likelihood: Likelihood) -> Iterator[Array]:
    """Parameters from least squares on smoothed signals, for several widths of the smoothing and every delay."""
    record, count = likelihood.record, len(likelihood.inputs)
    rows = record.steps[:: 1 + len(record) // _GUESSED_FROM]
    back = rows[:, None] - np.minimum(np.arange(likelihood.longest + 2), record.age[rows, None])
    signals = np.c_[likelihood.measured, record.inputs]
    signals -= signals[np.arange(len(record)) - record.age]
    for speed in 3.0 ** -np.arange(max(2, np.log(np.diff(record.bounds).max() / 4) / np.log(3))) * 0.7:
        smooth = _followed(record, _followed(record, signals, speed), speed)
        for steady in (True, False):  # differences are deaf to loads
            data = smooth if steady else smooth - record.earlier(smooth, 1)
            y, lagged = (
                data[:, 0],
                [np.where(back == rows[:, None] - record.age[rows, None], 0, u[back]) for u in data.T[1:]],
            )
            rate, target = y[rows] - y[back[:, 1]], y[rows + 1] - y[rows]
            for order in (1, 2):
                own = [y[rows], rate][:order]
                delays = np.zeros(count, int)
                for k in [*range(count)] * min(count, 2):
                    known = np.array(own + [lagged[j][:, delays[j]] for j in range(count) if j != k]).T
                    axes = np.linalg.qr(known)[0]
                    left, u = target - axes @ (target @ axes), lagged[k][:, :-1]
                    sizes = np.einsum("ij,ij->j", u, u) * (1 + 1e-9) - ((axes.T @ u) ** 2).sum(axis=0)
                    delays[k] = ((left @ u) ** 2 / (sizes + 1e-300)).argmax()
                design = np.array(own + [lagged[k][:, delays[k]] for k in range(count)]).T
                solution = np.linalg.lstsq(design, target)[0]
                each = np.c_[solution[order:], delays, np.zeros(count), np.ones(count), np.zeros(count)]
                yield np.r_[0, 0, -solution[0], 1 - solution[1] if order == 2 else 1, each.ravel()]


def _with_noises(values: Array) -> Array:
    """The same plant under loads from none to large: (parameters, candidates)."""
    lanes = np.repeat(values[:, None], 4, axis=1)
    speed = np.clip(abs(values[DAMPING]), 0.01, 1)
    lanes[LOAD_NOISE], lanes[OUTPUT_NOISE] = (
        2 * np.log(speed) + np.array([-18, -11, -6, -1]),
        [-12, -8, -5, -2],
    )
    return lanes


def _starts(likelihood: Likelihood) -> list[Process]:
    """The likeliest guess with one lag and with two, each at rest at first or not."""
    count, starts = len(likelihood.inputs), []
    guesses = np.hstack([_with_noises(each) for each in _guesses(likelihood)])
    basic = {LOAD_NOISE, OUTPUT_NOISE, STIFFNESS} | {at(k, j) for k in range(count) for j in (GAIN, DELAY)}
    for at_rest in (True, False):
        for second in (False, True):
            process = Process(guesses[:, 0], frozenset(basic | ({DAMPING} if second else set())), at_rest)
            low, high = likelihood.bounds(process)
            lanes = np.clip(guesses[:, (guesses[DAMPING] != 1) == second], low[:, None], high[:, None])
            if lanes.size:
                starts.append(
                    replace(process, values=lanes[:, likelihood.deviances(process, lanes).argmin()])
                )
    return starts


def _changed(process: Process, settings: dict[int, float], freed: Any = (), fixed: Any = ()) -> Process:
    values = process.values.copy()
    values[list(settings)] = list(settings.values())
    return replace(process, values=values, free=process.free.union(freed).difference(fixed))


def _inverse_responses(process: Process, k: int) -> Iterator[Process]:
    """With one lag, an inverse response passes for a dead time, or for a quick plant of the wrong sign under loads."""
    gain, stiffness, delay = process.values[[at(k, GAIN), STIFFNESS, at(k, DELAY)]]
    freed, lead = [DAMPING, at(k, LEAD)], at(k, LEAD)
    if delay > 1.5:  # Pade's approximation of most of it
        lag = 0.4 * delay
        slowed = {at(k, GAIN): gain, lead: -gain * lag, STIFFNESS: stiffness, DAMPING: 1.0}
        yield _changed(
            process, {j: x / (1 + lag) for j, x in slowed.items()} | {at(k, DELAY): lag / 4}, freed
        )
    if stiffness > 0:  # the same first move, which then turns about
        turned = {at(k, GAIN): -gain * stiffness / 2, lead: gain, DAMPING: stiffness / 2}
        yield _changed(process, turned | {STIFFNESS: stiffness**2 / 20}, freed)


def _neighbours(process: Process, bendable: int) -> Iterator[Process]:
    """Models with one part more, or one less."""
    values, free = process.values, process.free
    delays, active = process.of_inputs(DELAY), np.flatnonzero(process.of_inputs(GAIN)).tolist()
    if DAMPING not in free:
        lag = max(0.3, min((delays[k] for k in active), default=0) / 2)
        scaled = {
            j: values[j] / (1 + lag)
            for j in (STIFFNESS, DAMPING, *(at(k, p) for k in active for p in (GAIN, LEAD)))
        }
        yield _changed(process, scaled | {at(k, DELAY): delays[k] - lag for k in active}, [DAMPING])
        if len(active) == 1 and at(active[0], LEAD) not in free:
            yield from _inverse_responses(process, active[0])
    if STIFFNESS in free and abs(values[STIFFNESS]) < 0.02 * abs(values[DAMPING]) + 1e-5:
        yield _changed(process, {STIFFNESS: 0}, fixed=[STIFFNESS])
    if not process.unstable and (values[STIFFNESS] <= 0 or values[DAMPING] <= 1e-5):
        yield replace(_changed(process, {}, [STIFFNESS]), unstable=True)
    for k in active:
        lag, lead, speed, delay = max(0.5, delays[k] / 2), at(k, LEAD), at(k, SPEED), at(k, DELAY)
        if lead not in free:
            yield _changed(process, {}, [lead])
            if delays[k] > 1.5:  # an inverse response looks much like dead time
                yield _changed(
                    process, {lead: -values[at(k, GAIN)] * lag, delay: delays[k] - lag * 1.5}, [lead]
                )
        if speed not in free and (DAMPING in free or len(active) > 1):
            yield _changed(process, {speed: 1 / (1 + lag), delay: delays[k] - lag}, [speed])
        if lead not in free and speed not in free and len(active) > 1:  # a path with a pace of its own
            pace = np.clip(values[STIFFNESS] / values[DAMPING], 0.005, 0.5)
            yield _changed(process, {speed: pace, lead: values[at(k, GAIN)] / pace}, [lead, speed])
        if k < bendable and at(k, BEND) not in free:
            yield _changed(process, {}, [at(k, BEND)])
        if len(delays) > 1:
            yield _changed(process, {at(k, GAIN): 0, lead: 0, delay: 0}, fixed=range(at(k, 0), at(k + 1, 0)))


def _cancels(process: Process) -> bool:
    """Is an integrator cancelled by a zero? Such a pair can mimic a drift, and leaves the steady gain to chance."""
    (stiffness, damping), gains = process.values[[STIFFNESS, DAMPING]], np.abs(process.of_inputs(GAIN))
    slow = 0.1 * abs(damping)
    return bool(
        abs(stiffness) < slow * damping and gains.max() < slow * np.abs(process.of_inputs(LEAD)).max()
    )


def _cost(process: Process) -> float:
    if _cancels(process):
        return np.inf
    return process.deviance + PRICE * len(process.free) + INSTABILITY * process.unstable


def _with_best_delays(likelihood: Likelihood, process: Process) -> Process:
    """The likelihood has a dip at many a delay, so each is tried with the rest held."""
    for k in np.flatnonzero(process.of_inputs(GAIN)).tolist():
        lanes = np.repeat(process.values[:, None], 32, axis=1)
        near = process.values[at(k, DELAY)] + np.array([-3, -2, -1, -0.5, 0.5, 1, 2, 3])
        lanes[at(k, DELAY)] = np.clip(
            np.r_[near, np.linspace(0, 1, 24) ** 1.5 * likelihood.longest], 0, likelihood.longest
        )
        deviances = likelihood.deviances(process, lanes)
        if deviances.min() < process.deviance - 1:
            process = likelihood.fitted(replace(process, values=lanes[:, deviances.argmin()]))
    return process


def _in_series(process: Process) -> Process:
    """Two real lags after one input, written as that input's own lag and then the measurement's.

    It is the same plant, but its hidden state is now a level, such as an upper tank's, with curves of its own.
    """
    stiffness, damping = process.values[[STIFFNESS, DAMPING]]
    total = damping + stiffness  # the speeds are the roots of s^2 - total s + stiffness
    if (
        DAMPING not in process.free
        or len(process.of_inputs(GAIN)) > 1
        or process.lagged()
        or not 0 < stiffness < total**2 / 3
    ):
        return process
    slow, fast = (total + np.array([-1, 1]) * np.sqrt(max(total**2 - 4 * stiffness, 0))) / 2
    settings = {
        STIFFNESS: slow,
        DAMPING: 1.0,
        at(0, SPEED): fast,
        at(0, GAIN): process.values[at(0, GAIN)] * slow / stiffness,
    }
    return _changed(process, settings, [at(0, SPEED)], [DAMPING])


def best_process(likelihood: Likelihood, bendable: int) -> Process:
    """The model with the least deviance, at a price for each parameter. The first `bendable` inputs may bend."""
    with np.errstate(all="ignore"):  # a trial step may well be unstable
        starts = sorted((likelihood.fitted(each, 4) for each in _starts(likelihood)), key=_cost)
        best = _with_best_delays(likelihood, min(map(likelihood.fitted, starts[:2]), key=_cost))
        for _ in range(6):
            rivals = [likelihood.fitted(each, 4, 1.0) for each in _neighbours(best, bendable)]
            rivals.append(likelihood.fitted(replace(best, at_rest=not best.at_rest), 2, 1.0))
            rival = likelihood.fitted(min(rivals, key=_cost))
            if _cost(rival) >= _cost(best):
                break
            best = _with_best_delays(likelihood, rival)
    return best


class ProcessModels:
    """One for each measurement of a record."""

    def __init__(self, frame: Frame, record: Record, bends: bool, loads: bool) -> None:
        self._frame, self._longest, self._loads = frame, longest_delay(record), loads
        self._processes = [
            best_process(each, frame.codes * bends) for each in self._likelihoods(record, None)
        ]

        self._processes = self._processes if loads else list(map(_in_series, self._processes))

    def _likelihoods(self, record: Record, counted: Array | None) -> list[Likelihood]:
        features = self._frame.channels[self._frame.sensed, 0]
        return [Likelihood(record, j, self._longest, self._loads, counted) for j in features]

    def equations(self, record: Record, rng: np.random.Generator, counted: Array | None) -> Equations:
        """The chosen models, with their parameters fitted to the rows of a record that are `counted`."""
        writer = _Writer(self._frame, record)
        with np.errstate(all="ignore"):
            for c, likelihood, start in zip(
                self._frame.sensed, self._likelihoods(record, counted), self._processes, strict=True
            ):
                process = likelihood.fitted(start)
                writer.add(
                    int(c),
                    process,
                    likelihood.plausible(process, MEMBERS, rng),
                    likelihood.sensor_variance(process),
                )
        return writer.equations()


class _Writer:
    """Gathers the terms of process models. Until the end, a variable is a feature, a hidden state or a tap."""

    def __init__(self, frame: Frame, record: Record) -> None:
        self._frame, self._record = frame, record
        self._hidden: list[tuple[Hidden, float, float, float]] = []  # with its box and its process noise
        self._taps = {Tap(k): None for k in range(frame.codes)}
        self._entries: dict[tuple[int, Any], Array] = defaultdict(lambda: np.zeros(MEMBERS))
        self._process, self._sensors = np.zeros((2, len(frame.channels)))

    def _state(self, hidden: Hidden, low: float, high: float, noise: float) -> tuple[int, int]:
        """A new state's channel and column."""
        self._hidden.append((hidden, low, high, noise))
        return len(self._frame.channels) + len(self._hidden) - 1, self._frame.features + len(self._hidden) - 1

    def add(self, c: int, process: Process, draws: Array, sensor: float) -> None:
        record, entries, y = self._record, self._entries, int(self._frame.channels[c, 0])
        load_noise, self._process[c] = sensor * np.exp(process.values[:2])
        self._sensors[c], each = sensor, draws[INPUTS:].reshape(-1, PER_INPUT, MEMBERS)
        push = max(np.abs(process.of_inputs(GAIN)).sum(), abs(process.values[STIFFNESS]), 1e-6)
        force: dict[Any, Array] = defaultdict(lambda: np.zeros(MEMBERS), {y: -draws[STIFFNESS]})
        # The load that each step needed, before smoothing. Its mean is the plant's offset.
        change = np.diff(record.measured[:, y], append=0)[:, None]
        rate = np.where(record.age > 0, np.roll(change[:, 0], 1), 0)[:, None]
        rows = record.steps[:: 1 + len(record) // 50_000]
        needed = (change - (1 - draws[DAMPING]) * rate)[rows] + draws[STIFFNESS] * record.measured[
            rows, y, None
        ]
        for k in np.flatnonzero(process.of_inputs(GAIN)).tolist():
            gain, delay, lead, speed, _ = each[k]
            bend = float(process.values[at(k, BEND)])
            u = record.earlier(bent(record.inputs[:, k], bend), round(delay[0]))
            needed -= gain * u[rows, None]
            direct = (gain + lead) * speed
            if lagged := k in process.lagged():
                level = _followed(record, u, speed[0])
                channel, w = self._state(
                    Hidden("lag", k),
                    level.min() - 0.3 * np.ptp(level),
                    level.max() + 0.3 * np.ptp(level),
                    0.0,
                )
                entries[channel, w], force[w] = -speed, gain - direct
            for d in range(int(delay.min()), int(np.ceil(delay.max())) + 1):
                share = np.maximum(1 - np.abs(delay - d), 0)
                if share.any():
                    self._taps[tap := Tap(k, d, bend)] = None
                    force[tap] += direct * share
                    if lagged:
                        entries[channel, tap] += speed * share
        force[None] = needed.mean(axis=0)
        block = max(1, min(len(rows) // 4, 200))
        wander = needed[: len(rows) // block * block, 0].reshape(-1, block).mean(axis=1).std() / push + 1e-4
        force[self._state(Hidden("load", c), -3 * wander, 3 * wander, load_noise / push**2)[1]] += push
        unit = 1.0
        if DAMPING in process.free:
            unit = min(push / max(process.values[DAMPING], np.sqrt(push)), 1.0)
            c, v = self._state(Hidden("rate", c, unit), -4, 4, 0.0)
            entries[c, v] = -draws[DAMPING]
        for variable, coefficients in force.items():
            entries[c, variable] += coefficients / unit

    def equations(self) -> Equations:
        taps, size = tuple(self._taps), self._frame.features + len(self._hidden)
        hidden, low, high, noise = zip(*self._hidden, strict=True)

        def term(variable: Any) -> Term:
            return (
                ()
                if variable is None
                else (size + taps.index(variable) if isinstance(variable, Tap) else variable,)
            )

        process = np.r_[self._process, noise]
        bare = Equations(
            self._frame, hidden, np.array([low, high]), taps, (), (), np.zeros(0), process, self._sensors
        )
        return bare.with_entries({(c, term(j)): each for (c, j), each in self._entries.items() if each.any()})
