"""Submits new jobs to this machine's database."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from math import inf, nextafter
from typing import NamedTuple

from gputui.base import clock
from gputui.base.errors import NOT_EXECUTABLE, NOT_FOUND, RUN_FAILED, GputuiError
from gputui.base.records import replace
from gputui.base.text import ranges
from gputui.jobs import context, differences, files, logs, migrate, schedulers, state
from gputui.jobs.catalog import Catalog
from gputui.jobs.reason import Reason
from gputui.jobs.state import Command, Job, Now, Result, State, Submission
from gputui.jobs.store import Store
from gputui.jobs.tables import Tables, group_of, lane_of
from gputui.launch.choosing import Chooser, Reporter
from gputui.launch.request import Request
from gputui.model.codec import Verbatim
from gputui.monitor.local import Monitor
from gputui.process import daemon, sandbox
from gputui.store import machine, paths, queue_entries, storage
from gputui.store.config import Settings
from gputui.system import SYSTEM

ANNOUNCEMENT_TIMEOUT_S = 3
START_TIMEOUT_S = 120


class Options(NamedTuple):
    name: str | None = None
    is_first: bool = False
    after: Sequence[int] = ()


def require_program(program: str) -> None:
    if not SYSTEM.find_program(program):
        if os.path.dirname(program) and os.path.exists(program):
            raise GputuiError(f"cannot run {program!r}: it is not an executable file", NOT_EXECUTABLE)
        hint = "; to set variables, start the command with `env`" if "=" in program else ""
        raise GputuiError(f"cannot run {program!r}: no such program{hint}", NOT_FOUND)


def require_surviving_logout(settings: Settings) -> None:
    if not settings.allow_logout_kill and (obstacle := SYSTEM.detachment().obstacle):
        raise GputuiError(f"{obstacle}. To run jobs anyway, set GPUTUI_JOBS_ALLOW_LOGOUT_KILL=1")


def current_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in schedulers.PER_JOB_VARIABLES}


def next_since_s(tables: Tables) -> float:
    """Return a time that puts a job at the end of the queue, even if the clock has been set back."""
    return max(time.time(), nextafter(tables.latest_since_s(), inf))


def move_to_front(tables: Tables, ids: Sequence[int]) -> list[int]:
    """Put waiting jobs ahead of the user's other jobs, and return the numbers of the jobs that were moved.

    They take the queue time of the job that was first, so that the user's position among other users stays the same.
    """
    heads = [head for head in tables.lane_heads() if not head.is_blocked]
    since_s = heads[0].since_s if heads else None
    position = min([0, *(head.position for head in heads)]) - len(ids)
    moved = []
    for offset, job in enumerate(tables.get_many(ids)):
        if job.is_queued:
            moved.append(tables.save(state.move(job, since_s or job.since_s, position + offset)).id)
    return moved


def _require_possible(request: Request, settings: Settings, report: Reporter) -> None:
    """Raise GputuiError if the request could never start, however long it waited."""
    if not SYSTEM.has_inherited_locks and request.wants_free_cards:
        raise GputuiError("the queue needs file locks that Windows lacks; name cards with -g")
    if request.isolate and (obstacle := sandbox.obstacle()):
        raise GputuiError(f"cannot isolate the program: {obstacle}")
    with Monitor(settings) as monitor:
        chooser = Chooser(request, current_environment())
        snapshot = chooser.read_cards(monitor, report)
        chooser.require_possible(snapshot)
    choice = chooser.candidates(snapshot)
    sandbox.wrapper(choice.fenced())  # it raises if a hard mask cannot be kept
    if request.numbering:
        choice.with_naming(request.numbering, os.environ, choice.fenced())
    if request.without_drivers:
        from gputui.launch import drivers
        from gputui.sources.opencl import icd

        drivers.exclude_named(request.without_drivers, icd.installed(os.environ))


def _unmet(tables: Tables, after: Sequence[int]) -> list[int]:
    """Return the jobs of `after` that have not ended. Raise GputuiError if one has failed or is on another machine."""
    jobs = tables.get_many(after)
    if elsewhere := set(after) - {job.id for job in jobs}:
        raise GputuiError(f"job {min(elsewhere)} belongs to another machine, so no job here can wait for it")
    if failed := next((job for job in jobs if job.has_failed), None):
        raise GputuiError(f"job {failed.id} has not succeeded, so nothing can run after it; retry or remove it first")
    return [job.id for job in jobs if job.is_active]


def _new_submission(request: Request, options: Options) -> Submission:
    os.umask(umask := os.umask(0o077))
    try:
        folder = Verbatim(os.getcwd())
    except FileNotFoundError:
        raise GputuiError("the current folder has been deleted, so a job cannot run there") from None
    submission = Submission(replace(request, command=()), folder, clock.timestamp(), SYSTEM.context(), umask=umask)
    return context.with_keys(submission._replace(name=options.name, after=tuple(ranges(options.after))), os.environ)


def _add(catalog: Catalog, submission: Submission, commands: Sequence[Command], options: Options) -> range:
    """Add a job for each command in one transaction, and return their numbers."""
    store, waits = catalog.own, submission.request.wait or bool(options.after)
    store.create()
    migrate.run(store)
    machine.register()
    with store.locked():
        schedulers.ensure(store, submission.context_key)
        with store.read() as tables:
            highest = tables.highest_id()
        ids = files.take_numbers(len(commands), highest, catalog.highest_id)
        try:
            with store.write() as tables:
                submission = tables.add_submission(submission, current_environment(), _unmet(tables, options.after))
                since_s = next_since_s(tables)
                for id, command in zip(ids, differences.with_differences(commands), strict=True):
                    tables.put(state.new(id, command, submission, since_s, waits=waits))
                if options.is_first:
                    move_to_front(tables, ids)
        except GputuiError:
            files.release_numbers(ids)
            raise
    with suppress(GputuiError):
        schedulers.resume(store)
    return ids


def _is_announced(store: Store, id: int) -> bool:
    """Return whether the job is in the queue that all users share, or no longer waits.

    Until then, a job that is submitted later could overtake it.
    """
    if not (job := store.get(id)) or not job.is_startable:
        return True
    keys = (job.submission.need, lane_of(job), group_of(lane_of(job)))
    return any(entry.need in keys for file in queue_entries.waiting() for entry in file.value.tickets)


def _discard(store: Store, job: Job) -> None:
    with suppress(GputuiError, OSError):
        with store.write() as tables:
            tables.delete([job])
        storage.delete(store.log(job.id))
        files.release_numbers(range(job.id, job.id + 1))


def _await_start(catalog: Catalog, id: int) -> None:
    """Wait until the job runs. If it cannot be started, delete it and raise GputuiError with the reason."""
    store = catalog.own

    def has_left_start() -> bool:
        if (job := catalog.get(id)).state is State.STARTING and not schedulers.find(store, job.submission.context_key):
            raise GputuiError(f"the job did not start, since the job scheduler died; see {paths.log_file()}")
        return job.state is not State.STARTING

    try:
        if not daemon.wait_until(has_left_start, START_TIMEOUT_S):
            last_line = " ".join(logs.last_lines(store.log(id))[-1:]).removeprefix("gputui: ")
            raise GputuiError(f"the job did not start within {START_TIMEOUT_S} s. {last_line}".strip())
    except GputuiError as error:
        cause, now = Reason("not-started", str(error)), Now(time.time())
        store.write_or_defer(lambda t: t.apply(id, partial(state.refuse, status=RUN_FAILED, reason=cause, now=now)))
    job = catalog.get(id)
    if job.result is Result.FAILED and job.reason and not job.attempts:
        _discard(store, job)
        raise GputuiError(job.reason.message, job.status)


def submit(
    request: Request, commands: Sequence[Command], options: Options, settings: Settings, report: Reporter
) -> range:
    """Add a job for each command, and return their numbers once the first is running or has its place in the queue."""
    require_surviving_logout(settings)
    submission, waits = _new_submission(request, options), request.wait or bool(options.after)
    if waits:
        _require_possible(request, settings, report)
    catalog = Catalog()
    ids = _add(catalog, submission, commands, options)
    with suppress(KeyboardInterrupt):  # it is too late to call the jobs off, so their numbers must still be printed
        if not waits:
            _await_start(catalog, ids[0])
        elif not options.after:
            with suppress(GputuiError):
                daemon.wait_until(lambda: _is_announced(catalog.own, ids[0]), ANNOUNCEMENT_TIMEOUT_S)
    return ids
