"""An environment together with the code that it had when a sweep began."""

import copy
import inspect
import json
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from gymnasium.envs.registration import EnvSpec, load_env_creator

from fewtrial.experiments import sources
from fewtrial.experiments.environments import FromFile, find_env

_importing = threading.Lock()
_loaded: dict[tuple[str, str], EnvSpec] = {}


class PinnedEnv:
    """Travels to a worker without importing anything there, and then loads the same code or none.

    Attributes:
        digest: Changes with the plant's registration, its files, and the user's files that those import.
    """

    def __init__(self, name: str) -> None:
        source, _, member = name.rpartition(":") if isinstance(name, str) else ("", "", name)
        self._name = f"{Path(source).resolve()}:{member}" if source.endswith(".py") else name
        self._registration, self._text = None, ""
        if not source:  # a worker's registry may lack it
            self._load()  # an edited module registers its plant anew
            self._registration = _by_name(find_env(name))
            # A class from a script travels by value, and its text cannot be read on a worker.
            self._text = _text(self._registration.entry_point)
        spec, self.digest, modules = self._load()
        self._folders = sorted(
            {str(path.parents[name.count(".") + (path.stem == "__init__")]) for name, path in modules.items()}
        )
        _loaded[self._name, self.digest] = spec

    def spec(self) -> EnvSpec:
        with _importing:
            if (self._name, self.digest) not in _loaded:
                try:
                    with _searched_first(self._folders):
                        spec, digest, _ = self._load()
                except Exception as error:
                    raise sources.OtherCodeError(f"A worker cannot load {self._name}: {error}") from error
                if digest != self.digest:
                    raise sources.OtherCodeError(
                        f"A worker has other code for {self._name} than this sweep began with"
                    )
                _loaded[self._name, digest] = spec
            return _loaded[self._name, self.digest]

    def _load(self) -> tuple[EnvSpec, str, dict[str, Path]]:
        spec = copy.copy(self._registration or _by_name(find_env(self._name)))
        maker: Any = spec.entry_point
        if isinstance(maker, FromFile):
            return spec, maker.digest, maker.modules
        names = [self._name.rpartition(":")[0], maker.partition(":")[0] if isinstance(maker, str) else ""]
        modules = sources.own_modules(names)
        wrappers = [vars(each) for each in spec.additional_wrappers]
        parts = [sources.refresh(modules), self._text, spec.max_episode_steps, spec.kwargs, wrappers]
        if isinstance(maker, str):
            try:
                spec.entry_point = cast(Any, load_env_creator(maker))
            except (ImportError, AttributeError, SyntaxError) as error:
                raise ValueError(f"Cannot make {spec.id}: {error}") from error
            package = sys.modules.get(names[1].partition(".")[0])
            parts += [maker, getattr(package, "__version__", "")]
        return spec, sources.digest(json.dumps(parts, default=_plain, skipkeys=True)), modules


def _by_name(spec: EnvSpec) -> EnvSpec:
    """With its class as `module:Name`, if it has such a name, so that it is looked up in the present code."""
    maker = spec.entry_point
    module, name = getattr(maker, "__module__", ""), getattr(maker, "__qualname__", "")
    home = sys.modules.get(module)
    is_importable = module != "__main__" and getattr(home, "__spec__", None) and hasattr(home, name)
    if is_importable and not hasattr(maker, "__wrapped__"):  # a wrapper only borrows the name
        spec = copy.copy(spec)
        spec.entry_point = f"{module}:{name}"
    return spec


def _text(maker: Any) -> str:
    with suppress(OSError, TypeError):
        return inspect.getsource(maker)
    return ""


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else type(value).__name__


@contextmanager
def _searched_first(folders: list[str]) -> Iterator[None]:
    sys.path += [folder for folder in folders if folder not in sys.path]  # for imports inside functions
    sys.path[:0] = folders
    try:
        yield
    finally:
        for folder in folders:
            sys.path.remove(folder)
