"""The cache of compiled kernels heals itself, or is passed over."""

import errno
import pickle
import random

import pytest
from numba.core import caching, codegen

from fewtrial.kernels.compiler import jit


def double(x):
    return 2 * x


double.__module__ = jit.__name__  # the folder is named after a kernel module


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(jit, "_cache_folder", jit._cache_folder.__wrapped__)
    return tmp_path / "cache"


def compiles(value=21):
    """Call the kernel as a new process would, and say whether it had to be compiled."""
    kernel = jit.kernel(double)
    result = kernel(value)
    assert result == 2 * value and type(result) is type(value)
    return not kernel.stats.cache_hits


DAMAGE = {
    "empty": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "zeroed inside": lambda data: data[:100] + bytes(len(data) - 150) + data[-50:],
    "noise": lambda data: random.Random(0).randbytes(len(data)),
    "missing module": lambda data: b"cno_such_module\nThing\n.",
    "missing module after the version": lambda data: pickle.dumps(pickle.loads(data)) + b"cno_such\nThing\n.",
}


@pytest.mark.parametrize(
    ("suffix", "damage"), [(suffix, name) for suffix in ("nbi", "nbc") for name in DAMAGE][:-1]
)
def test_a_damaged_file_is_replaced(suffix, damage, folder):
    assert compiles()
    (path,) = folder.rglob(f"*.{suffix}")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert compiles() and not compiles()


def test_an_entry_under_the_name_of_another_is_not_run(folder):
    assert compiles(21) and compiles(0.25)
    first, second = sorted(folder.rglob("*.nbc"))
    second.write_bytes(first.read_bytes())
    assert compiles(0.25) and not compiles(0.25) and not compiles(21)


def test_a_full_disk_is_passed_over(folder, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert compiles()
    next(folder.rglob("*.nbi")).write_bytes(b"")
    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", full)
    assert compiles() and compiles()


def test_a_folder_that_cannot_be_made_is_passed_over(folder):
    folder.write_text("a file")
    assert compiles() and compiles()


def test_another_processor_has_another_folder(monkeypatch):
    ours = jit._cache_folder(("compiler.jit",))
    monkeypatch.setattr(codegen.JITCPUCodegen, "magic_tuple", lambda _: ("x86_64", "another", ""))
    assert jit._cache_folder(("compiler.jit",)) != ours
