"""Moves the jobs of releases 1.0.0 and 1.1.0 into the job databases. No other module knows those releases' files.

Both releases kept `N.json` for each job that had left the queue, and 1.1.0 kept `FIRST-LAST.sweep` with the environment
and the commands of each submission. Logs stay where they are. A running job stays under the old release's supervising
process, and the job's progress is copied from its `N.json` until it ends.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gputui.base import clock
from gputui.base.errors import RUN_FAILED, TIMED_OUT, GputuiError, UnknownError
from gputui.base.records import replace
from gputui.jobs import context, differences, files, logs, reason, schedulers, state
from gputui.jobs.reason import Reason
from gputui.jobs.state import Attempt, Command, Job, Result, State, Submission
from gputui.jobs.store import Store
from gputui.launch.request import Request
from gputui.model.codec import Verbatim
from gputui.process import daemon
from gputui.process.identity import ProcessId
from gputui.store import machine, numbered_files, paths, storage
from gputui.system import SYSTEM
from gputui.system.context import Context
from gputui.why.summary import Summary

# The old scheduler fails each waiting job with this message once an upgrade has removed the old supervisor's module.
FAILED_BY_UPGRADE = "gputui: it cannot be started: its gputui-job process ended with status 1"
# An old supervisor logs these two lines if it prepares a retry after an upgrade has replaced the modules that it needs.
RETRY_FAILED_BY_UPGRADE = (
    r"gputui: it ended with status (\d+); choosing cards for retry (\d+) of (\d+)\n"
    r"gputui: the job's gputui-job process failed: (cannot import name|No module named) .*"
)


class OldJob(NamedTuple):
    """The content of an old `N.json` file. The field names are stored keys."""

    id: int
    request: Request
    folder: Verbatim
    started: str
    state: str = "starting"
    devices: tuple[str, ...] = ()
    keeper: ProcessId | None = None  # the job's supervisor
    programs: tuple[ProcessId, ...] = ()
    status: int | None = None
    ended: str | None = None
    summary: Summary | None = None
    running_since: str | None = None
    attempts: int = 0
    retries_left: int | None = None
    queued: str | None = None
    host: str | None = None
    was_told_to_end: bool = False  # a signal asked the job to end


class Sweep(NamedTuple):
    """The content of an old `.sweep` file, which describes one submission. The field names are stored keys."""

    request: Request
    folder: Verbatim
    started: str
    host: str
    env: dict[Verbatim, Verbatim]
    umask: int
    commands: tuple[tuple[Verbatim, ...], ...] = ()


class OldSubmission(NamedTuple):
    """The jobs that one `gputui run` command of release 1.0.0 or 1.1.0 submitted."""

    sweep: Sweep | None
    jobs: list[OldJob]
    damage: dict[int, str]  # by job, why its record cannot be read
    interrupted: str | None = None  # when the old scheduler last failed one of these jobs because of the upgrade


def _folder() -> Path:
    return files.log_folder(paths.state_dir())


def _id_lock_path() -> Path:
    """Return the file that releases 1.0.0 and 1.1.0 lock to number a job. A folder at this path blocks them."""
    return _folder() / ".ids.lock"


def _record(folder: Path, id: int) -> Path:
    return folder / f"{id}.json"


def remove_record(store: Store, id: int) -> None:
    with suppress(OSError):
        numbered_files.remove(_record(store.log_folder, id))


def _load(folder: Path, id: int) -> OldJob | None:
    old = numbered_files.load(path := _record(folder, id), OldJob, "job")
    try:
        for stamp in filter(None, [old.started, old.ended, old.running_since, old.queued] if old else ()):
            clock.epoch_s(stamp)
    except ValueError as error:
        raise GputuiError(f"{path} is damaged ({error})") from None
    return old


def _with_lost_retry(folder: Path, old: OldJob) -> OldJob | None:
    """Return the job with its real status and waiting for its retry, if the upgrade kept that retry from starting."""
    lines = logs.last_lines(folder / f"{old.id}.log") if old.status == RUN_FAILED else []
    if not (found := re.search(rf"{RETRY_FAILED_BY_UPGRADE}\Z", "\n".join(lines[-2:]))):
        return None
    status, retry, retries = map(int, found.groups()[:3])
    return old._replace(state="waiting", status=status, retries_left=retries - retry, keeper=None, programs=())


def _attempts(old: OldJob) -> tuple[Attempt, ...]:
    if not (count := old.attempts or bool(old.devices)):
        return ()
    # Release 1.0.0 recorded only the submission, which is also the start unless the job had to wait.
    since = old.running_since or (None if old.request.wait or count > 1 else old.started)
    duration_s = max(0, clock.epoch_s(old.ended) - clock.epoch_s(since)) if since and old.ended else None
    latest = Attempt(since, old.devices, None, duration_s, old.status, _reason(old), old.summary)
    return (*[Attempt()] * (min(count, 10**5) - 1), latest)


def _is_stopped(old: OldJob) -> bool:
    return old.was_told_to_end or old.status == state.STOPPED_STATUS


def _reason(old: OldJob) -> Reason | None:
    if old.status == TIMED_OUT and old.request.time_limit_s:
        return reason.time_limit(old.request.time_limit_s)
    return reason.STOPPED if _is_stopped(old) else reason.from_status(old.status or 0)


def _convert(old: OldJob, command: Command, submission: Submission) -> Job:
    job = state.new(old.id, command, submission, clock.epoch_s(old.queued or old.started), waits=True)
    job = replace(job, attempts=_attempts(old), supervisor=old.keeper, programs=old.programs)
    if old.retries_left is not None:
        job = replace(job, retries_left=old.retries_left, is_retry=old.state != "ended")
    if old.state == "ended":
        result = Result.STOPPED if _is_stopped(old) else Result.FAILED if old.status else Result.DONE
        job = replace(job, state=State.ENDED, result=result, status=old.status, reason=_reason(old), programs=())
        return replace(job, ended=old.ended or old.started, is_retry=False)
    if old.state == "waiting":
        return replace(job, has_old_supervisor=old.keeper is not None)
    return replace(job, state=State.RUNNING, has_old_supervisor=True)


def _mark_vanished(job: Job, cause: Reason) -> Job:
    job = replace(job, state=State.ENDED, result=Result.VANISHED, reason=cause, ended=clock.timestamp())
    return replace(job, has_old_supervisor=False, is_retry=False, programs=())


def follow(store: Store, job: Job) -> None:
    """Update the database from the `N.json` file of a job that release 1.0.0 or 1.1.0 is still running."""
    processes = filter(None, (job.supervisor, *job.programs))
    is_alive = any(process.is_alive() for process in processes) or logs.is_in_use(store.log(job.id))
    old = None
    with suppress(GputuiError):
        old = _load(store.log_folder, job.id)  # after the liveness check, so that a last-moment result is seen
    retried = old and not job.stop_requested and _with_lost_retry(store.log_folder, old)
    new = replace(_convert(retried or old, job.command, job.submission), revision=job.revision) if old else job
    if new.has_old_supervisor:
        is_lost = job.supervisor is None or job.supervisor.is_from_this_boot
        new = replace(new, stop_requested=job.stop_requested)
        new = new if is_alive else _mark_vanished(new, reason.LOST if is_lost else reason.RESTART)
    if job.stop_requested and not new.is_active:
        new = replace(new, result=Result.STOPPED, reason=reason.STOPPED, stop_requested=False)
    if new != job:
        store.write_or_defer(lambda t: t.apply(job.id, lambda now: new if now.revision == job.revision else now))
        if (saved := store.get(job.id)) and not (saved.has_old_supervisor or store.has_pending_changes()):
            remove_record(store, job.id)
        if retried:
            schedulers.resume(store)


def _sweep_files() -> dict[range, Path]:
    matches = (re.fullmatch(r"([0-9]{1,9})-([0-9]{1,9})\.sweep", name) for name in storage.names_in(_folder()))
    return {range(int(match[1]), int(match[2]) + 1): _folder() / match[0] for match in matches if match}


def _was_failed_by_upgrade(old: OldJob) -> bool:
    if old.status != RUN_FAILED or old.keeper:
        return False
    lines = logs.last_lines(_folder() / f"{old.id}.log")
    return lines[-1:] == [FAILED_BY_UPGRADE] and any("gputui.launch" in line for line in lines[-2:])


def _read_submission(
    ids: range, sweep_file: Path | None, recorded: set[int], damaged_files: set[Path]
) -> OldSubmission:
    """Read the jobs numbered `ids` from release 1.x's files, adding the paths of damaged files to `damaged_files`.

    A file that cannot be read just now raises UnknownError instead, which stops the migration.
    """
    sweep, sweep_damage, jobs, damage = None, None, list[OldJob](), dict[int, str]()
    interrupted = None
    try:
        sweep = storage.load(sweep_file, Sweep, "sweep") if sweep_file else None
    except GputuiError as error:
        if isinstance(error, UnknownError) or not sweep_file:
            raise
        sweep_damage = str(error)
        damaged_files.add(sweep_file)
    for at, id in enumerate(ids):
        old, cause = None, sweep_damage
        try:
            old = _load(_folder(), id) if id in recorded else None
        except UnknownError:
            raise
        except GputuiError as error:
            cause = str(error)
            damaged_files.add(_record(_folder(), id))
        if old:
            if sweep and _was_failed_by_upgrade(old):
                interrupted, old = old.ended, old._replace(state="waiting", status=None, ended=None)
            elif sweep and (retried := _with_lost_retry(_folder(), old)):
                interrupted, old = old.ended, retried
            jobs.append(old)
            continue
        if sweep and at < len(sweep.commands):
            request = replace(sweep.request, command=sweep.commands[at])
            jobs.append(OldJob(id, request, sweep.folder, sweep.started, "waiting", host=sweep.host))
        elif cause:
            jobs.append(OldJob(id, Request(()), Verbatim(""), clock.timestamp()))
        damage |= {id: cause} if cause else {}
    return OldSubmission(sweep, jobs, damage, interrupted)


def _read_all(damaged_files: set[Path]) -> Iterator[OldSubmission]:
    recorded, sweeps = set(numbered_files.numbers_in(_folder())), _sweep_files()
    for ids, path in sweeps.items():
        yield _read_submission(ids, path, recorded, damaged_files)
    for id in sorted(recorded.difference(*sweeps)):
        yield _read_submission(range(id, id + 1), None, recorded, damaged_files)


def _machine_of(old: OldJob, own: str, names: dict[str, str]) -> str:
    if old.host is None or (old.keeper and old.keeper.boot and old.keeper.is_from_this_boot):
        return own
    if old.host not in names:
        names[old.host] = machine.name_of(old.host)
    return names[old.host]


def _import(store: Store, submissions: list[OldSubmission]) -> None:
    """Write release 1.x's jobs to the database. They recorded no user or limits, so they get the folder's owner."""
    owner = Context(uid=None if SYSTEM.user_id() is None else _folder().stat().st_uid)
    store.create()
    with store.write() as tables:
        for sweep, jobs, damage, _ in submissions:
            commands = differences.with_differences([Command(old.request.command) for old in jobs])
            added: dict[object, Submission] = {}
            for old, command in zip(jobs, commands, strict=True):
                if tables.ids_between(old.id, old.id):  # an earlier migration was cut off
                    continue
                if (key := (old.folder, old.started)) not in added:
                    submission = Submission(replace(old.request, command=()), old.folder, old.started, owner)
                    submission = submission._replace(umask=sweep.umask) if sweep else submission
                    environment = {str(name): str(value) for name, value in sweep.env.items()} if sweep else None
                    added[key] = tables.add_submission(context.with_keys(submission, environment or {}), environment)
                job = _convert(old, command, added[key])
                if old.id in damage or (job.is_queued and not sweep):
                    job = _mark_vanished(
                        job, Reason("lost", damage.get(old.id, "the job's saved environment is missing"))
                    )
                tables.put(job)
            tables.mark_reported(old.id for old in jobs)


def _stop_old_schedulers() -> bool:
    """Stop the schedulers of old releases, and return whether any was running. Their running jobs carry on."""
    pid_files = [_folder() / name for name in storage.names_in(_folder()) if name.startswith(".runner-")]
    running = [process for path in pid_files if (process := daemon.find(path, "runner"))]
    for process in running:
        with suppress(GputuiError):  # another user's scheduler cannot be stopped, but ends when it finds no jobs
            daemon.stop(process, timeout_s=2)
    return bool(running)


def _was_at_work(found: OldSubmission) -> bool:
    """Return whether one of the jobs is still running, or the upgrade interrupted them since the last boot."""
    if found.interrupted and not SYSTEM.has_restarted_since(clock.epoch_s(found.interrupted)):
        return True
    return any(old.state != "ended" and old.keeper and old.keeper.is_alive() for old in found.jobs)


def _migrate(own: Store) -> bool:
    """Move the old jobs into the databases. Return whether the queue was at work when it was upgraded."""
    damaged_files, names, by_machine = set[Path](), dict[str, str](), dict[str, list[OldSubmission]]()
    for found in _read_all(damaged_files):
        machines = {old.id: _machine_of(old, own.machine, names) for old in found.jobs}
        for name in set(machines.values()):
            jobs = [old for old in found.jobs if machines[old.id] == name]
            by_machine.setdefault(name, []).append(found._replace(jobs=jobs))
    for name, submissions in by_machine.items():
        _import(Store(files.database(name)), submissions)
    for path in set(_sweep_files().values()) - damaged_files:  # first, since a job without `N.json` counts as waiting
        storage.delete(path)
    SYSTEM.sync_folder(_folder())
    for old in (old for submissions in by_machine.values() for found in submissions for old in found.jobs):
        is_followed = old.state != "ended" and (old.keeper or old.state != "waiting")
        if not (is_followed or _record(_folder(), old.id) in damaged_files):
            remove_record(own, old.id)
    return any(map(_was_at_work, by_machine.get(own.machine, ())))


def run(own: Store) -> None:
    """Import any job files of releases 1.0.0 and 1.1.0, and keep those releases from adding more jobs."""
    if os.path.isdir(_id_lock_path()) or not os.path.isdir(_folder()):
        return
    files.make_private(files.queue_folder())
    with storage.locked(files.queue_folder() / "migration"):
        if _id_lock_path().is_dir():
            return
        with storage.locked(_folder() / "ids"), storage.writing(_id_lock_path()):
            was_running = _stop_old_schedulers()
            machine.register()
            was_running |= _migrate(own)
        with storage.writing(_id_lock_path()):
            storage.delete(_id_lock_path())
            storage.make_folder(_id_lock_path())
    if was_running:
        schedulers.resume(own)
