"""Improving equations by their error in free run: their coefficients, and which terms they have.

A free run never sees the noisy measurements that it is compared with, so their noise cannot bias it.
"""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.kernels.models.stepwise import sweep
from fewtrial.models import least_squares
from fewtrial.models.equations import MAX_DELAY, MEMBERS, Equations, Saturation, Tap
from fewtrial.models.record import Record
from fewtrial.models.regression import Term
from fewtrial.models.running import SETTLING, Runner, predicted_rows

_PIECE = 2_000_000  # numbers in one piece's slopes
_MOST_CANDIDATES = 150
_TRIED = 3
_LEAST_GAIN = 0.03  # the share of the squared error that a term must be worth


class FreeRunError:
    """Of runs of `horizon` steps, end to end along a record. Only the rows that are `counted` count."""

    def __init__(self, equations: Equations, record: Record, counted: Array | None, horizon: int) -> None:
        self.equations, self._pieces = equations, []
        rows = max(_PIECE // ((len(equations.entries) + 16) * len(equations.frame.sensed)), 2 * horizon)
        for first in range(0, len(record), rows):
            piece = record.take(np.arange(len(record)) // rows == first // rows)
            settling = np.minimum(SETTLING, (piece.age + piece.left) // 8)
            origins = (piece.age >= settling) & ((piece.age - settling) % horizon == 0)
            lengths = np.minimum(piece.left, horizon) * origins
            weights = (
                np.ones(lengths.sum()) if counted is None else counted[first + predicted_rows(lengths)[0]]
            )
            if weights.any():
                self._pieces.append((Runner(equations, piece), lengths, weights[:, None, None]))
        sizes = np.vstack(
            [np.abs(runner.errors(lengths)[w.ravel() > 0, :, 0]) for runner, lengths, w in self._pieces]
        )
        self.count, self._scale = sizes.size, (5 * np.quantile(sizes, 0.8, axis=0) + 1e-4)[:, None]
        self.rms = np.sqrt((np.minimum(sizes, self._scale.T) ** 2).mean(axis=0))
        typical = {
            c: max(abs(value), 1e-6)
            for (c, _), value in sorted(
                zip(equations.entries, equations.coefficients, strict=True), key=lambda each: abs(each[1])
            )
        }
        self._nudges = 1e-7 * np.array([typical[c] for c, _ in equations.entries])

    def _residuals(self, piece: int, lanes: Array) -> Array:
        """Far errors, as after a push from outside, count for less than their squares."""
        runner, lengths, weights = self._pieces[piece]
        errors = runner.errors(lengths, lanes)
        errors *= weights / self._scale
        errors /= np.sqrt(np.sqrt(1 + errors * errors))
        return errors.reshape(-1, errors.shape[-1])

    def losses(self, lanes: Array) -> Array:
        parts = (self._residuals(piece, lanes) for piece in range(len(self._pieces)))
        return np.nan_to_num(sum(np.einsum("ij,ij->j", each, each) for each in parts), nan=np.inf)

    def gram(self, coefficients: Array) -> Array:
        """Of the residuals' slopes and of the residuals. It also measures how many of them are `independent`."""
        gram = np.zeros((len(coefficients) + 1,) * 2)
        for piece in range(len(self._pieces)):
            slopes = least_squares.jacobian(partial(self._residuals, piece), coefficients, self._nudges)
            gram += slopes @ slopes.T
            if piece == 0:
                self.independent = self.count / _correlation_length(slopes[-1].reshape(-1, len(self._scale)))
        return np.nan_to_num(gram, posinf=0, neginf=0)


def _correlation_length(residuals: Array) -> float:
    power = (np.abs(np.fft.rfft(residuals, 2 * len(residuals), axis=0)) ** 2).sum(axis=1)
    correlation = np.fft.irfft(power)[: len(residuals) // 4 + 1]
    return float(max(1.0, 2 * ((correlation / (correlation[0] + 1e-300)) ** 2).sum() - 1))


def refined(
    equations: Equations, record: Record, horizon: int, counted: Array | None = None, rounds: int = 15
) -> Equations:
    """With the coefficients that give the least error in runs of `horizon` steps."""
    error, coefficients = FreeRunError(equations, record, counted, horizon), equations.coefficients
    for _ in range(rounds):
        gram = error.gram(coefficients)
        lanes = coefficients[:, None] + least_squares.steps(gram)
        losses = error.losses(lanes)
        if losses.min() < gram[-1, -1]:
            coefficients = lanes[:, losses.argmin()]
        if losses.min() > 0.99 * gram[-1, -1]:
            break
    return equations.with_coefficients(coefficients)


def with_members(equations: Equations, record: Record, horizon: int, rng: np.random.Generator) -> Equations:
    """With other coefficients that fit nearly as well, given how few of the errors are independent."""
    error, coefficients = FreeRunError(equations, record, None, horizon), equations.coefficients
    gram = error.gram(coefficients)
    root = least_squares.covariance_root(gram[:-1, :-1], gram[-1, -1] / max(error.independent, 1))
    offsets = root @ rng.standard_normal((len(coefficients), MEMBERS))
    offsets[:, 0], allowed = 0, gram[-1, -1] * (1 + 3 * len(coefficients) / error.independent)
    for _ in range(8):  # where the error is far from quadratic, a draw is pulled in until it fits the data
        unlikely = error.losses(coefficients[:, None] + offsets) > allowed
        if not unlikely.any():
            break
        offsets[:, unlikely] *= 0.3
    return replace(equations, members=coefficients + offsets.T)


def _widened(equations: Equations) -> Equations:
    """With taps beside those in use, and saturations of each state, none of which any term has yet."""
    taps, saturations = dict.fromkeys(equations.taps), list(equations.saturations)
    for which, delay, bend in equations.used_taps if equations.has_lags else ():
        taps |= dict.fromkeys(Tap(which, d, bend) for d in (delay - 1, delay + 1) if 0 <= d <= MAX_DELAY)
    rates = equations.channels[equations.hidden_channels("rate"), 0].tolist()
    offered = [Saturation(j, 0.0, width) for j in rates for width in (0.02, 0.2)]
    for j, (low, high) in enumerate(equations.box.T.tolist()):
        if high > low and j not in rates and j not in equations.channels[equations.channels[:, 1] >= 0]:
            # One corner lies within the data and the other beyond the box, as for an overflow or an end stop.
            offered += [
                Saturation(j, low + (high - low) * middle, (high - low) / 2)
                for middle in (-0.22, 1.1, 1.17, 1.24)
            ]
    saturations += [each for each in offered if each not in saturations]
    plain, gates = equations.size + len(equations.taps), equations.first_gate
    by_taps, by_saturations = len(taps) - len(equations.taps), len(saturations) - len(equations.saturations)

    def moved(term: Term) -> Term:
        return tuple(j + by_taps * (j >= plain) + by_saturations * (j >= gates) for j in term)

    terms = tuple(tuple(map(moved, each)) for each in equations.terms)
    return replace(equations, taps=tuple(taps), saturations=tuple(saturations), terms=terms)


def _candidates(equations: Equations) -> list[tuple[int, Term]]:
    frame, size = equations.frame, equations.size
    outside = np.delete(frame.channels[:, 0], frame.sensed).tolist()
    states = [j for j in range(size) if j not in outside]
    weight = {
        j: sum(
            abs(v)
            for (_, term), v in zip(equations.entries, equations.coefficients, strict=True)
            if term == (j,)
        )
        for j in range(size, size + len(equations.taps))
    }
    strongest = {
        equations.taps[j - size].input: j for j in sorted(weight, key=lambda j: weight[j]) if weight[j]
    }
    near = {(tap.input, tap.delay + d, tap.bend) for tap in equations.used_taps for d in (-1, 0, 1)}
    singles = states + [j for j, tap in enumerate(equations.taps, size) if tap in near]
    singles += range(size + len(equations.taps), equations.first_gate)
    taps, moving = sorted(strongest.values()), [c for c, terms in enumerate(equations.terms) if terms]
    terms: list[Term] = [(), *((j,) for j in singles)]
    for degree in (2, 3):
        terms += itertools.combinations_with_replacement(states, degree)
        terms += [(i, j) for i in states for j in taps if degree == 2]
    present = set(equations.entries)
    return [(c, term) for term in terms for c in moving if (c, term) not in present][:_MOST_CANDIDATES]


def _intricacy(equations: Equations, term: Term) -> float:
    """A corner somewhere in the data can patch almost any misfit, so it counts like a cubic term."""
    k = term[0] - equations.size - len(equations.taps) if len(term) == 1 else -1
    return 3 if 0 <= k < len(equations.saturations) and equations.saturations[k].middle else max(len(term), 1)


def grown(equations: Equations, record: Record, horizon: int, counted: Array | None = None) -> Equations:
    """With the one more term that lowers the error most, of the few that promise to; or unchanged if none does."""
    wide = _widened(equations)
    entries = dict(zip(wide.entries, wide.coefficients, strict=True))
    wide = wide.with_entries(entries | dict.fromkeys(_candidates(wide), 0.0))
    gram, chosen = (
        FreeRunError(wide, record, counted, horizon).gram(wide.coefficients),
        np.zeros(len(wide.entries), bool),
    )
    gram[np.diag_indices(len(chosen))] = gram.diagonal()[:-1] * (1 + 1e-9) + 1e-30
    for k in np.flatnonzero([entry in entries for entry in wide.entries]):
        sweep(gram, chosen, int(k))
    degrees = np.array([_intricacy(wide, term) for _, term in wide.entries])
    gains = np.where(chosen, 0, gram[-1, :-1] ** 2 / gram.diagonal()[:-1] / gram[-1, -1])
    best = np.argsort(-gains / degrees**2)[:_TRIED]
    options = [wide.with_entries(entries | {wide.entries[k]: 0.0}) for k in best if gains[k] > _LEAST_GAIN]
    return best_refined(options, record, horizon, counted) if options else equations


def best_refined(options: list[Equations], record: Record, horizon: int, counted: Array | None) -> Equations:
    """The one with the least error after a short refinement, refined to the end."""
    if len(options) > 1:
        options = [refined(each, record, horizon, counted, rounds=2) for each in options]
        options.sort(key=lambda each: np.log(FreeRunError(each, record, counted, horizon).rms + 1e-9).mean())
    return refined(options[0], record, horizon, counted)


def without_loads(equations: Equations) -> Equations:
    """The same plant with every load at its usual value, and process noise in their place."""
    loads, frame = equations.hidden_channels("load"), equations.frame
    kept = [c for c in range(len(equations.channels)) if c not in loads]
    gone = equations.channels[loads, 0]
    entries, process = {}, equations.process.copy()
    for (c, term), members in zip(equations.entries, equations.members.T, strict=True):
        if term and term[0] in gone:
            load = loads[gone.tolist().index(term[0])]
            process[c] += 30 * equations.process[load] * members[0] ** 2
        elif members[0]:
            entries[kept.index(c), tuple(j - int((gone < j).sum()) for j in term)] = members
    hidden = [c - len(frame.channels) for c in kept[len(frame.channels) :]]
    smaller = replace(
        equations,
        hidden=tuple(equations.hidden[k] for k in hidden),
        hidden_box=equations.hidden_box[:, hidden],
        process=process[kept],
    )
    return smaller.with_entries(entries)
