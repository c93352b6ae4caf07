"""An agent's counts of steps and episodes, and its first steps, kept for a review."""

from typing import NamedTuple

from fewtrial.kernels.compiler.jit import Array, copy_into, inline_kernel

STEPS, EPISODES, DUE, OPEN, EARLY = range(5)
# What is DUE: the learner's request, cutting its trial short, a review of the early steps.
REFLECT, CUT, REVIEW = 1, 2, 4
A_RESET, A_STEP, A_GAP = range(3)  # what came before an early step
# Steps that come before their columns' scales are known. They are reviewed halfway and at their end.
EARLY_STEPS = 64
RETURN, LENGTH, TERMINATED = range(3)


class Journal(NamedTuple):
    """What the agent has been through."""

    # STEPS; finished EPISODES; what is DUE from Python before the next step; whether the learner has an OPEN
    # trial; and the rows of `early` in use.
    counts: Array
    episodes: Array  # (capacity, 3): RETURN, LENGTH, TERMINATED. The row after the last is the open episode.
    early: Array  # (EARLY_STEPS, ...): what came before, terminated, reward, action, both observations
    lags: int  # steps that the memory takes to get over a gap in the readings


@inline_kernel
def keep_early(
    journal: Journal, observation: Array, action: Array, reward: float, following: Array, terminated: bool
) -> int:
    counts = journal.counts
    row = journal.early[counts[EARLY]]
    row[0] = A_STEP if counts[OPEN] else A_GAP if journal.episodes[counts[EPISODES], LENGTH] else A_RESET
    row[1], row[2] = terminated, reward
    copy_into(row[3:], action)
    copy_into(row[3 + len(action) :], observation)
    copy_into(row[3 + len(action) + len(observation) :], following)
    counts[EARLY] += 1
    return 0 if counts[EARLY] % (EARLY_STEPS // 2) else REVIEW
