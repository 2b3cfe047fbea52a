"""A child's end of the pipe to its parent. It imports little, since every child starts with it."""

import json
import os
import sys
from _thread import allocate_lock
from collections.abc import Iterator
from typing import Any

Message = dict[str, Any]
MARK = b"\x1e"  # drivers print to the same pipe, so messages are marked
PR_SET_PDEATHSIG, PR_SET_NAME, PR_SET_CHILD_SUBREAPER = 1, 15, 36
SIGKILL = 9
_sending = allocate_lock()


def send(**message: Any) -> None:
    line = MARK + json.dumps(message, separators=(",", ":")).encode() + b"\n"
    with _sending:
        try:
            while line:
                line = line[os.write(1, line) :]
        except OSError:  # the parent is gone
            os._exit(0)


def messages() -> Iterator[Message]:
    """Ends when the parent does."""
    return (json.loads(line) for line in sys.stdin.buffer)


def prctl(option: int, argument: int | bytes) -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(option, argument, 0, 0, 0)


def die_with_parent(name: str) -> None:
    """The kernel sees to it even while a hung driver holds Python's lock."""
    prctl(PR_SET_PDEATHSIG, SIGKILL)
    prctl(PR_SET_NAME, name.encode())
