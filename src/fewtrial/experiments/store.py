"""The file in which finished jobs are kept: a heading, then one line of JSON for each job."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, NamedTuple

from fewtrial import archive

_HEADING = b'{"format": "fewtrial runs", "format_version": 1}\n'
# A line reaches the system at once, which outlasts a kill. Forcing each to the disk would cost milliseconds.
_SYNC_SECONDS = 1.0


class Outcome(NamedTuple):
    """A job, and either what the function returned for it or why it failed."""

    job: Any
    result: Any
    error: str | None


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"Only numbers, text, lists and dictionaries can be stored, not {value!r:.80}")
    return value.tolist()


def to_json(value: Any) -> str:
    return json.dumps(value, default=_plain)


def key(job: Any) -> str:
    """Text that is the same for equal jobs."""
    return json.dumps(job, sort_keys=True, default=_plain)


def encode(outcome: Outcome) -> str:
    return to_json(outcome._asdict())


def decode(line: str | bytes) -> Outcome:
    return Outcome(**json.loads(line))


class Store:
    """The outcomes so far, by the `key` of their jobs. Those that are added also go to `file`, if given."""

    def __init__(self, file: IO[bytes] | None = None) -> None:
        self.outcomes: dict[str, Outcome] = {}
        self._file, self._synced = file, time.monotonic()

    def add(self, job_key: str, line: str) -> None:
        if self._file is not None:
            self._file.write(line.encode() + b"\n")
            self._file.flush()
            if time.monotonic() - self._synced > _SYNC_SECONDS:
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()
        self.outcomes[job_key] = decode(line)


@contextmanager
def open_store(path: archive.PathLike | None) -> Iterator[Store]:
    """Read what `path` holds and append to it. Nothing in it is ever overwritten."""
    if path is None:
        yield Store()
        return
    with archive.check_writable(path).open("a+b") as file:
        store = Store(file)
        file.seek(0)
        line = file.readline(len(_HEADING))
        if line not in (b"", _HEADING):
            raise ValueError(f"{path} is not a file of fewtrial's runs; choose another name")
        if not line:
            file.write(line := _HEADING)
        for line in file:
            with suppress(ValueError, TypeError):  # a kill tore this line, so its job runs again
                outcome = decode(line)
                store.outcomes[key(outcome.job)] = outcome
        if not line.endswith(b"\n"):
            file.write(b"\n")
        file.flush()
        yield store
        os.fsync(file.fileno())
