"""A process among its ancestors and descendants."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import psutil

from gputui.base.text import printable
from gputui.model.readings import Process, Readings, is_our_helper

MOST_DESCENDANTS = 200
LONGEST_COMMAND = 2**17


class Relative(NamedTuple):
    pid: int
    depth: int  # below the oldest ancestor
    command: str


def _command(live: psutil.Process) -> str:
    with suppress(psutil.Error, OSError):
        name = live.name()
        return printable(name if is_our_helper(name) else " ".join(live.cmdline())[:LONGEST_COMMAND] or name)
    return ""


def family(process: Process) -> list[Relative]:
    """Oldest first; empty if it has ended or cannot be seen. A process that is stuck in a driver can block this."""
    with suppress(psutil.Error, OSError):
        live = psutil.Process(process.pid)
        if process.started_s is None or abs(live.create_time() - process.started_s) > 1:
            return []
        children = defaultdict[int, list[psutil.Process]](list)
        for child in live.children(recursive=True):
            with suppress(psutil.Error):
                children[child.ppid()].append(child)

        def branch(parent: psutil.Process, depth: int) -> Iterator[Relative]:
            yield Relative(parent.pid, depth, _command(parent))
            for child in sorted(children[parent.pid], key=lambda child: child.pid):
                yield from branch(child, depth + 1)

        ancestors = [Relative(one.pid, depth, _command(one)) for depth, one in enumerate(reversed(live.parents()))]
        return ancestors + list(islice(branch(live, len(ancestors)), 1 + MOST_DESCENDANTS))
    return []


class Descendants:
    """Of the processes that cards list, those that are one process or descend from it."""

    def __init__(self, root_pid: int) -> None:
        self._root_pid = root_pid
        self.pids = {root_pid}
        self._strangers: set[int] = set()

    @property
    def has_root(self) -> bool:
        return psutil.pid_exists(self._root_pid)

    def among(self, cards: Iterable[Readings]) -> set[int]:
        listed = {process.pid for card in cards for process in card.processes}
        self._strangers &= listed  # a PID that comes back is another process's
        for pid in listed - self.pids - self._strangers:
            with suppress(psutil.Error):
                is_own = any(parent.pid == self._root_pid for parent in psutil.Process(pid).parents())
                (self.pids if is_own else self._strangers).add(pid)
        return self.pids & listed
