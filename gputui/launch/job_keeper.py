"""The process beside a detached job that is running. It tells its starter how the start went, and records the end."""

import os
import signal
import sys
from contextlib import suppress
from typing import NamedTuple

from gputui.base import clock
from gputui.base.errors import RUN_FAILED, GputuiError
from gputui.base.records import replace
from gputui.launch import claiming, jobs, submitting
from gputui.launch.choosing import Say, Taken
from gputui.launch.run import Launch
from gputui.launch.submitting import Answer
from gputui.masking.plan import Choice
from gputui.model.codec import Verbatim
from gputui.model.device import Device
from gputui.monitor.local import Monitor
from gputui.process import wire
from gputui.process.identity import ProcessId
from gputui.store import config, log, storage
from gputui.system import SYSTEM
from gputui.why.summary import Summary

FROM_THE_QUEUE = "queued"


class Dispatch(NamedTuple):
    """From the runner: the cards that it has taken for the job, unless the job picks none."""

    attempts: int
    cards: tuple[Device, ...] = ()
    devices: tuple[Device, ...] = ()
    remarks: tuple[str, ...] = ()
    locks: tuple[int, ...] = ()
    notes: tuple[int, ...] = ()


class NotOursError(BaseException):
    """The job is the queue's again, or was stopped or started by another. Nothing more may be recorded."""


def _say(text: str) -> None:
    with suppress(OSError):  # the log's disk may be full
        os.write(2, f"gputui: {text}\n".encode(errors="replace"))


def settings_despite_errors(say: Say) -> config.Settings:
    """A slip in the config, made after a sweep was queued, must not fail all of it."""
    try:
        return config.load()
    except GputuiError as error:
        say(f"warning: the default settings are used, since {error}")
        return config.Settings()


class JobRecorder:
    """Neither a starter that has gone nor a disk that is full may part it from its program."""

    def __init__(self, job: jobs.Job, starter: int | None, dispatch: Dispatch | None) -> None:
        self.job, self._starter, self._dispatch = replace(job, keeper=ProcessId.this_process()), starter, dispatch

    def record(self, job: jobs.Job) -> None:
        self.job = job
        if self._dispatch:
            self._take_from_queue(self._dispatch)
            return
        try:
            job.save()
        except GputuiError as error:
            _say(str(error))

    def _take_from_queue(self, dispatch: Dispatch) -> None:
        """Until this is on the disk the job still waits, so a kill or a power cut before it loses nothing."""
        try:
            with jobs.locked():
                if not (now := jobs.load(self.job.id)).is_queued or now.attempts != dispatch.attempts:
                    raise NotOursError
                storage.save(jobs.record_path(now.id), "job", self.job)
        except GputuiError as error:
            _say(f"it goes on waiting: {error}")
            raise NotOursError from None
        self._dispatch = None

    def answer(self, answer: Answer) -> None:
        if self._starter is not None:
            with suppress(OSError):
                wire.write_whole(self._starter, wire.pack(answer))
            os.close(self._starter)
            self._starter = None


class RecordedLaunch(Launch):
    def __init__(self, recorder: JobRecorder) -> None:
        job, self._recorder, self._remarks = recorder.job, recorder, list[str]()
        settings = settings_despite_errors(_say) if job.state == "waiting" else config.load()
        super().__init__(job.request, settings, self._remark, job.id)
        self.since_s, self.attempts = job.since_s, job.attempts
        self.retries_left = job.request.retries if job.retries_left is None else job.retries_left
        if SYSTEM.has_inherited_locks:
            self.inherited.append(os.dup(2))  # the log's lock, also for a program that redirects its output

    def _remark(self, text: str) -> None:
        """The starter is told too, since nobody reads the log of a job that seems to go well."""
        self._remarks.append(text)
        _say(text)

    def is_behind_own_jobs(self) -> bool:
        """Their runner may not have told of them yet."""
        return any(job.since_s < self.since_s for job in jobs.queued())

    def on_waiting(self) -> None:
        usual = signal.signal(signal.SIGTERM, signal.SIG_IGN)  # `jobs stop` then finds it in the queue
        job = replace(self._recorder.job, state="waiting", programs=(), retries_left=self.retries_left)
        try:
            submitting.hand_over(job)
        except GputuiError as error:
            if not self.attempts:
                raise
            _say(f"it waits for its retry in a process of its own, since {error}")
            self._recorder.record(job)
            signal.signal(signal.SIGTERM, usual)
            return
        self._recorder.answer(Answer(remarks=tuple(self._remarks)))
        raise NotOursError

    def on_summary(self, summary: Summary) -> None:
        self._recorder.record(replace(self._recorder.job, summary=summary))
        super().on_summary(summary)

    def on_starting(self, choice: Choice) -> None:
        self._recorder.record(
            replace(
                self._recorder.job,
                state="running",
                devices=tuple(card.id for card in choice.cards),
                running_since=clock.timestamp(),
                attempts=self.attempts,
            )
        )

    def on_started(self) -> None:
        self._recorder.record(replace(self._recorder.job, programs=tuple(map(ProcessId.of, self.program_pids))))
        self._recorder.answer(Answer(remarks=tuple(self._remarks)))


def _as_its_own(dispatch: Dispatch, job: jobs.Job) -> Taken:
    """The runner's notes name the runner, so they are written anew before they are let go."""
    share_bytes = job.request.memory_bytes
    notes = [note for card in dispatch.cards for note in claiming.announce(card, "job", job.id, share_bytes)]
    if is_renewed := len(notes) >= len(dispatch.notes):
        claiming.release(dispatch.notes)
    choice = Choice(list(dispatch.cards), dispatch.devices, remarks=list(dispatch.remarks))
    return Taken(choice, list(dispatch.locks), notes if is_renewed else notes + list(dispatch.notes))


def _keep(recorder: JobRecorder, dispatch: Dispatch | None) -> None:
    status = RUN_FAILED
    try:
        if not dispatch:
            recorder.record(recorder.job)
        launch = RecordedLaunch(recorder)
        source = _as_its_own(dispatch, recorder.job) if dispatch and dispatch.locks else None
        status = launch.run(source or Monitor(launch.settings, depth=launch.request.depth), may_replace_process=False)
    except SystemExit as stopped:
        status = int(stopped.code or 0)
    except Exception as error:
        _say(message := log.explain("the job's gputui-job process", error))
        status = getattr(error, "status", None) or RUN_FAILED
        recorder.answer(Answer(Verbatim(message), status))
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    ended = replace(recorder.job, state="ended", status=status, ended=clock.timestamp())
    recorder.record(replace(ended, was_told_to_end=SYSTEM.was_told_to_end))


def main() -> None:
    SYSTEM.name_process("gputui-job")
    SYSTEM.adopt_orphans()  # so that stopping the job finds them
    SYSTEM.keep_exit_statuses()
    dispatch = wire.first_message(Dispatch) if FROM_THE_QUEUE in sys.argv[2:] else None
    recorder = JobRecorder(jobs.load(int(sys.argv[1])), None if dispatch else os.dup(1), dispatch)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # until the program is started
    SYSTEM.hear_requests_to_end()
    with suppress(NotOursError):
        _keep(recorder, dispatch)
