"""Reads from /proc how much a process has done, and what it waits for. These files are readable even if it hangs."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from gputui.model.inspection import Counters, Waits
from gputui.sources import sysfs
from gputui.system import SYSTEM

TICKS_PER_S = 100  # the unit of CPU time in /proc, on every architecture that has GPU drivers
MAX_TABLE_BYTES = 2**22
SIGSTOP_BIT = 1 << 18
TCP_LISTEN, UDP_UNCONNECTED, UNIX_LISTEN = "0A", "07", "00010000"


def _io_bytes(folder: str) -> int | None:
    """Return the bytes read and written. `read_bytes` and `write_bytes` add what goes through mapped files."""
    found = re.findall(r"(?m)^(?:rchar|wchar|read_bytes|write_bytes): (\d+)", sysfs.read_text(f"{folder}/io") or "")
    return sum(map(int, found)) if found else None


def _stat(folder: str) -> tuple[str, list[str]]:
    """Return the name in a `stat` file, and the fields after it. The first of those is field 3 in proc(5)."""
    before, _, after = (sysfs.read_text(f"{folder}/stat") or "").rpartition(")")
    return before.partition("(")[2], after.split()


def lineage(pid: int) -> list[int]:
    """Return the PID, and then those of the process's ancestors, starting with its parent and leaving out init."""
    return [pid, *(parent for parent in SYSTEM.process_stats().ancestors(pid) if parent != 1)]


class JobControl(NamedTuple):
    parent_pid: int
    group: int
    is_in_foreground: bool
    ignores_hang_up: bool


def job_control(pid: int) -> JobControl | None:
    """Return the process's place in its terminal's job control, or None if it has no terminal."""
    fields = _stat(f"/proc/{pid}")[1]
    if not fields or fields[4] == "0":
        return None
    return JobControl(int(fields[1]), int(fields[2]), fields[2] == fields[5], bool(int(fields[30]) & 1))


def find_thread(pid: int, name_prefix: str) -> int | None:
    names = ((id, sysfs.read_text(f"/proc/{pid}/task/{id}/comm") or "") for id in sysfs.entries(f"/proc/{pid}/task"))
    return next((int(id) for id, name in names if name.startswith(name_prefix)), None)


def thread_group(id: int) -> int:
    """Return the PID of the process that has the thread with this id. A main thread's id is the PID."""
    found = re.search(r"(?m)^Tgid:\s+(\d+)", sysfs.read_text(f"/proc/{id}/status") or "")
    return int(found[1]) if found else id


def tracer(pid: int) -> int | None:
    """Return the PID of the process that traces this one, as a debugger does."""
    found = re.search(r"(?m)^TracerPid:\s+([1-9]\d*)", sysfs.read_text(f"/proc/{pid}/status") or "")
    return int(found[1]) if found else None


def has_pending_stop(pid: int) -> bool:
    """Return whether a SIGSTOP for the process's main thread is waiting to be delivered."""
    found = re.search(r"(?m)^SigPnd:\s+(\w+)", sysfs.read_text(f"/proc/{pid}/status") or "")
    return bool(found and int(found[1], 16) & SIGSTOP_BIT)


def stack_top(pid: int) -> int:
    """Return the address at which the main thread's call stack begins. Its arguments and environment lie above that."""
    return int(_stat(f"/proc/{pid}")[1][25])


def open_files(pid: int) -> set[str]:
    """Return the targets of the process's file descriptors, or nothing if this user may not see them."""
    targets = set()
    with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as links:
        for link in links:
            with suppress(OSError):
                targets.add(os.readlink(link))
    return targets


def counters(pid: int) -> Counters | None:
    """Return the process's counters, or None if it has ended."""
    folder, main = f"/proc/{pid}", f"/proc/{pid}/task/{pid}"
    (name, fields), (_, main_fields) = _stat(folder), _stat(main)
    if not (fields and main_fields) or (fields[0] == "Z" and int(fields[17]) <= 1):
        return None
    return Counters(
        name,
        cpu_s=sum(map(int, fields[11:15])) / TICKS_PER_S,
        main_cpu_s=sum(map(int, main_fields[11:13])) / TICKS_PER_S,
        io_bytes=_io_bytes(folder),
        main_io_bytes=_io_bytes(main) or 0,
        main_wakeups=int((sysfs.read_text(f"{main}/schedstat") or "0").split()[-1]),
        thread_count=int(fields[17]),
        is_suspended=fields[0] in "Tt",
    )


def _rows(pid: int, table: str) -> list[list[str]]:
    with suppress(OSError), open(f"/proc/{pid}/net/{table}", errors="replace") as file:
        return [line.split() for line in file.read(MAX_TABLE_BYTES).splitlines()[1:]]
    return []


def listening_ports(pid: int) -> frozenset[int]:
    """Return the TCP and UDP ports on which the process listens, and 0 if it listens on a Unix socket."""
    if not (inodes := {target[8:-1] for target in open_files(pid) if target.startswith("socket:[")}):
        return frozenset()
    tables = {"tcp": TCP_LISTEN, "tcp6": TCP_LISTEN, "udp": UDP_UNCONNECTED, "udp6": UDP_UNCONNECTED}
    ports = {
        int(row[1].rpartition(":")[2], 16)
        for table, state in tables.items()
        for row in _rows(pid, table)
        if row[9:] and row[3] == state and row[9] in inodes
    }
    # CUDA listens on a Unix socket in every process. That one has an abstract name, which starts with @.
    unix = (row for row in _rows(pid, "unix") if row[7:] and row[3] == UNIX_LISTEN and row[6] in inodes)
    return frozenset(ports | {0 for row in unix if not row[7].startswith("@")})


def wait_channels(pid: int) -> dict[int, str]:
    threads = map(int, sysfs.entries(f"/proc/{pid}/task"))
    return {id: (sysfs.read_text(f"/proc/{pid}/task/{id}/wchan") or "").removeprefix("0") for id in threads}


def waits(pid: int) -> Waits:
    return Waits(wait_channels(pid), listening_ports(pid))


def variable(pid: int, name: str) -> str | None:
    """Return a variable that the process started with. This can block if the process is stuck in a driver."""
    with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
        for entry in file.read().split(b"\0"):
            if entry.startswith(prefix := f"{name}=".encode()):
                return os.fsdecode(entry.removeprefix(prefix))
    return None
