"""The `jobs`, `jobs show` and `jobs wait` commands."""

import time
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, islice
from math import inf
from typing import Any

from gputui.base import clock
from gputui.base.errors import FAULT_FOUND, SUCCESS, GputuiError
from gputui.base.text import count, ranges
from gputui.cli import output
from gputui.jobs import log_window, logs, queue_status, schedulers, selection
from gputui.jobs.catalog import Catalog
from gputui.jobs.context import key_of
from gputui.jobs.queue_status import OtherUsersJobs, QueuePosition
from gputui.jobs.selection import JobSelection
from gputui.jobs.state import Attempt, Job, Result, State
from gputui.jobs.tables import Totals
from gputui.model.snapshot import SCHEMA
from gputui.monitor import join
from gputui.render import job_table
from gputui.render.job_table import Indices
from gputui.store import config
from gputui.system import SYSTEM

POLL_S, ADVICE_EVERY_S = 0.1, 1
MAX_LISTED_PER_STATE = 20  # the limit for waiting jobs, and again for ended jobs
SHOWN_LOG_LINES, SUGGESTED_RANGES = 10, 10
MAX_LISTED_OF_OTHERS = 20_000  # other users' jobs in JSON, divided among their queue entries
KEYS = (
    "id", "state", "status", "outcome", "started", "ended", "devices", "folder", "summary", "running_since", "attempts",
    "command", "pid", "log", "user", "place", "waits_for", "name", "after", "command_line", "paused", "reason", "host",
    "stalled_s", "other_devices", "paused_since", "host_memory_bytes", "stalled", "indices", "run_s",
)  # fmt: skip


def named(ids: Sequence[int]) -> str:
    """Return the start of a sentence about these jobs, such as "job 3 is" or "jobs 3-5 are"."""
    return f"jobs {job_table.numbers(ranges(ids))} are" if ids[1:] else f"job {ids[0]} is"


def _is_watched(catalog: Catalog, job: Job) -> bool:
    if job.state is not State.RUNNING or job.has_old_supervisor or not SYSTEM.has_device_files:
        return False
    return not catalog.is_local(job) or schedulers.is_working(catalog.own, job.submission.context_key)


def _entry(
    catalog: Catalog, job: Job, position: QueuePosition | None, user: str | None, indices: Indices
) -> dict[str, Any]:
    submission, latest = job.submission, Attempt() if job.is_queued and not job.is_retry else job.latest
    return {
        "id": job.id,
        "state": job.kind if job.result is Result.VANISHED else job.state,
        "status": job.status,
        "outcome": job.result,
        "started": submission.time,
        "ended": job.ended,
        "devices": latest.devices,
        "folder": submission.folder,
        "summary": latest.summary,
        "running_since": latest.started,
        "attempts": len(job.attempts),
        "command": job.command.arguments,
        "pid": job.supervisor and job.supervisor.pid,
        "log": str(catalog.own.log(job.id)),
        "user": user,
        "place": position and position.place,
        "waits_for": position and position.waits_for,
        "name": submission.name,
        "after": [id for low, high in submission.after for id in range(low, high + 1)],
        "command_line": job.command.line,
        "paused": job.paused,
        "reason": job.reason,
        "host": submission.machine,
        "stalled_s": round(job_table.quiet_s(job), 1) if _is_watched(catalog, job) else None,
        "other_devices": latest.progress.other_devices,
        "paused_since": job.pause and clock.timestamp(job.pause.since_s),
        "host_memory_bytes": job.pause and job.pause.ram_bytes,
        "stalled": job.is_stalled,
        "indices": [indices.get(id) if catalog.is_local(job) else None for id in latest.devices],
        "run_s": (seconds := job_table.total_run_s(job)) and round(seconds, 1),
    }


def _scheduler_pid(catalog: Catalog) -> int | None:
    """Return the PID of the scheduler for this process's user, limits and sandbox, or else of any job scheduler."""
    running = schedulers.find_all(catalog.own)
    own = running.get(key_of(SYSTEM.context())) if len(running) > 1 else None
    return next((scheduler.process.pid for scheduler in (own, *running.values()) if scheduler), None)


def _print_json(
    catalog: Catalog,
    jobs: Sequence[Job],
    others: Sequence[OtherUsersJobs] = (),
    *,
    with_attempts: bool = False,
    totals: Totals | None = None,
) -> None:
    positions, user = queue_status.positions(catalog, jobs), SYSTEM.user_name()
    indices: Indices = {}
    with suppress(GputuiError):  # a broken config must not hide the jobs from a script
        indices = join.indices_on_the_bus(config.load())
    entries = [_entry(catalog, job, positions.get(job.id), user, indices) for job in jobs]
    for entry, job in zip(entries, jobs if with_attempts else (), strict=False):
        shown = ("started", "duration_s", "devices", "status", "reason", "summary")
        entry["history"] = [
            {key: getattr(attempt, key) for key in shown} | {"stall": attempt.progress.stall}
            for attempt in job.attempts
        ]
    for one in others:
        ids = chain.from_iterable(range(low, high + 1) for low, high in one.ids) if one.ids else [None]
        known = {"user": one.user, "state": one.state, "devices": one.devices, "waits_for": one.waits_for}
        numbers = {"indices": [indices.get(id) for id in one.devices]}
        listed = islice(ids, max(1, min(one.job_count, MAX_LISTED_OF_OTHERS // len(others))))
        entries += [
            dict.fromkeys(KEYS) | known | numbers | {"id": id, "place": None if at else one.place}
            for at, id in enumerate(listed)
        ]
    counts = dict(totals.counts if totals else Counter(job.kind for job in jobs))
    output.print_json({"schema": SCHEMA, "jobs": entries, "runner_pid": _scheduler_pid(catalog), "counts": counts})


def _advise(catalog: Catalog, jobs: Sequence[Job]) -> None:
    troubles = {position.waits_for for position in queue_status.positions(catalog, jobs).values()}
    for trouble in sorted(troubles & queue_status.ADVICE.keys()):
        output.print_message(queue_status.ADVICE[trouble])
    if cut_off := [job.id for job in jobs if job.result is Result.VANISHED and job.command.arguments]:
        numbers = job_table.numbers(ranges(cut_off))
        output.print_message(
            f"{named(cut_off)} marked as vanished, and may not have finished. To rerun: `gputui jobs retry {numbers}`"
        )


def list_jobs(catalog: Catalog, chosen: JobSelection | None, arguments: Namespace) -> int:
    """Print the selected jobs. With no selection, the table shows active and recent jobs, and JSON shows all."""
    if chosen is None and (arguments.brief or not arguments.json):
        jobs, totals = catalog.recent(MAX_LISTED_PER_STATE)
    else:
        jobs, totals = catalog.load((chosen or selection.select(catalog, "all")).ids), None
    others = queue_status.other_users(catalog.own) if arguments.all_users else []
    if arguments.json:
        _print_json(catalog, jobs, others, totals=totals)
    elif jobs or others:
        settings = output.settings_from(arguments)
        indices, lines = join.indices_on_the_bus(settings), []
        if jobs:
            positions, width = queue_status.positions(catalog, jobs), output.terminal_width()
            unexplained = [job.id for job in jobs if job.kind == "failed" and job.reason and job.reason.code == "exit"]
            last_lines = {id: log_window.last_line(catalog.own.log(id)) for id in unexplained[-MAX_LISTED_PER_STATE:]}
            lines += job_table.job_table(jobs, positions, indices, catalog.own.machine, width, last_lines)
            if totals and (more := sum(totals.counts.values()) - len(jobs)) > 0:
                lines.append([(f"{more:,} more not shown; `gputui jobs all` lists every job", "muted")])
            lines += [
                job_table.totals(jobs, totals),
                *job_table.failures(jobs, totals, width),
                *([[]] if others else []),
            ]
        output.print_table(lines + (job_table.other_users_table(others, indices) if others else []), settings)
    else:
        has_any = catalog.highest_id()
        output.print_message(
            "there are no such jobs" if has_any else "there are no jobs; `gputui run --detach` starts one"
        )
    _advise(catalog, jobs)
    return SUCCESS


def show(catalog: Catalog, chosen: JobSelection, arguments: Namespace) -> int:
    from gputui.render import job_details

    if not (jobs := catalog.load(chosen.ids)):
        raise GputuiError("there are no such jobs")
    if arguments.json:
        _print_json(catalog, jobs, with_attempts=True)
        return SUCCESS
    settings, positions = output.settings_from(arguments), queue_status.positions(catalog, jobs)
    indices = join.indices_on_the_bus(settings)
    for job in jobs:
        log = catalog.own.log(job.id)
        tail = logs.last_lines(log)[-(arguments.tail or SHOWN_LOG_LINES) :]
        lines = job_details.details(job, positions.get(job.id), indices, catalog.own.machine, str(log), tail)
        output.print_lines([*([] if job is jobs[0] else [[]]), *lines], settings)
    return SUCCESS


class QueueWatcher:
    """Restarts the job scheduler if needed while a command waits for jobs, and prints why a job cannot start."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._reported, self._polled_at = catalog, set[str](), -inf

    def poll(self, id: int) -> None:
        if time.monotonic() - self._polled_at < ADVICE_EVERY_S:
            return
        catalog, self._polled_at = self._catalog, time.monotonic()
        catalog.reconcile()
        with suppress(GputuiError):  # the job's queue position reports the error
            schedulers.resume(catalog.own)
        for job in catalog.load([id]):
            position = queue_status.positions(catalog, [job]).get(id)
            if position and position.needs_attention and position.waits_for not in self._reported:
                self._reported.add(position.waits_for)
                output.print_message(f"job {id} {queue_status.explanation(catalog, job, position)}")


def wait(catalog: Catalog, chosen: JobSelection | None, arguments: Namespace) -> int:
    chosen, watcher = chosen or selection.current_work(catalog), QueueWatcher(catalog)
    jobs = catalog.load(chosen.ids)
    while active := [job for job in jobs if job.is_active]:  # an ended job may be retried while others run
        for job in active:
            while any(now.is_active for now in catalog.load([job.id])):
                watcher.poll(job.id)
                time.sleep(POLL_S)
        jobs = catalog.load(chosen.ids)
    with suppress(GputuiError), catalog.own.write() as tables:
        tables.mark_reported(chosen.ids)
    if arguments.json:
        _print_json(catalog, jobs)
    elif jobs:
        for line in (job_table.totals(jobs), *job_table.failures(jobs)):
            output.print_message("".join(text for text, _ in line))
        if failed := ranges(job.id for job in jobs if job.has_failed):
            output.print_message(
                f"`gputui jobs show {job_table.numbers(failed[:SUGGESTED_RANGES])}` says what went wrong"
            )
    if unknown := chosen.removed_count + len(chosen.ids) - len(jobs):
        output.print_message(f"the result is unknown for {count(unknown, 'job')} that `gputui jobs remove` deleted")
    may_have_missed_some = catalog.errors and not chosen.has_only_numbers
    return FAULT_FOUND if unknown or may_have_missed_some or any(job.has_failed for job in jobs) else SUCCESS
