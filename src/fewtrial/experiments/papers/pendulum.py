"""Figure 1 of Engedy and Horváth (2012): IGMNQ swings up a pendulum whose speed is hidden."""

import functools
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

import fewtrial as ft
from fewtrial.experiments.agents import make_agent
from fewtrial.experiments.papers import Reproduction
from fewtrial.experiments.runner import Runner
from fewtrial.experiments.statistics import mean_and_error
from fewtrial.experiments.tables import text_table
from fewtrial.kernels.compiler.jit import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EPISODES, WINDOW, LAST, UPRIGHT = 300, 10, 50, 100
PAPER = {"episode": 70, "components": 195}
# Label: whether the speed is visible, and the agent's settings.
VARIANTS: dict[str, tuple[bool, dict[str, Any]]] = {
    "no memory": (False, {}),
    "History": (False, {"memory": "history"}),
    "Reservoir": (False, {"memory": "reservoir"}),
    "full state": (True, {}),
    "History, SARSA": (False, {"memory": "history", "rule": "sarsa"}),
    "History, paper's preset": (False, {"memory": "history", "preset": "paper"}),
    "Reservoir, paper's preset": (False, {"memory": "reservoir", "preset": "paper"}),
    "History, paper's one-step rule": (False, {"memory": "history", "preset": "paper", "interval": 1}),
}


def reproduce(runner: Runner, runs: int = 10, seed: int = 0) -> Reproduction:
    """Train each variant for 300 episodes, `runs` times. The variants share their seeds."""
    jobs = [
        {"observe_velocity": visible, "settings": settings, "seed": seed + run}
        for visible, settings in VARIANTS.values()
        for run in range(runs)
    ]
    results = runner.results(one_run, jobs)
    rows = [_row(label, results[i * runs : (i + 1) * runs]) for i, label in enumerate(VARIANTS)]
    data = {"runs": runs, "seed": seed, "variants": rows, "paper": PAPER}
    return Reproduction(data, _text(data), functools.partial(_draw_figure_1, rows))


def one_run(observe_velocity: bool, settings: dict[str, Any], seed: int) -> dict[str, Any]:
    """The return of each training episode, exploration included, and the components after it."""
    env = gym.make("fewtrial/PendulumSwingUp-v0", observe_velocity=observe_velocity)
    agent: Any = make_agent("igmn-q", env, {"angles": [0], **settings}, seed)
    components: list[int] = []
    count = [lambda *_: components.append(agent.n_components)]
    report = ft.train(agent, env, episodes=EPISODES, seed=seed, callbacks=count)
    return {"returns": report.returns, "components": components}


def running_mean(returns: Array) -> Array:
    """Along the last axis, the mean of each episode and the nine before it, from the tenth on."""
    return np.lib.stride_tricks.sliding_window_view(returns, WINDOW, axis=-1).mean(-1)


def _row(label: str, results: list[dict[str, Any]]) -> dict[str, Any]:
    returns, components = (np.array([run[key] for run in results]) for key in ("returns", "components"))
    smooth = running_mean(returns)
    reached = np.flatnonzero(smooth.mean(0) >= UPRIGHT)
    final, error = mean_and_error(returns[:, -LAST:].mean(1))
    low, high = np.percentile(smooth, [10, 90], axis=0)
    return {
        "variant": label,
        "episode": int(reached[0]) + WINDOW if len(reached) else None,
        "final_return": final,
        "final_return_error": error,
        "components": float(components[:, -1].mean()),
        "curve": {"mean": smooth.mean(0).tolist(), "low": low.tolist(), "high": high.tolist()},
        "component_curve": components.mean(0).tolist(),
    }


def _text(data: dict[str, Any]) -> str:
    rows = [
        [
            row["variant"],
            row["episode"] or "never",
            f"{row['final_return']:.1f} ± {row['final_return_error']:.1f}",
            f"{row['components']:.0f}",
        ]
        for row in data["variants"]
    ]
    rows.append(["the paper", f"about {PAPER['episode']}", "", PAPER["components"]])
    heading = ["Variant", f"Return {UPRIGHT} by episode", f"Return of the last {LAST}", "Components"]
    return "\n\n".join(
        [
            f"IGMNQ swings up for {EPISODES} episodes: mean ± standard error of {data['runs']} runs.",
            text_table(heading, rows),
            f"Returns include exploration. An episode's figure is the mean of the last {WINDOW}.",
        ]
    )


def _draw_figure_1(rows: list[dict[str, Any]], figure: "Figure") -> None:
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    episodes = np.arange(1, EPISODES + 1)
    for number, row in enumerate(rows):
        style, curve = {"color": f"C{number}", "linewidth": 1.2}, row["curve"]
        left.plot(episodes[WINDOW - 1 :], curve["mean"], label=row["variant"], **style)
        left.fill_between(
            episodes[WINDOW - 1 :], curve["low"], curve["high"], color=f"C{number}", alpha=0.12, lw=0
        )
        right.plot(episodes, row["component_curve"], **style)
    right.plot(EPISODES, PAPER["components"], "kD", label="the paper")
    left.set(xlabel="episode", ylabel="return: mean, and 10% to 90% of runs")
    right.set(xlabel="episode", ylabel="components", ylim=(0, None))
    figure.legend(loc="outside lower center", ncols=5, fontsize="small", frameon=False)
