"""The table of other hosts' jobs, from what `gputui jobs --json` prints there."""

import shlex
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from gputui.base import clock, units
from gputui.render import hosts, job_table
from gputui.render.lines import DASH, Line, Span


class HostReason(NamedTuple):
    code: str
    message: str


class HostJob(NamedTuple):
    """One job in the JSON. Most keys are null for another user's job, and older releases lack some."""

    state: str
    id: int | None = None
    user: str | None = None
    name: str | None = None
    outcome: str | None = None
    status: int | None = None
    reason: HostReason | None = None
    paused: bool = False
    stalled: bool = False
    stalled_s: float = 0
    place: int | None = None
    waits_for: str | None = None
    running_since: str | None = None
    run_s: float | None = None
    devices: tuple[str, ...] = ()
    indices: tuple[int | None, ...] = ()
    command: tuple[str, ...] = ()
    command_line: str | None = None

    @property
    def kind(self) -> str:
        return self.outcome or ("waiting" if self.state == "starting" else self.state)


class HostJobs(NamedTuple):
    jobs: tuple[HostJob, ...]
    counts: dict[str, int] | None = None  # of the user's own jobs, including those that are not listed


def _state(job: HostJob) -> Span:
    if job.kind == "failed":
        return job_table.failure_label(job.reason and job.reason.code, job.status)
    if job.paused:
        return "paused", "warning"
    if job.stalled:
        return f"stalled {units.coarse_duration(job.stalled_s)}", "critical bold"
    return f"{job.kind} #{job.place}" if job.place else job.kind, job_table.KIND_STYLES.get(job.kind, "")


def _cells(job: HostJob) -> dict[str, Span]:
    indices = {id: index for id, index in zip(job.devices, job.indices, strict=False) if index is not None}
    has_reason = job.kind in ("failed", "vanished") and job.reason and job.reason.code not in job_table.OBVIOUS_REASONS
    return {
        ">JOB": (str(job.id or DASH), "bold"),
        "USER": (job.user or DASH, ""),
        "NAME": (job.name or DASH, "" if job.name else "muted"),
        "STATE": _state(job),
        "STARTED": (clock.without_year(job.running_since) if job.running_since else DASH, "muted"),
        ">TIME": (DASH if job.run_s is None else units.duration(max(0, job.run_s)), "muted"),
        "GPUS": (f"needs {job.waits_for}" if job.waits_for else job_table.cards(job.devices, indices), "muted"),
        "COMMAND": (job.command_line or shlex.join(job.command) or DASH, ""),
        "REASON": (job.reason.message if has_reason and job.reason else "", "critical"),
    }


def table(listings: Mapping[str, HostJobs], width: int | None, *, with_users: bool) -> list[Line]:
    """Return one table of all hosts' jobs, and below it the number of the user's jobs in each state on each host."""
    pairs = [(host, job) for host, listing in listings.items() for job in listing.jobs]
    is_needed = {"USER": with_users, "NAME": any(job.name for _, job in pairs)}
    lines = job_table.table_within([{"HOST": hosts.cell(host)} | _cells(job) for host, job in pairs], is_needed, width)
    for host, listing in listings.items():
        listed = Counter(job.kind for job in listing.jobs if job.command)
        counts = listed if listing.counts is None else listing.counts
        more = sum(counts.values()) - listed.total()
        lines.append(
            [(f"{host}: ", "bold"), *(job_table.state_counts(counts) or [("you have no jobs there", "muted")])]
        )
        lines[-1] += [(f"; {more:,} not shown", "muted")] if more > 0 else []
    return lines
