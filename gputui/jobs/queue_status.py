"""The queue position of each waiting job, and what can be known of other users' jobs."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from gputui.jobs import delays, schedulers
from gputui.jobs.catalog import Catalog
from gputui.jobs.state import Job
from gputui.jobs.store import Store
from gputui.jobs.tables import group_of, lane_of
from gputui.launch import order
from gputui.launch.order import Waiting
from gputui.store import claims, queue_entries
from gputui.store.queue_entries import NO_USABLE_CARD
from gputui.system import SYSTEM

NO_SCHEDULER = "its scheduler, which is not running"
SUSPENDED_SCHEDULER = "its scheduler, which is suspended"
PAUSED = "to be resumed"
FEW_JOBS = 50
ADVICE = {
    NO_SCHEDULER: "the job scheduler is not running. `gputui jobs retry waiting` starts it again",
    SUSPENDED_SCHEDULER: "the job scheduler was suspended by a signal. `gputui jobs retry waiting` resumes it",
}


class QueuePosition(NamedTuple):
    place: int | None
    waits_for: str  # shown after "needs"
    needs_attention: bool = False  # waiting alone may not help


class OtherUsersJobs(NamedTuple):
    """The publicly visible facts about another user's jobs, or about a `gputui run` in the foreground."""

    user: str | None
    state: str
    job_count: int
    ids: tuple[tuple[int, ...], ...] = ()  # the first few ranges
    devices: tuple[str, ...] = ()
    waits_for: str | None = None
    place: int | None = None  # of the first of these jobs, if they wait and are not far back


def resume_key(job: Job) -> str:
    """Return the key of the queue entry with which a paused job waits for room."""
    return f"resume:{job.id}"


def _paused_position(job: Job) -> QueuePosition:
    if not (job.resumer and job.resumer.is_alive()):
        return QueuePosition(None, PAUSED, needs_attention=True)
    own = (
        entry for file in queue_entries.waiting() if file.value.pid == job.resumer.pid for entry in file.value.tickets
    )
    if entry := next(own, None):
        entries = [Waiting(file.uid, other) for file in queue_entries.waiting() for other in file.value.tickets]
        place = order.place(SYSTEM.user_id() or 0, entry.since_s, 0, entries, queue_entries.starts_by_user())
        return QueuePosition(place, entry.waits_for)
    return QueuePosition(None, "its turn")


def positions(catalog: Catalog, jobs: Sequence[Job]) -> dict[int, QueuePosition]:
    """Return the queue position of each waiting or paused job and what it waits for, by job number."""
    found = {
        job.id: QueuePosition(None, f"its turn on {job.submission.machine}", needs_attention=True)
        for job in jobs
        if job.is_queued and not catalog.is_local(job)
    }
    found |= {job.id: _paused_position(job) for job in jobs if job.pause and catalog.is_local(job)}
    if not (queued := [job for job in jobs if job.is_queued and catalog.is_local(job)]):
        return found
    with catalog.own.read() as tables:
        if len(queued) > FEW_JOBS:
            ahead = {id: count for count, id in enumerate(tables.ids_of_kind("waiting", len(queued)))}
            if any(job.id not in ahead for job in queued):
                ahead = {id: count for count, id in enumerate(tables.ids_of_kind("waiting"))}
        else:
            ahead = {job.id: tables.count_ahead(job) for job in queued}
        unmet = {id: tables.unmet(one, 1) for id, one in {job.submission.id: job.submission for job in queued}.items()}
    uid, starts = SYSTEM.user_id() or 0, queue_entries.starts_by_user()
    entries = [Waiting(file.uid, entry) for file in queue_entries.waiting() for entry in file.value.tickets]
    waits_for_by_key = {entry.need: entry.waits_for for _, entry in entries}
    outside_database = [
        entry.since_s for user, entry in entries if user == uid and entry.need.partition(":")[0] in ("", "resume")
    ]
    disk_problem, folder_problem = catalog.own.disk_problem(), cache(delays.folder_problem)

    @cache
    def scheduler_problem(context_key: str) -> str | None:
        scheduler = schedulers.find(catalog.own, context_key)
        return NO_SCHEDULER if scheduler is None else SUSPENDED_SCHEDULER if scheduler.is_suspended else None

    for job in queued:
        submission, lane = job.submission, lane_of(job)
        own_ahead = ahead.get(job.id, 0) + sum(since_s < job.since_s for since_s in outside_database)
        place = order.place(uid, job.since_s, own_ahead, entries, starts)
        problem = PAUSED if job.paused else disk_problem or scheduler_problem(submission.context_key)
        if not problem and unmet[submission.id]:
            found[job.id] = QueuePosition(place, f"job {unmet[submission.id][0]} to succeed")
        elif (
            problem := problem
            or folder_problem(submission.folder)
            or waits_for_by_key.get(lane)
            or waits_for_by_key.get(group_of(lane))
        ):
            found[job.id] = QueuePosition(place, problem, needs_attention=True)
        else:
            cards = waits_for_by_key.get(submission.need, "its turn")
            found[job.id] = QueuePosition(place, cards, needs_attention=cards == NO_USABLE_CARD)
    return found


def explanation(catalog: Catalog, job: Job, position: QueuePosition) -> str:
    """Return why a job cannot start, and what to do about it. The text completes the sentence "job N ..."."""
    if not catalog.is_local(job):
        machine = job.submission.machine
        return f"is in the queue of {machine}. If that host is gone, `gputui jobs retry --force {job.id}` moves it here"
    if job.pause and job.pause.restore_error:
        return f"could not be restored: {job.pause.restore_error}. `gputui jobs stop {job.id}` ends it"
    if position.waits_for == PAUSED:
        return f"is paused; `gputui jobs resume {job.id}` lets it {'go on' if job.pause else 'start'}"
    if position.waits_for == NO_USABLE_CARD:
        return "has no usable card; `gputui list` says why, and `gputui clear` clears a card's recorded faults"
    if position.waits_for in ADVICE:
        return f"cannot start, since {ADVICE[position.waits_for]}"
    if position.waits_for == catalog.own.disk_problem():
        return f"needs {position.waits_for}: {catalog.own.log_folder}"
    is_folder = position.waits_for == delays.folder_problem(job.submission.folder)
    return f"needs {position.waits_for}" + (f": {job.submission.folder}" if is_folder else "")


def other_users(store: Store) -> list[OtherUsersJobs]:
    """Return other users' jobs, and anyone's foreground commands, that hold cards or wait for them.

    The facts come from the lock files and queue files that all users can read, which contain no command lines.
    """
    with store.read() as tables:
        own_pids = {one.pid for job in tables.with_supervisors() for one in (job.supervisor, job.resumer) if one}
    own_pids |= {scheduler.process.pid for scheduler in schedulers.find_all(store).values()}
    running: dict[tuple[str | None, int | None, int | None], list[str]] = {}
    for card, held in sorted(claims.by_card().items()):
        for claim in (claim for claim in held if claim.kind == "job" and claim.pid not in own_pids):
            running.setdefault((claim.user, claim.job, claim.pid), []).append(card)
    found = [
        OtherUsersJobs(user, "running", 1, ((job, job),) if job else (), tuple(cards))
        for (user, job, _), cards in running.items()
    ]
    files, starts = queue_entries.waiting(), queue_entries.starts_by_user()
    entries = [Waiting(file.uid, entry) for file in files for entry in file.value.tickets[: queue_entries.MAX_ENTRIES]]
    foreign = (entry for file in files if file.value.pid not in own_pids for entry in file.value.tickets)
    earliest = set(sorted(foreign, key=lambda entry: entry.since_s)[:FEW_JOBS])  # each place costs a pass over all
    for file in (file for file in files if file.value.pid not in own_pids):
        for entry in file.value.tickets[: queue_entries.MAX_ENTRIES]:
            ids = tuple(pair for pair in entry.jobs if len(pair) == 2)
            place, job_count = None, max(1, entry.job_count)
            if entry in earliest:
                ahead = sum(one.job_count for uid, one in entries if uid == file.uid and one.since_s < entry.since_s)
                place = order.place(file.uid, entry.since_s, ahead, entries, starts)
            found.append(OtherUsersJobs(file.value.user, "waiting", job_count, ids, (), entry.waits_for, place))
    return found
