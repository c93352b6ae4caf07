"""The runner: the same outcomes on every backend, each stored once, whatever fails."""

import functools
import os
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewtrial.experiments import backends
from fewtrial.experiments.runner import Runner

JOBS = [{"x": x} for x in range(12)]
SQUARES = [[x, x * x] for x in range(12)]


def square(x, diary=None, fails=(), crashes=(), seconds=0):
    if diary:
        with open(diary, "a") as file:
            file.write(f"{x} {os.getpid()}\n")
    time.sleep(seconds)
    if x in crashes:
        os._exit(1)
    if x in fails:
        raise KeyError("unlucky")
    return np.array([x, x * x])


def started(diary):
    """The jobs that have begun, each with its process."""
    return (
        [tuple(map(int, line.split())) for line in diary.read_text().splitlines()] if diary.exists() else []
    )


@pytest.mark.parametrize(("workers", "batch"), [(1, 1), (2, 1), (2, 5)])
def test_a_failing_job_is_recorded_and_the_others_finish_in_order(workers, batch):
    outcomes = Runner(workers).map(functools.partial(square, fails=[4]), JOBS, batch)
    assert [outcome.job for outcome in outcomes] == JOBS
    assert [outcome.result for outcome in outcomes] == [*SQUARES[:4], None, *SQUARES[5:]]
    assert outcomes[4].error.startswith("KeyError: 'unlucky' (") and "test_runner.py" in outcomes[4].error


def test_a_job_that_kills_its_process_is_singled_out():
    outcomes = Runner(2).map(functools.partial(square, crashes=[4]), JOBS)
    assert [outcome.result for outcome in outcomes] == [*SQUARES[:4], None, *SQUARES[5:]]
    assert "died" in outcomes[4].error


def test_a_crash_is_not_blamed_on_the_rest_of_its_batch(monkeypatch):
    def crashing(work, batches):
        for number, batch in enumerate(batches):
            yield number, None if '"x": 4}' in batch else work(batch)

    monkeypatch.setattr(backends, "here", crashing)
    assert [bool(outcome.error) for outcome in Runner(1).map(square, JOBS, 5)] == [x == 4 for x in range(12)]


def test_failures_are_kept_until_a_retry_is_asked_for(tmp_path):
    store, diary = tmp_path / "store", tmp_path / "diary"
    Runner(1, store=store).map(functools.partial(square, fails=[4]), JOBS)
    mended = functools.partial(square, diary=diary)
    with pytest.raises(RuntimeError, match="unlucky"):
        Runner(1, store=store).results(mended, JOBS)
    assert Runner(1, store=store, retry_failed=True).results(mended, JOBS) == SQUARES
    assert Runner(1, store=store).results(mended, JOBS) == SQUARES
    assert [x for x, _ in started(diary)] == [4]


@given(cut=st.integers(0, 600))
def test_a_store_cut_anywhere_repeats_only_what_was_lost(tmp_path_factory, cut):
    store = tmp_path_factory.mktemp("cut") / "store"
    Runner(1, store=store).map(square, JOBS)
    heading, lines = store.read_bytes().split(b"\n", 1)
    store.write_bytes(heading + b"\n" + lines[:cut])
    diary = store.with_name("diary")
    for _ in range(2):
        assert Runner(1, store=store).results(functools.partial(square, diary=diary), JOBS) == SQUARES
    assert [x for x, _ in started(diary)] == list(range(lines[: cut + 1].count(b"\n"), 12))


def test_another_kind_of_file_is_not_taken_for_a_store(tmp_path):
    (tmp_path / "notes").write_text("precious")
    with pytest.raises(ValueError, match="not a file of fewtrial's runs"):
        Runner(1, store=tmp_path / "notes").map(square, JOBS)
    assert (tmp_path / "notes").read_text() == "precious"


def test_a_killed_process_resumes_without_loss_or_repetition(tmp_path):
    store, diary = tmp_path / "store", tmp_path / "diary"
    script = f"""
import os, signal
from fewtrial.experiments.runner import Runner
square = lambda x: [x, x * x] if x < 7 else os.kill(os.getpid(), signal.SIGKILL)
Runner(1, store={str(store)!r}).map(square, {JOBS})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert Runner(2, store=store).results(functools.partial(square, diary=diary), JOBS) == SQUARES
    assert sorted(x for x, _ in started(diary)) == list(range(7, 12))


def square_unless_first_at_six(x, diary):
    """The first worker to reach job 6 is killed in the middle of it."""
    result = square(x, diary, seconds=0.05)
    if x == 6 and [job for job, _ in started(diary)].count(6) == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return result


def test_a_dask_cluster_outlives_a_worker_and_agrees_with_one_process(tmp_path):
    from distributed import LocalCluster

    import fewtrial as ft

    store, diary = tmp_path / "store", tmp_path / "diary"
    options = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0", local_directory=tmp_path)
    sweep = functools.partial(ft.sweep, "CartPole-v1", "ibrl3", seeds=3, steps=300, episodes=2)
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster:
        runner = Runner(dask=cluster.scheduler_address, store=store)
        assert runner.results(functools.partial(square_unless_first_at_six, diary=diary), JOBS) == SQUARES
        remote = sweep(dask=cluster.scheduler_address)
    assert len({process for _, process in started(diary)}) >= 2
    assert Counter(x for x, _ in started(diary))[6] == 2
    assert len(Path(store).read_text().splitlines()) == 1 + len(JOBS)
    assert [row["mean_return"] for row in remote.curves] == [
        row["mean_return"] for row in sweep(workers=1).curves
    ]


def test_an_address_without_a_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(backends, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(OSError, match=f"No Dask scheduler answers at {address}"):
            Runner(dask=address).map(square, JOBS)
