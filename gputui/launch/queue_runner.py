"""The one process that a user's waiting jobs cost. It starts each in its turn, and ends when it has nothing to do.

It keeps no state of its own, so it can be killed at any moment: a job leaves the queue only by its keeper's hand.
"""

import os
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress
from math import inf
from typing import NamedTuple

from gputui.base.errors import RUN_FAILED, GputuiError, cause_of
from gputui.base.records import replace
from gputui.launch import claiming, jobs, submitting, sweeps
from gputui.launch.choosing import Chooser, Taken
from gputui.launch.job_keeper import FROM_THE_QUEUE, Dispatch, settings_despite_errors
from gputui.launch.jobs import Job
from gputui.launch.picking import AllBusyError
from gputui.launch.sweeps import Sweep
from gputui.launch.waiting import Waiter, Want
from gputui.monitor.local import Monitor
from gputui.process import wire
from gputui.process.child import python_command
from gputui.store import log, storage
from gputui.system import SYSTEM

REREAD_S = 5  # also when the folder's time has not changed, which is coarse on some disks
REST_S = 2  # after a keeper has ended without starting its job
MOST_FALSE_STARTS = 3


class Started(NamedTuple):
    keeper: "subprocess.Popen[bytes]"
    job: Job


def _tell(job: Job, text: str) -> None:
    with suppress(OSError), job.log.open("a", errors="replace") as file:
        file.write(f"gputui: {text}\n")


def _sweep_of(job: Job) -> Sweep:
    if sweep := sweeps.of_job(job.id):
        return sweep
    raise GputuiError("the file with its environment is gone")


class Runner:
    def __init__(self, monitor: Monitor, waiter: Waiter) -> None:
        self._monitor, self._waiter = monitor, waiter
        self._queued: list[Job] = []
        self._read_at, self._folder_ns = -inf, storage.changed_ns(sweeps.folder())
        self._started: list[Started] = []
        self._choosers: dict[str, Chooser] = {}  # by need
        self._told: dict[str, int] = {}  # by need, the job whose log says why it waits
        self._resting_until: dict[int, float] = {}
        self._false_starts: Counter[int] = Counter()

    def run(self) -> None:
        while True:
            self._reap()
            if self._has_news() or time.monotonic() - self._read_at > REREAD_S:
                self._read_jobs()
            if not (self._queued or self._started) and self._may_end():
                return
            if not self._start_one():
                self._waiter.pause(self._monitor.settings.interval_s, self._has_news)

    def _has_news(self) -> bool:
        has_ended = any(one.keeper.poll() is not None for one in self._started)
        return has_ended or storage.changed_ns(sweeps.folder()) != self._folder_ns

    def _read_jobs(self) -> None:
        self._read_at, self._folder_ns = time.monotonic(), storage.changed_ns(sweeps.folder())
        self._queued = jobs.queued()

    def _may_end(self) -> bool:
        self._monitor.fresh()  # the last job's Xid
        with jobs.locked():
            self._read_jobs()
            if not self._queued:
                submitting.runner_file().unlink(missing_ok=True)
        return not self._queued

    def _reap(self) -> None:
        """It stays while its jobs run, since a driver tells of an Xid only to those who are listening."""
        for one in [one for one in self._started if one.keeper.poll() is not None]:
            self._started.remove(one)
            self._read_at = -inf
            with suppress(GputuiError):
                if (now := jobs.load(one.job.id)).is_queued and now.attempts == one.job.attempts:
                    status = one.keeper.returncode
                    self._false_start(one.job, f"its gputui-job process ended with status {status}", status > 0)
                elif now.has_failed and not now.request.retries:  # with retries, it has watched its cards itself
                    self._tell_of_sick_cards(now)

    def _tell_of_sick_cards(self, job: Job) -> None:
        for card in self._monitor.fresh().cards:
            if card.id in job.devices and card.health == "bad":
                _tell(job, f"{card.title} is in bad health now: {card.problems[0].detail}")

    def _false_start(self, job: Job, cause: str, is_its_own: bool) -> None:
        self._resting_until[job.id] = time.monotonic() + REST_S
        self._false_starts[job.id] += is_its_own
        if self._false_starts[job.id] >= MOST_FALSE_STARTS:
            self._fail(job, cause)

    def _fail(self, job: Job, cause: str) -> None:
        _tell(job, f"it cannot be started: {cause}")
        self._resting_until[job.id], self._read_at = time.monotonic() + REST_S, -inf
        del self._false_starts[job.id]
        with suppress(GputuiError):
            submitting.cancel([job.id], RUN_FAILED)

    def _by_need(self) -> dict[str, list[Job]]:
        under_way, now = {(one.job.id, one.job.attempts) for one in self._started}, time.monotonic()
        found: dict[str, list[Job]] = {}
        for job in self._queued:
            if (job.id, job.attempts) not in under_way and self._resting_until.get(job.id, 0) < now:
                found.setdefault(job.need, []).append(job)
        return found

    def _chooser(self, job: Job) -> Chooser:
        if job.need not in self._choosers:
            chooser = Chooser(job.request, {str(name): str(value) for name, value in _sweep_of(job).env.items()})
            with suppress(GputuiError):  # the same will keep it waiting, and be told then
                chooser.look(self._monitor, lambda text: _tell(job, text))
            self._choosers[job.need] = chooser
        return self._choosers[job.need]

    def _start_one(self) -> bool:
        by_need, wants = self._by_need(), []
        for need, (first, *_) in by_need.items():
            try:
                if not first.request.wants_free_cards:
                    self._start(first, None)
                    return True
                wants.append(Want(self._chooser(first), first.since_s, need, [job.id for job in by_need[need]]))
            except GputuiError as error:
                self._fail(first, str(error))
                return True
        if turn := self._waiter.take(self._monitor.fresh, wants):
            want, taken = turn
            try:
                self._start(by_need[want.need][0], taken)
            except GputuiError as error:
                self._fail(by_need[want.need][0], str(error))
            finally:
                claiming.release(taken.locks + taken.notes)
            return True
        for need, refusal in self._waiter.refusals.items():
            first = by_need[need][0]
            if not isinstance(refusal, AllBusyError) and self._told.get(need) != first.id:
                self._told[need] = first.id
                _tell(first, f"waiting: {refusal}")
        return False

    def _start(self, job: Job, taken: Taken | None) -> None:
        sweep, dispatch = _sweep_of(job), Dispatch(job.attempts)
        if not os.path.isdir(job.folder):
            raise GputuiError(f"its folder, {job.folder}, is gone")
        if taken:
            choice = taken.choice
            cards, devices = (
                tuple(replace(one, processes=()) for one in some) for some in (choice.cards, choice.devices)
            )
            dispatch = Dispatch(
                job.attempts, cards, devices, tuple(choice.remarks), tuple(taken.locks), tuple(taken.notes)
            )
        try:
            with submitting.open_log(job) as output:
                keeper = SYSTEM.start_session(
                    [*python_command(submitting.KEEPER), str(job.id), FROM_THE_QUEUE],
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    cwd=job.folder,
                    env=sweep.env | {jobs.MARK_VARIABLE: job.mark},
                    pass_fds=dispatch.locks + dispatch.notes,
                    umask=sweep.umask if SYSTEM.has_inherited_locks else -1,
                )
        except OSError as error:  # a full disk, or a limit on processes, may pass
            self._false_start(job, cause_of(error), isinstance(error, PermissionError))
            return
        self._started.append(Started(keeper, job))
        assert keeper.stdin
        with suppress(OSError), keeper.stdin as pipe:
            pipe.write(wire.pack(dispatch))


def main() -> None:
    SYSTEM.name_process("gputui-queue")
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # the keeper that started it may have ignored that
    SYSTEM.keep_exit_statuses()
    SYSTEM.release_signals()
    try:
        settings = settings_despite_errors(log.write)
        os.chdir("/")
        with Monitor(settings, depth="single", thorough=True) as monitor, Waiter() as waiter:
            monitor.settled()
            Runner(monitor, waiter).run()
    except Exception as error:
        log.write("the queue's runner ended", error)
