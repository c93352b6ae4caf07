"""Saving an agent while it runs, without losing the file that it replaces."""

import itertools
import shutil
import tempfile
import time
import warnings
from pathlib import Path

from fewtrial import archive
from fewtrial.agents.base import Agent

# Saves grow rarer as a run goes on, which spares a memory card.
_SHARE_AT_RISK, _SHORTEST_WAIT, _LONGEST_WAIT = 0.05, 1.0, 30.0
_SAVING_SHARE = 0.1  # of the learner's time, at most


class Checkpoint:
    """Only the thread that owns the agent may save it.

    Attributes:
        saved: The path, once this run has written it.
        kept: Where the file is that was at the path before, if there was one.
        error: Why the last save of the run failed, if it did.
    """

    def __init__(self, agent: Agent, path: archive.PathLike) -> None:
        archive.check_writable(path)
        self._agent, self._path = agent, Path(path)
        self._steps, self._started, self._due = agent.steps, time.monotonic(), 0.0
        self.saved: Path | None = None
        self.kept: Path | None = None
        self.error: Exception | None = None

    def save_if_due(self) -> None:
        """Save what has been learned since the last time. A failed write is tried again later."""
        before = time.monotonic()
        if self._agent.steps == self._steps or before < self._due:
            return
        try:
            self._save()
        except OSError as error:
            warnings.warn(f"Could not save {self._path}, and will try again: {error.strerror}", stacklevel=1)
        now = time.monotonic()
        wait = min(max(_SHARE_AT_RISK * (now - self._started), _SHORTEST_WAIT), _LONGEST_WAIT)
        self._due = now + max(wait, (now - before) / _SAVING_SHARE)

    def save_at_end(self) -> None:
        """Save for the last time: if not to the path, then to the folder for temporary files."""
        try:
            self._save()
        except Exception as error:
            self.error = error
            try:
                spare = Path(tempfile.mkdtemp(prefix="fewtrial-"), self._path.name)
                self._agent.save(spare)
                error.add_note(f"Could not write {self._path}, so the agent was saved to {spare}.")
            except Exception as second:
                error.add_note(f"Could not write {self._path}, or a temporary file: {second}.")

    def _save(self) -> None:
        path = self._path
        if not (self.saved or self.kept) and path.exists():
            names = (path.with_name(f"{path.stem}.before-{n}{path.suffix}") for n in itertools.count(1))
            backup = next(name for name in names if not name.exists())
            with path.open("rb") as earlier, archive.replacing(backup) as file:
                shutil.copyfileobj(earlier, file)
            shutil.copymode(path, backup)
            self.kept = backup
        self._agent.save(path)
        self.saved, self._steps = path, self._agent.steps
