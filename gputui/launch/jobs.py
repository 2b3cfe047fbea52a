"""Detached programs: their records and logs."""

import os
import signal
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gputui.base import clock
from gputui.base.errors import GputuiError
from gputui.base.records import replace
from gputui.launch import sweeps
from gputui.launch.request import Request
from gputui.launch.sweeps import Sweep, folder
from gputui.model.codec import Verbatim
from gputui.process.identity import ProcessId
from gputui.store import spares, storage
from gputui.system import SYSTEM
from gputui.why.summary import Summary

KEPT_ENDED_JOBS, KEPT_BATCHES = 200, 5
TAIL_BYTES = 2**16
MARK_VARIABLE = "GPUTUI_JOB"
STOPPED = 128 + signal.SIGTERM


@dataclass(frozen=True)
class Job:
    id: int
    request: Request
    folder: Verbatim
    started: str
    state: Literal["starting", "waiting", "running", "ended", "vanished"] = "starting"
    devices: tuple[str, ...] = ()
    keeper: ProcessId | None = None  # the process that waits for its program; the stored format fixes the name
    programs: tuple[ProcessId, ...] = ()
    status: int | None = None
    ended: str | None = None
    summary: Summary | None = None
    running_since: str | None = None  # of its latest attempt
    attempts: int = 0
    retries_left: int | None = None  # None: all that it asked for
    queued: str | None = None  # when `jobs retry` put it back
    host: str | None = None
    need: str = ""  # the same for jobs that can have the same cards
    was_told_to_end: bool = False  # its status need not show that, as when it saves its work and gives 0

    @property
    def is_queued(self) -> bool:
        """It is the runner's to start. Under version 1.0.0 a job waited in a process of its own."""
        return self.state == "waiting" and self.keeper is None

    @property
    def outcome(self) -> Literal["done", "failed", "stopped", "vanished"] | None:
        if self.state != "ended":
            return None if self.is_alive else "vanished"
        return "stopped" if self.was_told_to_end or self.status == STOPPED else "failed" if self.status else "done"

    @property
    def has_failed(self) -> bool:
        return self.outcome not in (None, "done")

    @property
    def since_s(self) -> float:
        return clock.epoch_s(self.queued or self.started)

    @property
    def log(self) -> Path:
        return folder() / f"{self.id}.log"

    @property
    def is_alive(self) -> bool:
        return self.state in ("starting", "waiting", "running")

    @property
    def mark(self) -> str:
        """In the environment of each of its processes."""
        return f"{self.id}@{self.started}"

    def holds_its_log(self) -> bool:
        """The log is locked before there is a record, and the starter, the keeper and the program share that lock."""
        with suppress(OSError), self.log.open("rb") as log:
            return SYSTEM.is_locked(log.fileno())
        return False

    def save(self) -> None:
        spares.save_somewhere(record_path(self.id), "job", self)


def record_path(id: int) -> Path:
    return folder() / f"{id}.json"


def locked() -> AbstractContextManager[None]:
    """Held while a job is numbered, and while it enters or leaves the queue. So none starts twice."""
    return storage.locked(folder() / "ids")


_known: dict[Path, tuple[object, Job]] = {}  # the dashboard reads thousands, over and over


def _mark(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_mtime_ns, status.st_ino, status.st_size


def _recorded(id: int) -> Job | None:
    path, mark = record_path(id), None
    with suppress(OSError):
        mark = _mark(spares.newest(path).stat())
    if mark and path in _known and _known[path][0] == mark:
        return _known[path][1]
    if job := spares.load(path, Job, "job", lambda job: job.ended):
        _known[path] = mark, job
    return job


def _unstarted(id: int, ids: range, sweep: Sweep | None) -> Job | None:
    if not (sweep and id - ids.start < len(sweep.commands)):
        return None
    request = replace(sweep.request, command=sweep.commands[id - ids.start])
    return Job(id, request, sweep.folder, sweep.started, "waiting", host=sweep.host, need=sweep.need)


def _in_a_batch(id: int) -> Job | None:
    return _unstarted(id, ids, sweeps.load(ids)) if (ids := sweeps.holding(id)) else None


def _read(id: int) -> Job:
    try:
        job = _recorded(id)
    except GputuiError as error:
        if not _in_a_batch(id):
            raise
        raise type(error)(f"{error}. If that file is taken away, job {id} goes back into the queue") from None
    if job := job or _in_a_batch(id):
        return job
    raise GputuiError(f"there is no job {id}; `gputui jobs` lists them")


def load(id: int) -> Job:
    job = _read(id)
    if not job.is_alive or job.is_queued or (job.keeper and job.keeper.is_alive()):
        return job
    if job.holds_its_log() or any(program.is_alive() for program in job.programs):
        return replace(job, state="running") if job.keeper and job.state == "starting" else job
    latest = _read(id)  # it may have ended, or gone back to the queue, just now
    return replace(job, state="vanished") if latest == job else load(id)


def _without_records(recorded: set[int], complaints: list[str]) -> Iterator[Job]:
    for ids in (ids for ids in sweeps.every() if not recorded.issuperset(ids)):
        try:
            sweep = sweeps.load(ids)
            yield from filter(None, (_unstarted(id, ids, sweep) for id in ids if id not in recorded))
        except GputuiError as error:
            complaints.append(str(error))


def all_jobs() -> tuple[list[Job], list[str]]:
    """Oldest first, and a complaint for each file that cannot be read."""
    recorded, jobs, complaints = set(spares.numbers_in(folder())), list[Job](), list[str]()
    for id in recorded:
        try:
            jobs.append(load(id))
        except GputuiError as error:
            complaints.append(str(error))
    return sorted([*jobs, *_without_records(recorded, complaints)], key=lambda job: job.id), complaints


def in_order(jobs: Iterable[Job]) -> list[Job]:
    """Those in this machine's queue. The nodes of a cluster share one home, and each starts only its own."""
    host = SYSTEM.host_name()
    return sorted((job for job in jobs if job.is_queued and job.host == host), key=lambda job: (job.since_s, job.id))


_out_of_queue: dict[str, object] = {}  # each record as it was when it was found to be


def queued() -> list[Job]:
    """Quick, however many have ended: the runner asks after every change."""
    recorded, jobs = set(spares.numbers_in(folder())), list[Job]()
    with storage.reading(folder()), os.scandir(folder()) as entries:
        for entry in entries:
            if entry.name.endswith(".json") and (stem := entry.name.removesuffix(".json")).isdecimal():
                recorded.add(int(stem))  # it may be newer than the list
                with suppress(OSError, GputuiError):
                    if _out_of_queue.get(entry.path) != (mark := _mark(entry.stat())) and (job := _recorded(int(stem))):
                        jobs.append(job)
                        _out_of_queue[entry.path] = None if job.is_queued else mark
    return in_order([*jobs, *_without_records(recorded, [])])


def next_id() -> int:
    return max([0, *spares.numbers_in(folder()), *(ids[-1] for ids in sweeps.every())]) + 1


def remove(ids: range) -> None:
    """The sweep goes first, and for good. Without their records its jobs would be taken for waiting ones."""
    with suppress(OSError):
        sweeps.path_of(ids).unlink(missing_ok=True)
        if ids[1:]:
            SYSTEM.sync_folder(folder())
        for id in ids:
            record_path(id).unlink(missing_ok=True)
            spares.remove(record_path(id))
            (folder() / f"{id}.log").unlink(missing_ok=True)


def prune() -> None:
    """A batch is kept or removed whole."""
    batches = [ids for ids in sweeps.every() if ids[1:]]
    in_batches = {id for ids in batches for id in ids}
    singles = [range(id, id + 1) for id in spares.numbers_in(folder()) if id not in in_batches]
    latest_ids = sorted({*in_batches, *(ids.start for ids in singles)})[-KEPT_ENDED_JOBS:]
    older_batches = [ids for ids in batches[:-KEPT_BATCHES] if ids[-1] < latest_ids[0]]
    for ids in [*filter(_has_ended, older_batches), *list(filter(_has_ended, singles))[:-KEPT_ENDED_JOBS]]:
        remove(ids)


def _has_ended(ids: range) -> bool:
    with suppress(GputuiError):
        return not any(load(id).is_alive for id in ids)
    return False


def tail(job: Job) -> list[str]:
    """The last lines of its log, as a terminal would leave them: a progress bar overwrites itself."""
    with suppress(OSError), job.log.open("rb") as log:
        log.seek(max(0, job.log.stat().st_size - TAIL_BYTES))
        return [
            line.rstrip("\r").rpartition("\r")[2] for line in log.read().decode(errors="replace").rstrip().split("\n")
        ]
    return []
