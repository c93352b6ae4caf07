"""The networks' kernels, against plain NumPy in double precision."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewtrial.kernels.models.network import add_gradient
from fewtrial.models.network import Batch, Network, Table, drawn, fading


def plain(network, member, x):
    for k, layer in enumerate(network.layers()):
        x = layer[member, :, 0].astype(float) + x @ layer[member, :, 1:].T
        x = x if k == 2 else np.where(x > 0.5, x, np.maximum(x + 0.5, 0) ** 2 / 2)
    return x


def in_rows(blocks):
    return blocks.mT.reshape(-1, blocks.shape[1]).astype(float)


@given(st.integers(1, 30), st.sampled_from([4, 40]), st.integers(1, 9), st.integers(0, 99))
def test_outputs_and_slopes(inputs, hidden, outputs, seed):
    rng = np.random.default_rng(seed)
    batch = Batch(network := Network.new(inputs, hidden, outputs, rng), 2)
    batch.inputs[:], batch.by_outputs[:] = (
        rng.normal(size=batch.inputs.shape),
        rng.normal(size=batch.outputs.shape),
    )
    x, by_outputs = in_rows(batch.inputs), in_rows(batch.by_outputs)
    assert in_rows(batch.forward()) == pytest.approx(plain(network, 0, x), abs=1e-4)

    def score(inputs=x, weights=network.weights):
        return (plain(Network(*list(vars(network).values())[:3], weights), 0, inputs) * by_outputs).sum()

    nudge = 1e-6 * rng.normal(size=x.shape)
    change = (in_rows(batch.backward()) * nudge).sum()
    assert change == pytest.approx((score(x + nudge) - score(x - nudge)) / 2, rel=1e-2, abs=1e-8)
    add_gradient(
        np.array(network.sizes), batch.units, batch.slopes, gradient := np.zeros_like(network.weights[0])
    )
    nudge = 1e-6 * rng.normal(size=gradient.shape)
    truth = (score(weights=network.weights + nudge) - score(weights=network.weights - nudge)) / 2
    assert gradient @ nudge == pytest.approx(truth, rel=1e-2, abs=1e-8)


def test_each_member_learns_a_corner():
    rng = np.random.default_rng(0)
    x, batch = rng.uniform(-2, 2, (1000, 2)), Batch(Network.new(2, 32, 1, rng, members=2), 2)
    table = Table(2, x, y := np.abs(x[:, 0] - x[:, 1]))
    for rate in fading(0.02, 1000):
        rows = table[rng.integers(len(x), size=128)]
        batch.inputs[:] = rows[:, :2]
        batch.by_outputs[:] = batch.forward() - rows[:, 2:]
        batch.learn(rate)
    predicted = batch.network.predict(x)[..., 0]
    assert np.abs(predicted - y).mean(axis=1).max() < 0.03
    assert predicted[1] == pytest.approx(plain(batch.network, 1, x)[:, 0], abs=1e-4)


def test_rows_are_drawn_by_weight():
    rows = drawn(np.array([1.0, 0.0, 3.0]), (20_000,), np.random.default_rng(0))
    assert np.bincount(rows) / len(rows) == pytest.approx([0.25, 0, 0.75], abs=0.01)
