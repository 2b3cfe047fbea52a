"""Raises the alerts about jobs: `job-failed`, `job-stalled` and `jobs-finished`. The scheduler runs this code."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from math import inf

from gputui.base import clock, units
from gputui.base.errors import GputuiError
from gputui.base.text import count, join_truncated, ranges
from gputui.history import job_events
from gputui.jobs import reason
from gputui.jobs.state import Job
from gputui.jobs.store import Store
from gputui.jobs.tables import Ending, Tables
from gputui.model.problem import Severity
from gputui.model.snapshot import Event
from gputui.monitor.alert_command import AlertCommand
from gputui.store import config, log, storage
from gputui.system import SYSTEM

POLL_S = 1
LATE_S = 60  # a job's end may be recorded this long after the time that the record gives
PAUSES_S = (60, 600, 3600)  # between one alert and the next of the same kind; the last one repeats


class Throttle:
    """Collects job numbers and releases them at growing intervals, so that a failing sweep sends few alerts."""

    def __init__(self) -> None:
        self.ids: list[int] = []
        self._first_at, self._sent_at, self._sent_count = inf, -inf, 0

    def add(self, id: int, now_s: float) -> None:
        if not self.ids:
            self._first_at = now_s
            self._sent_count = 0 if now_s - self._sent_at > PAUSES_S[-1] else self._sent_count
        self.ids.append(id)

    def take(self, now_s: float, hold_s: float) -> list[int]:
        """Return and forget the collected numbers if they are due. The first waits `hold_s` for others to join it."""
        pause_s = PAUSES_S[min(self._sent_count, len(PAUSES_S)) - 1] if self._sent_count else 0
        if not self.ids or now_s < max(self._first_at + hold_s, self._sent_at + pause_s):
            return []
        ids, self.ids, self._sent_at, self._sent_count = self.ids, [], now_s, self._sent_count + 1
        return ids


def _title(job: Job) -> str:
    return f"job {job.id} ({job.submission.name})" if job.submission.name else f"job {job.id}"


def _numbers(jobs: Sequence[Job]) -> str:
    spans = ranges(job.id for job in jobs)
    return join_truncated([str(low) if low == high else f"{low}-{high}" for low, high in spans])


def describe_failed(jobs: Sequence[Job]) -> str:
    example = next((job for job in jobs if job.reason and job.reason.code not in ("exit", "dependency")), jobs[0])
    first = f"{_title(example)} failed" + (f": {example.reason.message}" if example.reason else "")
    causes = reason.count_by_code(Counter(job.reason.code if job.reason else "" for job in jobs))
    return f"{count(len(jobs), 'job')} failed ({_numbers(jobs)}): {causes}. For example, {first}" if jobs[1:] else first


def describe_stalled(jobs: Sequence[Job], now_s: float) -> str:
    progress = jobs[0].latest.progress
    first = f"{_title(jobs[0])} has made no progress for {units.duration(now_s - (progress.quiet_since_s or now_s))}"
    first += f": {progress.stall.summary}" if progress.stall and progress.stall.summary else ""
    return f"{count(len(jobs), 'job')} have stalled ({_numbers(jobs)}). For example, {first}" if jobs[1:] else first


class Announcer:
    def __init__(self, store: Store, context_key: str) -> None:
        self._store, self._context_key = store, context_key
        self._config_ns, self.settings = storage.changed_ns(config.config_file()), config.load_or_default(log.write)
        self._command: AlertCommand | None = None
        self._failed, self._stalled = Throttle(), Throttle()
        self._stalled_jobs: dict[int, Job] = {}  # as they were when they stalled
        self._submission_ids: set[int] = set()  # of the jobs that have ended since this scheduler started
        self._has_job_ended_by_itself = False
        self._polled_at = self._ended_at = -inf
        self._read_s, self._seen = time.time(), set[Ending]()
        with suppress(GputuiError), store.read() as tables:
            self._new_endings(tables)
            for job in tables.get_many(tables.ids_unannounced()):  # a scheduler was killed, or none was running
                self._failed.add(job.id, time.monotonic())
                self._submission_ids.add(job.submission.id)
                self._has_job_ended_by_itself = True

    def add_stalled(self, job: Job) -> None:
        self._stalled_jobs[job.id] = job
        self._stalled.add(job.id, time.monotonic())

    def _new_endings(self, tables: Tables) -> list[Ending]:
        endings = tables.endings_after(min(self._read_s, now_s := time.time()) - LATE_S, self._context_key)
        new, self._seen, self._read_s = endings - self._seen, endings, now_s
        return sorted(new, key=lambda ending: ending.ended_s)

    def _collect(self) -> None:
        self._polled_at = now = time.monotonic()
        if (config_ns := storage.changed_ns(config.config_file())) != self._config_ns:
            self._config_ns, self.settings, self._command = config_ns, config.load_or_default(log.write), None
        with suppress(GputuiError), self._store.read() as tables:  # the scheduler reports an unreadable database
            for ending in self._new_endings(tables):
                self._submission_ids.add(ending.submission_id)
                self._has_job_ended_by_itself |= ending.kind != "stopped"
                self._ended_at = now
                if ending.kind in ("failed", "vanished"):
                    self._failed.add(ending.id, now)

    def poll(self) -> None:
        if time.monotonic() - self._polled_at >= POLL_S:
            self._collect()
            self._send_due(self._polled_at)

    def _send_due(self, now_s: float) -> None:
        if not (self._failed.ids or self._stalled.ids):
            return
        with self._store.read() as tables:  # first, so that an unreadable database loses no alert
            failed_ids, stalled_ids = (
                one.take(now_s, self.settings.alert_hold_s) for one in (self._failed, self._stalled)
            )
            ended = tables.get_many(dict.fromkeys(failed_ids))
            failed = [job for job in ended if job.has_failed and job.announced_end != job.ended]
            # A job that has ended meanwhile is reported as failed, and one that has got going again needs no alert.
            current = tables.get_many(dict.fromkeys(stalled_ids))
        stalled = [self._stalled_jobs[job.id] for job in current if job.is_stalled or (job.is_active and job.is_retry)]
        if stalled:
            self._send("job-stalled", "warning", describe_stalled(stalled, time.time()))
        if failed:
            self._send("job-failed", "error", describe_failed(failed))
            with suppress(GputuiError), self._store.write() as tables:  # at worst, the next scheduler repeats the alert
                tables.mark_announced(failed)

    def _send(self, code: str, severity: Severity, message: str) -> None:
        if code in self.settings.alerts_ignored:
            return
        event = Event(clock.timestamp(), SYSTEM.host_name(), None, code, severity, message)
        self._command = self._command or AlertCommand(self.settings, log.write, None)
        self._command.submit_event(event)
        try:
            job_events.add(event, self.settings.history_limit_bytes)
        except GputuiError as error:
            log.write(f"an alert was not added to the history: {error}")

    def expects_more_jobs(self) -> bool:
        """Return whether to wait before calling the queue finished, since a loop may submit one job at a time."""
        self._collect()
        return bool(self.settings.alert_command) and time.monotonic() - self._ended_at < self.settings.alert_hold_s

    def close(self) -> None:
        """Send the remaining alerts, and wait for the alert command."""
        with suppress(GputuiError):
            self._collect()
            self._send_due(inf)
            with self._store.read() as tables:
                is_empty = not (tables.ids_of_kind("running", 1) or tables.ids_of_kind("waiting", 1))
                counts = tables.count_by_kind(self._submission_ids)  # whole batches, as `jobs wait` counts them
            if is_empty and self._has_job_ended_by_itself and counts.keys() - {"stopped"}:
                results = ", ".join(f"{number:,} {kind}" for kind, number in sorted(counts.items()))
                self._send("jobs-finished", "note", f"all your jobs have ended: {results}")
        if self._command:
            self._command.drain(self.settings.alert_command_s + 1)
