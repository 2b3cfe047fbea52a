"""Stops jobs, together with every process that they have started or left running."""

import time
from collections.abc import Sequence
from functools import partial

from gputui.base.errors import UnknownError
from gputui.base.text import join_and
from gputui.jobs import logs, orphans, state
from gputui.jobs.catalog import Catalog
from gputui.jobs.processes import ProcessFinder
from gputui.jobs.state import Job, Now
from gputui.jobs.steering import Outcome, local_only
from gputui.jobs.store import Store
from gputui.pause import progress
from gputui.pause.progress import OnActivity
from gputui.process import daemon, threads, tree

STOP_TIMEOUT_S = tree.MAX_GRACE_S + tree.KILL_TIMEOUT_S + 5


def stop(catalog: Catalog, jobs: Sequence[Job], on_activity: OnActivity = progress.ignore) -> Outcome:
    """Stop the jobs and wait for them to end.

    Paused jobs come last, since the others may free the room that they need in order to save their work.
    """
    own, refusals = local_only(catalog, jobs, "stop")
    store, paused = catalog.own, [job for job in own if job.pause]
    if not paused:
        return Outcome(sorted(_stop_together(store, own)), refusals)
    from gputui.jobs import pausing

    turns, remarks = [(job, pausing.first_turn(store, job)._replace(only_to_save=True)) for job in paused], []
    with pausing.keeping_cards(turns):
        for job in paused:
            pausing.call_off_resume(store, job, on_activity)
        ids = _stop_together(store, [job for job in own if not job.pause])
        for job, turn in turns:
            if cause := pausing.try_to_resume(store, job, on_activity, turn):
                remarks.append(f"job {job.id} could not be resumed to save its work, since {cause}")
                logs.append(store.log(job.id), f"the job is stopped while paused, since {cause}")
            ids += _stop_together(store, [job])
    return Outcome(sorted(ids), refusals, remarks)


def _stop_together(store: Store, own: Sequence[Job]) -> list[int]:
    """Stop the jobs, and return the numbers of those that had anything to stop.

    All are marked as stopped in one transaction, so that no waiting job starts on a card that a running job frees.
    """
    active, mark = [job.id for job in own if job.is_active], partial(state.stop, now=Now(time.time()))
    if active:  # in reverse, so that a job that waits for an earlier job counts as stopped, and not as failed
        store.write_or_defer(lambda tables: [tables.apply(id, mark) for id in reversed(active)])
    with store.read() as tables:
        running = [job for job in tables.with_supervisors() if job.stop_requested and job.id in set(active)]
    ended = [job for job in own if not job.is_active and job.attempts]
    left = [job for job in ended if logs.is_in_use(store.log(job.id)) or (not own[1:] and _finder(store, job)())]
    threads.run_in_parallel(partial(_end, store, job) for job in (*running, *left))
    return list({*active, *(job.id for job in left)})


def _finder(store: Store, job: Job) -> ProcessFinder:
    return ProcessFinder(job, store.log(job.id))


def _has_ended(store: Store, job: Job) -> bool:
    if (now := store.get(job.id)) and now.stop_requested:
        orphans.reconcile_if_unattended(store, now)
        return False
    return True


def _end(store: Store, job: Job) -> None:
    """Signal the job's supervising process to stop the job, and then kill any of the job's processes that remain."""
    find = _finder(store, job)
    if job.is_active and job.supervisor and job.supervisor.is_alive():
        job.supervisor.terminate()
        if not job.has_old_supervisor:
            daemon.wait_until(lambda: _has_ended(store, job) or orphans.is_orphan(job), STOP_TIMEOUT_S)
    if survivors := tree.end(find):
        pids = join_and(str(process.pid) for process in survivors)
        raise UnknownError(
            f"job {job.id} is not fully stopped: PID {pids} is stuck in a driver or owned by another user"
        )
    if not daemon.wait_until(lambda: _has_ended(store, job), STOP_TIMEOUT_S):
        raise UnknownError(f"job {job.id} is still running, perhaps as root or in another container; stop it there")
