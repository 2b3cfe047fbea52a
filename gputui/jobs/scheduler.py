"""The background process that starts one user's jobs in queue order. It ends when no job is running or waiting.

Jobs that were submitted with other limits or in another sandbox have a scheduler of their own. A scheduler keeps no
state, so it can be killed at any moment: only a job's supervising process takes the job out of the queue.
"""

import gc
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty
from typing import NamedTuple

from gputui.base.errors import GputuiError
from gputui.base.records import replace
from gputui.jobs import orphans, pause_copy, schedulers, state, supervisor
from gputui.jobs.allocator import CardAllocator
from gputui.jobs.announcer import Announcer
from gputui.jobs.delays import Delays, Install
from gputui.jobs.orphans import Orphans
from gputui.jobs.state import Job, State
from gputui.jobs.store import Store
from gputui.jobs.supervisor import Delayed, Dispatch, Finished, Started
from gputui.jobs.tables import LaneHead, group_of
from gputui.jobs.watching import JobWatcher
from gputui.launch import buffering, claiming
from gputui.launch.choosing import TakenCards
from gputui.model.codec import Verbatim
from gputui.process import daemon, forking, wire
from gputui.process.child import Child, spawn
from gputui.process.inbox import Inbox
from gputui.sources.stacks import server
from gputui.store import log, storage
from gputui.system import SYSTEM

START_ORDER_S = 1  # how long a starting job may hold up the next job, so that jobs start in order
STORE_TIMEOUT_S = 60  # how long to wait for a state folder that has gone, as while a disk is remounted
ERROR_PAUSE_S = 1


class Supervision(NamedTuple):
    job: Job  # as it was before this attempt
    began_at: float
    has_started: bool = False


def _start_supervisor(dispatch: Dispatch) -> forking.Fork | subprocess.Popen[bytes]:
    """Start the process that runs and supervises one job, by forking if possible.

    A fork starts ten times as fast as a new interpreter, and shares most of its memory with this process. The fork
    reads the job's stacks on request, and its own child is the supervisor.
    """
    kept = dispatch.locks + dispatch.claim_files
    if forked := forking.fork(partial(server.run_above, partial(supervisor.supervise, dispatch)), kept):
        return forked
    process = spawn(daemon.command(supervisor.__name__), kept=kept)
    assert process.stdin
    wire.write_all(process.stdin.fileno(), wire.pack(dispatch))
    return process


class Scheduler:
    def __init__(self, store: Store, context_key: str, pid_file_inode: int) -> None:
        self._store, self._context_key, self._pid_file_inode = store, context_key, pid_file_inode
        self._pid_file, self._install = schedulers.pid_file(store, context_key), Install()
        self._delays = Delays(store, self._install)
        self._allocator = CardAllocator(store, self._delays)
        self._orphans = Orphans(store, self._awaited_pids)
        self._announcer = Announcer(store, context_key)
        self._watcher = JobWatcher(store, self._announcer.add_stalled)
        self._inbox: Inbox[tuple[Child, object]] = Inbox()
        self._children: dict[Child, int] = {}  # the number of the job that each of this scheduler's supervisors has
        self._supervisions: dict[Child, Supervision] = {}  # for the supervisors that have not finished
        self._store_seen_at, self._store_ns = time.monotonic(), storage.changed_ns(store.path)

    def run(self) -> None:
        with self._allocator:
            while self._owns_pid_file():
                try:
                    if not self._do_round():
                        break
                except Exception as error:  # an unreadable database or a limit on open files may be temporary
                    log.explain("the scheduler", error)
                    time.sleep(ERROR_PAUSE_S)
        self._announcer.close()

    def _awaited_pids(self) -> set[int]:
        """Return the children whose exit status is needed elsewhere. A supervisor's matters only until it starts."""
        starting = (child.pid for child, one in self._supervisions.items() if not one.has_started)
        return {*starting, *self._allocator.sampler_pids}

    def _owns_pid_file(self) -> bool:
        """Return whether the PID file is still this scheduler's. A missing file is tolerated for STORE_TIMEOUT_S."""
        try:
            is_own = self._pid_file.stat().st_ino == self._pid_file_inode
        except OSError:
            return time.monotonic() - self._store_seen_at < STORE_TIMEOUT_S
        self._store_seen_at = time.monotonic()
        return is_own

    def _read(self) -> tuple[list[LaneHead], list[Job]]:
        """Return the waiting jobs that are next in line, and the running jobs that this scheduler must watch."""
        self._store_ns = storage.changed_ns(self._store.path)
        with self._store.read() as tables:
            heads, running = tables.lane_heads(self._context_key), tables.with_supervisors()
        # A job may depend on a job whose own scheduler is dead. This scheduler must then record that job's end.
        watches_all = any(head.is_blocked for head in heads)
        return heads, [job for job in running if watches_all or job.submission.context_key == self._context_key]

    def _do_round(self) -> bool:
        """Start a job, or wait for something to change. Return False when the scheduler should exit."""
        while self._handle_message(0):
            pass
        self._orphans.reap()
        heads, running = self._read()
        running = pause_copy.update(self._store, running)
        if running or self._supervisions:
            self._allocator.watch()
        for job in running:
            if job.submission.context_key != self._context_key:
                orphans.reconcile_if_unattended(self._store, job)
            elif job.id not in self._children.values() and (job.has_old_supervisor or orphans.is_orphan(job)):
                self._orphans.check(job)
            elif job.supervisor and (job.stop_requested or job.latest.progress.reached_stall_limit):
                job.supervisor.terminate()  # `jobs stop` does this too, but may have been unable to
        self._watch([job for job in running if job.submission.context_key == self._context_key])
        if not (heads or running or self._supervisions) and self._try_to_end():
            return False
        if self._install.has_been_replaced():
            with self._store.locked():
                schedulers.start(self._store, self._context_key)
            return False
        starting = [one for one in self._supervisions.values() if not one.has_started]
        if any(one.job.state is State.WAITING and time.monotonic() - one.began_at < START_ORDER_S for one in starting):
            self._handle_message(START_ORDER_S / 4)
            return True
        under_way = {one.job.id for one in starting}
        if not self._start_one([head for head in heads if not (head.is_blocked or head.id in under_way)]):
            self._allocator.pause(self._wait_for_event)
        return True

    def _watch(self, running: Sequence[Job]) -> None:
        try:
            self._watcher.check(running, self._allocator.cards, self._announcer.settings, self._children.values())
            self._announcer.poll()
        except Exception as error:  # the queue must keep moving
            log.explain("watching the jobs", error)

    def _try_to_end(self) -> bool:
        """Remove the PID file and return True, unless a job has arrived or results are still unsaved."""
        if not self._pid_file.exists() or self._announcer.expects_more_jobs():
            return False
        self._allocator.read_cards_once_more()
        if self._delays.common_problem() and self._store.has_pending_changes():
            return False  # stay to move the pending results into the database, where they survive a restart
        with self._store.locked():
            if any(self._read()):
                return False
            if self._owns_pid_file():
                storage.delete(self._pid_file)
        return True

    def _wait_for_event(self, timeout_s: float) -> bool:
        """Wait for a message from a job's supervising process. Return whether one came or the database has changed."""
        return self._handle_message(timeout_s) or storage.changed_ns(self._store.path) != self._store_ns

    def _handle_message(self, timeout_s: float) -> bool:
        """Handle one message from a job's supervising process, and return whether one arrived within `timeout_s`."""
        try:
            child, message = self._inbox.get(timeout_s)
        except Empty:
            return False
        if message is None:
            self._children.pop(child, None)
        if (supervision := self._supervisions.get(child)) is None:
            return True
        job = supervision.job
        if isinstance(message, Started):
            self._supervisions[child] = supervision._replace(has_started=True)
            self._delays.record_start(job)
            return True
        del self._supervisions[child]
        if isinstance(message, Finished):
            self._allocator.record_bad_cards(job.id, len(job.attempts))
        elif isinstance(message, Delayed):
            self._delays.record_failed_start(job, message.cause)
        elif (now := self._store.get(job.id)) and now.is_startable and state.is_unchanged(now, job):
            self._delays.record_failed_start(job, f"gputui died while starting the job ({child.exit_summary})")
        return True

    def _candidates(self, heads: Sequence[LaneHead]) -> tuple[list[Job], dict[str, tuple[Job, str]]]:
        """Split the jobs that are next in line into those that could start, and those that wait for more than cards.

        The list has at most one job for each set of card requirements. The dict has each delayed job with the reason,
        keyed by `lane_of`, or by `group_of` if the reason affects all jobs.
        """
        common, ready, delayed = self._delays.common_problem(), dict[str, Job](), dict[str, tuple[Job, str]]()
        for head in heads:
            group = group_of(head.lane)
            if group in ready or group in delayed or not ((job := self._store.get(head.id)) and job.is_startable):
                continue
            if job.state is State.STARTING:  # its supervisor reports any problem to the submitter
                ready |= {} if self._delays.is_backing_off(job) else {group: job}
            elif problem := common or self._delays.job_problem(job):
                delayed[group if common else head.lane] = job, problem
            else:
                ready[group] = job
        return list(ready.values()), delayed

    def _start_one(self, heads: Sequence[LaneHead]) -> bool:
        ready, delayed = self._candidates(heads)
        for job in ready:
            if job.state is State.STARTING or not job.submission.request.wants_free_cards:
                self._start(job, None)
                return True
        if granted := self._allocator.take_cards(ready, delayed):
            try:
                self._start(*granted)
            finally:
                claiming.release(granted[1].locks + granted[1].claim_files)
        return granted is not None

    def _start(self, job: Job, taken: TakenCards | None) -> None:
        dispatch = Dispatch(Verbatim(os.fspath(self._store.path)), job)
        if taken:
            cards, devices = (
                tuple(replace(one, processes=()) for one in some) for some in (taken.choice.cards, taken.choice.devices)
            )
            remarks, locks, claim_files = tuple(taken.choice.remarks), tuple(taken.locks), tuple(taken.claim_files)
            dispatch = dispatch._replace(
                cards=cards, devices=devices, remarks=remarks, locks=locks, claim_files=claim_files
            )
        buffering.line_buffering_variables()  # once here, and not in every fork
        try:
            child = Child(
                supervisor.__name__,
                supervisor.MESSAGE_TYPES,
                lambda *message: self._inbox.put(message),
                start=partial(_start_supervisor, dispatch),
            )
        except GputuiError as error:
            self._delays.record_failed_start(job, str(error))
            return
        self._children[child] = job.id
        self._supervisions[child] = Supervision(job, time.monotonic())


def main() -> None:
    SYSTEM.name_process("gputui-queue")
    SYSTEM.reset_signals()  # or every job would inherit what the first submitter's shell had ignored
    SYSTEM.adopt_orphans()
    with suppress(OSError):
        os.chdir("/")
    gc.freeze()  # a collection would write to every object, and so end the sharing of memory with the supervisors
    database, context_key, pid_file_inode = sys.argv[1:]
    Scheduler(Store(Path(database)), context_key, int(pid_file_inode)).run()
