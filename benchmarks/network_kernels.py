"""One training step of a small network in our kernels, beside the same arithmetic in JAX and in torch, on one core.

python -m benchmarks.network_kernels

A step is a pass forwards, a pass back and Adam, for a squared error. JAX runs all its steps in one compiled loop.
"""

import time

import numpy as np

from benchmarks import rows
from benchmarks.peers import use_one_core
from fewtrial.models.network import Batch, Network

STEPS, RATE = 2000, 1e-3
# Inputs, hidden units, outputs, members, and samples for each member.
SHAPES = {
    "A model": (12, 96, 20, 3, 128),
    "The largest model": (32, 96, 48, 3, 128),
    "An actor": (8, 40, 4, 1, 768),
}


def ours(network, x, y):
    batch = Batch(network.copy(), x.shape[0] * x.shape[1] // 64)
    batch.inputs[:], wanted = (
        np.ascontiguousarray(each.reshape(len(batch.units), 64, -1).mT) for each in (x, y)
    )

    def run():
        for _ in range(STEPS):
            batch.by_outputs[:] = batch.forward() - wanted
            batch.learn(RATE)

    return run


def loss(layers, x, y, clip):
    for k, (bias, weights) in enumerate(layers):
        x = x @ weights + bias
        x = x if k == 2 else clip(x + 0.5, 0, 1) ** 2 / 2 + clip(x - 0.5, 0, None)
    return ((x - y) ** 2).sum() / 2


def layers_of(network):
    return [(each[:, None, :, 0].copy(), each[..., 1:].mT.copy()) for each in network.layers()]


def in_jax(network, x, y):
    import jax
    import optax

    adam, layers = optax.adam(RATE), layers_of(network)

    def step(_, carried):
        changes, moments = adam.update(jax.grad(loss)(carried[0], x, y, jax.numpy.clip), carried[1])
        return optax.apply_updates(carried[0], changes), moments

    loop = jax.jit(lambda start: jax.lax.fori_loop(0, STEPS, step, (start, adam.init(start))))
    return lambda: jax.block_until_ready(loop(layers))


def in_torch(network, x, y):
    import torch

    torch.set_num_threads(1)
    layers = [[torch.tensor(each, requires_grad=True) for each in pair] for pair in layers_of(network)]
    adam = torch.optim.Adam([each for pair in layers for each in pair], RATE, fused=True)
    x, y = torch.tensor(x), torch.tensor(y)

    def run():
        for _ in range(STEPS):
            adam.zero_grad()
            loss(layers, x, y, torch.clamp).backward()
            adam.step()

    return run


def microseconds(run):
    run()
    start = time.process_time()
    run()
    return 1e6 * (time.process_time() - start) / STEPS


def main():
    use_one_core()
    rng = np.random.default_rng(0)
    rows.print_header("µs a step", "Ours", "JAX", "torch", "The faster peer over ours")
    for name, (inputs, hidden, outputs, members, samples) in SHAPES.items():
        network = Network.new(inputs, hidden, outputs, rng, members)
        x, y = (rng.standard_normal((members, samples, size), np.float32) for size in (inputs, outputs))
        own, *peers = (microseconds(each(network, x, y)) for each in (ours, in_jax, in_torch))
        rows.print_row(name, own, *peers, min(peers) / own)


if __name__ == "__main__":
    main()
