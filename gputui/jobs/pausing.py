"""Pauses and resumes running jobs, and finds the job of a process."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from math import inf, nextafter

import psutil

from gputui.base.errors import FAULT_FOUND, GputuiError
from gputui.jobs import pause_copy, queue_status, state
from gputui.jobs.processes import ProcessFinder
from gputui.jobs.state import Job, State
from gputui.jobs.store import Store
from gputui.monitor.local import Monitor
from gputui.pause import machine_lock, members, pausing, resuming
from gputui.pause.members import RefusedError, Target
from gputui.pause.progress import Activity, OnActivity
from gputui.pause.resuming import NoRoomError, Turn
from gputui.process import daemon, pauses, threads
from gputui.process.identity import ProcessId
from gputui.process.pauses import Pause
from gputui.sources import process_activity
from gputui.store import config, log, queue_entries
from gputui.store.claims import JOB_VARIABLE
from gputui.store.queue_entries import QueueEntry
from gputui.system import SYSTEM

ANNOUNCEMENT_TIMEOUT_S = 10


def job_of(store: Store, process: psutil.Process) -> Job | None:
    """Return the running job that the process belongs to, unless this command runs inside the same job."""
    with store.read() as tables:
        running = [job for job in tables.with_supervisors() if job.state is State.RUNNING]
    running = [job for job in running if job.mark != os.environ.get(JOB_VARIABLE)]
    by_pid = {one.pid: job for job in running for one in (job.supervisor, *job.programs) if one and one.is_alive()}
    if job := next((by_pid[one.pid] for one in members.lineage(process) if one.pid in by_pid), None):
        return job
    is_readable = running and process.status() != psutil.STATUS_DISK_SLEEP
    mark = process_activity.variable(process.pid, JOB_VARIABLE) if is_readable else None
    return next((job for job in running if job.mark == mark), None)


def _target(store: Store, job: Job) -> Target:
    finder = ProcessFinder(job, store.log(job.id))
    return Target(f"job {job.id}", finder, job.supervisor, job.mark, job.submission.request.wants_free_cards)


@contextmanager
def _copying_afterwards(store: Store, job: Job) -> Iterator[None]:
    try:
        yield
    finally:
        with suppress(GputuiError):
            pause_copy.update(store, list(filter(None, [store.get(job.id)])))


def call_off_resume(store: Store, job: Job, on_activity: OnActivity) -> None:
    """End the process that waits to resume the job, if there is one. It first finishes a restore that it has begun."""
    if resumer := job.resumer:
        store.write_or_defer(lambda tables: tables.apply(job.id, partial(state.set_resumer, resumer=None)))
        ends_at = time.monotonic() + machine_lock.TIMEOUT_S
        while resumer.is_alive() and not SYSTEM.is_paused(resumer.pid) and time.monotonic() < ends_at:
            on_activity(Activity(f"waiting for the process that resumes job {job.id}"))
            time.sleep(daemon.POLL_S)


def pause(store: Store, job: Job, monitor: Monitor, on_activity: OnActivity, *, is_forced: bool = False) -> Pause:
    """Pause a running job. If it is paused and waits for room, it stops waiting."""
    target = _target(store, job)
    if job.stop_requested or job.latest.progress.reached_stall_limit:
        raise RefusedError(target, "it is being stopped")
    if job.has_old_supervisor:
        raise RefusedError(target, "an earlier release of gputui started it")
    call_off_resume(store, job, on_activity)
    with _copying_afterwards(store, job):
        return pausing.pause(target, monitor, on_activity, is_forced=is_forced)


def first_turn(store: Store, job: Job) -> Turn:
    """Return a turn that is just ahead of the user's waiting jobs."""
    with store.read() as tables:
        since_s = min([job.since_s, *(head.since_s for head in tables.lane_heads() if not head.is_blocked)])
    return Turn(nextafter(since_s, -inf), key=queue_status.resume_key(job), job=job.id)


@contextmanager
def keeping_cards(turns: Sequence[tuple[Job, Turn]]) -> Iterator[None]:
    """Keep the paused jobs' cards from the waiting jobs during the block."""
    entries = tuple(
        QueueEntry(turn.since_s or 0, job.latest.devices, "its turn", turn.key, jobs=((job.id, job.id),))
        for job, turn in turns
    )
    file, has_ended = queue_entries.EntryFile(), threading.Event()

    def keep_showing() -> None:
        while not has_ended.wait(queue_entries.SILENT_AFTER_S / 5):
            file.show(entries)

    file.show(entries)
    thread = threads.start("keeping cards", keep_showing)
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
        file.close()


def resume(store: Store, job: Job, monitor: Monitor, on_activity: OnActivity, turn: Turn) -> None:
    """Resume a paused job. Raise NoRoomError if its cards have no room and `turn` does not wait."""
    if record := pause_copy.record_of(job, pauses.own()):
        with _copying_afterwards(store, job):
            resuming.resume(f"job {job.id}", record, monitor, on_activity, turn)


def try_to_resume(store: Store, job: Job, on_activity: OnActivity, turn: Turn) -> str | None:
    """Resume a paused job if its cards have room, or else return why not."""
    if job.pause and job.pause.restore_error:
        return "an earlier restore failed"
    try:
        with Monitor(config.load_or_default(log.write), thorough=True) as monitor:
            resume(store, job, monitor, on_activity, turn)
    except GputuiError as error:
        return error.cause if isinstance(error, NoRoomError) else str(error)
    return None


def _is_announced(job: Job, resumer: ProcessId) -> bool:
    is_listed = any(file.value.pid == resumer.pid for file in queue_entries.waiting())
    return is_listed or not resumer.is_alive() or not pause_copy.record_of(job, pauses.own())


def resume_or_queue(store: Store, job: Job, monitor: Monitor, on_activity: OnActivity) -> str | None:
    """Resume a paused job and return None, or put it first in the user's queue and return why it must wait."""
    try:
        resume(store, job, monitor, on_activity, first_turn(store, job))
    except NoRoomError as error:
        if job.pause and job.pause.restore_error:
            raise GputuiError(f"job {job.id} has lost its GPU state: {job.pause.restore_error}", FAULT_FOUND) from None
        cause = error.cause
    else:
        return None
    if job.resumer and job.resumer.is_alive():
        return cause
    with store.locked():  # the new process waits for this lock before it looks for its own PID in the job
        process = daemon.start("the resume", "gputui.jobs.resumer", [os.fspath(store.path.absolute()), str(job.id)])
        resumer = ProcessId.of(process.pid)
        store.write_or_defer(lambda tables: tables.apply(job.id, partial(state.set_resumer, resumer=resumer)))
    daemon.wait_until(lambda: _is_announced(job, resumer), ANNOUNCEMENT_TIMEOUT_S)
    if not pause_copy.record_of(job, pauses.own()):
        return None
    if not resumer.is_alive():
        raise GputuiError(f"job {job.id} stays paused; `gputui jobs log {job.id}` says why", FAULT_FOUND)
    return cause
