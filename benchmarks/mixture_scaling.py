"""How the mixture's cost grows with columns, components and rows.

python -m benchmarks.mixture_scaling
"""

import resource

import numpy as np

import fewtrial as ft
from benchmarks.mixture import rmse, seconds, surface


def cost(columns, components):
    """Microseconds to learn and to score a row, in a mixture that is full: it has one cluster a component."""
    random = np.random.default_rng(1000)
    centres = random.uniform(size=(components, columns))

    def draw(n):
        return centres[np.arange(n) % components] + 1e-4 * random.normal(size=(n, columns))

    model = ft.IGMN(components, merge=False, min_support=0, width=5e-4).fit(draw(2 * components + 500))
    rows = draw(max(500, 4_000_000 // (columns**2 * components)))
    learn, score = seconds(lambda: model.partial_fit(rows), 1), seconds(lambda: model.score_samples(rows), 1)
    assert model.n_components_ > 0.95 * components
    return learn / len(rows) * 1e6, score / len(rows) * 1e6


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
    long_stream()
    cost(2, 10)  # compiles
    counts = (10, 200, 2000)
    print("\nµs a row to learn / to score\n| Columns |", *(f"{count} components |" for count in counts))
    for columns in (2, 10, 50):
        print(f"| {columns} |", *("{:.2f} / {:.2f} |".format(*cost(columns, count)) for count in counts))


if __name__ == "__main__":
    main()
