"""A job's states and results, and the only functions that change them.

Every transition is a pure function. A transition that does not apply to the job's state returns the same job.
"""

import signal
from enum import Enum
from typing import NamedTuple

from gputui.base import clock
from gputui.base.records import Record, field, replace
from gputui.jobs import reason as reasons
from gputui.jobs.reason import Reason
from gputui.launch.request import Request
from gputui.model.codec import PRIVATE, Lines, Verbatim
from gputui.model.inspection import Stall
from gputui.process.identity import ProcessId
from gputui.system.context import Context
from gputui.why.summary import Summary

STOPPED_STATUS = 128 + signal.SIGTERM  # the status of a job that was stopped before it ran


class State(Enum):
    STARTING = "starting"  # The job must start now or be refused, and its submitter is waiting for the outcome.
    WAITING = "waiting"  # The job is in the queue.
    RUNNING = "running"  # The program has been started, and its end has not been recorded.
    ENDED = "ended"  # The job has a result, and runs again only if the user asks.


class Result(Enum):
    DONE = "done"  # The program exited with status 0.
    FAILED = "failed"  # The program exited with another status, or could not be run.
    STOPPED = "stopped"  # The user stopped the job, whatever status the program then gave.
    VANISHED = "vanished"  # The job was interrupted, as by a shutdown, and has no exit status.


class Submission(NamedTuple):
    """What the jobs of one `gputui run` command have in common."""

    request: Request  # without a command, which each job has for itself
    folder: Verbatim
    time: str
    context: Context
    context_key: str = ""
    need: str = ""  # a hash of the card requirements, equal for jobs that can have the same cards
    umask: int = 0o022
    name: str | None = None
    after: tuple[tuple[int, ...], ...] = ()  # the ranges of job numbers that must succeed first
    id: int = 0  # `id` and `machine` are not in the stored record; they say which row of which database holds it
    machine: str = ""


NO_SUBMISSION = Submission(Request(()), Verbatim(""), "", Context())


class Command(NamedTuple):
    arguments: tuple[Verbatim, ...]  # what is executed
    line: Verbatim | None = None  # what the user wrote, if that was a line for the shell
    difference: Verbatim | None = None  # the part that differs from the other commands of the batch


class Progress(NamedTuple):
    """What the scheduler has seen of a running attempt."""

    quiet_since_s: float | None = None  # the time of the last sign of progress, or None if that was moments ago
    stall: Stall | None = None
    reached_stall_limit: bool = False
    other_devices: tuple[str, ...] = ()  # the cards that the attempt has used although they were not given to it


class RunningPause(NamedTuple):
    """A copy of what the pause record says about a running job, for listings and for the time limit."""

    since_s: float
    monotonic_s: float
    is_complete: bool = False
    ram_bytes: int | None = None
    obstacle: str | None = None  # why the job's cards stay held
    restore_error: str | None = None


class Attempt(NamedTuple):
    """One run of a job's program. Releases before 2.0 kept only the latest, so earlier ones may be blank."""

    started: str | None = None
    devices: tuple[str, ...] = ()
    monotonic_s: float | None = None  # the monotonic clock at the start, for the time limit and the duration
    duration_s: float | None = None
    status: int | None = None
    reason: Reason | None = None
    summary: Summary | None = None
    log_offset: int = 0  # where the attempt's output begins
    bad_devices: tuple[str, ...] = ()  # those of `devices` whose health was already bad at the start
    progress: Progress = Progress()
    paused_s: float = 0  # the length of the pauses that have ended, which `duration_s` leaves out


class Now(NamedTuple):
    epoch_s: float
    monotonic_s: float | None = None  # None if the attempt's end was not seen, so that its duration is unknown


class Job(Record):
    id: int
    command: Command
    state: State
    since_s: float  # when the job joined the queue; one user's jobs are ordered by this, then by `position`
    position: int
    retries_left: int = 0
    attempts: tuple[Attempt, ...] = ()
    is_retry: bool = False  # the job is waiting or running because its previous attempt failed
    paused: bool = False
    stop_requested: bool = False
    pause: RunningPause | None = None
    resumer: ProcessId | None = None  # the process that waits for room to resume the paused job
    supervisor: ProcessId | None = None
    session: ProcessId | None = None  # the leader of the programs' Unix session, if that is not the supervisor
    programs: tuple[ProcessId, ...] = ()
    remarks: tuple[Lines, ...] = ()  # messages from the latest start, such as warnings about the cards
    result: Result | None = None
    status: int | None = None
    reason: Reason | None = None
    ended: str | None = None
    announced_end: str | None = None  # equals `ended` once an alert about that failure has been sent
    has_old_supervisor: bool = False  # a supervisor of an earlier release is running the job
    revision: int = 0  # the number of saved changes
    submission: Submission = field(default=NO_SUBMISSION, metadata=PRIVATE)  # stored in a table of its own

    @property
    def is_active(self) -> bool:
        return self.state is not State.ENDED

    @property
    def is_queued(self) -> bool:
        """Return whether the job is waiting for a scheduler to start it."""
        return self.state in (State.STARTING, State.WAITING) and not self.has_old_supervisor

    @property
    def is_startable(self) -> bool:
        return self.is_queued and not self.paused

    @property
    def has_failed(self) -> bool:
        return self.result not in (None, Result.DONE)

    @property
    def kind(self) -> str:
        """Return the name of the job's result if it has one, or else `waiting` or `running`."""
        return self.result.value if self.result else "waiting" if self.state is State.WAITING else "running"

    @property
    def latest(self) -> Attempt:
        return self.attempts[-1] if self.attempts else Attempt()

    @property
    def is_stalled(self) -> bool:
        progress = self.latest.progress
        return self.state is State.RUNNING and progress.stall is not None and progress.quiet_since_s is not None

    def paused_s(self, monotonic_s: float) -> float:
        """Return how long the latest attempt has been paused, up to this time."""
        return self.latest.paused_s + (max(0, monotonic_s - self.pause.monotonic_s) if self.pause else 0)

    @property
    def mark(self) -> str:
        """Return the value of GPUTUI_JOB, the environment variable that identifies each process of the job."""
        return f"{self.id}@{self.submission.time}"


def new(id: int, command: Command, submission: Submission, since_s: float, *, waits: bool) -> Job:
    state = State.WAITING if waits else State.STARTING
    return Job(id, command, state, since_s, id, submission.request.retries, submission=submission)


def is_unchanged(job: Job, seen: Job) -> bool:
    """Return whether `job` is the same job as `seen`, in the same submission and with no new attempt."""
    return (job.mark, job.submission.id, len(job.attempts)) == (seen.mark, seen.submission.id, len(seen.attempts))


def ends_leftovers(job: Job) -> bool:
    """Return whether to kill the processes that a failed attempt leaves behind, to free the cards for the next run."""
    request = job.submission.request
    return bool(request.wait or request.has_limit or job.retries_left)


def start(job: Job, seen: Job, attempt: Attempt, supervisor: ProcessId, programs: tuple[ProcessId, ...]) -> Job:
    """Return the job as running, with `attempt` added, or unchanged if the job can no longer start.

    `seen` is the job as the caller last read it. Comparing the two keeps two processes from both starting the job.
    """
    if not (job.is_startable and is_unchanged(job, seen)):
        return job
    attempts = (*job.attempts, attempt)
    return replace(job, state=State.RUNNING, attempts=attempts, supervisor=supervisor, programs=programs)


def _is_running_under(job: Job, supervisor: ProcessId | None) -> bool:
    return job.state is State.RUNNING and job.supervisor == supervisor


def _ended(job: Job, result: Result, status: int | None, reason: Reason | None, now: Now) -> Job:
    job = replace(job, paused=False, stop_requested=False, is_retry=False, has_old_supervisor=False)
    return replace(
        job, state=State.ENDED, result=result, status=status, reason=reason, ended=clock.timestamp(now.epoch_s)
    )


def finish(
    job: Job,
    supervisor: ProcessId | None,
    status: int | None,
    reason: Reason | None,
    now: Now,
    summary: Summary | None = None,
) -> Job:
    """Return the job with its current attempt ended, provided that the process `supervisor` is the one running it.

    A status of None means that the attempt was interrupted, as by a shutdown. A job that failed goes back to its old
    place in the queue if it has a retry left.
    """
    if not _is_running_under(job, supervisor):
        return job
    reason = reasons.STOPPED if job.stop_requested else reason
    began_s, ended_s = job.latest.monotonic_s, now.monotonic_s
    job = set_running_pause(job, None, ended_s or 0)
    duration_s = (
        None if began_s is None or ended_s is None else round(max(0, ended_s - began_s - job.latest.paused_s), 3)
    )
    attempt = job.latest._replace(duration_s=duration_s, status=status, reason=reason, summary=summary)
    job = replace(job, attempts=(*job.attempts[:-1], attempt), programs=())
    if job.stop_requested:
        return _ended(job, Result.STOPPED, STOPPED_STATUS if status is None else status, reason, now)
    if status is None:
        return _ended(job, Result.VANISHED, None, reason, now)
    if status and job.retries_left:
        return replace(job, state=State.WAITING, supervisor=None, retries_left=job.retries_left - 1, is_retry=True)
    return _ended(job, Result.FAILED if status else Result.DONE, status, reason, now)


def undo_start(job: Job, supervisor: ProcessId | None, now: Now) -> Job:
    """Return the job to the queue without its latest attempt, for when the program was never actually started."""
    if not _is_running_under(job, supervisor):
        return job
    waiting = replace(job, state=State.WAITING, attempts=job.attempts[:-1], supervisor=None, programs=())
    return stop(waiting, now) if job.stop_requested else waiting


def set_progress(job: Job, supervisor: ProcessId | None, progress: Progress) -> Job:
    """Return the job with `progress` on its current attempt, provided that the process `supervisor` is running it."""
    if not _is_running_under(job, supervisor) or job.latest.progress == progress or job.pause:
        return job
    return replace(job, attempts=(*job.attempts[:-1], job.latest._replace(progress=progress)))


def refuse(job: Job, status: int, reason: Reason | None, now: Now) -> Job:
    """Return the job as failed if it is still in the queue, or else unchanged."""
    return _ended(job, Result.FAILED, status, reason, now) if job.is_queued else job


def give_up(job: Job, now: Now) -> Job:
    """Return the job as failed if it is waiting for a retry after a GPU fault, or else unchanged.

    Call this when no usable card is left for the retry.
    """
    status, reason = job.latest.status, job.latest.reason
    is_cards_fault = job.is_retry and reason and reason.code == "card-fault"
    return refuse(job, status, reason, now) if status and is_cards_fault else job


def blame_card(job: Job, attempt_index: int, reason: Reason) -> Job:
    """Return the job with `reason`, a GPU fault, recorded on attempt `attempt_index` if that attempt failed."""
    attempts = list(job.attempts)
    for attempt in attempts[attempt_index:][:1]:
        if attempt.status and attempt.reason != reasons.STOPPED:
            attempts[attempt_index] = attempt._replace(reason=reason)
            is_final = job.result is Result.FAILED and attempt is job.attempts[-1] and job.reason == attempt.reason
            return replace(job, attempts=tuple(attempts), reason=reason if is_final else job.reason)
    return job


def stop(job: Job, now: Now) -> Job:
    """Return a waiting job as stopped, or a running job with `stop_requested` set."""
    if job.is_queued:
        return _ended(job, Result.STOPPED, STOPPED_STATUS, reasons.STOPPED, now)
    return replace(job, stop_requested=True) if job.is_active and not job.stop_requested else job


def retry(job: Job, since_s: float) -> Job:
    """Return an ended job as waiting again, with its retry count reset and its earlier attempts kept."""
    if job.is_active:
        return job
    fresh = new(job.id, job.command, job.submission, since_s, waits=True)
    return replace(fresh, attempts=job.attempts, revision=job.revision)


def set_paused(job: Job, *, paused: bool) -> Job:
    applies = job.is_queued and job.state is State.WAITING and job.paused != paused
    return replace(job, paused=paused) if applies else job


def set_running_pause(job: Job, pause: RunningPause | None, monotonic_s: float) -> Job:
    """Return a running job as paused, or as no longer paused if `pause` is None. `monotonic_s` is the time now."""
    if job.state is not State.RUNNING or job.pause == pause:
        return job
    if pause and job.pause and pause.monotonic_s == job.pause.monotonic_s:
        return replace(job, pause=pause)
    attempt = job.latest._replace(
        paused_s=round(job.paused_s(pause.monotonic_s if pause else monotonic_s), 3),
        progress=job.latest.progress._replace(quiet_since_s=None),
    )
    return replace(job, attempts=(*job.attempts[:-1], attempt), pause=pause, paused=bool(pause), resumer=None)


def set_resumer(job: Job, resumer: ProcessId | None) -> Job:
    return replace(job, resumer=resumer) if job.pause and job.resumer != resumer else job


def move(job: Job, since_s: float, position: int) -> Job:
    return replace(job, since_s=since_s, position=position) if job.is_queued else job
