"""Table 2 of Unemi (1992): trials that BOXES, AHC, CART and IBRL3 need on the cart-pole, and the Planner."""

import functools
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from fewtrial.experiments.agents import AGENTS, make_agent
from fewtrial.experiments.papers import Reproduction
from fewtrial.experiments.papers.balancing import MAX_TRIALS, trials_to_balance
from fewtrial.experiments.runner import Runner
from fewtrial.experiments.statistics import mean_and_error
from fewtrial.experiments.tables import text_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CASES = (1, 2, 3)
# Mean trials as printed. Those of the baselines are Sammut's, from five runs; IBRL3's case 3 is in Table 1.
PAPER = {
    "boxes": {1: "225", 2: "837"},
    "ahc": {1: "90", 2: "2562"},
    "cart": {1: "13", 2: ">58"},
    "ibrl3": {1: "42.43", 2: "47.73", 3: "63.17"},
    "planner": {},
}
_PLANNER_TRIALS = 100  # each of its trials takes far more computing than the others'


def reproduce(
    runner: Runner, runs: int = 100, seed: int = 0, agents: tuple[str, ...] = tuple(PAPER)
) -> Reproduction:
    """Run each agent, with its default settings, `runs` times in each case."""
    grid = [(agent, case) for agent in agents for case in CASES]
    jobs = [
        {"agent": agent, "case": case, "seed": (seed + run) * len(CASES) + case - 1, "cap": _cap(agent)}
        for agent, case in grid
        for run in range(runs)
    ]
    results = runner.results(one_run, jobs, batch=5)
    cells = [_cell(*each, results[i * runs : (i + 1) * runs]) for i, each in enumerate(grid)]
    data = {"runs": runs, "seed": seed, "cells": cells, "capped": sum(cell["capped"] for cell in cells)}
    return Reproduction(data, _text(data), functools.partial(_draw, cells))


def one_run(agent: str, case: int, seed: int, cap: int) -> dict[str, Any]:
    """Trials until one lasts 10,000 steps, that one included."""
    env = gym.make("fewtrial/CartPoleBalance-v0", case=case)
    trials, balanced = trials_to_balance(make_agent(agent, env, seed=seed), env, seed, cap)
    return {"trials": trials, "capped": not balanced}


def _cap(agent: str) -> int:
    return _PLANNER_TRIALS if agent == "planner" else MAX_TRIALS


def _cell(agent: str, case: int, results: list[dict[str, Any]]) -> dict[str, Any]:
    trials = [run["trials"] for run in results]
    mean, error = mean_and_error(trials)
    return {
        "agent": AGENTS[agent].public_name,
        "case": case,
        "trials": mean,
        "trials_error": error,
        "trials_median": float(np.median(trials)),
        "paper_trials": PAPER[agent].get(case),
        "cap": _cap(agent),
        "capped": sum(run["capped"] for run in results),
    }


def _text(data: dict[str, Any]) -> str:
    rows = [
        [
            cell["agent"],
            cell["case"],
            f"{'>' * bool(cell['capped'])}{cell['trials']:.1f} ± {cell['trials_error']:.1f}",
            f"{cell['trials_median']:g}",
            cell["paper_trials"] or "",
            f"{cell['capped']} at {cell['cap']:,}" if cell["capped"] else 0,
        ]
        for cell in data["cells"]
    ]
    return "\n\n".join(
        [
            f"Trials until one lasts 10,000 steps: mean ± standard error of {data['runs']} runs.",
            text_table(["Agent", "Case", "Trials", "Median", "Published", "Capped runs"], rows, labels=2),
            "A capped run counts as its cap, so a mean marked > is a lower bound. Boxes and CART are\n"
            "reconstructions, and the published figures for them and AHC are means of five runs.",
        ]
    )


def _draw(cells: list[dict[str, Any]], figure: "Figure") -> None:
    panels = figure.subplots(1, len(CASES), sharey=True)
    for axes, case in zip(panels, CASES, strict=True):
        shown = [cell for cell in cells if cell["case"] == case]
        names, means, errors = ([cell[key] for cell in shown] for key in ("agent", "trials", "trials_error"))
        published = [float((cell["paper_trials"] or "nan").lstrip(">")) for cell in shown]
        axes.bar(names, means, yerr=errors, color="C0", label="ours")
        axes.plot(names, published, "D", color="C1", label="published")
        axes.set(title=f"case {case}", yscale="log")
    panels[0].set(ylabel="mean trials", ylim=(1, None))
    panels[-1].legend(frameon=False)
