"""A child process that makes the calls with which NVIDIA's driver moves a process's GPU state into RAM and back.

The calls exist from driver 570 on. Each is carried out by a thread inside the target process. So a call hangs while the
target is stopped, and a call that has begun completes even if this process is killed.
"""

import ctypes
from typing import NamedTuple

from gputui.process import wire
from gputui.system import SYSTEM

NO_SUCH_CALL = -1


class Call(NamedTuple):
    name: str  # "Init", or what follows "cuCheckpointProcess"
    pid: int
    deadline_s: int
    lock_timeout_ms: int = 0


class Returned(NamedTuple):
    code: int  # a CUresult, or NO_SUCH_CALL
    value: int = 0  # the result of GetState or GetRestoreThreadId


def _make(call: Call) -> Returned:
    try:
        library = ctypes.CDLL("libcuda.so.1")
        function = getattr(library, "cuInit" if call.name == "Init" else f"cuCheckpointProcess{call.name}")
    except (OSError, AttributeError):
        return Returned(NO_SUCH_CALL)
    # Each call takes a zeroed struct of 64 bytes. Lock's begins with the timeout, and a result is in its first field.
    arguments = (ctypes.c_uint32 * 16)(call.lock_timeout_ms)
    return Returned(function(0) if call.name == "Init" else function(call.pid, arguments), arguments[0])


def main() -> None:
    SYSTEM.name_process("gputui-pause")
    SYSTEM.reset_signals()
    for call in wire.messages([Call]):
        assert isinstance(call, Call)
        with SYSTEM.killed_after(call.deadline_s):  # the parent has a deadline too, but may have been killed
            wire.send(_make(call))
