"""`ft.identify` on three real records, beside ARX and SysIdentPy; or its memory on a million simulated rows.

python -m benchmarks.identification FOLDER [--rows ROW ...] [--first-seed N] [--seeds N] [--retune] [--no-peers]
python -m benchmarks.identification memory [--length ROWS]

FOLDER holds cascaded_tanks.csv, DATA_EMPS.mat, DATA_EMPS_PULSES.mat and silverbox.csv.xz, of the collection at
nonlinearbenchmark.org. SysIdentPy is in requirements-simulators.txt. The error is the root-mean-square one of a free
run along the test record. CPU time is that of one fit, which for `ft.identify` includes reading a CSV file and
choosing the structure. The time that the peers' settings took to choose is beside it.
"""

import json
import resource
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.io import loadmat
from scipy.signal import lfilter

import fewtrial as ft
from benchmarks import rows
from benchmarks.identification_peers import PEERS, chosen, fitted, free_run_error

SETTINGS = Path(__file__).parent / "results" / "identification-settings.json"


class Records(NamedTuple):
    train: tuple  # inputs and outputs
    test: tuple
    period: float
    start: int  # how many of the test's outputs are given
    unit: str = "V"
    scale: float = 1.0  # to that unit, from the file's


def tanks(folder):
    table = np.loadtxt(folder / "cascaded_tanks.csv", delimiter=",", skiprows=1, usecols=range(4)).T
    return Records(tuple(table[::2]), tuple(table[1::2]), 4.0, 50)


def emps(folder, every=1):
    files = (loadmat(folder / name) for name in ("DATA_EMPS.mat", "DATA_EMPS_PULSES.mat"))
    train, test = ((file["vir"][::every, 0], file["qm"][::every, 0]) for file in files)
    return Records(train, test, every / 1000, 20, "mm", 1000)


def silverbox(folder):
    """An output already answers to its own row's input, so inputs are moved up by a row."""
    u, y = np.loadtxt(folder / "silverbox.csv.xz", delimiter=",", skiprows=1, usecols=(0, 1)).T
    train, test = ((u[1:][part], y[part]) for part in (slice(40_650, 105_712), slice(100, 40_575)))
    return Records(train, test, 1 / 610.35, 50, "mV", 1000)


RECORDS = {"tanks": tanks, "emps": emps, "emps-200": partial(emps, every=5), "silverbox": silverbox}


def write_log(path, u, y, period):
    pl.DataFrame({"time": period * np.arange(len(u)), "u": u, "y": y}).write_csv(path)


def identified(path, seed):
    identify = ft.identify  # its import is not timed
    with rows.Clock().running() as clock:
        model = identify(path, state="y", action="u", time="time", seed=seed)
    return model, clock


def simulated(model, period, known, inputs):
    """The other outputs at the log's own rows, whatever period the model has chosen."""
    stride, last = model.period / period, len(known) - 1
    if np.isclose(stride, 1):
        return model.simulate(known[:, None], inputs[:, None]).mean[:, 0]
    before, after = int(last / stride + 1e-6), int(np.ceil((len(inputs) - 1 - last) / stride))
    edges = last + stride * np.arange(-before, after + 2)  # the model's steps, in rows of the log
    past = np.interp(edges[: before + 1], np.arange(len(known)), known)
    held = np.pad(inputs, (0, int(2 * stride) + 2), "edge")
    means = np.diff(np.interp(edges, np.arange(len(held) + 1), np.r_[0, held.cumsum()])) / stride
    outputs = model.simulate(past[:, None], means[:, None]).mean[:, 0]
    return np.interp(np.arange(last + 1, len(inputs)), edges[before:-1], np.r_[known[-1], outputs])


def measure_ours(name, records, seeds):
    results, notes = [], set()
    with tempfile.TemporaryDirectory() as folder:
        write_log(path := Path(folder, "log.csv"), *records.train, records.period)
        for seed in seeds:
            try:
                model, clock = identified(path, seed)
            except ValueError as refusal:
                results.append([np.inf, np.nan, np.nan])
                notes.add(f"refused: {refusal}")
                continue
            error = free_run_error(partial(simulated, model, records.period), *records.test, records.start)
            results.append([records.scale * error, clock.seconds, clock.compiling])
            if not np.isclose(model.period, records.period):
                notes.add(f"resampled from {records.period:.6g} s to {model.period:.6g} s")
    rows.print_row(name, records.unit, "ft.identify", *np.transpose(results), "", "; ".join(sorted(notes)))


def measure_peer(name, records, peer, retune):
    stored, key = json.loads(SETTINGS.read_text()) if SETTINGS.exists() else {}, f"{name}: {peer}"
    fitted(peer, *(each[:200] for each in records.train), PEERS[peer][1](200)[0])  # imports it
    if retune or key not in stored:
        with rows.Clock().running() as clock:
            settings = chosen(peer, *records.train, records.start)
        stored[key] = {"settings": settings, "seconds": round(clock.seconds, 2)}
        rows.write_settings(SETTINGS, stored)
    settings, choosing = stored[key]["settings"], stored[key]["seconds"]
    with rows.Clock().running() as clock:
        simulate = fitted(peer, *records.train, settings)
    error = records.scale * free_run_error(simulate, *records.test, records.start)
    note = ", ".join(f"{setting} {value}" for setting, value in settings.items())
    rows.print_row(name, records.unit, peer, error, clock.seconds, "", choosing, note)


def lagging_process(length, seed):
    """Two lags and five steps of dead time behind a bent valve, with a noisy sensor."""
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(0, 1, length), rng.integers(1, 30, length))[:length]
    y = lfilter(np.r_[np.zeros(6), 0.02], np.poly([0.9, 0.8]), u + 0.5 * u**2)
    return u, y + rng.normal(0, 0.01, length)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def footprint(short, long, seed):
    """It needs a process of its own, since peak memory never falls."""
    identified(short, seed)
    before, (model, clock) = peak_megabytes(), identified(long, seed)
    peak = peak_megabytes()
    error = free_run_error(partial(simulated, model, 1.0), *lagging_process(2000, 10_000), 50)
    return before, peak, clock.seconds, clock.compiling, model.steps, error


def measure_memory(length, seed):
    memory = "Peak MB, 2,000 rows", "Peak MB"
    rows.print_header("Rows", *memory, "CPU s", "Compiling, s", "Steps fitted", "Error (noise is 0.01)")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(int).result()  # a process inherits its parent's peak, so it starts before the log is made
        paths = Path(folder, "short.csv"), Path(folder, "long.csv")
        for path, count in zip(paths, (2000, length), strict=True):
            write_log(path, *lagging_process(count, seed), 1.0)
        rows.print_row(length, *pool.submit(footprint, *paths, seed).result())


def main():
    parser = rows.parser(__doc__, seeds=5)
    parser.add_argument("folder", help='of the records, or "memory"')
    parser.add_argument("--length", type=int, default=1_000_000, help="rows of the log for memory")
    parser.add_argument("--retune", action="store_true", help="choose the peers' settings again")
    parser.add_argument("--no-peers", action="store_true")
    arguments = rows.parse(parser, RECORDS)
    if arguments.folder == "memory":
        return measure_memory(arguments.length, arguments.first_seed)
    warnings.filterwarnings("ignore", module="sysidentpy")
    rows.print_header("Record", "Unit", "Model", "Error", "CPU s", "Compiling, s", "Choosing, s", "Notes")
    for name in arguments.rows:
        records = RECORDS[name](Path(arguments.folder))
        for peer in () if arguments.no_peers else PEERS:
            measure_peer(name, records, peer, arguments.retune)
        if arguments.seeds:
            measure_ours(name, records, arguments.seeds)


if __name__ == "__main__":
    main()
