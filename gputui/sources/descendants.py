"""Tells which of the processes on the cards descend from a given process."""

from collections.abc import Iterable

from gputui.model.readings import Readings
from gputui.system import SYSTEM


class Descendants:
    """Tracks which GPU processes are the process `root_pid` or its descendants."""

    def __init__(self, root_pid: int) -> None:
        self._root_pid = root_pid
        self.pids = {root_pid}
        self._unrelated: set[int] = set()

    @property
    def has_root(self) -> bool:
        return SYSTEM.has_process(self._root_pid)

    def pids_on(self, cards: Iterable[Readings]) -> set[int]:
        """Return the PIDs on these cards that are `root_pid` or its descendants, and add them to `pids`."""
        listed = {process.pid for card in cards for process in card.processes}
        self._unrelated &= listed  # a PID that disappears may be reused by another process
        for pid in listed - self.pids - self._unrelated:
            if ancestors := SYSTEM.process_stats().ancestors(pid):
                (self.pids if self._root_pid in ancestors else self._unrelated).add(pid)
        return self.pids & listed
