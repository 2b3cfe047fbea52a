"""The interface through which the dashboard lists and steers jobs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, Protocol

from gputui.base.errors import cause_of
from gputui.base.text import printable
from gputui.jobs import log_window
from gputui.jobs.log_window import LogLine, LogWindow
from gputui.model.snapshot import QueueSummary

if TYPE_CHECKING:
    from gputui.jobs.queue_status import OtherUsersJobs, QueuePosition
    from gputui.jobs.state import Command, Job
    from gputui.launch.request import Request
    from gputui.model.inspection import Stacks

Report = Callable[[str], None]


class JobQuery(NamedTuple):
    is_full: bool = False  # otherwise only the running jobs, and a few of the others, are wanted
    filter: str = ""
    also: int | None = None  # a job that is wanted in any case, so that it cannot vanish from under the cursor


class JobList(NamedTuple):
    jobs: Sequence[Job] = ()  # in the order of `in_display_order`
    positions: Mapping[int, QueuePosition] = {}
    counts: Mapping[str, int] = {}  # of all jobs, by kind; stalled and paused jobs count as kinds of their own
    last_lines: Mapping[int, str] = {}
    others: Sequence[OtherUsersJobs] = ()
    machine: str = ""  # this machine's name
    errors: Sequence[str] = ()  # why some jobs could not be read
    trouble: str = ""  # what keeps the whole queue from working
    query: JobQuery = JobQuery()

    @property
    def summary(self) -> QueueSummary:
        others_waiting = sum(one.job_count for one in self.others if one.state == "waiting")
        return QueueSummary(dict(self.counts), others_waiting, self.trouble)


NO_JOBS = JobList()


def in_display_order(jobs: Iterable[Job]) -> list[Job]:
    """Return stalled, running and failed jobs first, then waiting jobs in their order, and then all the others."""

    def key(job: Job) -> tuple[float, ...]:
        if job.kind == "running":
            return (0 if job.is_stalled or (job.pause and job.pause.restore_error) else 1), job.id
        if job.kind == "waiting":
            return 3, job.since_s, job.position
        return (2 if job.kind in ("failed", "vanished") else 4), -job.id

    return sorted(jobs, key=key)


def kind_shown(job: Job) -> str:
    return "paused" if job.paused else "stalled" if job.is_stalled else job.kind


def count_by_kind(stored: Mapping[str, int], jobs: Iterable[Job]) -> dict[str, int]:
    """Return the `stored` counts, with the stalled and paused ones among `jobs` counted apart."""
    special = [job for job in jobs if kind_shown(job) != job.kind]
    return dict(Counter(stored) - Counter(job.kind for job in special) + Counter(map(kind_shown, special)))


def matches(job: Job, query: JobQuery) -> bool:
    if not query.filter or job.id == query.also:
        return True
    command = job.command.line or " ".join(job.command.arguments)
    stall = job.latest.progress.stall if job.is_stalled else None
    reason = stall.summary if stall else job.reason and job.reason.message
    facts = job.id, job.kind, kind_shown(job), job.submission.name, command, reason
    text = " ".join(str(fact) for fact in facts if fact).casefold()
    return all(word in text for word in query.filter.casefold().split())


class JobControls(Protocol):
    """Every method may wait for a disk, so none may run in the UI thread. `report` gets messages for the user."""

    def listing(self, query: JobQuery) -> JobList: ...
    def earlier_commands(self) -> list[Command]: ...
    def open_log(self, job: Job) -> BinaryIO: ...
    def stacks(self, job: Job) -> list[Stacks]: ...

    def command(self, line: str) -> Command: ...
    def batch(self, path: str) -> list[Command]: ...
    def submit(self, request: Request, commands: Sequence[Command], name: str | None = None) -> range: ...

    def stop(self, jobs: Sequence[Job], report: Report) -> None: ...
    def retry(self, jobs: Sequence[Job], report: Report) -> None: ...
    def put_first(self, jobs: Sequence[Job], report: Report) -> None: ...
    def pause(self, jobs: Sequence[Job], report: Report) -> None: ...
    def resume(self, jobs: Sequence[Job], report: Report) -> None: ...
    def remove(self, jobs: Sequence[Job], report: Report) -> None: ...


def read_log(controls: JobControls, job: Job, around: int | None) -> LogWindow:
    """Return the lines of the job's log around an offset, or else its last lines."""
    try:
        with controls.open_log(job) as log:
            return log_window.read(log, around)._replace(source=printable(str(getattr(log, "name", ""))), job=job.id)
    except FileNotFoundError:
        return LogWindow(job=job.id)
    except OSError as error:
        return LogWindow([LogLine(0, f"gputui: cannot read the log: {cause_of(error)}")], job=job.id)
