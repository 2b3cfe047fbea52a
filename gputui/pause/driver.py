"""Asks NVIDIA's driver, through a child process with a deadline, to take a process off its cards or to put it back."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import IntEnum

from gputui.base import units
from gputui.base.errors import UnknownError
from gputui.model.device import Device
from gputui.pause.progress import Activity, OnActivity
from gputui.process.pauses import move_deadline_s
from gputui.process.probe import Probe
from gputui.sources import cuda_checkpoint
from gputui.sources.cuda_checkpoint import Call, Returned
from gputui.system import SYSTEM

OUT_OF_MEMORY, NOT_INITIALIZED, NOT_READY, NOT_SUPPORTED = 2, 3, 600, 801
ERROR_NAMES = {OUT_OF_MEMORY: "out of memory", 304: "operating system error", NOT_SUPPORTED: "not supported"}
LOCK_TIMEOUT_S = 10  # for the work that the process has already given the card
SHORT_DEADLINE_S = 15


class State(IntEnum):
    RUNNING, LOCKED, CHECKPOINTED, FAILED = range(4)


class CallError(UnknownError):
    def __init__(self, call: str, pid: int, code: int) -> None:
        self.call, self.code, name = call, code, f" ({ERROR_NAMES[code]})" if code in ERROR_NAMES else ""
        super().__init__(f"NVIDIA's driver gave error {code}{name} for cuCheckpointProcess{call} on PID {pid}")


def ram_bytes(pid: int) -> int:
    with suppress(OSError):
        return SYSTEM.process_stats().usage(pid).memory_bytes
    return 0


class Driver:
    """The driver's calls for one process. Each raises CallError if it fails, and UnknownError if it hangs.

    A thread of the process carries out the calls, so they hang while the process is stopped.
    """

    def __init__(self, pid: int, cards: Sequence[Device], locks: Sequence[int], on_activity: OnActivity) -> None:
        """Start the child. It inherits the `locks`, so they outlast a call even if this process is killed."""
        self._pid, self._on_activity, self._is_moving = pid, on_activity, False
        self._may_initialize = not any(card.hard_masked or card.masked is None for card in cards)
        env = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
        self._probe = Probe(cuda_checkpoint.__name__, [Returned], env, (), kept=locks)

    def __enter__(self) -> "Driver":
        return self

    def __exit__(self, *_: object) -> None:
        # A move goes on without its caller, so the child stays to hold the locks until the move has ended.
        if self._is_moving:
            self._probe.child.close_input()
        else:
            self._probe.child.kill()

    def _call(self, name: str, activity: Callable[[], Activity], deadline_s: int = SHORT_DEADLINE_S) -> Returned:
        self._is_moving = name in ("Checkpoint", "Restore")
        self._probe.child.send(Call(name, self._pid, 2 * deadline_s, 1000 * LOCK_TIMEOUT_S * (name == "Lock")))
        try:
            returned = self._probe.next_message(self._probe.now(), deadline_s, lambda: self._on_activity(activity()))
        except TimeoutError:
            raise UnknownError(f"NVIDIA's driver did not answer for PID {self._pid} within {deadline_s} s") from None
        self._is_moving = False
        if not isinstance(returned, Returned):
            raise UnknownError(f"the process that calls NVIDIA's driver died ({self._probe.child.exit_summary})")
        if returned.code:
            raise CallError(name, self._pid, returned.code)
        return returned

    def _waiting(self) -> Activity:
        return Activity("waiting for NVIDIA's driver")

    def state(self, moving_bytes: int = 0) -> State:
        """Return the process's state, after waiting for any earlier move of up to `moving_bytes` to finish."""
        deadline_s = move_deadline_s(moving_bytes) if moving_bytes else SHORT_DEADLINE_S
        try:
            returned = self._call("GetState", self._waiting, deadline_s)
        except CallError as error:
            # cuInit opens every card. Driver 580 works without it, but NVIDIA does not promise that.
            if not (error.code == NOT_INITIALIZED and self._may_initialize):
                raise
            with suppress(CallError):
                self._call("Init", self._waiting, 4 * SHORT_DEADLINE_S)
            returned = self._call("GetState", self._waiting, deadline_s)
        return State(min(returned.value, State.FAILED))

    def thread(self) -> int:
        """Return the id of the thread inside the process that carries out the calls."""
        return self._call("GetRestoreThreadId", self._waiting).value

    def lock(self) -> None:
        """Block the process's CUDA calls, and wait for its work on the cards to finish."""
        waiting = Activity(f"waiting for the GPU work of PID {self._pid} to finish")
        self._call("Lock", lambda: waiting, LOCK_TIMEOUT_S + SHORT_DEADLINE_S)

    def checkpoint(self, size_bytes: int) -> None:
        text, before_bytes = f"moving {units.size(size_bytes)} of PID {self._pid} into RAM", ram_bytes(self._pid)

        def moving() -> Activity:
            return Activity(text, min(1, max(0, ram_bytes(self._pid) - before_bytes) / (size_bytes or 1)))

        self._call("Checkpoint", moving, move_deadline_s(size_bytes))

    def restore(self, size_bytes: int) -> None:
        """Move the memory back. If a card has too little room, the driver destroys the process's GPU state for good."""
        # The process's RAM shrinks only at the end, so it shows no progress.
        moving = Activity(f"moving {units.size(size_bytes)} of PID {self._pid} back to the GPU")
        self._call("Restore", lambda: moving, move_deadline_s(size_bytes))

    def unlock(self) -> None:
        self._call("Unlock", self._waiting)
