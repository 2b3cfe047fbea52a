"""Finds and starts the scheduler processes, which start queued jobs.

Each submission context (user, limits, sandbox) has one scheduler, for as long as it has jobs that run or wait.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gputui.base.errors import GputuiError
from gputui.jobs import context, logs
from gputui.jobs.state import Job
from gputui.jobs.store import Store
from gputui.model.codec import Verbatim
from gputui.process import daemon
from gputui.process.identity import ProcessId
from gputui.runtimes import environment
from gputui.store import storage
from gputui.store.claims import HOLDER_VARIABLE, JOB_VARIABLE
from gputui.system import SYSTEM

PER_JOB_VARIABLES = (JOB_VARIABLE, HOLDER_VARIABLE)  # a job must not pass these on to the jobs that it submits
SUFFIX = ".scheduler"
INSTALL = Verbatim(sys.executable), Verbatim(__file__)


class SchedulerInfo(NamedTuple):
    process: ProcessId
    install: tuple[Verbatim, ...]  # the files that the scheduler needs in order to start a job

    @property
    def has_install(self) -> bool:
        return all(map(os.path.exists, self.install))

    def wake(self) -> None:
        if self.process.is_alive():
            SYSTEM.resume(self.process.pid)

    @property
    def is_suspended(self) -> bool:
        return self.process.is_alive() and SYSTEM.is_paused(self.process.pid)


def pid_file(store: Store, context_key: str) -> Path:
    return store.path.with_name(f"{store.machine}.{context_key}{SUFFIX}")


def find(store: Store, context_key: str) -> SchedulerInfo | None:
    """Return the running scheduler for `context_key`, a hash of the user, limits and sandbox, or None.

    A scheduler holds a lock on its PID file, which shows that it is alive even where its PID cannot be seen.
    """
    path = pid_file(store, context_key)
    with suppress(GputuiError):
        if (found := storage.load(path, SchedulerInfo, "scheduler")) and (
            found.process.is_alive() or logs.is_in_use(path)
        ):
            return found
    return None


def find_all(store: Store) -> dict[str, SchedulerInfo]:
    """Return this machine's running schedulers, each keyed by the hash of its user, limits and sandbox."""
    names = (name.removesuffix(SUFFIX) for name in storage.names_in(store.path.parent) if name.endswith(SUFFIX))
    keys = (key for machine, _, key in (name.rpartition(".") for name in names) if machine == store.machine)
    return {key: scheduler for key in keys if (scheduler := find(store, key))}


def start(store: Store, context_key: str) -> None:
    """Start a scheduler process. Call this under `store.locked()`.

    Any earlier scheduler for `context_key` exits when it sees the new PID file.
    """
    path = pid_file(store, context_key)
    env = {name: value for name, value in environment.unmasked(os.environ).items() if name not in PER_JOB_VARIABLES}
    with storage.writing(path):
        storage.delete(path)
        with path.open("x") as file:
            SYSTEM.give_to_folder_owner(path)
            kept = [file.fileno()] if SYSTEM.has_inherited_locks and SYSTEM.lock(file.fileno(), wait=False) else []
            arguments = [os.fspath(store.path.absolute()), context_key, str(os.fstat(file.fileno()).st_ino)]
            process = daemon.start("the scheduler", "gputui.jobs.scheduler", arguments, env=env, pass_fds=kept)
            file.write(storage.as_text("scheduler", SchedulerInfo(ProcessId.of(process.pid), INSTALL)))


def ensure(store: Store, context_key: str) -> None:
    """Start or resume the scheduler for this process's user, limits and sandbox. Call this under `store.locked()`."""
    scheduler = find(store, context_key)
    if scheduler is None or not scheduler.has_install:
        start(store, context_key)
    if scheduler:
        scheduler.wake()


def is_working(store: Store, context_key: str) -> bool:
    return (scheduler := find(store, context_key)) is not None and scheduler.has_install


def resume(store: Store) -> None:
    """Take over the jobs whose scheduler is dead, starting a new scheduler if needed.

    A job is left alone if this process's user, limits or sandbox do not allow running it as it was submitted.
    """
    with store.read() as tables:
        keys = {head.context_key for head in tables.lane_heads()}
        keys |= {job.submission.context_key for job in tables.with_supervisors() if _needs_watching(job)}
    if not (unserved := {key for key in keys if not is_working(store, key)}):
        return
    own_key = context.key_of(own := SYSTEM.context())
    with store.locked():
        with store.read() as tables:
            others = {key for key in unserved - {own_key} if not is_working(store, key)}
            stranded = [one for one in tables.active_submissions() if one.context_key in others] if others else []
        if taken := [submission for submission in stranded if not context.obstacle(submission.context, own)]:
            with store.write() as tables:
                for submission in taken:
                    tables.hand_over(submission, own_key)
        if taken or own_key in unserved:
            ensure(store, own_key)


def _needs_watching(job: Job) -> bool:
    """Return whether a running job needs a scheduler, to retry it, to enforce its limits or to record its end."""
    return bool(job.retries_left or job.submission.request.has_limit or job.has_old_supervisor)
