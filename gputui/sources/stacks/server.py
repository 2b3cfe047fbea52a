"""A process above each job that reads the job's stacks on request.

With kernel.yama.ptrace_scope=1, Ubuntu's default, only an ancestor of a process may read its memory. The job's
supervisor is an ancestor, but must not risk a crash. So the supervisor gets a parent that does nothing else.
"""

import os
import socket
from collections.abc import Callable
from contextlib import suppress

from gputui.process import threads, wire
from gputui.sources.stacks import motion, reader
from gputui.sources.stacks.motion import Motion, MotionRequest
from gputui.sources.stacks.reader import StackRequest
from gputui.system import SYSTEM
from gputui.system.programs import shell_status

REQUEST_TIMEOUT_S = 1
MAX_REQUEST_BYTES = 200


def address(pid: int) -> str:
    """Return the name of a server's socket. The name is abstract, so no file is left behind."""
    return f"\0gputui-stacks-{pid}"


def _answer(connection: socket.socket) -> None:
    if SYSTEM.peer_of(connection).uid in (0, SYSTEM.user_id()):
        connection.settimeout(REQUEST_TIMEOUT_S)
        request = wire.unpack(connection.recv(MAX_REQUEST_BYTES).removeprefix(wire.MARK), [StackRequest, MotionRequest])
        if isinstance(request, MotionRequest):
            connection.sendall(wire.pack(Motion(motion.has_returned(request))))
        elif isinstance(request, StackRequest):
            connection.sendall(wire.pack(reader.read(request.pid)))


def _serve() -> None:
    with SYSTEM.listen_locally(address(os.getpid())) as listener:
        while True:
            with listener.accept()[0] as connection, suppress(OSError, ValueError, TypeError):
                _answer(connection)


def run_above(work: Callable[[], object]) -> None:
    """Run `work` in a child that takes over all of this process's descriptors, and serve stacks until the child exits.

    This process then exits with the child's status.
    """
    child = SYSTEM.hand_over_to_child(work)
    with suppress(Exception):  # the job does not need the server
        reader.prepare_process()
        threads.start("serving stacks", _serve)
    os._exit(shell_status(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])))
