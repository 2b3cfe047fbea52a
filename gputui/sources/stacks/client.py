"""Gets a process's stacks from the server above its job, or else from a child process of our own."""

from contextlib import suppress
from queue import Empty
from typing import TypeVar

from gputui.base.errors import GputuiError
from gputui.model.inspection import Stacks
from gputui.process import wire
from gputui.process.child import Child
from gputui.process.inbox import Inbox
from gputui.sources import process_activity
from gputui.sources.stacks import motion, reader, server
from gputui.sources.stacks.motion import Motion, MotionRequest
from gputui.sources.stacks.reader import StackRequest
from gputui.system import SYSTEM

Answer = TypeVar("Answer", Stacks, Motion)
TIMEOUT_S = reader.TIMEOUT_S + 1


def _ask_server(request: StackRequest | MotionRequest, kind: type[Answer]) -> Answer | None:
    for ancestor in process_activity.lineage(request.pid):
        if SYSTEM.process_title(ancestor) == reader.PROCESS_NAME:
            with suppress(OSError, ValueError, TypeError), SYSTEM.connect_locally(server.address(ancestor)) as link:
                if SYSTEM.peer_of(link).pid == ancestor:  # anyone could have taken the socket's name
                    link.settimeout(TIMEOUT_S)
                    link.sendall(wire.pack(request))
                    with link.makefile("rb") as answer:
                        message = wire.unpack(answer.readline().removeprefix(wire.MARK), [kind])
                    return message if isinstance(message, kind) else None
    return None


def has_returned(request: MotionRequest) -> bool | None:
    """Call `motion.has_returned`, here or in the job's server. It only reads bytes, so it cannot crash this process."""
    if (result := motion.has_returned(request)) is None and (answer := _ask_server(request, Motion)):
        return answer.has_returned
    return result


class StackClient:
    """Reads stacks for one thread. Closing it ends the child process, if one was needed."""

    def __init__(self) -> None:
        self._child: Child | None = None
        self._answers = Inbox[object]()

    def __enter__(self) -> "StackClient":
        return self

    def __exit__(self, *_: object) -> None:
        if self._child:
            self._child.kill()
            self._child = None

    def read(self, pid: int) -> Stacks:
        if not SYSTEM.has_device_files:
            return Stacks(pid, error="unreadable")
        return _ask_server(StackRequest(pid), Stacks) or self._ask_child(pid)

    def _ask_child(self, pid: int) -> Stacks:
        with suppress(GputuiError, Empty):
            if self._child is None:
                self._answers = answers = Inbox[object]()
                self._child = Child(reader.__name__, [Stacks], lambda _, message: answers.put(message))
            self._child.send(StackRequest(pid))
            if isinstance(stacks := self._answers.get(TIMEOUT_S), Stacks):
                return stacks
        self.__exit__()
        return Stacks(pid, error="unreadable")
