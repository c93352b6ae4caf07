"""Opening a saved agent or estimator."""

from collections.abc import Callable
from typing import Any

import fewtrial
from fewtrial import archive, migration

# What constructors here and in Gymnasium raise when they are given nonsense.
_REFUSALS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


def load(path: archive.PathLike, *, reward: Callable[..., Any] | None = None) -> Any:
    """The agent or estimator that was saved to `path`. Loading never runs code from the file.

    Args:
        reward: The function that a `Planner` was built with. It is needed only to go on learning.
    """
    metadata, arrays = archive.read(path)
    kind = str(metadata.get("kind"))
    saved_class: Any = getattr(fewtrial, kind) if kind in fewtrial.__all__ else None
    if not hasattr(saved_class, "from_archive"):
        raise ValueError(f"{path} holds an unknown kind of object, {kind!r}")
    if reward is not None and not (kind == "Planner" and callable(reward)):
        raise TypeError(f"reward= takes a function, and only for a Planner; {path} holds {kind}")
    try:
        metadata, arrays = migration.upgraded(metadata, arrays)
        return saved_class.from_archive(metadata, arrays, **({} if reward is None else {"reward": reward}))
    except _REFUSALS as error:
        raise ValueError(f"{path} is damaged: {error}") from error
