"""Which equations describe a record: the candidates, and the choice among them by held-out free runs.

1. Sparse equations of the present state and inputs. If they leave nothing but noise, that is all.
2. The same with dead times, and with a hidden rate for each measurement that is still unexplained.
3. Process models: a few lags and a dead time, with few parameters.
4. If `thorough`: the best of those, refined by their error in free run, and grown term by term.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fewtrial.kernels.compiler.jit import Array
from fewtrial.models import lags
from fewtrial.models.equations import Equations, Frame
from fewtrial.models.process_search import ProcessModels, longest_delay
from fewtrial.models.record import Record
from fewtrial.models.refinement import best_refined, grown, refined, with_members, without_loads
from fewtrial.models.responses import settles
from fewtrial.models.sparse import Regression, Structure
from fewtrial.models.validation import HeldOut, diverges, first_error, score


@dataclass(frozen=True)
class Settings:
    fewest_for_lags: int = 12  # rows of the longest run; fewer cannot show a lag
    term_price: float = 0.01  # for each factor of each term, in the logarithm of the held-out error
    lag_price: float = 0.1  # the same for having lags at all, so that a fully observed plant gets none
    handicap: float = 1.0  # the same for any but a process model, divided by the moves that the inputs made
    luck: float = 0.3  # and for what unmeasured loads may do to one held-out quarter
    searched: int = 32_000  # readings in which a structure is sought. Its coefficients then come from all.
    regressed: int = 8000  # rows for stepwise regression, whose candidates fill memory
    regressed_online: int = 3072
    crossed: int = 5000  # rows, below which one held-out quarter is too much a matter of luck
    most_processes: int = 6  # measurements; beyond them, a plant shows its state
    hopeless: float = 0.9  # a start this far behind the best is not grown
    setback: float = 0.3  # runs get no longer once they have made the held-out error this much worse
    distortion: float = 2.0  # times the error one step ahead, that refining a measured state may not cost
    least_gain: float = 0.05  # in the held-out error, that more terms must bring, since less is luck
    patience: int = 5  # terms that may be added in vain, since some help only together
    most_terms: int = 12  # to add


SETTINGS = Settings()


@dataclass(frozen=True, eq=False)
class Candidate:
    held_out: list[Equations]  # fitted without each turn's rows
    cost: float
    finish: Callable[[], Equations]  # fits it to the whole record
    horizon: int = 0  # of the runs that it was refined on


def _cost(candidate: Candidate) -> float:
    return candidate.cost


class Selection:
    """With `bends`, actions may act through a valve's curve."""

    def __init__(
        self, frame: Frame, record: Record, rng: np.random.Generator, bends: bool, thorough: bool
    ) -> None:
        self._frame, self._whole, self._rng, self._bends, self._thorough = frame, record, rng, bends, thorough
        searched = max(SETTINGS.searched // len(frame.sensed), SETTINGS.regressed)
        self._record = record.excerpt(searched, searched // 4)
        most = SETTINGS.regressed if thorough else SETTINGS.regressed_online
        self._short = self._record.excerpt(most, most // 16)
        self._static = Regression(frame, self._short, Structure())
        self._numbers = range(4) if thorough and len(self._record) < SETTINGS.crossed else [2]
        self._stable = False

    @cached_property
    def turns(self) -> list[HeldOut]:
        return [HeldOut(self._record, turn) for turn in self._numbers]

    def chosen(self, lagging: bool) -> tuple[Equations, list[Equations]]:
        """The equations, and their fits without each of the `turns` if those were needed.

        With `lagging`, process models are tried even if nothing seems to be missing.
        """
        frame, long = self._frame, np.diff(self._record.bounds).max() >= SETTINGS.fewest_for_lags
        missing = lags.unexplained(self._static, keen=lagging or self._thorough) if long else []
        swinging = lags.swinging(self._static) if long and frame.has_angles else []
        suspect = long and bool(missing or swinging or lagging or self._thorough)
        mechanical = lags.velocities(self._static) if suspect else set()
        structures = [Structure(), *self._structures(missing, swinging, mechanical)]
        processes = (
            suspect and not (frame.has_angles or mechanical) and len(frame.sensed) <= SETTINGS.most_processes
        )
        if not (structures[1:] or processes or self._thorough):
            return self._static.equations(self._rng), []
        if processes:  # a few columns are better served by a few terms
            structures[1:] = [replace(each, plain=True) for each in structures[1:]]
        sparse = [self._sparse(each) for each in structures]
        process = [self._process(loads=True)] if processes else []
        self._stable = any(settles(each.held_out[0], len(self._record)) for each in process)
        candidates = [each for each in sparse if self._is_sound(each.held_out[0])]
        if self._thorough and long and not lags.is_exact(self._static):
            starts = sparse
            if processes:
                starts = [self._sparse(Structure(plain=True)), *sparse[1:]]
                process.append(self._process(loads=False))
            starts = [
                min(starts, key=_cost),
                *(_noisy_as(each, process[0].held_out[0]) for each in process[1:]),
            ]
            candidates += self._improved(starts, grow=processes)
        # A free run on held-out rows of the same step says little about other steps. There, few parameters must win.
        handicap = SETTINGS.handicap / lags.moves(self._record) + SETTINGS.luck / len(self.turns) ** 0.5
        ranked = sorted(process + candidates, key=lambda each: each.cost + handicap * (each not in process))
        close = (
            process
            and ranked[0] not in process
            and ranked[0].cost + handicap > process[0].cost - SETTINGS.luck
        )
        if close and len(self.turns) == 1 and not self._thorough:  # a load may have spoiled that one quarter
            self._numbers = [0, 2, 3]
            del self.turns
            return self.chosen(lagging)
        for candidate in ranked:
            equations = candidate.finish()
            if candidate in process or self._is_sound(equations):
                break
        return equations, candidate.held_out

    def _is_sound(self, equations: Equations) -> bool:
        return not (self._stable and diverges(equations, self._record))

    def _structures(self, missing: list[int], swinging: list[int], mechanical: set[int]) -> list[Structure]:
        structures, longest = [], longest_delay(self._short)
        if missing and (delays := lags.best_delays(self._static, missing, longest)):
            structures.append(Structure(delays))
            missing = lags.unexplained(Regression(self._frame, self._short, structures[0]))
        if missing := sorted({*missing, *swinging} - mechanical):
            structures += lags.rate_structures(self._static, missing, longest)
        return structures

    def _candidate(self, fits: list[Equations], finish: Callable[[], Equations]) -> Candidate:
        factors = np.mean(
            [
                sum(
                    max(len(term), 1)
                    for (_, term), value in zip(each.entries, each.coefficients, strict=True)
                    if value
                )
                for each in fits
            ]
        )
        price = (
            SETTINGS.term_price * factors / len(self._frame.sensed) + SETTINGS.lag_price * fits[0].has_lags
        )
        error = score(self.turns, fits)
        if len(fits) > 1:
            # A short record's quarters each hold something unique, so leaving one out overstates the error. As in
            # Efron's .632 estimate, the error on rows that were fitted makes up for that.
            error = 0.632 * error + 0.368 * score(self.turns, fits[1:] + fits[:1])
        return Candidate(fits, error + float(price), finish)

    def _sparse(self, structure: Structure) -> Candidate:
        def fit(counted: Array | None = None) -> Equations:
            known = counted is None and structure == Structure()
            regression = self._static if known else Regression(self._frame, self._short, structure, counted)
            return regression.equations(self._rng)

        turns = (
            self.turns if self._short is self._record else [HeldOut(self._short, k) for k in self._numbers]
        )
        return self._candidate([fit(~turn.rows) for turn in turns], fit)

    def _process(self, loads: bool) -> Candidate:
        models = ProcessModels(self._frame, self._record, self._bends, loads)
        fits = [models.equations(self._record, self._rng, ~turn.rows) for turn in self.turns]
        return self._candidate(fits, partial(models.equations, self._whole, self._rng, None))

    def _improved(self, starts: list[Candidate], grow: bool) -> list[Candidate]:
        """Each start refined over ever longer runs, for as long as that helps, and then perhaps grown."""
        longest, ends = int(np.diff(self._record.bounds).max()), []
        horizons = [each for each in (longest // 3 // 8**k for k in range(4, -1, -1)) if each >= 8]
        for start in starts:
            fits, ladder = (
                [replace(without_loads(each), stopped=True) for each in start.held_out],
                list[Candidate](),
            )
            for horizon in [*horizons, longest]:
                longer = self._continued(fits, refined, horizon)
                if ladder and longer.cost > ladder[-1].cost + SETTINGS.setback:
                    break
                fits = longer.held_out
                ladder += [] if self._is_distorted(longer, start) else [longer]
            ends += ladder[-2:]
        ends.sort(key=_cost)
        hopeful = [end for end in ends[:3] if end.cost < ends[0].cost + SETTINGS.hopeless]
        return list(map(self._grown, hopeful)) if grow else hopeful

    def _is_distorted(self, candidate: Candidate, start: Candidate) -> bool:
        """Free runs of an unstable plant favour wrong equations that stay put. A measured state shows that at once."""
        if start.held_out[0].has_lags:
            return False
        now, before = (first_error(self.turns, each.held_out) for each in (candidate, start))
        return bool(np.any(now > SETTINGS.distortion * before))

    def _grown(self, best: Candidate) -> Candidate:
        latest, misses = best, 0
        for _ in range(SETTINGS.most_terms):
            before, latest = latest, self._continued(latest.held_out, grown, best.horizon)
            better = latest.cost < best.cost - SETTINGS.least_gain and all(
                map(self._is_sound, latest.held_out)
            )
            best, misses = (latest, 0) if better else (best, misses + 1)
            if misses == SETTINGS.patience or all(map(operator.is_, before.held_out, latest.held_out)):
                break
        return best

    def _continued(self, fits: list[Equations], step: Callable[..., Equations], horizon: int) -> Candidate:
        """Each turn takes the step by itself, so that not even the choice of terms has seen its held-out rows."""
        record = self._record
        fits = [step(each, record, horizon, ~turn.rows) for each, turn in zip(fits, self.turns, strict=True)]

        def finish() -> Equations:
            final = best_refined(fits, record, horizon, None)
            final = final if self._whole is record else refined(final, self._whole, horizon, rounds=2)
            return with_members(final, record, horizon, self._rng)

        return replace(self._candidate(fits, finish), horizon=horizon)


def _noisy_as(candidate: Candidate, other: Equations) -> Candidate:
    """A fit without loads expects no surprises, so its filter would ignore the measurements. It borrows the other's."""

    def noisy(equations: Equations) -> Equations:
        process, given = equations.process.copy(), len(equations.sensors)
        process[:given], wander = other.process[:given], other.process[other.hidden_channels("load")]
        process[equations.hidden_channels("load")], process[equations.hidden_channels("lag")] = (
            wander,
            wander.mean(),
        )
        return replace(equations, process=process, sensors=other.sensors)

    return replace(
        candidate, held_out=list(map(noisy, candidate.held_out)), finish=lambda: noisy(candidate.finish())
    )
