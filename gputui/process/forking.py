"""Starts a child by forking, which avoids starting a new interpreter and repeating the parent's imports."""

import gc
import marshal
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress

from gputui.process import sent_code
from gputui.system import SYSTEM


class Fork:
    """A forked child, with the part of Popen's interface that Child uses."""

    def __init__(self, pid: int, to_child: int, from_child: int) -> None:
        self.pid = pid
        self.returncode: int | None = None
        self.awaits_environment = False
        self.stdin, self.stdout = open(to_child, "wb"), open(from_child, "rb")  # noqa: SIM115

    def wait(self) -> None:
        try:
            self.returncode = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        except ChildProcessError:  # `reap_orphans` has already collected the child
            self.returncode = 0


_started_ahead: list[tuple[str, Fork]] = []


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


def head_start(module: str, run: Callable[[], object]) -> Fork | None:
    """Fork the module's child process early, to speed up start-up. Return None if that is not possible.

    The process calls `run`, and the next Child object created for the module takes the process over. Call this before
    starting any thread, because threads do not survive a fork.
    """
    gc.freeze()  # a garbage collection would write to every object, which defeats copy-on-write
    with suppress(OSError):  # Child will hit the same resource limit later, and report it
        if child := fork(run):
            _started_ahead.append((module, child))
            return child
    return None


def keep_ready(module: str, main: Callable[[], object]) -> None:
    """Fork like `head_start`, but let the process wait for the environment of the Child that takes it over."""

    def run() -> None:
        with suppress(EOFError):  # the process was not needed after all
            environment = marshal.load(sys.stdin.buffer)
            os.environ.clear()
            os.environ.update(environment)
            main()

    if child := head_start(module, run):
        child.awaits_environment = True


def take_over(module: str, env: Mapping[str, str] | None) -> Fork | None:
    """Return a process that was forked early for the module, if there is one. Any thread may call this."""
    for entry in [entry for entry in _started_ahead if entry[0] == module]:
        with suppress(ValueError):  # another thread was quicker
            _started_ahead.remove(entry)
            if (child := entry[1]).awaits_environment:
                child.stdin.write(marshal.dumps(dict(os.environ if env is None else env)))
                child.stdin.flush()
            return child
    return None
