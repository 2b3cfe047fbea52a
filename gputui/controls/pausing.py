"""Pauses and resumes jobs and processes, for the commands and for the dashboard."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import psutil

from gputui.base import clock
from gputui.base.errors import BAD_INPUT, INCONCLUSIVE, GputuiError, UnknownError
from gputui.base.records import replace
from gputui.jobs import pause_copy, steering
from gputui.jobs import pausing as job_pausing
from gputui.jobs.catalog import Catalog
from gputui.jobs.state import Job, State
from gputui.jobs.steering import Outcome
from gputui.monitor.local import Monitor
from gputui.pause import members, pausing, resuming, wording
from gputui.pause.progress import Activity, OnActivity
from gputui.pause.resuming import NoRoomError, Turn
from gputui.process import pauses
from gputui.process.identity import ProcessId
from gputui.process.pauses import Pause
from gputui.store.config import Settings
from gputui.system import SYSTEM


def _own_process(catalog: Catalog, pid: int, verb: str) -> psutil.Process:
    try:
        return members.require_own(pid)
    except GputuiError as error:
        hint = f"\nfor job {pid}, run `gputui jobs {verb} {pid}`" if catalog.load([pid]) else ""
        raise GputuiError(f"{error}{hint}") from None


class PauseControl:
    """Pauses or resumes one job or process after another. An error for one is reported, and the others go ahead."""

    def __init__(self, settings: Settings, report: Callable[[str], None], on_activity: OnActivity) -> None:
        self._settings, self._report, self._on_activity = settings, report, on_activity
        self._began_at = time.monotonic()
        self.errors: list[GputuiError] = []
        self.handled_ids: list[int] = []  # the running jobs that were paused or resumed, or failed to be

    def __enter__(self) -> "PauseControl":
        return self

    def __exit__(self, *_: object) -> None:
        if "_monitor" in vars(self):
            self._monitor.finish()

    @cached_property
    def _monitor(self) -> Monitor:
        if not SYSTEM.can_pause:
            raise GputuiError("pausing a running program needs Linux")
        return Monitor(self._settings)

    @property
    def status(self) -> int:
        usual = (INCONCLUSIVE if isinstance(error, UnknownError) else BAD_INPUT for error in self.errors)
        return max((error.status or status for error, status in zip(self.errors, usual, strict=True)), default=0)

    @contextmanager
    def _going_on_after_error(self) -> Iterator[None]:
        try:
            yield
        except GputuiError as error:
            self.errors.append(error)
            self._report(str(error))

    def _report_pause(self, title: str, record: Pause) -> None:
        indices = {card.id: card.index for card in self._monitor.snapshot().cards}
        if record.monotonic_s < self._began_at:
            self._report(f"{title} was paused already, at {clock.readable_epoch(record.since_s)}")
        for message in wording.describe(title, record, indices):
            self._report(message)

    def _pause_job(self, catalog: Catalog, job: Job, *, is_forced: bool = False) -> None:
        record = job_pausing.pause(catalog.own, job, self._monitor, self._on_activity, is_forced=is_forced)
        self._report_pause(f"job {job.id}", record)

    def pause_jobs(self, catalog: Catalog, jobs: Sequence[Job]) -> Outcome:
        """Pause the jobs, and return the outcome for the waiting ones. Those go first, or one could take a card."""
        outcome = steering.pause_waiting(catalog, jobs)
        for job in catalog.load({job.id for job in jobs if job.is_active}.difference(outcome.ids)):
            if job.state is State.RUNNING and catalog.is_local(job):
                self.handled_ids.append(job.id)
                with self._going_on_after_error():
                    self._pause_job(catalog, job)
        return outcome

    def resume_jobs(self, catalog: Catalog, jobs: Sequence[Job]) -> Outcome:
        """Resume the jobs, and return the outcome for the waiting ones, which go last so that none takes the room."""
        for job in (job for job in jobs if job.pause and catalog.is_local(job)):
            self.handled_ids.append(job.id)
            with self._going_on_after_error():
                record = pause_copy.record_of(job, pauses.own())
                if cause := job_pausing.resume_or_queue(catalog.own, job, self._monitor, self._on_activity):
                    self._report(f"job {job.id} is first in your queue, and resumes once there is room; {cause}")
                else:
                    self._report(wording.describe_resume(f"job {job.id}", record))
        return steering.resume_waiting(catalog, jobs)

    def pause_processes(self, pids: Sequence[int], *, is_forced: bool = False) -> None:
        monitor, catalog = self._monitor, Catalog()
        for pid in dict.fromkeys(pids):
            with self._going_on_after_error():
                if job := job_pausing.job_of(catalog.own, process := _own_process(catalog, pid, "pause")):
                    self._report(f"PID {pid} belongs to job {job.id}")
                    self._pause_job(catalog, job, is_forced=is_forced)
                else:
                    target = members.target_of(process)
                    record = pausing.pause(target, monitor, self._on_activity, is_forced=is_forced)
                    self._report_pause(target.title, record)

    def resume_processes(self, pids: Sequence[int], *, waits: bool, is_forced: bool = False) -> None:
        monitor, catalog = self._monitor, Catalog()
        for pid in dict.fromkeys(pids):
            with self._going_on_after_error():
                for record in pauses.own() if is_forced else ():
                    if pid in record.living_pids():
                        resuming.force(record, self._on_activity)
                try:
                    self._report(self._resume_process(monitor, catalog, pid, waits=waits))
                except NoRoomError as error:
                    raise GputuiError(f"{error}\nadd --wait to wait until there is room", error.status) from None

    def _resume_process(self, monitor: Monitor, catalog: Catalog, pid: int, *, waits: bool) -> str:
        job = job_pausing.job_of(catalog.own, process := _own_process(catalog, pid, "resume"))
        if job and job.pause:
            turn = job_pausing.first_turn(catalog.own, job)._replace(waits=waits)
            paused = pause_copy.record_of(job, pauses.own())
            job_pausing.resume(catalog.own, job, monitor, self._on_activity, turn)
            return wording.describe_resume(f"job {job.id}", paused)
        target = members.target_of(process)
        related = {ProcessId.of(pid), *members.living(target)}
        records = [one for one in pauses.own() if related.intersection(one.members)]
        for record in records:
            turn = Turn(time.time() if waits else None, waits)
            resuming.resume(target.title, record, monitor, self._on_activity, turn)
        if records or resuming.continue_unrecorded(target, monitor, self._on_activity):
            return wording.describe_resume(target.title, next(iter(records), None))
        return f"{target.title} is not paused"


@contextmanager
def reporting(settings: Settings, report: Callable[[str], None]) -> Iterator[PauseControl]:
    """Yield a control for the dashboard, which reports its progress, and at the end its messages or an error."""
    messages: list[str] = []

    def show(activity: Activity) -> None:
        report(activity.text + ("…" if activity.fraction is None else f": {activity.fraction:.0%}"))

    with PauseControl(replace(settings, opencl=False), messages.append, show) as control:
        yield control
    if control.errors:
        raise GputuiError(". ".join(messages))
    if messages:
        report(". ".join(messages))
