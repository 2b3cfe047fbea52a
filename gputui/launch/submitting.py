"""Starting detached jobs, putting them in the queue, and taking them out of it."""

import binascii
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from gputui.base import clock
from gputui.base.errors import NOT_EXECUTABLE, NOT_FOUND, GputuiError, cause_of
from gputui.base.records import replace
from gputui.launch import jobs, sweeps
from gputui.launch.jobs import Job
from gputui.launch.request import Request
from gputui.launch.sweeps import Sweep
from gputui.model.codec import Lines, Verbatim
from gputui.process import wire
from gputui.process.child import python_command
from gputui.process.identity import ProcessId
from gputui.runtimes import environment
from gputui.store import spares, storage, tickets
from gputui.store.claims import HOLDER_VARIABLE
from gputui.system import SYSTEM

KEEPER, RUNNER = "gputui.launch.job_keeper", "gputui.launch.queue_runner"
AT_ONCE = 200
RUNNER_PATIENCE_S, POLL_S = 1.2, 0.02


class Answer(NamedTuple):
    """From a job's keeper to its starter, once the program runs or waits for its cards."""

    refusal: Verbatim | None = None
    status: int | None = None
    remarks: tuple[Lines, ...] = ()


def require_program(program: str) -> None:
    if not SYSTEM.find_program(program):
        if os.path.dirname(program) and os.path.exists(program):
            raise GputuiError(f"cannot run {program!r}: it is not a program", NOT_EXECUTABLE)
        raise GputuiError(f"cannot run {program!r}: no such program", NOT_FOUND)


def _sweep(request: Request, commands: Sequence[Sequence[Verbatim]] = ()) -> Sweep:
    masks = [os.environ.get(name) for name in (*environment.GOVERNED, environment.MARKER)]
    need = f"{binascii.crc32(ascii([request.wish, masks]).encode()):08x}"
    os.umask(umask := os.umask(0o077))
    env = {Verbatim(name): Verbatim(value) for name, value in os.environ.items()}
    try:
        place = Verbatim(os.getcwd()), clock.timestamp(), SYSTEM.host_name()
    except FileNotFoundError:
        raise GputuiError("the current folder has been deleted, so a job cannot run there") from None
    return Sweep(replace(request, command=()), *place, need, env, umask, tuple(map(tuple, commands)))


def _prepare_folder() -> None:
    with storage.writing(sweeps.folder() / "ids"):
        sweeps.folder().chmod(0o700)  # commands, their environment and their output can hold secrets
    jobs.prune()


def start(request: Request, say: Callable[[str], None]) -> Job:
    """Returns once the program runs or waits for its cards; a refusal is raised here."""
    require_program(request.command[0])
    with jobs.locked():
        _prepare_folder()
        sweep = _sweep(request)
        job = Job(jobs.next_id(), request, sweep.folder, sweep.started, host=sweep.host, need=sweep.need)
        keeper = _start_keeper(job, sweep)
    assert keeper.stdout
    try:
        with keeper.stdout as pipe:
            line = pipe.readline()  # on Windows, a virtual environment's launcher keeps the pipe open
    except KeyboardInterrupt:
        say(f"job {job.id} was starting already; `gputui jobs stop {job.id}` ends it")
        raise
    answer = wire.unpack(line.removeprefix(wire.MARK), [Answer]) if line.endswith(b"\n") else None
    if not isinstance(answer, Answer):
        keeper.wait()
    elif answer.refusal:
        keeper.wait()
        jobs.remove(range(job.id, job.id + 1))
        raise GputuiError(answer.refusal, answer.status)
    else:
        for remark in answer.remarks:
            say(remark)
    _wait_until_known(job.id, job.need)
    if not (job := jobs.load(job.id)).is_alive and answer is None:
        raise GputuiError(f"job {job.id} ended while it was starting. {' '.join(jobs.tail(job)[-1:])}".strip())
    return job


def _start_keeper(job: Job, sweep: Sweep) -> "subprocess.Popen[bytes]":
    ids = range(job.id, job.id + 1)
    try:
        job.log.unlink(missing_ok=True)
        with open_log(job) as log:
            storage.save(jobs.record_path(job.id), "job", job)
            sweeps.save(ids, sweep)
            return SYSTEM.start_session(
                [*SYSTEM.detachment().wrapper, *python_command(KEEPER), str(job.id)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | {jobs.MARK_VARIABLE: job.mark},
            )
    except (GputuiError, OSError) as error:
        jobs.remove(ids)
        raise GputuiError(f"the job was not started: {cause_of(error)}") from None


def open_log(job: Job) -> BinaryIO:
    """Locked, for its keeper to inherit."""
    log = job.log.open("ab")
    SYSTEM.give_to_folder_owner(job.log)
    if SYSTEM.has_inherited_locks:
        SYSTEM.lock(log.fileno(), wait=False)
    return log


def submit_batch(request: Request, commands: Sequence[Sequence[Verbatim]]) -> range:
    """If this raises, none of them is in the queue."""
    with jobs.locked():
        _prepare_folder()
        ids, sweep = range(first := jobs.next_id(), first + len(commands)), _sweep(request, commands)
        _ensure_runner()
        try:
            sweeps.save(ids, sweep)
        except KeyboardInterrupt:
            jobs.remove(ids)
            raise
    _wait_until_known(first, sweep.need)
    return ids


def hand_over(job: Job) -> None:
    """From a keeper whose job must wait. If this raises, the job is still that keeper's."""
    with jobs.locked():
        _ensure_runner()
        storage.save(jobs.record_path(job.id), "job", replace(job, keeper=None))


def retry(chosen: Sequence[Job]) -> list[int]:
    """Puts them in this machine's queue, unless they are running or there already, and sees that there is a runner."""
    again, now, host = [], clock.timestamp(), SYSTEM.host_name()
    for start in range(0, len(chosen), AT_ONCE):
        with jobs.locked():
            for job in (jobs.load(job.id) for job in chosen[start : start + AT_ONCE]):
                if job.is_queued and job.host != host:  # as when a container has been made anew
                    _save_quickly(replace(job, host=host))
                elif not job.is_alive:
                    _save_quickly(_afresh(job, now))
                    again.append(job.id)
    if again or jobs.queued():
        with jobs.locked():  # a runner that is just ending has looked for the last time
            _ensure_runner()
    return again


def _afresh(job: Job, now: str) -> Job:
    if not (need := job.need):  # version 1.0.0 kept no environment
        sweeps.save(range(job.id, job.id + 1), sweep := _sweep(job.request))
        need = sweep.need
    fresh = Job(job.id, job.request, job.folder, job.started, "waiting", attempts=job.attempts, queued=now)
    return replace(fresh, host=SYSTEM.host_name(), need=need)


def resume() -> None:
    if not runner() and jobs.queued():
        with jobs.locked():
            _ensure_runner()


def _wait_until_known(job_id: int, need: str) -> None:
    """Until the other waiters can see it, a later one could take its turn."""
    ends_at = time.monotonic() + RUNNER_PATIENCE_S
    with suppress(KeyboardInterrupt):  # it is too late to call the job off, so its number must still be told
        while time.monotonic() < ends_at and jobs.load(job_id).is_queued:
            own = (note.value.tickets for note in tickets.waiting() if note.uid == SYSTEM.user_id())
            if any(ticket.need == need for some in own for ticket in some):
                return
            time.sleep(POLL_S)


def cancel(ids: Sequence[int], status: int = jobs.STOPPED) -> set[int]:
    """Ends those of them that are in the queue. The last go first, so that they do not move up meanwhile."""
    cancelled, left = set[int](), sorted(ids)
    while left:
        with jobs.locked():  # never for long, since every start waits for it
            for job in (job for job in map(jobs.load, left[-AT_ONCE:]) if job.is_queued):
                _save_quickly(replace(job, state="ended", status=status, ended=clock.timestamp()))
                cancelled.add(job.id)
        del left[-AT_ONCE:]
    return cancelled


def _save_quickly(job: Job) -> None:
    """There may be thousands. If a power cut damages one, it is reported and never run."""
    path = jobs.record_path(job.id)
    try:
        storage.save(path, "job", job, flush=False)
    except GputuiError:
        if job.is_alive:
            raise
        spares.save(path, "job", job)  # so that a full disk does not keep it from being stopped
        if not spares.find(path):
            raise


def runner_file() -> Path:
    return sweeps.folder() / f".runner-{binascii.crc32(SYSTEM.host_name().encode()):08x}"


def runner() -> ProcessId | None:
    with suppress(GputuiError):
        if (process := storage.load(runner_file(), ProcessId, "runner")) and process.is_alive():
            return process
    return None


def _ensure_runner() -> None:
    """Under the lock, which a runner also takes before it ends."""
    if runner():
        return
    left_out = (jobs.MARK_VARIABLE, HOLDER_VARIABLE)
    env = {name: value for name, value in environment.unmasked(os.environ).items() if name not in left_out}
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    try:
        process = SYSTEM.start_session([*SYSTEM.detachment().wrapper, *python_command(RUNNER)], env=env, **quiet)
    except OSError as error:
        raise GputuiError(f"the queue's runner did not start: {cause_of(error)}") from None
    storage.save(runner_file(), "runner", ProcessId.of(process.pid), flush=False)
