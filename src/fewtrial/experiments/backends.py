"""Where batches of jobs run: in this process, in joblib's workers, or on a Dask cluster.

Each backend yields `(the batch's number, work(batch))` as batches finish, with None in place of the result
for a batch that took its worker's process down with it.
"""

import functools
import os
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

from fewtrial.experiments.sources import OtherCodeError, library_version

Work = Callable[[Any], Any]
Finished = Generator[tuple[int, Any], None, None]

_CONNECT_SECONDS = 10


def here(work: Work, batches: Sequence[Any]) -> Finished:
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):  # as in a worker, so that sums are rounded alike
        for number, batch in enumerate(batches):
            yield number, work(batch)


def on_cores(work: Work, batches: Sequence[Any], workers: int) -> Finished:
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    waiting = list(reversed(range(len(batches))))
    running: set[int] = set()

    def handed_out() -> Iterator[int]:
        while waiting:
            running.add(waiting[-1])
            yield waiting.pop()

    while waiting:
        try:
            for number, result in _parallel(work, batches, handed_out(), workers):
                running.discard(number)
                yield number, result
        except TerminatedWorkerError:
            # joblib cannot say which batch was to blame, so each suspect gets a turn alone.
            for number in sorted(running):
                try:
                    yield from _parallel(work, batches, iter([number]), workers)
                except TerminatedWorkerError:
                    yield number, None
            running.clear()


def _parallel(work: Work, batches: Sequence[Any], numbers: Iterator[int], workers: int) -> Finished:
    from joblib import Parallel, delayed, parallel_config

    # joblib's own batching would hold finished jobs back, and they must be stored at once.
    with parallel_config("loky", inner_max_num_threads=1):
        pool = Parallel(workers, return_as="generator_unordered", batch_size=1)
        return pool(delayed(_numbered)(work, number, batches[number], os.getcwd()) for number in numbers)


def _numbered(work: Work, number: int, batch: Any, folder: str) -> tuple[int, Any]:
    os.chdir(folder)  # joblib reuses workers, which stay where they were started
    return number, work(batch)


def on_cluster(work: Work, batches: Sequence[Any], address: str) -> Finished:
    """Dask itself hands the batches of a lost worker to the others."""
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError("A Dask cluster needs the extra: pip install 'fewtrial[cluster]'") from error

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        raise OSError(f"No Dask scheduler answers at {address}") from error
    with client:
        if not client.nthreads():
            warnings.warn(f"The cluster at {address} has no workers yet; waiting for one", stacklevel=1)
        work = functools.partial(_with_library, library_version(), work)
        suspects = []
        for number, result in _submitted(client, work, dict(enumerate(batches))):
            if result is None:
                suspects.append(number)
            else:
                yield number, result
        # Dask blames every batch that was queued on a lost worker, so each suspect gets a turn alone.
        for number in suspects:
            yield from _submitted(client, work, {number: batches[number]})


def _submitted(client: Any, work: Work, batches: dict[int, Any]) -> Finished:
    from distributed import KilledWorker, as_completed

    futures = client.map(work, list(batches.values()), pure=False, key="fewtrial")
    numbers = {future.key: number for number, future in zip(batches, futures, strict=True)}
    for future in as_completed(futures, loop=client.loop):
        try:
            result = future.result()
        except KilledWorker:
            result = None
        except OtherCodeError:
            raise
        except Exception as error:  # a job's own errors come back as results
            raise OSError(
                f"The cluster at {client.scheduler.address} failed, or lacks this fewtrial: {error!r}"
            ) from error
        yield numbers[future.key], result
        future.release()  # or else Dask would compute it again if its worker is lost


def _with_library(version: str, work: Work, batch: Any) -> Any:
    if library_version() != version:
        raise OtherCodeError(
            f"A worker has fewtrial {library_version()}, not {version}. Install the same one, and restart it"
        )
    return work(batch)
