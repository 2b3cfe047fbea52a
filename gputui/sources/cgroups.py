"""Finds a process's container, Slurm job or systemd unit from the name of its cgroup."""

import re
from typing import Literal

from gputui.model.readings import Origin
from gputui.sources import sysfs

# The first match wins. A container inside a Slurm job or a pod belongs to that job or pod. systemd comes last, because
# every process is inside some unit.
PATTERNS: list[tuple[Literal["docker", "podman", "kubernetes", "slurm", "systemd"], str]] = [
    ("slurm", r"slurm[^\n]*/job_(\w+)"),
    ("slurm", r"slurmstepd\.scope/(s[0-9A-Z]{13})\b"),  # from 26.05 on, Slurm names a job's cgroup by its SLUID
    ("kubernetes", r"kubepods[^\n]*pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})"),
    ("podman", r"libpod-([0-9a-f]{12})"),
    ("docker", r"docker[-/]([0-9a-f]{12})"),
    ("systemd", r"(?m)^\d+:(?:name=systemd)?:.*/(?!user@)([^/\n]+\.service)(?:/[^./\n]*)*$"),
]


def parse(text: str) -> Origin | None:
    for kind, pattern in PATTERNS:
        if found := re.search(pattern, text):
            return Origin(kind, found[1].replace("_", "-") if kind == "kubernetes" else found[1])
    return None


def origin_of(pid: int) -> Origin | None:
    return parse(sysfs.read_text(f"/proc/{pid}/cgroup") or "")
