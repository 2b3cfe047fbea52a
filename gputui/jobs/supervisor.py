"""The process that supervises one attempt of a job: it holds the cards, applies the time limit and records the result.

The job leaves the queue only when its program's process exists and is about to run. If the supervisor is killed before
then, the job is still waiting, and nothing is lost.
"""

import gc
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil

from gputui.base import clock
from gputui.base.errors import NOT_EXECUTABLE, NOT_FOUND, RUN_FAILED, TIMED_OUT, GputuiError
from gputui.base.records import replace
from gputui.jobs import autopsy, logs, pending, reason, schedulers, state
from gputui.jobs.reason import Reason
from gputui.jobs.state import Attempt, Job, Now, State
from gputui.jobs.store import Store
from gputui.launch import buffering, claiming, limits
from gputui.launch.choosing import TakenCards
from gputui.launch.run import Launch
from gputui.masking.plan import Choice
from gputui.model.codec import Lines, Verbatim
from gputui.model.device import Device
from gputui.monitor.local import Monitor
from gputui.process import daemon, threads, tree, wire
from gputui.process.identity import ProcessId
from gputui.sources import oom_kills
from gputui.store import config, log
from gputui.store.claims import JOB_VARIABLE
from gputui.system import SYSTEM
from gputui.why import report  # noqa: F401 - by the time a summary is due, an upgrade may have replaced this file
from gputui.why.summary import Summary

SHUTDOWN_SPREAD_S = 0.5  # a shutdown signals one process after another, and may reach the program first
POLL_S = 0.2
LOG_LOCK_TIMEOUT_S = RELAY_TIMEOUT_S = 1
RECORDING_TIMEOUT_S = 7 * 86400  # how long to keep trying to record a result that cannot be written anywhere


class Dispatch(NamedTuple):
    """The job that the scheduler sends to a new supervising process, with any cards that were locked for it.

    If no cards were locked, the supervising process chooses them itself.
    """

    database: Verbatim
    job: Job
    cards: tuple[Device, ...] = ()
    devices: tuple[Device, ...] = ()
    remarks: tuple[Lines, ...] = ()
    locks: tuple[int, ...] = ()
    claim_files: tuple[int, ...] = ()


class Started(NamedTuple):
    """A message to the scheduler: the job's program has started."""


class Delayed(NamedTuple):
    """A message to the scheduler: an outside problem prevented the start, so the job stays in the queue."""

    cause: Lines


class Finished(NamedTuple):
    """A message to the scheduler: the job's result is recorded and its cards are free."""


MESSAGE_TYPES = (Started, Delayed, Finished)


class JobTakenError(Exception):
    """The job must not start here, since it has been stopped, paused, or started by another process."""


def _now() -> Now:
    return Now(time.time(), time.monotonic())


class Supervisor(Launch):
    def __init__(self, dispatch: Dispatch, scheduler: int) -> None:
        """Prepare to run the job in `dispatch`. `scheduler` is the file descriptor for messages to the scheduler."""
        job = dispatch.job
        request = replace(job.submission.request, command=job.command.arguments)
        super().__init__(request, config.Settings(), self._log_remark, job.id)
        self._dispatch, self._scheduler = dispatch, scheduler
        self._store, self._job, self._identity = Store(Path(dispatch.database)), job, ProcessId.this_process()
        self._remarks: list[str] = []
        self._has_started = self._is_shutting_down = False
        self._stopper: threading.Thread | None = None
        self._summary: Summary | None = None
        self._relay: subprocess.Popen[bytes] | None = None
        self._log_offset, self._kills = 0, oom_kills.KillWatch()

    def _log_remark(self, text: str) -> None:
        """Write a message to the job's log.

        Messages are buffered until the job starts, so failed starts log nothing.
        """
        if not self._has_started:
            self._remarks.append(text)
            return
        with suppress(OSError):  # the log's disk may be full
            os.write(2, logs.remark(text))

    def _send(self, message: NamedTuple) -> None:
        with suppress(OSError):  # the scheduler may have been killed
            wire.write_all(self._scheduler, wire.pack(message))

    def supervise(self) -> None:
        try:
            self._enter_submission()
            self._open_log()
            taken = self._given_cards() if self._dispatch.locks else self._own_cards()
            # The scheduler watches the health of the cards that it gave out.
            status = self.attempt(taken, watches_health=bool(self._job.retries_left and not self._dispatch.locks))
        except JobTakenError:
            return
        except Exception as error:
            message, status = log.explain("running the job", error), getattr(error, "status", None) or RUN_FAILED
            if not self._has_started:
                self._do_not_start(message, status)
                return
            self._log_remark(message)
        if self._has_started:
            self._finish(status)

    # Starting

    def _enter_submission(self) -> None:
        """Take on the folder, environment and limits of the command that submitted the job."""
        submission = self._job.submission
        with self._store.read() as tables:
            environment = tables.environment(submission)
        if environment is None:
            raise JobTakenError
        os.environ.clear()
        os.environ.update({name: value for name, value in buffering.unbuffered(environment).items() if name})
        os.environ[JOB_VARIABLE] = self._job.mark
        try:
            os.chdir(submission.folder)
        except OSError as error:
            raise GputuiError(f"cannot enter the job's folder {submission.folder}: {error.strerror}") from None
        SYSTEM.enter_context(submission.context)
        self.settings = config.load_or_default(self._log_remark)

    def _open_log(self) -> None:
        with logs.open_to_append(self._store.log(self._job.id)) as file:
            if SYSTEM.has_inherited_locks:  # the previous attempt's supervisor may be about to release the lock
                daemon.wait_until(lambda: SYSTEM.lock(file.fileno(), wait=False), LOG_LOCK_TIMEOUT_S)
                self.inherited.append(os.dup(file.fileno()))  # every process of the job holds the lock
            self._log_offset = os.fstat(file.fileno()).st_size
            self._relay, output = logs.start_relay(file.fileno()) or (None, os.dup(file.fileno()))
        for standard in (1, 2):
            os.dup2(output, standard)
        os.close(output)
        os.umask(self._job.submission.umask)

    def _close_output(self) -> None:
        """Close stdout and stderr, and wait briefly for `cat` to copy the remaining output to the job's log.

        The `cat` keeps running if the job has left a process behind.
        """
        for standard in (1, 2):
            os.dup2(0, standard)
        if self._relay:
            daemon.wait_until(lambda: self._relay and self._relay.poll() is not None, RELAY_TIMEOUT_S, poll_s=0.001)

    def _claim(self, cards: Sequence[Device]) -> list[int]:
        share_bytes = self.request.memory_bytes
        return [
            claim_file for card in cards for claim_file in claiming.post_claim(card, "job", self._job.id, share_bytes)
        ]

    def _given_cards(self) -> TakenCards:
        """Return the cards that the scheduler locked, after naming this process in their lock files."""
        dispatch, claim_files = self._dispatch, self._claim(self._dispatch.cards)
        if is_renewed := len(claim_files) >= len(dispatch.claim_files):
            claiming.release(dispatch.claim_files)
        choice = Choice(list(dispatch.cards), dispatch.devices, remarks=list(dispatch.remarks))
        return TakenCards(
            choice, list(dispatch.locks), claim_files if is_renewed else claim_files + list(dispatch.claim_files)
        )

    def _own_cards(self) -> TakenCards:
        """Choose the job's cards in this process, for a job that the scheduler assigned none.

        Cards that the user named are marked as held, but not exclusively: queued jobs avoid them, while another `gputui
        run` may still share them.
        """
        taken = self.choose(Monitor(self.settings, depth=self.request.depth), is_retry=self._job.is_retry)
        if taken.locks or not self.request.names_cards:
            return taken
        return taken._replace(claim_files=self._claim([card for card in taken.choice.cards if card.is_card]))

    def before_running(self, choice: Choice, pids: Sequence[int]) -> None:
        devices, programs = tuple(card.id for card in choice.cards), tuple(map(ProcessId.of, pids))
        bad = tuple(card.id for card in choice.cards if card.health == "bad")
        attempt = Attempt(clock.timestamp(), devices, time.monotonic(), log_offset=self._log_offset, bad_devices=bad)

        # If the programs stayed in this process's session, its death would make the kernel send them SIGHUP whenever
        # they are paused, since their process group would become orphaned while it has stopped members.
        session = ProcessId.of(leader_pid) if (leader_pid := SYSTEM.leave_session()) else None

        def started(job: Job) -> Job:
            running = state.start(job, self._job, attempt, self._identity, programs)
            return job if running is job else replace(running, remarks=tuple(self._remarks), session=session)

        with self._store.write() as tables:
            if not (job := tables.apply(self._job.id, started)):
                raise JobTakenError
        self._job, self._has_started = job, True
        for remark in [*([f"attempt {len(job.attempts)}"] if job.attempts[1:] else []), *self._remarks]:
            self._log_remark(remark)

    def on_running(self, pids: Sequence[int]) -> None:
        self._send(Started())
        with suppress(GputuiError):  # at the limit on threads, the count is read only when the job ends
            self._kills.start()
        if not self._job.programs:  # on this system the PIDs were not known before the programs ran
            self._job = replace(self._job, programs=(programs := tuple(map(ProcessId.of, pids))))
            with suppress(GputuiError), self._store.write() as tables:
                tables.apply(self._job.id, lambda job: replace(job, programs=programs))

    def _do_not_start(self, message: str, status: int) -> None:
        """Handle a start that failed with `message`, by failing the job or leaving it in the queue.

        The job fails if its submitter is waiting for the start, if its command cannot be run, or if it is a retry after
        a GPU fault.
        """
        self.release_cards()
        seen, now = self._job, _now()

        def refused(job: Job) -> Job:
            if not state.is_unchanged(job, seen):
                return job
            if job.state is State.STARTING or status in (NOT_EXECUTABLE, NOT_FOUND):
                return state.refuse(job, status, Reason("not-started", message), now)
            return state.give_up(job, now)

        with suppress(GputuiError):
            if self._store.write_or_defer(lambda tables: tables.apply(seen.id, refused)):
                verb = "tried again" if seen.is_retry else "started"
                if seen.state is not State.STARTING:
                    logs.append(self._store.log(seen.id), f"the job cannot be {verb}: {message}")
                return
        self._send(Delayed(message))

    # Running and ending

    def on_summary(self, summary: Summary) -> None:
        self._summary = summary
        super().on_summary(summary)

    def _leftovers(self) -> set[psutil.Process]:
        return tree.descendants([os.getpid()], self.excluded_pids())

    def _stop_if_requested(self) -> bool:
        """Start ending the job if the user or its stall limit has asked for that, and return whether it has begun."""
        with suppress(GputuiError):
            job = None if self._stopper else self._store.get(self._job.id)
            if job and (job.stop_requested or job.latest.progress.reached_stall_limit):
                self._job = replace(self._job, stop_requested=job.stop_requested, attempts=job.attempts)
                self._stopper = threads.start("stopping the job", lambda: limits.end_descendants(self.excluded_pids()))
        return self._stopper is not None

    def intercept_signal(self, number: int) -> bool:
        """Handle a termination signal such as SIGTERM and return True, or return False for any other signal.

        If the job was stopped or has reached its stall limit, its processes are killed. Otherwise, as at a shutdown,
        they are asked to end and given no deadline.
        """
        if number not in SYSTEM.termination_signals:
            return False
        if not (self._stop_if_requested() or self._is_shutting_down):
            self._is_shutting_down = True
            tree.terminate(self._leftovers())
        return True

    def _has_wound_down(self) -> bool:
        SYSTEM.reap_orphans(self.excluded_pids())
        return self._stop_if_requested() or not self._leftovers()

    def _reason(self, status: int) -> Reason | None:
        if self.reached_time_limit:
            return reason.time_limit(self.request.time_limit_s or 0)
        if self._stopper:
            return autopsy.stall_reason(self._job) or reason.STOPPED
        for card in self.cards_gone_bad if status else ():
            return reason.card_fault(card.title, card.problems[0].detail)
        return autopsy.examine(self._store, self._job, status, self.settings, self._kills.seconds_since_kill())

    def _finish(self, status: int) -> None:
        if status == 128 + signal.SIGTERM and not SYSTEM.got_termination_signal:
            daemon.wait_until(SYSTEM.held_termination_signal, SHUTDOWN_SPREAD_S)
        if status and (number := SYSTEM.held_termination_signal()):
            self.intercept_signal(number)
        if self._is_shutting_down:  # the shell of a command line ends at once, while its programs save their work
            daemon.wait_until(self._has_wound_down, RECORDING_TIMEOUT_S, POLL_S)
        if self._stopper:
            self._stopper.join()
        elif status and state.ends_leftovers(self._job):
            self.end_descendants()
        is_cut_off = self._is_shutting_down and not self._stopper
        now, log_path = _now(), self._store.log(self._job.id)
        self._close_output()  # so that the log has the program's last words
        cause = reason.SHUTDOWN if is_cut_off else self._reason(status)
        if cause and cause.code == "stalled":
            status = TIMED_OUT
            logs.append(log_path, f"the job was stopped after {cause.message}")
        end = partial(
            state.finish,
            supervisor=self._identity,
            status=None if is_cut_off else status,
            reason=cause,
            now=now,
            summary=self._summary,
        )
        if has_retry := end(self._job).state is State.WAITING:
            retry = f"retry {self.request.retries - self._job.retries_left + 1} of {self.request.retries}"
            logs.append(log_path, f"the program ended with status {status}; queued for {retry}")
        if not SYSTEM.has_inherited_locks:  # after the end, the open log would look like a process left running
            logs.flush(log_path)
        is_recorded = self._record(end)
        claiming.release(self.inherited)
        self.release_cards()
        if is_recorded or daemon.wait_until(lambda: self._record(end), RECORDING_TIMEOUT_S, poll_s=5):
            self._send(Finished())
        if has_retry:
            with suppress(GputuiError):  # the scheduler may have been killed meanwhile
                schedulers.resume(self._store)
        if SYSTEM.has_inherited_locks:  # last, so that the next job does not wait for the disk
            logs.flush(log_path)

    def _record(self, end: Callable[[Job], Job]) -> bool:
        """Try to record the job's end, and return False if that must be tried again later."""
        try:
            self._store.write_or_defer(lambda tables: tables.apply(self._job.id, end))
        except GputuiError:  # the database cannot even be read, as when its disk is not mounted
            return pending.save(self._store.path, [end(self._job)]) or not self._store.path.parent.exists()
        return True


def supervise(dispatch: Dispatch) -> None:
    gc.freeze()  # after a fork, collecting one of the scheduler's files would close a descriptor of ours
    SYSTEM.name_process("gputui-job")
    SYSTEM.adopt_orphans()  # so that stopping the job also finds its orphaned processes
    SYSTEM.handle_exit_requests()
    scheduler = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDWR), 0)
    Supervisor(dispatch, scheduler).supervise()
    os._exit(0)


def main() -> None:
    supervise(wire.first_message(Dispatch))
