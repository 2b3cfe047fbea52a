"""How much more RAM a process can take before the kernel kills something."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from gputui.sources import sysfs
from gputui.system import SYSTEM


class Headroom(NamedTuple):
    size_bytes: int
    cgroup: str | None = None  # the cgroup whose limit applies, or None for the machine's RAM


class Hierarchy(NamedTuple):
    pattern: str  # finds the process's cgroup in /proc/PID/cgroup
    root: str
    limit_files: tuple[str, ...]
    usage_file: str
    stat_prefix: str


HIERARCHIES = (
    # Above memory.high, the kernel slows a process down so much that a pause would not finish.
    Hierarchy(r"(?m)^0::(/.*)$", "", ("memory.max", "memory.high"), "memory.current", ""),
    Hierarchy(r"(?m)^\d+:memory:(/.*)$", "/memory", ("memory.limit_in_bytes",), "memory.usage_in_bytes", "total_"),
)


def _cgroup_headroom(folder: str, hierarchy: Hierarchy) -> int | None:
    texts = (sysfs.read_text(f"{folder}/{name}") or "" for name in hierarchy.limit_files)
    if not (limits := [int(text) for text in texts if text.isdecimal()]):
        return None
    used_bytes = int(sysfs.read_text(f"{folder}/{hierarchy.usage_file}") or 0)
    stat = sysfs.read_text(f"{folder}/memory.stat") or ""
    cache_bytes = sum(map(int, re.findall(rf"(?m)^{hierarchy.stat_prefix}(?:in)?active_file (\d+)$", stat)))
    return max(0, min(limits) - max(0, used_bytes - cache_bytes))  # the kernel drops cached files to make room


def cgroup_headrooms(membership: str, mount: str = "/sys/fs/cgroup") -> Iterator[Headroom]:
    """Yield the room under each limit on a cgroup and its ancestors. `membership` is the text of /proc/PID/cgroup."""
    for hierarchy in HIERARCHIES:
        for path in map(PurePosixPath, re.findall(hierarchy.pattern, membership)):
            for cgroup in (path, *path.parents):
                if (size_bytes := _cgroup_headroom(f"{mount}{hierarchy.root}{cgroup}", hierarchy)) is not None:
                    yield Headroom(size_bytes, str(cgroup))


def headroom(pid: int) -> Headroom:
    """Return the tightest of the machine's available RAM and the process's cgroup limits. Swap does not count."""
    machine = Headroom(SYSTEM.process_stats().host_memory_bytes()[0])
    limits = cgroup_headrooms(sysfs.read_text(f"/proc/{pid}/cgroup") or "")
    return min([machine, *limits], key=lambda one: one.size_bytes)
