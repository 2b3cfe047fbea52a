"""Jobs as people name them and see them: by number or by kind, and each waiter with its place."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gputui.base.errors import GputuiError
from gputui.base.text import no_such
from gputui.launch import jobs, order, submitting, sweeps
from gputui.launch.jobs import Job
from gputui.launch.order import Waiting
from gputui.store import claims, storage, tickets
from gputui.store.tickets import NO_USABLE_CARD
from gputui.system import SYSTEM

GROUPS: dict[str, Callable[[Job], bool]] = {
    "all": lambda _: True,
    "waiting": lambda job: job.state == "waiting",
    "running": lambda job: job.state in ("starting", "running"),
    "done": lambda job: job.outcome == "done",
    "vanished": lambda job: job.outcome == "vanished",
    "failed": lambda job: job.outcome in ("failed", "vanished"),
    "stopped": lambda job: job.outcome == "stopped",
}
NO_ROOM = "room on the disk"
NO_RUNNER = "a runner"


class Selection(NamedTuple):
    jobs: list[Job]
    numbered: set[int]  # those that were not meant only through a group or a range
    has_only_numbers: bool


class Standing(NamedTuple):
    place: int | None
    waits_for: str


class Stranger(NamedTuple):
    """What can be known of the jobs of another user, or of a command in the foreground."""

    user: str | None
    state: str
    job_count: int
    ids: tuple[tuple[int, ...], ...] = ()  # the first few ranges
    devices: tuple[str, ...] = ()
    waits_for: str | None = None


def select(text: str, every: Sequence[Job]) -> Selection:
    """Such as `3,5-9`, `all`, `waiting` or `failed`. A range may have gaps."""
    ids, numbered, grouped = {job.id for job in every}, set[int](), set[int]()
    items = re.split(r"[,\s]+", re.sub(r"\s*[-–]\s*", "-", text.lower()).strip(", \t\r\n"))
    for item in items:
        if item in GROUPS:
            grouped |= {job.id for job in every if GROUPS[item](job)}
        elif match := re.fullmatch(r"#?([0-9]{1,12})(?:-([0-9]{1,12}))?", item):
            low, high = sorted((int(match[1]), int(match[2] or match[1])))
            if not (found := ids & {low} if low == high else {id for id in ids if low <= id <= high}):
                raise GputuiError(f"there is no job {item}; `gputui jobs` lists them")
            (grouped if match[2] else numbered).update(found)
        else:
            raise GputuiError(f"{item[:40]!r} is no number or range of jobs: {no_such(item, list(GROUPS), 'group')}")
    chosen = [job for job in every if job.id in numbered or job.id in grouped]
    return Selection(chosen, numbered, all(item.lstrip("#").isdecimal() for item in items))


def standings(every: Sequence[Job]) -> dict[int, Standing]:
    """Of those that are in the queue."""
    found = {job.id: Standing(None, f"its turn on {job.host}") for job in every if job.is_queued}
    if not (queued := jobs.in_order(every)):
        return found
    uid, runner, notes, turns = SYSTEM.user_id() or 0, submitting.runner(), tickets.waiting(), tickets.turns()
    others = [Waiting(note.uid, ticket) for note in notes for ticket in note.value.tickets]
    words = {ticket.need: ticket.waits_for for other, ticket in others if other == uid}
    in_foreground = [ticket.since_s for other, ticket in others if other == uid and not ticket.need]
    is_full = storage.is_disk_full(sweeps.folder())
    for ahead, job in enumerate(queued):
        ahead += sum(since_s < job.since_s for since_s in in_foreground)
        place = order.place(uid, job.since_s, ahead, others, turns)
        found[job.id] = Standing(
            place, NO_ROOM if is_full else words.get(job.need, "its turn") if runner else NO_RUNNER
        )
    return found


def hindrance(job: Job) -> str | None:
    """Why waiting for a job in the queue may be in vain."""
    if job.host != SYSTEM.host_name():
        return f"is in the queue of {job.host}; `gputui jobs retry {job.id}` moves it here"
    if storage.is_disk_full(sweeps.folder()):
        return f"cannot start until there is room on the disk of {sweeps.folder()}"
    if standings([job])[job.id].waits_for == NO_USABLE_CARD:
        return "has no card that it can use; `gputui list` says why, and `gputui clear` forgets a card's faults"
    return None


def strangers(own: Sequence[Job]) -> list[Stranger]:
    """From the notes that users share, so with no commands, and only those that hold cards or wait for them."""
    keepers, runner = {job.keeper.pid for job in own if job.keeper and job.is_alive}, submitting.runner()
    keepers |= {runner.pid} if runner else set()
    running: dict[tuple[str | None, int | None, int | None], list[str]] = {}
    for card, held in sorted(claims.by_card().items()):
        for claim in (claim for claim in held if claim.kind == "job" and claim.pid not in keepers):
            running.setdefault((claim.user, claim.job, claim.pid), []).append(card)
    found = [
        Stranger(user, "running", 1, ((job, job),) if job else (), tuple(cards))
        for (user, job, _), cards in running.items()
    ]
    return found + [
        Stranger(
            note.value.user,
            "waiting",
            max(1, one.job_count),
            tuple(r for r in one.jobs if len(r) == 2),
            (),
            one.waits_for,
        )
        for note in tickets.waiting()
        if note.value.pid not in keepers
        for one in note.value.tickets[: tickets.MOST_TICKETS]
    ]
