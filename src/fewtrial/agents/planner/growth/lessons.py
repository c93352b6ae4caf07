"""What the payoffs are to make of the stored steps: bonuses, terminations, the rest of the reward, and guides."""

from collections.abc import Callable

import numpy as np

from fewtrial.agents.planner import outcomes, terminations
from fewtrial.agents.planner.growth.settings import SETTINGS
from fewtrial.kernels.compiler.jit import Array
from fewtrial.models.flexible import Steps
from fewtrial.models.mixture import gaps


class Lessons:
    """`steps` have z for their states. `finals` gives the terminations' worths for a usual step's reward.

    Attributes:
        bonus, jump: The share of the bonus that each step earned, and its size.
        rest, mean, spread: The rest of each step's reward, standardised, and how.
        for_progress: Whether that follows the change of the state, rather than the state.
        won: The steps that terminated with a prize.
        doomed: Those that failed, and the few before. A crash itself is hard to predict, but not its approach.
        distances: From each step's end to its third nearest among a sample of states.
        rewarding: The steps with a bonus, or else the best tenth.
        guides: What each step earns beyond its reward, for being novel or for coming near a bonus.
    """

    def __init__(
        self,
        steps: Steps,
        rewards: Array,
        ended: Array,
        finals: Callable[[float], Array],
        discount: float,
        seen: int,
        rng: np.random.Generator,
    ) -> None:
        self.before, self.codes, self.after = before, _, after = steps
        self.ended, self.discount, self._finals, usual = ended, discount, finals, rewards[~ended]
        levels, self.jump = np.unique(usual), outcomes.widest_gap(usual)[1]
        self.bonus = outcomes.bonus_steps(rewards, ended).astype(float)
        if 1 < len(levels) <= outcomes.FEW_LEVELS:
            self.jump = float(np.ptp(usual))
            self.bonus = (rewards - levels[0]) / self.jump * ~ended
        rest = rewards - self.jump * self.bonus
        self.mean, self.spread = (
            float(rest[~ended].mean()),
            float(rest[~ended].std()) * (len(levels) > outcomes.FEW_LEVELS),
        )
        self.rest = (rest - self.mean) / (self.spread or 1) * ~ended
        self.for_progress = bool(self.spread) and self._follows_changes()
        self.rewarding = np.flatnonzero(self.bonus if self.jump else rewards > np.quantile(rewards, 0.9))

        final, self.won = finals(usual.mean()), np.zeros(len(ended), bool)
        self.unit = self.jump or self.spread or float(np.abs(np.r_[final / 10, self.mean]).max()) or 1.0
        self.won[ended] = terminations.prizes(usual, final)
        self.doomed, unbroken = ended & ~self.won, (after[:-1] == before[1:]).all(axis=1)
        for _ in range(SETTINGS.doomed):
            self.doomed[:-1] |= self.doomed[1:] & unbroken

        sample = before[rng.integers(len(before), size=256)].astype(np.float32)
        squares = np.partition(gaps(after.astype(np.float32), sample), 2, axis=1)[:, 2]
        self.distances = np.sqrt(np.abs(squares), dtype=float)
        self.guides = (
            self._curiosity(seen) * (self.distances - self.distances.mean()) / (self.distances.std() + 1e-9)
        )
        if self.jump:
            unknown = 1 / (1 + len(self.rewarding) / SETTINGS.guided)
            closeness = 1 / (1 + outcomes.distances_from(after, self.rewarding))
            self.guides += SETTINGS.guide * self.jump * unknown * (closeness - closeness.mean())
        self.guide_unit = float(self.guides.std()) + 1e-6 * self.unit

    def worths(self, usual: float) -> list[float]:
        """Of a failure and of a prize, where carrying on earns this much a step."""
        final, won = self._finals(usual), self.won[self.ended]
        return [float(each.mean()) if len(each) else 0.0 for each in (final[~won], final[won])]

    def _follows_changes(self) -> bool:
        """By two rough fits, each with a bent line for every column."""
        rows = np.flatnonzero(~self.ended)[:: 1 + len(self.ended) // 2000]
        knots = np.quantile(self.after[rows], [0.0, 0.25, 0.5, 0.75], axis=0)
        before, after = (
            np.hstack([np.abs(z[rows] - each) for each in knots]) for z in (self.before, self.after)
        )
        wanted, misses = self.rest[rows], []
        for lines in (after - before, after):
            design = np.c_[lines, self.codes[rows], self.codes[rows] ** 2, np.ones(len(rows))]
            fit = np.linalg.solve(design.T @ design + 1e-6 * np.eye(design.shape[1]), design.T @ wanted)
            misses.append(np.abs(wanted - design @ fit).mean())
        return bool(misses[0] < misses[1])

    def _curiosity(self, seen: int) -> float:
        """It lasts while nothing has been found, and then until a bonus has come often enough to be understood.

        Among smooth rewards there is a little, once failures have ceased and until there is a prize.
        """
        if self.jump:
            fade = max(1 - seen / SETTINGS.curious_for, 0) / (1 + len(self.rewarding) / SETTINGS.understood)
            return SETTINGS.curiosity * self.unit * fade
        ceased = self.ended.any() and not self.ended[-SETTINGS.interval :].any()
        if self.spread and ceased and not self.won.any():
            return SETTINGS.timid_curiosity * self.unit * max(1 - seen / SETTINGS.timid_for, 0)
        survives = self.ended.any() and self.worths(self.mean)[0] <= 0 <= self.mean
        return 0.0 if self.spread or self.won.any() or survives else SETTINGS.curiosity * self.unit
