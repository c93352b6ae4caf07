"""Map a function over jobs: in parallel, storing each outcome at once, and carrying on past failures."""

import functools
import json
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from fewtrial import archive
from fewtrial.experiments import backends
from fewtrial.experiments.sources import OtherCodeError
from fewtrial.experiments.store import Outcome, Store, encode, key, open_store, to_json
from fewtrial.options import whole

MAX_JOBS = 1_000_000
_CRASH = "The worker's process died during this job"


@dataclass(frozen=True)
class Runner:
    """Where jobs run, and where their outcomes are kept.

    Args:
        workers: How many processes to use. The default is one for each core; 1 runs jobs in this process.
        dask: The address of a Dask scheduler, whose workers are used instead.
        store: A file to which each outcome is appended. Jobs that it already holds are not run again, so a
            job must say all that its result depends on.
        retry_failed: Run the jobs again that the store holds as failed.
        progress: Show a progress bar on standard error.
    """

    workers: int | None = None
    dask: str | None = None
    store: archive.PathLike | None = None
    retry_failed: bool = False
    progress: bool = False

    def __post_init__(self) -> None:
        if self.workers is not None:
            whole("workers", self.workers, 1, 1024)
            if self.dask is not None:
                raise ValueError("Give either workers or dask: a cluster has its own number of workers")

    def map(
        self, function: Callable[..., Any], jobs: Iterable[dict[str, Any]], batch: int = 1
    ) -> list[Outcome]:
        """The outcome of `function(**job)` for each job, in the order of the jobs.

        Jobs and results are plain data, and pass through JSON wherever they run: an array becomes a list.

        Args:
            batch: How many jobs a worker takes and reports at a time. Raise it for very short jobs.
        """
        texts = [to_json(job) for job in jobs]
        whole("The number of jobs", len(texts), 0, MAX_JOBS)
        keys = [key(json.loads(text)) for text in texts]
        unique = dict(zip(keys, texts, strict=True))
        with open_store(self.store) as store:
            known = store.outcomes
            pending = {
                job_key: text
                for job_key, text in unique.items()
                if job_key not in known or (self.retry_failed and known[job_key].error)
            }
            with _progress_bar(len(unique), len(unique) - len(pending), self.progress) as advance:
                self._finish(function, pending, whole("batch", batch, 1), store, advance)
        return [known[job_key] for job_key in keys]

    def results(
        self, function: Callable[..., Any], jobs: Iterable[dict[str, Any]], batch: int = 1
    ) -> list[Any]:
        """As `map`, for experiments that need every run: the bare results, or an error if any job failed."""
        outcomes = self.map(function, jobs, batch)
        if failed := [outcome for outcome in outcomes if outcome.error]:
            raise RuntimeError(f"{len(failed)} jobs failed. The first was {failed[0].job}: {failed[0].error}")
        return [outcome.result for outcome in outcomes]

    def _finish(
        self,
        function: Callable[..., Any],
        pending: dict[str, str],
        size: int,
        store: Store,
        advance: Callable[[int], None],
    ) -> None:
        keys = list(pending)
        groups = [keys[start : start + size] for start in range(0, len(keys), size)]
        if not groups:
            return
        batches = ["\n".join(pending[job_key] for job_key in group) for group in groups]
        suspects: dict[str, str] = {}
        with closing(self._backend(functools.partial(_attempt_all, function), batches)) as finished:
            for number, lines in finished:
                if lines is None and len(groups[number]) > 1:
                    suspects |= {job_key: pending[job_key] for job_key in groups[number]}
                    continue
                lines = lines or [encode(Outcome(json.loads(batches[number]), None, _CRASH))]
                for job_key, line in zip(groups[number], lines, strict=True):
                    store.add(job_key, line)
                advance(len(lines))
        self._finish(function, suspects, 1, store, advance)

    def _backend(self, work: backends.Work, batches: list[str]) -> backends.Finished:
        if self.dask is not None:
            return backends.on_cluster(work, batches, self.dask)
        from joblib import cpu_count

        workers = self.workers or cpu_count()
        return backends.here(work, batches) if workers == 1 else backends.on_cores(work, batches, workers)


def _attempt_all(function: Callable[..., Any], batch: str) -> list[str]:
    return [_attempt(function, text) for text in batch.split("\n")]


def _attempt(function: Callable[..., Any], text: str) -> str:
    job = json.loads(text)
    try:
        return encode(Outcome(job, function(**json.loads(text)), None))  # a copy, which it may change
    except OtherCodeError:
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        reason = f"{type(error).__name__}: {error} ({place.filename}, line {place.lineno})"
        return encode(Outcome(job, None, reason))


@contextmanager
def _progress_bar(total: int, done: int, shown: bool) -> Iterator[Callable[[int], None]]:
    if not shown:
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=4) as bar:
        label = f"Runs ({done} already stored)" if done else "Runs"
        yield functools.partial(bar.advance, bar.add_task(label, total=total, completed=done))
