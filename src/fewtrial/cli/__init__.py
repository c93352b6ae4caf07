"""The command line: parse, call the API, print.

A command is a function in a module of its own. It takes `json: Json = False`, returns an `Output`, and raises
ValueError, TypeError or OSError for a user's mistake. Its module imports nothing slow at the top, since
`--help` imports it too.
"""

import atexit
import gc
import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from cyclopts import App, CycloptsError, Parameter

import fewtrial
from fewtrial.cli.output import Output, stdout_to_stderr
from fewtrial.experiments.environments import breaks_gymnasium_rules, place_in_user_file

app = App(
    name="fewtrial",
    help="Learn a controller for a small physical system from a handful of trials.",
    version=fewtrial.__version__,
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
)
app.command("fewtrial.cli.train:train", help="Learn a controller, evaluate it and save it.")
app.command("fewtrial.cli.evaluate:evaluate", help="Score a saved agent, or watch it.")
app.command("fewtrial.cli.identify:identify", help="Find a plant's equations from logs.")
app.command("fewtrial.cli.fit:fit", help="Learn a controller from logs, with no simulator.")
app.command("fewtrial.cli.tune:tune", help="Go from a plugged-in board to a confirmed controller.")
app.command("fewtrial.cli.run:run", help="Drive a plant or a serial board in real time.")
app.command("fewtrial.cli.export:export", help="Write a saved agent as one C header.")
app.command("fewtrial.cli.report:report", help="Write a page that shows what an agent has learned.")
app.command("fewtrial.cli.sweep:sweep", help="Compare agents, settings and seeds, on all cores or a cluster.")
app.command("fewtrial.cli.reproduce:reproduce", help="Rerun an experiment of the papers.")

MISTAKE, INTERRUPTED, TERMINATED = 2, 130, 143


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    if arguments is None:
        atexit.register(_skip_teardown)
        gc.set_threshold(100_000)  # imports make many objects and little garbage
    # SIGTERM unwinds like Ctrl-C, so that a job scheduler's time limit loses no work either.
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return _run(sys.argv[1:] if arguments is None else list(arguments))
    except KeyboardInterrupt as interrupt:
        print("Interrupted.", *getattr(interrupt, "__notes__", ()), file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        message = _mistake(error)
        if message is None or os.environ.get("FEWTRIAL_TRACEBACK"):
            raise
        print("Error:", message, *getattr(error, "__notes__", ()), file=sys.stderr)
        return MISTAKE
    finally:
        signal.signal(signal.SIGTERM, previous)


def _run(arguments: list[str]) -> int:
    command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    as_json = bound.arguments.get("json", False)
    with stdout_to_stderr() if as_json else nullcontext():
        output = command(*bound.args, **bound.kwargs)
    if not isinstance(output, Output):  # --help or --version
        return 0
    output.show(as_json)
    return output.status


def _mistake(error: Exception) -> str | None:
    """What to tell the user, or None if the fault is not theirs."""
    if isinstance(error, CycloptsError):
        error.verbose = False
        return str(error)
    if place := place_in_user_file(error):
        return f"{type(error).__name__}: {error} ({place})"
    if breaks_gymnasium_rules(error):
        return f"The environment does not follow Gymnasium's API: {str(error) or 'a method is missing'}"
    if isinstance(error, MemoryError):
        return "Out of memory. Use less data, or close other programs"
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error) if isinstance(error, ValueError | TypeError | OSError) else None


def _skip_teardown() -> None:
    """Freeing Numba's objects one by one would take a tenth of a short command's time."""
    gc.collect()  # what the user's code has dropped, such as open files, is still finalised
    gc.freeze()


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(
        "Warning:", re.sub(r"\x1b\[\d+m(WARN: )?", "", str(message)), file=sys.stderr
    )  # Gymnasium's colours
