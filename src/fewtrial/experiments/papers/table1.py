"""Table 1 and Figure 2 of Unemi (1992): IBRL3 on the cart-pole, for three cases and nine values of rho."""

import functools
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

import fewtrial as ft
from fewtrial.experiments.papers import Reproduction
from fewtrial.experiments.papers.balancing import MAX_TRIALS, trials_to_balance
from fewtrial.experiments.runner import Runner
from fewtrial.experiments.statistics import mean_and_error
from fewtrial.experiments.tables import text_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RHOS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
PAPER_RUNS = 100
# For each measure and case: the means, then the standard deviations, at each rho.
# The scan is blurred at one deviation, read here as 56.83.
PAPER = {
    "trials": {
        1: (
            (53.88, 42.43, 46.54, 48.00, 49.20, 44.88, 49.93, 51.89, 51.01),
            (52.42, 26.54, 33.67, 40.63, 37.06, 32.30, 34.54, 37.89, 35.29),
        ),
        2: (
            (68.97, 47.73, 50.16, 55.75, 57.39, 61.58, 57.53, 59.35, 54.73),
            (53.94, 31.07, 38.00, 44.82, 49.77, 49.25, 41.42, 45.44, 42.92),
        ),
        3: (
            (83.38, 63.17, 58.03, 64.19, 61.83, 57.43, 66.17, 65.40, 70.14),
            (69.32, 56.83, 53.72, 52.94, 42.80, 34.95, 47.40, 53.89, 46.94),
        ),
    },
    "instances": {
        1: (
            (414.56, 311.17, 253.22, 198.40, 176.53, 155.65, 143.29, 127.86, 118.09),
            (146.85, 87.22, 124.13, 42.35, 46.08, 36.73, 27.16, 26.66, 22.85),
        ),
        2: (
            (458.58, 277.58, 225.84, 183.88, 155.91, 133.28, 121.05, 110.29, 95.23),
            (177.24, 72.32, 83.66, 60.52, 41.09, 30.98, 28.10, 26.85, 20.03),
        ),
        3: (
            (418.12, 274.68, 221.84, 180.97, 148.69, 133.61, 122.68, 109.23, 98.96),
            (109.75, 82.67, 100.52, 47.57, 30.61, 29.36, 30.33, 21.93, 20.69),
        ),
    },
}


def reproduce(runner: Runner, runs: int = PAPER_RUNS, seed: int = 0) -> Reproduction:
    """Run each of the 27 cells `runs` times. No two runs share a seed, so the cells are independent."""
    grid = [(case, rho) for case in (1, 2, 3) for rho in RHOS]
    jobs = [
        {"case": case, "rho": rho, "seed": (seed + run) * len(grid) + index}
        for index, (case, rho) in enumerate(grid)
        for run in range(runs)
    ]
    results = runner.results(one_run, jobs, batch=20)
    cells = [_cell(case, rho, results[i * runs : (i + 1) * runs]) for i, (case, rho) in enumerate(grid)]
    ratios = {name: float(np.mean([cell[name] / cell[f"paper_{name}"] for cell in cells])) for name in PAPER}
    capped = sum(cell["capped"] for cell in cells)
    data = {"runs": runs, "seed": seed, "cells": cells, "ratios": ratios, "capped": capped}
    return Reproduction(data, _text(data), functools.partial(_draw_figure_2, cells))


def one_run(case: int, rho: float, seed: int) -> dict[str, Any]:
    """Trials until one lasts 10,000 steps, and the instances with which that trial began.

    The paper's memory changes only when a trial fails, so the last trial adds nothing to its count.
    """
    env = gym.make("fewtrial/CartPoleBalance-v0", case=case)
    agent = ft.IBRL3(env.observation_space, env.action_space, rho=rho, seed=seed)
    instances = 0

    def count() -> None:
        nonlocal instances
        instances = agent.n_instances

    trials, balanced = trials_to_balance(agent, env, seed, after_failure=count)
    return {"trials": trials, "instances": instances, "capped": not balanced}


def _cell(case: int, rho: float, results: list[dict[str, Any]]) -> dict[str, Any]:
    cell: dict[str, Any] = {"case": case, "rho": rho, "capped": sum(run["capped"] for run in results)}
    for name, published in PAPER.items():
        values = [run[name] for run in results]
        cell[name], cell[f"{name}_error"] = mean_and_error(values)
        cell[f"{name}_min"], cell[f"{name}_max"] = min(values), max(values)
        mean, deviation = (column[RHOS.index(rho)] for column in published[case])
        cell[f"paper_{name}"], cell[f"paper_{name}_error"] = mean, deviation / PAPER_RUNS**0.5
    return cell


def _text(data: dict[str, Any]) -> str:
    columns = ("trials", "paper_trials", "instances", "paper_instances")
    rows = [
        [cell["case"], cell["rho"], *(f"{cell[name]:.1f} ± {cell[f'{name}_error']:4.1f}" for name in columns)]
        for cell in data["cells"]
    ]
    ratios = data["ratios"]
    return "\n\n".join(
        [
            f"IBRL3 until a trial lasts 10,000 steps: mean ± standard error of {data['runs']} runs.",
            text_table(["Case", "rho", "Trials", "Paper", "Instances", "Paper"], rows, labels=2),
            f"Ours / the paper's, averaged over the cells: trials {ratios['trials']:.3f}, "
            f"instances {ratios['instances']:.3f}.\nRuns stopped at {MAX_TRIALS:,} trials: {data['capped']}.",
        ]
    )


def _draw_figure_2(cells: list[dict[str, Any]], figure: "Figure") -> None:
    for axes, name in zip(figure.subplots(1, 2), PAPER, strict=True):
        for case in (1, 2, 3):
            ours, errors, published = (
                [cell[column] for cell in cells if cell["case"] == case]
                for column in (name, f"{name}_error", f"paper_{name}")
            )
            color = f"C{case - 1}"
            axes.errorbar(RHOS, ours, errors, color=color, marker="o", markersize=4, label=f"case {case}")
            axes.plot(RHOS, published, color=color, linestyle=":", label=f"case {case}, paper")
        axes.set(xlabel="rho", ylabel=f"mean {name}", ylim=(0, None))
    axes.legend(ncols=2, frameon=False)
