"""Holds all threads of a process still but one, as a debugger does. No signal can stop only some threads."""

import sys

assert sys.platform == "linux"

import ctypes
import errno
import os
import re
import signal
import time
from contextlib import suppress

from gputui.system.portable import ThreadHold

PTRACE_DETACH, PTRACE_GETSIGINFO, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4202, 0x4206, 0x4207
PTRACE_EVENT_STOP = 128
TGKILL_NUMBERS = {"x86_64": 234, "aarch64": 131, "ppc64le": 250}  # glibc has no function for it before 2.30
TIMEOUT_S, POLL_S, DEADLOCK_S = 1, 0.002, 8
LOCKING_CODE = re.compile(r"(?m)^([0-9a-f]+)-([0-9a-f]+) r-x.*/lib(?:cuda|c|pthread)[.-]")

_libc = ctypes.CDLL(None, use_errno=True)


def _ptrace(request: int, thread: int, data: int = 0) -> None:
    if _libc.ptrace(request, thread, None, ctypes.c_void_p(data)):
        raise OSError(ctypes.get_errno(), "ptrace")


def _read(thread: int, name: str) -> str:
    with suppress(OSError), open(f"/proc/{thread}/task/{thread}/{name}", errors="replace") as file:
        return file.read()
    return ""


def _state(thread: int) -> str:
    """Return the state as in proc(5): T if a signal has stopped the thread, t if it is held, X or Z if it has ended."""
    return _read(thread, "stat").rpartition(")")[2][1:2] or "X"


def _detach(thread: int) -> bool:
    """Release a thread. Return False if it has not come to a stop yet, so that this must be tried again."""
    info = (ctypes.c_int * 32)()  # a siginfo_t, which begins with the signal, an errno and a code
    try:
        _ptrace(PTRACE_GETSIGINFO, thread, ctypes.addressof(info))
        # The thread may have stopped on its way to handle a signal, which must not be lost.
        _ptrace(PTRACE_DETACH, thread, 0 if info[2] >> 8 == PTRACE_EVENT_STOP else info[0])
    except OSError as error:
        return error.errno != errno.ESRCH or _state(thread) in "XZ"
    return True


class LinuxThreadHold(ThreadHold):
    def __init__(self, pid: int, free_thread: int) -> None:
        self._pid, self._free_thread, self._held = pid, free_thread, set[int]()
        self._awake = set[int]()  # the held threads that were not asleep just before they were stopped
        self._stuck_since: tuple[float, list[str]] | None = None  # a time, and the process's CPU use then

    def begin(self) -> None:
        ends_at = time.monotonic() + TIMEOUT_S
        self._stop_threads(ends_at)
        while self._may_hold_a_lock() and time.monotonic() < ends_at:
            self.end()
            time.sleep(POLL_S)
            self._stop_threads(ends_at)
        self._arm()

    def _stop_threads(self, ends_at: float) -> None:
        seen = {self._free_thread, *self._held}
        while new := set(map(int, os.listdir(f"/proc/{self._pid}/task"))) - seen:
            seen |= new
            for thread in new:
                (self._awake.discard if _state(thread) in "ST" else self._awake.add)(thread)
                try:
                    _ptrace(PTRACE_SEIZE, thread)
                    self._held.add(thread)
                    _ptrace(PTRACE_INTERRUPT, thread)
                except OSError:
                    if _state(thread) not in "XZ":
                        raise
            # A thread that is stuck in the kernel stops when it comes out, so it need not be waited for.
            while any(_state(thread) not in "tXZ" for thread in new) and time.monotonic() < ends_at:
                time.sleep(POLL_S)

    def _may_hold_a_lock(self) -> bool:
        """Return whether a thread was running in code whose locks the free thread needs, which could hang that one."""
        calls = ((thread, _read(thread, "syscall").split()) for thread in self._held)
        # The first field is -1 outside any system call, and the last is the address of the next instruction.
        addresses = [
            int(call[-1], 16) for thread, call in calls if call[1:] and (call[0] == "-1" or thread in self._awake)
        ]
        ranges = LOCKING_CODE.findall(_read(self._pid, "maps")) if addresses else []
        return any(int(start, 16) <= address < int(end, 16) for start, end in ranges for address in addresses)

    def _is_deadlocked(self) -> bool:
        """Return whether the free thread has waited for a lock for DEADLOCK_S, while the whole process did nothing."""
        with open(f"/proc/{self._pid}/stat", errors="replace") as file:
            cpu_ticks = file.read().rpartition(")")[2].split()[11:13]
        if "futex" not in _read(self._free_thread, "wchan"):
            self._stuck_since = None
        elif not self._stuck_since or self._stuck_since[1] != cpu_ticks:
            self._stuck_since = time.monotonic(), cpu_ticks
        return self._stuck_since is not None and time.monotonic() - self._stuck_since[0] > DEADLOCK_S

    def renew(self) -> None:
        if not self._is_deadlocked():
            self._arm()
            return
        # A held thread has the lock. Letting the threads run for a moment is a risk, but otherwise all is lost.
        self._stuck_since = None
        os.kill(self._pid, signal.SIGCONT)
        self.end()
        time.sleep(POLL_S)
        self.begin()

    def _arm(self) -> None:
        if _state(self._free_thread) == "T":
            os.kill(self._pid, signal.SIGCONT)  # this does not continue a held thread
        for thread in sorted(self._held, key=lambda thread: thread == self._pid):
            _libc.syscall(TGKILL_NUMBERS[os.uname().machine], self._pid, thread, signal.SIGSTOP)

    def end(self) -> bool:
        self._held = {thread for thread in self._held if not _detach(thread)}
        return not self._held
