"""Reorders, pauses, resumes, retries and removes jobs."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache, partial
from typing import NamedTuple

from gputui.base.errors import GputuiError, cause_of
from gputui.base.records import replace
from gputui.jobs import context, files, logs, migrate, reason, schedulers, state, submit
from gputui.jobs.catalog import Catalog
from gputui.jobs.state import Job, Now, Submission
from gputui.jobs.store import Store
from gputui.jobs.tables import Tables
from gputui.store import machine, storage
from gputui.system import SYSTEM

NO_ENVIRONMENT = "gputui 1.0.0 did not store a job's environment variables, so its jobs run again with this shell's"


class Outcome(NamedTuple):
    ids: list[int]  # the jobs that the action applied to
    refusals: list[str]  # why the action did not apply to other jobs; may cover only the first of them
    remarks: Sequence[str] = ()

    def raise_if_refused(self) -> None:
        if self.refusals:
            raise GputuiError(self.refusals[0])


def _other_machine_message(job: Job, verb: str) -> str:
    return f"job {job.id} belongs to {job.submission.machine}; {verb} it there"


def local_only(catalog: Catalog, jobs: Sequence[Job], verb: str) -> tuple[list[Job], list[str]]:
    """Return this machine's jobs among `jobs`, and an error message if any other job is active on another machine."""
    foreign = [_other_machine_message(job, verb) for job in jobs if job.is_active and not catalog.is_local(job)]
    return [job for job in jobs if catalog.is_local(job)], foreign[:1]


def _apply(store: Store, jobs: Sequence[Job], transition: Callable[[Job], Job]) -> list[int]:
    if not jobs:
        return []
    return store.write_or_defer(lambda tables: [job.id for job in jobs if tables.apply(job.id, transition)])


def put_first(catalog: Catalog, jobs: Sequence[Job]) -> Outcome:
    own, refusals = local_only(catalog, [job for job in jobs if job.is_queued], "move")
    if not own:
        return Outcome([], refusals)
    with catalog.own.write() as tables:
        return Outcome(submit.move_to_front(tables, [job.id for job in own]), refusals)


def pause_waiting(catalog: Catalog, jobs: Sequence[Job]) -> Outcome:
    """Keep the waiting jobs among `jobs` from starting."""
    own, refusals = local_only(catalog, jobs, "pause")
    _apply(catalog.own, waiting := [job for job in own if job.is_queued], partial(state.set_paused, paused=True))
    return Outcome([job.id for job in catalog.load(job.id for job in waiting) if job.paused], refusals)


def resume_waiting(catalog: Catalog, jobs: Sequence[Job]) -> Outcome:
    own, refusals = local_only(catalog, [job for job in jobs if job.paused], "resume")
    resumed = _apply(catalog.own, own, partial(state.set_paused, paused=False))
    schedulers.resume(catalog.own)
    return Outcome(resumed, refusals)


class _UnmetDependencyError(Exception):
    def __init__(self, ids: list[int], dependency: int) -> None:
        super().__init__(f"job {ids[0]} must run after job {dependency}, which has not succeeded; retry both")
        self.ids = ids


class _Retrier:
    """Puts jobs back in this machine's queue.

    A job that cannot keep its original user, limits and sandbox gets those of this process.
    """

    def __init__(self, catalog: Catalog, *, force: bool) -> None:
        self._catalog, self._force, self._context = catalog, force, SYSTEM.context()
        self.own_key, self._is_served = (
            context.key_of(self._context),
            cache(partial(schedulers.is_working, catalog.own)),
        )
        self._obstacles: dict[tuple[str, int], str | None] = {}
        self._adopted: dict[tuple[str, int], Submission] = {}
        self.has_replaced_environment = False

    def _obstacle(self, submission: Submission) -> str | None:
        if (key := (submission.machine, submission.id)) not in self._obstacles:
            obstacle = context.obstacle(submission.context, self._context, is_explicit_retry=True)
            self._obstacles[key] = None if self._is_served(submission.context_key) else obstacle
        return self._obstacles[key]

    def refusal(self, job: Job) -> str | None:
        """Return why the job cannot be retried here, or None if it can."""
        if not job.command.arguments:
            return f"job {job.id} cannot run again, since its command is unknown"
        if self._force:
            return None
        hint = f"`gputui jobs retry --force {job.id}`"
        if not self._catalog.is_local(job) and machine.is_known(job.submission.machine):
            return f"{_other_machine_message(job, 'retry')}. If that machine is gone for good, {hint} moves it here"
        if not self._catalog.is_local(job) and job.is_active and not job.is_queued:
            return f"job {job.id} may be running on {job.submission.machine}. If it is not, {hint} runs it here"
        if obstacle := self._obstacle(job.submission):
            return f"job {job.id} was submitted {obstacle}. Retry it from a shell like the original, or use {hint}"
        return None

    def _submission(self, tables: Tables, job: Job) -> Submission:
        """Return the submission to retry the job under: the original, or a copy with this process's user and limits."""
        old = job.submission
        if (key := (old.machine, old.id)) not in self._adopted:
            if self._catalog.is_local(job):
                environment, unmet = tables.environment(old), tables.unmet(old)
            else:
                with Store(files.database(old.machine), is_local=False).read() as theirs:
                    environment, unmet = theirs.environment(old), theirs.unmet(old)
            if self._catalog.is_local(job) and environment is not None and not self._obstacle(old):
                is_kept = old.context_key == self.own_key or self._is_served(old.context_key)
                self._adopted[key] = old if is_kept else tables.hand_over(old, self.own_key)
            else:
                if environment is None:
                    environment, self.has_replaced_environment = submit.current_environment(), True
                new = context.with_keys(old._replace(context=self._context), environment)
                self._adopted[key] = tables.add_submission(new, environment, unmet)
        return self._adopted[key]

    def requeue(self, tables: Tables, jobs: Sequence[Job]) -> list[Job]:
        since_s, queued = submit.next_since_s(tables), []
        for seen in jobs:
            job = tables.get(seen.id) if self._catalog.is_local(seen) else self._as_ended(seen)
            if job and (job.is_queued or not job.is_active):
                new = replace(state.retry(job, since_s), submission=self._submission(tables, job))
                is_moved = (new.submission.machine, new.submission.id) != (job.submission.machine, job.submission.id)
                queued.append(tables.save(new) if job.ended or is_moved else new)
        tables.drop_unused(id for name, id in self._adopted if name == self._catalog.own.machine)
        for job in {job.submission.id: job for job in queued}.values():
            for id in tables.unmet(job.submission):
                if not ((dependency := tables.get(id)) and dependency.is_active):
                    self._adopted.clear()  # the transaction is rolled back
                    raise _UnmetDependencyError(
                        [one.id for one in queued if one.submission.id == job.submission.id], id
                    )
        return queued

    @staticmethod
    def _as_ended(job: Job) -> Job:
        """Return another machine's job, marked as vanished if that machine recorded it as running."""
        job = replace(job, has_old_supervisor=False)
        return state.finish(job, job.supervisor, None, reason.RESTART, Now(time.time()))


def _delete_elsewhere(catalog: Catalog, jobs: Sequence[Job]) -> None:
    for name in {job.submission.machine for job in jobs if not catalog.is_local(job)}:
        with Store(files.database(name)).write() as tables:
            tables.delete([job for job in jobs if job.submission.machine == name])


def retry(catalog: Catalog, jobs: Sequence[Job], *, force: bool = False) -> Outcome:
    """Put the ended jobs among `jobs` back in the queue, and start a scheduler if the waiting jobs have none."""
    store, retrier = catalog.own, _Retrier(catalog, force=force)
    if not jobs:
        return Outcome([], [])
    store.create()
    machine.register()
    with store.locked():
        refusals = {job.id: refusal for job in jobs if (refusal := retrier.refusal(job))}
        queued = None
        while queued is None:
            chosen = [job for job in jobs if job.id not in refusals]
            try:
                with store.write() as tables:
                    queued = retrier.requeue(tables, chosen)
            except _UnmetDependencyError as error:
                refusals |= dict.fromkeys(error.ids, str(error))
        _delete_elsewhere(catalog, chosen)
        for context_key in {job.submission.context_key for job in queued}:
            if context_key == retrier.own_key:
                schedulers.ensure(store, context_key)
            elif scheduler := schedulers.find(store, context_key):
                scheduler.wake()
    remarks = [NO_ENVIRONMENT] if retrier.has_replaced_environment else []
    return Outcome([job.id for job in queued], list(refusals.values())[:1], remarks)


def failed_dependents(catalog: Catalog, ids: Sequence[int]) -> list[int]:
    """Return the jobs that failed because they were to run after one of the jobs in `ids`."""
    with catalog.own.read() as tables:
        return tables.failed_dependents(ids)


def remove(catalog: Catalog, jobs: Sequence[Job], *, force: bool = False) -> Outcome:
    """Delete the jobs that have ended, with their logs. The logs go first, which makes room on a full disk."""
    store, removed, refusals = catalog.own, [], []
    with store.locked() if jobs else nullcontext():
        for job in catalog.load(job.id for job in jobs):
            if not (catalog.is_local(job) or force):
                refusals += [] if job.is_active else [f"{_other_machine_message(job, 'remove')}, or here with --force"]
            elif job.is_active and catalog.is_local(job):
                continue
            elif logs.is_in_use(store.log(job.id)):
                refusals.append(f"job {job.id} has left a process running; `gputui jobs stop {job.id}` ends it")
            else:
                try:
                    storage.delete(store.log(job.id))
                except OSError as error:
                    refusals.append(f"cannot delete {store.log(job.id)}: {cause_of(error)}")
                    continue
                migrate.remove_record(store, job.id)
                removed.append(job)
        if own := [job for job in removed if catalog.is_local(job)]:
            with store.write() as tables:
                tables.delete(own)
        _delete_elsewhere(catalog, removed)
    return Outcome([job.id for job in removed], refusals[:1])
