"""Copies the pause records of running jobs into the job database.

The records are the truth. Every command and scheduler repeats the copy, so it does not matter where one was killed.
"""

import time
from collections.abc import Sequence
from contextlib import suppress

from gputui.base.errors import GputuiError
from gputui.jobs import logs, state
from gputui.jobs.state import Job, RunningPause
from gputui.jobs.store import Store
from gputui.process import pauses
from gputui.process.pauses import Pause, Step


def record_of(job: Job, records: Sequence[Pause]) -> Pause | None:
    return next((one for one in records if (one.job, one.supervisor) == (job.mark, job.supervisor)), None)


def _copy(job: Job, records: Sequence[Pause]) -> Job:
    one = record_of(job, records)
    pause = one and RunningPause(
        one.since_s, one.monotonic_s, one.step is Step.PAUSED, one.ram_bytes, one.obstacle, one.restore_error
    )
    return state.set_running_pause(job, pause, time.monotonic())


def _log(store: Store, before: Job, after: Job) -> None:
    error = after.pause and after.pause.restore_error
    if error and not (before.pause and before.pause.restore_error):
        logs.append(store.log(after.id), f"the job could not be restored: {error}")
    elif before.paused != after.paused and any(program.is_alive() for program in after.programs):
        logs.append(store.log(after.id), "the job was paused" if after.paused else "the job was resumed")


def _update_one(store: Store, job: Job, records: Sequence[Pause]) -> Job:
    if (copied := _copy(job, records)) is not job:
        with suppress(GputuiError):  # the records are read again, since they may have changed meanwhile
            if saved := store.write_or_defer(lambda tables: tables.apply(job.id, lambda one: _copy(one, pauses.own()))):
                _log(store, job, saved)
    return copied


def update(store: Store, jobs: Sequence[Job]) -> list[Job]:
    """Bring the jobs' stored pauses up to date, and return the jobs as they are then."""
    records = pauses.own() if jobs else []
    return [_update_one(store, job, records) for job in jobs]
