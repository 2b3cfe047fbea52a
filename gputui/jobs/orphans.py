"""Handles running jobs whose supervising process (`gputui-job`) has been killed."""

import threading
import time
from collections.abc import Callable
from functools import partial

from gputui.base.errors import TIMED_OUT
from gputui.jobs import logs, migrate, reason, schedulers, state
from gputui.jobs.state import Job, Now
from gputui.jobs.store import Store
from gputui.process import threads
from gputui.system import SYSTEM

MAX_STATUSES = 1000


def _has_program(job: Job) -> bool:
    return any(program.is_alive() for program in job.programs)


def is_orphan(job: Job) -> bool:
    """Return whether the job is recorded as running although its supervising process is dead."""
    return job.is_active and not job.is_queued and not (job.supervisor and job.supervisor.is_alive())


def reconcile(store: Store, job: Job) -> None:
    """Record a job as vanished if all its processes are gone, or copy its progress if release 1.x is running it."""
    if job.has_old_supervisor:
        migrate.follow(store, job)
    elif is_orphan(job) and not (_has_program(job) or logs.is_in_use(store.log(job.id))):
        cause = reason.LOST if job.supervisor and job.supervisor.is_from_this_boot else reason.RESTART
        end = partial(state.finish, supervisor=job.supervisor, status=None, reason=cause, now=Now(time.time()))
        store.write_or_defer(lambda tables: tables.apply(job.id, end))


def reconcile_if_unattended(store: Store, job: Job) -> None:
    """Update the record of a job whose supervising process is dead, unless the job's scheduler is running.

    A running scheduler does this itself, and may know the exit status, which no other process can learn. Without one,
    nobody would notice that a quiet job has got going again, so its quiet time is forgotten.
    """
    progress = job.latest.progress
    if job.has_old_supervisor or is_orphan(job) or progress.quiet_since_s:
        scheduler = schedulers.find(store, job.submission.context_key)
        if job.has_old_supervisor or not scheduler or scheduler.is_suspended:
            reconcile(store, job)
            if progress.quiet_since_s:
                unknown = progress._replace(quiet_since_s=None)
                forget = partial(state.set_progress, supervisor=job.supervisor, progress=unknown)
                store.write_or_defer(lambda tables: tables.apply(job.id, forget))


class Orphans:
    """Enforces time limits and records results for jobs whose supervising process was killed.

    The programs of such a job become children of the scheduler, which runs this code.
    """

    def __init__(self, store: Store, own_children: Callable[[], set[int]]) -> None:
        """Create the tracker.

        `own_children` returns the PIDs that other code waits for, which must not be reaped here.
        """
        self._store, self._own_children = store, own_children
        self._statuses: dict[int, int] = {}  # of adopted processes, by PID
        self._stop_threads: dict[tuple[int, int], threading.Thread] = {}  # by job and attempt
        self._timed_out: set[tuple[int, int]] = set()

    def reap(self) -> None:
        statuses = SYSTEM.reap_orphans(self._own_children())
        self._statuses = dict([*self._statuses.items(), *statuses.items()][-MAX_STATUSES:])

    def _is_ending(self, job: Job) -> bool:
        """Start killing the job's processes, unless that has begun, and return whether it is still in progress."""
        from gputui.jobs.processes import ProcessFinder
        from gputui.process import tree

        if (key := (job.id, len(job.attempts))) not in self._stop_threads:
            finder = ProcessFinder(job, self._store.log(job.id))
            self._stop_threads[key] = threads.start("ending a job", partial(tree.end, finder))
        return self._stop_threads[key].is_alive()

    def check(self, job: Job) -> None:
        """Enforce the limits of a job whose supervising process is dead, and record the job's end."""
        from gputui.jobs import autopsy, deaths

        key, limit_s = (job.id, len(job.attempts)), job.submission.request.time_limit_s
        if job.has_old_supervisor or not is_orphan(job):
            reconcile(self._store, job)
            return
        is_running = _has_program(job)
        self.reap()  # after the liveness check, so that a program that has just ended has its status recorded
        statuses = [self._statuses.get(program.pid) for program in job.programs]
        is_known = not is_running and bool(statuses) and None not in statuses
        is_running = is_running or (not is_known and logs.is_in_use(self._store.log(job.id)))
        ran_s = time.monotonic() - (job.latest.monotonic_s or 0) - job.paused_s(time.monotonic())
        if is_running and limit_s and ran_s > limit_s:
            self._timed_out.add(key)
        status = next(filter(None, statuses), 0)
        must_end = key in self._timed_out or job.stop_requested or job.latest.progress.reached_stall_limit
        if must_end or (is_known and status and state.ends_leftovers(job)):
            is_running = self._is_ending(job) or _has_program(job)
        if is_running:
            return
        now = Now(time.time(), time.monotonic())
        if limit_s and key in self._timed_out:
            logs.append(self._store.log(job.id), reason.time_limit(limit_s).message)
            end = partial(state.finish, status=TIMED_OUT, reason=reason.time_limit(limit_s))
        elif stalled := autopsy.stall_reason(job):
            end = partial(state.finish, status=TIMED_OUT, reason=stalled)
        elif not is_known:
            reconcile(self._store, job)
            return
        elif set(statuses) == {SYSTEM.never_ran_status}:
            end = partial(state.undo_start)
        else:
            output = logs.output_of_attempt(self._store.log(job.id), job.latest.log_offset) if status else []
            end = partial(state.finish, status=status, reason=deaths.explain(deaths.Evidence(status, output)))
        self._store.write_or_defer(lambda t: t.apply(job.id, partial(end, supervisor=job.supervisor, now=now)))
        self._stop_threads.pop(key, None)
        self._timed_out.discard(key)
