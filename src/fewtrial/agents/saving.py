"""An agent as a file's metadata and arrays, and back again. docs/file-format.md lists them."""

from typing import TYPE_CHECKING, Any

import numpy as np

import fewtrial
from fewtrial import archive, spaces
from fewtrial.kernels.agent import LARGEST
from fewtrial.kernels.context import watch_of
from fewtrial.kernels.journal import LENGTH
from fewtrial.kernels.screen import COLUMN, COUNT, RUN
from fewtrial.options import whole
from fewtrial.signals import Signals

if TYPE_CHECKING:
    from fewtrial.agents.base import Agent


def save(agent: "Agent", path: archive.PathLike) -> None:
    agent._make_room()
    metadata = {
        "fewtrial": fewtrial.__version__,
        "observation_space": spaces.to_json(agent.observation_space),
        "action_space": spaces.to_json(agent.action_space),
        "options": agent.options,
        "signals": agent.signals.to_json(),
        "notes": agent.notes,
        "trusted": agent._trusted,
        "safe_action": agent._safe_action,
        **agent._learned(),
    }
    archive.write(path, agent._public_class().__name__, metadata, _arrays(agent))


def restore(agent: "Agent", metadata: dict[str, Any], arrays: archive.Arrays) -> None:
    """Fill an agent that has just been built from the file's spaces and options."""
    agent.notes |= dict(metadata["notes"])
    archive.require_alike(_arrays(agent), arrays, free_axes=1)  # before their lengths are trusted
    agent.journal = agent.journal._replace(episodes=np.zeros((len(arrays["journal.episodes"]), 3)))
    agent._resize_for({name.removeprefix("state."): array for name, array in arrays.items()})
    archive.fill(_arrays(agent), arrays)
    size, safe = agent.observations.size, metadata["safe_action"]
    agent._trusted = [whole("A trusted column", j, 0, size) for j in metadata["trusted"]]
    agent.signals = Signals.from_json(metadata["signals"])
    agent.safe_action = safe and np.reshape(safe, agent.action_space.shape)
    watch = watch_of(agent._controller.context)
    archive.require_range("a count of broken readings", watch[[COUNT, RUN]], 0, 2**62)
    archive.require_range("the broken column", watch[COLUMN], 0, size)
    archive.require_range("an early step", agent.journal.early, -LARGEST, LARGEST)
    archive.require_range("the count of episodes", agent.episodes, 0, len(agent.journal.episodes) - 2)
    archive.require_range("a count in the journal", agent.journal.counts, 0, 2**62)
    archive.require_range("the length of an episode", agent.journal.episodes[:, LENGTH], 0, agent.steps)
    agent._check_loaded()
    agent._restore(metadata)


def _arrays(agent: "Agent") -> archive.Arrays:
    return {
        "trail": agent._controller.context.trail,
        **archive.flatten(agent.journal, "journal."),
        **archive.flatten(agent.screen, "screen."),
        **archive.flatten(agent.layout.state, "memory.", skip=("radians", "scratch")),
        **archive.flatten(agent.state, "state.", skip=agent._scratch),
    }
