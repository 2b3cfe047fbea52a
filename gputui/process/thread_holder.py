"""Holds the threads of a paused GPU process still for as long as its pause record asks for that.

NVIDIA's Lock does not block the calls that wait for the card or ask about it, such as cuStreamQuery and
cuCtxSynchronize, and they crash a process whose GPU memory is in RAM. JAX makes such a call every five seconds.
SIGSTOP is no remedy, since it also stops the thread that moves the memory.
"""

import os
import sys
from contextlib import suppress

from gputui.process import pauses
from gputui.process.identity import ProcessId
from gputui.process.pauses import Pause
from gputui.system import SYSTEM
from gputui.system.portable import ThreadHold

PROCESS_NAME = "gputui-hold"
CHECK_EVERY_S = 2


class ThreadHolder:
    """Follows the pause records that name this process as their holder. Always call it from the same thread."""

    def __init__(self) -> None:
        self._identity = ProcessId.this_process()
        self._hold: ThreadHold | None = None
        self._has_failed = False

    @property
    def is_holding(self) -> bool:
        return self._hold is not None

    def follow(self, record: Pause | None) -> None:
        pid = record.checkpointed_pid if record else None
        if record and pid and record.driver_thread and record.holder == self._identity and not self._has_failed:
            try:
                if self._hold:
                    self._hold.renew()
                else:
                    self._hold = SYSTEM.thread_hold(pid, record.driver_thread)
                    self._hold.begin()
                return
            except OSError:
                self._has_failed = True
        elif not (record and record.holder == self._identity):
            self._has_failed = False
            if self._hold and record and pid and not record.holder:  # otherwise, the process stops by itself
                SYSTEM.resume(pid)
        if self._hold and self._hold.end():
            self._hold = None


def main() -> None:
    """Be the holder for a process that has no supervisor."""
    SYSTEM.name_process(PROCESS_NAME)
    SYSTEM.reset_signals()
    os.chdir("/")
    sys.stdin.read()  # this ends once the record names this process
    holder = ThreadHolder()
    while True:
        with suppress(OSError):
            holder.follow(next((one for one in pauses.own() if one.name == sys.argv[1]), None))
        if not holder.is_holding:
            return
        SYSTEM.wait_to_be_woken(CHECK_EVERY_S)
        SYSTEM.reap_orphans(())
