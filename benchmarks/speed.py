"""Every feature through every interface, beside its peer, in one table. Needs benchmarks/requirements.txt.

    python -m benchmarks.speed [SECTION ...]

Times are CPU time on one core, without compiling unless a row says so. A missed floor gives exit status 1.
"""

import argparse
import sys

from threadpoolctl import threadpool_limits

from benchmarks import speed_agents, speed_mixture, speed_processes
from benchmarks.peers import use_one_core
from benchmarks.speed_table import table
from fewtrial.options import one_of

SECTIONS = {
    "learning": speed_agents.learning,
    "interfaces": speed_agents.interfaces,
    "acting": speed_agents.acting,
    "search": speed_agents.search,
    "evaluate-policy": speed_agents.under_evaluate_policy,
    "mixture": speed_mixture.batches,
    "streams": speed_mixture.streams,
    "start-up": speed_processes.start_up,
    "commands": speed_processes.commands,
    "memory": speed_processes.memory,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; the default is all")
    names = [one_of("section", name, SECTIONS) for name in parser.parse_args().sections or SECTIONS]
    use_one_core()
    rows = []
    try:
        with threadpool_limits(1):
            for name in names:
                print(f"Measuring {name}", file=sys.stderr, flush=True)
                rows.extend(SECTIONS[name]())
    finally:  # an error or Ctrl-C does not lose the rows so far
        print(table(rows))
    return int(any(row.verdict == "MISSES FLOOR" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
