"""What a command hands back, and how that is printed for a person or as JSON."""

import json
import math
import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from typing import Any

NOT_PASSED = 3  # the exit status of a command whose controller was saved, but failed its verdict


@dataclass(frozen=True)
class Output:
    """A command's result: `data` for --json (NumPy values and paths may appear in it), `text` otherwise."""

    data: Mapping[str, Any]
    text: str
    status: int = 0

    def show(self, as_json: bool) -> None:
        print(json.dumps(_strict(self.data), allow_nan=False) if as_json else self.text, flush=True)


def _strict(value: Any) -> Any:
    """Plain data that any JSON parser reads: NaN and infinity become null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _strict(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Keep whatever an environment or a worker process prints out of the JSON."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


@contextmanager
def warnings_except() -> Iterator[list[str]]:
    """Hold warnings back until the end, and drop those whose text has by then been put in the list."""
    printed: list[str] = []
    try:
        with warnings.catch_warnings(record=True) as held:
            yield printed
    finally:
        for each in held:
            if str(each.message) not in printed:
                warnings.showwarning(each.message, each.category, each.filename, each.lineno)
