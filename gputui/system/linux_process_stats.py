"""Process statistics read directly from /proc. psutil is slower, and importing it would delay start-up."""

import sys

assert sys.platform == "linux"

import os
import pwd
import re
import time
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from gputui.system.process_stats import DISK_WAITS, NETWORK_FILE_WAITS, ProcessStats, ProcessUsage, ThreadTimes

TICKS_PER_SECOND, PAGE_BYTES = os.sysconf("SC_CLK_TCK"), os.sysconf("SC_PAGE_SIZE")
MAX_CHARACTER_BYTES = 4
MAX_DESCENDANTS = 64


def _read(name: str, size: int = 4096) -> bytes:
    with open(f"/proc/{name}", "rb", buffering=0) as file:
        return file.read(size)


def _number(label: bytes, text: bytes) -> int:
    if found := re.search(rb"^%b\s+(\d+)" % label, text, re.MULTILINE):
        return int(found[1])
    raise OSError(f"/proc has no {label.decode()} line")


def _stat(pid: int | str, *fields: int) -> list[int]:
    """Return fields of /proc/PID/stat by their numbers in proc(5). Field 2 is a name that may contain any character."""
    after_name = _read(f"{pid}/stat").rpartition(b")")[2].split()
    if len(after_name) <= max(fields) - 3:
        raise ProcessLookupError(pid)
    return [int(after_name[field - 3]) for field in fields]


def _children(pid: int, thread: int | None = None) -> list[int]:
    """Return the PIDs of the children of one thread, by default the main thread.

    A GPU program has too many threads to check all of them at every reading.
    """
    return list(map(int, _read(f"{pid}/task/{thread or pid}/children").split()))


def _threads(pid: int) -> list[int]:
    with suppress(OSError):
        return list(map(int, os.listdir(f"/proc/{pid}/task")))
    return []


def _thread_times(folder: str) -> ThreadTimes:
    ran_ns, waited_ns, _ = map(int, _read(f"{folder}/schedstat").split())
    times = ThreadTimes(ran_ns / 1e9, waited_ns / 1e9, major_faults=_stat(folder, 12)[0])
    with suppress(OSError):  # a kernel that is built without symbol names has no wchan
        channel = os.fsdecode(_read(f"{folder}/wchan"))
        return times._replace(waits_for_disk=bool(re.search(f"{DISK_WAITS}|{NETWORK_FILE_WAITS}", channel)))
    return times


@lru_cache(maxsize=1)
def _booted_s(_second: int) -> int:
    """Return the boot time as Unix time, cached for as long as `_second` stays the same.

    The boot time changes when the clock is set, but on a large machine /proc/stat is too slow to read for every
    process.
    """
    return _number(b"btime", _read("stat", -1))


class LinuxProcessStats(ProcessStats):
    def host_times(self) -> tuple[float, float]:
        ticks = [int(word) for word in _read("stat").partition(b"\n")[0].split()[1:9]]  # user time includes guests
        return sum(ticks[3:5]), sum(ticks)

    def host_memory_bytes(self) -> tuple[int, int]:
        text = _read("meminfo")
        total_kib = _number(b"MemTotal:", text)
        return 1024 * min(total_kib, _number(b"MemAvailable:", text)), 1024 * total_kib

    def usage(self, pid: int) -> ProcessUsage:
        parent_pid, user_ticks, system_ticks, pages, core = _stat(pid, 4, 14, 15, 24, 39)
        return ProcessUsage((user_ticks + system_ticks) / TICKS_PER_SECOND, pages * PAGE_BYTES, parent_pid, core)

    def descendants_cpu_s(self, pid: int, excluded: Collection[int]) -> float | None:
        ticks, pending = sum(_stat(pid, 16, 17)), _children(pid)
        for child in islice(pending, MAX_DESCENDANTS):  # grandchildren, such as a fork server's workers, are appended
            with suppress(OSError):
                if child not in excluded:
                    ticks += sum(_stat(child, 14, 15, 16, 17))
                    pending += _children(child)
        return ticks / TICKS_PER_SECOND

    def ancestors(self, pid: int) -> list[int]:
        found: list[int] = []
        with suppress(OSError):
            while (pid := _stat(pid, 4)[0]) and pid not in found:
                found.append(pid)
        return found

    def family(self, pid: int, limit: int) -> list[int]:
        found = [pid]
        for process in islice(found, limit):  # the loop appends each process's children
            for thread in _threads(process):
                with suppress(OSError):
                    found += _children(process, thread)
        return found[:limit]

    def thread_times(self, pid: int) -> dict[int, ThreadTimes]:
        times = {}
        for process in self.family(pid, MAX_DESCENDANTS):  # a descendant may be a compiler
            for thread in _threads(process):
                with suppress(OSError):
                    times[thread] = _thread_times(f"{process}/task/{thread}")
        return times

    def started_s(self, pid: int) -> float:
        return _booted_s(int(time.monotonic())) + _stat(pid, 22)[0] / TICKS_PER_SECOND

    def user(self, pid: int) -> str:
        user_id = _number(b"Uid:", _read(f"{pid}/status"))
        try:
            return pwd.getpwuid(user_id).pw_name
        except KeyError:
            return str(user_id)

    def command(self, pid: int, max_characters: int) -> str:
        words = _read(f"{pid}/cmdline", max_characters * MAX_CHARACTER_BYTES).rstrip(b"\0")
        return os.fsdecode(words.replace(b"\0", b" "))[:max_characters]
