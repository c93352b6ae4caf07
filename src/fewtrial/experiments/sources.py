"""The code that a result depends on: a digest of it, and importing it as it now is on the disk."""

import ast
import functools
import hashlib
import importlib.machinery
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import fewtrial

_imported: dict[str, tuple[Path, str]] = {}  # the file and digest of each module, when it was last refreshed
_edits: list[str] = []  # the modules that were found to have changed, in order
_edits_seen: dict[str, int] = {}  # how many of those came before each module's import


class OtherCodeError(OSError):
    """A worker lacks the caller's code. That is no outcome of its job, so it is never stored."""


def digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    return digest(path.read_bytes().replace(b"\r\n", b"\n"))


def library_version() -> str:
    """fewtrial's version with a digest of its code, since many states of a clone share one version."""
    return f"{fewtrial.__version__}+{_library_digest()}"


@functools.cache
def _library_digest() -> str:
    return digest(sorted(map(file_digest, Path(fewtrial.__file__).parent.rglob("*.py"))))


def own_modules(names: Iterable[str]) -> dict[str, Path]:
    """The files of these modules and of all that they import, leaving out installed packages."""
    importlib.invalidate_caches()
    found: dict[str, Path] = {}
    waiting, seen = list(names), {"", "__main__"}
    while waiting:
        name = waiting.pop()
        if name in seen or name.partition(".")[0] in ("fewtrial", *sys.stdlib_module_names):
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])
        spec = _locate(name)
        if spec and spec.has_location and not _is_installed(path := Path(str(spec.origin))):
            found[name] = path
            waiting += imports(path, spec.parent or "")
    return found


def imports(path: Path, package: str = "") -> Iterator[str]:
    """The names that a file's import statements may load, wherever in it they stand."""
    with suppress(SyntaxError, ValueError):  # importing it will say what is wrong
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{base}.{alias.name}" for alias in node.names)


def _locate(name: str) -> importlib.machinery.ModuleSpec | None:
    """Where an import would find a module now. `importlib.util.find_spec` runs packages, and trusts old imports."""
    package, _, last = name.rpartition(".")
    if not package:
        return next(filter(None, (finder.find_spec(name, None) for finder in sys.meta_path)), None)
    folders = getattr(_locate(package), "submodule_search_locations", None)
    spec = folders and importlib.machinery.PathFinder.find_spec(last, list(folders))
    if not spec:
        return None
    if spec.has_location:
        return importlib.util.spec_from_file_location(name, spec.origin)
    spec.submodule_search_locations = [str(Path(folder, last)) for folder in folders]  # type: ignore[union-attr]
    return spec


def _is_installed(path: Path) -> bool:
    packaged = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return packaged or path.is_relative_to(sysconfig.get_path("stdlib"))


def refresh(modules: dict[str, Path]) -> str:
    """See to it that importing these modules gives what their files now hold, and return a digest of that."""
    now = {name: (path, file_digest(path)) for name, path in modules.items()}
    outdated_bytecode = {name for name, path in modules.items() if _dropped_bytecode(path)}

    def is_edited(name: str) -> bool:
        if name in _imported:
            return _imported[name] != now[name]
        if name not in sys.modules:
            return False
        path, loaded = modules[name], getattr(sys.modules[name], "__file__", None)
        edited = name in outdated_bytecode or path.stat().st_mtime > fewtrial._IMPORTED_AT
        return edited or loaded is None or Path(loaded).resolve() != path.resolve()

    _edits.extend(filter(is_edited, modules))
    # An edit may have been found earlier, on behalf of another plant that shares the file.
    oldest = min((_edits_seen.get(name, 0) for name in modules if name in sys.modules), default=len(_edits))
    if not modules.keys().isdisjoint(_edits[oldest:]):
        for name in modules:  # all of them, since each may hold names from the others
            stale = sys.modules.pop(name, None)
            package, _, last = name.rpartition(".")
            if stale and getattr(sys.modules.get(package), last, None) is stale:
                delattr(sys.modules[package], last)
    _imported.update(now)
    _edits_seen.update(dict.fromkeys(modules, len(_edits)))
    return digest(sorted((name, text) for name, (_, text) in now.items()))


def _dropped_bytecode(path: Path) -> bool:
    """Python's own check of its bytecode misses an edit made within the same second."""
    with suppress(OSError):
        bytecode = Path(importlib.util.cache_from_source(str(path)))
        if bytecode.stat().st_mtime_ns <= path.stat().st_mtime_ns:
            bytecode.unlink()
            return True
    return False
