"""The closed loop of a model and a policy, with another policy in each lane, and what its task makes of that."""

from typing import NamedTuple

import numpy as np

from fewtrial.kernels.compiler.jit import Array, kernel
from fewtrial.kernels.compiler.lanes import LANES, clip, least, load, maximum, spread, square_root, store
from fewtrial.kernels.models.equations import (
    REACH,
    Program,
    add_up,
    carry_rates,
    first_tap,
    gate,
    move,
    prepare,
)
from fewtrial.kernels.planner.policy import Law, step
from fewtrial.kernels.planner.scoring import FINAL_REWARD, PRIZE, TERMINATION, Scoring, breach_of, reward_of

# Rows of the result, each summed over the steps that the episode is expected to last.
RETURN, NOVELTY, LENGTH, ACTION_RATE, BREACH, RESULTS = range(6)
GAIN, OFFSET, NOISE, JOLT = range(4)  # rows of `sensors`


class World(NamedTuple):
    """A model in single precision, and how a policy senses it."""

    program: Program
    members: Array  # (members, entries)
    disturbances: Array  # the feature of each input that follows the codes
    # (4, features): from the model's coordinates to the policy's, their noise, and the plant's own
    sensors: Array
    shocks: Array  # (2^n, features): standard normal numbers
    familiar: float  # the distance from the mixture's nearest component that nearly all the data is within
    novelty_every: int  # 2^n steps between looks at the mixture


class Outside(NamedTuple):
    """What happens to the plant from outside, for each start. Arrays are empty if nothing does."""

    loads: Array  # (starts, steps, codes): added to the codes
    columns: Array  # the features that are given: setpoints and disturbances
    values: Array  # (starts, steps, those)
    strains: Array  # (starts, 2): a factor on the actions' effect, and steps of further delay


class Workspace(NamedTuple):
    values: Array
    changes: Array
    totals: Array
    line: Array  # (2^n inputs, lanes): a ring of the latest inputs
    cells: Array
    gates: Array
    last_codes: Array


@kernel
def roll_out(
    world: World,
    scoring: Scoring,
    law: Law,
    outside: Outside,
    work: Workspace,
    starts: Array,
    draws: Array,
    horizon: int,
    result: Array,
    record: Array,
) -> None:
    """Run every lane's policy from each start, and add up the rows of `result`.

    NOVELTY is how far a state is outside the data, from 0 to 1. ACTION_RATE is the squared change of the codes.

    starts: (starts, columns + inputs, lanes): the state, and the inputs before it
    draws: (starts, 2): the member of the model, and the first shock. All lanes share them.
    record: if not empty, (features + codes + 1, starts * horizon * lanes): receives the states, the codes and
        the chance of being alive after the step. RETURN is then only the final rewards.
    """
    program, values, cells, line = world.program, work.values, work.cells, work.line
    size, features, count = program.columns.shape[1], world.sensors.shape[1], len(work.last_codes)
    inputs, taps = count + len(world.disturbances), first_tap(program)
    codes, ring = cells[1 + law.inputs : 1 + law.inputs + count], len(line) // max(inputs, 1) - 1
    for s in range(len(starts)):
        start, member = starts[s], draws[s, 0]
        for i in range(size):
            store(values, 1 + i, 0, load(start, i, 0))
        for i in range(len(line) if inputs else 0):
            store(line, i, 0, load(start, size + i % inputs, 0))
        gained = novelty = length = rate = breach = excess = reward = spread(np.float32(0.0))
        alive, later = gained + 1.0, int(outside.strains[s, 1]) if len(outside.strains) else 0
        for t in range(horizon):
            for k in range(len(outside.columns)):
                store(values, 1 + outside.columns[k], 0, outside.values[s, t, k])
            shock = world.shocks[(draws[s, 1] + t) & (len(world.shocks) - 1)]
            for i in range(features):
                offset = world.sensors[OFFSET, i] + world.sensors[NOISE, i] * shock[i]
                store(
                    cells,
                    1 + i,
                    0,
                    clip(load(values, 1 + i, 0) * world.sensors[GAIN, i] + offset, -REACH, REACH),
                )
            step(law, cells, work.gates, t == 0, 0)

            jump, now = spread(np.float32(0.0)), (t & ring) * inputs
            for i in range(count):
                code = load(codes, i, 0)
                change = code - load(work.last_codes, i, 0)
                store(work.last_codes, i, 0, code)
                jump += change * change
                if len(outside.strains):
                    before = load(start, size + i, 0)
                    code = before + (code - before) * outside.strains[s, 0] + outside.loads[s, t, i]
                store(line, now + i, 0, code)
            for k in range(len(world.disturbances)):
                store(line, now + count + k, 0, load(values, 1 + world.disturbances[k], 0))
            for k in range(len(program.taps)):
                which = program.taps[k, 0]
                then = t - program.taps[k, 1] - (later if which < count else 0)
                store(values, taps + k, 0, load(line, (then & ring) * inputs + which, 0))
            prepare(program, values)
            if program.gated or t & (world.novelty_every - 1) == 0:
                excess = maximum(square_root(gate(program, values, work.changes)) - world.familiar, 0.0)
            for part in range(2):
                coefficients = scoring.coefficients[member] if part else world.members[member]
                add_up(
                    scoring.sums if part else program.sums,
                    coefficients,
                    values,
                    work.totals if part else work.changes,
                )

            # Whether the step before terminated the episode shows in the state that it led to.
            if t:
                ends = clip(0.5 + 0.25 * load(work.totals, TERMINATION, 0), 0.0, 1.0)
                final = clip(
                    load(work.totals, FINAL_REWARD, 0), scoring.reward_range[2], scoring.reward_range[3]
                )
                wins = clip(0.5 + 0.25 * load(work.totals, PRIZE, 0), 0.0, 1.0)
                reward += wins * (scoring.reward_range[4] - reward)
                gained += alive * (reward + ends * (final - reward))
                alive *= (1.0 - ends) * (1.0 - wins)
                rate += alive * jump
            length += alive
            novelty += alive * excess / (excess + 4.0)
            if scoring.limited:
                breach += alive * breach_of(scoring, values)
            if len(record):
                at = (s * horizon + t) * LANES
                for i in range(features + count):
                    store(
                        record,
                        i,
                        at,
                        load(values, 1 + i, 0) if i < features else load(codes, i - features, 0),
                    )
                store(record, len(record) - 1, at, 0.0)
                if t:
                    store(record, len(record) - 1, at - LANES, alive)
            elif least(0.0 - alive) == 0.0:
                break
            else:
                reward = reward_of(scoring, values, codes, work.totals)
            carry_rates(program, values, work.changes)
            move(program, values, work.changes)
            shock = world.shocks[(draws[s, 1] - t - 1) & (len(world.shocks) - 1)]
            for i in range(features):
                if world.sensors[JOLT, i]:
                    store(values, 1 + i, 0, load(values, 1 + i, 0) + world.sensors[JOLT, i] * shock[i])
        store(result, RETURN, 0, load(result, RETURN, 0) + gained)
        store(result, NOVELTY, 0, load(result, NOVELTY, 0) + novelty)
        store(result, LENGTH, 0, load(result, LENGTH, 0) + length)
        store(result, ACTION_RATE, 0, load(result, ACTION_RATE, 0) + rate)
        store(result, BREACH, 0, load(result, BREACH, 0) + breach)
