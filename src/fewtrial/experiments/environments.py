"""Environments by name: a Gymnasium id, `module:Id-v0`, or `file.py:Class`."""

import functools
import importlib
import inspect
import os
import sys
import traceback
import warnings
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from fewtrial.experiments import sources
from fewtrial.options import one_of

_FILE_MODULE = "fewtrial_file_"
_GYMNASIUM_CHECKS = ("gymnasium.core", "gymnasium.utils.passive_env_checker", "gymnasium.wrappers.common")
_MAKE_OPTIONS = ["max_episode_steps", "disable_env_checker"]
_added_folders: set[str] = set()


def find_env(name: str) -> EnvSpec:
    """How to build the named environment, in a form that can be sent to another process."""
    if not isinstance(name, str):
        raise TypeError(f"Name an environment by its id, 'module:Id-v0' or 'file.py:Class', not {name!r:.80}")
    source, _, member = name.rpartition(":")
    if source.endswith(".py"):
        return _file_spec(Path(source).resolve(), member)
    if name.endswith(".py"):
        raise ValueError(f"Say which class of {name} is the environment, as in {name}:MyPlant")
    if source:
        _import_registrations(source)
    # A name may leave out the version, which then is the latest, or the namespace of the built-in plants.
    for spec in sorted(gym.registry.values(), key=lambda spec: -(spec.version or 0)):
        if member == (f"{spec.namespace}/{spec.name}" if spec.namespace else spec.name):
            return spec
    if member not in gym.registry and f"fewtrial/{member}" in gym.registry:
        member = f"fewtrial/{member}"
    return gym.registry[one_of("environment", member, gym.registry)]


def make_env(env: str | EnvSpec, options: Mapping[str, Any] | None = None) -> gym.Env[Any, Any]:
    """Build an environment. `options` go to its constructor, except `max_episode_steps`, its time limit."""
    spec, options = find_env(env) if isinstance(env, str) else env, dict(options or {})
    try:
        if options:
            _check_options(spec, options)
        return gym.make(spec, **options)
    except (gym.error.Error, AssertionError, ImportError) as error:
        raise ValueError(f"Cannot make {spec.id}: {error}") from error


def place_in_user_file(error: BaseException) -> str | None:
    """The innermost line of a `file.py:Class` environment through which an error passed."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals.get("__name__", "").startswith(_FILE_MODULE):
            return f"{frame.f_code.co_filename}, line {line}"
    return None


def breaks_gymnasium_rules(error: BaseException) -> bool:
    """Did Gymnasium itself object to an environment, as it does to the old API or a missing method?"""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return bool(frames) and frames[-1].f_globals.get("__name__", "").startswith(_GYMNASIUM_CHECKS)


class FromFile:
    """An entry point in a file. Its `digest` covers that file and the user's others that it imports."""

    def __init__(self, path: Path, member: str) -> None:
        self.path, self.member = path, member
        text = sources.file_digest(path)
        _search_last(path.parent)
        self.modules = sources.own_modules(sources.imports(path))
        self.digest = sources.digest([text, sources.refresh(self.modules)])

    def load(self) -> Any:
        module = _import_file(self.path, self.digest)
        makers = [name for name, value in vars(module).items() if callable(value) and name[0] != "_"]
        return getattr(module, one_of(f"class in {self.path.name}", self.member, makers))

    def __call__(self, **options: Any) -> Any:
        env = self.load()(**options)
        if not isinstance(env, gym.Env):
            raise TypeError(f"{self.member} in {self.path.name} must be a subclass of gymnasium.Env")
        return env


def _file_spec(path: Path, member: str) -> EnvSpec:
    entry_point = FromFile(path, member)
    entry_point.load()
    return EnvSpec(member, entry_point)


@functools.cache
def _import_file(path: Path, digest: str) -> ModuleType:
    module = ModuleType(_FILE_MODULE + digest)
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        # Compiled from the text: Python's bytecode cache misses an edit made within the same second.
        code = compile(path.read_bytes(), path, "exec")
    except SyntaxError as error:
        raise ValueError(f"Cannot import {path}: {error}") from error
    exec(code, vars(module))
    return module


def _search_last(folder: str | Path) -> None:
    """Search a folder after Python's own, but before those of earlier plants."""
    earlier = [each for each in sys.path if each in _added_folders and each != str(folder)]
    own = [each for each in sys.path if each not in _added_folders]
    if str(folder) not in own:
        _added_folders.add(str(folder))
        sys.path[:] = [*own, str(folder), *earlier]


def _import_registrations(module: str) -> None:
    _search_last(os.getcwd())
    sources.refresh(sources.own_modules([module]))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Overriding environment")  # as an edited module does
            importlib.import_module(module)
    except (ImportError, SyntaxError) as error:
        raise ValueError(f"Cannot import {module}: {error}") from error


def _check_options(spec: EnvSpec, options: Mapping[str, Any]) -> None:
    maker: Any = spec.entry_point
    if isinstance(maker, FromFile):
        maker = maker.load()
    parameters = inspect.signature(load_env_creator(maker) if isinstance(maker, str) else maker).parameters
    if all(each.kind is not each.VAR_KEYWORD for each in parameters.values()):
        for name in options:
            one_of(f"{spec.id} option", name, [*parameters, *_MAKE_OPTIONS])
