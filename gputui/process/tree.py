"""Finds the descendants of a process, and ends a set of processes gracefully."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import psutil

from gputui.process import daemon
from gputui.system import SYSTEM

GRACE_S = 5  # between a process's SIGTERM and its SIGKILL
DRAIN_S = 0.5  # time for a pipe's reader to consume what the writer left in the pipe
MAX_GRACE_S = 3 * GRACE_S  # the overall limit, for processes that keep starting new ones
KILL_TIMEOUT_S = 5
POLL_S = 0.05


class Descendant(NamedTuple):
    process: psutil.Process
    depth: int  # 1 for a child


def _children_by_parent() -> dict[int, list[psutil.Process]]:
    living, children = dict[int, psutil.Process](), defaultdict[int, list[psutil.Process]](list)
    for pid in psutil.pids():
        with suppress(psutil.Error):
            if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                living[pid] = process
    for process in living.values():
        with suppress(psutil.Error):
            parent = living.get(process.ppid())
            # On Windows an orphan goes on naming its parent's PID, which a younger process may have by now.
            if parent and parent is not process and parent.create_time() <= process.create_time():
                children[parent.pid].append(process)
    return children


def walk(pids: Iterable[int], should_skip: Callable[[psutil.Process], bool] = lambda _: False) -> Iterator[Descendant]:
    """Yield the living descendants of these processes, depth first. Skipping a process also skips its descendants."""
    children = _children_by_parent()
    stack = [Descendant(child, 1) for pid in pids for child in reversed(children.pop(pid, []))]
    while stack:
        if not should_skip((found := stack.pop()).process):
            yield found
            stack += [Descendant(child, found.depth + 1) for child in reversed(children.pop(found.process.pid, []))]


def is_daemon(process: psutil.Process) -> bool:
    with suppress(psutil.Error, OSError):
        # Reading the command line of a process that is stuck in a driver would block.
        if SYSTEM.session_of(process.pid) in (process.pid, None) and process.status() != psutil.STATUS_DISK_SLEEP:
            return daemon.MARKER in process.cmdline()
    return False


def descendants(pids: Iterable[int], spared: Collection[int] = ()) -> set[psutil.Process]:
    """Return the descendants of these processes, except for the subtrees of `spared` PIDs and gputui's daemons.

    The daemons are left out because other jobs use them too.
    """
    return {found.process for found in walk(pids, lambda process: process.pid in spared or is_daemon(process))}


def children() -> set[int]:
    return {found.process.pid for found in walk([os.getpid()]) if found.depth == 1}


def ancestors(pid: int) -> list[psutil.Process]:
    """Return the process's ancestors, starting with its parent, or an empty list if the process has ended."""
    with suppress(psutil.Error):
        return psutil.Process(pid).parents()
    return []


def terminate(processes: Iterable[psutil.Process]) -> None:
    """Send SIGTERM to each process, parents before their children.

    A parent that saw its child die first could exit or fail before its own signal handler had saved its work.
    """
    for process in sorted(processes, key=lambda process: len(SYSTEM.process_stats().ancestors(process.pid))):
        with suppress(OSError):
            if process.is_running():
                SYSTEM.request_exit(process.pid)


def _pipes(process: psutil.Process, *descriptors: int) -> set[str]:
    targets = set()
    for descriptor in descriptors:
        with suppress(OSError):
            targets.add(os.readlink(f"/proc/{process.pid}/fd/{descriptor}"))
    return {target for target in targets if target.startswith("pipe:")}


def _pipe_readers(processes: Collection[psutil.Process]) -> set[psutil.Process]:
    """Return the processes whose stdin is piped from another of the given processes, as with `tee`."""
    written = {pipe for process in processes for pipe in _pipes(process, 1, 2)}
    return {process for process in processes if _pipes(process, 0) & written}


def end(find: Callable[[], set[psutil.Process]]) -> set[psutil.Process]:
    """End every process that `find` returns, and return those that could not be killed.

    Each process gets SIGTERM once, and SIGKILL after its own full grace period. SIGTERM is delayed for pipe readers
    such as `tee`, and for processes that a signal handler starts. That lets a program save its work and print its last
    lines without dying of a broken pipe.
    """
    began_at, first = time.monotonic(), find()
    terminate_at = dict.fromkeys(first - _pipe_readers(first), began_at)
    kill_at: dict[psutil.Process, float] = {}
    living = first
    while living and (now := time.monotonic()) < began_at + MAX_GRACE_S + KILL_TIMEOUT_S:
        if unscheduled := living - terminate_at.keys():
            is_late = now > began_at + GRACE_S or unscheduled == living
            ready = unscheduled if is_late else (unscheduled & first) - _pipe_readers(living)
            terminate_at |= dict.fromkeys(ready, now + DRAIN_S)
        due = [process for process in living - kill_at.keys() if terminate_at.get(process, now + 1) <= now]
        terminate(due)
        kill_at |= dict.fromkeys(due, now + GRACE_S)
        for process in living:
            if now > min(kill_at.get(process, now), began_at + MAX_GRACE_S):
                with suppress(psutil.Error):
                    process.kill()
        time.sleep(POLL_S)
        living = find()
    return living
