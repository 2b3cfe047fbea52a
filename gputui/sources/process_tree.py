"""Finds the ancestors and descendants of a process."""

from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import psutil

from gputui.base.text import printable
from gputui.model.readings import Process, is_gputui_child
from gputui.process import tree

MAX_DESCENDANTS = 200
MAX_COMMAND_LENGTH = 2**17


class Relative(NamedTuple):
    pid: int
    depth: int  # below the oldest ancestor
    command: str


def _command(live: psutil.Process) -> str:
    with suppress(psutil.Error, OSError):
        name = live.name()
        return printable(name if is_gputui_child(name) else " ".join(live.cmdline())[:MAX_COMMAND_LENGTH] or name)
    return ""


def family(process: Process) -> list[Relative]:
    """Return the process's ancestors (oldest first), the process itself, and its descendants.

    The list is empty if the process has ended or cannot be seen. The call can block on a process stuck in a driver.
    """
    with suppress(psutil.Error, OSError):
        live = psutil.Process(process.pid)
        if process.started_s is None or abs(live.create_time() - process.started_s) > 1:
            return []
        lineage = [*reversed(tree.ancestors(live.pid)), live]
        above = [Relative(member.pid, depth, _command(member)) for depth, member in enumerate(lineage)]
        below = islice(tree.walk([live.pid]), MAX_DESCENDANTS)
        return above + [Relative(member.pid, len(lineage) - 1 + depth, _command(member)) for member, depth in below]
    return []
