"""Calls pystack. The target keeps running, so pystack may meet changing memory, and then crash or hang.

This code therefore runs only in processes that nothing else depends on.
"""

import re
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, NamedTuple

from gputui.model.inspection import Frame, Stacks, ThreadStack
from gputui.process import wire
from gputui.system import SYSTEM

PROCESS_NAME = "gputui-stacks"
TIMEOUT_S = 5
MAX_MEMORY_BYTES = 2**32  # a length that is read from changing memory can be any number
MAX_THREADS, MAX_FRAMES = 64, 200


class StackRequest(NamedTuple):
    pid: int


def _is_python(pid: int) -> bool:
    with open(f"/proc/{pid}/maps", "rb") as maps:
        return re.search(rb"(?m)/(?:lib)?python[0-9.]*\w?(?:\.so[0-9.]*)?(?: \(deleted\))?$", maps.read()) is not None


def _thread(thread: Any) -> ThreadStack:
    codes = [frame.code for frame in thread.frames]
    codes = codes if len(codes) <= MAX_FRAMES else codes[: MAX_FRAMES // 2] + codes[-MAX_FRAMES // 2 :]
    return ThreadStack(thread.tid, tuple(Frame(code.filename, code.location.lineno, code.scope) for code in codes))


def _read(pid: int) -> Stacks:
    try:
        if not _is_python(pid):
            return Stacks(pid, error="not-python")
        if not find_spec("pystack"):
            return Stacks(pid, error="no-reader")
        open(f"/proc/{pid}/mem", "rb").close()  # this needs the same permission as reading a stack
    except PermissionError:
        return Stacks(pid, error="denied")
    from pystack.engine import get_process_threads

    threads = get_process_threads(pid, stop_process=False, locals=False)
    # Python lists its oldest thread last. In a container, that is the only sign of which thread is the main one.
    in_order = sorted(threads, key=lambda thread: thread.tid == pid)[::-1]
    return Stacks(pid, tuple(map(_thread, in_order[:MAX_THREADS])), None if threads else "unreadable")


def read(pid: int) -> Stacks:
    """Return the process's stacks. The calling process is killed if that takes too long."""
    with SYSTEM.killed_after(TIMEOUT_S), suppress(Exception):
        return _read(pid)
    return Stacks(pid, error="unreadable")


def prepare_process() -> None:
    SYSTEM.name_process(PROCESS_NAME)
    SYSTEM.make_expendable(MAX_MEMORY_BYTES)


def main() -> None:
    prepare_process()
    for request in wire.messages([StackRequest]):
        assert isinstance(request, StackRequest)
        wire.send(read(request.pid))
