"""The Planner's model and policy in plain NumPy and double precision, as the kernels' docstrings describe them."""

import numpy as np

GATES = 3


def valve(value, bend):
    return (value + bend) / (1 + bend * value) if bend else value


def next_state(equations, member, state, history):
    """`history` has the inputs of each step so far, the present ones last."""
    taps = [valve(history[-1 - delay][which], bend) for which, delay, bend in equations.taps]
    clipped = np.r_[np.clip(state, *equations.box), taps]
    knees = [np.clip((clipped[j] - middle) / width, -1, 1) for j, middle, width in equations.saturations]
    coverage = equations.frame.coverage
    offsets = state[: coverage.means.shape[1]] - coverage.means
    squares = np.einsum("ki,kij,kj->k", offsets, np.linalg.inv(coverage.covariances), offsets)
    closeness = (1 + squares / offsets.shape[1]) ** -2.0
    variables = np.r_[clipped, knees, closeness / closeness.sum()]

    changes = np.zeros(len(equations.channels))
    for (channel, term), coefficient in zip(equations.entries, equations.members[member], strict=True):
        is_linear = len(term) == 1 and term[0] < len(state)
        changes[channel] += coefficient * (state[term[0]] if is_linear else variables[list(term)].prod())
    for channel, (kind, of, unit) in enumerate(equations.hidden, len(equations.frame.channels)):
        if kind == "rate":
            changes[of] += unit * (state[equations.channels[channel, 0]] + changes[channel])
    following = state.copy()
    for (i, j), change in zip(equations.channels, changes, strict=True):
        if j < 0:
            following[i] = np.clip(state[i] + change, *equations.stops[:, i])
        else:
            angle = np.arctan2(state[j], state[i]) + change
            following[i], following[j] = np.cos(angle), np.sin(angle)
    return following


class PlainPolicy:
    """One variant of a policy. Call it with the features and the codes that were applied at the step before."""

    def __init__(self, policy, codes, variant=0, whole=False):
        self.policy, self.codes, self.variant, self.whole = policy, codes, variant, whole
        self.cells, self.begun = np.eye(policy.cells)[0], False
        first = 1 + policy.inputs
        self.now = self.cells[first : first + codes.size]
        self.earlier = self.cells[first + 2 * codes.size :][: policy.depth * codes.size].reshape(
            -1, codes.size
        )

    def __call__(self, features, applied):
        policy, codes = self.policy, self.codes
        self.cells[1 : 1 + len(features)] = (features - policy.scaling[0]) / policy.scaling[1]
        if not self.begun:
            self._assign(0)
            self.earlier[1:] = self.earlier[:1]
        elif policy.depth:
            self.earlier[:] = [[*map(valve, applied, policy.bends)], *self.earlier[:-1].copy()]
        self.begun = True
        self._assign(1)
        self.now[:] = self._gated() if len(policy.gated) else 0
        self._assign(2)
        result = np.array([*map(valve, np.clip(self.now, -1, 1), -policy.bends)])
        return codes.encode(np.rint(codes.decode(result))) if self.whole else result

    def _assign(self, stage):
        policy = self.policy
        for row in range(*policy.stages[stage : stage + 2]):
            cell, first, last = policy.assignments[row]
            products = self.cells[policy.factors[first:last]].prod(axis=1)
            total = policy.weights[first:last, self.variant] @ products
            self.cells[cell] = np.clip(total, *policy.bounds[row, :, self.variant])

    def _gated(self):
        inputs, codes = self.cells[: 1 + self.policy.inputs], self.codes
        forms = self.policy.gated[:, self.variant].reshape(-1, len(inputs)) @ inputs
        scores = forms[GATES:].reshape(-1, GATES + 1) @ np.r_[1, forms[:GATES] / (1 + np.abs(forms[:GATES]))]
        if not codes.categorical:
            return np.clip(scores, -1, 1)
        winners = [np.argmax(np.r_[0, scores[codes.entries == entry]]) for entry in range(len(codes.low))]
        return codes.encode(codes.low + winners)


def closed_loop(model, decide, start, member, outside, which=0):
    """The standardised features and the codes of each step, under start number `which` of `outside`."""
    equations, frame = model.dynamics, model.dynamics.frame
    state, before = np.split(np.array(start, float), [equations.size])
    (gain, later), rows, codes = outside.strains[which], [], before[: frame.codes]
    asked, history = [before[: frame.codes]] * 200, [before] * 200
    for load, values in zip(outside.loads[which], outside.values[which], strict=True):
        state[outside.columns] = values
        codes = decide(model.coordinates.restore(state[: frame.features]), codes)
        rows.append(np.r_[state[: frame.features], codes])
        asked.append(asked[0] + gain * (codes - asked[0]) + load)
        history.append(np.r_[asked[-1 - int(later)], state[frame.disturbances]])
        state = next_state(equations, member, state, history)
    return np.array(rows)
