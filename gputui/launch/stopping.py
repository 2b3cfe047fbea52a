"""Ends all of a job: what it has orphaned, what its signal handlers start, and what has outlived its keeper."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import psutil

from gputui.base.errors import GputuiError, UnknownError
from gputui.base.text import listed
from gputui.launch import jobs, submitting
from gputui.launch.jobs import Job
from gputui.launch.limits import GRACE_S, POLL_S, runner_pids
from gputui.process import threads
from gputui.system import SYSTEM

KILLING_S = 5


def _is_member(process: psutil.Process, job: Job, session: int | None) -> bool:
    with suppress(psutil.Error, OSError):
        if session and SYSTEM.session_of(process.pid) == session:
            return True
        # A process that is stuck in a driver blocks whoever reads its environment.
        if process.status() != psutil.STATUS_DISK_SLEEP:
            return process.environ().get(jobs.MARK_VARIABLE) == job.mark
    return False


def _parent_of(process: psutil.Process) -> int | None:
    """On Windows an orphan goes on naming its parent's PID, which a younger process may have by now."""
    with suppress(psutil.Error):
        if psutil.Process(pid := process.ppid()).create_time() <= process.create_time():
            return pid
    return None


def _members(job: Job, known: set[psutil.Process]) -> set[psutil.Process]:
    """Without its keeper, which must live to record the end."""
    keeper = job.keeper if job.keeper and job.keeper.is_alive() else None
    # The keeper's PID names its session, and goes to no other process while that has members.
    is_session_ours = keeper or (
        job.keeper and job.keeper.is_from_this_boot and not psutil.pid_exists(job.keeper.pid) and job.holds_its_log()
    )
    session = job.keeper.pid if job.keeper and is_session_ours else None
    found = {process for process in psutil.process_iter() if process in known or _is_member(process, job, session)}
    parents, runners = {}, runner_pids()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE and process.pid not in runners:
                parents[process] = _parent_of(process)
    pids = {process.pid for process in found} | ({keeper.pid} if keeper else set())
    while children := {process.pid for process, parent in parents.items() if parent in pids} - pids:
        pids |= children
    spared: set[int | None] = {os.getpid()}
    if keeper:  # in a virtual environment on Windows its parent is a launcher, whose end would be the keeper's too
        spared |= {keeper.pid, *(parent for process, parent in parents.items() if process.pid == keeper.pid)}
    return {process for process in parents if process.pid in pids - spared}


def _signal_each(members: set[psutil.Process], action: Callable[[psutil.Process], None]) -> None:
    for process in members:
        with suppress(psutil.Error):
            action(process)
            SYSTEM.resume(process.pid)


def _wait_until(condition: Callable[[], object], ends_at: float) -> bool:
    while not condition():
        if time.monotonic() > ends_at:
            return False
        time.sleep(POLL_S)
    return True


def stop(chosen: Sequence[Job], *, is_group: bool = False) -> list[int]:
    """The numbers of those that it stopped. The queue's go first, or they would take the others' cards.

    A single job that has ended is refused, unless it was meant only through a group or a range.
    """
    cancelled, failure = set[int](), None
    try:
        cancelled = submitting.cancel([job.id for job in chosen if job.is_queued])
    except GputuiError as error:  # it may be a running job that has filled the disk
        failure = error
    rest = [jobs.load(job.id) for job in chosen if job.id not in cancelled and not (failure and job.is_queued)]
    going = [job for job in rest if job.is_alive or job.holds_its_log() or (not chosen[1:] and _members(job, set()))]
    threads.side_by_side(partial(_stop_one, job) for job in going)
    if failure:
        raise failure
    if not (cancelled or going or is_group) and len(chosen) == 1:
        raise GputuiError(f"job {chosen[0].id} is not running")
    return sorted(cancelled | {job.id for job in going})


def _has_ended(id: int) -> bool:
    """It may have gone back to the queue, to be tried again."""
    job = jobs.load(id)
    return not job.is_alive or (job.is_queued and bool(submitting.cancel([id])))


def _stop_one(job: Job) -> None:
    """Asks, and then insists."""
    _wait_until(lambda: jobs.load(job.id).keeper or _has_ended(job.id), time.monotonic() + GRACE_S)
    job = jobs.load(job.id)
    members, ends_at = _members(job, set()), time.monotonic() + GRACE_S

    def are_all_gone(action: Callable[[psutil.Process], None] | None = None) -> bool:
        nonlocal members
        members = _members(job, members)
        if action:
            _signal_each(members, action)
        return not members

    if keeper := job.keeper:
        keeper.terminate()  # it passes the signal on to the program itself; bubblewrap never sees it
        _wait_until(lambda: not keeper.is_alive(), ends_at)
    are_all_gone(psutil.Process.terminate)
    _wait_until(are_all_gone, ends_at)
    if not _wait_until(lambda: are_all_gone(psutil.Process.kill), time.monotonic() + KILLING_S):
        pids = listed(str(process.pid) for process in members)
        raise UnknownError(f"job {job.id} is not wholly stopped: PID {pids} is stuck in a driver, or is another user's")
    if keeper and not _wait_until(lambda: not keeper.is_alive(), time.monotonic() + KILLING_S):
        keeper.kill()
    if not _wait_until(lambda: _has_ended(job.id), time.monotonic() + KILLING_S):
        raise UnknownError(f"job {job.id} goes on out of this user's reach, as root's or on another machine")
