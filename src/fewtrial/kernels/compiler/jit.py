"""How kernels are compiled, cached and called.

Numba's disk cache notices an edit only in the file that defines a function, so a caller would keep running
an old copy of a callee from another file. Each kernel is therefore cached in a folder named after a digest
of its module and of every kernel module that this one imports.
"""

import functools
import gc
import hashlib
import os
import pickle
import re
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np
import platformdirs
from numba._dispatcher import compute_fingerprint
from numba.core import caching, event, registry, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

_FOLDER = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from fewtrial\.kernels\.([\w.]+) import", re.MULTILINE)
_OPTIONS = {
    # Without reference counts a kernel cannot allocate, but passing it a tuple of arrays is free.
    "_nrt": False,
    "error_model": "numpy",
    "nogil": True,
    "no_cfunc_wrapper": True,
}
# Sums may be reordered, which lets them vectorise. NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz", "arcp"}
# These work on whole `Lanes` already, so vectorising their short loops would only slow compiling.
_IN_LANES = ("planner.", "models.free_run")
_ENTRY_POINTS: dict[tuple[Any, bytes], Callable[..., Any]] = {}


@functools.cache
def _sources(module: str) -> frozenset[str]:
    """The text of a kernel module and of all that it imports."""
    text = (_FOLDER / f"{module.replace('.', '/')}.py").read_text(encoding="utf-8")
    return frozenset({text}).union(*map(_sources, _IMPORT.findall(text)))


@functools.cache
def _cache_folder(modules: tuple[str, ...]) -> Path:
    """Where code compiled from these modules, by this compiler and for this processor, is kept."""
    sources = sorted(frozenset().union(*map(_sources, modules)))
    processor = registry.cpu_target.target_context.codegen().magic_tuple()
    compiler = (numba.__version__, llvmlite.__version__, numba.config.BOUNDSCHECK)
    digest = hashlib.sha256(repr((sources, processor, compiler)).encode()).hexdigest()[:16]
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("fewtrial")
    return Path(root, f"{modules[0]}-{digest}")


class _Cache(caching.FunctionCache):
    """Numba's cache, except that any fault in it only costs a compilation.

    Each entry carries a checksum, since LLVM crashes on damaged code. It also carries its key, since two
    processes that compile at once can give one file's name to different entries.
    """

    def _load_overload(self, signature: Any, context: Any) -> Any:
        key = self._index_key(signature, context.codegen())
        try:
            if (entry := self._cache_file.load(key)) is None:
                return None
            checksum, data = entry
            if hashlib.sha256(data).digest() == checksum:
                stored_key, code = pickle.loads(data)
                return self._impl.rebuild(context, code) if stored_key == key else None
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(OSError):
                self.flush()  # an empty index, to which the new entry can be added
        return None

    def _save_overload(self, signature: Any, result: Any) -> None:
        if self._impl.check_cachable(result):
            key = self._index_key(signature, result.codegen)
            data = serialize.dumps((key, self._impl.reduce(result)))
            with suppress(Exception):  # a full disk, or a damaged index that could not be replaced
                self._impl.locator.ensure_cache_path()
                self._cache_file.save(key, (hashlib.sha256(data).digest(), data))


class _Dispatcher(registry.CPUDispatcher):
    vectorises: bool  # whether LLVM may do so to its loops

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Numba would compile a kernel anew for each constant that another passes to it."""
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)

    def compile(self, signature: Any) -> Any:
        """Compiling makes so many objects that collecting them on the way would take a tenth of its time."""
        with global_compiler_lock:
            collecting, before = gc.isenabled(), numba.config.LOOP_VECTORIZE
            gc.disable()
            numba.config.LOOP_VECTORIZE = self.vectorises
            try:
                return super().compile(signature)
            finally:
                numba.config.LOOP_VECTORIZE = before
                if collecting:
                    gc.enable()


def _compile(function: Any, callees: list[Any], **options: Any) -> Any:
    compiled = numba.njit(**_OPTIONS | options)(function)
    compiled.__class__ = _Dispatcher
    modules = tuple(each.__module__.removeprefix("fewtrial.kernels.") for each in (function, *callees))
    compiled.vectorises, folder = (
        not any(each.startswith(_IN_LANES) for each in modules),
        _cache_folder(modules),
    )
    # Numba reads this setting once, as a cache is made. Other libraries' functions keep their own folder.
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        with suppress(RuntimeError):  # no folder can be written
            cache = _Cache(function)
            # Numba falls back on other folders, where an edited callee would go unnoticed.
            if Path(cache.cache_path).is_relative_to(folder):
                compiled._cache = cache
    finally:
        numba.config.CACHE_DIR = previous
    return compiled


def kernel(function: Function) -> Function:
    """Compile a function that works in place: it may take views of arrays, but not allocate or copy them.

    Call each kernel with one set of argument types. Every further set is compiled anew.
    """
    return cast(Function, _compile(function, []))


def vector_kernel(function: Function) -> Function:
    """A `kernel` whose floating-point sums may be reordered and fused."""
    return cast(Function, _compile(function, [], fastmath=_REORDER))


def inline_kernel(function: Function) -> Function:
    """A small `kernel` that is always merged into its callers, so that their loops still vectorise.

    It gets no entry from Python, which saves compiling: called from there, it runs as plain Python.
    """
    return cast(Function, register_jitable(**_OPTIONS, forceinline=True)(function))


def called_kernel(function: Function) -> Function:
    """A `kernel` that only other kernels call, and that therefore needs no entry from Python."""
    return cast(Function, _compile(function, [], no_cpython_wrapper=True))


def pasted_kernel(function: Function) -> Function:
    """A part of one kernel, pasted into it before compiling.

    Numba optimises a called kernel again at every level above it. Pasting halves the time to compile.
    """
    return cast(Function, _compile(function, [], inline="always"))


@functools.cache
def specialise(template: Callable[..., Any], **callees: Any) -> Any:
    """Compile a copy of `template` in which each global named in `callees` is the given kernel.

    Kernels that are passed as arguments or held in closures would miss the disk cache.
    """
    copy = types.FunctionType(template.__code__, template.__globals__ | callees, template.__name__)
    names = repr([(name, each.__module__, each.__qualname__) for name, each in callees.items()])
    copy.__qualname__ = f"{template.__name__}_{hashlib.sha256(names.encode()).hexdigest()[:12]}"
    return _compile(copy, list(callees.values()), forceinline=True)


def bind(compiled: Any, *arguments: Any, rest: tuple[Any, ...] = ()) -> Callable[..., Any]:
    """Compile now and fix the leading arguments, so that calls skip Numba's search for their types.

    `rest` gives examples of the remaining arguments, which must be scalars.
    """
    values = (*arguments, *rest)
    key = (compiled, compute_fingerprint(values))
    if key not in _ENTRY_POINTS:
        _ENTRY_POINTS[key] = compiled.compile(tuple(map(numba.typeof, values)))
    return functools.partial(_ENTRY_POINTS[key], *arguments)


@contextmanager
def on_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` whenever a kernel has to be compiled because the cache does not hold it."""

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            notify()

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


@inline_kernel
def copy_into(target: Array, source: Array) -> None:
    """`target[:len(source)] = source` for vectors, without the temporary that NumPy's rules call for."""
    for i in range(len(source)):
        target[i] = source[i]


@inline_kernel
def all_finite(vector: Array) -> bool:
    finite = True
    for i in range(len(vector)):
        finite &= bool(np.isfinite(vector[i]))
    return finite
