"""The mixture beside batch EM and gmr: time, error and coverage. Needs gmr.

python -m benchmarks.mixture
"""

import time

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.mixture import GaussianMixture

import fewtrial as ft


def seconds(work, repeats=5):
    """The median CPU time of a call."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return float(np.median(times))


def rmse(predicted, truth):
    return float(np.sqrt(np.mean((np.asarray(predicted) - truth) ** 2)))


def surface(n, seed):
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (n, 4))
    return X, np.sin(3 * X[:, 0]) * X[:, 1] + X[:, 2] ** 2 - 0.5 * X[:, 3] + 0.05 * random.normal(size=n)


def friedman(n, seed):
    return make_friedman1(n, noise=1.0, random_state=seed)


def compare(make, components):
    from gmr import GMM

    (X, y), (queries, truth) = make(20_000, 1001), make(20_000, 2001)
    model, em = ft.IGMNRegressor(components), GaussianMixture(components, random_state=0)
    fits = seconds(lambda: model.fit(X, y)), seconds(lambda: em.fit(np.column_stack([X, y])), 1)
    peer, inputs = GMM(components, em.weights_, em.means_, em.covariances_), np.arange(X.shape[1])
    table = {
        "fit, ms": 1e3 * np.array(fits),
        "test RMSE": (rmse(model.predict(queries), truth), rmse(peer.predict(inputs, queries)[:, 0], truth)),
        "one prediction, µs": (
            seconds(lambda: [model.predict_one(x) for x in queries]) / len(queries) * 1e6,
            seconds(lambda: [peer.predict(inputs, x[None]) for x in queries[:10]], 3) / 10 * 1e6,
        ),
        "predict, µs a row": (
            seconds(lambda: model.predict(queries)) / len(queries) * 1e6,
            seconds(lambda: peer.predict(inputs, queries), 3) / len(queries) * 1e6,
        ),
    }
    print(f"\n{make.__name__}, {components} components\n| | IGMNRegressor | EM and gmr | Peer / ours |")
    for name, (ours, theirs) in table.items():
        print(f"| {name} | {ours:.4g} | {theirs:.4g} | {theirs / ours:.4g} |")
    one_by_one = seconds(lambda: [model.learn_one(*row) for row in zip(X, y, strict=True)], 1)
    print(f"learn_one: {one_by_one / len(X) * 1e6:.2g} µs")
    errors, coverage = [], []
    for seed in range(1001, 1011):
        mean, std = model.fit(*make(20_000, seed)).predict(queries, return_std=True)
        errors.append(rmse(mean, truth))
        coverage.append(np.mean(abs(truth - mean) < 1.645 * std))
    print(f"10 training sets: RMSE {min(errors):.4g} to {max(errors):.4g}", end=", ")
    print(f"90% interval covers {min(coverage):.1%} to {max(coverage):.1%}")


def main():
    first = seconds(lambda: ft.IGMNRegressor().fit(*surface(9, 0)).predict_one(np.zeros(4)), 1)
    print(f"First fit and prediction, compiling included if the cache is empty: {first:.1f} s")
    compare(surface, 200)
    compare(friedman, 50)


if __name__ == "__main__":
    main()
