"""The latest steps of an episode, for a learner whose policy has a state of its own.

A tape holds the COUNT of steps, two numbers for the learner, a ring of the last LENGTH steps' features and
actions, and then whatever the learner has worked out from them. A new policy rebuilds its state from the ring.
"""

from fewtrial.kernels.compiler.jit import Array, inline_kernel

COUNT, DONE, STAMP, RING = range(4)
LENGTH = 128


@inline_kernel
def slot(step: int, width: int) -> int:
    """Where a step's features begin. Its action follows them."""
    return RING + (step & (LENGTH - 1)) * width


@inline_kernel
def write_features(tape: Array, features: Array, action: Array) -> None:
    at = slot(int(tape[COUNT]), len(features) + len(action)) if len(tape) else 0
    for j in range(len(features) if len(tape) else 0):
        tape[at + j] = features[j]


@inline_kernel
def write_action(tape: Array, features: Array, action: Array) -> None:
    """This completes the step."""
    if len(tape):
        at = slot(int(tape[COUNT]), len(features) + len(action)) + len(features)
        for i in range(len(action)):
            tape[at + i] = action[i]
        tape[COUNT] += 1
