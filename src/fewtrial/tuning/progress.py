"""Live readings on standard error. A thread of its own prints them, so the control loop never waits for a terminal."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

_REFRESH_SECONDS = 0.25
_SHARE_BETWEEN_LINES, _LONGEST_SILENCE = 0.1, 30.0  # where each status is a new line, as in a file


@contextmanager
def live_status(status: Callable[[], str]) -> Iterator[Callable[[str], None]]:
    """Keep showing `status()`. Yields a function that prints a lasting line."""
    console, done = Console(stderr=True), threading.Event()

    def say(line: str) -> None:
        console.print(Text(line), soft_wrap=True)

    def repeat() -> None:
        started, wait = time.monotonic(), _REFRESH_SECONDS
        while not done.wait(wait):
            if line := status():
                say(line)
            wait = min(max(_SHARE_BETWEEN_LINES * (time.monotonic() - started), 1.0), _LONGEST_SILENCE)

    if console.is_interactive:
        with Live(
            console=console,
            get_renderable=lambda: Text(status()),
            refresh_per_second=1 / _REFRESH_SECONDS,
            transient=True,
            redirect_stdout=False,
        ):
            yield say
        return
    thread = threading.Thread(target=repeat, name="progress", daemon=True)
    thread.start()
    try:
        yield say
    finally:
        done.set()
        thread.join()
