"""Starts a child by forking, which avoids starting a new interpreter and repeating the parent's imports."""

import gc
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from gputui.process import sent_code
from gputui.system import SYSTEM


class Fork:
    """A forked child, with the part of Popen's interface that Child uses."""

    def __init__(self, pid: int, to_child: int, from_child: int) -> None:
        self.pid = pid
        self.returncode: int | None = None
        self.stdin, self.stdout = open(to_child, "wb"), open(from_child, "rb")  # noqa: SIM115

    def wait(self) -> None:
        try:
            self.returncode = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        except ChildProcessError:  # `reap_orphans` has already collected the child
            self.returncode = 0


started_ahead: dict[str, Fork] = {}


def fork(run: Callable[[], object], kept: Sequence[int] = ()) -> Fork | None:
    """Run a function in a forked child that keeps these descriptors. Return None where forking is not safe."""
    with ExitStack() as unneeded:
        pipes: list[int] = []
        for _ in range(2):
            pipes += os.pipe()
            for descriptor in pipes[-2:]:
                unneeded.callback(os.close, descriptor)
        child_stdin, to_child, from_child, child_stdout = pipes
        pid = SYSTEM.fork(run, child_stdin, child_stdout, (*kept, *sent_code.DESCRIPTORS))
        return Fork(pid, os.dup(to_child), os.dup(from_child)) if pid else None


def head_start(module: str, run: Callable[[], object]) -> bool:
    """Fork the module's child process early, to speed up start-up, and return whether the fork succeeded.

    The process calls `run`, and the first Child object created for the module takes the process over. Call this before
    starting any thread, because threads do not survive a fork.
    """
    gc.freeze()  # a garbage collection would write to every object, which defeats copy-on-write
    with suppress(OSError):  # Child will hit the same resource limit later, and report it
        if child := fork(run):
            started_ahead[module] = child
    return module in started_ahead
