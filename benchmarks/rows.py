"""What the benchmarks of loops and models share: their arguments, their clock and their tables."""

import argparse
import json
import time
from contextlib import contextmanager

import numpy as np
from numba.core import event

from benchmarks.figures import number


def parser(description, seeds=10):
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    made.add_argument("--first-seed", type=int, default=1000)
    made.add_argument("--seeds", type=int, default=seeds, help="how many")
    return made


def parse(made, rows):
    """The arguments, with `seeds` as a range and `rows` as the chosen names."""
    made.add_argument("--rows", nargs="+", default=[""], help=f"any of, or the start of: {', '.join(rows)}")
    arguments = made.parse_args()
    for start in arguments.rows:
        if not any(name.startswith(start) for name in rows):
            made.error(f"no row is called {start}; there are {', '.join(rows)}")
    starts = tuple(set(arguments.rows) - set(rows))
    arguments.rows = [name for name in rows if name in arguments.rows or name.startswith(starts)]
    arguments.seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    return arguments


class Clock(event.Listener):
    """CPU seconds, with Numba's compiling and loading of kernels counted apart."""

    def __init__(self):
        self.seconds = self.compiling = 0.0
        self._starts = []

    @contextmanager
    def running(self):
        start = time.process_time() - self.compiling
        with event.install_listener("numba:compiler_lock", self):
            yield self
        self.seconds += time.process_time() - self.compiling - start

    def on_start(self, _):
        self._starts.append(time.process_time())

    def on_end(self, _):
        start = self._starts.pop()
        if not self._starts:
            self.compiling += time.process_time() - start


def write_settings(path, settings):
    """JSON with a line for each key."""
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in sorted(settings.items())]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def print_header(*columns):
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)


def print_row(*cells):
    """A list is a figure for each seed, and is shown as its median and then each of them."""
    print(f"| {' | '.join(map(_cell, cells))} |", flush=True)


def _cell(value):
    if isinstance(value, str):
        return value
    if np.ndim(value):
        each = f" ({' '.join(map(_cell, value))})" if len(set(map(_cell, value))) > 1 else ""
        return _cell(np.median(value)) + each
    return "" if np.isnan(value) else "∞" if np.isinf(value) else number(value)
