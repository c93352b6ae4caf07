"""The speed table's rows for the mixture, read from the tables that its own benchmarks print."""

import contextlib
import io

import fewtrial as ft
from benchmarks import mixture, mixture_streams
from benchmarks.speed_table import Peer, Row

# For each row of `mixture.compare`: the work, its unit, the peer, the floor and the goal.
_MEASURES = {
    "fit, ms": ("one pass", "ms", "scikit-learn's EM", 1 / 40, 1 / 300),
    "test RMSE": ("test error", "RMSE", "scikit-learn's EM", 1.5, 1.1),
    "one prediction, µs": ("predict_one", "µs", "gmr", 1 / 500, 1 / 3000),
    "predict, µs a row": ("predict", "µs a row", "gmr", 1 / 3, 1 / 15),
}


def _printed(function, *arguments):
    """The cells of each table row that a benchmark prints, by the row's first cell."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        function(*arguments)
    lines = [line.strip("| ").split(" | ") for line in output.getvalue().splitlines() if line.startswith("|")]
    return {name: cells for name, *cells in lines}


def batches():
    """The floors and goals are set for the first workload, with 200 components."""
    for make, components in ((mixture.surface, 200), (mixture.friedman, 50)):
        printed = _printed(mixture.compare, make, components)
        for key, (work, unit, peer, *bounds) in _MEASURES.items():
            ours, theirs = map(float, printed[key][:2])
            label = f"Mixture of {components} on {make.__name__}, {work}"
            yield Row(label, ours, unit, Peer(peer, theirs), *(bounds if make is mixture.surface else ()))
    model, costs = ft.IGMNRegressor(200), []
    for rows in (20_000, 200_000):
        data = mixture.surface(rows, 1001)
        costs.append(mixture.seconds(lambda data=data: model.fit(*data), 3) / rows * 1e6)
    yield Row(
        "Mixture of 200, one pass over 200,000 rows", costs[1], "µs a row", Peer("20,000 rows", costs[0])
    )


def streams():
    mixture_streams.stream(ft.IGMNRegressor(), *mixture_streams.simulate("Pendulum-v1", 10))
    for task in ("Pendulum-v1", "CartPole-v1", "Acrobot-v1"):
        cells = _printed(mixture_streams.compare, task, *mixture_streams.simulate(task))[task]
        best = f"river's {cells.pop(2)}"
        error, cost, their_error, their_cost = map(float, cells)
        yield Row(f"Streaming {task}, error", error, "RMSE", Peer(best, their_error), 1, 1 / 2)
        yield Row(f"Streaming {task}, time", cost, "µs a row", Peer(best, their_cost), goal=1 / 20)
