"""Waits in the queue for free cards, for `gputui run --wait` and for the scheduler of detached jobs."""

import time
from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple, Protocol

from gputui.base.errors import GputuiError
from gputui.base.records import replace
from gputui.launch import order
from gputui.launch.choosing import TakenCards
from gputui.launch.order import Waiting
from gputui.launch.picking import AllBusyError, QueueState
from gputui.masking.plan import SETTLING_S
from gputui.model.availability import availability_of, may_be_settling
from gputui.model.device import Claim, Device
from gputui.model.snapshot import Snapshot
from gputui.store import claims, queue_entries, shared, storage
from gputui.store.queue_entries import QueueEntry
from gputui.system import SYSTEM

STAT_S = 0.025  # between checks of the shared folders' modification times
READ_S = 0.2  # between reads of the shared files, which also reveal that a holder was killed
SETTLING_READ_S, MAX_PAUSE_S = 0.1, 1.0
MAX_READS = 3
AGE_STEP_S = 0.005  # the margin for rounding in a reading's age


class CardTaker(Protocol):
    def take(self, snapshot: Snapshot, queue: QueueState, job: int | None) -> TakenCards:
        """Lock and claim cards, or raise GputuiError if that is not possible now."""


class CardRequest(NamedTuple):
    """A request for cards, made by the first of a group of waiting jobs that need the same cards."""

    chooser: CardTaker
    since_s: float | None  # when the job joined the queue; None if it does not wait
    key: str = ""  # identifies the requirements; empty for a foreground command
    job: int | None = None
    job_count: int = 1
    jobs: Sequence[tuple[int, int]] = ()  # the group's job numbers, as ranges; by default, only `job`


class Waiter:
    """Locks cards for waiting jobs in queue order, and publishes what those jobs wait for to other users."""

    def __init__(self) -> None:
        self._file, self._uid = queue_entries.EntryFile(), SYSTEM.user_id() or 0
        self._left_at: dict[str, float] = {}  # when a job was last seen to have left each card
        self._held: dict[str, frozenset[Claim]] = {}
        self._seen: object = None
        self._folder_times: object = None
        self.refusals: dict[str, GputuiError] = {}  # by request key, from the last call of `take`

    def __enter__(self) -> "Waiter":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def _others(self) -> list[Waiting]:
        files = (file for file in queue_entries.waiting() if file.path.name != self._file.name)
        return [Waiting(file.uid, entry) for file in files for entry in file.value.tickets[: queue_entries.MAX_ENTRIES]]

    def _just_left(self) -> set[str]:
        """Return the cards that a job has just released, and held cards, which may be released at any moment."""
        return {*self._held, *(id for id, left_at in self._left_at.items() if time.monotonic() - left_at < SETTLING_S)}

    def _read_shared_files(self) -> object:
        """Read who holds cards and who else is waiting, and return a value that changes whenever either does."""
        self._folder_times = _folder_times()
        earlier, self._held = self._held, {id: frozenset(own) for id, own in claims.by_card().items()}
        self._left_at |= {id: time.monotonic() for id, own in earlier.items() if own - self._held.get(id, frozenset())}
        return self._held, set(self._others())

    def _needs_new_reading(self, card: Device) -> bool:
        """Return whether the card has not been read since a job released it.

        That job may have ended because the card failed, and then the next job must not get the card.
        """
        has_left_since_look = self._held.get(card.id, frozenset()) - set(card.claims)
        read_at = time.monotonic() - (card.age_s or 0)
        return bool(has_left_since_look) or (
            card.state == "ok" and read_at < self._left_at.get(card.id, -inf) - AGE_STEP_S
        )

    def _without_old_load(self, card: Device) -> Device:
        """Return the card with its availability recomputed at zero load, if a job has just released the card.

        Drivers report the load of the last second, so each card would otherwise sit idle for a second between jobs.
        """
        if card.id not in self._just_left() or not may_be_settling(card):
            return card
        return replace(card, availability=availability_of(replace(card, utilization_percent=0), card.claims))

    def take(
        self, read: Callable[[], Snapshot], requests: Sequence[CardRequest], blocked: Sequence[QueueEntry] = ()
    ) -> tuple[CardRequest, TakenCards] | None:
        """Lock cards for the oldest request that can be met now, and return that request with its cards.

        If no request can be met, publish what each one waits for, and return None. The `blocked` entries, for jobs that
        wait for something other than cards, are published too.
        """
        for _ in range(MAX_READS):  # a request that does not wait must not be refused just for a late reading
            self._seen, snapshot = self._read_shared_files(), read()
            if not (unread := {card.id for card in snapshot.cards if self._needs_new_reading(card)}):
                break
        snapshot = replace(snapshot, devices=tuple(map(self._without_old_load, snapshot.devices)))
        ahead, starts, own = self._others(), queue_entries.starts_by_user(), list[QueueEntry]()
        self.refusals = {}
        holders = ((card.id, claim) for card in snapshot.cards for claim in card.claims)
        abandoned = {id for id, claim in holders if claim.pid and not SYSTEM.has_process(claim.pid)}
        for request in sorted(requests, key=lambda request: request.since_s or inf):
            kept = order.cards_kept_for_others(self._uid, request.since_s, ahead, starts).union(
                unread, *(one.cards for one in own)
            )
            try:
                taken = request.chooser.take(snapshot, QueueState(kept, abandoned, self._just_left()), request.job)
            except GputuiError as error:
                self.refusals[request.key] = error
                own += [_entry(request, request.since_s, error)] if request.since_s else []
                continue
            if taken.locks:
                queue_entries.record_start(request.since_s or time.time())
            return request, taken
        if own or blocked or not requests:
            self._file.show((*own, *blocked))
        return None

    def pause(self, max_s: float, wait_for_event: Callable[[float], object] = time.sleep) -> None:
        """Wait until a card's holder or the queue changes, or until it is time to read the cards again.

        `wait_for_event` waits for up to the given number of seconds, and may end the pause by returning True.
        """
        is_settling = self._just_left() - self._held.keys()
        read_at = time.monotonic()
        ends_at = read_at + min(max_s, SETTLING_READ_S if is_settling else MAX_PAUSE_S)
        while not wait_for_event(STAT_S) and (now := time.monotonic()) < ends_at:
            if now - read_at > READ_S or _folder_times() != self._folder_times:
                read_at = now
                if self._read_shared_files() != self._seen:
                    return


def _folder_times() -> object:
    return [storage.changed_ns(path) for name in (claims.FOLDER, queue_entries.ENTRIES) for path in shared.places(name)]


def _entry(request: CardRequest, since_s: float, error: GputuiError) -> QueueEntry:
    cards, waits_for = (
        (error.obtainable, error.waits_for) if isinstance(error, AllBusyError) else ((), queue_entries.NO_USABLE_CARD)
    )
    own = ((request.job, request.job),) if request.job else ()
    jobs = tuple(request.jobs[: queue_entries.MAX_RANGES]) or own
    return QueueEntry(since_s, cards, waits_for, request.key, request.job_count, jobs)
