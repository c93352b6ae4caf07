"""Random processes, each fitted from one log and then run on the true plant: models, verdicts and margins.

    python -m benchmarks.verdicts [--seeds 1000 1150] [--each]

A third each of the logs are a rich test, one step, and feedback without dither. One process in ten has a hidden
velocity, and one in ten a goal that its actuator cannot hold. The baseline is two lags and a dead time, fitted by
simulation error, under a PI by SIMC's rules.
"""

import argparse
import time
import warnings
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import cont2discrete, lfilter

import fewtrial as ft
from benchmarks.loop_plants import Loop, Plant, lags
from benchmarks.loop_references import PID

LOGS = ("rich test", "one step", "feedback")


class Case(NamedTuple):
    loop: Loop
    kind: str  # "lags", "hidden velocity" or "out of reach"
    log: str
    pace: float  # the lags and the dead time together
    span: float  # how far the measurement moves in a test
    goal: float


def case(seed):
    rng = np.random.default_rng(seed)
    kind = {3: "hidden velocity", 7: "out of reach"}.get(seed % 10, "lags")
    slow, gain = (
        np.exp(rng.uniform(np.log(5), np.log(80))),
        np.exp(rng.uniform(-2, 2)) * rng.choice([1, 1, 1, -1]),
    )
    times = [slow, *(slow * rng.uniform(0.05, 0.7, rng.integers(3)))]
    dead = int(min(slow * rng.uniform(0, 1.2) ** 2, 45))
    pace = sum(times) + dead
    path = (
        lags(gain / pace, *times[1:], max(slow / 4, 2), dead=dead, integrating=True)
        if kind == "hidden velocity"
        else lags(gain, *times, dead=dead)
    )
    span, level = 40 * abs(gain), rng.uniform(-100, 300)
    loop = Loop(
        (path,),
        level,
        (),
        span * np.exp(rng.uniform(np.log(0.001), np.log(0.02))),
        span * rng.uniform(0.001, 0.015),
    )
    return Case(
        loop,
        kind,
        LOGS[seed % 3],
        pace,
        span,
        level + gain * (rng.uniform(60, 80) if kind == "out of reach" else rng.uniform(10, 25)),
    )


def simc(gain, slow, dead):
    return [[[slow / (2 * gain * dead), min(slow, 8 * dead), 0, 0, 1]]]


def recorded(each, seed):
    rng, (path,) = np.random.default_rng([seed, 1]), each.loop.paths
    plant, rows, gain = Plant(each.loop, rng), [], path.numerator[0]
    steps = int(
        {
            "rich test": max(25 * each.pace, 500),
            "one step": 5 * each.pace + 30,
            "feedback": 15 * each.pace + 100,
        }[each.log]
    )
    levels, holds = rng.uniform(15, 85, steps), np.cumsum(rng.uniform(0.3, 2, steps) * each.pace)
    integrating = each.kind == "hidden velocity"
    pi = PID(simc(gain * 1e6, 1e6, each.pace) if integrating else simc(gain, each.pace / 2, each.pace * 0.75))
    for t in range(steps):
        y = plant.sense()
        if each.log == "feedback":
            action = pi(
                y,
                each.loop.level
                + np.sign(gain) * each.span * (0, 0.7, 0.2)[np.searchsorted([10, steps / 2], t)],
            )
        else:
            action = np.full(
                (1, 1), levels[np.searchsorted(holds, t)] if each.log == "rich test" else 50 + 30 * (t >= 10)
            )
        rows.append((t, y.item(), action.item()))
        plant.step(action)
    return dict(zip(("time", "y", "u"), np.array(rows).T, strict=True))


def is_held(each, act):
    """Within 3% of the test's span, besides the sensor's faults, throughout the last quarter of a long run."""
    plant, errors = Plant(each.loop, np.random.default_rng(0)), []
    for _ in range(int(40 * each.pace) + 200):
        plant.step(np.reshape(act(plant.sense()), (1, 1)))
        errors.append(abs(plant.true.item() - each.goal))
    return max(errors[-len(errors) // 4 :]) < 0.03 * each.span + 2 * each.loop.noise + each.loop.count


def baseline(each, log):
    def response(x):
        b, a, _ = cont2discrete(([1.0], np.polymul([np.exp(x[0]), 1], [np.exp(x[1]), 1])), 1.0)
        rise = lfilter(b[0], a, np.interp(log["time"] - abs(x[2]), log["time"], log["u"] - 50, left=0))
        design = np.c_[rise, np.ones(len(rise))]
        solution = np.linalg.lstsq(design, log["y"])[0]
        return design @ solution - log["y"], solution[0]

    starts = [[np.log(len(log["y"]) / 20), 1, dead] for dead in (1, 10, 30)]
    x = min(
        (
            least_squares(lambda x: response(x)[0], start, bounds=([-2, -2, 0], [9, 9, 100]))
            for start in starts
        ),
        key=lambda fit: fit.cost,
    ).x
    fast, slow = np.sort(np.exp(x[:2]))
    pi = PID(simc(response(x)[1], slow + fast / 2, x[2] + fast / 2 + 0.5))
    return is_held(each, lambda y: pi(y, each.goal))


def step_figures(response):
    """The steady gain, and the time to 63% of it."""
    shares = np.maximum.accumulate(response / response[-1])
    return np.array([response[-1], np.interp(0.632, shares, np.arange(len(shares)))])


def model_errors(each, model):
    steps, plant, true = int(20 * each.pace), Plant(each.loop, None), [0.0]
    for _ in range(steps):
        plant.step(np.full((1, 1), 70.0))
        true.append(plant.true.item() - each.loop.level)
    inputs = np.r_[np.full(steps, 50.0), np.full(steps + 1, 70.0)]
    predicted = model.simulate([[each.loop.level]], inputs).mean[steps - 1 :, 0]
    return np.abs(step_figures(predicted - predicted[0]) / step_figures(np.array(true)) - 1).max()


def true_margins(each, agent):
    """The gain and delay margins of the controller's measured frequency response against the true plant's."""
    controller, steps, answer = agent.controller(screened=False), 2**13, []
    nudge, y = 1e-3 * each.span, each.goal
    for t in range(steps):  # its answer to a pulse, with the pulse's lasting part taken out by differences
        answer.append(controller.act([y + nudge * (t == 1)]).item())
    z = np.exp(1j * np.linspace(0, np.pi, 4 * steps + 1)[1:])
    change = np.diff(answer) * (np.arange(steps - 1) < 30 * each.pace + 100)
    control = np.fft.rfft(change, 8 * steps)[1:] / nudge / (1 - 1 / z)
    (path,) = each.loop.paths
    b, a, _ = cont2discrete((path.numerator, path.denominator), 1.0)
    loop = -control * np.polyval(b[0], z) / np.polyval(a, z) * z**-path.dead
    across = (np.diff(np.sign(loop.imag)) != 0) & (loop.real[1:] < 0) & (np.abs(loop[1:]) < 1)
    unit = np.diff(np.abs(loop) > 1)
    return 1 / np.abs(loop[1:][across]).max(initial=-loop[-1].real), (
        (np.angle(loop[1:][unit]) + np.pi) / np.angle(z[1:][unit])
    ).min(initial=np.inf)


def run(seed):
    each, started = case(seed), time.process_time()
    log = recorded(each, seed)
    row = {
        "seed": seed,
        "kind": each.kind,
        "log": each.log,
        "baseline": baseline(each, log),
        "held": False,
        "passed": False,
    }
    try:
        started = time.process_time()
        agent, report = ft.fit(
            log, state="y", action="u", period=1, goal={"y": each.goal}, limits={"u": (0, 100)}, seed=seed
        )
    except ValueError as refusal:
        return row | {"why": str(refusal)}
    controller = agent.controller()
    row |= {
        "seconds": time.process_time() - started,
        "held": is_held(each, lambda y: controller.act(y[0])),
        "passed": report.goal_held,
    }
    row |= {"why": " ".join(report.verdict.reasons)}
    if each.kind == "lags":
        row["diverged"] = (
            not np.abs(
                agent.model().simulate([[each.goal]], np.repeat([0, 100, 50.0], 3000)).mean - each.goal
            ).max()
            < 10 * each.span
        )
    if each.kind == "lags" and row["held"]:
        stated, true = agent.margins(), true_margins(each, agent)
        row["gain margin"] = true[0]
        if each.log == "rich test":
            row |= {
                "model": model_errors(each, agent.model()),
                "margins": np.abs(np.divide([stated.gain_high, stated.delay], true) - 1).max(),
            }
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs=2, default=(1000, 1150), metavar=("FIRST", "END"))
    parser.add_argument(
        "--each", action="store_true", help="list the processes that were not held and passed"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = [run(seed) for seed in range(*options.seeds)]
    for row in rows if options.each else ():
        if (
            not row["held"] == row["passed"] == (row["kind"] != "out of reach")
            or max(row.get("model", 0) / 0.1, row.get("margins", 0) / 0.3) > 1
        ):
            print(
                {
                    name: round(float(value), 2) if isinstance(value, float) else str(value)[:150]
                    for name, value in row.items()
                }
            )

    def column(name):
        return np.array([row[name] for row in rows if name in row])

    held, passed, possible = column("held"), column("passed"), column("kind") != "out of reach"
    print(
        f"Really held: {held[possible].sum()} of {possible.sum()} that can be; "
        f"the baseline holds {column('baseline')[possible].sum()}."
    )
    print(
        f"Passed but not held: {(passed & ~held).sum()} of {len(rows)}. "
        f"Held but not passed: {(held & ~passed).sum()} of {held.sum()}."
    )
    print(f"Models of stable plants that diverge: {column('diverged').sum()} of {len(column('diverged'))}.")
    for title, name, bounds in (
        ("Steady gain and 63% time", "model", (0.1, 0.05)),
        ("Gain and delay margins", "margins", (0.3, 0.15)),
    ):
        shares = ", ".join(f"within {bound:.0%} in {(column(name) < bound).sum()}" for bound in bounds)
        print(f"{title}, from {len(column(name))} rich logs: {shares}.")
    print(
        "True gain margins: least {:.2f}, lowest tenth {:.2f}, median {:.2f}.".format(
            *np.quantile(column("gain margin"), [0, 0.1, 0.5])
        )
    )
    print(f"CPU seconds for a fit with its verdict: median {np.median(column('seconds')):.2f}.")


if __name__ == "__main__":
    main()
