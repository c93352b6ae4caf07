"""Draw docs/images/mixture.png: a regressor's components and its predictive band.

python -m benchmarks.mixture_picture
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fewtrial as ft


def main():
    random = np.random.default_rng(1000)
    x = random.uniform(-3, 3, 1500)
    y = np.sin(2 * x) + (0.05 + 0.05 * (x + 3)) * random.normal(size=len(x))
    model, grid = ft.IGMNRegressor(max_components=12).fit(x[:, None], y), np.linspace(-3.5, 3.5, 400)
    mean, std = model.predict(grid[:, None], return_std=True)

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    turn = np.linspace(0, 2 * np.pi, 60)
    for centre, root in zip(model.means_, np.linalg.cholesky(model.covariances_), strict=True):
        left.plot(*(centre[:, None] + 2 * root @ [np.cos(turn), np.sin(turn)]), color="C0", linewidth=1.2)
    right.fill_between(grid, mean - 1.645 * std, mean + 1.645 * std, color="C0", alpha=0.3, linewidth=0)
    right.plot(grid, mean, color="C0")
    for axes, title in ((left, "Components, at two standard deviations"), (right, "Prediction and 90% band")):
        axes.scatter(x, y, s=2, color="0.6", zorder=0)
        axes.set(title=title, xlabel="x", ylim=(-2.2, 2.2))
    left.set_ylabel("y")
    figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "mixture.png", dpi=90)


if __name__ == "__main__":
    main()
