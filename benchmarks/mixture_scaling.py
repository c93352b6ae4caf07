"""How the mixture's cost grows with columns, components and rows.

python -m benchmarks.mixture_scaling
"""

import resource

import numpy as np

import fewtrial as ft
from benchmarks.mixture import rmse, seconds, surface


def cost(columns, components):
    """Microseconds to learn and to predict a row, once the mixture is full."""
    random = np.random.default_rng(1000)
    X = random.uniform(-1, 1, (2 * components + 2000, columns - 1))
    y = np.sin(3 * X[:, 0]) + 0.05 * random.normal(size=len(X))
    model = ft.IGMNRegressor(components, width=None if columns > 2 else 0.3 / components)
    model.fit(X[:-2000], y[:-2000])
    while model.n_components_ < components:
        more = random.uniform(-1, 1, X.shape)
        model.partial_fit(more, np.sin(3 * more[:, 0]) + 0.05 * random.normal(size=len(X)))
    learn = seconds(lambda: model.partial_fit(X[-2000:], y[-2000:]), 1)
    return learn / 2000 * 1e6, seconds(lambda: model.predict(X[-2000:]), 1) / 2000 * 1e6


def long_stream(chunks=100, size=100_000):
    model, (queries, truth) = ft.IGMNRegressor(), surface(10_000, 2001)
    print("| Rows | µs a row | Peak memory, MB | RMSE | Least eigenvalue |")
    for chunk in range(1, chunks + 1):
        rows = surface(size, chunk)
        spent = seconds(lambda rows=rows: model.partial_fit(*rows), 1)
        if chunk in (2, 10, chunks):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            error, least = rmse(model.predict(queries), truth), np.linalg.eigvalsh(model.covariances_).min()
            print(f"| {chunk * size:,} | {spent / size * 1e6:.2f} | {peak:.0f} | {error:.4f} | {least:.1e} |")


def main():
    cost(2, 10)  # compiles
    long_stream()
    counts = (10, 200, 2000)
    print("\nµs a row to learn / to predict\n| Columns |", *(f"{count} components |" for count in counts))
    for columns in (2, 10, 50):
        print(f"| {columns} |", *("{:.2f} / {:.2f} |".format(*cost(columns, count)) for count in counts))


if __name__ == "__main__":
    main()
